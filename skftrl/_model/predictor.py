"""Computing a model's margins and predictions, block by block."""

import time
from collections.abc import Callable

import numpy as np

from .. import _core
from .._input.matrix import LIMITS, Matrix
from .._input.reader import Schema
from .._losses import Loss
from .._utils.threads import thread_map
from .calibration import Calibration
from .outputs import from_margins
from .state import State

_BLOCK_MARGINS = 2**18  # in memory at once, for each thread
_PATIENCE = range(10_000)  # waits of 0.1 ms each, for a change of scales that takes about 1 ms
_FIRST_ROW = slice(0, 1)


class Predictor:
    """Predicts with one `state`. An ensemble overrides `margins`."""

    state: State
    schema: Schema
    calibration: Calibration | None  # only the quantile loss has one

    @property
    def loss(self) -> Loss:
        return self.state.target_scaler.loss

    @property
    def shifts(self) -> np.ndarray | None:
        """What a prediction adds to each output's margin. A search uses its best candidate's."""
        if self.calibration is None:
            return None
        shifts = self.calibration.shifts
        return shifts[self.state.best_replica if len(shifts) > 1 else 0]

    def margins(
        self, X: Matrix, rows: slice | np.ndarray, n_rows: int, shifts: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the margins of some checked rows, plus any `shifts`."""
        state = self.state
        margins = np.empty((n_rows, state.n_outputs))
        for _ in _PATIENCE:  # a training thread may be giving some columns new scales
            n_rewrites = state.n_rewrites
            _core.loops.predict(state, X, rows, margins, shifts)
            if n_rewrites == state.n_rewrites and n_rewrites % 2 == 0:
                break
            time.sleep(1e-4)
        return margins

    def predict(
        self, method: str, X: Matrix, offsets: np.ndarray | None, n_jobs: int | None
    ) -> np.ndarray:
        """Check X, and return what the method of this name gives for it."""
        if X.n_rows != 1:
            return self._predict_in_blocks(method, X, offsets, n_jobs)
        # Setting up blocks would take longer than predicting this one row.
        state, targets = self.state, self.schema.targets
        margins = self.margins(X.checked(LIMITS[state.dtype]), _FIRST_ROW, 1, self.shifts)
        if offsets is not None:
            margins += offsets
        return from_margins(method, state.target_scaler.loss, targets, margins)

    def _predict_in_blocks(
        self, method: str, X: Matrix, offsets: np.ndarray | None, n_jobs: int | None
    ) -> np.ndarray:
        # These are read once, as a training thread may replace them.
        loss, targets, shifts = self.loss, self.schema.targets, self.shifts

        def predict_block(checked: Matrix, rows: slice) -> np.ndarray:
            margins = self.margins(checked, rows, rows.stop - rows.start, shifts)
            if offsets is not None:
                margins += offsets[rows]
            return from_margins(method, loss, targets, margins)

        return self.map_blocks(predict_block, X, n_jobs)

    def map_blocks(
        self, function: Callable[[Matrix, slice], np.ndarray], X: Matrix, n_jobs: int | None
    ) -> np.ndarray:
        """Check each block of rows, apply `function` to it at once, and join the results."""
        n_rows, limit = X.n_rows, LIMITS[self.state.dtype]
        if n_rows <= 1:
            return function(X.checked(limit), slice(0, n_rows))
        size = min(self.state.block_size(X), _BLOCK_MARGINS // self.state.n_outputs + 1)

        def run(start: int) -> np.ndarray:
            rows = slice(start, min(start + size, n_rows))
            return function(X.checked_in(rows, limit), rows)

        first = run(0)
        if n_rows <= size:
            return first
        results = np.empty((n_rows, *first.shape[1:]), first.dtype)
        results[:size] = first

        def store(start: int) -> None:
            results[start : start + size] = run(start)

        thread_map(store, range(size, n_rows, size), n_jobs)
        return results
