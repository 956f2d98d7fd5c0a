# Python objects, from dicts and from columns of dtype object.

cdef extern from "Python.h":
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* size) except NULL

# Only for numbers: in a category, NA may be Namibia.
MISSING_NUMBERS = ("", "NA", "N/A", "n/a", "NULL", "null", "None", "<NA>")
cdef dict NAMED_NUMBERS = {"true": 1.0, "false": 0.0} | {
    text.lower(): NAN for text in MISSING_NUMBERS
}
cdef tuple SPELLED_BY_STR = (datetime.date, datetime.time, uuid.UUID)


cdef inline bint is_null(value) except -1:
    # By name, so that pandas need not be imported.
    return value is None or type(value).__name__ in ("NAType", "NaTType")


cdef bytes spell(value):
    """The text of a category of any type."""
    if isinstance(value, str):
        return str.encode(value)
    if isinstance(value, bytes):
        return bytes(value)
    if is_null(value):
        return b""
    if isinstance(value, (bool, np.bool_)):
        return b"true" if value else b"false"
    if isinstance(value, SPELLED_BY_STR):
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
    elif not isinstance(value, (int, np.integer)) or isinstance(value, np.timedelta64):
        raise ValueError(
            f"a value of type {type(value).__name__} is no category. Convert it to text."
        )
    return str(int(value)).encode()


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
    cdef bytes spelled = spell(value)
    make_key(&key, spelled, len(spelled))
    return key.start[:key.size]


cdef double number_of(value) except? -1:
    """The value of a numeric or binned field, NaN if it is missing."""
    if isinstance(value, (float, int)):
        return value
    if isinstance(value, (str, bytes)):
        try:
            return float(value)
        except ValueError:
            word = spell(value).decode().strip().lower()
            if word in NAMED_NUMBERS:
                return NAMED_NUMBERS[word]
    elif is_null(value):
        return NAN
    elif isinstance(value, (np.integer, np.floating, np.bool_, Decimal)):
        if not isinstance(value, np.timedelta64):
            return float(value)
    raise ValueError(
        f"{value!r} is not a number. Convert it, or take the field out of `numeric` and `binned`."
    )


def hash_objects(values, uint32_t[::1] codes):
    """Hash the categories in a 1-D array of dtype object."""
    cdef cnp.ndarray array = values
    cdef Py_ssize_t i
    for i in range(codes.shape[0]):
        codes[i] = <uint32_t>hash_object(item(array, i))


def objects_to_numbers(values):
    """Convert a 1-D array of dtype object to float64."""
    cdef cnp.ndarray array = values
    cdef double[::1] numbers = np.empty(len(values))
    cdef Py_ssize_t i
    for i in range(numbers.shape[0]):
        numbers[i] = number_of(item(array, i))
    return numbers.base


cdef inline object item(cnp.ndarray array, Py_ssize_t i):
    # Typed memoryviews of objects cannot be read-only, and pandas hands out read-only arrays.
    return cnp.PyArray_GETITEM(array, cnp.PyArray_GETPTR1(array, i))


def column_error(name, error):
    """The error to raise for `error`, which arose in the field `name`."""
    return ValueError(f"Cannot hash column {name!r}: {error}")
