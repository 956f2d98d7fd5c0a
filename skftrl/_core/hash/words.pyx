"""Text to lower-case words, and to its composed form.

The rules for words are spelled out, because those of Python and of Arrow change with each version
of Unicode.
"""

import re
from unicodedata import normalize

from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.stdlib cimport free, realloc
from libc.string cimport memset

from .cursor cimport Cursor, trimmed
from .items cimport Item, Items, allocated, reserve
from .keys cimport KeyRules, hash_text
from .murmur cimport MISSING, murmur_padded

cdef enum:
    SEPARATOR = 0
    N_CASED = 0x2000  # the code points below this are looked up in `LOWER_CASE`
    SIGMA = 0x3C3
    FINAL_SIGMA = 0x3C2
    INVALID = 0xFFFD  # what a byte that starts no character is read as
    N_RECENT_TERMS = 1024

MOST_NGRAMS = LONGEST_NGRAM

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


cdef uint16_t[N_CASED] LOWER_CASE


cdef fill_lower_case():
    cdef int point, shift
    for point in range(N_CASED):
        LOWER_CASE[point] = point
    for first, sign, last, lower in re.findall(r"(\w+)([-:]?)(\w*)>(\w+)", CAPITALS):
        shift = int(lower, 16) - int(first, 16)
        for point in range(int(first, 16), int(last or first, 16) + 1, 2 if sign == ":" else 1):
            LOWER_CASE[point] = point + shift
    for first, last in SEPARATORS:
        for point in range(first, last + 1):
            LOWER_CASE[point] = SEPARATOR


fill_lower_case()


cdef inline bint is_unspaced(uint32_t point) noexcept nogil:
    """Thai, Lao, Burmese, Khmer, kana and ideographs are written without spaces."""
    return (
        0xE00 <= point <= 0xEFF or 0x1000 <= point <= 0x109F or 0x1780 <= point <= 0x17FF
        or 0x3040 <= point <= 0x9FFF or 0x20000 <= point <= 0x3FFFF
    )


cdef inline bint stands_alone(uint32_t point) noexcept nogil:
    """Each emoji, kana and ideograph counts as a word."""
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


cdef inline uint32_t read_wide_point(Cursor* cursor) noexcept nogil:
    """Decode a character of several bytes."""
    cdef uint8_t lead = cursor.at[0]
    cdef int i, size = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    cdef uint32_t point = lead & (0x7F >> size)
    cursor.at += 1
    if not 0xC2 <= lead <= 0xF4 or cursor.end - cursor.at < size - 1:
        return INVALID
    for i in range(size - 1):
        if cursor.at[i] >> 6 != 2:
            return INVALID
        point = point << 6 | cursor.at[i] & 0x3F
    cursor.at += size - 1
    return point


cdef inline Py_ssize_t encode_letter(uint32_t point, uint8_t* out) noexcept nogil:
    """Write UTF-8, and return the number of bytes."""
    cdef int i, size = 1 + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    for i in range(size - 1, 0, -1):
        out[i] = 0x80 | point & 0x3F
        point >>= 6
    out[0] = <uint8_t>(point if size == 1 else 0xF00 >> size | point)
    return size


cdef inline Py_ssize_t next_word(
    Cursor* cursor, uint8_t* word, bint pairs, const uint8_t** unspaced
) noexcept nogil:
    """Write the next word into `word`, and return its size: 0 at the end of the text.

    With `pairs`, if it is a character of a script without spaces, `unspaced` is set to its start.
    """
    cdef Py_ssize_t size = 0
    cdef const uint8_t* before
    cdef uint32_t letter, last = 0
    unspaced[0] = NULL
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
            letter = letter_of(read_wide_point(cursor))
            if stands_alone(letter) or pairs and is_unspaced(letter):
                if size == 0:
                    if pairs and is_unspaced(letter):
                        unspaced[0] = before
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


