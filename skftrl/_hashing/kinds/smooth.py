"""Numbers of which a linear model can learn any curve."""

import math
import re
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from ..._core import hash as core
from ..arrays import Array
from ..columns import read_smooth
from ..stats import Ambiguous, ColumnStats, NewValues, NumberStats, Readable, Sample, prefers
from .amounts import CURRENCY, DECIMAL_MARKS, read_digits, read_duration, split_amount
from .base import Field, Name, Part, View, as_label
from .category import FLAG_CODES
from .curved import Curved
from .numeric import bin_label, parse_float

DURATION = "<duration>"  # as a unit
_WHOLE_VALUE = 0.25
_CROSS_INTERVALS = 24  # so that each hour of the day has its own
_PADDED_SHARE = 0.01
_FEWEST_TELLING = 8  # values such as 1.234, before it is odd that none has other decimals
_FEWEST_UNMARKED = 3  # fewer may be codes, such as 0 and -1
_PADDED = re.compile(rb"0\d+")
_PHONE = re.compile(rb"\+\d[\d ]{8,}")
_PHONE_SIZES = 10, 11  # digits
_DOTTED_THOUSANDS = re.compile(rb"[-+]?[1-9]\d?\d?\.\d{3}")
# Ids such as v123 need no closer look: no currency sign is one letter.
_MAY_BE_AMOUNT = re.compile(rb"(?![A-OQ-Za-z]\d)\D{0,9}(\d|\xef\xbc).{0,70}$")


@dataclass(frozen=True)
class Smooth(Curved):
    kind = parameter = "smooth"

    decimal: str | None = "."  # None if only plain numbers are read
    unit: str = ""
    whole_value: float = 1.0  # in the bucket of a whole number
    cross_intervals: int = 0  # in a unit of the last curve's position; with 0, crosses take bins

    @classmethod
    def gather(cls, stats: ColumnStats, new: NewValues) -> None:
        """Note the units of the values, and the decimal marks with which each can be read."""
        is_plain = ~np.isnan(new.numbers)
        pairs = list(zip(new.texts, new.codes, strict=True))
        is_text = any(isinstance(value, str | bytes) for value in new.sample.values)
        _note_plain(stats.numbers, list(compress(pairs, is_plain.tolist())), is_text)
        for text, code in compress(pairs, (~is_plain).tolist()):
            if _MAY_BE_AMOUNT.match(text):
                _note_other(stats.numbers, text, code)

    @classmethod
    def infer(cls, name: Name, stats: ColumnStats, is_named: bool) -> Field | None:
        numbers = stats.numbers
        if numbers.with_days and stats.most(numbers.with_days | numbers.clocks):
            return cls(name, unit=DURATION)
        units = numbers.by_unit
        unit = min(units, key=lambda unit: (-len(units[unit].with_either), unit), default="")
        readable = units.get(unit, Readable())
        point, comma = readable.with_point, readable.with_comma
        if not stats.most(point | comma):
            is_duration = numbers.clocks and not point
            return cls(name, unit=DURATION if is_duration else "") if is_named else None
        if not is_named and (_are_ids(stats) or _are_flags(stats)):
            return None
        has_point = prefers(point, comma)
        if has_point is None and point == comma:
            has_point = _has_point(numbers, unit)
        if has_point is None:
            raise Ambiguous(
                "holds numbers in which a comma or a point may mark either thousands or decimals, "
                "as 1,234 may be 1234 or 1.234. Have the file's reader parse them (in pandas, with "
                "`thousands` or `decimal`), or name the field in `categorical`."
            )
        return cls(name, decimal="." if has_point else ",", unit=unit)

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

    def _rules(self) -> dict[str, Any]:
        return super()._rules() | {
            "decimal_comma": self.decimal == ",",
            "whole_value": self.whole_value,
            "cross_intervals": self.cross_intervals,
        }

    def read_arrow(self, chunk: Array, block: core.Block, position: int, row: int) -> None:
        read_smooth(chunk, block, position, row, has_comma=self.decimal == ",")

    def parse(self, text: str) -> float | None:
        """Text that the compiled code does not read. None is a misfit."""
        if self.decimal is not None:
            amount = split_amount(text)
            if amount and amount[2] in (self.unit, ""):
                for decimal in dict.fromkeys([self.decimal, "."]):
                    if (number := read_digits(amount[1], decimal)) is not None:
                        return amount[0] * number
            may_be_duration = self.unit == DURATION or "day" in text or "P" in text
            if may_be_duration and (number := read_duration(text)) is not None:
                return number
        return None if self.inferred else parse_float(text)

    def about_misfit(self, value: Any) -> str:
        return (
            f"was inferred to hold numbers, but {reprlib.repr(value)} is no number, so it and "
            "others like it are hashed as categories. Name the field in `categorical` if it holds "
            "ids, or in `smooth` to have such values refused."
        )

    def _level_label(self, code: int) -> str:
        if not self.cross_intervals:
            return bin_label(code)
        curve, ends = self.curves[-1], code - core.INTERVAL_CODE + np.arange(2)
        low, high = np.interp(ends / self.cross_intervals, curve.positions, curve.edges)
        digits = min(17, 1 + math.ceil(math.log10(max(abs(low), abs(high), 1e-300) / (high - low))))
        return f"[{float(f'{low:.{digits}g}'):.15g}, {float(f'{high:.{digits}g}'):.15g})"

    def parts(self, view: View) -> Iterator[Part]:
        """Each distinct value, with all that it adds to the margin."""
        numbers, codes = self.axis(view), view.block.bucket_codes(view.position)
        sortable = np.column_stack([np.where(np.isnan(numbers), np.inf, numbers), codes])
        for row in np.unique(sortable, axis=0, return_index=True)[1]:
            number, code = float(numbers[row]), int(codes[row])
            if math.isnan(number):
                label = self._misfit_label(view, row)
            elif abs(number) >= 2**53:  # perhaps a long id, which the float has rounded
                label = as_label(core.key_of(view.values[row]))
            else:
                label = repr(number).removesuffix(".0")
            # Numbers beyond the range seen are meant to share the bucket of its end.
            is_hashed = code and code == core.code_of(core.key_of(label))
            yield Part(label, view.entries(row), view.bucket(code) if is_hashed else None)

    def axis(self, view: View) -> np.ndarray:
        return view.block.numbers(view.position)


