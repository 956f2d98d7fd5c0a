"""A quick count of what values look like, by which a hasher notices that a field has changed."""

import re
from collections.abc import Mapping

import numpy as np

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport fabs, floor, isfinite, isnan, log
from libc.stdint cimport uint8_t
from libc.string cimport memchr

from .block cimport Block
from .columns cimport SMOOTH, VECTOR, BlockColumn, list_size
from .cursor cimport Cursor, at_letter, is_digit, rest_is_missing, trimmed
from .curves cimport Curve
from .decimals cimport Number, parse_number
from .murmur cimport MISSING
from .values cimport is_list, as_text


cpdef enum ValueShape:
    # Of any field.
    PRESENT
    # Of numbers, times and vectors.
    UNREADABLE
    DOTTED  # text such as 1.234
    # Of the other kinds, and of records. SPACE to COMMA count the texts that hold that character.
    SINGLE  # no list and no mapping
    DIGITS  # text that has a digit, and does not start with a letter
    FRACTION
    SPACE
    BAR
    SEMICOLON
    COMMA
    FRACTIONS  # a list of fractions
    MAPPING
    # Sums over the numbers that are not 0. Of a vector, the first such number counts.
    N_NUMBERS
    LOG_SIZE
    LOG_DISTANCE  # from the centre of the curve, in its spreads; nearer than one counts as one

cdef enum:
    MOST_INSPECTED = 64  # items of a list

cdef tuple FLOATS = (float, np.floating)
cdef object THREE_DECIMALS = re.compile(rb"\.\d{3}(?!\d)")


def count_shapes(Block block not None, tuple names not None, list rows not None):
    """For each name, a row with the count or the sum of each `ValueShape` in these dicts.

    The first names are those of the block's fields, which has been read from the same dicts.
    """
    cdef Py_ssize_t i, row
    cdef double[:, ::1] counts = np.zeros((len(names), <int>LOG_DISTANCE + 1))
    for row in range(min(block.n_rows, len(rows))):
        mapping = rows[row]
        for i in range(len(names)):
            value = mapping.get(names[i])
            if value is None:
                continue
            if i >= block.n_fields:
                count_other(value, &counts[i, 0])
            elif block.columns[i].kind == VECTOR:
                count_vector(&block.columns[i], row, value, &counts[i, 0])
            elif block.columns[i].bucket_codes != NULL:
                count_number(&block.columns[i], row, value, &counts[i, 0])
    return counts.base


cdef int count_number(const BlockColumn* column, Py_ssize_t row, value, double* counts) except -1:
    cdef double number = column.numbers[row]
    cdef const Curve* curve
    if isnan(number):
        counts[<int>PRESENT] += column.bucket_codes[row] != MISSING
        counts[<int>UNREADABLE] += column.bucket_codes[row] != MISSING
        return 0
    counts[<int>PRESENT] += 1
    add_size(number, counts)
    if column.kind == SMOOTH and number != 0 and column.rules.n_curves:
        curve = &column.rules.curves[column.rules.n_curves - 1]
        counts[<int>LOG_DISTANCE] += log(max(fabs(number - curve.center) * curve.inverse_scale, 1))
    if column.kind == SMOOTH and isinstance(value, (str, bytes)):
        counts[<int>DOTTED] += THREE_DECIMALS.search(as_text(value)) is not None
    return 0


cdef int count_vector(const BlockColumn* column, Py_ssize_t row, value, double* counts) except -1:
    if list_size(column, row):
        counts[<int>PRESENT] += 1
        add_size(first_float(value, False), counts)
    elif len(value) if is_list(value) else len(as_text(value)):
        counts[<int>PRESENT] += 1
        counts[<int>UNREADABLE] += 1
    return 0


cdef int count_other(value, double* counts) except -1:
    cdef Py_ssize_t i, size
    cdef const char* start
    cdef Number number
    cdef bytes written
    if type(value) is str and value.isascii():
        start = PyUnicode_AsUTF8AndSize(value, &size)
    elif is_list(value):
        return count_list(value, counts)
    else:
        written = as_text(value)
        start, size = written, len(written)
    cdef Cursor text = trimmed(<const uint8_t*>start, size)
    if rest_is_missing(text):
        return 0
    size = text.end - text.at
    counts[<int>PRESENT] += 1
    counts[<int>SINGLE] += 1
    counts[<int>SPACE] += memchr(text.at, c" ", size) != NULL
    counts[<int>BAR] += memchr(text.at, c"|", size) != NULL
    counts[<int>SEMICOLON] += memchr(text.at, c";", size) != NULL
    counts[<int>COMMA] += memchr(text.at, c",", size) != NULL
    if not at_letter(&text):
        for i in range(size):
            if is_digit(text.at[i]):
                counts[<int>DIGITS] += 1
                break
        counts[<int>FRACTION] += parse_number(text, &number) and number.value != floor(number.value)
    return 0


cdef int count_list(value, double* counts) except -1:
    if len(value):
        counts[<int>PRESENT] += 1
        # Arrow and pandas give a map as a list of pairs.
        if isinstance(value, Mapping) or isinstance(next(iter(value)), tuple):
            counts[<int>MAPPING] += 1
        else:
            counts[<int>FRACTIONS] += first_float(value, True) != 0
    return 0


cdef double first_float(items, bint is_fraction) except? -1:
    """Return the first float that is finite and not 0 (or not whole), or 0 if none comes soon."""
    cdef double number
    cdef int n_items = 0
    for item in items:
        if isinstance(item, FLOATS):
            number = item
            if isfinite(number) and number != (floor(number) if is_fraction else 0):
                return number
        n_items += 1
        if n_items == MOST_INSPECTED:
            break
    return 0


cdef inline void add_size(double number, double* counts) noexcept:
    if number != 0:
        counts[<int>N_NUMBERS] += 1
        counts[<int>LOG_SIZE] += log(fabs(number))
