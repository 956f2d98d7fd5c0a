"""A table of FTRL state, with the hyperparameters that turn it into weights."""

import os
import sys
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._saving import intact, saved_array

_LINE = 64  # bytes; the loops may read and rewrite one line past the last feature


class Rule(NamedTuple):
    """The hyperparameters of the update, in the order in which the loops read them."""

    learning_rate: float = 1.0
    learning_rate_power: float = -0.5
    beta: float = 1.0
    initial_accumulator: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    l2_shrinkage: float = 0.0


_L1, _L2 = Rule._fields.index("l1"), Rule._fields.index("l2")
_STEP_SIZE = slice(_L1)  # the part of a rule that makes r(n)


class TooLargeError(MemoryError, ValueError):
    """A state that this machine cannot hold."""


def memory_size() -> int:
    """The machine's memory in bytes. Windows refuses what it cannot give, so needs no limit."""
    if sys.platform == "win32":
        return sys.maxsize
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def table_size(n_features: int, n_outputs: int, dtype: Any) -> int:
    return n_features * 2 * n_outputs * np.dtype(dtype).itemsize


def check_size(n_features: int, n_outputs: int, dtype: Any) -> None:
    size = table_size(n_features, n_outputs, dtype)
    if size > memory_size():
        raise TooLargeError(
            f"The state for {n_features:,} features and {n_outputs:,} outputs in "
            f"{np.dtype(dtype)} needs {size / 2**30:,.1f} GiB, and this machine has "
            f"{memory_size() / 2**30:,.1f} GiB of memory. Hash to fewer columns, or use float32."
        )


def stack_rules(rules: list[Rule], n_outputs: int) -> np.ndarray:
    """A column of hyperparameters for each output of each model."""
    return np.ascontiguousarray(np.repeat(np.array(rules, np.float64), n_outputs, axis=0).T)


