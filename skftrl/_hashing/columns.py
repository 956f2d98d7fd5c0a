"""One column into a block. A column is a chunked Arrow array, or a NumPy array of objects.

The common types of Arrow are read from their buffers, without the GIL. Any other, and any chunk
with a value that the quick way refuses, is read as Python objects, so exactly as a dict's values.
"""

from typing import Any

import numpy as np

from .._core import hashing as core
from .arrays import (
    TEXT,
    arrow,
    buffer,
    chunks,
    decode,
    is_any,
    is_list,
    list_parts,
    string_buffers,
    time_text,
    to_objects,
    view_buffers,
)

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class _NoQuickWay(ValueError):
    """This type of Arrow is not read from its buffers into this kind of field."""


def check_column(column: Any) -> None:
    """Refuse a malformed array before Arrow's functions, which trust it, get to see it."""
    if not isinstance(column, np.ndarray):
        # The core checks the text that it reads as it goes, which saves a pass.
        column.validate(full=str(column.type) not in TEXT)


def column_values(column: Any) -> list[Any]:
    """Python objects that are read as the values of the column are."""
    if isinstance(column, np.ndarray):
        return list(column)
    return [value for chunk, _ in chunks(column) for value in to_objects(chunk)]


def read_column(column: Any, block: core.Block, field: int, kind: str) -> None:
    """Fill one field of a block."""
    if isinstance(column, np.ndarray):
        core.read_objects(block, field, 0, column)
        return
    for chunk, row in chunks(column):
        try:
            if kind == "category":
                _read_categories(chunk, block, field, row)
            else:
                _read_other_kind(decode(chunk), block, field, row, kind)
        except core.ListTooLong:
            raise
        except ValueError:
            core.read_objects(block, field, row, to_objects(chunk))


def _read_categories(chunk: Any, block: core.Block, field: int, row: int) -> None:
    if chunk.type.num_fields and is_list((chunk := decode(chunk)).type):
        starts, stops, chunk = list_parts(chunk)
        weights = None
        if _has_pairs(chunk):
            chunk, weights = chunk.flatten()
            weights = _floats(weights)
        codes = np.empty(len(chunk), np.uint32)
        if len(chunk):
            _hash(chunk, codes)
        core.read_lists(block, field, row, starts, stops, codes, weights)
    else:
        _hash(chunk, block.codes(field)[row : row + len(chunk)])
    if "binary" in str(chunk.type):
        for value in filter(core.may_be_uuid, to_objects(chunk[:100])):
            block.note(field, value)


def _has_pairs(items: Any) -> bool:
    """Whether these are the items of maps."""
    return is_any(items.type, "struct") and [part.name for part in items.type] == ["key", "value"]


def _hash(chunk: Any, codes: np.ndarray) -> None:
    """Write the code of each category into `codes`."""
    pa = arrow()
    if (name := str(chunk.type)) in TEXT:
        if TEXT[name]:
            core.hash_strings(*string_buffers(chunk), codes)
        else:
            core.hash_views(*view_buffers(chunk), codes)
    elif pa.types.is_integer(chunk.type):
        _hash_integers(chunk, codes)
    elif pa.types.is_floating(chunk.type):
        precision = np.finfo(f"f{chunk.type.bit_width // 8}").nmant + 1
        core.hash_floats(_floats(chunk), precision, codes)
    elif _has_small_text_dictionary(chunk):
        n_entries = len(chunk.dictionary)
        entries = np.zeros(n_entries + 1, np.uint32)  # the last is for nulls
        if n_entries:
            _hash(chunk.dictionary, entries[:n_entries])
        indices = chunk.indices.cast(pa.int64()).fill_null(n_entries)
        # They were checked with the column; NumPy's own check would cost a copy.
        entries.take(indices.to_numpy(), out=codes, mode="clip")
    elif (plain := decode(chunk)) is not chunk:
        _hash(plain, codes)
    else:
        _hash(_category_text(chunk), codes)


def _hash_integers(chunk: Any, codes: np.ndarray) -> None:
    if chunk.type.bit_width < 32:
        chunk = chunk.cast(arrow().int32())
    bitmap, values = chunk.buffers()
    numbers = buffer(values, str(chunk.type), chunk.offset + len(chunk))
    core.hash_integers(numbers, buffer(bitmap, np.uint8), chunk.offset, codes)


def _has_small_text_dictionary(chunk: Any) -> bool:
    # Only text, for which no entry can be refused: an entry that no row uses must do no harm.
    return (
        arrow().types.is_dictionary(chunk.type)
        and str(chunk.type.value_type) in TEXT
        and len(chunk.dictionary) <= 4 * len(chunk)  # decoding a row costs about four hashes
    )


def _category_text(chunk: Any) -> Any:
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


def _read_other_kind(chunk: Any, block: core.Block, field: int, row: int, kind: str) -> None:
    if kind not in ("text", "time") and is_any(chunk.type, "decimal"):
        # Arrow rounds a decimal only nearly right, and the core rounds its text correctly.
        chunk = chunk.cast(arrow().large_string())
    if str(chunk.type) in TEXT:
        core.read_strings(block, field, row, *string_buffers(chunk))
    elif kind == "text":
        raise _NoQuickWay
    else:
        core.read_numbers(block, field, row, _seconds(chunk) if kind == "time" else _floats(chunk))
        if kind == "smooth" and is_any(chunk.type, "int64", "uint64"):
            # As a float, a long id has lost the digits that pick its bucket.
            _hash_integers(chunk, block.bucket_codes(field)[row : row + len(chunk)])


def _floats(chunk: Any) -> np.ndarray:
    """As float64, with NaN where they are missing."""
    if not is_any(chunk.type, "floating", "integer", "boolean", "null"):
        raise _NoQuickWay
    return chunk.cast(arrow().float64(), safe=False).to_numpy(zero_copy_only=False)


def _seconds(chunk: Any) -> np.ndarray:
    """Whole seconds since 1970, with NaN where they are missing."""
    pa = arrow()
    if is_any(chunk.type, "date"):
        chunk = chunk.cast(pa.timestamp("ms"))
    if not is_any(chunk.type, "timestamp"):
        raise _NoQuickWay
    seconds = chunk.view(pa.int64()).fill_null(0).to_numpy() // _TICKS_A_SECOND[chunk.type.unit]
    return np.where(chunk.is_valid().to_numpy(zero_copy_only=False), seconds, np.nan)
