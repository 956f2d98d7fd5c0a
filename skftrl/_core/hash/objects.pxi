# Python objects, from dicts and from columns of dtype object.

cdef extern from "Python.h":
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* size) except NULL

cdef tuple BYTES = (bytes, bytearray, memoryview)
cdef tuple DURATIONS = (datetime.timedelta, np.timedelta64)
cdef tuple INTEGERS = (int, np.integer)
cdef tuple NUMBERS = (np.integer, np.floating, np.bool_, Decimal)
cdef tuple SPELLED_BY_STR = (datetime.date, datetime.time, uuid.UUID)
cdef tuple REFUSALS = (ValueError, OverflowError)


cdef inline bint is_null(value) except -1:
    # By name, so that pandas and `numpy.ma` need not be imported.
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


cpdef bint is_list(value) except -1:
    """Whether the value is a list, tuple, set, array or mapping."""
    if isinstance(value, (list, tuple, dict, set)):
        return True
    if isinstance(value, cnp.ndarray):
        return value.ndim > 0
    if isinstance(value, (str, float, int, cnp.generic)) or isinstance(value, BYTES):
        return False
    return isinstance(value, Collection)


cdef bytes spell(value):
    """The text of a category of any type."""
    if isinstance(value, str):
        return str.encode(value)
    if isinstance(value, BYTES):
        return bytes(value)
    if is_null(value):
        return b""
    if isinstance(value, (bool, np.bool_)):
        return b"true" if value else b"false"
    if isinstance(value, SPELLED_BY_STR) or type(value).__name__ in ("Interval", "Period"):
        return str(value).encode()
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


cpdef bytes spell_anything(value):
    """The text of a category, or else a text that is the same from every container."""
    try:
        return spell(value)
    except REFUSALS:
        pass
    if isinstance(value, Decimal):
        value = float(value)
    elif isinstance(value, DURATIONS):
        return spell_anything(seconds_of_duration(value))
    elif is_list(value):
        keys = [key_of(item) + b" " + key_of(weight) for item, weight in items_of(value)]
        return b" ".join(sorted([key.strip() for key in keys])).strip()
    return str(value).encode(errors="backslashreplace")


cdef inline int64_t hash_object(value) except -1:
    """The hash of `spell(value)`, without making that object for the common types."""
    cdef Py_ssize_t size
    cdef const char* text
    cdef long long number
    cdef int overflow
    if isinstance(value, str):
        text = PyUnicode_AsUTF8AndSize(value, &size)
        return hash_text(<const uint8_t*>text, size)
    if value is None:
        return MISSING
    if isinstance(value, float):
        return hash_float(value, DOUBLE_PRECISION)
    if type(value) is int or isinstance(value, cnp.integer) and value.dtype.kind != "m":
        number = PyLong_AsLongLongAndOverflow(value, &overflow)
        if not overflow:
            return hash_integer(number)
    cdef bytes spelled = spell(value)
    return hash_text(spelled, len(spelled))


def key_of(value):
    """The bytes that are hashed for a category."""
    cdef Key key
    cdef bytes spelled = spell_anything(value)
    make_key(&key, spelled, len(spelled))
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
        text = spell(value)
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


cdef int refuse_time(value) except -1:
    ambiguous = isinstance(value, str) and re.match(r"\s*\d\d?[-/.]\d\d?[-/.]\d\d", value)
    raise ValueError(
        f"{reprlib.repr(value)} is not a time in ISO 8601, such as '2026-03-04 15:30:00'"
        f"{', and the order of its day and month is ambiguous' if ambiguous else ''}. Convert "
        "it, or take the field out of `times`."
    )


cdef inline int read_object(Block block, Column* column, Py_ssize_t row, value) except -1:
    """The commonest cases come first, and need no further call."""
    cdef Py_ssize_t size
    cdef const char* text
    if value is None:
        return block.set_number(column, row, NAN)
    if column.inferred:
        return read_leniently(block, column, row, value)
    if column.kind == CATEGORY and isinstance(value, str):
        text = PyUnicode_AsUTF8AndSize(value, &size)
        column.codes[row] = hash_text(<const uint8_t*>text, size)
        return 0
    if (column.kind == NUMERIC or column.kind == BINNED) and type(value) is float:
        return block.set_number(column, row, <double>value)
    return read_strictly(block, column, row, value)


cdef int read_leniently(Block block, Column* column, Py_ssize_t row, value) except -1:
    try:
        read_strictly(block, column, row, value)
    except ListTooLong:
        raise
    except REFUSALS:
        set_category(column, row, <uint32_t>hash_misfit(block, column, value))
    return 0


cdef int64_t hash_misfit(Block block, Column* column, value) except -1:
    cdef bytes text = spell_anything(value)
    if not column.noted:
        block.note(column - block.columns, value)
    return hash_text(text, len(text))


