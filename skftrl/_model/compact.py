"""Tables of weights alone: those of a compact model, and the averages of one that learns."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._utils.types import Saved
from .index import Index
from .shape import TableShape
from .storage import Cells, Storage, final_storage, new_storage


@dataclass(eq=False)
class CompactTable:
    """A table whose cells hold the weights themselves, in the place of z and n."""

    storage: Storage
    learning_rate: float = 1.0  # at which the weights were learned

    @staticmethod
    def of(
        shape: TableShape,
        features: np.ndarray,
        weights: np.ndarray,
        rate: float,
        threshold: float | np.ndarray,
    ) -> "CompactTable":
        """Store the weights whose magnitude is above `threshold`, in the smallest storage."""
        shape, weights = shape._replace(is_compact=True), weights * (np.abs(weights) > threshold)
        kept = weights.any(axis=1)
        return CompactTable(final_storage(shape, features[kept], shape.joined(weights[kept])), rate)

    @property
    def shape(self) -> TableShape:
        return self.storage.shape

    def rate(self, replica: int) -> float:
        return self.learning_rate

    def weights(self) -> Cells:
        """Return the sorted features that were kept, and a row of weights for each."""
        features, cells = self.storage.seen()
        return features, self.weights_of(cells)

    def weights_of(self, cells: np.ndarray) -> np.ndarray:
        return self.shape.split(cells)[0]

    def bounded(self, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights  # they have been clipped

    def rewritten(
        self, cells: np.ndarray, weights: np.ndarray, shrinks: float | np.ndarray = 1
    ) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.nan_to_num(self.shape.joined(weights), copy=False)

    def with_storage(self, storage: Storage) -> "CompactTable":
        return replace(self, storage=storage)

    def copy(self, index: Index | None = None) -> "CompactTable":
        return self.with_storage(self.storage.copy(index))

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "CompactTable":
        return self.with_storage(self.storage.mapped(function, self.shape))

    def folded(self) -> "CompactTable":
        return self

    def with_outputs(
        self, sources: np.ndarray, replicas: list[int], multiples: float | np.ndarray
    ) -> "CompactTable":
        shape = self.shape._replace(n_outputs=len(sources))
        return self.with_storage(
            self.storage.mapped(lambda cells: shape.joined(cells[:, sources] * multiples), shape)
        )

    def with_features(self, sources: np.ndarray, multiples: np.ndarray) -> "CompactTable":
        storage = new_storage(self.shape._replace(n_features=len(sources)))
        storage.put(np.arange(len(sources)), self.storage.take(sources) * multiples[:, None])
        return self.with_storage(storage)

    def compact(self, threshold: float | np.ndarray) -> "CompactTable":
        return CompactTable.of(self.shape, *self._in_stored_order(), self.learning_rate, threshold)

    def _in_stored_order(self) -> Cells:
        nothing = np.zeros(0, np.int64), self.storage.arrays[0][:0]
        features, cells = map(np.concatenate, zip(nothing, *self.storage.chunks(), strict=True))
        return features, self.weights_of(cells)

    def to_dict(self, keeps_order: bool = True) -> Saved:
        """With `keeps_order`, frequent features stay first, where they share cache lines."""
        features, weights = self._in_stored_order() if keeps_order else self.weights()
        saved = {"weights": np.ascontiguousarray(weights), "rate": self.learning_rate}
        return self.shape.to_dict(features) | saved
