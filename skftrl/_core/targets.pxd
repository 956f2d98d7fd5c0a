# Scaling the targets, and keeping their centre and scale up to date.
#
# A margin is `center + scale * the sum of the terms`. For classes and counts the centre is the base
# rate: the log-odds, the log share of a class or the log mean, net of offsets. For a residual loss
# it is the target's mean, median or quantile. So the weights start from 0, and a row of new
# features is predicted as average. Each row is predicted before its target updates these.

from libc.math cimport INFINITY, fabs, log, sqrt

from .codes cimport (
    FAR,
    HUBER,
    LOGISTIC,
    POISSON,
    QUANTILE,
    SOFTMAX,
    SQUARED_ERROR,
    TWEEDIE,
    OutputScaler,
)
from .losses cimport exponential
from .moments cimport Window, is_constant, limit_of, observe
from .update cimport at_least, at_most, clip, finite


cdef enum:
    N_FREE_CHANGES = 40  # of the target. Until then the weights are too young to be worth keeping.

cdef struct Loss:
    int kind
    double parameter  # epsilon or the power
    const double* quantiles  # of each output; NULL for any other loss
    Py_ssize_t n_outputs  # of one replica
    OutputScaler* scalers  # of each output; all replicas share them
    bint has_center, has_scale, clips
    double prior  # the weight of half a row
    double decay  # of forgetting, for each row
    Window window

cdef struct ScaledTarget:
    # One output's target, as the loss sees it.
    double target
    double shift  # what is added to the sum of the terms
    double typical  # see `loss_and_gradient`
    double gradient_limit
    double loss_limit  # of a row's score, so that one wild row decides no comparison
    double loss_scale


cdef inline bint is_residual_loss(int kind) noexcept nogil:
    """Whether the loss is a function of the margin minus the target."""
    return SQUARED_ERROR <= kind <= QUANTILE


cdef inline double typical_target(const OutputScaler* scaler) noexcept nogil:
    """The mean of the targets, weighted by their sizes: unlike the plain mean, 0 does not count."""
    cdef double mean = scaler.moments.overall.mean
    return mean + scaler.moments.overall.variance / mean if mean > 0 else 1.0


cdef inline void scale_target(
    ScaledTarget* scaled, const Loss* loss, const OutputScaler* scaler, double y, double offset
) noexcept nogil:
    """Scale one output's target, and set the limits that keep an outlier from dominating."""
    scaled.target, scaled.shift, scaled.loss_scale = y, scaler.center + offset, 1
    scaled.gradient_limit, scaled.loss_limit = INFINITY, FAR
    if loss.kind < SQUARED_ERROR:
        return
    cdef double limit = scaler.error_limit, scale = scaler.scale
    if is_residual_loss(loss.kind):
        scaled.target, scaled.shift, scaled.loss_scale = (y - scaled.shift) / scale, 0, scale
        limit /= scale
        scaled.loss_limit = limit
        if loss.kind <= HUBER:
            scaled.loss_scale, scaled.loss_limit = scale * scale, limit * limit / 2
        if loss.has_scale and scaler.spread == 0:
            # An error has no size yet; the centre moves.
            scaled.gradient_limit = scaled.loss_limit = 0
        elif loss.clips and loss.kind == SQUARED_ERROR:
            scaled.gradient_limit = limit
        return
    scaled.typical = typical_target(scaler)
    if loss.kind == TWEEDIE:
        limit *= exponential((1 - loss.parameter) * scaler.center)
        if loss.has_scale:  # amounts are divided by their mean, which counts cannot be
            scaled.target, scaled.shift = y / scaler.ratio, offset
            scaled.typical /= scaler.ratio
            scaled.loss_scale = exponential((2 - loss.parameter) * scaler.center)
            limit /= scaled.loss_scale
    scaled.loss_limit = <double>FAR * at_least(limit, 1.0)
    if loss.has_center and scaler.observed == 0:
        scaled.gradient_limit = 0  # the centre has no size yet, so an error would be of any size
    elif loss.clips:
        scaled.gradient_limit = limit


cdef inline void set_base_rate(
    const Loss* loss, OutputScaler* scaler, double tolerance
) noexcept nogil:
    """Set the centre to the log of the base rate, with half an event as a prior.

    A logarithm is slow, so a change within the `tolerance` waits.
    """
    cdef double observed = scaler.observed + loss.prior, expected = scaler.expected + loss.prior
    if loss.kind >= POISSON:
        observed, expected = typical_target(scaler), scaler.expected
        observed = at_most(observed, 1.0) if loss.kind == POISSON else observed
        observed = scaler.observed + loss.prior * observed
    if fabs(observed - scaler.ratio * expected) > tolerance * observed:
        scaler.ratio = at_least(finite(observed / expected), 1e-150)
        scaler.center = log(scaler.ratio)


cdef inline void update_base_rate(
    const Loss* loss, OutputScaler* scaler, double observed, double expected
) noexcept nogil:
    scaler.observed = scaler.observed * loss.decay + observed
    scaler.expected = scaler.expected * loss.decay + expected
    set_base_rate(loss, scaler, 1 / 128.0)