class Table:
    """`cells[feature]` holds z of every output, then n of every output.

    The memory is zeros that the system hands out only when they are touched.
    """

    # A compact table's features, and a directory into them: see `compacted`.
    index: tuple[np.ndarray, np.ndarray, int] | None = None

    def __init__(
        self,
        n_features: int,
        dtype: Any,
        rules: np.ndarray,
        pieces: np.ndarray | None = None,
        seed: int = 0,
    ) -> None:
        n_outputs = rules.shape[1]
        check_size(n_features, n_outputs, dtype)
        size = table_size(n_features, n_outputs, dtype)
        memory = np.zeros(size + 2 * _LINE, np.uint8)
        start = -memory.ctypes.data % _LINE
        self.cells = memory[start : start + size].view(dtype).reshape(n_features, 2, n_outputs)
        self.n_features = n_features
        self.rules = rules
        self.scale = np.ones(1)  # of forgetting: the cells hold z / scale and n / scale**2
        self.pieces, self.seed = pieces, seed  # of the initial weights

    def seen(self) -> tuple[np.ndarray, np.ndarray]:
        """The features whose state is not all 0, and a copy of their cells."""
        places = np.flatnonzero(_core.loops.is_seen(self.cells))
        features = places if self.index is None else self.index[0][places]
        return features, self.cells.take(places, axis=0)

    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        """The features seen, and for each a row of weights."""
        features, cells = self.seen()
        return features, _core.loops.derive(self, cells)[0]

    def holding(
        self, features: np.ndarray, cells: np.ndarray, rules: np.ndarray | None = None
    ) -> "Table":
        """A new table like this one, in which only these features have been seen."""
        rules = self.rules if rules is None else rules
        table = Table(self.n_features, self.cells.dtype, rules, self.pieces, self.seed)
        table._put(features, cells)
        table.scale[:] = self.scale
        return table

    def start_from(self, features: np.ndarray, weights: np.ndarray) -> None:
        """Give some features of a new table these weights."""
        cells = self.cells[features]
        self._write(cells, weights, -np.sign(weights) * self.rules[_L1])
        self._put(features, cells)

    def _put(self, features: np.ndarray, cells: np.ndarray) -> None:
        """`self.cells[features] = cells`. NumPy is many times faster with one item for a cell."""
        width = 2 * self.cells.shape[2]
        target, source = (
            np.ascontiguousarray(array, self.cells.dtype).reshape(-1, width)
            for array in (self.cells, cells)
        )
        cell = f"V{width * self.cells.itemsize}"
        target.view(cell)[:, 0][features] = source.view(cell)[:, 0]

    def _write(self, cells: np.ndarray, weights: np.ndarray, threshold: np.ndarray) -> None:
        """Set z so that the cells give `weights`. `threshold` is the part of z that L1 removes."""
        divisor = _core.loops.derive(self, cells)[1] + self.rules[_L2]
        if np.any((divisor == 0) & (weights != 0)):
            raise ValueError(NO_DIVISOR)
        with np.errstate(over="ignore", invalid="ignore"):
            cells[:, 0] = (threshold - weights * divisor) / self.scale
        if not np.isfinite(cells).all():
            raise ValueError(
                f"These weights are too large to store in {cells.dtype} at this learning rate."
            )

    def retuned(self, rules: np.ndarray, pieces: np.ndarray | None, seed: int) -> "Table":
        """This table under other hyperparameters. New step sizes leave the weights as they are."""
        if np.array_equal(rules[_STEP_SIZE], self.rules[_STEP_SIZE]):
            table = copy(self)
        else:
            features, cells = self.seen()
            table = self.holding(features[:0], cells[:0], self.rules.copy())
            table.rules[_STEP_SIZE] = rules[_STEP_SIZE]
            threshold = (cells[:, 0] * self.scale).clip(-self.rules[_L1], self.rules[_L1])
            table._write(cells, _core.loops.derive(self, cells)[0], threshold)
            table._put(features, cells)
        table.rules, table.pieces, table.seed = rules, pieces, seed
        return table

    def folded(self) -> "Table":
        """This table with its scale multiplied in. A new one, as other threads may be reading."""
        features, cells = self.seen()
        cells *= np.array([self.scale, self.scale**2], cells.dtype)
        cells[np.abs(cells) < np.finfo(cells.dtype).tiny] = 0  # subnormal arithmetic is slow
        table = self.holding(features, cells)
        table.scale[:] = 1
        return table

    def select(self, outputs: slice) -> "Table":
        """A table of some of the outputs."""
        features, cells = self.seen()
        table = self.holding(features, cells[:, :, outputs], self.rules[:, outputs].copy())
        table.pieces = None
        return table

    def to_plain(self) -> dict[str, Any]:
        if self.index is not None:
            return {"features": self.index[0], "weights": -self.cells[:-1, 0]}
        features, cells = self.seen()
        features = features.astype(np.min_scalar_type(self.n_features))
        return {
            "features": features,
            "cells": cells,
            "rules": self.rules,
            "scale": self.scale[0].item(),
        }

    @staticmethod
    def from_plain(plain: dict[str, Any], n_features: int) -> "Table":
        """The initial weights are not saved: they follow from the estimator's parameters."""
        features = np.array(plain["features"]).astype(np.int64, casting="same_kind")
        intact(features.ndim == 1, "features")
        intact((np.diff(features, prepend=-1, append=n_features) > 0).all(), "features")
        numbers = np.asarray(plain["weights" if "weights" in plain else "cells"])
        intact(numbers.dtype in (np.float32, np.float64) and np.isfinite(numbers).all(), "state")
        n_outputs = numbers.shape[-1]
        intact(n_outputs > 0, "state")
        if "weights" in plain:
            intact(numbers.shape == (len(features), n_outputs), "state")
            return compacted(n_features, features, numbers)
        intact(numbers.shape == (len(features), 2, n_outputs), "state")
        rules = saved_array(plain["rules"], (len(Rule._fields), n_outputs), "hyperparameters")
        intact((numbers[:, 1] >= 0).all() and (rules[0] > 0).all(), "state")
        intact(0 <= plain["scale"] <= 1, "scale")
        table = Table(n_features, numbers.dtype, rules)
        table._put(features, numbers)
        table.scale[:] = plain["scale"]
        return table


NO_DIVISOR = (
    "Weights cannot start away from 0 while `beta`, `initial_accumulator` and the L2 penalty are "
    "all 0, as the state could not hold them. Raise one of these."
)


def compacted(n_features: int, features: np.ndarray, weights: np.ndarray) -> Table:
    """A table for prediction only, with cells for these rising features and one for all others."""
    # Under the default rule and with n = 0, a weight is -z.
    table = Table(len(features) + 1, weights.dtype, stack_rules([Rule()], weights.shape[1]))
    table.cells[:-1, 0] = -weights
    table.n_features = n_features
    shift = (n_features // (len(features) + 1)).bit_length()  # a few features to each entry
    directory = np.searchsorted(features >> shift, np.arange((n_features >> shift) + 2))
    table.index = (features.astype(np.int64), directory.astype(np.int64), shift)
    return table
