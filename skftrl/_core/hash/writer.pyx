"""Blocks to the rows of a CSR matrix."""

import numpy as np

from .values import column_error

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isnan
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t
from libc.stdlib cimport calloc, free

from .block cimport Block
from .columns cimport BINNED, CATEGORY, CROSS, SMOOTH, TIME, BlockColumn, list_size
from .curves cimport TILE
from .items cimport allocated
from .murmur cimport MISSING, absorb, finish, hash_pair
from .numbers cimport BIN_BITS, BINS_A_SIGN, LOWEST_POWER, ZERO_BIN
from .rows cimport (
    FieldRange,
    bucket_column,
    count_combinations,
    fill_tiles,
    offset_t,
    value_t,
    write_full_rows,
    write_late_fields,
    write_number,
    write_range,
)
from .times cimport CALENDAR_SIZE, HOURS, MONTHS, WEEK_HOURS, WEEKDAYS

cnp.import_array()

cdef enum:
    LARGEST_CROSS = 100_000  # combinations in one row
    ENTRIES_BETWEEN_SIGNALS = 1 << 22
    FEW_ROWS = 100  # for these the GIL is kept, as getting it back could take longer than they do

N_BINS = 2 + 2 * BINS_A_SIGN
N_CALENDAR_COLUMNS = CALENDAR_SIZE
CALENDAR = {"hour": HOURS, "weekday": WEEKDAYS, "week_hour": WEEK_HOURS, "month": MONTHS}

cdef object NEW_OBJECT = object.__new__


def bin_edges(int code):
    """The smallest magnitude in a bin, and the first beyond it, both with the bin's sign."""
    if code == ZERO_BIN:
        return 0.0, 0.0
    powers, parts = np.divmod(np.arange(BINS_A_SIGN + 1), 1 << BIN_BITS)
    edges = np.ldexp(1 + parts / (1 << BIN_BITS), powers + LOWEST_POWER)
    edges[0], edges[BINS_A_SIGN] = 0, np.inf
    step = abs(code - ZERO_BIN)
    return tuple(np.copysign(edges[step - 1:step + 1], code - ZERO_BIN).tolist())


cdef inline cnp.ndarray empty(cnp.npy_intp size, int type_number):
    return cnp.PyArray_EMPTY(1, &size, type_number, 0)


cdef cnp.ndarray head(cnp.ndarray array, cnp.npy_intp size):
    """As ``array[:size]``, which would take a twentieth of the time of hashing a row."""
    cdef cnp.ndarray view = cnp.PyArray_SimpleNewFromData(
        1, &size, cnp.PyArray_TYPE(array), cnp.PyArray_DATA(array)
    )
    cnp.set_array_base(view, array)
    return view


