"""The centre and the scale of each output: the base rate, and `normalize_y`.

``_core/targets.pxd`` updates them with each row.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._core import codes, scaling
from .._input.reader import Schema
from .._input.targets import Targets
from .._losses import Loss
from .._saving import check_saved
from .._utils.types import Saved
from .records import MOMENT_KEYS, records_from_dict, records_to_dict

_SAVED_KEYS = MOMENT_KEYS | {"scale": "unit"}


@dataclass(frozen=True, eq=False)
class TargetScaler:
    """A margin is ``center + scale * the sum of the model's terms``."""

    loss: Loss
    are_exclusive: bool
    array: np.ndarray  # a `codes.OUTPUT_SCALER` for each output
    has_center: bool
    has_scale: bool
    clips: bool
    prior: float  # the weight of half a row

    @staticmethod
    def new(
        loss: Loss,
        schema: Schema,
        has_center: bool,
        has_scale: bool,
        clips: bool,
        prior: float,
        scale: float = 1,
    ) -> "TargetScaler":
        array = np.zeros(schema.targets.n_outputs, codes.OUTPUT_SCALER)
        array["scale"], array["ratio"], array["error_limit"] = scale, 1, np.inf
        return TargetScaler(
            loss, schema.targets.are_exclusive, array, has_center, has_scale, clips, prior
        )

    @cached_property
    def for_core(self) -> tuple[int, float, bool, bool, bool, float]:
        code = self.loss.code_for(self.are_exclusive)
        if self.are_exclusive and len(self.array) == 1:
            code = codes.SOFTMAX  # of a lone class, which is certain: there is nothing to learn
        return code, self.loss.parameter, self.has_center, self.has_scale, self.clips, self.prior

    @cached_property
    def quantiles(self) -> np.ndarray:
        return self.loss.quantiles_for(len(self.array))

    @property
    def center(self) -> np.ndarray:
        return self.array["center"]

    @property
    def scale(self) -> np.ndarray:
        return self.array["scale"]

    def loss_scale(self) -> float:
        """Return the factor from a loss on scaled targets to one in the user's units."""
        if self.loss.name == "tweedie" and self.has_scale:
            return np.exp((2 - self.loss.parameter) * self.center).mean().item()
        return (self.scale**self.loss.degree).mean().item()

    def copy(self) -> "TargetScaler":
        return replace(self, array=self.array.copy())

    def for_serving(self) -> "TargetScaler":
        """Keep only the centres and scales, as the other statistics could give away a target."""
        array = np.zeros_like(self.array)
        array["center"], array["scale"] = self.center, self.scale
        return replace(self, array=array)

    def have_outgrown_scales(self) -> bool:
        return any(
            scaling.needs_new_scale(output["spread"], output["scale"]) for output in self.array
        )

    def with_spreads_as_scales(self) -> "TargetScaler":
        target_scaler = self.copy()
        target_scaler.scale[:] = np.where(
            self.array["spread"] > 0, self.array["spread"], self.scale
        )
        return target_scaler

    def class_counts(self, n_classes: int, weighted: bool = False) -> np.ndarray:
        """Return the number, or the weight, of the rows of each class so far."""
        name = "observed" if weighted else "n_events"
        if n_classes != 2:
            return self.array[name]
        [output] = self.array
        others = output["expected"] if weighted else output["n_rows"] - output["n_events"]
        return np.array([others, output[name]])

    def with_classes(self, schema: Schema, positions: np.ndarray, n_classes: int) -> "TargetScaler":
        """Return a scaler for more classes, among which the old ones have these positions."""
        rows, weights = np.zeros((2, n_classes))
        rows[positions], weights[positions] = (
            self.class_counts(len(positions), w) for w in (False, True)
        )
        target_scaler = TargetScaler.new(
            self.loss, schema, self.has_center, self.has_scale, self.clips, self.prior
        )
        array = target_scaler.array
        array["n_rows"], array["n_events"] = rows.sum(), rows[-len(array) :]
        if self.has_center:
            array["observed"] = weights[-len(array) :]
            array["expected"] = weights[0] if n_classes == 2 else weights.sum() / len(positions)
            if len(positions) > 2:  # which may be net of offsets
                array["expected"] = self.array["expected"].mean()
                array["expected"][positions] = self.array["expected"]
            array["ratio"] = (array["observed"] + self.prior) / (array["expected"] + self.prior)
            array["center"] = np.log(array["ratio"])
        return target_scaler

    def to_dict(self) -> Saved:
        return {
            "has_center": self.has_center,
            "has_unit": self.has_scale,
            "clips": self.clips,
            "prior": self.prior,
            "array": records_to_dict(self.array, _SAVED_KEYS),
        }

    @staticmethod
    def from_dict(saved: Saved, loss: Loss, targets: Targets) -> "TargetScaler":
        array = records_from_dict(
            saved["array"], _SAVED_KEYS, codes.OUTPUT_SCALER, targets.n_outputs, "base rate"
        )
        check_saved(np.isfinite([array["center"], array["scale"]]).all(), "base rate")
        check_saved((array["scale"] > 0).all() and 0 < saved["prior"] < 1, "base rate")
        switches = (saved[key] for key in ("has_center", "has_unit", "clips", "prior"))
        return TargetScaler(loss, targets.are_exclusive, array, *switches)
