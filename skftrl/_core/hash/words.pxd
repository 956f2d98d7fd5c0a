from libc.stdint cimport uint8_t, uint32_t

from .cursor cimport Cursor
from .items cimport Items
from .keys cimport KeyRules

cdef enum:
    LONGEST_NGRAM = 8


cdef struct Scratch:
    uint8_t* at
    Py_ssize_t size


cdef int add_terms(
    Items* items, Scratch* scratch, Cursor cursor, int ngrams, bint pairs, list terms
) except -1 nogil
cdef bint is_composed(Cursor cursor) noexcept nogil
cpdef bytes normalized(bytes text)
cdef int hash_category(
    const uint8_t* text, Py_ssize_t size, KeyRules* rules, uint32_t* code
) except -1 nogil
