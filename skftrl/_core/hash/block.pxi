# A block of rows that has been read: for each field and row a code, a number or a list.
# Dicts and every kind of table fill it through the same methods, so they cannot disagree.

cdef enum Kind:
    NUMERIC
    BINNED
    CATEGORY
    SMOOTH
    TEXT
    TIME
    CROSS

cdef enum:
    N_RECENT_WORDS = 1024

KINDS = ("numeric", "binned", "category", "smooth", "text", "time")


cdef struct Column:
    Kind kind
    bint inferred  # then a value that does not fit the kind, a misfit, is hashed as its text
    bint noted  # whether the block has an example of a value to warn of
    uint32_t* codes  # the bin or the hash; of a smooth or time field, what it adds to a cross
    double* numbers  # of a numeric, smooth or time field
    uint32_t* bucket_codes  # of a smooth or time field: its whole number, its date or its misfit
    Span* lists  # NULL until a row has a list


@cython.final
@cython.auto_pickle(False)
cdef class Block:
    """Every field of every row must be read into it before it is written."""

    cdef Column* columns
    cdef Py_ssize_t n_fields
    cdef readonly Py_ssize_t n_rows
    cdef cnp.ndarray memory
    cdef Items items
    cdef uint8_t* word
    cdef Py_ssize_t word_room
    cdef bint single, has_lists, has_weights
    cdef readonly dict misfits  # an example by field, or None
    cdef readonly bint has_unknown_key, lacks_watched_key  # of dicts; the second of the first one
    cdef readonly bint needs_review  # whether dicts may call for a warning or a refusal

    def __cinit__(self, RowWriter writer not None, Py_ssize_t n_rows):
        cdef Py_ssize_t i
        cdef Column* column
        # An odd number of cache lines apart, the fields of a row do not compete for the same ones.
        cdef Py_ssize_t stride = 2 * n_rows if n_rows < 16 else (n_rows + 15) // 16 * 16 | 16
        self.n_rows, self.single = n_rows, writer.single
        self.memory = empty(stride * writer.words_a_row, cnp.NPY_UINT32)
        self.columns = <Column*>allocated(malloc(writer.n_fields * sizeof(Column)))
        self.n_fields = writer.n_fields
        cdef uint32_t* free_words = <uint32_t*>cnp.PyArray_DATA(self.memory)
        for i in range(self.n_fields):
            column = &self.columns[i]
            column[0] = writer.columns[i]
            if column.kind == NUMERIC:
                column.numbers = <double*>free_words
            else:
                column.codes = free_words
                if column.kind == SMOOTH or column.kind == TIME:
                    column.bucket_codes = free_words + stride
                    column.numbers = <double*>(free_words + 2 * stride)
            free_words += stride * words_of_kind(column.kind)

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.n_fields if self.has_lists else 0):
            free(self.columns[i].lists)
        free(self.columns)
        free(self.items.at)
        free(self.word)

    def codes(self, Py_ssize_t field):
        """The codes of a field that is not numeric, to read or to fill."""
        return self.view(self.column_for(field, 0, 0).codes, 1)

    def bucket_codes(self, Py_ssize_t field):
        """The codes that pick the buckets of a smooth or time field, to read or to fill."""
        return self.view(self.column_for(field, 0, 0).bucket_codes, 1)

    def numbers(self, Py_ssize_t field):
        """The numbers of a numeric or smooth field, or the seconds of a time field."""
        return self.view(<uint32_t*>self.column_for(field, 0, 0).numbers, 2).view(np.float64)

    cdef view(self, uint32_t* start, Py_ssize_t words_a_row):
        if start == NULL:
            raise TypeError("A field of this kind has no such array.")
        cdef Py_ssize_t first = start - <uint32_t*>cnp.PyArray_DATA(self.memory)
        return self.memory[first:first + words_a_row * self.n_rows]

    cdef Column* column_for(self, Py_ssize_t field, Py_ssize_t row, Py_ssize_t n_rows) except NULL:
        if not (0 <= field < self.n_fields and 0 <= row <= row + n_rows <= self.n_rows):
            raise ValueError(MALFORMED)
        return &self.columns[field]

    def note(self, Py_ssize_t field, value):
        """Keep the first value of a field that the user is to be warned of."""
        cdef Column* column = self.column_for(field, 0, 0)
        if not column.noted:
            column.noted = True
            self.misfits = self.misfits or {}
            self.misfits[field] = value

    cdef inline int set_number(self, Column* column, Py_ssize_t row, double number) except -1 nogil:
        """For a time field, the number is the seconds since 1970. NaN is missing, in any kind."""
        if column.kind == NUMERIC:
            column.numbers[row] = stored_value(number, self.single)
        elif column.kind == BINNED:
            column.codes[row] = <uint32_t>bin_of(number)
        elif isnan(number):
            set_category(column, row, MISSING)
        elif column.kind == SMOOTH:
            if fabs(number) > SMOOTH_LIMIT:
                with gil:
                    raise ValueError(f"{number} is beyond 2**63. Scale it, or make it missing.")
            column.numbers[row] = number
            column.codes[row] = <uint32_t>bin_of(number)
            column.bucket_codes[row] = MISSING
            if fabs(number) == <double><uint64_t>fabs(number):
                column.bucket_codes[row] = hash_digits(<uint64_t>fabs(number), number < 0)
        else:
            if not FIRST_SECOND <= number <= LAST_SECOND:
                with gil:
                    raise ValueError("a time is not within the years 1 to 9999.")
            column.numbers[row] = number
            column.codes[row] = 1 + week_hour_of(number)
            column.bucket_codes[row] = hash_date(number)
        return 0

    cdef int set_text(
        self, Column* column, Py_ssize_t row, const uint8_t* text, Py_ssize_t size
    ) except -1 nogil:
        cdef Number number
        cdef Cursor cursor
        cdef double seconds
        if column.kind == CATEGORY:
            column.codes[row] = hash_text(text, size)
            return 0
        if column.kind == TEXT:
            return self.set_words(column, row, text, size)
        if column.kind == TIME:
            if parse_time(text, size, &seconds):
                return self.set_number(column, row, seconds)
        else:
            cursor = trimmed(text, size)
            if parse_number(cursor, &number) and not (column.inferred and is_id(number)):
                self.set_number(column, row, number.value)
                if column.kind == SMOOTH and number.plain and has_lost_digits(number.value):
                    column.bucket_codes[row] = hash_text(cursor.at, cursor.end - cursor.at)
                return 0
        if column.inferred:
            set_category(column, row, hash_text(text, size))
            if column.noted:
                return 0
        with gil:
            value = text[:size].decode(errors="backslashreplace")
            if column.inferred:
                self.note(column - self.columns, value)
            elif column.kind == TIME:
                refuse_time(value)
            else:
                self.set_number(column, row, number_of(value))  # Python reads more spellings
        return 0

    cdef int set_words(
        self, Column* column, Py_ssize_t row, const uint8_t* text, Py_ssize_t size
    ) except -1 nogil:
        cdef Cursor cursor = Cursor(text, text + size, False)
        cdef Py_ssize_t start = self.items.size
        cdef uint32_t code
        cdef uint32_t[N_RECENT_WORDS] recent  # most repeats are dropped here, and need no sorting
        if word_room(size) > self.word_room:
            self.word = <uint8_t*>allocated(realloc(self.word, word_room(size)))
            self.word_room = word_room(size)
        memset(recent, 0, sizeof(recent))
        while True:
            size = next_word(&cursor, self.word)
            if size == 0:
                return self.set_list(column, row, start, False)
            code = murmur_padded(self.word, size)
            reserve(&self.items, 1)
            self.items.at[self.items.size] = Item(code, 1)
            self.items.size += (recent[code % N_RECENT_WORDS] != code) & (code != MISSING)
            recent[code % N_RECENT_WORDS] = code

    cdef int set_list(
        self, Column* column, Py_ssize_t row, Py_ssize_t start, bint weighted
    ) except -1 nogil:
        """The row's list is the items from `start` on. An empty one is missing."""
        column.codes[row] = MISSING
        if self.items.size == start:
            return 0
        merge_items(&self.items, start, weighted)
        self.has_weights |= weighted
        if column.lists == NULL:
            column.lists = <Span*>allocated(calloc(self.n_rows, sizeof(Span)))
            self.has_lists = True
        column.lists[row] = Span(start, self.items.size - start)
        return 0


cdef inline Py_ssize_t words_of_kind(Kind kind) noexcept:
    """The memory that a block needs for one value, in words of 32 bits."""
    return 4 if kind == SMOOTH or kind == TIME else 2 if kind == NUMERIC else 1


cdef inline void set_category(Column* column, Py_ssize_t row, uint32_t code) noexcept nogil:
    """Also in a smooth or time field, for a value that is missing or is a misfit."""
    column.codes[row] = code
    if column.bucket_codes != NULL:
        column.numbers[row] = NAN
        column.bucket_codes[row] = code


cdef inline Py_ssize_t list_size(const Column* column, Py_ssize_t row) noexcept nogil:
    return 0 if column.lists == NULL else column.lists[row].size


cdef inline bint is_id(Number number) noexcept nogil:
    """Text such as 007 and 7e091613 reads as a number, and is none."""
    return number.zero_padded or fabs(number.value) > SMOOTH_LIMIT


cdef inline bint has_lost_digits(double number) noexcept nogil:
    """Whether a whole number may have been rounded on its way into a double."""
    return fabs(number) >= <double>(1LL << DOUBLE_PRECISION)
