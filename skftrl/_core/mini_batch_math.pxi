# The arithmetic of one thread on its part of a mini-batch, whose entries lie end to end.
#
# Threads add up a margin from their parts. For the sum not to depend on how the columns are
# shared out, each product is rounded to a fixed grid and added as an integer, which is exact.

cdef struct Grid:
    double step
    double rounder  # adding 1.5 * 2**52 steps leaves the number of steps in the low bits
    uint64_t rounder_bits
    double bound  # of a product

cdef struct MiniBatch:
    Row entries  # of all rows
    Py_ssize_t* starts  # of each row's entries, and then their end
    Py_ssize_t first_row, n_rows

cdef enum:
    CELLS_AHEAD = 12  # entries, when prefetching cells of several outputs


cdef Grid make_grid(double unit) noexcept:
    """A grid for numbers of about the size `unit`, a power of two."""
    cdef Grid grid
    grid.step, grid.bound = unit / 1073741824.0, unit * 1048576.0
    grid.rounder = grid.step * 6755399441055744.0
    memcpy(&grid.rounder_bits, &grid.rounder, 8)
    return grid


cdef inline uint64_t to_grid(real value, real bound, double rounder) noexcept nogil:
    """The number of steps, plus `rounder_bits`."""
    cdef double rounded = clip(value, bound) + rounder
    cdef uint64_t bits
    memcpy(&bits, &rounded, 8)
    return bits


# One output. Entries are worked on a tile at a time, which stays in the fastest cache. A
# batch's cells do not, so each of its two passes prefetches them, a tile or two ahead.

cdef enum:
    TILE = 4 * MAX_LANES

cdef struct FlatScratch:  # arrays of one number for each entry
    void* w
    void* r
    void* n
    void* gradients
    void* multipliers
    uint64_t* running_sums  # of the products; there is a 0 before the first


