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
    OutputScaler,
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
    """Point at a table's cells and, unless it is compact, its parameters and initial weights."""
    open_storage(table, source, owner)
    if table.roots == NULL:
        return 0
    table.form, params = source.params_for_core
    table.params, table.scale = floats(params, 0), doubles(source.scale, 1)
    if table.scale[0] != 1:
        table.form = max(table.form, ROOT)
    cdef cnp.ndarray quantiles = source.init_quantiles
    if quantiles is not None:
        table.init_quantiles, table.n_intervals = doubles(quantiles, 2), quantiles.shape[1]
        table.outputs_per_replica, table.seed = table.n_outputs // quantiles.shape[0], source.seed
        if table.is_vector:
            table.init_midpoints = <float*>address(
                source.init_midpoints, cnp.NPY_FLOAT32, 4 * table.n_intervals
            )
    return 0


cdef int open_loss(Loss* loss, state, list owner) except -1:
    """Point at a state's `TargetScaler`."""
    scalers = state.target_scaler
    owner.append(scalers)
    cdef cnp.ndarray array = scalers.array
    loss.n_outputs = len(array)
    loss.scalers = <OutputScaler*>records(array, loss.n_outputs * sizeof(OutputScaler))
    loss.kind, loss.parameter, loss.has_center, loss.has_scale, loss.clips, loss.prior = (
        scalers.for_core
    )
    if loss.kind == QUANTILE:
        loss.quantiles = doubles(scalers.quantiles, loss.n_outputs)
    loss.decay, loss.window = state.decay, make_window(WINDOW, 0)
    return 0


cdef int open_rows(LoopContext* ctx, X, rows, list owner) except -1:
    """Begin a context for a range, a slice or an array of row numbers."""
    memset(ctx, 0, sizeof(LoopContext))
    open_matrix(&ctx.X, X)
    cdef int findings = X.findings
    ctx.X.unsorted, ctx.X.has_zeros = findings & UNSORTED, findings & HAS_ZEROS
    ctx.X.longest = X.longest
    if cnp.PyArray_Check(rows):
        rows = cnp.PyArray_FROM_OTF(rows, cnp.NPY_INT64, cnp.NPY_ARRAY_CARRAY_RO)
        owner.append(rows)
        ctx.row_numbers, ctx.n_rows = longs(rows, 0), len(rows)
    else:
        ctx.first_row = rows.start
        ctx.n_rows = <int64_t>rows.stop - ctx.first_row
    if ctx.X.unsorted:
        ctx.sorting = allocate(owner, sorting_bytes(&ctx.X))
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


cdef bint outgrows_cache(const LoopContext* ctx) noexcept:
    """Whether the cells in use are too many for the cache, so that prefetching pays."""
    cdef const Index* index = &ctx.tables[WEIGHTS].index
    cdef double cell_size = ctx.tables[WEIGHTS].cell_size + ctx.tables[FACTORS].cell_size
    if index.kind == DENSE:
        return index.n_slots * cell_size > CACHE_BYTES
    if index.kind == SLOT_ARRAY:
        return index.n_used[0] * cell_size > 2 * CACHE_BYTES
    return index.n_used[0] * cell_size + index.n_bytes > CACHE_BYTES


cdef int open_context(LoopContext* ctx, state, dict tables, X, rows, list owner) except -1:
    """Point at a state's tables or averages, and at some rows, to predict with its best replica."""
    open_rows(ctx, X, rows, owner)
    open_standardizer(&ctx.standardizer, state.standardizer, &ctx.X, owner)
    open_loss(&ctx.loss, state, owner)
    cdef Py_ssize_t term
    for name, table in tables.items():
        term = TERMS[name]
        open_table(&ctx.tables[term], table, owner)
        ctx.form = max(ctx.form, ctx.tables[term].form)
    ctx.prefetches = ctx.tables[FACTORS].is_large = outgrows_cache(ctx)
    output_index = state.output_index
    owner.append(output_index)
    ctx.n_replicas, ctx.best_replica = len(output_index), state.best_replica
    ctx.output_index = longs(output_index, ctx.n_replicas * ctx.loss.n_outputs)
    cdef Py_ssize_t per_replica = ctx.tables[WEIGHTS].n_outputs // ctx.n_replicas
    ctx.first_output = ctx.best_replica * per_replica
    ctx.last_output = ctx.first_output + per_replica
    ctx.value_limit = state.value_limit
    ctx.clips_steps = ctx.loss.clips and (
        ctx.standardizer.n_columns or ctx.X.unsorted or X.largest > ctx.value_limit
    )
    if ctx.tables[OUTPUT].cells != NULL:  # a network is no guide far from the rows that it has met
        ctx.clips_values, ctx.clips_steps = ctx.clips_steps, False
    allocate_scratch(ctx, owner)
    if ctx.form != COMPACT and (weights := tables["weights"]).signs is not None:
        open_bounds(ctx, weights, owner)
    return 0


