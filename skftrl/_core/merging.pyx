"""The arithmetic of `skftrl._dask.merge`, which gives the formula. Tables here do not forget.

Sums are rising features and, for each, three rows of outputs: dn, r(n + dn) * du and dn * du.
"""

cimport numpy as cnp
from libc.math cimport isfinite
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from .codes cimport DENSE
from .index cimport NO_ROOM, add_column, prefetch_index, slot_of
from .context cimport open_storage, open_table
from .memory cimport allocate, allocate_zeros, floats, longs, real
from .table cimport Table, cell_at, draw_cell, draw_vector, is_unseen, root_of, roots_at, params_of
from .update cimport FIRST_ROOT, POWER, add_to_n, inverse_step_size

cnp.import_array()

cdef enum:
    AHEAD = 16  # features, by which their place in an index is asked for early


cdef inline real ratio(real value, real divisor) noexcept nogil:
    """0 where the divisor is 0, as r(0) is when `beta` is."""
    return value / divisor if divisor != 0 else <real>0


cdef inline const real* starting_cell(
    const Table* table, int64_t feature, const real** roots
) noexcept nogil:
    """A feature's z and roots. Every copy draws a new one alike, which must count only once."""
    cdef int64_t slot = slot_of(&table.index, feature)
    cdef const real* cell = <const real*>cell_at(table, slot)
    roots[0] = <const real*>roots_at(table, slot)
    if table.init_quantiles == NULL or not is_unseen(cell, roots[0]):
        return cell
    memcpy(table.scratch, cell, table.cell_size)
    if table.is_vector:
        draw_vector(table, <real*>table.scratch, feature)
    else:
        draw_cell(table, <real*>table.scratch, roots[0], feature)
    return <const real*>table.scratch


cdef void subtract(
    const Table* table, const Table* after, const int64_t* features, Py_ssize_t size, real* sums
) noexcept nogil:
    cdef Py_ssize_t i, k, n_outputs = table.n_outputs
    cdef const real* old
    cdef const real* roots
    cdef const real* new
    cdef const real* new_roots
    cdef int64_t slot
    cdef const real* params
    cdef real root, new_root, r, new_r, dn, pull
    for i in range(size):
        if i + AHEAD < size:
            prefetch_index(&table.index, &features[i + AHEAD], 1)
            prefetch_index(&after.index, &features[i + AHEAD], 1)
        old, slot = starting_cell(table, features[i], &roots), slot_of(&after.index, features[i])
        new, new_roots = <const real*>cell_at(after, slot), <const real*>roots_at(after, slot)
        for k in range(n_outputs):
            params = params_of(<const real*>table.params, k)
            root, new_root = roots[root_of(table, k)], new_roots[root_of(table, k)]
            r = inverse_step_size(root, params, POWER)
            new_r = inverse_step_size(new_root, params, POWER)
            dn = (new_root - root) * (new_root + root + 2 * params[FIRST_ROOT])
            pull = (old[k] - new[k]) + ratio(old[k], r) * (new_r - r)  # new_r * du, to more digits
            sums[k], sums[n_outputs + k] = dn, pull
            sums[2 * n_outputs + k] = dn * ratio(pull, new_r)
        sums += 3 * n_outputs


def write_sums(source, copy, cnp.ndarray changed, cnp.ndarray values):
    """The sums of a copy of the table `source`, in which these features have changed."""
    cdef list owner = []
    cdef Table table, after
    open_table(&table, source, owner)
    open_storage(&after, copy, owner)
    table.scratch = allocate(owner, table.cell_size)
    cdef Py_ssize_t size = len(changed)
    cdef const int64_t* features = longs(changed, size)
    cdef void* sums = floats(values, 3 * size * table.n_outputs)
    with nogil:
        if table.real_size == 4:
            subtract(&table, &after, features, size, <float*>sums)
        else:
            subtract(&table, &after, features, size, <double*>sums)


cdef struct ChangeSums:
    int64_t* features
    void* values
    Py_ssize_t size


