"""Values to codes (a hash or a bin, in 32 bits), and codes to the rows of a CSR matrix.

Saved models depend on every bit: doc/hashing_format.rst is the specification.
"""

import datetime
import re
import reprlib
import uuid
from collections.abc import Collection, Mapping
from decimal import Decimal

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.ref cimport PyObject
from libc.math cimport NAN, copysign, fabs, floor, isinf, isnan, ldexp, sqrt
from libc.stdint cimport (
    INT32_MAX,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
    uintptr_t,
)
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free, malloc, realloc, strtod
from libc.string cimport memcpy, memset, strlen

cnp.import_array()

ctypedef fused value_t:
    float
    double

ctypedef fused offset_t:
    int32_t
    int64_t

# From one value to its code or its number.
include "hash/murmur.pxi"
include "hash/cursor.pxi"
include "hash/times.pxi"
include "hash/keys.pxi"
include "hash/integers.pxi"
include "hash/decimals.pxi"
include "hash/numbers.pxi"
include "hash/words.pxi"
# From the values of some rows to a block, and from a block to a matrix.
include "hash/items.pxi"
include "hash/block.pxi"
include "hash/objects.pxi"
include "hash/arrays.pxi"
include "hash/rows.pxi"

cdef enum:
    ENTRIES_BETWEEN_SIGNALS = 1 << 22
    FEW_ROWS = 100  # for these the GIL is kept, as getting it back could take longer than they do

cdef object ABSENT = object(), NEW_OBJECT = object.__new__


cdef inline cnp.ndarray empty(cnp.npy_intp size, int type_number):
    return cnp.PyArray_EMPTY(1, &size, type_number, 0)


