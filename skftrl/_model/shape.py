"""The shape of a table and of its cells."""

from typing import NamedTuple

import numpy as np

from .._utils.memory import LINE
from .._utils.types import Saved


class TableShape(NamedTuple):
    """A table has a cell for each feature, and a cell has numbers for each output."""

    n_features: int
    n_outputs: int
    dtype: np.dtype
    is_vector: bool = False  # the outputs share one n
    is_compact: bool = False  # a cell holds only the weights
    by_column: bool = True  # the loops look up only the columns of X, so other tables are dense

    @property
    def stride(self) -> int:
        """The number of outputs, padded so that the loops work on whole parts of a line."""
        if self.n_outputs == 1 and not self.is_vector:
            return 1
        part = LINE // (2 if self.is_vector else 4) // self.dtype.itemsize
        return -(-self.n_outputs // part) * part

    @property
    def n_roots(self) -> int:
        return 0 if self.is_compact else 1 if self.is_vector else self.n_outputs

    @property
    def cell_length(self) -> int:
        """The numbers in a cell. ``_core/table.pxd`` has their layout."""
        return self.stride + (self.stride if self.n_roots > 1 else self.n_roots)

    @property
    def cell_bytes(self) -> int:
        return self.cell_length * self.dtype.itemsize

    @property
    def parts(self) -> list[slice]:
        """The slices of a cell that are stored in separate arrays.

        The root of a vector lies apart, so that the vector fills whole cache lines.
        """
        if self.is_vector and not self.is_compact:
            return [slice(0, self.stride), slice(self.stride, self.cell_length)]
        return [slice(0, self.cell_length)]

    def split(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return views of the cells' z (or weights) and of their roots of n."""
        return cells[:, : self.n_outputs], cells[:, self.stride : self.stride + self.n_roots]

    def joined(self, z: np.ndarray, roots: float | np.ndarray = 0) -> np.ndarray:
        """Make cells from their two parts. This undoes `split`."""
        cells = np.zeros((len(z), self.cell_length), self.dtype)
        for part, values in zip(self.split(cells), (z, roots), strict=True):
            part[:] = values
        return cells

    @property
    def feature_type(self) -> type:
        """The narrower type that can number the features."""
        return np.int32 if self.n_features < 2**31 else np.int64

    def to_dict(self, features: np.ndarray) -> Saved:
        """Return the entries that every saved table has."""
        return {
            "features": features.astype(np.min_scalar_type(self.n_features)),
            "n_features": self.n_features,
            "n_outputs": self.n_outputs,
        }
