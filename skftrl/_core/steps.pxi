# The steps of a row, compiled once for each form of the arithmetic, and chosen as the loop runs.
#
# Each term's step is a function of its own, in which the compiler has registers to spare. The
# default sizes are passed as constants, which lets their loops unroll.

from .codes cimport FACTORS, HIDDEN, OUTPUT, WEIGHTS
from .errors cimport count_errors
from .gradients cimport compute_gradients, dither_at, load_multipliers, report_margins
from .context cimport N_DIRECTIONS, LoopContext
from .memory cimport real
from .rows cimport Row, Span, read_row
from .slots cimport admit_features, find_slots, pad_row
from .standardize cimport read_standardized
from .table cimport Table
from .terms.bounded cimport forward_bounded, take_out_bounded
from .terms.model cimport (
    clip_values,
    forget,
    forward_linear,
    forward_sums,
    update_linear,
    update_sums,
    update_weights,
)
from .terms.network cimport forward_network, update_network
from .update cimport COMPACT, PLAIN, POWER, ROOT


cdef enum:
    USUAL_FACTORS = 16  # of a factorization machine
    NEURAL_FACTORS = 32
    NEURAL_HIDDEN = 64

# What a loop is compiled for. The two commonest models, which have one output and the PLAIN form,
# and neither bound a weight nor count errors, have their steps inlined in a loop of their own.
cdef enum:
    ANY_MODEL, PLAIN_LINEAR, PLAIN_MACHINE


cdef void load_any_row(LoopContext* ctx, Span span, Row* row, real* x) noexcept nogil:
    if ctx.standardizer.n_columns:
        row.size = read_standardized(&ctx.standardizer, &ctx.X, span, row.columns, x, ctx.sorting)
    else:
        row.size = read_row(&ctx.X, span, row.columns, x, ctx.sorting, ctx.X.unsorted)
    if ctx.clips_values:
        clip_values(ctx, x, row.size)
    pad_row(row, x)


cdef inline void load_row(LoopContext* ctx, Span span, Row* row, real* x) noexcept nogil:
    if ctx.standardizer.n_columns or ctx.X.unsorted or ctx.clips_values:
        load_any_row(ctx, span, row, x)
    else:
        row.size = read_row(&ctx.X, span, row.columns, x, NULL, False)
        pad_row(row, x)


cdef bint find_row_slots(LoopContext* ctx, Py_ssize_t i, Row* row) noexcept nogil:
    return find_slots(ctx, i, row)


cdef void admit_any_features(LoopContext* ctx, Py_ssize_t i, Row* row, real* x) noexcept nogil:
    admit_features(ctx, i, row, x)


cdef inline void forward_linear_as(
    LoopContext* ctx, const Row* row, real* x, bint single
) noexcept nogil:
    if ctx.form == COMPACT:
        forward_linear(ctx, row, x, single, COMPACT, False)
    elif ctx.form == PLAIN:
        forward_linear(ctx, row, x, single, PLAIN, True)
    elif ctx.form == ROOT:
        forward_linear(ctx, row, x, single, ROOT, True)
    else:
        forward_linear(ctx, row, x, single, POWER, True)


cdef inline void update_linear_as(
    LoopContext* ctx, const Row* row, const real* x, real dither, bint single
) noexcept nogil:
    if ctx.form == PLAIN:
        update_linear(ctx, row, x, <real>0, single, PLAIN)
    elif ctx.form == ROOT:
        update_linear(ctx, row, x, dither, single, ROOT)
    else:
        update_linear(ctx, row, x, dither, single, POWER)


cdef void forward_one_output(LoopContext* ctx, const Row* row, real* x) noexcept nogil:
    forward_linear_as(ctx, row, x, True)


cdef void forward_outputs(LoopContext* ctx, const Row* row, real* x) noexcept nogil:
    forward_linear_as(ctx, row, x, False)


cdef void update_one_output(
    LoopContext* ctx, const Row* row, const real* x, real dither
) noexcept nogil:
    update_linear_as(ctx, row, x, dither, True)


cdef void update_outputs(
    LoopContext* ctx, const Row* row, const real* x, real dither
) noexcept nogil:
    update_linear_as(ctx, row, x, dither, False)


