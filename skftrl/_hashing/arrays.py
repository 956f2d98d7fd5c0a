"""Arrow arrays: their buffers, and the plain values behind their encodings."""

from collections.abc import Callable, Iterator
from functools import cache
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from .._core import hash as core
from .._utils.optional import require

# pyarrow is optional, and has no type annotations.
Array: TypeAlias = Any
Buffer: TypeAlias = Any
ChunkedArray: TypeAlias = Any
DataType: TypeAlias = Any

# Arrow's names for its types of text, with the type of their offsets; views have none.
TEXT = {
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


def is_any(arrow_type: DataType, *families: str) -> bool:
    """Whether ``pyarrow.types.is_<family>`` holds for one of the families."""
    for family in families:  # noqa: SIM110, as `any` would take twice as long
        if _test_of(family)(arrow_type):
            return True
    return False


@cache
def _test_of(family: str) -> Callable[[DataType], bool]:
    return getattr(arrow().types, f"is_{family}")


@cache
def _plain_ids() -> set[int]:
    names = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float64 bool_ string large_string"
    return {getattr(arrow(), name)().id for name in names.split()}


def is_plain(arrow_type: DataType) -> bool:
    """Whether its values need no decoding, and lose nothing as Python's own."""
    return arrow_type.id in _plain_ids()


def is_list(arrow_type: DataType) -> bool:
    families = "list", "large_list", "fixed_size_list", "list_view", "large_list_view", "map"
    return is_any(arrow_type, *families)


def chunks(column: ChunkedArray) -> Iterator[tuple[Array, int]]:
    """The chunks of a column that have rows, each with its first row."""
    start = 0
    for chunk in column.chunks:
        if size := len(chunk):
            yield chunk, start
            start += size


def buffer(source: Buffer | None, dtype: DTypeLike | None, count: int = -1) -> np.ndarray:
    return np.frombuffer(b"" if source is None else source, dtype, count)


def string_buffers(chunk: Array) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Return a string array's offsets, text and null bitmap, and its first row in those."""
    bitmap, offsets, text = chunk.buffers()
    offsets = buffer(offsets, TEXT[str(chunk.type)], chunk.offset + len(chunk) + 1)
    return offsets, buffer(text, np.uint8), buffer(bitmap, np.uint8), chunk.offset


def view_buffers(chunk: Array) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Return a view array's views, the address and size of each buffer, bitmap and first row."""
    bitmap, values, *text = chunk.buffers()
    views = buffer(values, np.int32, 4 * (chunk.offset + len(chunk))).reshape(-1, 4)
    spans = [(0, 0) if part is None else (part.address, part.size) for part in text]
    return views, np.array(spans, np.uintp).reshape(-1, 2), buffer(bitmap, np.uint8), chunk.offset


def list_parts(chunk: Array) -> tuple[np.ndarray, np.ndarray, Array]:
    """Return where each row's list starts and stops among the items, and those items."""
    if is_any(chunk.type, "fixed_size_list"):
        starts = (chunk.offset + np.arange(len(chunk), dtype=np.int64)) * chunk.type.list_size
        sizes = chunk.type.list_size
    else:
        is_large = is_any(chunk.type, "large_list", "large_list_view")
        _, offsets, *others = chunk.buffers()
        dtype = np.int64 if is_large else np.int32
        first = chunk.offset
        stop = chunk.offset + len(chunk)
        starts = buffer(offsets, dtype, stop)[first:].astype(np.int64)
        if is_any(chunk.type, "list_view", "large_list_view"):
            sizes = buffer(others[0], dtype, stop)[first:]
        else:
            sizes = buffer(offsets, dtype, stop + 1)[first + 1 :] - starts
    stops = starts + np.where(chunk.is_valid().to_numpy(zero_copy_only=False), sizes, 0)
    core.check_list_size((stops - starts).max())
    low, high = int(starts.min()), int(stops.max())
    return starts - low, stops - low, chunk.values[low:high]


def decode(chunk: Array) -> Array:
    """Return the plain values of an array that holds them in a dictionary, in runs or in views."""
    if is_plain(chunk.type):
        return chunk
    pa = arrow()
    if pa.types.is_dictionary(chunk.type):
        return decode(chunk.dictionary).take(chunk.indices)
    if pa.types.is_run_end_encoded(chunk.type):
        rows = chunk.offset + np.arange(len(chunk))
        runs = np.searchsorted(chunk.run_ends.to_numpy(), rows, "right")
        low, high = (int(runs[0]), int(runs[-1]) + 1) if len(runs) else (0, 0)
        return decode(chunk.values[low:high]).take(runs - low)
    if getattr(chunk.type, "extension_name", None) == "arrow.uuid":
        return _uuid_text(chunk.storage)
    if str(chunk.type) not in ("string_view", "binary_view"):
        return chunk
    # Arrow's own cast trusts the views of null rows, which its validation skips, and can crash.
    buffers = [None, *map(pa.py_buffer, core.copy_views(*view_buffers(chunk)))]
    plain = pa.large_string() if str(chunk.type) == "string_view" else pa.large_binary()
    return pa.Array.from_buffers(plain, len(chunk), buffers)


def without_runs(arrow_type: DataType) -> DataType:
    return arrow_type.value_type if is_any(arrow_type, "run_end_encoded") else arrow_type


def take(chunk: Array, rows: np.ndarray) -> Array:
    """Take some rows of a chunk.

    Text is validated here, and other types were when they were loaded.
    """
    pa = arrow()
    if TEXT.get(name := str(chunk.type)):  # as bytes, which saves checking all of the UTF-8
        chunk.view(pa.large_binary() if "large" in name else pa.binary()).validate(full=True)
    try:
        return (decode(chunk) if name in TEXT else chunk).take(rows)
    except pa.ArrowNotImplementedError:  # for runs, and for views within other types
        return pa.concat_arrays([decode(chunk[row : row + 1]) for row in rows.tolist()])


def _uuid_text(storage: Array) -> Array:
    """Convert UUIDs to text, as `str` writes them."""
    pa = arrow()
    raw = buffer(storage.buffers()[1], np.uint8, 16 * (storage.offset + len(storage)))
    digits = np.frombuffer(raw[16 * storage.offset :].tobytes().hex().encode(), np.uint8)
    text = np.insert(digits.reshape(-1, 32), [8, 12, 16, 20], ord("-"), axis=1)
    present = storage.is_valid().to_numpy(zero_copy_only=False)
    offsets = np.cumsum(np.r_[0, 36 * present], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text[present].ravel())]
    return pa.Array.from_buffers(pa.large_string(), len(storage), buffers)


