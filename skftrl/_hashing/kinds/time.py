"""Dates and times: their calendar on their own clock, and a curve over their order."""

import datetime as dt
import re
import reprlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from ..._core import hash as core
from ..arrays import Array
from ..columns import read_times
from ..stats import Ambiguous, Codes, ColumnStats, NewValues, TimeStats, prefers
from ..zones import offset_at, zone_name
from .base import Field, Name, Part, View
from .curved import Curved

# The spellings, as formats of `strptime`. A weekday may come before each, and a time of day and a
# zone after it. The empty one is the common form of ISO 8601, which is the fastest.
ISO = ""
_UNAMBIGUOUS: tuple[str, ...] = (
    *(ISO, "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y%m%d%H%M%S", "%Y-%m", "%Y年%m月%d日"),
    *("%d %b %Y", "%d. %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%d%b%Y", "%d %b %y", "%d-%b-%y"),
    *("%b %d %Y", "%b %d %X %Y", "%b %d %X %z %Y", "%b %Y", "%X"),
    *("%G-W%V-%u", "%GW%V%u", "%Y-%j", "%Y%j"),
)
_DAY_FIRST = tuple(f"%d{mark}%m{mark}%{year}" for year in "Yy" for mark in "/.-")
_MONTH_FIRST = tuple(f"%m{mark}%d{mark}%{year}" for year in "Yy" for mark in "/.-")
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

# Not from the `calendar` module, whose names follow the locale.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August"),
    *("September", "October", "November", "December"),
)
_HOURS = tuple(f"{hour:02}:00" for hour in range(24))
_WEEK_HOURS = tuple(f"{day} {hour}" for day in _WEEKDAYS for hour in _HOURS)
_LABELS = {"hour": _HOURS, "weekday": _WEEKDAYS, "week_hour": _WEEK_HOURS, "month": _MONTHS}
_CALENDAR = {
    core.CALENDAR[part] + at: label
    for part, labels in _LABELS.items()
    for at, label in enumerate(labels)
}


