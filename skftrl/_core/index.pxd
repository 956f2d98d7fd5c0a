# The index of sparse storage: a hash map from a column to the slot of its cell.
#
# It uses open addressing with linear probing. Slots are handed out in order of first appearance,
# so frequent features share cache lines. Slot 0 is never handed out: its cell stays zero, and
# stands for every absent feature. An index never grows; Python replaces it by a larger one.
#
# A compact model never gains a feature. If it has many for its width, its slots are in the order
# of the columns, and are found by counting the bits of a bitmap, which is far smaller than a map.

cimport numpy as cnp
from libc.stdint cimport int64_t, uint32_t, uint64_t

from .atomics cimport load_relaxed, store_relaxed
from .memory cimport address, longs, prefetch


cdef struct Word:
    uint32_t bits  # which of 32 columns have a slot
    uint32_t first_slot

cdef struct Bucket:
    int64_t key  # the column plus 1, or 0 while the bucket is empty
    int64_t slot

cdef struct Index:
    bint exists  # not in dense storage, where a feature's slot is its column
    const Word* words  # of a bitmap; the rest is of a hash map
    Bucket* buckets
    uint64_t mask
    int shift
    int64_t* n_used  # slots
    int64_t n_slots

cdef enum:
    NO_ROOM = -1


cdef inline int open_index(Index* index, source) except -1:
    """Point at an `Index` or a `Bitmap` of `skftrl._model.storage`."""
    index.exists, index.words, index.buckets = True, NULL, NULL
    cdef cnp.ndarray buckets = source.buckets
    if buckets is None:
        index.words = <Word*>address(source.words, cnp.NPY_UINT32, 0)
        return 0
    index.buckets = <Bucket*>longs(buckets, 0)
    index.mask, index.shift = len(buckets) - 1, source.shift
    index.n_used, index.n_slots = longs(source.n_used, 1), source.n_slots
    return 0


cdef inline uint64_t home_bucket(int64_t column, int shift) noexcept nogil:
    """One multiplication would crowd the ids of some strides together, so there are two."""
    cdef uint64_t mixed = <uint64_t>(column ^ (column >> 32)) * 0x9E3779B97F4A7C15ULL
    return ((mixed ^ (mixed >> 32)) * 0xBF58476D1CE4E5B9ULL) >> shift


cdef inline void prefetch_index(
    const Index* index, const int64_t* columns, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    cdef const Bucket* buckets = index.buckets
    cdef int shift = index.shift
    if buckets != NULL:
        for i in range(size):
            prefetch(&buckets[home_bucket(columns[i], shift)])
    elif index.words != NULL:
        for i in range(size):
            prefetch(&index.words[columns[i] >> 5])


cdef inline uint32_t count_bits(uint32_t bits) noexcept nogil:
    """Compilers know this idiom, and use one instruction where there is one."""
    bits -= (bits >> 1) & 0x55555555U
    bits = (bits & 0x33333333U) + ((bits >> 2) & 0x33333333U)
    return <uint32_t>(((bits + (bits >> 4)) & 0x0F0F0F0FU) * 0x01010101U) >> 24


cdef inline int64_t count_slot(const Word* words, int64_t column) noexcept nogil:
    cdef Word word = words[column >> 5]
    cdef uint32_t up_to_here = word.bits << (31 - (column & 31))
    return <uint32_t>(word.first_slot + count_bits(up_to_here) - 1) & -(up_to_here >> 31)


cdef inline int64_t find_slot(
    const Bucket* buckets, uint64_t mask, int shift, int64_t column
) noexcept nogil:
    cdef uint64_t place = home_bucket(column, shift)
    cdef int64_t key = load_relaxed(&buckets[place].key)
    while key != column + 1:
        if key == 0:
            return 0
        place = (place + 1) & mask
        key = load_relaxed(&buckets[place].key)
    return load_relaxed(&buckets[place].slot)


cdef inline void write_bucket(Index* index, int64_t column, int64_t slot) noexcept nogil:
    """Only one thread writes. A reader who sees the key but no slot yet gets slot 0."""
    cdef uint64_t place = home_bucket(column, index.shift)
    while index.buckets[place].key != 0:
        place = (place + 1) & index.mask
    store_relaxed(&index.buckets[place].key, column + 1)
    store_relaxed(&index.buckets[place].slot, slot)


cdef inline int64_t add_column(Index* index, int64_t column) noexcept nogil:
    """Give an absent column the next slot, and return that or NO_ROOM."""
    cdef int64_t slot = index.n_used[0]
    if slot == index.n_slots:
        return NO_ROOM
    store_relaxed(index.n_used, slot + 1)
    write_bucket(index, column, slot)
    return slot


cdef inline int64_t slot_of(const Index* index, int64_t column) noexcept nogil:
    if index.buckets != NULL:
        return find_slot(index.buckets, index.mask, index.shift, column)
    return count_slot(index.words, column) if index.exists else column
