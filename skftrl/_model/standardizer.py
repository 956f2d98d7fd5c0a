"""`standardize`: between the user's units of the columns and those in which the model learns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._saving import intact, saved_array

OUTLIER_SPREADS = 16.0  # a value further out than this is predicted from, and not learned from


def _no_numbers() -> np.ndarray:
    return np.zeros(0)


def _exceeds(rows: sp.csr_matrix, limits: np.ndarray) -> np.ndarray:
    """For each row, whether one of its entries is beyond that entry's limit."""
    n_beyond = np.r_[0, np.cumsum(np.abs(rows.data) > limits)]
    return np.diff(n_beyond[rows.indptr]) > 0


@dataclass(frozen=True, eq=False)
class Standardizer:
    """The model sees ``(x - center) / scale`` in some columns, and the others as they are.

    A column that has been constant has the scale 0, and the model sees 0. A value that is further
    from its centre than its limit is an outlier. ``_core/standardize.pxi`` applies all this.
    """

    columns: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # rising
    centers: np.ndarray = field(default_factory=_no_numbers)
    scales: np.ndarray = field(default_factory=_no_numbers)
    limits: np.ndarray = field(default_factory=_no_numbers)
    common_limit: float = np.inf  # of all other columns

    @cached_property
    def n_columns(self) -> int:
        return len(self.columns)

    @cached_property
    def inverse_scales(self) -> np.ndarray:
        return np.divide(1, self.scales, out=np.zeros(self.n_columns), where=self.scales > 0)

    @cached_property
    def centered(self) -> np.ndarray:
        """The places of the columns that have a centre, and so occur in every row."""
        return np.flatnonzero(self.centers).astype(np.int64)

    def by_column(self, n_features: int) -> np.ndarray:
        """`of` every column, for dense rows."""
        if "_by_column" not in vars(self):
            vars(self)["_by_column"] = self.of(np.arange(n_features))
        return vars(self)["_by_column"]

    def of(self, columns: np.ndarray) -> np.ndarray:
        """The centre, the inverse scale and the limit of each of these columns."""
        known = np.array([self.centers, self.inverse_scales, self.limits])
        table = np.c_[known, [0, 1, self.common_limit]]
        places = self.columns.searchsorted(columns)
        places[np.r_[self.columns, -1][places] != columns] = -1
        return np.ascontiguousarray(table[:, places])

    def deviations(self, rows: sp.csr_matrix) -> sp.csr_matrix:
        """Some rows less the centres."""
        if not len(self.centered):
            return rows
        n_rows, n_centered = rows.shape[0], len(self.centered)
        centers = (
            np.tile(self.centers[self.centered], n_rows),
            np.tile(self.columns[self.centered], n_rows),
            np.arange(n_rows + 1) * n_centered,
        )
        return rows - sp.csr_matrix(centers, rows.shape)

    def transform(self, rows: sp.csr_matrix, keep_outliers: bool = False) -> sp.csr_matrix:
        """Some rows as the model sees them. Those with an outlier are left out, or else emptied."""
        rows = self.deviations(rows)
        _, inverse_scales, limits = self.of(rows.indices)
        is_learned = ~_exceeds(rows, limits)
        values = rows.data * inverse_scales * is_learned.repeat(np.diff(rows.indptr))
        scaled = sp.csr_matrix((values, rows.indices, rows.indptr), rows.shape, copy=True)
        scaled.eliminate_zeros()
        return scaled if keep_outliers else scaled[is_learned]

    def has_outlier(self, rows: sp.csr_matrix) -> np.ndarray:
        rows = self.deviations(rows)
        return _exceeds(rows, self.of(rows.indices)[2])

    def widened(self, column: int, deviation: float) -> tuple["Standardizer", float]:
        """With this deviation as an ordinary one, and the ratio of the new scale to the old."""
        center, inverse_scale, _ = self.of(np.array([column]))[:, 0]
        others = self.columns != column
        # A column that was left alone comes to the size of the others that are.
        scale = deviation / (self.common_limit / OUTLIER_SPREADS if others.all() else 1)
        place = self.columns.searchsorted(column)
        arrays = self.columns, self.centers, self.scales, self.limits
        items = column, center, scale, OUTLIER_SPREADS * deviation
        new = [np.insert(a[others], place, item) for a, item in zip(arrays, items, strict=True)]
        return Standardizer(*new, self.common_limit), scale * inverse_scale or 1.0  # type: ignore[call-arg,arg-type]

    def to_plain(self) -> dict[str, Any]:
        names = "columns", "centers", "scales", "limits", "common_limit"
        return {name: getattr(self, name) for name in names}

    @staticmethod
    def from_plain(plain: dict[str, Any], n_features: int) -> "Standardizer":
        columns = np.array(plain["columns"]).astype(np.int64, casting="same_kind")
        intact(columns.ndim == 1, "standardised columns")
        intact((np.diff(columns, prepend=-1, append=n_features) > 0).all(), "standardised columns")
        centers, scales, limits = (
            saved_array(plain[name], columns.shape, name)
            for name in ("centers", "scales", "limits")
        )
        common_limit = float(plain["common_limit"])
        intact(np.isfinite([centers, scales]).all() and (scales >= 0).all(), "scales")
        intact((limits >= 0).all() and common_limit > 0, "limits")
        return Standardizer(columns, centers, scales, limits, common_limit)