@cython.final
@cython.auto_pickle(False)
cdef class RowWriter:
    """Reads dicts into blocks, and writes blocks, for one `Layout`. Threads can share it."""

    cdef object layout
    cdef tuple fields
    cdef Py_ssize_t n_fields, n_ranges, words_a_row
    cdef Column* columns  # without memory, for each block to copy
    cdef Range* ranges
    cdef const int64_t[::1] members
    cdef int64_t n_columns
    cdef bint single, strict, has_full_rows
    cdef readonly Py_ssize_t row_size  # the most entries in a row without lists
    cdef readonly set watched  # the fields whose absence from a dict is worth a look

    def __cinit__(self, layout, bint single, bint strict):
        cdef Py_ssize_t i, first = 0
        cdef Kind kind
        self.layout, self.fields, self.single = layout, layout.fields, single
        self.n_fields, self.n_ranges = len(layout.fields), len(layout.groups)
        self.n_columns, self.strict = layout.n_columns, strict
        self.watched = set(layout.fields)
        self.columns = <Column*>allocated(calloc(self.n_fields, sizeof(Column)))
        for i, name in enumerate(layout.fields):
            self.columns[i].kind = KINDS.index(layout.kinds[i])
            self.columns[i].inferred = name in layout.inferred
            self.words_a_row += words_of_kind(self.columns[i].kind)
        self.members = np.array([field for group in layout.groups for field in group], np.int64)
        self.ranges = <Range*>allocated(calloc(self.n_ranges, sizeof(Range)))
        self.has_full_rows = True
        starts, n_buckets = layout.starts, layout.n_buckets
        for i, group in enumerate(layout.groups):
            kind = CROSS if len(group) > 1 else self.columns[<Py_ssize_t>group[0]].kind
            self.ranges[i] = Range(
                kind, starts[i], starts[i + 1] - n_buckets[i], n_buckets[i], &self.members[first],
                len(group),
            )
            first += len(group)
            self.row_size += most_entries(kind)
            self.has_full_rows &= kind == BINNED or kind == CATEGORY or kind == CROSS

    def __dealloc__(self):
        free(self.columns)
        free(self.ranges)

    def column_of(self, Py_ssize_t position, codes):
        """Where a range puts the code of its field, or the codes of the fields that it crosses."""
        cdef const Range* where = &self.ranges[<Py_ssize_t>range(self.n_ranges)[position]]
        cdef uint32_t state = 0
        if where.kind != CROSS:
            return bucket_column(where, codes[0])
        for code in codes:
            state = absorb(state, code)
        return bucket_column(where, finish(state, 4 * where.n_members))

    def read_dicts(self, list rows):
        """The block of a list of mappings."""
        cdef Py_ssize_t row, i = 0, n_found
        cdef Block block = Block.__new__(Block, self, len(rows))
        cdef bint is_dict
        cdef PyObject* found
        for row in range(block.n_rows):
            with cython.boundscheck(True):  # another thread may shorten the list
                mapping = rows[row]
            is_dict = type(mapping) is dict
            if not is_dict:
                check_row(mapping)
            n_found = self.n_fields
            try:
                for i in range(self.n_fields):
                    name = self.fields[i]
                    if is_dict:
                        found = PyDict_GetItemWithError(mapping, name)
                        value = ABSENT if found == NULL else <object>found
                    else:
                        value = mapping.get(name, ABSENT)
                    if value is ABSENT:
                        value, n_found = None, n_found - 1
                        if row == 0 and not block.lacks_watched_key:
                            block.lacks_watched_key = name in self.watched
                    read_object(block, &block.columns[i], row, value)
            except REFUSALS as error:
                raise column_error(self.fields[i], error) from error
            block.has_unknown_key |= n_found < len(mapping)
            if block.has_lists:
                PyErr_CheckSignals()
        block.needs_review = block.misfits is not None or (
            block.has_unknown_key and (self.strict or block.lacks_watched_key)
        )
        return block

    cpdef tuple allocate(self, Py_ssize_t n_rows, Py_ssize_t n_entries):
        """Unfilled `data`, `indices` and `indptr`."""
        cdef bint wide = max(self.n_columns, n_entries, n_rows) > INT32_MAX
        cdef int index_type = cnp.NPY_INT64 if wide else cnp.NPY_INT32
        return (
            empty(n_entries, cnp.NPY_FLOAT32 if self.single else cnp.NPY_FLOAT64),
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
        if data is None or len(data) < most:
            data, indices, indptr = self.allocate(block.n_rows, most)
        else:
            indptr = empty(block.n_rows + 1, cnp.PyArray_TYPE(indices))
        cdef void* values = cnp.PyArray_DATA(data)
        cdef void* columns = cnp.PyArray_DATA(indices)
        cdef void* ends = cnp.PyArray_DATA(indptr)
        cdef bint wide = cnp.PyArray_ITEMSIZE(indices) == 8
        if self.single and wide:
            size = write_block(self, block, <float*>values, <int64_t*>columns, <int64_t*>ends)
        elif self.single:
            size = write_block(self, block, <float*>values, <int32_t*>columns, <int32_t*>ends)
        elif wide:
            size = write_block(self, block, <double*>values, <int64_t*>columns, <int64_t*>ends)
        else:
            size = write_block(self, block, <double*>values, <int32_t*>columns, <int32_t*>ends)
        if block.has_weights:
            self.check_sums(data[:size], indices)
        if size < len(data):
            data, indices = data[:size], indices[:size]
        return data, indices, indptr

    cdef check_sums(self, data, indices):
        """Weights that each fit the output may overflow once they are added or multiplied."""
        finite = np.isfinite(data)
        if not finite.all():
            position = np.searchsorted(self.layout.starts, indices[finite.argmin()], "right") - 1
            raise column_error(
                self.layout.name_of(position), "the weights of its items are too large. Scale them."
            )

    cdef Py_ssize_t count_entries(self, Block block) except -1:
        """No fewer than the block has. A cross that is too large is refused before any work."""
        cdef Py_ssize_t i, row, total = block.n_rows * self.row_size
        cdef double count
        for i in range(self.n_ranges if block.has_lists else 0):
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
    cdef Py_ssize_t row, i, at = 0, checked = 0
    indptr[0] = 0
    if writer.has_full_rows and not block.has_lists and block.n_rows > 1:
        write_full_rows(writer.ranges, writer.n_ranges, block, data, indices)
        for row in range(1, block.n_rows + 1):
            indptr[row] = <offset_t>(row * writer.n_ranges)
        return block.n_rows * writer.n_ranges
    for row in range(block.n_rows):
        for i in range(writer.n_ranges):
            at += write_range(&writer.ranges[i], block, row, data + at, indices + at)
        indptr[row + 1] = <offset_t>at
        if at > checked + ENTRIES_BETWEEN_SIGNALS:
            checked = at
            with gil:
                PyErr_CheckSignals()
    return at
