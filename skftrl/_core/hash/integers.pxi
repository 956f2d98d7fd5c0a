# The code of an integer is the hash of its decimal digits. Writing them out would cost more than
# hashing them, so each word of four digits is looked up, already scrambled.

cdef enum:
    WORD = 10_000  # four digits
    LEAST_SHORT = -99  # from here to WORD, the whole code is looked up


cdef struct LongInteger:
    uint64_t digits
    bint negative
    int size  # of its text
    uint32_t code
    int place  # for the caller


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
        for i in range(<int>POWERS_OF_TEN[n_digits], 2 * <int>POWERS_OF_TEN[n_digits]):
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
