# Randomness as a pure function of a seed and a counter, the same on every platform.

cdef inline uint64_t mix(uint64_t seed, uint64_t counter) noexcept nogil:
    """Output number `counter` of the SplitMix64 generator."""
    cdef uint64_t x = seed + (counter + 1) * 0x9E3779B97F4A7C15ULL
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef inline double uniform(uint64_t seed, uint64_t counter) noexcept nogil:
    """In [0, 1)."""
    return <int64_t>(mix(seed, counter) >> 11) * (1 / 9007199254740992.0)


def shuffle(cnp.ndarray rows, uint64_t seed, uint64_t stream):
    """Fisher and Yates's shuffle, in place. Each `stream` of a seed gives another order."""
    cdef int64_t* items = <int64_t*>address(rows, cnp.NPY_INT64, 0)
    cdef Py_ssize_t i, other, size = len(rows)
    seed = mix(seed, stream)
    with nogil:
        for i in range(1, size):
            other = <Py_ssize_t>(uniform(seed, i) * (i + 1))
            items[i], items[other] = items[other], items[i]
