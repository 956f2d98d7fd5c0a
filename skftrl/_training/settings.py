"""An estimator's parameters, checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sklearn.utils import check_random_state

from .. import _core
from .._input.parameters import choice, flag, integer, number, thread_count
from .._model.initial_weights import Init, is_zero, read_init
from .._model.table import NO_DIVISOR, Rule
from ..schedules import Schedule, _as_schedule

CLASSIFIER_LOSSES = {
    "log_loss": _core.loops.LOGISTIC,
    "hinge": _core.loops.HINGE,
    "squared_hinge": _core.loops.SQUARED_HINGE,
}
REGRESSOR_LOSSES = {
    "squared_error": _core.loops.SQUARED_ERROR,
    "huber": _core.loops.HUBER,
    "absolute_error": _core.loops.ABSOLUTE_ERROR,
    "quantile": _core.loops.QUANTILE,
    "poisson": _core.loops.POISSON,
    "log_loss": _core.loops.LOGISTIC,
}

AUTO = 0.0  # in a rule, a learning rate that is still to be chosen
_LARGEST = 1e30  # of any hyperparameter, and of the rate's inverse: float32 must hold them


@dataclass(frozen=True, eq=False)
class Factors:
    """The settings of a factorization machine's pairwise part."""

    count: int
    rule: Rule
    init: Init


@dataclass(frozen=True, eq=False)
class Settings:
    loss: str
    loss_parameter: float  # Huber's epsilon, or the quantile
    rule: Rule
    schedule: Schedule
    init: Init
    half_life: float | None
    fit_intercept: bool
    normalize_y: bool
    class_weight: Any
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

    @property
    def scales_y(self) -> bool:
        return self.normalize_y and self.loss != "log_loss"

    @property
    def needs_sample(self) -> bool:
        """Whether something is measured on the data before learning."""
        return self.rule.learning_rate == AUTO or self.scales_y

    @property
    def fixed(self) -> dict[str, Any]:
        """The parameters that cannot change while a model goes on learning."""
        return {
            "loss": self.loss,
            "fit_intercept": self.fit_intercept,
            "normalize_y": self.normalize_y,
            "n_factors": 0 if self.factors is None else self.factors.count,
        }

    def loss_code(self, are_exclusive: bool) -> int:
        if self.loss == "log_loss" and are_exclusive:
            return _core.loops.SOFTMAX
        return {**CLASSIFIER_LOSSES, **REGRESSOR_LOSSES}[self.loss]

    def draw_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def read_settings(given: Mapping[str, Any], losses: Mapping[str, int]) -> Settings:
    """Check the parameters that an estimator has."""
    loss = choice("loss", given["loss"], losses)
    epsilon = number("epsilon", given.get("epsilon", 1), above=0)
    quantile = number("quantile", given.get("quantile", 0.5), above=0, below=1)
    rule, init = _read_update(given, "")
    half_life = given["half_life"]
    if half_life is not None:
        half_life = number("half_life", half_life, above=0)
        if rule.learning_rate_power != -0.5:
            raise ValueError(
                "`half_life` needs learning_rate_power=-0.5, under which forgetting keeps "
                f"well-supported weights as they are: got {rule.learning_rate_power}."
            )
    class_weight = given.get("class_weight")
    if class_weight is not None and not isinstance(class_weight, Mapping):
        choice("class_weight", class_weight, ["balanced"], "a dict, or None")
    tol, verbose = given["tol"], given["verbose"]
    check_random_state(given["random_state"])
    return Settings(
        loss=loss,
        loss_parameter=quantile if loss == "quantile" else epsilon,
        rule=rule,
        schedule=_as_schedule(given["schedule"]),
        init=init,
        half_life=half_life,
        fit_intercept=flag("fit_intercept", given["fit_intercept"]),
        normalize_y=flag("normalize_y", given.get("normalize_y", False)),
        class_weight=class_weight,
        factors=_read_factors(given) if "n_factors" in given else None,
        max_iter=integer("max_iter", given["max_iter"], at_least=1),
        shuffle=flag("shuffle", given["shuffle"]) and half_life is None,
        early_stopping=flag("early_stopping", given["early_stopping"]),
        validation_fraction=number(
            "validation_fraction", given["validation_fraction"], above=0, below=1
        ),
        n_iter_no_change=integer("n_iter_no_change", given["n_iter_no_change"], at_least=1),
        tol=0.0 if tol is None else number("tol", tol, at_least=0),
        warm_start=flag("warm_start", given["warm_start"]),
        n_jobs=thread_count(given["n_jobs"]),
        random_state=given["random_state"],
        verbose=verbose if isinstance(verbose, bool) else integer("verbose", verbose, at_least=0),
    )


def _read_update(given: Mapping[str, Any], prefix: str) -> tuple[Rule, Init]:
    """The rule and the start of the weights or, with a prefix, of the factors."""

    def size(name: str) -> float:
        return number(name, given[name], at_least=0, at_most=_LARGEST)

    name = f"{prefix}learning_rate"
    if isinstance(given[name], str):
        choice(name, given[name], ["auto"], "a number above 0 (for decay, see `schedule`)")
        rate = AUTO
    else:
        number(name, given[name], above=0)
        rate = number(name, given[name], at_least=1 / _LARGEST, at_most=_LARGEST)
    rule = Rule(
        rate,
        number("learning_rate_power", given["learning_rate_power"], at_most=0),
        size("beta"),
        size("initial_accumulator"),
        *(size(prefix + penalty) for penalty in ("l1", "l2", "l2_shrinkage")),
    )
    init = read_init(f"{prefix}init", given[f"{prefix}init"], also=["auto"] if prefix else [])
    if not is_zero(init) and not (
        rule.beta + rule.initial_accumulator**-rule.learning_rate_power + rule.l2
    ):
        raise ValueError(f"`{prefix}init` is refused. {NO_DIVISOR}")
    return rule, init


def _read_factors(given: Mapping[str, Any]) -> Factors:
    rule, init = _read_update(given, "factor_")
    if is_zero(init):
        raise ValueError(
            "`factor_init` cannot be zeros: a factor's gradient is a sum of other factors, so "
            "factors that all start at 0 could never learn."
        )
    return Factors(integer("n_factors", given["n_factors"], at_least=1), rule, init)
