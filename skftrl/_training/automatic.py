"""A new learner, with its scales measured and its first rates chosen."""

from dataclasses import replace

import numpy as np

from .._input.batch import Batch, Rows
from .._model.initial_weights import is_zero
from .._model.levels import Levels
from .._model.standardizer import Standardizer
from .._model.state import NEVER, State
from . import race
from .averaging import Averaging
from .call import Call
from .choices import Choices
from .factor_rates import factor_rates
from .history import History
from .learner import Learner, Race
from .line_search import FIRST_TRIAL, counted_passes, try_rates
from .scales import Watch
from .scores import Scores
from .settings import AUTO, Settings
from .sizes import FIRST_SAMPLE, LATER_SAMPLE, RunningSizes, Sizes, mean_weight, measure_sizes

FOLLOWED_ROWS = 2**13  # at a time, of a call whose rows keep their order
_FEWEST_TARGETS = 16
_AVERAGED_RATE = 1.5  # times a trial's, in a `fit` whose average evens out the noise of the steps
# The unit of a target that has not varied yet, so that random weights add nothing to its margin.
_NO_UNIT = 1e-30


def start_learner(call: Call, beside: Learner | None = None) -> Learner:
    """A learner that has learned nothing. For a stream, it has not seen a target either.

    One that joins an ensemble takes the scales and the clock of a member `beside` it.
    """
    leader, batch, given = call.leader, call.batch, given_rates(call)
    choices = Choices(
        call.seed,
        np.where(given == AUTO, 1, given),
        given == AUTO,
        Sizes(),
        is_one_pass=counted_passes(call) == 1,
        draws=call.initial_coef is None or call.initial_coef.coef is None,
    )
    standardizer = Standardizer() if beside is None else beside.state.standardizer
    # In a model that is no longer young, the mean of a few targets must not give those away.
    levels = _new_levels(call)
    if beside is not None and len(batch.rows) < _FEWEST_TARGETS:
        levels = beside.state.levels.copy()
    state = choices.new_state(call.candidates, call.schema, standardizer, levels)
    learner = Learner(
        state, call.schema, leader.fixed, History(len(given)), choices, candidates=call.candidates
    )
    rows = batch.rows if call.n_passes is not None else batch.rows[: followed_at_once(learner)]
    if beside is not None:
        learner.watch = beside.watch and beside.watch.copy()
    elif leader.standardize:
        learner.watch = Watch(leader.standardize is True, leader.fit_intercept)
    if call.n_passes is not None:
        learner.measure(batch)
    elif learner.watch is not None and beside is None:
        learner.watch.follow(state, batch.X, rows)
    if not (leader.is_sized_by_rows or leader.standardize):
        rows = rows[:1]  # the model must not depend on how the rows are cut into calls
    sizes = measure_sizes(state, batch, rows, FIRST_SAMPLE, Sizes())
    learner.choices, learner.sizes = choices.resized(sizes), RunningSizes(sizes, len(rows))
    learner.race = new_race(call)
    if call.is_search:
        learner.scores = Scores.new(len(given))
    if choices.is_chosen.any():
        learner.choices = _with_first_rates(learner, call)
    state = _new_state(learner, call, learner.choices, call.candidates)
    if beside is not None:
        state.t = state.folded_at = beside.state.t
        learner.n_passes, learner.horizon = beside.n_passes, beside.horizon
    learner.state = state.with_averages(leader.pace > 0)
    learner.averaging = Averaging() if leader.pace else None
    return learner


def _with_first_rates(learner: Learner, call: Call) -> Choices:
    choices, state = learner.choices, learner.state
    # Eight lanes cover more rates than a trial would try, unless the target has no known size.
    has_known_size = state.levels.has_unit or not learner.loss.margin_has_units
    races_now = learner.race is not None and call.n_passes is None and not race.is_large(call.batch)
    if races_now and state.n_outputs == 1 and has_known_size:
        return replace(choices, rates=choices.rates * FIRST_TRIAL)
    return _with_tried_rates(learner, call, choices.is_chosen)


