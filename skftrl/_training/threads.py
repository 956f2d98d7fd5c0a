"""Running the loop on a block of rows: alone, with a thread that loads them, or in mini-batches."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import cpu_count

from .. import _core
from .._core import codes
from .._core.job import Team
from .._input.batch import Batch, Rows, RowTargets
from .._input.matrix import Matrix
from .._model.state import State
from .._utils.threads import effective_threads
from .settings import Settings

_UPDATES_PER_THREAD = 2**17  # fewer do not pay for starting one
_LONGEST_LOADED_ROW = 2048  # a ring of longer rows would not stay in the cache
_BALANCING_ROWS = 256


@dataclass(slots=True)
class Lesson:
    """What the loop needs to learn a block, beside the state and X, and where its results go."""

    targets: RowTargets
    multipliers: np.ndarray | None
    how: Any  # the `Pass` that the block is part of
    totals: np.ndarray
    margins: np.ndarray | None


class Threads:
    """Learns like `_core.loops.learn`. Its threads last until `close`."""

    def __init__(self, settings: Settings, state: State, batch: Batch, rows: Rows) -> None:
        self.batch_size = min(settings.batch_size, len(rows))
        if state.half_life is not None:  # a model that forgets stays as young as its memory
            oldest = 1 + state.half_life // codes.STEPS_PER_BATCH_ROW
            self.batch_size = int(min(self.batch_size, oldest))
        n_updates = len(rows) * batch.X.mean_length * state.n_per_entry
        n_threads, self.unit = count_threads(settings.n_jobs, n_updates), 1.0
        if self.batch_size > 1:
            self.unit = _margin_unit(state, batch)
        else:
            n_threads = min(n_threads, 2 if _is_slow_to_load(state, batch.X, rows) else 1)
        self.boundaries = [0] * n_threads + [state.n_features]
        if self.batch_size > 1 and n_threads > 1:
            columns = np.sort(np.r_[0, batch.X.take_spaced(rows, _BALANCING_ROWS).indices])
            cuts = columns[np.arange(1, n_threads) * len(columns) // n_threads]
            self.boundaries[1:-1] = cuts.tolist()
        self.pool = ThreadPoolExecutor(n_threads - 1) if n_threads > 1 else None

    def learn(self, state: State, X: Matrix, rows: slice | np.ndarray, lesson: Lesson) -> int:
        if self.batch_size == 1 and len(self.boundaries) == 2:
            return _core.loops.learn(state, X, rows, lesson)
        team = Team(state, X, rows, lesson, self.batch_size, self.boundaries, self.unit)
        run, others = _core.loops.learn_in_team, []
        try:
            for rank in range(1, team.size):
                assert self.pool is not None
                others.append(self.pool.submit(run, team, rank))
            return run(team, 0)
        finally:
            team.release()
            for other in others:
                other.result()

    def close(self) -> None:
        if self.pool is not None:
            self.pool.shutdown()


def count_threads(n_jobs: int | None, n_updates: int) -> int:
    """The threads wait for each other all the time, so more of them than cores would only harm."""
    wanted = n_updates // _UPDATES_PER_THREAD
    wanted = wanted and min(wanted, effective_threads(n_jobs))
    return 1 if wanted < 2 else min(wanted, cpu_count())


def _is_slow_to_load(state: State, X: Matrix, rows: Rows) -> bool:
    """Rows that only have to be copied take longer to pass from one core to another."""
    has_index = state.tables["weights"].storage.index is not None
    has_work = X.findings & codes.UNSORTED or state.standardizer.n_columns or has_index
    return X.longest <= _LONGEST_LOADED_ROW and bool(has_work or not isinstance(rows, range))


def _margin_unit(state: State, batch: Batch) -> float:
    """A power of four near the size of a margin, which sets the grid that it is added up on."""
    if not state.levels.loss.margin_has_units or state.levels.has_unit:
        return 1.0
    y, _, offsets = batch.targets_of(batch.rows)
    size = np.abs(y if offsets is None else y - offsets).mean()
    return float(4.0 ** np.clip(np.frexp(size)[1] // 2, -45, 45))
