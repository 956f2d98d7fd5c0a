# The zone after a time of day, as an offset or as a name.

from libc.stdint cimport uint8_t
from libc.string cimport strlen

from .cursor cimport Cursor, accept, accept_word, skip_spaces
from .times cimport Moment, read_zone

cdef enum:
    LONGEST_ZONE_NAME = 5


cdef inline bint find_named_zone(Cursor name, Moment* moment) noexcept nogil:
    """Look up a zone's name. Only names with one meaning are listed: IST has three."""
    cdef const char* zones = (
        b"UT+00 UTC+00 GMT+00 EST-05 EDT-04 CST-06 CDT-05 MST-07 MDT-06 PST-08 PDT-07 AKST-09 "
        b"AKDT-08 HST-10 WET+00 WEST+01 BST+01 CET+01 CEST+02 EET+02 EEST+03 MSK+03 SAST+02 SGT+08 "
        b"HKT+08 JST+09 KST+09 AWST+08 ACST+0930 ACDT+1030 AEST+10 AEDT+11 NZST+12 NZDT+13 "
    )
    cdef Cursor table = Cursor(<const uint8_t*>zones, <const uint8_t*>zones + strlen(zones), False)
    cdef const uint8_t* letter
    while table.at < table.end:
        letter = name.at
        while letter < name.end and accept(&table, letter[0]):
            letter += 1
        if letter == name.end and (table.at[0] == c"+" or table.at[0] == c"-"):
            moment.offset, moment.has_zone = read_zone(&table), True
            return True
        while not accept(&table, c" "):
            table.at += 1
    return False


cdef inline void read_zone_name(Cursor* cursor, Moment* moment) noexcept nogil:
    """Read CET, (Central European Time), [Europe/Paris] or the like. An earlier offset wins."""
    skip_spaces(cursor)
    cdef Cursor name = cursor[0]
    if accept(cursor, c"(") or accept(cursor, c"["):
        if (cursor.end - 1)[0] == c")" or (cursor.end - 1)[0] == c"]":
            name.at, name.end, cursor.at = cursor.at, cursor.end - 1, cursor.end
    else:
        while cursor.at < min(name.end, name.at + LONGEST_ZONE_NAME):
            if not c"A" <= cursor.at[0] <= c"Z":
                break
            cursor.at += 1
        name.end = cursor.at
    if name.end > name.at and not moment.has_zone:
        moment.has_unknown_zone = not find_named_zone(name, moment)


cdef inline void read_offset(Cursor* cursor, Moment* moment) noexcept nogil:
    """An offset or a name, if one comes next."""
    skip_spaces(cursor)
    if accept_word(cursor, b"z") or accept_word(cursor, b"utc") or accept_word(cursor, b"gmt"):
        moment.has_zone = True
    if cursor.at < cursor.end and (cursor.at[0] == c"+" or cursor.at[0] == c"-"):
        moment.offset, moment.has_zone = read_zone(cursor), True
    if not moment.has_zone:
        read_zone_name(cursor, moment)
