# The loop: predict a row, compute its loss, learn from it, and go on to the next.

from libc.stdint cimport int64_t

from .atomics cimport load_relaxed, store_relaxed
from .barrier cimport LEARNER, LOADER, has_left, leave, wait
from .codes cimport DENSE, FACTORS, FINISHED, FULL, N_TERMS, NEW_SCALE, OUTPUT, WEIGHTS
from .gradients cimport report_margins
from .index cimport prefetch_index
from .context cimport CHUNK, LoopContext
from .memory cimport LINE, prefetch, prefetch_bytes, prefetch_to_write, real
from .rows cimport Row
from .slots cimport is_slow, locate_row, prefetch_index_next
from .table cimport Table, prefetch_next, params_of
from .terms.factors cimport prefetch_factors_next
from .terms.model cimport forward_linear
from .terms.vectors cimport clip_vectors
from .update cimport COMPACT, FIRST_ROOT, PLAIN

cdef extern from "<fenv.h>" nogil:
    const int FE_OVERFLOW
    int feclearexcept(int flags)
    int fetestexcept(int flags)


# Memory is slow, so a row is loaded, and its slots are found, this many rows before its turn.
cdef enum:
    LOAD_AHEAD = 7
    SLOTS_AHEAD = 4


cdef inline Row* row_at(const LoopContext* ctx, Py_ssize_t i) noexcept nogil:
    return &ctx.rows[i & ctx.ring_mask]


cdef inline void prefetch_cells_next(
    LoopContext* ctx, Row* row, real* cells, bint plain, bint has_weights
) noexcept nogil:
    """`has_weights` says that a look-up has already asked for those."""
    if ctx.X.indices == NULL:
        return
    if ctx.prefetches and not has_weights:
        prefetch_next(&ctx.tables[WEIGHTS], cells, row.slots, row.size)
    if not plain and ctx.tables[FACTORS].cells != NULL:
        prefetch_factors_next(&ctx.tables[FACTORS], row.slots, row.size)


cdef inline void fetch_rows(LoopContext* ctx, Py_ssize_t i, real* cells, bint plain) noexcept nogil:
    """Bring each row after row i one stage nearer. The block ends at one that cannot be learned."""
    cdef Table* weights = &ctx.tables[WEIGHTS]
    cdef bint linear = plain or (weights.stride == 1 and ctx.tables[FACTORS].cells == NULL)
    cdef bint has_index = weights.index.kind != DENSE
    cdef Py_ssize_t coming = i + LOAD_AHEAD
    cdef Row* row = row_at(ctx, coming)
    if coming < ctx.n_rows:
        load_row(ctx, locate_row(ctx, coming), row, <real*>row.values)
        if linear and has_index and ctx.prefetches:
            prefetch_index_next(weights, row, cells)
        elif has_index and ctx.prefetches:
            prefetch_index(&ctx.tables[WEIGHTS].index, row.columns, row.size)
    coming = i + SLOTS_AHEAD
    row = row_at(ctx, coming)
    if 0 <= coming < ctx.n_rows:
        if has_index and not find_row_slots(ctx, coming, row):
            ctx.n_rows, ctx.outcome = coming, FULL
        else:
            prefetch_cells_next(ctx, row, cells, plain, is_slow(weights.index.kind))


# With a second thread, that one loads the rows and finds their slots, a chunk ahead of the first.

cdef void load_for_learner(LoopContext* ctx, real* cells) noexcept nogil:
    cdef Py_ssize_t i
    cdef Row* row
    for i in range(-SLOTS_AHEAD, ctx.n_rows):
        if i + SLOTS_AHEAD < ctx.n_rows:
            row = row_at(ctx, i + SLOTS_AHEAD + 3)  # the learner's core has its lines
            prefetch_to_write(row.slots, 8 * min(ctx.X.longest, 64) + LINE)
            prefetch_to_write(row.values, sizeof(real) * min(ctx.X.longest, 64) + LINE)
            row = row_at(ctx, i + SLOTS_AHEAD)
            load_row(ctx, locate_row(ctx, i + SLOTS_AHEAD), row, <real*>row.values)
            prefetch_index(&ctx.tables[WEIGHTS].index, row.columns, row.size)
        if i >= 0 and not find_row_slots(ctx, i, row_at(ctx, i)):
            store_relaxed(&ctx.n_rows, i)
            break
        if i >= 0 and (i + 1) % CHUNK == 0:
            wait(ctx.barrier, LOADER)
            if has_left(ctx.barrier, LEARNER):
                break
    leave(ctx.barrier, LOADER)


cdef inline void receive_rows(
    LoopContext* ctx, Py_ssize_t i, real* cells, bint plain
) noexcept nogil:
    """`fetch_rows`, when another thread has done most of it."""
    cdef Py_ssize_t coming = i + LOAD_AHEAD, n_loaded
    cdef Row* row = row_at(ctx, coming)
    if coming % CHUNK == 0 and coming < ctx.n_rows:
        wait(ctx.barrier, LEARNER)
        n_loaded = load_relaxed(&ctx.loader.n_rows)
        if n_loaded < ctx.n_rows:
            ctx.n_rows, ctx.outcome = n_loaded, FULL
    if coming < ctx.n_rows:
        prefetch(row + 2)
        prefetch_bytes(row.slots, 8 * row.size + LINE)
        prefetch_bytes(row.values, sizeof(real) * row.size + LINE)
    if 0 <= i + SLOTS_AHEAD < ctx.n_rows:
        prefetch_cells_next(ctx, row_at(ctx, i + SLOTS_AHEAD), cells, plain, False)


