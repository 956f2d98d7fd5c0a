# Times in the formats of `strptime`, without the GIL and whatever the locale.
#
# A format needs to give only the date: a weekday may come before it, and a time of day and a zone
# after it. The empty format is the common form of ISO 8601. A directive that is not known here
# fits no text, which leaves that text to Python.

from libc.stdint cimport int64_t, uint8_t

from .cursor cimport Cursor, accept, accept_word, at_digit, at_letter, read_digits, skip_spaces
from .times cimport (
    SECONDS_A_DAY,
    Moment,
    Years,
    days_since_1970,
    moment_at,
    month_of,
    parse_iso,
    week_hour_of,
)
from .zones cimport read_offset, read_zone_name


cdef inline int read_part(Cursor* cursor, bint is_padded, int low, int high) noexcept nogil:
    """Two digits, or one unless the part must be padded."""
    cdef Cursor second = Cursor(cursor.at + (cursor.at < cursor.end), cursor.end, False)
    return read_digits(cursor, 1 + (is_padded or at_digit(&second)), low, high)


cdef inline int read_name(Cursor* cursor, const char* names) noexcept nogil:
    """Which of the names comes next, from 1, or 0 for none. Three letters are enough."""
    cdef Cursor word
    cdef int number = 0
    while names[0]:
        word, number = cursor[0], number + 1
        while at_letter(&word) and word.at[0] | 0x20 == names[0]:
            word.at, names = word.at + 1, names + 1
        if word.at - cursor.at >= 3 and not at_letter(&word):
            cursor.at = word.at
            accept(cursor, c".")
            return number
        while names[0] != c" ":
            names += 1
        names += 1
    return 0


cdef inline int read_month(Cursor* cursor) noexcept nogil:
    cdef int month = read_name(
        cursor,
        b"january february march april may june july august september october november december ",
    )
    cursor.failed |= month == 0
    return month


cdef inline int read_clock(Cursor* cursor, bint follows_t) noexcept nogil:
    """A time of day in seconds. After the T of ISO 8601, it needs neither colons nor minutes."""
    cdef int hour = read_part(cursor, follows_t, 0, 24), seconds = 0, unit = 3600
    cdef double share = 1, fraction = 0
    while unit > 1 and (accept(cursor, c":") or follows_t and at_digit(cursor)):
        unit //= 60
        seconds += unit * min(read_digits(cursor, 2, 0, 59 + (unit == 1)), 59)  # a leap second
    if (follows_t or unit == 1) and (accept(cursor, c".") or accept(cursor, c",")):
        while at_digit(cursor):
            share /= 10
            fraction += share * read_digits(cursor, 1, 0, 9)
        seconds += min(<int>(unit * fraction), unit - 1)
    skip_spaces(cursor)
    accept_word(cursor, b"\xe2\x80\xaf")  # the narrow space that browsers write here
    accept_word(cursor, b"\xc2\xa0")  # or the no-break space
    cdef bint is_afternoon = accept_word(cursor, b"pm") or accept_word(cursor, b"p.m.")
    if is_afternoon or accept_word(cursor, b"am") or accept_word(cursor, b"a.m."):
        cursor.failed |= not 1 <= hour <= 12
        hour = hour % 12 + 12 * is_afternoon
    else:
        cursor.failed |= unit == 3600 and not follows_t or hour == 24 and seconds > 0
    return 3600 * hour + seconds


cdef inline bint parse_format(
    Cursor cursor, const char* format, Years years, Moment* moment
) noexcept nogil:
    """Whether trimmed text is a time in this format."""
    cdef int year = 0, month = 1, day = 1, seconds = 0, week = 0, ordinal = 0
    cdef bint is_padded, follows_directive = False, has_clock = False, follows_t
    cdef char letter
    if not format[0]:
        return parse_iso(cursor, moment)
    moment[0] = moment_at(0, 0, False)
    if cursor.end - cursor.at > 2 and cursor.at[0] == c"[" and (cursor.end - 1)[0] == c"]":
        cursor.at, cursor.end = cursor.at + 1, cursor.end - 1  # as in a web server's log
    if at_letter(&cursor):
        if read_name(&cursor, b"monday tuesday wednesday thursday friday saturday sunday "):
            accept(&cursor, c",")
            skip_spaces(&cursor)
    while format[0] and not cursor.failed:
        letter, format = format[0], format + 1
        if letter != c"%" or not format[0]:
            follows_directive = False
            if letter == c" ":
                accept(&cursor, c",")
                cursor.failed = not skip_spaces(&cursor)
            else:
                cursor.failed = not accept(&cursor, letter)
            continue
        letter, format = format[0], format + 1
        is_padded, follows_directive = follows_directive or format[0] == c"%", True
        if letter == c"Y" or letter == c"G":
            year = read_digits(&cursor, 4, 1, 9999)
        elif letter == c"y":
            year = years.first + (read_digits(&cursor, 2, 0, 99) + 100 - years.first % 100) % 100
        elif letter == c"m":
            month = read_part(&cursor, is_padded, 1, 12)
        elif letter == c"b" or letter == c"B":
            month = read_month(&cursor)
        elif letter == c"d":
            day = read_part(&cursor, is_padded, 1, 31)
            if not (accept_word(&cursor, b"st") or accept_word(&cursor, b"nd")):
                if not accept_word(&cursor, b"rd"):
                    accept_word(&cursor, b"th")
        elif letter == c"j":
            ordinal = read_digits(&cursor, 3, 1, 366)
        elif letter == c"V":
            week = read_digits(&cursor, 2, 1, 53)
        elif letter == c"u" and week:
            ordinal = read_digits(&cursor, 1, 1, 7)
        elif letter == c"H":
            seconds, has_clock = seconds + 3600 * read_part(&cursor, is_padded, 0, 23), True
        elif letter == c"M":
            seconds += 60 * read_part(&cursor, True, 0, 59)
        elif letter == c"S":
            seconds += read_part(&cursor, True, 0, 59)
        elif letter == c"f":
            while at_digit(&cursor):
                cursor.at += 1
        elif letter == c"X":
            seconds, has_clock = read_clock(&cursor, False), True
            cursor.at -= format[0] == c" " and not cursor.failed and (cursor.at - 1)[0] == c" "
        elif letter == c"z":
            read_offset(&cursor, moment)
        else:
            return False
    if cursor.failed:
        return False
    if cursor.at < cursor.end and not has_clock:
        follows_t = accept_word(&cursor, b"t")
        if not (follows_t or accept(&cursor, c":")):
            accept(&cursor, c",")
            cursor.failed = not skip_spaces(&cursor)
            accept_word(&cursor, b"at ")
        seconds = read_clock(&cursor, follows_t)
        read_offset(&cursor, moment)
        read_zone_name(&cursor, moment)
    if not year:
        year = years.unstated
        if month == 2 and day == 29 and month_of(days_since_1970(year, month, day)) + 1 != month:
            day = 28
    cdef int64_t days = days_since_1970(year, month, day)
    cursor.failed |= month_of(days) + 1 != month
    if week:  # the first is the one that has the 4th of January
        days += 3 - week_hour_of(SECONDS_A_DAY * (days + 3)) // 24 + 7 * (week - 1)
    moment.seconds = SECONDS_A_DAY * (days + max(ordinal - 1, 0)) + seconds
    return not cursor.failed and cursor.at == cursor.end
