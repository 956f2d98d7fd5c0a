"""The losses and errors of margins that come from elsewhere, such as an ensemble's members."""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memset

from .codes cimport Level
from .gradients cimport compute_gradients
from .job cimport Job, allocate_outputs, open_loss, open_targets
from .memory cimport allocate, doubles

cnp.import_array()


def add_losses(state, targets, cnp.ndarray margins, totals, scores):
    """Add up the loss of some models' margins, by a state's levels, as the loops do for a lane.

    `margins` has an axis each for the models, the rows and the outputs. `totals` are in the user's
    units and `scores` in those of learning, with a pair for each model. Either may be None.
    """
    cdef list owner = []
    cdef Job job
    memset(&job, 0, sizeof(Job))
    open_loss(&job.loss, state, owner)
    cdef Py_ssize_t model, i, k, n_models = margins.shape[0], n_outputs = job.loss.n_outputs
    job.n_rows, job.n_lanes, job.n_totals = margins.shape[1], 1, 1
    open_targets(&job, targets, owner)
    allocate_outputs(&job, n_outputs, owner)
    cdef int64_t* places = <int64_t*>allocate(owner, 8 * n_outputs)
    for k in range(n_outputs):
        places[k] = k
    job.places = places
    cdef const double* given = doubles(margins, n_models * job.n_rows * n_outputs)
    cdef double* all_totals = doubles(totals, 2 * n_models)
    cdef double* all_scores = doubles(scores, 2 * n_models)
    cdef const Level* levels = job.loss.levels
    cdef double[2] unused = [0, 0]
    with nogil:
        for model in range(n_models):
            job.totals = all_totals + 2 * model if all_totals != NULL else &unused[0]
            job.scores = all_scores + 2 * model if all_scores != NULL else NULL
            for i in range(job.n_rows):
                for k in range(n_outputs):
                    job.outputs[k] = (given[k] - levels[k].center) / levels[k].unit
                compute_gradients(&job, i, False)
                given += n_outputs


cdef inline Py_ssize_t bin_of(double value, const double* edges, Py_ssize_t n_bins) noexcept nogil:
    """The first and the last bin also take what lies beyond them."""
    cdef Py_ssize_t half, found = 0
    while n_bins > 1:
        half = n_bins >> 1
        found += half if edges[found + half] <= value else 0
        n_bins -= half
    return found


def count_errors(
    cnp.ndarray margins, targets, cnp.ndarray units, cnp.ndarray edges, cnp.ndarray counts,
    double gain,
):
    """Add each row's weight, times `gain`, to the bins of its errors in these units.

    `counts` has an axis each for the candidates, the outputs and the bins. A row of `margins` has
    the outputs of each candidate in turn.
    """
    cdef Py_ssize_t i, k, n_rows = margins.shape[0], n_candidates = counts.shape[0]
    cdef Py_ssize_t n_outputs = units.shape[0], n_bins = edges.shape[0] - 1
    given_y, given_weights, given_offsets = targets
    cdef const double* y = doubles(given_y, n_rows * n_outputs)
    cdef const double* weights = doubles(given_weights, n_rows)
    cdef const double* offsets = doubles(given_offsets, n_rows * n_outputs)
    cdef const double* margin = doubles(margins, n_rows * n_candidates * n_outputs)
    cdef const double* unit = doubles(units, n_outputs)
    cdef const double* edge = doubles(edges, 2)
    cdef double* all_bins = doubles(counts, n_candidates * n_outputs * n_bins)
    cdef double* bins
    cdef double error, weight
    for i in range(n_rows):
        bins, weight = all_bins, gain if weights == NULL else gain * weights[i]
        for _ in range(n_candidates):
            for k in range(n_outputs):
                error = y[i * n_outputs + k] - margin[k]
                if offsets != NULL:
                    error -= offsets[i * n_outputs + k]
                bins[bin_of(error / unit[k], edge, n_bins)] += weight
                bins += n_bins
            margin += n_outputs
