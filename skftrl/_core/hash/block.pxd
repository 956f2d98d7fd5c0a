cimport cython
from libc.stdint cimport uint8_t

from .columns cimport Column
from .items cimport Items
from .times cimport Moment
from .words cimport Scratch


@cython.final
@cython.no_gc
cdef class Block:
    cdef object rules  # which `columns` point into
    cdef Column* columns  # and after them, in the same memory, their arrays
    cdef Py_ssize_t n_fields
    cdef readonly Py_ssize_t n_rows
    cdef Items items
    cdef Scratch scratch
    cdef bint single, learns, has_lists, has_weights
    cdef readonly dict misfits  # an example by the field's position, or None
    cdef readonly list surprises  # in learning, fields and rows with unexpected values, or None
    cdef readonly bint has_other_keys  # whether a dict has a key that is no field
    cdef readonly bint lacks_keys  # whether such a dict also lacks a field

    cdef int lay_out(self, rules, const Column* columns, Py_ssize_t n_rows) except -1
    cdef view(self, void* start, int type_number)
    cdef Column* column_for(self, Py_ssize_t field, Py_ssize_t row, Py_ssize_t n_rows) except NULL
    cpdef note(self, Py_ssize_t field, value)
    cpdef finish(self)
    cdef int set_number(self, Column* column, Py_ssize_t row, double number) except -1 nogil
    cdef int set_numbers(
        self, Column* column, Py_ssize_t first_row, const double* numbers, Py_ssize_t n_rows
    ) except -1 nogil
    cdef int set_moment(self, Column* column, Py_ssize_t row, Moment moment) except -1 nogil
    cdef int set_text(
        self, Column* column, Py_ssize_t row, const uint8_t* text, Py_ssize_t size
    ) except -1 nogil
    cdef int set_vector(
        self, Column* column, Py_ssize_t row, const double* numbers, Py_ssize_t size
    ) except -1 nogil
    cdef int set_list(
        self, Column* column, Py_ssize_t row, Py_ssize_t start, bint weighted
    ) except -1 nogil
