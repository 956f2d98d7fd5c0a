"""Setting up the loops' structs from the model and the data. All that can fail is done here."""

cimport cython
cimport numpy as cnp
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
)
from libc.string cimport memset

from .barrier cimport LEARNER, LOADER, leave
from .codes cimport (
    DENSE,
    FACTORS,
    FIRST_BIAS,
    HAS_ZEROS,
    HIDDEN,
    HIDDEN_BIAS,
    INTERCEPT,
    OUTPUT,
    QUANTILE,
    SLOT_ARRAY,
    UNSORTED,
    WEIGHTS,
    WINDOW,
    Level,
)
from .index cimport Index, open_index
from .memory cimport (
    LINE,
    LINE_FLOATS,
    address,
    allocate,
    allocate_zeros,
    doubles,
    floats,
    longs,
    records,
    round_up,
)
from .moments cimport make_window
from .rows cimport open_matrix, sorting_bytes
from .terms.factors cimport FACTOR_SCRATCH
from .terms.layers cimport UNIT_SCRATCH
from .update cimport COMPACT, ROOT

cnp.import_array()

cdef enum:
    CACHE_BYTES = 1048576

cdef dict TERMS = {
    "weights": WEIGHTS,
    "factors": FACTORS,
    "intercept": INTERCEPT,
    "first_bias": FIRST_BIAS,
    "hidden": HIDDEN,
    "hidden_bias": HIDDEN_BIAS,
    "output": OUTPUT,
}


cdef int open_storage(Table* table, source, list owner) except -1:
    """Point at the cells of a table of `skftrl._model`."""
    memset(table, 0, sizeof(Table))
    storage = source.storage
    # Another thread may give the model a new table while we read.
    owner.append(source)
    owner.append(storage)
    cdef list arrays
    arrays, table.n_features, table.n_outputs, table.stride, index = <tuple>storage.for_core
    cdef cnp.ndarray cells = arrays[0]
    table.pending_base = table.cells = floats(cells, 0)
    table.cell_length, table.real_size = cells.shape[1], cnp.PyArray_ITEMSIZE(cells)
    table.cell_size, table.is_vector = table.cell_length * table.real_size, len(arrays) > 1
    if table.is_vector:
        table.roots, table.roots_length = floats(arrays[1], len(cells)), 1
    elif table.cell_length > table.stride:
        table.roots = <char*>table.cells + table.stride * table.real_size
        table.roots_length = table.cell_length
    open_index(&table.index, index)
    return 0


cdef int open_table(Table* table, source, list owner) except -1:
    """Point at its cells and, unless it is compact, at its rules and initial weights."""
    open_storage(table, source, owner)
    if table.roots == NULL:
        return 0
    table.form, rules = source.spread_rules
    table.rules, table.scale = floats(rules, 0), doubles(source.scale, 1)
    if table.scale[0] != 1:
        table.form = max(table.form, ROOT)
    cdef cnp.ndarray pieces = source.pieces
    if pieces is not None:
        table.pieces, table.n_pieces = doubles(pieces, 2), pieces.shape[1]
        table.outputs_per_lane, table.seed = table.n_outputs // pieces.shape[0], source.seed
        if table.is_vector:
            table.middles = <float*>address(source.middles, cnp.NPY_FLOAT32, 4 * table.n_pieces)
    return 0


cdef int open_loss(Loss* loss, state, list owner) except -1:
    """Point at a state's `Levels`."""
    levels = state.levels
    owner.append(levels)
    cdef cnp.ndarray array = levels.array
    loss.n_outputs = len(array)
    loss.levels = <Level*>records(array, loss.n_outputs * sizeof(Level))
    loss.kind, loss.parameter, loss.has_center, loss.has_unit, loss.clips, loss.prior = levels.rule
    if loss.kind == QUANTILE:
        loss.quantiles = doubles(levels.quantiles, loss.n_outputs)
    loss.decay, loss.window = state.decay, make_window(WINDOW, 0)
    return 0


