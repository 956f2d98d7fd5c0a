"""What the compiled loops work on: the tables of one model, or of candidates side by side."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._core import loops
from .._input.matrix import Matrix
from .._saving import intact, saved_array
from .._utils.memory import free_memory
from .standardizer import Standardizer
from .storage import Work
from .table import CompactTable, Table

# A call into the loops does about this many updates, so that Ctrl-C is heard within a second,
# and takes at most this many rows, so that their targets and multipliers stay in the cache.
_BLOCK_UPDATES = 2**24
_BLOCK_ROWS = 2**14

# In half-lives: how often faded features are dropped, and by the bytes of a number how often the
# scale of forgetting is folded into the cells, so that n / scale**2 keeps its headroom.
_SWEEP_AFTER = 20
_FOLD_AFTER = {4: 20, 8: 256}

# From here on, float32 would begin to round small steps away: see `add_changes` in update.pxi.
_FIRST_DITHERED_STEP = 10_000_000
_MAX_STEP = 2**62

_UNCHECKED_BYTES = 2**24  # of growth in one call


@dataclass(eq=False)
class BaseState:
    """What is needed to compute margins."""

    weights: Any
    intercept: Any
    factors: Any
    standardizer: Standardizer
    n_outputs: int  # of one candidate
    t: int = 0  # rows learned from

    def __post_init__(self) -> None:
        self.n_features, self.n_all_outputs, self.dtype, _ = self.weights.shape
        self.n_factors = 0 if self.factors is None else self.factors.shape.n_outputs

    def block_size(self, X: Matrix, n_outputs: int | None = None) -> int:
        n_updates = (X.mean_length + 1) * ((n_outputs or self.n_all_outputs) + self.n_factors)
        return min(_BLOCK_UPDATES // n_updates + 1, _BLOCK_ROWS)

    def compact(self, threshold: float, spread: np.ndarray) -> "CompactState":
        """For prediction only. A weight times `spread` is in the units of `threshold`."""
        return CompactState(
            self.weights.compact(threshold / spread),
            self.intercept and self.intercept.compact(0),
            self.factors and self.factors.compact(threshold / np.sqrt(spread)),
            self.standardizer,
            self.n_outputs,
            self.t,
        )

    def to_plain(self) -> dict[str, Any]:
        return {
            "n_features": self.n_features,
            "weights": self.weights.to_plain(),
            "intercept": self.intercept and self.intercept.to_plain(),
            "factors": self.factors and self.factors.to_plain(),
            "standardizer": self.standardizer.to_plain(),
            "n_outputs": self.n_outputs,
            "t": self.t,
        }


def _saved_parts(plain: dict[str, Any], kind: Any) -> tuple[Any, Any, Any, Standardizer, int, int]:
    """The fields of a `BaseState`, whose tables are of this kind."""
    n_features, n_outputs, t = (int(plain[key]) for key in ("n_features", "n_outputs", "t"))
    intact(0 < n_features < 2**63 - 1 and n_outputs > 0 and 0 <= t < _MAX_STEP, "shape")
    weights = kind.from_plain(plain["weights"], n_features)
    _, n_all_outputs, dtype, _ = weights.shape
    intact(n_all_outputs % n_outputs == 0, "shape")
    intercept = factors = None
    if plain["intercept"] is not None:
        intercept = kind.from_plain(plain["intercept"], 1)
        intact(intercept.shape[1:3] == (n_all_outputs, np.float64), "intercept")
    if plain["factors"] is not None:
        factors = kind.from_plain(plain["factors"], n_features)
        intact(n_all_outputs == 1 and factors.shape.dtype == dtype, "factors")
    standardizer = Standardizer.from_plain(plain["standardizer"], n_features)
    return weights, intercept, factors, standardizer, n_outputs, t


class CompactState(BaseState):
    """Weights alone."""

    is_compact = True

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "CompactState":
        return CompactState(*_saved_parts(plain, CompactTable))


@dataclass(eq=False)
class State(BaseState):
    """A state that can learn."""

    is_compact = False

    weights: Table
    intercept: Table | None
    factors: Table | None
    half_life: float | None = None
    folded_at: int = 0
    # For the cap on a log link's gradient: each output's sum of targets above 0, and their weight.
    positive_sums: np.ndarray = field(default_factory=lambda: np.zeros(0))
    gradient_bounds: np.ndarray | None = None  # of each output, against wild targets
    # These follow from the estimator's parameters, and are not saved.
    loss_code: int = 0
    loss_parameter: float = 0.0
    inclusion: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not len(self.positive_sums):
            self.positive_sums = np.zeros(2 * self.n_all_outputs)
        self.decay = 1.0 if self.half_life is None else 2 ** (-1 / self.half_life)
        # A model that forgets soon never holds the sums of a long stream.
        stalls = self.dtype == np.float32 and self._in_steps(_SWEEP_AFTER) > _FIRST_DITHERED_STEP
        self.first_dithered_step = _FIRST_DITHERED_STEP if stalls else _MAX_STEP

    def _in_steps(self, n_half_lives: int) -> int:
        return int(min(max((self.half_life or np.inf) * n_half_lives, 1), _MAX_STEP))

    def map_tables(self, function: Callable[[Table], Table], **changes: Any) -> "State":
        """A state that shares nothing with this one, unless `function` lets the tables do so."""
        tables = {"weights": self.weights, "intercept": self.intercept, "factors": self.factors}
        new: dict[str, Any] = {name: table and function(table) for name, table in tables.items()}
        new["positive_sums"] = self.positive_sums.copy()
        new["gradient_bounds"] = (
            None if self.gradient_bounds is None else self.gradient_bounds.copy()
        )
        return replace(self, **(new | changes))

    def copy(self) -> "State":
        return self.map_tables(Table.copy)

    def with_outputs(
        self, function: Callable[[Table], Table], sources: Any, **changes: Any
    ) -> "State":
        """With other outputs, each of which takes the small statistics of its source."""
        return self.map_tables(
            function,
            positive_sums=self.positive_sums.reshape(-1, 2)[sources].flatten(),
            gradient_bounds=None
            if self.gradient_bounds is None
            else self.gradient_bounds[sources].copy(),
            **changes,
        )

    def select(self, candidate: int) -> "State":
        """One of the candidates that lie side by side."""
        outputs = slice(candidate * self.n_outputs, (candidate + 1) * self.n_outputs)
        return self.with_outputs(lambda table: table.select(outputs), outputs)

    def sweep(self) -> int:
        """Do what forgetting needs at this step, and return the steps until it next needs any."""
        if self.half_life is None:
            return _MAX_STEP
        since, period = self.t - self.folded_at, self._in_steps(_SWEEP_AFTER)
        fold_period = self._in_steps(_FOLD_AFTER[self.dtype.itemsize])
        if since >= fold_period:
            folded = self.map_tables(Table.folded)
            self.weights, self.intercept = folded.weights, folded.intercept
            self.factors, self.folded_at = folded.factors, self.t
        if since >= fold_period or (since and since % period == 0):
            self.weights = self.weights.without_faded()
            self.factors = self.factors and self.factors.without_faded()
        since = self.t - self.folded_at
        return min(period - since % period, fold_period - since)

    def reserve(self, X: Matrix, n_rows: int, n_passes: int = 1, n_jobs: int | None = None) -> None:
        """Choose the storage for a call, and refuse the call now if its features cannot fit."""
        most_new = X.values.size + self.standardizer.n_columns
        if most_new <= self.weights.storage.n_free() and (
            self.factors is None or most_new <= self.factors.storage.n_free()
        ):
            return
        tables = [t for t in (self.weights, self.factors) if t and t.storage.index is not None]
        # A sweep of faded features makes a new table, so with forgetting no past work pays for it.
        rows_coming = min(n_passes * n_rows, self._in_steps(_SWEEP_AFTER))
        rows_done = self.t if self.half_life is None else 0
        work = Work(rows_coming * X.mean_length, rows_done * X.mean_length)
        for table in tables:
            table.make_room(0, work, n_jobs)
        peak = sum(table.storage.peak_bytes(most_new) for table in tables)
        if peak > _UNCHECKED_BYTES and peak > free_memory():
            # Growing row by row might fail half way, so count the features and grow beforehand.
            columns = np.arange(self.n_features) if X.indices is None else X.indices
            n_admitted = int(1.1 * self.inclusion * most_new)
            for table in tables:
                n_new = min(table.storage.count_absent(columns), n_admitted)
                table.make_room(n_new + self.standardizer.n_columns)

    def grow(self) -> None:
        """Double the sparse table that has the least room."""
        table = min(filter(None, (self.weights, self.factors)), key=lambda t: t.storage.n_free())
        table.make_room(int(table.storage.n_free()) + 1)

    def widen(self, column: int, deviation: float) -> float:
        """Make a column's scale fit this deviation, changing no prediction. Returns the ratio."""
        # The scale goes first: a thread that predicts meanwhile then underrates the column briefly.
        self.standardizer, ratio = self.standardizer.widened(column, deviation)
        for table in filter(None, (self.weights, self.factors)):
            table.rescale_feature(column, ratio)
        return ratio

    def tighten_gradient_bounds(self) -> None:
        """Take back the headroom, or a wild target would vouch for itself in each new pass."""
        if (bounds := self.gradient_bounds) is not None:
            bounds[:] = np.maximum(bounds / loops.GRADIENT_HEADROOM, np.minimum(bounds, 1))

    def to_plain(self) -> dict[str, Any]:
        bounds = self.gradient_bounds
        return super().to_plain() | {
            "half_life": self.half_life,
            "folded_at": self.folded_at,
            "positive_sums": self.positive_sums.copy(),
            "gradient_bounds": None if bounds is None else bounds.copy(),
        }

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "State":
        weights, *others, t = _saved_parts(plain, Table)
        half_life, folded_at = plain["half_life"], int(plain["folded_at"])
        intact(0 <= folded_at <= t and (half_life is None or half_life > 0), "clock")
        n_all_outputs, bounds = weights.shape.n_outputs, plain["gradient_bounds"]
        sums = saved_array(plain["positive_sums"], (2 * n_all_outputs,), "sums")
        bounds = None if bounds is None else saved_array(bounds, (n_all_outputs,), "bounds")
        intact(bounds is None or (bounds > 0).all(), "bounds")
        return State(weights, *others, t, half_life, folded_at, sums, bounds)  # type: ignore[call-arg,arg-type]
