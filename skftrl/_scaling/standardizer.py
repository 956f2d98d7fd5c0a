"""The centres and scales that a model applies to the columns of X."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._saving import check_saved, saved_array
from .._utils.sorted_keys import look_up
from .._utils.types import Saved


@dataclass(frozen=True, eq=False)
class Standardizer:
    """The model sees ``(x - center) / scale`` in some columns, and the others as they are.

    A column that has been constant has the scale 0, and the model sees 0.
    ``_core/standardize.pxd`` applies all this.
    """

    columns: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # rising
    centers: np.ndarray = field(default_factory=lambda: np.zeros(0))
    scales: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @cached_property
    def n_columns(self) -> int:
        return len(self.columns)

    @cached_property
    def inverse_scales(self) -> np.ndarray:
        return np.divide(1, self.scales, out=np.zeros(self.n_columns), where=self.scales > 0)

    @cached_property
    def centered(self) -> np.ndarray:
        """The positions of the columns that have a centre. Those have an entry in every row."""
        return np.flatnonzero(self.centers).astype(np.int64)

    def by_column(self, n_features: int) -> np.ndarray:
        """Return `of` for every column, as dense rows need it."""
        if "_by_column" not in vars(self):
            vars(self)["_by_column"] = self.of(np.arange(n_features))
        return vars(self)["_by_column"]

    def of(self, columns: np.ndarray) -> np.ndarray:
        """Return the centre and the inverse scale of each of these columns, as two rows."""
        centers = look_up(self.columns, self.centers, columns)
        return np.array([centers, look_up(self.columns, self.inverse_scales, columns, default=1)])

    def to_dict(self) -> Saved:
        return {"columns": self.columns, "centers": self.centers, "scales": self.scales}

    @staticmethod
    def from_dict(saved: Saved, n_features: int) -> "Standardizer":
        columns = saved_columns(saved["columns"], n_features)
        centers, scales = (saved_array(saved[k], columns.shape, k) for k in ("centers", "scales"))
        check_saved(np.isfinite([centers, scales]).all() and (scales >= 0).all(), "scales")
        return Standardizer(columns, centers, scales)


def saved_columns(saved: object, n_features: int) -> np.ndarray:
    columns = np.array(saved).astype(np.int64, casting="same_kind")
    check_saved(columns.ndim == 1 and (columns[:-1] < columns[1:]).all(), "standardised columns")
    check_saved(((columns >= 0) & (columns < n_features)).all(), "standardised columns")
    return columns
