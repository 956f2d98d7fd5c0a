"""What Python does to whole tables and their indexes."""

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t

from .atomics cimport load_relaxed
from .codes cimport BITMAP, HASH_MAP, SLOT_ARRAY
from .index cimport (
    NO_ROOM,
    Bucket,
    Index,
    Word,
    add_column,
    open_index,
    prefetch_index,
    slot_of,
    write_slot,
)
from .context cimport open_table
from .memory cimport LINE, floats, is_64_bit, longs, real, round_up
from .table cimport Table, is_nonzero, params_of
from .terms.vectors cimport penalty_of, vector_factor, vector_part
from .update cimport (
    BETA,
    EXPONENT,
    FIRST_ROOT,
    INVERSE_RATE,
    L1,
    L2,
    PLAIN,
    POWER,
    ROOT,
    PARAMS_SIZE,
    SHRINKAGE,
    divisor,
    finite,
    set_bounds,
    weight,
)

import numpy as np

cnp.import_array()


cdef int write_params(
    real* layout, list given, Py_ssize_t per_replica, Py_ssize_t size, int sign
) except -1:
    cdef Py_ssize_t k, replica = -1
    cdef double rate = 1, power = 0, beta = 0, accumulator = 0, l1 = 0, l2 = 0, shrinkage = 0
    cdef real* params
    for k in range(size):
        if k % per_replica == 0 and replica + 1 < len(given):
            replica += 1
            one = given[replica]
            rate, power, beta = one.learning_rate, one.learning_rate_power, one.beta
            l1, l2, shrinkage = one.l1, one.l2, one.l2_shrinkage
            accumulator = one.initial_accumulator
        params = <real*>params_of(layout, k)
        params[INVERSE_RATE], params[EXPONENT], params[BETA] = 1 / rate, -2 * power, beta
        params[FIRST_ROOT] = sqrt(accumulator)
        params[L1], params[L2], params[SHRINKAGE] = l1, l2, shrinkage
        set_bounds(params, sign)
    return 0


