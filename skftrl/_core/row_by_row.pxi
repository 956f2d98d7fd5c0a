# The exact loop: predict a row, compute its loss, learn from it, and go on to the next.

# Memory is slow, so a row is loaded, and its slots are found, this many rows before its turn.
cdef enum:
    LOAD_AHEAD = 7
    SLOTS_AHEAD = 4
    RING = 8  # rows in scratch at once

# The intercept is the weight of a feature that is always 1.
cdef int64_t INTERCEPT_SLOT = 0
cdef double ONE = 1


cdef inline void fetch_rows(
    Job* job, Row* ring, Py_ssize_t i, real* cells, bint compact
) noexcept nogil:
    """Bring each row after row i one stage nearer. The block ends at one that cannot be learned."""
    cdef Py_ssize_t coming = i + LOAD_AHEAD, cell_length = 1 if compact else 2
    cdef Row* row = &ring[coming & (RING - 1)]
    cdef bint waits_for_index = job.weights.index.buckets != NULL and job.weights.n_outputs == 1
    if coming < job.n_rows:
        row.size = load_row(job, locate_row(job, coming), NULL, row.columns, <real*>row.values)
        if row.size < 0:
            job.n_rows, job.outcome = coming, AT_OUTLIER
        else:
            pad_row(row, <real*>row.values)
            if waits_for_index:
                prefetch_index_next(&job.weights, row, cells, compact)
            else:
                prefetch_buckets(&job.weights.index, row.columns, row.size)
            prefetch_buckets(&job.factors.index, row.columns, row.size)
    coming = i + SLOTS_AHEAD
    row = &ring[coming & (RING - 1)]
    if 0 <= coming < job.n_rows:
        if not find_row_slots(job, coming, row, 0, row.size):
            job.n_rows, job.outcome = coming, FULL
        elif job.X.indices != NULL:
            if not waits_for_index:
                prefetch_next(&job.weights, cells, cell_length, row.weight_slots, row.size)
            if job.factors.cells != NULL:
                prefetch_next(
                    &job.factors, <real*>job.factors.cells, cell_length, row.factor_slots, row.size
                )


cdef inline void admit_features(Job* job, Py_ssize_t i, Row* row, real* x) noexcept nogil:
    if job.filters:
        row.size = keep_included(job, i, row, x, 0, row.size, 0)
        memset(&x[row.size], 0, LINE)
    draw_unseen(&job.weights, <real*>job.weights.cells, row.columns, row.weight_slots, row.size)
    draw_unseen(&job.factors, <real*>job.factors.cells, row.columns, row.factor_slots, row.size)


cdef inline void weigh_intercept(Job* job, bint root, bint plain, bint compact) noexcept nogil:
    """For a single output. Leaves its weight and r(n) in its scratch."""
    cdef const double* b = <const double*>job.intercept.cells
    cdef double* kept = <double*>job.intercept.scratch
    cdef const double* rule = <const double*>job.intercept.rules
    cdef double scale = scale_of(&job.intercept, plain)
    if b != NULL:
        kept[0] = b[0] if compact else weight(b[0], b[1], &kept[1], rule, scale, root)


cdef inline void predict_row(
    Job* job, const Row* row, const real* x, Py_ssize_t n_outputs,
    bint single, bint root, bint plain, bint compact, bint keeps,
) noexcept nogil:
    cdef double* b = <double*>job.intercept.cells
    cdef real scale = <real>scale_of(&job.weights, plain)
    cdef double b_scale = scale_of(&job.intercept, plain), margin
    cdef Py_ssize_t k
    if single:
        margin = dot_single(
            &job.weights, row.weight_slots, x, row.size, scale, root, compact, keeps
        )
        if job.factors.cells != NULL:
            scale = <real>scale_of(&job.factors, plain)
            margin += dot_multi(
                &job.factors, row.factor_slots, x, row.size, job.dots, scale, root, compact, True
            )
        job.margins[0] = margin + (0.0 if b == NULL else (<double*>job.intercept.scratch)[0])
    else:
        dot_multi(
            &job.weights, row.weight_slots, x, row.size, job.margins, scale, root, compact, False
        )
        if b != NULL:
            dot_multi(
                &job.intercept, &INTERCEPT_SLOT, &ONE, 1, job.dots, b_scale, root, compact, False
            )
            for k in range(n_outputs):
                job.margins[k] += job.dots[k]


cdef inline void update_row(
    Job* job, const Row* row, const real* x, real dither, bint single, bint root, bint plain
) noexcept nogil:
    cdef double* b = <double*>job.intercept.cells
    cdef const double* b_scratch = <const double*>job.intercept.scratch
    cdef const double* gradients = job.gradients
    cdef const double* multipliers = job.multipliers
    cdef real scale = <real>scale_of(&job.weights, plain)
    cdef double b_scale = scale_of(&job.intercept, plain)
    if single:
        update_single(
            &job.weights, row.weight_slots, x, row.size, <real>gradients[0], <real>multipliers[0],
            scale, dither, root,
        )
        if b != NULL:
            update(
                &b[0], &b[1], b_scratch[0], b_scratch[1], gradients[0], multipliers[0],
                <const double*>job.intercept.rules, b_scale, 0.0, root,
            )
        if job.factors.cells != NULL:
            update_multi(
                &job.factors, row.factor_slots, x, row.size, gradients, multipliers, job.dots,
                <real>scale_of(&job.factors, plain), dither, root, True,
            )
    else:
        update_multi(
            &job.weights, row.weight_slots, x, row.size, gradients, multipliers, job.dots, scale,
            dither, root, False,
        )
        if b != NULL:
            update_multi(
                &job.intercept, &INTERCEPT_SLOT, &ONE, 1, gradients, multipliers, job.dots, b_scale,
                0.0, root, False,
            )
    if not plain:
        forget(job)