@cython.final
@cython.auto_pickle(False)
cdef class RowWriter:
    """Writes the blocks of one `Layout`. Threads can share it."""

    cdef object layout
    cdef FieldRange* ranges  # those with columns of their own, and then those of the late fields
    cdef FieldRange spare
    cdef Py_ssize_t n_own, n_ranges, n_fields
    cdef cnp.ndarray members
    cdef int64_t n_columns
    cdef bint is_float32, has_full_rows, has_sparse_fields
    cdef readonly Py_ssize_t row_size  # the most entries in a row, without lists and sparse fields

    def __cinit__(self, layout, Block example not None, bint is_float32):
        """`example` is any block of the layout's fields."""
        cdef Py_ssize_t i, first = 0
        cdef FieldRange* field_range
        cdef const BlockColumn* column
        self.layout, self.is_float32, self.n_columns = layout, is_float32, layout.n_columns
        self.n_ranges, self.n_fields = len(layout.ranges), example.n_fields
        self.n_own = self.n_ranges - layout.n_late
        self.spare.first_bucket, self.spare.n_buckets = layout.spare.start, layout.spare.n_buckets
        self.members = np.array([at for item in layout.ranges for at in item.members], np.int64)
        self.ranges = <FieldRange*>allocated(calloc(self.n_ranges + 1, sizeof(FieldRange)))
        self.has_full_rows = self.n_own == self.n_ranges
        for i, item in enumerate(layout.ranges):
            field_range = &self.ranges[i]
            field_range.start, field_range.seed = item.start, item.seed
            field_range.first_bucket, field_range.n_buckets = item.first_bucket, item.n_buckets
            field_range.members = <int64_t*>self.members.data + first
            field_range.n_members = len(item.members)
            first += field_range.n_members
            column = example.column_for(field_range.members[0], 0, 0)
            field_range.kind = CROSS if field_range.n_members > 1 else column.kind
            if field_range.kind != CROSS and column.rules.skips_missing:
                self.has_sparse_fields, self.has_full_rows = True, False
            else:
                self.row_size += 1 if field_range.kind == CROSS else most_entries(column)
            self.has_full_rows &= field_range.kind in (BINNED, CATEGORY, CROSS)

    def __dealloc__(self):
        free(self.ranges)

    def column_of(self, Py_ssize_t position, codes):
        """Where a range puts the code of its field, or the codes of the fields that it crosses."""
        position = range(self.n_ranges)[position]  # which refuses one that is out of range
        cdef const FieldRange* field_range = &self.ranges[position]
        cdef uint32_t state = 0
        if field_range.kind != CROSS:
            return bucket_column(field_range, codes[0])
        for code in codes:
            state = absorb(state, code)
        return bucket_column(field_range, finish(state, 4 * field_range.n_members))

    def spare_column(self, uint32_t seed, uint32_t column):
        """Where a column of a late field's range ends up."""
        return bucket_column(&self.spare, hash_pair(seed, column))

    cpdef tuple allocate(self, Py_ssize_t n_rows, Py_ssize_t n_entries):
        """Unfilled `data`, `indices` and `indptr`."""
        cdef bint wide = max(self.n_columns, n_entries, n_rows) > INT32_MAX
        cdef int index_type = cnp.NPY_INT64 if wide else cnp.NPY_INT32
        return (
            empty(n_entries, cnp.NPY_FLOAT32 if self.is_float32 else cnp.NPY_FLOAT64),
            empty(n_entries, index_type),
            empty(n_rows + 1, index_type),
        )

    def write_matrix(self, Block block not None, matrix_type, dict attributes):
        """A block as a matrix that has the other `attributes` of one that SciPy made.

        SciPy's constructor takes several times as long as hashing a row, so it is left out, as
        `copy.copy` would.
        """
        matrix = NEW_OBJECT(matrix_type)
        cdef dict own = attributes.copy()
        own["data"], own["indices"], own["indptr"] = self.write(block, None, None)
        matrix.__dict__ = own
        return matrix

    cpdef tuple write(self, Block block, cnp.ndarray data, cnp.ndarray indices):
        """The `data`, `indices` and `indptr` of a block.

        It fills the slices of `allocate`'s arrays that it is given, if they are large enough.
        """
        cdef Py_ssize_t size, most = self.count_entries(block)
        cdef cnp.ndarray indptr
        if data is None or cnp.PyArray_DIM(data, 0) < most:
            data, indices, indptr = self.allocate(block.n_rows, most)
        else:
            indptr = empty(block.n_rows + 1, cnp.PyArray_TYPE(indices))
        cdef void* values = cnp.PyArray_DATA(data)
        cdef void* columns = cnp.PyArray_DATA(indices)
        cdef void* ends = cnp.PyArray_DATA(indptr)
        cdef bint wide = cnp.PyArray_ITEMSIZE(indices) == 8
        if self.is_float32 and wide:
            size = write_block(self, block, <float*>values, <int64_t*>columns, <int64_t*>ends)
        elif self.is_float32:
            size = write_block(self, block, <float*>values, <int32_t*>columns, <int32_t*>ends)
        elif wide:
            size = write_block(self, block, <double*>values, <int64_t*>columns, <int64_t*>ends)
        else:
            size = write_block(self, block, <double*>values, <int32_t*>columns, <int32_t*>ends)
        if block.has_weights:
            self.check_sums(data[:size], indices)
        if size < cnp.PyArray_DIM(data, 0):
            data, indices = head(data, size), head(indices, size)
        return data, indices, indptr

    cdef check_sums(self, data, indices):
        """Weights that each fit the output may overflow once they are added or multiplied."""
        finite = np.isfinite(data)
        if not finite.all():
            name = self.layout.name_at(indices[finite.argmin()])
            raise column_error(name, "the weights of its items are too large. Scale them.")

    cdef Py_ssize_t count_entries(self, Block block) except -1:
        """No fewer than the block has. A cross that is too large is refused before any work."""
        cdef Py_ssize_t i, row, total = block.n_rows * self.row_size
        cdef const BlockColumn* column
        cdef double count
        if block.n_fields != self.n_fields:
            raise ValueError("The block has other fields than the layout.")
        if not block.has_lists and not self.has_sparse_fields:
            return total
        for i in range(self.n_ranges):
            column = &block.columns[self.ranges[i].members[0]]
            if self.ranges[i].kind != CROSS and column.rules.skips_missing:
                total += count_present(column, block.n_rows) * most_entries(column)
            if self.ranges[i].kind != CROSS and column.lists == NULL or not block.has_lists:
                continue
            for row in range(block.n_rows):
                count = count_combinations(&self.ranges[i], block.columns, row)
                if count > LARGEST_CROSS and self.ranges[i].kind == CROSS:
                    raise ValueError(
                        f"The cross {self.layout.name_of(i)!r} has {count:,.0f} combinations in "
                        f"one row, and the limit is {<int>LARGEST_CROSS:,}. Shorten its lists or "
                        "texts, or take it out of `interactions`."
                    )
                total += <Py_ssize_t>count - 1
        return total


