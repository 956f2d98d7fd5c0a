"""Dates and times: their calendar on their own clock, and a curve over their order."""

import datetime as dt
import re
import reprlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from ..._core import hash as core
from ..arrays import Array
from ..columns import read_times
from ..stats import ColumnStats, NewValues, Sample
from ..zones import offset_at, zone_of
from . import time_formats
from .base import Field, Name, Part, View
from .curved import Curved
from .time_formats import DAY_FIRST, ISO, MONTH_FIRST, UNAMBIGUOUS, USUAL_FIRST_YEAR

_LEAP_YEAR = 1972  # for dates without a year
_DAY_OF_YEAR = re.compile("%[mbBdjUW]")
_ANY_YEAR = re.compile("%[YyGcx]")
_ZONE_NAME = re.compile(r"\b[A-Z]{2,5}\b")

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

    formats: tuple[str, ...] = UNAMBIGUOUS  # in the order in which they are tried
    given: str | None = None  # the user's format, which comes first
    ticks_a_second: int = 0  # if it takes numbers, which count from 1970
    keeps_ids: bool = False  # whether each second has a bucket, and not each date
    zone: str | None = None  # to which times in other zones are converted
    first_year: int = USUAL_FIRST_YEAR  # of the hundred that two digits stand for
    unstated_year: int = 1970  # of times in a format without one

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.zone is not None:
            try:
                zone_of(self.zone)  # now, as a server must not find out on each request
            except core.HardError as error:
                raise core.column_error(self.name, error) from None

    @classmethod
    def gather(cls, stats: ColumnStats, new: NewValues) -> None:
        time_formats.gather(stats.times, new)
        if "%y" in (new.given_format or ""):
            reader = cls("", inferred=True, given=new.given_format)
            time_formats.note_two_digit_years(stats.times, reader.read(new.texts).numbers(0))

    @classmethod
    def infer(cls, name: Name, stats: ColumnStats, is_named: bool) -> Field | None:
        found = time_formats.infer(name, stats, is_named)
        return found and cls(name, **found._asdict())

    @classmethod
    def in_format(cls, name: Name, format: str, stats: ColumnStats) -> Field:
        if format == "%s":
            return cls(name, given=format, ticks_a_second=1, zone="UTC")
        return cls(
            name,
            given=format,
            zone=time_formats.only_zone(stats.times),
            first_year=time_formats.first_year(stats.times),
            unstated_year=_LEAP_YEAR if _DAY_OF_YEAR.search(format) else 1970,
        )

    def learn(
        self, earlier: Field | None, sample: Sample, stats: ColumnStats, is_final: bool
    ) -> Field:
        field = self
        if isinstance(earlier, Time):
            field = replace(self, unstated_year=earlier.unstated_year)  # a stored one has its own
            if earlier.first_year != self.first_year:
                # Times that were read in another century must not place the knots.
                years = time_formats.years_of(np.array(stats.sorted_numbers)) - self.first_year
                is_kept = (years >= 0) & (years < 100)
                stats.sorted_numbers = list(compress(stats.sorted_numbers, is_kept))
        return Curved.learn(field, earlier, sample, stats, is_final)

    def fits(self, format: str | None) -> bool:
        return format == self.given

    def in_format_of(self, found: Field, stats: ColumnStats) -> Field | None:
        assert isinstance(found, Time)
        if found.ticks_a_second:  # which count in UTC
            is_same_clock = self.zone in (None, "UTC")
            return replace(self, ticks_a_second=found.ticks_a_second) if is_same_clock else None
        if set(found.formats) <= set(self.formats):
            return self
        first_year = found.first_year if stats.times.two_digit_years else self.first_year
        return replace(self, formats=found.formats, first_year=first_year)

    def format(self) -> dict[str, Any]:
        """The commonest format. Other dates are read too, and so is a time of day after each."""
        if self.ticks_a_second:
            return {"ticks_a_second": self.ticks_a_second, "zone": self.zone}
        usual = self.given or self.formats[0]
        orders = {"day": DAY_FIRST[0], "month": MONTH_FIRST[0]}
        return {
            "time_format": usual or "ISO 8601",
            "date_order": next((at for at in orders if orders[at] in self.formats), ""),
            "first_year": self.first_year if "%y" in usual else None,
            "zone": self.zone,
        }

    def _rules(self) -> dict[str, object]:
        formats = self.formats
        if self.given is not None:
            # Text that the compiled code cannot read in it goes to `strptime`.
            formats = (self.given,) if re.search("%Y.?%d", self.given) else (self.given, ISO)
        return super()._rules() | {
            "formats": formats,
            "ticks_a_second": self.ticks_a_second,
            "keeps_ids": self.keeps_ids,
            "zone": self.zone,
            "first_year": self.first_year,
            "unstated_year": self.unstated_year,
        }

    def read_arrow(self, chunk: Array, block: core.Block, position: int, row: int) -> None:
        read_times(chunk, block, position, row, self.zone, self.ticks_a_second)

    def offset_at(self, seconds: float) -> float:
        """Return the seconds by which the field's zone is ahead of UTC at an instant."""
        return offset_at(self.zone or "UTC", seconds)

    def parse(self, text: str) -> float | None:
        """Parse text that the compiled code cannot, into seconds on the field's clock."""
        if self.given is not None:
            with suppress(ValueError, re.error):
                moment = self._strptime(text.strip(), self.given)
                seconds = moment.replace(tzinfo=dt.timezone.utc).timestamp() // 1
                if self.zone is None or (ahead := moment.utcoffset()) is None:
                    return seconds
                seconds -= ahead.total_seconds()
                return seconds + self.offset_at(seconds)
        if self.inferred:
            return None
        wanted = f"the format {self.given!r}" if self.given else "ISO 8601 or the field's format"
        raise ValueError(
            f"{reprlib.repr(text)} is not a time in {wanted}. Convert it, give its format in "
            "`times`, or take the field out of `times`."
        )

    def _strptime(self, text: str, format: str) -> dt.datetime:
        """Call `strptime`, with the years and the names of zones that the compiled code takes."""
        if "%Z" in format and "%z" not in format:
            text, named = _ZONE_NAME.sub(_as_offset, text), text
            format = format if text == named else format.replace("%Z", "%z")
        if _ANY_YEAR.search(format):
            moment = dt.datetime.strptime(text, format)
            if "%y" not in format:
                return moment
            return moment.replace(year=self.first_year + (moment.year - self.first_year) % 100)
        try:
            return dt.datetime.strptime(f"{self.unstated_year} {text}", f"%Y {format}")
        except ValueError:  # it may be a 29th of February, which that year lacks
            moment = dt.datetime.strptime(f"{_LEAP_YEAR} {text}", f"%Y {format}")
            return moment.replace(year=self.unstated_year, day=28)

    def about_unreadable(self, value: object) -> str:
        return (
            f"was inferred to hold times, but {reprlib.repr(value)} is no time in its format, so "
            "it and others like it are hashed as categories. Give its format in `times`, which "
            "also has such values refused, or name it in `categorical` if it holds ids."
        )

    def fixed_column_label(self, column: int) -> str:
        if column in _CALENDAR and not self.is_monotone:
            return _CALENDAR[column]
        return super().fixed_column_label(column)

    def _number_label(self, number: float) -> str:
        return str(np.datetime64(int(number) // 60, "m")).replace("T", " ")

    def _code_label(self, code: int) -> str:
        return _WEEK_HOURS[code - 1]

    def parts(self, view: View) -> Iterator[Part]:
        """The hours, weekdays and months, and then each date together with the curve there."""
        seconds, codes = view.block.numbers(view.position), view.block.bucket_codes(view.position)
        cells = np.column_stack([view.block.codes(view.position), codes])
        rows = np.unique(cells, axis=0, return_index=True)[1]
        calendar = {} if self.is_monotone else _CALENDAR
        for column in sorted({at for row in rows for at in view.entries(row)} & calendar.keys()):
            yield Part(calendar[column], {column: 1})
        rows, unit = np.unique(codes, return_index=True)[1], "s" if self.keeps_ids else "D"
        for row in rows[np.argsort(seconds[rows], kind="stable")]:
            if np.isnan(seconds[row]):
                label = self._unreadable_label(view, row)
            else:
                label = str(np.datetime64(int(seconds[row]), "s").astype(f"M8[{unit}]"))
            entries = {at: x for at, x in view.entries(row).items() if at not in calendar}
            has_bucket = np.isnan(seconds[row]) or not self.is_monotone
            yield Part(label, entries, view.bucket(int(codes[row])) if has_bucket else None)

    def axis(self, view: View) -> np.ndarray:
        return view.block.numbers(view.position).astype("M8[s]")


def _as_offset(name: re.Match[str]) -> str:
    """Replace a zone's name such as EST by -0500. Another word, such as PM, stays."""
    if (seconds := core.named_offset(name[0].encode())) is None:
        return name[0]
    return "{}{:02}{:02}".format("-" if seconds < 0 else "+", *divmod(abs(seconds) // 60, 60))
