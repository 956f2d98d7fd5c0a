"""Reading X: a view of the caller's arrays that the unchecked loops can trust."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from .. import _core
from .._core import codes, copying
from .._utils.threads import thread_map
from .._utils.types import MatrixLike
from .columns import advice_for, check_columns
from .frames import frame_names, without_dictionaries

if TYPE_CHECKING:
    from .._scaling.standardizer import Standardizer

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_INTEGERS = (np.dtype(np.int32), np.dtype(np.int64))
_CSR = (sp.csr_matrix, sp.csr_array)
READY_TYPES = (*_CSR, np.ndarray)

# The square of an accepted value fits in the state's type.
LIMITS = {dtype: float(np.sqrt(np.finfo(dtype).max.item())) for dtype in _FLOATS}

_SCAN_ENTRIES = 2**22  # at a time, for threads and for Ctrl-C
_FAULTS = codes.BAD_INDPTR | codes.BAD_INDEX | codes.BAD_VALUE


@dataclass(frozen=True)
class FieldMatrix:
    """A hasher's output as a pipeline hands it to an estimator whose `monotonic_cst` has names."""

    matrix: sp.csr_matrix | sp.csr_array
    columns_of: Mapping[str | int, range]  # of each constrained field, those that rise with it


class Matrix:
    """A CSR matrix or a dense array, read in place where its types allow."""

    __slots__ = (
        "estimator", "findings", "indices", "indptr", "largest", "longest", "mean_length",
        "n_columns", "n_rows", "names", "values",
    )  # fmt: skip
    values: np.ndarray
    indices: Any
    indptr: Any
    names: Sequence[Any] | None  # of a table's columns. These and the estimator's are for errors.

    def __init__(self, X: Any, estimator: str | None = None) -> None:
        self.estimator, self.names = estimator, None
        if type(X) not in READY_TYPES or len(shape := X.shape) != 2 or not shape[1]:
            self.names = frame_names(X)
            X = _convert(X, estimator)
            shape = X.shape
        self.n_rows, self.n_columns = shape
        if isinstance(X, np.ndarray):
            self.indices = self.indptr = None
            if X.dtype not in _FLOATS:
                X = _convert(X, estimator)
            self.values = _readable(X, _FLOATS)
            self.mean_length = self.n_columns
        else:
            self.values, self.indices, self.indptr = X.data, X.indices, X.indptr
            if not _core.loops.is_readable_csr(self.values, self.indices, self.indptr, self.n_rows):
                self._convert_csr_arrays()
            self.mean_length = len(self.values) // (self.n_rows or 1)

    def _convert_csr_arrays(self) -> None:
        self.values = _readable(self.values, _FLOATS)
        self.indices = _readable(self.indices, _INTEGERS)
        self.indptr = _readable(self.indptr, _INTEGERS)
        if not _core.loops.is_readable_csr(self.values, self.indices, self.indptr, self.n_rows):
            raise ValueError(
                "X is a broken CSR matrix: `indptr` must start at 0 and have one entry more than "
                "X has rows, and `data` and `indices` must be equally long."
            )

    def checked(self, limit: float, n_jobs: int | None = None) -> "Matrix":
        """Refuse what the loops could not read or store, and note whether rows need sorting."""
        n_rows = self.n_rows
        if n_rows * (self.mean_length + 1) <= _SCAN_ENTRIES:
            self.findings, self.longest, self.largest = _core.loops.scan(self, 0, n_rows, limit)
        else:
            self.findings, self.longest, self.largest = self._scan_in_parts(limit, n_jobs)
        if self.findings & _FAULTS:
            self._refuse(0, n_rows, limit)
        return self

    def _scan_in_parts(self, limit: float, n_jobs: int | None) -> tuple[int, int, float]:
        n_rows, size = self.n_rows, _SCAN_ENTRIES // (self.mean_length + 1) + 1

        def scan(start: int) -> tuple[int, int, float]:
            return _core.loops.scan(self, start, min(start + size, n_rows), limit)

        parts = thread_map(scan, range(0, n_rows, size), n_jobs)
        findings, lengths, sizes = zip(*parts, strict=True)
        return reduce(or_, findings), max(lengths), max(sizes)

    def checked_in(self, rows: slice, limit: float) -> "Matrix":
        """Return a view in which only these rows have been `checked`."""
        view, start, stop = copy(self), rows.start, rows.stop
        view.findings, view.longest, view.largest = _core.loops.scan(self, start, stop, limit)
        if view.findings & _FAULTS:
            self._refuse(start, stop, limit)
        return view

    def _refuse(self, row: int, end: int, limit: float) -> NoReturn:
        """Find the first faulty row by bisection, and say what is wrong with it."""
        while end - row > 1:
            middle = (row + end) // 2
            if _core.loops.scan(self, row, middle, limit)[0] & _FAULTS:
                end = middle
            else:
                row = middle
        found = _core.loops.scan(self, row, end, limit)[0]
        if found & codes.BAD_INDPTR:
            raise ValueError(
                f"X is a broken CSR matrix: `indptr` falls or leaves the data at row {row}."
            )
        if self.indices is None:
            values, columns = self.values[row], np.arange(self.n_columns)
        else:
            entries = slice(self.indptr[row], self.indptr[end])
            values, columns = self.values[entries], self.indices[entries]
        if found & codes.BAD_INDEX:
            column = columns[(columns < 0) | (columns >= self.n_columns)][0]
            raise ValueError(
                f"X has a column index out of range in row {row}: {column}, in a matrix of "
                f"{self.n_columns} columns."
            )
        position = np.abs(values).argmax()  # NaN counts as the largest
        column = (
            columns[position] if self.names is None else repr(self.names[columns[position].item()])
        )
        where = f"row {row}, column {column}"
        if np.isnan(values[position]):
            raise ValueError(f"X contains NaN in {where}. {advice_for(self.estimator)}")
        raise bad_number("X", values[position], where, limit)

    def take(self, rows: np.ndarray, standardizer: "Standardizer | None" = None) -> sp.csr_array:
        """Copy some rows as canonical float64 CSR, which is the same however X was stored.

        With a `standardizer`, they are as the model sees them.
        """
        arrays = copying.copy_rows(self, np.require(rows, np.int64, ["C", "A"]), standardizer)
        return sp.csr_array(arrays, shape=(len(rows), self.n_columns))

    def columns_in(self, rows: range | np.ndarray) -> np.ndarray:
        """Return the sorted, distinct columns in which these rows have a value."""
        size, found = _SCAN_ENTRIES // (self.mean_length + 1) + 1, np.zeros(0, np.int64)
        for start in range(0, len(rows), size):
            found = np.union1d(found, self.take(np.asarray(rows[start : start + size])).indices)
        return found

    def take_spaced(
        self, rows: range | np.ndarray, count: int, standardizer: "Standardizer | None" = None
    ) -> sp.csr_array:
        """Copy up to `count` of these rows, evenly spaced."""
        return self.take(np.asarray(rows[:: len(rows) // count + 1]), standardizer)


def bad_number(name: str, value: float, where: str, limit: float) -> ValueError:
    if np.isnan(value):
        return ValueError(f"{name} contains NaN in {where}. Fill it in, or drop the row.")
    if np.isinf(value):
        return ValueError(f"{name} contains infinity in {where}.")
    return ValueError(
        f"{name} contains a value that is too large in {where}: {value:.3g}, where this model's "
        f"type allows {limit:.3g}. Scale the data."
    )


def unmasked(data: object) -> Any:
    """Turn masked or null values into NaN. NumPy's conversions would use what lies under them."""
    if isinstance(data, np.ma.MaskedArray) and data.mask.any():
        return np.ma.filled(data if data.dtype.kind == "f" else data.astype(object), np.nan)
    return data if isinstance(data, np.ndarray) else without_dictionaries(data)


def _readable(array: np.ndarray, types: tuple[np.dtype, ...]) -> np.ndarray:
    flags = array.flags
    if array.dtype in types and flags.c_contiguous and flags.aligned:
        return array
    if array.dtype.kind not in ("biuf" if types is _FLOATS else "iu"):
        raise ValueError(f"X holds an array of {array.dtype}. Complex data not supported.")
    widest = np.float64 if types is _FLOATS else np.int64
    return np.require(array, array.dtype if array.dtype in types else widest, ["C", "A"])


def _convert(X: Any, estimator: str | None) -> Any:
    if isinstance(X, FieldMatrix):
        return X.matrix
    if sp.issparse(X) and len(X.shape) == 2 and X.shape[1]:
        # SciPy's conversions trust the indices. Its checks may change a matrix, hence a new one.
        if X.format in ("csc", "bsr"):
            type(X)((X.data, X.indices, X.indptr), shape=X.shape).check_format()
        elif X.format == "coo":
            X = sp.coo_array((X.data, (X.row, X.col)), shape=X.shape)
        return X.tocsr()
    if not sp.issparse(X):
        check_columns(X, estimator)
    try:
        return _as_floats(unmasked(X), estimator)
    except ValueError as error:
        if "could not convert string" not in str(error):
            raise
        raise ValueError(f"X holds text ({error}). {advice_for(estimator)}") from None


@contextmanager
def refusing_huge_integers(name: str) -> Iterator[None]:
    try:
        yield
    except OverflowError as error:
        raise ValueError(f"{name} contains an integer that is too large for a float.") from error


@refusing_huge_integers("X")
def _as_floats(X: MatrixLike, estimator: str | None) -> Any:
    return check_array(
        X,
        accept_sparse="csr",
        dtype=list(_FLOATS),
        order="C",
        ensure_all_finite=False,
        ensure_min_samples=0,
        estimator=estimator,
        input_name="X",
    )
