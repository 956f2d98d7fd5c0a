# The one look at X before any learning: it finds faults, and what the loops must tidy.

cimport numpy as cnp
from libc.float cimport FLT_MIN
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t
from libc.string cimport memcpy

from .codes cimport BAD_INDEX, BAD_INDPTR, BAD_VALUE, HAS_ZEROS, UNSORTED
from .memory cimport has_type, integer, is_64_bit
from .rows cimport Matrix, open_matrix, prefetch_entries, row_start
from .update cimport at_most


cdef enum:
    SCAN_ROWS = 16  # few, so that values and indices stream from memory side by side
    SCAN_AHEAD = 1024  # entries


cdef inline void scan_values(
    const integer* bits, Py_ssize_t size, integer* smallest, integer* largest
) noexcept nogil:
    """Magnitudes are in the order of their bits, and only integer extremes vectorise."""
    cdef integer all_but_sign = <integer>(INT32_MAX if integer is int32_t else INT64_MAX)
    cdef integer low = smallest[0], high = largest[0]
    cdef Py_ssize_t i
    for i in range(size):
        low = min(low, bits[i] & all_but_sign)
        high = max(high, bits[i] & all_but_sign)
    smallest[0], largest[0] = low, high


cdef inline int scan_indices(
    const Matrix* matrix, const integer* indices, Py_ssize_t first_row, Py_ssize_t last_row,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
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
        if start < i < min(row_start(matrix, row + 1), stop):
            falls -= indices[i] <= indices[i - 1]
    return (lowest < 0 or highest >= matrix.n_columns) * BAD_INDEX | (falls != 0) * UNSORTED


cdef inline bint is_readable(array, int narrow_type, int wide_type) noexcept:
    return (
        cnp.PyArray_Check(array) and cnp.PyArray_NDIM(array) == 1 and cnp.PyArray_ISCARRAY_RO(array)
        and (has_type(array, narrow_type) or has_type(array, wide_type))
    )


def is_readable_csr(values, indices, indptr, Py_ssize_t n_rows):
    """Whether the arrays have the types and sizes that `scan` needs. Python asks more slowly."""
    if not (
        is_readable(values, cnp.NPY_FLOAT32, cnp.NPY_FLOAT64)
        and is_readable(indices, cnp.NPY_INT32, cnp.NPY_INT64)
        and is_readable(indptr, cnp.NPY_INT32, cnp.NPY_INT64)
        and len(values) == len(indices) and len(indptr) == n_rows + 1
    ):
        return False
    cdef const void* first = cnp.PyArray_DATA(indptr)
    return ((<const int64_t*>first)[0] if is_64_bit(indptr) else (<const int32_t*>first)[0]) == 0


def scan(X, Py_ssize_t first_row, Py_ssize_t last_row, double limit):
    """The findings in a range of rows, the length of the longest, and the largest magnitude."""
    cdef Matrix matrix
    open_matrix(&matrix, X)
    cdef Py_ssize_t row = first_row, end, i, start, stop, longest = 0
    cdef int found = 0
    cdef int32_t[2] narrow = [0x7F800000, 0]  # the bits of infinity and of 0
    cdef int64_t[2] wide = [0x7FF0000000000000LL, 0]
    cdef const char* indices = matrix.indices
    with nogil:
        while row < last_row:
            end = min(row + SCAN_ROWS, last_row)
            start = stop = row_start(&matrix, row)
            for i in range(row, end):
                if not 0 <= stop <= row_start(&matrix, i + 1):
                    found |= BAD_INDPTR
                longest = max(longest, row_start(&matrix, i + 1) - stop)
                stop = row_start(&matrix, i + 1)
            if found & BAD_INDPTR or not 0 <= start <= stop <= matrix.n_stored:
                found = BAD_INDPTR
                break
            prefetch_entries(
                &matrix, min(stop + SCAN_AHEAD, matrix.n_stored), min(stop - start, SCAN_AHEAD)
            )
            if matrix.value_size == 4:
                scan_values(<const int32_t*>matrix.values + start, stop - start, narrow, narrow + 1)
            else:
                scan_values(<const int64_t*>matrix.values + start, stop - start, wide, wide + 1)
            if matrix.index_size == 4:
                found |= scan_indices(&matrix, <const int32_t*>indices, row, end, start, stop)
            elif matrix.index_size == 8:
                found |= scan_indices(&matrix, <const int64_t*>indices, row, end, start, stop)
            row = end
    cdef float[2] as_floats
    cdef double[2] extremes
    memcpy(extremes, wide, sizeof(wide))
    if matrix.value_size == 4:
        memcpy(as_floats, narrow, sizeof(narrow))
        extremes[0], extremes[1] = as_floats[0], as_floats[1]
    if not extremes[1] <= at_most(limit, 1e308):  # NaN has the largest bits of all
        found |= BAD_VALUE
    if extremes[0] < FLT_MIN:  # a float32 state may round these to 0
        found |= HAS_ZEROS
    return found, longest, extremes[1]
