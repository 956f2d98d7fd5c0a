"""A block of rows that has been read: for each field and row a code, a number or a list.

Dicts and every kind of table fill it through the same methods, so they cannot disagree.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport copysign, fabs, floor, isnan
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memchr

from .columns cimport (
    BINNED,
    CATEGORY,
    MOST_EXPECTED,
    NUMERIC,
    SMOOTH,
    TEXT,
    TIME,
    VECTOR,
    BlockColumn,
    Kind,
    Rules,
    list_size,
    set_category,
    within_range,
)
from .cursor cimport Cursor, rest_is_missing, trimmed
from .curves cimport TILE, find_positions, rounded_down, soft_clip
from .decimals cimport Number, parse_number
from .formats cimport parse_format
from .integers cimport fill_digit_tables, hash_digits, hash_integer
from .items cimport MOST_ITEMS, Item, ItemSpan, add_item, allocated, merge_items, reserve
from .keys cimport hash_text
from .murmur cimport MISSING, murmur
from .numbers cimport bin_of, has_lost_digits, is_id, is_too_large, stored_value
from .times cimport Moment, hash_date, is_in_calendar, moment_at, week_hour_of
from .values cimport check_list_size
from .words cimport add_terms, hash_category, is_composed, normalized

cnp.import_array()
fill_digit_tables()

cdef enum:
    FIRST_INTERVAL = 1000  # in a cross, the code of the interval from position 0; no bin has it
    MOST_UNEXPECTED = 20  # of a field in a block

INTERVAL_CODE = FIRST_INTERVAL

cdef uint32_t TRUE = murmur(b"true", 4), FALSE = murmur(b"false", 5)
cdef uint32_t ONE = murmur(b"1", 1), ZERO = murmur(b"0", 1)


cpdef enum ValueForm:
    # What a category's value is. The highest that a field has had decides how it is exported.
    PLAIN
    LIST
    WEIGHTED_LIST
    DATE  # whose key is a number


@cython.final
@cython.no_gc  # nothing that it holds refers back to it
@cython.auto_pickle(False)
cdef class Block:
    """`RowReader` makes it. Read every field of every row, call `finish`, and then write it."""

    cdef int lay_out(self, rules, const BlockColumn* columns, Py_ssize_t n_rows) except -1:
        cdef Py_ssize_t i, n_fields = len(rules)
        cdef BlockColumn* column
        cdef Py_ssize_t n_words = 0
        # An odd number of cache lines apart, the fields of a row do not compete for the same ones.
        cdef Py_ssize_t stride = 2 * n_rows if n_rows < 16 else (n_rows + 15) // 16 * 16 | 16
        cdef int tile_size = min(n_rows, TILE)
        for i in range(n_fields):
            n_words += stride * words_of_kind(columns[i].kind)
            n_words += 4 * tile_size * columns[i].rules.n_curves
        self.columns = <BlockColumn*>allocated(
            malloc((n_fields + 1) * sizeof(BlockColumn) + 4 * n_words)
        )
        self.rules, self.n_fields, self.n_rows = rules, n_fields, n_rows
        cdef uint32_t* free_words = <uint32_t*>(self.columns + n_fields)
        for i in range(n_fields):
            column = &self.columns[i]
            column[0] = columns[i]
            if column.kind == NUMERIC:
                column.numbers = <double*>free_words
            else:
                column.codes = free_words
                if column.kind == SMOOTH or column.kind == TIME:
                    column.bucket_codes = free_words + stride
                    column.numbers = <double*>(free_words + 2 * stride)
            free_words += stride * words_of_kind(column.kind)
            column.tiles, column.tile_size = <double*>free_words, tile_size
            free_words += 4 * tile_size * column.rules.n_curves
        return 0

    def __dealloc__(self):
        cdef Py_ssize_t i
        if self.has_lists:
            for i in range(self.n_fields):
                free(self.columns[i].lists)
        free(self.columns)
        free(self.items.at)
        free(self.scratch.at)

    def codes(self, Py_ssize_t field):
        """The codes of a field that is not numeric, to read or to fill."""
        return self.view(self.column_for(field, 0, 0).codes, cnp.NPY_UINT32)

    def bucket_codes(self, Py_ssize_t field):
        """The codes that pick the buckets of a smooth or time field, to read or to fill."""
        return self.view(self.column_for(field, 0, 0).bucket_codes, cnp.NPY_UINT32)

    def numbers(self, Py_ssize_t field):
        """The numbers of a numeric or smooth field, or the seconds of a time field."""
        return self.view(self.column_for(field, 0, 0).numbers, cnp.NPY_FLOAT64)

    def bounds(self, Py_ssize_t field):
        """The range of a smooth or time field, with what this block has learned."""
        cdef const BlockColumn* column = self.column_for(field, 0, 0)
        return column.low, column.high

    def item_codes(self):
        """The codes of the items of all lists."""
        cdef cnp.ndarray codes = np.empty(self.items.size, np.uint32)
        cdef Py_ssize_t i
        for i in range(self.items.size):
            (<uint32_t*>cnp.PyArray_DATA(codes))[i] = self.items.at[i].code
        return codes

    def count_faults(self, Py_ssize_t field):
        """How many of a field's values are missing, unreadable, and beyond the range seen."""
        cdef const BlockColumn* column = self.column_for(field, 0, 0)
        cdef Py_ssize_t row, n_missing = 0, n_unreadable = 0, n_beyond = 0
        if column.kind == NUMERIC:
            raise TypeError("A numeric field does not tell a missing value from 0.")
        for row in range(self.n_rows):
            if column.bucket_codes == NULL:
                n_missing += column.codes[row] == MISSING and not list_size(column, row)
            elif not isnan(column.numbers[row]):
                n_beyond += not column.low <= column.numbers[row] <= column.high
            elif column.bucket_codes[row] == MISSING:
                n_missing += 1
            else:
                n_unreadable += 1
        if column.kind == VECTOR:  # which hashes what it cannot read as a missing value
            n_missing, n_unreadable = n_missing - column.n_noted, column.n_noted
        return n_missing, n_unreadable, n_beyond

    cdef view(self, void* start, int type_number):
        if start == NULL:
            raise TypeError("A field of this kind has no such array.")
        cdef cnp.npy_intp size = self.n_rows
        cdef cnp.ndarray array = cnp.PyArray_SimpleNewFromData(1, &size, type_number, start)
        cnp.set_array_base(array, self)
        return array

    cdef BlockColumn* column_for(
        self, Py_ssize_t field, Py_ssize_t row, Py_ssize_t n_rows
    ) except NULL:
        if not (0 <= field < self.n_fields and 0 <= row <= row + n_rows <= self.n_rows):
            raise ValueError("the column is not as long as the table.")
        return &self.columns[field]

    cpdef note(self, Py_ssize_t field, value):
        """Keep the first value of a field that the user may be warned of."""
        cdef BlockColumn* column = self.column_for(field, 0, 0)
        column.n_noted += 1
        if column.n_noted == 1:
            self.unreadable = self.unreadable or {}
            self.unreadable[field] = value

    cpdef finish(self):
        """Hash true as 1 and false as 0 in a field of flags, and note any dates.

        If the block `learns`, also list the values that a field did not expect.
        """
        cdef Py_ssize_t i, row, n_found
        cdef BlockColumn* column
        cdef uint32_t code
        for i in range(self.n_fields):
            column, n_found = &self.columns[i], 0
            if column.keys.has_numeric_time_key and column.kind == CATEGORY:
                column.form = ValueForm.DATE
            if column.rules.flags:
                for row in range(self.n_rows):
                    code = column.codes[row]
                    column.codes[row] = ONE if code == TRUE else ZERO if code == FALSE else code
            if self.learns and (column.rules.n_expected or not isnan(column.rules.constant)):
                for row in range(self.n_rows):
                    if is_unexpected(column, row) and n_found < MOST_UNEXPECTED:
                        self.unexpected = self.unexpected or []
                        self.unexpected.append((i, row))
                        n_found += 1

    cdef int set_number(self, BlockColumn* column, Py_ssize_t row, double number) except -1 nogil:
        """For a time field, the number is the seconds on its clock. NaN is missing, in any kind."""
        return put_number(self, column, row, number)

    cdef int set_numbers(
        self, BlockColumn* column, Py_ssize_t first_row, const double* numbers, Py_ssize_t n_rows
    ) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(n_rows):
            if column.kind == SMOOTH and not isnan(numbers[i]):
                put_smooth(self, column, first_row + i, numbers[i])
            else:
                put_number(self, column, first_row + i, numbers[i])
        return 0

    cdef int set_moment(self, BlockColumn* column, Py_ssize_t row, Moment moment) except -1 nogil:
        cdef double seconds = moment.seconds
        if moment.has_zone and column.rules.in_utc:
            seconds -= moment.offset
        elif moment.has_zone and column.rules.in_named_zone:
            seconds -= moment.offset
            with gil:
                seconds += <double>(<object>column.rules.field).offset_at(seconds)
        return put_number(self, column, row, seconds)

    cdef int set_text(
        self, BlockColumn* column, Py_ssize_t row, const uint8_t* text, Py_ssize_t size
    ) except -1 nogil:
        if column.kind == CATEGORY:
            return put_category(self, column, row, text, size)
        if column.kind == TEXT:
            return put_words(self, column, row, text, size)
        if column.kind == TIME:
            if put_time(self, column, row, trimmed(text, size)):
                return 0
        elif put_decimal(self, column, row, trimmed(text, size)):
            return 0
        return parse_in_python(self, column, row, text, size)

    cdef int set_vector(
        self, BlockColumn* column, Py_ssize_t row, const double* numbers, Py_ssize_t size
    ) except -1 nogil:
        """The code of each item is its position, from 1. An empty vector is missing."""
        cdef const Rules* rules = column.rules
        cdef Py_ssize_t i, start = self.items.size
        cdef double z
        if size != 0 and size != rules.length:
            with gil:
                raise ValueError(f"a vector has {size} numbers, and not {rules.length}.")
        reserve(&self.items, size)
        for i in range(size):
            if not isnan(numbers[i]):
                z = (numbers[i] - rules.centers[i]) * rules.inverse_scales[i]
                z = rules.gain * soft_clip(z, rules.inverse_limit)
                self.items.at[self.items.size] = Item(i + 1, z)
                self.items.size += 1
        return put_span(self, column, row, start)

    cdef int set_list(
        self, BlockColumn* column, Py_ssize_t row, Py_ssize_t start, bint weighted
    ) except -1 nogil:
        """The row's list is the items from `start` on. An empty one is missing."""
        cdef int form
        if self.items.size > start:
            merge_items(&self.items, start, weighted)
            self.has_weights |= weighted
            if column.kind == CATEGORY:
                form = ValueForm.WEIGHTED_LIST if weighted else ValueForm.LIST
                column.form = max(column.form, form)
        return put_span(self, column, row, start)


