# Text to numbers, correctly rounded, whatever the locale and without the GIL.

from libc.math cimport NAN
from libc.stdint cimport int64_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod

from .cursor cimport Cursor, accept, at_digit, read_digits, rest_is, rest_is_missing
from .integers cimport POWERS_OF_TEN

cdef enum:
    LONGEST_NUMBER = 80  # characters
    LARGEST_EXACT_POWER = 19  # of ten, in `POWERS_OF_TEN`; a double holds each exactly


cdef struct Number:
    double value  # NaN if it is missing
    bint zero_padded  # as ids are, such as 007
    bint plain  # no plus sign, no exponent and no padding


cdef inline bint accept_sign(Cursor* cursor) noexcept nogil:
    """Whether it is a minus."""
    return not accept(cursor, c"+") and accept(cursor, c"-")


cdef inline bint parse_number(Cursor cursor, Number* number) noexcept nogil:
    """Whether trimmed text is a decimal number or a boolean, or is missing."""
    cdef Cursor whole = cursor
    cdef char[LONGEST_NUMBER + 16] digits
    cdef int n_digits = 0, power = 0, exponent = 0
    cdef uint64_t significand = 0
    cdef bint after_point = False, negative_exponent
    number[0] = Number(NAN, False, False)
    if not 0 < cursor.end - cursor.at <= LONGEST_NUMBER:
        return cursor.at == cursor.end
    cdef bint negative = accept_sign(&cursor)
    while True:
        if at_digit(&cursor):
            digits[n_digits] = cursor.at[0]
            significand = 10 * significand + cursor.at[0] - c"0"
            cursor.at += 1
            n_digits += 1
            power -= after_point
        elif not after_point and accept(&cursor, c"."):
            after_point = True
        else:
            break
    if n_digits == 0:
        if rest_is(whole, b"true") or rest_is(whole, b"false"):
            number.value = rest_is(whole, b"true")
            return True
        return rest_is_missing(whole)
    number.zero_padded = digits[0] == c"0" and n_digits + power > 1
    number.plain = cursor.at == cursor.end and whole.at[0] != c"+" and not number.zero_padded
    if accept(&cursor, c"e") or accept(&cursor, c"E"):
        negative_exponent = accept_sign(&cursor)
        if not at_digit(&cursor):
            return False
        while at_digit(&cursor):
            exponent = min(10 * exponent + read_digits(&cursor, 1, 0, 9), 9999)
        power += -exponent if negative_exponent else exponent
    if cursor.at != cursor.end:
        return False
    if n_digits <= 15 and -LARGEST_EXACT_POWER <= power <= 0:
        # Both operands are exact, so the one rounding of the division is the right one.
        number.value = <double><int64_t>significand / <double>POWERS_OF_TEN[-power]
    else:
        snprintf(&digits[n_digits], 16, "e%d", power)  # no point, as that depends on the locale
        number.value = strtod(digits, NULL)
    if negative:
        number.value = -number.value
    return True
