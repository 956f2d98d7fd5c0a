"""A new learner, with its scales measured and its first rates chosen."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._input.batch import Batch, Rows
from .._input.targets import Labels
from .._model.levels import Levels
from .._model.standardizer import Standardizer
from .._model.state import NEVER, State
from . import race
from .call import Call
from .choices import Choices
from .factor_rate import checked_factor_rate
from .history import History
from .learner import Learner, Race
from .line_search import FIRST_TRIAL, TRIAL_ROWS, counted_passes, measure_sizes, try_rates
from .scales import Watch
from .scores import Scores
from .settings import AUTO, Settings

_SIZE_ROWS = 1000
_LEAST_WEIGHT = 1e-9  # that a rate makes up for: float32 must hold the result
FOLLOWED_ROWS = 2**13  # at a time, of a call whose rows keep their order

# The rates of factors, times the norm of the rows that they multiply, and their `beta`.
_FACTOR_RATE = 0.25
_MAX_FACTOR_RATE = 0.1  # when a single row, which may be unusually small, is all there is to go by
# In one pass, factors must leave the saddle quickly. Their gradients are far below the weights',
# so they need a smaller `beta` for their steps to adapt. Those steps are then as large as the rate,
# and the noise of all pairs grows with the square of the rate times the row's L1 norm.
_ONE_PASS_RATE, _ONE_PASS_BETA = 0.8, 0.05


class _NeuralRates(NamedTuple):
    weights: float  # as a share of a linear model's, as they only take what the network leaves
    factors: float  # times the norm of the rows
    factor_beta: float
    network: float
    shrinkage: float


# A stream cannot go back to its best pass, and errors in a number have no bound.
_NEURAL_STREAM = _NeuralRates(0.25, 0.1, 0.1, 0.05, 0.004)
_NEURAL_NUMBERS = _NeuralRates(0.5, 0.3, 1.0, 0.05, 0.002)
_NEURAL_CLASSES = _NeuralRates(0.5, 0.5, 1.0, 0.1, 0.003)
_FEW_EVENTS = 1000  # with fewer rows outside the commonest class, the shrinkage grows


def _neural_rates(settings: Settings, n_passes: int) -> _NeuralRates:
    if n_passes == 1:
        return _NEURAL_STREAM
    return _NEURAL_CLASSES if settings.reader.is_classifier else _NEURAL_NUMBERS


def start_learner(call: Call) -> Learner:
    """A learner that has learned nothing. For a stream, it has not seen a target either."""
    leader, batch, given = call.leader, call.batch, given_rates(call)
    # Steps do not grow with the sample weights, but beside `beta` they shrink with them.
    y, weights, _ = batch.targets_of(batch.rows[:TRIAL_ROWS])
    mean_weight = 1.0 if weights is None else max(weights.mean().item(), _LEAST_WEIGHT)
    weight_size, count_size = min(mean_weight, 1.0), 1.0
    if leader.loss.name == "poisson":  # counts have no unit to be divided by
        count_size = max(np.median(y).item(), 1.0)
    choices = Choices(
        call.seed,
        np.where(given == AUTO, 1, given),
        given == AUTO,
        weight_size=weight_size,
        gradient_size=mean_weight * count_size,
        draws=call.initial_coef is None or call.initial_coef.coef is None,
    )
    levels = _new_levels(call, weight_size)
    state = choices.new_state(
        call.candidates, call.schema.n_features, call.schema.dtype, Standardizer(), levels
    )
    learner = Learner(
        state, call.schema, leader.fixed, History(len(given)), choices, candidates=call.candidates
    )
    rows = batch.rows
    if leader.standardize:
        learner.watch = Watch(leader.standardize is True, leader.fit_intercept)
    if call.n_passes is not None:
        learner.measure(batch)
    elif learner.watch is not None:
        rows = rows[: followed_at_once(learner)]
        learner.watch.follow(state, batch.X, rows)
    learner.choices = sized_for(learner, batch, rows, counted_passes(call))
    learner.race = new_race(call)
    if call.is_search:
        learner.scores = Scores.new(len(given))
    if choices.is_chosen.any():
        learner.choices = _with_first_rates(learner, call)
    learner.state = _new_state(learner, call, learner.choices, call.candidates)
    return learner


def _with_first_rates(learner: Learner, call: Call) -> Choices:
    choices, state, factors = learner.choices, learner.state, call.leader.factors
    # A network's weights only take what it leaves, so their rate matters too little for a trial.
    if state.has_network:
        share = _neural_rates(call.leader, counted_passes(call)).weights
        return replace(choices, rates=choices.rates * FIRST_TRIAL * share)
    # Eight lanes cover more rates than a trial would try, unless the target has no known size.
    has_known_size = state.levels.has_unit or not learner.loss.margin_has_units
    races_now = learner.race is not None and call.n_passes is None and not race.is_large(call.batch)
    if races_now and state.n_outputs == 1 and has_known_size:
        return replace(choices, rates=choices.rates * FIRST_TRIAL)
    choices = _with_tried_rates(learner, call, choices.is_chosen)
    if factors is None or factors.rule.learning_rate != AUTO:
        return choices

    def new_trial(rate: float) -> Learner:
        tried = replace(choices, factor_rate=rate)
        return learner.side_copy(_new_state(learner, call, tried, call.candidates))

    return replace(choices, factor_rate=checked_factor_rate(new_trial, choices.factor_rate, call))


def followed_at_once(learner: Learner) -> int:
    """The rows of a call that the scales look at before any of those is learned."""
    stretch = learner.stretch()
    return min(-(-FOLLOWED_ROWS // stretch) * stretch, NEVER)


def new_race(call: Call) -> Race | None:
    """Factors have their own rate, and are too costly to repeat in lanes."""
    settings = call.candidates[0]
    races = settings.chooses_rate and settings.factors is None and not call.is_search
    return Race(opens_at=0) if races else None


def _new_levels(call: Call, weight_size: float) -> Levels:
    settings, loss, start = call.leader, call.leader.loss, call.initial_coef
    has_base_rate = bool(settings.standardize) and loss.has_base_rate
    has_base_rate &= start is None or start.intercept is None
    return Levels.new(
        loss,
        call.schema,
        has_center=settings.fit_intercept and (has_base_rate or settings.scales_y),
        has_unit=settings.scales_y and (settings.fit_intercept or loss.margin_has_units),
        clips=bool(settings.standardize),
        prior=weight_size / 2,
    )


def _new_state(
    learner: Learner, call: Call, choices: Choices, candidates: tuple[Settings, ...]
) -> State:
    """With the scales and the levels that the learner has."""
    old = learner.state
    state = choices.new_state(
        candidates, old.n_features, old.dtype, old.standardizer, old.levels.copy()
    )
    if call.initial_coef is not None:
        call.initial_coef.write(state)
    return state


def sized_for(learner: Learner, batch: Batch, rows: Rows, n_passes: int) -> Choices:
    """The learner's choices, with the automatic rates at their first guess for these rows."""
    choices, settings, state = learner.choices, learner.candidates[0], learner.state
    if not (settings.chooses_rate or settings.standardize):
        rows = rows[:1]  # the model must not depend on how the rows are cut into calls
    few = batch.X.take_spaced(rows, _SIZE_ROWS, state.standardizer)
    if state.levels.clips:
        few.data.clip(-state.value_limit, state.value_limit, out=few.data)
    norm, value_size = measure_sizes(few)
    rate, factor_rate, factor_beta = 1 / (norm * choices.weight_size), _FACTOR_RATE / norm, 1.0
    neural = _neural_rates(settings, n_passes)
    if state.has_network:
        factor_rate, factor_beta = neural.factors / norm, neural.factor_beta * choices.gradient_size
    elif not settings.chooses_rate:
        factor_rate = min(factor_rate, _MAX_FACTOR_RATE, settings.rule.learning_rate)
    elif n_passes == 1:
        l1_norm = norm**2 / value_size  # exactly so if all values have the same size
        factor_rate, factor_beta = _ONE_PASS_RATE / l1_norm, _ONE_PASS_BETA * value_size
    return replace(
        choices,
        rates=np.where(choices.is_chosen, rate, choices.rates),
        row_norm=norm,
        value_size=value_size,
        factor_rate=factor_rate,
        factor_beta=factor_beta,
        network_rate=neural.network,
        factor_shrinkage=neural.shrinkage * _scarcity(learner, n_passes),
    )


def _scarcity(learner: Learner, n_passes: int) -> float:
    """Few events cannot support factors, so the model then leans towards a linear one."""
    labels = learner.schema.targets
    if n_passes == 1 or not isinstance(labels, Labels) or labels.multilabel:
        return 1.0
    counts = learner.state.levels.class_counts(len(labels.classes))
    return 1 + min(_FEW_EVENTS / (counts.sum() - counts.max() + 1), 10)


def _with_tried_rates(learner: Learner, call: Call, wanted: np.ndarray) -> Choices:
    """A trial has so few rows that factors would only add noise."""
    plain = tuple(replace(s, factors=None, n_jobs=1) for s in call.candidates)

    def new_trial(rates: np.ndarray) -> Learner:
        state = _new_state(learner, call, replace(learner.choices, rates=rates), plain)
        return learner.side_copy(state, candidates=plain)

    start = learner.choices.rates
    # Each pass adds as much to z as the first, so more of them need smaller steps.
    share = counted_passes(call) ** -0.5
    if learner.state.has_network:
        share = _neural_rates(call.leader, counted_passes(call)).weights
    rates = share * try_rates(new_trial, start, call)
    return replace(learner.choices, rates=np.where(wanted, rates, start))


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
