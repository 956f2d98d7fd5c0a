# The items of lists: a code and a value each, in one buffer that grows.

from libc.math cimport isnan, sqrt
from libc.stdint cimport uint8_t, uint32_t
from libc.stdlib cimport realloc
from libc.string cimport memset

from .murmur cimport MISSING
from .numbers cimport check_finite

cdef enum:
    MOST_ITEMS = 1_000_000  # of one list
    FEW_ITEMS = 40  # below this, sorting by insertion is the faster


cdef struct Item:
    uint32_t code
    double value


cdef struct Items:
    Item* at
    Py_ssize_t size
    Py_ssize_t capacity


cdef struct ItemSpan:
    # Where one row's items are. With a size of 0, the row has a plain code instead.
    Py_ssize_t start
    Py_ssize_t size


cdef inline void* allocated(void* memory) except NULL nogil:
    if memory == NULL:
        with gil:
            raise MemoryError()
    return memory


cdef inline int reserve(Items* items, Py_ssize_t n_more) except -1 nogil:
    cdef Py_ssize_t capacity = 2 * (items.size + n_more)
    if items.size + n_more > items.capacity:
        items.at = <Item*>allocated(realloc(items.at, capacity * sizeof(Item)))
        items.capacity = capacity
    return 0


cdef inline int add_item(Items* items, uint32_t code, double value) except -1 nogil:
    """An item that is missing, or whose value is, is left out."""
    check_finite(<float>value, value)
    if code != MISSING and not isnan(value):
        reserve(items, 1)
        items.at[items.size] = Item(code, value)
        items.size += 1
    return 0


cdef inline int sort_items(Items* items, Py_ssize_t start) except -1 nogil:
    """Sort those from `start` on by their codes, which puts them in the order of their buckets."""
    cdef Py_ssize_t size = items.size - start
    if size < FEW_ITEMS:
        insertion_sort(items.at + start, size)
    else:
        reserve(items, size)
        radix_sort(items.at + start, items.at + items.size, size)
    return 0


cdef inline void insertion_sort(Item* items, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, place
    cdef Item item
    for i in range(1, size):
        item, place = items[i], i
        while place and items[place - 1].code > item.code:
            items[place] = items[place - 1]
            place -= 1
        items[place] = item


cdef inline void radix_sort(Item* items, Item* spare, Py_ssize_t size) noexcept nogil:
    """One stable pass for each byte of the codes; the fourth ends in `items` again."""
    cdef Py_ssize_t[4][256] places
    cdef Py_ssize_t[4] totals = [0, 0, 0, 0]
    cdef Py_ssize_t i, count
    cdef int byte
    cdef uint8_t digit
    memset(places, 0, sizeof(places))
    for i in range(size):
        for byte in range(4):
            places[byte][<uint8_t>(items[i].code >> 8 * byte)] += 1
    for i in range(256):
        for byte in range(4):
            count, places[byte][i] = places[byte][i], totals[byte]
            totals[byte] += count
    for byte in range(4):
        for i in range(size):
            digit = <uint8_t>(items[i].code >> 8 * byte)
            spare[places[byte][digit]] = items[i]
            places[byte][digit] += 1
        items, spare = spare, items


cdef inline int merge_items(Items* items, Py_ssize_t start, bint weighted) except -1 nogil:
    """Leave one item for each code: with the sum of its weights, or else with unit length."""
    cdef Py_ssize_t i, last = start
    sort_items(items, start)
    for i in range(start + 1, items.size):
        if weighted and items.at[i].code == items.at[last].code:
            items.at[last].value += items.at[i].value
        else:
            last += items.at[i].code != items.at[last].code
            items.at[last] = items.at[i]
    items.size = last + 1
    cdef double share = 1 / sqrt(<double>(items.size - start))
    if not weighted:
        for i in range(start, items.size):
            items.at[i].value = share
    return 0
