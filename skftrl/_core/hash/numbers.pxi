# What a number becomes as a category, as a bin, on a curve and as a stored value.

cdef enum:
    # Four bins in each doubling from 2**-16 to 2**48: the integers up to 7 get one each.
    BIN_BITS = 2
    LOWEST_POWER = -16
    BINS_A_SIGN = 256
    ZERO_BIN = 1 + BINS_A_SIGN

cdef enum:
    DOUBLE_PRECISION = 53

cdef enum:
    # A smooth field's scale is linear up to 2**-32, and logarithmic from there to 2**63.
    LINEAR_POWER = -32
    LARGEST_POWER = 63
    LAST_POSITION = LARGEST_POWER - LINEAR_POWER + 1
    N_RESOLUTIONS = 4

cdef double SMOOTH_LIMIT = ldexp(1, LARGEST_POWER)  # float32 can still hold its square
cdef double[N_RESOLUTIONS] KNOTS_A_DOUBLING = [0.5, 4, 32, 512]
# Finer knots have fewer rows each to learn from. A smaller value makes them follow noise less.
cdef double[N_RESOLUTIONS] KNOT_VALUES = [1, 0.5, 0.5, 0.5]


cdef inline int64_t knots_a_sign(int resolution) noexcept nogil:
    return <int64_t>(LAST_POSITION * KNOTS_A_DOUBLING[resolution])


N_BINS = 2 + 2 * BINS_A_SIGN
N_KNOTS = sum([2 * knots_a_sign(resolution) + 1 for resolution in range(N_RESOLUTIONS)])


cdef int refuse_fraction(number) except -1:
    raise ValueError(
        f"{number} is not a whole number, so it is no category. Name the field in `smooth`, "
        "`numeric` or `binned`, set `infer=True`, or read it as text."
    )


cdef inline int check_whole(double number, int precision) except -1 nogil:
    """Refuse a float, of `precision` significant bits, that cannot stand for an integer."""
    if fabs(number) > <double>(<int64_t>1 << precision):
        with gil:
            raise ValueError(
                f"the float {number} is above 2**{precision}, so as an id it has lost digits. "
                "Read the field as text, or name it in `smooth`, `numeric` or `binned`."
            )
    if number != <double><int64_t>number:
        with gil:
            refuse_fraction(number)
    return 0


cdef inline int64_t hash_float(double number, int precision) except -1 nogil:
    if isnan(number):
        return MISSING
    check_whole(number, precision)
    return hash_integer(<int64_t>number)


cdef inline int check_finite(double rounded, double number) except -1 nogil:
    if isinf(rounded):
        with gil:
            raise ValueError(f"{number} is infinite or too large. Clip it, or make it missing.")
    return 0


cdef inline int64_t bin_of(double number) except -1 nogil:
    """Taken from the float's bits, because `log` rounds differently from platform to platform."""
    if isnan(number):
        return MISSING
    if number == 0:
        return ZERO_BIN
    check_finite(number, number)
    cdef uint64_t bits = bits_of(fabs(number))
    cdef int64_t step = <int64_t>(bits >> (52 - BIN_BITS)) - ((1023 + LOWEST_POWER) << BIN_BITS)
    step = 1 + min(max(step, 0), BINS_A_SIGN - 1)
    return ZERO_BIN + (step if number > 0 else -step)


def bin_edges(int code):
    """The smallest magnitude in a bin, and the first beyond it, both with the bin's sign."""
    if code == ZERO_BIN:
        return 0.0, 0.0
    powers, parts = np.divmod(np.arange(BINS_A_SIGN + 1), 1 << BIN_BITS)
    edges = np.ldexp(1 + parts / (1 << BIN_BITS), powers + LOWEST_POWER)
    edges[0], edges[BINS_A_SIGN] = 0, np.inf
    step = abs(code - ZERO_BIN)
    return tuple(np.copysign(edges[step - 1:step + 1], code - ZERO_BIN).tolist())


cdef inline double position_of(double number) noexcept nogil:
    """A signed logarithm, exact at powers of two and straight between them. It has no `log`."""
    cdef uint64_t bits = bits_of(fabs(number))
    cdef int power = <int>(bits >> 52) - 1023
    if power < LINEAR_POWER:
        return ldexp(number, -LINEAR_POWER)
    cdef double fraction = <int64_t>(bits & ((1ULL << 52) - 1)) / <double>(1LL << 52)
    return copysign(power - LINEAR_POWER + 1 + fraction, number)


cdef inline double stored_value(double number, bint single) except? -1 nogil:
    """The number in the output's precision, where 0 stands for absent."""
    cdef double rounded = <double><float>number if single else number
    check_finite(rounded, number)
    return 0 if isnan(rounded) else rounded