cdef inline void weigh_flat(
    const real* restrict cells, const real* restrict x, real* restrict w, real* restrict r,
    real* restrict n, uint64_t* restrict products, const real* restrict rule, real bound,
    double rounder, real scale, bint root,
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(LINE // <Py_ssize_t>sizeof(real)):
        n[j] = cells[2 * j + 1]
        w[j] = weight(cells[2 * j], n[j], &r[j], &rule[j], scale, root)
        products[j] = to_grid(<real>(w[j] * x[j]), bound, rounder)


cdef inline void sum_single(
    Table* table, FlatScratch scratch, const MiniBatch* batch, const real* x, Grid grid,
    uint64_t* sums, Py_ssize_t stride, real scale, bint root,
) noexcept nogil:
    """Each row's part of w . x, in steps of the grid."""
    cdef Py_ssize_t i, j, k, first = 0, lanes = LINE // sizeof(real)
    cdef Py_ssize_t size = batch.starts[batch.n_rows]
    cdef const int64_t* slots = batch.entries.weight_slots
    cdef const int64_t* pending = slots
    cdef const int64_t* end = slots + size
    cdef const real* cells = <const real*>table.cells
    cdef uint64_t* running_sums = scratch.running_sums
    cdef uint64_t total = 0
    cdef real copies[2 * TILE]
    cdef uint64_t products[TILE]
    for i in range(TILE // 2):
        pending = prefetch_some(cells, 2, pending, end, 4)
    while first < size:
        if first + TILE <= size:
            i = 0
            while i < TILE:
                for j in range(4):
                    memcpy(&copies[2 * (i + j)], &cells[2 * slots[first + i + j]], 2 * sizeof(real))
                i += 4
        else:
            memset(copies, 0, sizeof(copies))
            for i in range(size - first):
                memcpy(&copies[2 * i], &cells[2 * slots[first + i]], 2 * sizeof(real))
        for i in range(TILE // lanes):
            k = first + i * lanes
            weigh_flat(
                &copies[2 * i * lanes], &x[k], <real*>scratch.w + k, <real*>scratch.r + k,
                <real*>scratch.n + k, &products[i * lanes], <const real*>table.rules,
                <real>grid.bound, grid.rounder, scale, root,
            )
            pending = prefetch_some(cells, 2, pending, end, lanes // 2)
        for i in range(0, TILE, 4):  # a running sum has no branch at the end of each row
            for j in range(4):
                total += products[i + j]
                running_sums[first + i + j] = total
            pending = prefetch_some(cells, 2, pending, end, 2)
        first += TILE
    for i in range(batch.n_rows):
        sums[i * stride] = (
            running_sums[batch.starts[i + 1] - 1] - running_sums[batch.starts[i] - 1]
            - (batch.starts[i + 1] - batch.starts[i]) * grid.rounder_bits
        )


cdef inline void spread_over_entries(
    real* target, const double* by_row, const MiniBatch* batch
) noexcept nogil:
    cdef Py_ssize_t i, j, start
    cdef real value
    for i in range(batch.n_rows):
        start, value = batch.starts[i], <real>by_row[i]
        while start < batch.starts[i + 1]:  # what runs past the row, the next row writes over
            for j in range(2 * MAX_LANES):
                target[start + j] = value
            start += 2 * MAX_LANES


cdef inline void change_flat(
    real* restrict cell_changes, const real* restrict x, const real* restrict w,
    const real* restrict r, const real* restrict n, const real* restrict gradients,
    const real* restrict multipliers, const real* restrict rule, real scale, bint root,
) noexcept nogil:
    cdef Py_ssize_t j
    cdef real dz, dn
    for j in range(LINE // <Py_ssize_t>sizeof(real)):
        changes(
            &dz, &dn, n[j], w[j], r[j], <real>(gradients[j] * x[j]), multipliers[j], &rule[j],
            scale, root,
        )
        cell_changes[2 * j], cell_changes[2 * j + 1] = clip(dz, rule[MAX_DZ + j]), dn


cdef inline void add_pair(real* cell, const real* change) noexcept nogil:
    """`add_changes` for a plain model: `MAX_DZ` and `MAX_GRADIENT` already rule out overflow."""
    cdef real pair[2]
    cdef Py_ssize_t j
    memcpy(pair, cell, sizeof(pair))
    for j in range(2):
        pair[j] += change[j]
    memcpy(cell, pair, sizeof(pair))


cdef inline void learn_single(
    Job* job, FlatScratch scratch, const MiniBatch* batch, const real* x, real scale, bint root,
    bint plain,
) noexcept nogil:
    cdef Table* table = &job.weights
    cdef Py_ssize_t i, j, k, row = -1, first = 0, lanes = LINE // sizeof(real)
    cdef Py_ssize_t size = batch.starts[batch.n_rows]
    cdef const int64_t* slots = batch.entries.weight_slots
    cdef const int64_t* pending = slots
    cdef const int64_t* end = slots + size
    cdef real* cells = <real*>table.cells
    cdef real* cell
    cdef real dither = 0
    cdef real tile[2 * TILE]
    cdef real rule[RULE_SIZE]
    memcpy(rule, table.rules, sizeof(rule))
    for i in range(TILE // 4):
        pending = prefetch_some(cells, 2, pending, end, 4)
    spread_over_entries(<real*>scratch.gradients, job.gradients, batch)
    if job.schedule != NULL:
        spread_over_entries(<real*>scratch.multipliers, job.multipliers, batch)
    while first < size:
        for i in range(TILE // lanes):
            k = first + i * lanes
            change_flat(
                &tile[2 * i * lanes], &x[k], <real*>scratch.w + k, <real*>scratch.r + k,
                <real*>scratch.n + k, <real*>scratch.gradients + k,
                <real*>scratch.multipliers + (k if job.schedule != NULL else 0), rule, scale, root,
            )
            pending = prefetch_some(cells, 2, pending, end, lanes)
        if plain and first + TILE <= size:
            for i in range(0, TILE, 4):
                for j in range(4):
                    add_pair(&cells[2 * slots[first + i + j]], &tile[2 * (i + j)])
        else:
            for i in range(min(size - first, TILE)):
                while not plain and first + i >= batch.starts[row + 1]:
                    row += 1
                    dither = <real>dither_at(job, batch.first_row + row, False)
                cell = &cells[2 * slots[first + i]]
                add_changes(cell, cell + 1, tile[2 * i], tile[2 * i + 1], rule, dither)
        first += TILE


# Several outputs. For each entry and line of outputs, the scratch holds a line each of w, r and n.
# The lanes past the last output are neither read nor written: they may be another thread's.

cdef inline void weigh_line(
    const real* restrict z, const real* restrict n, real x, real* restrict scratch,
    uint64_t* restrict sums, uint64_t* restrict squares, const real* restrict rule, real bound,
    double rounder, real square_bound, double square_rounder, real scale, bint root, bint pairwise,
    bint is_full,
) noexcept nogil:
    cdef Py_ssize_t j, lanes = LINE // sizeof(real)
    cdef real lane_z, lane_n, product
    for j in range(lanes):
        lane_z = z[j] if is_full or rule[IN_USE + j] != 0 else <real>0
        lane_n = n[j] if is_full or rule[IN_USE + j] != 0 else <real>0
        scratch[j] = weight(lane_z, lane_n, &scratch[lanes + j], &rule[j], scale, root)
        scratch[2 * lanes + j] = lane_n
        product = scratch[j] * x
        sums[j] += to_grid(product, bound, rounder)
        if pairwise:
            squares[j] += to_grid(<real>(product * product), square_bound, square_rounder)


cdef inline void sum_multi(
    Table* table, const MiniBatch* batch, const int64_t* slots, const real* x, Grid grid,
    Grid square_grid, uint64_t* sums, Py_ssize_t stride, real scale, bint root, bint pairwise,
) noexcept nogil:
    """Each row's part of w . x for every output, and with `pairwise` then the sum of squares."""
    cdef Py_ssize_t lanes = LINE // sizeof(real), n_outputs = table.n_outputs, row, first, i, j
    cdef Py_ssize_t start, stop, size = batch.starts[batch.n_rows], n_lines = count_lines(table)
    cdef uint64_t line_sums[MAX_LANES]
    cdef uint64_t squares[MAX_LANES]
    cdef const real* z
    cdef const real* rule
    cdef real* scratch
    for row in range(batch.n_rows):
        start, stop = batch.starts[row], batch.starts[row + 1]
        first = 0
        if pairwise:
            sums[n_outputs] = 0
        while first < n_outputs:
            rule = rule_of(<const real*>table.rules, first)
            for j in range(lanes):
                line_sums[j] = (start - stop) * grid.rounder_bits
                squares[j] = (start - stop) * square_grid.rounder_bits
            for i in range(start, stop):
                if first == 0 and i + CELLS_AHEAD < size:
                    prefetch_bytes(
                        <const char*>table.cells + slots[i + CELLS_AHEAD] * table.cell_size,
                        table.cell_size,
                    )
                z = <const real*>table.cells + slots[i] * 2 * n_outputs + first
                scratch = <real*>table.scratch + 3 * (i * n_lines * lanes + first)
                if first + lanes <= n_outputs:
                    weigh_line(
                        z, z + n_outputs, x[i], scratch, line_sums, squares, rule,
                        <real>grid.bound, grid.rounder, <real>square_grid.bound,
                        square_grid.rounder, scale, root, pairwise, True,
                    )
                else:
                    weigh_line(
                        z, z + n_outputs, x[i], scratch, line_sums, squares, rule,
                        <real>grid.bound, grid.rounder, <real>square_grid.bound,
                        square_grid.rounder, scale, root, pairwise, False,
                    )
            for j in range(min(lanes, n_outputs - first)):
                sums[first + j] = line_sums[j]
                if pairwise:
                    sums[n_outputs] += squares[j]
            first += lanes
        sums += stride


cdef inline void change_line(
    real* restrict dz, real* restrict dn, const real* restrict scratch, real x,
    const real* restrict gradients, const real* restrict multipliers, const real* restrict sums,
    const real* restrict rule, real scale, bint root, bint pairwise,
) noexcept nogil:
    cdef Py_ssize_t j, lanes = LINE // sizeof(real)
    for j in range(lanes):
        changes(
            &dz[j], &dn[j], scratch[2 * lanes + j], scratch[j], scratch[lanes + j],
            entry_gradient(gradients[j], x, scratch[j], sums[j], pairwise), multipliers[j],
            &rule[j], scale, root,
        )


cdef inline void add_line(
    real* restrict z, real* restrict n, const real* restrict dz, const real* restrict dn,
    const real* restrict rule, real dither, Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        add_changes(&z[j], &n[j], dz[j], dn[j], &rule[j], dither)


cdef inline void learn_multi(
    Job* job, Table* table, const MiniBatch* batch, const int64_t* slots, const real* x, real scale,
    bint root, bint plain, bint pairwise,
) noexcept nogil:
    cdef Py_ssize_t lanes = LINE // sizeof(real), n_outputs = table.n_outputs, row, first, i, j, k
    cdef Py_ssize_t n_lines = count_lines(table)
    cdef real gradients[MAX_LANES]
    cdef real multipliers[MAX_LANES]
    cdef real sums[MAX_LANES]
    cdef real dz[MAX_LANES]
    cdef real dn[MAX_LANES]
    cdef real rule[RULE_SIZE]
    cdef real dither
    cdef real* z
    for row in range(batch.n_rows):
        dither = <real>dither_at(job, batch.first_row + row, plain)
        first = 0
        while first < n_outputs:
            memcpy(rule, rule_of(<const real*>table.rules, first), sizeof(rule))
            for j in range(lanes):
                k = row * n_outputs + first + j
                gradients[j] = <real>job.gradients[row if pairwise else k]
                multipliers[j] = <real>job.multipliers[row if pairwise else k]
                sums[j] = <real>job.dots[k]
            for i in range(batch.starts[row], batch.starts[row + 1]):
                change_line(
                    dz, dn, <const real*>table.scratch + 3 * (i * n_lines * lanes + first), x[i],
                    gradients, multipliers, sums, rule, scale, root, pairwise,
                )
                z = <real*>table.cells + slots[i] * 2 * n_outputs + first
                if first + lanes <= n_outputs:
                    add_line(z, z + n_outputs, dz, dn, rule, dither, lanes)
                else:
                    add_line(z, z + n_outputs, dz, dn, rule, dither, n_outputs - first)
            first += lanes
