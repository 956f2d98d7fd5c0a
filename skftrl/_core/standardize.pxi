# Centring and scaling a row's numbers on their way in, and noticing those that lie far out.

cdef struct Standardizer:
    bint is_needed
    # The standardised columns, rising. A value becomes (value - center) * inverse_scale, and is
    # an outlier if it is further than its limit from the centre.
    Py_ssize_t n_columns, n_centered
    const int64_t* columns
    const double* centers
    const double* inverse_scales
    const double* limits
    const int64_t* centered  # the places of those with a centre, which occur in every row
    double common_limit  # of all other columns
    const double* by_column  # for dense rows: the centre, inverse scale and limit of every column
    # Scratch for a row as it came, in float64: seconds since 1970 have no digits to spare.
    int64_t* raw_columns
    double* raw_values


cdef int open_standardizer(
    Standardizer* standardizer, source, X, const Matrix* matrix, bint learns, list owner
) except -1:
    """Point at a `skftrl._model.standardizer.Standardizer`."""
    cdef Py_ssize_t size = source.n_columns
    standardizer.common_limit = source.common_limit
    standardizer.is_needed = size or learns and X.largest > standardizer.common_limit
    if not standardizer.is_needed:
        return 0
    owner.append(source)
    standardizer.n_columns, standardizer.n_centered = size, len(source.centered)
    standardizer.columns = <int64_t*>address(source.columns, cnp.NPY_INT64, size)
    standardizer.centers = doubles(source.centers, size)
    standardizer.inverse_scales = doubles(source.inverse_scales, size)
    standardizer.limits = doubles(source.limits, size)
    standardizer.centered = <int64_t*>address(source.centered, cnp.NPY_INT64, 0)
    if matrix.indices == NULL:
        by_column = source.by_column(matrix.n_columns)
        owner.append(by_column)
        standardizer.by_column = doubles(by_column, 3 * matrix.n_columns)
    else:
        standardizer.raw_columns = <int64_t*>allocate(owner, (matrix.longest + MAX_LANES) * 8)
        standardizer.raw_values = <double*>allocate(owner, (matrix.longest + MAX_LANES) * 8)
    return 0


cdef inline bint standardize(
    real* result, double value, double center, double inverse_scale, double limit
) noexcept nogil:
    """Returns whether the value is an outlier."""
    result[0] = <real>((value - center) * inverse_scale)
    return fabs(value - center) > limit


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
    ColumnRange part, int64_t* restrict columns, real* restrict values, bint* is_outlier,
) noexcept nogil:
    cdef Py_ssize_t i, j, size = part.stop - part.start
    cdef int64_t n_outliers = 0, n_zeros = 0
    for i in range(size):
        j = part.start + i
        columns[i] = j
        n_outliers += standardize(
            &values[i], raw[j], by_column[j], by_column[width + j], by_column[2 * width + j]
        )
        n_zeros += values[i] == 0
    is_outlier[0] = n_outliers != 0
    return drop_zeros(columns, values, size) if n_zeros else size


cdef inline Py_ssize_t standardize_sparse(
    const Standardizer* s, Py_ssize_t n_raw, ColumnRange part, int64_t* columns, real* values,
    bint* is_outlier,
) noexcept nogil:
    """Merge the row with the centred columns, in which an absent entry is not 0 any more."""
    cdef Py_ssize_t i, k = 0, absent, c = 0, size = 0
    cdef int64_t column
    cdef bint found = False
    while c < s.n_centered and s.columns[s.centered[c]] < part.start:
        c += 1
    for i in range(n_raw + 1):
        column = s.raw_columns[i] if i < n_raw else part.stop
        while c < s.n_centered and s.columns[s.centered[c]] < column:
            absent = s.centered[c]
            columns[size] = s.columns[absent]
            found |= standardize(
                &values[size], 0, s.centers[absent], s.inverse_scales[absent], s.limits[absent]
            )
            size += values[size] != 0
            c += 1
        if i == n_raw:
            break
        k = first_not_below(s.columns, k, s.n_columns, column)
        columns[size] = column
        if k < s.n_columns and s.columns[k] == column:
            found |= standardize(
                &values[size], s.raw_values[i], s.centers[k], s.inverse_scales[k], s.limits[k]
            )
            c += s.centers[k] != 0
            k += 1
        else:
            found |= standardize(&values[size], s.raw_values[i], 0, 1, s.common_limit)
        size += values[size] != 0
    is_outlier[0] = found
    return size


cdef Py_ssize_t read_standardized(
    const Standardizer* s, const Matrix* matrix, Span span, ColumnRange part, int64_t* columns,
    real* values, Entry* entries, bint* is_outlier,
) noexcept nogil:
    """As `read_row`, in standardised units."""
    cdef Py_ssize_t width = matrix.n_columns, n_raw
    if matrix.indices != NULL:
        n_raw = read_row(matrix, span, &part, s.raw_columns, s.raw_values, entries)
        return standardize_sparse(s, n_raw, part, columns, values, is_outlier)
    if matrix.value_size == 4:
        return standardize_dense(
            s.by_column, width, <const float*>matrix.values + span.start, part, columns, values,
            is_outlier,
        )
    return standardize_dense(
        s.by_column, width, <const double*>matrix.values + span.start, part, columns, values,
        is_outlier,
    )