cdef Py_ssize_t most_entries(const BlockColumn* column) noexcept:
    """Of a field in one row, unless it has a list or a vector."""
    if column.rules.is_monotone:
        return 1 + column.rules.ramps.count
    cdef int i, total = 5 if column.kind == TIME else 1
    for i in range(column.rules.n_curves):
        total += 1 + 2 * column.rules.curves[i].n_resolutions
    return total


cdef Py_ssize_t count_present(const BlockColumn* column, Py_ssize_t n_rows) noexcept:
    cdef Py_ssize_t row, total = 0
    for row in range(n_rows):
        if column.kind == SMOOTH or column.kind == TIME:
            total += not isnan(column.numbers[row]) or column.bucket_codes[row] != MISSING
        else:
            total += column.codes[row] != MISSING or list_size(column, row) > 0
    return total


cdef Py_ssize_t write_block(
    RowWriter writer, Block block, value_t* data, offset_t* indices, offset_t* indptr
) except -1:
    if block.n_rows <= FEW_ROWS:
        return write_rows(writer, block, data, indices, indptr)
    with nogil:
        return write_rows(writer, block, data, indices, indptr)


cdef Py_ssize_t write_rows(
    RowWriter writer, Block block, value_t* data, offset_t* indices, offset_t* indptr
) except -1 nogil:
    """Write every row, and return the number of entries."""
    cdef Py_ssize_t row, i, at = 0, checked = 0, n_own = writer.n_own
    cdef const FieldRange* ranges = writer.ranges
    cdef const FieldRange* field_range
    cdef const BlockColumn* column
    cdef const BlockColumn* columns = block.columns
    indptr[0] = 0
    if writer.has_full_rows and not block.has_lists and block.n_rows > 1:
        write_full_rows(ranges, n_own, columns, block.n_rows, data, indices)
        for row in range(1, block.n_rows + 1):
            indptr[row] = <offset_t>(row * n_own)
        return block.n_rows * n_own
    for row in range(block.n_rows):
        if block.n_rows == 1:  # a constant size, for which the compiler drops the loops
            for i in range(block.n_fields):
                fill_tiles(&columns[i], 0, 1)
        elif row % TILE == 0:
            for i in range(block.n_fields):
                fill_tiles(&columns[i], row, min(TILE, block.n_rows - row))
        for i in range(n_own):
            field_range = &ranges[i]
            if field_range.kind == SMOOTH:  # without the cost of a call
                column = &columns[field_range.members[0]]
                at += write_number(field_range, column, row, data + at, indices + at)
            else:
                at += write_range(field_range, columns, &block.items, row, data + at, indices + at)
        if writer.n_ranges > n_own:
            at += write_late_fields(
                ranges + n_own,
                writer.n_ranges - n_own,
                &writer.spare,
                columns,
                &block.items,
                row,
                data + at,
                indices + at,
            )
        indptr[row + 1] = <offset_t>at
        if at > checked + ENTRIES_BETWEEN_SIGNALS:
            checked = at
            with gil:
                PyErr_CheckSignals()
    return at