def params_for_core(list params, shape, int sign=0):
    """Return the simplest form that serves all replicas, and their parameters as loops read them.

    A `sign` of 1 keeps the weights from falling below 0, and one of -1 from rising above it.
    """
    cdef Py_ssize_t width = LINE // shape.dtype.itemsize, size = round_up(shape.stride, width)
    cdef Py_ssize_t per_replica = shape.n_outputs // len(params)
    cdef cnp.ndarray spread = np.zeros(size // width * PARAMS_SIZE, shape.dtype)
    if is_64_bit(spread):
        write_params(<double*>floats(spread, 0), params, per_replica, size, sign)
    else:
        write_params(<float*>floats(spread, 0), params, per_replica, size, sign)
    cdef int form = PLAIN
    for one in params:
        if one.learning_rate_power != -0.5:
            form = POWER
        elif one.initial_accumulator or (one.l1 and shape.is_vector):
            form = max(form, ROOT)
    return form, spread


cdef void derive_all(
    const Table* table, const real* cells, Py_ssize_t size, Py_ssize_t length, real* weights,
    real* divisors,
) noexcept nogil:
    cdef Py_ssize_t i, k, n_outputs = table.n_outputs
    cdef real w, root, scale = <real>table.scale[0]
    cdef const real* params
    cdef int form = table.form
    for i in range(size):
        for k in range(n_outputs):
            root = cells[table.stride + (0 if table.is_vector else k)]
            params = params_of(<const real*>table.params, k)
            if table.is_vector:
                w = vector_factor(root, params, scale, form)
                w = finite(<real>(w * vector_part(cells[k], penalty_of(table, params, form), form)))
            else:
                w = weight(cells[k], root, params, scale, form)
            weights[i * n_outputs + k] = w
            divisors[i * n_outputs + k] = divisor(root, params, scale, form)
        cells += length


def derive(source, cnp.ndarray cells):
    """Compute the weights of some cells of a table, and their divisors r(n) + l2."""
    cdef list owner = []
    cdef Table table
    open_table(&table, source, owner)
    cdef Py_ssize_t size = len(cells), length = source.shape.cell_length
    if cnp.PyArray_NBYTES(cells) != size * length * table.real_size:
        raise ValueError("The cells do not belong to this table.")
    weights, divisors = np.empty((2, size, table.n_outputs), cells.dtype)
    cdef void* given = floats(cells, size * length)
    cdef void* w = floats(weights, 0)
    cdef void* d = floats(divisors, 0)
    with nogil:
        if table.real_size == 4:
            derive_all(&table, <float*>given, size, length, <float*>w, <float*>d)
        else:
            derive_all(&table, <double*>given, size, length, <double*>w, <double*>d)
    return weights, divisors


cdef void mark_nonzero(
    const real* cells, Py_ssize_t size, Py_ssize_t length, char* found
) noexcept nogil:
    cdef Py_ssize_t i
    if length == 2:  # as a constant, for the commonest case
        for i in range(size):
            found[i] = is_nonzero(&cells[2 * i], 2)
    else:
        for i in range(size):
            found[i] = is_nonzero(&cells[length * i], length)


def are_nonzero(cnp.ndarray cells):
    """For each cell, whether any of its numbers is not 0."""
    cdef Py_ssize_t size = len(cells), length = cells.shape[1]
    cdef cnp.ndarray result = np.empty(size, np.bool_)
    cdef void* given = floats(cells, size * length)
    cdef bint is_wide = is_64_bit(cells)
    with nogil:
        if is_wide:
            mark_nonzero(<double*>given, size, length, <char*>cnp.PyArray_DATA(result))
        else:
            mark_nonzero(<float*>given, size, length, <char*>cnp.PyArray_DATA(result))
    return result


def are_changed(cnp.ndarray before, cnp.ndarray after):
    """For each cell, whether any of its bits differ."""
    cdef Py_ssize_t i, k, size = len(before)
    cdef Py_ssize_t length = before.shape[1] * cnp.PyArray_ITEMSIZE(before) // 4
    cdef const uint32_t* old = <uint32_t*>floats(before, 0)
    cdef const uint32_t* new = <uint32_t*>floats(after, cnp.PyArray_SIZE(before))
    cdef cnp.ndarray result = np.empty(size, np.bool_)
    cdef char* found = <char*>cnp.PyArray_DATA(result)
    cdef uint32_t difference
    with nogil:
        for i in range(size):
            difference = 0
            for k in range(i * length, (i + 1) * length):
                difference |= old[k] ^ new[k]
            found[i] = difference != 0
    return result


def look_up(source, cnp.ndarray features, bint add):
    """The slot of each column: 0 if it is absent, unless it is to be added."""
    cdef Index index
    open_index(&index, source)
    cdef Py_ssize_t i, size = len(features)
    result = np.empty(size, np.int64)
    cdef const int64_t* columns = longs(features, size)
    cdef int64_t* slots = longs(result, size)
    with nogil:
        for i in range(size):
            if i + 16 < size:
                prefetch_index(&index, &columns[i + 16], 1)
            slots[i] = slot_of(&index, columns[i])
            if add and slots[i] == 0:
                slots[i] = add_column(&index, columns[i])
                if slots[i] == NO_ROOM:
                    raise ValueError("The index has no room for these columns.")
    return result


def copy_buckets(source, target):
    """Fill an empty array of slots or hash map from a hash map."""
    cdef Index old, new
    open_index(&old, source)
    open_index(&new, target)
    if old.kind != HASH_MAP or new.n_slots < old.n_used[0]:
        raise ValueError("The new index cannot take the place of the old.")
    cdef const Bucket* buckets = <const Bucket*>old.array
    cdef size_t position
    with nogil:
        for position in range(old.mask + 1):
            if buckets[position].key != 0:
                write_slot(&new, buckets[position].key - 1, buckets[position].slot)


cdef inline void note_column(
    int64_t* columns, int64_t n_used, int64_t slot, int64_t column
) noexcept nogil:
    if 0 < slot < n_used:  # a training thread may have added more since
        columns[slot] = column


def columns_by_slot(source):
    """The column that has each slot of a sparse index, or -1."""
    cdef Index index
    open_index(&index, source)
    cdef int64_t slot, column, n_used = index.n_used[0]
    result = np.full(n_used, -1, np.int64)
    cdef int64_t* columns = longs(result, 0)
    cdef const Bucket* buckets = <const Bucket*>index.array
    cdef size_t position
    with nogil:
        if index.kind == HASH_MAP:
            for position in range(index.mask + 1):
                slot = load_relaxed(&buckets[position].slot)
                note_column(columns, n_used, slot, load_relaxed(&buckets[position].key) - 1)
        elif index.kind == SLOT_ARRAY:
            for column in range(<int64_t>(index.n_bytes // sizeof(int32_t))):
                note_column(columns, n_used, slot_of(&index, column), column)
        elif index.kind == BITMAP:
            for column in range(<int64_t>(32 * (index.n_bytes // sizeof(Word)))):
                note_column(columns, n_used, slot_of(&index, column), column)
    return result
