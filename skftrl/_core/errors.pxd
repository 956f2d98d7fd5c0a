# Counting a row's errors in the histogram of `skftrl._training.calibration`.

from .job cimport ErrorBins, Job


cdef inline Py_ssize_t bin_of(double value, const double* edges, Py_ssize_t n_bins) noexcept nogil:
    """The first and the last bin also take what lies beyond them."""
    cdef Py_ssize_t half, found = 0
    while n_bins > 1:
        half = n_bins >> 1
        found += half if edges[found + half] <= value else 0
        n_bins -= half
    return found


cdef inline void count_errors(const Job* job, Py_ssize_t i) noexcept nogil:
    """After `compute_gradients`. Each lane of a search counts, and of a race only the leader."""
    cdef const ErrorBins* bins = &job.errors
    cdef Py_ssize_t candidate, k, j, n_outputs = job.loss.n_outputs
    cdef Py_ssize_t first_lane = job.leader if bins.n_candidates == 1 else 0
    cdef double error, weight = bins.gain
    cdef double* weights = bins.weights
    if job.sample_weight != NULL:
        weight *= job.sample_weight[i]
    for candidate in range(bins.n_candidates):
        for k in range(n_outputs):
            j = (first_lane + candidate) * n_outputs + k
            error = (job.targets[j] - job.margins[j]) * (job.aims[k].loss_unit / bins.units[k])
            weights[bin_of(error, bins.edges, bins.n_bins)] += weight
            weights += bins.n_bins
