# How each field is read, and where a block of rows keeps what was read.

from cpython.ref cimport PyObject
from libc.math cimport NAN
from libc.stdint cimport uint8_t, uint32_t

from .curves cimport Curve, Ramps
from .items cimport ItemSpan
from .keys cimport KeyRules
from .times cimport Years

cdef enum Kind:
    NUMERIC
    BINNED
    CATEGORY
    SMOOTH
    TEXT
    TIME
    VECTOR
    CROSS

cdef enum:
    MOST_CURVES = 2
    MOST_EXPECTED = 8
    MOST_FORMATS = 32


cdef struct Rules:
    # `FieldRules` fills this, and each class in _hashing/kinds/ says what its own members mean.
    Kind kind
    PyObject* field
    # In an inferred field, a value that cannot be read is hashed as its text, and not refused.
    bint inferred
    bint skips_missing
    # Categories
    bint flags
    bint verbatim
    uint8_t separator
    int n_expected
    uint32_t[MOST_EXPECTED] expected
    # Text
    int ngrams
    # Numbers and times
    int n_curves
    Curve[MOST_CURVES] curves
    bint is_monotone  # then a number's only entries are these ramps, on its one curve
    Ramps ramps
    double constant  # NaN, or the only number that the field has had
    double whole_value
    double cross_intervals
    bint decimal_comma
    int n_formats
    const char* formats[MOST_FORMATS]
    Years years
    double ticks_a_second
    bint keeps_ids
    bint in_utc
    bint in_named_zone
    # Vectors
    Py_ssize_t length
    const double* centers
    const double* inverse_scales
    double inverse_limit
    double gain


cdef struct BlockColumn:
    Kind kind
    bint is_crossed
    int n_noted  # the values to warn of, of which the block keeps the first
    const Rules* rules
    KeyRules keys  # of its categories or unreadable values, and whether its text is normalised
    int tile_size
    double low, high  # the range of the numbers or times seen
    int form  # of a category: the highest `ValueForm` in this block
    uint32_t* codes  # the bin or the hash; of a smooth or time field, what it adds to a cross
    double* numbers  # of a numeric, smooth or time field
    # Of a smooth or time field: its whole number, its date or its unreadable value.
    uint32_t* bucket_codes
    double* tiles  # for each curve, a tile of standardised values and one of positions
    ItemSpan* lists  # NULL until a row has a list or a vector


cdef inline Py_ssize_t list_size(const BlockColumn* column, Py_ssize_t row) noexcept nogil:
    return 0 if column.lists == NULL else column.lists[row].size


cdef inline double within_range(const BlockColumn* column, double number) noexcept nogil:
    return min(max(number, column.low), column.high)


cdef inline void set_category(BlockColumn* column, Py_ssize_t row, uint32_t code) noexcept nogil:
    """Set a code. In a smooth or time field, this serves for a missing or unreadable value."""
    column.codes[row] = code
    if column.bucket_codes != NULL:
        column.numbers[row] = NAN
        column.bucket_codes[row] = code
