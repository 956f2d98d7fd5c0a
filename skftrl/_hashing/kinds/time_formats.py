"""Whether a column holds times, and how it writes them."""

import datetime as dt
import re
from itertools import compress
from typing import NamedTuple

import numpy as np

from ..._core import hash as core
from ..stats import Ambiguous, Codes, ColumnStats, NewValues, TimeStats, prefers
from ..zones import zone_name
from .base import Name

# The formats, as those of `strptime`. A weekday may come before each, and a time of day and a
# zone after it. The empty one is the common form of ISO 8601, which is the fastest.
ISO = ""
UNAMBIGUOUS: tuple[str, ...] = (
    *(ISO, "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y%m%d%H%M%S", "%Y-%m", "%Y年%m月%d日"),
    *("%d %b %Y", "%d. %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%d%b%Y", "%d %b %y", "%d-%b-%y"),
    *("%b %d %Y", "%b %d %X %Y", "%b %d %X %z %Y", "%b %Y", "%X"),
    *("%G-W%V-%u", "%GW%V%u", "%Y-%j", "%Y%j"),
)
DAY_FIRST = tuple(f"%d{mark}%m{mark}%{year}" for year in "Yy" for mark in "/.-")
MONTH_FIRST = tuple(f"%m{mark}%d{mark}%{year}" for year in "Yy" for mark in "/.-")
# Versions and ids resemble some of them, and so more is asked before these are inferred.
_PADDED = re.compile(rb"(\d\d){1,2}[-.]\d\d[-.]\d\d(\D|$)")
_NEED_PADDING = ("%Y.%m.%d", "%d.%m.%y", "%m.%d.%y", "%d-%m-%y", "%m-%d-%y")
_NEED_RECENT_YEAR = ("%Y%m%d", "%Y%m%d%H%M%S", "%Y-%m")
_NEED_CLOCK = ("%Y-%j", "%Y%j")
_ALL_DIGITS = _NEED_RECENT_YEAR[:2]
_RECENT_SECONDS = -2.21e9, 4.11e9  # 1900 to 2100

# Counts of seconds since 1970: from the year 2000 on, and starting below the telephone numbers.
_EPOCH_SECONDS, _LATEST_START = (9.46e8, 2.2e9), 2e9
_TICKS_A_SECOND = (1, 1000)

_MAY_BE_TIME = re.compile(rb"\d[-/.:TW\xe5]|\d \d*[A-Za-z]|\d{8}|\d[A-Za-z]{3}\d|[\w,] \d{4}")

USUAL_FIRST_YEAR = 1969  # of the hundred that two digits stand for, as in `strptime`
_LIKELIEST_FIRST_YEAR = 1960
_FAR_YEAR = 2030  # years around it that run on beyond the likeliest hundred are rather births
_SPARE_YEARS = 10  # beyond a column's own


class TimeFormat(NamedTuple):
    formats: tuple[str, ...] = UNAMBIGUOUS
    ticks_a_second: int = 0
    keeps_ids: bool = False
    zone: str | None = None
    first_year: int = USUAL_FIRST_YEAR


def gather(times: TimeStats, new: NewValues) -> None:
    """Note the formats in which each value can be read, and the zones."""
    codes, numbers = np.array(new.codes, np.int64), new.numbers
    for ticks in _TICKS_A_SECOND:
        if (fits := _within(numbers / ticks, _EPOCH_SECONDS)).any():
            times.by_ticks_a_second.setdefault(ticks, set()).update(codes[fits].tolist())
            times.whole_minutes.update(codes[fits & (numbers % (60 * ticks) == 0)].tolist())
            times.has_early_count |= bool(numbers[fits].min() < _LATEST_START * ticks)
    offsets = _try_formats(times, new, numbers > 1e7, _ALL_DIGITS)
    offsets |= _try_formats(times, new, np.isnan(numbers), UNAMBIGUOUS + DAY_FIRST + MONTH_FIRST)
    if new.sample.zone is not None:
        times.zones.add(new.sample.zone)
    elif offsets:
        moments = (value for value in new.sample.values if isinstance(value, dt.datetime))
        # By identity, as the zones of dateutil cannot be hashed.
        zones = {id(at.tzinfo): at.tzinfo for at in moments if at.tzinfo is not None}
        names = set(map(zone_name, zones.values()))
        times.zones.update(names or {"" if offset else "UTC" for offset in offsets})


def years_of(seconds: np.ndarray) -> np.ndarray:
    return seconds.astype("M8[s]").astype("M8[Y]").astype(np.int64) + 1970


def note_two_digit_years(times: TimeStats, seconds: np.ndarray) -> None:
    times.two_digit_years.update((years_of(seconds[~np.isnan(seconds)]) % 100).tolist())


