# Centring and scaling a row's numbers on their way in.

from libc.stdint cimport INT64_MAX, int64_t

from .memory cimport number, real
from .rows cimport Matrix, Span, drop_zeros, read_row


cdef struct Standardizer:
    # The standardised columns, rising. A value becomes (value - center) * inverse_scale.
    Py_ssize_t n_columns, n_centered
    const int64_t* columns
    const double* centers
    const double* inverse_scales
    const int64_t* centered  # the places of those with a centre, which occur in every row
    const double* by_column  # for dense rows: the centre of every column, then its inverse scale
    # Scratch for a row as it came, in float64: seconds since 1970 have no digits to spare.
    int64_t* raw_columns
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


cdef inline Py_ssize_t standardize_sparse(
    const Standardizer* s, Py_ssize_t n_raw, int64_t* columns, real* values
) noexcept nogil:
    """Merge the row with the centred columns, in which an absent entry is not 0 any more."""
    cdef Py_ssize_t i, k = 0, absent, c = 0, size = 0
    cdef int64_t column
    cdef double value
    for i in range(n_raw + 1):
        column = s.raw_columns[i] if i < n_raw else INT64_MAX
        while c < s.n_centered and s.columns[s.centered[c]] < column:
            absent = s.centered[c]
            columns[size] = s.columns[absent]
            values[size] = <real>standardized(0, s.centers[absent], s.inverse_scales[absent])
            size += values[size] != 0
            c += 1
        if i == n_raw:
            break
        k, value = first_not_below(s.columns, k, s.n_columns, column), s.raw_values[i]
        if k < s.n_columns and s.columns[k] == column:
            value = standardized(value, s.centers[k], s.inverse_scales[k])
            c += s.centers[k] != 0
            k += 1
        columns[size], values[size] = column, <real>value
        size += values[size] != 0
    return size


cdef inline Py_ssize_t read_standardized(
    const Standardizer* s, const Matrix* matrix, Span span, int64_t* columns, real* values,
    void* scratch,
) noexcept nogil:
    """As `read_row`, in standardised units."""
    cdef Py_ssize_t width = matrix.n_columns, n_raw
    if matrix.indices != NULL:
        n_raw = read_row(matrix, span, s.raw_columns, s.raw_values, scratch, matrix.unsorted)
        return standardize_sparse(s, n_raw, columns, values)
    if matrix.value_size == 4:
        return standardize_dense(
            s.by_column, width, <const float*>matrix.values + span.start, columns, values
        )
    return standardize_dense(
        s.by_column, width, <const double*>matrix.values + span.start, columns, values
    )
