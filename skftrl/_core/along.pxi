# One output: the lanes run along the row. Its pairs (z, n) are copied out of the table, worked
# on in flat loops that the compiler vectorises, and copied back.

cdef inline real* derived(const Row* row, real* pairs) noexcept nogil:
    """Where, after the pairs, a line of w and a line of r follow each other."""
    return pairs + 2 * round_up(row.size, LINE // sizeof(real)) + 2 * (LINE // sizeof(real))


cdef inline void read_pairs(
    const real* restrict pairs, const real* restrict x, real* restrict w, real* restrict r,
    real* restrict sums, const real* restrict rule, real scale, bint root,
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(LINE // <Py_ssize_t>sizeof(real)):
        w[j] = read(pairs[2 * j], pairs[2 * j + 1], &r[j], &rule[j], scale, root)
        sums[j] += w[j] * x[j]


cdef inline void update_pairs(
    real* restrict pairs, const real* restrict x, const real* restrict w, const real* restrict r,
    real slope, real factor, const real* restrict rule, real scale, bint root,
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(LINE // <Py_ssize_t>sizeof(real)):
        update(
            &pairs[2 * j], &pairs[2 * j + 1], w[j], r[j], <real>(slope * x[j]), factor,
            &rule[j], scale, root,
        )


cdef inline real add_lanes(real* sums) noexcept nogil:
    cdef Py_ssize_t j
    if real is float:
        for j in range(8):
            sums[j] += sums[j + 8]
    for j in range(4):
        sums[j] += sums[j + 4]
    return (sums[0] + sums[2]) + (sums[1] + sums[3])


cdef inline real dot_along(
    Table* table, const Row* row, const real* x, real scale, bint root
) noexcept nogil:
    """w . x. Leaves in the table's scratch what `update_along` needs."""
    cdef Py_ssize_t i, j, size = row.size, lanes = LINE // sizeof(real)
    cdef const int64_t* columns = row.columns
    cdef const real* cells = <const real*>table.cells
    cdef const int64_t* wanted = table.wanted
    cdef const int64_t* end = table.wanted_end
    cdef real* pairs = <real*>table.scratch
    cdef real* w = derived(row, pairs)
    cdef real sums[MAX_LANES]
    i = 0
    while i < size:
        for j in range(4):  # past the row's end this reads column 0, where x is 0
            memcpy(&pairs[2 * (i + j)], &cells[2 * columns[i + j]], 2 * sizeof(real))
        i += 4
        wanted = prefetch_pairs(cells, wanted, end, 1)
    memset(&pairs[2 * i], 0, 2 * LINE)
    for j in range(lanes):
        sums[j] = 0
    i = 0
    while i < size:
        read_pairs(
            &pairs[2 * i], &x[i], &w[2 * i], &w[2 * i + lanes], sums,
            <const real*>table.rules, scale, root,
        )
        i += lanes
        wanted = prefetch_pairs(cells, wanted, end, lanes // 4)
    table.wanted = wanted
    return add_lanes(sums)


cdef inline void update_along(
    Table* table, const Row* row, const real* x, real slope, real factor, real scale, bint root
) noexcept nogil:
    cdef Py_ssize_t i = 0, j, size = row.size, lanes = LINE // sizeof(real)
    cdef const int64_t* columns = row.columns
    cdef real* cells = <real*>table.cells
    cdef const int64_t* wanted = table.wanted
    cdef const int64_t* end = table.wanted_end
    cdef real* pairs = <real*>table.scratch
    cdef real* w = derived(row, pairs)
    while i < size:
        update_pairs(
            &pairs[2 * i], &x[i], &w[2 * i], &w[2 * i + lanes], slope, factor,
            <const real*>table.rules, scale, root,
        )
        i += lanes
        wanted = prefetch_pairs(cells, wanted, end, lanes // 4)
    i = 0
    while i + 4 <= size:
        for j in range(4):
            memcpy(&cells[2 * columns[i + j]], &pairs[2 * (i + j)], 2 * sizeof(real))
        i += 4
        wanted = prefetch_pairs(cells, wanted, end, 1)
    table.wanted = wanted
    for i in range(i, size):
        memcpy(&cells[2 * columns[i]], &pairs[2 * i], 2 * sizeof(real))