def _note_plain(numbers: NumberStats, pairs: list[tuple[bytes, int]], is_text: bool) -> None:
    """Of the texts that are plain numbers, each with its code."""
    if not pairs:
        return
    whole = [code for text, code in pairs if b"." not in text]
    rare = [pair for pair in pairs if pair[0][-4:-3] == b"." or pair[0][:1] == b"+"]
    dotted = [code for text, code in rare if _DOTTED_THOUSANDS.fullmatch(text)]
    readable = numbers.by_unit.setdefault("", Readable())
    readable.with_point.update(code for _, code in pairs)
    # The point of a number that was parsed already marks its decimals.
    readable.with_comma.update(whole + dotted if is_text else whole)
    numbers.unmarked.update(whole)
    numbers.dotted.update(dotted)
    numbers.ending_in_zero.update(code for text, code in rare if text.endswith(b"0"))
    numbers.phones.update(code for text, code in rare if _PHONE.fullmatch(text))
    for size in _PHONE_SIZES:
        if codes := [code for text, code in pairs if len(text) == size and text.isdigit()]:
            numbers.by_length.setdefault(size, set()).update(codes)


def _note_other(numbers: NumberStats, raw: bytes, code: int) -> None:
    """Of text that is no plain number."""
    text = raw.decode(errors="replace")
    if _PADDED.fullmatch(raw):
        numbers.padded.add(code)
    elif read_duration(text) is not None:
        (numbers.clocks if text[0].isdigit() and "day" not in text else numbers.with_days).add(code)
    elif amount := split_amount(text):
        _, digits, unit = amount
        point, comma = (read_digits(digits, mark) for mark in DECIMAL_MARKS)
        if point is not None:
            numbers.by_unit.setdefault(unit, Readable()).with_point.add(code)
        if comma is not None:
            numbers.by_unit.setdefault(unit, Readable()).with_comma.add(code)
        if point is not None and comma is not None:
            if point == comma:
                numbers.unmarked.add(code)
            else:
                (numbers.with_one_comma if "," in digits else numbers.dotted).add(code)
            if digits.endswith("0"):
                numbers.ending_in_zero.add(code)
        if _PHONE.fullmatch(raw):
            numbers.phones.add(code)
        elif not unit and re.fullmatch(r"\d{3}([ .]\d{3}){2,}", digits):
            numbers.by_length.setdefault(len(digits), set()).add(code)


def _are_ids(stats: ColumnStats) -> bool:
    """Such as 02134, +14155550123, and 612 345 678 or 4155550123 if all are equally long."""
    numbers, shapes = stats.numbers, [stats.numbers.phones]
    if len(stats.counts) >= _FEWEST_TELLING:
        shapes += numbers.by_length.values()
    return stats.share(numbers.padded) > _PADDED_SHARE or any(map(stats.nearly_all, shapes))


def _are_flags(stats: ColumnStats) -> bool:
    """A lone 0 or 1 may yet be either. A smooth field hashes it as a flag would be."""
    flags = stats.counts.keys() & FLAG_CODES.keys()
    others = stats.numbers.by_unit.get("", Readable()).with_point - flags
    is_lone = len(flags) == 1 and flags <= set(FLAG_CODES.values())
    is_one_odd = len(others) == 1 and stats.nearly_all(flags)
    return bool(flags) and not is_lone and (not others or is_one_odd)


def _has_point(numbers: NumberStats, unit: str) -> bool | None:
    """Whether decimals follow a point, where either mark can read every value. None if in doubt."""
    commas, points, unmarked = numbers.with_one_comma, numbers.dotted, numbers.unmarked
    marked = commas | points
    # As decimals, 12,340 would keep its last zero while 345 has dropped all three.
    is_grouped = len(unmarked) >= _FEWEST_UNMARKED and marked & numbers.ending_in_zero
    if is_grouped and len(marked) >= _FEWEST_TELLING and not (commas and points):
        return bool(commas)
    # 1.234 is how programs write a fraction, unless whole numbers or money stand beside it.
    is_odd = unmarked or re.fullmatch(CURRENCY, unit, re.IGNORECASE)
    return None if commas or (is_odd and len(points) >= _FEWEST_TELLING) else True
