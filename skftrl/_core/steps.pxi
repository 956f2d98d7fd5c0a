# The steps of a row, compiled once for each form of the arithmetic, and chosen as the loop runs.
#
# Each term's step is a function of its own, in which the compiler has registers to spare. The
# default sizes are passed as constants, which lets their loops unroll.

from .codes cimport FACTORS, HIDDEN, OUTPUT, WEIGHTS
from .errors cimport count_errors
from .gradients cimport compute_gradients, dither_at, load_multipliers, report_margins
from .job cimport N_DIRECTIONS, Job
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


cdef void load_any_row(Job* job, Span span, Row* row, real* x) noexcept nogil:
    if job.standardizer.n_columns:
        row.size = read_standardized(&job.standardizer, &job.X, span, row.columns, x, job.sorting)
    else:
        row.size = read_row(&job.X, span, row.columns, x, job.sorting, job.X.unsorted)
    if job.clips_values:
        clip_values(job, x, row.size)
    pad_row(row, x)


cdef inline void load_row(Job* job, Span span, Row* row, real* x) noexcept nogil:
    if job.standardizer.n_columns or job.X.unsorted or job.clips_values:
        load_any_row(job, span, row, x)
    else:
        row.size = read_row(&job.X, span, row.columns, x, NULL, False)
        pad_row(row, x)


cdef bint find_row_slots(Job* job, Py_ssize_t i, Row* row) noexcept nogil:
    return find_slots(job, i, row)


cdef void admit_any_features(Job* job, Py_ssize_t i, Row* row, real* x) noexcept nogil:
    admit_features(job, i, row, x)


cdef inline void forward_linear_as(Job* job, const Row* row, real* x, bint single) noexcept nogil:
    if job.form == COMPACT:
        forward_linear(job, row, x, single, COMPACT, False)
    elif job.form == PLAIN:
        forward_linear(job, row, x, single, PLAIN, True)
    elif job.form == ROOT:
        forward_linear(job, row, x, single, ROOT, True)
    else:
        forward_linear(job, row, x, single, POWER, True)


cdef inline void update_linear_as(
    Job* job, const Row* row, const real* x, real dither, bint single
) noexcept nogil:
    if job.form == PLAIN:
        update_linear(job, row, x, <real>0, single, PLAIN)
    elif job.form == ROOT:
        update_linear(job, row, x, dither, single, ROOT)
    else:
        update_linear(job, row, x, dither, single, POWER)


cdef void forward_one_output(Job* job, const Row* row, real* x) noexcept nogil:
    forward_linear_as(job, row, x, True)


cdef void forward_outputs(Job* job, const Row* row, real* x) noexcept nogil:
    forward_linear_as(job, row, x, False)


cdef void update_one_output(Job* job, const Row* row, const real* x, real dither) noexcept nogil:
    update_linear_as(job, row, x, dither, True)


cdef void update_outputs(Job* job, const Row* row, const real* x, real dither) noexcept nogil:
    update_linear_as(job, row, x, dither, False)


cdef void forward_any_bounded(Job* job, real* x) noexcept nogil:
    """`x` only says of which type the numbers are."""
    cdef Py_ssize_t direction
    cdef Table* table
    cdef const Row* row
    for direction in range(N_DIRECTIONS):
        table, row = &job.bounds.tables[direction], &job.bounds.rows[direction]
        if row.size and job.form == POWER:
            forward_bounded(job, table, row, <const real*>row.values, POWER)
        elif row.size:
            forward_bounded(job, table, row, <const real*>row.values, ROOT)


cdef void update_any_bounded(Job* job, real dither) noexcept nogil:
    cdef Py_ssize_t direction
    cdef Table* table
    cdef const Row* row
    cdef bint single = job.tables[WEIGHTS].stride == 1
    for direction in range(N_DIRECTIONS):
        table, row = &job.bounds.tables[direction], &job.bounds.rows[direction]
        if row.size and job.form == POWER:
            update_weights(job, table, row, <const real*>row.values, dither, single, POWER)
        elif row.size:
            update_weights(job, table, row, <const real*>row.values, dither, single, ROOT)


cdef double clip_any_bounded(Job* job, real* x) noexcept nogil:
    cdef Row* rows = job.bounds.rows
    cdef Py_ssize_t direction
    cdef double excess = 0
    for direction in range(N_DIRECTIONS):
        excess += clip_values(job, <real*>rows[direction].values, rows[direction].size)
    return excess


cdef void take_out_any_bounded(Job* job, Row* row, real* x) noexcept nogil:
    take_out_bounded(job.bounds, row, x)


cdef void forward_any_sums(Job* job, const Row* row, real* x) noexcept nogil:
    cdef Py_ssize_t stride = job.tables[FACTORS].stride
    cdef bint has_network = job.tables[OUTPUT].cells != NULL
    if job.form == PLAIN and stride == USUAL_FACTORS:
        forward_sums(job, row, x, USUAL_FACTORS, has_network, PLAIN)
    elif job.form == PLAIN and stride == NEURAL_FACTORS:
        forward_sums(job, row, x, NEURAL_FACTORS, has_network, PLAIN)
    elif job.form == PLAIN:
        forward_sums(job, row, x, stride, has_network, PLAIN)
    elif job.form == COMPACT and stride == NEURAL_FACTORS:
        forward_sums(job, row, x, NEURAL_FACTORS, has_network, COMPACT)
    elif job.form == COMPACT:
        forward_sums(job, row, x, stride, has_network, COMPACT)
    else:
        forward_sums(job, row, x, stride, has_network, POWER)