cdef void forward_any_bounded(LoopContext* ctx, real* x) noexcept nogil:
    """`x` only says of which type the numbers are."""
    cdef Py_ssize_t direction
    cdef Table* table
    cdef const Row* row
    for direction in range(N_DIRECTIONS):
        table, row = &ctx.bounds.tables[direction], &ctx.bounds.rows[direction]
        if row.size and ctx.form == POWER:
            forward_bounded(ctx, table, row, <const real*>row.values, POWER)
        elif row.size:
            forward_bounded(ctx, table, row, <const real*>row.values, ROOT)


cdef void update_any_bounded(LoopContext* ctx, real dither) noexcept nogil:
    cdef Py_ssize_t direction
    cdef Table* table
    cdef const Row* row
    cdef bint single = ctx.tables[WEIGHTS].stride == 1
    for direction in range(N_DIRECTIONS):
        table, row = &ctx.bounds.tables[direction], &ctx.bounds.rows[direction]
        if row.size and ctx.form == POWER:
            update_weights(ctx, table, row, <const real*>row.values, dither, single, POWER)
        elif row.size:
            update_weights(ctx, table, row, <const real*>row.values, dither, single, ROOT)


cdef double clip_any_bounded(LoopContext* ctx, real* x) noexcept nogil:
    cdef Row* rows = ctx.bounds.rows
    cdef Py_ssize_t direction
    cdef double excess = 0
    for direction in range(N_DIRECTIONS):
        excess += clip_values(ctx, <real*>rows[direction].values, rows[direction].size)
    return excess


cdef void take_out_any_bounded(LoopContext* ctx, Row* row, real* x) noexcept nogil:
    take_out_bounded(ctx.bounds, row, x)


cdef void forward_any_sums(LoopContext* ctx, const Row* row, real* x) noexcept nogil:
    cdef Py_ssize_t stride = ctx.tables[FACTORS].stride
    cdef bint has_network = ctx.tables[OUTPUT].cells != NULL
    if ctx.form == PLAIN and stride == USUAL_FACTORS:
        forward_sums(ctx, row, x, USUAL_FACTORS, has_network, PLAIN)
    elif ctx.form == PLAIN and stride == NEURAL_FACTORS:
        forward_sums(ctx, row, x, NEURAL_FACTORS, has_network, PLAIN)
    elif ctx.form == PLAIN:
        forward_sums(ctx, row, x, stride, has_network, PLAIN)
    elif ctx.form == COMPACT and stride == NEURAL_FACTORS:
        forward_sums(ctx, row, x, NEURAL_FACTORS, has_network, COMPACT)
    elif ctx.form == COMPACT:
        forward_sums(ctx, row, x, stride, has_network, COMPACT)
    else:
        forward_sums(ctx, row, x, stride, has_network, POWER)


cdef void update_any_sums(
    LoopContext* ctx, const Row* row, const real* x, real dither
) noexcept nogil:
    cdef Py_ssize_t stride = ctx.tables[FACTORS].stride
    cdef bint has_network = ctx.tables[OUTPUT].cells != NULL
    if ctx.form == PLAIN and has_network and stride == NEURAL_FACTORS:
        update_sums(ctx, row, x, <real>0, NEURAL_FACTORS, True, PLAIN)
    elif ctx.form == PLAIN and has_network:
        update_sums(ctx, row, x, <real>0, stride, True, PLAIN)
    elif ctx.form == PLAIN:
        update_sums(ctx, row, x, <real>0, stride, False, PLAIN)
    elif has_network:
        update_sums(ctx, row, x, dither, stride, True, POWER)
    else:
        update_sums(ctx, row, x, dither, stride, False, POWER)


cdef void forward_any_network(LoopContext* ctx, real* sums) noexcept nogil:
    cdef Py_ssize_t n_factors = ctx.tables[FACTORS].n_outputs
    cdef Py_ssize_t n_hidden = ctx.tables[HIDDEN].n_features
    if ctx.form == PLAIN and n_factors == NEURAL_FACTORS and n_hidden == NEURAL_HIDDEN:
        forward_network(ctx.tables, sums, ctx.outputs, NEURAL_FACTORS, NEURAL_HIDDEN, PLAIN)
    elif ctx.form == PLAIN:
        forward_network(ctx.tables, sums, ctx.outputs, n_factors, n_hidden, PLAIN)
    elif ctx.form == COMPACT and n_factors == NEURAL_FACTORS and n_hidden == NEURAL_HIDDEN:
        forward_network(ctx.tables, sums, ctx.outputs, NEURAL_FACTORS, NEURAL_HIDDEN, COMPACT)
    elif ctx.form == COMPACT:
        forward_network(ctx.tables, sums, ctx.outputs, n_factors, n_hidden, COMPACT)
    else:
        forward_network(ctx.tables, sums, ctx.outputs, n_factors, n_hidden, POWER)