cdef inline void update_for_classes(
    const Loss* loss, const double* y, const double* offsets, double weight, Py_ssize_t n_outputs
) noexcept nogil:
    """Update each class's base rate.

    `expected` adds up what the offsets alone would predict, as in Mantel and Haenszel's estimate.
    """
    cdef Py_ssize_t k
    cdef double top = -INFINITY, total = 0, p = 0.5, observed, expected
    cdef OutputScaler* scaler
    if loss.kind == SOFTMAX and offsets != NULL:
        for k in range(n_outputs):
            top = at_least(offsets[k], top)
        for k in range(n_outputs):
            total += exponential(offsets[k] - top)
    for k in range(n_outputs):
        scaler = &loss.scalers[k]
        scaler.n_rows = scaler.n_rows * loss.decay + 1
        scaler.n_events = scaler.n_events * loss.decay + y[k]
        if not loss.has_center:
            continue
        if loss.kind == LOGISTIC:
            if offsets != NULL:
                p = 1 / (1 + exponential(-offsets[k]))
            observed, expected = 2 * y[k] * (1 - p), 2 * (1 - y[k]) * p
        else:
            observed, expected = y[k], 1.0 / n_outputs
            if offsets != NULL:
                expected = exponential(offsets[k] - top) / total
        update_base_rate(loss, scaler, weight * observed, weight * expected)


cdef inline void update_for_amount(
    const Loss* loss, OutputScaler* scaler, double y, double offset, double weight
) noexcept nogil:
    """Update the statistics of a target that has a log link."""
    cdef double power = loss.parameter if loss.kind == TWEEDIE else 1.0, exposure = 1
    y = observe(&scaler.moments, y, weight, &loss.window, False)
    cdef double mean = scaler.moments.overall.mean
    scaler.error_limit = at_least(limit_of(&scaler.moments), <double>FAR * mean)
    if loss.has_center:
        if offset != 0:
            offset = clip(offset, 200.0)
            y *= exponential((1 - power) * offset)
            exposure = exponential((2 - power) * offset)
        update_base_rate(loss, scaler, weight * y, weight * exposure)


cdef inline bint has_outgrown(double spread, double scale) noexcept nogil:
    return spread > 0 and not scale / 4 <= spread <= 2 * scale


cdef inline bint update_for_number(
    const Loss* loss, OutputScaler* scaler, double value, double weight, double quantile
) noexcept nogil:
    """Update the statistics for a residual loss. Return whether the target needs a new scale."""
    cdef bint robust = loss.kind != SQUARED_ERROR
    # An amount that was meant to be 0 often holds the rounding error of a subtraction.
    if fabs(value) < 1e-12 * at_most(scaler.spread, 1.0):
        value = 0
    elif 0 < scaler.spread + fabs(scaler.center) < 1e-12 * at_most(fabs(value), 1.0):
        scaler.moments.overall.mean = scaler.moments.overall.variance = 0
        scaler.moments.outlier_limit = scaler.spread = 0
    observe(&scaler.moments, value, weight, &loss.window, robust)
    cdef double mean = scaler.moments.overall.mean, spread = 0, share, step
    if not is_constant(&scaler.moments.overall):
        spread = sqrt(scaler.moments.overall.variance)
    if not loss.has_center:
        spread = sqrt(spread * spread + mean * mean)
    elif scaler.n_rows < loss.window.size:  # later it would compete with a weight for any trend
        scaler.n_rows += 1
        scaler.expected += weight
        if robust and spread > 0:  # Robbins and Monro's search for a quantile
            share = weight / scaler.expected
            step = (quantile - (value < scaler.center)) / (1.6 * quantile * (1 - quantile))
            # A step all the way would leave this target in the model.
            step = clip(share * step * spread, fabs(value - scaler.center) / 2)
            mean += clip(scaler.center + step - mean, <double>FAR * spread)
        scaler.center = mean
    scaler.error_limit = at_least(limit_of(&scaler.moments), <double>FAR * spread)
    if not loss.has_scale or spread == 0:
        return False
    if scaler.spread == 0 or scaler.moments.n_changes <= N_FREE_CHANGES:
        scaler.scale = spread
    scaler.spread = spread
    return has_outgrown(spread, scaler.scale)


cdef inline bint update_scalers(
    const Loss* loss, const double* y, const double* offsets, double weight, Py_ssize_t n_outputs
) noexcept nogil:
    """Update the statistics with one row's targets. Return whether any needs a new scale."""
    cdef Py_ssize_t k
    cdef double offset, quantile
    cdef bint needs_new_scale = False
    if loss.kind < SQUARED_ERROR:
        update_for_classes(loss, y, offsets, weight, n_outputs)
        return False
    for k in range(n_outputs):
        offset = 0.0 if offsets == NULL else offsets[k]
        if not is_residual_loss(loss.kind):
            update_for_amount(loss, &loss.scalers[k], y[k], offset, weight)
        elif loss.has_scale or loss.clips:
            quantile = loss.quantiles[k] if loss.kind == QUANTILE else 0.5
            needs_new_scale |= update_for_number(
                loss, &loss.scalers[k], y[k] - offset, weight, quantile
            )
    return needs_new_scale
