"""Columns in Arrow's memory format. The loops run without the GIL.

The caller sizes the arrays; what their contents point at is checked here.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy

from .block cimport Block
from .columns cimport BlockColumn
from .integers cimport (
    WORD,
    Integer,
    count_narrow_digits,
    fill_digit_tables,
    hash_all,
    magnitude_of,
    write_word,
)
from .items cimport add_item
from .keys cimport KeyRules, needs_no_rewrite
from .murmur cimport MISSING, finish, first_bytes, mix, murmur_short, scramble
from .numbers cimport hash_float
from .words cimport hash_category

fill_digit_tables()

ctypedef fused offset_t:
    int32_t
    int64_t

ctypedef fused integer_t:
    int32_t
    uint32_t
    int64_t
    uint64_t

cdef enum:
    LONGEST_INLINE_VIEW = 12
    TILE_SIZE = 256  # integers in a tile

cdef extern from *:
    """
    #include <stdint.h>
    #if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
    __attribute__((target_clones("avx2", "default")))
    #endif
    static void hash_tile(uint32_t const*, uint32_t*, int);
    """

cdef str MALFORMED = "the Arrow array is malformed: it points outside its buffers."


cdef inline bint is_valid(const uint8_t[::1] validity, Py_ssize_t bit) noexcept nogil:
    # An array without nulls has no bitmap.
    return validity.shape[0] == 0 or (validity[bit >> 3] >> (bit & 7)) & 1


cdef inline int check_span(int64_t start, int64_t stop, Py_ssize_t size) except -1 nogil:
    if not 0 <= start <= stop <= size:
        with gil:
            raise ValueError(MALFORMED)
    return 0


cdef inline bint hash_short(
    const uint8_t* text, Py_ssize_t size, bint normalizes, uint32_t* code
) noexcept nogil:
    """Hash a short id, or return False for other text. Eight bytes must be there to read."""
    if size > 8 or not needs_no_rewrite(first_bytes(text, size), normalizes):
        return False
    code[0] = murmur_short(first_bytes(text, size), size)
    return True


def hash_strings(
    const offset_t[::1] offsets,
    const uint8_t[::1] text,
    const uint8_t[::1] validity,
    Py_ssize_t first,
    uint32_t[::1] codes,
    Block block,
    Py_ssize_t field,
):
    """Hash a string or binary array, from the row `first` of its buffers, as a field does."""
    cdef KeyRules* rules = &block.column_for(field, 0, 0).keys
    cdef bint normalizes = rules.normalizes
    cdef const uint8_t* base = &text[0] if text.shape[0] else <const uint8_t*>b""
    cdef Py_ssize_t i
    cdef int64_t start, stop, last = text.shape[0] - 8
    with nogil:
        for i in range(codes.shape[0]):
            start, stop = offsets[first + i], offsets[first + i + 1]
            check_span(start, stop, text.shape[0])
            if not is_valid(validity, first + i):
                codes[i] = MISSING
            elif start > last or not hash_short(base + start, stop - start, normalizes, &codes[i]):
                hash_category(base + start, stop - start, rules, &codes[i])


cdef inline const uint8_t* viewed_text(
    const int32_t* view, const uintptr_t[:, ::1] buffers
) except NULL nogil:
    """Where the `view[0]` bytes of a view are."""
    cdef int64_t size = view[0], buffer = view[2], start = view[3]
    if 0 <= size <= LONGEST_INLINE_VIEW:
        return <const uint8_t*>&view[1]
    if 0 <= buffer < buffers.shape[0] and 0 <= start < start + size <= <int64_t>buffers[buffer, 1]:
        return <const uint8_t*>buffers[buffer, 0] + start
    with gil:
        raise ValueError(MALFORMED)


def hash_views(
    const int32_t[:, ::1] views,
    const uintptr_t[:, ::1] buffers,
    const uint8_t[::1] validity,
    Py_ssize_t first,
    uint32_t[::1] codes,
    Block block,
    Py_ssize_t field,
):
    """Hash a string_view or binary_view array; `buffers` holds pairs of address and size."""
    cdef KeyRules* rules = &block.column_for(field, 0, 0).keys
    cdef bint normalizes = rules.normalizes
    cdef Py_ssize_t i, row
    cdef const uint8_t* text
    with nogil:
        for i in range(codes.shape[0]):
            row = first + i
            if is_valid(validity, row):
                # A view has room for twelve bytes, and text that lies elsewhere is longer.
                text = viewed_text(&views[row, 0], buffers)
                if not hash_short(text, views[row, 0], normalizes, &codes[i]):
                    hash_category(text, views[row, 0], rules, &codes[i])
            else:
                codes[i] = MISSING


def copy_views(
    const int32_t[:, ::1] views,
    const uintptr_t[:, ::1] buffers,
    const uint8_t[::1] validity,
    Py_ssize_t first,
):
    """The offsets and the text of the same rows as a large_binary array; nulls become empty."""
    cdef Py_ssize_t i, row, n_rows = views.shape[0] - first
    cdef int64_t[::1] offsets = np.zeros(n_rows + 1, np.int64)
    with nogil:
        for i in range(n_rows):
            row = first + i
            offsets[i + 1] = offsets[i]
            if is_valid(validity, row):
                viewed_text(&views[row, 0], buffers)
                offsets[i + 1] += views[row, 0]
    cdef uint8_t[::1] text = np.empty(offsets[n_rows], np.uint8)
    with nogil:
        for i in range(n_rows):
            if offsets[i + 1] > offsets[i]:
                memcpy(
                    &text[offsets[i]],
                    viewed_text(&views[first + i, 0], buffers),
                    offsets[i + 1] - offsets[i],
                )
    return offsets.base, text.base


cdef void hash_tile "hash_tile"(const uint32_t* numbers, uint32_t* codes, int size) noexcept nogil:
    """`hash_integer` with neither a branch nor a table, in short loops that are vectorised."""
    cdef uint32_t[3][TILE_SIZE] words
    cdef uint32_t[TILE_SIZE] lengths
    cdef uint32_t head, length, shift, first, second, third
    cdef int i, word
    for i in range(size):
        lengths[i], head = count_narrow_digits(numbers[i]), numbers[i] // <uint32_t>WORD
        words[0][i], words[1][i] = head // <uint32_t>WORD, head % <uint32_t>WORD
        words[2][i] = numbers[i] - <uint32_t>WORD * head
    for word in range(3):
        for i in range(size):
            words[word][i] = write_word(words[word][i])
    for i in range(size):
        # The leading zeros of the twelve digits are dropped: first whole words, and then bytes.
        length, first, second, third = lengths[i], words[0][i], words[1][i], words[2][i]
        first = first if length > 8 else second if length > 4 else third
        second = second if length > 8 else third if length > 4 else 0
        third, shift = third if length > 8 else 0, 8 * (-length & 3)
        words[0][i] = scramble(first >> shift | second << 1 << 31 - shift)
        words[1][i] = scramble(second >> shift | third << 1 << 31 - shift)
        words[2][i] = scramble(third >> shift)
    for i in range(size):
        length, first, second, third = lengths[i], words[0][i], words[1][i], words[2][i]
        third ^= mix(mix(0, first), second)
        codes[i] = third if length >= 8 else mix(0, first) ^ second if length >= 4 else first
    for i in range(size):
        codes[i] = finish(codes[i], lengths[i])


cdef inline void hash_any_tile(const integer_t* numbers, uint32_t* codes, int size) noexcept nogil:
    """Ids that fit 32 bits are hashed several times as fast as others."""
    cdef uint32_t[TILE_SIZE] narrow
    cdef Integer[TILE_SIZE] wide
    cdef uint64_t all_bits = 0
    cdef bint negative
    cdef int i
    for i in range(size):
        all_bits |= <uint64_t>numbers[i]
        narrow[i] = <uint32_t>numbers[i]
    if all_bits >> 32 == 0:
        hash_tile(narrow, codes, size)
        return
    for i in range(size):
        negative = integer_t is not uint64_t and <int64_t>numbers[i] < 0
        wide[i] = Integer(magnitude_of(numbers[i], negative), negative, 0)
    hash_all(wide, codes, size)


def hash_integers(
    const integer_t[::1] numbers, const uint8_t[::1] validity, Py_ssize_t first, uint32_t[::1] codes
):
    cdef Py_ssize_t row, size, start = 0
    with nogil:
        while start < codes.shape[0]:
            size = min(TILE_SIZE, codes.shape[0] - start)
            hash_any_tile(&numbers[first + start], &codes[start], size)
            start += TILE_SIZE
        for row in range(codes.shape[0] if len(validity) else 0):
            if not is_valid(validity, first + row):
                codes[row] = MISSING


def hash_floats(const double[::1] numbers, int precision, uint32_t[::1] codes):
    """Hash whole numbers that were held in floats of `precision` significant bits."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            codes[i] = <uint32_t>hash_float(numbers[i], precision)


