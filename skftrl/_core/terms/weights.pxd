# The linear term, w . x.
#
# With one output, the arithmetic runs along the row: its cells are copied out of the table, worked
# on in flat loops that the compiler vectorises, and copied back. With several (classes, or
# replicas), it runs across each feature's outputs. Either way, `forward` leaves in the table's
# scratch what the update needs.

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from ..memory cimport LINE, LINE_FLOATS, add_up, real, round_up
from ..table cimport Table, prefetch_cell, prefetch_some, params_of, scale_of
from ..update cimport COMPACT, update, weight


# One output. For each line of entries, the scratch keeps three lines after the copied cells.
cdef enum:
    KEPT_Z, KEPT_ROOT, KEPT_W, N_KEPT


cdef inline real* after_cells(Py_ssize_t size, real* cells) noexcept nogil:
    return cells + 2 * round_up(size, LINE // sizeof(real)) + 2 * (LINE // sizeof(real))


cdef inline void copy_cell(
    real* target, int64_t to, const real* source, int64_t slot, Py_ssize_t length
) noexcept nogil:
    memcpy(&target[length * to], &source[length * slot], length * sizeof(real))


cdef inline void weigh_entries(
    const real* restrict cells, const real* restrict x, real* restrict kept, real* restrict sums,
    const real* restrict params, real scale, Py_ssize_t count, int form, bint keeps,
) noexcept nogil:
    cdef Py_ssize_t j, width = LINE // sizeof(real)
    cdef real z, root, w
    for j in range(count):
        if form == COMPACT:
            w = cells[j]
        else:
            z, root = cells[2 * j], cells[2 * j + 1]
            w = weight(z, root, params, scale, form)
            if keeps:
                kept[KEPT_Z * width + j], kept[KEPT_ROOT * width + j] = z, root
                kept[KEPT_W * width + j] = w
        sums[j] += w * x[j]


cdef inline void update_entries(
    real* restrict cells, const real* restrict x, const real* restrict kept, real gradient,
    real multiplier, const real* restrict params, real scale, real dither, Py_ssize_t count,
    int form,
) noexcept nogil:
    cdef Py_ssize_t j, width = LINE // sizeof(real)
    cdef real z, root
    for j in range(count):
        z, root = kept[KEPT_Z * width + j], kept[KEPT_ROOT * width + j]
        update(
            &z, &root, kept[KEPT_W * width + j], <real>(gradient * x[j]), multiplier, params, scale,
            dither, form,
        )
        cells[2 * j], cells[2 * j + 1] = z, root


cdef inline double forward_single(
    Table* table, const int64_t* slots, const real* x, Py_ssize_t size, int form, bint keeps
) noexcept nogil:
    cdef Py_ssize_t i = 0, j, width = LINE // sizeof(real), length = 1 if form == COMPACT else 2
    cdef const real* cells = <const real*>table.cells
    cdef const real* base = <const real*>table.pending_base
    cdef const int64_t* pending = table.pending
    cdef const int64_t* end = table.pending_end
    cdef real* copies = <real*>table.scratch
    cdef real* kept = after_cells(size, copies)
    cdef const real* params = <const real*>table.params
    cdef real scale = <real>scale_of(table, form)
    cdef real sums[LINE_FLOATS]
    while i < size:
        for j in range(2):  # past the row's end this reads slot 0, where x is 0
            copy_cell(copies, i + 2 * j, cells, slots[i + 2 * j], length)
            copy_cell(copies, i + 2 * j + 1, cells, slots[i + 2 * j + 1], length)
        i += 4
        pending = prefetch_some(base, length, pending, end, 1)
    memset(&copies[length * i], 0, LINE // 2)
    for j in range(width):
        sums[j] = 0
    i = 0
    while i + width // 2 < size:
        weigh_entries(
            &copies[length * i], &x[i], &kept[N_KEPT * i], sums, params, scale, width, form, keeps
        )
        i += width
        pending = prefetch_some(base, length, pending, end, width // 4)
    if i < size:
        weigh_entries(
            &copies[length * i], &x[i], &kept[N_KEPT * i], sums, params, scale, width // 2, form,
            keeps,
        )
        pending = prefetch_some(base, length, pending, end, width // 4)
    table.pending = pending
    return add_up(&sums[0], width)


cdef inline void update_single(
    Table* table, const int64_t* slots, const real* x, Py_ssize_t size, real gradient,
    real multiplier, real dither, int form,
) noexcept nogil:
    cdef Py_ssize_t i = 0, j, width = LINE // sizeof(real)
    cdef real* cells = <real*>table.cells
    cdef const real* base = <const real*>table.pending_base
    cdef const int64_t* pending = table.pending
    cdef const int64_t* end = table.pending_end
    cdef real* copies = <real*>table.scratch
    cdef real* kept = after_cells(size, copies)
    cdef const real* params = <const real*>table.params
    cdef real scale = <real>scale_of(table, form)
    while i + width // 2 < size:
        update_entries(
            &copies[2 * i], &x[i], &kept[N_KEPT * i], gradient, multiplier, params, scale, dither,
            width, form,
        )
        i += width
        pending = prefetch_some(base, 2, pending, end, width // 4)
    if i < size:
        update_entries(
            &copies[2 * i], &x[i], &kept[N_KEPT * i], gradient, multiplier, params, scale, dither,
            width // 2, form,
        )
        pending = prefetch_some(base, 2, pending, end, width // 4)
    i = 0
    while i + 4 <= size:
        for j in range(2):
            copy_cell(cells, slots[i + 2 * j], copies, i + 2 * j, 2)
            copy_cell(cells, slots[i + 2 * j + 1], copies, i + 2 * j + 1, 2)
        i += 4
        pending = prefetch_some(base, 2, pending, end, 1)
    table.pending = pending
    for i in range(i, size):
        copy_cell(cells, slots[i], copies, i, 2)


# Several outputs, `width` of them at a time: whole lines, and then a half and a quarter of one.

cdef inline void weigh_outputs(
    const real* restrict z, const real* restrict root, real x, real* restrict w,
    real* restrict sums, const real* restrict params, real scale, Py_ssize_t width, int form,
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        w[j] = z[j] if form == COMPACT else weight(z[j], root[j], &params[j], scale, form)
        sums[j] += w[j] * x


cdef inline void forward_some(
    Table* table, const int64_t* slots, const real* x, Py_ssize_t size, double* results,
    Py_ssize_t first, Py_ssize_t width, int form,
) noexcept nogil:
    cdef Py_ssize_t i, j, stride = table.stride, length = table.cell_length
    cdef const real* cells = <const real*>table.cells + first
    cdef const int64_t* pending = table.pending
    cdef const real* z
    cdef real* kept = <real*>table.scratch + first * size
    cdef real scale = <real>scale_of(table, form)
    cdef real sums[LINE_FLOATS]
    cdef const real* params = params_of(<const real*>table.params, first)
    for j in range(width):
        sums[j] = 0
    for i in range(size):
        z = cells + slots[i] * length
        weigh_outputs(z, z + stride, x[i], kept + i * width, sums, params, scale, width, form)
        if i % 2:
            pending = prefetch_cell(table.cells, length * sizeof(real), pending, table.pending_end)
    table.pending = pending
    for j in range(width):
        results[first + j] = sums[j]


cdef inline void forward_several(
    Table* table, const int64_t* slots, const real* x, Py_ssize_t size, double* results,
    Py_ssize_t first, Py_ssize_t stop, int form,
) noexcept nogil:
    """At least the outputs from `first` to `stop`."""
    cdef Py_ssize_t line = LINE // sizeof(real)
    first, stop = first // line * line, round_up(stop, line // 4)
    while first + line <= stop:
        forward_some(table, slots, x, size, results, first, line, form)
        first += line
    if first + line // 2 <= stop:
        forward_some(table, slots, x, size, results, first, line // 2, form)
        first += line // 2
    if first < stop:
        forward_some(table, slots, x, size, results, first, line // 4, form)


cdef inline void update_outputs(
    real* restrict z, real* restrict root, real x, const real* restrict w,
    const real* restrict gradients, const real* restrict multipliers, const real* restrict params,
    real scale, real dither, Py_ssize_t width, int form,
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width):
        update(
            &z[j], &root[j], w[j], <real>(gradients[j] * x), multipliers[j], &params[j], scale,
            dither, form,
        )


cdef inline void update_some(
    Table* table, const int64_t* slots, const real* x, Py_ssize_t size, const double* gradients,
    const double* multipliers, real dither, Py_ssize_t first, Py_ssize_t width, int form,
) noexcept nogil:
    cdef Py_ssize_t i, j, stride = table.stride, length = table.cell_length
    cdef real* cells = <real*>table.cells + first
    cdef const int64_t* pending = table.pending
    cdef const int64_t* end = table.pending_end
    cdef real* z
    cdef const real* kept = <const real*>table.scratch + first * size
    cdef real scale = <real>scale_of(table, form)
    cdef real own_gradients[LINE_FLOATS]
    cdef real own_multipliers[LINE_FLOATS]
    cdef const real* params = params_of(<const real*>table.params, first)
    for j in range(width):
        own_gradients[j] = <real>gradients[first + j]
        own_multipliers[j] = <real>multipliers[first + j]
    for i in range(size):
        z = cells + slots[i] * length
        update_outputs(
            z, z + stride, x[i], kept + i * width, own_gradients, own_multipliers, params, scale,
            dither, width, form,
        )
        if i % 2:
            pending = prefetch_cell(cells - first, length * sizeof(real), pending, end)
    table.pending = pending


cdef inline void update_several(
    Table* table, const int64_t* slots, const real* x, Py_ssize_t size, const double* gradients,
    const double* multipliers, real dither, int form,
) noexcept nogil:
    cdef Py_ssize_t line = LINE // sizeof(real), first = 0
    while first + line <= table.stride:
        update_some(table, slots, x, size, gradients, multipliers, dither, first, line, form)
        first += line
    if first + line // 2 <= table.stride:
        update_some(table, slots, x, size, gradients, multipliers, dither, first, line // 2, form)
        first += line // 2
    if first < table.stride:
        update_some(table, slots, x, size, gradients, multipliers, dither, first, line // 4, form)
