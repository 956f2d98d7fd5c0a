# A block's codes, numbers and lists to the entries of a CSR matrix, in the order of their columns.

from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from .columns cimport (
    BINNED,
    CROSS,
    NUMERIC,
    SMOOTH,
    TIME,
    VECTOR,
    BlockColumn,
    Kind,
    list_size,
    within_range,
)
from .curves cimport TILE, Curve, Ramps, Resolution, find_positions, soft_clip
from .items cimport Item, Items, reserve, sort_items
from .murmur cimport MISSING, absorb, finish, hash_pair
from .times cimport HOURS, MONTHS, WEEK_HOURS, WEEKDAYS, days_of, month_of, week_hour_of

ctypedef fused value_t:
    float
    double

ctypedef fused offset_t:
    int32_t
    int64_t


cdef struct FieldRange:
    # The columns of a field or a cross. Its buckets, if it has any, are the last of them.
    Kind kind
    int64_t start
    int64_t first_bucket
    int64_t n_buckets
    const int64_t* members  # the fields
    Py_ssize_t n_members
    uint32_t seed  # of a late field, whose columns are hashed with it into the spare range


cdef inline int64_t bucket_column(const FieldRange* field_range, uint32_t code) noexcept nogil:
    """The first bucket is for missing values; a product spreads the rest."""
    cdef uint64_t n_others = field_range.n_buckets - 1
    return field_range.first_bucket + (code != MISSING) + <int64_t>((code * n_others) >> 32)


cdef inline Py_ssize_t put(
    value_t* data, offset_t* indices, Py_ssize_t at, int64_t column, double value
) noexcept nogil:
    """Write an entry, which the next overwrites if it is zero, and return where the next goes."""
    data[at], indices[at] = <value_t>value, <offset_t>column
    return at + (<value_t>value != 0)


cdef inline void fill_tiles(
    const BlockColumn* column, Py_ssize_t first_row, int size
) noexcept nogil:
    """The slow part of `write_curves`, for several rows at once."""
    cdef const Curve* curve
    cdef double* values
    cdef double* positions
    cdef int i, row
    for i in range(column.rules.n_curves):
        curve = &column.rules.curves[i]
        values = column.tiles + 2 * i * column.tile_size
        positions = values + column.tile_size
        for row in range(size):
            positions[row] = within_range(column, column.numbers[first_row + row])
        for row in range(size):
            values[row] = (positions[row] - curve.center) * curve.inverse_scale
            values[row] = soft_clip(values[row], curve.inverse_limit)
        find_positions(curve, positions, size)


cdef inline Py_ssize_t write_curves(
    const BlockColumn* column,
    int64_t start,
    Py_ssize_t row,
    value_t* data,
    offset_t* indices,
    Py_ssize_t at,
) noexcept nogil:
    """For each curve, the standardised value and the two nearest knots at each resolution."""
    cdef const Curve* curve
    cdef const double* tile = column.tiles + <size_t>row % TILE
    cdef const Resolution* knots
    cdef double height, place
    cdef int64_t below
    cdef int i, j
    for i in range(column.rules.n_curves):
        curve = &column.rules.curves[i]
        height = tile[column.tile_size] - curve.positions[0]  # never negative, so casts round down
        at = put(data, indices, at, start + curve.column, tile[0])
        tile += 2 * column.tile_size
        for j in range(curve.n_resolutions):
            knots = &curve.resolutions[j]
            place = height * knots.n_intervals
            below = <int64_t>place
            place = knots.value * (place - below)
            at = put(data, indices, at, start + knots.first + below, knots.value - place)
            at = put(data, indices, at, start + knots.first + below + 1, place)
    return at


cdef inline Py_ssize_t write_ramps(
    const BlockColumn* column, int64_t start, Py_ssize_t row, value_t* data, offset_t* indices
) noexcept nogil:
    cdef const Ramps* ramps = &column.rules.ramps
    if ramps.count == 0:  # the field has had only one number
        return 0
    cdef double risen, position = column.tiles[column.tile_size + <size_t>row % TILE]
    cdef Py_ssize_t i, at = 0
    for i in range(ramps.count):
        risen = min(max((position - ramps.ends[i]) * ramps.inverse_lengths[i], 0.0), 1.0)
        at = put(data, indices, at, start + i, ramps.height * (risen - ramps.means[i]))
    return at


