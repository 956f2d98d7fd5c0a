# The loop over a block of rows: predict each, judge the prediction, learn from it.
# baseline.pyx, avx2.pyx and avx512.pyx compile this file for their instruction sets.

include "machine.pxi"
include "update.pxi"
include "losses.pxi"
include "rows.pxi"
include "scan.pxi"
include "chance.pxi"
include "table.pxi"
include "cells.pxi"
include "along.pxi"
include "across.pxi"

# Memory is slow, so each row is asked for in stages, this many rows before its turn.
cdef enum:
    CELLS_AHEAD = 2
    ROW_AHEAD = 6
    INDPTR_AHEAD = 12
    RING = 4  # rows in scratch at once

cdef struct Job:
    Table weights, intercept, factors  # the last two may be absent
    Loss loss
    double decay
    Matrix X
    Py_ssize_t n_rows, first_row
    const int64_t* row_numbers  # NULL for consecutive rows
    # One entry, or one row of entries, for each row of the block. Any may be NULL.
    const double* y
    const double* row_weights
    const double* offsets
    const double* schedule
    Py_ssize_t n_targets, n_schedules
    # Results.
    double* margins_out
    double* totals  # the weighted loss of each output, then the weight
    bint learns
    # Scratch. The doubles hold one number for each output.
    Row ring[RING]
    Entry* entries
    double* margins
    double* targets
    double* slopes
    double* values
    double* step_factors
    double* dots


cdef inline void fetch(Job* job, Py_ssize_t i, real* values) noexcept nogil:
    """Load row i of the block, and ask for the memory that the next rows will need."""
    cdef Row* row = &job.ring[i % RING]
    cdef Py_ssize_t ahead = i - CELLS_AHEAD, number = job.first_row + i
    if job.row_numbers != NULL:
        number = job.row_numbers[i]
        if ahead + INDPTR_AHEAD < job.n_rows:
            prefetch(job.X.indptr + job.row_numbers[ahead + INDPTR_AHEAD] * job.X.indptr_size)
        if ahead + ROW_AHEAD < job.n_rows:
            prefetch_row(&job.X, job.row_numbers[ahead + ROW_AHEAD])
    elif ahead + ROW_AHEAD < job.n_rows:
        prefetch_row(&job.X, job.first_row + ahead + ROW_AHEAD)
    load_row(&job.X, number, row, values, job.entries)
    if job.weights.directory != NULL:
        find_stored(&job.weights, row)
    if job.X.indices != NULL:
        want_cells(&job.weights, <const real*>job.weights.cells, row)
        if job.factors.cells != NULL:
            want_cells(&job.factors, <const real*>job.factors.cells, row)


cdef inline double scale_of(const Table* table, bint forgets) noexcept nogil:
    """Without forgetting the scale is 1. As a constant, it drops out of the arithmetic."""
    return table.scale[0] if forgets and table.cells != NULL else 1.0


cdef inline void predict_row(
    Job* job, const Row* row, const real* x, Py_ssize_t n_outputs,
    bint single, bint root, bint forgets,
) noexcept nogil:
    cdef double* b = <double*>job.intercept.cells
    cdef double* kept = <double*>job.intercept.scratch
    cdef real scale = <real>scale_of(&job.weights, forgets)
    cdef double b_scale = scale_of(&job.intercept, forgets)
    cdef Py_ssize_t k
    if single:
        if b != NULL:  # first, so that its slow root and division overlap the row's
            kept[0] = read(b[0], b[1], &kept[1], <const double*>job.intercept.rules, b_scale, root)
        job.margins[0] = dot_along(&job.weights, row, x, scale, root)
        if job.factors.cells != NULL:
            scale = <real>scale_of(&job.factors, forgets)
            job.margins[0] += dot_across(&job.factors, row, x, job.dots, scale, root, True)
        if b != NULL:
            job.margins[0] += kept[0]
    else:
        dot_across(&job.weights, row, x, job.margins, scale, root, False)
        if b != NULL:
            dot_across(&job.intercept, &ALWAYS, &ONE, job.dots, b_scale, root, False)
            for k in range(n_outputs):
                job.margins[k] += job.dots[k]


