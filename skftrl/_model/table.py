"""Tables: FTRL's state with the hyperparameters that turn it into weights, or weights alone."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._saving import intact, saved_array
from .storage import NO_WORK, Cells, DenseStorage, Shape, SparseStorage, Storage, Work, new_storage

NO_DIVISOR = (
    "Weights cannot start away from 0 while `beta`, `initial_accumulator` and the L2 penalty are "
    "all 0, as the state could not hold them. Raise one of these."
)


class Rule(NamedTuple):
    """The hyperparameters of the update, in the order in which the loops read them."""

    learning_rate: float = 1.0
    learning_rate_power: float = -0.5
    beta: float = 1.0
    initial_accumulator: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    l2_shrinkage: float = 0.0


_STEP_SIZE = slice(Rule._fields.index("l1"))  # the part of a rule that makes r(n)


def stack_rules(rules: list[Rule], n_outputs: int) -> np.ndarray:
    """A column of hyperparameters for each output of each candidate."""
    return np.ascontiguousarray(np.repeat(np.array(rules, np.float64), n_outputs, axis=0).T)


@dataclass(eq=False)
class Table:
    """A feature's cell holds z of every output, then n of every output.

    Other threads may be predicting from a table, so a change to all its cells makes a new one.
    """

    storage: Storage
    rules: np.ndarray
    pieces: np.ndarray | None = None  # the distribution of the initial weights
    seed: int = 0  # of their draws
    # Forgetting shrinks only this: the cells hold z / scale and n / scale**2.
    scale: np.ndarray = field(default_factory=lambda: np.ones(1))

    @property
    def shape(self) -> Shape:
        return self.storage.shape

    @property
    def rule(self) -> Any:
        """The rules by name, each as an array over the outputs."""
        return Rule(*self.rules)

    @property
    def rate(self) -> float:
        """The learning rate of the first output."""
        return self.rule.learning_rate[0].item()

    def weights(self) -> Cells:
        """The features seen, rising, and for each a row of weights."""
        features, cells = self.storage.seen()
        return features, self.weights_of(cells)

    def weights_of(self, cells: np.ndarray) -> np.ndarray:
        return _core.loops.derive(self, cells)[0]

    def count_nonzero(self) -> np.ndarray:
        """The number of weights of each output that are not 0."""
        counts = np.zeros(self.shape.n_outputs, np.int64)
        for _, cells in self.storage.pieces():
            counts += np.count_nonzero(self.weights_of(cells), axis=0)
        return counts

    def with_storage(self, storage: Storage, **changes: Any) -> "Table":
        return replace(self, storage=storage, **{"scale": self.scale.copy(), **changes})

    def copy(self) -> "Table":
        return self.with_storage(self.storage.copy())

    def mapped(self, function: Callable[[np.ndarray], np.ndarray], **changes: Any) -> "Table":
        """A new table with a function of the cells. New `rules` may bring other outputs."""
        n_outputs = changes.get("rules", self.rules).shape[1]
        return self.with_storage(self.storage.mapped(function, n_outputs), **changes)

    def make_room(self, n_more: int, work: Work = NO_WORK, n_jobs: int | None = None) -> None:
        self.storage = self.storage.with_room(n_more, work, n_jobs)

    def set_weights(self, features: np.ndarray, weights: np.ndarray) -> None:
        """Give some features of a new table these weights."""
        cells = self._checked(self.cells_for(self.storage.take(features), weights), weights)
        self.make_room(len(features))
        self.storage.put(features, cells)

    def cells_for(self, cells: np.ndarray, weights: np.ndarray, slack: Any = None) -> np.ndarray:
        """The cells, with z set to give `weights`. `slack` is the part of z that L1 removes."""
        if slack is None:
            slack = -np.sign(weights) * self.rule.l1
        with np.errstate(over="ignore", invalid="ignore"):
            cells[:, 0] = (slack - weights * self._divisors(cells)) / self.scale
        return cells

    def _divisors(self, cells: np.ndarray) -> np.ndarray:
        return _core.loops.derive(self, cells)[1] + self.rule.l2

    def _checked(self, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if np.any((self._divisors(cells) == 0) & (weights != 0)):
            raise ValueError(NO_DIVISOR)
        if not np.isfinite(cells).all():
            raise ValueError(
                f"These weights are too large to store in {cells.dtype} at this learning rate."
            )
        return cells

    def rescale_feature(self, feature: int, ratio: float) -> None:
        """Keep a feature's part of every margin, now that its values are divided by `ratio`."""
        cells = self.storage.take(features := np.array([feature]))
        if cells.any():
            weights = self.weights_of(cells).astype(np.float64) * ratio
            cells[:, 1] = cells[:, 1].astype(np.float64) / ratio / ratio
            self.storage.put(features, np.nan_to_num(self.cells_for(cells, weights)))

    def forget_feature(self, feature: int, outputs: np.ndarray) -> None:
        """Make a feature start afresh in the outputs of this mask."""
        cells = self.storage.take(features := np.array([feature]))
        cells[:, :, outputs] = 0
        self.storage.put(features, cells)

    def with_rules(self, rules: np.ndarray, pieces: np.ndarray | None, seed: int) -> "Table":
        """This table under other hyperparameters. New step sizes leave the weights as they are."""
        table = copy(self)
        if not np.array_equal(rules[_STEP_SIZE], self.rules[_STEP_SIZE]):
            between = replace(self, rules=self.rules.copy())  # new step sizes, old penalties
            between.rules[_STEP_SIZE] = rules[_STEP_SIZE]

            def keep_weights(cells: np.ndarray) -> np.ndarray:
                weights = self.weights_of(cells)
                slack = (cells[:, 0] * self.scale).clip(-self.rule.l1, self.rule.l1)
                return between._checked(between.cells_for(cells, weights, slack), weights)

            table = self.mapped(keep_weights)
        table.rules, table.pieces, table.seed = rules, pieces, seed
        return table

    def folded(self) -> "Table":
        """This table with its scale multiplied in."""

        def fold(cells: np.ndarray) -> np.ndarray:
            cells *= np.array([self.scale, self.scale**2], cells.dtype)
            cells[np.abs(cells) < np.finfo(cells.dtype).tiny] = 0  # subnormal arithmetic is slow
            return cells

        return self.mapped(fold, scale=np.ones(1))

    def without_faded(self) -> "Table":
        """This table without the state that forgetting has taken below rounding."""

        def sizes(cells: np.ndarray) -> np.ndarray:
            state = np.maximum(np.abs(cells[:, 0]), np.sqrt(cells[:, 1])) * self.scale
            return np.stack([np.abs(self.weights_of(cells)), state], axis=1)

        # A weight is negligible beside the largest. State must also be so beside `beta`, which
        # a feature starts with, or the next step would differ.
        largest = np.zeros((2, self.shape.n_outputs))
        for _, cells in self.storage.pieces():
            largest = np.maximum(largest, sizes(cells).max(axis=0))
        largest[1] = np.minimum(largest[1], self.rule.beta + np.sqrt(self.rule.initial_accumulator))
        bounds = largest * np.finfo(self.shape.dtype).eps / 2

        def drop(cells: np.ndarray) -> np.ndarray:
            return np.where((sizes(cells) <= bounds).all(axis=1, keepdims=True), 0, cells)

        return self.mapped(drop)

    def select(self, outputs: slice) -> "Table":
        """A table of some of the outputs."""
        rules = self.rules[:, outputs].copy()
        return self.mapped(lambda cells: cells[:, :, outputs], rules=rules, pieces=None)

    def compact(self, threshold: Any) -> "CompactTable":
        """The weights whose magnitude is above `threshold`."""
        features, cells = self.storage.seen()
        weights = self.weights_of(cells)
        is_large = np.abs(weights) > threshold
        kept = np.flatnonzero(is_large.any(axis=1))
        # Frequent features go first, so that they share cache lines.
        kept = kept[np.argsort(-cells[kept, 1].sum(axis=1), kind="stable")]
        return CompactTable(
            self.shape.n_features, features[kept], (weights * is_large)[kept], self.rate
        )

    def to_plain(self) -> dict[str, Any]:
        features, cells = self.storage.seen()
        return {
            "features": features.astype(np.min_scalar_type(self.shape.n_features)),
            "cells": cells,
            "rules": self.rules,
            "scale": self.scale[0].item(),
        }

    @staticmethod
    def from_plain(plain: dict[str, Any], n_features: int) -> "Table":
        """The initial weights are not saved: they follow from the estimator's parameters."""
        features, cells = _saved_cells(plain["features"], plain["cells"], n_features)
        n_outputs = cells.shape[-1]
        intact(cells.shape == (len(features), 2, n_outputs), "state")
        rules = saved_array(plain["rules"], (len(Rule._fields), n_outputs), "hyperparameters")
        intact((cells[:, 1] >= 0).all() and (rules[0] > 0).all(), "state")
        intact(0 <= plain["scale"] <= 1, "scale")
        storage = new_storage(Shape(n_features, n_outputs, cells.dtype), len(features))
        storage.put(features, cells)
        return Table(storage, rules, scale=np.array([plain["scale"]], np.float64))


