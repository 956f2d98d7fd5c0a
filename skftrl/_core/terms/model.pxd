# The terms of a model, each with a forward step and an update.
#
# The linear terms (the weights and the intercept) start a row's outputs. The factors give sums over
# its entries, from which the pairs or the network add to those outputs. steps.pxi calls them in
# that order. `single` promises one output.

from libc.math cimport fabs, isfinite

from ..codes cimport FACTORS, INTERCEPT, N_TERMS, WEIGHTS
from ..context cimport LoopContext
from ..memory cimport real
from ..rows cimport Row
from ..table cimport Table
from ..update cimport at_least, clip
from .factors cimport backward_pairs, forward_factors, forward_pairs, update_factors
from .intercept cimport forward_intercept, update_intercept
from .weights cimport forward_several, forward_single, update_several, update_single


cdef inline void forward_linear(
    LoopContext* ctx, const Row* row, const real* x, bint single, int form, bint keeps
) noexcept nogil:
    """Start `ctx.outputs`. With `keeps`, an update may follow."""
    cdef const double* intercepts = forward_intercept(&ctx.tables[INTERCEPT], single, form)
    cdef Table* table = &ctx.tables[WEIGHTS]
    cdef Py_ssize_t k, first = ctx.first_output, last = ctx.last_output
    if single:
        ctx.outputs[0] = forward_single(table, row.slots, x, row.size, form, keeps) + intercepts[0]
    else:
        forward_several(table, row.slots, x, row.size, ctx.outputs, first, last, form)
        for k in range(first, last):
            ctx.outputs[k] += intercepts[k]


cdef inline void update_weights(
    LoopContext* ctx, Table* table, const Row* row, const real* x, real dither, bint single,
    int form
) noexcept nogil:
    cdef const double* gradients = ctx.gradients
    cdef const double* multipliers = ctx.multipliers
    if single:
        update_single(
            table, row.slots, x, row.size, <real>gradients[0], <real>multipliers[0], dither, form
        )
    else:
        update_several(table, row.slots, x, row.size, gradients, multipliers, dither, form)


cdef inline void update_linear(
    LoopContext* ctx, const Row* row, const real* x, real dither, bint single, int form
) noexcept nogil:
    update_intercept(&ctx.tables[INTERCEPT], ctx.gradients, ctx.multipliers, single, form)
    update_weights(ctx, &ctx.tables[WEIGHTS], row, x, dither, single, form)


cdef inline void forward_sums(
    LoopContext* ctx, const Row* row, const real* x, Py_ssize_t stride, bint has_network, int form
) noexcept nogil:
    """Find `ctx.factor_sums` and, unless a network is to read those, add their pairs."""
    cdef real* sums = <real*>ctx.factor_sums
    forward_factors(&ctx.tables[FACTORS], row, x, sums, ctx.learns, stride, form)
    if not has_network:
        ctx.outputs[0] += forward_pairs(sums, stride)


cdef inline void update_sums(
    LoopContext* ctx, const Row* row, const real* x, real dither, Py_ssize_t stride,
    bint has_network, int form,
) noexcept nogil:
    """A network has left its `ctx.factor_gradients` by now."""
    cdef const real* sums = <const real*>ctx.factor_sums
    cdef real* gradients = <real*>ctx.factor_gradients
    cdef double gradient = ctx.gradients[0]
    if not has_network:
        if not isfinite(ctx.outputs[0]):  # the sums have overflowed, and have nothing to teach
            return
        if ctx.excess > 0:  # a far value is in every pair of its row, and would swell all their n
            gradient /= 1 + ctx.excess / ctx.value_limit
        backward_pairs(sums, <real>gradient, gradients, stride)
    update_factors(
        &ctx.tables[FACTORS], row, x, sums, gradients, <real>ctx.multipliers[0], dither, stride,
        has_network, form,
    )


cdef inline double clip_values(const LoopContext* ctx, real* x, Py_ssize_t size) noexcept nogil:
    """Clip a row at the limit, and return how far beyond it the values were."""
    cdef real limit = <real>ctx.value_limit
    cdef Py_ssize_t i
    cdef int n_far = 0
    cdef double excess = 0
    for i in range(size):
        n_far += (x[i] > limit) | (x[i] < -limit)
    if n_far:
        for i in range(size):
            excess += at_least(fabs(x[i]) - limit, 0.0)
            x[i] = clip(x[i], limit)
    return excess


cdef inline void forget(LoopContext* ctx) noexcept nogil:
    cdef Py_ssize_t term
    for term in range(N_TERMS):
        if ctx.tables[term].cells != NULL:
            ctx.tables[term].scale[0] *= ctx.loss.decay
