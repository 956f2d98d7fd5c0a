"""A new learner, with its scales and rates chosen on a sample of the rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._input.batch import Batch
from .._model.standardizer import OUTLIER_SPREADS, Standardizer
from .._model.target_scaler import TargetScaler
from .call import Call
from .choices import Choices
from .columns import ColumnSurvey, find_outliers, survey_columns, warning_of_spreads
from .factor_rate import first_guess, try_factor_rate
from .history import History
from .learner import Learner
from .line_search import TRIAL_ROWS, measure_sizes, try_rates
from .settings import AUTO, Settings

_SIZE_ROWS = 1000
_LEAST_WEIGHT = 1e-9  # that a rate makes up for: float32 must hold the result
_CLEARLY_BETTER = 0.995  # as a ratio of two trials' losses
_WILD_TARGET_SPREADS = 100.0  # amounts have long tails, so targets get more room than columns


@dataclass(frozen=True, eq=False)
class Setup:
    """All that a learner starts from. Trials vary one part of it."""

    call: Call
    choices: Choices
    standardizer: Standardizer
    target_scaler: TargetScaler
    gradient_bounds: np.ndarray | None  # of one candidate

    def new_learner(self, **changed_choices: Any) -> Learner:
        call, choices = self.call, replace(self.choices, **changed_choices)
        state = choices.new_state(call.candidates, call.schema, self.standardizer)
        if self.gradient_bounds is not None:
            state.gradient_bounds = np.tile(self.gradient_bounds, len(call.candidates))
        if call.initial_coef is not None:
            call.initial_coef.write(state, self.target_scaler)
        return Learner(
            state=state,
            schema=call.schema,
            target_scaler=self.target_scaler,
            choices=choices,
            fixed=call.leader.fixed,
            history=History(state.n_all_outputs),
            candidates=call.candidates,
        )

    def new_trial(self, **changed_choices: Any) -> Learner:
        """A trial has so few rows that mini-batches would hardly begin, and would only slow it."""
        exact = tuple(replace(settings, batch_size=1) for settings in self.call.candidates)
        return self.new_learner(**changed_choices).side_copy(candidates=exact)

    def with_tried_rates(self, sample: Batch, wanted: np.ndarray) -> tuple["Setup", np.ndarray]:
        """With the rates of the wanted candidates chosen by trial, and the losses in that."""
        start = self.choices.rates
        found = try_rates(lambda rates: self.new_trial(rates=rates), start, sample, self.call)
        choices = replace(self.choices, rates=np.where(wanted, found.rates, start))
        return replace(self, choices=choices), found.losses

    def with_tried_factor_rate(self, sample: Batch) -> "Setup":
        factors = self.call.candidates[0].factors
        if factors is None or factors.rule.learning_rate != AUTO:
            return self

        def new_trial(rate: float) -> Learner:
            return self.new_learner(factor_rate=rate).side_copy()

        rate = try_factor_rate(new_trial, self.choices.factor_rate, sample, self.call)
        return replace(self, choices=replace(self.choices, factor_rate=rate))


def start_learner(
    call: Call, sample: Batch, previous: Learner | None = None
) -> tuple[Learner, str | None]:
    """A learner that has learned nothing, and a warning if one is due.

    `previous` is the learner that it replaces, in a stream that is still collecting.
    """
    leader = call.leader
    standardize = leader.standardize if previous is None else previous.choices.standardize
    if standardize == "auto" and previous is None and not leader.chooses_rate:
        standardize = False
    may_warn = leader.standardize == "auto" and not standardize and not leader.chooses_rate
    survey = None
    if standardize or leader.chooses_rate:
        survey = survey_columns(
            sample, leader.fit_intercept, call.schema.dtype, standardize is True
        )
    if standardize:
        sample = _without_wild_targets(sample, leader)
    setup = _choose(call, sample, survey, standardize)
    if setup.choices.is_chosen.any():
        setup = setup.with_tried_factor_rate(sample)
    learner, has_warned = setup.new_learner(), previous is not None and previous.has_warned
    warning = warning_of_spreads(sample, call.schema.dtype) if may_warn and not has_warned else None
    return replace(learner, has_warned=has_warned or warning is not None), warning


def _choose(call: Call, sample: Batch, survey: ColumnSurvey | None, standardize: Any) -> Setup:
    """Decide whether to standardise, and find the weights' rates."""
    leader, n_outputs = call.leader, call.schema.targets.n_outputs
    target_scaler = TargetScaler.identity(leader.loss, n_outputs)
    if leader.scales_y:
        target_scaler = TargetScaler.measure(leader.loss, sample, leader.fit_intercept)
    bounds = _gradient_bounds(sample, target_scaler) if standardize else None

    def tried(call: Call, standardizer: Standardizer) -> tuple[Setup, np.ndarray]:
        choices = _first_guess(call, sample, standardizer, standardize)
        applied = standardizer if standardize else Standardizer()
        setup = Setup(call, choices, applied, target_scaler, bounds)
        if not choices.is_chosen.any():
            return setup, np.full(len(call.candidates), np.nan)
        return setup.with_tried_rates(sample, choices.is_chosen)

    if survey is None:
        return tried(call, Standardizer())[0]
    if standardize is True:
        return tried(call, survey.standardized)[0]
    if not standardize or not survey.standardized.n_columns:
        return tried(call, survey.as_they_are)[0]
    # Uneven columns are standardised, and others are not, unless the trial clearly disagrees.
    usual, other = survey.as_they_are, survey.standardized
    if survey.is_uneven:
        usual, other = other, usual
    alone = replace(call, candidates=(leader,))
    (setup, loss), (rival, rival_loss) = tried(alone, usual), tried(alone, other)
    if rival_loss[0] < _CLEARLY_BETTER * loss[0]:
        setup = rival
    return setup if call.candidates == (leader,) else tried(call, setup.standardizer)[0]