@dataclass(frozen=True)
class Time(Curved):
    kind, parameter = "time", "times"

    formats: tuple[str, ...] = _UNAMBIGUOUS  # in the order in which they are tried
    given: str | None = None  # the user's format, which comes first
    ticks_a_second: int = 0  # if it takes numbers, which count from 1970
    keeps_ids: bool = False  # whether each second has a bucket, and not each date
    zone: str | None = None  # to which times in other zones are converted

    @classmethod
    def gather(cls, stats: ColumnStats, new: NewValues) -> None:
        """Note the formats in which each value can be read, and the zones."""
        times, codes, numbers = stats.times, np.array(new.codes, np.int64), new.numbers
        for ticks in _TICKS_A_SECOND:
            if (fits := _within(numbers / ticks, _EPOCH_SECONDS)).any():
                times.by_ticks_a_second.setdefault(ticks, set()).update(codes[fits].tolist())
                times.whole_minutes.update(codes[fits & (numbers % (60 * ticks) == 0)].tolist())
                times.has_early_count |= bool(numbers[fits].min() < _LATEST_START * ticks)
        is_number = ~np.isnan(numbers)
        offsets = _try_formats(times, new, numbers > 1e7, _ALL_DIGITS)
        offsets |= _try_formats(times, new, ~is_number, _UNAMBIGUOUS + _DAY_FIRST + _MONTH_FIRST)
        if new.sample.zone is not None:
            zones = {new.sample.zone}
        else:
            values = new.sample.values if offsets else []
            moments = (value for value in values if isinstance(value, dt.datetime))
            zones = set(map(zone_name, {value.tzinfo for value in moments if value.tzinfo}))
        times.zones.update(zones or {"" if offset else "UTC" for offset in offsets})

    @classmethod
    def infer(cls, name: Name, stats: ColumnStats, is_named: bool) -> Field | None:
        times = stats.times
        for ticks, codes in times.by_ticks_a_second.items():
            if stats.nearly_all(codes) and times.has_early_count:
                repeat = len(stats.counts) < 0.9 * stats.n_values
                keeps_ids = repeat and not stats.nearly_all(times.whole_minutes)
                return cls(name, ticks_a_second=ticks, keeps_ids=keeps_ids, zone="UTC")
        sure, day, month = (_read_by(times, of) for of in (_UNAMBIGUOUS, _DAY_FIRST, _MONTH_FIRST))
        seen = sorted(times.by_format, key=lambda format: (-len(times.by_format[format]), format))
        fits = stats.nearly_all if {*seen[:1]} <= {*_NEED_RECENT_YEAR} else stats.most
        if not is_named and (not fits(sure | day | month) or stats.numbers.with_days):
            return None
        formats = _UNAMBIGUOUS
        if (is_day_first := prefers(day, month)) is not None:
            formats += _DAY_FIRST if is_day_first else _MONTH_FIRST
        elif day and not stats.nearly_all(sure):
            readings = [next(f for f in seen if f in order) for order in (_DAY_FIRST, _MONTH_FIRST)]
            raise Ambiguous(
                f"holds dates that are ambiguous: they may have the day first ({readings[0]}) or "
                f"the month first ({readings[1]}). Give the format, as in "
                f"`times={{{name!r}: {readings[0]!r}}}`."
            )
        ordered = dict.fromkeys([*(format for format in seen if format in formats), *formats])
        return cls(name, formats=tuple(ordered), zone=_only_zone(stats.times))

    @classmethod
    def in_format(cls, name: Name, format: str, stats: ColumnStats) -> Field:
        if format == "%s":
            return cls(name, given=format, ticks_a_second=1, zone="UTC")
        return cls(name, given=format, zone=_only_zone(stats.times))

    def fits(self, format: str | None) -> bool:
        return format == self.given

    def _rules(self) -> dict[str, Any]:
        formats = self.formats
        if self.given is not None:
            # Text that the compiled code cannot read in it goes to `strptime`.
            formats = (self.given,) if re.search("%Y.?%d", self.given) else (self.given, ISO)
        return super()._rules() | {
            "formats": formats,
            "ticks_a_second": self.ticks_a_second,
            "keeps_ids": self.keeps_ids,
            "zone": self.zone,
        }

    def read_arrow(self, chunk: Array, block: core.Block, position: int, row: int) -> None:
        read_times(chunk, block, position, row, self.zone, self.ticks_a_second)

    def offset_at(self, seconds: float) -> float:
        """Of the field's zone, at an instant."""
        return offset_at(self.zone or "UTC", seconds)

    def parse(self, text: str) -> float | None:
        """Text that the compiled code does not read, as seconds on the field's clock."""
        if self.given is not None:
            with suppress(ValueError, re.error):
                moment = dt.datetime.strptime(text.strip(), self.given)
                seconds = moment.replace(tzinfo=dt.timezone.utc).timestamp() // 1
                if self.zone is None or (ahead := moment.utcoffset()) is None:
                    return seconds
                seconds -= ahead.total_seconds()
                return seconds + self.offset_at(seconds)
        if self.inferred:
            return None
        wanted = f"the format {self.given!r}" if self.given else "ISO 8601 or the field's spelling"
        raise ValueError(
            f"{reprlib.repr(text)} is not a time in {wanted}. Convert it, give its format in "
            "`times`, or take the field out of `times`."
        )

    def about_misfit(self, value: Any) -> str:
        return (
            f"was inferred to hold times, but {reprlib.repr(value)} is no time in its spelling, so "
            "it and others like it are hashed as categories. Give its format in `times`, which "
            "also has such values refused, or name it in `categorical` if it holds ids."
        )

    def _level_label(self, code: int) -> str:
        return _WEEK_HOURS[code - 1]

    def parts(self, view: View) -> Iterator[Part]:
        """The hours, weekdays and months, and then each date together with the curve there."""
        seconds, codes = view.block.numbers(view.position), view.block.bucket_codes(view.position)
        cells = np.column_stack([view.block.codes(view.position), codes])
        rows = np.unique(cells, axis=0, return_index=True)[1]
        for column in sorted({at for row in rows for at in view.entries(row)} & _CALENDAR.keys()):
            yield Part(_CALENDAR[column], {column: 1})
        rows, unit = np.unique(codes, return_index=True)[1], "s" if self.keeps_ids else "D"
        for row in rows[np.argsort(seconds[rows], kind="stable")]:
            if np.isnan(seconds[row]):
                label = self._misfit_label(view, row)
            else:
                label = str(np.datetime64(int(seconds[row]), "s").astype(f"M8[{unit}]"))
            entries = {at: x for at, x in view.entries(row).items() if at not in _CALENDAR}
            yield Part(label, entries, view.bucket(int(codes[row])))

    def axis(self, view: View) -> np.ndarray:
        return view.block.numbers(view.position).astype("M8[s]")


def _only_zone(times: TimeStats) -> str | None:
    return next(iter(times.zones)) or None if len(times.zones) == 1 else None


def _read_by(times: TimeStats, formats: tuple[str, ...]) -> Codes:
    return set().union(*(times.by_format.get(format, ()) for format in formats))


def _try_formats(
    times: TimeStats, new: NewValues, chosen: np.ndarray, formats: tuple[str, ...]
) -> set[float]:
    """Return the offsets of the zones that the times have."""
    texts, codes = list(compress(new.texts, chosen)), np.array(new.codes, np.int64)[chosen]
    offsets: set[float] = set()
    if not _MAY_BE_TIME.search(b"\n".join(texts)):
        return offsets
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
            offsets.update(ahead[fits & ~np.isnan(ahead)].tolist())
            if format == ISO and fits.all():
                break
    return offsets


def _within(numbers: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    return (bounds[0] <= numbers) & (numbers < bounds[1])
