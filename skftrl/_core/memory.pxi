# The numeric types of the loops, and how they reach memory.

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove, memset

import numpy as np

cnp.import_array()

cdef extern from *:
    """
    #if defined(__GNUC__)
    /* The loops pass constants as flags, and count on inlining to remove the branches. */
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #define prefetch(address) __builtin_prefetch(address)
    #elif defined(_M_X64)
    #include <xmmintrin.h>
    #define prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
    #else
    #define prefetch(address) ((void)(address))
    #endif
    """
    void prefetch(const void* address) noexcept nogil

# The type of the state, and so of the arithmetic.
ctypedef fused real:
    float
    double

# The types that input may have.
ctypedef fused number:
    float
    double

ctypedef fused integer:
    int32_t
    int64_t

# Arithmetic runs on one cache line of lanes at a time: 16 floats or 8 doubles. The count does
# not depend on the instruction set, so neither does the order of any sum.
cdef enum:
    LINE = 64
    MAX_LANES = 16


cdef inline void prefetch_bytes(const void* start, Py_ssize_t size) noexcept nogil:
    cdef size_t line = <size_t>start // LINE * LINE
    while line < <size_t>start + size:
        prefetch(<const void*>line)
        line += LINE


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple


cdef void* allocate(list owner, Py_ssize_t size) except NULL:
    """Scratch memory that starts on a cache line and lives as long as `owner`."""
    memory = PyBytes_FromStringAndSize(NULL, size + LINE)
    owner.append(memory)
    return <void*>((<size_t>PyBytes_AS_STRING(memory) // LINE + 1) * LINE)


cdef void* address(cnp.ndarray array, int type_number, Py_ssize_t size) except? NULL:
    """Where an array's numbers lie, once sure that the unchecked loops may read `size` of them."""
    if array is None:
        return NULL
    if not (
        cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), type_number)
        and cnp.PyArray_ISCARRAY_RO(array)
        and cnp.PyArray_SIZE(array) >= size
    ):
        raise ValueError(f"The core cannot read {size} numbers from {array!r}.")
    return cnp.PyArray_DATA(array)


cdef inline bint is_64_bit(cnp.ndarray array) noexcept:
    return cnp.PyArray_ITEMSIZE(array) == 8


cdef void* floats(cnp.ndarray array, Py_ssize_t size) except? NULL:
    return address(array, cnp.NPY_FLOAT64 if is_64_bit(array) else cnp.NPY_FLOAT32, size)


cdef inline void* integers(cnp.ndarray array, Py_ssize_t size) except? NULL:
    return address(array, cnp.NPY_INT64 if is_64_bit(array) else cnp.NPY_INT32, size)


cdef double* doubles(cnp.ndarray array, Py_ssize_t size) except? NULL:
    return <double*>address(array, cnp.NPY_FLOAT64, size)


cdef inline void* allocate_zeros(list owner, Py_ssize_t size) except NULL:
    return memset(allocate(owner, size), 0, size)


cdef inline void* private_copy(list owner, const void* source, Py_ssize_t size) except? NULL:
    return NULL if source == NULL else memcpy(allocate(owner, size), source, size)
