# The hash of a category. Saved models depend on every bit: doc/hashing.rst is the specification.

cdef enum:
    MISSING = 0  # the code of a missing value, and also the hash of empty text
    INSTANT_SIZE = 13
    SECONDS_A_DAY = 86400


cdef struct Key:
    # The bytes that are hashed: a part of the value's text, a constant, or `instant`.
    const uint8_t* start
    Py_ssize_t size
    uint8_t[INSTANT_SIZE] instant


cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end
    bint failed


# MurmurHash3_x86_32 (Austin Appleby, public domain) with seed 0, in its three steps.

cdef inline uint32_t rotate(uint32_t x, int bits) noexcept nogil:
    return (x << bits) | (x >> (32 - bits))


cdef inline uint32_t scramble(uint32_t word) noexcept nogil:
    return rotate(word * 0xcc9e2d51U, 15) * 0x1b873593U


cdef inline uint32_t absorb(uint32_t state, uint32_t word) noexcept nogil:
    return rotate(state ^ scramble(word), 13) * 5U + 0xe6546b64U


cdef inline uint32_t finish(uint32_t state, Py_ssize_t size) noexcept nogil:
    state ^= <uint32_t>size
    state = (state ^ (state >> 16)) * 0x85ebca6bU
    state = (state ^ (state >> 13)) * 0xc2b2ae35U
    return state ^ (state >> 16)


cdef inline uint32_t little_endian(const uint8_t* p) noexcept nogil:
    return p[0] | (<uint32_t>p[1] << 8) | (<uint32_t>p[2] << 16) | (<uint32_t>p[3] << 24)


cdef inline uint32_t murmur(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    cdef uint32_t state = 0, tail = 0
    cdef Py_ssize_t i
    for i in range(size >> 2):
        state = absorb(state, little_endian(text + 4 * i))
    for i in range(size & 3):
        tail = (tail << 8) | text[size - 1 - i]
    return finish(state ^ scramble(tail), size)


cdef inline bint is_digit(uint8_t character) noexcept nogil:
    return c"0" <= character <= c"9"


cdef inline bint accept(Cursor* cursor, uint8_t character) noexcept nogil:
    if cursor.at == cursor.end or cursor.at[0] != character:
        return False
    cursor.at += 1
    return True


cdef inline void expect(Cursor* cursor, uint8_t character) noexcept nogil:
    if not accept(cursor, character):
        cursor.failed = True


cdef inline bint at_digit(Cursor* cursor) noexcept nogil:
    return cursor.at < cursor.end and is_digit(cursor.at[0])


cdef inline int read_number(Cursor* cursor, int n_digits, int low, int high) noexcept nogil:
    cdef int number = 0
    while n_digits and at_digit(cursor):
        number = 10 * number + cursor.at[0] - c"0"
        cursor.at += 1
        n_digits -= 1
    if n_digits or not low <= number <= high:
        cursor.failed = True
    return number


cdef int64_t read_date(Cursor* cursor) noexcept nogil:
    """YYYY-MM-DD, as days since 1970."""
    cdef int year = read_number(cursor, 4, 1, 9999)
    expect(cursor, c"-")
    cdef int month = read_number(cursor, 2, 1, 12)
    expect(cursor, c"-")
    cdef int day = read_number(cursor, 2, 1, 31)
    # A year that starts in March has its leap day last, and 153 days in every five months.
    year -= month < 3
    day += (153 * ((month + 9) % 12) + 2) // 5
    return 365 * year + year // 4 - year // 100 + year // 400 + day - 719469


cdef int read_time(Cursor* cursor, uint32_t* nanoseconds) noexcept nogil:
    """HH:MM[:SS[.fraction]], as seconds since midnight."""
    cdef uint32_t unit = 1_000_000_000
    cdef int seconds = 3600 * read_number(cursor, 2, 0, 23)
    expect(cursor, c":")
    seconds += 60 * read_number(cursor, 2, 0, 59)
    if accept(cursor, c":"):
        seconds += read_number(cursor, 2, 0, 59)
        if accept(cursor, c"."):
            while unit > 1 and at_digit(cursor):
                unit //= 10
                nanoseconds[0] += unit * read_number(cursor, 1, 0, 9)
    return seconds


cdef int read_zone(Cursor* cursor) noexcept nogil:
    """Nothing, Z, +HH, +HHMM or +HH:MM, as seconds ahead of UTC."""
    cdef bint behind = accept(cursor, c"-")
    if not behind and not accept(cursor, c"+"):
        accept(cursor, c"Z")
        return 0
    cdef int seconds = 3600 * read_number(cursor, 2, 0, 23)
    if accept(cursor, c":") or at_digit(cursor):
        seconds += 60 * read_number(cursor, 2, 0, 59)
    return -seconds if behind else seconds


cdef void respell_instant(Key* key) noexcept nogil:
    """Readers differ in unit, separator and zone, so dates and times are hashed as numbers."""
    cdef Cursor cursor = Cursor(key.start, key.start + key.size, False)
    cdef int64_t seconds = 0
    cdef uint32_t nanoseconds = 0
    cdef int i
    if key.start[2] == c":":
        seconds = read_time(&cursor, &nanoseconds)
    else:
        seconds = SECONDS_A_DAY * read_date(&cursor)
        if accept(&cursor, c" ") or accept(&cursor, c"T"):
            seconds += read_time(&cursor, &nanoseconds)
            seconds -= read_zone(&cursor)
    if cursor.failed or cursor.at != cursor.end:
        return
    key.instant[0] = 0xff  # which no UTF-8 text holds
    for i in range(8):
        key.instant[1 + i] = <uint8_t>(<uint64_t>seconds >> (8 * i))
    for i in range(4):
        key.instant[9 + i] = <uint8_t>(nanoseconds >> (8 * i))
    key.start, key.size = key.instant, INSTANT_SIZE


cdef inline void respell_whole_number(Key* key) noexcept nogil:
    """7.0 and 7.00 become 7: pandas writes an integer column with gaps that way."""
    cdef Py_ssize_t i, point = key.size - 1
    while point > 0 and key.start[point] == c"0":
        point -= 1
    if key.start[point] != c".":
        return
    cdef bint negative = key.start[0] == c"-"
    for i in range(negative, point):
        if not is_digit(key.start[i]):
            return
    if negative and point == 2 and key.start[1] == c"0":
        key.start, key.size = key.start + 1, 1
    elif point > negative:
        key.size = point


cdef inline void respell_word(Key* key, const char* word) noexcept nogil:
    """Replace the key by `word`, of the same size, if they differ only in case."""
    cdef Py_ssize_t i
    for i in range(key.size):
        if key.start[i] | 0x20 != word[i]:
            return
    key.start = <const uint8_t*>word


cdef inline void make_key(Key* key, const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """One spelling for all that readers and writers make of the same value."""
    key.start, key.size = text, size
    if size >= 5 and (text[2] == c":" or text[4] == c"-"):
        respell_instant(key)
    elif size >= 3 and text[size - 1] == c"0":
        respell_whole_number(key)
    elif size == 4:
        respell_word(key, b"true")
    elif size == 5:
        respell_word(key, b"false")


cdef inline uint32_t hash_text(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    cdef Key key
    make_key(&key, text, size)
    return murmur(key.start, key.size)
