"""The passes of a `fit`, whether the rows lie in memory or on a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from .._input.batch import Batch
from .._model.state import State
from .._rates.multipliers import Multipliers
from .._settings import Settings
from .._utils.progress_bar import progress_bar
from .._utils.threads import thread_map
from .averaging import UPDATES_PER_PASS
from .blocks import OnProgress, PassOptions
from .early_stopping import EarlyStopping
from .learner import Evaluation, Learner, cut


class Trainer(Protocol):
    """A learner together with the rows that it is being fitted on."""

    @property
    def n_rows(self) -> int:
        """The number of rows in a pass."""

    @property
    def row_length(self) -> float:
        """The mean number of entries in a row."""

    def learn_pass(self, is_first: bool, report: OnProgress | None) -> None: ...

    def validate(self) -> Evaluation:
        """Total the loss on the held-out rows."""

    def latest_loss(self) -> float:
        """Return the loss that the progress bar shows."""

    def result(self) -> Learner:
        """Return the learner as it is now."""


class LearnerFit:
    """The passes of one learner in a `fit`. If it holds out rows, its best pass is kept."""

    def __init__(self, trainer: Trainer, settings: Settings) -> None:
        self.trainer, self.settings = trainer, settings
        self.stopping = EarlyStopping(settings, trainer.n_rows, trainer.row_length)
        self.n_passes = 0  # begun
        self.has_learned = False  # a whole pass
        self.best: State | None = None

    def wants_pass(self, first: "LearnerFit") -> bool:
        """Whether to make another pass.

        A member that holds out no rows makes as many as were best for the `first` member.
        """
        if self.settings.early_stopping:
            return self.n_passes < self.settings.max_iter and not self.stopping.is_done()
        if first.settings.early_stopping:
            return self.n_passes < first.stopping.best_pass
        return self.n_passes < self.settings.max_iter

    def make_pass(self, report: OnProgress | None) -> None:
        self.n_passes += 1
        self.trainer.learn_pass(self.n_passes == 1, report)
        self.has_learned = True
        if self.settings.early_stopping and self.stopping.is_best(self.trainer.validate()):
            self.best = None  # frees its memory first
            self.best = self.trainer.result().state.snapshot()

    def finish(self, n_rows: int) -> Learner:
        """Return the learner as of its best pass. By now it has learned `n_rows` distinct rows."""
        learner = self.trainer.result()
        if self.best is not None:
            learner.go_back_to(self.best)
        learner.averaging = learner.averaging and replace(learner.averaging, n_rows=n_rows)
        learner.history.validation = self.stopping.losses
        return learner


def run_passes(fits: Sequence[LearnerFit], verbose: bool, n_jobs: int | None) -> None:
    """Let each learner make one more pass, side by side, until none wants another."""
    first = fits[0]
    most_rows = sum(member_fit.settings.max_iter * member_fit.trainer.n_rows for member_fit in fits)
    with progress_bar(most_rows, first.trainer.latest_loss, verbose) as report:
        while due := [member_fit for member_fit in fits if member_fit.wants_pass(first)]:
            thread_map(lambda member_fit: member_fit.make_pass(report), due, n_jobs)


@dataclass(eq=False)
class MemoryTrainer:
    """The `Trainer` for rows in memory."""

    learner: Learner
    batch: Batch
    held_out: Batch | None
    multipliers: Multipliers | None
    features: np.ndarray | None  # those to which the prior applies; None for all

    @property
    def n_rows(self) -> int:
        return len(self.batch.rows)

    @property
    def row_length(self) -> float:
        return self.learner.auto_params.sizes.length

    def learn_pass(self, is_first: bool, report: OnProgress | None) -> None:
        learner = self.learner
        options = PassOptions(self.multipliers, report, repeated=not is_first)
        rows = learner.next_order(self.batch.rows)
        if learner.averaging is None:
            learner.learn_rows(self.batch, rows, options)
            return
        for part in cut(rows, UPDATES_PER_PASS):
            learner.apply_prior(len(part), len(rows), self.multipliers, self.features)
            options.scores, step = np.zeros(2), learner.state.t
            try:
                learner.learn_rows(self.batch, part, options)
            finally:  # after Ctrl-C too, or the first rows would never predict
                n_rows = learner.state.t - step
                learner.averaging.end_part(learner.state, n_rows, options.scores, options.repeated)

    def validate(self) -> Evaluation:
        assert self.held_out is not None
        return self.learner.evaluate(self.held_out)

    def latest_loss(self) -> float:
        return self.learner.latest_loss()

    def result(self) -> Learner:
        return self.learner