def time_text(chunk: Array) -> Array:
    """Convert dates, times or timestamps to ISO 8601."""
    pa = arrow()
    if pa.types.is_timestamp(chunk.type):
        chunk = chunk.cast(pa.timestamp(chunk.type.unit))  # UTC, so no database of zones is needed
    return chunk.cast(pa.large_string())


def to_objects(chunk: Array) -> np.ndarray:
    """Convert a chunk to Python objects that hash as its values do."""
    chunk.validate(full=True)
    chunk = decode(chunk)
    values: Any
    if is_list(chunk.type) and len(chunk):
        values = _to_lists(chunk)
    elif is_any(chunk.type, "timestamp", "date", "time"):
        values = time_text(chunk).to_pylist()
    elif is_any(chunk.type, "floating"):
        values = chunk.to_numpy(zero_copy_only=False)  # which keeps their precision
    elif getattr(chunk.type, "extension_name", "").startswith("pandas."):
        # A missing value would turn whole edges into floats.
        present = iter(chunk.drop_null().to_pandas())
        values = [next(present) if is_valid else None for is_valid in chunk.is_valid().to_pylist()]
    else:
        values = chunk.to_pylist()
    return np.fromiter(values, object, len(chunk))


def _to_lists(chunk: Array) -> list[list[object] | None]:
    starts, stops, items = list_parts(chunk)
    objects = to_objects(items).tolist()
    if is_any(chunk.type, "map"):
        objects = [tuple(pair.values()) for pair in objects]
    rows = zip(starts, stops, chunk.is_valid().to_pylist(), strict=True)
    return [objects[start:stop] if is_valid else None for start, stop, is_valid in rows]
