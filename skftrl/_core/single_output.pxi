# One output: the lanes run along the row. Its cells (z, n) are copied out of the table, worked
# on in flat loops that the compiler vectorises, and copied back.

# For each line of entries, the scratch keeps these four lines between the two halves of a row.
cdef enum:
    KEPT_Z, KEPT_N, KEPT_W, KEPT_R, N_KEPT


cdef inline real* after_cells(Py_ssize_t size, real* cells) noexcept nogil:
    """Where the kept lines follow the copied cells."""
    return cells + 2 * round_up(size, LINE // sizeof(real)) + 2 * (LINE // sizeof(real))


cdef inline void weigh_entries(
    const real* restrict cells, const real* restrict x, real* restrict kept, real* restrict sums,
    const real* restrict rule, real scale, bint root, bint compact, bint keeps,
) noexcept nogil:
    cdef Py_ssize_t j, lanes = LINE // sizeof(real)
    cdef real z, n, w, r
    for j in range(lanes):
        if compact:
            w = cells[j]
        else:
            z, n = cells[2 * j], cells[2 * j + 1]
            w = weight(z, n, &r, &rule[j], scale, root)
            if keeps:
                kept[KEPT_Z * lanes + j], kept[KEPT_N * lanes + j] = z, n
                kept[KEPT_W * lanes + j], kept[KEPT_R * lanes + j] = w, r
        sums[j] += w * x[j]


cdef inline void update_entries(
    real* restrict cells, const real* restrict x, const real* restrict kept, real gradient,
    real multiplier, const real* restrict rule, real scale, real dither, bint root,
) noexcept nogil:
    cdef Py_ssize_t j, lanes = LINE // sizeof(real)
    cdef real z, n
    for j in range(lanes):
        z, n = kept[KEPT_Z * lanes + j], kept[KEPT_N * lanes + j]
        update(
            &z, &n, kept[KEPT_W * lanes + j], kept[KEPT_R * lanes + j], <real>(gradient * x[j]),
            multiplier, &rule[j], scale, dither, root,
        )
        cells[2 * j], cells[2 * j + 1] = z, n


cdef inline real add_lanes(real* sums) noexcept nogil:
    cdef Py_ssize_t j
    if real is float:
        for j in range(8):
            sums[j] += sums[j + 8]
    for j in range(4):
        sums[j] += sums[j + 4]
    return (sums[0] + sums[2]) + (sums[1] + sums[3])


cdef inline real dot_single(
    Table* table, const int64_t* slots, const real* x, Py_ssize_t size, real scale, bint root,
    bint compact, bint keeps,
) noexcept nogil:
    """w . x. If it `keeps`, it leaves in the table's scratch what `update_single` needs."""
    cdef Py_ssize_t i, j, lanes = LINE // sizeof(real), length = 1 if compact else 2
    cdef const real* cells = <const real*>table.cells
    cdef const real* base = <const real*>table.pending_base
    cdef const int64_t* pending = table.pending
    cdef const int64_t* end = table.pending_end
    cdef real* copies = <real*>table.scratch
    cdef real* kept = after_cells(size, copies)
    cdef real sums[MAX_LANES]
    i = 0
    while i < size:
        for j in range(4):  # past the row's end this reads slot 0, where x is 0
            memcpy(&copies[length * (i + j)], &cells[length * slots[i + j]], length * sizeof(real))
        i += 4
        pending = prefetch_some(base, length, pending, end, 1)
    memset(&copies[length * i], 0, LINE)  # two short calls are inlined, and one long one is not
    memset(&copies[length * i + lanes], 0, LINE)
    for j in range(lanes):
        sums[j] = 0
    i = 0
    while i < size:
        weigh_entries(
            &copies[length * i], &x[i], &kept[N_KEPT * i], sums,
            <const real*>table.rules, scale, root, compact, keeps,
        )
        i += lanes
        pending = prefetch_some(base, length, pending, end, lanes // 4)
    table.pending = pending
    return add_lanes(sums)


cdef inline void update_single(
    Table* table, const int64_t* slots, const real* x, Py_ssize_t size, real gradient,
    real multiplier, real scale, real dither, bint root,
) noexcept nogil:
    cdef Py_ssize_t i = 0, j, lanes = LINE // sizeof(real)
    cdef real* cells = <real*>table.cells
    cdef const real* base = <const real*>table.pending_base
    cdef const int64_t* pending = table.pending
    cdef const int64_t* end = table.pending_end
    cdef real* copies = <real*>table.scratch
    cdef real* kept = after_cells(size, copies)
    while i < size:
        update_entries(
            &copies[2 * i], &x[i], &kept[N_KEPT * i], gradient, multiplier,
            <const real*>table.rules, scale, dither, root,
        )
        i += lanes
        pending = prefetch_some(base, 2, pending, end, lanes // 4)
    i = 0
    while i + 4 <= size:
        for j in range(4):
            memcpy(&cells[2 * slots[i + j]], &copies[2 * (i + j)], 2 * sizeof(real))
        i += 4
        pending = prefetch_some(base, 2, pending, end, 1)
    table.pending = pending
    for i in range(i, size):
        memcpy(&cells[2 * slots[i]], &copies[2 * i], 2 * sizeof(real))
