"""A chunk of an Arrow column into a block, from its buffers and without the GIL.

Each of these raises a ValueError for a type that it has no quick way to read, or a value that it
does not take. The chunk is then read as Python objects, so exactly as a dict's values.
"""

from collections.abc import Callable

import numpy as np

from .._core import hash as core
from .arrays import (
    TEXT,
    Array,
    arrow,
    buffer,
    decode,
    is_any,
    is_list,
    list_parts,
    string_buffers,
    time_text,
    to_objects,
    view_buffers,
)
from .zones import offsets_at

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class _NoQuickWay(ValueError):
    """This type of Arrow is not read from its buffers into this kind of field."""


def read_categories(chunk: Array, block: core.Block, field: int, row: int) -> None:
    if chunk.type.num_fields and is_list((chunk := decode(chunk)).type):
        starts, stops, chunk = list_parts(chunk)
        weights = None
        if _has_pairs(chunk):
            chunk, weights = chunk.flatten()
            weights = _floats(weights)
        codes = np.empty(len(chunk), np.uint32)
        if len(chunk):
            _hash(chunk, codes, block, field)
        core.read_lists(block, field, row, starts, stops, codes, weights)
    else:
        _hash(chunk, block.codes(field)[row : row + len(chunk)], block, field)
    if "binary" in str(chunk.type):
        for value in filter(core.may_be_uuid, to_objects(chunk[:100])):
            block.note(field, value)


def read_text(chunk: Array, block: core.Block, field: int, row: int) -> None:
    """Read an array of text into a field of any kind."""
    if str((chunk := decode(chunk)).type) not in TEXT:
        raise _NoQuickWay
    core.read_strings(block, field, row, *string_buffers(chunk))


def read_numbers(chunk: Array, block: core.Block, field: int, row: int) -> None:
    if is_any((chunk := decode(chunk)).type, "decimal"):
        # Arrow rounds a decimal only nearly right, and the core rounds its text correctly.
        chunk = chunk.cast(arrow().large_string())
    if str(chunk.type) in TEXT:
        read_text(chunk, block, field, row)
    else:
        core.read_numbers(block, field, row, _floats(chunk))


def read_smooth(chunk: Array, block: core.Block, field: int, row: int, has_comma: bool) -> None:
    if is_any((chunk := decode(chunk)).type, "duration"):
        core.read_numbers(block, field, row, _ticks(chunk, 10**6) / 1e6)
        return
    if has_comma and is_any(chunk.type, "decimal"):  # whose text has a point
        raise _NoQuickWay
    read_numbers(chunk, block, field, row)
    if str(chunk.type) in ("int64", "uint64"):
        low, high = block.bounds(field)
        if max(-low, high) >= 2**53:
            # As a float, a long id has lost the digits that pick its bucket.
            rows, codes = slice(row, row + len(chunk)), np.empty(len(chunk), np.uint32)
            _hash_integers(chunk, codes)
            numbers = block.numbers(field)[rows]
            np.copyto(
                block.bucket_codes(field)[rows],
                codes,
                where=numbers.clip(low, high) == numbers,
            )


def read_times(
    chunk: Array, block: core.Block, field: int, row: int, zone: str | None, ticks_a_second: int
) -> None:
    """Read times, on the clock of `zone` or, without one, on their own."""
    if is_any((chunk := decode(chunk)).type, "date"):
        chunk = chunk.cast(arrow().timestamp("ms"))
    if is_any(chunk.type, "timestamp"):
        seconds = _ticks(chunk, 1)
        if chunk.type.tz:
            seconds += offsets_at(zone or chunk.type.tz, seconds)
    elif ticks_a_second and is_any(chunk.type, "integer", "floating"):
        seconds = np.floor(_floats(chunk) / ticks_a_second)
    else:
        read_text(chunk, block, field, row)
        return
    core.read_numbers(block, field, row, seconds)


