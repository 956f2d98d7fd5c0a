"""Making a new learner: measure its scales, and choose its first learning rates."""

from dataclasses import replace

import numpy as np

from .._model.initial_weights import is_zero
from .._model.state import NEVER, State
from .._rates import race
from .._rates.auto_params import AutoParams
from .._rates.factor_rates import factor_rates
from .._rates.learner import RaceState
from .._rates.line_search import FIRST_HALF_WEIGHT, FIRST_TRIAL, can_tell, search_rates, trial_rows
from .._rates.scores import Scores
from .._rates.sizes import (
    FIRST_SAMPLE,
    RunningSizes,
    Sizes,
    mean_weight,
    measure_sizes,
)
from .._scaling.running import RunningScaler
from .._scaling.standardizer import Standardizer
from .._scaling.targets import TargetScaler
from .._settings import AUTO, USUAL_PASSES, Settings
from .averaging import Averaging
from .blocks import PassOptions
from .call import Call
from .history import History, mean_losses
from .learner import Learner

_ROWS_PER_SCALER_UPDATE = 2**13  # unless shuffling takes in more
_FEWEST_TARGETS = 16
_AVERAGED_RATE = 1.5  # times a trial's rate: averaging evens out the noise of larger steps
# The scale of a target that has not varied yet. It keeps random weights out of the margin.
_NO_SCALE = 1e-30


def start_learner(call: Call, beside: Learner | None = None) -> Learner:
    """Make a learner that has learned nothing. On a stream, it has not seen a target either.

    A learner that joins an ensemble takes the scales and the step count of a member `beside` it.
    """
    settings, batch, given = call.settings, call.batch, given_rates(call)
    auto_params = AutoParams(
        call.seed,
        np.where(given == AUTO, 1, given),
        given == AUTO,
        Sizes(),
        is_one_pass=counted_passes(call) == 1,
        draws=call.initial_coef is None or call.initial_coef.coef is None,
    )
    standardizer = Standardizer() if beside is None else beside.state.standardizer
    # The mean of a few targets would give those away, so a late member copies its statistics.
    target_scaler = _new_target_scaler(call)
    if beside is not None and len(batch.rows) < _FEWEST_TARGETS:
        target_scaler = beside.state.target_scaler.copy()
    state = auto_params.new_state(call.candidates, call.schema, standardizer, target_scaler)
    learner = Learner(
        state,
        call.schema,
        settings.fixed,
        History(len(given)),
        auto_params,
        candidates=call.candidates,
    )
    rows = (
        batch.rows if call.n_passes is not None else batch.rows[: rows_per_scaler_update(learner)]
    )
    if beside is not None:
        learner.running_scaler = beside.running_scaler and beside.running_scaler.copy()
    elif settings.standardize:
        learner.running_scaler = RunningScaler(settings.standardize is True, settings.fit_intercept)
    if call.n_passes is not None:
        learner.measure(batch)
    elif learner.running_scaler is not None and beside is None:
        learner.running_scaler.update(state, batch.X, rows)
    if not (settings.is_sized_by_rows or settings.standardize):
        rows = rows[:1]  # the model must not depend on how the rows are cut into calls
    sizes = measure_sizes(state, batch, rows, FIRST_SAMPLE, Sizes())
    learner.auto_params, learner.sizes = auto_params.resized(sizes), RunningSizes(sizes, len(rows))
    learner.race = new_race(call)
    if call.is_search:
        learner.scores = Scores.new(len(given))
    if auto_params.is_automatic.any():
        learner.auto_params = _with_first_rates(learner, call)
    state = _new_state(learner, call, learner.auto_params, call.candidates)
    if beside is not None:
        state.t = state.folded_at = beside.state.t
        learner.n_passes, learner.horizon = beside.n_passes, beside.horizon
    learner.state = state.with_averages(settings.recency > 0)
    learner.averaging = Averaging() if settings.recency else None
    return learner


def _with_first_rates(learner: Learner, call: Call) -> AutoParams:
    """Choose the automatic rates by a trial, unless a race is about to do that."""
    auto_params, state = learner.auto_params, learner.state
    # A race covers more rates than a trial would, unless the target has no known size.
    has_known_size = state.target_scaler.has_scale or not learner.loss.is_residual
    races_now = learner.race is not None and call.n_passes is None and not race.is_large(call.batch)
    if races_now and state.n_outputs == 1 and has_known_size:
        return replace(auto_params, rates=auto_params.rates * FIRST_TRIAL)
    return _with_tried_rates(learner, call, auto_params.is_automatic)


