"""Getting a learner ready for a training call.

Whatever can refuse the call happens here, and leaves the learner that was there as it was.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._input.batch import Batch, join, some_rows
from .._input.matrix import warn_of_scales
from .._input.targets import Targets
from .._model.target_scaler import Scaling, measure_scaling
from .choices import Tuning
from .history import Progress
from .initial_coef import Start
from .learner import Learner
from .line_search import FEWEST_ROWS, TRIAL_ROWS, measure_sizes, try_factor_rate, try_rates
from .multipliers import Clock, Steps, plan_steps
from .settings import AUTO, Settings
from .startup import MOST_ROWS, Opening

_BEGINNING = Clock(0, 0)
_LEAST_WEIGHT = 1e-9  # that a rate makes up for: float32 must hold the result
_FACTOR_RATE_AT_NORM_ONE = 0.25  # factors are sized by the rows that they multiply
_MOST_FACTOR_RATE = 0.1  # when a single row, which may be unusually small, is all there is to go by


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
    terms = opening.terms
    if needs_sample and (learner is None or call.models != learner.models):
        terms = repr([(tuple(m.rule), m.half_life, m.schedule) for m in call.models])
    # Relearning would apply new settings to old rows. Only a handful are better off that way.
    if terms != opening.terms and opening.n_rows >= FEWEST_ROWS:
        needs_sample = False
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
        opening.terms = terms
        opening.add(batch.copy_rows(batch.rows, n_outputs))
    learner.opening = None if is_last else opening
    return learner


def start_learner(call: Call, sample: Batch, dtype: Any, has_warned: bool = False) -> Learner:
    """A learner that has learned nothing, with its rate and scale settled on `sample`."""
    models, targets = call.models, call.targets
    few_rows = sample.X.spread_over(sample.rows)
    has_warned = has_warned or warn_of_scales(few_rows)
    scaling = measure_scaling(models[0], sample, targets.n_outputs)
    tuning = _first_guess(call, sample, few_rows)
    if tuning.is_chosen.any():
        tuning = _try(tuning, tuning.is_chosen, call, sample, scaling, dtype)
    learner = _build(call, tuning, scaling, dtype)
    learner.has_warned = has_warned
    return learner


def _first_guess(call: Call, sample: Batch, few_rows: sp.csr_matrix) -> Tuning:
    given, (row_norm, value_size) = _given_rates(call), measure_sizes(few_rows)
    is_auto = given == AUTO
    # Steps do not grow with the rows' weights, but beside `beta` they shrink with them.
    weights = sample.pick(sample.rows[:TRIAL_ROWS])[1]
    weight_size = 1.0 if weights is None else weights.mean().clip(_LEAST_WEIGHT, 1).item()
    rates = np.where(is_auto, 1 / (row_norm * weight_size), given)
    factor_rate = _FACTOR_RATE_AT_NORM_ONE / row_norm
    if call.models[0].factors is not None and not is_auto[0]:
        # A given rate promises the same model however the rows are cut, so only the first counts.
        first_norm = measure_sizes(few_rows[:1])[0]
        factor_rate = min(_FACTOR_RATE_AT_NORM_ONE / first_norm, _MOST_FACTOR_RATE, given[0].item())
    draws = call.start is None or call.start.coef is None
    return Tuning(call.seed, value_size, weight_size, rates, is_auto, factor_rate, draws)


def _given_rates(call: Call) -> np.ndarray:
    return np.array([model.rule.learning_rate for model in call.models])


def _build(call: Call, tuning: Tuning, scaling: Scaling, dtype: Any) -> Learner:
    state = tuning.new_state(call.models, call.targets, call.batch.X.n_columns, dtype)
    if call.start is not None:
        call.start.write(state, scaling)
    fixed, progress = call.models[0].fixed, Progress(state.n_lanes)
    return Learner(state, call.targets, scaling, tuning, fixed, progress, models=call.models)


def _try(
    tuning: Tuning, wanted: np.ndarray, call: Call, sample: Batch, scaling: Scaling, dtype: Any
) -> Tuning:
    """`tuning`, with the rates of the wanted models chosen by trial."""
    factors = call.models[0].factors
    terms = (sample, call.models[0], call.seed, call.n_passes or 1)

    def build(**changes: Any) -> Learner:
        return _build(call, replace(tuning, **changes), scaling, dtype)

    tried = try_rates(lambda rates: build(rates=rates), tuning.rates, *terms)
    tuning = replace(tuning, rates=np.where(wanted, tried, tuning.rates))
    if factors is not None and factors.rule.learning_rate == AUTO:
        rate = try_factor_rate(lambda rate: build(factor_rate=rate), tuning.factor_rate, *terms)
        tuning = replace(tuning, factor_rate=rate)
    return tuning


def _retune(learner: Learner, call: Call) -> Learner:
    """The learner under new settings."""
    tuning, state = learner.tuning, learner.state
    given = _given_rates(call)
    is_auto = given == AUTO
    is_new = is_auto & ~tuning.is_chosen  # a rate that was given is now to be chosen
    tuning = replace(tuning, rates=np.where(is_auto, tuning.rates, given), is_chosen=is_auto)
    if is_new.any():
        tuning = _try(tuning, is_new, call, call.batch, learner.scaling, state.dtype)
    state = tuning.retuned(state, call.models, call.targets)
    return replace(learner, state=state, tuning=tuning, models=call.models)
