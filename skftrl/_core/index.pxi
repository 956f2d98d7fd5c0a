# The index of sparse storage: a hash map from a column to the slot of its cell.
#
# It uses open addressing with linear probing. Slots are handed out in order of first appearance,
# so frequent features share cache lines. Slot 0 is never handed out: its cell stays zero, and
# stands for every absent feature. An index never grows; Python replaces it by a larger one.

cdef struct Bucket:
    int64_t key  # the column plus 1, or 0 while the bucket is empty
    int64_t slot

cdef struct Index:
    Bucket* buckets  # NULL for dense storage, where a feature's slot is its column
    uint64_t mask
    int shift
    int64_t* n_used  # slots
    int64_t n_slots
    # Threads take slots a run at a time, so that no two write to one cache line.
    int64_t next_slot, run_end, run_length

cdef enum:
    NO_ROOM = -1


cdef int open_index(Index* index, source) except -1:
    """Point at a `skftrl._model.storage.Index`."""
    cdef cnp.ndarray buckets = source.buckets
    cdef uint64_t n_buckets = cnp.PyArray_DIM(buckets, 0)
    index.buckets = <Bucket*>address(buckets, cnp.NPY_INT64, 2 * n_buckets)
    index.mask, index.shift = n_buckets - 1, source.shift
    index.n_used = <int64_t*>address(source.n_used, cnp.NPY_INT64, 1)
    index.n_slots = source.n_slots
    index.next_slot = index.run_end = 0
    index.run_length = 1
    return 0


cdef inline uint64_t home_bucket(int64_t column, int shift) noexcept nogil:
    """Multiplicative hashing, of both halves so that ids which differ in either one spread out."""
    return (<uint64_t>(column ^ (column >> 32)) * 0x9E3779B97F4A7C15ULL) >> shift


cdef inline void prefetch_buckets(
    const Index* index, const int64_t* columns, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    cdef const Bucket* buckets = index.buckets
    cdef int shift = index.shift
    if buckets != NULL:
        for i in range(size):
            prefetch(&buckets[home_bucket(columns[i], shift)])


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
    """Threads may add different columns at once. A reader who sees no slot yet gets slot 0."""
    cdef uint64_t place = home_bucket(column, index.shift)
    while True:
        if load_relaxed(&index.buckets[place].key) == 0:
            if index.run_length == 1:  # no other thread writes
                store_relaxed(&index.buckets[place].key, column + 1)
                break
            if replace_if(&index.buckets[place].key, 0, column + 1):
                break
        place = (place + 1) & index.mask
    store_relaxed(&index.buckets[place].slot, slot)


cdef int64_t add_column(Index* index, int64_t column) noexcept nogil:
    """Give an absent column the next slot, and return that or NO_ROOM."""
    cdef int64_t n_used, first
    while index.next_slot == index.run_end:
        first = n_used = load_relaxed(index.n_used)
        if index.run_length > 1:
            first = round_up(n_used, index.run_length)
        if first + index.run_length > index.n_slots:
            return NO_ROOM
        if index.run_length == 1:
            store_relaxed(index.n_used, first + 1)
        elif not replace_if(index.n_used, n_used, first + index.run_length):
            continue
        index.next_slot, index.run_end = first, first + index.run_length
    write_bucket(index, column, index.next_slot)
    index.next_slot += 1
    return index.next_slot - 1


def look_up(source, const int64_t[::1] columns, bint add):
    """The slot of each column: 0 if it is absent, unless it is to be added."""
    cdef Index index
    open_index(&index, source)
    cdef Py_ssize_t i, size = len(columns)
    result = np.empty(size, np.int64)
    cdef int64_t[::1] slots = result
    with nogil:
        for i in range(size):
            if i + 16 < size:
                prefetch_buckets(&index, &columns[i + 16], 1)
            slots[i] = find_slot(index.buckets, index.mask, index.shift, columns[i])
            if add and slots[i] == 0:
                slots[i] = add_column(&index, columns[i])
                if slots[i] == NO_ROOM:
                    raise ValueError("The index has no room for these columns.")
    return result


def rehash(source, target):
    """Fill an empty index with the contents of one that is no larger."""
    cdef Index old, new
    open_index(&old, source)
    open_index(&new, target)
    if new.n_slots < old.n_slots:
        raise ValueError("The new index is too small.")
    cdef uint64_t place
    with nogil:
        for place in range(old.mask + 1):
            if old.buckets[place].key != 0:
                write_bucket(&new, old.buckets[place].key - 1, old.buckets[place].slot)
    new.n_used[0] = old.n_used[0]


def columns_by_slot(source):
    """The column that has each slot, or -1."""
    cdef Index index
    open_index(&index, source)
    cdef int64_t slot, n_used = index.n_used[0]
    result = np.full(n_used, -1, np.int64)
    cdef int64_t[::1] columns = result
    cdef uint64_t place
    with nogil:
        for place in range(index.mask + 1):
            slot = load_relaxed(&index.buckets[place].slot)
            if 0 < slot < n_used:  # a training thread may have added more since
                columns[slot] = load_relaxed(&index.buckets[place].key) - 1
    return result
