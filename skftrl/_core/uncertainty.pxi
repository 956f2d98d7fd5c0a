# How little a model knows about each margin: section 6 of McMahan et al. (2013).

cdef void add_variances(
    Job* job, Row* ring, real* cells, const double* priors, double n_passes
) noexcept nogil:
    cdef Py_ssize_t i, j, k, n_outputs = job.weights.n_outputs
    cdef double x, per_pass = job.weights.scale[0] * job.weights.scale[0] / n_passes
    cdef const real* n
    cdef const Row* row
    for i in range(-LOAD_AHEAD, job.n_rows):
        fetch_rows(job, ring, i, cells, False)
        row = &ring[i & (RING - 1)]
        for j in range(row.size if i >= 0 else 0):
            x = (<const real*>row.values)[j]
            n = &cells[(2 * row.weight_slots[j] + 1) * n_outputs]
            for k in range(n_outputs):
                job.margins_out[i * n_outputs + k] += x * x / (n[k] * per_pass + priors[k])


def variances(state, X, rows, results, priors, double n_passes):
    """Add to `results`, for each row and output, the sum of x**2 / (n / n_passes + prior)."""
    cdef list owner = []
    cdef Job job
    cdef Row ring[RING]
    open_job(&job, state, X, rows, False, owner)
    if job.is_compact:
        raise ValueError("A compact model has no uncertainty.")
    job.margins_out = doubles(results, job.n_rows * job.weights.n_outputs)
    cdef const double* prior = doubles(priors, job.weights.n_outputs)
    allocate_rows(&job, ring, RING, longest_row(&job), owner)
    with nogil:
        if job.weights.real_size == 4:
            add_variances(&job, ring, <float*>job.weights.cells, prior, n_passes)
        else:
            add_variances(&job, ring, <double*>job.weights.cells, prior, n_passes)
