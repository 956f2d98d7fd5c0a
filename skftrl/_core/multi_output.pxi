# Several outputs (classes, candidates, factors): the lanes run across a feature's outputs, one
# line of them at a time. The last line may reach past the outputs, into numbers that are not
# its own: those lanes are computed, ignored, and written back as they were.

cdef inline void weigh_outputs(
    const real* restrict z, const real* restrict n, real x, real* restrict w, real* restrict r,
    real* restrict sums, real* restrict squares, const real* restrict rule, real scale, bint root,
    bint compact,
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(LINE // <Py_ssize_t>sizeof(real)):
        w[j] = z[j] if compact else weight(z[j], n[j], &r[j], &rule[j], scale, root)
        sums[j] += w[j] * x
        squares[j] += (w[j] * x) * (w[j] * x)


cdef inline real entry_gradient(
    real gradient, real x, real w, real row_sum, bint pairwise
) noexcept nogil:
    """The gradient in one weight. A factor meets the factors of every other feature in the row."""
    return (gradient * x) * (row_sum - w * x) if pairwise else gradient * x


cdef inline void update_outputs(
    real* z, real* n, real x, const real* restrict w, const real* restrict r,
    const real* restrict gradients, const real* restrict multipliers, const real* restrict sums,
    const real* restrict rule, real scale, real dither, bint root, bint pairwise,
) noexcept nogil:
    cdef real new_z[MAX_LANES]
    cdef real new_n[MAX_LANES]
    cdef real gradient, lane_z, lane_n, old_z, old_n
    cdef Py_ssize_t j
    for j in range(LINE // <Py_ssize_t>sizeof(real)):
        gradient = entry_gradient(gradients[j], x, w[j], sums[j], pairwise)
        lane_z = old_z = z[j]
        lane_n = old_n = n[j]
        update(
            &lane_z, &lane_n, w[j], r[j], gradient, multipliers[j], &rule[j], scale, dither, root
        )
        new_z[j] = lane_z if rule[IN_USE + j] != 0 else old_z
        new_n[j] = lane_n if rule[IN_USE + j] != 0 else old_n
    # z goes first, because its spare lanes lie on n.
    for j in range(LINE // <Py_ssize_t>sizeof(real)):
        z[j] = new_z[j]
    for j in range(LINE // <Py_ssize_t>sizeof(real)):
        n[j] = new_n[j]


cdef inline double dot_multi(
    Table* table, const int64_t* slots, const real* x, Py_ssize_t size, double* dots, real scale,
    bint root, bint compact, bint pairwise,
) noexcept nogil:
    """w . x of each output, into `dots`. Leaves in scratch what `update_multi` needs.

    With `pairwise`, returns the sum over outputs, and over pairs i < j, of w_i x_i w_j x_j.
    """
    cdef Py_ssize_t lanes = LINE // sizeof(real), n_outputs = table.n_outputs, first = 0, i, j
    cdef Py_ssize_t length = n_outputs if compact else 2 * n_outputs
    cdef real* scratch = <real*>table.scratch
    cdef real sums[MAX_LANES]
    cdef real squares[MAX_LANES]
    cdef const real* z
    cdef const real* rule = <const real*>table.rules
    cdef double pairs = 0
    while first < n_outputs:
        for j in range(lanes):
            sums[j] = squares[j] = 0
        for i in range(size):
            z = <const real*>table.cells + slots[i] * length + first
            weigh_outputs(
                z, z + n_outputs, x[i], scratch, scratch + lanes, sums, squares, rule, scale, root,
                compact,
            )
            scratch += 2 * lanes
            if i % 2:
                prefetch_cell(table)
        for j in range(lanes):
            dots[first + j] = sums[j]
        if pairwise:
            for j in range(lanes):
                sums[j] = sums[j] * sums[j] - squares[j]
            for j in range(n_outputs - first, lanes):
                sums[j] = 0
            pairs += add_lanes(sums) / 2
        first += lanes
        rule += 0 if compact else RULE_SIZE
    return pairs


cdef inline void update_multi(
    Table* table, const int64_t* slots, const real* x, Py_ssize_t size, const double* gradients,
    const double* multipliers, const double* dots, real scale, real dither, bint root,
    bint pairwise,
) noexcept nogil:
    """With `pairwise`, one gradient and one multiplier serve all outputs."""
    cdef Py_ssize_t lanes = LINE // sizeof(real), n_outputs = table.n_outputs, first = 0, i, j
    cdef const real* scratch = <const real*>table.scratch
    cdef real line_gradients[MAX_LANES]
    cdef real line_multipliers[MAX_LANES]
    cdef real sums[MAX_LANES]
    cdef real* z
    cdef real rule[RULE_SIZE]  # a copy, which no write to the cells can change, stays in registers
    while first < n_outputs:
        memcpy(rule, rule_of(<const real*>table.rules, first), sizeof(rule))
        for j in range(lanes):
            line_gradients[j] = <real>gradients[0 if pairwise else first + j]
            line_multipliers[j] = <real>multipliers[0 if pairwise else first + j]
            sums[j] = <real>dots[first + j]
        for i in range(size):
            z = <real*>table.cells + slots[i] * 2 * n_outputs + first
            update_outputs(
                z, z + n_outputs, x[i], scratch, scratch + lanes, line_gradients, line_multipliers,
                sums, rule, scale, dither, root, pairwise,
            )
            scratch += 2 * lanes
            if i % 2:
                prefetch_cell(table)
        first += lanes