cdef int open_bounds(LoopContext* ctx, weights, list owner) except -1:
    """Set up the bounds of `monotonic_cst`. A compact table needs none, as it has been clipped."""
    cdef SignBounds* bounds = <SignBounds*>allocate_zeros(owner, sizeof(SignBounds))
    edges, signs = weights.signs.edges, weights.signs.of_runs
    bounds.n_edges = len(edges)
    bounds.edges, bounds.signs = longs(edges, 0), longs(signs, bounds.n_edges + 1)
    cdef Py_ssize_t direction, length = padded_length(ctx)
    for direction, params in enumerate(weights.bounded_params):
        bounds.tables[direction] = ctx.tables[WEIGHTS]
        bounds.tables[direction].params = floats(params, 0)
        allocate_weights_scratch(ctx, &bounds.tables[direction], owner)
        bounds.rows[direction].slots = <int64_t*>allocate(owner, 2 * 8 * length)
        bounds.rows[direction].values = bounds.rows[direction].slots + length
    bounds.outputs = <double*>allocate(owner, 8 * ctx.tables[WEIGHTS].stride)
    ctx.bounds = bounds
    return 0


cdef int allocate_outputs(LoopContext* ctx, Py_ssize_t n_outputs, list owner) except -1:
    """The scratch that has a number for each output of each replica."""
    cdef Py_ssize_t k, size = round_up(n_outputs, LINE_FLOATS)
    cdef double* scratch = <double*>allocate_zeros(owner, 8 * 10 * size)
    ctx.outputs, ctx.gradients, ctx.multipliers = scratch, scratch + size, scratch + 2 * size
    ctx.labels, ctx.margins = scratch + 3 * size, scratch + 4 * size
    ctx.targets, ctx.typical = scratch + 5 * size, scratch + 6 * size
    ctx.derivatives, ctx.losses = scratch + 7 * size, scratch + 8 * size
    ctx.tables[INTERCEPT].scratch = scratch + 9 * size
    for k in range(size):
        ctx.multipliers[k] = 1
    return 0


cdef inline Py_ssize_t padded_length(const LoopContext* ctx) noexcept:
    """Return the length of the longest row, plus spare lines for loops that run past its end."""
    return round_up(longest_row(ctx), LINE_FLOATS) + 2 * LINE_FLOATS


cdef inline int allocate_weights_scratch(
    const LoopContext* ctx, Table* table, list owner
) except -1:
    cdef Py_ssize_t longest = longest_row(ctx) + 4 * LINE_FLOATS
    table.scratch = allocate(owner, max(table.stride, 5) * longest * table.real_size)
    return 0


cdef int allocate_scratch(LoopContext* ctx, list owner) except -1:
    cdef Py_ssize_t size, term, longest = longest_row(ctx) + 4 * LINE_FLOATS
    allocate_outputs(ctx, ctx.tables[WEIGHTS].stride, owner)
    allocate_weights_scratch(ctx, &ctx.tables[WEIGHTS], owner)
    cdef Table* table = &ctx.tables[FACTORS]
    if table.cells != NULL:
        table.scratch = allocate(owner, FACTOR_SCRATCH * (longest + LINE_FLOATS) * table.real_size)
        size = 2 * table.stride * table.real_size
        ctx.factor_sums, ctx.factor_gradients = allocate(owner, size), allocate_zeros(owner, size)
    for term in range(FIRST_BIAS, N_TERMS):
        table = &ctx.tables[term]
        if table.cells != NULL:
            size = 2 * table.stride + UNIT_SCRATCH * table.n_features
            table.scratch = allocate_zeros(owner, size * table.real_size)
    return 0


cdef int open_targets(LoopContext* ctx, targets, list owner) except -1:
    """`targets` are y, the sample weights and the offsets of the block."""
    y, sample_weight, offsets = targets
    ctx.n_targets = 1 if cnp.PyArray_NDIM(y) == 1 else cnp.PyArray_DIM(y, 1)
    if ctx.n_targets != 1 and ctx.n_targets != ctx.loss.n_outputs:
        raise ValueError("The targets do not match the model's outputs.")
    ctx.y = doubles(y, ctx.n_rows * ctx.n_targets)
    ctx.sample_weight = doubles(sample_weight, ctx.n_rows)
    ctx.offsets = doubles(offsets, ctx.n_rows * ctx.loss.n_outputs)
    ctx.scaled = <ScaledTarget*>allocate_zeros(owner, ctx.loss.n_outputs * sizeof(ScaledTarget))
    ctx.first_output, ctx.last_output = 0, ctx.tables[WEIGHTS].n_outputs
    return 0


cdef int open_totals(LoopContext* ctx, totals, scores) except -1:
    ctx.n_totals = 1 if len(totals) == 2 else ctx.n_replicas
    ctx.totals, ctx.scores = doubles(totals, ctx.n_totals + 1), doubles(scores, ctx.n_replicas + 1)
    return 0