def _first_guess(
    call: Call, sample: Batch, standardizer: Standardizer, standardize: Any
) -> Choices:
    few_rows = sample.X.take_spaced(sample.rows, _SIZE_ROWS)
    if standardizer.n_columns or sample.X.largest > standardizer.common_limit:
        few_rows = standardizer.transform(few_rows)
    given, (row_norm, value_size) = given_rates(call), measure_sizes(few_rows)
    is_auto = given == AUTO
    # Steps do not grow with the sample weights, but beside `beta` they shrink with them.
    sample_weight = sample.targets_of(sample.rows[:TRIAL_ROWS])[1]
    weight_size = (
        1.0 if sample_weight is None else sample_weight.mean().clip(_LEAST_WEIGHT, 1).item()
    )
    rates = np.where(is_auto, 1 / (row_norm * weight_size), given)
    factor_rate, factor_beta = first_guess(few_rows, call, is_row_by_row=not standardize)
    draws = call.initial_coef is None or call.initial_coef.coef is None
    return Choices(
        seed=call.seed,
        value_size=value_size,
        weight_size=weight_size,
        rates=rates,
        is_chosen=is_auto,
        factor_rate=factor_rate,
        factor_beta=factor_beta,
        standardize=standardize,
        draws=draws,
    )


def given_rates(call: Call) -> np.ndarray:
    return np.array([settings.rule.learning_rate for settings in call.candidates])


def _without_wild_targets(sample: Batch, settings: Settings) -> Batch:
    """One or two wild targets would decide the target's scale, and the outcome of every trial."""
    if not settings.loss.scales_targets:
        return sample
    y = sample.targets_of(sample.rows)[0]
    is_wild = find_outliers(y, _WILD_TARGET_SPREADS).any(axis=1)
    if not is_wild.any() or not np.ptp(y[~is_wild], axis=0).all():  # rare events are not wild
        return sample
    return sample._replace(rows=np.asarray(sample.rows)[~is_wild])


def _gradient_bounds(sample: Batch, target_scaler: TargetScaler) -> np.ndarray | None:
    if not target_scaler.loss.gradient_follows_target:
        return None
    y = target_scaler.transform(sample.targets_of(sample.rows))[0]
    largest = np.abs(y).max(axis=0)
    return OUTLIER_SPREADS * np.where(largest > 0, largest, 1.0)


def with_chosen_rates(learner: Learner, call: Call) -> Choices:
    """The learner's choices under new settings, in which a rate may have become automatic."""
    choices, given = learner.choices, given_rates(call)
    is_auto = given == AUTO
    is_new = is_auto & ~choices.is_chosen
    choices = replace(choices, rates=np.where(is_auto, choices.rates, given), is_chosen=is_auto)
    if not is_new.any():
        return choices
    setup = Setup(call, choices, learner.state.standardizer, learner.target_scaler, None)
    setup = setup.with_tried_rates(call.batch, is_new)[0]
    return (setup.with_tried_factor_rate(call.batch) if call.n_passes else setup).choices
