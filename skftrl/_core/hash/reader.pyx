"""Each field's rules, and the reading of Python objects into blocks."""

import datetime

import numpy as np

from .values import HardError, column_error

cimport cython
cimport numpy as cnp
from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DATA, PyUnicode_GET_LENGTH
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdlib cimport calloc, free

from .block cimport Block
from .columns cimport (
    BINNED,
    CATEGORY,
    MOST_CURVES,
    MOST_EXPECTED,
    MOST_FORMATS,
    NUMERIC,
    SMOOTH,
    TEXT,
    TIME,
    VECTOR,
    BlockColumn,
    Rules,
    set_category,
)
from .cursor cimport Cursor, trimmed
from .curves cimport MOST_RESOLUTIONS, Curve, Ramps, Resolution
from .items cimport add_item, allocated
from .keys cimport KeyRules, hash_text
from .murmur cimport MISSING
from .numbers cimport has_lost_digits, is_too_large
from .times cimport SECONDS_A_DAY, Moment, Years, days_since_1970, moment_at, parse_iso
from .values cimport (
    as_row,
    hash_object,
    is_list,
    is_null,
    items_of,
    may_be_uuid,
    lenient_item,
    number_of,
    seconds_of_duration,
    as_text,
    weight_of,
)
from .words cimport LONGEST_NGRAM

cdef extern from "Python.h":
    bint is_ascii "PyUnicode_IS_ASCII"(object text)

cnp.import_array()

MOST_EXPECTED_VALUES = MOST_EXPECTED - 1  # and the code of a missing value

cdef dict KINDS = {
    "numeric": NUMERIC,
    "binned": BINNED,
    "category": CATEGORY,
    "smooth": SMOOTH,
    "text": TEXT,
    "time": TIME,
    "vector": VECTOR,
}
cdef tuple DURATIONS = (datetime.timedelta, np.timedelta64)
cdef tuple DATES = (datetime.date, np.datetime64)
cdef tuple REFUSALS = (ValueError, OverflowError)
cdef object ABSENT = object(), DATETIME = datetime.datetime


