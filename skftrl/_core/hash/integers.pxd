# The code of an integer is the hash of its decimal digits. Writing them out would cost more than
# hashing them, so each word of four digits is looked up, already scrambled.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .murmur cimport finish, little_endian, mix, scramble

cdef enum:
    WORD = 10_000  # four digits
    SIGNED_TAILS = 2000


cdef struct Integer:
    uint64_t digits  # without the sign
    bint negative
    int size  # of its text


cdef extern from *:
    """
    static uint64_t POWERS_OF_TEN[20];
    static uint32_t WORDS[11000], TAILS[4000];
    """
    uint64_t* POWERS_OF_TEN
    uint32_t* WORDS  # four digits; then, from WORD on, a minus sign and three
    uint32_t* TAILS  # the last n digits, at 10**n plus their value; then the same with a sign first


cdef inline void write_padded(uint8_t* text, int number, int n_digits) noexcept:
    cdef int i
    for i in range(n_digits):
        text[i] = c"0" + number // POWERS_OF_TEN[n_digits - 1 - i] % 10


cdef inline void fill_digit_tables() noexcept:
    """Each module that hashes integers or parses numbers calls this when it is imported."""
    cdef int i, n_digits
    cdef uint8_t[4] text
    for i in range(20):
        POWERS_OF_TEN[i] = 10 * POWERS_OF_TEN[i - 1] if i else 1
    for i in range(WORD + 1000):
        write_padded(text, i, 4)
        if i >= WORD:
            text[0] = c"-"
        WORDS[i] = scramble(little_endian(text))
    for n_digits in range(4):
        for i in range(<int>POWERS_OF_TEN[n_digits], 2 * <int>POWERS_OF_TEN[n_digits]):
            text[:] = [0, 0, 0, 0]
            write_padded(text, i, n_digits)
            TAILS[i] = scramble(little_endian(text))
            text[0] = c"-"
            TAILS[SIGNED_TAILS + i] = scramble(little_endian(text))


cdef inline uint64_t bits_of(double number) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &number, 8)
    return bits


cdef inline int count_digits(uint64_t number) noexcept nogil:
    """Its length in bits, times log10(2), is right or is one too few."""
    cdef int n_bits = <int>(bits_of(<double><int64_t>(number >> 1 | 1)) >> 52) - 1021
    cdef int guess = n_bits * 1233 >> 12
    return guess + (number | 1 >= POWERS_OF_TEN[guess])


cdef inline uint32_t mix_eight_digits(uint32_t state, uint32_t digits, int sign) noexcept nogil:
    return mix(mix(state, WORDS[digits // WORD + sign]), WORDS[digits % WORD])


cdef inline uint32_t mix_words(uint64_t head, int size, bint negative) noexcept nogil:
    """The state after the whole words of a text of `size` characters, whose digits are `head`."""
    cdef int sign = WORD * negative
    if size < 4:
        return 0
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


cdef inline void hash_all(Integer* numbers, uint32_t* codes, int count) noexcept nogil:
    """Step by step over all of them, so that the processor works on several at once."""
    cdef int i, signed_tail
    cdef uint64_t unit, digits
    for i in range(count):
        numbers[i].size = count_digits(numbers[i].digits) + numbers[i].negative
    for i in range(count):
        unit, digits = POWERS_OF_TEN[numbers[i].size & 3], numbers[i].digits
        signed_tail = SIGNED_TAILS * (numbers[i].negative & (numbers[i].size < 4))
        numbers[i].digits, codes[i] = digits // unit, TAILS[signed_tail + unit + digits % unit]
    for i in range(count):
        codes[i] ^= mix_words(numbers[i].digits, numbers[i].size, numbers[i].negative)
    for i in range(count):
        codes[i] = finish(codes[i], numbers[i].size)


cdef inline uint32_t hash_digits(uint64_t magnitude, bint negative) noexcept nogil:
    cdef Integer number = Integer(magnitude, negative, 0)
    cdef uint32_t code
    hash_all(&number, &code, 1)
    return code


cdef inline uint64_t magnitude_of(uint64_t bits, bint negative) noexcept nogil:
    """Of an integer in two's complement."""
    return (bits ^ (0 - <uint64_t>negative)) + negative


cdef inline uint32_t hash_integer(int64_t number) noexcept nogil:
    return hash_digits(magnitude_of(number, number < 0), number < 0)


cdef inline uint32_t write_word(uint32_t number) noexcept nogil:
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
