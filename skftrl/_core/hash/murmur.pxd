# MurmurHash3_x86_32 (Austin Appleby, public domain) with seed 0, step by step.

from libc.stdint cimport uint8_t, uint32_t, uint64_t

cdef enum:
    MISSING = 0  # the code of a missing value, and also the hash of empty text


cdef inline uint32_t rotate(uint32_t x, int bits) noexcept nogil:
    return (x << bits) | (x >> (32 - bits))


cdef inline uint32_t scramble(uint32_t word) noexcept nogil:
    return rotate(word * 0xcc9e2d51U, 15) * 0x1b873593U


cdef inline uint32_t mix(uint32_t state, uint32_t scrambled) noexcept nogil:
    return rotate(state ^ scrambled, 13) * 5U + 0xe6546b64U


cdef inline uint32_t absorb(uint32_t state, uint32_t word) noexcept nogil:
    return mix(state, scramble(word))


cdef inline uint32_t finish(uint32_t state, Py_ssize_t size) noexcept nogil:
    state ^= <uint32_t>size
    state = (state ^ (state >> 16)) * 0x85ebca6bU
    state = (state ^ (state >> 13)) * 0xc2b2ae35U
    return state ^ (state >> 16)


cdef inline uint32_t little_endian(const uint8_t* p) noexcept nogil:
    return p[0] | (<uint32_t>p[1] << 8) | (<uint32_t>p[2] << 16) | (<uint32_t>p[3] << 24)


cdef inline uint32_t murmur(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    cdef uint32_t state = 0, tail = 0
    cdef Py_ssize_t i
    for i in range(size >> 2):
        state = absorb(state, little_endian(text + 4 * i))
    for i in range(size & 3):
        tail = (tail << 8) | text[size - 1 - i]
    return finish(state ^ scramble(tail), size)


cdef inline uint64_t first_bytes(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """Up to eight bytes, padded with zeros. All eight must be there to read."""
    cdef uint64_t mask = ((1ULL << 4 * size) << 4 * size) - 1  # a shift by all 64 bits is undefined
    return (little_endian(text) | <uint64_t>little_endian(text + 4) << 32) & mask


cdef inline uint32_t murmur_short(uint64_t text, Py_ssize_t size) noexcept nogil:
    """The same hash of up to eight bytes, padded with zeros.

    It has no branch, because a processor cannot guess the lengths of a column's ids.
    """
    cdef uint32_t low = <uint32_t>text, high = <uint32_t>(text >> 32)
    cdef uint32_t[3] states
    states[0] = scramble(low)
    states[1] = absorb(0, low) ^ scramble(high)
    states[2] = absorb(absorb(0, low), high)
    return finish(states[size >> 2], size)


cdef inline uint32_t murmur_padded(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """`murmur`, where eight bytes can be read at `text`."""
    return murmur_short(first_bytes(text, size), size) if size <= 8 else murmur(text, size)


cdef inline uint32_t hash_pair(uint32_t first, uint32_t second) noexcept nogil:
    return finish(absorb(absorb(0, first), second), 8)
