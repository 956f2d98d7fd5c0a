# The code of an integer is the hash of its decimal digits. Writing them out would cost more than
# hashing them, so each word of four digits is looked up, already scrambled.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .murmur cimport finish, little_endian, mix, murmur, scramble

cdef enum:
    WORD = 10_000  # four digits
    LEAST_SHORT = -99  # from here to WORD, the whole code is looked up


cdef struct LongInteger:
    uint64_t digits
    bint negative
    int size  # of its text
    uint32_t code
    int place  # for the caller


cdef extern from *:
    """
    static uint64_t POWERS_OF_TEN[20];
    static uint32_t SHORT_CODES[10099], WORDS[11000], TAILS[2000];
    """
    uint64_t* POWERS_OF_TEN
    uint32_t* SHORT_CODES  # from LEAST_SHORT to WORD
    uint32_t* WORDS  # four digits; then, from WORD on, a minus sign and three
    uint32_t* TAILS  # the last n digits, at 10**n plus their value


cdef inline int spell_digits(uint8_t* text, int number, int n_digits) noexcept:
    cdef int i
    for i in range(n_digits):
        text[i] = c"0" + number // POWERS_OF_TEN[n_digits - 1 - i] % 10
    return n_digits


cdef inline void fill_digit_tables() noexcept:
    """Each module that hashes integers or parses numbers calls this when it is imported."""
    cdef int i, n_digits, size
    cdef uint8_t[4] text
    for i in range(20):
        POWERS_OF_TEN[i] = 10 * POWERS_OF_TEN[i - 1] if i else 1
    for i in range(LEAST_SHORT, WORD):
        text[0], n_digits = c"-", 1 + (abs(i) > 9) + (i > 99) + (i > 999)
        size = (i < 0) + spell_digits(&text[<int>(i < 0)], abs(i), n_digits)
        SHORT_CODES[i - LEAST_SHORT] = murmur(text, size)
    for i in range(WORD + 1000):
        spell_digits(text, i, 4)
        if i >= WORD:
            text[0] = c"-"
        WORDS[i] = scramble(little_endian(text))
    for n_digits in range(4):
        for i in range(<int>POWERS_OF_TEN[n_digits], 2 * <int>POWERS_OF_TEN[n_digits]):
            text[:] = [0, 0, 0, 0]
            spell_digits(text, i, n_digits)
            TAILS[i] = scramble(little_endian(text))


cdef inline uint64_t bits_of(double number) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &number, 8)
    return bits


cdef inline int count_digits(uint64_t number) noexcept nogil:
    """Of a number above 1. Its length in bits, times log10(2), is right or is one too few."""
    cdef int n_bits = <int>(bits_of(<double><int64_t>(number >> 1)) >> 52) - 1021
    cdef int guess = n_bits * 1233 >> 12
    return guess + (number >= POWERS_OF_TEN[guess])


cdef inline uint32_t mix_eight_digits(uint32_t state, uint32_t digits, int sign) noexcept nogil:
    return mix(mix(state, WORDS[digits // WORD + sign]), WORDS[digits % WORD])


cdef inline uint32_t mix_words(uint64_t head, int size, bint negative) noexcept nogil:
    """The state after the whole words of a text of `size` characters, whose digits are `head`."""
    cdef int sign = WORD * negative
    if size < 8:
        return mix(0, WORDS[head + sign])
    if size < 12:
        return mix_eight_digits(0, <uint32_t>head, sign)
    cdef uint64_t high = head // (WORD * WORD)
    cdef uint32_t state, has_five_words = <uint32_t>-<int>(size == 20)
    if size < 16:
        state = mix(0, WORDS[high + sign])
    else:
        # A mask and not a branch, as random ids of 64 bits have four or five words by chance.
        state = mix(0, WORDS[high // (WORD * WORD) + sign]) & has_five_words
        state = mix_eight_digits(state, high % (WORD * WORD), sign & ~has_five_words)
    return mix_eight_digits(state, head % (WORD * WORD), 0)


cdef inline bint is_short(uint64_t magnitude, bint negative) noexcept nogil:
    return magnitude < <uint64_t>(WORD - negative * (WORD + LEAST_SHORT - 1))


cdef inline uint32_t short_code(uint64_t magnitude, bint negative) noexcept nogil:
    return SHORT_CODES[<int>magnitude * (1 - 2 * negative) - LEAST_SHORT]


cdef inline void hash_long_integers(LongInteger* numbers, int count) noexcept nogil:
    """Step by step over all of them, so that the processor works on several at once."""
    cdef int i
    cdef uint64_t unit, digits
    for i in range(count):
        numbers[i].size = count_digits(numbers[i].digits) + numbers[i].negative
    for i in range(count):
        unit, digits = POWERS_OF_TEN[numbers[i].size & 3], numbers[i].digits
        numbers[i].digits, numbers[i].code = digits // unit, TAILS[unit + digits % unit]
    for i in range(count):
        numbers[i].code ^= mix_words(numbers[i].digits, numbers[i].size, numbers[i].negative)
    for i in range(count):
        numbers[i].code = finish(numbers[i].code, numbers[i].size)


cdef inline uint32_t hash_digits(uint64_t magnitude, bint negative) noexcept nogil:
    if is_short(magnitude, negative):
        return short_code(magnitude, negative)
    cdef LongInteger number = LongInteger(magnitude, negative, 0, 0, 0)
    hash_long_integers(&number, 1)
    return number.code


cdef inline uint64_t magnitude_of(uint64_t bits, bint negative) noexcept nogil:
    """Of an integer in two's complement."""
    return (bits ^ (0 - <uint64_t>negative)) + negative


cdef inline uint32_t hash_integer(int64_t number) noexcept nogil:
    return hash_digits(magnitude_of(number, number < 0), number < 0)


cdef inline uint32_t spell_word(uint32_t number) noexcept nogil:
    """Four digits as text. The hundreds and the rest are divided by ten side by side."""
    cdef uint32_t hundreds = number * 5243 >> 19
    cdef uint32_t halves = hundreds | (number - 100 * hundreds) << 16
    cdef uint32_t tens = halves * 103 >> 10 & 0x000F000F
    return tens | (halves - 10 * tens) << 8 | 0x30303030


cdef inline uint32_t count_narrow_digits(uint32_t n) noexcept nogil:
    return (
        1 + (n > 9) + (n > 99) + (n > 999) + (n > 9_999) + (n > 99_999) + (n > 999_999)
        + (n > 9_999_999) + (n > 99_999_999) + (n > 999_999_999)
    )
