# The code of a category that is text: the hash of its key.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from .cursor cimport Cursor, is_digit
from .murmur cimport little_endian, murmur
from .times cimport (
    INSTANT_SIZE,
    LONGEST_ISO,
    NO_TIME,
    TIME_OF_DAY,
    Moment,
    IsoForm,
    is_in_calendar,
    is_in_month,
    read_iso,
    pack_instant,
    write_instant,
    write_time,
)


cdef struct KeyRules:
    bint normalizes  # trims the text and puts it in NFC. Saved files and graphs call this "tidy".
    bint times_as_text  # or else the key of a date or a time is a number, which no graph can hash
    bint has_numeric_time_key  # set once such a key has been made


cdef struct Key:
    # The bytes that are hashed: a part of the value's text, a constant, or `instant`.
    const uint8_t* start
    Py_ssize_t size
    uint8_t[LONGEST_ISO] instant


cdef inline void rewrite_instant(Key* key, KeyRules* rules) noexcept nogil:
    cdef Cursor cursor = Cursor(key.start, key.start + key.size, False)
    cdef Moment moment
    cdef IsoForm form = read_iso(&cursor, &moment)
    if form == NO_TIME or cursor.at != cursor.end:
        return
    cdef int64_t seconds = moment.seconds - moment.offset
    cdef uint8_t* end
    if not rules.times_as_text:
        pack_instant(key.instant, seconds, moment.nanoseconds)
        end, rules.has_numeric_time_key = &key.instant[INSTANT_SIZE], True
    elif form == TIME_OF_DAY:
        end = write_time(key.instant, 0, <int>seconds, moment.nanoseconds)
    elif is_in_month(key.start, moment.seconds) and is_in_calendar(seconds):
        end = write_instant(key.instant, seconds, moment.nanoseconds)
    else:
        return
    key.start, key.size = key.instant, end - &key.instant[0]


cdef inline void rewrite_whole_number(Key* key) noexcept nogil:
    """7.0 and 7.00 become 7: pandas writes an integer column with missing values that way."""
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


cdef inline void rewrite_word(Key* key, const char* word) noexcept nogil:
    """Replace the key by `word`, of the same size, if they differ only in case."""
    cdef Py_ssize_t i
    for i in range(key.size):
        if key.start[i] | 0x20 != word[i]:
            return
    key.start = <const uint8_t*>word


cdef inline void make_key(
    Key* key, const uint8_t* text, Py_ssize_t size, KeyRules* rules
) noexcept nogil:
    """Give one key to the ways in which files write the same value, such as 7 and 7.0."""
    key.start, key.size = text, size
    if size >= 5 and (text[2] == c":" or text[4] == c"-"):
        rewrite_instant(key, rules)
    elif size >= 3 and text[size - 1] == c"0":
        rewrite_whole_number(key)
    elif size == 4:
        rewrite_word(key, b"true")
    elif size == 5:
        rewrite_word(key, b"false")


cdef inline uint32_t hash_text(
    const uint8_t* text, Py_ssize_t size, KeyRules* rules
) noexcept nogil:
    cdef Key key
    make_key(&key, text, size, rules)
    return murmur(key.start, key.size)


cdef inline bint needs_no_rewrite(uint64_t word, bint normalizes) noexcept nogil:
    """Whether text of up to eight bytes, padded with zeros, is surely its own key.

    It has no point, no colon of a time and no start of a boolean. If the field normalises its
    values, it also has no space, no control character and nothing but ASCII.
    """
    cdef uint64_t ones = 0x0101010101010101ULL, highs = ones << 7
    cdef uint64_t points = word ^ (ones * c".")  # has a zero byte for each point
    if normalizes and (word | (word + ones * 0x7F) & ~(word + ones * 0x5F)) & highs:
        return False
    cdef uint32_t start = <uint32_t>word | 0x20202020U
    return not (
        ((points - ones) & ~points & highs != 0)
        | (<uint8_t>(word >> 16) == c":")
        | (start == little_endian(<const uint8_t*>b"true"))
        | (start == little_endian(<const uint8_t*>b"fals"))
    )
