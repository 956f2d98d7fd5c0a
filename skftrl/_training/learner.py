"""A model in training, and its passes over rows."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._core import codes, scaling
from .._input.batch import Batch, RowIndices, as_index, shuffled
from .._input.reader import Schema
from .._input.targets import Labels
from .._model.state import State
from .._rates.auto_params import AutoParams
from .._rates.factor_rates import prior_precisions
from .._rates.learner import RaceState
from .._rates.multipliers import Clock, Multipliers, RowMultipliers, plan_multipliers
from .._rates.scores import Scores
from .._rates.sizes import RunningSizes
from .._saving import check_saved
from .._scaling.rescaling import with_new_target_scales
from .._scaling.running import RunningScaler
from .._settings import QUICK, Settings
from .._utils.threads import stop_if_cancelled
from .._utils.types import Saved
from ..schedules import ConstantSchedule
from .averaging import Averaging
from .blocks import BlockRunner, LoopArgs, PassOptions
from .faded import reinitialize_faded
from .fitted import Fitted
from .history import History, mean_losses

_SHUFFLED_HALF_LIVES = 0.1  # rows that lie so close together fade at nearly the same time
_MEASURED_ROWS = 2**16  # at a time


class Evaluation(NamedTuple):
    """Totals of each replica's loss on some rows, in the layout that a `History` uses."""

    totals: np.ndarray  # in the user's units
    scores: np.ndarray  # on the scaled targets, and with each row's loss limited


