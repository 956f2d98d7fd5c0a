# The terms of a model, each with a forward step and an update that work on a job.
#
# The linear terms (the weights and the intercept) start a row's outputs. The factors give sums over
# its entries, from which the pairs or the network add to those outputs. steps.pxi calls them in
# that order. `single` promises one output.

from libc.math cimport fabs, isfinite

from ..codes cimport FACTORS, INTERCEPT, N_TERMS, WEIGHTS
from ..job cimport Job
from ..memory cimport real
from ..rows cimport Row
from ..table cimport Table
from ..update cimport at_least, clip
from .factors cimport backward_pairs, forward_factors, forward_pairs, update_factors
from .intercept cimport forward_intercept, update_intercept
from .weights cimport forward_several, forward_single, update_several, update_single


cdef inline void forward_linear(
    Job* job, const Row* row, const real* x, bint single, int form, bint keeps
) noexcept nogil:
    """Start `job.outputs`. With `keeps`, an update may follow."""
    cdef const double* intercepts = forward_intercept(&job.tables[INTERCEPT], single, form)
    cdef Table* table = &job.tables[WEIGHTS]
    cdef Py_ssize_t k, first = job.first_output, last = job.last_output
    if single:
        job.outputs[0] = forward_single(table, row.slots, x, row.size, form, keeps) + intercepts[0]
    else:
        forward_several(table, row.slots, x, row.size, job.outputs, first, last, form)
        for k in range(first, last):
            job.outputs[k] += intercepts[k]


cdef inline void update_weights(
    Job* job, Table* table, const Row* row, const real* x, real dither, bint single, int form
) noexcept nogil:
    cdef const double* gradients = job.gradients
    cdef const double* multipliers = job.multipliers
    if single:
        update_single(
            table, row.slots, x, row.size, <real>gradients[0], <real>multipliers[0], dither, form
        )
    else:
        update_several(table, row.slots, x, row.size, gradients, multipliers, dither, form)


cdef inline void update_linear(
    Job* job, const Row* row, const real* x, real dither, bint single, int form
) noexcept nogil:
    update_intercept(&job.tables[INTERCEPT], job.gradients, job.multipliers, single, form)
    update_weights(job, &job.tables[WEIGHTS], row, x, dither, single, form)


cdef inline void forward_sums(
    Job* job, const Row* row, const real* x, Py_ssize_t stride, bint has_network, int form
) noexcept nogil:
    """Find `job.factor_sums` and, unless a network is to read those, add their pairs."""
    cdef real* sums = <real*>job.factor_sums
    forward_factors(&job.tables[FACTORS], row, x, sums, job.learns, stride, form)
    if not has_network:
        job.outputs[0] += forward_pairs(sums, stride)


cdef inline void update_sums(
    Job* job, const Row* row, const real* x, real dither, Py_ssize_t stride, bint has_network,
    int form,
) noexcept nogil:
    """A network has left its `job.factor_gradients` by now."""
    cdef const real* sums = <const real*>job.factor_sums
    cdef real* gradients = <real*>job.factor_gradients
    cdef double gradient = job.gradients[0]
    if not has_network:
        if not isfinite(job.outputs[0]):  # the sums have overflowed, and have nothing to teach
            return
        if job.excess > 0:  # a far value is in every pair of its row, and would swell all their n
            gradient /= 1 + job.excess / job.value_limit
        backward_pairs(sums, <real>gradient, gradients, stride)
    update_factors(
        &job.tables[FACTORS], row, x, sums, gradients, <real>job.multipliers[0], dither, stride,
        has_network, form,
    )


cdef inline double clip_values(const Job* job, real* x, Py_ssize_t size) noexcept nogil:
    """Clip a row at the limit, and return how far beyond it the values were."""
    cdef real limit = <real>job.value_limit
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


cdef inline void forget(Job* job) noexcept nogil:
    cdef Py_ssize_t term
    for term in range(N_TERMS):
        if job.tables[term].cells != NULL:
            job.tables[term].scale[0] *= job.loss.decay
