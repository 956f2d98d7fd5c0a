"""The names of columns and of rows. Data is matched by position, so its names must be in step."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._utils.types import MatrixLike
from .._utils.warn import warn
from .frames import frame_names
from .matrix import READY_TYPES

ColumnNames = tuple[str, ...]  # as text, whatever their type, so that they can be saved

_MOST_LISTED = 5


def _columns(table: Any) -> Sequence[object] | None:
    return None if type(table) in READY_TYPES else frame_names(table)


def column_names(table: Any) -> ColumnNames | None:
    columns = _columns(table)
    return None if columns is None else tuple(map(str, columns))


def row_index(data: object) -> Any:
    """Return the index of a pandas table or series, or None."""
    index = getattr(data, "index", None)
    return index if hasattr(index, "equals") else None


def row_names(data: object) -> ColumnNames | None:
    index = row_index(data)
    return None if index is None else tuple(map(str, index))


def feature_names(X: MatrixLike) -> np.ndarray | None:
    """Return `feature_names_in_`: the names of the columns, if they are all text."""
    if (columns := _columns(X)) is None:
        return None
    _sklearn_names(X)  # refuses a mix of text and other names
    is_text = len(columns) and all(isinstance(name, str) for name in columns)
    return np.array(list(map(str, columns)), object) if is_text else None


def _sklearn_names(X: MatrixLike) -> np.ndarray | None:
    probe = BaseEstimator()
    validate_data(probe, X, skip_check_array=True, ensure_2d=False)
    return getattr(probe, "feature_names_in_", None)


def check_features(
    X: MatrixLike, known: ColumnNames | None, names_in: np.ndarray | None, estimator_name: str
) -> None:
    """Compare the columns of X with a model's. `names_in` is its `feature_names_in_`."""
    found = column_names(X)
    if found == known:
        return
    # Users get the messages that they know from scikit-learn.
    if found is None and names_in is not None:
        warn(
            f"X does not have valid feature names, but {estimator_name} was fitted with feature "
            "names"
        )
    elif known is None and feature_names(X) is not None:
        warn(f"X has feature names, but {estimator_name} was fitted without feature names")
    elif names_in is not None and _sklearn_names(X) is not None:
        probe = BaseEstimator()
        probe.feature_names_in_ = names_in
        validate_data(probe, X, reset=False, skip_check_array=True, ensure_2d=False)
    check_same_columns("X", found, known, "the model's")


def check_order(
    argument: str, found: ColumnNames | None, known: ColumnNames | None, whose: str
) -> None:
    """Refuse the known names in another order."""
    if found and known and found != known and sorted(found) == sorted(known):
        raise ValueError(
            f"The names in {argument} are in another order than {whose}: "
            f"{_difference(found, known)}. Reorder them, or pass an array to match by position."
        )


def check_same_columns(
    argument: str, found: ColumnNames | None, known: ColumnNames | None, whose: str
) -> None:
    """Refuse any other names than the known ones, in their order."""
    check_order(argument, found, known, whose)
    if found and known and found != known and len(found) == len(known):
        raise ValueError(
            f"The names in {argument} are not {whose}: {_difference(found, known)}. Rename them, "
            "or pass an array to match by position."
        )


def check_related(
    argument: str, found: ColumnNames | None, known: ColumnNames | None, whose: str
) -> None:
    """Like `check_same_columns`, but only if the two lists have a name in common."""
    if found and known and not set(found).isdisjoint(known):
        is_default = found == tuple(map(str, range(len(found))))  # pandas' stand-in for no names
        (check_order if is_default else check_same_columns)(argument, found, known, whose)


def _difference(found: ColumnNames, known: ColumnNames) -> str:
    first = next(i for i, (one, other) in enumerate(zip(found, known, strict=True)) if one != other)
    shown = slice(first, first + _MOST_LISTED)
    return f"from position {first} they are {list(found[shown])}, and not {list(known[shown])}"


class IndexMismatch(NamedTuple):
    """Two arguments of one call whose pandas indexes differ."""

    first: str
    second: str
    # The difference between the sums of their labels' hashes. That of several blocks is their sum.
    hash_difference: int

    @property
    def is_reordered(self) -> bool:
        return self.hash_difference % 2**64 == 0

    def __str__(self) -> str:
        what = "the same index in another order" if self.is_reordered else "different indexes"
        return (
            f"{self.first} and {self.second} have {what}, and rows are matched by position. Put "
            f"both in the same order or, if they are, pass {self.second} without an index."
        )


def compare_indexes(**arguments: Any) -> list[IndexMismatch]:
    """Compare the first index among the arguments with the others."""
    indexes = [
        (name, index) for name, data in arguments.items() if (index := row_index(data)) is not None
    ]
    return [
        IndexMismatch(first_name, name, _sum_of_hashes(first) - _sum_of_hashes(index))
        for (first_name, first), (name, index) in product(indexes[:1], indexes[1:])
        if len(index) == len(first) and not index.equals(first)
    ]


def _sum_of_hashes(index: Any) -> int:
    from pandas.util import hash_pandas_object  # whoever has an index has pandas

    return int(hash_pandas_object(index).to_numpy().sum())
