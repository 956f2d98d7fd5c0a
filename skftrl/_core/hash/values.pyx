"""Python objects, from dicts and from columns of dtype object, as text, numbers and codes."""

import datetime
import re
import reprlib
import uuid
from collections.abc import Collection, Mapping
from decimal import Decimal

import numpy as np

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport int64_t, uint8_t, uint32_t

from .cursor cimport Cursor, rest_is_missing, trimmed
from .decimals cimport Number, parse_number
from .formats cimport parse_format
from .integers cimport fill_digit_tables, hash_integer
from .items cimport MOST_ITEMS
from .keys cimport Key, KeyRules, hash_text, make_key
from .murmur cimport MISSING, murmur
from .numbers cimport (
    DOUBLE_PRECISION,
    check_finite,
    check_whole,
    hash_float,
    is_id,
    refuse_fraction,
)
from .times cimport Moment, Years, moment_at
from .words cimport hash_category, is_composed, normalized
from .zones cimport find_named_zone

cnp.import_array()
fill_digit_tables()

DEEPEST_NESTING = 16

cdef tuple BYTES = (bytes, bytearray, memoryview)
cdef tuple DURATIONS = (datetime.timedelta, np.timedelta64)
cdef tuple INTEGERS = (int, np.integer)
cdef tuple NUMBERS = (np.integer, np.floating, np.bool_, Decimal)
cdef tuple WRITTEN_BY_STR = (datetime.date, datetime.time, uuid.UUID)
cdef tuple REFUSALS = (ValueError, OverflowError)


class ColumnError(ValueError):
    """Its message names the column."""


class HardError(ValueError):
    """A value is past a limit, or its time zone is unknown. Even an inferred field refuses it."""


cpdef int check_list_size(Py_ssize_t size) except -1:
    if size > MOST_ITEMS:
        raise HardError(f"a list has {size:,} items, and the limit is {<int>MOST_ITEMS:,}.")
    return 0


cpdef int check_depth(int depth) except -1:
    if depth > DEEPEST_NESTING:
        raise HardError(f"it is nested more deeply than the limit of {DEEPEST_NESTING} levels.")
    return 0


cdef bint is_null(value) except -1:
    # By name, so that pandas and `numpy.ma` need not be imported.
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


cpdef bint is_list(value) except -1:
    """Whether the value is a list, tuple, set, array or mapping."""
    if isinstance(value, (list, dict, set)):
        return True
    if isinstance(value, tuple):
        return type(value).__name__ != "MonthDayNano"  # Arrow's interval is one value
    if isinstance(value, cnp.ndarray):
        return value.ndim > 0
    if isinstance(value, (str, float, int, cnp.generic)) or isinstance(value, BYTES):
        return False
    return isinstance(value, Collection)


cdef bytes to_text(value):
    """The text of a category of any type."""
    if isinstance(value, str):
        return str.encode(value)
    if isinstance(value, BYTES):
        return bytes(value)
    if is_null(value):
        return b""
    if isinstance(value, (bool, np.bool_)):
        return b"true" if value else b"false"
    if isinstance(value, WRITTEN_BY_STR) or type(value).__name__ == "Period":
        return str(value).encode()
    if type(value).__name__ == "Interval":
        # pandas turns whole edges into floats where the column has a missing value.
        return re.sub(r"^(.-?\d+)\.0(, -?\d+)\.0(.)$", r"\1\2\3", str(value)).encode()
    if isinstance(value, np.datetime64):
        # The sum has at least the resolution of a second, which the text needs.
        return b"" if np.isnat(value) else str(value + np.timedelta64(0, "s")).encode()
    if isinstance(value, (float, np.floating)):
        if isnan(value):
            return b""
        check_whole(value, min(np.finfo(type(value)).nmant + 1, DOUBLE_PRECISION))
    elif isinstance(value, Decimal):
        if value.is_nan():
            return b""
        if value.is_infinite() or value != value.to_integral_value():
            refuse_fraction(value)
    elif not isinstance(value, INTEGERS) or isinstance(value, np.timedelta64):
        raise ValueError(
            f"a value of type {type(value).__name__} is no category. Convert it to text."
        )
    return str(int(value)).encode()


