"""Numbers of which a linear model can learn any curve."""

import math
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._core import hash as core
from ..arrays import Array
from ..columns import read_smooth
from ..stats import ColumnStats, NewValues, Sample
from . import number_formats
from .amounts import read_duration, split_amount
from .base import Field, Name, Part, View, as_label
from .curve import Curve
from .curved import Curved
from .number_formats import DURATION
from .numeric import bin_label, parse_float

_WHOLE_VALUE = 0.25
_CROSS_INTERVALS = 24  # so that each hour of the day has its own


@dataclass(frozen=True)
class Smooth(Curved):
    kind = parameter = "smooth"

    decimal: str | None = "."  # None if only plain numbers are read
    unit: str = ""
    multipliers: str = ""  # the family of those that are read, such as the k of 640k
    whole_value: float = 1.0  # in the bucket of a whole number
    cross_intervals: int = 0  # in a unit of the last curve's position; with 0, crosses take bins

    @classmethod
    def gather(cls, stats: ColumnStats, new: NewValues) -> None:
        number_formats.gather(stats, new)

    @classmethod
    def infer(cls, name: Name, stats: ColumnStats, is_named: bool) -> Field | None:
        found = number_formats.infer(stats, is_named)
        return found and cls(name, **found._asdict())

    def learn(
        self, earlier: Field | None, sample: Sample, stats: ColumnStats, is_final: bool
    ) -> Field:
        field = super().learn(earlier, sample, stats, is_final)
        assert isinstance(field, Smooth)
        if not field.curves:
            return field
        intervals = 0 if field.is_provisional else _CROSS_INTERVALS
        # A field that has waited for a curve keeps the worth of the buckets that it has taught.
        has_waited = stats.was_settled and not is_final
        return replace(
            field, whole_value=1.0 if has_waited else _WHOLE_VALUE, cross_intervals=intervals
        )

    def in_format_of(self, found: Field, stats: ColumnStats) -> Field | None:
        assert isinstance(found, Smooth)
        if self.unit and found.unit not in ("", self.unit):
            return None
        return replace(
            self,
            decimal=found.decimal if number_formats.has_marks(stats) else self.decimal,
            unit=found.unit or self.unit,
            multipliers=found.multipliers or self.multipliers,
        )

    def with_knots_among(self, numbers: list[float]) -> Curved:
        """Place new knots among these numbers. A quarter stay, in case the old numbers return."""
        old = self.curves[-1]
        earlier = np.interp(np.linspace(0, 1, len(numbers) // 3), old.positions, old.edges)
        both = np.sort(np.r_[earlier, numbers])
        curve = Curve.fit(both, is_early=False)
        own = Curve.fit(np.sort(numbers), is_early=False)
        if curve is None or own is None:
            return self
        curve = replace(curve, center=own.center, scale=own.scale)
        without_curves = replace(self, curves=(), ramps=None, whole_value=_WHOLE_VALUE)
        return without_curves.with_curve(curve, both)

    def format(self) -> dict[str, Any]:
        if self.unit == DURATION:
            return {"is_duration": True}
        examples = {"": "", "letters": "k and M", "bytes": "kB and MB"}[self.multipliers]
        return {"decimal": self.decimal or ".", "unit": self.unit, "multipliers": examples}

    def _rules(self) -> dict[str, object]:
        return super()._rules() | {
            "decimal_comma": self.decimal == ",",
            "whole_value": self.whole_value,
            "cross_intervals": self.cross_intervals,
        }

    def read_arrow(self, chunk: Array, block: core.Block, position: int, row: int) -> None:
        read_smooth(chunk, block, position, row, has_comma=self.decimal == ",")

    def parse(self, text: str) -> float | None:
        """Parse text that the compiled code cannot. Return None if it is unreadable."""
        if self.decimal is not None:
            if (number := self._read_amount(text, self.decimal)) is not None:
                return number
            may_be_duration = self.unit == DURATION or "day" in text or "P" in text
            if may_be_duration and (number := read_duration(text)) is not None:
                return number
        return None if self.inferred else parse_float(text)

    def _read_amount(self, text: str, decimal: str) -> float | None:
        if not (amount := split_amount(text)):
            return None
        factor, unit = 1, amount.unit
        if self.multipliers and (multiplier := amount.multiplier(self.multipliers)):
            factor, unit = multiplier.factor, multiplier.currency
        if unit not in (self.unit, ""):
            return None
        number = amount.number(decimal, factor)
        return amount.number(".", factor) if number is None else number

    def about_unreadable(self, value: object) -> str:
        return (
            f"was inferred to hold numbers, but {reprlib.repr(value)} is no number, so it and "
            "others like it are hashed as categories. Name the field in `categorical` if it holds "
            "ids, or in `smooth` to have such values refused."
        )

    def _code_label(self, code: int) -> str:
        if not self.cross_intervals:
            return bin_label(code)
        curve, ends = self.curves[-1], code - core.INTERVAL_CODE + np.arange(2)
        low, high = np.interp(ends / self.cross_intervals, curve.positions, curve.edges)
        if low == high:  # the last position, which all numbers beyond the tail share
            return f"[{low:.15g}, inf)"
        digits = min(17, 1 + math.ceil(math.log10(max(abs(low), abs(high), 1e-300) / (high - low))))
        return f"[{float(f'{low:.{digits}g}'):.15g}, {float(f'{high:.{digits}g}'):.15g})"

    def parts(self, view: View) -> Iterator[Part]:
        """Each distinct value, with all that it adds to the margin."""
        numbers, codes = self.axis(view), view.block.bucket_codes(view.position)
        sortable = np.column_stack([np.where(np.isnan(numbers), np.inf, numbers), codes])
        for row in np.unique(sortable, axis=0, return_index=True)[1]:
            number, code = float(numbers[row]), int(codes[row])
            if math.isnan(number):
                label = self._unreadable_label(view, row)
            elif abs(number) >= 2**53:  # perhaps a long id, which the float has rounded
                label = as_label(core.key_of(view.values[row]))
            else:
                label = repr(number).removesuffix(".0")
            # Numbers beyond the range seen are meant to share the bucket of its end.
            is_hashed = code and code == core.code_of(core.key_of(label, self.times_as_text))
            is_hashed = is_hashed and (math.isnan(number) or not self.is_monotone)
            yield Part(label, view.entries(row), view.bucket(code) if is_hashed else None)

    def axis(self, view: View) -> np.ndarray:
        return view.block.numbers(view.position)
