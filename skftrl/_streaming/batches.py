"""Reading a stream's batches, and copying them out of memory that the stream may refill."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy, deepcopy
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from narwhals.dependencies import (
    get_polars,
    get_pyarrow,
    is_pandas_like_dataframe,
    is_pandas_like_series,
    is_polars_dataframe,
    is_polars_series,
)

from .._input.frames import is_arrow
from .._utils.types import RowsLike

_EXTRAS = ("sample_weight", "offset")
_IMMUTABLE_TYPES = (str, bytes, int, float, range, np.number, np.bool_, type(None))


class StreamBatch(NamedTuple):
    X: RowsLike
    y: Any
    extras: dict[str, Any]


def read_batches(items: Iterator[object]) -> Iterator[StreamBatch]:
    for number in count():
        try:
            batch = _as_batch(next(items))
        except StopIteration:
            return
        except Exception as error:
            raise numbered(error, "read", number) from error
        yield batch


def numbered(error: Exception, action: str, number: int) -> Exception:
    """Put the batch's number into an error, in the nearest of its types that takes a message."""
    where = f"Cannot {action} batch {number} (counting from 0)"
    for kind in type(error).__mro__:
        with suppress(Exception):
            result = kind(f"{where}: {error}")
            if isinstance(result, Exception) and where in str(result):
                break
    return result


def private_copy(batch: StreamBatch) -> StreamBatch | None:
    """Copy a batch so that it shares no memory. Return None if there is no quick way to do so."""
    try:
        extras = {name: _copy(value) for name, value in batch.extras.items()}
        return StreamBatch(_copy(batch.X), _copy(batch.y), extras)
    except NotImplementedError:
        return None


def _as_batch(item: object) -> StreamBatch:
    if not isinstance(item, tuple | list) or len(item) not in (2, 3):
        size = f" of length {len(item)}" if isinstance(item, tuple | list) else ""
        raise TypeError(
            "a batch must be (X, y) or (X, y, {'sample_weight': ..., 'offset': ...}), not a "
            f"{type(item).__name__}{size}."
        )
    X, y, extras = item if len(item) == 3 else (*item, {})
    if not isinstance(extras, Mapping) or not extras.keys() <= set(_EXTRAS):
        found = list(extras) if isinstance(extras, Mapping) else type(extras).__name__
        raise TypeError(
            f"the third part of a batch must be a dict with keys among {_EXTRAS}: got {found}."
        )
    # An iterator of rows is read now, as the stream may draw the next batch from its source.
    X = list(X) if isinstance(X, Iterator) else X
    return StreamBatch(X, y, {key: extras[key] for key in _EXTRAS if extras.get(key) is not None})


def _copy(data: Any) -> object:
    kind = type(data)
    if isinstance(data, _IMMUTABLE_TYPES):
        return data
    if isinstance(data, np.ndarray):
        if data.dtype.hasobject:
            _check_immutable(data.flat)
        return data.copy(order="K")
    if kind in (list, tuple):
        _check_immutable(data)  # copying rows that are dicts would take longer than learning them
        return copy(data)
    if sp.issparse(data):
        return deepcopy(data)  # `data.copy()` would refuse a broken matrix in words of its own
    if is_pandas_like_dataframe(data) or is_pandas_like_series(data):
        return data.copy()
    # Tables of polars and Arrow cannot be written to, but the array or buffer under them can.
    if is_polars_series(data):
        return data.gather(np.arange(len(data)))  # which is how polars makes a copy
    if is_polars_dataframe(data):
        pl = get_polars()  # its text is never a view of a NumPy array
        return data.with_columns(pl.exclude(pl.String).gather(np.arange(len(data))))
    if is_arrow(data, "Array"):
        return get_pyarrow().concat_arrays([data])
    if is_arrow(data, "ChunkedArray"):
        return get_pyarrow().chunked_array(list(map(_copy, data.chunks)), data.type)
    if is_arrow(data, "Table", "RecordBatch"):
        return data.from_arrays(list(map(_copy, data.columns)), schema=data.schema)
    raise NotImplementedError


def _check_immutable(items: Iterable[Any]) -> None:
    if not all(issubclass(kind, _IMMUTABLE_TYPES) for kind in set(map(type, items))):
        raise NotImplementedError
