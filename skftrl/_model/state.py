"""What the compiled loops work on: the tables of one model, or of several side by side."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import _core
from .._input.matrix import Matrix
from .._saving import intact, saved_array
from .._utils.threads import thread_map
from .table import Table, compacted

# A call into the loops does about this many updates, so that Ctrl-C is heard within a second,
# and takes at most this many rows, so that their targets and factors stay in the cache.
_BLOCK_UPDATES = 2**24
_BLOCK_ROWS = 2**14

# The half-lives between two folds of the scale: n / scale**2 must keep its headroom.
_FOLD_AFTER = {4: 20, 8: 256}
_NEVER = 2**62


@dataclass(eq=False)
class State:
    weights: Table
    intercept: Table | None
    factors: Table | None
    n_outputs: int  # of one model
    loss_code: int = 0
    loss_parameter: float = 0.0
    half_life: float | None = None
    t: int = 0  # rows learned from
    folded_at: int = 0
    # For Poisson's cap on the derivative: each output's sum of targets above 0, and their weight.
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        self.n_features = self.weights.n_features
        self.dtype = self.weights.cells.dtype
        self.n_lanes = self.weights.cells.shape[2]
        self.n_factors = 0 if self.factors is None else self.factors.cells.shape[2]
        self.is_compact = self.weights.index is not None
        if not len(self.counts):
            self.counts = np.zeros(2 * self.n_lanes)
        self.decay, self.fold_period = 1.0, _NEVER
        if self.half_life is not None:
            self.decay = 2 ** (-1 / self.half_life)
            period = self.half_life * _FOLD_AFTER[self.dtype.itemsize]
            self.fold_period = int(min(max(period, 1), _NEVER))

    def map_tables(self, function: Callable[[Table], Table], **changes: Any) -> "State":
        tables = {"weights": self.weights, "intercept": self.intercept, "factors": self.factors}
        mapped: dict[str, Any] = {name: table and function(table) for name, table in tables.items()}
        return replace(self, **{**mapped, "counts": self.counts.copy(), **changes})

    def copy(self) -> "State":
        return self.map_tables(lambda table: table.holding(*table.seen()))

    def fold(self) -> None:
        """Multiply the scale of forgetting into the tables."""
        folded = self.map_tables(Table.folded)
        self.weights, self.intercept, self.factors = (
            folded.weights,
            folded.intercept,
            folded.factors,
        )
        self.folded_at = self.t

    def select(self, model: int) -> "State":
        """One of the models that lie side by side."""
        outputs = slice(model * self.n_outputs, (model + 1) * self.n_outputs)
        counts = self.counts.reshape(-1, 2)[outputs].flatten()
        return self.map_tables(lambda table: table.select(outputs), counts=counts)

    def compact(self, threshold: float, spread: np.ndarray) -> "State":
        """For prediction only. A weight times `spread` is in the units of `threshold`."""
        kept = [_above(self.weights, threshold / spread)]
        if self.factors is not None:
            kept.append(_above(self.factors, threshold / np.sqrt(spread)))
        # The tables share one index, so that a row is looked up once.
        features = np.unique(np.concatenate([some for some, _ in kept]))
        tables = []
        for some, weights in kept:
            aligned = np.zeros((len(features), weights.shape[1]), weights.dtype)
            aligned[np.searchsorted(features, some)] = weights
            tables.append(compacted(self.n_features, features, aligned))
        intercept = self.intercept and self.intercept.holding(*self.intercept.seen())
        factors = tables[1] if self.factors is not None else None
        return replace(self, weights=tables[0], intercept=intercept, factors=factors)

    def block_size(self, X: Matrix) -> int:
        updates_per_row = (X.mean_length + 1) * (self.n_lanes + self.n_factors)
        return min(_BLOCK_UPDATES // updates_per_row + 1, _BLOCK_ROWS)

    def margins(self, X: Matrix, n_jobs: int | None = None) -> np.ndarray:
        """For each row, the margin of every output."""
        n_rows, size = X.n_rows, self.block_size(X)
        margins = np.empty((n_rows, self.n_lanes))

        def predict(start: int) -> None:
            rows = slice(start, min(start + size, n_rows))
            _core.loops.predict(self, X, rows, margins[rows])

        thread_map(predict, range(0, n_rows, size), n_jobs)
        return margins

    def to_plain(self) -> dict[str, Any]:
        return {
            "n_features": self.n_features,
            "weights": self.weights.to_plain(),
            "intercept": self.intercept and self.intercept.to_plain(),
            "factors": self.factors and self.factors.to_plain(),
            "n_outputs": self.n_outputs,
            "half_life": self.half_life,
            "t": self.t,
            "folded_at": self.folded_at,
            "counts": self.counts.copy(),
        }

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "State":
        """The loss is not saved: it follows from the estimator's parameters."""
        n_features, n_outputs, t = (int(plain[key]) for key in ("n_features", "n_outputs", "t"))
        intact(0 < n_features < _NEVER and n_outputs > 0, "shape")
        weights = Table.from_plain(plain["weights"], n_features)
        n_lanes = weights.cells.shape[2]
        intact(n_lanes % n_outputs == 0, "shape")
        intercept = factors = None
        if plain["intercept"] is not None:
            intercept = Table.from_plain(plain["intercept"], 1)
            intact(intercept.cells.shape == (1, 2, n_lanes), "intercept")
            intact(intercept.cells.dtype == np.float64 and intercept.index is None, "intercept")
        if plain["factors"] is not None:
            factors = Table.from_plain(plain["factors"], n_features)
            intact(n_lanes == 1 and factors.cells.dtype == weights.cells.dtype, "factors")
            intact(len(factors.cells) == len(weights.cells), "factors")
            intact((factors.index is None) == (weights.index is None), "factors")
        half_life, folded_at = plain["half_life"], int(plain["folded_at"])
        intact(0 <= folded_at <= t < _NEVER and (half_life is None or half_life > 0), "clock")
        counts = saved_array(plain["counts"], (2 * n_lanes,), "counts")
        return State(
            weights, intercept, factors, n_outputs, 0, 0.0, half_life, t, folded_at, counts
        )


def _above(table: Table, threshold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    features, weights = table.weights()
    large = np.abs(weights) > threshold
    rows = large.any(axis=1)
    return features[rows], (weights * large)[rows]
