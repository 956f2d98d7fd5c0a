# Learning in mini-batches, on one thread or several, with the same bits.
#
# Each thread has a range of columns, and it alone reads and writes their cells. For each batch it
# publishes its part of every margin, and meets the others once. Then each computes all the
# gradients, and adds the changes to its own cells. The intercept is small, so each keeps a copy.

cimport cython
from cpython.pythread cimport PyThread_allocate_lock, PyThread_free_lock

cpdef enum:
    STEPS_PER_BATCH_ROW = 1000  # a young model cannot take full batches, so they grow with it

cdef enum:
    MAX_BATCH_ENTRIES = 16384  # a batch ends once it has this many, so that it stays in the cache
    SLOT_RUN = 32

cdef struct Notice:
    # What a thread tells the others when they meet, on a cache line of its own.
    Py_ssize_t n_rows  # of the next batch, that it can learn
    int outcome  # why no more than that
    char[LINE - 12] padding

cdef struct Worker:
    Job job
    Py_ssize_t rank
    ColumnRange columns
    MiniBatch batches[2]  # the present one and the next, in turn
    FlatScratch flat
    # Written by this thread and read by all. There are two of each, which are used in turn, so
    # that one meeting for each batch is enough.
    Notice* notices
    uint64_t* sums[2]

cdef struct Team:
    Worker** workers
    Seat* seats
    Py_ssize_t size, batch_size
    Py_ssize_t n_sums  # for each row: the weights' outputs, then the factors and their squares
    Grid grid, factor_grid


cdef Notice load_batch(
    const Team* team, Worker* worker, MiniBatch* batch, Py_ssize_t first, real* values
) noexcept nogil:
    """Load this thread's part of the batch that starts at a row, and find its slots."""
    cdef Job* job = &worker.job
    cdef Row* entries = &batch.entries
    cdef Py_ssize_t* starts = batch.starts
    cdef Py_ssize_t i, size, n_entries = 0, n_rows = 0, end = 0
    cdef Py_ssize_t most = 1 + (job.first_step + first) // STEPS_PER_BATCH_ROW
    cdef bint is_sparse = job.weights.index.buckets != NULL or job.factors.index.buckets != NULL
    cdef Notice notice
    cdef Span span
    most = min(most, team.batch_size, job.n_rows - first)
    notice.outcome = FINISHED
    while n_rows < most and n_entries < MAX_BATCH_ENTRIES:
        span = locate_row(job, first + n_rows)
        size = load_row(job, span, &worker.columns, entries.columns + end, values + end)
        if size < 0:
            notice.outcome = AT_OUTLIER
            break
        prefetch_buckets(&job.weights.index, entries.columns + end, size)
        prefetch_buckets(&job.factors.index, entries.columns + end, size)
        n_entries += span.size + longest_row(job) - job.X.longest
        n_rows, end = n_rows + 1, end + size
        starts[n_rows] = end
    entries.size = end
    pad_row(entries, values)
    for i in range(n_rows if is_sparse else 0):
        if not find_row_slots(job, first + i, entries, starts[i], starts[i + 1] - starts[i]):
            # Cutting the batch short would make the bits depend on the storage.
            n_rows, notice.outcome = 0, FULL
            break
    batch.first_row, notice.n_rows = first, n_rows
    return notice


cdef Notice agree(const Team* team, Worker* worker, Py_ssize_t turn, Notice own) noexcept nogil:
    """Meet the others. The next batch has as many rows as all of them can learn."""
    cdef Py_ssize_t rank
    cdef Notice other
    worker.notices[turn] = own
    meet(team.seats, team.size, worker.rank)
    for rank in range(team.size):
        other = team.workers[rank].notices[turn]
        own.n_rows, own.outcome = min(own.n_rows, other.n_rows), max(own.outcome, other.outcome)
    return own


cdef void admit_batch(Job* job, MiniBatch* batch, real* x) noexcept nogil:
    cdef Row* entries = &batch.entries
    cdef Py_ssize_t i, start, stop = 0
    for i in range(batch.n_rows if job.filters else 0):
        start, stop = stop, batch.starts[i + 1]
        batch.starts[i + 1] = keep_included(
            job, batch.first_row + i, entries, x, start, stop, batch.starts[i]
        )
    stop = batch.starts[batch.n_rows]
    draw_unseen(&job.weights, <real*>job.weights.cells, entries.columns, entries.weight_slots, stop)
    draw_unseen(&job.factors, <real*>job.factors.cells, entries.columns, entries.factor_slots, stop)


