"""The columns of pandas, polars and pyarrow in one form, and the rows of a small frame as dicts."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from .._utils.types import RawRows
from .arrays import Array, ChunkedArray, arrow, chunks, is_plain, to_objects
from .zones import is_unnamed_rule, offsets_at

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

Column = ChunkedArray  # or an array of objects, for what Arrow has no type for


class Categories(np.ndarray):
    """The objects of a categorical column."""


def from_pandas(column: "pd.Series") -> Column:
    pa = arrow()
    if type(column.dtype).__name__ == "SparseDtype":
        column = column.sparse.to_dense()
    if isinstance(column.dtype, np.dtype) and not column.dtype.isnative:
        column = column.astype(column.dtype.newbyteorder("="))
    zone = getattr(column.dtype, "tz", None)
    # Arrow would take a zone that it cannot name for a fixed one, without summer time.
    if column.dtype != object and not (zone is not None and is_unnamed_rule(zone)):
        # Arrow has no type for the categoricals of mixed types, or of very long integers.
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError, TypeError, OverflowError):
            return chunked(pa.array(column))
    objects = np.asarray(column.astype(object))
    return objects.view(Categories) if column.dtype == "category" else objects


def from_polars(column: "pl.Series") -> Column:
    pa, dtype = arrow(), str(column.dtype)
    if dtype != "Object":
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # as for 128-bit integers
            if dtype.startswith(("String", "Binary", "Int", "UInt", "Float")):
                return pa.chunked_array(column)  # which shares the memory
            if dtype.startswith("Struct") or (dtype.startswith("Array") and column.null_count()):
                # Of a slice with nulls, polars 1.34 hands over other rows. Of a copy, it does not.
                column = column.gather(np.arange(len(column)))
            return chunked(column.to_arrow())
    return np.fromiter(column.to_list(), object, len(column))


def chunked(column: Array | ChunkedArray) -> ChunkedArray:
    pa = arrow()
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def as_objects(column: Column) -> list[object]:
    if isinstance(column, np.ndarray):
        return column.tolist()
    if is_plain(column.type):
        column.validate(full=True)
        return column.to_pylist()
    return [value for chunk, _ in chunks(column) for value in to_objects(chunk)]


def on_own_clock(chunk: Array) -> Array:
    if not getattr(chunk.type, "tz", None):
        return chunk
    moments = chunk.drop_null().to_numpy().astype("M8[s]")
    ahead = offsets_at(chunk.type.tz, moments.astype(np.float64)) if len(moments) else 0
    return arrow().array(moments + np.asarray(ahead).astype("m8[s]"))


def few_dicts(X: RawRows, most_rows: int) -> list[dict[Any, Any]] | None:
    """The rows of a small frame, for which fetching each column would take far longer."""
    if (package := type(X).__module__.partition(".")[0]) not in _ROW_GETTERS:
        return None
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) != 2 or not 0 < shape[0] <= most_rows:
        return None
    try:
        names, rows = _ROW_GETTERS[package](X)
    except (ValueError, OverflowError, LookupError, NotImplementedError):
        return None  # the usual way reads more types, and names a column that is at fault
    dicts = [dict(zip(names, row)) for row in rows]  # noqa: B905
    return dicts if len(dicts[0]) == shape[1] else None


def _arrow_rows(X: "pa.Table") -> tuple[list[str], Iterable[tuple[object, ...]]]:
    X.validate(full=True)
    return X.column_names, zip(*[column.to_pylist() for column in X.columns], strict=True)


# By package, as narwhals takes longer to recognise a frame than a model takes to predict its row.
_ROW_GETTERS: dict[str, Callable[[Any], tuple[list[Any], Iterable[Any]]]] = {
    "pandas": lambda X: (X.columns.tolist(), X.to_numpy(object).tolist()),
    "polars": lambda X: (X.columns, X.rows()),
    "pyarrow": _arrow_rows,
}
