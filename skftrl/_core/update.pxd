# FTRL-Proximal for one weight: Algorithm 1 of McMahan et al., "Ad Click Prediction: a View from
# the Trenches" (2013). The state is z and n; the weight is derived from them.
#
# A cell holds n as its root, so that predicting takes no square root. Exactly, `root` is what
# sqrt(initial_accumulator + n) has grown by, which is 0 for a feature that was never seen.

from libc.math cimport INFINITY, pow, powf, sqrt, sqrtf
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from .memory cimport LINE_FLOATS, real


# The parameters are laid out so that they vectorise: each is repeated for every number of a cache
# line. These are their offsets from number j.
cdef enum:
    INVERSE_RATE = 0 * LINE_FLOATS
    EXPONENT = 1 * LINE_FLOATS  # of the root: 1 in the paper
    BETA = 2 * LINE_FLOATS
    FIRST_ROOT = 3 * LINE_FLOATS  # sqrt(initial_accumulator)
    L1 = 4 * LINE_FLOATS
    L2 = 5 * LINE_FLOATS
    SHRINKAGE = 6 * LINE_FLOATS
    # Bounds. Were they constants, GCC would compare and blend where one instruction will do.
    MAX_GRADIENT = 7 * LINE_FLOATS
    MAX_ROOT = 8 * LINE_FLOATS
    MAX_Z = 9 * LINE_FLOATS
    MIN_WEIGHT = 10 * LINE_FLOATS  # one of these two is 0 if the weight's sign is bounded
    MAX_WEIGHT = 11 * LINE_FLOATS
    PARAMS_SIZE = 12 * LINE_FLOATS

# The forms of the arithmetic, from the simplest to the most general. The loops are compiled for
# each, so that what a form lacks costs nothing. On a model that two forms can serve, both give the
# same bits.
cdef enum:
    COMPACT  # the cells hold weights
    PLAIN  # no forgetting, dither or initial accumulator, and no L1 penalty on vectors
    ROOT  # the exponent is 1
    POWER

# Forgetting shrinks every z and root after each row. To make that cost nothing, a table stores them
# divided by `scale`, and shrinks only that one number. Without forgetting, `scale` is 1.


cdef inline real at_most(real value, real bound) noexcept nogil:
    return value if value < bound else bound


cdef inline real at_least(real value, real bound) noexcept nogil:
    return value if value > bound else bound


cdef inline real clip(real value, real bound) noexcept nogil:
    """Into [-bound, bound]. NaN becomes `bound`, so the result is always finite."""
    return at_least(at_most(value, bound), <real>-bound)


cdef inline real finite(real value) noexcept nogil:
    return clip(value, <real>(1e37 if real is float else 1e150))


cdef inline real square_root(real value) noexcept nogil:
    if real is float:
        return sqrtf(value)
    else:
        return sqrt(value)


cdef inline void set_bounds(real* params, int sign) noexcept nogil:
    """Set the limits that keep the state finite, whatever the data and the rate."""
    params[MAX_GRADIENT] = <real>1e12  # leaves room in float32 to add up 1e12 squares
    params[MAX_ROOT] = <real>(3e18 if real is float else 1e150)
    params[MAX_Z] = finite(<real>INFINITY)
    params[MIN_WEIGHT] = <real>0 if sign > 0 else -params[MAX_Z]
    params[MAX_WEIGHT] = <real>0 if sign < 0 else params[MAX_Z]


cdef inline real inverse_step_size(real root, const real* params, int form) noexcept nogil:
    """Return r(n) = (beta + sqrt(n)) / learning_rate."""
    if form != PLAIN:
        root += params[FIRST_ROOT]
    if form == POWER and params[EXPONENT] != 1:
        if real is float:
            root = powf(root, params[EXPONENT])
        else:
            root = pow(root, params[EXPONENT])
    return (params[BETA] + root) * params[INVERSE_RATE]


cdef inline real divisor(real root, const real* params, real scale, int form) noexcept nogil:
    return inverse_step_size(<real>(root * scale), params, form) + params[L2]


cdef inline real beyond_l1(real z, real l1) noexcept nogil:
    """Soft-threshold -z by the L1 penalty."""
    return clip(z, l1) - z


cdef inline real weight(real z, real root, const real* params, real scale, int form) noexcept nogil:
    """Return the w that minimises z w + l1 |w| + (r(n) + l2) w**2 / 2, within its bounds."""
    if form == COMPACT:
        return z
    cdef real below = divisor(root, params, scale, form)
    cdef real w = beyond_l1(<real>(z * scale), params[L1]) / below
    w = at_least(at_most(w, params[MAX_WEIGHT]), params[MIN_WEIGHT])
    return w if below > 0 else <real>0


cdef inline real add_to_n(
    real* root, real square, const real* params, real scale, int form
) noexcept nogil:
    """Add a squared gradient to n. Returns sigma, by which r(n) has grown."""
    cdef real unscale = <real>1 / scale, old = root[0], new
    cdef real first = <real>0 if form == PLAIN else params[FIRST_ROOT] * unscale
    cdef real whole = old if form == PLAIN else old + first
    new = square_root(<real>(whole * whole + square * unscale * unscale))
    if form != PLAIN:
        new -= first
    new = root[0] = at_least(at_most(new, params[MAX_ROOT]), old)
    if form == POWER and params[EXPONENT] != 1:
        return inverse_step_size(new, params, form) - inverse_step_size(old, params, form)
    return (new - old) * scale * params[INVERSE_RATE]


cdef inline real add_to_z(real z, real change, real dither) noexcept nogil:
    """Return z plus a change.

    On a long stream, z grows until float32 would round small changes away. A `dither` that is
    uniform in (-1/2, 1/2) makes the rounding stochastic, so that the sum is right on average.
    """
    if real is float:
        if dither != 0:
            change += dither * last_place(z)
    return z + change


cdef inline float last_place(float value) noexcept nogil:
    """The distance between two neighbouring floats of this size."""
    cdef uint32_t bits
    memcpy(&bits, &value, 4)
    bits &= 0x7F800000U  # the exponent alone
    memcpy(&value, &bits, 4)
    return value * <float>(1 / 8388608.0)


cdef inline void update(
    real* z, real* root, real w, real gradient, real multiplier, const real* params, real scale,
    real dither, int form,
) noexcept nogil:
    """Learn from one gradient. `multiplier` is the schedule's."""
    cdef real g = clip(<real>(gradient + params[SHRINKAGE] * w), params[MAX_GRADIENT])
    cdef real sigma = add_to_n(root, <real>(g * g), params, scale, form)
    cdef real change = (multiplier * g - sigma * w) * (<real>1 / scale)
    z[0] = clip(add_to_z(z[0], change, dither), params[MAX_Z])
