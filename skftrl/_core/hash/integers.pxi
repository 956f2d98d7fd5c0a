# The code of an integer is the hash of its decimal digits. Writing them out would cost more than
# hashing them, so each word of four digits is looked up, already scrambled.

cdef enum:
    WORD = 10_000  # four digits
    LEAST_SHORT = -99  # from here to WORD, the whole code is looked up

cdef uint64_t[20] POWERS_OF_TEN
cdef uint32_t[WORD - LEAST_SHORT] SHORT_CODES
cdef uint32_t[WORD + 1000] WORDS  # four digits; then, from WORD on, a minus sign and three
cdef uint32_t[2000] TAILS  # the last n digits, at 10**n plus their value


cdef uint32_t scrambled(bytes text):
    return scramble(int.from_bytes(text, "little"))


cdef fill_digit_tables():
    cdef int i, n_digits
    for i in range(20):
        POWERS_OF_TEN[i] = int("1" + "0" * i)
    for i in range(LEAST_SHORT, WORD):
        text = b"%d" % i
        SHORT_CODES[i - LEAST_SHORT] = murmur(text, len(text))
    for i in range(WORD + 1000):
        WORDS[i] = scrambled(b"%04d" % i if i < WORD else b"-%03d" % (i - WORD))
    for n_digits in range(4):
        for i in range(POWERS_OF_TEN[n_digits], 2 * POWERS_OF_TEN[n_digits]):
            TAILS[i] = scrambled((b"%d" % i)[1:])


fill_digit_tables()


cdef inline uint64_t bits_of(double number) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &number, 8)
    return bits


cdef inline int count_digits(uint64_t number) noexcept nogil:
    """Of a number above 1. Its length in bits, times log10(2), is right or is one too few."""
    cdef int n_bits = <int>(bits_of(<double><int64_t>(number >> 1)) >> 52) - 1021
    cdef int guess = n_bits * 1233 >> 12
    return guess + (number >= POWERS_OF_TEN[guess])


cdef inline uint32_t hash_digits(uint64_t magnitude, bint negative) noexcept nogil:
    if magnitude < (1 - LEAST_SHORT if negative else WORD):
        return SHORT_CODES[(-<int>magnitude if negative else <int>magnitude) - LEAST_SHORT]
    cdef int i, size = count_digits(magnitude) + negative
    cdef int n_later_words = (size >> 2) - 1
    cdef uint64_t unit = POWERS_OF_TEN[size & 3], head = magnitude // unit
    cdef uint32_t tail = TAILS[unit + magnitude % unit]
    cdef uint32_t[4] later_words
    for i in range(n_later_words):
        later_words[i] = WORDS[head % WORD]
        head //= WORD
    cdef uint32_t state = mix(0, WORDS[head + WORD * negative])
    for i in range(n_later_words - 1, -1, -1):
        state = mix(state, later_words[i])
    return finish(state ^ tail, size)


cdef inline uint32_t hash_integer(int64_t number) noexcept nogil:
    return hash_digits(0 - <uint64_t>number if number < 0 else <uint64_t>number, number < 0)
