# A model is a list of terms, and this is the list. Every loop calls these four steps.
#
# Sparse terms (the weights and the factors) have a cell for each column, and give sums over a row's
# entries. Dense terms (the intercept, and the pairs or the network) turn those sums into outputs.
# `linear` promises one output and no factors.

from libc.math cimport fabs
from libc.stdint cimport int64_t

from ..codes cimport FACTORS, HIDDEN, INTERCEPT, N_TERMS, OUTPUT, WEIGHTS
from ..job cimport Job
from ..memory cimport real
from ..rows cimport Row
from ..table cimport Table
from ..update cimport PLAIN, at_least, clip
from .factors cimport backward_pairs, forward_factors, forward_pairs, update_factors
from .intercept cimport forward_intercept, update_intercept
from .network cimport forward_network, update_network
from .weights cimport forward_several, forward_single, update_several, update_single

# A row's sums are: w . x of each output, how far its values lie beyond the limit, and the factors'.


cdef inline Py_ssize_t count_sums(const Job* job) noexcept nogil:
    return job.tables[WEIGHTS].stride + 1 + 2 * job.tables[FACTORS].stride


cdef inline double clip_values(const Job* job, real* x, Py_ssize_t size) noexcept nogil:
    """Clip a row at the limit, and return how far beyond it the values were."""
    cdef real limit = <real>job.value_limit
    cdef Py_ssize_t i
    cdef int n_far = 0
    cdef double excess = 0
    for i in range(size):
        n_far += x[i] > limit or x[i] < -limit
    if n_far:
        for i in range(size):
            excess += at_least(fabs(x[i]) - limit, 0.0)
            x[i] = clip(x[i], limit)
    return excess


cdef inline void forward_sparse(
    Job* job, const Row* row, real* x, double* sums, bint linear, int form, bint keeps
) noexcept nogil:
    """The sums of a row. Errors come from its true values, and steps from clipped ones."""
    cdef Table* table = &job.tables[WEIGHTS]
    cdef const int64_t* slots = row.slots[WEIGHTS]
    cdef Py_ssize_t stride = 1 if linear else table.stride
    if stride == 1:
        sums[0] = forward_single(table, slots, x, row.size, form, keeps)
    else:
        forward_several(table, slots, x, row.size, sums, job.first_output, job.last_output, form)
    if not linear and job.tables[FACTORS].cells != NULL:
        forward_factors(
            &job.tables[FACTORS], row.slots[FACTORS], x, row.size, sums + stride + 1, form
        )
    sums[stride] = clip_values(job, x, row.size) if keeps and job.clips_steps else 0.0


cdef inline void forward_dense(
    Job* job, const double* sums, real* x, bint linear, int form
) noexcept nogil:
    """From a row's sums to `job.outputs`."""
    cdef const double* intercepts = forward_intercept(&job.tables[INTERCEPT], linear, form)
    cdef Py_ssize_t k
    for k in range(0 if linear else job.first_output, 1 if linear else job.last_output):
        job.outputs[k] = sums[k] + intercepts[k]
    if linear or job.tables[FACTORS].cells == NULL:
        return
    sums += job.tables[WEIGHTS].stride + 1
    if job.tables[OUTPUT].cells == NULL:
        job.outputs[0] += forward_pairs(&job.tables[FACTORS], sums)
    else:
        forward_network(job.tables, sums, job.outputs, <real*>job.tables[HIDDEN].scratch, form)


cdef inline void update_dense(
    Job* job, const double* sums, real dither, bint linear, int form
) noexcept nogil:
    """Learn from `job.gradients`, and leave the derivatives in the factors' sums."""
    update_intercept(&job.tables[INTERCEPT], job.gradients, job.multipliers, linear, form)
    if linear or job.tables[FACTORS].cells == NULL:
        return
    sums += job.tables[WEIGHTS].stride
    # A far value is in every pair of its row, and would swell the n of all the others' factors.
    cdef double damping = 1 / (1 + sums[0] / job.value_limit)
    cdef real* gradients = <real*>job.factor_gradients
    if job.tables[OUTPUT].cells == NULL:
        backward_pairs(&job.tables[FACTORS], sums + 1, job.gradients[0] * damping, gradients)
    else:
        update_network(
            job.tables, sums + 1, job.gradients, gradients, <real>job.multipliers[0], dither, form
        )


cdef inline void update_sparse(
    Job* job, const Row* row, const real* x, real dither, bint linear, int form
) noexcept nogil:
    """It must follow `forward_sparse` on the same row, with `keeps`."""
    cdef Table* weights = &job.tables[WEIGHTS]
    cdef Table* factors = &job.tables[FACTORS]
    cdef const int64_t* slots = row.slots[WEIGHTS]
    cdef real multiplier = <real>job.multipliers[0]
    cdef bint deep = job.tables[OUTPUT].cells != NULL
    cdef const real* gradients
    cdef Py_ssize_t term, size = row.size
    if linear or weights.stride == 1:
        update_single(weights, slots, x, row.size, <real>job.gradients[0], multiplier, dither, form)
    else:
        update_several(weights, slots, x, row.size, job.gradients, job.multipliers, dither, form)
    if not linear and factors.cells != NULL:
        slots, gradients = row.slots[FACTORS], <const real*>job.factor_gradients
        # The default lengths are compiled as constants, which lets their loops unroll.
        if form == PLAIN and factors.stride == 16:
            update_factors(factors, slots, x, size, gradients, multiplier, dither, deep, 16, form)
        elif form == PLAIN and factors.stride == 32:
            update_factors(factors, slots, x, size, gradients, multiplier, dither, deep, 32, form)
        else:
            update_factors(
                factors, slots, x, size, gradients, multiplier, dither, deep, factors.stride, form
            )
    if form != PLAIN and job.loss.decay != 1:
        for term in range(N_TERMS):
            if job.tables[term].cells != NULL:
                job.tables[term].scale[0] *= job.loss.decay
