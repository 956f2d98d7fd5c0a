# The few operations on 64-bit integers that threads may race on.

from libc.stdint cimport int64_t


cdef extern from *:
    """
    #if defined(_MSC_VER)
    #include <intrin.h>
    #define load_relaxed(p) __iso_volatile_load64((const volatile __int64 *)(p))
    #define store_relaxed(p, value) __iso_volatile_store64((volatile __int64 *)(p), value)
    #define load_ordered(p) _InterlockedOr64((volatile __int64 *)(p), 0)
    #define exchange(p, value) _InterlockedExchange64((volatile __int64 *)(p), value)
    #else
    #define load_relaxed(p) __atomic_load_n(p, __ATOMIC_RELAXED)
    #define store_relaxed(p, value) __atomic_store_n(p, value, __ATOMIC_RELAXED)
    #define load_ordered(p) __atomic_load_n(p, __ATOMIC_SEQ_CST)
    #define exchange(p, value) __atomic_exchange_n(p, value, __ATOMIC_SEQ_CST)
    #endif
    """
    int64_t load_relaxed(const int64_t* p) noexcept nogil
    void store_relaxed(int64_t* p, int64_t value) noexcept nogil
    int64_t load_ordered(const int64_t* p) noexcept nogil
    int64_t exchange(int64_t* p, int64_t value) noexcept nogil