cdef inline void learn_row(
    Job* job, const Row* row, const real* x, bint single, bint root, bint forgets
) noexcept nogil:
    cdef double* b = <double*>job.intercept.cells
    cdef const double* kept = <const double*>job.intercept.scratch
    cdef const double* slopes = job.slopes
    cdef const double* factors = job.step_factors
    cdef real scale = <real>scale_of(&job.weights, forgets)
    cdef double b_scale = scale_of(&job.intercept, forgets)
    if single:
        if b != NULL:
            update(
                &b[0], &b[1], kept[0], kept[1], slopes[0], factors[0],
                <const double*>job.intercept.rules, b_scale, root,
            )
        update_along(&job.weights, row, x, <real>slopes[0], <real>factors[0], scale, root)
        if job.factors.cells != NULL:
            scale = <real>scale_of(&job.factors, forgets)
            update_across(&job.factors, row, x, slopes, factors, job.dots, scale, root, True)
    else:
        update_across(&job.weights, row, x, slopes, factors, job.dots, scale, root, False)
        if b != NULL:
            update_across(
                &job.intercept, &ALWAYS, &ONE, slopes, factors, job.dots, b_scale, root, False
            )
    if forgets:
        job.weights.scale[0] *= job.decay
        if b != NULL:
            job.intercept.scale[0] *= job.decay
        if job.factors.cells != NULL:
            job.factors.scale[0] *= job.decay


# The intercept is the weight of a feature that is always 1.
cdef int64_t FIRST_COLUMN = 0
cdef double ONE = 1
cdef Row ALWAYS = Row(1, &FIRST_COLUMN, &ONE)


cdef inline void judge_row(Job* job, Py_ssize_t i, Py_ssize_t n_outputs) noexcept nogil:
    """From margins to slopes. Models that lie side by side share the row's targets and offsets."""
    cdef Py_ssize_t k, per_model = 1 if n_outputs == 1 else job.loss.n_outputs
    cdef const double* y = &job.y[i * job.n_targets]
    cdef double row_weight = job.row_weights[i] if job.row_weights != NULL else 1.0
    if per_model == 1:
        for k in range(n_outputs):
            job.targets[k] = y[0]
    else:
        for k in range(per_model):  # a lone target for several outputs is a class's number
            job.targets[k] = <double>(y[0] == k) if job.n_targets == 1 else y[k]
        for k in range(per_model, n_outputs):
            job.targets[k] = job.targets[k - per_model]
    if job.offsets != NULL:
        for k in range(n_outputs):
            job.margins[k] += job.offsets[i * per_model + k % per_model]
    for k in range(n_outputs):
        job.margins[k] = finite(job.margins[k])
    judge(&job.loss, job.margins, job.targets, row_weight, job.slopes, job.values, n_outputs)
    for k in range(n_outputs):
        job.slopes[k] *= row_weight
        job.totals[k] += row_weight * job.values[k]
    job.totals[n_outputs] += row_weight


cdef inline void run_rows(
    Job* job, real* cells, bint single, bint root, bint forgets
) noexcept nogil:
    cdef Py_ssize_t i, k, n_outputs = 1 if single else job.weights.n_outputs
    cdef const Row* row
    for i in range(-CELLS_AHEAD, job.n_rows):
        if i + CELLS_AHEAD < job.n_rows:
            fetch(job, i + CELLS_AHEAD, <real*>job.ring[(i + CELLS_AHEAD) % RING].values)
        if i < 0:
            continue
        row = &job.ring[i % RING]
        if job.learns:
            draw_unseen(&job.weights, cells, row)
            draw_unseen(&job.factors, <real*>job.factors.cells, row)
        predict_row(job, row, <const real*>row.values, n_outputs, single, root, forgets)
        if job.margins_out != NULL:
            for k in range(n_outputs):
                job.margins_out[i * n_outputs + k] = finite(job.margins[k])
            continue
        judge_row(job, i, n_outputs)
        if job.learns:
            if job.schedule != NULL:
                for k in range(n_outputs):
                    job.step_factors[k] = job.schedule[
                        i if job.n_schedules == 1 else i * n_outputs + k
                    ]
            learn_row(job, row, <const real*>row.values, single, root, forgets)


cdef inline void run_shaped(Job* job, real* cells, bint single) noexcept nogil:
    cdef bint root = job.weights.root and job.factors.root and job.intercept.root
    cdef bint forgets = (
        job.decay != 1 or scale_of(&job.weights, True) != 1
        or scale_of(&job.intercept, True) != 1 or scale_of(&job.factors, True) != 1
    )
    if not root:
        run_rows(job, cells, single, False, True)
    elif forgets:
        run_rows(job, cells, single, True, True)
    else:
        run_rows(job, cells, single, True, False)


