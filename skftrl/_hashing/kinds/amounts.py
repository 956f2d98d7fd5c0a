"""Numbers as people write them: with separators, a unit or a multiplier, or as a duration."""

import re
from fractions import Fraction
from typing import NamedTuple

CURRENCY = (
    r"[A-Z]{0,2}[$€£¥₹₩₽₺₪₫฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN|Rs\.?|kr\.?"
)
_AMOUNT = re.compile(
    rf"""(?P<bracket>\()? (?P<sign>[-+])? \s? (?P<before>{CURRENCY})? \s? (?P<late_sign>[-+])?
        (?P<digits>\d(?:[\d.,'\ ]{{0,40}}\d)?) (?P<space>\s)?
        (?P<after>[^\d\s.,()+-][^\d\s()]{{0,11}})?
        (?(bracket)\)|(?P<last_sign>-)?)""",
    re.VERBOSE | re.ASCII,
)
_PLAIN_SIGNS = str.maketrans("\N{MINUS SIGN}\u2019\xa0\u202f\u2009", "-'   ")
_PLAIN_SIGNS |= {0xFEE0 + point: point for point in range(0x21, 0x7F)}  # of full width
# By the decimal mark. The second grouping of the first is India's.
_DIGITS = {
    ".": re.compile(r"(0|[1-9]\d*|[1-9]\d?\d?([,' ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d+)?"),
    ",": re.compile(r"(0|[1-9]\d*|[1-9]\d?\d?([.' ]\d{3})+)(,\d+)?"),
}
_TO_PYTHON = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}
DECIMAL_MARKS = tuple(_DIGITS)

# By family. A single letter counts in the case that it has here, and a word in any.
MULTIPLIERS = {
    "letters": {
        **dict.fromkeys(["k", "K", "thousand"], 10**3),
        **dict.fromkeys(["m", "M", "mn", "million"], 10**6),
        **dict.fromkeys(["b", "B", "G", "bn", "billion"], 10**9),
        **dict.fromkeys(["T", "tn", "trillion"], 10**12),
    },
    "bytes": {
        **dict.fromkeys(["B", "byte", "bytes"], 1),
        **{f"{letter}b": 1000**power for power, letter in enumerate("kmgt", 1)},
        **{f"{letter}ib": 1024**power for power, letter in enumerate("kmgt", 1)},
    },
}
_ODD_LETTERS = set("mbBGT")
_SUFFIX = re.compile(r"(?P<multiplier>[A-Za-z]+?)(?P<currency>[$€£¥]|EUR|USD)?")

_SECONDS = r"(?P<seconds>\d+(?:\.\d+)?)"
_DURATIONS = (
    # As pandas and Python write them, and as ISO 8601 does.
    re.compile(
        r"(?=.)(?:(?P<days>-?\d+) days?(?:,? \+?|$))?"
        rf"(?:(?P<hours>\d\d?):(?P<minutes>\d\d):{_SECONDS})?"
    ),
    re.compile(
        r"(?P<minus>-)?P(?=.*[DHMS])(?=\d+DT|T|\d+D$)(?:(?P<days>\d+)D)?"
        rf"(?:T(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:{_SECONDS}S)?)?"
    ),
)
_SECONDS_IN = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
_LONGEST = 80  # characters


class Multiplier(NamedTuple):
    factor: int
    currency: str
    is_sure: bool  # whether it is evidently no unit
    is_amount: bool  # whether it is evidently no code
    is_odd_letter: bool  # one that is commoner in codes and units than in amounts


class Amount(NamedTuple):
    sign: int
    digits: str  # with their separators
    before: str  # a currency
    after: str
    is_spaced: bool  # whether a space follows the digits

    @property
    def unit(self) -> str:
        return _unit_of(self.before + self.after)

    def multiplier(self, family: str) -> Multiplier | None:
        if not (suffix := _SUFFIX.fullmatch(self.after)):
            return None
        word, currency = suffix["multiplier"], _unit_of(self.before + (suffix["currency"] or ""))
        if not (factor := MULTIPLIERS[family].get(word if len(word) == 1 else word.lower())):
            return None
        is_amount = bool(currency) or len(word) > 1
        # 300 K may be kelvins, 5m metres, and 12B a seat.
        is_sure = family == "letters" and (is_amount or (word in "kKM" and not self.is_spaced))
        is_amount = is_amount or not self.digits.isdigit()
        return Multiplier(factor, currency, is_sure, is_amount, word in _ODD_LETTERS)

    def number(self, decimal: str, factor: int = 1) -> float | None:
        """None if it cannot be read with this decimal mark."""
        if not _DIGITS[decimal].fullmatch(self.digits):
            return None
        plain = self.digits.translate(_TO_PYTHON[decimal])
        return self.sign * float(plain if factor == 1 else Fraction(plain) * factor)


def split_amount(text: str) -> Amount | None:
    match = len(text) <= _LONGEST and _AMOUNT.fullmatch(text.translate(_PLAIN_SIGNS).strip())
    if not match:
        return None
    bracket, sign, before, late_sign, digits, space, after, last_sign = match.groups("")
    is_negative = bracket or "-" in sign + late_sign + last_sign
    return Amount(-1 if is_negative else 1, digits, before, after, bool(space))


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(CURRENCY, unit, re.IGNORECASE))


def _unit_of(text: str) -> str:
    unit = text.casefold()
    return unit.removesuffix("s") if len(unit) > 2 else unit


def read_duration(text: str) -> float | None:
    """In seconds, to the microsecond."""
    for pattern in _DURATIONS:
        if match := len(text) <= _LONGEST and pattern.fullmatch(text.strip()):
            parts = match.groupdict()
            whole, _, fraction = (parts["seconds"] or "0").partition(".")
            parts["seconds"] = whole
            seconds = sum(int(parts[name] or 0) * n for name, n in _SECONDS_IN.items())
            micro = seconds * 10**6 + int(fraction[:6].ljust(6, "0"))
            return (-micro if parts.get("minus") else micro) / 1e6
    return None