cdef int open_rows(Job* job, X, rows, list owner) except -1:
    """Begin a job on a range, a slice or an array of row numbers."""
    memset(job, 0, sizeof(Job))
    open_matrix(&job.X, X)
    cdef int findings = X.findings
    job.X.unsorted, job.X.has_zeros = findings & UNSORTED, findings & HAS_ZEROS
    job.X.longest = X.longest
    if cnp.PyArray_Check(rows):
        rows = cnp.PyArray_FROM_OTF(rows, cnp.NPY_INT64, cnp.NPY_ARRAY_CARRAY_RO)
        owner.append(rows)
        job.row_numbers, job.n_rows = longs(rows, 0), len(rows)
    else:
        job.first_row = rows.start
        job.n_rows = <int64_t>rows.stop - job.first_row
    if job.X.unsorted:
        job.sorting = allocate(owner, sorting_bytes(&job.X))
    return 0


cdef int open_standardizer(Standardizer* s, source, const Matrix* matrix, list owner) except -1:
    s.n_columns = source.n_columns
    if s.n_columns == 0:
        return 0
    owner.append(source)
    s.columns, s.centers = longs(source.columns, s.n_columns), doubles(source.centers, s.n_columns)
    s.inverse_scales = doubles(source.inverse_scales, s.n_columns)
    s.centered, s.n_centered = longs(source.centered, 0), len(source.centered)
    if matrix.indices == NULL:
        by_column = source.by_column(matrix.n_columns)
        owner.append(by_column)
        s.by_column = doubles(by_column, 2 * matrix.n_columns)
    else:
        s.raw_values = <double*>allocate(owner, (matrix.longest + s.n_centered + LINE_FLOATS) * 8)
    return 0


cdef bint outgrows_cache(const Job* job) noexcept:
    """Beside an array of slots, a row has so much other work that some misses are hidden."""
    cdef const Index* index = &job.tables[WEIGHTS].index
    cdef double cell_size = job.tables[WEIGHTS].cell_size + job.tables[FACTORS].cell_size
    if index.kind == DENSE:
        return index.n_slots * cell_size > CACHE_BYTES
    if index.kind == SLOT_ARRAY:
        return index.n_used[0] * cell_size > 2 * CACHE_BYTES
    return index.n_used[0] * cell_size + index.n_bytes > CACHE_BYTES


cdef int open_job(Job* job, state, dict tables, X, rows, list owner) except -1:
    """Point at a state's tables or averages, and at some rows, to predict with its leading lane."""
    open_rows(job, X, rows, owner)
    open_standardizer(&job.standardizer, state.standardizer, &job.X, owner)
    open_loss(&job.loss, state, owner)
    cdef Py_ssize_t term
    for name, table in tables.items():
        term = TERMS[name]
        open_table(&job.tables[term], table, owner)
        job.form = max(job.form, job.tables[term].form)
    job.prefetches = job.tables[FACTORS].is_large = outgrows_cache(job)
    places = state.places
    owner.append(places)
    job.n_lanes, job.leader = len(places), state.leader
    job.places = longs(places, job.n_lanes * job.loss.n_outputs)
    cdef Py_ssize_t per_lane = job.tables[WEIGHTS].n_outputs // job.n_lanes
    job.first_output, job.last_output = job.leader * per_lane, (job.leader + 1) * per_lane
    job.value_limit = state.value_limit
    job.clips_steps = job.loss.clips and (
        job.standardizer.n_columns or job.X.unsorted or X.largest > job.value_limit
    )
    if job.tables[OUTPUT].cells != NULL:  # a network is no guide far from the rows that it has met
        job.clips_values, job.clips_steps = job.clips_steps, False
    allocate_scratch(job, owner)
    if job.form != COMPACT and (weights := tables["weights"]).signs is not None:
        open_bounds(job, weights, owner)
    return 0


cdef int open_bounds(Job* job, weights, list owner) except -1:
    """A compact table needs none of this: its weights are clipped, and those factors are 0."""
    cdef Bounds* bounds = <Bounds*>allocate_zeros(owner, sizeof(Bounds))
    edges, signs = weights.signs.edges, weights.signs.of_runs
    bounds.n_edges = len(edges)
    bounds.edges, bounds.signs = longs(edges, 0), longs(signs, bounds.n_edges + 1)
    cdef Py_ssize_t direction, length = padded_length(job)
    for direction, rules in enumerate(weights.bounded_rules):
        bounds.tables[direction] = job.tables[WEIGHTS]
        bounds.tables[direction].rules = floats(rules, 0)
        allocate_weights_scratch(job, &bounds.tables[direction], owner)
        bounds.rows[direction].slots = <int64_t*>allocate(owner, 2 * 8 * length)
        bounds.rows[direction].values = bounds.rows[direction].slots + length
    bounds.outputs = <double*>allocate(owner, 8 * job.tables[WEIGHTS].stride)
    job.bounds = bounds
    return 0


