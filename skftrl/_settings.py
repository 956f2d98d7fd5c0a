"""An estimator's parameters, checked and grouped for the code that trains it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ._input.monotone import read_constraints
from ._input.parameters import choice, flag, integer, number, thread_count
from ._input.reader import Reader
from ._losses import CLASSIFIER_LOSSES, REGRESSOR_LOSSES, Loss, Quantile, make_loss
from ._model.initial_weights import Init, is_zero, read_init
from ._model.table import NO_DIVISOR, FTRLParams
from .schedules import Schedule, _as_schedule

AUTO = 0.0  # stands for a learning rate that is still to be chosen
_LARGEST = 1e30  # of any hyperparameter, and of the rate's inverse: float32 must hold them
_MAX_FACTORS = 2**16
_MAX_HIDDEN = 2**12
_MAX_NETWORKS = 64
_MAX_QUANTILES = 1000
USUAL_PASSES = 5  # for which a linear model's rate is chosen when early stopping decides

# On a stream, an average of weights spans about the last 1 / recency of all rows.
QUICK, _STEADY = 40, 6
_RECENCY = 15  # for a model that has only one average


@dataclass(frozen=True, eq=False)
class Factors:
    """The settings of the factors, and of the network above them if there is one."""

    count: int
    params: FTRLParams
    init: Init
    n_hidden: int = 0
    network_rate: float = AUTO
    has_prior: bool = False  # on every feature: see `averaging.py`


@dataclass(frozen=True, eq=False)
class Settings:
    """The checked parameters of an estimator, or those of one member of an ensemble."""

    reader: Reader
    loss: Loss
    params: FTRLParams
    schedule: Schedule
    init: Init
    half_life: float | None
    fit_intercept: bool
    normalize_y: bool
    standardize: bool | str
    inclusion: float
    factors: Factors | None
    max_iter: int
    shuffle: bool
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    tol: float
    warm_start: bool
    n_jobs: int | None
    random_state: Any
    verbose: int
    n_networks: int = 0  # 0 unless these are the settings of a whole ensemble
    member_of: int = 0  # in a member's settings, the `n_networks` of its ensemble
    recency: float = 0  # of the average that predicts, or 0 if the latest weights do

    @property
    def chooses_rate(self) -> bool:
        return self.params.learning_rate == AUTO

    @property
    def is_sized_by_rows(self) -> bool:
        """Whether any rate is automatic, and so depends on the size of the rows."""
        factors = self.factors
        return (
            self.chooses_rate
            or self.has_network
            or bool(factors and factors.params.learning_rate == AUTO)
        )

    @property
    def scales_y(self) -> bool:
        return self.normalize_y and self.loss.scales_targets

    @property
    def shifts_quantiles(self) -> bool:
        """Whether predicted quantiles are calibrated. An ensemble's members leave that to it."""
        is_quantile = isinstance(self.loss, Quantile)
        return is_quantile and self.normalize_y and self.fit_intercept and not self.member_of

    @property
    def has_network(self) -> bool:
        return self.factors is not None and self.factors.n_hidden > 0

    @property
    def fixed(self) -> dict[str, Any]:
        """The parameters that cannot change while a model goes on learning."""
        return {
            "loss": self.loss.name,
            "power": self.loss.parameter if self.loss.parameter_name == "power" else None,
            "fit_intercept": self.fit_intercept,
            "normalize_y": self.normalize_y,
            "standardize": self.standardize,
            "n_factors": 0 if self.factors is None else self.factors.count,
            "n_hidden": 0 if self.factors is None else self.factors.n_hidden,
            "n_networks": self.n_networks or None,
            "quantile": len(self.loss.quantiles) or None,
            "monotonic_cst": self.reader.constraints and self.reader.constraints.signature,
        }

    @cached_property
    def members(self) -> tuple["Settings", ...]:
        """The settings of each member of an ensemble.

        The networks come first, from the quickest average to the steadiest, and the linear model
        last. Any other model is its own only member.
        """
        if not self.n_networks:
            return (self,)
        member = replace(self, n_networks=0, member_of=self.n_networks, n_jobs=1, verbose=0)
        recencies = (
            [_RECENCY] if self.n_networks == 1 else np.geomspace(QUICK, _STEADY, self.n_networks)
        )
        first, *others = (replace(member, recency=float(recency)) for recency in recencies)
        others = [replace(network, early_stopping=False) for network in others]
        max_iter = min(self.max_iter, USUAL_PASSES) if self.early_stopping else self.max_iter
        return first, *others, replace(member, factors=None, max_iter=max_iter)

    def draw_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def read_settings(
    given: Mapping[str, object], estimator_name: str, is_classifier: bool
) -> Settings:
    """Check the parameters that an estimator has."""
    loss = _read_loss(given, is_classifier)
    params, init = _read_update(given, "")
    half_life = given["half_life"]
    if half_life is not None:
        half_life = number("half_life", half_life, above=0)
        if params.learning_rate_power != -0.5:
            raise ValueError(
                "`half_life` needs learning_rate_power=-0.5, under which forgetting keeps "
                f"well-supported weights as they are: got {params.learning_rate_power}."
            )
    class_weight = given.get("class_weight")
    if class_weight is not None and not isinstance(class_weight, Mapping):
        choice("class_weight", class_weight, ["balanced"], "a dict, or None")
    standardize = given["standardize"]
    if isinstance(standardize, str):
        standardize = choice("standardize", standardize, ["auto"], "True or False")
    else:
        standardize = flag("standardize", standardize)
    new_classes = choice("new_classes", given.get("new_classes", "error"), ["error", "add"])
    constraints = read_constraints(given["monotonic_cst"])
    if constraints and constraints.signature and new_classes == "add":
        raise ValueError(
            "`monotonic_cst` needs two classes, and new_classes='add' would let in more. Set it to "
            "'error', and give both in `classes`."
        )
    factors = _read_factors(given) if "n_factors" in given else None
    has_one_output = factors is not None and not factors.n_hidden
    if has_one_output and loss.quantiles:
        raise ValueError(
            f"{estimator_name} has one output, so `quantile` must be one number: got "
            f"{given['quantile']!r}. NeuralFMRegressor and FTRLRegressor take a list."
        )
    tol, verbose, n_jobs = given["tol"], given["verbose"], thread_count(given["n_jobs"])
    check_random_state(given["random_state"])
    n_networks = 0
    if "n_networks" in given:
        n_networks = integer("n_networks", given["n_networks"], at_least=1)
        number("n_networks", n_networks, at_most=_MAX_NETWORKS)
    return Settings(
        reader=Reader(
            estimator_name=estimator_name,
            is_classifier=is_classifier,
            has_one_output=has_one_output,
            loss=loss,
            class_weight=class_weight,
            adds_classes=new_classes == "add",
            n_jobs=n_jobs,
            constraints=constraints,
        ),
        loss=loss,
        params=params,
        schedule=_as_schedule(given["schedule"]),
        init=init,
        half_life=half_life,
        fit_intercept=flag("fit_intercept", given["fit_intercept"]),
        normalize_y=flag("normalize_y", given.get("normalize_y", False)),
        standardize=standardize,
        inclusion=number("inclusion", given["inclusion"], above=0, at_most=1),
        factors=factors,
        max_iter=integer("max_iter", given["max_iter"], at_least=1),
        shuffle=flag("shuffle", given["shuffle"]),
        early_stopping=flag("early_stopping", given["early_stopping"]),
        validation_fraction=number(
            "validation_fraction", given["validation_fraction"], above=0, below=1
        ),
        n_iter_no_change=integer("n_iter_no_change", given["n_iter_no_change"], at_least=1),
        tol=0.0 if tol is None else number("tol", tol, at_least=0),
        warm_start=flag("warm_start", given["warm_start"]),
        n_jobs=n_jobs,
        random_state=given["random_state"],
        verbose=verbose if isinstance(verbose, bool) else integer("verbose", verbose, at_least=0),
        n_networks=n_networks,
        recency=_RECENCY if factors and not factors.n_hidden and factors.has_prior else 0,
    )


