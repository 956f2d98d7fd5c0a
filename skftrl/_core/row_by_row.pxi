# The loop: predict a row, compute its loss, learn from it, and go on to the next.

from libc.stdint cimport int64_t

from .atomics cimport load_relaxed, store_relaxed
from .barrier cimport LEARNER, LOADER, has_left, leave, meet
from .codes cimport DENSE, FACTORS, FINISHED, FULL, N_TERMS, NEW_UNIT, OUTPUT, WEIGHTS
from .gradients cimport report_margins
from .index cimport prefetch_index
from .job cimport CHUNK, Job
from .memory cimport LINE, prefetch, prefetch_bytes, prefetch_to_write, real
from .rows cimport Row
from .slots cimport is_slow, locate_row, prefetch_index_next
from .table cimport Table, prefetch_next, rule_of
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


cdef inline Row* row_at(const Job* job, Py_ssize_t i) noexcept nogil:
    return &job.rows[i & job.ring_mask]


cdef inline void prefetch_cells_next(
    Job* job, Row* row, real* cells, bint plain, bint has_weights
) noexcept nogil:
    """`has_weights` says that a look-up has already asked for those."""
    if job.X.indices == NULL:
        return
    if job.prefetches and not has_weights:
        prefetch_next(&job.tables[WEIGHTS], cells, row.slots, row.size)
    if not plain and job.tables[FACTORS].cells != NULL:
        prefetch_factors_next(&job.tables[FACTORS], row.slots, row.size)


cdef inline void fetch_rows(Job* job, Py_ssize_t i, real* cells, bint plain) noexcept nogil:
    """Bring each row after row i one stage nearer. The block ends at one that cannot be learned."""
    cdef Table* weights = &job.tables[WEIGHTS]
    cdef bint linear = plain or (weights.stride == 1 and job.tables[FACTORS].cells == NULL)
    cdef bint has_index = weights.index.kind != DENSE
    cdef Py_ssize_t coming = i + LOAD_AHEAD
    cdef Row* row = row_at(job, coming)
    if coming < job.n_rows:
        load_row(job, locate_row(job, coming), row, <real*>row.values)
        if linear and has_index and job.prefetches:
            prefetch_index_next(weights, row, cells)
        elif has_index and job.prefetches:
            prefetch_index(&job.tables[WEIGHTS].index, row.columns, row.size)
    coming = i + SLOTS_AHEAD
    row = row_at(job, coming)
    if 0 <= coming < job.n_rows:
        if has_index and not find_row_slots(job, coming, row):
            job.n_rows, job.outcome = coming, FULL
        else:
            prefetch_cells_next(job, row, cells, plain, is_slow(weights.index.kind))


# With a second thread, that one loads the rows and finds their slots, a chunk ahead of the first.

cdef void load_for_learner(Job* job, real* cells) noexcept nogil:
    cdef Py_ssize_t i
    cdef Row* row
    for i in range(-SLOTS_AHEAD, job.n_rows):
        if i + SLOTS_AHEAD < job.n_rows:
            row = row_at(job, i + SLOTS_AHEAD + 3)  # the learner's core has its lines
            prefetch_to_write(row.slots, 8 * min(job.X.longest, 64) + LINE)
            prefetch_to_write(row.values, sizeof(real) * min(job.X.longest, 64) + LINE)
            row = row_at(job, i + SLOTS_AHEAD)
            load_row(job, locate_row(job, i + SLOTS_AHEAD), row, <real*>row.values)
            prefetch_index(&job.tables[WEIGHTS].index, row.columns, row.size)
        if i >= 0 and not find_row_slots(job, i, row_at(job, i)):
            store_relaxed(&job.n_rows, i)
            break
        if i >= 0 and (i + 1) % CHUNK == 0:
            meet(job.seats, LOADER)
            if has_left(job.seats, LEARNER):
                break
    leave(job.seats, LOADER)


cdef inline void receive_rows(Job* job, Py_ssize_t i, real* cells, bint plain) noexcept nogil:
    """`fetch_rows`, when another thread has done most of it."""
    cdef Py_ssize_t coming = i + LOAD_AHEAD, n_loaded
    cdef Row* row = row_at(job, coming)
    if coming % CHUNK == 0 and coming < job.n_rows:
        meet(job.seats, LEARNER)
        n_loaded = load_relaxed(&job.loader.n_rows)
        if n_loaded < job.n_rows:
            job.n_rows, job.outcome = n_loaded, FULL
    if coming < job.n_rows:
        prefetch(row + 2)
        prefetch_bytes(row.slots, 8 * row.size + LINE)
        prefetch_bytes(row.values, sizeof(real) * row.size + LINE)
    if 0 <= i + SLOTS_AHEAD < job.n_rows:
        prefetch_cells_next(job, row_at(job, i + SLOTS_AHEAD), cells, plain, False)


