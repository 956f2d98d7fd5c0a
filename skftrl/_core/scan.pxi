# The one scan of X before any learning. It finds faults, unsorted rows and stored zeros.

cimport numpy as cnp
from libc.float cimport FLT_MIN
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t
from libc.string cimport memcpy

from .codes cimport BAD_INDEX, BAD_INDPTR, BAD_VALUE, HAS_ZEROS, UNSORTED
from .memory cimport has_type, integer, is_64_bit
from .rows cimport Matrix, open_matrix, row_start
from .update cimport at_most


cdef enum:
    SCAN_ROWS = 128  # at a time

# The bits of a value. Magnitudes are in the order of those, and only integer extremes vectorise.
ctypedef fused value_bits:
    int32_t
    int64_t


cdef inline void widen(value_bits bits, value_bits* low, value_bits* high) noexcept nogil:
    """Make a range of magnitudes hold that of a value."""
    bits &= <value_bits>(INT32_MAX if value_bits is int32_t else INT64_MAX)
    low[0], high[0] = min(low[0], bits), max(high[0], bits)


cdef inline void scan_values(
    const value_bits* values, Py_ssize_t size, value_bits* extremes
) noexcept nogil:
    cdef value_bits low = extremes[0], high = extremes[1]
    cdef Py_ssize_t i
    for i in range(size):
        widen(values[i], &low, &high)
    extremes[0], extremes[1] = low, high


cdef inline int scan_entries(
    const Matrix* matrix, const integer* indices, value_bits* extremes, Py_ssize_t first_row,
    Py_ssize_t last_row, Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Values and indices share a loop, as memory streams the two faster side by side."""
    cdef const value_bits* values = <const value_bits*>matrix.values
    cdef value_bits low = extremes[0], high = extremes[1]
    cdef integer lowest = indices[start], highest = indices[start], falls = 0
    cdef Py_ssize_t i, row
    widen(values[start], &low, &high)
    for i in range(start + 1, stop):
        widen(values[i], &low, &high)
        lowest = min(lowest, indices[i])
        highest = max(highest, indices[i])
        falls += indices[i] <= indices[i - 1]
    extremes[0], extremes[1] = low, high
    for row in range(first_row + 1, last_row):  # a fall is in order where a new row begins
        i = row_start(matrix, row)
        if start < i < min(row_start(matrix, row + 1), stop):
            falls -= indices[i] <= indices[i - 1]
    return (lowest < 0 or highest >= matrix.n_columns) * BAD_INDEX | (falls != 0) * UNSORTED


cdef inline int scan_rows(
    const Matrix* matrix, value_bits* extremes, Py_ssize_t first_row, Py_ssize_t last_row,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """The findings in these rows' indices. `extremes` is widened to hold their magnitudes."""
    cdef const int32_t* narrow = <const int32_t*>matrix.indices
    cdef const int64_t* wide = <const int64_t*>matrix.indices
    if matrix.indices == NULL or start == stop:
        scan_values(<const value_bits*>matrix.values + start, stop - start, extremes)
        return 0
    if matrix.index_size == 4:
        return scan_entries(matrix, narrow, extremes, first_row, last_row, start, stop)
    return scan_entries(matrix, wide, extremes, first_row, last_row, start, stop)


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
            if matrix.value_size == 4:
                found |= scan_rows(&matrix, &narrow[0], row, end, start, stop)
            else:
                found |= scan_rows(&matrix, &wide[0], row, end, start, stop)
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
