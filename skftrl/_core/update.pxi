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
    MAX_GRADIENT = 8 * MAX_LANES
    MAX_N = 9 * MAX_LANES
    MAX_Z = 10 * MAX_LANES  # also of the weight
    MAX_DZ = 11 * MAX_LANES
    RULE_SIZE = 12 * MAX_LANES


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
    rule[MAX_GRADIENT] = <real>1e12  # leaves room in float32 to add up 1e13 squares
    rule[MAX_N] = <real>(1e37 if real is float else 1e300)
    rule[MAX_Z] = finite(<real>INFINITY)
    rule[MAX_DZ] = rule[MAX_Z] / 67108864  # float32 stops adding at 2**25 times the term


cdef inline real inverse_step_size(real n, const real* rule, bint root) noexcept nogil:
    """r(n). `root` promises that the exponent is one half, which lets the loop vectorise."""
    cdef real total = rule[ACCUMULATOR] + n
    root = root or rule[EXPONENT] == 0.5  # so that no lane's bits depend on its neighbours
    if real is float:
        total = sqrtf(total) if root else powf(total, rule[EXPONENT])
    else:
        total = sqrt(total) if root else pow(total, rule[EXPONENT])
    return (rule[BETA] + total) * rule[INVERSE_RATE]


cdef inline real minimizer(real z, real r, const real* rule) noexcept nogil:
    """The w that minimises z w + l1 |w| + (r + l2) w**2 / 2."""
    cdef real divisor = r + rule[L2]
    cdef real w = clip(<real>((clip(z, rule[L1]) - z) / divisor), rule[MAX_Z])
    return w if divisor > 0 else <real>0


# Forgetting shrinks every z and sqrt(n) after each row. To make that cost nothing, a table
# stores z / scale and n / scale**2, and shrinks only `scale`, which is otherwise 1.

cdef inline real weight(
    real z, real n, real* r, const real* rule, real scale, bint root
) noexcept nogil:
    """The weight of a stored z and n. Leaves r(n) in `r`, for `changes`."""
    r[0] = inverse_step_size(<real>(n * (scale * scale)), rule, root)
    return minimizer(<real>(z * scale), r[0], rule)


cdef inline void changes(
    real* dz, real* dn, real n, real w, real r, real gradient, real multiplier,
    const real* rule, real scale, bint root,
) noexcept nogil:
    """What one gradient adds to z and to n. `multiplier` is the schedule's."""
    cdef real unscale = <real>1 / scale
    cdef real g = clip(<real>(gradient + rule[SHRINKAGE] * w), rule[MAX_GRADIENT])
    cdef real square = (g * unscale) * (g * unscale)
    cdef real new_n = at_most(<real>(n + square), rule[MAX_N])
    cdef real sigma = inverse_step_size(<real>(new_n * (scale * scale)), rule, root) - r
    dz[0], dn[0] = (multiplier * g - sigma * w) * unscale, square


cdef inline void add_changes(
    real* z, real* n, real dz, real dn, const real* rule, real dither
) noexcept nogil:
    """Add the changes to the state.

    On a long stream, z grows until float32 would round small changes away. A `dither` that is
    uniform in (-1/2, 1/2) makes the rounding stochastic, so that the sum is right on average.
    """
    if real is float:
        if dither != 0:
            dz += dither * last_place(z[0])
    z[0] = clip(<real>(z[0] + dz), rule[MAX_Z])
    n[0] = at_most(<real>(n[0] + dn), rule[MAX_N])


cdef inline float last_place(float value) noexcept nogil:
    """The distance between two neighbouring floats of this size."""
    cdef uint32_t bits
    memcpy(&bits, &value, 4)
    bits &= 0x7F800000U  # the exponent alone
    memcpy(&value, &bits, 4)
    return value * <float>(1 / 8388608.0)


cdef inline void update(
    real* z, real* n, real w, real r, real gradient, real multiplier,
    const real* rule, real scale, real dither, bint root,
) noexcept nogil:
    """Learn from one gradient."""
    cdef real dz, dn
    changes(&dz, &dn, n[0], w, r, gradient, multiplier, rule, scale, root)
    add_changes(z, n, dz, dn, rule, dither)
