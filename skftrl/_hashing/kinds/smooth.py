"""Numbers of which a linear model can learn any curve."""

import math
import re
import reprlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from ..._core import hash as core
from ..arrays import Array
from ..columns import read_smooth
from ..evidence import Ambiguous, Evidence, Novelties, Sample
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
    def gather(cls, evidence: Evidence, new: Novelties) -> None:
        """Each value gets a trait for each decimal mark that can read it, with its unit."""
        is_plain = ~np.isnan(new.numbers)
        pairs = list(zip(new.texts, new.codes, strict=True))
        traits = defaultdict(list, _plain_traits(list(compress(pairs, is_plain.tolist()))))
        for text, code in compress(pairs, (~is_plain).tolist()):
            if _MAY_BE_AMOUNT.match(text):
                for trait in _traits(text):
                    traits[trait].append(code)
        if not any(isinstance(value, str | bytes) for value in new.sample.values):
            traits[","] = traits["no mark"]  # the point of a parsed number marks its decimals
        for trait, codes in traits.items():
            evidence.mark(trait, codes)

    @classmethod
    def infer(cls, name: Name, evidence: Evidence, is_named: bool) -> Field | None:
        if evidence.having("days") and evidence.most(evidence.having("days", "clock")):
            return cls(name, unit=DURATION)
        unit = (evidence.named("unit ") or [""])[0]
        point, comma = (evidence.having(mark + unit) for mark in DECIMAL_MARKS)
        if not evidence.most(point | comma):
            is_duration = evidence.having("clock") and not point
            return cls(name, unit=DURATION if is_duration else "") if is_named else None
        if not is_named and (_are_ids(evidence) or _are_flags(evidence)):
            return None
        has_point = evidence.prefers(point, comma)
        if has_point is None and point == comma:
            has_point = _has_point(evidence, unit)
        if has_point is None:
            raise Ambiguous(
                "holds numbers in which a comma or a point may mark either thousands or decimals, "
                "as 1,234 may be 1234 or 1.234. Have the file's reader parse them (in pandas, with "
                "`thousands` or `decimal`), or name the field in `categorical`."
            )
        return cls(name, decimal="." if has_point else ",", unit=unit)

    def learn(
        self, earlier: Field | None, sample: Sample, evidence: Evidence, is_final: bool
    ) -> Field:
        field = super().learn(earlier, sample, evidence, is_final)
        assert isinstance(field, Smooth)
        if not field.curves:
            return field
        intervals = 0 if field.is_provisional else _CROSS_INTERVALS
        # A field that has waited for a curve keeps the worth of the buckets that it has taught.
        has_waited = evidence.first_row is None and not is_final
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


def _plain_traits(pairs: list[tuple[bytes, int]]) -> dict[str, list[int]]:
    """The codes that have each trait, of the texts that are plain numbers."""
    whole = [code for text, code in pairs if b"." not in text]
    rare = [pair for pair in pairs if pair[0][-4:-3] == b"." or pair[0][:1] == b"+"]
    dotted = [code for text, code in rare if _DOTTED_THOUSANDS.fullmatch(text)]
    zeros = [code for text, code in rare if text.endswith(b"0")]
    phones = [code for text, code in rare if _PHONE.fullmatch(text)]
    traits = {",": whole + dotted, "no mark": whole, "1.234": dotted, "0": zeros, "phone": phones}
    for size in _PHONE_SIZES:
        traits[f"size {size}"] = [
            code for text, code in pairs if len(text) == size and text.isdigit()
        ]
    return traits | {trait: [code for _, code in pairs] for trait in ("unit ", ".")}


def _traits(raw: bytes) -> Iterator[str]:
    """Of text that is no plain number."""
    text = raw.decode(errors="replace")
    if _PADDED.fullmatch(raw):
        yield "padded"
    elif read_duration(text) is not None:
        yield "clock" if text[0].isdigit() and "day" not in text else "days"
    elif amount := split_amount(text):
        _, digits, unit = amount
        point, comma = numbers = [read_digits(digits, mark) for mark in DECIMAL_MARKS]
        yield from (mark + unit for mark, n in zip(".,", numbers, strict=True) if n is not None)
        if point is not None or comma is not None:
            yield f"unit {unit}"
        if point is not None and comma is not None:
            yield "no mark" if point == comma else "1,234" if "," in digits else "1.234"
            yield from ["0"] if digits.endswith("0") else []
        if _PHONE.fullmatch(raw):
            yield "phone"
        elif not unit and re.fullmatch(r"\d{3}([ .]\d{3}){2,}", digits):
            yield f"size {len(digits)}"


def _are_ids(evidence: Evidence) -> bool:
    """Such as 02134, +14155550123, and 612 345 678 or 4155550123 if all are equally long."""
    sizes = evidence.named("size ") if len(evidence.counts) >= _FEWEST_TELLING else []
    shapes = ["phone", *(f"size {size}" for size in sizes)]
    return evidence.share(evidence.having("padded")) > _PADDED_SHARE or any(
        evidence.nearly_all(evidence.having(shape)) for shape in shapes
    )


def _are_flags(evidence: Evidence) -> bool:
    """A lone 0 or 1 may yet be either. A smooth field hashes it as a flag would be."""
    flags = evidence.counts.keys() & FLAG_CODES.keys()
    others = evidence.having(".") - flags
    is_lone = len(flags) == 1 and flags <= set(FLAG_CODES.values())
    is_one_odd = len(others) == 1 and evidence.nearly_all(flags)
    return bool(flags) and not is_lone and (not others or is_one_odd)


def _has_point(evidence: Evidence, unit: str) -> bool | None:
    """Whether decimals follow a point, where either mark can read every value. None if in doubt."""
    commas, points, unmarked = map(evidence.having, ("1,234", "1.234", "no mark"))
    marked = commas | points
    # As decimals, 12,340 would keep its last zero while 345 has dropped all three.
    is_grouped = len(unmarked) >= _FEWEST_UNMARKED and marked & evidence.having("0")
    if is_grouped and len(marked) >= _FEWEST_TELLING and not (commas and points):
        return bool(commas)
    # 1.234 is how programs write a fraction, unless whole numbers or money stand beside it.
    is_odd = unmarked or re.fullmatch(CURRENCY, unit, re.IGNORECASE)
    return None if commas or (is_odd and len(points) >= _FEWEST_TELLING) else True