cdef void run_typed(Job* job, real* cells) noexcept nogil:
    """Pass the flags as constants, so that each case is compiled without the others' branches."""
    if job.weights.n_outputs == 1:
        run_shaped(job, cells, True)
    else:
        run_shaped(job, cells, False)


cdef int open_job(Job* job, state, X, rows, list owner) except -1:
    cdef Py_ssize_t i, longest = X.longest
    memset(job, 0, sizeof(Job))
    job.decay = 1
    open_matrix(&job.X, X)
    job.X.unsorted, job.X.has_zeros = X.findings & UNSORTED, X.findings & HAS_ZEROS
    open_table(&job.weights, state.weights, longest, owner)
    open_table(&job.intercept, state.intercept, 1, owner)
    open_table(&job.factors, state.factors, longest, owner)
    if type(rows) is slice:
        job.first_row, job.n_rows = rows.start, rows.stop - rows.start
    else:
        job.row_numbers, job.n_rows = <int64_t*>address(rows, cnp.NPY_INT64, 0), len(rows)

    cdef Py_ssize_t length = round_up(longest, MAX_LANES) + MAX_LANES
    cdef int64_t* rows_scratch = <int64_t*>allocate(owner, (2 * RING + 2) * length * 8)
    for i in range(RING):
        job.ring[i].columns = rows_scratch + 2 * i * length
        job.ring[i].values = rows_scratch + (2 * i + 1) * length
    job.entries = <Entry*>(rows_scratch + 2 * RING * length)

    cdef Py_ssize_t width = round_up(max(job.weights.n_outputs, job.factors.n_outputs), MAX_LANES)
    cdef double* outputs = <double*>allocate(owner, 6 * width * 8)
    for i in range(6 * width):
        outputs[i] = 1
    job.margins, job.targets, job.slopes = outputs, outputs + width, outputs + 2 * width
    job.values, job.step_factors = outputs + 3 * width, outputs + 4 * width
    job.dots = outputs + 5 * width
    return 0


cdef int open_targets(Job* job, state, y, row_weights, offsets, totals) except -1:
    job.loss.kind, job.loss.parameter = state.loss_code, state.loss_parameter
    job.loss.n_outputs = state.n_outputs
    job.loss.counts = doubles(state.counts, 2 * job.weights.n_outputs)
    job.n_targets = 1 if cnp.PyArray_NDIM(y) == 1 else cnp.PyArray_DIM(y, 1)
    if job.n_targets != 1 and job.n_targets != job.loss.n_outputs:
        raise ValueError("The targets do not match the model's outputs.")
    job.y = doubles(y, job.n_rows * job.n_targets)
    job.row_weights = doubles(row_weights, job.n_rows)
    job.offsets = doubles(offsets, job.n_rows * job.loss.n_outputs)
    job.totals = doubles(totals, job.weights.n_outputs + 1)
    return 0


cdef void run(Job* job) noexcept:
    with nogil:
        if job.weights.cell_size == 8 * job.weights.n_outputs:
            run_typed(job, <float*>job.weights.cells)
        else:
            run_typed(job, <double*>job.weights.cells)


def predict(state, X, rows, margins):
    """Write the margins of some rows: a slice, or an array of row numbers."""
    cdef list owner = []
    cdef Job job
    open_job(&job, state, X, rows, owner)
    job.margins_out = doubles(margins, job.n_rows * job.weights.n_outputs)
    run(&job)


def evaluate(state, X, rows, y, row_weights, offsets, totals):
    """Add the loss on some rows to `totals`, and leave the model as it is."""
    cdef list owner = []
    cdef Job job
    open_job(&job, state, X, rows, owner)
    open_targets(&job, state, y, row_weights, offsets, totals)
    counts = state.counts.copy()
    job.loss.counts = doubles(counts, 0)
    run(&job)


def learn(state, X, rows, y, row_weights, offsets, totals, schedule):
    """Learn from some rows in turn, adding the loss that each had before to `totals`."""
    cdef list owner = []
    cdef Job job
    open_job(&job, state, X, rows, owner)
    open_targets(&job, state, y, row_weights, offsets, totals)
    if job.weights.directory != NULL:
        raise ValueError("A compact table cannot learn.")
    if schedule is not None:
        job.n_schedules = 1 if cnp.PyArray_NDIM(schedule) == 1 else job.weights.n_outputs
        job.schedule = doubles(schedule, job.n_rows * job.n_schedules)
    job.decay, job.learns = state.decay, True
    run(&job)
    state.t += job.n_rows  # here, where Ctrl-C cannot come between the rows and their count