def _read_loss(given: Mapping[str, object], is_classifier: bool) -> Loss:
    losses = CLASSIFIER_LOSSES if is_classifier else REGRESSOR_LOSSES
    kind = losses[choice("loss", given["loss"], losses)]
    parameters = {
        "epsilon": number("epsilon", given.get("epsilon", 1), above=0),
        "quantile": _read_quantile(given.get("quantile", 0.5)),
        "power": number("power", given.get("power", 1.5), above=1, at_most=2),
    }
    if parameters["quantile"] != 0.5 and kind is not Quantile:
        raise ValueError(
            f"`quantile` is {given['quantile']!r}, but loss={kind.name!r} would ignore it. Set "
            'loss="quantile".'
        )
    return make_loss(kind, parameters)


def _read_quantile(given: Any) -> float | tuple[float, ...]:
    if not (isinstance(given, list | tuple) or np.ndim(given)):
        return number("quantile", given, above=0, below=1)
    if not 1 <= len(given) <= _MAX_QUANTILES:
        raise ValueError(
            f"A list in `quantile` must have from 1 to {_MAX_QUANTILES:,} levels: got "
            f"{len(given):,}."
        )
    levels = tuple(number("quantile", level, above=0, below=1) for level in given)
    if any(low >= high for low, high in pairwise(levels)):
        raise ValueError(f"The levels in `quantile` must rise: got {list(levels)}.")
    return levels