def read_vectors(
    chunk: Array, block: core.Block, field: int, row: int, check_length: Callable[[int], None]
) -> None:
    if not is_list((chunk := decode(chunk)).type):
        raise _NoQuickWay
    starts, stops, items = list_parts(chunk)
    check_length(int((stops - starts).max()))
    core.read_vectors(block, field, row, starts, stops, _floats(items))


def _has_pairs(items: Array) -> bool:
    """Whether these are the items of maps."""
    return is_any(items.type, "struct") and [part.name for part in items.type] == ["key", "value"]


def _hash(chunk: Array, codes: np.ndarray, block: core.Block, field: int) -> None:
    """Write the code of each category into `codes`."""
    pa = arrow()
    if (name := str(chunk.type)) in TEXT:
        if TEXT[name]:
            core.hash_strings(*string_buffers(chunk), codes, block, field)
        else:
            core.hash_views(*view_buffers(chunk), codes, block, field)
    elif pa.types.is_integer(chunk.type):
        _hash_integers(chunk, codes)
    elif pa.types.is_floating(chunk.type):
        precision = np.finfo(f"f{chunk.type.bit_width // 8}").nmant + 1
        core.hash_floats(_floats(chunk), precision, codes)
    elif _has_small_text_dictionary(chunk):
        n_entries = len(chunk.dictionary)
        entries = np.zeros(n_entries + 1, np.uint32)  # the last is for nulls
        if n_entries:
            _hash(chunk.dictionary, entries[:n_entries], block, field)
        indices = chunk.indices.cast(pa.int64()).fill_null(n_entries)
        # They were checked with the column; NumPy's own check would cost a copy.
        entries.take(indices.to_numpy(), out=codes, mode="clip")
    elif (plain := decode(chunk)) is not chunk:
        _hash(plain, codes, block, field)
    else:
        _hash(_category_text(chunk), codes, block, field)


def _hash_integers(chunk: Array, codes: np.ndarray) -> None:
    if chunk.type.bit_width < 32:
        chunk = chunk.cast(arrow().int32())
    bitmap, values = chunk.buffers()
    numbers = buffer(values, str(chunk.type), chunk.offset + len(chunk))
    core.hash_integers(numbers, buffer(bitmap, np.uint8), chunk.offset, codes)


def _has_small_text_dictionary(chunk: Array) -> bool:
    # Only text, for which no entry can be refused: an entry that no row uses must do no harm.
    return (
        arrow().types.is_dictionary(chunk.type)
        and str(chunk.type.value_type) in TEXT
        and len(chunk.dictionary) <= 4 * len(chunk)  # decoding a row costs about four hashes
    )


def _category_text(chunk: Array) -> Array:
    pa = arrow()
    if is_any(chunk.type, "timestamp", "date", "time"):
        return time_text(chunk)
    if is_any(chunk.type, "decimal"):
        return chunk.cast(pa.decimal256(76, 0)).cast(pa.large_string())  # fails on a fraction
    if is_any(chunk.type, "boolean", "null"):
        return chunk.cast(pa.large_string())
    if is_any(chunk.type, "fixed_size_binary"):
        return chunk.cast(pa.large_binary())
    raise _NoQuickWay


def _floats(chunk: Array) -> np.ndarray:
    """Convert to float64, with NaN for missing values."""
    if not is_any(chunk.type, "float64"):
        if not is_any(chunk.type, "floating", "integer", "boolean", "null"):
            raise _NoQuickWay
        chunk = chunk.cast(arrow().float64(), safe=False)
    return chunk.to_numpy(zero_copy_only=False)


def _ticks(chunk: Array, a_second: int) -> np.ndarray:
    """Timestamps or durations in another unit, rounded down, with NaN where they are missing."""
    own = _TICKS_A_SECOND[chunk.type.unit]
    ticks = buffer(chunk.buffers()[1], np.int64, chunk.offset + len(chunk))[chunk.offset :]
    ticks = (ticks // max(1, own // a_second)).astype(np.float64) * max(1, a_second // own)
    if chunk.null_count:
        ticks[chunk.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return ticks