cdef void update_any_network(LoopContext* ctx, real dither) noexcept nogil:
    cdef Py_ssize_t n_factors = ctx.tables[FACTORS].n_outputs
    cdef Py_ssize_t n_hidden = ctx.tables[HIDDEN].n_features
    if ctx.form == PLAIN and n_factors == NEURAL_FACTORS and n_hidden == NEURAL_HIDDEN:
        update_network(ctx, <real>0, NEURAL_FACTORS, NEURAL_HIDDEN, PLAIN)
    elif ctx.form == PLAIN:
        update_network(ctx, <real>0, n_factors, n_hidden, PLAIN)
    else:
        update_network(ctx, dither, n_factors, n_hidden, POWER)


cdef void compute_any_gradients(LoopContext* ctx, Py_ssize_t i) noexcept nogil:
    if ctx.last_output == 1:
        compute_gradients(ctx, i, True)
    else:
        compute_gradients(ctx, i, False)
    if ctx.errors.weights != NULL:
        count_errors(ctx, i)


cdef inline void forward_any_model(LoopContext* ctx, Row* row, real* x) noexcept nogil:
    if ctx.bounds != NULL:
        take_out_any_bounded(ctx, row, x)
    if ctx.tables[WEIGHTS].stride == 1:
        forward_one_output(ctx, row, x)
    else:
        forward_outputs(ctx, row, x)
    if ctx.bounds != NULL:
        forward_any_bounded(ctx, x)
    if ctx.tables[FACTORS].cells != NULL:
        forward_any_sums(ctx, row, x)
    if ctx.tables[OUTPUT].cells != NULL:
        forward_any_network(ctx, <real*>ctx.factor_sums)


cdef inline void update_any_model(
    LoopContext* ctx, const Row* row, const real* x, real dither
) noexcept nogil:
    if ctx.tables[WEIGHTS].stride == 1:
        update_one_output(ctx, row, x, dither)
    else:
        update_outputs(ctx, row, x, dither)
    if ctx.bounds != NULL:
        update_any_bounded(ctx, dither)
    if ctx.tables[OUTPUT].cells != NULL:
        update_any_network(ctx, dither)
    if ctx.tables[FACTORS].cells != NULL:
        update_any_sums(ctx, row, x, dither)
    if ctx.loss.decay != 1:
        forget(ctx)


cdef inline void forward_row(
    LoopContext* ctx, Py_ssize_t i, Row* row, real* x, int model
) noexcept nogil:
    """From a row to its margins and, if it has a target, its gradients."""
    if model == ANY_MODEL:
        forward_any_model(ctx, row, x)
    else:
        forward_linear(ctx, row, x, True, PLAIN, True)
        if model == PLAIN_MACHINE:
            forward_sums(ctx, row, x, USUAL_FACTORS, False, PLAIN)
    if ctx.margins_out != NULL:
        report_margins(ctx, i, model != ANY_MODEL)
    if model == ANY_MODEL and ctx.y == NULL:
        return
    if ctx.clips_steps:  # errors come from the true values, and steps from clipped ones
        ctx.excess = clip_values(ctx, x, row.size)
        if model == ANY_MODEL and ctx.bounds != NULL:
            ctx.excess += clip_any_bounded(ctx, x)
    if model == ANY_MODEL:
        compute_any_gradients(ctx, i)
    else:
        compute_gradients(ctx, i, True)


cdef inline void update_row(
    LoopContext* ctx, Py_ssize_t i, const Row* row, const real* x, int model
) noexcept nogil:
    if ctx.schedule != NULL:
        load_multipliers(ctx, i, model != ANY_MODEL)
    if model == ANY_MODEL:
        update_any_model(ctx, row, x, <real>dither_at(ctx, i))
    else:
        update_linear(ctx, row, x, <real>0, True, PLAIN)
        if model == PLAIN_MACHINE:
            update_sums(ctx, row, x, <real>0, USUAL_FACTORS, False, PLAIN)