cdef int read_strictly(Block block, Column* column, Py_ssize_t row, value) except -1:
    cdef Py_ssize_t size
    cdef const char* text
    if column.kind == CATEGORY:
        if type(value) is not int:
            if is_list(value):
                return read_list(block, column, row, value)
            if may_be_uuid(value):
                block.note(column - block.columns, value)
        column.codes[row] = <uint32_t>hash_object(value)
        return 0
    if column.kind == TEXT:
        return read_spelled(block, column, row, spell_anything(value))
    if isinstance(value, str):
        text = PyUnicode_AsUTF8AndSize(value, &size)
        return block.set_text(column, row, <const uint8_t*>text, size)
    if isinstance(value, bytes):
        return read_spelled(block, column, row, bytes(value))
    if column.kind == TIME:
        if isinstance(value, datetime.datetime) and value.tzinfo is not None:
            # Not through its text, as the zones of the past have offsets with seconds.
            return block.set_number(column, row, value.replace(microsecond=0).timestamp() // 1)
        return read_spelled(block, column, row, spell_anything(value))
    if column.kind == SMOOTH and not isinstance(value, (float, int)):
        if isinstance(value, DURATIONS):
            value = seconds_of_duration(value)
    cdef double number = number_of(value)
    block.set_number(column, row, number)
    if column.kind == SMOOTH and has_lost_digits(number):
        column.bucket_codes[row] = <uint32_t>hash_object(int(value))
    return 0


cdef inline int read_spelled(Block block, Column* column, Py_ssize_t row, bytes text) except -1:
    return block.set_text(column, row, text, len(text))


cpdef list items_of(value):
    """The items of a list or a mapping, each with its weight, or with None if it has none."""
    check_list_size(len(value))
    if isinstance(value, dict) or not isinstance(value, list) and isinstance(value, Mapping):
        return [(item, NAN if weight is None else weight) for item, weight in value.items()]
    items = []
    for item in value:
        # Arrow and pandas give a map as a list of pairs, and older polars as a list of dicts.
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


cdef int read_list(Block block, Column* column, Py_ssize_t row, value) except -1:
    cdef Py_ssize_t start = block.items.size
    cdef bint weighted = False
    cdef int64_t code
    cdef double number
    for item, weight in items_of(value):
        weighted |= weight is not None
        try:
            number = 1 if weight is None else weight_of(weight)
            code = hash_object(item)
            if may_be_uuid(item):
                block.note(column - block.columns, item)
        except REFUSALS:
            if not column.inferred:
                raise
            item, number = misfit_item(item, weight)
            code = hash_misfit(block, column, item)
        add_item(&block.items, <uint32_t>code, number)
    return block.set_list(column, row, start, weighted)


cpdef tuple misfit_item(item, weight):
    """In an inferred category, an item whose weight is no number becomes "item=weight"."""
    try:
        return item, 1 if weight is None else weight_of(weight)
    except REFUSALS:
        text = spell_anything(item) + b"=" + spell_anything(weight)
        return text.decode(errors="backslashreplace"), 1


def read_objects(Block block, Py_ssize_t field, Py_ssize_t first_row, cnp.ndarray values):
    """Read a 1-D array of dtype object into a field."""
    cdef Py_ssize_t i, n_rows = len(values)
    cdef Column* column = block.column_for(field, first_row, n_rows)
    for i in range(n_rows):
        # Typed memoryviews of objects cannot be read-only, and pandas hands out read-only arrays.
        value = cnp.PyArray_GETITEM(values, cnp.PyArray_GETPTR1(values, i))
        read_object(block, column, first_row + i, value)
        if block.has_lists:
            PyErr_CheckSignals()


def is_missing(value):
    """Whether a field of numbers or times takes the value as missing."""
    if is_list(value):
        return False
    cdef bytes text = spell_anything(value)
    return rest_is_missing(trimmed(text, len(text)))


def as_number(value, bint inferred=True):
    """What a smooth field reads: a number, NaN if it is missing, or None for a misfit."""
    cdef Number number
    cdef bytes text = spell_anything(value)
    if parse_number(trimmed(text, len(text)), &number) and not (inferred and is_id(number)):
        return number.value
    return None


def as_seconds(value):
    """What a time field reads: seconds since 1970, NaN if it is missing, or None for a misfit."""
    cdef double seconds
    cdef bytes text = spell_anything(value)
    return seconds if parse_time(text, len(text), &seconds) else None


def column_error(name, error):
    """The error to raise for `error`, which arose in the field `name`."""
    return ValueError(f"Cannot hash column {name!r}: {error}")


def check_row(row):
    """Refuse a row that is not a mapping."""
    if not isinstance(row, Mapping):
        raise TypeError(
            "X must be a pandas, polars or pyarrow table, or a list of dicts, but its rows are "
            f"of type {type(row).__name__}."
        )
