# A block's codes, numbers and lists to the entries of a CSR matrix, in the order of their columns.

cdef enum:
    LARGEST_CROSS = 100_000  # combinations in one row


cdef struct Range:
    # The columns of a field or a cross. Its buckets, if it has any, are the last of them.
    Kind kind
    int64_t start
    int64_t first_bucket
    int64_t n_buckets
    const int64_t* members  # the fields
    Py_ssize_t n_members


cdef inline int64_t bucket_column(const Range* where, uint32_t code) noexcept nogil:
    """The first bucket is for missing values; a product spreads the rest."""
    cdef uint64_t n_others = where.n_buckets - 1
    return where.first_bucket + (code != MISSING) + <int64_t>((code * n_others) >> 32)


cdef inline Py_ssize_t put(
    value_t* data, offset_t* indices, Py_ssize_t at, int64_t column, double value
) noexcept nogil:
    """Write an entry, which the next overwrites if it is zero, and return where the next goes."""
    data[at], indices[at] = <value_t>value, <offset_t>column
    return at + (<value_t>value != 0)


cdef inline Py_ssize_t most_entries(Kind kind) noexcept:
    """In one row, unless it has a list."""
    return 2 + 2 * N_RESOLUTIONS if kind == SMOOTH else 5 if kind == TIME else 1


cdef inline Py_ssize_t write_smooth(
    const Range* where, double number, uint32_t code, value_t* data, offset_t* indices
) noexcept nogil:
    """The value, its two nearest knots at each resolution, and the bucket of a whole number."""
    if isnan(number):
        return put(data, indices, 0, bucket_column(where, code), 1)
    cdef Py_ssize_t at = put(data, indices, 0, where.start, number)
    cdef double position = position_of(number), place
    cdef int64_t below, first_knot = where.start + 1
    cdef int resolution
    for resolution in range(N_RESOLUTIONS):
        place = position * KNOTS_A_DOUBLING[resolution]
        below = <int64_t>place - (place < <int64_t>place)
        place -= below
        below += first_knot + knots_a_sign(resolution)
        at = put(data, indices, at, below, KNOT_VALUES[resolution] * (1 - place))
        at = put(data, indices, at, below + 1, KNOT_VALUES[resolution] * place)
        first_knot += 2 * knots_a_sign(resolution) + 1
    return put(data, indices, at, bucket_column(where, code), code != MISSING)


