"""The rates that a model has chosen, and how those and its settings make its tables."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._core import codes
from .._model.initial_weights import draw_network, pieces_of, stack_pieces
from .._model.levels import Levels
from .._model.standardizer import Standardizer
from .._model.state import State, lay_out
from .._model.storage import new_storage
from .._model.table import Rule, Table
from .._model.terms import term_of, term_sizes
from .._saving import intact, saved_array
from .settings import AUTO, Factors, Settings, is_auto

# The intercept's feature is 1. A rate that was chosen for tiny values would ruin it, and one for
# large values would freeze it.
_MAX_INTERCEPT_RATE = 4.0

_FACTOR_DEVIATION = 1 / 3  # of the rate: the first steps outweigh the random start
_NEURAL_DEVIATION = 0.1  # over the rows' norm
_NETWORK_BETA = 0.1
# Of a row's entries. It blurs amounts, and in a short or dense row no entry stands in for another.
_DROPOUT, _FEWEST_ENTRIES = 0.1, 8


class _TableSettings(NamedTuple):
    rules: list[Rule]
    pieces: np.ndarray | None = None
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Choices:
    seed: int
    rates: np.ndarray  # of each lane
    is_chosen: np.ndarray  # automatically, and not given by the user
    row_norm: float = 1.0  # the root mean square of the rows' norms
    value_size: float = 1.0  # and that of their non-zero values
    weight_size: float = 1.0  # the mean sample weight, or 1 if that is more
    gradient_size: float = 1.0  # beside that of a standardised target, for a network
    factor_rate: float = 1.0  # what "auto" stands for
    factor_beta: float = 1.0  # beside that rate, the factors' `beta` as a multiple of the weights'
    network_rate: float = 1.0  # what "auto" stands for
    factor_shrinkage: float = 1.0  # likewise
    draws: bool = True  # False after `coef_init`, which replaces `init`

    def new_state(
        self,
        candidates: Sequence[Settings],
        n_features: int,
        dtype: np.dtype,
        standardizer: Standardizer,
        levels: Levels,
    ) -> State:
        fixed, n_outputs, n_lanes = candidates[0].fixed, len(levels.array), len(self.rates)
        terms = (fixed[name] for name in ("fit_intercept", "n_factors", "n_hidden"))
        sizes, tables = term_sizes(n_features, n_lanes * n_outputs, *terms), {}
        for name, settings in self._table_settings(candidates, n_features, n_outputs).items():
            kind = np.dtype(np.float64) if name == "intercept" else dtype
            shape = term_of(name, False).shape(*sizes[name], kind)
            tables[name] = Table(new_storage(shape), *settings)
        if fixed["n_hidden"]:
            network = draw_network(fixed["n_factors"], fixed["n_hidden"], n_outputs, self.seed + 4)
            for name, weights in network.items():
                tables[name].set_weights(np.arange(len(weights)), weights)
        places = lay_out(n_lanes, n_outputs, np.arange(n_outputs))
        return State(
            tables, standardizer, levels, places, **self._shared_settings(candidates[0], n_features)
        )

    def applied_to(self, state: State, candidates: Sequence[Settings]) -> State:
        """`state` under these settings. The two may share their cells."""
        if candidates[0].half_life != state.half_life:
            state = state.map_tables(Table.folded, folded_at=state.t)
        found = self._table_settings(candidates, state.n_features, state.n_outputs)
        return replace(
            state,
            tables={name: table.with_rules(*found[name]) for name, table in state.tables.items()},
            levels=replace(state.levels.copy(), loss=candidates[0].loss),
            **self._shared_settings(candidates[0], state.n_features),
        )

    def _shared_settings(self, settings: Settings, n_features: int) -> dict[str, Any]:
        row_length = (self.row_norm / self.value_size) ** 2
        can_spare = _FEWEST_ENTRIES <= row_length < n_features / codes.DENSE_SHARE
        drops = settings.has_network and settings.reader.is_classifier and can_spare
        return {
            "half_life": settings.half_life,
            "inclusion": settings.inclusion,
            "dropout": _DROPOUT if drops else 0.0,
            "seed": self.seed + 3,
        }

    def _table_settings(
        self, candidates: Sequence[Settings], n_features: int, n_outputs: int
    ) -> dict[str, _TableSettings]:
        """By term. The lanes of a race all have the one candidate."""
        lanes = list(candidates) * (len(self.rates) // len(candidates))
        rules, intercept_rules, first = [], [], candidates[0]
        for settings, rate, is_chosen in zip(
            lanes, self.rates.tolist(), self.is_chosen, strict=True
        ):
            rules.append(settings.rule._replace(learning_rate=rate))
            if is_chosen:
                rate = min(rate * max(self.value_size, 1), _MAX_INTERCEPT_RATE / self.weight_size)
            intercept_rules.append(rules[-1]._replace(learning_rate=rate).with_penalties_of(Rule()))
        inits = [settings.init if self.draws else "zeros" for settings in lanes]
        pieces = stack_pieces(inits, n_features, n_outputs)
        found = {"weights": _TableSettings(rules, pieces, self.seed + 1)}
        if first.fit_intercept:
            found["intercept"] = _TableSettings(intercept_rules)
        if first.factors is not None:
            found["factors"] = self._factor_settings(first.factors, n_features)
            if first.factors.n_hidden:
                rule = Rule(
                    first.factors.network_rate or self.network_rate,
                    beta=_NETWORK_BETA * self.gradient_size,
                )
                layers = "first_bias", "hidden", "hidden_bias", "output"
                found |= dict.fromkeys(layers, _TableSettings([rule]))
        return found

    def _factor_settings(self, factors: Factors, n_features: int) -> _TableSettings:
        rule, init = factors.rule, factors.init
        if rule.learning_rate == AUTO:
            rule = rule._replace(learning_rate=self.factor_rate, beta=rule.beta * self.factor_beta)
        if factors.chooses_shrinkage:
            rule = rule._replace(l2_shrinkage=self.factor_shrinkage)
        if is_auto(init) and factors.n_hidden:
            init = _standard_normal() * (_NEURAL_DEVIATION / self.row_norm)
        elif is_auto(init):
            init = _standard_normal() * (_FACTOR_DEVIATION * self.factor_rate)
        return _TableSettings(
            [rule], stack_pieces([init], n_features, factors.count), self.seed + 2
        )

    def select(self, lane: int) -> "Choices":
        return replace(self, rates=self.rates[[lane]], is_chosen=self.is_chosen[[lane]])

    def to_plain(self) -> dict[str, Any]:
        return dict(vars(self))

    @staticmethod
    def from_plain(plain: dict[str, Any], n_lanes: int) -> "Choices":
        rates, is_chosen = (
            saved_array(plain[k], (n_lanes,), "rates") for k in ("rates", "is_chosen")
        )
        names = [field.name for field in fields(Choices) if field.type is float]
        sizes, seed = {name: float(plain.get(name, 1)) for name in names}, int(plain["seed"])
        intact(all(0 < size < np.inf for size in (*rates, *sizes.values())), "rates")
        intact(0 <= seed < 2**63, "seed")
        return Choices(seed, rates, is_chosen != 0, draws=bool(plain["draws"]), **sizes)


@cache
def _standard_normal() -> np.ndarray:
    from scipy.stats import norm  # slow to import, and only factors need it

    return pieces_of(norm())
