# Between the user's units of a target and those in which the model learns.
#
# A margin is `center + unit * the sum of the terms`. The centre is the base rate: the log-odds, the
# log share of a class or the log mean, net of offsets. For a target with units it is its mean, its
# median or its quantile. So the weights start from 0, and a row of new features counts as average.
# Both follow the rows, and each row is predicted before they have seen its target.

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
    Level,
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
    Py_ssize_t n_outputs  # of one lane
    Level* levels  # of each output; all lanes share them
    bint has_center, has_unit, clips
    double prior  # the weight of half a row
    double decay  # of forgetting, for each row
    Window window

cdef struct Aim:
    # One output's target in the units of learning.
    double target
    double shift  # what is added to the sum of the terms
    double typical  # see `loss_and_gradient`
    double gradient_limit
    double loss_limit  # of a row's score, so that one wild row decides no comparison
    double loss_unit


cdef inline bint has_units(int kind) noexcept nogil:
    """Whether the loss is a function of the margin minus the target."""
    return SQUARED_ERROR <= kind <= QUANTILE


cdef inline double typical_target(const Level* level) noexcept nogil:
    """The mean of the targets, weighted by their sizes: unlike the plain mean, 0 does not count."""
    cdef double mean = level.moments.all.mean
    return mean + level.moments.all.variance / mean if mean > 0 else 1.0


cdef inline void take_aim(
    Aim* aim, const Loss* loss, const Level* level, double y, double offset
) noexcept nogil:
    aim.target, aim.shift, aim.loss_unit = y, level.center + offset, 1
    aim.gradient_limit, aim.loss_limit = INFINITY, FAR
    if loss.kind < SQUARED_ERROR:
        return
    cdef double limit = level.error_limit, unit = level.unit
    if has_units(loss.kind):
        aim.target, aim.shift, aim.loss_unit = (y - aim.shift) / unit, 0, unit
        limit /= unit
        aim.loss_limit = limit
        if loss.kind <= HUBER:
            aim.loss_unit, aim.loss_limit = unit * unit, limit * limit / 2
        if loss.has_unit and level.spread == 0:
            aim.gradient_limit = aim.loss_limit = 0  # an error has no size yet; the centre moves
        elif loss.clips and loss.kind == SQUARED_ERROR:
            aim.gradient_limit = limit
        return
    aim.typical = typical_target(level)
    if loss.kind == TWEEDIE:
        limit *= exponential((1 - loss.parameter) * level.center)
        if loss.has_unit:  # amounts are divided by their mean, which counts cannot be
            aim.target, aim.shift, aim.typical = y / level.ratio, offset, aim.typical / level.ratio
            aim.loss_unit = exponential((2 - loss.parameter) * level.center)
            limit /= aim.loss_unit
    aim.loss_limit = <double>FAR * at_least(limit, 1.0)
    if loss.has_center and level.observed == 0:
        aim.gradient_limit = 0  # the centre has no size yet, so an error would be of any size
    elif loss.clips:
        aim.gradient_limit = limit


cdef inline void set_base_rate(const Loss* loss, Level* level, double tolerance) noexcept nogil:
    """Half an event is assumed beforehand. A logarithm is slow, so small changes may wait."""
    cdef double observed = level.observed + loss.prior, expected = level.expected + loss.prior
    if loss.kind >= POISSON:
        observed, expected = typical_target(level), level.expected
        observed = at_most(observed, 1.0) if loss.kind == POISSON else observed
        observed = level.observed + loss.prior * observed
    if fabs(observed - level.ratio * expected) > tolerance * observed:
        level.ratio = at_least(finite(observed / expected), 1e-150)
        level.center = log(level.ratio)


cdef inline void follow_base_rate(
    const Loss* loss, Level* level, double observed, double expected
) noexcept nogil:
    level.observed = level.observed * loss.decay + observed
    level.expected = level.expected * loss.decay + expected
    set_base_rate(loss, level, 1 / 128.0)


