"""Learning-rate schedules: pure functions from the step to a multiplier of ``learning_rate``."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from ._input.parameters import choice, integer, number

__all__ = [
    "ConstantSchedule",
    "CosineSchedule",
    "ExponentialSchedule",
    "InverseSchedule",
    "PiecewiseSchedule",
    "PolynomialSchedule",
    "Schedule",
    "StepSchedule",
    "WarmupSchedule",
]


class Schedule(BaseEstimator):
    """The base class of schedules.

    A subclass defines ``__call__``, from an array of steps to as many multipliers, each finite and
    at least 0. As in a scikit-learn estimator, its constructor only stores its arguments, so that
    it can be cloned, compared and searched over.

    Parameters
    ----------
    unit : {"step", "epoch"}, default="step"
        What ``t`` counts, from 0: rows, or passes. A ``partial_fit`` call is one pass.

    Examples
    --------
    >>> class Sawtooth(Schedule):
    ...     def __init__(self, period=4):
    ...         self.period = period
    ...
    ...     def __call__(self, t):
    ...         return 1 - t % self.period / self.period
    >>> Sawtooth()(np.arange(5))
    array([1.  , 0.75, 0.5 , 0.25, 1.  ])
    """

    unit = "step"

    def __init__(self, *, unit: str = "step") -> None:
        self.unit = unit

    def __call__(self, t: ArrayLike) -> np.ndarray:
        """The multipliers at the steps `t`."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, t).")

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        theirs = other.get_params(deep=False)
        return all(np.array_equal(v, theirs[k]) for k, v in self.get_params(deep=False).items())

    def __hash__(self) -> int:
        return hash(type(self))  # the parameters may change

    def _is_open_ended(self) -> bool:
        """Whether it needs the length of the fit."""
        return False

    def _with_length(self, length: int) -> "Schedule":
        """Return this schedule as it runs in a fit of that length."""
        return self

    def _is_built_in(self) -> bool:
        """Whether this module defines it.

        Such a schedule depends on `t` alone, and if it is valid at two steps it is valid between.
        """
        return type(self).__module__ == __name__

    def _parameters(self) -> tuple[object, ...]:
        """Return a snapshot of a built-in schedule's parameters, which is quick to compare."""
        return tuple(vars(self).values())


class ConstantSchedule(Schedule):
    """The multiplier 1. Its string is ``"constant"``.

    Parameters
    ----------
    unit : {"step", "epoch"}, default="step"
        Makes no difference.

    Examples
    --------
    >>> ConstantSchedule()([0, 1000])
    array([1., 1.])
    """

    def __call__(self, t: ArrayLike) -> np.ndarray:
        """The multipliers at the steps `t`."""
        return np.ones(np.shape(t))


class InverseSchedule(Schedule):
    """``(1 + gamma * t) ** -power``. Its string is ``"inverse"``.

    Parameters
    ----------
    gamma : float, default=1e-4
        The inverse of the step at which decay sets in. At least 0.
    power : float, default=0.5
        How fast it decays from there.
    unit : {"step", "epoch"}, default="step"
        What ``t`` counts: rows or passes.

    Examples
    --------
    >>> InverseSchedule(gamma=1, power=1)([0, 1, 3])
    array([1.  , 0.5 , 0.25])
    """

    def __init__(self, gamma: float = 1e-4, power: float = 0.5, *, unit: str = "step") -> None:
        self.gamma = gamma
        self.power = power
        self.unit = unit

    def __call__(self, t: ArrayLike) -> np.ndarray:
        """The multipliers at the steps `t`."""
        gamma = number("gamma", self.gamma, at_least=0)
        return (1 + gamma * np.asarray(t)) ** -number("power", self.power)


class ExponentialSchedule(Schedule):
    """``gamma ** t``. Its string is ``"exponential"``.

    Parameters
    ----------
    gamma : float, default=0.99999
        The ratio of each multiplier to the one before. Above 0.
    unit : {"step", "epoch"}, default="step"
        What ``t`` counts: rows or passes.

    Examples
    --------
    >>> ExponentialSchedule(gamma=0.5)([0, 1, 3])
    array([1.   , 0.5  , 0.125])
    """

    def __init__(self, gamma: float = 0.99999, *, unit: str = "step") -> None:
        self.gamma = gamma
        self.unit = unit

    def __call__(self, t: ArrayLike) -> np.ndarray:
        """The multipliers at the steps `t`."""
        return number("gamma", self.gamma, above=0) ** np.asarray(t)


