# Centring and scaling a row's numbers on their way in.

from libc.stdint cimport int64_t

from .memory cimport number, real
from .rows cimport Matrix, Span, copy_values, drop_zeros, read_row


cdef struct Standardizer:
    # The standardised columns, rising. A value becomes (value - center) * inverse_scale.
    Py_ssize_t n_columns, n_centered
    const int64_t* columns
    const double* centers
    const double* inverse_scales
    const int64_t* centered  # the places of those with a centre, which occur in every row
    const double* by_column  # for dense rows: the centre of every column, then its inverse scale
    # Scratch for a row in float64, as seconds since 1970 have no digits to spare in float32.
    double* raw_values


cdef inline double standardized(double value, double center, double inverse_scale) noexcept nogil:
    return (value - center) * inverse_scale


cdef inline Py_ssize_t first_not_below(
    const int64_t* items, Py_ssize_t low, Py_ssize_t high, int64_t bound
) noexcept nogil:
    cdef Py_ssize_t middle
    while low < high and items[low] < bound:
        middle = (low + high) // 2
        if items[middle] < bound:
            low = middle + 1
        else:
            low, high = low + 1, middle
    return low


cdef inline bint is_centered(const Standardizer* standardizer, int64_t column) noexcept nogil:
    cdef Py_ssize_t k = first_not_below(standardizer.columns, 0, standardizer.n_columns, column)
    return (
        k < standardizer.n_columns and standardizer.columns[k] == column
        and standardizer.centers[k] != 0
    )


cdef inline Py_ssize_t standardize_dense(
    const double* restrict by_column, Py_ssize_t width, const number* restrict raw,
    int64_t* restrict columns, real* restrict values,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int64_t n_zeros = 0
    for i in range(width):
        columns[i] = i
        values[i] = <real>standardized(raw[i], by_column[i], by_column[width + i])
        n_zeros += values[i] == 0
    return drop_zeros(columns, values, width) if n_zeros else width


cdef inline bint insert_centered(
    const Standardizer* s, int64_t* columns, real* values, Py_ssize_t size, Py_ssize_t n_absent
) noexcept nogil:
    """An absent entry in a centred column is not 0 any more. They are merged in from the end.

    Returns whether a zero may be among them.
    """
    cdef Py_ssize_t j, k, i = size - 1, c = s.n_centered - 1
    cdef bint has_zeros = False
    for j in range(size, size + n_absent):
        columns[j], values[j] = 0, 0  # in case another thread has put the row out of order
    while n_absent and c >= 0:
        k = s.centered[c]
        while i >= 0 and columns[i] > s.columns[k]:
            columns[i + n_absent], values[i + n_absent] = columns[i], values[i]
            i -= 1
        if i < 0 or columns[i] != s.columns[k]:
            columns[i + n_absent] = s.columns[k]
            values[i + n_absent] = <real>standardized(0, s.centers[k], s.inverse_scales[k])
            has_zeros |= values[i + n_absent] == 0
            n_absent -= 1
        c -= 1
    return has_zeros


cdef inline Py_ssize_t standardize_sparse(
    const Standardizer* s, int64_t* columns, real* values, Py_ssize_t size
) noexcept nogil:
    """In place. It leaps along both lists of columns, as either may be much the longer."""
    cdef Py_ssize_t i = 0, k = 0, n_absent = s.n_centered
    cdef bint has_zeros = False
    while i < size and k < s.n_columns:
        if columns[i] < s.columns[k]:
            i = first_not_below(columns, i + 1, size, s.columns[k])
        elif columns[i] > s.columns[k]:
            k = first_not_below(s.columns, k + 1, s.n_columns, columns[i])
        else:
            values[i] = <real>standardized(values[i], s.centers[k], s.inverse_scales[k])
            has_zeros |= values[i] == 0
            n_absent -= s.centers[k] != 0
            i, k = i + 1, k + 1
    if n_absent:
        has_zeros |= insert_centered(s, columns, values, size, n_absent)
    return drop_zeros(columns, values, size + n_absent) if has_zeros else size + n_absent


cdef inline Py_ssize_t read_standardized(
    const Standardizer* s, const Matrix* matrix, Span span, int64_t* columns, real* values,
    void* scratch,
) noexcept nogil:
    """As `read_row`, in standardised units."""
    cdef Py_ssize_t size, width = matrix.n_columns
    cdef bint unsorted = matrix.unsorted
    if matrix.indices != NULL and real is float and (matrix.value_size == 8 or unsorted):
        size = read_row(matrix, span, columns, s.raw_values, scratch, unsorted)
        size = standardize_sparse(s, columns, s.raw_values, size)
        copy_values(values, <const double*>s.raw_values, size, False)
        return drop_zeros(columns, values, size)
    if matrix.indices != NULL:
        size = read_row(matrix, span, columns, values, scratch, unsorted)
        return standardize_sparse(s, columns, values, size)
    if matrix.value_size == 4:
        return standardize_dense(
            s.by_column, width, <const float*>matrix.values + span.start, columns, values
        )
    return standardize_dense(
        s.by_column, width, <const double*>matrix.values + span.start, columns, values
    )
