# Randomness as a pure function of a seed and a counter, the same on every platform.

from libc.stdint cimport int64_t, uint64_t


cdef inline uint64_t mix(uint64_t seed, uint64_t counter) noexcept nogil:
    """Output number `counter` of the SplitMix64 generator."""
    cdef uint64_t x = seed + (counter + 1) * 0x9E3779B97F4A7C15ULL
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef inline double uniform(uint64_t seed, uint64_t counter) noexcept nogil:
    """In [0, 1)."""
    return <int64_t>(mix(seed, counter) >> 11) * (1 / 9007199254740992.0)
