# Getting the cells of a row ready: finding their slots, prefetching them, admitting new features
# and drawing their initial weights.

cdef inline bint is_admitted(const Job* job, Py_ssize_t i, int64_t column) noexcept nogil:
    """Whether a feature that is not in the model enters it at row i (McMahan et al., 4.1)."""
    return (
        not job.filters or uniform(mix(job.seed, job.first_step + i), column) < job.inclusion
        or is_centered(&job.standardizer, column)
    )


cdef bint find_slots(
    const Job* job, Table* table, Py_ssize_t i, const int64_t* columns, int64_t* slots,
    Py_ssize_t size,
) noexcept nogil:
    """Look up the columns of row i, adding those that it will learn. False if there is no room."""
    cdef Index* index = &table.index
    cdef const Bucket* buckets = index.buckets
    cdef uint64_t mask = index.mask
    cdef int shift = index.shift
    cdef const char* cells = <const char*>table.cells
    cdef Py_ssize_t j, cell_size = table.cell_size
    cdef int64_t slot
    for j in range(size):
        slot = find_slot(buckets, mask, shift, columns[j])
        if slot == 0 and job.learns and is_admitted(job, i, columns[j]):
            slot = add_column(index, columns[j])
            if slot == NO_ROOM:
                return False
        slots[j] = slot
        prefetch(cells + slot * cell_size)
    memset(&slots[size], 0, LINE)
    return True


cdef inline bint find_row_slots(
    Job* job, Py_ssize_t i, Row* row, Py_ssize_t start, Py_ssize_t size
) noexcept nogil:
    """`find_slots` in each sparse table, for the entries of `row` from `start` on."""
    cdef const int64_t* columns = row.columns + start
    if job.weights.index.buckets != NULL:
        if not find_slots(job, &job.weights, i, columns, row.weight_slots + start, size):
            return False
    if job.factors.index.buckets != NULL:
        if not find_slots(job, &job.factors, i, columns, row.factor_slots + start, size):
            return False
    return not (job.filters and job.factors.cells != NULL) or match_slots(job, row, start, size)


cdef bint match_slots(Job* job, Row* row, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
    """A feature that is in one table is in the model, so it needs its slot in the other too."""
    cdef Py_ssize_t j
    for j in range(start, start + size):
        if lacks_slot(&job.weights, row.weight_slots[j]):
            if may_hold(&job.factors, row.factor_slots[j]):
                row.weight_slots[j] = add_column(&job.weights.index, row.columns[j])
        elif lacks_slot(&job.factors, row.factor_slots[j]):
            if may_hold(&job.weights, row.weight_slots[j]):
                row.factor_slots[j] = add_column(&job.factors.index, row.columns[j])
        if row.weight_slots[j] == NO_ROOM or row.factor_slots[j] == NO_ROOM:
            return False
    return True


cdef inline bint lacks_slot(const Table* table, int64_t slot) noexcept nogil:
    return table.index.buckets != NULL and slot == 0


cdef inline bint may_hold(const Table* table, int64_t slot) noexcept nogil:
    if table.index.buckets != NULL:
        return slot != 0
    return is_in_table(table, slot)


cdef inline const int64_t* prefetch_some(
    const real* cells, Py_ssize_t cell_length, const int64_t* pending, const int64_t* end,
    Py_ssize_t count,
) noexcept nogil:
    """Ask for `count` more cells of one output. Past the end, a row's slots are zeros."""
    cdef Py_ssize_t j
    if pending >= end:
        return pending
    for j in range(count):
        prefetch(&cells[cell_length * pending[j]])
    return pending + count


cdef inline void prefetch_cell(Table* table) noexcept nogil:
    cdef Py_ssize_t size = table.cell_size
    if table.pending < table.pending_end:
        prefetch_bytes(<const char*>table.cells + table.pending[0] * size, size)
        table.pending += 1


cdef inline void prefetch_next(
    Table* table, const real* cells, Py_ssize_t cell_length, const int64_t* slots, Py_ssize_t size
) noexcept nogil:
    """Ask for the cells that are still pending, and turn to these."""
    cdef const int64_t* pending = table.pending
    if table.n_outputs == 1:
        while pending < table.pending_end:
            pending = prefetch_some(cells, cell_length, pending, table.pending_end, 4)
        table.pending = pending
    while table.pending < table.pending_end:
        prefetch_cell(table)
    table.pending, table.pending_end = slots, slots + size


cdef inline void prefetch_index_next(
    Table* table, Row* row, real* cells, bint compact
) noexcept nogil:
    """`prefetch_next` for the buckets of a row, whose places wait where its slots will be."""
    cdef Py_ssize_t j, size = row.size, cell_length = 1 if compact else 2
    cdef Py_ssize_t cells_per_bucket = sizeof(Bucket) // (cell_length * sizeof(real))
    cdef const int64_t* columns = row.columns
    cdef int64_t* places = row.weight_slots
    cdef int shift = table.index.shift
    for j in range(size):
        places[j] = home_bucket(columns[j], shift) * cells_per_bucket
    memset(&places[size], 0, LINE)
    table.pending_base = table.index.buckets
    prefetch_next(table, <const real*>table.pending_base, cell_length, places, size)


cdef inline bint is_in_table(const Table* table, int64_t slot) noexcept nogil:
    """Whether the state in a slot is not all 0."""
    cdef Py_ssize_t length = 2 * table.n_outputs
    if table.real_size == 4:
        return is_nonzero(<const float*>table.cells + slot * length, length)
    return is_nonzero(<const double*>table.cells + slot * length, length)


cdef Py_ssize_t keep_included(
    const Job* job, Py_ssize_t i, Row* row, real* values, Py_ssize_t start, Py_ssize_t stop,
    Py_ssize_t kept,
) noexcept nogil:
    """Move the entries of row i that are in the model, or enter it now, down to `kept`."""
    cdef Py_ssize_t j
    for j in range(start, stop):
        if lacks_slot(&job.weights, row.weight_slots[j]):
            continue
        if lacks_slot(&job.factors, row.factor_slots[j]):
            continue
        if (
            is_in_table(&job.weights, row.weight_slots[j])
            or is_in_table(&job.factors, row.factor_slots[j])
            or is_admitted(job, i, row.columns[j])
        ):
            row.columns[kept], values[kept] = row.columns[j], values[j]
            row.weight_slots[kept] = row.weight_slots[j]
            row.factor_slots[kept] = row.factor_slots[j]
            kept += 1
    return kept


cdef inline void draw_unseen(
    const Table* table, real* cells, const int64_t* columns, const int64_t* slots, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t j
    if table.pieces != NULL:
        for j in range(size):
            draw_if_unseen(table, &cells[slots[j] * 2 * table.n_outputs], columns[j])


cdef inline void pad_row(Row* row, real* values) noexcept nogil:
    """Let loops run past the row's end, over entries that are 0 in slot 0."""
    memset(&values[row.size], 0, LINE)
    memset(&row.columns[row.size], 0, LINE)