cdef inline Py_ssize_t write_time(
    const Range* where, double seconds, uint32_t code, value_t* data, offset_t* indices
) noexcept nogil:
    """The hour, the weekday, the two together, the month, and the bucket of the date."""
    cdef Py_ssize_t at = 0
    cdef int week_hour
    if not isnan(seconds):
        week_hour = week_hour_of(seconds)
        at = put(data, indices, at, where.start + HOURS + week_hour % 24, 1)
        at = put(data, indices, at, where.start + WEEKDAYS + week_hour // 24, 1)
        at = put(data, indices, at, where.start + WEEK_HOURS + week_hour, 1)
        at = put(data, indices, at, where.start + MONTHS + month_of(days_of(seconds)), 1)
    return put(data, indices, at, bucket_column(where, code), 1)


cdef Py_ssize_t write_items(
    const Range* where, const Item* items, Py_ssize_t size, value_t* data, offset_t* indices
) noexcept nogil:
    """Sorted items. Those that share a bucket add up."""
    cdef Py_ssize_t i, at = 0
    cdef double total = 0
    cdef int64_t column
    for i in range(size):
        column = bucket_column(where, items[i].code)
        total += items[i].value
        if i + 1 == size or bucket_column(where, items[i + 1].code) != column:
            at = put(data, indices, at, column, total)
            total = 0
    return at


cdef inline double count_combinations(
    const Range* where, const Column* columns, Py_ssize_t row
) noexcept nogil:
    """As a double, in which no product of lengths overflows to a small number."""
    cdef Py_ssize_t i
    cdef double count = 1
    for i in range(where.n_members):
        count *= max(1, list_size(&columns[where.members[i]], row))
    return count


cdef inline bint has_list(const Range* where, const Column* columns, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(where.n_members):
        if list_size(&columns[where.members[i]], row):
            return True
    return False


cdef inline uint32_t hash_cross(
    const Range* where, const Column* columns, Py_ssize_t row
) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint32_t state = 0
    for i in range(where.n_members):
        state = absorb(state, columns[where.members[i]].codes[row])
    return finish(state, 4 * where.n_members)


cdef Py_ssize_t write_combinations(
    const Range* where, Block block, Py_ssize_t row, value_t* data, offset_t* indices
) except -1 nogil:
    """A cross of lists: each combination of their items, with the product of their values."""
    cdef Py_ssize_t i, j, member, n_choices, size = 1, start = block.items.size
    cdef const Column* column
    cdef const Item* choices
    cdef Item plain, so_far
    reserve(&block.items, <Py_ssize_t>count_combinations(where, block.columns, row))
    cdef Item* combinations = block.items.at + start
    combinations[0] = Item(0, 1)
    for member in range(where.n_members):
        column = &block.columns[where.members[member]]
        plain, choices, n_choices = Item(column.codes[row], 1), &plain, 1
        if list_size(column, row):
            choices, n_choices = block.items.at + column.lists[row].start, column.lists[row].size
        for i in range(size - 1, -1, -1):  # backwards, so that none is overwritten unread
            so_far = combinations[i]
            for j in range(n_choices):
                combinations[i * n_choices + j] = Item(
                    absorb(so_far.code, choices[j].code), so_far.value * choices[j].value
                )
        size *= n_choices
    for i in range(size):
        combinations[i].code = finish(combinations[i].code, 4 * where.n_members)
    block.items.size += size
    sort_items(&block.items, start)
    block.items.size = start
    return write_items(where, block.items.at + start, size, data, indices)


cdef inline Py_ssize_t write_range(
    const Range* where, Block block, Py_ssize_t row, value_t* data, offset_t* indices
) except -1 nogil:
    """Write the entries of one field or cross, and return their number."""
    cdef const Column* column = &block.columns[where.members[0]]
    if where.kind == CROSS:
        if block.has_lists and has_list(where, block.columns, row):
            return write_combinations(where, block, row, data, indices)
        return put(data, indices, 0, bucket_column(where, hash_cross(where, block.columns, row)), 1)
    if where.kind == NUMERIC:
        return put(data, indices, 0, where.start, column.numbers[row])
    if where.kind == BINNED:
        return put(data, indices, 0, where.start + column.codes[row], 1)
    if where.kind == SMOOTH:
        return write_smooth(where, column.numbers[row], column.bucket_codes[row], data, indices)
    if where.kind == TIME:
        return write_time(where, column.numbers[row], column.bucket_codes[row], data, indices)
    if list_size(column, row):
        return write_items(
            where, block.items.at + column.lists[row].start, column.lists[row].size, data, indices
        )
    return put(data, indices, 0, bucket_column(where, column.codes[row]), 1)


cdef void write_full_rows(
    const Range* ranges, Py_ssize_t n_ranges, Block block, value_t* data, offset_t* indices
) noexcept nogil:
    """The quick way for bins, categories and crosses without lists: one entry for each range.

    Each entry's place is then known, so a few rows at a time are written range by range.
    """
    cdef Py_ssize_t i, row, stop, start = 0
    cdef Range where
    cdef const uint32_t* codes
    while start < block.n_rows:
        stop = min(start + 64, block.n_rows)
        for i in range(n_ranges):
            where = ranges[i]
            codes = block.columns[where.members[0]].codes
            if where.kind == CROSS:
                for row in range(start, stop):
                    indices[row * n_ranges + i] = <offset_t>bucket_column(
                        &where, hash_cross(&where, block.columns, row)
                    )
            elif where.kind == BINNED:
                for row in range(start, stop):
                    indices[row * n_ranges + i] = <offset_t>(where.start + codes[row])
            else:
                for row in range(start, stop):
                    indices[row * n_ranges + i] = <offset_t>bucket_column(&where, codes[row])
        start = stop
    for i in range(block.n_rows * n_ranges):
        data[i] = 1
