"""Tables and columns of pandas, polars, Arrow and the like. Arrays never come here."""

from collections.abc import Hashable, Sequence
from typing import Any

import narwhals as nw
from narwhals import dependencies


def is_arrow(data: object, *kinds: str) -> bool:
    """Whether the data is of one of these classes of pyarrow, most of which narwhals lacks."""
    pa = dependencies.get_pyarrow()
    return pa is not None and isinstance(data, tuple(getattr(pa, kind) for kind in kinds))


def frame_names(data: Any) -> Sequence[Hashable] | None:
    """Return the names of a table's columns, or None if the data is no table."""
    if is_arrow(data, "Table", "RecordBatch"):
        return data.column_names
    if dependencies.is_into_dataframe(data) or dependencies.is_dask_dataframe(data):
        return data.columns
    return data.names if type(data).__module__ == "datatable" else None


def as_frame(data: Any) -> nw.DataFrame[Any] | None:
    """Wrap a table in narwhals, or return None. Names may repeat, so take columns by position."""
    if is_arrow(data, "Table", "RecordBatch"):
        data = dependencies.get_pyarrow().table(data.columns, list(map(str, range(data.shape[1]))))
    elif dependencies.is_pandas_like_dataframe(data) and data.columns.has_duplicates:
        data = data.set_axis(range(data.shape[1]), axis=1)
    return nw.from_native(data, eager_only=True) if dependencies.is_into_dataframe(data) else None


def is_categorical(data: Any) -> bool:
    """Whether the type of a column, or of each column of a table, lists its categories."""
    if is_arrow(data, "Array", "ChunkedArray"):
        return dependencies.get_pyarrow().types.is_dictionary(data.type)
    if (frame := as_frame(data)) is not None:
        return all(dtype in (nw.Categorical, nw.Enum) for dtype in frame.schema.values())
    if dependencies.is_into_series(data):
        return nw.from_native(data, series_only=True).dtype in (nw.Categorical, nw.Enum)
    return hasattr(data, "categories")


def without_dictionaries(data: Any) -> Any:
    """Decode Arrow's dictionary columns, whose nulls NumPy would read as their last value."""
    pa = dependencies.get_pyarrow()
    if is_arrow(data, "Table", "RecordBatch"):
        return pa.table(list(map(without_dictionaries, data.columns)), data.column_names)
    if is_arrow(data, "Array", "ChunkedArray") and pa.types.is_dictionary(data.type):
        return data.cast(data.type.value_type)
    return data