cdef inline void learn_rows(LoopContext* ctx, real* cells, int model) noexcept nogil:
    """The main loop. A context that does not learn only predicts, or adds up its losses."""
    cdef Py_ssize_t i = -LOAD_AHEAD
    cdef bint plain = model == PLAIN_LINEAR
    cdef bint admits = ctx.learns and (ctx.filters or ctx.tables[WEIGHTS].init_quantiles != NULL)
    cdef Row* row
    cdef real* x = NULL
    while i < ctx.n_rows:  # which fetching may lower
        row = row_at(ctx, i)
        if i >= 0:
            x = <real*>row.values
            if admits:
                admit_any_features(ctx, i, row, x)
            forward_row(ctx, i, row, x, model)
            if ctx.outcome == NEW_SCALE:  # before fetching can find another reason to stop
                ctx.n_rows = i + 1
        # The update has to wait for the loss, so this is done meanwhile.
        if ctx.loader == NULL:
            fetch_rows(ctx, i, cells, plain)
        else:
            receive_rows(ctx, i, cells, plain)
        if i >= 0 and (model != ANY_MODEL or ctx.learns):
            update_row(ctx, i, row, x, model)
        i += 1


cdef inline void predict_rows(LoopContext* ctx, real* cells, int form) noexcept nogil:
    """The loop for predictions of a linear model with one output."""
    cdef Py_ssize_t i
    cdef Row* row
    for i in range(-LOAD_AHEAD, ctx.n_rows):
        fetch_rows(ctx, i, cells, True)
        if i >= 0:
            row = row_at(ctx, i)
            forward_linear(ctx, row, <real*>row.values, True, form, False)
            report_margins(ctx, i, True)


# Each case is a function of its own, where the compiler has more registers to spare.

cdef void learn_plain(LoopContext* ctx, real* cells) noexcept nogil:
    learn_rows(ctx, cells, PLAIN_LINEAR)


cdef void learn_plain_machine(LoopContext* ctx, real* cells) noexcept nogil:
    learn_rows(ctx, cells, PLAIN_MACHINE)


cdef void learn_any(LoopContext* ctx, real* cells) noexcept nogil:
    learn_rows(ctx, cells, ANY_MODEL)


cdef void predict_plain(LoopContext* ctx, real* cells) noexcept nogil:
    predict_rows(ctx, cells, PLAIN)


cdef void predict_compact(LoopContext* ctx, real* cells) noexcept nogil:
    predict_rows(ctx, cells, COMPACT)


cdef inline bint has_no_extras(const LoopContext* ctx) noexcept nogil:
    return ctx.bounds == NULL and ctx.errors.weights == NULL


cdef void learn_vectors(LoopContext* ctx, real* cells) noexcept nogil:
    """Learn with factors. Nothing infinite may be stored, but clipping each step costs up to 6%.

    So the processor is asked afterwards whether anything overflowed, which only divergence does.
    """
    cdef Py_ssize_t term
    cdef bint is_machine = (
        ctx.tables[FACTORS].stride == USUAL_FACTORS and ctx.tables[OUTPUT].cells == NULL
    )
    feclearexcept(FE_OVERFLOW)
    if is_machine and ctx.form == PLAIN and has_no_extras(ctx):
        learn_plain_machine(ctx, cells)
    else:
        learn_any(ctx, cells)
    if fetestexcept(FE_OVERFLOW):
        for term in range(N_TERMS):
            if ctx.tables[term].is_vector:
                clip_vectors(&ctx.tables[term], <real*>ctx.tables[term].cells)


cdef void run_rows(LoopContext* ctx, real* cells) noexcept nogil:
    cdef bint linear = ctx.tables[WEIGHTS].stride == 1 and ctx.tables[FACTORS].cells == NULL
    linear &= has_no_extras(ctx)
    ctx.outcome = FINISHED
    if linear and ctx.form == PLAIN and ctx.learns:
        learn_plain(ctx, cells)
    elif ctx.tables[FACTORS].cells != NULL and ctx.learns:
        learn_vectors(ctx, cells)
    elif linear and ctx.form == PLAIN and ctx.y == NULL:
        predict_plain(ctx, cells)
    elif linear and ctx.form == COMPACT and ctx.y == NULL:
        predict_compact(ctx, cells)
    else:
        learn_any(ctx, cells)


cdef void add_variances(
    LoopContext* ctx, real* cells, double* results, const double* gains, const double* priors
) noexcept nogil:
    cdef const Table* table = &ctx.tables[WEIGHTS]
    cdef Py_ssize_t i, j, k, position, n_outputs = ctx.loss.n_outputs
    cdef double x, root, n
    cdef Row* row = ctx.rows
    for i in range(ctx.n_rows):
        load_any_row(ctx, locate_row(ctx, i), row, <real*>row.values)
        find_row_slots(ctx, i, row)
        for j in range(row.size):
            x = (<const real*>row.values)[j]
            for k in range(n_outputs):
                position = ctx.output_index[ctx.best_replica * n_outputs + k]
                root = cells[row.slots[j] * table.cell_length + table.stride + position]
                root *= table.scale[0]
                n = root * (root + 2 * params_of(<const real*>table.params, position)[FIRST_ROOT])
                results[i * n_outputs + k] += x * x / (n * gains[k] + priors[k])