cdef int allocate_outputs(Job* job, Py_ssize_t n_outputs, list owner) except -1:
    """The scratch that has a number for each output of each lane."""
    cdef Py_ssize_t k, size = round_up(n_outputs, LINE_FLOATS)
    cdef double* scratch = <double*>allocate_zeros(owner, 8 * 10 * size)
    job.outputs, job.gradients, job.multipliers = scratch, scratch + size, scratch + 2 * size
    job.labels, job.margins = scratch + 3 * size, scratch + 4 * size
    job.targets, job.typical = scratch + 5 * size, scratch + 6 * size
    job.derivatives, job.losses = scratch + 7 * size, scratch + 8 * size
    job.tables[INTERCEPT].scratch = scratch + 9 * size
    for k in range(size):
        job.multipliers[k] = 1
    return 0


cdef inline Py_ssize_t padded_length(const Job* job) noexcept:
    """Of the longest row, with spare lines for loops that run past its end."""
    return round_up(longest_row(job), LINE_FLOATS) + 2 * LINE_FLOATS


cdef inline int allocate_weights_scratch(const Job* job, Table* table, list owner) except -1:
    cdef Py_ssize_t longest = longest_row(job) + 4 * LINE_FLOATS
    table.scratch = allocate(owner, max(table.stride, 5) * longest * table.real_size)
    return 0


cdef int allocate_scratch(Job* job, list owner) except -1:
    cdef Py_ssize_t size, term, longest = longest_row(job) + 4 * LINE_FLOATS
    allocate_outputs(job, job.tables[WEIGHTS].stride, owner)
    allocate_weights_scratch(job, &job.tables[WEIGHTS], owner)
    cdef Table* table = &job.tables[FACTORS]
    if table.cells != NULL:
        table.scratch = allocate(owner, FACTOR_SCRATCH * (longest + LINE_FLOATS) * table.real_size)
        size = 2 * table.stride * table.real_size
        job.factor_sums, job.factor_gradients = allocate(owner, size), allocate_zeros(owner, size)
    for term in range(FIRST_BIAS, N_TERMS):
        table = &job.tables[term]
        if table.cells != NULL:
            size = 2 * table.stride + UNIT_SCRATCH * table.n_features
            table.scratch = allocate_zeros(owner, size * table.real_size)
    return 0


cdef int open_targets(Job* job, targets, list owner) except -1:
    """`targets` are y, the sample weights and the offsets of the block."""
    y, sample_weight, offsets = targets
    job.n_targets = 1 if cnp.PyArray_NDIM(y) == 1 else cnp.PyArray_DIM(y, 1)
    if job.n_targets != 1 and job.n_targets != job.loss.n_outputs:
        raise ValueError("The targets do not match the model's outputs.")
    job.y = doubles(y, job.n_rows * job.n_targets)
    job.sample_weight = doubles(sample_weight, job.n_rows)
    job.offsets = doubles(offsets, job.n_rows * job.loss.n_outputs)
    job.aims = <Aim*>allocate_zeros(owner, job.loss.n_outputs * sizeof(Aim))
    job.first_output, job.last_output = 0, job.tables[WEIGHTS].n_outputs
    return 0


cdef int open_totals(Job* job, totals, scores) except -1:
    job.n_totals = 1 if len(totals) == 2 else job.n_lanes
    job.totals, job.scores = doubles(totals, job.n_totals + 1), doubles(scores, job.n_lanes + 1)
    return 0


