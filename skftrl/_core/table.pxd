# A table of state, with a cell for each feature.
#
# A cell holds z of every output, padded with zeros to `stride` numbers. Then come as many roots,
# or only one if the outputs form a vector, or none in a compact table, whose z are the weights.
# The roots of vectors lie in an array of their own, so that the vectors fill whole cache lines.

from libc.stdint cimport int64_t, uint64_t

from .index cimport Index
from .memory cimport LINE, prefetch, real
from .random cimport mix, uniform
from .rows cimport Row
from .update cimport COMPACT, PLAIN, POWER, PARAMS_SIZE, divisor, finite


cdef struct Table:
    void* cells  # NULL if the model lacks this term
    void* roots  # the first of slot 0
    Index index
    Py_ssize_t n_features, n_outputs
    Py_ssize_t stride  # in numbers
    Py_ssize_t cell_length, roots_length  # from one slot to the next, in numbers
    Py_ssize_t real_size, cell_size  # in bytes
    bint is_vector
    bint is_large  # even its roots do not stay in the cache
    int form  # the simplest form of the arithmetic that its parameters allow
    const void* params  # one for each line of outputs
    double* scale  # of forgetting
    void* scratch
    # The slots of a coming row. Only a dozen reads from memory can be under way at once, so
    # their cells are prefetched a few at a time, wherever the arithmetic has to wait anyway.
    # For one output in sparse storage, the slow part is the index, so its buckets are instead.
    const void* pending_base
    const int64_t* pending
    const int64_t* pending_end
    # Initial weights: for each replica, a distribution as equally likely intervals (start, width).
    # Vectors need many draws, so they take the midpoints of those, which stay in the cache.
    const double* init_quantiles
    const float* init_midpoints
    Py_ssize_t n_intervals, outputs_per_replica
    uint64_t seed


cdef inline const real* params_of(const real* params, Py_ssize_t output) noexcept nogil:
    cdef size_t width = LINE // sizeof(real)
    return &params[<size_t>output // width * PARAMS_SIZE + <size_t>output % width]


cdef inline void* cell_at(const Table* table, int64_t slot) noexcept nogil:
    return <char*>table.cells + slot * table.cell_size


cdef inline void* roots_at(const Table* table, int64_t slot) noexcept nogil:
    return <char*>table.roots + slot * table.roots_length * table.real_size


cdef inline Py_ssize_t root_of(const Table* table, Py_ssize_t output) noexcept nogil:
    """Which of a cell's roots is that of an output."""
    return 0 if table.is_vector else output


cdef inline double scale_of(const Table* table, int form) noexcept nogil:
    return 1.0 if form == PLAIN or form == COMPACT else table.scale[0]


cdef inline bint is_unseen(const real* cell, const real* roots) noexcept nogil:
    return roots[0] == 0 and cell[0] == 0


cdef inline void draw_cell(
    const Table* table, real* cell, const real* roots, int64_t feature
) noexcept nogil:
    """Write a feature's initial weights into z, where z and n are still 0."""
    cdef uint64_t seed = mix(table.seed, feature)
    cdef Py_ssize_t k, interval, output = 0
    cdef const double* quantiles = table.init_quantiles
    cdef double position, w, gain
    for k in range(table.n_outputs):
        gain = divisor(<real>0, params_of(<const real*>table.params, k), <real>1, POWER)
        gain /= table.scale[0]
        if output == table.outputs_per_replica:
            output = 0
            quantiles += 2 * table.n_intervals
        if cell[k] == 0 and roots[k] == 0:
            position = uniform(seed, output) * table.n_intervals
            interval = <Py_ssize_t>position
            w = quantiles[2 * interval] + quantiles[2 * interval + 1] * (position - interval)
            cell[k] = finite(<real>(0 - w * gain))
        output += 1


cdef inline void draw_vector(const Table* table, real* z, int64_t feature) noexcept nogil:
    """As `draw_cell`, with a quarter of a random number for each draw."""
    cdef uint64_t bits, seed = mix(table.seed, feature), n_intervals = table.n_intervals
    cdef Py_ssize_t j, k, first, size = table.n_outputs
    cdef const float* midpoints = table.init_midpoints
    cdef real gain = divisor(<real>0, <const real*>table.params, <real>1, POWER) / table.scale[0]
    for first in range(0, size, 4):  # the padding is a multiple of four
        bits = mix(seed, first)
        for j in range(2):
            for k in range(2):
                z[first + 2 * j + k] = midpoints[(bits & 0xFFFF) * n_intervals >> 16]
                bits >>= 16
    for k in range(size):
        z[k] = finite(<real>(-gain * z[k]))
    for k in range(size, table.stride):
        z[k] = 0


cdef inline void draw_unseen(const Table* table, const Row* row, real* cells) noexcept nogil:
    """Draw the initial weights of a row's new features, in a table that does not hold vectors."""
    cdef real* cell
    cdef Py_ssize_t j
    for j in range(row.size):
        cell = &cells[row.slots[j] * table.cell_length]
        if is_unseen(cell, &cell[table.stride]):
            draw_cell(table, cell, &cell[table.stride], row.columns[j])


cdef inline bint is_nonzero(const real* cell, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t k
    cdef bint found = False
    for k in range(size):
        found |= cell[k] != 0
    return found


cdef inline const int64_t* prefetch_some(
    const real* cells, Py_ssize_t cell_length, const int64_t* pending, const int64_t* end,
    Py_ssize_t count,
) noexcept nogil:
    """Ask for 1, 2 or 4 more cells of one output. Past the end, a row's slots are zeros."""
    if pending >= end:
        return pending
    prefetch(&cells[cell_length * pending[0]])
    if count > 1:
        prefetch(&cells[cell_length * pending[1]])
    if count > 2:
        prefetch(&cells[cell_length * pending[2]])
        prefetch(&cells[cell_length * pending[3]])
    return pending + count


cdef inline const int64_t* prefetch_cell(
    const void* cells, Py_ssize_t cell_size, const int64_t* pending, const int64_t* end
) noexcept nogil:
    """Ask for one more cell of several outputs."""
    if pending >= end:
        return pending
    cdef const char* cell = <const char*>cells + pending[0] * cell_size
    cdef Py_ssize_t offset = 0
    while offset < cell_size:  # as often for every cell, so that the branch is predicted
        prefetch(cell + offset)
        offset += LINE
    prefetch(cell + cell_size - 1)
    return pending + 1


cdef inline void prefetch_next(
    Table* table, const real* base, const int64_t* slots, Py_ssize_t size
) noexcept nogil:
    """Ask for the cells that are still pending, and turn to these."""
    cdef const int64_t* pending = table.pending
    cdef const int64_t* end = table.pending_end
    if table.stride == 1:
        while pending < end:
            pending = prefetch_some(base, table.cell_length, pending, end, 4)
    while pending < end:
        pending = prefetch_cell(base, table.cell_size, pending, end)
    table.pending_base, table.pending, table.pending_end = base, slots, slots + size
