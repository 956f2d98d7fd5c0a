"""From settings, and what was measured on the data, to the tables' rules and initial weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._input.targets import Targets
from .._model.initial_weights import pieces_of, stack_pieces
from .._model.state import State
from .._model.table import Table, check_size, stack_rules
from .._saving import intact, saved_array
from .settings import AUTO, Factors, Settings, is_auto

# The intercept's feature is 1. A rate that was chosen for tiny values would ruin it, and one for
# large values would freeze it.
_MOST_INTERCEPT_RATE = 4.0

_FACTOR_DEVIATION = 1 / 3  # of the rate: the first steps outweigh the random start


class _Recipe(NamedTuple):
    rules: np.ndarray
    pieces: np.ndarray | None = None
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Tuning:
    """What a model took from its first data, besides the scale of the target."""

    seed: int
    value_size: float  # the root mean square of the non-zero values
    weight_size: float  # the mean weight of a row, or 1 if that is more
    rates: np.ndarray  # of each model
    is_chosen: np.ndarray  # by trial, and not given by the user
    factor_rate: float  # what "auto" stands for
    draws: bool = True  # False after `coef_init`, which replaces `init`

    def new_state(
        self, models: Sequence[Settings], targets: Targets, n_features: int, dtype: Any
    ) -> State:
        weights, intercept, factors = self._recipes(models, targets.n_outputs, n_features)
        n_factors = 0 if factors is None else factors.rules.shape[1]
        check_size(n_features, weights.rules.shape[1] + n_factors, dtype)
        return State(
            Table(n_features, dtype, *weights),
            None if intercept is None else Table(1, np.float64, *intercept),
            None if factors is None else Table(n_features, dtype, *factors),
            targets.n_outputs,
            models[0].loss_code(targets.are_exclusive),
            models[0].loss_parameter,
            models[0].half_life,
        )

    def retuned(self, state: State, models: Sequence[Settings], targets: Targets) -> State:
        """`state` under these settings. The two may share their cells."""
        if models[0].half_life != state.half_life:
            state = state.map_tables(Table.folded, folded_at=state.t)
        weights, intercept, factors = self._recipes(models, targets.n_outputs, state.n_features)
        return replace(
            state,
            weights=state.weights.retuned(*weights),
            intercept=state.intercept and intercept and state.intercept.retuned(*intercept),
            factors=state.factors and factors and state.factors.retuned(*factors),
            loss_code=models[0].loss_code(targets.are_exclusive),
            loss_parameter=models[0].loss_parameter,
            half_life=models[0].half_life,
        )

    def _recipes(
        self, models: Sequence[Settings], n_outputs: int, n_features: int
    ) -> tuple[_Recipe, _Recipe | None, _Recipe | None]:
        rules, intercept_rules = [], []
        for model, rate, is_chosen in zip(models, self.rates, self.is_chosen, strict=True):
            rules.append(model.rule._replace(learning_rate=rate))
            if is_chosen:
                rate = min(rate * max(self.value_size, 1), _MOST_INTERCEPT_RATE / self.weight_size)
            intercept_rules.append(
                model.rule._replace(learning_rate=rate, l1=0, l2=0, l2_shrinkage=0)
            )
        inits = [model.init if self.draws else "zeros" for model in models]
        pieces = stack_pieces(inits, n_features, n_outputs)
        return (
            _Recipe(stack_rules(rules, n_outputs), pieces, self.seed + 1),
            _Recipe(stack_rules(intercept_rules, n_outputs)) if models[0].fit_intercept else None,
            self._factor_recipe(models[0].factors, n_features),
        )

    def _factor_recipe(self, factors: Factors | None, n_features: int) -> _Recipe | None:
        if factors is None:
            return None
        rule, init = factors.rule, factors.init
        if rule.learning_rate == AUTO:
            rule = rule._replace(learning_rate=self.factor_rate)
        if is_auto(init):
            init = _standard_normal() * (_FACTOR_DEVIATION * self.factor_rate)
        pieces = stack_pieces([init], n_features, factors.count)
        return _Recipe(stack_rules([rule], factors.count), pieces, self.seed + 2)

    def select(self, model: int) -> "Tuning":
        return replace(self, rates=self.rates[[model]], is_chosen=self.is_chosen[[model]])

    def to_plain(self) -> dict[str, Any]:
        return dict(vars(self))

    @staticmethod
    def from_plain(plain: dict[str, Any], n_models: int) -> "Tuning":
        rates = saved_array(plain["rates"], (n_models,), "rates")
        is_chosen = saved_array(plain["is_chosen"], (n_models,), "rates") != 0
        sizes = {name: float(plain[name]) for name in ("value_size", "weight_size", "factor_rate")}
        seed, draws = int(plain["seed"]), bool(plain["draws"])
        intact(all(size > 0 for size in (*rates, *sizes.values())) and seed >= 0, "rates")
        return Tuning(seed=seed, rates=rates, is_chosen=is_chosen, draws=draws, **sizes)


@cache
def _standard_normal() -> np.ndarray:
    from scipy.stats import norm  # slow to import, and only factors need it

    return pieces_of(norm())
