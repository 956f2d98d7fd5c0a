# Getting the cells of a row ready: finding them, prefetching them, and drawing the new ones.

cdef void find_stored(const Table* table, Row* row) noexcept nogil:
    """Replace a row's columns by their places in a compact table."""
    cdef Py_ssize_t i, low, high, middle
    cdef int64_t column
    for i in range(row.size):
        column = row.columns[i]
        low = table.directory[column >> table.shift]
        high = table.directory[(column >> table.shift) + 1]
        row.columns[i] = table.n_stored
        while low < high:
            middle = (low + high) // 2
            if table.stored[middle] == column:
                row.columns[i] = middle
            if table.stored[middle] < column:
                low = middle + 1
            else:
                high = middle


cdef inline const int64_t* prefetch_pairs(
    const real* cells, const int64_t* wanted, const int64_t* end, Py_ssize_t count
) noexcept nogil:
    """Ask for `count` more cells of one output. Past the end, a row's columns are zeros."""
    cdef Py_ssize_t j
    if wanted >= end:
        return wanted
    for j in range(count):
        prefetch(&cells[2 * wanted[j]])
    return wanted + count


cdef inline void prefetch_cell(Table* table) noexcept nogil:
    cdef Py_ssize_t size = table.cell_size
    if table.wanted < table.wanted_end:
        prefetch_bytes(<const char*>table.cells + table.wanted[0] * size, size)
        table.wanted += 1


cdef inline void want_cells(Table* table, const real* cells, const Row* row) noexcept nogil:
    """Ask for the cells that are still wanted, and turn to those of this row."""
    cdef const int64_t* wanted = table.wanted
    if table.n_outputs == 1:
        while wanted < table.wanted_end:
            wanted = prefetch_pairs(cells, wanted, table.wanted_end, 4)
        table.wanted = wanted
    while table.wanted < table.wanted_end:
        prefetch_cell(table)
    table.wanted, table.wanted_end = row.columns, row.columns + row.size


cdef inline void draw_unseen(const Table* table, real* cells, const Row* row) noexcept nogil:
    cdef Py_ssize_t i
    if table.pieces != NULL:
        for i in range(row.size):
            draw_if_unseen(table, &cells[row.columns[i] * 2 * table.n_outputs], row.columns[i])