@cython.final
@cython.auto_pickle(False)
cdef class FieldRules:
    """A field of _hashing/kinds/ as the compiled code reads it. The loops trust what it accepts."""

    cdef Rules rules
    cdef KeyRules keys
    cdef object name
    cdef list owned  # what `rules` points into

    def __cinit__(
        self,
        field,
        *,
        bint tidy=False,
        bint flags=False,
        bint verbatim=False,
        str separator="",
        expected=(),
        int ngrams=1,
        curves=(),
        ramps=None,
        constant=None,
        double whole_value=1,
        double cross_intervals=0,
        bint decimal_comma=False,
        formats=(),
        int unstated_year=1970,
        int first_year=1969,
        double ticks_a_second=0,
        bint keeps_ids=False,
        str zone=None,
        centers=(),
        scales=(),
        double limit=INFINITY,
        double gain=1,
    ):
        cdef Rules* rules = &self.rules
        cdef int i
        if (
            len(expected) > MOST_EXPECTED or len(curves) > MOST_CURVES
            or len(formats) > MOST_FORMATS or len(centers) != len(scales)
            or ramps is not None and len(curves) != 1
            or cross_intervals and not curves or not 1 <= ngrams <= LONGEST_NGRAM
            or not 1 <= unstated_year <= 9999 or not 1 <= first_year <= 9900
        ):
            raise ValueError(f"The field {field.name!r} is damaged.")
        self.name, self.owned = field.name, [field]
        rules.kind, rules.field = KINDS[field.kind], <PyObject*>field
        rules.inferred = field.inferred
        rules.skips_missing, rules.ngrams = field.skips_missing, ngrams
        self.keys = KeyRules(tidy, field.times_as_text, False)
        rules.flags, rules.verbatim, rules.separator = flags, verbatim, ord(separator or "\0")
        rules.n_expected, rules.n_curves, rules.n_formats = len(expected), len(curves), len(formats)
        for i in range(rules.n_expected):
            rules.expected[i] = expected[i]
        for i in range(rules.n_curves):
            self.fill_curve(&rules.curves[i], curves[i])
        rules.is_monotone = field.is_monotone
        if ramps is not None:
            ends, lengths = self.own(ramps.ends), self.own(1 / np.diff(ramps.ends))
            count = min(len(ramps.ends) - 1, len(ramps.means))
            rules.ramps = Ramps(count, ends, lengths, self.own(ramps.means), ramps.height)
        for i in range(rules.n_formats):
            self.owned.append(text := formats[i].encode())
            rules.formats[i] = text
        rules.years = Years(unstated_year, first_year)
        rules.constant = NAN if constant is None else constant
        rules.whole_value, rules.cross_intervals = whole_value, cross_intervals
        rules.decimal_comma, rules.ticks_a_second = decimal_comma, ticks_a_second
        rules.in_utc, rules.in_named_zone = zone == "UTC", zone is not None and zone != "UTC"
        rules.keeps_ids, rules.length = keeps_ids, len(centers)
        rules.inverse_limit, rules.gain = 1 / limit, gain
        if rules.length:
            rules.centers, rules.inverse_scales = self.own(centers), self.own(np.divide(1, scales))

    cdef const double* own(self, numbers) except NULL:
        cdef cnp.ndarray array = np.array(numbers, np.float64)
        self.owned.append(array)
        return <const double*>cnp.PyArray_DATA(array)

    cdef int fill_curve(self, Curve* curve, source) except -1:
        cdef int i
        curve.n_edges, curve.n_resolutions = len(source.edges), len(source.intervals)
        if (
            curve.n_edges < 2 or curve.n_edges != len(source.positions)
            or curve.n_resolutions > MOST_RESOLUTIONS
        ):
            raise ValueError(f"The curve of the field {self.name!r} is damaged.")
        curve.edges, curve.positions = self.own(source.edges), self.own(source.positions)
        cdef double* slopes = <double*>self.own(np.zeros(curve.n_edges))
        for i in range(curve.n_edges - 1):
            slopes[i] = curve.positions[i + 1] - curve.positions[i]
            slopes[i] /= curve.edges[i + 1] - curve.edges[i]
        curve.slopes = slopes
        curve.column, curve.center = source.start, source.center
        curve.inverse_scale, curve.inverse_limit = 1 / source.scale, 1 / source.limit
        for i in range(curve.n_resolutions):
            knots = source.intervals[i], source.values[i], source.firsts[i]
            curve.resolutions[i] = Resolution(knots[0], knots[1], knots[2])
        return 0


