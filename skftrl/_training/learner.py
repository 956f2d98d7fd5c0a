"""A model in training, and its passes over rows."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import _core
from .._input.batch import Batch, Rows, as_index, shuffled
from .._input.reader import Schema
from .._model.state import State
from .._saving import intact
from .._utils.threads import stop_if_cancelled
from ..schedules import ConstantSchedule
from .fitted import Fitted
from .history import History, mean_losses
from .mini_batches import MiniBatches
from .multipliers import Clock, Multipliers
from .outliers import Outliers
from .settings import Settings
from .startup import ENOUGH_ROWS, SETTLED, Collecting, Startup, startup_from_plain

Report = Callable[[int], None]  # is told the number of rows in each block learned


@dataclass(eq=False)
class Learner(Fitted):
    """One model in training, or the candidates of a search side by side."""

    state: State
    n_passes: int = 0
    horizon: Clock | None = None  # where the latest `fit` was to end
    startup: Startup = SETTLED
    outliers: Outliers | None = field(default_factory=Outliers)  # None keeps the scales as they are
    has_warned: bool = False  # of the scales of the data
    # What the state is set to. It is not saved: the next training call brings it.
    candidates: tuple[Settings, ...] = ()

    def goes_on_as_it_is(self, settings: Settings, schema: Schema) -> bool:
        """Whether a `partial_fit` has nothing to `prepare`, which costs more than a row."""
        return (
            self.startup is SETTLED
            and schema is self.schema
            and self.candidates == (settings,)
            and type(settings.schedule) is ConstantSchedule
        )

    def begin_call(
        self, batch: Batch, schema: Schema, horizon: Clock | None, startup: Startup
    ) -> None:
        """Take up a call that can no longer be refused."""
        if isinstance(startup, Collecting) and len(batch.rows):
            startup.add(batch.copy_rows(batch.rows, schema.targets.n_outputs))
        self.schema, self.horizon, self.startup = schema, horizon, startup

    def learn_pass(
        self,
        batch: Batch,
        multipliers: Multipliers | None = None,
        *,
        repeated: bool = False,
        report: Report | None = None,
        margins: np.ndarray | None = None,
    ) -> None:
        """Learn from each row of the batch once."""
        rows = batch.rows
        if self.candidates[0].shuffle and len(rows) > 1:
            rows = shuffled(rows, self.choices.seed, self.n_passes)
        self.n_passes += 1
        if repeated:
            self.state.tighten_gradient_bounds()
        self.learn_rows(batch, rows, multipliers, repeated=repeated, report=report, margins=margins)

    def learn_rows(
        self,
        batch: Batch,
        rows: Rows,
        multipliers: Multipliers | None = None,
        *,
        repeated: bool = False,
        report: Report | None = None,
        margins: np.ndarray | None = None,
    ) -> None:
        """Learn from these rows in turn, in blocks that end where something falls due.

        `repeated` says that the model has met them before. Each row of `margins` gets those that
        the same row of X had just before it was learned.
        """
        state, history, n_rows = self.state, self.history, len(rows)
        mini_batches, learn, size = None, _core.loops.learn, state.block_size(batch.X)
        if self.candidates[0].batch_size > 1:
            mini_batches = MiniBatches(self.candidates[0], state, batch, rows)
            # A block ends a mini-batch, so it may not depend on the candidates beside this one.
            learn, size = mini_batches.learn, state.block_size(batch.X, state.n_outputs)  # type: ignore[assignment]
        history.make_room(state.t + n_rows)
        start = 0
        try:
            while start < n_rows:
                if n_rows > 1:
                    stop_if_cancelled()
                count = history.steps_until_mark(state.t, min(size, n_rows - start, state.sweep()))
                block = rows[start : start + count]
                self._learn_block(learn, batch, block, multipliers, repeated, margins)
                start += count
                if history.reach(state.t) and self.outliers and self._has_standard_target():
                    self.outliers.check_errors(state)
                if report is not None:
                    report(count)
        finally:
            if mini_batches is not None:
                mini_batches.close()
        if self.outliers is not None and self.outliers.alarm is not None:
            self._warn(self.outliers)

    def _has_standard_target(self) -> bool:
        return self.loss.margin_has_units and not self.target_scaler.is_identity

    def _warn(self, outliers: Outliers) -> None:
        """Once, and not of a stream's first rows, which will be learned again on better scales."""
        alarm, outliers.alarm = outliers.alarm, None
        if not self.has_warned and self.startup is SETTLED and self.state.t > ENOUGH_ROWS:
            self.has_warned = True
            warnings.warn(str(alarm), stacklevel=2)

    def _learn_block(
        self,
        learn: Callable[..., int],
        batch: Batch,
        rows: Rows,
        multipliers: Multipliers | None,
        repeated: bool,
        margins: np.ndarray | None,
    ) -> None:
        """Run the loop, and do for it what it cannot: grow a table, or deal with an outlier."""
        state, loops = self.state, _core.loops
        totals = self.history.repeated if repeated else self.history.fresh
        while len(rows):
            step, part, values, found = state.t, rows, None, None
            if self.outliers is not None and self.outliers.suspects:
                part = rows[: self.outliers.review(state)]
            targets = self.target_scaler.transform(batch.targets_of(part))
            if multipliers is not None:
                values = multipliers.for_rows(step, len(part), self.n_passes - 1, state.n_outputs)
            if margins is not None:
                found = np.empty((len(part), state.n_all_outputs))
            index = as_index(part)
            outcome = learn(state, batch.X, index, targets, totals, values, found, not repeated)
            if margins is not None and found is not None:
                margins[index] = found
            if outcome == loops.FINISHED and part is rows:
                return
            rows = rows[state.t - step :]
            if outcome == loops.FULL:
                state.grow()
            elif outcome != loops.FINISHED:
                self._pass_over_outlier(batch, rows[:1], repeated, margins)
                rows = rows[1:]

    def _pass_over_outlier(
        self, batch: Batch, row: Rows, repeated: bool, margins: np.ndarray | None
    ) -> None:
        """The row is predicted and counted, but not learned."""
        if margins is not None:
            margins[as_index(row)] = self.raw_margins(batch, row)
        if not repeated:
            self.history.outliers += self.evaluate(batch._replace(rows=row))
            if self.outliers is not None:
                self.outliers.record(self.state, batch.X.take(np.asarray(row)))
        self.state.t += 1

    def raw_margins(self, batch: Batch, rows: Rows) -> np.ndarray:
        """Of every candidate, in the units of learning."""
        margins = np.empty((len(rows), self.state.n_all_outputs))
        _core.loops.predict(self.state, batch.X, as_index(rows), margins)
        return margins

    def evaluate(self, batch: Batch) -> np.ndarray:
        """The totals of the loss on a batch, in the units of learning."""
        totals, size = np.zeros(self.state.n_all_outputs + 1), self.state.block_size(batch.X)
        for start in range(0, len(batch.rows), size):
            block = batch.rows[start : start + size]
            targets = self.target_scaler.transform(batch.targets_of(block))
            _core.loops.evaluate(self.state, batch.X, as_index(block), targets, totals)
        return totals

    def standard_losses(self, totals: np.ndarray) -> np.ndarray:
        """Each candidate's mean loss, with every output in the units of learning."""
        return mean_losses(totals, np.ones(self.state.n_outputs))

    def side_copy(self, state: State | None = None, **changes: Any) -> "Learner":
        """A learner for a trial or a shard. It keeps no marks, and widens no scale."""
        history = History(self.state.n_all_outputs, stride=None)
        return replace(self, state=state or self.state, history=history, outliers=None, **changes)

    def end_fit(self, validation_losses: list[float], best: State | None) -> None:
        """Take what early stopping found. The steps since the best state still count."""
        self.history.validation = validation_losses
        if best is not None:
            t = self.state.t
            self.state = replace(best, t=t, folded_at=best.folded_at + t - best.t)

    def under(self, candidates: tuple[Settings, ...]) -> "Learner":
        """This learner with its state set to these settings. The two may share their cells."""
        state = self.choices.applied_to(self.state, candidates, self.schema)
        return replace(self, state=state, candidates=candidates)

    def select(self, candidate: int) -> "Learner":
        """An independent copy of one of the candidates."""
        n_outputs = self.state.n_outputs
        outputs = slice(candidate * n_outputs, (candidate + 1) * n_outputs)
        return replace(
            self,
            state=self.state.select(candidate),
            choices=self.choices.select(candidate),
            history=self.history.select(range(outputs.start, outputs.stop)),
            startup=self.startup.copy(),
            outliers=self.outliers and self.outliers.select(outputs, self.state.n_all_outputs),
            candidates=(),
        )

    def to_plain(self) -> dict[str, Any]:
        return super().to_plain() | {
            "n_passes": self.n_passes,
            "horizon": self.horizon and list(self.horizon),
            "startup": self.startup.to_plain(),
            "outliers": (self.outliers or Outliers()).to_plain(),
            "has_warned": self.has_warned,
        }

    @staticmethod
    def from_plain(plain: dict[str, Any], names: np.ndarray | None) -> "Learner":
        parts = Fitted.saved_parts(plain, State.from_plain(plain["state"]), names)
        n_passes, horizon = int(plain["n_passes"]), plain["horizon"]
        intact(0 <= n_passes < 2**62, "clock")
        return Learner(
            **parts,
            n_passes=n_passes,
            horizon=None if horizon is None else Clock(*map(int, horizon)),
            startup=startup_from_plain(plain["startup"], parts["schema"]),
            outliers=Outliers.from_plain(plain["outliers"], parts["schema"].n_features),
            has_warned=bool(plain["has_warned"]),
        )


def load_fitted(plain: dict[str, Any], names: np.ndarray | None) -> Fitted:
    """A saved learner, or a saved compact model."""
    is_compact = "weights" in plain["state"]["weights"]
    return (Fitted if is_compact else Learner).from_plain(plain, names)
