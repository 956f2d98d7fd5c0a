# Text to lower-case words. The rules are spelled out, because those of Python and of Arrow change
# with each version of Unicode.

cdef enum:
    SEPARATOR = 0
    N_CASED = 0x2000  # the code points below this are looked up in `LOWER_CASE`
    SIGMA = 0x3C3
    FINAL_SIGMA = 0x3C2

# Unicode 14's simple lower case of Latin, Greek and Cyrillic, in hexadecimal. "41-5A>61" maps the
# run from 41 to 5A onto the one from 61; with a colon, only every second code point is mapped.
cdef str CAPITALS = """
    41-5A>61 C0-D6>E0 D8-DE>F8 100:12E>101 130>69 132:136>133 139:147>13A 14A:176>14B 178>FF
    179:17D>17A 181>253 182:184>183 186>254 187>188 189-18A>256 18B>18C 18E>1DD 18F>259 190>25B
    191>192 193>260 194>263 196>269 197>268 198>199 19C>26F 19D>272 19F>275 1A0:1A4>1A1 1A6>280
    1A7>1A8 1A9>283 1AC>1AD 1AE>288 1AF>1B0 1B1-1B2>28A 1B3:1B5>1B4 1B7>292 1B8>1B9 1BC>1BD 1C4>1C6
    1C5>1C6 1C7>1C9 1C8>1C9 1CA>1CC 1CB:1DB>1CC 1DE:1EE>1DF 1F1>1F3 1F2:1F4>1F3 1F6>195 1F7>1BF
    1F8:21E>1F9 220>19E 222:232>223 23A>2C65 23B>23C 23D>19A 23E>2C66 241>242 243>180 244>289
    245>28C 246:24E>247 370:372>371 376>377 37F>3F3 386>3AC 388-38A>3AD 38C>3CC 38E-38F>3CD
    391-3A1>3B1 3A3-3AB>3C3 3CF>3D7 3D8:3EE>3D9 3F4>3B8 3F7>3F8 3F9>3F2 3FA>3FB 3FD-3FF>37B
    400-40F>450 410-42F>430 460:480>461 48A:4BE>48B 4C0>4CF 4C1:4CD>4C2 4D0:52E>4D1 1E00:1E94>1E01
    1E9E>DF 1EA0:1EFE>1EA1 1F08-1F0F>1F00 1F18-1F1D>1F10 1F28-1F2F>1F20 1F38-1F3F>1F30
    1F48-1F4D>1F40 1F59:1F5F>1F51 1F68-1F6F>1F60 1F88-1F8F>1F80 1F98-1F9F>1F90 1FA8-1FAF>1FA0
    1FB8-1FB9>1FB0 1FBA-1FBB>1F70 1FBC>1FB3 1FC8-1FCB>1F72 1FCC>1FC3 1FD8-1FD9>1FD0 1FDA-1FDB>1F76
    1FE8-1FE9>1FE0 1FEA-1FEB>1F7A 1FEC>1FE5 1FF8-1FF9>1F78 1FFA-1FFB>1F7C 1FFC>1FF3
"""
# Controls, spaces, punctuation and signs below N_CASED.
cdef tuple SEPARATORS = (
    (0x0, 0x2F), (0x3A, 0x40), (0x5B, 0x60), (0x7B, 0xA9), (0xAB, 0xB4), (0xB6, 0xB9),
    (0xBB, 0xBF), (0xD7, 0xD7), (0xF7, 0xF7), (0x37E, 0x37E), (0x387, 0x387), (0x589, 0x589),
    (0x60C, 0x60C), (0x61B, 0x61F), (0x6D4, 0x6D4), (0x964, 0x965),
)


def _lower_case():
    table = np.arange(N_CASED, dtype=np.uint16)
    for first, sign, last, lower in re.findall(r"(\w+)([-:]?)(\w*)>(\w+)", CAPITALS):
        run = np.arange(int(first, 16), int(last or first, 16) + 1, 2 if sign == ":" else 1)
        table[run] = run - run[0] + int(lower, 16)
    for first, last in SEPARATORS:
        table[first:last + 1] = SEPARATOR
    return table.tolist()