cdef int open_errors(LoopContext* ctx, counts, double gain) except -1:
    """`counts` are `ErrorCounts`, or None."""
    if counts is None:
        return 0
    cdef ErrorBins* bins = &ctx.errors
    cdef cnp.ndarray weights = counts.weights, edges = counts.edges
    bins.n_candidates, bins.n_bins, bins.gain = len(weights), len(edges) - 1, gain
    if bins.n_candidates != 1 and bins.n_candidates != ctx.n_replicas:
        raise ValueError("The errors do not match the model's replicas.")
    bins.scales, bins.edges = doubles(counts.scales, ctx.loss.n_outputs), doubles(edges, 2)
    bins.weights = doubles(weights, bins.n_candidates * ctx.loss.n_outputs * bins.n_bins)
    return 0


cdef int open_learning(LoopContext* ctx, state, args, list owner) except -1:
    """`args` is a `skftrl._training.blocks.LoopArgs`."""
    if ctx.form == COMPACT:
        raise ValueError("A compact model cannot learn.")
    open_targets(ctx, args.targets, owner)
    options = args.options
    open_totals(ctx, args.totals, options.scores)
    open_errors(ctx, options.errors, 1)
    multipliers = args.multipliers
    if multipliers is not None:
        ctx.n_schedules = 1 if cnp.PyArray_NDIM(multipliers) == 1 else ctx.n_replicas
        ctx.schedule = doubles(multipliers, ctx.n_rows * ctx.n_schedules)
    ctx.margins_out = doubles(args.margins, ctx.n_rows * ctx.loss.n_outputs)
    ctx.learns, ctx.updates_scaler = True, options.updates_scaler
    ctx.seed, ctx.inclusion = state.seed, state.inclusion
    ctx.first_step, ctx.first_dithered_step = state.t, state.first_dithered_step
    ctx.filters = ctx.inclusion < 1
    if options.repeated:
        ctx.inclusion = 0
    if ctx.loss.decay != 1 or ctx.first_step + ctx.n_rows > ctx.first_dithered_step:
        ctx.form = max(ctx.form, ROOT)
    return 0


cdef int allocate_ring(LoopContext* ctx, Py_ssize_t n_rows, list owner) except -1:
    """Scratch for rows."""
    ctx.ring_mask = n_rows - 1
    if ctx.n_rows == 1 and n_rows == RING:
        n_rows = 1
    cdef Py_ssize_t i, n_arrays = 2 if ctx.tables[WEIGHTS].index.kind == DENSE else 3
    cdef Py_ssize_t length = padded_length(ctx)
    cdef Py_ssize_t size = n_rows * n_arrays * length
    cdef int64_t* scratch = <int64_t*>allocate(owner, 8 * size + n_rows * sizeof(Row))
    ctx.rows = <Row*>(scratch + size)
    for i in range(n_rows):
        ctx.rows[i].size, ctx.rows[i].columns, ctx.rows[i].values = 0, scratch, scratch + length
        ctx.rows[i].slots = scratch if n_arrays == 2 else scratch + 2 * length
        scratch += n_arrays * length
    return 0


@cython.final
@cython.auto_pickle(False)
cdef class ThreadGroup:
    """The contexts of two threads, one of which loads the rows that the other learns."""

    def __cinit__(self, state, X, rows, args):
        cdef LoopContext* ctx
        self.state, self.owner = state, [X, rows, args]
        self.barrier = <BarrierSlot*>allocate_zeros(self.owner, 2 * sizeof(BarrierSlot))
        for rank in (LEARNER, LOADER):
            self.barrier[rank].alarm = PyThread_allocate_lock()
            if self.barrier[rank].alarm == NULL:
                raise MemoryError
            PyThread_acquire_lock(self.barrier[rank].alarm, WAIT_LOCK)
            ctx = <LoopContext*>allocate(self.owner, sizeof(LoopContext) + LINE)
            self.contexts[rank] = ctx
            open_context(ctx, state, state.tables, X, rows, self.owner)
            open_learning(ctx, state, args, self.owner)
            ctx.barrier = self.barrier
        cdef LoopContext* learner = self.contexts[LEARNER]
        cdef LoopContext* loader = self.contexts[LOADER]
        allocate_ring(learner, 4 * CHUNK, self.owner)
        loader.rows, loader.ring_mask, learner.loader = learner.rows, learner.ring_mask, loader
        loader.prefetches = False  # it has no use for the cells

    def __dealloc__(self):
        for rank in (LEARNER, LOADER):
            if self.barrier != NULL and self.barrier[rank].alarm != NULL:
                PyThread_free_lock(self.barrier[rank].alarm)

    def release(self):
        """Let the loader return, whether or not the learner has run."""
        leave(self.barrier, LEARNER)
