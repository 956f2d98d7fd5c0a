"""The losses. Each knows its link and its valid targets.

`code` selects its value and gradient in ``_core/losses.pxd``, and its base rate in ``targets.pxd``.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from ._core import codes

_LARGEST_LOG = 700  # whose exp is still a float64


@dataclass(frozen=True)
class Loss:
    """By default, a loss whose prediction is the margin, and which takes any finite target."""

    name: ClassVar[str]
    code: ClassVar[int]
    parameter_name: ClassVar[str | None] = None  # the estimator's parameter that shapes it
    onnx_link: ClassVar[str | None] = None  # the operator that does what `predict` does
    valid_targets: ClassVar[str | None] = None  # in words, if `is_valid` refuses any
    gives_probabilities: ClassVar[bool] = False
    has_base_rate: ClassVar[bool] = False
    scales_targets: ClassVar[bool] = False  # `normalize_y` applies to it
    is_residual: ClassVar[bool] = False  # those of the target
    degree: ClassVar[int] = 0  # the loss grows with those units to this power

    parameter: float = 0.0
    quantiles: tuple[float, ...] = ()  # if `quantile` is a list, which gives each an output

    def predict(self, margins: np.ndarray) -> np.ndarray:
        """The inverse of the link."""
        return margins

    def is_valid(self, y: np.ndarray) -> np.ndarray:
        return np.ones(y.shape, bool)

    def code_for(self, are_exclusive: bool) -> int:
        """Return the compiled loss. Outputs that compete for one label need the softmax."""
        return self.code

    def quantiles_for(self, n_outputs: int) -> np.ndarray:
        """Return the quantile that each output stands for."""
        return np.array(self.quantiles or [self.parameter] * n_outputs)

    def typical_error(self, mean_loss: float) -> float:
        """Return the size of error, in the units of the margin, that gives this mean loss."""
        return 1.0

    def gradient_size(self, error: float) -> float:
        """Return the size of the gradient at an error of this size."""
        return 1.0

    def dispersion(self, mean_loss: float) -> float:
        """Return what the loss must be divided by to be a negative log-likelihood."""
        error = self.typical_error(mean_loss)
        return error * self.gradient_size(error)


class LogLoss(Loss):
    name, code, onnx_link = "log_loss", codes.LOGISTIC, "Sigmoid"
    valid_targets, gives_probabilities, has_base_rate = "rates in [0, 1]", True, True

    def predict(self, margins: np.ndarray) -> np.ndarray:
        return expit(margins)

    def is_valid(self, y: np.ndarray) -> np.ndarray:
        return (y >= 0) & (y <= 1)

    def code_for(self, are_exclusive: bool) -> int:
        return codes.SOFTMAX if are_exclusive else self.code


class Hinge(Loss):
    name, code = "hinge", codes.HINGE


class SquaredHinge(Loss):
    name, code = "squared_hinge", codes.SQUARED_HINGE


class _ErrorLoss(Loss):
    """A loss that is a function of the residual, the margin minus the target."""

    scales_targets = is_residual = True
    degree = 1

    def typical_error(self, mean_loss: float) -> float:
        return mean_loss


class SquaredError(_ErrorLoss):
    name, code, degree = "squared_error", codes.SQUARED_ERROR, 2

    def typical_error(self, mean_loss: float) -> float:
        return (2 * mean_loss) ** 0.5

    def gradient_size(self, error: float) -> float:
        return error


class Huber(SquaredError):
    name, code, parameter_name = "huber", codes.HUBER, "epsilon"

    def gradient_size(self, error: float) -> float:
        return min(error, self.parameter)


class AbsoluteError(_ErrorLoss):
    name, code = "absolute_error", codes.ABSOLUTE_ERROR


class Quantile(_ErrorLoss):
    name, code, parameter_name = "quantile", codes.QUANTILE, "quantile"


class Poisson(Loss):
    name, code, onnx_link = "poisson", codes.POISSON, "Exp"
    valid_targets = "counts that are not negative"
    scales_targets = has_base_rate = True

    def predict(self, margins: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(margins, _LARGEST_LOG))

    def is_valid(self, y: np.ndarray) -> np.ndarray:
        return y >= 0

    def dispersion(self, mean_loss: float) -> float:
        return 2 * mean_loss  # the mean deviance


class Tweedie(Poisson):
    """The targets are amounts, so they are divided by their mean. Poisson's counts are not."""

    name, code, parameter_name = "tweedie", codes.TWEEDIE, "power"
    valid_targets = "amounts that are not negative, and at power=2 not 0"

    def is_valid(self, y: np.ndarray) -> np.ndarray:
        return y > 0 if self.parameter == 2 else y >= 0


Losses = Mapping[str, type[Loss]]


def _by_name(*losses: type[Loss]) -> Losses:
    return {loss.name: loss for loss in losses}


CLASSIFIER_LOSSES = _by_name(LogLoss, Hinge, SquaredHinge)
REGRESSOR_LOSSES = _by_name(SquaredError, Huber, AbsoluteError, Quantile, Poisson, Tweedie, LogLoss)


def make_loss(kind: type[Loss], parameters: Mapping[str, Any]) -> Loss:
    """Make a loss of this kind. It takes the one of the `parameters` that it needs."""
    parameter = parameters.get(kind.parameter_name or "", 0.0)
    return kind(quantiles=parameter) if isinstance(parameter, tuple) else kind(parameter)