cdef int add_terms(
    Items* items, Scratch* scratch, Cursor cursor, int ngrams, bint pairs, list terms
) except -1 nogil:
    """Add the code of each word and each run of words. `terms`, unless None, gets their text."""
    # The words are written one after the other with a space between, so a run is one piece of text.
    cdef uint8_t* starts[LONGEST_NGRAM]
    cdef uint32_t[N_RECENT_TERMS] recent  # most repeats are dropped here, and need no sorting
    cdef const uint8_t* unspaced
    cdef const uint8_t* last_unspaced_end = NULL
    cdef uint8_t* start
    cdef size_t back, longest, n_words = 0
    cdef uint32_t code
    cdef Py_ssize_t size = 2 * (cursor.end - cursor.at) + 16  # lower case may be longer
    if size > scratch.size:
        scratch.at = <uint8_t*>allocated(realloc(scratch.at, size))
        scratch.size = size
    cdef uint8_t* end = scratch.at
    memset(recent, 0, sizeof(recent))
    while True:
        size = next_word(&cursor, end, pairs, &unspaced)
        if size == 0:
            return 0
        starts[n_words % LONGEST_NGRAM], end, n_words = end, end + size, n_words + 1
        longest = max(ngrams, 1 + (unspaced != NULL and unspaced == last_unspaced_end))
        reserve(items, longest)
        for back in range(1, min(longest, n_words) + 1):
            start = starts[(n_words - back) % LONGEST_NGRAM]
            code = murmur_padded(start, end - start)
            items.at[items.size] = Item(code, 1)
            items.size += (recent[code % N_RECENT_TERMS] != code) & (code != MISSING)
            recent[code % N_RECENT_TERMS] = code
            if terms is not None:
                with gil:
                    terms.append(start[:end - start])
        last_unspaced_end = NULL
        if unspaced != NULL:
            last_unspaced_end = cursor.at
        end[0] = c" "
        end += 1


cdef bint is_composed(Cursor cursor) noexcept nogil:
    """Whether text is surely in NFC, with no no-break space. Other text is left to Python."""
    cdef uint8_t all_bits = 0
    cdef uint32_t point
    cdef Py_ssize_t i
    for i in range(cursor.end - cursor.at):
        all_bits |= cursor.at[i]
    while all_bits >= 0x80 and cursor.at < cursor.end:
        if cursor.at[0] < 0x80:
            cursor.at += 1
            continue
        point = read_wide_point(&cursor)
        if not (
            0xA0 < point < 0x300 or 0x388 <= point <= 0x482 or 0x5D0 <= point <= 0x5EA
            or 0x620 <= point <= 0x64A or 0x1E00 <= point <= 0x1EFF or 0x2010 <= point <= 0x2027
            or 0x3001 <= point <= 0x3029 or 0x3041 <= point <= 0x3096 or 0x30A0 <= point <= 0xA66E
            or 0xAC00 <= point <= 0xD7A3 or 0xFF00 <= point <= 0xFFEF or 0x1F000 <= point <= 0x1FAFF
        ):
            return False
    return True


cpdef bytes normalized(bytes text):
    """In NFC, with plain spaces, and without the spaces around it."""
    composed = normalize("NFC", text.decode(errors="surrogateescape")).replace("\xa0", " ")
    return composed.strip(" \t\n\v\f\r\u3000").encode(errors="surrogateescape")


cdef int hash_category(
    const uint8_t* text, Py_ssize_t size, KeyRules* rules, uint32_t* code
) except -1 nogil:
    """The code of a category's text, which is first normalised if the field does that."""
    cdef Cursor cursor = Cursor(text, text + size, False)
    if rules.normalizes:
        cursor = trimmed(text, size)
        if not is_composed(cursor):
            return hash_composed(text, size, rules, code)
    code[0] = hash_text(cursor.at, cursor.end - cursor.at, rules)
    return 0


cdef int hash_composed(
    const uint8_t* text, Py_ssize_t size, KeyRules* rules, uint32_t* code
) except -1 with gil:
    # On its own, because a function that holds a Python object takes the GIL in every call.
    cdef bytes composed = normalized(text[:size])
    code[0] = hash_text(composed, len(composed), rules)
    return 0


def terms_of(bytes text, int ngrams, bint pairs):
    """The words and the runs of words that `add_terms` hashes."""
    cdef Items items = Items(NULL, 0, 0)
    cdef Scratch scratch = Scratch(NULL, 0)
    terms = []
    try:
        add_terms(&items, &scratch, trimmed(text, len(text)), ngrams, pairs, terms)
    finally:
        free(items.at)
        free(scratch.at)
    return terms
