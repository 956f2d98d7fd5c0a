"""The arithmetic of `skftrl._dask.merge`, which gives the formula. Tables here do not forget.

Sums are rising features and, for each, three rows of outputs: dn, r(n + dn) * du and dn * du.
"""

from libc.math cimport isfinite

include "memory.pxi"
include "atomics.pxi"
include "update.pxi"
include "random.pxi"
include "index.pxi"
include "table.pxi"

cdef enum:
    AHEAD = 16  # features, by which their place in an index is asked for early


cdef inline real ratio(real value, real divisor) noexcept nogil:
    """0 where the divisor is 0, as r(0) is when `beta` is."""
    return value / divisor if divisor != 0 else <real>0


cdef inline int64_t slot_of(const Table* table, int64_t feature) noexcept nogil:
    if table.index.buckets == NULL:
        return feature
    return find_slot(table.index.buckets, table.index.mask, table.index.shift, feature)


cdef inline void prefetch_slot(const Table* table, int64_t feature) noexcept nogil:
    prefetch_buckets(&table.index, &feature, 1)


cdef inline const real* starting_cell(
    const Table* table, const real* cells, int64_t feature
) noexcept nogil:
    """Every copy gives a new feature the same initial draw, which must count only once."""
    cdef const real* cell = &cells[slot_of(table, feature) * 2 * table.n_outputs]
    if table.pieces == NULL:
        return cell
    memcpy(table.scratch, cell, table.cell_size)
    draw_if_unseen(table, <real*>table.scratch, feature)
    return <const real*>table.scratch


def find_changed(const uint64_t[:, ::1] before, const uint64_t[:, ::1] after, integer[::1] found):
    """List the rows that differ in `found`, which has a place for each. Returns their number."""
    cdef Py_ssize_t i, k, count = 0
    cdef uint64_t difference
    with nogil:
        for i in range(before.shape[0]):
            difference = before[i, 0] ^ after[i, 0]
            for k in range(1, before.shape[1]):
                difference |= before[i, k] ^ after[i, k]
            found[count] = <integer>i
            count += difference != 0
    return count


def write_sums(source, copy, const integer[::1] features, real[:, :, ::1] sums):
    """The sums of a copy of the table `source`, in which these features have changed."""
    cdef list owner = []
    cdef Table table, after
    open_table(&table, source, owner)
    open_storage(&after, copy, owner)
    table.scratch = allocate(owner, table.cell_size)
    cdef Py_ssize_t i, k, n_outputs = table.n_outputs
    cdef const real* old
    cdef const real* new
    cdef const real* rule
    cdef real z, n, r, new_r, dn, pull
    with nogil:
        for i in range(features.shape[0]):
            if i + AHEAD < features.shape[0]:
                prefetch_slot(&table, features[i + AHEAD])
                prefetch_slot(&after, features[i + AHEAD])
            old = starting_cell(&table, <const real*>table.cells, features[i])
            new = <const real*>after.cells + slot_of(&after, features[i]) * 2 * n_outputs
            for k in range(n_outputs):
                rule = rule_of(<const real*>table.rules, k)
                z, n = old[k], old[n_outputs + k]
                r = inverse_step_size(n, rule, table.root)
                new_r = inverse_step_size(new[n_outputs + k], rule, table.root)
                dn = new[n_outputs + k] - n
                # new_r * du, with less cancellation
                pull = (z - new[k]) + ratio(z, r) * (new_r - r)
                sums[i, 0, k], sums[i, 1, k], sums[i, 2, k] = dn, pull, dn * ratio(pull, new_r)


def add_sums(
    const integer[::1] left_features, const real[:, :, ::1] left,
    const integer[::1] right_features, const real[:, :, ::1] right,
    integer[::1] features, real[:, :, ::1] sums,
):
    """Add two sums, until one runs out. Returns the features taken from each, and written."""
    cdef Py_ssize_t i = 0, j = 0, k, count = 0, n_outputs = sums.shape[2]
    cdef const real[::1] zeros = np.zeros(3 * n_outputs, np.asarray(sums).dtype)
    cdef const real* terms[2][2]  # what a side adds without the feature, and with it
    cdef bint in_left, in_right
    cdef real* total
    terms[0][0] = terms[1][0] = &zeros[0]
    with nogil:
        # Which side comes next cannot be predicted, so no branch depends on it.
        while i < left.shape[0] and j < right.shape[0]:
            in_left = left_features[i] <= right_features[j]
            in_right = right_features[j] <= left_features[i]
            features[count] = min(left_features[i], right_features[j])
            terms[0][1], terms[1][1], total = &left[i, 0, 0], &right[j, 0, 0], &sums[count, 0, 0]
            for k in range(3 * n_outputs):
                total[k] = terms[0][in_left][k] + terms[1][in_right][k]
            i, j, count = i + in_left, j + in_right, count + 1
    return i, j, count


def write_merged(
    source, const integer[::1] features, const real[:, :, ::1] sums, double damping,
    target, const integer[::1] columns,
):
    """Merge the sums into these features of `source`, and write them to `columns` of `target`."""
    cdef list owner = []
    cdef Table table, result
    open_table(&table, source, owner)
    open_storage(&result, target, owner)
    table.scratch = allocate(owner, table.cell_size)
    cdef Py_ssize_t i, k
    cdef int64_t slot
    cdef const real* old
    cdef real* new
    cdef const real* rule
    cdef real z, n, r, new_r, du, new_z, c = <real>damping
    with nogil:
        for i in range(features.shape[0]):
            if i + AHEAD < features.shape[0]:
                prefetch_slot(&table, features[i + AHEAD])
                prefetch_slot(&result, columns[i + AHEAD])
            slot = slot_of(&result, columns[i])
            if slot == 0 and result.index.buckets != NULL:
                slot = add_column(&result.index, columns[i])
                if slot == NO_ROOM:
                    raise ValueError("The index has no room for these columns.")
            old = starting_cell(&table, <const real*>table.cells, features[i])
            new = <real*>result.cells + slot * 2 * table.n_outputs
            for k in range(table.n_outputs):
                rule = rule_of(<const real*>table.rules, k)
                z, n = old[k], old[table.n_outputs + k]
                r = inverse_step_size(n, rule, table.root)
                n = at_most(<real>(n + sums[i, 0, k]), rule[MAX_N])
                new_r = inverse_step_size(n, rule, table.root)
                du = ratio(sums[i, 1, k] + c * sums[i, 2, k], new_r + c * sums[i, 0, k])
                new_z = z + (ratio(z, r) * (new_r - r) - du * new_r)
                # Whatever was accepted must leave a finite model: a step that overflows is dropped.
                new[k] = new_z if isfinite(new_z) else z
                new[table.n_outputs + k] = n
