# What a number becomes as a category, as a bin and as a stored value.

cdef enum:
    # Four bins in each doubling from 2**-16 to 2**48: the integers up to 7 get one each.
    BIN_BITS = 2
    LOWEST_POWER = -16
    BINS_A_SIGN = 256
    ZERO_BIN = 1 + BINS_A_SIGN

cdef enum:
    DOUBLE_PRECISION = 53

N_BINS = 2 + 2 * BINS_A_SIGN


cdef inline uint32_t hash_digits(uint64_t magnitude, bint negative) noexcept nogil:
    cdef uint8_t[21] text
    cdef int start = 21
    while True:
        start -= 1
        text[start] = c"0" + magnitude % 10
        magnitude //= 10
        if magnitude == 0:
            break
    text[start - 1] = c"-"
    start -= negative
    return murmur(&text[start], 21 - start)


cdef inline uint32_t hash_integer(int64_t number) noexcept nogil:
    return hash_digits(0 - <uint64_t>number if number < 0 else <uint64_t>number, number < 0)


cdef int refuse_fraction(number) except -1:
    raise ValueError(
        f"{number} is not a whole number, so it is no category. Name the field in `numeric` or "
        "`binned`, or read it as text."
    )


cdef inline int check_whole(double number, int precision) except -1 nogil:
    """Refuse a float, of `precision` significant bits, that cannot stand for an integer."""
    if fabs(number) > <double>(<int64_t>1 << precision):
        with gil:
            raise ValueError(
                f"the float {number} is above 2**{precision}, so as an id it has lost digits. "
                "Read the field as text, or name it in `numeric` or `binned`."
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
    cdef uint64_t bits
    cdef double magnitude = fabs(number)
    if isnan(number):
        return MISSING
    if number == 0:
        return ZERO_BIN
    check_finite(number, number)
    memcpy(&bits, &magnitude, 8)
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


cdef inline double stored_value(double number, bint single) except? -1 nogil:
    """The number in the output's precision, where 0 stands for absent."""
    cdef double rounded = <double><float>number if single else number
    check_finite(rounded, number)
    return 0 if isnan(rounded) else rounded
