"""The losses that a model had on rows before it learned from them."""

from typing import Any

import numpy as np

from .._saving import intact, saved_array

_MOST_MARKS = 100
_FIRST_STRIDE = 16


class Progress:
    """Running totals, and their values at evenly spaced steps.

    A total holds the weighted loss of each output, then the weight. Rows of a fit's later passes
    are counted apart, as the model has seen them before.
    """

    def __init__(self, n_lanes: int) -> None:
        self.totals = np.zeros((2, n_lanes + 1))
        self.fresh, self.repeated = self.totals
        self.stride = _FIRST_STRIDE
        self.steps: list[int] = []
        self.marks: list[np.ndarray] = []
        self.validation: list[float] = []  # of each pass of the latest fit, in the user's units

    def make_room(self, stop: int) -> None:
        """Thin the marks for training up to step `stop`."""
        while stop > _MOST_MARKS * self.stride:
            self.stride *= 2
            kept = [i for i, step in enumerate(self.steps) if step % self.stride == 0]
            self.steps, self.marks = [self.steps[i] for i in kept], [self.marks[i] for i in kept]

    def mark(self, step: int) -> None:
        self.marks.append(self.totals.copy())
        self.steps.append(step)

    def losses(self, units: np.ndarray) -> np.ndarray:
        """The progressive loss of each model."""
        return mean_losses(self.fresh, units)

    def history(self, step: int, units: np.ndarray) -> dict[str, np.ndarray]:
        """Of a single model."""
        steps, marks = list(self.steps), list(self.marks)
        if step not in steps[-1:]:
            steps, marks = [*steps, step], [*marks, self.totals]
        totals = np.array(marks)
        return {
            "t": np.array(steps),
            "loss": mean_losses(np.diff(totals.sum(axis=1), axis=0, prepend=0), units)[:, 0],
            "progressive_loss": mean_losses(totals[:, 0], units)[:, 0],
        }

    def select(self, lanes: range) -> "Progress":
        plain, columns = self.to_plain(), [*lanes, -1]
        plain.update(totals=plain["totals"][..., columns], marks=plain["marks"][..., columns])
        return Progress.from_plain(plain, len(lanes))

    def to_plain(self) -> dict[str, Any]:
        steps = list(self.steps)
        return {
            "totals": self.totals.copy(),
            "stride": self.stride,
            "steps": np.array(steps, np.int64),
            "marks": np.reshape(self.marks[: len(steps)], (len(steps), *self.totals.shape)),
            "validation": np.array(self.validation),
        }

    @staticmethod
    def from_plain(plain: dict[str, Any], n_lanes: int) -> "Progress":
        progress = Progress(n_lanes)
        shape = progress.totals.shape
        progress.totals[:] = np.reshape(plain["totals"], shape)
        progress.stride = int(plain["stride"])
        intact(progress.stride > 0, "history")
        progress.steps = [int(step) for step in plain["steps"]]
        progress.marks = list(np.array(plain["marks"], float).reshape(len(progress.steps), *shape))
        losses = plain["validation"]
        progress.validation = saved_array(losses, (len(losses),), "history").tolist()
        return progress


def mean_losses(totals: np.ndarray, units: np.ndarray) -> np.ndarray:
    """From totals, along the last axis, to each model's mean over rows and outputs."""
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        means = totals[..., :-1] / totals[..., -1:]
        return (means.reshape(*means.shape[:-1], -1, len(units)) * units).mean(axis=-1)
