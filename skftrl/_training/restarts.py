"""Finding the networks of an ensemble that have diverged, so that they can start afresh.

Extreme targets or a change of their unit can ruin a network for good, while the linear model
recovers. So a network whose loss stays far above the linear model's is restarted. The loss is that
of the latest weights, because an average may only be lagging.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._saving import check_saved, saved_array
from .._utils.types import Saved
from .history import History
from .learner import Learner

_FAR_BEHIND = 2.0  # as a ratio of two losses
_PERIOD, _SHORTEST_PERIOD = 1 / 16, 1000  # a share of the stream, and rows
_MOST_FAILURES = 2  # periods in a row, as the first may hold a shock that it will get over


@dataclass(eq=False)
class Restarts:
    """The record of each network. Times are counted in the rows that the ensemble has learned."""

    n_failures: np.ndarray  # for each network, the periods in a row in which it was far behind
    judged_from: np.ndarray  # for each network, the time from which its failures count
    checked_at: int

    @staticmethod
    def new(n_networks: int, now: int) -> "Restarts":
        return Restarts(np.zeros(n_networks), np.zeros(n_networks), now)

    def check(self, members: Sequence[Learner], now: int) -> None:
        """At the end of a period, compare each network's loss with the linear model's."""
        if now - self.checked_at < max(_PERIOD * now, _SHORTEST_PERIOD):
            return
        *networks, linear = (member.history.progressive_losses().item() for member in members)
        has_failed = (np.array(networks) > _FAR_BEHIND * linear) & (now >= self.judged_from)
        self.n_failures, self.checked_at = (self.n_failures + 1) * has_failed, now
        for member in members:
            member.history = History(1)

    def due(self) -> list[int]:
        return [i for i, count in enumerate(self.n_failures.tolist()) if count >= _MOST_FAILURES]

    def after(self, new_members: list[int], now: int) -> "Restarts":
        """Return the record once these members have restarted.

        They get as many rows again to catch up.
        """
        is_new = np.isin(np.arange(len(self.n_failures)), new_members)
        judged_from = np.where(is_new, 2 * now, self.judged_from)
        return Restarts(self.n_failures * ~is_new, judged_from, self.checked_at)

    def to_dict(self) -> Saved:
        return {
            "n_failures": self.n_failures,
            "judged_from": self.judged_from,
            "reviewed_at": self.checked_at,
        }

    @staticmethod
    def from_dict(saved: Saved, n_networks: int) -> "Restarts":
        n_failures, judged_from = (
            saved_array(saved[k], (n_networks,), "scores") for k in ("n_failures", "judged_from")
        )
        check_saved(saved["reviewed_at"] >= 0, "scores")
        return Restarts(n_failures, judged_from, int(saved["reviewed_at"]))