cpdef bytes as_text(value, int depth=0):
    """Like `to_text`, but write any other value too, in the same way from every container."""
    if isinstance(value, float) and abs(<double>value) < 1e15 and <double>value % 1:
        return float.__repr__(value).encode()  # the commonest case of what is no category
    try:
        return to_text(value)
    except REFUSALS:
        pass
    if isinstance(value, Decimal):
        value = float(value)
    elif isinstance(value, DURATIONS):
        return as_text(seconds_of_duration(value))
    elif type(value).__name__ == "MonthDayNano":
        return b"%dM%dD%dns" % tuple(value)
    elif is_list(value):
        check_depth(depth + 1)
        keys = [
            b" ".join([key_of(part, depth=depth + 1) for part in pair]) for pair in items_of(value)
        ]
        return b" ".join(sorted([key.strip() for key in keys])).strip()
    return str(value).encode(errors="backslashreplace")


cdef int64_t hash_object(value, KeyRules* rules) except -1:
    """The hash of `to_text(value)`, without making that object for the common types."""
    cdef Py_ssize_t size
    cdef const char* text
    cdef long long number
    cdef int overflow
    if isinstance(value, str):
        text = PyUnicode_AsUTF8AndSize(value, &size)
        return code_of_text(<const uint8_t*>text, size, rules)
    if value is None:
        return MISSING
    if isinstance(value, float):
        return hash_float(value, DOUBLE_PRECISION)
    if type(value) is int or isinstance(value, cnp.integer) and value.dtype.kind != "m":
        number = PyLong_AsLongLongAndOverflow(value, &overflow)
        if not overflow:
            return hash_integer(number)
    cdef bytes written = to_text(value)
    return code_of_text(written, len(written), rules)


cdef inline int64_t code_of_text(const uint8_t* text, Py_ssize_t size, KeyRules* rules) except -1:
    cdef uint32_t code
    hash_category(text, size, rules, &code)
    return code


def key_of(value, bint times_as_text=False, int depth=0):
    """The bytes that are hashed for a category."""
    cdef Key key
    cdef KeyRules rules = KeyRules(False, times_as_text, False)
    cdef bytes written = as_text(value, depth)
    make_key(&key, written, len(written), &rules)
    return key.start[:key.size]


def code_of(bytes key):
    """The hash of a key."""
    return murmur(key, len(key))


cpdef bint may_be_uuid(value) except -1:
    """Some readers give a UUID as its 16 bytes, which are not the text that it is hashed as."""
    return isinstance(value, bytes) and len(value) == 16 and not re.fullmatch(b"[ -~]*", value)


cdef double number_of(value) except? -1:
    """The value of a field of numbers, NaN if it is missing."""
    cdef Number number
    cdef bytes text
    if isinstance(value, (float, int)):
        return value
    if isinstance(value, (str, bytes)):
        text = to_text(value)
        if parse_number(trimmed(text, len(text)), &number):
            return number.value
        try:
            return float(value)
        except ValueError:
            pass
    elif is_null(value):
        return NAN
    elif isinstance(value, NUMBERS) and not isinstance(value, np.timedelta64):
        return float(value)
    raise ValueError(
        f"{reprlib.repr(value)} is not a number. Convert it, or take the field out of `smooth`, "
        "`numeric` and `binned`."
    )


cdef double seconds_of_duration(value) except? -1:
    if isinstance(value, np.timedelta64):
        return value.astype("m8[us]") / np.timedelta64(1, "s")
    return value // datetime.timedelta(microseconds=1) / 1e6


cpdef list items_of(value):
    """The items of a list or a mapping, each with its weight, or with None if it has none."""
    check_list_size(len(value))
    if isinstance(value, dict) or not isinstance(value, list) and isinstance(value, Mapping):
        return [(item, NAN if weight is None else weight) for item, weight in value.items()]
    items = []
    for item in value:
        # Arrow and pandas give a map as a list of pairs, and a list of structs as dicts.
        if isinstance(item, dict) and item.keys() == {"key", "value"}:
            item = item["key"], item["value"]
        if isinstance(item, tuple) and len(item) == 2:
            items.append((item[0], NAN if item[1] is None else item[1]))
        else:
            items.append((item, None))
    return items