cdef inline void follow_classes(
    const Loss* loss, const double* y, const double* offsets, double weight, Py_ssize_t n_outputs
) noexcept nogil:
    """`expected` adds up what the offsets alone would predict, as Mantel and Haenszel do."""
    cdef Py_ssize_t k
    cdef double top = -INFINITY, total = 0, p = 0.5, observed, expected
    cdef Level* level
    if loss.kind == SOFTMAX and offsets != NULL:
        for k in range(n_outputs):
            top = at_least(offsets[k], top)
        for k in range(n_outputs):
            total += exponential(offsets[k] - top)
    for k in range(n_outputs):
        level = &loss.levels[k]
        level.n_rows = level.n_rows * loss.decay + 1
        level.n_events = level.n_events * loss.decay + y[k]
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
        follow_base_rate(loss, level, weight * observed, weight * expected)


cdef inline void follow_amount(
    const Loss* loss, Level* level, double y, double offset, double weight
) noexcept nogil:
    """Behind a log link."""
    cdef double power = loss.parameter if loss.kind == TWEEDIE else 1.0, exposure = 1
    y = observe(&level.moments, y, weight, &loss.window, False)
    level.error_limit = at_least(limit_of(&level.moments), <double>FAR * level.moments.all.mean)
    if loss.has_center:
        if offset != 0:
            offset = clip(offset, 200.0)
            y *= exponential((1 - power) * offset)
            exposure = exponential((2 - power) * offset)
        follow_base_rate(loss, level, weight * y, weight * exposure)


cdef inline bint has_outgrown(double spread, double unit) noexcept nogil:
    return spread > 0 and not unit / 4 <= spread <= 2 * unit


cdef inline bint follow_number(
    const Loss* loss, Level* level, double value, double weight, double quantile
) noexcept nogil:
    """For a target with units. Returns whether its spread has left the unit behind."""
    cdef bint robust = loss.kind != SQUARED_ERROR
    # Amounts that were meant to be 0 often hold what a subtraction left over, which is no bulk.
    if fabs(value) < 1e-12 * at_most(level.spread, 1.0):
        value = 0
    elif 0 < level.spread + fabs(level.center) < 1e-12 * at_most(fabs(value), 1.0):
        level.moments.all.mean = level.moments.all.variance = level.moments.reach = level.spread = 0
    observe(&level.moments, value, weight, &loss.window, robust)
    cdef double mean = level.moments.all.mean, spread = 0, share, step
    if not is_constant(&level.moments.all):
        spread = sqrt(level.moments.all.variance)
    if not loss.has_center:
        spread = sqrt(spread * spread + mean * mean)
    elif level.n_rows < loss.window.size:  # later it would compete with a weight for any trend
        level.n_rows += 1
        level.expected += weight
        if robust and spread > 0:  # Robbins and Monro's search for a quantile
            share = weight / level.expected
            step = (quantile - (value < level.center)) / (1.6 * quantile * (1 - quantile))
            # A step all the way would leave this target in the model.
            step = clip(share * step * spread, fabs(value - level.center) / 2)
            mean += clip(level.center + step - mean, <double>FAR * spread)
        level.center = mean
    level.error_limit = at_least(limit_of(&level.moments), <double>FAR * spread)
    if not loss.has_unit or spread == 0:
        return False
    if level.spread == 0 or level.moments.n_changes <= N_FREE_CHANGES:
        level.unit = spread
    level.spread = spread
    return has_outgrown(spread, level.unit)


cdef inline bint follow_targets(
    const Loss* loss, const double* y, const double* offsets, double weight, Py_ssize_t n_outputs
) noexcept nogil:
    """Take in one row's targets. Returns whether an output needs a new unit."""
    cdef Py_ssize_t k
    cdef double offset, quantile
    cdef bint needs_unit = False
    if loss.kind < SQUARED_ERROR:
        follow_classes(loss, y, offsets, weight, n_outputs)
        return False
    for k in range(n_outputs):
        offset = 0.0 if offsets == NULL else offsets[k]
        if not has_units(loss.kind):
            follow_amount(loss, &loss.levels[k], y[k], offset, weight)
        elif loss.has_unit or loss.clips:
            quantile = loss.quantiles[k] if loss.kind == QUANTILE else 0.5
            needs_unit |= follow_number(loss, &loss.levels[k], y[k] - offset, weight, quantile)
    return needs_unit
