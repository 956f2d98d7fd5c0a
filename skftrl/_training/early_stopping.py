"""Early stopping: a held-out part of the rows, and the pass that did best on it."""

import numpy as np

from .._input.batch import Batch, as_index, shuffled
from .._settings import Settings
from .history import mean_losses
from .learner import Evaluation

# The loss of a network can stay flat for many passes before it falls, so it is more patient where
# passes are cheap. Work is counted in entries, and the layers cost as much as 40 of those a row.
_PATIENT_WORK, _WORK_OF_LAYERS, _MOST_PATIENCE = 12_000_000, 40, 10
_MEMBERS_TOL = 2e-3  # as a share of the loss, in an ensemble, which has no `tol`
_SPLIT_STREAM = 2**62  # of the seed; the passes' shuffles use the streams from 0


def hold_out(
    batch: Batch, fraction: float, seed: int, by_position: bool = False
) -> tuple[Batch, Batch]:
    """Split a batch into the rows to learn from and the rows to validate on."""
    n_rows = len(batch.rows)
    if n_rows < 2:
        raise ValueError("early_stopping needs two rows or more, and got 1 sample.")
    n_held = min(max(round(fraction * n_rows), 1), n_rows - 1)
    is_held = np.zeros(n_rows, bool)
    is_held[(_by_position if by_position else _stratified)(batch, n_held, seed)] = True
    rows = batch.rows if isinstance(batch.rows, np.ndarray) else np.arange(n_rows, dtype=np.int64)
    return batch.with_rows(rows[~is_held]), batch.with_rows(rows[is_held])


def _stratified(batch: Batch, n_held: int, seed: int) -> np.ndarray:
    """Pick evenly spaced rows after sorting them by target, with ties in random order.

    That stratifies classes and numbers alike, and needs no least count of any class.
    """
    n_rows = len(batch.rows)
    order = shuffled(range(n_rows), seed, _SPLIT_STREAM)
    y = batch.y[as_index(batch.rows)].reshape(n_rows, -1)
    order = order[np.lexsort(y[order].T)]
    return order[((np.arange(n_held) + 0.5) * (n_rows / n_held)).astype(np.int64)]


def _by_position(batch: Batch, n_held: int, seed: int) -> np.ndarray:
    """Pick random rows in a way that hardly changes when more rows are appended.

    A quantile's shift needs rows that were never learned, also in a warm start on a grown table.
    """
    keys = np.random.default_rng(seed).random(batch.X.n_rows)[as_index(batch.rows)]
    return keys.argpartition(n_held)[:n_held]


class EarlyStopping:
    """Keeps the held-out loss of each pass, and says when to stop."""

    def __init__(self, settings: Settings, n_rows: int, row_length: float) -> None:
        self.settings, self.patience = settings, settings.n_iter_no_change
        if settings.has_network:
            affordable = int(_PATIENT_WORK / (n_rows * (row_length + _WORK_OF_LAYERS)))
            self.patience = max(self.patience, min(affordable, _MOST_PATIENCE))
        self.losses: list[float] = []  # in the user's units
        self.best_score, self.best_pass = np.inf, 0
        self.n_idle = 0

    def is_best(self, found: Evaluation) -> bool:
        """Record the held-out loss of a pass, and return whether it is the best so far."""
        self.losses.append(mean_losses(found.totals).item())
        score = mean_losses(found.scores).item()
        tol = _MEMBERS_TOL * score if self.settings.member_of else self.settings.tol
        self.n_idle = 0 if score < self.best_score - tol else self.n_idle + 1
        if is_best := score < self.best_score:
            self.best_score, self.best_pass = score, len(self.losses)
        return is_best

    def is_done(self) -> bool:
        return self.n_idle >= self.patience
