"""`normalize_y`: between the user's units of the target and those in which the model learns."""

from typing import Any

import numpy as np

from .._input.batch import Batch, RowTargets
from .._losses import Loss
from .._saving import intact, saved_array


class TargetScaler:
    """A margin in the user's units is `center + spread * margin`, for each output."""

    def __init__(self, loss: Loss, center: np.ndarray, spread: np.ndarray) -> None:
        self.loss, self.center, self.spread = loss, center, spread
        self.is_identity = not center.any() and (spread == 1).all()

    @staticmethod
    def identity(loss: Loss, n_outputs: int) -> "TargetScaler":
        return TargetScaler(loss, np.zeros(n_outputs), np.ones(n_outputs))

    @staticmethod
    def measure(loss: Loss, batch: Batch, centers: bool) -> "TargetScaler":
        y, sample_weight, offsets = batch.targets_of(batch.rows)
        sample_weight = None if sample_weight is None else sample_weight / sample_weight.max()
        found = [
            loss.center_and_spread(
                y[:, k], 0.0 if offsets is None else offsets[:, k], sample_weight
            )
            for k in range(y.shape[1])
        ]
        center, spread = np.array(found).T.copy()
        return TargetScaler(loss, center * centers, spread)

    def transform(self, targets: RowTargets) -> RowTargets:
        """Targets and offsets, as the model learns from them."""
        if self.is_identity:
            return targets
        y, sample_weight, offsets = targets
        y, offsets = self.loss.scale_targets(y, offsets, self.center, self.spread)
        return y, sample_weight, offsets

    def to_user_units(self, margins: np.ndarray) -> np.ndarray:
        return margins if self.is_identity else self.center + self.spread * margins

    @property
    def loss_units(self) -> np.ndarray:
        """What turns each output's loss into the user's units."""
        return self.loss.units(self.center, self.spread)

    def to_plain(self) -> dict[str, Any]:
        return {"center": self.center, "spread": self.spread}

    @staticmethod
    def from_plain(plain: dict[str, Any], loss: Loss, n_outputs: int) -> "TargetScaler":
        center, spread = (saved_array(plain[k], (n_outputs,), k) for k in ("center", "spread"))
        intact(np.isfinite([center, spread]).all() and (spread > 0).all(), "spread")
        return TargetScaler(loss, center, spread)
