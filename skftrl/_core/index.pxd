# The index, which gives each column the slot of its cell. It is one of four kinds:
#
# DENSE       The slot is the column.
# SLOT_ARRAY  An array holds the slot of every column, for widths such as a hasher's.
# HASH_MAP    Open addressing with linear probing, for any width.
# BITMAP      For a compact model that has many features for its width, and never gains one. Slots
#             are in the order of the columns, and are found by counting bits.
#
# An array or a map hands out slots in order of first appearance, so frequent features share cache
# lines. Unless the index is dense, the cell of slot 0 stays zero, and stands for every absent
# feature. An index never grows; Python replaces it by a larger one. One thread adds to it, while
# others may read it.

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from .atomics cimport load_relaxed, store_relaxed
from .codes cimport BITMAP, DENSE, HASH_MAP, SLOT_ARRAY
from .memory cimport address, longs, prefetch


cdef struct Word:
    uint32_t bits  # which of 32 columns have a slot
    uint32_t first_slot

cdef struct Bucket:
    int64_t key  # the column plus 1, or 0 while the bucket is empty
    int64_t slot

cdef struct Index:
    int kind
    void* array  # of slots, buckets or words
    Py_ssize_t n_bytes
    uint64_t mask  # of a hash map: the number of its buckets, less one
    int shift  # likewise: from a hash to a bucket
    int64_t* n_used  # slots
    int64_t n_slots

cdef enum:
    NO_ROOM = -1


cdef inline int open_index(Index* index, source) except -1:
    """Point at a `skftrl._model.index.Index`."""
    index.kind, index.n_slots, index.n_bytes, array, n_used = <tuple>source.for_core
    if index.kind == DENSE:
        return 0
    index.array = address(array, cnp.NPY_UINT8, index.n_bytes)
    index.n_used = longs(n_used, 1)
    index.mask, index.shift = index.n_bytes // sizeof(Bucket) - 1, 64
    while index.kind == HASH_MAP and index.mask >> (64 - index.shift):
        index.shift -= 1
    return 0


cdef inline uint64_t home_bucket(int64_t column, int shift) noexcept nogil:
    """One multiplication would crowd the ids of some strides together, so there are two."""
    cdef uint64_t mixed = <uint64_t>(column ^ (column >> 32)) * 0x9E3779B97F4A7C15ULL
    return ((mixed ^ (mixed >> 32)) * 0xBF58476D1CE4E5B9ULL) >> shift


cdef inline size_t first_byte(const Index* index, int kind, int64_t column) noexcept nogil:
    """Where in the index's array the search for a column begins."""
    if kind == SLOT_ARRAY:
        return <size_t>column * sizeof(int32_t)
    if kind == HASH_MAP:
        return home_bucket(column, index.shift) * sizeof(Bucket)
    return (<size_t>column >> 5) * sizeof(Word)


cdef inline void prefetch_index(
    const Index* index, const int64_t* columns, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    if index.kind != DENSE:
        for i in range(size):
            prefetch(<const char*>index.array + first_byte(index, index.kind, columns[i]))


cdef inline uint32_t count_bits(uint32_t bits) noexcept nogil:
    """Compilers know this idiom, and use one instruction where there is one."""
    bits -= (bits >> 1) & 0x55555555U
    bits = (bits & 0x33333333U) + ((bits >> 2) & 0x33333333U)
    return <uint32_t>(((bits + (bits >> 4)) & 0x0F0F0F0FU) * 0x01010101U) >> 24


cdef inline int64_t count_slot(const Word* words, int64_t column) noexcept nogil:
    cdef Word word = words[column >> 5]
    cdef uint32_t up_to_here = word.bits << (31 - (column & 31))
    return <uint32_t>(word.first_slot + count_bits(up_to_here) - 1) & -(up_to_here >> 31)


cdef inline int64_t probe(const Index* index, int64_t column) noexcept nogil:
    cdef const Bucket* buckets = <const Bucket*>index.array
    cdef uint64_t position = home_bucket(column, index.shift)
    cdef int64_t key = load_relaxed(&buckets[position].key)
    while key != column + 1:
        if key == 0:
            return 0
        position = (position + 1) & index.mask
        key = load_relaxed(&buckets[position].key)
    return load_relaxed(&buckets[position].slot)


cdef inline int64_t slot_in(const Index* index, int kind, int64_t column) noexcept nogil:
    """`kind` is that of the index. A loop gives it as a constant."""
    if kind == SLOT_ARRAY:
        return (<const int32_t*>index.array)[column]
    if kind == HASH_MAP:
        return probe(index, column)
    return count_slot(<const Word*>index.array, column) if kind == BITMAP else column


cdef inline int64_t slot_of(const Index* index, int64_t column) noexcept nogil:
    return slot_in(index, index.kind, column)


cdef inline void write_slot(Index* index, int64_t column, int64_t slot) noexcept nogil:
    """Of an absent column. A reader who sees its key but no slot yet gets slot 0."""
    if index.kind == SLOT_ARRAY:
        (<int32_t*>index.array)[column] = <int32_t>slot
        return
    cdef Bucket* buckets = <Bucket*>index.array
    cdef uint64_t position = home_bucket(column, index.shift)
    while buckets[position].key != 0:
        position = (position + 1) & index.mask
    store_relaxed(&buckets[position].key, column + 1)
    store_relaxed(&buckets[position].slot, slot)


cdef inline int64_t add_column(Index* index, int64_t column) noexcept nogil:
    """Give an absent column the next slot, and return that or NO_ROOM."""
    cdef int64_t slot = index.n_used[0]
    if slot == index.n_slots:
        return NO_ROOM
    store_relaxed(index.n_used, slot + 1)
    write_slot(index, column, slot)
    return slot
