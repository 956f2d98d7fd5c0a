# Reading a row of X into scratch. Only this file and the scan know the input's types and layout.

from libc.stdlib cimport qsort

cdef struct Matrix:
    const char* values
    const char* indices  # NULL when dense
    const char* indptr
    Py_ssize_t value_size, index_size, indptr_size  # in bytes
    Py_ssize_t n_columns, n_stored
    bint unsorted  # some row's columns do not strictly rise
    bint has_zeros

cdef struct Row:
    # Rising columns and their non-zero values. A line of zeros follows each.
    Py_ssize_t size
    int64_t* columns
    void* values

cdef struct Entry:
    int64_t column
    double value

cdef enum:
    LONGEST_COUNTED = 512  # past this, counting ranks is slower than qsort


cdef int open_matrix(Matrix* matrix, X) except -1:
    values, indices, indptr = X.values, X.indices, X.indptr
    cdef Py_ssize_t n_rows = X.n_rows
    memset(matrix, 0, sizeof(Matrix))
    matrix.n_columns = X.n_columns
    matrix.value_size = cnp.PyArray_ITEMSIZE(values)
    matrix.n_stored = n_rows * matrix.n_columns if indices is None else len(indices)
    matrix.values = <char*>floats(values, matrix.n_stored)
    if indices is not None:
        matrix.indices = <char*>integers(indices, 0)
        matrix.indptr = <char*>integers(indptr, n_rows + 1)
        matrix.index_size, matrix.indptr_size = 4 << is_wide(indices), 4 << is_wide(indptr)
    return 0


cdef inline Py_ssize_t row_start(const Matrix* matrix, Py_ssize_t row) noexcept nogil:
    if matrix.indices == NULL:
        return row * matrix.n_columns
    if matrix.indptr_size == 4:
        return (<const int32_t*>matrix.indptr)[row]
    return (<const int64_t*>matrix.indptr)[row]


cdef inline void prefetch_entries(
    const Matrix* matrix, Py_ssize_t start, Py_ssize_t size
) noexcept nogil:
    prefetch_bytes(matrix.values + start * matrix.value_size, size * matrix.value_size)
    prefetch_bytes(matrix.indices + start * matrix.index_size, size * matrix.index_size)


cdef inline void prefetch_row(const Matrix* matrix, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t start = row_start(matrix, row)
    # The processor follows a long row by itself.
    prefetch_entries(matrix, start, min(row_start(matrix, row + 1) - start, 256))


# Whole groups copy faster than a row's odd end does. `spare` says that the arrays go on past it.

cdef inline void copy_values(
    real* restrict target, const number* restrict source, Py_ssize_t size, bint spare
) noexcept nogil:
    cdef Py_ssize_t i = 0, j
    while spare and i < size:
        for j in range(MAX_LANES):
            target[i + j] = <real>source[i + j]
        i += MAX_LANES
    for i in range(i, size):
        target[i] = <real>source[i]


cdef inline void copy_columns(
    int64_t* restrict target, const integer* restrict source, Py_ssize_t size, bint spare
) noexcept nogil:
    cdef Py_ssize_t i = 0, j
    while spare and i < size:
        for j in range(MAX_LANES):
            target[i + j] = source[i + j]
        i += MAX_LANES
    for i in range(i, size):
        target[i] = source[i]


cdef int compare_entries(const void* left, const void* right) noexcept nogil:
    cdef int64_t a = (<const Entry*>left).column, b = (<const Entry*>right).column
    return (a > b) - (a < b)


cdef void sort_row(
    int64_t* columns, real* values, Py_ssize_t size, Entry* entries
) noexcept nogil:
    """Sort by column. Duplicates leave their sum in one place and zeros in the others."""
    cdef Py_ssize_t i, j, rank = 0
    if size <= LONGEST_COUNTED:
        memset(entries, 0, size * sizeof(Entry))
        for i in range(size):
            rank = 0
            for j in range(size):
                rank += columns[j] < columns[i]
            entries[rank].column = columns[i]
            entries[rank].value += values[i]
    else:
        for i in range(size):
            entries[i].column, entries[i].value = columns[i], values[i]
        qsort(entries, size, sizeof(Entry), compare_entries)
        for i in range(1, size):
            if entries[i].column == entries[i - 1].column:
                entries[i].value += entries[i - 1].value
                entries[i - 1].value = 0
    for i in range(size):
        columns[i], values[i] = entries[i].column, <real>entries[i].value


cdef inline Py_ssize_t drop_zeros(int64_t* columns, real* values, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, kept = 0
    cdef real value
    for i in range(size):
        value = values[i]
        columns[kept], values[kept] = columns[i], value
        kept += value != 0
    return kept


cdef inline void load_row(
    const Matrix* matrix, Py_ssize_t number, Row* row, real* values, Entry* entries
) noexcept nogil:
    """However a row was stored, it leaves here the same, and so gives the same bits."""
    cdef Py_ssize_t i, start = row_start(matrix, number)
    cdef Py_ssize_t size = row_start(matrix, number + 1) - start
    cdef int64_t* columns = row.columns
    cdef bint spare = start + size + MAX_LANES <= matrix.n_stored
    if matrix.value_size == 4:
        copy_values(values, <const float*>matrix.values + start, size, spare)
    else:
        copy_values(values, <const double*>matrix.values + start, size, spare)
    if matrix.indices == NULL:
        for i in range(size):
            columns[i] = i
    elif matrix.index_size == 4:
        copy_columns(columns, <const int32_t*>matrix.indices + start, size, spare)
    else:
        copy_columns(columns, <const int64_t*>matrix.indices + start, size, spare)
    if matrix.unsorted:
        sort_row(columns, values, size, entries)
    if matrix.unsorted or matrix.has_zeros:
        size = drop_zeros(columns, values, size)
    memset(&values[size], 0, LINE)
    memset(&columns[size], 0, LINE)
    row.size = size