@cython.final
@cython.auto_pickle(False)
cdef class RowReader:
    """Makes the blocks of some fields, and reads dicts into them. Threads can share it."""

    cdef tuple rules, names
    cdef BlockColumn* columns  # without memory, for each block to copy
    cdef bint is_float32
    cdef readonly dict bounds  # by name, the lowest and the highest number seen

    def __cinit__(self, tuple rules not None, dict bounds not None, crossed, bint is_float32):
        cdef FieldRules field
        cdef BlockColumn* column
        cdef Py_ssize_t i
        self.rules, self.bounds, self.is_float32 = rules, bounds, is_float32
        self.columns = <BlockColumn*>allocated(calloc(len(rules) + 1, sizeof(BlockColumn)))
        names = []
        for i in range(len(rules)):
            field, column = <FieldRules?>rules[i], &self.columns[i]
            column.rules, column.kind, column.keys = &field.rules, field.rules.kind, field.keys
            if column.kind == SMOOTH or column.kind == TIME:
                column.is_crossed = i in crossed
                column.low, column.high = bounds.get(field.name, (INFINITY, -INFINITY))
            names.append(field.name)
        self.names = tuple(names)

    def __dealloc__(self):
        free(self.columns)

    cpdef Block block(self, Py_ssize_t n_rows, bint learns):
        """An unfilled block. If it `learns`, its numbers extend the fields' ranges."""
        cdef Block block = Block.__new__(Block)
        block.is_float32, block.learns = self.is_float32, learns
        block.lay_out(self.rules, self.columns, n_rows)
        return block

    def wider_bounds(self, Block block not None):
        """By name, the ranges that the block has extended."""
        cdef Py_ssize_t i
        cdef const BlockColumn* column
        cdef dict wider = {}
        for i in range(min(block.n_fields, len(self.names))):
            column = &block.columns[i]
            if column.low < self.columns[i].low or column.high > self.columns[i].high:
                wider[self.names[i]] = column.low, column.high
        return wider

    def forms(self, Block block not None):
        """By name, the highest `ValueForm` of each category whose values are not all plain."""
        cdef Py_ssize_t i
        cdef dict found = {}
        for i in range(min(block.n_fields, len(self.names))):
            if block.columns[i].form:
                found[self.names[i]] = block.columns[i].form
        return found

    def read_dicts(self, list rows, bint learns):
        """The finished block of a list of mappings."""
        cdef Py_ssize_t row, i = 0, n_found, n_fields = len(self.names)
        cdef Block block = self.block(len(rows), learns)
        cdef bint is_dict
        cdef PyObject* found
        for row in range(block.n_rows):
            with cython.boundscheck(True):  # another thread may shorten the list
                mapping = rows[row]
            is_dict = type(mapping) is dict
            if not is_dict:
                mapping = as_row(mapping)
            n_found = n_fields
            try:
                for i in range(n_fields):
                    name = self.names[i]
                    if is_dict:
                        found = PyDict_GetItemWithError(mapping, name)
                        value = ABSENT if found == NULL else <object>found
                    else:
                        value = mapping.get(name, ABSENT)
                    if value is ABSENT:
                        value, n_found = None, n_found - 1
                    read_object(block, &block.columns[i], row, value)
            except REFUSALS as error:
                raise column_error(self.names[i], error) from error
            if n_found < (len(<dict>mapping) if is_dict else len(mapping)):
                block.has_other_keys = True
                block.lacks_keys |= n_found < n_fields
            if block.has_lists:
                PyErr_CheckSignals()
        block.finish()
        return block


def read_objects(
    Block block, Py_ssize_t field, Py_ssize_t first_row, cnp.ndarray values, list refused=None
):
    """Read a 1-D array of dtype object into a field.

    If there is a list `refused`, a value that would raise goes there, and is read as missing.
    """
    cdef Py_ssize_t i, n_rows = len(values)
    cdef BlockColumn* column = block.column_for(field, first_row, n_rows)
    for i in range(n_rows):
        # Typed memoryviews of objects cannot be read-only, and pandas hands out read-only arrays.
        value = cnp.PyArray_GETITEM(values, cnp.PyArray_GETPTR1(values, i))
        try:
            read_object(block, column, first_row + i, value)
        except REFUSALS as error:
            if refused is None or isinstance(error, HardError):
                raise
            refused.append(value)
            read_object(block, column, first_row + i, None)
        if block.has_lists:
            PyErr_CheckSignals()


cdef inline int read_object(Block block, BlockColumn* column, Py_ssize_t row, value) except -1:
    """The commonest cases come first, and need no further call."""
    cdef Py_ssize_t size
    cdef const char* text
    cdef Cursor key
    if value is None:
        if column.kind == NUMERIC:
            column.numbers[row] = 0
        else:
            set_category(column, row, MISSING)
        return 0
    if column.kind == CATEGORY and isinstance(value, str) and is_ascii(value):
        text, size = <const char*>PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value)
        key = Cursor(<const uint8_t*>text, <const uint8_t*>text + size, False)
        if column.keys.normalizes:
            key = trimmed(key.at, size)
        if not column.rules.separator:
            column.codes[row] = hash_text(key.at, key.end - key.at, &column.keys)
            return 0
    if column.kind == SMOOTH and type(value) is float and not is_too_large(<double>value):
        return block.set_number(column, row, <double>value)
    if column.rules.inferred:
        return read_leniently(block, column, row, value)
    return read_strictly(block, column, row, value)


