# The one look at X that makes it safe for the unchecked loops.

from libc.float cimport FLT_MIN

cpdef enum:  # findings, as bits
    BAD_INDPTR = 1
    BAD_INDEX = 2
    BAD_VALUE = 4
    UNSORTED = 8
    HAS_ZEROS = 16

cdef enum:
    SCAN_ROWS = 16  # few, so that values and indices stream from memory side by side
    SCAN_AHEAD = 1024  # entries


cdef inline int scan_values(const number* values, Py_ssize_t size, double limit) noexcept nogil:
    cdef number bound = <number>at_most(limit, 3e38 if number is float else 1e308), magnitude
    cdef int bad = 0, zero = 0
    cdef Py_ssize_t i
    for i in range(size):
        magnitude = <number>fabs(values[i])
        bad |= not magnitude <= bound
        zero |= magnitude < <number>FLT_MIN  # a float32 state may round these to 0
    return bad * BAD_VALUE | zero * HAS_ZEROS


cdef inline int scan_indices(
    const Matrix* matrix, const integer* indices, Py_ssize_t first_row, Py_ssize_t last_row
) noexcept nogil:
    cdef Py_ssize_t start = row_start(matrix, first_row), stop = row_start(matrix, last_row)
    cdef Py_ssize_t i, row
    if start == stop:
        return 0
    cdef integer lowest = indices[start], highest = indices[start], falls = 0
    for i in range(start + 1, stop):
        lowest = min(lowest, indices[i])
        highest = max(highest, indices[i])
        falls += indices[i] <= indices[i - 1]
    for row in range(first_row + 1, last_row):  # a fall is in order where a new row begins
        i = row_start(matrix, row)
        if start < i < row_start(matrix, row + 1):
            falls -= indices[i] <= indices[i - 1]
    return (lowest < 0 or highest >= matrix.n_columns) * BAD_INDEX | (falls != 0) * UNSORTED


def scan(X, Py_ssize_t first_row, Py_ssize_t last_row, double limit):
    """The findings in a range of rows, and the length of the longest."""
    cdef Matrix matrix
    open_matrix(&matrix, X)
    cdef Py_ssize_t row, end, start, stop, longest = 0
    cdef int found = 0
    with nogil:
        for row in range(first_row, last_row):
            start, stop = row_start(&matrix, row), row_start(&matrix, row + 1)
            if not 0 <= start <= stop <= matrix.n_stored:
                found = BAD_INDPTR
                break
            longest = max(longest, stop - start)
        row = first_row
        while row < last_row and not found & BAD_INDPTR:
            end = min(row + SCAN_ROWS, last_row)
            start, stop = row_start(&matrix, row), row_start(&matrix, end)
            prefetch_entries(
                &matrix, min(stop + SCAN_AHEAD, matrix.n_stored), min(stop - start, SCAN_AHEAD)
            )
            if matrix.value_size == 4:
                found |= scan_values(<const float*>matrix.values + start, stop - start, limit)
            else:
                found |= scan_values(<const double*>matrix.values + start, stop - start, limit)
            if matrix.index_size == 4:
                found |= scan_indices(&matrix, <const int32_t*>matrix.indices, row, end)
            elif matrix.index_size == 8:
                found |= scan_indices(&matrix, <const int64_t*>matrix.indices, row, end)
            row = end
    return found, longest