class CompactTable:
    """For prediction only: a feature's cell holds the weight of every output."""

    def __init__(
        self, n_features: int, features: np.ndarray, weights: np.ndarray, rate: float
    ) -> None:
        self.rate = rate  # at which they were learned
        self.shape = Shape(n_features, weights.shape[1], weights.dtype, depth=1)
        self.storage: Storage
        if 4 * len(features) >= n_features or n_features == 1:  # an index would be the larger
            self.storage = DenseStorage(self.shape)
        else:
            self.storage = SparseStorage(self.shape, len(features), is_final=True)
        self.storage.put(features, weights)

    def weights(self) -> Cells:
        """The features kept, rising, and for each a row of weights."""
        features, cells = self.storage.seen()
        return features, cells[:, 0]

    def compact(self, threshold: Any) -> "CompactTable":
        features, weights = self._in_stored_order()
        weights = weights * (np.abs(weights) > threshold)
        kept = weights.any(axis=1)
        return CompactTable(self.shape.n_features, features[kept], weights[kept], self.rate)

    def _in_stored_order(self) -> Cells:
        nothing = np.zeros(0, np.int64), self.storage.cells[:0]
        features, cells = map(np.concatenate, zip(nothing, *self.storage.pieces(), strict=True))
        return features, cells[:, 0]

    def to_plain(self) -> dict[str, Any]:
        features, weights = self._in_stored_order()
        features = features.astype(np.min_scalar_type(self.shape.n_features))
        return {"features": features, "weights": weights, "rate": self.rate}

    @staticmethod
    def from_plain(plain: dict[str, Any], n_features: int) -> "CompactTable":
        if (
            "cells" in plain
        ):  # format 1 kept the intercept's whole state, which only a table can read
            return Table.from_plain(plain, n_features).compact(0)
        features, weights = _saved_cells(plain["features"], plain["weights"], n_features)
        intact(weights.shape[:-1] == features.shape, "state")
        return CompactTable(n_features, features, weights, float(plain["rate"]))


def _saved_cells(features: Any, numbers: Any, n_features: int) -> Cells:
    features = np.array(features).astype(np.int64, casting="same_kind")
    intact(features.ndim == 1, "features")
    rising = np.sort(features, kind="stable")
    intact((np.diff(rising, prepend=-1, append=n_features) > 0).all(), "features")
    numbers = np.asarray(numbers)
    intact(numbers.dtype in (np.float32, np.float64) and np.isfinite(numbers).all(), "state")
    intact(numbers.ndim >= 2 and numbers.shape[-1] > 0, "state")
    return features, numbers