def read_strings(
    Block block,
    Py_ssize_t field,
    Py_ssize_t first_row,
    const offset_t[::1] offsets,
    const uint8_t[::1] text,
    const uint8_t[::1] validity,
    Py_ssize_t first,
):
    """Read a string or binary array into a field of any kind."""
    cdef Py_ssize_t i, n_rows = offsets.shape[0] - 1 - first
    cdef BlockColumn* column = block.column_for(field, first_row, n_rows)
    cdef const uint8_t* base = &text[0] if text.shape[0] else <const uint8_t*>b""
    cdef int64_t start, stop
    with nogil:
        for i in range(n_rows):
            start, stop = offsets[first + i], offsets[first + i + 1]
            check_span(start, stop, text.shape[0])
            if not is_valid(validity, first + i):
                stop = start
            block.set_text(column, first_row + i, base + start, stop - start)


def read_numbers(Block block, Py_ssize_t field, Py_ssize_t first_row, const double[::1] numbers):
    """Read numbers, or the seconds of times, with NaN where they are missing."""
    cdef BlockColumn* column = block.column_for(field, first_row, numbers.shape[0])
    if numbers.shape[0]:
        with nogil:
            block.set_numbers(column, first_row, &numbers[0], numbers.shape[0])


def read_lists(
    Block block,
    Py_ssize_t field,
    Py_ssize_t first_row,
    const int64_t[::1] starts,
    const int64_t[::1] stops,
    const uint32_t[::1] codes,
    const double[::1] weights,
):
    """Read a list for each row, from the codes of the items and their weights, or None."""
    cdef BlockColumn* column = block.column_for(field, first_row, starts.shape[0])
    cdef bint weighted = weights is not None
    cdef Py_ssize_t n_items = min(codes.shape[0], weights.shape[0]) if weighted else codes.shape[0]
    cdef Py_ssize_t i, item, first
    with nogil:
        for i in range(starts.shape[0]):
            check_span(starts[i], stops[i], n_items)
            first = block.items.size
            for item in range(starts[i], stops[i]):
                add_item(&block.items, codes[item], weights[item] if weighted else 1)
            block.set_list(column, first_row + i, first, weighted)


def read_vectors(
    Block block,
    Py_ssize_t field,
    Py_ssize_t first_row,
    const int64_t[::1] starts,
    const int64_t[::1] stops,
    const double[::1] numbers,
):
    """Read a vector for each row. An empty one is missing."""
    cdef BlockColumn* column = block.column_for(field, first_row, starts.shape[0])
    cdef const double* base = &numbers[0] if numbers.shape[0] else NULL
    cdef Py_ssize_t i
    with nogil:
        for i in range(starts.shape[0]):
            check_span(starts[i], stops[i], numbers.shape[0])
            block.set_vector(column, first_row + i, base + starts[i], stops[i] - starts[i])
