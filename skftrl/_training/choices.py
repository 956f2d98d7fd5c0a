"""What a model chose on its first data, and how that and its settings make its tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._core import loops
from .._input.reader import Schema
from .._model.initial_weights import pieces_of, stack_pieces
from .._model.standardizer import Standardizer
from .._model.state import State
from .._model.storage import Shape, new_storage
from .._model.table import Table, stack_rules
from .._saving import intact, saved_array
from .settings import AUTO, Factors, Settings, is_auto

# The intercept's feature is 1. A rate that was chosen for tiny values would ruin it, and one for
# large values would freeze it.
_MAX_INTERCEPT_RATE = 4.0

_FACTOR_DEVIATION = 1 / 3  # of the rate: the first steps outweigh the random start


class _TableSettings(NamedTuple):
    rules: np.ndarray
    pieces: np.ndarray | None = None
    seed: int = 0

    def new_table(self, n_features: int, dtype: Any) -> Table:
        return Table(new_storage(Shape(n_features, self.rules.shape[1], np.dtype(dtype))), *self)


@dataclass(frozen=True, eq=False)
class Choices:
    seed: int
    value_size: float  # the root mean square of the non-zero values
    weight_size: float  # the mean sample weight, or 1 if that is more
    rates: np.ndarray  # of each candidate
    is_chosen: np.ndarray  # by trial, and not given by the user
    factor_rate: float  # what "auto" stands for
    factor_beta: float  # beside that rate, the factors' `beta` as a multiple of the weights'
    standardize: bool | str  # the parameter, but False where "auto" began beside a numeric rate
    draws: bool = True  # False after `coef_init`, which replaces `init`

    def new_state(
        self, candidates: Sequence[Settings], schema: Schema, standardizer: Standardizer
    ) -> State:
        weights, intercept, factors = self._table_settings(candidates, schema)
        return State(
            weights.new_table(schema.n_features, schema.dtype),
            intercept and intercept.new_table(1, np.float64),
            factors and factors.new_table(schema.n_features, schema.dtype),
            standardizer,
            schema.targets.n_outputs,
            **self._shared_settings(candidates[0], schema),
        )

    def applied_to(self, state: State, candidates: Sequence[Settings], schema: Schema) -> State:
        """`state` under these settings. The two may share their cells."""
        if candidates[0].half_life != state.half_life:
            state = state.map_tables(Table.folded, folded_at=state.t)
        weights, intercept, factors = self._table_settings(candidates, schema)
        return replace(
            state,
            weights=state.weights.with_rules(*weights),
            intercept=state.intercept and intercept and state.intercept.with_rules(*intercept),
            factors=state.factors and factors and state.factors.with_rules(*factors),
            **self._shared_settings(candidates[0], schema),
        )

    def _shared_settings(self, settings: Settings, schema: Schema) -> dict[str, Any]:
        targets = schema.targets
        code = settings.loss.code_for(targets.are_exclusive)
        if targets.are_exclusive and targets.n_outputs == 1:
            code = loops.SOFTMAX  # of a lone class, which is certain: there is nothing to learn
        return {
            "loss_code": code,
            "loss_parameter": settings.loss.parameter,
            "half_life": settings.half_life,
            "inclusion": settings.inclusion,
            "seed": self.seed + 3,
        }

    def _table_settings(
        self, candidates: Sequence[Settings], schema: Schema
    ) -> tuple[_TableSettings, _TableSettings | None, _TableSettings | None]:
        """Those of the weights, the intercept and the factors."""
        rules, intercept_rules, n_outputs = [], [], schema.targets.n_outputs
        for settings, rate, is_chosen in zip(candidates, self.rates, self.is_chosen, strict=True):
            rules.append(settings.rule._replace(learning_rate=rate))
            if is_chosen:
                rate = min(rate * max(self.value_size, 1), _MAX_INTERCEPT_RATE / self.weight_size)
            intercept_rules.append(
                settings.rule._replace(learning_rate=rate, l1=0, l2=0, l2_shrinkage=0)
            )
        inits = [settings.init if self.draws else "zeros" for settings in candidates]
        pieces = stack_pieces(inits, schema.n_features, n_outputs)
        intercept = _TableSettings(stack_rules(intercept_rules, n_outputs))
        return (
            _TableSettings(stack_rules(rules, n_outputs), pieces, self.seed + 1),
            intercept if candidates[0].fit_intercept else None,
            self._factor_settings(candidates[0].factors, schema.n_features),
        )

    def _factor_settings(self, factors: Factors | None, n_features: int) -> _TableSettings | None:
        if factors is None:
            return None
        rule, init = factors.rule, factors.init
        if rule.learning_rate == AUTO:
            rule = rule._replace(learning_rate=self.factor_rate, beta=rule.beta * self.factor_beta)
        if is_auto(init):
            init = _standard_normal() * (_FACTOR_DEVIATION * self.factor_rate)
        pieces = stack_pieces([init], n_features, factors.count)
        return _TableSettings(stack_rules([rule], factors.count), pieces, self.seed + 2)

    def select(self, candidate: int) -> "Choices":
        return replace(self, rates=self.rates[[candidate]], is_chosen=self.is_chosen[[candidate]])

    def to_plain(self) -> dict[str, Any]:
        return dict(vars(self))

    @staticmethod
    def from_plain(plain: dict[str, Any], n_candidates: int) -> "Choices":
        rates = saved_array(plain["rates"], (n_candidates,), "rates")
        is_chosen = saved_array(plain["is_chosen"], (n_candidates,), "rates") != 0
        names = "value_size", "weight_size", "factor_rate", "factor_beta"
        sizes = {name: float(plain[name]) for name in names}
        seed, standardize = int(plain["seed"]), plain["standardize"]
        intact(all(0 < size < np.inf for size in (*rates, *sizes.values())), "rates")
        intact(
            0 <= seed < 2**63 and (isinstance(standardize, bool) or is_auto(standardize)), "seed"
        )
        return Choices(
            seed=seed,
            rates=rates,
            is_chosen=is_chosen,
            standardize=standardize,
            draws=bool(plain["draws"]),
            **sizes,
        )


@cache
def _standard_normal() -> np.ndarray:
    from scipy.stats import norm  # slow to import, and only factors need it

    return pieces_of(norm())
