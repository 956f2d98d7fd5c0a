"""A batch of checked training data, and the reading of its per-row arrays."""

from collections.abc import Sized
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from .. import _core
from .._utils.types import MatrixLike
from .columns import holds_times
from .matrix import Matrix, bad_number, refusing_huge_integers, unmasked

RowIndices = range | np.ndarray  # row numbers; an array holds int64
RowTargets = tuple[np.ndarray, np.ndarray | None, np.ndarray | None]  # y, sample_weight, offsets


@dataclass(eq=False, slots=True)
class Batch:
    X: Matrix
    y: np.ndarray  # class numbers, or a column for each output
    sample_weight: np.ndarray | None
    offsets: np.ndarray | None  # a column for each output
    rows: RowIndices  # those that count: a row of weight 0 is absent

    def with_rows(self, rows: RowIndices) -> "Batch":
        """Return the same data, of which only these rows count."""
        return replace(self, rows=rows)

    def targets_of(self, rows: RowIndices) -> RowTargets:
        """Return the targets, sample weights and offsets of some rows, as the loops read them."""
        y, sample_weight, offsets = self.y, self.sample_weight, self.offsets
        if type(rows) is not range or len(rows) < len(y):
            index = as_index(rows)
            y = y[index]
            sample_weight = None if sample_weight is None else sample_weight[index]
            offsets = None if offsets is None else offsets[index]
        return (
            np.ascontiguousarray(y, np.float64),
            sample_weight,
            None if offsets is None else np.ascontiguousarray(offsets),
        )

    def copy_rows(self, rows: RowIndices, n_outputs: int) -> "CopiedRows":
        y, sample_weight, offsets = self.targets_of(np.asarray(rows, np.int64))
        return CopiedRows(
            self.X.take(np.asarray(rows, np.int64)),
            y,
            np.ones(len(y)) if sample_weight is None else sample_weight,
            np.zeros((len(y), n_outputs)) if offsets is None else offsets,
        )


class CopiedRows(NamedTuple):
    """Rows that outlive the call that brought them, in one layout so that they can be joined."""

    X: sp.csr_array
    y: np.ndarray
    sample_weight: np.ndarray
    offsets: np.ndarray

    def as_batch(self) -> Batch:
        X = Matrix(self.X).checked(np.inf)
        offsets = self.offsets if self.offsets.any() else None
        return Batch(X, self.y, self.sample_weight, offsets, range(len(self.y)))


def join(copies: list[CopiedRows]) -> CopiedRows:
    matrices, *arrays = zip(*copies, strict=True)
    return CopiedRows(sp.vstack(matrices, format="csr"), *map(np.concatenate, arrays))


def is_empty(X: MatrixLike) -> bool:
    """Whether X is known to have no rows."""
    if type(X) is list:  # asked first, for the sake of single rows
        return not X
    if isinstance(shape := getattr(X, "shape", None), tuple):
        return shape[:1] == (0,)
    return isinstance(X, Sized) and len(X) == 0


def as_index(rows: RowIndices) -> slice | np.ndarray:
    """Convert rows to a slice or to int64, which is not NumPy 1's default on Windows."""
    return slice(rows.start, rows.stop) if isinstance(rows, range) else np.asarray(rows, np.int64)


def shuffled(rows: RowIndices, seed: int, stream: int, stretch: int | None = None) -> np.ndarray:
    """Shuffle the rows within each `stretch`. Each `stream` of a seed gives another order."""
    order = np.array(rows, np.int64) if isinstance(rows, np.ndarray) else _arange(rows)
    _core.loops.shuffle(order, seed, stream, stretch or len(order))
    return order


def _arange(rows: range) -> np.ndarray:
    return np.arange(rows.start, rows.stop, dtype=np.int64)


def some_rows(rows: RowIndices, count: int, seed: int | None) -> RowIndices:
    """Pick up to `count` of the rows: at random or, without a seed, the first."""
    if seed is None:
        return rows[:count]
    positions = np.random.default_rng(seed).choice(len(rows), min(count, len(rows)), replace=False)
    return positions + rows.start if isinstance(rows, range) else rows[positions]


