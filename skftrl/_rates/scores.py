"""The scores that rank the replicas of a race or of a search."""

import math
from dataclasses import dataclass

import numpy as np

from .._saving import saved_array
from .._utils.types import Saved

# Old scores count half after this share of the stream's rows.
_MEMORY = 0.5
_FEW_BEFORE = 8  # a call that has this many times the rows before it is like a first one
_BY_ROW = 0.25  # the weight of such a call's scores beside later ones
_FEWEST_ROWS = 32  # between two rankings


@dataclass(eq=False)
class Scores:
    """Fading totals of each replica's loss on each batch, from before it learned any of that.

    The loss row by row would reward a rate that chases the last few rows, which is of no use when
    labels arrive later. It is used only in the first call, before which all replicas are alike.
    """

    totals: np.ndarray  # the weighted sum of each replica, then the weight
    are_served: bool = False
    ranked_at: int = 0
    # A search on a stream also totals the losses in the user's units, with no row's limited.
    losses: np.ndarray | None = None

    @staticmethod
    def new(n_replicas: int, step: int = 0) -> "Scores":
        return Scores(np.zeros(n_replicas + 1), step > 0, step)

    def means(self) -> np.ndarray:
        *sums, weight = self.totals.tolist()
        if weight >= 1 and math.isfinite(sum(sums) + weight):  # as is usual, and far quicker
            return self.totals[:-1] / weight
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(self.totals[:-1] / self.totals[-1], nan=np.inf)

    def begin_call(self, step: int, n_rows: int) -> bool:
        """Fade the scores if enough rows have come, and return whether a new ranking is due."""
        if self.are_served != (_FEW_BEFORE * step >= n_rows):
            self.are_served = not self.are_served
            self._discount(_BY_ROW if self.are_served else 1)
        step += n_rows
        if step - self.ranked_at < _FEWEST_ROWS + (step >> 7):
            return False
        self._discount(0.5 ** ((step - self.ranked_at) / (_MEMORY * step)))
        self.ranked_at = step
        return True

    def _discount(self, factor: float) -> None:
        self.totals *= factor
        if self.losses is not None:
            self.losses = self.losses * factor

    def add_losses(self, totals: np.ndarray, less: np.ndarray | float = 0) -> None:
        """Add to `losses`. Those of a replica that has diverged stay infinite."""
        with np.errstate(over="ignore", invalid="ignore"):
            losses = totals - less + (0 if self.losses is None else self.losses)
        self.losses = np.where(np.isnan(losses), np.inf, losses)

    def to_dict(self) -> Saved:
        return {
            "totals": self.totals.copy(),
            "are_served": self.are_served,
            "reviewed_at": self.ranked_at,
            "losses": self.losses,
        }

    @staticmethod
    def from_dict(saved: Saved, n_replicas: int) -> "Scores":
        totals = saved_array(saved["totals"], (n_replicas + 1,), "scores")
        if (losses := saved.get("losses")) is not None:
            losses = saved_array(losses, totals.shape, "scores")
        return Scores(totals, bool(saved["are_served"]), int(saved["reviewed_at"]), losses)
