# One call of the loops: the model, a block of rows with their targets, and scratch.

cpdef enum:  # why learning stopped
    FINISHED
    AT_OUTLIER  # the next row holds an outlier
    FULL  # a sparse table must grow

# Memory is slow, so each row is asked for in stages, this many rows before it is loaded.
cdef enum:
    ENTRIES_AHEAD = 4
    INDPTR_AHEAD = 10

cpdef enum:
    GRADIENT_HEADROOM = 16  # how much larger than all before it a gradient may be

cdef struct Job:
    # The model. The intercept and the factors may be absent.
    Table weights, intercept, factors
    Standardizer standardizer
    bint is_compact
    Loss loss
    double* gradient_bounds  # for each output; NULL if gradients are not clipped
    double decay
    int64_t first_step, first_dithered_step
    uint64_t seed
    bint learns
    bint filters  # features enter the model only by chance
    double inclusion
    # The block of rows.
    Matrix X
    Py_ssize_t n_rows, first_row
    const int64_t* row_numbers  # NULL for consecutive rows
    # One entry, or one row of entries, for each row of the block. Any may be NULL.
    const double* y
    const double* sample_weight
    const double* offsets
    const double* schedule
    Py_ssize_t n_targets, n_schedules
    # Results.
    double* margins_out
    double* totals  # the weighted loss of each output, then the weight
    int outcome
    # Scratch. The doubles hold one number for each output of each row in hand.
    Entry* entries
    double* margins
    double* targets
    double* gradients
    double* losses
    double* multipliers
    double* dots


cdef int open_job(Job* job, state, X, rows, bint learns, list owner) except -1:
    """Point at a `State` or a `CompactState`, and at a slice or an array of row numbers."""
    memset(job, 0, sizeof(Job))
    job.decay, job.learns, job.is_compact = 1, learns, state.is_compact
    open_matrix(&job.X, X)
    cdef int findings = X.findings
    job.X.unsorted, job.X.has_zeros = findings & UNSORTED, findings & HAS_ZEROS
    job.X.longest = X.longest
    open_standardizer(&job.standardizer, state.standardizer, X, &job.X, learns, owner)
    if job.is_compact:
        open_storage(&job.weights, state.weights, owner)
        open_storage(&job.intercept, state.intercept, owner)
        open_storage(&job.factors, state.factors, owner)
    else:
        open_table(&job.weights, state.weights, owner)
        open_table(&job.intercept, state.intercept, owner)
        open_table(&job.factors, state.factors, owner)
    if type(rows) is slice:
        job.first_row, job.n_rows = rows.start, rows.stop - rows.start
    else:
        job.row_numbers, job.n_rows = <int64_t*>address(rows, cnp.NPY_INT64, 0), len(rows)
    if job.X.unsorted:
        job.entries = <Entry*>allocate(owner, job.X.longest * sizeof(Entry))
    return 0


cdef int open_targets(Job* job, state, targets, totals, list owner) except -1:
    """`targets` are y, the sample weights and the offsets of the block."""
    y, sample_weight, offsets = targets
    owner.append((targets, totals))
    job.loss.kind, job.loss.parameter = state.loss_code, state.loss_parameter
    job.loss.n_outputs = state.n_outputs
    job.loss.positive_sums = doubles(state.positive_sums, 2 * job.weights.n_outputs)
    job.n_targets = 1 if cnp.PyArray_NDIM(y) == 1 else cnp.PyArray_DIM(y, 1)
    if job.n_targets != 1 and job.n_targets != job.loss.n_outputs:
        raise ValueError("The targets do not match the model's outputs.")
    job.y = doubles(y, job.n_rows * job.n_targets)
    job.sample_weight = doubles(sample_weight, job.n_rows)
    job.offsets = doubles(offsets, job.n_rows * job.loss.n_outputs)
    job.totals = doubles(totals, job.weights.n_outputs + 1)
    return 0


cdef int open_learning(Job* job, state, multipliers, margins, bint admits) except -1:
    if job.is_compact:
        raise ValueError("A compact model cannot learn.")
    if multipliers is not None:
        job.n_schedules = 1 if cnp.PyArray_NDIM(multipliers) == 1 else job.weights.n_outputs
        job.schedule = doubles(multipliers, job.n_rows * job.n_schedules)
    job.margins_out = doubles(margins, job.n_rows * job.weights.n_outputs)
    job.gradient_bounds = doubles(state.gradient_bounds, job.weights.n_outputs)
    job.decay, job.seed, job.inclusion = state.decay, state.seed, state.inclusion
    job.first_step, job.first_dithered_step = state.t, state.first_dithered_step
    job.filters = job.inclusion < 1
    if job.filters and not admits:
        job.inclusion = 0
    return 0


cdef int allocate_outputs(Job* job, Py_ssize_t n_rows, list owner) except -1:
    cdef Py_ssize_t i, widest = max(job.weights.n_outputs, job.factors.n_outputs)
    cdef Py_ssize_t size = n_rows * round_up(widest, 1 if widest == 1 else MAX_LANES) + MAX_LANES
    cdef double* outputs = <double*>allocate(owner, 6 * size * 8)
    for i in range(6 * size):
        outputs[i] = 1
    job.margins, job.targets, job.gradients = outputs, outputs + size, outputs + 2 * size
    job.losses, job.multipliers = outputs + 3 * size, outputs + 4 * size
    job.dots = outputs + 5 * size
    return 0


cdef inline Py_ssize_t longest_row(const Job* job) noexcept nogil:
    return job.X.longest + (job.standardizer.n_centered if job.X.indices != NULL else 0)