cdef int open_errors(Job* job, counts, double gain) except -1:
    """`counts` are `ErrorCounts`, or None."""
    if counts is None:
        return 0
    cdef ErrorBins* bins = &job.errors
    cdef cnp.ndarray weights = counts.weights, edges = counts.edges
    bins.n_candidates, bins.n_bins, bins.gain = len(weights), len(edges) - 1, gain
    if bins.n_candidates != 1 and bins.n_candidates != job.n_lanes:
        raise ValueError("The errors do not match the model's lanes.")
    bins.units, bins.edges = doubles(counts.units, job.loss.n_outputs), doubles(edges, 2)
    bins.weights = doubles(weights, bins.n_candidates * job.loss.n_outputs * bins.n_bins)
    return 0


cdef int open_learning(Job* job, state, lesson, list owner) except -1:
    """`lesson` is a `skftrl._training.threads.Lesson`."""
    if job.form == COMPACT:
        raise ValueError("A compact model cannot learn.")
    open_targets(job, lesson.targets, owner)
    how = lesson.how
    open_totals(job, lesson.totals, how.scores)
    open_errors(job, how.errors, 1)
    multipliers = lesson.multipliers
    if multipliers is not None:
        job.n_schedules = 1 if cnp.PyArray_NDIM(multipliers) == 1 else job.n_lanes
        job.schedule = doubles(multipliers, job.n_rows * job.n_schedules)
    job.margins_out = doubles(lesson.margins, job.n_rows * job.loss.n_outputs)
    job.learns, job.follows = True, how.follows
    job.seed, job.inclusion = state.seed, state.inclusion
    job.first_step, job.first_dithered_step = state.t, state.first_dithered_step
    job.filters = job.inclusion < 1
    if how.repeated:
        job.inclusion = 0
    if job.loss.decay != 1 or job.first_step + job.n_rows > job.first_dithered_step:
        job.form = max(job.form, ROOT)
    return 0


cdef int allocate_ring(Job* job, Py_ssize_t n_rows, list owner) except -1:
    """Scratch for rows."""
    job.ring_mask = n_rows - 1
    if job.n_rows == 1 and n_rows == RING:
        n_rows = 1
    cdef Py_ssize_t i, n_arrays = 2 if job.tables[WEIGHTS].index.kind == DENSE else 3
    cdef Py_ssize_t length = padded_length(job)
    cdef Py_ssize_t size = n_rows * n_arrays * length
    cdef int64_t* scratch = <int64_t*>allocate(owner, 8 * size + n_rows * sizeof(Row))
    job.rows = <Row*>(scratch + size)
    for i in range(n_rows):
        job.rows[i].size, job.rows[i].columns, job.rows[i].values = 0, scratch, scratch + length
        job.rows[i].slots = scratch if n_arrays == 2 else scratch + 2 * length
        scratch += n_arrays * length
    return 0


@cython.final
@cython.auto_pickle(False)
cdef class Team:
    """The jobs of two threads, one of which loads the rows that the other learns."""

    def __cinit__(self, state, X, rows, lesson):
        cdef Job* job
        self.state, self.owner = state, [X, rows, lesson]
        self.seats = <Seat*>allocate_zeros(self.owner, 2 * sizeof(Seat))
        for rank in (LEARNER, LOADER):
            self.seats[rank].alarm = PyThread_allocate_lock()
            if self.seats[rank].alarm == NULL:
                raise MemoryError
            PyThread_acquire_lock(self.seats[rank].alarm, WAIT_LOCK)
            job = self.jobs[rank] = <Job*>allocate(self.owner, sizeof(Job) + LINE)
            open_job(job, state, state.tables, X, rows, self.owner)
            open_learning(job, state, lesson, self.owner)
            job.seats = self.seats
        cdef Job* learner = self.jobs[LEARNER]
        cdef Job* loader = self.jobs[LOADER]
        allocate_ring(learner, 4 * CHUNK, self.owner)
        loader.rows, loader.ring_mask, learner.loader = learner.rows, learner.ring_mask, loader
        loader.prefetches = False  # it has no use for the cells

    def __dealloc__(self):
        for rank in (LEARNER, LOADER):
            if self.seats != NULL and self.seats[rank].alarm != NULL:
                PyThread_free_lock(self.seats[rank].alarm)

    def release(self):
        """Let the loader return, whether or not the learner has run."""
        leave(self.seats, LEARNER)