def infer(name: Name, stats: ColumnStats, is_named: bool) -> TimeFormat | None:
    """Return the format of the times, or None if the values are none. It may raise `Ambiguous`."""
    times = stats.times
    for ticks, codes in times.by_ticks_a_second.items():
        if stats.nearly_all(codes) and times.has_early_count:
            repeat = len(stats.counts) < 0.9 * stats.n_values
            keeps_ids = repeat and not stats.nearly_all(times.whole_minutes)
            return TimeFormat(ticks_a_second=ticks, keeps_ids=keeps_ids, zone="UTC")
    if not (times.by_format or is_named):
        return None
    sure, day, month = (_read_by(times, of) for of in (UNAMBIGUOUS, DAY_FIRST, MONTH_FIRST))
    seen = sorted(times.by_format, key=lambda format: (-len(times.by_format[format]), format))
    fits = stats.nearly_all if {*seen[:1]} <= {*_NEED_RECENT_YEAR} else stats.most
    if not is_named and (not fits(sure | day | month) or stats.numbers.with_days):
        return None
    formats = UNAMBIGUOUS
    if (is_day_first := prefers(day, month)) is not None:
        formats += DAY_FIRST if is_day_first else MONTH_FIRST
    elif day and not stats.nearly_all(sure):
        readings = [next(f for f in seen if f in order) for order in (DAY_FIRST, MONTH_FIRST)]
        raise Ambiguous(
            f"holds dates that are ambiguous: they may have the day first ({readings[0]}) or "
            f"the month first ({readings[1]}). Give the format, as in "
            f"`times={{{name!r}: {readings[0]!r}}}`."
        )
    ordered = dict.fromkeys([*(format for format in seen if format in formats), *formats])
    return TimeFormat(tuple(ordered), zone=only_zone(times), first_year=first_year(times))


def only_zone(times: TimeStats) -> str | None:
    if len(times.zones) != 1:
        return None
    return next(iter(times.zones)) or None


def first_year(times: TimeStats) -> int:
    """Choose the hundred years that two digits stand for, and return the first.

    The century turns in the widest gap between the years that were seen.
    """
    if not (years := sorted(times.two_digit_years)):
        return USUAL_FIRST_YEAR
    gaps = np.diff([*years, years[0] + 100])
    gap, start = int(gaps.max()), years[(gaps.argmax() + 1) % len(years)]
    # In years after the gap, so that a few odd values cannot move the others.
    offsets = (np.array(list(times.two_digit_years.elements())) - start) % 100
    middle, late = np.quantile(offsets, [0.5, 0.95]).astype(int).tolist()
    first = _LIKELIEST_FIRST_YEAR + (start + middle - _LIKELIEST_FIRST_YEAR) % 100 - middle
    if first + middle >= _FAR_YEAR and first + late >= _LIKELIEST_FIRST_YEAR + 100:
        first -= 100
    last, spare = first + 100 - gap, min(_SPARE_YEARS, (gap - 1) // 2)
    return min(max(_LIKELIEST_FIRST_YEAR, last + spare - 99), first - spare)


def _read_by(times: TimeStats, formats: tuple[str, ...]) -> Codes:
    return set().union(*(times.by_format.get(format, ()) for format in formats))


def _try_formats(
    times: TimeStats, new: NewValues, chosen: np.ndarray, formats: tuple[str, ...]
) -> set[float]:
    """Record which formats read each chosen text, and return the offsets of the texts' zones."""
    texts = list(compress(new.texts, chosen.tolist()))
    offsets: set[float] = set()
    if not _MAY_BE_TIME.search(b"\n".join(texts)):
        return offsets
    codes = np.array(new.codes, np.int64)[chosen]
    for format in formats:
        seconds, ahead = core.as_moments(texts, format.encode())
        fits = ~np.isnan(seconds)
        if fits.any():
            if format in _NEED_RECENT_YEAR:
                fits = _within(seconds, _RECENT_SECONDS)
            elif format in _NEED_CLOCK:
                fits &= [b"T" in text for text in texts]
            elif format in _NEED_PADDING:
                fits &= [bool(_PADDED.match(text)) for text in texts]
            if fits.any():
                times.by_format.setdefault(format, set()).update(codes[fits].tolist())
            if "%y" in format and new.given_format is None:
                note_two_digit_years(times, seconds[fits])
            offsets.update(ahead[fits & ~np.isnan(ahead)].tolist())
            if format == ISO and fits.all():
                break
    return offsets


def _within(numbers: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    return (bounds[0] <= numbers) & (numbers < bounds[1])