cdef int allocate_rows(
    const Job* job, Row* rows, Py_ssize_t n_rows, Py_ssize_t n_entries, list owner
) except -1:
    """Scratch for some rows, each with two spare lines for loops that run past its end."""
    cdef Py_ssize_t i, length = round_up(n_entries, MAX_LANES) + 2 * MAX_LANES
    cdef int64_t* scratch = <int64_t*>allocate(owner, 4 * n_rows * length * 8)
    for i in range(n_rows):
        rows[i].size = 0
        rows[i].columns = rows[i].weight_slots = rows[i].factor_slots = scratch
        rows[i].values = scratch + length
        if job.weights.index.buckets != NULL:
            rows[i].weight_slots = scratch + 2 * length
        if job.factors.index.buckets != NULL:
            rows[i].factor_slots = scratch + 3 * length
        scratch += 4 * length
    return 0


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


cdef inline Py_ssize_t load_row(
    const Job* job, Span span, const ColumnRange* part, int64_t* columns, real* values
) noexcept nogil:
    """Load and standardise a row, and return its size, or -1 if an outlier bars learning it."""
    if not job.standardizer.is_needed:
        return read_row(&job.X, span, part, columns, values, job.entries)
    cdef bint is_outlier
    cdef Py_ssize_t size = read_standardized(
        &job.standardizer, &job.X, span,
        ColumnRange(0, job.X.n_columns) if part == NULL else part[0],
        columns, values, job.entries, &is_outlier,
    )
    return -1 if is_outlier and job.learns else size


cdef inline void compute_gradients(
    Job* job, Py_ssize_t first, Py_ssize_t n_rows, Py_ssize_t n_outputs
) noexcept nogil:
    """From the margins of some rows to their gradients. Candidates share targets and offsets."""
    cdef Py_ssize_t i, k, per_candidate = 1 if n_outputs == 1 else job.loss.n_outputs
    cdef const double* y = &job.y[first * job.n_targets]
    cdef const double* sample_weight = NULL
    cdef double* targets = job.targets
    cdef double* margins = job.margins
    cdef double* gradients = job.gradients
    cdef double* bounds = job.gradient_bounds
    cdef double row_weight
    if job.sample_weight != NULL:
        sample_weight = job.sample_weight + first
    for i in range(n_rows):
        if per_candidate == 1 and job.loss.kind != SOFTMAX:
            for k in range(n_outputs):
                targets[k] = y[i]
        else:
            for k in range(per_candidate):  # a lone target for several outputs is a class's number
                targets[k] = <double>(y[i] == k) if job.n_targets == 1 else y[i * per_candidate + k]
            for k in range(per_candidate, n_outputs):
                targets[k] = targets[k - per_candidate]
        targets += n_outputs
    if job.offsets != NULL:
        for i in range(n_rows):
            for k in range(n_outputs):
                margins[i * n_outputs + k] += job.offsets[
                    (first + i) * per_candidate + k % per_candidate
                ]
    for k in range(n_rows * n_outputs):
        margins[k] = finite(margins[k])
    loss_and_gradient(
        &job.loss, margins, job.targets, sample_weight, gradients, job.losses, n_rows, n_outputs
    )
    for i in range(n_rows):
        # One wild target would swell n so much that its features could never learn again.
        for k in range(n_outputs if bounds != NULL else 0):
            gradients[k] = clip(gradients[k], bounds[k])
            bounds[k] = at_least(<double>GRADIENT_HEADROOM * fabs(gradients[k]), bounds[k])
        row_weight = 1.0
        if sample_weight != NULL:
            row_weight = sample_weight[i]
            for k in range(n_outputs):
                gradients[k] *= row_weight
        for k in range(n_outputs):
            job.totals[k] += row_weight * job.losses[i * n_outputs + k]
        job.totals[n_outputs] += row_weight
        gradients += n_outputs


cdef inline void load_multipliers(
    Job* job, Py_ssize_t first, Py_ssize_t n_rows, Py_ssize_t n_outputs
) noexcept nogil:
    cdef Py_ssize_t i, k
    if job.schedule != NULL:
        for i in range(n_rows):
            for k in range(n_outputs):
                job.multipliers[i * n_outputs + k] = job.schedule[
                    first + i if job.n_schedules == 1 else (first + i) * n_outputs + k
                ]


cdef inline void report_margins(
    Job* job, Py_ssize_t first, Py_ssize_t n_rows, Py_ssize_t n_outputs
) noexcept nogil:
    cdef Py_ssize_t k
    if job.margins_out != NULL:
        for k in range(n_rows * n_outputs):
            job.margins_out[first * n_outputs + k] = finite(job.margins[k])


# Most models neither forget nor dither. Their loops are compiled with `plain` as a constant, so
# that a scale of 1 and a dither of 0 drop out of the arithmetic.

cdef inline double scale_of(const Table* table, bint plain) noexcept nogil:
    return 1.0 if plain or table.scale == NULL else table.scale[0]


cdef inline double dither_at(const Job* job, Py_ssize_t i, bint plain) noexcept nogil:
    if plain or job.first_step + i < job.first_dithered_step:
        return 0
    return uniform(~job.seed, job.first_step + i) - 0.5


cdef inline bint is_plain(const Job* job) noexcept nogil:
    return (
        job.decay == 1 and scale_of(&job.weights, False) == 1
        and scale_of(&job.intercept, False) == 1 and scale_of(&job.factors, False) == 1
        and not (job.learns and job.first_step + job.n_rows > job.first_dithered_step)
    )


cdef inline bint has_square_roots(const Job* job) noexcept nogil:
    return job.weights.root and job.factors.root and job.intercept.root


cdef inline void forget(Job* job) noexcept nogil:
    job.weights.scale[0] *= job.decay
    if job.intercept.cells != NULL:
        job.intercept.scale[0] *= job.decay
    if job.factors.cells != NULL:
        job.factors.scale[0] *= job.decay
