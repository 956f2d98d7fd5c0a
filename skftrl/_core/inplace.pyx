"""Changing every cell of a table in place: the average, the prior, and clearing what has faded."""

cimport numpy as cnp
from libc.stdint cimport int8_t, int64_t
from libc.string cimport memset

from .context cimport N_DIRECTIONS, open_storage, open_table
from .memory cimport address, floats, longs, real
from .table cimport Table, cell_at, roots_at
from .terms.vectors cimport Penalty, penalty_of, vector_factor, vector_part
from .update cimport PLAIN, POWER, divisor, weight

cnp.import_array()


cdef struct BoundedSlots:
    const int8_t* signs  # of the weights in each slot; NULL if none is bounded
    const void* params[N_DIRECTIONS]


cdef inline const void* params_in(
    const Table* table, const BoundedSlots* bounded, int64_t slot
) noexcept nogil:
    if bounded.signs == NULL or bounded.signs[slot] == 0:
        return table.params
    return bounded.params[<int>(bounded.signs[slot] > 0)]


cdef inline int form_of(const Table* table) noexcept nogil:
    """Pick one of two forms of the arithmetic. They serve every table, with the loops' bits."""
    return PLAIN if table.form == PLAIN else POWER


cdef inline real moved_towards(real average, real w, real share) noexcept nogil:
    """A weight that a penalty, a bound or forgetting has taken to 0 leaves the average at once."""
    return average + share * (w - average) if w != 0 else <real>0


cdef inline bint average_vector(
    const Table* table, const real* restrict z, real root, real* restrict average, real share,
    int form,
) noexcept nogil:
    cdef const real* params = <const real*>table.params
    cdef Penalty penalty = penalty_of(table, params, form)
    cdef real factor = vector_factor(root, params, <real>table.scale[0], form)
    cdef Py_ssize_t k
    for k in range(table.stride):
        average[k] = moved_towards(
            average[k], <real>(factor * vector_part(z[k], penalty, form)), share
        )
    return root != 0


cdef inline bint average_outputs(
    const Table* table, const real* restrict z, const real* restrict roots, real* restrict average,
    const real* params, real share, int form,
) noexcept nogil:
    """Update the average of one cell. Such a model has one replica, so one set of parameters."""
    cdef real scale = <real>table.scale[0]
    cdef Py_ssize_t k
    cdef int has_learned = 0
    for k in range(table.n_outputs):
        average[k] = moved_towards(average[k], weight(z[k], roots[k], params, scale, form), share)
        has_learned |= roots[k] != 0
    return has_learned


cdef inline Py_ssize_t average_cells_as(
    const Table* table, const Table* averages, const BoundedSlots* bounded, int64_t n_slots,
    real share, int form,
) noexcept nogil:
    cdef Py_ssize_t n_learned = 0
    cdef int64_t slot
    cdef const real* z
    cdef const real* roots
    cdef const real* params
    cdef real* average
    for slot in range(n_slots):
        z, roots = <const real*>cell_at(table, slot), <const real*>roots_at(table, slot)
        average = <real*>cell_at(averages, slot)
        if table.is_vector:
            n_learned += average_vector(table, z, roots[0], average, share, form)
        else:
            params = <const real*>params_in(table, bounded, slot)
            n_learned += average_outputs(table, z, roots, average, params, share, form)
    return n_learned


cdef Py_ssize_t average_cells(
    const Table* table, const Table* averages, const BoundedSlots* bounded, int64_t n_slots,
    real share,
) noexcept nogil:
    if form_of(table) == PLAIN:
        return average_cells_as(table, averages, bounded, n_slots, share, PLAIN)
    return average_cells_as(table, averages, bounded, n_slots, share, POWER)


def take_into_average(source, target, double share):
    """Move each weight of a compact table by a share of the way to that of `source`.

    The two have the same index. Returns the number of cells of `source` that have learned.
    """
    cdef list owner = []
    cdef Table table, averages
    open_table(&table, source, owner)
    open_storage(&averages, target, owner)
    cdef int64_t n_slots = source.storage.index.n_used.item()
    if averages.index.n_slots < n_slots or averages.stride != table.stride:
        raise ValueError("The average does not belong to this table.")
    cdef BoundedSlots bounded
    bounded.signs = NULL
    if source.signs is not None:
        signs = source.signs_by_slot()
        bounded.signs = <int8_t*>address(signs, cnp.NPY_INT8, n_slots)
        for direction, params in enumerate(source.bounded_params):
            bounded.params[direction] = floats(params, 0)
    cdef Py_ssize_t n_learned
    with nogil:
        if table.real_size == 4:
            n_learned = average_cells(&table, &averages, &bounded, n_slots, <float>share)
        else:
            n_learned = average_cells(&table, &averages, &bounded, n_slots, share)
    return n_learned


cdef inline real kept_share(const Table* table, real root, real precision) noexcept nogil:
    """Return the share of a weight that a proximal step on the prior leaves."""
    cdef real below = divisor(root, <const real*>table.params, <real>table.scale[0], table.form)
    return below / (below + precision)


cdef void shrink_cells(
    const Table* table, const int64_t* slots, Py_ssize_t size, real precision
) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef int64_t slot
    cdef real* z
    cdef const real* roots
    cdef real share
    for i in range(size):
        slot = i if slots == NULL else slots[i]
        z, roots = <real*>cell_at(table, slot), <const real*>roots_at(table, slot)
        if table.is_vector:
            share = kept_share(table, roots[0], precision)
            for k in range(table.stride):
                z[k] *= share
        else:
            for k in range(table.n_outputs):
                z[k] *= kept_share(table, roots[k], precision)


def shrink(source, double precision, features):
    """Apply a Gaussian prior of a precision above 0 to some distinct features, or to all (None)."""
    cdef list owner = []
    cdef Table table
    open_table(&table, source, owner)
    index = source.storage.index
    found = None if features is None else index.slots(features)
    cdef Py_ssize_t size = index.n_used.item() if found is None else len(found)
    cdef const int64_t* slots = longs(found, size)
    with nogil:
        if table.real_size == 4:
            shrink_cells(&table, slots, size, <float>precision)
        else:
            shrink_cells(&table, slots, size, precision)


cdef void clear_short(const Table* table, int64_t n_slots, real least) noexcept nogil:
    cdef const real* params = <const real*>table.params
    cdef Penalty penalty = penalty_of(table, params, POWER)
    cdef Py_ssize_t k
    cdef int64_t slot
    cdef real* z
    cdef real* root
    cdef real factor, w, squares
    for slot in range(n_slots):
        z, root = <real*>cell_at(table, slot), <real*>roots_at(table, slot)
        factor, squares = vector_factor(root[0], params, <real>table.scale[0], POWER), 0
        for k in range(table.n_outputs):
            w = factor * vector_part(z[k], penalty, POWER)
            squares += w * w
        if squares < least * least * table.n_outputs:
            memset(z, 0, table.cell_size)
            root[0] = 0


def clear_short_vectors(source, double least):
    """Forget each vector whose weights have a root mean square below `least`."""
    cdef list owner = []
    cdef Table table
    open_table(&table, source, owner)
    cdef int64_t n_slots = source.storage.index.n_used.item()
    with nogil:
        if table.real_size == 4:
            clear_short(&table, n_slots, <float>least)
        else:
            clear_short(&table, n_slots, least)