def follow_sizes(learner: Learner, batch: Batch, rows: Rows) -> None:
    """Look at the rows that are about to be learned, and size the automatic rates for them."""
    choices, state, running = learner.choices, learner.state, learner.sizes
    if not (choices.is_chosen.any() or learner.candidates[0].is_sized_by_rows):
        return
    found = measure_sizes(state, batch, rows, LATER_SAMPLE, choices.sizes)
    n_sampled = min(len(rows), LATER_SAMPLE)
    if running is None:  # a stored model, whose rates are known to suit its rows
        learner.sizes = RunningSizes(found, n_sampled, state.t)
        learner.choices = replace(choices, sizes=found)
    else:
        has_factors = "factors" in state.tables
        running.add(found, n_sampled, has_factors)
        if not running.call_for_new_rates(choices.sizes, state.t, has_factors):
            return
        running.used_at, learner.choices = state.t, choices.resized(running.recent)
    learner.state = learner.choices.applied_to(state, learner.candidates)


def followed_at_once(learner: Learner) -> int:
    """The rows of a call that the scales look at before any of those is learned."""
    stretch = learner.stretch()
    return min(-(-FOLLOWED_ROWS // stretch) * stretch, NEVER)


def new_race(call: Call) -> Race | None:
    """Factors have their own rate, and are too costly to repeat in lanes."""
    settings = call.candidates[0]
    races = settings.chooses_rate and settings.factors is None and not call.is_search
    return Race(opens_at=0) if races else None


def _new_levels(call: Call) -> Levels:
    settings, loss, start = call.leader, call.leader.loss, call.initial_coef
    has_base_rate = bool(settings.standardize) and loss.has_base_rate
    has_base_rate &= start is None or start.intercept is None
    has_unit = settings.scales_y and (settings.fit_intercept or loss.margin_has_units)
    is_random = start is None and (settings.factors is not None or not is_zero(settings.init))
    return Levels.new(
        loss,
        call.schema,
        unit=_NO_UNIT if has_unit and loss.margin_has_units and is_random else 1,
        has_center=settings.fit_intercept and (has_base_rate or settings.scales_y),
        has_unit=has_unit,
        clips=bool(settings.standardize),
        prior=min(mean_weight(call.batch, call.batch.rows), 1) / 2,
    )


def _new_state(
    learner: Learner, call: Call, choices: Choices, candidates: tuple[Settings, ...]
) -> State:
    """With the scales and the levels that the learner has."""
    old = learner.state
    state = choices.new_state(candidates, call.schema, old.standardizer, old.levels.copy())
    if call.initial_coef is not None:
        call.initial_coef.write(state)
    return state


def _with_tried_rates(learner: Learner, call: Call, wanted: np.ndarray) -> Choices:
    """A trial has so few rows that factors would only add noise."""
    choices = learner.choices
    # A network's weights only take what it leaves, so their rate matters too little for a trial.
    if call.leader.has_network:
        rate = factor_rates(call.leader, choices.sizes, choices.is_one_pass).weights
        return replace(choices, rates=np.array([rate]))
    plain = tuple(replace(s, factors=None, n_jobs=1) for s in call.candidates)

    def new_trial(rates: np.ndarray) -> Learner:
        state = _new_state(learner, call, replace(choices, rates=rates), plain)
        return learner.side_copy(state, candidates=plain)

    # Each pass adds as much to z as the first, so more of them need smaller steps.
    rates = counted_passes(call) ** -0.5 * try_rates(new_trial, choices.rates, call)
    if call.leader.pace and call.n_passes is not None:
        rates *= _AVERAGED_RATE
    return replace(choices, rates=np.where(wanted, rates, choices.rates))


def given_rates(call: Call) -> np.ndarray:
    return np.array([settings.rule.learning_rate for settings in call.candidates])


def with_settings(learner: Learner, call: Call) -> Learner:
    """The learner under the call's settings, in which a rate may have become automatic or fixed."""
    fresh_race, learner = new_race(call), replace(learner)
    if learner.race is not None and (fresh_race is None or call.n_passes is not None):
        race.close(learner)
    if call.candidates == learner.candidates:
        return learner
    choices, is_auto = learner.choices, given_rates(call) == AUTO
    is_new = is_auto & ~choices.is_chosen
    rates = np.where(is_auto, choices.rates, given_rates(call))
    learner.choices = replace(choices, rates=rates, is_chosen=np.resize(is_auto, len(rates)))
    if is_new.any():
        learner.choices = _with_tried_rates(learner, call, is_new)
    learner.race = fresh_race and (learner.race or fresh_race)
    return learner.under(call.candidates)
