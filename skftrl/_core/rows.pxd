# Reading a row of X into scratch. Only this file and the scan know the input's types and layout.
#
# The scan has checked X, but another thread may write to it since. So row lengths and columns are
# clamped here once more: such a program gets a meaningless model, but cannot corrupt memory.

cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from .memory cimport (
    LINE,
    LINE_FLOATS,
    floats,
    integer,
    integers,
    is_64_bit,
    number,
    prefetch_bytes,
    real,
)


cdef struct Matrix:
    const char* values
    const char* indices  # NULL when dense
    const char* indptr
    Py_ssize_t value_size, index_size, indptr_size  # in bytes
    Py_ssize_t n_columns, n_stored, longest
    bint unsorted  # some row's columns do not strictly rise
    bint has_zeros

cdef struct Row:
    # Rising columns and their non-zero values.
    Py_ssize_t size
    int64_t* columns
    void* values
    # Where each column's cell lies in the tables. With dense storage, these are `columns`.
    int64_t* slots

cdef struct Span:
    Py_ssize_t start, size  # of entries

cdef struct Entry:
    int64_t column
    double value

cdef enum:
    MAX_COUNTED = 512  # past this, counting ranks is slower than qsort


cdef inline int open_matrix(Matrix* matrix, X) except -1:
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
        matrix.index_size, matrix.indptr_size = 4 << is_64_bit(indices), 4 << is_64_bit(indptr)
    return 0


cdef inline Py_ssize_t row_start(const Matrix* matrix, Py_ssize_t row) noexcept nogil:
    if matrix.indices == NULL:
        return row * matrix.n_columns
    if matrix.indptr_size == 4:
        return (<const int32_t*>matrix.indptr)[row]
    return (<const int64_t*>matrix.indptr)[row]


