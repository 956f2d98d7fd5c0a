"""The rates that a model has chosen, and how those and its settings make its tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._input.reader import Schema
from .._model.initial_weights import draw_network, pieces_of, stack_pieces
from .._model.levels import Levels
from .._model.parameters import Network
from .._model.standardizer import Standardizer
from .._model.state import State, lay_out
from .._model.storage import new_storage
from .._model.table import Rule, Table
from .._model.terms import term_of, term_sizes
from .._saving import intact, saved_array
from .factor_rates import FactorRates, factor_rates
from .settings import AUTO, Factors, Settings, is_auto
from .sizes import Sizes, saved_sizes

# The intercept's feature is 1. A rate that was chosen for tiny values would ruin it, and one for
# large values would freeze it.
_MAX_INTERCEPT_RATE = 4.0


class _TableSettings(NamedTuple):
    rules: list[Rule]
    pieces: np.ndarray | None = None
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Choices:
    seed: int
    rates: np.ndarray  # of each lane
    is_chosen: np.ndarray  # automatically, and not given by the user
    sizes: Sizes  # of the rows, for which the automatic rates are set
    is_one_pass: bool  # the model began on a stream, or with a `fit` of one pass
    draws: bool = True  # False after `coef_init`, which replaces `init`

    @property
    def network_seed(self) -> int:
        return self.seed + 4

    def new_state(
        self,
        candidates: Sequence[Settings],
        schema: Schema,
        standardizer: Standardizer,
        levels: Levels,
    ) -> State:
        fixed, n_outputs, n_lanes = candidates[0].fixed, len(levels.array), len(self.rates)
        n_features, dtype = schema.n_features, schema.dtype
        terms = (fixed[name] for name in ("fit_intercept", "n_factors", "n_hidden"))
        sizes, tables = term_sizes(n_features, n_lanes * n_outputs, *terms), {}
        for name, settings in self._table_settings(candidates, n_features, n_outputs).items():
            kind = np.dtype(np.float64) if name == "intercept" else dtype
            shape = term_of(name, False).shape(*sizes[name], kind)
            tables[name] = Table(new_storage(shape), *settings)
        tables["weights"].signs = schema.signs
        if fixed["n_hidden"]:
            network = draw_network(
                fixed["n_factors"], fixed["n_hidden"], n_outputs, self.network_seed
            )
            for name, weights in network.items():
                tables[name].set_weights(np.arange(len(weights)), weights)
        places = lay_out(n_lanes, n_outputs, np.arange(n_outputs))
        return State(tables, standardizer, levels, places, **self._shared_settings(candidates[0]))

    def applied_to(self, state: State, candidates: Sequence[Settings]) -> State:
        """`state` under these settings. The two may share their cells."""
        if candidates[0].half_life != state.half_life:
            state = state.map_tables(lambda table: table.folded(), folded_at=state.t)
        found = self._table_settings(candidates, state.n_features, state.n_outputs)
        state = replace(
            state,
            tables={name: table.with_rules(*found[name]) for name, table in state.tables.items()},
            levels=replace(state.levels.copy(), loss=candidates[0].loss),
            **self._shared_settings(candidates[0]),
        )
        return state.with_averages(candidates[0].pace > 0)

    def _shared_settings(self, settings: Settings) -> dict[str, Any]:
        return {
            "half_life": settings.half_life,
            "inclusion": settings.inclusion,
            "seed": self.seed + 3,
            "n_alike": settings.member_of if settings.has_network else 1,
        }

    def resized(self, sizes: Sizes) -> "Choices":
        """For rows of other sizes."""
        ratios = np.where(self.is_chosen, self.sizes.norm / sizes.norm, 1)
        return replace(self, rates=self.rates * ratios, sizes=sizes)

    def _table_settings(
        self, candidates: Sequence[Settings], n_features: int, n_outputs: int
    ) -> dict[str, _TableSettings]:
        """By term. The lanes of a race all have the one candidate."""
        lanes = list(candidates) * (len(self.rates) // len(candidates))
        rules, intercept_rules, first = [], [], candidates[0]
        for settings, rate, is_chosen in zip(
            lanes, self.rates.tolist(), self.is_chosen, strict=True
        ):
            rule = settings.rule._replace(learning_rate=rate)
            if is_chosen:  # then the steps do not depend on the size of the sample weights
                rule = rule._replace(beta=rule.beta * self.sizes.gradient)
                rate = min(rate * max(self.sizes.value, 1), _MAX_INTERCEPT_RATE)
            rules.append(rule)
            intercept_rules.append(rule._replace(learning_rate=rate).with_penalties_of(Rule()))
        inits = [settings.init if self.draws else "zeros" for settings in lanes]
        pieces = stack_pieces(inits, n_features, n_outputs)
        found = {"weights": _TableSettings(rules, pieces, self.seed + 1)}
        if first.fit_intercept:
            found["intercept"] = _TableSettings(intercept_rules)
        if first.factors is not None:
            automatic = factor_rates(first, self.sizes, self.is_one_pass)
            found |= self._factor_settings(first.factors, automatic, n_features)
        return found

    def _factor_settings(
        self, factors: Factors, automatic: FactorRates, n_features: int
    ) -> dict[str, _TableSettings]:
        """Of the factors, and of any network above them."""
        rule, init = factors.rule, factors.init
        if rule.learning_rate == AUTO:
            rule = rule._replace(
                learning_rate=automatic.factors,
                beta=rule.beta * automatic.factor_beta,
                l2_shrinkage=rule.l2_shrinkage * self.sizes.weight,
            )
        if is_auto(init):
            init = _standard_normal() * automatic.deviation
        pieces = stack_pieces([init], n_features, factors.count)
        found = {"factors": _TableSettings([rule], pieces, self.seed + 2)}
        for name in Network._fields if factors.n_hidden else ():
            rate = automatic.output if name == "output" else automatic.hidden
            rule = Rule(factors.network_rate or rate, beta=automatic.network_beta)
            found[name] = _TableSettings([rule])
        return found

    def select(self, lane: int) -> "Choices":
        return replace(self, rates=self.rates[[lane]], is_chosen=self.is_chosen[[lane]])

    def to_plain(self) -> dict[str, Any]:
        return vars(self) | {"sizes": list(self.sizes)}

    @staticmethod
    def from_plain(plain: dict[str, Any], n_lanes: int) -> "Choices":
        rates, is_chosen = (
            saved_array(plain[k], (n_lanes,), "rates") for k in ("rates", "is_chosen")
        )
        seed, sizes = int(plain["seed"]), saved_sizes(plain["sizes"])
        intact(((rates > 0) & (rates < np.inf)).all(), "rates")
        intact(0 <= seed < 2**63, "seed")
        switches = bool(plain["is_one_pass"]), bool(plain["draws"])
        return Choices(seed, rates, is_chosen != 0, sizes, *switches)


@cache
def _standard_normal() -> np.ndarray:
    from scipy.stats import norm  # slow to import, and only factors need it

    return pieces_of(norm())