cdef inline void learn_rows(
    Job* job, Row* ring, real* cells, bint single, bint root, bint plain
) noexcept nogil:
    """A job that does not learn only adds up its losses."""
    cdef Py_ssize_t i = -LOAD_AHEAD, n_outputs = 1 if single else job.weights.n_outputs
    cdef Row* row
    cdef real* x
    while i < job.n_rows:  # which `fetch_rows` may lower
        fetch_rows(job, ring, i, cells, False)
        if i >= 0:
            row = &ring[i & (RING - 1)]
            x = <real*>row.values
            if job.learns:
                admit_features(job, i, row, x)
            if single:  # first, so that its slow root and division overlap the row's
                weigh_intercept(job, root, plain, compact=False)
            predict_row(job, row, x, n_outputs, single, root, plain, compact=False, keeps=True)
            report_margins(job, i, 1, n_outputs)
            compute_gradients(job, i, 1, n_outputs)
            if job.learns:
                load_multipliers(job, i, 1, n_outputs)
                update_row(job, row, x, <real>dither_at(job, i, plain), single, root, plain)
        i += 1


cdef inline void predict_rows(
    Job* job, Row* ring, real* cells, bint single, bint root, bint plain, bint compact
) noexcept nogil:
    cdef Py_ssize_t i, n_outputs = 1 if single else job.weights.n_outputs
    cdef Row* row
    if single:
        weigh_intercept(job, root, plain, compact)
    for i in range(-LOAD_AHEAD, job.n_rows):
        fetch_rows(job, ring, i, cells, compact)
        if i >= 0:
            row = &ring[i & (RING - 1)]
            predict_row(
                job, row, <real*>row.values, n_outputs, single, root, plain, compact, keeps=False
            )
            report_margins(job, i, 1, n_outputs)


# The flags are passed as constants, so that each case is compiled without the others' branches.
# The commonest cases have functions of their own, where the compiler has more registers to spare.

cdef void learn_plain(Job* job, Row* ring, real* cells) noexcept nogil:
    learn_rows(job, ring, cells, single=True, root=True, plain=True)


cdef void learn_plain_multi(Job* job, Row* ring, real* cells) noexcept nogil:
    learn_rows(job, ring, cells, single=False, root=True, plain=True)


cdef void predict_plain(Job* job, Row* ring, real* cells) noexcept nogil:
    predict_rows(job, ring, cells, single=True, root=True, plain=True, compact=False)


cdef inline void choose_arithmetic(Job* job, Row* ring, real* cells, bint single) noexcept nogil:
    if job.is_compact:
        predict_rows(job, ring, cells, single, root=True, plain=True, compact=True)
    elif job.y == NULL and has_square_roots(job):
        predict_rows(job, ring, cells, single, root=True, plain=False, compact=False)
    elif job.y == NULL:
        predict_rows(job, ring, cells, single, root=False, plain=False, compact=False)
    elif not has_square_roots(job):
        learn_rows(job, ring, cells, single, root=False, plain=False)
    else:
        learn_rows(job, ring, cells, single, root=True, plain=False)


cdef void choose_loop(Job* job, Row* ring, real* cells) noexcept nogil:
    cdef bint single = job.weights.n_outputs == 1
    cdef bint plain = not job.is_compact and has_square_roots(job) and is_plain(job)
    if plain and job.y != NULL:
        if single:
            learn_plain(job, ring, cells)
        else:
            learn_plain_multi(job, ring, cells)
    elif plain and single:
        predict_plain(job, ring, cells)
    elif single:
        choose_arithmetic(job, ring, cells, single=True)
    else:
        choose_arithmetic(job, ring, cells, single=False)


cdef int allocate_scratch(Table* table, Py_ssize_t longest, list owner) except -1:
    if table.cells != NULL:
        table.scratch = allocate(owner, 2 * count_lines(table) * (longest + 8) * LINE)
    return 0


cdef int run_row_by_row(Job* job, list owner) except -1:
    cdef Row ring[RING]
    allocate_rows(job, ring, RING, longest_row(job), owner)
    allocate_outputs(job, 1, owner)
    allocate_scratch(&job.weights, longest_row(job), owner)
    allocate_scratch(&job.factors, longest_row(job), owner)
    allocate_scratch(&job.intercept, 1, owner)
    with nogil:
        if job.weights.real_size == 4:
            choose_loop(job, ring, <float*>job.weights.cells)
        else:
            choose_loop(job, ring, <double*>job.weights.cells)
    return 0