cdef inline Py_ssize_t words_of_kind(Kind kind) noexcept:
    """The memory that a block needs for one value, in words of 32 bits."""
    return 4 if kind == SMOOTH or kind == TIME else 2 if kind == NUMERIC else 1


cdef inline bint is_unexpected(const BlockColumn* column, Py_ssize_t row) noexcept:
    cdef int i, n_matches = 0
    if column.kind == CATEGORY:
        for i in range(MOST_EXPECTED):  # the unused ones are 0, the code of a missing value
            n_matches += column.codes[row] == column.rules.expected[i]
        return not n_matches or list_size(column, row) > 0
    if isnan(column.numbers[row]):
        return column.bucket_codes[row] != MISSING
    return column.numbers[row] != column.rules.constant


cdef int put_span(
    Block block, BlockColumn* column, Py_ssize_t row, Py_ssize_t start
) except -1 nogil:
    column.codes[row] = MISSING
    if block.items.size > start:
        if column.lists == NULL:
            column.lists = <ItemSpan*>allocated(calloc(block.n_rows, sizeof(ItemSpan)))
            block.has_lists = True
        column.lists[row] = ItemSpan(start, block.items.size - start)
    return 0


cdef inline int put_number(
    Block block, BlockColumn* column, Py_ssize_t row, double number
) except -1 nogil:
    if column.kind == NUMERIC:
        column.numbers[row] = stored_value(number, block.is_float32)
        return 0
    if column.kind == BINNED:
        column.codes[row] = <uint32_t>bin_of(number)
        return 0
    if isnan(number):
        set_category(column, row, MISSING)
        return 0
    if column.kind == SMOOTH:
        return put_smooth(block, column, row, number)
    if not is_in_calendar(number):
        refuse_number(TIME, number)
    keep_number(block, column, row, number)
    column.codes[row] = 1 + week_hour_of(number)
    if column.rules.keeps_ids:
        column.bucket_codes[row] = hash_integer(<int64_t>number)
    else:
        column.bucket_codes[row] = hash_date(number)
    return 0


