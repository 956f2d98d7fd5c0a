"""One column to codes or numbers. A column is an Arrow array, or a NumPy array of objects."""

from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from .._core import hashing as core
from .._utils.optional import require

# Arrow's names for its types of text, with the type of their offsets; views have none.
_TEXT = {
    "string": np.int32,
    "binary": np.int32,
    "large_string": np.int64,
    "large_binary": np.int64,
    "string_view": None,
    "binary_view": None,
}


@cache
def arrow() -> ModuleType:
    """pyarrow, which only tables need."""
    return require("pyarrow", "frames")


def check_column(column: Any, is_category: bool) -> None:
    """Refuse a malformed array before Arrow's functions, which trust it, get to see it."""
    if not isinstance(column, np.ndarray):
        # The core checks the text that it hashes as it goes, which saves a pass.
        column.validate(full=not (is_category and str(column.type) in _TEXT))


def hash_column(column: Any, codes: np.ndarray) -> None:
    """Write the hash of each category into `codes`."""
    if isinstance(column, np.ndarray):
        core.hash_objects(column, codes)
        return
    for chunk, rows in _chunks(column):
        _hash_chunk(chunk, codes[rows])


def column_numbers(column: Any) -> np.ndarray:
    """The column as float64, with NaN where it is missing."""
    if isinstance(column, np.ndarray):
        return core.objects_to_numbers(column)
    numbers = np.empty(len(column))
    for chunk, rows in _chunks(column):
        numbers[rows] = _chunk_numbers(chunk)
    return numbers


def column_values(column: Any) -> list[Any]:
    """Python objects that hash as the categories of the column do."""
    if isinstance(column, np.ndarray):
        return list(column)
    return [value for chunk, _ in _chunks(column) for value in _simplify(chunk).to_pylist()]


def _chunks(column: Any) -> Iterator[tuple[Any, slice]]:
    start = 0
    for chunk in column.chunks:
        if size := len(chunk):
            yield chunk, slice(start, start + size)
            start += size


def _buffer(buffer: Any, dtype: Any, count: int = -1) -> np.ndarray:
    return np.frombuffer(b"" if buffer is None else buffer, dtype, count)


def _hash_chunk(chunk: Any, codes: np.ndarray) -> None:
    pa = arrow()
    if _has_small_text_dictionary(chunk):
        n_entries = len(chunk.dictionary)
        entries = np.zeros(n_entries + 1, np.uint32)  # the last is for nulls
        if n_entries:
            _hash_chunk(chunk.dictionary, entries[:n_entries])
        indices = chunk.indices.cast(pa.int64()).fill_null(n_entries)
        # They were checked with the column; NumPy's own check would cost a copy.
        entries.take(indices.to_numpy(), out=codes, mode="clip")
        return
    if (kind := str(chunk.type)) not in _TEXT:
        chunk = _simplify(chunk)
        kind = str(chunk.type)
    if pa.types.is_floating(chunk.type):
        precision = np.finfo(f"f{chunk.type.bit_width // 8}").nmant + 1
        core.hash_floats(_chunk_numbers(chunk), precision, codes)
        return
    bitmap, values, *text = chunk.buffers()
    validity = _buffer(bitmap, np.uint8)
    first = chunk.offset
    stop = first + len(chunk)
    if kind not in _TEXT:
        core.hash_integers(_buffer(values, kind, stop), validity, first, codes)
    elif _TEXT[kind]:
        offsets = _buffer(values, _TEXT[kind], stop + 1)
        core.hash_strings(offsets, _buffer(text[0], np.uint8), validity, first, codes)
    else:
        core.hash_views(*_views(chunk), codes)


def _views(chunk: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """The views, each buffer's address and size, the bitmap, and the first row."""
    bitmap, values, *text = chunk.buffers()
    views = _buffer(values, np.int32, 4 * (chunk.offset + len(chunk))).reshape(-1, 4)
    spans = [(0, 0) if part is None else (part.address, part.size) for part in text]
    return views, np.array(spans, np.uintp).reshape(-1, 2), _buffer(bitmap, np.uint8), chunk.offset


def _has_small_text_dictionary(chunk: Any) -> bool:
    # Only text, for which no entry can be refused: an entry that no row uses must do no harm.
    return (
        arrow().types.is_dictionary(chunk.type)
        and str(chunk.type.value_type) in _TEXT
        and len(chunk.dictionary) <= 4 * len(chunk)  # decoding a row costs about four hashes
    )


def _decode(chunk: Any) -> Any:
    """The values themselves, where they are held in a dictionary or behind views."""
    pa = arrow()
    if pa.types.is_dictionary(chunk.type):
        return _decode(chunk.dictionary).take(chunk.indices)
    if str(chunk.type) not in ("string_view", "binary_view"):
        return chunk
    # Arrow's own cast trusts the views of null rows, which its validation skips, and can crash.
    buffers = [None, *map(pa.py_buffer, core.copy_views(*_views(chunk)))]
    kind = pa.large_string() if str(chunk.type) == "string_view" else pa.large_binary()
    return pa.Array.from_buffers(kind, len(chunk), buffers)


def _simplify(chunk: Any) -> Any:
    """The same categories as text, 64-bit integers or floats."""
    pa = arrow()
    chunk = _decode(chunk)
    kind, types = chunk.type, pa.types
    if str(kind) in _TEXT or types.is_floating(kind) or types.is_uint64(kind):
        return chunk
    if types.is_integer(kind):
        return chunk.cast(pa.int64())
    if types.is_fixed_size_binary(kind):
        return chunk.cast(pa.large_binary())
    if types.is_timestamp(kind):
        chunk = chunk.cast(pa.timestamp(kind.unit))  # UTC, so no database of zones is needed
    elif types.is_decimal(kind):
        try:
            chunk = chunk.cast(pa.decimal256(76, 0))
        except pa.ArrowInvalid as error:
            raise ValueError(
                "a decimal that is not a whole number is no category. Name the field in "
                "`numeric` or `binned`, or read it as text."
            ) from error
    elif not any(
        test(kind) for test in (types.is_null, types.is_boolean, types.is_date, types.is_time)
    ):
        raise ValueError(f"a value of type {kind} is no category. Convert it to text.")
    return chunk.cast(pa.large_string())


def _chunk_numbers(chunk: Any) -> np.ndarray:
    pa = arrow()
    chunk = _decode(chunk)
    kind, types = chunk.type, pa.types
    if str(kind) in _TEXT or types.is_decimal(kind):
        # Decimals too, because Arrow rounds text correctly and decimals only nearly so.
        return _parse_numbers(chunk.cast(pa.large_string()))
    if not any(
        test(kind)
        for test in (types.is_floating, types.is_integer, types.is_boolean, types.is_null)
    ):
        raise ValueError(
            f"a value of type {kind} is not a number. Convert it, or take the field out of "
            "`numeric` and `binned`."
        )
    return chunk.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _parse_numbers(text: Any) -> np.ndarray:
    pa, compute = arrow(), require("pyarrow.compute", "frames")
    missing = compute.is_in(text, pa.array([*core.MISSING_NUMBERS, None], text.type))
    present = ~missing.to_numpy(zero_copy_only=False)
    # Not `if_else`, which in some releases of Arrow mixes up the rows of a sliced array.
    text = text.filter(pa.array(present))
    numbers = np.full(len(present), np.nan)
    try:
        numbers[present] = text.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        # Arrow reads fewer spellings than a dict may hold, such as " 7" and "True".
        numbers[present] = core.objects_to_numbers(text.to_numpy(zero_copy_only=False))
    return numbers
