"""Each member's share of an ensemble's margin, from its loss on rows that it had not learned.

This is exponential weighting: a share is proportional to ``exp(-5 * loss / least loss)``.
"""

from dataclasses import dataclass

import numpy as np

from .._saving import check_saved, saved_array
from .._utils.types import Saved

_SHARPNESS = 5.0  # a loss that is a fifth above the least divides a share by e
_LEAST_SHARE = 0.02  # of the largest; a smaller one is not worth the time that it takes to predict
_ROWS_PER_UPDATE = 200  # at least, at a time
_MEMORY = 0.3  # old losses count half after this share of the stream
_LEAST_MEMORY = 500  # rows
# If old losses are over so many times the latest, they come from a shock such as extreme targets.
# All members suffered that alike, so it would hide which of them does best now.
_SHOCK = 10
_NEW_MEMBERS_LOSS = 2.0  # a new member's loss, as a multiple of the least


@dataclass(eq=False)
class MemberScores:
    """Fading totals of the members' losses. The last entry of a total is the weight of its rows."""

    totals: np.ndarray
    latest: np.ndarray  # the totals since the shares were last updated
    n_latest: int = 0  # their rows
    n_rows: int = 0  # that the members have learned; all passes of a `fit` count as one

    @staticmethod
    def new(n_members: int, n_rows: int = 0) -> "MemberScores":
        return MemberScores(np.zeros(n_members + 1), np.zeros(n_members + 1), n_rows=n_rows)

    def start_from(self, losses: np.ndarray, weight: float) -> None:
        """Start from each member's mean loss on held-out rows of this mean sample weight."""
        self.totals = _LEAST_MEMORY * weight * np.append(losses, 1)

    def add(self, totals: np.ndarray, n_rows: int, half_life: float | None) -> bool:
        """Add the losses on `n_rows` rows, and return whether that has changed the `shares`."""
        self.latest = self.latest + totals
        self.n_latest, self.n_rows = self.n_latest + n_rows, self.n_rows + n_rows
        if self.n_latest < _ROWS_PER_UPDATE:
            return False
        memory = max(min(_MEMORY * self.n_rows, half_life or np.inf), _LEAST_MEMORY)
        kept = 0.5 ** (self.n_latest / memory)
        before = _least(self.totals)
        now = _least(self.latest)
        if before > _SHOCK * now:
            kept *= _SHOCK * now / before
        self.totals = np.nan_to_num(kept * self.totals + self.latest)
        self.latest, self.n_latest = np.zeros_like(totals), 0
        return True

    def shares(self) -> np.ndarray:
        losses = self.totals[:-1] + 1e-300  # which makes equal shares of losses that are all 0
        with np.errstate(over="ignore"):
            shares = np.exp(_SHARPNESS * (1 - losses / losses.min()))
        shares[shares < _LEAST_SHARE] = 0
        return shares / shares.sum()

    def start_behind(self, members: list[int]) -> None:
        """Give new members a poor score, so that they have to earn their shares."""
        for totals in (self.totals, self.latest):
            totals[members] = _NEW_MEMBERS_LOSS * np.delete(totals[:-1], members).min()

    def to_dict(self) -> Saved:
        return vars(self) | {"totals": self.totals.copy(), "latest": self.latest.copy()}

    @staticmethod
    def from_dict(saved: Saved, n_members: int) -> "MemberScores":
        totals = [saved_array(saved[k], (n_members + 1,), "scores") for k in ("totals", "latest")]
        n_latest, n_rows = int(saved["n_latest"]), int(saved["n_rows"])
        check_saved(np.min(totals) >= 0 and 0 <= n_latest <= n_rows, "scores")
        return MemberScores(totals[0], totals[1], n_latest, n_rows)


def _least(totals: np.ndarray) -> float:
    """Return the best member's mean loss."""
    *losses, weight = totals.tolist()
    return min(losses) / weight if weight else 0.0
