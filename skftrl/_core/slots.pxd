# Getting a row ready: loading it, finding the slots of its cells, admitting new features and
# drawing their initial weights.

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from .codes cimport N_SPARSE_TERMS, WEIGHTS
from .index cimport NO_ROOM, Bucket, Word, add_column, count_slot, find_slot, home_bucket
from .job cimport Job
from .memory cimport LINE, prefetch, real
from .random cimport mix, uniform
from .rows cimport Row, Span, prefetch_row, row_span
from .standardize cimport is_centered
from .table cimport Table, draw_cell, is_nonzero, is_unseen, prefetch_next


# Memory is slow, so each row is asked for in stages, this many rows before it is loaded.
cdef enum:
    ENTRIES_AHEAD = 4
    INDPTR_AHEAD = 10


cdef inline Span locate_row(const Job* job, Py_ssize_t i) noexcept nogil:
    """Where row i of the block lies in X. Also asks for the memory that the next rows will need."""
    if job.row_numbers == NULL:
        if i + ENTRIES_AHEAD < job.n_rows:
            prefetch_row(&job.X, job.first_row + i + ENTRIES_AHEAD)
        return row_span(&job.X, job.first_row + i)
    if i + INDPTR_AHEAD < job.n_rows:
        prefetch(job.X.indptr + job.row_numbers[i + INDPTR_AHEAD] * job.X.indptr_size)
    if i + ENTRIES_AHEAD < job.n_rows:
        prefetch_row(&job.X, job.row_numbers[i + ENTRIES_AHEAD])
    return row_span(&job.X, job.row_numbers[i])


cdef inline void pad_row(Row* row, real* x) noexcept nogil:
    """Let loops run past the row's end, over entries that are 0 in slot 0."""
    memset(&x[row.size], 0, LINE)
    memset(&row.columns[row.size], 0, LINE)


cdef inline bint is_included(
    const Job* job, Py_ssize_t i, const Row* row, Py_ssize_t j
) noexcept nogil:
    """Whether an entry's feature is in the model, or enters it at row i (McMahan et al., 4.1)."""
    cdef const Table* table = &job.tables[WEIGHTS]
    cdef const char* cell = <const char*>table.cells + row.slots[WEIGHTS][j] * table.cell_size
    return (
        uniform(mix(job.seed, job.first_step + i), row.columns[j]) < job.inclusion
        or is_centered(&job.standardizer, row.columns[j])
        or (
            is_nonzero(<const float*>cell, table.cell_length) if table.real_size == 4
            else is_nonzero(<const double*>cell, table.cell_length)
        )
    )


cdef inline bint find_slots(
    Job* job, Py_ssize_t term, Py_ssize_t i, Row* row, bint prefetches
) noexcept nogil:
    """Look up the columns of row i, adding those that it will learn. False if there is no room."""
    cdef Table* table = &job.tables[term]
    cdef const Bucket* buckets = table.index.buckets
    cdef const Word* words = table.index.words
    cdef uint64_t mask = table.index.mask
    cdef int shift = table.index.shift
    cdef const char* cells = <const char*>table.cells
    cdef const int64_t* columns = row.columns
    cdef int64_t* slots = row.slots[term]
    cdef Py_ssize_t j, size = row.size, cell_size = table.cell_size
    cdef int64_t slot
    if words != NULL:
        for j in range(size):
            slot = slots[j] = count_slot(words, columns[j])
            prefetch(cells + slot * cell_size)
    else:
        for j in range(size):
            slot = slots[j] = find_slot(buckets, mask, shift, columns[j])
            if slot == 0 and job.learns and (not job.filters or is_included(job, i, row, j)):
                slot = slots[j] = add_column(&table.index, columns[j])
                if slot == NO_ROOM:
                    return False
            if prefetches:
                prefetch(cells + slot * cell_size)
    memset(&slots[size], 0, LINE)
    return True


cdef inline void prefetch_index_next(Table* table, Row* row, real* cells) noexcept nogil:
    """`prefetch_next` for a row's buckets or words, whose places wait where its slots will be."""
    cdef Py_ssize_t j, size = row.size
    cdef Py_ssize_t cells_per_bucket = sizeof(Bucket) // sizeof(real) >> (table.cell_length - 1)
    cdef const int64_t* columns = row.columns
    cdef int64_t* places = row.slots[WEIGHTS]
    cdef int shift = table.index.shift
    if table.index.words != NULL:
        cells = <real*>table.index.words
        for j in range(size):
            places[j] = (<uint64_t>columns[j] >> 5) * (sizeof(Word) // sizeof(real))
    else:
        cells = <real*>table.index.buckets
        for j in range(size):
            places[j] = home_bucket(columns[j], shift) * cells_per_bucket
    memset(&places[size], 0, LINE)
    prefetch_next(table, cells, places, size)


cdef inline void drop_out(const Job* job, Py_ssize_t i, Row* row, real* x) noexcept nogil:
    """Hide some entries at random, so that a row that comes again is not learned by heart."""
    cdef uint64_t seed = mix(~job.seed, job.first_step + i)
    cdef const int64_t* columns = row.columns
    cdef double dropout = job.dropout
    cdef real gain = <real>(1 / (1 - dropout))
    cdef Py_ssize_t j
    for j in range(row.size):
        x[j] *= gain * (uniform(seed, columns[j]) >= dropout)


cdef inline void admit_features(Job* job, Py_ssize_t i, Row* row, real* x) noexcept nogil:
    """Drop the entries that the model leaves out, and draw the weights of those that are new."""
    cdef Py_ssize_t j, term, kept = 0
    cdef bint has_slots
    cdef const Table* table
    cdef real* cell
    if job.dropout:
        drop_out(job, i, row, x)
    if job.filters:
        for j in range(row.size):
            has_slots = True
            for term in range(N_SPARSE_TERMS):
                has_slots &= row.slots[term][j] != 0 or not job.tables[term].index.exists
            if has_slots and is_included(job, i, row, j):
                row.columns[kept], x[kept] = row.columns[j], x[j]
                for term in range(N_SPARSE_TERMS):
                    row.slots[term][kept] = row.slots[term][j]
                kept += 1
        row.size = kept
        memset(&x[kept], 0, LINE)
    for term in range(N_SPARSE_TERMS):
        table = &job.tables[term]
        if table.pieces != NULL:
            for j in range(row.size):
                cell = <real*>table.cells + row.slots[term][j] * table.cell_length
                if is_unseen(table, cell):
                    draw_cell(table, cell, row.columns[j])
