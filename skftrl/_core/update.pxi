# FTRL-Proximal for one weight: Algorithm 1 of McMahan et al., "Ad Click Prediction: a View from
# the Trenches" (2013). The state is z and n; the weight is derived from them.

from libc.math cimport INFINITY, pow, powf, sqrt, sqrtf

# A rule holds each hyperparameter once for every lane. A pointer to lane j finds them here.
cdef enum:
    INVERSE_RATE = 0 * MAX_LANES
    EXPONENT = 1 * MAX_LANES
    BETA = 2 * MAX_LANES
    ACCUMULATOR = 3 * MAX_LANES
    L1 = 4 * MAX_LANES
    L2 = 5 * MAX_LANES
    SHRINKAGE = 6 * MAX_LANES
    IN_USE = 7 * MAX_LANES  # 0 in the lanes past the last output
    # Bounds. Were they constants, GCC would compare and blend where one instruction will do.
    MOST_G = 8 * MAX_LANES
    MOST_N = 9 * MAX_LANES
    MOST = 10 * MAX_LANES  # of w and z
    RULE_SIZE = 11 * MAX_LANES


cdef inline real at_most(real value, real bound) noexcept nogil:
    return value if value < bound else bound


cdef inline real at_least(real value, real bound) noexcept nogil:
    return value if value > bound else bound


cdef inline real clip(real value, real bound) noexcept nogil:
    """Into [-bound, bound]. NaN becomes `bound`, so the result is always finite."""
    return at_least(at_most(value, bound), <real>-bound)


cdef inline real finite(real value) noexcept nogil:
    return clip(value, <real>(1e37 if real is float else 1e150))


cdef inline void set_bounds(real* rule) noexcept nogil:
    """Whatever the data and the rate, nothing that is stored may overflow."""
    rule[MOST_G] = <real>1e12  # leaves room in float32 to add up 1e13 squares
    rule[MOST_N] = <real>(1e37 if real is float else 1e300)
    rule[MOST] = finite(<real>INFINITY)


cdef inline real strength(real n, const real* rule, bint root) noexcept nogil:
    """r(n), the inverse of the step size. `root` promises that the exponent is one half."""
    cdef real total = rule[ACCUMULATOR] + n
    root = root or rule[EXPONENT] == 0.5  # so that no lane's bits depend on its neighbours
    if real is float:
        total = sqrtf(total) if root else powf(total, rule[EXPONENT])
    else:
        total = sqrt(total) if root else pow(total, rule[EXPONENT])
    return (rule[BETA] + total) * rule[INVERSE_RATE]


cdef inline real weight(real z, real r, const real* rule) noexcept nogil:
    """The minimiser of z w + l1 |w| + (r + l2) w**2 / 2."""
    cdef real divisor = r + rule[L2]
    cdef real w = clip(<real>((clip(z, rule[L1]) - z) / divisor), rule[MOST])
    return w if divisor > 0 else <real>0


# Forgetting shrinks every z and sqrt(n) after each row. To make that cost nothing, a table
# stores z / scale and n / scale**2, and shrinks only `scale`, which is otherwise 1.

cdef inline real read(
    real z, real n, real* r, const real* rule, real scale, bint root
) noexcept nogil:
    """The weight of a stored z and n. Leaves r(n) in `r`, for `update`."""
    r[0] = strength(<real>(n * (scale * scale)), rule, root)
    return weight(<real>(z * scale), r[0], rule)


cdef inline void update(
    real* z, real* n, real w, real r, real gradient, real factor,
    const real* rule, real scale, bint root,
) noexcept nogil:
    """Learn from one gradient. `factor` is the schedule's."""
    cdef real unscale = <real>1 / scale
    cdef real g = clip(<real>(gradient + rule[SHRINKAGE] * w), rule[MOST_G])
    n[0] = at_most(<real>(n[0] + (g * unscale) * (g * unscale)), rule[MOST_N])
    cdef real sigma = strength(<real>(n[0] * (scale * scale)), rule, root) - r
    z[0] = clip(<real>(z[0] + (factor * g - sigma * w) * unscale), rule[MOST])
