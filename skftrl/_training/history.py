"""The losses that a model had on rows before it learned from them."""

from collections.abc import Callable

import numpy as np

from .._saving import check_saved, saved_array
from .._utils.types import Saved

_MAX_MARKS = 100
_FIRST_STRIDE = 16
FRESH, REPEATED = 0, 1  # the rows of a fit's later passes are counted apart


class History:
    """Running totals of the loss, and their values at evenly spaced steps, the `marks`.

    A total is an array with the weighted loss of each candidate, and then the sum of the weights. A
    history without a `stride` keeps no marks.
    """

    def __init__(self, n_candidates: int, stride: int | None = _FIRST_STRIDE) -> None:
        self.totals = np.zeros((2, n_candidates + 1))
        self.fresh, self.repeated = self.totals
        self.stride = stride
        self.marks: list[tuple[int, np.ndarray]] = []
        self.validation: list[float] = []  # of each pass of the latest fit

    def make_room(self, stop: int) -> None:
        """Drop every second mark, as often as it takes to leave room for the steps up to `stop`."""
        while self.stride is not None and stop > _MAX_MARKS * self.stride:
            self.stride *= 2
            self.marks = [mark for mark in self.marks if mark[0] % self.stride == 0]

    def steps_until_mark(self, step: int, at_most: int) -> int:
        return at_most if self.stride is None else min(self.stride - step % self.stride, at_most)

    def reach(self, step: int) -> None:
        """Record a mark, if one is due at this step."""
        if self.stride is not None and step % self.stride == 0:
            self.marks.append((step, self.totals.copy()))

    def add_spread(self, totals: np.ndarray, start: int, stop: int) -> None:
        """Add the loss of rows that had no order, spread evenly from `start` to `stop`."""
        before, step = self.totals.copy(), start
        self.make_room(stop)
        while step < stop:
            step += self.steps_until_mark(step, stop - step)
            self.totals[:] = before + totals * ((step - start) / (stop - start))
            self.reach(step)

    def progressive_losses(self) -> np.ndarray:
        """Return each candidate's mean loss on the rows that were new to it."""
        return mean_losses(self.fresh)

    def curves(self, step: int) -> dict[str, np.ndarray]:
        """Return `history_` of a single model that has come to this step."""
        marks = [mark for mark in self.marks if mark[0] < step] + [(step, self.totals)]
        steps, totals = map(np.array, zip(*marks, strict=True))
        with np.errstate(invalid="ignore"):
            since_the_last = np.diff(totals.sum(axis=1), axis=0, prepend=0)
        return {
            "t": steps,
            "loss": mean_losses(since_the_last)[:, 0],
            "progressive_loss": mean_losses(totals[:, FRESH])[:, 0],
        }

    def select(self, candidate: int) -> "History":
        return self._mapped(lambda totals: totals[:, [candidate, -1]])

    def copy(self) -> "History":
        return self._mapped(np.copy)

    def _mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "History":
        totals = function(self.totals)
        history = History(totals.shape[1] - 1, self.stride)
        history.totals[:] = totals
        history.marks = [(step, function(totals)) for step, totals in self.marks]
        history.validation = list(self.validation)
        return history

    def to_dict(self) -> Saved:
        marks = list(self.marks)
        return {
            "totals": self.totals.copy(),
            "stride": self.stride,
            "steps": np.array([step for step, _ in marks], np.int64),
            "marks": np.reshape([totals for _, totals in marks], (len(marks), *self.totals.shape)),
            "validation": np.array(self.validation),
        }

    @staticmethod
    def from_dict(saved: Saved, n_candidates: int) -> "History":
        stride, steps = int(saved["stride"]), [int(step) for step in saved["steps"]]
        check_saved(stride > 0, "history")
        history = History(n_candidates, stride)
        shape = history.totals.shape
        history.totals[:] = np.reshape(saved["totals"], shape)
        marks = np.array(saved["marks"], float).reshape(len(steps), *shape)
        history.marks = list(zip(steps, marks, strict=True))
        losses = saved["validation"]
        history.validation = saved_array(losses, (len(losses),), "history").tolist()
        return history


def mean_losses(totals: np.ndarray) -> np.ndarray:
    """Divide each candidate's total loss by the total weight, which is the last entry."""
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        return totals[..., :-1] / totals[..., -1:]