cdef inline Py_ssize_t write_calendar(
    int64_t start, double seconds, value_t* data, offset_t* indices
) noexcept nogil:
    cdef unsigned int week_hour = week_hour_of(seconds)
    put(data, indices, 0, start + HOURS + week_hour % 24, 1)
    put(data, indices, 1, start + WEEKDAYS + week_hour // 24, 1)
    put(data, indices, 2, start + WEEK_HOURS + week_hour, 1)
    return put(data, indices, 3, start + MONTHS + month_of(days_of(seconds)), 1)


cdef inline Py_ssize_t write_number(
    const FieldRange* field_range, const BlockColumn* column, Py_ssize_t row,
    value_t* data, offset_t* indices,
) noexcept nogil:
    """A time's calendar, the curves, and the bucket of a time's date or of a whole number."""
    cdef double number = column.numbers[row]
    cdef uint32_t code = column.bucket_codes[row]
    cdef Py_ssize_t at = 0
    if isnan(number):
        return write_code(field_range, column, code, data, indices)
    if column.rules.is_monotone:
        return write_ramps(column, field_range.start, row, data, indices)
    if field_range.kind == TIME:
        at = write_calendar(field_range.start, number, data, indices)
    at = write_curves(column, field_range.start, row, data, indices, at)
    if code == MISSING:
        return at
    return put(data, indices, at, bucket_column(field_range, code), column.rules.whole_value)


cdef inline Py_ssize_t write_code(
    const FieldRange* field_range, const BlockColumn* column, uint32_t code,
    value_t* data, offset_t* indices,
) noexcept nogil:
    if code == MISSING and column.rules.skips_missing:
        return 0
    return put(data, indices, 0, bucket_column(field_range, code), 1)


cdef inline Py_ssize_t write_vector(
    const FieldRange* field_range, const Item* items, Py_ssize_t size,
    value_t* data, offset_t* indices,
) noexcept nogil:
    """Write a vector's numbers, whose columns follow the bucket of missing values."""
    cdef Py_ssize_t i, at = 0
    for i in range(size):
        at = put(data, indices, at, field_range.first_bucket + items[i].code, items[i].value)
    return at


cdef inline Py_ssize_t write_items(
    const FieldRange* field_range, const Item* items, Py_ssize_t size,
    value_t* data, offset_t* indices,
) noexcept nogil:
    """Sorted items. Those that share a bucket add up."""
    cdef Py_ssize_t i, at = 0
    cdef double total = 0
    cdef int64_t column
    for i in range(size):
        column = bucket_column(field_range, items[i].code)
        total += items[i].value
        if i + 1 == size or bucket_column(field_range, items[i + 1].code) != column:
            at = put(data, indices, at, column, total)
            total = 0
    return at


cdef inline double count_combinations(
    const FieldRange* field_range, const BlockColumn* columns, Py_ssize_t row
) noexcept nogil:
    """As a double, in which no product of lengths overflows to a small number."""
    cdef Py_ssize_t i
    cdef double count = 1
    for i in range(field_range.n_members):
        count *= max(1, list_size(&columns[field_range.members[i]], row))
    return count


cdef inline bint has_list(
    const FieldRange* field_range, const BlockColumn* columns, Py_ssize_t row
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(field_range.n_members):
        if list_size(&columns[field_range.members[i]], row):
            return True
    return False


cdef inline uint32_t hash_cross(
    const FieldRange* field_range, const BlockColumn* columns, Py_ssize_t row
) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint32_t state = 0
    for i in range(field_range.n_members):
        state = absorb(state, columns[field_range.members[i]].codes[row])
    return finish(state, 4 * field_range.n_members)


cdef inline Py_ssize_t write_combinations(
    const FieldRange* field_range,
    const BlockColumn* columns,
    Items* items,
    Py_ssize_t row,
    value_t* data,
    offset_t* indices,
) except -1 nogil:
    """A cross of lists: each combination of their items, with the product of their values."""
    cdef Py_ssize_t i, j, member, n_choices, size = 1, start = items.size
    cdef const BlockColumn* column
    cdef const Item* choices
    cdef Item plain, so_far
    reserve(items, <Py_ssize_t>count_combinations(field_range, columns, row))
    cdef Item* combinations = items.at + start
    combinations[0] = Item(0, 1)
    for member in range(field_range.n_members):
        column = &columns[field_range.members[member]]
        plain, choices, n_choices = Item(column.codes[row], 1), &plain, 1
        if list_size(column, row):
            choices, n_choices = items.at + column.lists[row].start, column.lists[row].size
        for i in range(size - 1, -1, -1):  # backwards, so that none is overwritten unread
            so_far = combinations[i]
            for j in range(n_choices):
                combinations[i * n_choices + j] = Item(
                    absorb(so_far.code, choices[j].code), so_far.value * choices[j].value
                )
        size *= n_choices
    for i in range(size):
        combinations[i].code = finish(combinations[i].code, 4 * field_range.n_members)
    items.size += size
    sort_items(items, start)
    items.size = start
    return write_items(field_range, items.at + start, size, data, indices)


cdef inline Py_ssize_t write_range(
    const FieldRange* field_range,
    const BlockColumn* columns,
    Items* items,
    Py_ssize_t row,
    value_t* data,
    offset_t* indices,
) except -1 nogil:
    """Write the entries of one field or cross, and return their number."""
    cdef const BlockColumn* column = &columns[field_range.members[0]]
    cdef uint32_t code
    if field_range.kind == CROSS:
        if items.size and has_list(field_range, columns, row):
            return write_combinations(field_range, columns, items, row, data, indices)
        code = hash_cross(field_range, columns, row)
        return put(data, indices, 0, bucket_column(field_range, code), 1)
    if field_range.kind == NUMERIC:
        return put(data, indices, 0, field_range.start, column.numbers[row])
    if field_range.kind == BINNED:
        return put(data, indices, 0, field_range.start + column.codes[row], 1)
    if field_range.kind == SMOOTH or field_range.kind == TIME:
        return write_number(field_range, column, row, data, indices)
    if not list_size(column, row):
        return write_code(field_range, column, column.codes[row], data, indices)
    cdef const Item* first = items.at + column.lists[row].start
    if field_range.kind == VECTOR:
        return write_vector(field_range, first, column.lists[row].size, data, indices)
    return write_items(field_range, first, column.lists[row].size, data, indices)


cdef inline Py_ssize_t write_late_fields(
    const FieldRange* ranges,
    Py_ssize_t n_ranges,
    const FieldRange* spare,
    const BlockColumn* columns,
    Items* items,
    Py_ssize_t row,
    value_t* data,
    offset_t* indices,
) except -1 nogil:
    """Each writes into a range from column 0, which is then hashed into the spare one."""
    cdef Py_ssize_t i, entry, size, start = items.size
    for i in range(n_ranges):
        size = write_range(&ranges[i], columns, items, row, data, indices)
        reserve(items, size)
        for entry in range(size):
            items.at[items.size] = Item(hash_pair(ranges[i].seed, indices[entry]), data[entry])
            items.size += 1
    sort_items(items, start)
    size, items.size = items.size - start, start
    return write_items(spare, items.at + start, size, data, indices)


cdef inline void write_full_rows(
    const FieldRange* ranges,
    Py_ssize_t n_ranges,
    const BlockColumn* columns,
    Py_ssize_t n_rows,
    value_t* data,
    offset_t* indices,
) noexcept nogil:
    """The quick way for bins, categories and crosses without lists: one entry for each range.

    Each entry's place is then known, so a few rows at a time are written range by range.
    """
    cdef Py_ssize_t i, row, stop, start = 0
    cdef FieldRange field_range
    cdef const uint32_t* codes
    while start < n_rows:
        stop = min(start + 64, n_rows)
        for i in range(n_ranges):
            field_range = ranges[i]
            codes = columns[field_range.members[0]].codes
            if field_range.kind == CROSS:
                for row in range(start, stop):
                    indices[row * n_ranges + i] = <offset_t>bucket_column(
                        &field_range, hash_cross(&field_range, columns, row)
                    )
            elif field_range.kind == BINNED:
                for row in range(start, stop):
                    indices[row * n_ranges + i] = <offset_t>(field_range.start + codes[row])
            else:
                for row in range(start, stop):
                    indices[row * n_ranges + i] = <offset_t>bucket_column(&field_range, codes[row])
        start = stop
    for i in range(n_rows * n_ranges):
        data[i] = 1
