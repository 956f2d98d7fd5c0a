# From a row's outputs to its margins, its loss and its gradients.

from .codes cimport FAR, NEW_UNIT, SOFTMAX
from .job cimport Job
from .losses cimport loss_and_gradient
from .random cimport uniform
from .targets cimport follow_targets, take_aim
from .update cimport at_most, clip, finite

# `single` promises one lane with one output, so that the loops over them drop out.


cdef inline void report_margins(Job* job, Py_ssize_t i, bint single) noexcept nogil:
    """Those of the leading lane, in the user's units, before any offset."""
    cdef Py_ssize_t k, n_outputs = 1 if single else job.loss.n_outputs
    cdef double output
    for k in range(n_outputs):
        output = finite(job.outputs[0 if single else job.places[job.leader * n_outputs + k]])
        output = job.loss.levels[k].center + job.loss.levels[k].unit * output
        job.margins_out[i * n_outputs + k] = clip(output, 1e308)


cdef inline void read_labels(Job* job, Py_ssize_t i, Py_ssize_t n_outputs) noexcept nogil:
    """A lone target for several outputs, or for a softmax, is the number of a class."""
    cdef bint is_class = job.n_targets != n_outputs or job.loss.kind == SOFTMAX
    cdef Py_ssize_t k
    for k in range(n_outputs):
        job.labels[k] = <double>(job.y[i] == k) if is_class else job.y[i * n_outputs + k]


cdef inline void compute_gradients(Job* job, Py_ssize_t i, bint single) noexcept nogil:
    """Lanes share the row's targets and offsets."""
    cdef Py_ssize_t n_outputs = 1 if single else job.loss.n_outputs, lane, k, j
    cdef Py_ssize_t n_lanes = 1 if single else job.n_lanes
    cdef double weight = 1.0 if job.sample_weight == NULL else job.sample_weight[i]
    cdef double total, score, share = weight / n_outputs
    cdef const double* offsets = NULL
    if job.offsets != NULL:
        offsets = job.offsets + i * n_outputs
    read_labels(job, i, n_outputs)
    for k in range(n_outputs):
        take_aim(
            &job.aims[k], &job.loss, &job.loss.levels[k], job.labels[k],
            0.0 if offsets == NULL else offsets[k],
        )
        if job.excess > 0:
            job.aims[k].gradient_limit /= FAR  # times a far value, it would swell n for good
    for lane in range(n_lanes):
        for k in range(n_outputs):
            j = lane * n_outputs + k
            job.margins[j] = finite(job.outputs[0 if single else job.places[j]] + job.aims[k].shift)
            job.targets[j], job.typical[j] = job.aims[k].target, job.aims[k].typical
    loss_and_gradient(
        job.loss.kind, job.loss.parameter, job.loss.quantiles, job.margins, job.targets,
        job.typical, job.derivatives, job.losses, n_lanes * n_outputs, n_outputs,
    )
    for lane in range(n_lanes):
        total = score = 0
        for k in range(n_outputs):
            j = lane * n_outputs + k
            job.gradients[0 if single else job.places[j]] = weight * clip(
                job.derivatives[j], job.aims[k].gradient_limit
            )
            total += job.losses[j] * job.aims[k].loss_unit
            score += at_most(job.losses[j], job.aims[k].loss_limit)
        if job.n_totals > 1:
            job.totals[lane] += share * total
        elif lane == job.leader:
            job.totals[0] += share * total
        if job.scores != NULL:
            job.scores[lane] += share * score
    job.totals[job.n_totals] += weight
    if job.scores != NULL:
        job.scores[n_lanes] += weight
    if job.follows and follow_targets(&job.loss, job.labels, offsets, weight, n_outputs):
        job.outcome = NEW_UNIT


cdef inline void load_multipliers(Job* job, Py_ssize_t i, bint single) noexcept nogil:
    cdef Py_ssize_t k, lane, per_lane = 1 if single else job.last_output // job.n_schedules
    for lane in range(1 if single else job.n_schedules):
        for k in range(per_lane):
            job.multipliers[lane * per_lane + k] = job.schedule[i * job.n_schedules + lane]


cdef inline double dither_at(const Job* job, Py_ssize_t i) noexcept nogil:
    if job.first_step + i < job.first_dithered_step:
        return 0
    return uniform(~job.seed, job.first_step + i) - 0.5