cdef int read_leniently(Block block, BlockColumn* column, Py_ssize_t row, value) except -1:
    cdef bytes text
    try:
        return read_strictly(block, column, row, value)
    except HardError:
        raise
    except REFUSALS:
        text = b"" if column.kind == VECTOR else as_text(value)
    if column.kind == CATEGORY:
        return block.set_text(column, row, text, len(text))
    if text or column.kind == VECTOR:  # an empty list is a missing value
        block.note(column - block.columns, value)
    set_category(column, row, hash_text(text, len(text), &column.keys))
    return 0


cdef int read_strictly(Block block, BlockColumn* column, Py_ssize_t row, value) except -1:
    cdef Py_ssize_t size
    cdef const char* text
    cdef Moment moment
    if column.kind == VECTOR:
        return read_vector(block, column, row, value)
    if isinstance(value, str):
        text = PyUnicode_AsUTF8AndSize(value, &size)
        return block.set_text(column, row, <const uint8_t*>text, size)
    if column.kind == CATEGORY:
        return read_category(block, column, row, value)
    if column.kind == TIME and isinstance(value, DATETIME) and not is_null(value):
        return block.set_moment(column, row, moment_of(value))
    if column.kind == TIME and isinstance(value, DATES):  # whatever format the field's text has
        written = as_text(value)
        if parse_iso(trimmed(written, len(written)), &moment):
            return block.set_moment(column, row, moment)
    if column.kind == TEXT or column.kind == TIME:
        return read_text(block, column, row, as_text(value))
    if type(value) is float:
        return block.set_number(column, row, <double>value)
    if isinstance(value, bytes):
        return read_text(block, column, row, bytes(value))
    if column.kind == SMOOTH and type(value) is not int and isinstance(value, DURATIONS):
        value = seconds_of_duration(value)
    cdef double number = number_of(value)
    block.set_number(column, row, number)
    if column.kind == SMOOTH and has_lost_digits(number) and column.low <= number <= column.high:
        column.bucket_codes[row] = <uint32_t>hash_object(int(value), &column.keys)
    return 0


cdef inline int read_text(
    Block block, BlockColumn* column, Py_ssize_t row, bytes text
) except -1:
    return block.set_text(column, row, text, len(text))


cdef Moment moment_of(value) except *:
    cdef int64_t seconds = SECONDS_A_DAY * days_since_1970(value.year, value.month, value.day)
    seconds += 3600 * <int>value.hour + 60 * <int>value.minute + <int>value.second
    offset = value.utcoffset()
    if offset is None:
        return moment_at(seconds, 0, False)
    return moment_at(seconds, int(offset.total_seconds()), True)


cdef int read_category(Block block, BlockColumn* column, Py_ssize_t row, value) except -1:
    if type(value) is not int:
        if is_list(value):
            return read_list(block, column, row, value)
        if isinstance(value, bytes):
            if may_be_uuid(value):
                block.note(column - block.columns, value)
            return read_text(block, column, row, bytes(value))
        if column.rules.verbatim and type(value).__name__ == "Interval":
            value = str(value)
    column.codes[row] = <uint32_t>hash_object(value, &column.keys)
    return 0


cdef int read_list(Block block, BlockColumn* column, Py_ssize_t row, value) except -1:
    cdef Py_ssize_t start = block.items.size
    cdef bint weighted = False
    cdef int64_t code
    cdef double number
    for item, weight in items_of(value):
        weighted |= weight is not None
        try:
            number = 1 if weight is None else weight_of(weight)
            code = hash_object(item, &column.keys)
            if may_be_uuid(item):
                block.note(column - block.columns, item)
        except REFUSALS:
            if not column.rules.inferred:
                raise
            item, number = lenient_item(item, weight)
            code = hash_object(as_text(item), &column.keys)
        add_item(&block.items, <uint32_t>code, number)
    return block.set_list(column, row, start, weighted)


cdef int read_vector(Block block, BlockColumn* column, Py_ssize_t row, value) except -1:
    if not is_list(value) and not as_text(value):
        return block.set_vector(column, row, NULL, 0)
    cdef cnp.ndarray numbers = (<object>column.rules.field).numbers_in(value)
    return block.set_vector(column, row, <const double*>cnp.PyArray_DATA(numbers), numbers.size)
