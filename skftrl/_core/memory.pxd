# The numeric types of the loops, and how they reach memory.

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset


cdef extern from *:
    """
    #if defined(__GNUC__)
    #define prefetch(address) __builtin_prefetch(address)
    #elif defined(_M_X64)
    #include <xmmintrin.h>
    #define prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
    #else
    #define prefetch(address) ((void)(address))
    #endif
    #if defined(__GNUC__) && defined(__x86_64__)
    #define claim(address) __asm__("prefetchw %0" : : "m"(*(const char *)(address)))
    #else
    #define claim(address) prefetch(address)
    #endif
    """
    void prefetch(const void* address) noexcept nogil
    bint unlikely(bint condition) noexcept nogil  # Cython defines it
    void claim(const void* address) noexcept nogil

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

# Arithmetic runs on a cache line of numbers at a time (16 floats or 8 doubles), or on a half or a
# quarter of one. That does not depend on the instruction set, so neither does the order of any sum.
cdef enum:
    LINE = 64
    LINE_FLOATS = 16


cdef inline void prefetch_bytes(const void* start, Py_ssize_t size) noexcept nogil:
    cdef size_t line = <size_t>start // LINE * LINE
    while line < <size_t>start + size:
        prefetch(<const void*>line)
        line += LINE


cdef inline void prefetch_to_write(const void* start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(size // LINE + 1):
        claim(<const char*>start + line * LINE)


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return <size_t>(count + multiple - 1) // <size_t>multiple * <size_t>multiple


cdef inline real add_up(real* parts, Py_ssize_t count) noexcept nogil:
    """The sum of 4, 8 or 16 numbers, in halves. It overwrites them."""
    cdef Py_ssize_t j
    if count == 16:
        for j in range(8):
            parts[j] += parts[j + 8]
    if count >= 8:
        for j in range(4):
            parts[j] += parts[j + 4]
    return (parts[0] + parts[2]) + (parts[1] + parts[3])


cdef inline void* allocate(list owner, Py_ssize_t size) except NULL:
    """Scratch memory that starts on a cache line and lives as long as `owner`."""
    memory = PyBytes_FromStringAndSize(NULL, size + 2 * LINE)
    owner.append(memory)
    return <void*>((<size_t>PyBytes_AS_STRING(memory) // LINE + 1) * LINE)


cdef inline void* allocate_zeros(list owner, Py_ssize_t size) except NULL:
    return memset(allocate(owner, size), 0, size)


cdef inline bint has_type(cnp.ndarray array, int type_number) noexcept:
    cdef int found = cnp.PyArray_TYPE(array)
    return found == type_number or cnp.PyArray_EquivTypenums(found, type_number)


cdef inline void* address(cnp.ndarray array, int type_number, Py_ssize_t n_bytes) except? NULL:
    """Where an array's items lie, once sure that the unchecked loops may read so many bytes."""
    if array is None:
        return NULL
    if not (
        has_type(array, type_number)
        and cnp.PyArray_ISCARRAY_RO(array)
        and cnp.PyArray_NBYTES(array) >= n_bytes
    ):
        raise ValueError("The core was given an array of the wrong type or size.")
    return cnp.PyArray_DATA(array)


cdef inline bint is_64_bit(cnp.ndarray array) noexcept:
    return cnp.PyArray_ITEMSIZE(array) == 8


cdef inline double* doubles(cnp.ndarray array, Py_ssize_t size) except? NULL:
    return <double*>address(array, cnp.NPY_FLOAT64, 8 * size)


cdef inline int64_t* longs(cnp.ndarray array, Py_ssize_t size) except? NULL:
    return <int64_t*>address(array, cnp.NPY_INT64, 8 * size)


cdef inline void* floats(cnp.ndarray array, Py_ssize_t size) except? NULL:
    """Of 32 bits or of 64."""
    if is_64_bit(array):
        return doubles(array, size)
    return address(array, cnp.NPY_FLOAT32, 4 * size)


cdef inline void* integers(cnp.ndarray array, Py_ssize_t size) except? NULL:
    """Of 32 bits or of 64."""
    if is_64_bit(array):
        return longs(array, size)
    return address(array, cnp.NPY_INT32, 4 * size)


cdef inline void* records(cnp.ndarray array, Py_ssize_t n_bytes) except? NULL:
    """Of one of the structs in codes.pxd."""
    return address(array, cnp.NPY_VOID, n_bytes)