cdef void update_any_sums(Job* job, const Row* row, const real* x, real dither) noexcept nogil:
    cdef Py_ssize_t stride = job.tables[FACTORS].stride
    cdef bint has_network = job.tables[OUTPUT].cells != NULL
    if job.form == PLAIN and has_network and stride == NEURAL_FACTORS:
        update_sums(job, row, x, <real>0, NEURAL_FACTORS, True, PLAIN)
    elif job.form == PLAIN and has_network:
        update_sums(job, row, x, <real>0, stride, True, PLAIN)
    elif job.form == PLAIN:
        update_sums(job, row, x, <real>0, stride, False, PLAIN)
    elif has_network:
        update_sums(job, row, x, dither, stride, True, POWER)
    else:
        update_sums(job, row, x, dither, stride, False, POWER)


cdef void forward_any_network(Job* job, real* sums) noexcept nogil:
    cdef Py_ssize_t n_factors = job.tables[FACTORS].n_outputs
    cdef Py_ssize_t n_hidden = job.tables[HIDDEN].n_features
    if job.form == PLAIN and n_factors == NEURAL_FACTORS and n_hidden == NEURAL_HIDDEN:
        forward_network(job.tables, sums, job.outputs, NEURAL_FACTORS, NEURAL_HIDDEN, PLAIN)
    elif job.form == PLAIN:
        forward_network(job.tables, sums, job.outputs, n_factors, n_hidden, PLAIN)
    elif job.form == COMPACT and n_factors == NEURAL_FACTORS and n_hidden == NEURAL_HIDDEN:
        forward_network(job.tables, sums, job.outputs, NEURAL_FACTORS, NEURAL_HIDDEN, COMPACT)
    elif job.form == COMPACT:
        forward_network(job.tables, sums, job.outputs, n_factors, n_hidden, COMPACT)
    else:
        forward_network(job.tables, sums, job.outputs, n_factors, n_hidden, POWER)


cdef void update_any_network(Job* job, real dither) noexcept nogil:
    cdef Py_ssize_t n_factors = job.tables[FACTORS].n_outputs
    cdef Py_ssize_t n_hidden = job.tables[HIDDEN].n_features
    if job.form == PLAIN and n_factors == NEURAL_FACTORS and n_hidden == NEURAL_HIDDEN:
        update_network(job, <real>0, NEURAL_FACTORS, NEURAL_HIDDEN, PLAIN)
    elif job.form == PLAIN:
        update_network(job, <real>0, n_factors, n_hidden, PLAIN)
    else:
        update_network(job, dither, n_factors, n_hidden, POWER)


cdef void compute_any_gradients(Job* job, Py_ssize_t i) noexcept nogil:
    if job.last_output == 1:
        compute_gradients(job, i, True)
    else:
        compute_gradients(job, i, False)
    if job.errors.weights != NULL:
        count_errors(job, i)


cdef inline void forward_any_model(Job* job, Row* row, real* x) noexcept nogil:
    if job.bounds != NULL:
        take_out_any_bounded(job, row, x)
    if job.tables[WEIGHTS].stride == 1:
        forward_one_output(job, row, x)
    else:
        forward_outputs(job, row, x)
    if job.bounds != NULL:
        forward_any_bounded(job, x)
    if job.tables[FACTORS].cells != NULL:
        forward_any_sums(job, row, x)
    if job.tables[OUTPUT].cells != NULL:
        forward_any_network(job, <real*>job.factor_sums)


cdef inline void update_any_model(
    Job* job, const Row* row, const real* x, real dither
) noexcept nogil:
    if job.tables[WEIGHTS].stride == 1:
        update_one_output(job, row, x, dither)
    else:
        update_outputs(job, row, x, dither)
    if job.bounds != NULL:
        update_any_bounded(job, dither)
    if job.tables[OUTPUT].cells != NULL:
        update_any_network(job, dither)
    if job.tables[FACTORS].cells != NULL:
        update_any_sums(job, row, x, dither)
    if job.loss.decay != 1:
        forget(job)


cdef inline void forward_row(Job* job, Py_ssize_t i, Row* row, real* x, int model) noexcept nogil:
    """From a row to its margins and, if it has a target, its gradients."""
    if model == ANY_MODEL:
        forward_any_model(job, row, x)
    else:
        forward_linear(job, row, x, True, PLAIN, True)
        if model == PLAIN_MACHINE:
            forward_sums(job, row, x, USUAL_FACTORS, False, PLAIN)
    if job.margins_out != NULL:
        report_margins(job, i, model != ANY_MODEL)
    if model == ANY_MODEL and job.y == NULL:
        return
    if job.clips_steps:  # errors come from the true values, and steps from clipped ones
        job.excess = clip_values(job, x, row.size)
        if model == ANY_MODEL and job.bounds != NULL:
            job.excess += clip_any_bounded(job, x)
    if model == ANY_MODEL:
        compute_any_gradients(job, i)
    else:
        compute_gradients(job, i, True)


cdef inline void update_row(
    Job* job, Py_ssize_t i, const Row* row, const real* x, int model
) noexcept nogil:
    if job.schedule != NULL:
        load_multipliers(job, i, model != ANY_MODEL)
    if model == ANY_MODEL:
        update_any_model(job, row, x, <real>dither_at(job, i))
    else:
        update_linear(job, row, x, <real>0, True, PLAIN)
        if model == PLAIN_MACHINE:
            update_sums(job, row, x, <real>0, USUAL_FACTORS, False, PLAIN)
