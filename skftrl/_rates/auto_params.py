"""The values that a model has chosen for "auto", and the tables that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._input.reader import Schema
from .._model.initial_weights import draw_network, quantile_table, stack_quantile_tables
from .._model.state import State, make_output_index
from .._model.storage import new_storage
from .._model.table import FTRLParams, Table
from .._model.terms import term_of, term_sizes
from .._model.weights import Network
from .._saving import check_saved, saved_array
from .._scaling.standardizer import Standardizer
from .._scaling.targets import TargetScaler
from .._settings import AUTO, Factors, Settings, is_auto
from .._utils.types import Saved
from .factor_rates import FactorRates, factor_rates
from .sizes import Sizes, saved_sizes

# The intercept's feature is always 1, so a rate that was chosen for tiny values would be far too
# large for it.
_MAX_INTERCEPT_RATE = 4.0


class _TableSettings(NamedTuple):
    by_replica: list[FTRLParams]
    init_quantiles: np.ndarray | None = None
    seed: int = 0


@dataclass(frozen=True, eq=False)
class AutoParams:
    """The rates in use, the sizes of the rows that they were chosen for, and the seed."""

    seed: int
    rates: np.ndarray  # of each replica
    is_automatic: np.ndarray  # False for a rate that the user gave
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
        target_scaler: TargetScaler,
    ) -> State:
        """Make empty tables for these candidates."""
        fixed = candidates[0].fixed
        n_outputs = len(target_scaler.array)
        n_replicas = len(self.rates)
        n_features, dtype = schema.n_features, schema.dtype
        terms = (fixed[name] for name in ("fit_intercept", "n_factors", "n_hidden"))
        sizes, tables = term_sizes(n_features, n_replicas * n_outputs, *terms), {}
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
        output_index = make_output_index(n_replicas, n_outputs, np.arange(n_outputs))
        return State(
            tables,
            standardizer,
            target_scaler,
            output_index,
            **self._shared_settings(candidates[0]),
        )

    def applied_to(self, state: State, candidates: Sequence[Settings]) -> State:
        """Return `state` with these rates and the candidates' settings. The two may share cells."""
        if candidates[0].half_life != state.half_life:
            state = state.map_tables(lambda table: table.folded(), folded_at=state.t)
        found = self._table_settings(candidates, state.n_features, state.n_outputs)
        state = replace(
            state,
            tables={name: table.with_params(*found[name]) for name, table in state.tables.items()},
            target_scaler=replace(state.target_scaler.copy(), loss=candidates[0].loss),
            **self._shared_settings(candidates[0]),
        )
        return state.with_averages(candidates[0].recency > 0)

    def _shared_settings(self, settings: Settings) -> dict[str, Any]:
        return {
            "half_life": settings.half_life,
            "inclusion": settings.inclusion,
            "seed": self.seed + 3,
            "n_alike": settings.member_of if settings.has_network else 1,
        }

    def resized(self, sizes: Sizes) -> "AutoParams":
        """Return the rates for rows of other sizes.

        An automatic rate is inverse to the rows' norm.
        """
        ratios = np.where(self.is_automatic, self.sizes.norm / sizes.norm, 1)
        return replace(self, rates=self.rates * ratios, sizes=sizes)

    def _table_settings(
        self, candidates: Sequence[Settings], n_features: int, n_outputs: int
    ) -> dict[str, _TableSettings]:
        """Return the settings of each term's table. The replicas of a race share one candidate."""
        replicas = list(candidates) * (len(self.rates) // len(candidates))
        by_replica, of_intercept, first = [], [], candidates[0]
        for settings, rate, is_automatic in zip(
            replicas, self.rates.tolist(), self.is_automatic, strict=True
        ):
            params = settings.params._replace(learning_rate=rate)
            if is_automatic:  # then the steps do not depend on the size of the sample weights
                params = params._replace(beta=params.beta * self.sizes.gradient)
                rate = min(rate * max(self.sizes.value, 1), _MAX_INTERCEPT_RATE)
            by_replica.append(params)
            of_intercept.append(params._replace(learning_rate=rate).with_penalties_of(FTRLParams()))
        inits = [settings.init if self.draws else "zeros" for settings in replicas]
        init_quantiles = stack_quantile_tables(inits, n_features, n_outputs)
        found = {"weights": _TableSettings(by_replica, init_quantiles, self.seed + 1)}
        if first.fit_intercept:
            found["intercept"] = _TableSettings(of_intercept)
        if first.factors is not None:
            automatic = factor_rates(first, self.sizes, self.is_one_pass)
            found |= self._factor_settings(first.factors, automatic, n_features)
        return found

    def _factor_settings(
        self, factors: Factors, automatic: FactorRates, n_features: int
    ) -> dict[str, _TableSettings]:
        """Return the settings of the factors' table, and of any network's layers."""
        params, init = factors.params, factors.init
        if params.learning_rate == AUTO:
            params = params._replace(
                learning_rate=automatic.factors,
                beta=params.beta * automatic.factor_beta,
                l2_shrinkage=params.l2_shrinkage * self.sizes.weight,
            )
        if is_auto(init):
            init = _standard_normal() * automatic.deviation
        init_quantiles = stack_quantile_tables([init], n_features, factors.count)
        found = {"factors": _TableSettings([params], init_quantiles, self.seed + 2)}
        for name in Network._fields if factors.n_hidden else ():
            rate = automatic.output if name == "output" else automatic.hidden
            params = FTRLParams(factors.network_rate or rate, beta=automatic.network_beta)
            found[name] = _TableSettings([params])
        return found

    def select(self, replica: int) -> "AutoParams":
        return replace(self, rates=self.rates[[replica]], is_automatic=self.is_automatic[[replica]])

    def to_dict(self) -> Saved:
        return {
            "seed": self.seed,
            "rates": self.rates,
            "is_chosen": self.is_automatic,
            "sizes": list(self.sizes),
            "is_one_pass": self.is_one_pass,
            "draws": self.draws,
        }

    @staticmethod
    def from_dict(saved: Saved, n_replicas: int) -> "AutoParams":
        rates, is_automatic = (
            saved_array(saved[k], (n_replicas,), "rates") for k in ("rates", "is_chosen")
        )
        seed, sizes = int(saved["seed"]), saved_sizes(saved["sizes"])
        check_saved(((rates > 0) & (rates < np.inf)).all(), "rates")
        check_saved(0 <= seed < 2**63, "seed")
        switches = bool(saved["is_one_pass"]), bool(saved["draws"])
        return AutoParams(seed, rates, is_automatic != 0, sizes, *switches)


@cache
def _standard_normal() -> np.ndarray:
    from scipy.stats import norm  # slow to import, and only factors need it

    return quantile_table(norm())
