# Columns in Arrow's memory format. The loops run without the GIL.
# The caller sizes the arrays; what their contents point at is checked here.

ctypedef fused offset_t:
    int32_t
    int64_t

ctypedef fused integer_t:
    int64_t
    uint64_t

cdef enum:
    LONGEST_INLINE_VIEW = 12

cdef str MALFORMED = "the Arrow array is malformed: it points outside its buffers."


cdef inline bint is_valid(const uint8_t[::1] validity, Py_ssize_t bit) noexcept nogil:
    # An array without nulls has no bitmap.
    return validity.shape[0] == 0 or (validity[bit >> 3] >> (bit & 7)) & 1


def hash_strings(
    const offset_t[::1] offsets,
    const uint8_t[::1] text,
    const uint8_t[::1] validity,
    Py_ssize_t first,
    uint32_t[::1] codes,
):
    """Hash a string or binary array, from the row `first` of its buffers."""
    cdef const uint8_t* base = &text[0] if text.shape[0] else NULL
    cdef Py_ssize_t i
    cdef int64_t start, stop
    with nogil:
        for i in range(codes.shape[0]):
            start, stop = offsets[first + i], offsets[first + i + 1]
            if not 0 <= start <= stop <= text.shape[0]:
                raise ValueError(MALFORMED)
            if is_valid(validity, first + i):
                codes[i] = hash_text(base + start, stop - start)
            else:
                codes[i] = MISSING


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
):
    """Hash a string_view or binary_view array; `buffers` holds pairs of address and size."""
    cdef Py_ssize_t i, row
    with nogil:
        for i in range(codes.shape[0]):
            row = first + i
            if is_valid(validity, row):
                codes[i] = hash_text(viewed_text(&views[row, 0], buffers), views[row, 0])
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


def hash_integers(
    const integer_t[::1] numbers, const uint8_t[::1] validity, Py_ssize_t first, uint32_t[::1] codes
):
    """Hash an array of 64-bit integers."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            if not is_valid(validity, first + i):
                codes[i] = MISSING
            elif integer_t is int64_t:
                codes[i] = hash_integer(numbers[first + i])
            else:
                codes[i] = hash_digits(numbers[first + i], False)


def hash_floats(const double[::1] numbers, int precision, uint32_t[::1] codes):
    """Hash whole numbers that were held in floats of `precision` significant bits."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            codes[i] = <uint32_t>hash_float(numbers[i], precision)


def bin_numbers(const double[::1] numbers, uint32_t[::1] codes):
    """Find the bin of each number."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            codes[i] = <uint32_t>bin_of(numbers[i])


def store_numbers(const double[::1] numbers, bint single, double[::1] stored):
    """Round the values of a numeric field as the output will; missing ones become 0."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(stored.shape[0]):
            stored[i] = stored_value(numbers[i], single)
