"""Averaging the weights, and a prior on them. Both are for models with factors.

**An average of the weights predicts.** The latest weights jump about with every row, and their
average is stable (Polyak and Juditsky, 1992). It favours recent weights, as in Shamir and Zhang
(2013): with a `recency` of 3, it spans about the last third of the rows.

**Every feature has a prior.** Each pass of `fit` applies a Gaussian prior once, however often it
meets a feature. So a rare feature, which the model could learn by heart, is held close to 0.

Either has to go through every cell of the tables, so it is done only a few times in a pass.
"""

from dataclasses import dataclass

import numpy as np

from .._core import inplace
from .._model.state import State
from .._saving import check_saved
from .._utils.types import Saved

# How often the average is updated in a pass of `fit`, and at most in a `partial_fit`.
UPDATES_PER_PASS = 4
# These hold in a `fit`. A factorization machine is still improving in its last pass, so its average
# is shorter.
_NETWORK_RECENCY, _FM_RECENCY = 3, 8
# An average spans at most the larger of these, or new features would take ever longer to reach it.
_MOST_ROWS, _MOST_UPDATES = 10**6, 100 * UPDATES_PER_PASS

# An update waits until learning has done as much work as the update will, counted in cells.
_WORK_OF_ENTRY, _WORK_OF_CALL = 4, 128

# The errors of rows that have been learned before understate those of new rows.
_OPTIMISM = 1.5
_EXTREME = 1e30  # float32 holds it, and its inverse


@dataclass(eq=False)
class Averaging:
    """The progress of a model's averaged weights."""

    n_rows: float = 0  # rows in the average; all passes of a `fit` count as one
    n_waiting: int = 0  # rows learned since the last update
    work: float = 0  # the work of learning those
    n_cells: int = 0  # the cells that the last update went through
    dispersion: float = 1  # the variance of the latest errors in a `fit`, on the scaled targets

    def count_call(self, n_entries: float) -> int:
        """Count a call with so many entries, and return how many updates of the average are due."""
        self.work += _WORK_OF_CALL + _WORK_OF_ENTRY * n_entries
        return min(int(self.work // max(self.n_cells, 1)), UPDATES_PER_PASS)

    def update(self, state: State, recency: float) -> None:
        """Move the averages towards the weights, by the share of the rows that are new."""
        n_counted = min(self.n_rows, max(_MOST_ROWS, _MOST_UPDATES * self.n_waiting))
        span = min(n_counted / recency, state.in_steps(1))
        share = self.n_waiting / max(span + self.n_waiting, 1)
        counts = {
            name: inplace.take_into_average(table, state.averages[name], share)
            for name, table in state.tables.items()
        }
        self.n_rows += self.n_waiting
        self.n_waiting, self.work, self.n_cells = 0, 0, counts["weights"]

    def end_part(self, state: State, n_rows: int, scores: np.ndarray, is_repeated: bool) -> None:
        """Update the average after a part of a pass of `fit`. `scores` total that part's loss."""
        self.n_waiting += n_rows
        self.update(state, _NETWORK_RECENCY if state.has_network else _FM_RECENCY)
        # The weak prior of a factorization machine lets it learn rows by heart, and their small
        # errors would then weaken the prior further.
        can_tell = scores[-1] > 0 and (state.has_network or not is_repeated)
        if can_tell and (loss := state.target_scaler.loss).scales_targets:
            self.dispersion = _OPTIMISM * loss.dispersion(scores[0].item() / scores[-1].item())

    def apply_prior(
        self, state: State, precisions: dict[str, float], share: float, features: np.ndarray | None
    ) -> None:
        """Apply a `share` of one pass's prior to these features or, with None, to all."""
        for name, precision in precisions.items():
            if (owed := min(precision * share * self.dispersion, _EXTREME)) > 1 / _EXTREME:
                inplace.shrink(state.tables[name], owed, features)

    @staticmethod
    def from_dict(saved: Saved) -> "Averaging":
        check_saved(all(0 <= number < np.inf for number in saved.values()), "averages")
        return Averaging(**saved)
