"""Finding the columns that are no numbers, though NumPy might turn them into some."""

import datetime
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from .._utils.types import MatrixLike
from .frames import as_frame, frame_names

_TIME_CLASSES = (np.datetime64, np.timedelta64, datetime.date, datetime.time, datetime.timedelta)


def advice_for(estimator: str | None) -> str:
    return (
        "An estimator takes only numbers, with none missing. For a raw table, put a hasher before "
        'it: OnlinePipeline([("hash", FieldHasher(infer=True)), '
        f'("model", {estimator or "FTRLClassifier"}())]).'
    )


def holds_times(data: object) -> bool:
    """Whether an array, a list, or any column of a table holds dates or durations."""
    kind = getattr(getattr(data, "dtype", None), "kind", "O")
    if kind != "O":
        return kind in "mM"
    if (frame := as_frame(data)) is not None:
        return any(map(_is_time, frame.iter_columns()))
    array = np.asarray(data)
    if array.dtype.kind != "O":
        return array.dtype.kind in "mM"
    return any(issubclass(kind, _TIME_CLASSES) for kind in set(map(type, array.flat)))


def check_columns(X: MatrixLike, estimator: str | None) -> None:
    """Raise if X holds anything but numbers, and name the column if X is a table."""
    frame, names = as_frame(X), frame_names(X)
    advice = advice_for(estimator)
    if frame is None or names is None:
        if isinstance(X[0] if isinstance(X, list | tuple) and X else X, Mapping):
            raise ValueError(f"X holds dicts. {advice}")
        if holds_times(X):
            raise ValueError(f"X holds times. {advice}")
        return
    for name, (key, dtype) in zip(names, frame.schema.items(), strict=True):
        if not _is_number(dtype) and (fault := _find_fault(frame.get_column(key))):
            raise ValueError(f"X holds {fault} in the column {name!r}. {advice}")


def _is_number(dtype: Any) -> bool:
    return dtype.is_numeric() or dtype == nw.Boolean


def _is_time(column: nw.Series[Any]) -> bool:
    dtype = column.dtype
    return dtype.is_temporal() or (not _is_number(dtype) and holds_times(column.to_native()))


def _find_fault(column: nw.Series[Any]) -> str | None:
    if _is_time(column):
        return "times"
    native = getattr(column.to_native(), "dtype", None)
    if column.dtype == nw.Categorical:
        in_arrow = getattr(native, "pyarrow_dtype", None)  # narwhals cannot ask pandas for these
        if not (nw.is_ordered_categorical(column) if in_arrow is None else in_arrow.ordered):
            return "unordered categories"
    if getattr(native, "kind", "O") in "biufc":
        return None  # such as a sparse column of pandas, which must not be made dense
    try:
        np.asarray(column.drop_nulls().to_list(), np.float64)
    except OverflowError:
        return "an integer that is too large for a float"
    except (ValueError, TypeError):
        return "text, or other values that are no numbers,"
    if column.null_count():
        return f"NaN in row {column.is_null().arg_true()[0]}"
    return "lists" if column.dtype.is_nested() else None
