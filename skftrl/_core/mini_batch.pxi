# Learning in mini-batches, on one thread or several, with the same bits.
#
# Each thread has a range of columns, and it alone reads and writes their cells. For each batch it
# publishes its part of every row's sums, and meets the others once. Then it goes through the rows
# as the exact loop does, with those sums. Each thread repeats the dense terms on its own copy.

from .atomics cimport load_relaxed
from .barrier cimport is_over, meet
from .codes cimport FINISHED, FULL, N_SPARSE_TERMS, STEPS_PER_BATCH_ROW
from .index cimport Index, prefetch_index
from .job cimport MAX_BATCH_ENTRIES, SLOT_RUN, Job, longest_row, most_batch_entries
from .memory cimport LINE_FLOATS, real, round_up
from .rows cimport Row, Span
from .slots cimport locate_row
from .terms.model cimport count_sums


cdef Py_ssize_t load_batch(Job* job, Py_ssize_t first, real* values) noexcept nogil:
    """Load this thread's part of the batch that starts at a row. Returns its number of rows."""
    cdef Py_ssize_t i, term, n_entries = 0, n_rows = 0, end = 0
    cdef Py_ssize_t most = 1 + (job.first_step + first) // STEPS_PER_BATCH_ROW
    cdef const Row* whole = &job.rows[job.batch_size]
    cdef Row* row
    cdef Span span
    most = min(most, job.batch_size, job.n_rows - first)
    while n_rows < most and n_entries < MAX_BATCH_ENTRIES:
        span, row = locate_row(job, first + n_rows), &job.rows[n_rows]
        row.columns, row.values = whole.columns + end, <real*>whole.values + end
        load_any_row(job, span, &job.columns, row, <real*>row.values)
        for term in range(N_SPARSE_TERMS):
            row.slots[term] = whole.slots[term] + end
            prefetch_index(&job.tables[term].index, row.columns, row.size)
        n_entries += span.size + longest_row(job) - job.X.longest
        n_rows, end = n_rows + 1, end + round_up(row.size + LINE_FLOATS, LINE_FLOATS)
    for i in range(n_rows):
        find_row_slots(job, first + i, &job.rows[i])
    return n_rows


cdef bint is_nearly_full(const Job* job) noexcept nogil:
    """No thread may run out of slots in the middle of a batch, so they stop in good time."""
    cdef Py_ssize_t term, needed = 2 * (most_batch_entries(job) + 2 * SLOT_RUN * job.team_size)
    cdef const Index* index
    for term in range(N_SPARSE_TERMS):
        index = &job.tables[term].index
        if index.exists and load_relaxed(index.n_used) + needed > index.n_slots:
            return True
    return False


cdef void run_batches(Job* job, real* cells) noexcept nogil:
    cdef Py_ssize_t i, k, rank, n_rows, first = 0, turn = 0, n_sums = count_sums(job)
    cdef const double* part
    cdef double* sums
    cdef Row* row
    job.outcome = FULL if is_nearly_full(job) else FINISHED
    meet(job.seats, job.team_size, job.rank)
    while first < job.n_rows and job.outcome == FINISHED and not is_over(job.seats):
        n_rows, sums = load_batch(job, first, cells), job.batch_sums[turn]
        for i in range(-SLOTS_AHEAD, n_rows):
            if i + SLOTS_AHEAD < n_rows:
                prefetch_cells_next(job, &job.rows[i + SLOTS_AHEAD], cells, False)
            if i >= 0:
                row = &job.rows[i]
                admit_any_features(job, first + i, row, <real*>row.values)
                sum_row_on_grid(job, row, <real*>row.values, &sums[1 + i * n_sums])
        prefetch_cells_next(job, &job.rows[job.batch_size], cells, False)  # leaves none pending
        sums[0] = is_nearly_full(job)
        meet(job.seats, job.team_size, job.rank)
        for i in range(n_rows):
            row = &job.rows[i]
            weigh_row(job, row, <real*>row.values)  # the rows before it have changed its cells
            for k in range(n_sums):
                job.sums[k] = 0
            for rank in range(job.team_size):
                part = &job.team[rank].batch_sums[turn][1 + i * n_sums]
                for k in range(n_sums):
                    job.sums[k] += part[k]
            finish_row(job, first + i, job.sums, cells)
            update_row(job, first + i, row, <real*>row.values, job.sums)
        for rank in range(job.team_size):
            if job.team[rank].batch_sums[turn][0] and job.outcome == FINISHED:
                job.outcome = FULL
        first, turn = first + n_rows, 1 - turn
    meet(job.seats, job.team_size, job.rank)  # so that all changes are made when any returns
    job.n_rows = first
