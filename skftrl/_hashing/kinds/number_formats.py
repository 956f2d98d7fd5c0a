"""Whether a column holds numbers, and how it writes them."""

import re
from itertools import compress
from typing import NamedTuple

import numpy as np

from ..._core import hash as core
from ..stats import (
    Ambiguous,
    ColumnStats,
    MultiplierStats,
    NewValues,
    NumberStats,
    Readable,
    prefers,
)
from .amounts import MULTIPLIERS, Amount, is_currency, read_duration, split_amount
from .category import FLAG_CODES

DURATION = "<duration>"  # as a unit
_FEWEST_TELLING = 8  # values such as 1.234, before it is odd that none has other decimals
_FEWEST_UNMARKED = 3  # fewer may be codes, such as 0 and -1
_PADDED_SHARE = 0.01
_UNIT_SHARE = 0.1  # of the distinct values, before a word that the others lack is their unit
_PADDED = re.compile(rb"0\d+([A-Za-z]+|[*#]+)?")
_MASK = re.compile(r"[x*#?_]{2,}")  # hides the last digits of a code, as in 860xx
_PHONE = re.compile(rb"\+\d[\d ]{8,}")
_PHONE_SIZES = 10, 11  # digits
_GROUPED_PHONE = re.compile(r"\d{3}([ .]\d{3}){2,}")
_DOTTED_THOUSANDS = re.compile(rb"[-+]?[1-9]\d?\d?\.\d{3}")
# Ids such as v123 need no closer look: no currency sign is one letter.
_MAY_BE_AMOUNT = re.compile(rb"(?![A-OQ-Za-z]\d)\D{0,9}(\d|\xef\xbc).{0,70}$")


class NumberFormat(NamedTuple):
    decimal: str = "."
    unit: str = ""
    multipliers: str = ""


def gather(stats: ColumnStats, new: NewValues) -> None:
    """Note the units of the values, and the decimal marks with which each can be read."""
    numbers, is_plain = stats.numbers, ~np.isnan(new.numbers)
    pairs = list(zip(new.texts, new.codes, strict=True))
    is_text = any(isinstance(value, str | bytes) for value in new.sample.values)
    _note_plain(numbers, list(compress(pairs, is_plain.tolist())), is_text)
    fractions = new.numbers[new.numbers % 1 > 0]
    numbers.n_fractions += len(fractions)
    numbers.n_below_one += int(np.count_nonzero(abs(fractions) < 1))
    units = {numbers.unit}
    for text, code in compress(pairs, (~is_plain).tolist()):
        if _MAY_BE_AMOUNT.match(text):
            units.add(_note_other(numbers, text, code))
    numbers.unit = _column_unit(stats, units)


def infer(stats: ColumnStats, is_named: bool) -> NumberFormat | None:
    """Return the format of the numbers, or None if the values are none.

    It may raise `Ambiguous`.
    """
    numbers = stats.numbers
    if numbers.with_days and stats.most(numbers.with_days | numbers.clocks):
        return NumberFormat(unit=DURATION)
    found, readable = _best_reading(stats)
    point, comma = readable.with_point, readable.with_comma
    if not stats.most(point | comma):
        is_duration = numbers.clocks and not point
        return NumberFormat(unit=DURATION if is_duration else "") if is_named else None
    if not is_named and (_are_ids(stats) or _are_flags(stats)):
        return None
    has_point = prefers(point, comma)
    if has_point is None and point == comma:
        has_point = _has_point(numbers, found.unit)
    if has_point is None:
        raise Ambiguous(
            "holds numbers in which a comma or a point may mark either thousands or decimals, "
            "as 1,234 may be 1234 or 1.234. Have the file's reader parse them (in pandas, with "
            "`thousands` or `decimal`), or name the field in `categorical`."
        )
    return found._replace(decimal="." if has_point else ",")


def has_marks(stats: ColumnStats) -> bool:
    """Whether any of the numbers has a point or a comma."""
    return not _best_reading(stats)[1].with_either <= stats.numbers.unmarked


def awaits_marks(stats: ColumnStats) -> bool:
    """Whether a few values such as 1.234 stand among whole numbers, too few to tell their point."""
    numbers, readable = stats.numbers, _best_reading(stats)[1]
    is_undecided = readable.with_point == readable.with_comma and bool(numbers.unmarked)
    return is_undecided and 0 < len(numbers.dotted) < _FEWEST_TELLING


def _best_reading(stats: ColumnStats) -> tuple[NumberFormat, Readable]:
    """The unit and the multipliers with which the most values can be read, and those values."""
    numbers = stats.numbers
    readings = []
    for family, seen in numbers.multipliers.items():
        currencies = seen.currencies - {""}
        may_be_codes = seen.has_odd_letter and not seen.has_amount
        if (seen.is_sure or len(seen.factors) > 1) and len(currencies) <= 1 and not may_be_codes:
            unit = numbers.unit if is_currency(numbers.unit) else ""
            unit = currencies.pop() if currencies else unit
            found = NumberFormat(unit=unit, multipliers=family)
            readable = seen.readable | _with_unit(numbers, unit)
            # A bare number among sizes in bytes may be in any of their units.
            readings.append((found, readable if family == "bytes" else readable | numbers.bare))
    readings.append((NumberFormat(unit=numbers.unit), _read_with(stats, numbers.unit)))
    return max(readings, key=lambda reading: len(reading[1].with_either))