cdef inline void publish_sums(
    const Team* team, Worker* worker, const MiniBatch* batch, const real* x, uint64_t* sums,
    bint root, bint plain,
) noexcept nogil:
    cdef Job* job = &worker.job
    cdef real scale = <real>scale_of(&job.weights, plain)
    if job.weights.n_outputs == 1:
        sum_single(&job.weights, worker.flat, batch, x, team.grid, sums, team.n_sums, scale, root)
    else:
        sum_multi(
            &job.weights, batch, batch.entries.weight_slots, x, team.grid, team.grid, sums,
            team.n_sums, scale, root, False,
        )
    if job.factors.cells != NULL:
        sum_multi(
            &job.factors, batch, batch.entries.factor_slots, x, team.factor_grid, team.grid,
            sums + 1, team.n_sums, <real>scale_of(&job.factors, plain), root, True,
        )


cdef void collect_margins(
    const Team* team, Job* job, Py_ssize_t turn, Py_ssize_t n_rows
) noexcept nogil:
    """Add up the threads' parts. The factors' sums stay in `dots`, for their gradients."""
    cdef Py_ssize_t rank, i, k, n_factors = job.factors.n_outputs, size = n_rows * team.n_sums
    cdef uint64_t* totals = <uint64_t*>job.intercept.scratch
    cdef const uint64_t* part
    cdef double pairs, dot
    memcpy(totals, team.workers[0].sums[turn], size * 8)
    for rank in range(1, team.size):
        part = team.workers[rank].sums[turn]
        for k in range(size):
            totals[k] += part[k]
    if n_factors == 0:
        for k in range(size):
            job.margins[k] = <int64_t>totals[k] * team.grid.step
        return
    for i in range(n_rows):
        pairs = -<int64_t>totals[1 + n_factors] * team.grid.step
        for k in range(n_factors):
            dot = job.dots[i * n_factors + k] = <int64_t>totals[1 + k] * team.factor_grid.step
            pairs += dot * dot
        job.margins[i] = <int64_t>totals[0] * team.grid.step + pairs / 2
        totals += team.n_sums


cdef void add_intercepts(Job* job, Py_ssize_t n_rows) noexcept nogil:
    cdef Table* table = &job.intercept
    cdef const double* cell = <const double*>table.cells
    cdef Py_ssize_t i, k, n_outputs = table.n_outputs
    cdef double w, r
    for k in range(n_outputs):
        w = weight(
            cell[k], cell[n_outputs + k], &r, rule_of(<const double*>table.rules, k),
            table.scale[0], table.root,
        )
        for i in range(n_rows):
            job.margins[i * n_outputs + k] += w


cdef void learn_intercepts(Job* job, Py_ssize_t n_rows) noexcept nogil:
    cdef Table* table = &job.intercept
    cdef double* cell = <double*>table.cells
    cdef Py_ssize_t i, k, n_outputs = table.n_outputs
    cdef const double* rule
    cdef double z, n, old_n, w, r, dz, dn, scale
    for k in range(n_outputs):
        rule, scale = rule_of(<const double*>table.rules, k), table.scale[0]
        z = cell[k]
        n = old_n = cell[n_outputs + k]
        w = weight(z, n, &r, rule, scale, table.root)
        for i in range(n_rows):
            changes(
                &dz, &dn, old_n, w, r, job.gradients[i * n_outputs + k],
                job.multipliers[i * n_outputs + k], rule, scale, table.root,
            )
            add_changes(&z, &n, dz, dn, rule, 0.0)
        cell[k], cell[n_outputs + k] = z, n


cdef void compute_batch_gradients(Job* job, const MiniBatch* batch) noexcept nogil:
    cdef Py_ssize_t n_outputs = job.weights.n_outputs
    add_intercepts(job, batch.n_rows)
    report_margins(job, batch.first_row, batch.n_rows, n_outputs)
    if n_outputs == 1:  # as a constant, so that the loops vectorise across the rows
        compute_gradients(job, batch.first_row, batch.n_rows, 1)
    else:
        compute_gradients(job, batch.first_row, batch.n_rows, n_outputs)
    load_multipliers(job, batch.first_row, batch.n_rows, n_outputs)
    learn_intercepts(job, batch.n_rows)


