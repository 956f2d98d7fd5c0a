"""The losses and errors of margins that come from elsewhere, such as an ensemble's members."""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memset

from .codes cimport Level
from .errors cimport count_errors, error_quantile
from .gradients cimport compute_gradients
from .job cimport Job, allocate_outputs, open_errors, open_loss, open_targets
from .memory cimport allocate, doubles

import numpy as np

cnp.import_array()


def add_losses(state, targets, cnp.ndarray margins, totals, scores, errors=None, double gain=1):
    """Add up the loss of some models' margins, by a state's levels, as the loops do for a lane.

    `margins` has an axis each for the models, the rows and the outputs. `totals` are in the user's
    units and `scores` in those of learning, with a pair for each model. Either may be None.
    Any `errors` count each row's, as if it stood for `gain` rows.
    """
    cdef list owner = []
    cdef Job job
    memset(&job, 0, sizeof(Job))
    open_loss(&job.loss, state, owner)
    cdef Py_ssize_t model, i, k, n_models = margins.shape[0], n_outputs = job.loss.n_outputs
    job.n_rows, job.n_lanes, job.n_totals = margins.shape[1], 1, 1
    open_targets(&job, targets, owner)
    open_errors(&job, errors, gain)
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
                if job.errors.weights != NULL:
                    count_errors(&job, i)
                given += n_outputs


def error_quantiles(
    const double[:, :, ::1] weights, const double[::1] edges, double n_rows, const double[:] levels
):
    """The `error_quantile` of each candidate's histogram of each output."""
    found = np.empty((weights.shape[0], weights.shape[1]))
    cdef double[:, ::1] quantiles = found
    cdef Py_ssize_t candidate, k
    for candidate in range(weights.shape[0]):
        for k in range(weights.shape[1]):
            quantiles[candidate, k] = error_quantile(
                &weights[candidate, k, 0], &edges[0], weights.shape[2], n_rows, levels[k]
            )
    return found