cdef inline int put_smooth(
    Block block, BlockColumn* column, Py_ssize_t row, double number
) except -1 nogil:
    if is_too_large(number):
        if not column.rules.is_monotone:
            refuse_number(SMOOTH, number)
        number = copysign(<double>(1ULL << 63), number)  # as a category, it would lose its order
    keep_number(block, column, row, number)
    if column.low <= column.high:  # which it is once the field has had a number
        number = within_range(column, number)
    column.codes[row] = cross_code(column.rules, number) if column.is_crossed else MISSING
    column.bucket_codes[row] = MISSING
    if has_lost_digits(number) or number == <double><int64_t>number:
        column.bucket_codes[row] = hash_digits(<uint64_t>fabs(number), number < 0)
    return 0


cdef inline void keep_number(
    Block block, BlockColumn* column, Py_ssize_t row, double number
) noexcept nogil:
    column.numbers[row] = number
    if block.learns:
        column.low, column.high = min(column.low, number), max(column.high, number)


cdef int refuse_number(Kind kind, double number) except -1 with gil:
    if kind == TIME:
        raise ValueError("a time is not within the years 1 to 9999.")
    raise ValueError(f"{number} is beyond 2**63. Scale it, or make it missing.")


cdef uint32_t cross_code(const Rules* rules, double number) except? 0 nogil:
    """What a smooth number adds to a cross: its interval on the curve, or else its bin."""
    if not rules.cross_intervals:
        return <uint32_t>bin_of(number)
    find_positions(&rules.curves[rules.n_curves - 1], &number, 1)
    return FIRST_INTERVAL + rounded_down(number * rules.cross_intervals)


