"""Time zones, by their names. Every container's times are converted by Python's own database."""

import datetime as dt
import re
from bisect import bisect_left
from contextlib import suppress
from functools import cache, lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from .._core import hash as core

_PERIOD = 2**19  # seconds, or six days: no zone changes its offset twice in less
_FIRST, _LAST = -62e9, 253e9  # within the years 1 to 9999, in any zone
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)
_DATEUTIL_FILE = re.compile(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)")


@cache
def zone_of(name: str) -> dt.tzinfo:
    """Look up a zone by a name such as Europe/Paris, or by an offset such as +02:00."""
    if name == "UTC":
        return dt.timezone.utc
    if name.startswith(("+", "-")):
        return dt.datetime.strptime(name, "%z").tzinfo or dt.timezone.utc
    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise core.HardError(
            f"the time zone {name!r} is not known. Correct its name, or install or upgrade "
            "`tzdata`."
        ) from None


def zone_name(zone: dt.tzinfo) -> str:
    """Return the name of a zone, or empty text if it has none."""
    name = zone.key if isinstance(zone, ZoneInfo) else getattr(zone, "zone", None)  # or pytz's
    if not name and (path := _DATEUTIL_FILE.fullmatch(repr(zone))):
        with suppress(core.HardError):
            zone_of(path[1])
            name = path[1]
    return name or ("UTC" if zone.utcoffset(None) == dt.timedelta(0) else "")


def is_unnamed_rule(zone: dt.tzinfo) -> bool:
    """Whether its offset changes by rules that no name stands for, as a machine's local zone's."""
    return zone.utcoffset(None) is None and not zone_name(zone)


def offset_at(name: str, seconds: float) -> float:
    """How far a zone is ahead of UTC at an instant, in seconds."""
    instant = _EPOCH + dt.timedelta(seconds=min(max(seconds, _FIRST), _LAST))
    return (instant.astimezone(zone_of(name)).utcoffset() or dt.timedelta(0)).total_seconds()


def offsets_at(name: str, seconds: np.ndarray) -> np.ndarray | float:
    if isinstance(zone_of(name), dt.timezone):
        return offset_at(name, 0)
    periods, which = np.unique(np.nan_to_num(seconds) // _PERIOD, return_inverse=True)
    before, change, after = np.array([_offsets_in(name, int(at)) for at in periods]).T
    return np.where(seconds < change[which], before[which], after[which])


@lru_cache(2**14)
def _offsets_in(name: str, period: int) -> tuple[float, float, float]:
    """The offset at a period's start, the instant at which it changes, and the offset then."""
    start = period * _PERIOD
    before, after = offset_at(name, start), offset_at(name, start + _PERIOD)
    if before == after:
        return before, start, after
    wait = bisect_left(range(_PERIOD), True, key=lambda at: offset_at(name, start + at) == after)
    return before, start + wait, after
