"""The passes of a `fit`, whether the rows lie in memory or on a cluster."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._input.batch import Batch
from .._utils.progress_bar import progress_bar
from .early_stopping import EarlyStopping
from .learner import Learner, Report
from .multipliers import Multipliers
from .settings import Settings


class Trainer(Protocol):
    """A model together with the rows that it is being fitted on."""

    def learn_pass(self, number: int, report: Report | None) -> None:
        """Make the pass with this number, counted from 0."""

    def validate(self) -> tuple[Learner, np.ndarray]:
        """The model as it is now, and the totals of its loss on the held-out rows."""

    def latest_loss(self) -> float:
        """For the progress bar."""

    def result(self) -> Learner:
        """The model after the last pass."""


def run_passes(trainer: Trainer, settings: Settings, n_rows: int) -> Learner:
    """Make `max_iter` passes over so many rows, or stop early."""
    stopping = EarlyStopping(settings)
    total = settings.max_iter * n_rows
    with progress_bar(total, trainer.latest_loss, bool(settings.verbose)) as report:
        for number in range(settings.max_iter):
            trainer.learn_pass(number, report)
            if settings.early_stopping and stopping.is_done(*trainer.validate()):
                break
    learner = trainer.result()
    learner.end_fit(stopping.losses, stopping.best)
    return learner


@dataclass(eq=False)
class MemoryTrainer:
    """The `Trainer` for rows in memory."""

    learner: Learner
    batch: Batch
    held_out: Batch | None
    multipliers: Multipliers | None
    n_passes: int = 0  # begun

    def learn_pass(self, number: int, report: Report | None) -> None:
        self.n_passes = number + 1
        self.learner.learn_pass(self.batch, self.multipliers, repeated=number > 0, report=report)

    def validate(self) -> tuple[Learner, np.ndarray]:
        assert self.held_out is not None
        return self.learner, self.learner.evaluate(self.held_out)

    def latest_loss(self) -> float:
        return self.learner.latest_loss()

    def result(self) -> Learner:
        return self.learner
