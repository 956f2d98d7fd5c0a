"""What smooth and time fields share: curves over their numbers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._core import hash as core
from ..._utils.types import Saved
from ..stats import ENOUGH_VALUES, ColumnStats, Sample
from .base import MISSING, DistinctValues, Field, View, as_label, saved_arguments
from .curve import EARLY_START, N_FIXED_COLUMNS, Curve
from .ramps import Ramps


@dataclass(frozen=True)
class Curved(Field):
    needs_fitting = has_numbers = True

    curves: tuple[Curve, ...] = ()
    constant: float | None = None  # the only number so far, while the field waits for another
    head: int = N_FIXED_COLUMNS
    is_monotone: bool = False
    ramps: Ramps | None = None  # of a monotone field, once it has a curve

    def __post_init__(self) -> None:
        if any(curve.stop > self.head for curve in self.curves):
            raise ValueError(f"The field {self.name!r} is damaged: its knots do not fit its range.")

    def learn(
        self, earlier: Field | None, sample: Sample, stats: ColumnStats, is_final: bool
    ) -> Field:
        """Place the knots.

        An early curve stays beside the full one, so no learned knot ever moves.
        """
        if not (isinstance(earlier, Curved) and earlier.kind == self.kind):
            earlier, stats.sorted_numbers = self, []
        field = replace(self, curves=earlier.curves, ramps=earlier.ramps)
        if not field.curves or field.is_provisional:
            new = replace(self, inferred=True).read(sample.values).numbers(0)
            numbers = np.sort(np.r_[stats.sorted_numbers, new[~np.isnan(new)]])
            is_early = not is_final and len(numbers) < ENOUGH_VALUES
            if not (is_early and field.curves) and (curve := Curve.fit(numbers, is_early)):
                field = field.with_curve(curve, numbers)
            if not field.curves:
                stats.sorted_numbers = numbers[:1].tolist()  # as they are all the same
            else:
                stats.sorted_numbers = numbers.tolist() if is_early else []
        return field

    def with_curve(self, curve: Curve, numbers: np.ndarray) -> "Curved":
        """Add a curve that these numbers have placed. A monotone field moves its ramps to it."""
        if self.is_monotone:
            return replace(self, curves=(curve,), ramps=Ramps.fit(curve, numbers))
        return replace(self, curves=(*self.curves, curve))

    @property
    def is_provisional(self) -> bool:
        return bool(self.curves) and self.curves[-1].start == EARLY_START

    def expecting(self, stats: ColumnStats) -> Field | None:
        if self.curves:
            return None
        # Without any number, every number is unexpected.
        return replace(self, constant=stats.sorted_numbers[0] if stats.sorted_numbers else np.inf)

    def not_expecting(self) -> Field:
        return replace(self, constant=None)

    @property
    def n_fixed_columns(self) -> int:
        return self.head

    def _rules(self) -> dict[str, object]:
        return {"curves": self.curves, "ramps": self.ramps, "constant": self.constant}

    def fixed_column_label(self, column: int) -> str:
        for curve in self.curves:
            if self.ramps is not None and column < len(self.ramps.means):
                ends = np.interp(self.ramps.ends[column : column + 2], curve.positions, curve.edges)
                return "from {} to {}".format(*map(self._number_label, ends.tolist()))
            if column == curve.start:
                return "slope"
            if curve.start < column < curve.stop:
                return f"knot at {self._number_label(curve.number_at(column))}"
        return super().fixed_column_label(column)

    def _number_label(self, number: float) -> str:
        return f"{number:.0f}" if 1e3 <= abs(number) < 1e15 else f"{number:.3g}"

    def distinct_values(self, view: View) -> DistinctValues:
        codes, rows, inverse = np.unique(view.block.codes(view.position), True, True)
        is_unreadable = np.isnan(view.block.numbers(view.position))
        labels = [
            self._unreadable_label(view, row) if is_unreadable[row] else self._code_label(code)
            for code, row in zip(codes.tolist(), rows, strict=True)
        ]
        return DistinctValues(labels, codes.tolist(), list(zip(inverse.tolist())))

    def _code_label(self, code: int) -> str:
        raise NotImplementedError

    @staticmethod
    def _unreadable_label(view: View, row: int) -> str:
        is_missing = not view.block.bucket_codes(view.position)[row]
        return MISSING if is_missing else as_label(core.as_text(view.values[row]))

    @classmethod
    def from_dict(cls, state: Saved) -> Field:
        curves = tuple(Curve(**saved_arguments(curve)) for curve in state["curves"])
        ramps = None if state.get("ramps") is None else Ramps(**saved_arguments(state["ramps"]))
        return cls(**dict[str, Any](saved_arguments(state), curves=curves, ramps=ramps))
