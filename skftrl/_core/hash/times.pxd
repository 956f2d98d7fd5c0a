# The common form of ISO 8601 to seconds since 1970, and those seconds to the calendar.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from .cursor cimport Cursor, accept, accept_word, at_digit, expect, read_digits
from .curves cimport rounded_down
from .murmur cimport absorb, finish

cdef enum:
    SECONDS_A_DAY = 86400
    DAYS_BEFORE_1970 = 719468  # counted from 1 March of the year 0
    DAYS_SINCE_A_MONDAY = 7 * 103_000 + 3  # 1970 began on a Thursday
    INSTANT_SIZE = 13
    LONGEST_ISO = 29  # YYYY-MM-DDTHH:MM:SS.123456789

cdef enum:
    # Where each part of a time field's range starts.
    HOURS = 0
    WEEKDAYS = HOURS + 24
    WEEK_HOURS = WEEKDAYS + 7
    MONTHS = WEEK_HOURS + 7 * 24
    CALENDAR_SIZE = MONTHS + 12


cdef struct Moment:
    int64_t seconds  # since 1970, on its own clock
    int offset  # of that clock, in seconds ahead of UTC
    bint has_zone
    uint32_t nanoseconds
    bint has_unknown_zone  # a name that gives no offset


cdef struct Years:
    # For formats that do not write the whole year.
    int unstated
    int first  # of the hundred that two digits stand for


cdef enum IsoForm:
    # Which of the common forms of ISO 8601 a text has.
    NO_TIME
    TIME_OF_DAY
    DATE
    DATE_AND_TIME


cdef inline Moment moment_at(int64_t seconds, int offset, bint has_zone) noexcept nogil:
    return Moment(seconds, offset, has_zone, 0, False)


cdef inline bint is_in_calendar(double seconds) noexcept nogil:
    """Whether a time is within the years 1 to 9999, in any zone."""
    return -62135596800.0 - SECONDS_A_DAY <= seconds <= 253402300799.0 + SECONDS_A_DAY


cdef inline int64_t days_since_1970(int year, int month, int day) noexcept nogil:
    # A year that starts in March has its leap day last, and 153 days in every five months.
    year -= month < 3
    day += (153 * ((month + 9) % 12) + 2) // 5
    return 365 * year + year // 4 - year // 100 + year // 400 + day - 1 - DAYS_BEFORE_1970


cdef inline int64_t read_date(Cursor* cursor) noexcept nogil:
    """YYYY-MM-DD, as days since 1970."""
    cdef int year = read_digits(cursor, 4, 1, 9999)
    expect(cursor, c"-")
    cdef int month = read_digits(cursor, 2, 1, 12)
    expect(cursor, c"-")
    return days_since_1970(year, month, read_digits(cursor, 2, 1, 31))


cdef inline int read_time(Cursor* cursor, uint32_t* nanoseconds) noexcept nogil:
    """HH:MM[:SS[.fraction]], as seconds since midnight."""
    cdef uint32_t unit = 1_000_000_000
    cdef int seconds = 3600 * read_digits(cursor, 2, 0, 23)
    expect(cursor, c":")
    seconds += 60 * read_digits(cursor, 2, 0, 59)
    if accept(cursor, c":"):
        seconds += read_digits(cursor, 2, 0, 59)
        if accept(cursor, c"."):
            while unit > 1 and at_digit(cursor):
                unit //= 10
                nanoseconds[0] += unit * read_digits(cursor, 1, 0, 9)
    return seconds


cdef inline int read_zone(Cursor* cursor) noexcept nogil:
    """Nothing, Z, +HH, +HHMM or +HH:MM, as seconds ahead of UTC."""
    cdef bint behind = accept(cursor, c"-")
    if not behind and not accept(cursor, c"+"):
        accept(cursor, c"Z")
        return 0
    cdef int seconds = 3600 * read_digits(cursor, 2, 0, 23)
    if accept(cursor, c":") or at_digit(cursor):
        seconds += 60 * read_digits(cursor, 2, 0, 59)
    return -seconds if behind else seconds