def _code_of(unit: str) -> int:
    return core.code_of(unit.encode())


def _with_unit(numbers: NumberStats, unit: str) -> Readable:
    return numbers.by_unit.get(_code_of(unit), Readable())


def _read_with(stats: ColumnStats, unit: str) -> Readable:
    """The values that have the unit, and the bare ones if they evidently leave it out."""
    if not unit:
        return stats.numbers.bare
    readable = _with_unit(stats.numbers, unit)
    if unit == "%" and stats.numbers.n_below_one > len(stats.numbers.bare.with_point) / 2:
        return readable  # 0.61 beside 68% is not 0.61%
    is_letter = len(unit) == 1 and unit.isalpha()  # 12 and 12a are two houses
    is_common = len(readable.with_either) >= max(3, _UNIT_SHARE * stats.n_distinct)
    if unit == "%" or is_currency(unit) or (is_common and not is_letter):
        return readable | stats.numbers.bare
    return readable


def _column_unit(stats: ColumnStats, units: set[str]) -> str:
    """The commonest of the units, if it is a currency or most values are numbers with it."""
    if not (units := units - {""}):
        return ""
    unit = min(units, key=lambda unit: (-len(_with_unit(stats.numbers, unit).with_either), unit))
    if is_currency(unit):
        return unit
    return unit if stats.most(_read_with(stats, unit).with_either) and not _are_ids(stats) else ""


def _note_plain(numbers: NumberStats, pairs: list[tuple[bytes, int]], is_text: bool) -> None:
    """Record which decimal marks can read each plain number. `pairs` are texts and their codes."""
    if not pairs:
        return
    whole = [code for text, code in pairs if b"." not in text]
    rare = [pair for pair in pairs if pair[0][-4:-3] == b"." or pair[0][:1] == b"+"]
    dotted = [code for text, code in rare if _DOTTED_THOUSANDS.fullmatch(text)]
    numbers.bare.with_point.update(code for _, code in pairs)
    # The point of a number that was parsed already marks its decimals.
    numbers.bare.with_comma.update(whole + dotted if is_text else whole)
    numbers.unmarked.update(whole)
    numbers.dotted.update(dotted)
    numbers.ending_in_zero.update(code for text, code in rare if text.endswith(b"0"))
    numbers.phones.update(code for text, code in rare if _PHONE.fullmatch(text))
    for size in _PHONE_SIZES:
        if codes := [code for text, code in pairs if len(text) == size and text.isdigit()]:
            numbers.by_length.setdefault(size, set()).update(codes)


def _note_other(numbers: NumberStats, raw: bytes, code: int) -> str:
    """Record a text that is no plain number. Return its unit, if it is a number with one."""
    text = raw.decode(errors="replace")
    if _PADDED.fullmatch(raw):
        numbers.padded.add(code)
    elif read_duration(text) is not None:
        is_clock = text[0].isdigit() and "day" not in text
        (numbers.clocks if is_clock else numbers.with_days).add(code)
    elif (amount := split_amount(text)) and not _MASK.fullmatch(amount.unit):
        if _PHONE.fullmatch(raw):
            numbers.phones.add(code)
        elif not amount.unit and _GROUPED_PHONE.fullmatch(amount.digits):
            numbers.by_length.setdefault(len(amount.digits), set()).add(code)
        return _note_amount(numbers, amount, code)
    return ""


def _note_amount(numbers: NumberStats, amount: Amount, code: int) -> str:
    point, comma, unit = amount.number("."), amount.number(","), amount.unit
    if point is None and comma is None:
        return ""
    readings = [numbers.by_unit.setdefault(_code_of(unit), Readable()) if unit else numbers.bare]
    for family in MULTIPLIERS if amount.after else ():
        if multiplier := amount.multiplier(family):
            seen = numbers.multipliers.setdefault(family, MultiplierStats())
            seen.factors.add(multiplier.factor)
            seen.currencies.add(multiplier.currency)
            seen.is_sure |= multiplier.is_sure
            seen.has_amount |= multiplier.is_amount
            seen.has_odd_letter |= multiplier.is_odd_letter
            readings.append(seen.readable)
    for readable in readings:
        if point is not None:
            readable.with_point.add(code)
        if comma is not None:
            readable.with_comma.add(code)
    if point is not None and comma is not None:
        if point == comma:
            numbers.unmarked.add(code)
        else:
            (numbers.with_one_comma if "," in amount.digits else numbers.dotted).add(code)
        if amount.digits.endswith("0"):
            numbers.ending_in_zero.add(code)
    return unit


def _are_ids(stats: ColumnStats) -> bool:
    """Whether the values are like 02134 or +14155550123, or are equally long, as 4155550123 is."""
    numbers, shapes = stats.numbers, [stats.numbers.phones]
    if len(stats.counts) >= _FEWEST_TELLING:
        shapes += numbers.by_length.values()
    return stats.share(numbers.padded) > _PADDED_SHARE or any(map(stats.nearly_all, shapes))


def _are_flags(stats: ColumnStats) -> bool:
    """Whether the values are true and false, or 0 and 1.

    Only 0, or only 1, may still be a count.
    """
    flags = stats.counts.keys() & FLAG_CODES.keys()
    others = stats.numbers.bare.with_point - flags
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
    is_odd = unmarked or is_currency(unit)
    return None if commas or (is_odd and len(points) >= _FEWEST_TELLING) else True