cdef inline void learn_rows(Job* job, real* cells, int model) noexcept nogil:
    """A job that does not learn only predicts, or adds up its losses."""
    cdef Py_ssize_t i = -LOAD_AHEAD
    cdef bint plain = model == PLAIN_LINEAR
    cdef bint admits = job.learns and (job.filters or job.tables[WEIGHTS].pieces != NULL)
    cdef Row* row
    cdef real* x = NULL
    while i < job.n_rows:  # which fetching may lower
        row = row_at(job, i)
        if i >= 0:
            x = <real*>row.values
            if admits:
                admit_any_features(job, i, row, x)
            forward_row(job, i, row, x, model)
            if job.outcome == NEW_UNIT:  # before fetching can find another reason to stop
                job.n_rows = i + 1
        # The update has to wait for the loss, so this is done meanwhile.
        if job.loader == NULL:
            fetch_rows(job, i, cells, plain)
        else:
            receive_rows(job, i, cells, plain)
        if i >= 0 and (model != ANY_MODEL or job.learns):
            update_row(job, i, row, x, model)
        i += 1


cdef inline void predict_rows(Job* job, real* cells, int form) noexcept nogil:
    """Of a linear model with one output."""
    cdef Py_ssize_t i
    cdef Row* row
    for i in range(-LOAD_AHEAD, job.n_rows):
        fetch_rows(job, i, cells, True)
        if i >= 0:
            row = row_at(job, i)
            forward_linear(job, row, <real*>row.values, True, form, False)
            report_margins(job, i, True)


# Each case is a function of its own, where the compiler has more registers to spare.

cdef void learn_plain(Job* job, real* cells) noexcept nogil:
    learn_rows(job, cells, PLAIN_LINEAR)


cdef void learn_plain_machine(Job* job, real* cells) noexcept nogil:
    learn_rows(job, cells, PLAIN_MACHINE)


cdef void learn_any(Job* job, real* cells) noexcept nogil:
    learn_rows(job, cells, ANY_MODEL)


cdef void predict_plain(Job* job, real* cells) noexcept nogil:
    predict_rows(job, cells, PLAIN)


cdef void predict_compact(Job* job, real* cells) noexcept nogil:
    predict_rows(job, cells, COMPACT)


cdef inline bint has_no_extras(const Job* job) noexcept nogil:
    return job.bounds == NULL and job.errors.weights == NULL


cdef void learn_vectors(Job* job, real* cells) noexcept nogil:
    """Nothing infinite may be stored, but to clip each step of a vector would cost up to 6%.

    So the processor is asked whether anything overflowed, as only a diverged model's steps do.
    """
    cdef Py_ssize_t term
    cdef bint is_machine = (
        job.tables[FACTORS].stride == USUAL_FACTORS and job.tables[OUTPUT].cells == NULL
    )
    feclearexcept(FE_OVERFLOW)
    if is_machine and job.form == PLAIN and has_no_extras(job):
        learn_plain_machine(job, cells)
    else:
        learn_any(job, cells)
    if fetestexcept(FE_OVERFLOW):
        for term in range(N_TERMS):
            if job.tables[term].is_vector:
                clip_vectors(&job.tables[term], <real*>job.tables[term].cells)


cdef void run_rows(Job* job, real* cells) noexcept nogil:
    cdef bint linear = job.tables[WEIGHTS].stride == 1 and job.tables[FACTORS].cells == NULL
    linear &= has_no_extras(job)
    job.outcome = FINISHED
    if linear and job.form == PLAIN and job.learns:
        learn_plain(job, cells)
    elif job.tables[FACTORS].cells != NULL and job.learns:
        learn_vectors(job, cells)
    elif linear and job.form == PLAIN and job.y == NULL:
        predict_plain(job, cells)
    elif linear and job.form == COMPACT and job.y == NULL:
        predict_compact(job, cells)
    else:
        learn_any(job, cells)


cdef void add_variances(
    Job* job, real* cells, double* results, const double* gains, const double* priors
) noexcept nogil:
    cdef const Table* table = &job.tables[WEIGHTS]
    cdef Py_ssize_t i, j, k, place, n_outputs = job.loss.n_outputs
    cdef double x, root, n
    cdef Row* row = job.rows
    for i in range(job.n_rows):
        load_any_row(job, locate_row(job, i), row, <real*>row.values)
        find_row_slots(job, i, row)
        for j in range(row.size):
            x = (<const real*>row.values)[j]
            for k in range(n_outputs):
                place = job.places[job.leader * n_outputs + k]
                root = cells[row.slots[j] * table.cell_length + table.stride + place]
                root *= table.scale[0]
                n = root * (root + 2 * rule_of(<const real*>table.rules, place)[FIRST_ROOT])
                results[i * n_outputs + k] += x * x / (n * gains[k] + priors[k])
