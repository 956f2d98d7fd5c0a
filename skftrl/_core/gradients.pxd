# From a row's outputs to its margins, its loss and its gradients.

from .codes cimport FAR, NEW_SCALE, SOFTMAX
from .context cimport LoopContext
from .losses cimport loss_and_gradient
from .random cimport uniform
from .targets cimport update_scalers, scale_target
from .update cimport at_most, clip, finite

# `single` promises one replica with one output, so that the loops over them drop out.


cdef inline void report_margins(LoopContext* ctx, Py_ssize_t i, bint single) noexcept nogil:
    """Write the best replica's margins, in the user's units and before any offset."""
    cdef Py_ssize_t k, at, n_outputs = 1 if single else ctx.loss.n_outputs
    cdef double output
    for k in range(n_outputs):
        at = 0 if single else ctx.output_index[ctx.best_replica * n_outputs + k]
        output = finite(ctx.outputs[at])
        output = ctx.loss.scalers[k].center + ctx.loss.scalers[k].scale * output
        ctx.margins_out[i * n_outputs + k] = clip(output, 1e308)


cdef inline void read_labels(LoopContext* ctx, Py_ssize_t i, Py_ssize_t n_outputs) noexcept nogil:
    """Read each output's target. A single target for several outputs is the number of a class."""
    cdef bint is_class = ctx.n_targets != n_outputs or ctx.loss.kind == SOFTMAX
    cdef Py_ssize_t k
    for k in range(n_outputs):
        ctx.labels[k] = <double>(ctx.y[i] == k) if is_class else ctx.y[i * n_outputs + k]


cdef inline void compute_gradients(LoopContext* ctx, Py_ssize_t i, bint single) noexcept nogil:
    """Compute each replica's loss and gradients for row i, and add to the totals."""
    cdef Py_ssize_t n_outputs = 1 if single else ctx.loss.n_outputs, replica, k, j
    cdef Py_ssize_t n_replicas = 1 if single else ctx.n_replicas
    cdef double weight = 1.0 if ctx.sample_weight == NULL else ctx.sample_weight[i]
    cdef double output, total, score, share = weight / n_outputs
    cdef const double* offsets = NULL
    if ctx.offsets != NULL:
        offsets = ctx.offsets + i * n_outputs
    read_labels(ctx, i, n_outputs)
    for k in range(n_outputs):
        scale_target(
            &ctx.scaled[k], &ctx.loss, &ctx.loss.scalers[k], ctx.labels[k],
            0.0 if offsets == NULL else offsets[k],
        )
        if ctx.excess > 0:
            ctx.scaled[k].gradient_limit /= FAR  # times a far value, it would swell n for good
    for replica in range(n_replicas):
        for k in range(n_outputs):
            j = replica * n_outputs + k
            output = ctx.outputs[0 if single else ctx.output_index[j]]
            ctx.margins[j] = finite(output + ctx.scaled[k].shift)
            ctx.targets[j], ctx.typical[j] = ctx.scaled[k].target, ctx.scaled[k].typical
    loss_and_gradient(
        ctx.loss.kind, ctx.loss.parameter, ctx.loss.quantiles, ctx.margins, ctx.targets,
        ctx.typical, ctx.derivatives, ctx.losses, n_replicas * n_outputs, n_outputs,
    )
    for replica in range(n_replicas):
        total = score = 0
        for k in range(n_outputs):
            j = replica * n_outputs + k
            ctx.gradients[0 if single else ctx.output_index[j]] = weight * clip(
                ctx.derivatives[j], ctx.scaled[k].gradient_limit
            )
            total += ctx.losses[j] * ctx.scaled[k].loss_scale
            score += at_most(ctx.losses[j], ctx.scaled[k].loss_limit)
        if ctx.n_totals > 1:
            ctx.totals[replica] += share * total
        elif replica == ctx.best_replica:
            ctx.totals[0] += share * total
        if ctx.scores != NULL:
            ctx.scores[replica] += share * score
    ctx.totals[ctx.n_totals] += weight
    if ctx.scores != NULL:
        ctx.scores[n_replicas] += weight
    if ctx.updates_scaler and update_scalers(&ctx.loss, ctx.labels, offsets, weight, n_outputs):
        ctx.outcome = NEW_SCALE


cdef inline void load_multipliers(LoopContext* ctx, Py_ssize_t i, bint single) noexcept nogil:
    cdef Py_ssize_t k, replica, per_replica = 1 if single else ctx.last_output // ctx.n_schedules
    for replica in range(1 if single else ctx.n_schedules):
        for k in range(per_replica):
            ctx.multipliers[replica * per_replica + k] = ctx.schedule[i * ctx.n_schedules + replica]


cdef inline double dither_at(const LoopContext* ctx, Py_ssize_t i) noexcept nogil:
    if ctx.first_step + i < ctx.first_dithered_step:
        return 0
    return uniform(~ctx.seed, ctx.first_step + i) - 0.5