cdef inline void update_batch(
    Worker* worker, const MiniBatch* batch, const real* x, bint root, bint plain
) noexcept nogil:
    cdef Job* job = &worker.job
    cdef real scale = <real>scale_of(&job.weights, plain)
    if job.weights.n_outputs == 1:
        learn_single(job, worker.flat, batch, x, scale, root, plain)
    else:
        learn_multi(
            job, &job.weights, batch, batch.entries.weight_slots, x, scale, root, plain, False
        )
    if job.factors.cells != NULL:
        scale = <real>scale_of(&job.factors, plain)
        learn_multi(
            job, &job.factors, batch, batch.entries.factor_slots, x, scale, root, plain, True
        )
    for _row in range(0 if plain else batch.n_rows):
        forget(job)


cdef inline void run_batches(
    const Team* team, Worker* worker, real* cells, bint root, bint plain
) noexcept nogil:
    cdef Job* job = &worker.job
    cdef Py_ssize_t turn = 0, n_done = 0
    cdef MiniBatch* batch = &worker.batches[0]
    cdef MiniBatch* following
    cdef Notice notice = load_batch(team, worker, batch, 0, <real*>batch.entries.values)
    cdef real* x
    notice = agree(team, worker, 1, notice)
    while notice.n_rows:
        batch, following = &worker.batches[turn], &worker.batches[1 - turn]
        batch.n_rows, x = notice.n_rows, <real*>batch.entries.values
        n_done += batch.n_rows
        # The next batch is loaded first, so that this one's meeting can also agree on its size.
        if notice.outcome == FINISHED:
            notice = load_batch(team, worker, following, n_done, <real*>following.entries.values)
        else:
            notice.n_rows = 0
        admit_batch(job, batch, x)
        publish_sums(team, worker, batch, x, worker.sums[turn], root, plain)
        notice = agree(team, worker, turn, notice)
        collect_margins(team, job, turn, batch.n_rows)
        compute_batch_gradients(job, batch)
        update_batch(worker, batch, x, root, plain)
        turn = 1 - turn
    job.n_rows, job.outcome = n_done, notice.outcome
    meet(team.seats, team.size, worker.rank)  # so that all changes are made when any returns


cdef void run_worker(const Team* team, Worker* worker, real* cells) noexcept nogil:
    if not has_square_roots(&worker.job):
        run_batches(team, worker, cells, root=False, plain=False)
    elif is_plain(&worker.job):
        run_batches(team, worker, cells, root=True, plain=True)
    else:
        run_batches(team, worker, cells, root=True, plain=False)


cdef int keep_results_private(Job* job, list owner) except -1:
    """Let a thread other than the first repeat the small updates on copies of its own."""
    cdef Py_ssize_t size = job.weights.n_outputs * 8
    job.intercept.cells = private_copy(owner, job.intercept.cells, 2 * size)
    job.loss.positive_sums = <double*>private_copy(owner, job.loss.positive_sums, 2 * size)
    job.gradient_bounds = <double*>private_copy(owner, job.gradient_bounds, size)
    job.totals = <double*>private_copy(owner, job.totals, size + 8)
    job.weights.scale = <double*>private_copy(owner, job.weights.scale, 8)
    job.intercept.scale = <double*>private_copy(owner, job.intercept.scale, 8)
    job.factors.scale = <double*>private_copy(owner, job.factors.scale, 8)
    job.margins_out = NULL
    return 0


