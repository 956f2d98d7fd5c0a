"""Numbers as people write them: with separators, with a unit, or as a duration."""

import re

CURRENCY = (
    r"[A-Z]{0,2}[$€£¥₹₩₽₺₪₫฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN|Rs\.?|kr\.?"
)
_AMOUNT = re.compile(
    rf"""(?P<bracket>\()? (?P<sign>[-+])? \s? (?P<before>{CURRENCY})? \s? (?P<late_sign>[-+])?
        (?P<digits>\d(?:[\d.,'\ ]{{0,40}}\d)?) \s? (?P<after>[^\d\s.,()+-][^\d\s()]{{0,11}})?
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


def split_amount(text: str) -> tuple[int, str, str] | None:
    """The sign, the digits with their separators, and the unit."""
    match = len(text) <= _LONGEST and _AMOUNT.fullmatch(text.translate(_PLAIN_SIGNS).strip())
    if not match:
        return None
    bracket, sign, before, late_sign, digits, after, last_sign = match.groups("")
    unit = (before + after).casefold()
    is_negative = bracket or "-" in sign + late_sign + last_sign
    return -1 if is_negative else 1, digits, unit.removesuffix("s") if len(unit) > 2 else unit


def read_digits(digits: str, decimal: str) -> float | None:
    fits = _DIGITS[decimal].fullmatch(digits)
    return float(digits.translate(_TO_PYTHON[decimal])) if fits else None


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
