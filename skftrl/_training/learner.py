"""A model in training: its state, all that it has measured, and its passes over rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import _core
from .._input.batch import Batch, Rows, as_index
from .._input.targets import Labels, Targets, targets_from_plain
from .._model.state import State
from .._model.target_scaler import Scaling
from .._saving import intact
from .choices import Tuning
from .history import Progress, mean_losses
from .multipliers import Clock, Steps
from .settings import CLASSIFIER_LOSSES, REGRESSOR_LOSSES, Settings
from .startup import Opening

Report = Callable[[int], None]  # is told the number of rows in each block learned


@dataclass(eq=False)
class Learner:
    """One model, or the candidates of a search side by side."""

    state: State
    targets: Targets
    scaling: Scaling
    tuning: Tuning
    fixed: dict[str, Any]  # the parameters that cannot change
    progress: Progress
    n_passes: int = 0
    horizon: Clock | None = None  # where the latest `fit` was to end
    opening: Opening | None = None  # a stream's first rows, until it has settled
    has_warned: bool = False  # of the columns' scales
    # What the state is tuned to. It is not saved: the next training call brings it.
    models: tuple[Settings, ...] = field(default=())

    def learn_pass(
        self,
        batch: Batch,
        steps: Steps | None = None,
        *,
        repeated: bool = False,
        report: Report | None = None,
    ) -> None:
        """Learn from each row of the batch once."""
        rows = batch.rows
        if self.models[0].shuffle and len(rows) > 1:
            rows = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows.copy()
            _core.loops.shuffle(rows, self.tuning.seed, self.n_passes)
        self.n_passes += 1
        self.learn_rows(batch, rows, steps, repeated=repeated, report=report)

    def learn_rows(
        self,
        batch: Batch,
        rows: Rows,
        steps: Steps | None = None,
        *,
        repeated: bool = False,
        report: Report | None = None,
    ) -> None:
        """Learn from these rows in turn, in blocks that end where something falls due."""
        state, progress = self.state, self.progress
        totals = progress.repeated if repeated else progress.fresh
        size, start, n_rows = state.block_size(batch.X), 0, len(rows)
        progress.make_room(state.t + n_rows)
        while start < n_rows:
            until_fold = state.folded_at + state.fold_period - state.t
            if until_fold <= 0:
                state.fold()
                continue
            count = min(size, until_fold, progress.stride - state.t % progress.stride)
            block = rows[start : start + count]
            y, weights, offsets = self.scaling.inward(*batch.pick(block))
            factors = None
            if steps is not None:
                factors = steps.factors(state.t, len(y), self.n_passes - 1, state.n_outputs)
            _core.loops.learn(state, batch.X, as_index(block), y, weights, offsets, totals, factors)
            start += count
            if state.t % progress.stride == 0:
                progress.mark(state.t)
            if report is not None:
                report(len(y))

    def evaluate(self, batch: Batch) -> np.ndarray:
        """The totals of the loss on a batch, in the units of learning."""
        totals, size = np.zeros(self.state.n_lanes + 1), self.state.block_size(batch.X)
        for start in range(0, len(batch.rows), size):
            block = batch.rows[start : start + size]
            y, weights, offsets = self.scaling.inward(*batch.pick(block))
            _core.loops.evaluate(self.state, batch.X, as_index(block), y, weights, offsets, totals)
        return totals

    def standard_losses(self, totals: np.ndarray) -> np.ndarray:
        """Each model's mean loss, with every output in the units of learning."""
        return mean_losses(totals, np.ones(self.state.n_outputs))

    def select(self, model: int) -> "Learner":
        """An independent copy of one of the models."""
        n_outputs = self.state.n_outputs
        return replace(
            self,
            state=self.state.select(model),
            tuning=self.tuning.select(model),
            progress=self.progress.select(range(model * n_outputs, (model + 1) * n_outputs)),
            opening=self.opening and self.opening.copy(),
            models=(),
        )

    def compact(self, threshold: float) -> "Learner":
        return replace(
            self,
            state=self.state.compact(threshold, self.scaling.spread),
            progress=self.progress.select(range(self.state.n_lanes)),
            opening=None,
        )

    def to_plain(self) -> dict[str, Any]:
        """Only dicts, lists, arrays, numbers and text."""
        return {
            "state": self.state.to_plain(),
            "targets": self.targets.to_plain(),
            "scaling": self.scaling.to_plain(),
            "tuning": self.tuning.to_plain(),
            "fixed": dict(self.fixed),
            "progress": self.progress.to_plain(),
            "n_passes": self.n_passes,
            "horizon": self.horizon and list(self.horizon),
            "opening": self.opening and self.opening.to_plain(),
            "has_warned": self.has_warned,
        }

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "Learner":
        state, targets = State.from_plain(plain["state"]), targets_from_plain(plain["targets"])
        fixed, n_outputs = dict(plain["fixed"]), state.n_outputs
        losses = CLASSIFIER_LOSSES if isinstance(targets, Labels) else REGRESSOR_LOSSES
        intact(fixed["loss"] in losses and targets.n_outputs == n_outputs, "outputs")
        intact(fixed["n_factors"] == state.n_factors, "factors")
        intact(fixed["fit_intercept"] == (state.intercept is not None), "intercept")
        horizon, opening = plain["horizon"], plain["opening"]
        return Learner(
            state=state,
            targets=targets,
            scaling=Scaling.from_plain(plain["scaling"], fixed["loss"], n_outputs),
            tuning=Tuning.from_plain(plain["tuning"], state.n_lanes // n_outputs),
            fixed=fixed,
            progress=Progress.from_plain(plain["progress"], state.n_lanes),
            n_passes=int(plain["n_passes"]),
            horizon=None if horizon is None else Clock(*map(int, horizon)),
            opening=None if opening is None else Opening.from_plain(opening, state.n_features),
            has_warned=bool(plain["has_warned"]),
        )