cdef bint put_decimal(
    Block block, BlockColumn* column, Py_ssize_t row, Cursor cursor
) except -1 nogil:
    """Whether the text is a plain number, or is missing."""
    cdef Number number
    cdef Py_ssize_t size = cursor.end - cursor.at
    if column.rules.decimal_comma and memchr(cursor.at, c".", size) != NULL:
        return False
    if not parse_number(cursor, &number):
        return False
    if column.rules.inferred and is_id(number) and not column.rules.is_monotone:
        return False
    put_number(block, column, row, number.value)
    if column.kind == SMOOTH and number.plain and has_lost_digits(number.value):
        if column.low <= number.value <= column.high:
            column.bucket_codes[row] = hash_text(cursor.at, size, &column.keys)
    return True


cdef bint put_time(Block block, BlockColumn* column, Py_ssize_t row, Cursor cursor) except -1 nogil:
    """Whether the text is a time in one of the field's formats, or is missing."""
    cdef const Rules* rules = column.rules
    cdef Moment moment
    cdef Number number
    cdef int i
    if rules.ticks_a_second and parse_number(cursor, &number):
        number.value = floor(number.value / rules.ticks_a_second)
        if is_in_calendar(number.value):
            block.set_moment(column, row, moment_at(<int64_t>number.value, 0, True))
            return True
    for i in range(rules.n_formats):
        if parse_format(cursor, rules.formats[i], rules.years, &moment):
            if moment.has_unknown_zone and rules.in_utc:
                break
            block.set_moment(column, row, moment)
            return True
    set_category(column, row, MISSING)
    return rest_is_missing(cursor)


cdef int parse_in_python(
    Block block, BlockColumn* column, Py_ssize_t row, const uint8_t* text, Py_ssize_t size
) except -1 with gil:
    """The field reads it in Python, or refuses it unless the field was inferred."""
    value = text[:size].decode(errors="backslashreplace")
    number = (<object>column.rules.field).parse(value)
    if number is not None:
        return put_number(block, column, row, number)
    block.note(column - block.columns, value)
    set_category(column, row, hash_text(text, size, &column.keys))
    return 0


cdef int put_category(
    Block block, BlockColumn* column, Py_ssize_t row, const uint8_t* text, Py_ssize_t size
) except -1 nogil:
    cdef const Rules* rules = column.rules
    cdef Py_ssize_t at, first = 0, start = block.items.size
    cdef uint32_t code
    if not rules.separator:
        return hash_category(text, size, &column.keys, &column.codes[row])
    if size >= MOST_ITEMS:
        check_joined(text, size, rules.separator)
    for at in range(size + 1):
        if at == size or text[at] == rules.separator:
            hash_category(text + first, at - first, &column.keys, &code)
            add_item(&block.items, code, 1)
            first = at + 1
    return block.set_list(column, row, start, False)


cdef int check_joined(const uint8_t* text, Py_ssize_t size, uint8_t separator) except -1 with gil:
    return check_list_size(1 + text[:size].count(bytes([separator])))


cdef int add_composed_terms(Block block, Cursor text, int ngrams) except -1 with gil:
    cdef bytes composed = normalized(text.at[:text.end - text.at])
    text = trimmed(composed, len(composed))
    return add_terms(&block.items, &block.scratch, text, ngrams, True, None)


cdef int put_words(
    Block block, BlockColumn* column, Py_ssize_t row, const uint8_t* text, Py_ssize_t size
) except -1 nogil:
    cdef const Rules* rules = column.rules
    cdef Cursor cursor = Cursor(text, text + size, False)
    cdef Py_ssize_t start = block.items.size
    if column.keys.normalizes and not is_composed(cursor):
        add_composed_terms(block, cursor, rules.ngrams)
    else:
        add_terms(&block.items, &block.scratch, cursor, rules.ngrams, column.keys.normalizes, None)
    return block.set_list(column, row, start, False)