def live_rows(n_rows: int, sample_weight: np.ndarray | None) -> RowIndices:
    """Return the rows whose sample weight is not 0."""
    if sample_weight is None or (sample_weight.item() if n_rows == 1 else sample_weight.all()):
        return range(n_rows)
    return np.flatnonzero(sample_weight)


def as_numbers(name: str, value: object, n_rows: int) -> np.ndarray:
    """Convert an argument to an array of numbers with one entry, or one row, for each row of X."""
    if type(value) is not np.ndarray or value.dtype.kind not in "biuf":
        value = _converted(name, value)
    check_length(name, value, n_rows)
    return value


def _converted(name: str, value: Any) -> np.ndarray:
    if sp.issparse(value):
        value = value.toarray()
    elif isinstance(value, list | tuple):
        value = np.asarray(value)
    if (type(value) is not np.ndarray or value.dtype.kind in "mMO") and holds_times(value):
        raise ValueError(f"{name} holds times. Turn them into numbers, in a unit of your choice.")
    array = np.asarray(unmasked(value))
    if array.dtype.kind == "O":  # None, pandas' NA and the like are all missing values
        known = [isinstance(item, Number | np.bool_ | str) for item in array.flat]
        array = np.where(np.reshape(known, array.shape).astype(bool), array, np.nan)
    if array.dtype.kind not in "biuf":
        with refusing_huge_integers(name):
            array = check_array(
                array,
                dtype=np.float64,
                ensure_2d=False,
                ensure_all_finite=False,
                ensure_min_samples=0,
                input_name=name,
            )
    return array


def check_length(name: str, array: np.ndarray, n_rows: int) -> None:
    if array.ndim not in (1, 2) or len(array) != n_rows:
        raise ValueError(
            f"Found input with inconsistent numbers of samples: X has {n_rows} rows, and {name} "
            f"has the shape {array.shape}."
        )


def check_finite(name: str, array: np.ndarray, rows: RowIndices, limit: float) -> None:
    if array.size == 1 and abs(array.item()) <= limit:  # a tenth of the time that NumPy takes
        return
    if array.dtype.kind == "f" and len(rows):
        sizes = np.abs(array[as_index(rows)])
        if not sizes.max().item() <= limit:
            position, *column = np.unravel_index(sizes.argmax(), sizes.shape)
            raise bad_number(name, array[(rows[position], *column)], f"row {rows[position]}", limit)


def read_sample_weight(
    sample_weight: ArrayLike | None, n_rows: int, limit: float
) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    sample_weight = np.require(
        as_numbers("sample_weight", sample_weight, n_rows), np.float64, ["C", "A"]
    )
    if sample_weight.ndim != 1:
        raise ValueError(f"sample_weight must be 1-D: it has the shape {sample_weight.shape}.")
    check_finite("sample_weight", sample_weight, range(n_rows), limit)
    if n_rows and sample_weight.min() < 0:
        row = (sample_weight < 0).argmax()
        raise ValueError(f"sample_weight is negative in row {row}: {sample_weight[row]}.")
    return sample_weight


def read_offsets(
    offset: ArrayLike | None, shape: tuple[int, int], rows: RowIndices, limit: float
) -> np.ndarray:
    """Give `offset` a column for each output. One number, or one for each row, serves all."""
    if np.isscalar(offset):
        offset = np.broadcast_to(offset, shape[0])
    offsets = np.require(as_numbers("offset", offset, shape[0]), np.float64, "A")
    check_finite("offset", offsets, rows, limit)
    if offsets.ndim == 2 and offsets.shape[1] not in (1, shape[1]):
        raise ValueError(
            f"offset has {offsets.shape[1]} columns, and the model has {shape[1]} outputs."
        )
    return np.broadcast_to(offsets if offsets.ndim == 2 else offsets[:, None], shape)