cpdef double weight_of(weight) except? -1:
    """The value of a weighted item, NaN if it is missing."""
    cdef double number
    try:
        number = number_of(weight)
    except ValueError:
        raise ValueError(
            f"the weight of an item must be a number: got {reprlib.repr(weight)}."
        ) from None
    check_finite(<float>number, number)
    return number


cpdef tuple lenient_item(item, weight):
    """In an inferred category, an item whose weight is no number becomes "item=weight"."""
    try:
        return item, 1 if weight is None else weight_of(weight)
    except REFUSALS:
        text = as_text(item) + b"=" + as_text(weight)
        return text.decode(errors="backslashreplace"), 1


def without_missing(values):
    """The values that a field of numbers or times does not take as missing, and their texts."""
    cdef bytes text
    present, texts = [], []
    for value in values:
        if value is None:
            continue
        if is_list(value):
            if not len(value):
                continue
            text = None
        else:
            text = as_text(value)
            if rest_is_missing(trimmed(text, len(text))):
                continue
        present.append(value)
        texts.append(text)
    return present, texts


def count_distinct(list texts):
    """Return two dicts by the code of each normalised text: its count, and one example."""
    cdef bytes text
    cdef Cursor key
    cdef KeyRules inferred = KeyRules(True, True, False)
    cdef dict counts = {}, examples = {}
    for text in texts:
        if text is not None:
            key = trimmed(text, len(text))
            if key.end - key.at < len(text) or not is_composed(key):
                text = normalized(text)
            code = hash_text(text, len(text), &inferred)
            counts[code] = counts.get(code, 0) + 1
            examples.setdefault(code, text)
    return counts, examples


def as_numbers(list texts):
    """What an inferred smooth field reads in each text that is a plain number, or else NaN."""
    cdef Number number
    cdef bytes text
    cdef bint fits
    numbers = []
    for text in texts:
        fits = parse_number(trimmed(text, len(text)), &number) and not is_id(number)
        numbers.append(number.value if fits else NAN)
    return np.array(numbers, np.float64)


def as_moments(list texts, bytes format):
    """Each text's seconds since 1970 on its own clock, and that clock's offset. NaN for none.

    The offset of a zone that is not known is infinite. Two digits stand for 1969 to 2068.
    """
    cdef Moment moment
    cdef bytes text
    seconds, offsets = np.full((2, len(texts)), NAN)
    for i, text in enumerate(texts):
        if parse_format(trimmed(text, len(text)), format, Years(1970, 1969), &moment):
            seconds[i] = moment.seconds
            if moment.has_zone:
                offsets[i] = moment.offset
            elif moment.has_unknown_zone:
                offsets[i] = INFINITY
    return seconds, offsets


def named_offset(bytes name):
    """The seconds by which a zone such as EST is ahead of UTC, or None if it is not known."""
    cdef Moment moment = moment_at(0, 0, False)
    return moment.offset if find_named_zone(trimmed(name, len(name)), &moment) else None


def column_error(name, error):
    """The error to raise for `error`, which arose in the field `name`."""
    return ColumnError(f"Cannot hash column {name!r}: {error}")


cpdef as_row(row):
    """A mapping as it is, or a row that pandas gave as a Series as a dict."""
    if isinstance(row, Mapping):
        return row
    if getattr(row, "ndim", 0) != 1 or not hasattr(row, "iloc"):
        raise TypeError(
            "X must be a pandas, polars or pyarrow table, or a list of dicts or of pandas Series "
            f"(for one row, pass [row]), but its rows are of type {type(row).__name__}."
        )
    if not row.index.is_unique:
        raise ValueError("A row of X has two values under one name. Keep one of each.")
    return dict(zip(row.index, row.array))