cdef inline Span row_span(const Matrix* matrix, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t start = min(<size_t>row_start(matrix, row), <size_t>matrix.n_stored)
    cdef size_t size = <size_t>row_start(matrix, row + 1) - start
    return Span(start, min(size, <size_t>min(matrix.longest, matrix.n_stored - start)))


cdef inline void prefetch_entries(
    const Matrix* matrix, Py_ssize_t start, Py_ssize_t size
) noexcept nogil:
    prefetch_bytes(matrix.values + start * matrix.value_size, size * matrix.value_size)
    prefetch_bytes(matrix.indices + start * matrix.index_size, size * matrix.index_size)


cdef inline void prefetch_row(const Matrix* matrix, Py_ssize_t row) noexcept nogil:
    cdef Span span = row_span(matrix, row)
    prefetch_entries(matrix, span.start, min(span.size, 256))  # the processor follows a long row


# Whole groups copy faster than a row's odd end does. `spare` says that the arrays go on past it.

cdef inline void copy_values(
    real* restrict target, const number* restrict source, Py_ssize_t size, bint spare
) noexcept nogil:
    cdef Py_ssize_t i = 0, j
    while spare and i < size:
        for j in range(LINE_FLOATS):
            target[i + j] = <real>source[i + j]
        i += LINE_FLOATS
    for i in range(i, size):
        target[i] = <real>source[i]


cdef inline int64_t clamp_column(integer column, int64_t last) noexcept nogil:
    if integer is int32_t:
        return min(<uint32_t>column, <uint32_t>last)
    else:
        return min(<uint64_t>column, <uint64_t>last)


cdef inline void copy_columns(
    int64_t* restrict target, const integer* restrict source, Py_ssize_t size, bint spare,
    int64_t last,
) noexcept nogil:
    cdef Py_ssize_t i = 0, j
    while spare and i < size:
        for j in range(LINE_FLOATS):
            target[i + j] = clamp_column(source[i + j], last)
        i += LINE_FLOATS
    for i in range(i, size):
        target[i] = clamp_column(source[i], last)


cdef inline int compare_entries(const void* left, const void* right) noexcept nogil:
    cdef int64_t a = (<const Entry*>left).column, b = (<const Entry*>right).column
    return (a > b) - (a < b)


cdef inline void count_above(
    integer* restrict counts, const integer* restrict keys, integer key
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(LINE // <Py_ssize_t>sizeof(integer)):
        counts[j] += keys[j] > key


cdef inline Py_ssize_t count_ranks(
    const int64_t* columns, Py_ssize_t size, integer* restrict keys, integer* restrict ranks
) noexcept nogil:
    """For each column, how many are below it. Returns the sum of these ranks.

    That takes size**2 comparisons, but they vectorise, and no branch depends on them.
    """
    cdef Py_ssize_t i, j, first = 0, total = 0, width = LINE // sizeof(integer)
    cdef integer counts[LINE_FLOATS]
    for i in range(size):
        keys[i] = <integer>columns[i]
    while first < size:
        for j in range(width):
            counts[j] = 0
        for i in range(size):
            count_above(&counts[0], keys + first, keys[i])
        for j in range(width):
            ranks[first + j] = counts[j]
        first += width
    for i in range(size):
        total += ranks[i]
    return total


cdef inline bint sort_by_ranks(
    int64_t* columns, real* values, Py_ssize_t size, integer* scratch
) noexcept nogil:
    """Sort a short row by column, unless it has one twice."""
    cdef integer* keys = scratch
    cdef integer* ranks = scratch + size + LINE_FLOATS
    cdef real* unsorted = <real*>(ranks + size + LINE_FLOATS)
    cdef Py_ssize_t i
    if 2 * count_ranks(columns, size, keys, ranks) != size * (size - 1):
        return False
    for i in range(size):
        unsorted[i] = values[i]
    for i in range(size):
        columns[ranks[i]], values[ranks[i]] = keys[i], unsorted[i]
    return True


cdef inline Py_ssize_t sort_row(
    const Matrix* matrix, int64_t* columns, real* values, Py_ssize_t size, void* scratch
) noexcept nogil:
    """Sort by column, add up duplicates, and return the size that is left."""
    cdef Entry* entries = <Entry*>scratch
    cdef Py_ssize_t i
    if size <= MAX_COUNTED and (
        sort_by_ranks(columns, values, size, <int32_t*>scratch) if matrix.n_columns <= INT32_MAX
        else sort_by_ranks(columns, values, size, <int64_t*>scratch)
    ):
        return size
    for i in range(size):
        entries[i].column, entries[i].value = columns[i], values[i]
    qsort(entries, size, sizeof(Entry), compare_entries)
    for i in range(1, size):
        if entries[i].column == entries[i - 1].column:
            entries[i].value += entries[i - 1].value
            entries[i - 1].value = 0
    for i in range(size):
        columns[i], values[i] = entries[i].column, <real>entries[i].value
    return drop_zeros(columns, values, size)


cdef inline Py_ssize_t sorting_bytes(const Matrix* matrix) noexcept nogil:
    """The scratch that `sort_row` needs."""
    return 3 * 8 * (matrix.longest + LINE_FLOATS)


cdef inline Py_ssize_t drop_zeros(int64_t* columns, real* values, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, kept = 0
    cdef real value
    for i in range(size):
        value = values[i]
        columns[kept], values[kept] = columns[i], value
        kept += value != 0
    return kept


cdef inline Py_ssize_t read_row(
    const Matrix* matrix, Span span, int64_t* columns, real* values, void* scratch, bint unsorted
) noexcept nogil:
    """Copy the entries of a row, and return their number.

    However a row was stored, it leaves here the same, and so gives the same bits.
    """
    cdef Py_ssize_t i, start = span.start, size = span.size
    cdef int64_t last = matrix.n_columns - 1
    cdef bint spare = start + size + LINE_FLOATS <= matrix.n_stored
    if matrix.value_size == 4:
        copy_values(values, <const float*>matrix.values + start, size, spare)
    else:
        copy_values(values, <const double*>matrix.values + start, size, spare)
    if matrix.indices == NULL:
        for i in range(size):
            columns[i] = i
    elif matrix.index_size == 4:
        last = min(last, INT32_MAX)
        copy_columns(columns, <const int32_t*>matrix.indices + start, size, spare, last)
    else:
        copy_columns(columns, <const int64_t*>matrix.indices + start, size, spare, last)
    if unsorted:
        size = sort_row(matrix, columns, values, size, scratch)
    if matrix.has_zeros:
        size = drop_zeros(columns, values, size)
    return size