class StepSchedule(Schedule):
    """``gamma ** (t // step)``. Its string is ``"step"``.

    Parameters
    ----------
    gamma : float, default=0.5
        The ratio of each level to the one before. At least 0.
    step : int, default=100_000
        The length of a level.
    unit : {"step", "epoch"}, default="step"
        What ``t`` counts: rows or passes.

    Examples
    --------
    >>> StepSchedule(step=2)([0, 1, 2, 4])
    array([1.  , 1.  , 0.5 , 0.25])
    """

    def __init__(self, gamma: float = 0.5, step: int = 100_000, *, unit: str = "step") -> None:
        self.gamma = gamma
        self.step = step
        self.unit = unit

    def __call__(self, t: ArrayLike) -> np.ndarray:
        """The multipliers at the steps `t`."""
        levels = np.floor(np.asarray(t) / number("step", self.step, above=0))
        return number("gamma", self.gamma, at_least=0) ** levels


class _Descent(Schedule):
    """A schedule that falls from 1 to `final` in `max_updates` steps."""

    max_updates: int | None
    final: float

    def _remaining(self, done: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def __call__(self, t: ArrayLike) -> np.ndarray:
        """The multipliers at the steps `t`."""
        if self.max_updates is None:
            raise ValueError(
                f"{type(self).__name__} with max_updates=None lasts as long as a `fit`, and has "
                "no length here. Set `max_updates` to the number of steps that you expect."
            )
        final = number("final", self.final, at_least=0, below=1)
        done = np.minimum(np.asarray(t) / number("max_updates", self.max_updates, above=0), 1)
        return final + (1 - final) * self._remaining(done)

    def _is_open_ended(self) -> bool:
        return self.max_updates is None

    def _with_length(self, length: int) -> Schedule:
        return clone(self).set_params(max_updates=length) if self._is_open_ended() else self


class CosineSchedule(_Descent):
    """``final + (1 - final) * (1 + cos(pi * t / max_updates)) / 2``, then ``final``.

    Its string is ``"cosine"``.

    Parameters
    ----------
    max_updates : int, default=None
        The step at which it reaches `final`. By default, the length of the ``fit``.
    final : float, default=0.01
        The last multiplier: at least 0 and below 1.
    unit : {"step", "epoch"}, default="step"
        What ``t`` counts: rows or passes.

    Examples
    --------
    >>> CosineSchedule(max_updates=10, final=0)([0, 5, 10, 20])
    array([1. , 0.5, 0. , 0. ])
    """

    def __init__(
        self, max_updates: int | None = None, final: float = 0.01, *, unit: str = "step"
    ) -> None:
        self.max_updates = max_updates
        self.final = final
        self.unit = unit

    def _remaining(self, done: np.ndarray) -> np.ndarray:
        return (1 + np.cos(np.pi * done)) / 2


class PolynomialSchedule(_Descent):
    """``final + (1 - final) * (1 - t / max_updates) ** power``, then ``final``.

    Its string is ``"polynomial"``.

    Parameters
    ----------
    max_updates : int, default=None
        The step at which it reaches `final`. By default, the length of the ``fit``.
    final : float, default=0.01
        The last multiplier: at least 0 and below 1.
    power : float, default=1.0
        Above 0. With 1 the decay is a line.
    unit : {"step", "epoch"}, default="step"
        What ``t`` counts: rows or passes.

    Examples
    --------
    >>> PolynomialSchedule(max_updates=10, final=0, power=2)([0, 5, 10, 20])
    array([1.  , 0.25, 0.  , 0.  ])
    """

    def __init__(
        self,
        max_updates: int | None = None,
        final: float = 0.01,
        power: float = 1.0,
        *,
        unit: str = "step",
    ) -> None:
        self.max_updates = max_updates
        self.final = final
        self.power = power
        self.unit = unit

    def _remaining(self, done: np.ndarray) -> np.ndarray:
        return (1 - done) ** number("power", self.power, above=0)


class PiecewiseSchedule(Schedule):
    """The value of the largest key that is at most ``t``.

    Parameters
    ----------
    factors : dict
        From the step at which a multiplier begins to that multiplier. It needs the key 0.
    unit : {"step", "epoch"}, default="step"
        What ``t`` counts: rows or passes.

    Examples
    --------
    >>> PiecewiseSchedule({0: 1.0, 5: 0.2})([0, 4, 5, 9])
    array([1. , 1. , 0.2, 0.2])
    """

    def __init__(self, factors: Mapping[int, float], *, unit: str = "step") -> None:
        self.factors = factors
        self.unit = unit

    def __call__(self, t: ArrayLike) -> np.ndarray:
        """The multipliers at the steps `t`."""
        if not isinstance(self.factors, Mapping) or 0 not in self.factors:
            raise ValueError(
                "`factors` must be a dict from steps to multipliers, with the key 0: "
                f"got {self.factors!r}."
            )
        starts, values = np.transpose(
            sorted(
                (number("factors' key", key, at_least=0), number("factors", value, at_least=0))
                for key, value in self.factors.items()
            )
        )
        return values[np.searchsorted(starts, t, side="right") - 1]

    def _parameters(self) -> tuple[object, ...]:
        return self.unit, dict(self.factors) if isinstance(self.factors, Mapping) else None


class WarmupSchedule(Schedule):
    """A line from 0 to ``then(0)``, followed by ``then(t - steps)``.

    Parameters
    ----------
    steps : int
        The length of the line.
    then : str or Schedule, default="constant"
        What follows. If it has ``max_updates=None``, it lasts for the rest of the ``fit``.
    unit : {"step", "epoch"}, default="step"
        What ``t`` counts, for `then` too: rows or passes.

    Examples
    --------
    >>> WarmupSchedule(2, then=ExponentialSchedule(0.5))([0, 1, 2, 3])
    array([0. , 0.5, 1. , 0.5])
    """

    def __init__(
        self, steps: int, then: str | Schedule = "constant", *, unit: str = "step"
    ) -> None:
        self.steps = steps
        self.then = then
        self.unit = unit

    def __call__(self, t: ArrayLike) -> np.ndarray:
        """The multipliers at the steps `t`."""
        steps, t = integer("steps", self.steps, at_least=0), np.asarray(t)
        line = np.minimum(t / float(steps), 1) if steps else 1.0
        start = np.int64(min(steps, np.iinfo(np.int64).max))  # no stream gets further than that
        return line * self._then()(np.maximum(t - start, 0))

    def set_params(self, **params: object) -> "WarmupSchedule":
        """Set parameters. Those of `then` work when it is a string too."""
        return super().set_params(**_with_own_copy(self, "then", params))

    def _then(self) -> Schedule:
        then = _as_schedule(self.then, "then")
        if then.unit == "epoch" and self.unit != "epoch":
            raise ValueError('`then` counts passes, so the WarmupSchedule needs unit="epoch" too.')
        return then

    def _is_open_ended(self) -> bool:
        return self._then()._is_open_ended()

    def _with_length(self, length: int) -> Schedule:
        rest = max(length - integer("steps", self.steps, at_least=0), 1)
        return clone(self).set_params(then=self._then()._with_length(rest))

    def _is_built_in(self) -> bool:
        return super()._is_built_in() and self._then()._is_built_in()

    def _parameters(self) -> tuple[object, ...]:
        then = self.then
        inner = (type(then), then._parameters()) if isinstance(then, Schedule) else then
        return self.steps, self.unit, inner


_BY_NAME = {
    "constant": ConstantSchedule,
    "inverse": InverseSchedule,
    "cosine": CosineSchedule,
    "exponential": ExponentialSchedule,
    "step": StepSchedule,
    "polynomial": PolynomialSchedule,
}


def _as_schedule(value: object, name: str = "schedule") -> Schedule:
    if not isinstance(value, Schedule):
        return _BY_NAME[choice(name, value, _BY_NAME, "a Schedule object")]()
    choice("unit", value.unit, ("step", "epoch"))
    return value


def _with_own_copy(owner: BaseEstimator, name: str, params: dict[str, object]) -> dict[str, object]:
    """Add a copy of the schedule to `params`, so that `name__x` changes no shared schedule."""
    if not any(key.startswith(f"{name}__") for key in params):
        return params
    return {**params, name: clone(_as_schedule(params.get(name, getattr(owner, name)), name))}
