# What a number becomes as a category, as a bin and as a stored value.

from libc.math cimport fabs, isinf, isnan
from libc.stdint cimport int64_t, uint64_t

from .decimals cimport Number
from .integers cimport bits_of, hash_integer
from .murmur cimport MISSING

cdef enum:
    # Four bins in each doubling from 2**-16 to 2**48: the integers up to 7 get one each.
    BIN_BITS = 2
    LOWEST_POWER = -16
    BINS_A_SIGN = 256
    ZERO_BIN = 1 + BINS_A_SIGN

cdef enum:
    DOUBLE_PRECISION = 53


cdef inline bint is_too_large(double number) noexcept nogil:
    """Whether a smooth field refuses the number."""
    return fabs(number) > <double>(1ULL << 63)


cdef inline bint is_id(Number number) noexcept nogil:
    """Text such as 007 and 7e091613 can be read as a number, but is an id."""
    return number.zero_padded or is_too_large(number.value)


cdef inline bint has_lost_digits(double number) noexcept nogil:
    """Whether a whole number may have been rounded on its way into a double."""
    return fabs(number) >= <double>(1LL << DOUBLE_PRECISION)


cdef inline int refuse_fraction(number) except -1:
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
    """Find the bin from the float's bits, as `log` rounds differently from platform to platform."""
    if isnan(number):
        return MISSING
    if number == 0:
        return ZERO_BIN
    check_finite(number, number)
    cdef uint64_t bits = bits_of(fabs(number))
    cdef int64_t step = <int64_t>(bits >> (52 - BIN_BITS)) - ((1023 + LOWEST_POWER) << BIN_BITS)
    step = 1 + min(max(step, 0), BINS_A_SIGN - 1)
    return ZERO_BIN + (step if number > 0 else -step)


cdef inline double stored_value(double number, bint is_float32) except? -1 nogil:
    """The number in the output's precision, where 0 stands for absent."""
    cdef double rounded = <double><float>number if is_float32 else number
    check_finite(rounded, number)
    return 0 if isnan(rounded) else rounded