def rows_per_scaler_update(learner: Learner) -> int:
    """Return how many rows of a call the scaler looks at before any of them is learned."""
    shuffle_window = learner.shuffle_window()
    return min(-(-_ROWS_PER_SCALER_UPDATE // shuffle_window) * shuffle_window, NEVER)


def new_race(call: Call) -> RaceState | None:
    """Start a race if the rate is automatic. Factors cost too much to copy, so they never race."""
    settings = call.candidates[0]
    races = settings.chooses_rate and settings.factors is None and not call.is_search
    return RaceState(opens_at=0) if races else None


def _new_target_scaler(call: Call) -> TargetScaler:
    settings, loss, start = call.settings, call.settings.loss, call.initial_coef
    has_base_rate = bool(settings.standardize) and loss.has_base_rate
    has_base_rate &= start is None or start.intercept is None
    has_scale = settings.scales_y and (settings.fit_intercept or loss.is_residual)
    is_random = start is None and (settings.factors is not None or not is_zero(settings.init))
    return TargetScaler.new(
        loss,
        call.schema,
        scale=_NO_SCALE if has_scale and loss.is_residual and is_random else 1,
        has_center=settings.fit_intercept and (has_base_rate or settings.scales_y),
        has_scale=has_scale,
        clips=bool(settings.standardize),
        prior=min(mean_weight(call.batch, call.batch.rows), 1) / 2,
    )


def _new_state(
    learner: Learner, call: Call, auto_params: AutoParams, candidates: tuple[Settings, ...]
) -> State:
    """Make empty tables, with the scales that the learner has measured."""
    old = learner.state
    state = auto_params.new_state(
        candidates, call.schema, old.standardizer, old.target_scaler.copy()
    )
    if call.initial_coef is not None:
        call.initial_coef.write(state)
    return state


def _with_tried_rates(learner: Learner, call: Call, wanted: np.ndarray) -> AutoParams:
    """Set the `wanted` rates by trials on a sample of the call's rows.

    A trial leaves out the factors, which on so few rows would only add noise.
    """
    auto_params = learner.auto_params
    # The linear weights learn only what the network leaves, so their rate needs no trial.
    if call.settings.has_network:
        rate = factor_rates(call.settings, auto_params.sizes, auto_params.is_one_pass).weights
        return replace(auto_params, rates=np.array([rate]))
    plain = tuple(replace(s, factors=None, n_jobs=1) for s in call.candidates)

    batch, is_stream = call.batch, call.n_passes is None
    rows = trial_rows(batch, call.settings, call.seed)

    def loss_at(rates: np.ndarray) -> np.ndarray:
        """The progressive loss of a new model at these rates, above all on the later rows."""
        state = _new_state(learner, call, replace(auto_params, rates=rates), plain)
        trial, scores = learner.bare_copy(state, candidates=plain), np.zeros(len(rates) + 1)
        options = PassOptions(updates_scaler=is_stream, scores=scores)
        trial.learn_rows(batch, rows[: len(rows) // 2], options)
        scores *= FIRST_HALF_WEIGHT
        trial.learn_rows(batch, rows[len(rows) // 2 :], options)
        return mean_losses(scores)

    rates = auto_params.rates
    if can_tell(batch, rows):
        rates = search_rates(rates, loss_at, is_stream)
    # Each pass adds as much to z as the first, so more of them need smaller steps.
    rates = counted_passes(call) ** -0.5 * rates
    if call.settings.recency and call.n_passes is not None:
        rates *= _AVERAGED_RATE
    return replace(auto_params, rates=np.where(wanted, rates, auto_params.rates))


def counted_passes(call: Call) -> int:
    """Return the number of passes that the automatic rates should be chosen for."""
    n_passes = call.n_passes or 1
    return min(n_passes, USUAL_PASSES) if call.settings.early_stopping else n_passes


def given_rates(call: Call) -> np.ndarray:
    """Return each candidate's `learning_rate`, which is `AUTO` if it is to be chosen."""
    return np.array([settings.params.learning_rate for settings in call.candidates])


def apply_settings(learner: Learner, call: Call) -> Learner:
    """Return the learner with the call's settings, which may make a rate automatic or fixed."""
    fresh_race, learner = new_race(call), replace(learner)
    if learner.race is not None and (fresh_race is None or call.n_passes is not None):
        race.close(learner)
    if call.candidates == learner.candidates:
        return learner
    auto_params, is_auto = learner.auto_params, given_rates(call) == AUTO
    is_new = is_auto & ~auto_params.is_automatic
    rates = np.where(is_auto, auto_params.rates, given_rates(call))
    learner.auto_params = replace(
        auto_params, rates=rates, is_automatic=np.resize(is_auto, len(rates))
    )
    if is_new.any():
        learner.auto_params = _with_tried_rates(learner, call, is_new)
    learner.race = fresh_race and (learner.race or fresh_race)
    return learner.with_settings(call.candidates)