cdef int allocate_worker(Worker* worker, const Team* team, list owner) except -1:
    cdef Job* job = &worker.job
    cdef Py_ssize_t i, n_rows = team.batch_size, longest = longest_row(job)
    cdef Py_ssize_t n_entries = min(n_rows * longest, MAX_BATCH_ENTRIES + longest)
    cdef Py_ssize_t size = (n_entries + TILE) * job.weights.real_size
    allocate_outputs(job, n_rows, owner)
    worker.notices = <Notice*>allocate_zeros(owner, 2 * sizeof(Notice))
    for i in range(2):
        allocate_rows(job, &worker.batches[i].entries, 1, n_entries + TILE, owner)
        worker.batches[i].starts = <Py_ssize_t*>allocate_zeros(owner, (n_rows + 1) * 8)
        worker.sums[i] = <uint64_t*>allocate(owner, n_rows * team.n_sums * 8 + LINE)
    job.intercept.scratch = allocate(owner, n_rows * team.n_sums * 8)
    job.factors.scratch = allocate(owner, 3 * n_entries * count_lines(&job.factors) * LINE)
    if job.weights.n_outputs > 1:
        job.weights.scratch = allocate(owner, 3 * n_entries * count_lines(&job.weights) * LINE)
        return 0
    worker.flat.w, worker.flat.r = allocate(owner, size), allocate(owner, size)
    worker.flat.n, worker.flat.gradients = allocate(owner, size), allocate_zeros(owner, size)
    cdef uint64_t* running_sums = <uint64_t*>allocate(owner, (n_entries + TILE) * 8 + LINE)
    running_sums[LINE // 8 - 1] = 0
    worker.flat.running_sums = running_sums + LINE // 8
    worker.flat.multipliers = allocate_zeros(owner, size if job.schedule != NULL else LINE)
    for i in range(LINE // job.weights.real_size):
        if job.weights.real_size == 4:
            (<float*>worker.flat.multipliers)[i] = 1
        else:
            (<double*>worker.flat.multipliers)[i] = 1
    return 0


@cython.final
@cython.auto_pickle(False)
cdef class MiniBatchJob:
    """`learn`, in mini-batches. Everything that can fail is done here, before any thread starts.

    `boundaries` cuts the columns into a range for each thread, and `unit` is a power of two near
    the size of a margin.
    """

    cdef Team team
    cdef list owner
    cdef object state

    def __cinit__(
        self, state, X, rows, targets, totals, multipliers, margins, bint admits,
        Py_ssize_t batch_size, boundaries, double unit,
    ):
        cdef Team* team = &self.team
        cdef Py_ssize_t rank, n_threads = len(boundaries) - 1
        cdef Worker* worker
        cdef Job* job
        self.state, self.owner = state, [X, rows, multipliers, margins]
        team.grid, team.factor_grid = make_grid(unit), make_grid(2.0 ** (np.log2(unit) // 2))
        team.workers = <Worker**>allocate(self.owner, n_threads * sizeof(Worker*))
        team.seats = <Seat*>allocate_zeros(self.owner, n_threads * sizeof(Seat))
        for rank in range(n_threads):
            team.seats[rank].alarm = PyThread_allocate_lock()
            if team.seats[rank].alarm == NULL:
                raise MemoryError
            team.size += 1
            PyThread_acquire_lock(team.seats[rank].alarm, WAIT_LOCK)
            worker = team.workers[rank] = <Worker*>allocate_zeros(self.owner, sizeof(Worker) + LINE)
            worker.rank, job = rank, &worker.job
            worker.columns = ColumnRange(boundaries[rank], boundaries[rank + 1])
            open_job(job, state, X, rows, True, self.owner)
            open_targets(job, state, targets, totals, self.owner)
            open_learning(job, state, multipliers, margins, admits)
            if rank:
                keep_results_private(job, self.owner)
            if n_threads > 1:
                job.weights.index.run_length = job.factors.index.run_length = SLOT_RUN
            team.batch_size = max(min(batch_size, job.n_rows), 1)
            team.n_sums = job.weights.n_outputs + job.factors.n_outputs
            team.n_sums += job.factors.cells != NULL
            allocate_worker(worker, team, self.owner)

    def __dealloc__(self):
        for rank in range(self.team.size):
            PyThread_free_lock(self.team.seats[rank].alarm)

    def run(self, Py_ssize_t rank):
        """Do one thread's share, once. That of rank 0 counts the rows, and says why it stopped."""
        cdef Worker* worker = self.team.workers[rank]
        with nogil:
            if worker.job.weights.real_size == 4:
                run_worker(&self.team, worker, <float*>NULL)
            else:
                run_worker(&self.team, worker, <double*>NULL)
        if rank == 0:
            self.state.t += worker.job.n_rows
        return worker.job.outcome

    def release(self):
        """Let the other threads return, with nothing learned, if that of rank 0 never ran."""
        if load_relaxed(&self.team.seats[0].n_arrivals) == 0:
            call_off(self.team.seats, self.team.size)  # its notice still says: no rows