@dataclass(eq=False)
class Learner(Fitted):
    """A model in training. It may hold several replicas, which learn the same rows side by side.

    Those are the candidates of a search, or copies of one model that race at different rates.
    """

    auto_params: AutoParams
    running_scaler: RunningScaler | None = None  # None keeps the scales as they are
    race: RaceState | None = None  # None keeps the rates as they are
    scores: Scores | None = None  # of the replicas of a search, or of an open race
    sizes: RunningSizes | None = None  # None until a rate has been sized by the rows
    averaging: Averaging | None = None  # if the state has averages
    n_passes: int = 0
    horizon: Clock | None = None  # where the latest `fit` was to end
    has_warned: bool = False  # of a batch of one label
    # The settings of each candidate. They are not saved, as every training call brings them.
    candidates: tuple[Settings, ...] = ()
    row_multipliers: RowMultipliers | None = None  # not saved either

    def is_prepared_for(self, settings: Settings, schema: Schema) -> bool:
        """Whether a `partial_fit` can skip `prepare`, which costs more than learning a row."""
        old, new = self.schema.targets, schema.targets
        return self.candidates == (settings,) and (
            new is old
            or (isinstance(new, Labels) and isinstance(old, Labels) and new.classes is old.classes)
        )

    def prepare_batch(self, batch: Batch) -> Multipliers | RowMultipliers | None:
        """Check the schedule and the memory for one more batch, and return its multipliers."""
        n_rows, multipliers = len(batch.rows), None
        if type(self.candidates[0].schedule) is not ConstantSchedule:
            multipliers = self._next_multipliers(n_rows)
        self.state.reserve(batch.X, n_rows)
        return multipliers

    def _next_multipliers(self, n_rows: int) -> Multipliers | RowMultipliers | None:
        schedule, step, epoch = self.candidates[0].schedule, self.state.t, self.n_passes
        if n_rows == 0:
            return None
        if n_rows > 1:
            stop = Clock(step + n_rows, epoch + 1)
            return plan_multipliers([schedule], Clock(step, epoch), stop, self.horizon)
        ahead = self.row_multipliers
        if ahead is None or not ahead.covers(schedule, step, epoch, self.horizon):
            self.row_multipliers = RowMultipliers.plan(schedule, Clock(step, epoch), self.horizon)
        return self.row_multipliers

    def measure(self, batch: Batch) -> None:
        """Take the centres and scales of columns and targets from all the rows of a `fit`."""
        state, rows = self.state, batch.rows
        if self.running_scaler is not None:
            self.running_scaler.update(state, batch.X, rows, is_fit=True)
        is_new = state.t == 0 and state.half_life is None
        if is_new and self.loss.scales_targets:  # outliers are told by the targets before them
            rows = shuffled(rows, 0, 0)
        size = max(_MEASURED_ROWS // state.n_outputs, 1)
        blocks = (batch.targets_of(rows[i : i + size]) for i in range(0, len(rows), size))
        scaling.measure_targets(state, blocks, len(rows) if is_new else 0)
        if state.t == 0:
            state.target_scaler = state.target_scaler.with_spreads_as_scales()
        elif state.target_scaler.have_outgrown_scales():
            self.state = with_new_target_scales(state)

    def next_order(self, rows: RowIndices) -> RowIndices:
        """Count a pass, and return the order of its rows."""
        self.n_passes += 1
        return self.order_of(rows, self.n_passes - 1)

    def order_of(self, rows: RowIndices, epoch: int) -> RowIndices:
        shuffle_window = 1 if len(rows) < 2 else self.shuffle_window()
        return (
            rows
            if shuffle_window < 2
            else shuffled(rows, self.auto_params.seed, epoch, shuffle_window)
        )

    def recency(self) -> float:
        """Return the recency of the averaged weights on a stream.

        A factorization machine has no other member to follow a drift. So its average is quick,
        unless it has the result of a `fit` to keep.
        """
        if self.auto_params.is_one_pass and not self.state.has_network:
            return QUICK
        return self.candidates[0].recency

    def n_distinct_rows(self) -> float:
        """Return the number of rows learned, without the repeated passes of any `fit`."""
        fresh, repeated = self.history.totals[:, -1].tolist()
        return self.state.t / (1 + repeated / fresh) if fresh else 0.0

    def shuffle_window(self) -> int:
        """Return the length of the stretches within which rows are shuffled."""
        return self.state.in_steps(_SHUFFLED_HALF_LIVES) if self.candidates[0].shuffle else 1

    def learn_row(self, batch: Batch, options: PassOptions) -> None:
        """Learn a single row. This skips the blocks of `learn_rows`, which would take longer."""
        history, state = self.history, self.state
        self.n_passes += 1
        if state.half_life is not None:
            self._sweep()
        self._learn_block(_core.loops.learn, batch, batch.rows, options)
        if history.stride and state.t % history.stride == 0:
            history.make_room(state.t)
            history.reach(state.t)
        if options.report is not None:
            options.report(1)

    def learn_rows(self, batch: Batch, rows: RowIndices, options: PassOptions) -> None:
        """Learn these rows in turn.

        They are cut into blocks, between which Python does its part.
        """
        state, history, n_rows, settings = self.state, self.history, len(rows), self.candidates[0]
        history.make_room(state.t + n_rows)
        start, size = 0, state.block_size(batch.X)
        with closing(BlockRunner(settings.n_jobs, state, batch.X, rows)) as runner:
            while start < n_rows:
                stop_if_cancelled()
                count = min(size, n_rows - start, self._sweep())
                count = history.steps_until_mark(self.state.t, count)
                self._learn_block(runner.learn, batch, rows[start : start + count], options)
                start += count
                history.reach(self.state.t)
                if options.report is not None:
                    options.report(count)

    def _sweep(self) -> int:
        """Do the housekeeping of forgetting that is due, and return the steps until the next."""
        state = self.state
        if state.half_life is None or "factors" not in state.tables:
            return state.sweep()
        return min(reinitialize_faded(state, self.auto_params.network_seed), state.sweep())

    def _learn_block(
        self, learn: Callable[..., int], batch: Batch, rows: RowIndices, options: PassOptions
    ) -> None:
        """Run the compiled loop. It stops early if a table must grow or a target be rescaled."""
        totals = self.history.repeated if options.repeated else self.history.fresh
        while len(rows):
            state, multipliers, margins = self.state, None, None
            step = state.t
            if options.multipliers is not None:
                multipliers = options.multipliers.for_rows(step, len(rows), self.n_passes - 1)
            if options.margins is not None:
                margins = np.empty((len(rows), state.n_outputs))
            args = LoopArgs(batch.targets_of(rows), multipliers, options, totals, margins)
            outcome = learn(state, batch.X, rows, args)
            if options.margins is not None:
                options.margins[as_index(rows)] = margins
            if outcome == codes.FINISHED:
                return
            rows = rows[state.t - step :]
            if outcome == codes.FULL:
                state.grow()
            else:
                self.state = with_new_target_scales(state)

    def apply_prior(
        self,
        n_rows: int,
        n_in_pass: int,
        multipliers: Multipliers | None,
        features: np.ndarray | None,
    ) -> None:
        """Apply the prior for the next `n_rows` of a pass, to these features or else to all."""
        settings, averaging, share = self.candidates[0], self.averaging, n_rows / n_in_pass
        if averaging is None or settings.factors is None or not settings.factors.has_prior:
            return
        if multipliers is not None:  # the prior takes steps of the same size as the rows
            share *= multipliers.mean(self.state.t, n_rows, self.n_passes - 1)
        if features is not None:  # a centred column is in every row
            scales = self.state.standardizer
            features = np.union1d(features, scales.columns[scales.centered])
        n_features = averaging.n_cells if features is None else len(features)
        precisions = prior_precisions(settings, self.auto_params.sizes, n_features / n_in_pass)
        averaging.apply_prior(self.state, precisions, share, features)

    def evaluate(self, batch: Batch) -> Evaluation:
        """Total the loss on a batch, without learning it."""
        state = self.state
        found, size = Evaluation(*np.zeros((2, state.n_replicas + 1))), state.block_size(batch.X)
        for start in range(0, len(batch.rows), size):
            block = batch.rows[start : start + size]
            _core.loops.evaluate(state, batch.X, block, batch.targets_of(block), *found)
        return found

    def mean_scores(self, batch: Batch) -> np.ndarray:
        return mean_losses(self.evaluate(batch).scores)

    def bare_copy(self, state: State | None = None, **changes: Any) -> "Learner":
        """Return a learner for a trial or a shard, which changes no scale and no rate."""
        state = (state or self.state).with_averages(False)
        history = History(state.n_replicas, stride=None)
        return replace(
            self,
            state=state,
            history=history,
            running_scaler=None,
            race=None,
            averaging=None,
            **changes,
        )

    def go_back_to(self, earlier: State) -> None:
        """Return to an earlier state of this `fit`. The step count does not go back."""
        t = self.state.t
        self.state = replace(earlier, t=t, folded_at=earlier.folded_at + t - earlier.t)

    def with_settings(self, candidates: tuple[Settings, ...]) -> "Learner":
        """Return this learner with other settings. The two may share their tables."""
        state, averaging = self.auto_params.applied_to(self.state, candidates), None
        if state.averages:
            averaging = self.averaging or Averaging(n_rows=self.n_distinct_rows())
        return replace(self, state=state, averaging=averaging, candidates=candidates)

    def select(self, candidate: int) -> "Learner":
        """Return an independent copy of one of a search's candidates."""
        auto_params = self.auto_params.select(candidate)
        return replace(
            self,
            state=self.state.with_replicas([candidate]),
            auto_params=auto_params,
            history=self.history.select(candidate),
            calibration=self.calibration and self.calibration.select(candidate),
            running_scaler=self.running_scaler and self.running_scaler.copy(),
            race=RaceState(self.state.t) if auto_params.is_automatic[0] else None,
            scores=None,
            sizes=self.sizes and replace(self.sizes),
            candidates=(),
        )

    def to_dict(self) -> Saved:
        return super().to_dict() | {
            "choices": self.auto_params.to_dict(),
            "watch": self.running_scaler and self.running_scaler.to_dict(),
            "race": self.race and dict(vars(self.race)),
            "scores": self.scores and self.scores.to_dict(),
            "sizes": self.sizes and self.sizes.to_dict(),
            "averaging": self.averaging and dict(vars(self.averaging)),
            "n_passes": self.n_passes,
            "horizon": self.horizon and list(self.horizon),
            "has_warned": self.has_warned,
        }

    @staticmethod
    def from_dict(saved: Saved, names: np.ndarray | None) -> "Learner":
        fitted = Fitted.from_dict(saved, names)
        n_replicas = fitted.state.n_replicas
        n_passes = int(saved["n_passes"])
        horizon = saved["horizon"]
        check_saved(0 <= n_passes < 2**62 and not fitted.state.is_compact, "clock")
        running_scaler, race, scores = (saved[name] for name in ("watch", "race", "scores"))
        sizes, averaging = saved["sizes"], saved["averaging"]
        check_saved(bool(averaging) == bool(fitted.state.averages), "averages")
        return Learner(
            **vars(fitted),
            auto_params=AutoParams.from_dict(saved["choices"], n_replicas),
            running_scaler=None
            if running_scaler is None
            else RunningScaler.from_dict(running_scaler, fitted.state.n_features),
            race=None if race is None else RaceState(**{k: int(v) for k, v in race.items()}),
            scores=None if scores is None else Scores.from_dict(scores, n_replicas),
            sizes=None if sizes is None else RunningSizes.from_dict(sizes),
            averaging=None if averaging is None else Averaging.from_dict(averaging),
            n_passes=n_passes,
            horizon=None if horizon is None else Clock(*map(int, horizon)),
            has_warned=bool(saved["has_warned"]),
        )


def cut(rows: RowIndices, n_parts: int) -> list[RowIndices]:
    """Cut rows into at most `n_parts` nearly equal parts, of which none is empty."""
    ends = sorted({len(rows) * part // n_parts for part in range(n_parts + 1)})
    return [rows[start:stop] for start, stop in pairwise(ends)]


def load_fitted(saved: Saved, names: np.ndarray | None) -> Fitted:
    """Load a saved learner, or a saved compact model."""
    return (Learner if "choices" in saved else Fitted).from_dict(saved, names)
