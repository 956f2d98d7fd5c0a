# The loops over a block of rows. Each row takes these steps:
#
#     load (rows.pxd) -> standardise (standardize.pxd) -> find its cells (slots.pxd)
#         -> forward (terms/) -> loss (gradients.pxd) -> update (terms/, update.pxd)
#
# baseline.pyx, avx2.pyx and avx512.pyx compile this file for their instruction sets.

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from .barrier cimport LEARNER, LOADER
from .codes cimport WEIGHTS
from .context cimport (
    RING,
    LoopContext,
    ThreadGroup,
    allocate_ring,
    open_errors,
    open_context,
    open_learning,
    open_targets,
    open_totals,
)
from .losses cimport logistic
from .memory cimport doubles, longs, real
from .random cimport mix, uniform

import numpy as np

cnp.import_array()

cdef extern from *:
    """
    #if defined(__GNUC__)
    /* The loops pass constants as flags, and count on inlining to remove the branches. */
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #endif
    """

include "scan.pxi"
include "steps.pxi"
include "row_by_row.pxi"


cdef void run(LoopContext* ctx) noexcept nogil:
    if ctx.tables[WEIGHTS].real_size == 4:
        run_rows(ctx, <float*>ctx.tables[WEIGHTS].cells)
    else:
        run_rows(ctx, <double*>ctx.tables[WEIGHTS].cells)


cdef int run_alone(LoopContext* ctx, list owner) except -1:
    allocate_ring(ctx, RING, owner)
    with nogil:
        run(ctx)
    return 0


def predict(state, X, rows, margins, shifts):
    """Write the margins of some rows: a slice, or an array of row numbers.

    Any `shifts` are added, as NumPy would take longer for that than a row takes here.
    """
    cdef list owner = []
    cdef LoopContext ctx
    open_context(&ctx, state, state.averages or state.tables, X, rows, owner)
    ctx.margins_out = doubles(margins, ctx.n_rows * ctx.loss.n_outputs)
    run_alone(&ctx, owner)
    cdef Py_ssize_t i, k, n_outputs = ctx.loss.n_outputs
    cdef const double* shift = doubles(shifts, n_outputs)
    if shift != NULL:
        for i in range(ctx.n_rows):
            for k in range(n_outputs):
                ctx.margins_out[i * n_outputs + k] += shift[k]


def evaluate(state, X, rows, targets, totals, scores, errors=None, double gain=1):
    """Add the loss on some rows to `totals` and `scores`, and leave the model as it is.

    Any `errors` count each row's, as if it stood for `gain` rows.
    """
    cdef list owner = []
    cdef LoopContext ctx
    open_context(&ctx, state, state.averages or state.tables, X, rows, owner)
    open_targets(&ctx, targets, owner)
    open_totals(&ctx, totals, scores)
    open_errors(&ctx, errors, gain)
    run_alone(&ctx, owner)


def learn(state, X, rows, args):
    """Learn from some rows in turn, count them in `state.t`, and return why that stopped."""
    cdef list owner = []
    cdef LoopContext ctx
    open_context(&ctx, state, state.tables, X, rows, owner)
    open_learning(&ctx, state, args, owner)
    run_alone(&ctx, owner)
    state.t += ctx.n_rows  # here, where Ctrl-C cannot come between the rows and their count
    return ctx.outcome


def learn_in_group(ThreadGroup group):
    """As `learn`, while another thread runs `load_in_group`."""
    cdef LoopContext* ctx = group.contexts[LEARNER]
    with nogil:
        run(ctx)
    group.state.t += ctx.n_rows
    return ctx.outcome


def load_in_group(ThreadGroup group):
    cdef LoopContext* ctx = group.contexts[LOADER]
    with nogil:
        if ctx.tables[WEIGHTS].real_size == 4:
            load_for_learner(ctx, <float*>ctx.tables[WEIGHTS].cells)
        else:
            load_for_learner(ctx, <double*>ctx.tables[WEIGHTS].cells)


def variances(state, X, rows, results, gains, priors):
    """Add to `results`, for each row and output, the sum of x**2 / (n * gain + prior).

    That is how little the model knows about a margin: section 6 of McMahan et al. (2013).
    """
    cdef list owner = []
    cdef LoopContext ctx
    open_context(&ctx, state, state.tables, X, rows, owner)
    allocate_ring(&ctx, RING, owner)
    cdef Py_ssize_t n_outputs = ctx.loss.n_outputs
    cdef double* out = doubles(results, ctx.n_rows * n_outputs)
    cdef const double* gain = doubles(gains, n_outputs)
    cdef const double* prior = doubles(priors, n_outputs)
    with nogil:
        if ctx.tables[WEIGHTS].real_size == 4:
            add_variances(&ctx, <float*>ctx.tables[WEIGHTS].cells, out, gain, prior)
        else:
            add_variances(&ctx, <double*>ctx.tables[WEIGHTS].cells, out, gain, prior)


def both_probabilities(cnp.ndarray margins):
    """For each margin of the second of two classes, the probability of each."""
    cdef Py_ssize_t i, size = cnp.PyArray_SIZE(margins)
    result = np.empty((size, 2))
    cdef const double* given = doubles(margins, size)
    cdef double* out = doubles(result, 0)
    with nogil:
        for i in range(size):  # against a target of 0, the gradient is the probability
            logistic(-given[i], 0, &out[2 * i])
            logistic(given[i], 0, &out[2 * i + 1])
    return result


def shuffle(cnp.ndarray rows, uint64_t seed, uint64_t stream, Py_ssize_t stretch):
    """Fisher and Yates's shuffle, in place, within each stretch of so many rows.

    Each `stream` of a seed gives another order.
    """
    cdef int64_t* items = longs(rows, 0)
    cdef Py_ssize_t i, other, first = 0, size = len(rows)
    seed = mix(seed, stream)
    with nogil:
        for i in range(1, size):
            if i == first + stretch:
                first = i
            other = first + <Py_ssize_t>(uniform(seed, i) * (i - first + 1))
            items[i], items[other] = items[other], items[i]
