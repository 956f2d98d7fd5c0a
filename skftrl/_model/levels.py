"""Each output's centre and unit: the base rate and `normalize_y`. See ``_core/targets.pxd``."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._core import codes, following
from .._input.reader import Schema
from .._losses import Loss
from .._saving import intact, records_to_plain, saved_records


@dataclass(frozen=True, eq=False)
class Levels:
    """A margin is ``center + unit * the sum of the terms``. The loops keep the array up to date."""

    loss: Loss
    are_exclusive: bool
    array: np.ndarray  # a `codes.LEVEL` for each output
    has_center: bool
    has_unit: bool
    clips: bool
    prior: float  # the weight of half a row

    @staticmethod
    def new(loss: Loss, schema: Schema, unit: float = 1, **switches: Any) -> "Levels":
        array = np.zeros(schema.targets.n_outputs, codes.LEVEL)
        array["unit"], array["ratio"], array["error_limit"] = unit, 1, np.inf
        return Levels(loss, schema.targets.are_exclusive, array, **switches)

    @cached_property
    def rule(self) -> tuple[int, float, bool, bool, bool, float]:
        code = self.loss.code_for(self.are_exclusive)
        if self.are_exclusive and len(self.array) == 1:
            code = codes.SOFTMAX  # of a lone class, which is certain: there is nothing to learn
        return code, self.loss.parameter, self.has_center, self.has_unit, self.clips, self.prior

    @cached_property
    def quantiles(self) -> np.ndarray:
        return self.loss.quantiles_for(len(self.array))

    @property
    def center(self) -> np.ndarray:
        return self.array["center"]

    @property
    def unit(self) -> np.ndarray:
        return self.array["unit"]

    def loss_unit(self) -> float:
        """What turns a loss in the units of learning into the user's, on average over outputs."""
        if self.loss.name == "tweedie" and self.has_unit:
            return np.exp((2 - self.loss.parameter) * self.center).mean().item()
        return (self.unit**self.loss.degree).mean().item()

    def copy(self) -> "Levels":
        return replace(self, array=self.array.copy())

    def for_serving(self) -> "Levels":
        """Only the centres and units. The other statistics could give away a target."""
        array = np.zeros_like(self.array)
        array["center"], array["unit"] = self.center, self.unit
        return replace(self, array=array)

    def have_outgrown_units(self) -> bool:
        return any(following.needs_unit(level["spread"], level["unit"]) for level in self.array)

    def with_spreads_as_units(self) -> "Levels":
        levels = self.copy()
        levels.unit[:] = np.where(self.array["spread"] > 0, self.array["spread"], self.unit)
        return levels

    def class_counts(self, n_classes: int, weighted: bool = False) -> np.ndarray:
        """The rows of each class so far."""
        name = "observed" if weighted else "n_events"
        if n_classes != 2:
            return self.array[name]
        [level] = self.array
        others = level["expected"] if weighted else level["n_rows"] - level["n_events"]
        return np.array([others, level[name]])

    def with_classes(self, schema: Schema, places: np.ndarray, n_classes: int) -> "Levels":
        """For more classes, among which the old ones have these places. The others have no rows."""
        rows, weights = np.zeros((2, n_classes))
        rows[places], weights[places] = (self.class_counts(len(places), w) for w in (False, True))
        switches = {name: getattr(self, name) for name in _SWITCHES}
        levels = Levels.new(self.loss, schema, **switches)
        array = levels.array
        array["n_rows"], array["n_events"] = rows.sum(), rows[-len(array) :]
        if self.has_center:
            array["observed"] = weights[-len(array) :]
            array["expected"] = weights[0] if n_classes == 2 else weights.sum() / len(places)
            if len(places) > 2:  # which may be net of offsets
                array["expected"] = self.array["expected"].mean()
                array["expected"][places] = self.array["expected"]
            array["ratio"] = (array["observed"] + self.prior) / (array["expected"] + self.prior)
            array["center"] = np.log(array["ratio"])
        return levels

    def to_plain(self) -> dict[str, Any]:
        switches = {name: getattr(self, name) for name in _SWITCHES}
        return switches | {"array": records_to_plain(self.array)}

    @staticmethod
    def from_plain(plain: dict[str, Any], loss: Loss, targets: Any) -> "Levels":
        array = saved_records(plain["array"], codes.LEVEL, targets.n_outputs, "base rate")
        intact(np.isfinite([array["center"], array["unit"]]).all(), "base rate")
        intact((array["unit"] > 0).all() and 0 < plain["prior"] < 1, "base rate")
        return Levels(loss, targets.are_exclusive, array, *(plain[name] for name in _SWITCHES))


_SWITCHES = "has_center", "has_unit", "clips", "prior"
