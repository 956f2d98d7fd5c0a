# Reading text from left to right, without the GIL.

from libc.stdint cimport uint8_t
from libc.string cimport strlen


cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end
    bint failed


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


cdef inline int read_digits(Cursor* cursor, int n_digits, int low, int high) noexcept nogil:
    cdef int number = 0
    while n_digits and at_digit(cursor):
        number = 10 * number + cursor.at[0] - c"0"
        cursor.at += 1
        n_digits -= 1
    if n_digits or not low <= number <= high:
        cursor.failed = True
    return number


cdef inline bint is_space(uint8_t character) noexcept nogil:
    return character == c" " or c"\t" <= character <= c"\r"


cdef inline Cursor trimmed(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    cdef Cursor cursor = Cursor(text, text + size, False)
    while cursor.at < cursor.end and is_space(cursor.at[0]):
        cursor.at += 1
    while cursor.at < cursor.end and is_space((cursor.end - 1)[0]):
        cursor.end -= 1
    return cursor


cdef inline bint skip_spaces(Cursor* cursor) noexcept nogil:
    """Whether there were any."""
    cdef const uint8_t* start = cursor.at
    while cursor.at < cursor.end and is_space(cursor.at[0]):
        cursor.at += 1
    return cursor.at > start


cdef inline bint at_letter(Cursor* cursor) noexcept nogil:
    return cursor.at < cursor.end and c"a" <= cursor.at[0] | 0x20 <= c"z"


cdef inline bint accept_word(Cursor* cursor, const char* word) noexcept nogil:
    """Read `word`, which is in lower case, in any case."""
    cdef Py_ssize_t i, size = strlen(word)
    if cursor.end - cursor.at < size:
        return False
    for i in range(size):
        if cursor.at[i] + 32 * (c"A" <= cursor.at[i] <= c"Z") != <uint8_t>word[i]:
            return False
    cursor.at += size
    return True


cdef inline bint rest_is(Cursor cursor, const char* word) noexcept nogil:
    return accept_word(&cursor, word) and cursor.at == cursor.end


cdef inline bint rest_is_missing(Cursor cursor) noexcept nogil:
    """Only for numbers and times: in a category, NA may be Namibia."""
    return (
        cursor.at == cursor.end
        or rest_is(cursor, b"na") or rest_is(cursor, b"nan") or rest_is(cursor, b"nat")
        or rest_is(cursor, b"n/a") or rest_is(cursor, b"#n/a") or rest_is(cursor, b"<na>")
        or rest_is(cursor, b"null") or rest_is(cursor, b"none")
    )
