"""`normalize_y`: between the user's units and those in which the model learns."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from .._input.batch import Batch
from .._saving import intact, saved_array
from .._training.settings import Settings

_MAD_TO_DEVIATION = 1.4826  # for a normal distribution
_ROUNDING = 1e-12  # a spread this small beside the values is only their rounding


class Scaling:
    """A margin in the user's units is `center + spread * margin`, for each output."""

    def __init__(self, loss: str, center: np.ndarray, spread: np.ndarray) -> None:
        self.loss, self.center, self.spread = loss, center, spread
        self.is_identity = not center.any() and (spread == 1).all()

    def inward(
        self, y: np.ndarray, weights: np.ndarray | None, offsets: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """Targets, weights and offsets, as the model learns from them."""
        if self.is_identity:
            return y, weights, offsets
        if self.loss == "poisson":
            return y, weights, self.center + (np.zeros(y.shape) if offsets is None else offsets)
        return ((y if offsets is None else y - offsets) - self.center) / self.spread, weights, None

    def outward(self, margins: np.ndarray) -> np.ndarray:
        return margins if self.is_identity else self.center + self.spread * margins

    @property
    def loss_units(self) -> np.ndarray:
        """What turns each output's loss into the user's units."""
        return self.spread**2 if self.loss in ("squared_error", "huber") else self.spread

    def to_plain(self) -> dict[str, Any]:
        return {"center": self.center, "spread": self.spread}

    @staticmethod
    def from_plain(plain: dict[str, Any], loss: str, n_outputs: int) -> "Scaling":
        center, spread = (saved_array(plain[k], (n_outputs,), k) for k in ("center", "spread"))
        intact((spread > 0).all(), "spread")
        return Scaling(loss, center, spread)


def measure_scaling(settings: Settings, batch: Batch, n_outputs: int) -> Scaling:
    center, spread = np.zeros(n_outputs), np.ones(n_outputs)
    if settings.scales_y:
        y, weights, offsets = batch.pick(batch.rows)
        weights = None if weights is None else weights / weights.max()
        for k in range(n_outputs):
            offset = 0.0 if offsets is None else offsets[:, k]
            if settings.loss == "poisson":
                center[k] = _log_rate(y[:, k], offset, weights)
            else:
                center[k], spread[k] = _center_and_spread(y[:, k] - offset, weights, settings)
    return Scaling(settings.loss, center * settings.fit_intercept, spread)


def _log_rate(y: np.ndarray, offset: Any, weights: np.ndarray | None) -> float:
    mean = np.average(y, weights=weights) or 0.5 / len(y)  # no events yet: half a one
    shares = 1 / len(y) if weights is None else weights / weights.sum()
    exposure = logsumexp(offset, b=shares) if np.ndim(offset) else 0.0
    return np.log(mean) - exposure


def _center_and_spread(
    y: np.ndarray, weights: np.ndarray | None, settings: Settings
) -> tuple[float, float]:
    size = np.abs(y).max() or 1.0
    y = y / size  # so that squares neither overflow nor vanish
    center, spread = np.average(y, weights=weights), 0.0
    deviation = np.sqrt(np.average((y - center) ** 2, weights=weights))
    if settings.loss != "squared_error":
        center = median = _quantile(y, 0.5, weights)
        spread = _MAD_TO_DEVIATION * _quantile(np.abs(y - median), 0.5, weights)
        if settings.loss == "quantile":
            center = _quantile(y, settings.loss_parameter, weights)
    # The median deviation is 0 when most targets are equal, and the plain one when all are.
    for candidate in (spread, deviation):
        if candidate > _ROUNDING * abs(center) and candidate * size > 0:
            return center * size, candidate * size
    return center * size, size


def _quantile(values: np.ndarray, level: float, weights: np.ndarray | None) -> float:
    """The midpoint of the values that minimise the pinball loss."""
    if weights is None:
        return np.quantile(values, level, method="averaged_inverted_cdf")
    order = values.argsort()
    reached = weights[order].cumsum()
    ends = [np.searchsorted(reached[:-1], level * reached[-1], side) for side in ("left", "right")]  # type: ignore[call-overload]
    return values[order[ends]].mean()
