"""Values to codes (a hash or a bin, in 32 bits), and codes to the rows of a CSR matrix."""

import datetime
import uuid
from collections.abc import Mapping
from decimal import Decimal

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport NAN, fabs, isinf, isnan
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy

cnp.import_array()

include "hash_text.pxi"
include "hash_numbers.pxi"
include "hash_objects.pxi"
include "hash_arrays.pxi"

ctypedef fused value_t:
    float
    double


cdef struct Row:
    # One row of two arrays that each hold field after field.
    const double* numbers
    Py_ssize_t number_stride
    const uint32_t* codes
    Py_ssize_t code_stride


cdef struct Output:
    void* data
    void* indices
    bint wide


cdef inline int64_t column_of(uint32_t code, const int64_t* bounds) noexcept nogil:
    """The first column of the range is for missing values; a product spreads the rest."""
    cdef uint64_t n_others = bounds[1] - bounds[0] - 1
    return bounds[0] + (code != MISSING) + <int64_t>((code * n_others) >> 32)


cdef inline cnp.ndarray empty(cnp.npy_intp size, int type_number):
    return cnp.PyArray_EMPTY(1, &size, type_number, 0)


cdef inline Output output_of(cnp.ndarray data, cnp.ndarray indices) noexcept:
    return Output(
        cnp.PyArray_DATA(data), cnp.PyArray_DATA(indices), cnp.PyArray_ITEMSIZE(indices) == 8
    )


def check_row(row):
    """Refuse a row that is not a mapping."""
    if not isinstance(row, Mapping):
        raise TypeError(
            "X must be a pandas, polars or pyarrow table, or a list of dicts, but its rows are "
            f"of type {type(row).__name__}."
        )


@cython.final
@cython.auto_pickle(False)
cdef class RowWriter:
    """Writes the rows of one `Layout`. It never changes, so threads can share it."""

    cdef tuple fields
    cdef Py_ssize_t n_numeric, n_binned, n_coded, n_crosses
    cdef const int64_t[::1] starts, members, member_starts
    cdef readonly bint single

    def __cinit__(self, layout, bint single):
        self.fields = layout.fields
        self.n_numeric = len(layout.numeric)
        self.n_binned = len(layout.binned)
        self.n_coded = len(layout.coded)
        self.n_crosses = len(layout.crosses)
        self.starts = np.array(layout.starts, np.int64)
        self.members = np.array([i for cross in layout.crosses for i in cross], np.int64)
        self.member_starts = np.cumsum([0, *map(len, layout.crosses)], dtype=np.int64)
        self.single = single

    cpdef tuple allocate(self, Py_ssize_t n_rows, Py_ssize_t n_entries):
        """Unfilled `data`, `indices` and `indptr`."""
        cdef int64_t n_columns = self.starts[self.starts.shape[0] - 1]
        cdef bint wide = max(n_columns, n_entries, n_rows) > INT32_MAX
        cdef int index_type = cnp.NPY_INT64 if wide else cnp.NPY_INT32
        return (
            empty(n_entries, cnp.NPY_FLOAT32 if self.single else cnp.NPY_FLOAT64),
            empty(n_entries, index_type),
            empty(n_rows + 1, index_type),
        )

    def write_block(
        self, const double[:, :] numbers, const uint32_t[:, ::1] codes, data, indices, Py_ssize_t at
    ):
        """Write rows, given field by field, from the entry `at` on."""
        cdef Output output = output_of(data, indices)
        cdef Row row = Row(NULL, numbers.strides[0] // sizeof(double), NULL, codes.shape[1])
        cdef Py_ssize_t i
        with nogil:
            for i in range(codes.shape[1]):
                if self.n_numeric:
                    row.numbers = &numbers[0, i]
                if self.n_coded:
                    row.codes = &codes[0, i]
                at += self.write(row, output, at)

    def write_dicts(self, list rows):
        """The `data`, `indices` and `indptr` of a list of mappings."""
        cdef Py_ssize_t i, at = 0, n_rows = len(rows)
        cdef Py_ssize_t most = n_rows * (self.starts.shape[0] - 1)
        cdef cnp.ndarray numbers = empty(self.n_numeric, cnp.NPY_FLOAT64)
        cdef cnp.ndarray codes = empty(self.n_coded, cnp.NPY_UINT32)
        cdef double* row_numbers = <double*>cnp.PyArray_DATA(numbers)
        cdef uint32_t* row_codes = <uint32_t*>cnp.PyArray_DATA(codes)
        data, indices, indptr = self.allocate(n_rows, most)
        cdef Output output = output_of(data, indices)
        indptr[0] = 0
        for i in range(n_rows):
            with cython.boundscheck(True):  # another thread may shorten the list
                self.read(rows[i], row_numbers, row_codes)
            at += self.write(Row(row_numbers, 1, row_codes, 1), output, at)
            indptr[i + 1] = at
        return (data, indices, indptr) if at == most else (data[:at], indices[:at], indptr)

    cdef int read(self, row, double* numbers, uint32_t* codes) except -1:
        cdef Py_ssize_t i
        cdef bint is_dict = type(row) is dict
        if not is_dict:
            check_row(row)
        for i, name in enumerate(self.fields):
            value = (<dict>row).get(name) if is_dict else row.get(name)
            try:
                if i < self.n_numeric:
                    numbers[i] = stored_value(number_of(value), self.single)
                elif i < self.n_numeric + self.n_binned:
                    codes[i - self.n_numeric] = <uint32_t>bin_of(number_of(value))
                else:
                    codes[i - self.n_numeric] = <uint32_t>hash_object(value)
            except (ValueError, OverflowError) as error:
                raise column_error(name, error) from error
        return 0

    cdef inline Py_ssize_t write(self, Row row, Output out, Py_ssize_t at) noexcept nogil:
        """Write one row, and return its number of entries."""
        if self.single and out.wide:
            return write_row(self, row, <float*>out.data + at, <int64_t*>out.indices + at)
        if self.single:
            return write_row(self, row, <float*>out.data + at, <int32_t*>out.indices + at)
        if out.wide:
            return write_row(self, row, <double*>out.data + at, <int64_t*>out.indices + at)
        return write_row(self, row, <double*>out.data + at, <int32_t*>out.indices + at)


cdef inline Py_ssize_t write_row(
    RowWriter writer, Row row, value_t* data, offset_t* indices
) noexcept nogil:
    cdef Py_ssize_t i, member, first, last, n_numbers = 0
    cdef uint32_t state
    cdef const int64_t* starts = &writer.starts[0] + writer.n_numeric
    for i in range(writer.n_numeric):
        if row.numbers[i * row.number_stride] != 0:
            data[n_numbers] = <value_t>row.numbers[i * row.number_stride]
            indices[n_numbers] = <offset_t>i
            n_numbers += 1
    indices += n_numbers
    for i in range(writer.n_binned):
        indices[i] = <offset_t>(starts[i] + row.codes[i * row.code_stride])
    for i in range(writer.n_binned, writer.n_coded):
        indices[i] = <offset_t>column_of(row.codes[i * row.code_stride], starts + i)
    indices += writer.n_coded
    starts += writer.n_coded
    for i in range(writer.n_crosses):
        first, last = writer.member_starts[i], writer.member_starts[i + 1]
        state = 0
        for member in range(first, last):
            state = absorb(state, row.codes[writer.members[member] * row.code_stride])
        indices[i] = <offset_t>column_of(finish(state, 4 * (last - first)), starts + i)
    cdef Py_ssize_t n_entries = n_numbers + writer.n_coded + writer.n_crosses
    for i in range(n_numbers, n_entries):
        data[i] = 1
    return n_entries
