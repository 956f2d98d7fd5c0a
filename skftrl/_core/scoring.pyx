"""The losses and errors of margins that come from elsewhere, such as an ensemble's members."""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memset

from .codes cimport OutputScaler
from .errors cimport count_errors, error_quantile
from .gradients cimport compute_gradients
from .context cimport LoopContext, allocate_outputs, open_errors, open_loss, open_targets
from .memory cimport allocate, doubles

import numpy as np

cnp.import_array()


def add_losses(state, targets, cnp.ndarray margins, totals, scores, errors=None, double gain=1):
    """Add up the loss of some models' margins, on a state's target scale, as the loops do.

    `margins` has an axis each for the models, the rows and the outputs. `totals` are in the user's
    units and `scores` on scaled targets, with a pair for each model. Either may be None. Any
    `errors` count each row's, as if it stood for `gain` rows.
    """
    cdef list owner = []
    cdef LoopContext ctx
    memset(&ctx, 0, sizeof(LoopContext))
    open_loss(&ctx.loss, state, owner)
    cdef Py_ssize_t model, i, k, n_models = margins.shape[0], n_outputs = ctx.loss.n_outputs
    ctx.n_rows, ctx.n_replicas, ctx.n_totals = margins.shape[1], 1, 1
    open_targets(&ctx, targets, owner)
    open_errors(&ctx, errors, gain)
    allocate_outputs(&ctx, n_outputs, owner)
    cdef int64_t* output_index = <int64_t*>allocate(owner, 8 * n_outputs)
    for k in range(n_outputs):
        output_index[k] = k
    ctx.output_index = output_index
    cdef const double* given = doubles(margins, n_models * ctx.n_rows * n_outputs)
    cdef double* all_totals = doubles(totals, 2 * n_models)
    cdef double* all_scores = doubles(scores, 2 * n_models)
    cdef const OutputScaler* scalers = ctx.loss.scalers
    cdef double[2] unused = [0, 0]
    with nogil:
        for model in range(n_models):
            ctx.totals = all_totals + 2 * model if all_totals != NULL else &unused[0]
            ctx.scores = all_scores + 2 * model if all_scores != NULL else NULL
            for i in range(ctx.n_rows):
                for k in range(n_outputs):
                    ctx.outputs[k] = (given[k] - scalers[k].center) / scalers[k].scale
                compute_gradients(&ctx, i, False)
                if ctx.errors.weights != NULL:
                    count_errors(&ctx, i)
                given += n_outputs


def error_quantiles(
    const double[:, :, ::1] weights, const double[::1] edges, double n_rows,
    const double[:] probabilities
):
    """The `error_quantile` of each candidate's histogram of each output."""
    found = np.empty((weights.shape[0], weights.shape[1]))
    cdef double[:, ::1] quantiles = found
    cdef Py_ssize_t candidate, k
    for candidate in range(weights.shape[0]):
        for k in range(weights.shape[1]):
            quantiles[candidate, k] = error_quantile(
                &weights[candidate, k, 0], &edges[0], weights.shape[2], n_rows, probabilities[k]
            )
    return found
