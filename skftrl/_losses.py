"""The losses. Each knows its link, its valid targets, and how its targets are scaled.

Their values and gradients are computed in ``_core/losses.pxi``, which `code` selects from.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, logsumexp

from ._core import loops

_MAD_TO_DEVIATION = 1.4826  # for a normal distribution
_ROUNDING = 1e-12  # a spread this small beside the values is only their rounding
_RESIDUE = 1e-6  # a spread this small beside a tenth of the deviations is no useful unit either
_LARGEST_LOG = 700  # whose exp is still a float64


@dataclass(frozen=True)
class Loss:
    """By default, a loss whose prediction is the margin, and which takes any finite target.

    With `normalize_y`, the margin in the user's units is ``center + spread * margin``.
    """

    name: ClassVar[str]
    code: ClassVar[int]
    parameter_name: ClassVar[str | None] = None  # the estimator's parameter that shapes it
    onnx_link: ClassVar[str | None] = None  # the operator that does what `predict` does
    valid_targets: ClassVar[str | None] = None  # in words, if `is_valid` refuses any
    gives_probabilities: ClassVar[bool] = False
    scales_targets: ClassVar[bool] = False
    margin_has_units: ClassVar[bool] = False  # those of the target
    gradient_follows_target: ClassVar[bool] = False  # so that a wild target gives a wild one

    parameter: float = 0.0

    def predict(self, margins: np.ndarray) -> np.ndarray:
        """The inverse of the link."""
        return margins

    def is_valid(self, y: np.ndarray) -> np.ndarray:
        return np.ones(y.shape, bool)

    def code_for(self, are_exclusive: bool) -> int:
        """The compiled loss, for outputs that compete for one label or for others."""
        return self.code

    def center_and_spread(
        self, y: np.ndarray, offset: Any, sample_weight: np.ndarray | None
    ) -> tuple[float, float]:
        """Measure them on one output."""
        return 0.0, 1.0

    def scale_targets(
        self, y: np.ndarray, offsets: np.ndarray | None, center: np.ndarray, spread: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The targets and offsets that the model learns from."""
        return ((y if offsets is None else y - offsets) - center) / spread, None

    def units(self, center: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """What turns each output's loss into the user's units."""
        return spread


class LogLoss(Loss):
    name, code, onnx_link = "log_loss", loops.LOGISTIC, "Sigmoid"
    valid_targets, gives_probabilities = "rates in [0, 1]", True

    def predict(self, margins: np.ndarray) -> np.ndarray:
        return expit(margins)

    def is_valid(self, y: np.ndarray) -> np.ndarray:
        return (y >= 0) & (y <= 1)

    def code_for(self, are_exclusive: bool) -> int:
        return loops.SOFTMAX if are_exclusive else self.code


class Hinge(Loss):
    name, code = "hinge", loops.HINGE


class SquaredHinge(Loss):
    name, code = "squared_hinge", loops.SQUARED_HINGE


class _ErrorLoss(Loss):
    """A function of the margin minus the target."""

    scales_targets = margin_has_units = True

    def center_and_spread(
        self, y: np.ndarray, offset: Any, sample_weight: np.ndarray | None
    ) -> tuple[float, float]:
        y = y - offset
        size = np.abs(y).max() or 1.0
        y = y / size  # so that squares neither overflow nor vanish
        mean = np.average(y, weights=sample_weight)
        deviation = np.sqrt(np.average((y - mean) ** 2, weights=sample_weight))
        center, robust_spread = self._robust(y, sample_weight, size) or (mean, 0.0)
        # The median deviation is 0 when most targets are equal, and the plain one when all are.
        for spread in (robust_spread, deviation):
            if spread > _ROUNDING * abs(center) and spread * size > 0:
                return center * size, spread * size
        return center * size, size

    def _robust(
        self, y: np.ndarray, sample_weight: np.ndarray | None, size: float
    ) -> tuple[float, float] | None:
        """The median and the median deviation of targets that have been divided by `size`."""
        median = _quantile(y, 0.5, sample_weight)
        deviations = np.abs(y - median)
        typical, large = (_quantile(deviations, level, sample_weight) for level in (0.5, 0.9))
        # Targets that were meant to be equal often differ by what a subtraction left over.
        is_residue = typical <= max(_RESIDUE * large, _ROUNDING / max(size, 1))
        return median, 0.0 if is_residue else _MAD_TO_DEVIATION * typical


class SquaredError(_ErrorLoss):
    name, code = "squared_error", loops.SQUARED_ERROR
    gradient_follows_target = True

    def _robust(self, y: np.ndarray, sample_weight: np.ndarray | None, size: float) -> None:
        return None

    def units(self, center: np.ndarray, spread: np.ndarray) -> np.ndarray:
        return spread**2


class Huber(_ErrorLoss):
    name, code, parameter_name = "huber", loops.HUBER, "epsilon"
    units = SquaredError.units  # type: ignore[assignment]


class AbsoluteError(_ErrorLoss):
    name, code = "absolute_error", loops.ABSOLUTE_ERROR


class Quantile(_ErrorLoss):
    name, code, parameter_name = "quantile", loops.QUANTILE, "quantile"

    def _robust(
        self, y: np.ndarray, sample_weight: np.ndarray | None, size: float
    ) -> tuple[float, float] | None:
        found = super()._robust(y, sample_weight, size)
        return found and (_quantile(y, self.parameter, sample_weight), found[1])


class Poisson(Loss):
    name, code, onnx_link = "poisson", loops.POISSON, "Exp"
    valid_targets = "counts that are not negative"
    scales_targets = gradient_follows_target = True

    def predict(self, margins: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(margins, _LARGEST_LOG))

    def is_valid(self, y: np.ndarray) -> np.ndarray:
        return y >= 0

    def center_and_spread(
        self, y: np.ndarray, offset: Any, sample_weight: np.ndarray | None
    ) -> tuple[float, float]:
        mean = np.average(y, weights=sample_weight) or 0.5 / len(y)  # no events yet: half a one
        shares = 1 / len(y) if sample_weight is None else sample_weight / sample_weight.sum()
        exposure = logsumexp(offset, b=shares) if np.ndim(offset) else 0.0
        return np.log(mean) - exposure, 1.0

    def scale_targets(
        self, y: np.ndarray, offsets: np.ndarray | None, center: np.ndarray, spread: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        return y, center + (np.zeros(y.shape) if offsets is None else offsets)


class Tweedie(Poisson):
    """Amounts have a unit, so they are divided by their mean. Poisson's counts have none."""

    name, code, parameter_name = "tweedie", loops.TWEEDIE, "power"
    valid_targets = "amounts that are not negative, and at power=2 not 0"

    def is_valid(self, y: np.ndarray) -> np.ndarray:
        return y > 0 if self.parameter == 2 else y >= 0

    def center_and_spread(
        self, y: np.ndarray, offset: Any, sample_weight: np.ndarray | None
    ) -> tuple[float, float]:
        return super().center_and_spread(
            y * np.exp(-np.clip(offset, -300, 300)), 0.0, sample_weight
        )

    def scale_targets(
        self, y: np.ndarray, offsets: np.ndarray | None, center: np.ndarray, spread: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        return y * np.exp(-center), offsets

    def units(self, center: np.ndarray, spread: np.ndarray) -> np.ndarray:
        return np.exp((2 - self.parameter) * center)


Losses = Mapping[str, type[Loss]]


def _by_name(*losses: type[Loss]) -> Losses:
    return {loss.name: loss for loss in losses}


CLASSIFIER_LOSSES = _by_name(LogLoss, Hinge, SquaredHinge)
REGRESSOR_LOSSES = _by_name(SquaredError, Huber, AbsoluteError, Quantile, Poisson, Tweedie, LogLoss)


def make_loss(kind: type[Loss], parameters: Mapping[str, Any]) -> Loss:
    """The loss, with its own parameter out of these."""
    return kind(parameters.get(kind.parameter_name or "", 0.0))


def _quantile(values: np.ndarray, level: float, sample_weight: np.ndarray | None) -> float:
    """The midpoint of the values that minimise the pinball loss."""
    if sample_weight is None:
        return np.quantile(values, level, method="averaged_inverted_cdf")
    order = values.argsort()
    reached = sample_weight[order].cumsum()
    goal = level * reached[-1]
    ends = [reached[:-1].searchsorted(goal, "left"), reached[:-1].searchsorted(goal, "right")]
    return values[order[ends]].mean()
