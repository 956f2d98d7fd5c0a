"""`batch_size`: sharing the columns among threads, and running those on a block of rows."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from joblib import cpu_count, effective_n_jobs

from .. import _core
from .._input.batch import Batch, Rows
from .._model.state import State
from .settings import Settings

_UPDATES_PER_THREAD = 2**17  # fewer do not pay for starting one
_BALANCING_ROWS = 256


class MiniBatches:
    """Learns like `_core.loops.learn`. Its threads last until `close`."""

    def __init__(self, settings: Settings, state: State, batch: Batch, rows: Rows) -> None:
        self.batch_size = settings.batch_size
        if state.half_life is not None:  # a model that forgets stays as young as its memory
            oldest = 1 + state.half_life // _core.loops.STEPS_PER_BATCH_ROW
            self.batch_size = int(min(self.batch_size, oldest))
        self.batch_size = min(self.batch_size, len(rows))
        self.unit = _margin_unit(settings, batch)
        self.boundaries = [0, state.n_features]
        self.pool = None
        n_updates = len(rows) * batch.X.mean_length * (state.n_all_outputs + state.n_factors)
        n_threads = count_threads(settings.n_jobs, n_updates) if self.batch_size > 1 else 1
        if n_threads > 1:
            columns = batch.X.take_spaced(rows, _BALANCING_ROWS).indices
            columns = np.sort(np.r_[0, columns])
            cuts = columns[np.arange(1, n_threads) * len(columns) // n_threads]
            self.boundaries[1:1] = cuts.tolist()
            self.pool = ThreadPoolExecutor(n_threads - 1)

    def learn(self, *arguments: Any) -> int:
        job = _core.loops.MiniBatchJob(*arguments, self.batch_size, self.boundaries, self.unit)  # type: ignore[call-arg]
        try:
            if self.pool is not None:
                for rank in range(1, len(self.boundaries) - 1):
                    self.pool.submit(job.run, rank)
            return job.run(0)
        finally:
            job.release()

    def close(self) -> None:
        if self.pool is not None:
            self.pool.shutdown()


def count_threads(n_jobs: int | None, n_updates: int) -> int:
    """The threads wait for each other all the time, so more of them than cores would only harm."""
    wanted = min(n_updates // _UPDATES_PER_THREAD, effective_n_jobs(n_jobs))
    return 1 if wanted < 2 else min(wanted, cpu_count())


def _margin_unit(settings: Settings, batch: Batch) -> float:
    """A power of two near the size of a margin, which sets the grid that its terms are added on."""
    if not settings.loss.margin_has_units or settings.scales_y:
        return 1.0
    y, _, offsets = batch.targets_of(batch.rows)
    size = np.abs(y if offsets is None else y - offsets).mean()
    return float(2.0 ** np.clip(np.frexp(size)[1], -90, 90))