cdef ChangeSums open_sums(sums) except *:
    cdef Py_ssize_t size = len(sums.features)
    return ChangeSums(longs(sums.features, size), floats(sums.values, size), size)


cdef Py_ssize_t add_two(
    ChangeSums left, ChangeSums right, ChangeSums total, const real* zeros, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t i = 0, j = 0, k, count = 0
    cdef const real* terms[2][2]  # what a side adds without the feature, and with it
    cdef int64_t a, b
    cdef bint in_left, in_right
    terms[0][0] = terms[1][0] = zeros
    # Which side comes next cannot be predicted, so no branch depends on it.
    while i < left.size or j < right.size:
        a = left.features[i] if i < left.size else right.features[j] + 1
        b = right.features[j] if j < right.size else a + 1
        in_left, in_right, total.features[count] = a <= b, b <= a, min(a, b)
        terms[0][1], terms[1][1] = <real*>left.values + i * length, <real*>right.values + j * length
        for k in range(length):
            (<real*>total.values)[count * length + k] = terms[0][in_left][k] + terms[1][in_right][k]
        i, j, count = i + in_left, j + in_right, count + 1
    return count


def add_sums(first, second, result):
    """Add two sums into one that has room for both, and return the number of its features."""
    cdef ChangeSums left = open_sums(first), right = open_sums(second), total = open_sums(result)
    cdef Py_ssize_t count, length = 3 * result.values.shape[2], real_size = result.values.itemsize
    cdef list owner = []
    cdef void* zeros = allocate_zeros(owner, length * real_size)
    with nogil:
        if real_size == 4:
            count = add_two(left, right, total, <float*>zeros, length)
        else:
            count = add_two(left, right, total, <double*>zeros, length)
    return count


cdef bint merge(
    const Table* table, ChangeSums sums, real damping, Table* result, const int64_t* columns
) noexcept nogil:
    cdef Py_ssize_t i, k, n_outputs = table.n_outputs
    cdef const real* values = <const real*>sums.values
    cdef int64_t slot
    cdef const real* old
    cdef const real* params
    cdef const real* roots
    cdef real* new
    cdef real* new_roots
    cdef real root, r, sigma, du, z
    for i in range(sums.size):
        if i + AHEAD < sums.size:
            prefetch_index(&table.index, &sums.features[i + AHEAD], 1)
            prefetch_index(&result.index, &columns[i + AHEAD], 1)
        slot = slot_of(&result.index, columns[i])
        if slot == 0 and result.index.kind != DENSE:
            slot = add_column(&result.index, columns[i])
            if slot == NO_ROOM:
                return False
        old = starting_cell(table, sums.features[i], &roots)
        new, new_roots = <real*>cell_at(result, slot), <real*>roots_at(result, slot)
        for k in range(n_outputs):
            params, root = params_of(<const real*>table.params, k), roots[root_of(table, k)]
            r = inverse_step_size(root, params, POWER)
            sigma = add_to_n(&root, values[k], params, <real>1, POWER)
            du = ratio(
                <real>(values[n_outputs + k] + damping * values[2 * n_outputs + k]),
                <real>(r + sigma + damping * values[k]),
            )
            z = old[k] + (ratio(old[k], r) * sigma - du * (r + sigma))
            # Whatever was accepted must leave a finite model: a step that overflows is dropped.
            new[k], new_roots[root_of(table, k)] = z if isfinite(z) else old[k], root
        values += 3 * n_outputs
    return True


def write_merged(source, changes, double damping, target, cnp.ndarray positions):
    """Merge sums into their features of `source`, and write those to these places of `target`."""
    cdef list owner = []
    cdef Table table, result
    open_table(&table, source, owner)
    open_storage(&result, target, owner)
    table.scratch = allocate(owner, table.cell_size)
    cdef ChangeSums sums = open_sums(changes)
    cdef const int64_t* columns = longs(positions, sums.size)
    with nogil:
        if not (
            merge(&table, sums, <float>damping, &result, columns) if table.real_size == 4
            else merge(&table, sums, damping, &result, columns)
        ):
            raise ValueError("The index has no room for these columns.")
