# Getting a row ready: loading it, finding the slots of its cells, admitting new features and
# drawing their initial weights.

from libc.stdint cimport int64_t
from libc.string cimport memset

from .codes cimport BITMAP, DENSE, HASH_MAP, SLOT_ARRAY, WEIGHTS
from .index cimport NO_ROOM, Index, add_column, first_byte, slot_in
from .context cimport LoopContext
from .memory cimport LINE, prefetch, real, unlikely
from .random cimport mix, uniform
from .rows cimport Row, Span, prefetch_entries, prefetch_row, row_span
from .standardize cimport is_centered
from .table cimport Table, cell_at, draw_unseen, is_nonzero, prefetch_next


# Memory is slow, so each row is asked for in stages, this many rows before it is loaded.
cdef enum:
    ENTRIES_AHEAD = 4
    INDPTR_AHEAD = 10


cdef inline Span locate_row(const LoopContext* ctx, Py_ssize_t i) noexcept nogil:
    """Where row i of the block lies in X. Also asks for the memory that the next rows will need."""
    cdef Span span
    if ctx.row_numbers == NULL:
        span = row_span(&ctx.X, ctx.first_row + i)
        prefetch_entries(&ctx.X, span.start + ENTRIES_AHEAD * span.size, min(span.size, 256))
        return span
    if i + INDPTR_AHEAD < ctx.n_rows:
        prefetch(ctx.X.indptr + ctx.row_numbers[i + INDPTR_AHEAD] * ctx.X.indptr_size)
    if i + ENTRIES_AHEAD < ctx.n_rows:
        prefetch_row(&ctx.X, ctx.row_numbers[i + ENTRIES_AHEAD])
    return row_span(&ctx.X, ctx.row_numbers[i])


cdef inline void pad_row(Row* row, real* x) noexcept nogil:
    """Let loops run past the row's end, over entries that are 0 in slot 0."""
    memset(&x[row.size], 0, LINE)
    memset(&row.columns[row.size], 0, LINE)


cdef inline bint is_included(
    const LoopContext* ctx, Py_ssize_t i, const Row* row, Py_ssize_t j
) noexcept nogil:
    """Whether an entry's feature is in the model, or enters it at row i (McMahan et al., 4.1)."""
    cdef const Table* table = &ctx.tables[WEIGHTS]
    cdef const void* cell = cell_at(table, row.slots[j])
    return (
        uniform(mix(ctx.seed, ctx.first_step + i), row.columns[j]) < ctx.inclusion
        or is_centered(&ctx.standardizer, row.columns[j])
        or (
            is_nonzero(<const float*>cell, table.cell_length) if table.real_size == 4
            else is_nonzero(<const double*>cell, table.cell_length)
        )
    )


cdef inline Py_ssize_t count_known(const Index* index, Row* row) noexcept nogil:
    """Read an array of slots, four columns at a time, until one of those has none."""
    cdef const int64_t* columns = row.columns
    cdef int64_t* slots = row.slots
    cdef Py_ssize_t j, k, count = 0, size = row.size
    cdef int64_t slot
    while count + 4 <= size:
        for j in range(2):
            for k in range(2):
                slot = slot_in(index, SLOT_ARRAY, columns[count + 2 * j + k])
                slots[count + 2 * j + k] = slot
                if unlikely(slot == 0):
                    return count
        count += 4
    return count


cdef inline bint find_slots_in(LoopContext* ctx, int kind, Py_ssize_t i, Row* row) noexcept nogil:
    cdef Index index = ctx.tables[WEIGHTS].index  # a copy, which can stay in registers
    cdef const char* cells = <const char*>ctx.tables[WEIGHTS].cells
    cdef const int64_t* columns = row.columns
    cdef int64_t* slots = row.slots
    cdef Py_ssize_t j, size = row.size, cell_size = ctx.tables[WEIGHTS].cell_size
    cdef bint prefetches = ctx.prefetches and is_slow(kind)
    cdef int64_t slot
    for j in range(count_known(&index, row) if kind == SLOT_ARRAY else 0, size):
        slot = slots[j] = slot_in(&index, kind, columns[j])
        if kind != BITMAP and unlikely(slot == 0) and ctx.learns:
            if not ctx.filters or is_included(ctx, i, row, j):
                slot = slots[j] = add_column(&ctx.tables[WEIGHTS].index, columns[j])
            if slot == NO_ROOM:
                return False
        if prefetches:
            prefetch(cells + slot * cell_size)
    memset(&slots[size], 0, LINE)
    return True


cdef inline bint is_slow(int kind) noexcept nogil:
    """Whether a look-up in such an index leaves time to prefetch the weights that it finds."""
    return kind == HASH_MAP or kind == BITMAP


cdef inline bint find_slots(LoopContext* ctx, Py_ssize_t i, Row* row) noexcept nogil:
    """Look up the columns of row i, adding those that it will learn. False if there is no room."""
    cdef int kind = ctx.tables[WEIGHTS].index.kind
    if kind == SLOT_ARRAY:
        return find_slots_in(ctx, SLOT_ARRAY, i, row)
    if kind == HASH_MAP:
        return find_slots_in(ctx, HASH_MAP, i, row)
    return kind == DENSE or find_slots_in(ctx, BITMAP, i, row)


cdef inline void prefetch_index_next(Table* table, Row* row, real* cells) noexcept nogil:
    """`prefetch_next` for a row's places in the index, which wait where its slots will be.

    The table has one output, and the places are counted in its cells.
    """
    cdef Index index = table.index
    cdef Py_ssize_t j, size = row.size, halves = table.cell_length - 1
    cdef const int64_t* columns = row.columns
    cdef int64_t* positions = row.slots
    for j in range(size):
        positions[j] = first_byte(&index, index.kind, columns[j]) // sizeof(real) >> halves
    memset(&positions[size], 0, LINE)
    prefetch_next(table, <real*>index.array, positions, size)


cdef inline void drop_excluded(
    const LoopContext* ctx, Py_ssize_t i, Row* row, real* x
) noexcept nogil:
    cdef bint is_dense = ctx.tables[WEIGHTS].index.kind == DENSE
    cdef Py_ssize_t j, kept = 0
    for j in range(row.size):
        if (is_dense or row.slots[j] != 0) and is_included(ctx, i, row, j):
            row.columns[kept], row.slots[kept], x[kept] = row.columns[j], row.slots[j], x[j]
            kept += 1
    row.size = kept
    memset(&x[kept], 0, LINE)


cdef inline void admit_features(LoopContext* ctx, Py_ssize_t i, Row* row, real* x) noexcept nogil:
    """Drop the entries that the model leaves out, and draw the weights of those that are new."""
    if ctx.filters:
        drop_excluded(ctx, i, row, x)
    if ctx.tables[WEIGHTS].init_quantiles != NULL:
        draw_unseen(&ctx.tables[WEIGHTS], row, <real*>ctx.tables[WEIGHTS].cells)