def _read_rate(given: Mapping[str, object], name: str) -> float:
    if isinstance(given[name], str):
        choice(name, given[name], ["auto"], "a number above 0 (for decay, see `schedule`)")
        return AUTO
    number(name, given[name], above=0)
    return number(name, given[name], at_least=1 / _LARGEST, at_most=_LARGEST)


def _read_update(given: Mapping[str, object], prefix: str) -> tuple[FTRLParams, Init]:
    """Read the FTRL parameters and `init` of the weights or, with a prefix, of the factors."""

    def size(name: str) -> float:
        return number(name, given[name], at_least=0, at_most=_LARGEST)

    params = FTRLParams(
        _read_rate(given, f"{prefix}learning_rate"),
        number("learning_rate_power", given["learning_rate_power"], at_most=0),
        size("beta"),
        size("initial_accumulator"),
        *(size(prefix + penalty) for penalty in ("l1", "l2", "l2_shrinkage")),
    )
    init = read_init(f"{prefix}init", given[f"{prefix}init"], also=["auto"] if prefix else [])
    if not is_zero(init) and not (
        params.beta + params.initial_accumulator**-params.learning_rate_power + params.l2
    ):
        raise ValueError(f"`{prefix}init` is refused. {NO_DIVISOR}")
    return params, init


def _read_factors(given: Mapping[str, object]) -> Factors:
    has_prior = "n_hidden" in given and is_auto(given["factor_l2_shrinkage"])
    given = {**given, "factor_l2_shrinkage": 0} if has_prior else given
    params, init = _read_update(given, "factor_")
    if is_zero(init):
        raise ValueError(
            "`factor_init` cannot be zeros: a factor's gradient is a sum of other factors, so "
            "factors that all start at 0 could never learn."
        )
    count = integer("n_factors", given["n_factors"], at_least=1)
    number("n_factors", count, at_most=_MAX_FACTORS)
    if "n_hidden" not in given:
        return Factors(count, params, init, has_prior=params.learning_rate == AUTO)
    n_hidden = integer("n_hidden", given["n_hidden"], at_least=1)
    number("n_hidden", n_hidden, at_most=_MAX_HIDDEN)
    rate = _read_rate(given, "network_learning_rate")
    return Factors(count, params, init, n_hidden, rate, has_prior)
