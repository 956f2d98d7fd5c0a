"""The passes of a `fit`, whether the rows lie in memory or on a cluster."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._input.batch import Batch
from .._model.state import State
from .._utils.progress_bar import progress_bar
from .early_stopping import EarlyStopping
from .learner import Evaluation, Learner, Pass, Report
from .multipliers import Multipliers, fading
from .settings import Settings


class Trainer(Protocol):
    """A model together with the rows that it is being fitted on."""

    multipliers: Multipliers | None

    def learn_pass(self, is_first: bool, report: Report | None) -> None: ...

    def validate(self) -> Evaluation:
        """The loss on the held-out rows."""

    def start_over(self, learner: Learner) -> int:
        """Go on from this learner, and on the held-out rows too. Returns the rows of a pass."""

    def latest_loss(self) -> float:
        """For the progress bar."""

    def result(self) -> Learner:
        """The model as it is now."""


def run_passes(trainer: Trainer, settings: Settings, n_rows: int) -> Learner:
    """Make `max_iter` passes over so many rows, or stop early.

    A network ends with passes over all rows, while its steps fall to 0. They start from before its
    best pass, as it learns rare features by heart from the second on.
    """
    stopping, n_passes = EarlyStopping(settings, n_rows), settings.max_iter
    earlier: State | None = None
    with progress_bar(n_passes * n_rows, trainer.latest_loss, bool(settings.verbose)) as report:
        if settings.early_stopping:
            for number in range(n_passes):
                before = trainer.result().state.copy() if settings.has_network else None
                trainer.learn_pass(number == 0, report)
                if stopping.is_best(trainer.validate()):
                    earlier = None  # frees its memory first
                    earlier = before or trainer.result().state.copy()
                if stopping.is_done():
                    break
            n_passes = max((stopping.best_pass + 1) // 2, 1) if settings.has_network else 0
        learner = trainer.result()
        if earlier is not None:
            learner.go_back_to(earlier)
        if settings.has_network:
            n_steps = n_passes * trainer.start_over(learner)
            trainer.multipliers = fading(trainer.multipliers, learner.state.t, n_steps)
        for number in range(n_passes):
            trainer.learn_pass(number == 0 and earlier is None, report)
    learner = trainer.result() if n_passes else learner
    learner.history.validation = stopping.losses
    return learner


@dataclass(eq=False)
class MemoryTrainer:
    """The `Trainer` for rows in memory."""

    learner: Learner
    batch: Batch
    held_out: Batch | None
    multipliers: Multipliers | None
    n_passes: int = 0  # begun

    def learn_pass(self, is_first: bool, report: Report | None) -> None:
        self.n_passes += 1
        rows = self.learner.next_order(self.batch.rows)
        self.learner.learn_rows(self.batch, rows, Pass(self.multipliers, report, not is_first))

    def validate(self) -> Evaluation:
        assert self.held_out is not None
        return self.learner.evaluate(self.held_out)

    def start_over(self, learner: Learner) -> int:
        if self.held_out is not None:
            self.batch = self.batch._replace(rows=np.union1d(self.batch.rows, self.held_out.rows))
        return len(self.batch.rows)

    def latest_loss(self) -> float:
        return self.learner.latest_loss()

    def result(self) -> Learner:
        return self.learner
