"""The arithmetic of `skftrl._merge`, which gives the formula. Tables here do not forget.

Sums are rising features and, for each, three rows of outputs: dn, r(n + dn) * du and dn * du.
"""

from libc.math cimport isfinite

include "machine.pxi"
include "update.pxi"
include "chance.pxi"
include "table.pxi"


cdef inline real ratio(real value, real divisor) noexcept nogil:
    """0 where the divisor is 0, as r(0) is when `beta` is."""
    return value / divisor if divisor != 0 else <real>0


cdef inline const real* starting_cell(
    const Table* table, const real* cells, int64_t feature
) noexcept nogil:
    """Every copy gives a new feature the same initial draw, which must count only once."""
    cdef const real* cell = &cells[feature * 2 * table.n_outputs]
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


def write_sums(
    source, const real[:, :, ::1] after, const integer[::1] features, real[:, :, ::1] sums
):
    """The sums of one copy of the table `source`, whose cells have become `after`."""
    cdef list owner = []
    cdef Table table
    open_table(&table, source, 0, owner)
    cdef Py_ssize_t i, k
    cdef const real* old
    cdef const real* rule
    cdef real z, n, r, new_r, dn, pull
    with nogil:
        for i in range(features.shape[0]):
            old = starting_cell(&table, <const real*>table.cells, features[i])
            for k in range(table.n_outputs):
                rule = rule_of(<const real*>table.rules, k)
                z, n = old[k], old[table.n_outputs + k]
                r = strength(n, rule, table.root)
                new_r = strength(after[features[i], 1, k], rule, table.root)
                dn = after[features[i], 1, k] - n
                # new_r * du, with less cancellation
                pull = (z - after[features[i], 0, k]) + ratio(z, r) * (new_r - r)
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
    real[:, :, ::1] cells, const integer[::1] places,
):
    """Put the merged cell of each feature of the table `source` at its place in `cells`."""
    cdef list owner = []
    cdef Table table
    open_table(&table, source, 0, owner)
    cdef Py_ssize_t i, k
    cdef const real* old
    cdef const real* rule
    cdef real z, n, r, new_r, du, new_z, c = <real>damping
    with nogil:
        for i in range(features.shape[0]):
            old = starting_cell(&table, <const real*>table.cells, features[i])
            for k in range(table.n_outputs):
                rule = rule_of(<const real*>table.rules, k)
                z, n = old[k], old[table.n_outputs + k]
                r = strength(n, rule, table.root)
                n = at_most(<real>(n + sums[i, 0, k]), rule[MOST_N])
                new_r = strength(n, rule, table.root)
                du = ratio(sums[i, 1, k] + c * sums[i, 2, k], new_r + c * sums[i, 0, k])
                new_z = z + (ratio(z, r) * (new_r - r) - du * new_r)
                # Whatever was accepted must leave a finite model: a step that overflows is dropped.
                cells[places[i], 0, k] = new_z if isfinite(new_z) else z
                cells[places[i], 1, k] = n
