"""Running the compiled loop on a block of rows: alone, or with a second thread that loads them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from time import perf_counter

import numpy as np
from joblib import cpu_count

from .. import _core
from .._core import codes
from .._core.context import ThreadGroup
from .._input.batch import RowIndices, RowTargets
from .._input.matrix import Matrix
from .._model.calibration import ErrorCounts
from .._model.state import State
from .._rates.multipliers import Multipliers, RowMultipliers
from .._utils.threads import effective_threads

_FEWEST_UPDATES = 2**18  # fewer do not pay for starting a thread
_LONGEST_LOADED_ROW = 2048  # a ring of longer rows would not stay in the cache
_FIRST_WAIT = 2  # blocks, before the other way is tried


OnProgress = Callable[[int], None]  # is told the number of rows in each block learned


@dataclass(slots=True)
class PassOptions:
    """How the rows of a pass are learned, and where their losses and margins go."""

    multipliers: Multipliers | RowMultipliers | None = None
    report: OnProgress | None = None
    repeated: bool = False  # an earlier pass has learned these rows
    # False in a `fit`, which has measured its targets beforehand.
    updates_scaler: bool = False
    scores: np.ndarray | None = None  # gets the totals of the loss on the scaled targets
    margins: np.ndarray | None = None  # gets each row's margins from just before it was learned
    errors: ErrorCounts | None = None  # gets the errors of those margins


@dataclass(slots=True)
class LoopArgs:
    """What the loop needs to learn a block, beside the state and X, and where its results go."""

    targets: RowTargets
    multipliers: np.ndarray | None
    options: PassOptions
    totals: np.ndarray
    margins: np.ndarray | None


class BlockRunner:
    """Learns as `_core.loops.learn` does. Any thread that it starts lasts until `close`.

    Whether a loading thread pays depends on how quickly two cores can pass rows to each other. The
    results are the same either way, so now and then a block tries the other way, and the faster is
    kept.
    """

    def __init__(self, n_jobs: int | None, state: State, X: Matrix, rows: RowIndices) -> None:
        self.pool = ThreadPoolExecutor(1) if wants_loader(n_jobs, state, X, rows) else None
        self.uses_loader = True
        self.wait = self.blocks_left = _FIRST_WAIT
        self.seconds_per_row = 0.0  # in the latest block

    def learn(self, state: State, X: Matrix, rows: RowIndices, args: LoopArgs) -> int:
        if self.pool is None:
            return _core.loops.learn(state, X, rows, args)
        is_trial, step, start = self.blocks_left == 0, state.t, perf_counter()
        learn = self._with_loader if self.uses_loader != is_trial else _core.loops.learn
        outcome = learn(state, X, rows, args)
        seconds_per_row = (perf_counter() - start) / max(state.t - step, 1)
        if is_trial:
            has_won = seconds_per_row < self.seconds_per_row
            self.uses_loader ^= has_won
            self.wait = self.blocks_left = _FIRST_WAIT if has_won else 3 * self.wait
        else:
            self.blocks_left, self.seconds_per_row = self.blocks_left - 1, seconds_per_row
        return outcome

    def _with_loader(self, state: State, X: Matrix, rows: RowIndices, args: LoopArgs) -> int:
        assert self.pool is not None
        group, loading = ThreadGroup(state, X, rows, args), None
        try:
            loading = self.pool.submit(_core.loops.load_in_group, group)
            return _core.loops.learn_in_group(group)
        finally:
            group.release()
            if loading is not None:
                loading.result()

    def close(self) -> None:
        if self.pool is not None:
            self.pool.shutdown()


def wants_loader(n_jobs: int | None, state: State, X: Matrix, rows: RowIndices) -> bool:
    """Whether a second thread is worth trying.

    On one core, the two would only hinder each other.
    """
    return (
        len(rows) * X.mean_length * state.n_per_entry >= _FEWEST_UPDATES
        and effective_threads(n_jobs) > 1
        and _is_slow_to_load(state, X, rows)
        and cpu_count() > 1
    )


def _is_slow_to_load(state: State, X: Matrix, rows: RowIndices) -> bool:
    """Whether loading is real work. A plain copy is quicker than passing it between cores."""
    has_index = not state.index.is_dense
    has_work = X.findings & codes.UNSORTED or state.standardizer.n_columns or has_index
    return X.longest <= _LONGEST_LOADED_ROW and bool(has_work or not isinstance(rows, range))
