# The histogram of errors of `skftrl._model.calibration`: counting a row, and reading a quantile.

from .context cimport ErrorBins, LoopContext


cdef inline Py_ssize_t bin_of(double value, const double* edges, Py_ssize_t n_bins) noexcept nogil:
    """Find a value's bin. The first and the last bin also take what lies beyond them."""
    cdef Py_ssize_t half, found = 0
    while n_bins > 1:
        half = n_bins >> 1
        found += half if edges[found + half] <= value else 0
        n_bins -= half
    return found


cdef inline void count_errors(const LoopContext* ctx, Py_ssize_t i) noexcept nogil:
    """Count a row's errors, after `compute_gradients`: every candidate's, or a race's best."""
    cdef const ErrorBins* bins = &ctx.errors
    cdef Py_ssize_t candidate, k, j, n_outputs = ctx.loss.n_outputs
    cdef Py_ssize_t first_replica = ctx.best_replica if bins.n_candidates == 1 else 0
    cdef double error, weight = bins.gain
    cdef double* weights = bins.weights
    if ctx.sample_weight != NULL:
        weight *= ctx.sample_weight[i]
    for candidate in range(bins.n_candidates):
        for k in range(n_outputs):
            j = (first_replica + candidate) * n_outputs + k
            error = (ctx.targets[j] - ctx.margins[j]) * (ctx.scaled[k].loss_scale / bins.scales[k])
            weights[bin_of(error, bins.edges, bins.n_bins)] += weight
            weights += bins.n_bins


cdef inline double error_quantile(
    const double* weights, const double* edges, Py_ssize_t n_bins, double n_rows, double probability
) noexcept nogil:
    """The value that a new error stays below with the probability `probability`."""
    # A new error falls below the i-th smallest of n with the probability i / (n + 1).
    cdef double rank = probability * (n_rows + 1)
    cdef double total = 0, below = 0, passed = 1
    cdef Py_ssize_t i
    for i in range(n_bins):
        total += weights[i]
    cdef double wanted = total * (min(max(rank, 1), n_rows) - 0.5) / n_rows
    i = 0
    while i < n_bins - 1 and below + weights[i] < wanted:
        below += weights[i]
        i += 1
    if probability != 0.5 and weights[i] > min(probability, 1 - probability) * total:
        # A bin with more than the whole tail holds a tie, as where most targets are 0. A quantile
        # a hair inside that would leave out all those rows, so it takes the outer edge.
        passed = probability > 0.5
    elif weights[i] > 0:
        passed = (wanted - below) / weights[i]
    cdef double found = edges[i] + passed * (edges[i + 1] - edges[i])
    if rank < 1:  # with too few errors, the quantile lies somewhere beyond the furthest
        found = min(found, 0)
    if rank > n_rows:
        found = max(found, 0)
    return found
