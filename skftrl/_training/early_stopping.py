"""Early stopping: a held-out part of the rows, and the pass that did best on it."""

import numpy as np

from .._input.batch import Batch, as_index, shuffled
from .._model.state import State
from .history import mean_losses
from .learner import Learner
from .settings import Settings

_SPLIT_STREAM = 2**62  # of the seed; the passes' shuffles use the streams from 0


def hold_out(batch: Batch, fraction: float, seed: int) -> tuple[Batch, Batch]:
    """The rows to learn from and those to validate on, alike in their targets."""
    n_rows = len(batch.rows)
    if n_rows < 2:
        raise ValueError("early_stopping needs two rows or more, and got 1 sample.")
    n_held = min(max(round(fraction * n_rows), 1), n_rows - 1)
    # Evenly spaced picks from rows that are sorted by target, and at random within a target,
    # stratify classes and numbers alike, and need no least count of any class.
    order = shuffled(range(n_rows), seed, _SPLIT_STREAM)
    y = batch.y[as_index(batch.rows)].reshape(n_rows, -1)
    order = order[np.lexsort(y[order].T)]
    is_held = np.zeros(n_rows, bool)
    is_held[order[((np.arange(n_held) + 0.5) * (n_rows / n_held)).astype(np.int64)]] = True
    rows = batch.rows if isinstance(batch.rows, np.ndarray) else np.arange(n_rows, dtype=np.int64)
    return batch._replace(rows=rows[~is_held]), batch._replace(rows=rows[is_held])


class EarlyStopping:
    """Judges the model after each pass, and remembers the best."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.losses: list[float] = []  # in the user's units
        self.best: State | None = None
        self.best_loss = np.inf
        self.n_idle = 0

    def is_done(self, learner: Learner, totals: np.ndarray) -> bool:
        """Take note of the totals of the learner's loss on the held-out rows."""
        self.losses.append(mean_losses(totals, learner.target_scaler.loss_units).item())
        loss = learner.standard_losses(totals).item()
        self.n_idle = 0 if loss < self.best_loss - self.settings.tol else self.n_idle + 1
        if loss < self.best_loss:
            self.best = None  # frees its memory first
            self.best, self.best_loss = learner.state.copy(), loss
        return self.n_idle >= self.settings.n_iter_no_change
