cimport cython
from libc.stdint cimport uint8_t

from .columns cimport BlockColumn
from .items cimport Items
from .times cimport Moment
from .words cimport Scratch


@cython.final
@cython.no_gc
cdef class Block:
    cdef object rules  # which `columns` point into
    cdef BlockColumn* columns  # and after them, in the same memory, their arrays
    cdef Py_ssize_t n_fields
    cdef readonly Py_ssize_t n_rows
    cdef Items items
    cdef Scratch scratch
    cdef bint is_float32, learns, has_lists, has_weights
    cdef readonly dict unreadable  # an example by the field's position, or None
    cdef readonly list unexpected  # in learning, fields and rows with unexpected values, or None
    cdef readonly bint has_other_keys  # whether a dict has a key that is no field
    cdef readonly bint lacks_keys  # whether such a dict also lacks a field

    cdef int lay_out(self, rules, const BlockColumn* columns, Py_ssize_t n_rows) except -1
    cdef view(self, void* start, int type_number)
    cdef BlockColumn* column_for(
        self, Py_ssize_t field, Py_ssize_t row, Py_ssize_t n_rows
    ) except NULL
    cpdef note(self, Py_ssize_t field, value)
    cpdef finish(self)
    cdef int set_number(self, BlockColumn* column, Py_ssize_t row, double number) except -1 nogil
    cdef int set_numbers(
        self, BlockColumn* column, Py_ssize_t first_row, const double* numbers, Py_ssize_t n_rows
    ) except -1 nogil
    cdef int set_moment(self, BlockColumn* column, Py_ssize_t row, Moment moment) except -1 nogil
    cdef int set_text(
        self, BlockColumn* column, Py_ssize_t row, const uint8_t* text, Py_ssize_t size
    ) except -1 nogil
    cdef int set_vector(
        self, BlockColumn* column, Py_ssize_t row, const double* numbers, Py_ssize_t size
    ) except -1 nogil
    cdef int set_list(
        self, BlockColumn* column, Py_ssize_t row, Py_ssize_t start, bint weighted
    ) except -1 nogil