cdef uint16_t[N_CASED] LOWER_CASE
LOWER_CASE[:] = _lower_case()


cdef inline bint stands_alone(uint32_t point) noexcept nogil:
    """Emoji, kana and ideographs are written without spaces, so each counts as a word."""
    return 0x2600 <= point <= 0x27BF or 0x3040 <= point <= 0x9FFF or 0x1F000 <= point <= 0x3FFFF


cdef inline uint32_t letter_of(uint32_t point) noexcept nogil:
    """What a code point becomes in a word, or SEPARATOR."""
    if point < N_CASED:
        return LOWER_CASE[point]
    if stands_alone(point):
        return point
    if (
        point <= 0x2BFF or 0x2E00 <= point <= 0x303F or 0xFE00 <= point <= 0xFE6F
        or 0xFEFF <= point <= 0xFF0F or 0xFF1A <= point <= 0xFF20 or 0xFFF0 <= point <= 0xFFFF
    ):
        return SEPARATOR
    return point


cdef inline uint32_t read_wide_letter(Cursor* cursor) noexcept nogil:
    """Decode a character of several bytes. A byte that starts none separates words."""
    cdef uint8_t lead = cursor.at[0]
    cdef int i, size = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    cdef uint32_t point = lead & (0x7F >> size)
    cursor.at += 1
    if not 0xC2 <= lead <= 0xF4 or cursor.end - cursor.at < size - 1:
        return SEPARATOR
    for i in range(size - 1):
        if cursor.at[i] >> 6 != 2:
            return SEPARATOR
        point = point << 6 | cursor.at[i] & 0x3F
    cursor.at += size - 1
    return letter_of(point)


cdef inline Py_ssize_t encode_letter(uint32_t point, uint8_t* out) noexcept nogil:
    """Write UTF-8, and return the number of bytes."""
    cdef int i, size = 1 + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    for i in range(size - 1, 0, -1):
        out[i] = 0x80 | point & 0x3F
        point >>= 6
    out[0] = <uint8_t>(point if size == 1 else 0xF00 >> size | point)
    return size


cdef inline Py_ssize_t word_room(Py_ssize_t text_size) noexcept nogil:
    """A few letters take three bytes in lower case and two as capitals."""
    return 2 * text_size + 8


cdef inline Py_ssize_t next_word(Cursor* cursor, uint8_t* word) noexcept nogil:
    """Write the next word into `word`, and return its size: 0 at the end of the text."""
    cdef Py_ssize_t size = 0
    cdef const uint8_t* before
    cdef uint32_t letter, last = 0
    while cursor.at < cursor.end:
        if cursor.at[0] < 0x80:
            letter = LOWER_CASE[cursor.at[0]]
            cursor.at += 1
            if letter != SEPARATOR:
                word[size] = <uint8_t>letter
                size, last = size + 1, letter
                continue
        else:
            before = cursor.at
            letter = read_wide_letter(cursor)
            if stands_alone(letter):
                if size == 0:
                    return encode_letter(letter, word)
                cursor.at = before
            elif letter != SEPARATOR:
                size, last = size + encode_letter(letter, word + size), letter
                continue
        if size:
            break
    if last == SIGMA and size > 2:
        encode_letter(FINAL_SIGMA, word + size - 2)
    return size


def words_of(value):
    """The words of a value in a text field, as bytes."""
    cdef bytes text = spell_anything(value)
    cdef const uint8_t* start = text
    cdef Cursor cursor = Cursor(start, start + len(text), False)
    cdef bytearray room = bytearray(word_room(len(text)))
    cdef uint8_t* word = room
    words = []
    while size := next_word(&cursor, word):
        words.append(word[:size])
    return words
