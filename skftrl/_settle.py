"""Getting a learner ready for a training call.

Whatever can refuse the call happens here, and leaves the learner that was there as it was.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ._batch import Batch, join, some_rows
from ._learner import Learner
from ._matrix import warn_of_scales
from ._opening import MOST_ROWS, Opening
from ._progress import Progress
from ._rate import FEWEST_ROWS, MOST_PASSES, TRIAL_ROWS, measure_sizes, walk
from ._scaling import Scaling, measure_scaling
from ._settings import AUTO, Settings
from ._start import Start
from ._steps import Clock, Steps, plan_steps
from ._targets import Targets
from ._tuning import Tuning

_BEGINNING = Clock(0, 0)


@dataclass(eq=False, slots=True)
class Call:
    """A training call whose data has been checked."""

    models: tuple[Settings, ...]
    targets: Targets
    batch: Batch
    seed: int
    n_passes: int | None = None  # None for `partial_fit`
    start: Start | None = None


def plan(learner: Learner | None, call: Call) -> tuple[Steps | None, Clock | None]:
    """Check the call's settings against the learner. Gives its schedule, and the new horizon."""
    now, horizon = _BEGINNING, None
    if learner is not None:
        now, horizon = Clock(learner.state.t, learner.n_passes), learner.horizon
        if call.models != learner.models:
            _check_unchanged(learner.fixed, call.models[0].fixed)
    n_passes = call.n_passes or 1
    stop = Clock(now.step + n_passes * len(call.batch.rows), now.epoch + n_passes)
    if call.n_passes is not None:
        horizon = stop
    if learner is not None and learner.opening is not None:
        now = _BEGINNING  # its rows may be learned again
    return plan_steps([model.schedule for model in call.models], now, stop, horizon), horizon


def prepare(learner: Learner | None, call: Call) -> tuple[Learner, Steps | None]:
    """The learner that is to make the call's passes, and their schedule."""
    steps, horizon = plan(learner, call)
    if learner is None or learner.opening is not None:
        learner = _open(learner, call, steps)
    elif call.models != learner.models:
        learner = _retune(learner, call)
    learner.targets, learner.horizon = call.targets, horizon
    return learner, steps


def _check_unchanged(before: dict[str, Any], now: dict[str, Any]) -> None:
    for name, value in now.items():
        if before[name] != value:
            raise ValueError(
                f"`{name}` was {before[name]!r} when this model was trained, and is now {value!r}. "
                "What it has learned cannot be carried over: set it back, or start afresh with "
                "`fit` and warm_start=False."
            )


def _open(learner: Learner | None, call: Call, steps: Steps | None) -> Learner:
    """Start a model, or go on with one that still keeps its first rows."""
    batch, n_outputs = call.batch, call.targets.n_outputs
    opening = (learner and learner.opening) or Opening()
    n_rows = opening.n_rows + len(batch.rows)
    needs_sample = any(model.needs_sample for model in call.models)
    is_last = call.n_passes is not None or not needs_sample or opening.is_ended_by(batch)
    if learner is None:
        learner = start_learner(call, batch, batch.X.values.dtype)
        opening.settled_on = n_rows
    elif needs_sample and (is_last or n_rows >= 2 * opening.settled_on):
        held = opening.joined()
        new = batch.rows
        if len(new) > MOST_ROWS:
            new = some_rows(new, MOST_ROWS, call.seed if call.models[0].shuffle else None)
        sample = join([held, batch.copy_rows(new, n_outputs)]).as_batch()
        learner = start_learner(call, sample, learner.state.dtype, learner.has_warned)
        earlier = held.as_batch()
        for start, stop in pairwise([0, *opening.ends]):
            learner.learn_pass(earlier._replace(rows=range(start, stop)), steps)
        opening = replace(opening.copy(), settled_on=n_rows)
    elif call.models != learner.models:
        learner = _retune(learner, call)
    if not is_last:
        opening.add(batch.copy_rows(batch.rows, n_outputs))
    learner.opening = None if is_last else opening
    return learner


def start_learner(call: Call, sample: Batch, dtype: Any, has_warned: bool = False) -> Learner:
    """A learner that has learned nothing, with its rate and scale settled on `sample`."""
    models, targets = call.models, call.targets
    few_rows = sample.X.spread_over(sample.rows)
    has_warned = has_warned or warn_of_scales(few_rows)
    scaling = measure_scaling(models[0], sample, targets.n_outputs)
    draws = call.start is None or call.start.coef is None
    given, (row_norm, value_size) = _given_rates(call), measure_sizes(few_rows)
    is_auto = given == AUTO
    rates = np.where(is_auto, 1 / row_norm, given)
    tuning = Tuning(call.seed, row_norm, value_size, rates, is_auto, draws)
    build = _builder(call, tuning, scaling, dtype)
    if is_auto.any():
        rates = np.where(is_auto, _try_rates(build, rates, call, sample), given)
    learner = build(rates)
    learner.has_warned = has_warned
    return learner


def _given_rates(call: Call) -> np.ndarray:
    return np.array([model.rule.learning_rate for model in call.models])


def _builder(
    call: Call, tuning: Tuning, scaling: Scaling, dtype: Any
) -> Callable[[np.ndarray], Learner]:
    def build(rates: np.ndarray) -> Learner:
        tuned = replace(tuning, rates=rates)
        state = tuned.new_state(call.models, call.targets, call.batch.X.n_columns, dtype)
        if call.start is not None:
            call.start.write(state, scaling)
        fixed, progress = call.models[0].fixed, Progress(state.n_lanes)
        return Learner(state, call.targets, scaling, tuned, fixed, progress, models=call.models)

    return build


def _try_rates(
    build: Callable[[np.ndarray], Learner], start: np.ndarray, call: Call, sample: Batch
) -> np.ndarray:
    """The rates with the least progressive loss on the second half of some rows."""
    settings = call.models[0]
    rows = some_rows(sample.rows, TRIAL_ROWS, call.seed if settings.shuffle else None)

    def loss_at(rates: np.ndarray) -> np.ndarray:
        trial = build(rates)
        trial.progress.stride = 2 * TRIAL_ROWS  # it needs no history
        trial.learn_rows(sample, rows[: len(rows) // 2], repeated=True)
        trial.learn_rows(sample, rows[len(rows) // 2 :])
        return np.nan_to_num(trial.standard_losses(trial.progress.fresh), nan=np.inf)

    y = sample.pick(rows)[0]
    rates = walk(start, loss_at) if len(rows) >= FEWEST_ROWS and (y != y[0]).any() else start
    # Each pass adds as much to z as the first, so more of them need smaller steps.
    n_passes = call.n_passes or 1
    return rates / np.sqrt(min(n_passes, MOST_PASSES) if settings.early_stopping else n_passes)


def _retune(learner: Learner, call: Call) -> Learner:
    """The learner under new settings."""
    tuning, state = learner.tuning, learner.state
    given = _given_rates(call)
    is_auto = given == AUTO
    is_new = is_auto & ~tuning.is_chosen  # a rate that was given is now to be chosen
    tuning = replace(tuning, rates=np.where(is_auto, tuning.rates, given), is_chosen=is_auto)
    if is_new.any():
        build = _builder(call, tuning, learner.scaling, state.dtype)
        tried = _try_rates(build, tuning.rates, call, call.batch)
        tuning = replace(tuning, rates=np.where(is_new, tried, tuning.rates))
    state = tuning.retuned(state, call.models, call.targets)
    return replace(learner, state=state, tuning=tuning, models=call.models)