cdef inline int month_of(int64_t days) noexcept nogil:
    """From 0 for January, by reversing `days_since_1970`."""
    cdef uint32_t day = <uint32_t>(days + DAYS_BEFORE_1970) % 146097  # which is 400 years
    cdef uint32_t year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    day -= 365 * year + year // 4 - year // 100
    return <int>((5 * day + 2) // 153 + 2) % 12


cdef inline uint64_t since_a_monday(double seconds) noexcept nogil:
    """Count the seconds from a Monday before the year 1, so that divisions round down."""
    return rounded_down(seconds) + <int64_t>SECONDS_A_DAY * DAYS_SINCE_A_MONDAY


cdef inline int64_t days_of(double seconds) noexcept nogil:
    return <int64_t>(since_a_monday(seconds) // SECONDS_A_DAY) - DAYS_SINCE_A_MONDAY


cdef inline int week_hour_of(double seconds) noexcept nogil:
    """From 0 for the first hour of Monday."""
    return since_a_monday(seconds) // 3600 % (7 * 24)


cdef inline void pack_instant(uint8_t* key, int64_t seconds, uint32_t nanoseconds) noexcept nogil:
    """Readers differ in unit, separator and zone, so dates and times are hashed as numbers."""
    cdef int i
    key[0] = 0xff  # which no UTF-8 text holds
    for i in range(8):
        key[1 + i] = <uint8_t>(<uint64_t>seconds >> (8 * i))
    for i in range(4):
        key[9 + i] = <uint8_t>(nanoseconds >> (8 * i))


cdef inline uint8_t* write_digits(uint8_t* at, uint8_t before, int number, int size) noexcept nogil:
    """Write the character `before`, unless it is 0, and then the digits. Return their end."""
    if before:
        at[0], at = before, at + 1
    cdef int i
    for i in range(size - 1, -1, -1):
        at[i], number = c"0" + number % 10, number // 10
    return at + size


cdef inline uint8_t* write_time(
    uint8_t* at, uint8_t before, int seconds, uint32_t nanoseconds
) noexcept nogil:
    """HH:MM, and the seconds and their fraction as far as they are not 0."""
    at = write_digits(write_digits(at, before, seconds // 3600, 2), c":", seconds // 60 % 60, 2)
    if seconds % 60 or nanoseconds:
        at = write_digits(at, c":", seconds % 60, 2)
    if nanoseconds:
        at = write_digits(at, c".", nanoseconds, 9)
        while (at - 1)[0] == c"0":
            at -= 1
    return at


cdef inline uint8_t* write_instant(
    uint8_t* at, int64_t seconds, uint32_t nanoseconds
) noexcept nogil:
    """YYYY-MM-DD and, unless it is midnight, a T and the time."""
    cdef int64_t days = days_of(seconds)
    cdef int month = month_of(days) + 1
    cdef int year = <int>((days + DAYS_BEFORE_1970) * 400 // 146097) + 2  # which is not too early
    while days_since_1970(year, month, 1) > days:
        year -= 1
    at = write_digits(write_digits(at, 0, year, 4), c"-", month, 2)
    at = write_digits(at, c"-", <int>(days - days_since_1970(year, month, 1)) + 1, 2)
    seconds -= SECONDS_A_DAY * days
    return write_time(at, c"T", <int>seconds, nanoseconds) if seconds or nanoseconds else at


cdef inline bint is_in_month(const uint8_t* date, int64_t seconds) noexcept nogil:
    """Whether the day that `read_iso` has read exists. It reads 30 February as a day in March."""
    return month_of(days_of(seconds)) + 1 == 10 * (date[5] - c"0") + date[6] - c"0"


cdef inline uint32_t hash_date(double seconds) noexcept nogil:
    """The code that the date of an instant has as a named category."""
    cdef uint64_t midnight = SECONDS_A_DAY * days_of(seconds)
    cdef uint32_t state = absorb(0, 0xff | <uint32_t>midnight << 8)  # the words of `pack_instant`
    return finish(absorb(absorb(state, <uint32_t>(midnight >> 24)), midnight >> 56), INSTANT_SIZE)


cdef inline IsoForm read_iso(Cursor* cursor, Moment* moment) noexcept nogil:
    """A time of day, a date, or both with or without a zone. Any month may have 31 days."""
    cdef IsoForm form = DATE
    cdef const uint8_t* zone
    moment[0] = moment_at(0, 0, False)
    if cursor.end - cursor.at < 5:
        return NO_TIME
    if cursor.at[2] == c":":
        moment.seconds, form = read_time(cursor, &moment.nanoseconds), TIME_OF_DAY
    else:
        moment.seconds = SECONDS_A_DAY * read_date(cursor)
        if accept(cursor, c" ") or accept(cursor, c"T"):
            moment.seconds += read_time(cursor, &moment.nanoseconds)
            zone, form = cursor.at, DATE_AND_TIME
            moment.offset = read_zone(cursor)
            moment.has_zone = cursor.at > zone
    return NO_TIME if cursor.failed else form


cdef inline bint parse_iso(Cursor cursor, Moment* moment) noexcept nogil:
    """Whether trimmed text is a time. Its day must exist, and its zone may follow a space."""
    cdef const uint8_t* start = cursor.at
    cdef IsoForm form = read_iso(&cursor, moment)
    if form == NO_TIME:
        return False
    if form != TIME_OF_DAY and not is_in_month(start, moment.seconds):
        return False
    if form == DATE_AND_TIME and not moment.has_zone:
        accept(&cursor, c" ")
        moment.has_zone = cursor.at < cursor.end
        if not accept_word(&cursor, b"utc"):
            moment.offset = read_zone(&cursor)
    return not cursor.failed and cursor.at == cursor.end
