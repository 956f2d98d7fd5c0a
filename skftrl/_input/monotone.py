"""`monotonic_cst`: from the parameter to the columns whose weights must keep a sign."""

import reprlib
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._saving import check_saved
from .matrix import FieldMatrix
from .names import column_names, row_index

_WANTED = "1, -1 or 0"
_MOST_SPELLED_OUT = 50  # entries of a list, in a message


@dataclass(frozen=True, eq=False)
class Signs:
    """The sign that each column's weight must have, or 0 if it is free.

    Neighbouring columns of one sign form a run, as millions of them may all have the same.
    """

    edges: np.ndarray  # rising; each is the first column of a run, and the first run starts at 0
    of_runs: np.ndarray  # one more than there are edges. The last is 0.

    @staticmethod
    def of_columns(signs: np.ndarray) -> "Signs":
        """Make the runs from a sign for each of the first columns."""
        padded = np.r_[0, signs, 0].astype(np.int64)
        edges = np.flatnonzero(np.diff(padded)).astype(np.int64)
        return Signs(edges, np.r_[0, padded[edges + 1]].astype(np.int64))

    @staticmethod
    def of_ranges(ranges: Iterable[tuple[range, int]]) -> "Signs":
        """Make the runs from ranges of columns that do not overlap, each with its sign."""
        edges: list[int] = []
        of_runs = [0]
        for columns, sign in sorted(ranges, key=lambda pair: pair[0].start):
            edges += [columns.start, columns.stop]
            of_runs += [sign, 0]
        return Signs(np.array(edges, np.int64), np.array(of_runs, np.int64))

    def of(self, columns: np.ndarray) -> np.ndarray:
        return self.of_runs[self.edges.searchsorted(columns, "right")]

    @cached_property
    def columns(self) -> np.ndarray:
        """The sorted columns that have a sign."""
        runs = zip(self.edges[:-1], self.edges[1:], self.of_runs[1:-1], strict=True)
        ranges = [np.arange(start, stop, dtype=np.int64) for start, stop, sign in runs if sign]
        return np.concatenate([np.zeros(0, np.int64), *ranges])

    def clip(self, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Replace the weights of the wrong sign by 0. `weights` has a row for each column."""
        return np.where(np.sign(weights) * self.of(columns)[:, None] < 0, 0, weights)

    def is_same(self, other: "Signs") -> bool:
        return self._runs == other._runs

    @cached_property
    def _runs(self) -> bytes:
        return self.edges.tobytes() + self.of_runs.tobytes()

    def to_dict(self) -> dict[str, np.ndarray]:
        return {"edges": self.edges, "of_runs": self.of_runs}

    @staticmethod
    def from_dict(saved: dict[str, np.ndarray], n_features: int) -> "Signs":
        edges, of_runs = (
            np.array(saved[name]).astype(np.int64, casting="same_kind")
            for name in ("edges", "of_runs")
        )
        check_saved(edges.ndim == 1 and of_runs.shape == (len(edges) + 1,), "constraints")
        check_saved((np.diff(np.r_[0, edges, n_features]) >= 0).all(), "constraints")
        check_saved((np.abs(of_runs) <= 1).all() and of_runs[0] == of_runs[-1] == 0, "constraints")
        return Signs(edges, of_runs)


@dataclass(frozen=True, eq=False)
class Constraints:
    """`monotonic_cst`, checked. It holds the signs either by name or by position."""

    by_name: dict[str | int, int] | None = None
    by_position: np.ndarray | None = None

    @cached_property
    def signature(self) -> str | None:
        """A short value that is equal for equal constraints, to be saved.

        None if there are none.
        """
        if self.by_position is None:
            pairs = sorted((self.by_name or {}).items(), key=lambda pair: str(pair[0]))
            bound = {name: sign for name, sign in pairs if sign}
            return str(bound) if bound else None
        if not self.by_position.any():
            return None
        if len(self.by_position) <= _MOST_SPELLED_OUT:
            return str(self.by_position.tolist())
        checksum = zlib.crc32(self.by_position.tobytes())
        return f"{len(self.by_position):,} signs with the checksum {checksum:08x}"

    def resolve(self, X: object, n_columns: int) -> Signs | None:
        """Return the signs of the columns of X, or None if all are free."""
        if isinstance(X, FieldMatrix) and self.by_name is not None:
            pairs = self.by_name.items()
            signs = Signs.of_ranges((X.columns_of[name], sign) for name, sign in pairs if sign)
        elif self.by_position is None:
            signs = Signs.of_columns(self._by_column_name(column_names(X)))
        elif len(self.by_position) == n_columns:
            signs = Signs.of_columns(self.by_position)
        else:
            raise ValueError(
                f"`monotonic_cst` has {len(self.by_position):,} entries, and X has {n_columns:,} "
                "columns."
            )
        return signs if self.signature else None

    def _by_column_name(self, names: tuple[str, ...] | None) -> np.ndarray:
        wanted = {str(name): sign for name, sign in (self.by_name or {}).items()}
        if names is None:
            raise ValueError(
                f"`monotonic_cst` names {reprlib.repr(list(wanted))}, but the columns of X have "
                "no names. For the fields of a FieldHasher, put the estimator directly after it in "
                "an OnlinePipeline, and not in a plain Pipeline. For a matrix, give a list with "
                f"{_WANTED} for each column."
            )
        if unknown := sorted(wanted.keys() - set(names)):
            raise ValueError(
                f"`monotonic_cst` names {reprlib.repr(unknown)}, which are not among the columns "
                f"of X: {reprlib.repr(list(names))}."
            )
        return np.array([wanted.get(name, 0) for name in names])


def read_constraints(given: object) -> Constraints | None:
    """Check `monotonic_cst`."""
    if given is None:
        return None
    if (by_name := signs_by_name(given)) is not None:
        return Constraints(by_name=by_name) if by_name else None
    is_list = isinstance(given, list | tuple) or hasattr(given, "__array__")
    try:
        signs = np.asarray(given if is_list else None)
    except ValueError:  # it holds lists of different lengths
        signs = np.asarray(None)
    if signs.ndim != 1 or signs.dtype.kind not in "iuf" or not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(
            f"`monotonic_cst` must hold {_WANTED} for each column, or be a dict of those by name: "
            f"got {reprlib.repr(given)}."
        )
    return Constraints(by_position=signs.astype(np.int8))


def signs_by_name(given: Any) -> dict[str | int, int] | None:
    """Return `monotonic_cst` as a checked dict, or None if it has no names."""
    if given is None:
        return None
    index = row_index(given)
    is_named_series = index is not None and list(index) != list(range(len(index)))
    if not (isinstance(given, Mapping) or is_named_series):
        return None
    signs: dict[str | int, int] = {}
    for name, sign in given.items():
        if not isinstance(name, str | Integral):
            raise ValueError(f"A name in `monotonic_cst` must be text or an integer: got {name!r}.")
        if isinstance(sign, bool) or not isinstance(sign, Real) or sign not in (-1, 0, 1):
            raise ValueError(f"`monotonic_cst` must give {name!r} {_WANTED}: got {sign!r}.")
        signs[str.__str__(name) if isinstance(name, str) else int(name)] = int(float(sign))
    return signs
