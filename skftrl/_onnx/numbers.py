"""Bins, curves and the calendar in a graph, as in numbers.pxd, curves.pxd and times.pxd."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._core import hash as core
from .._hashing.kinds.curve import Curve
from .._hashing.kinds.curved import Curved
from .graph import Tensor, count_reached
from .murmur import WORD, code_of_words

_HOUR, _DAY = 3600, 86400
_ZERO_BIN = core.N_BINS // 2


def bin_of(numbers: Tensor) -> Tensor:
    edges = np.array([core.bin_edges(code)[0] for code in range(_ZERO_BIN + 1, core.N_BINS)])
    steps = count_reached(numbers.op("Abs"), edges)
    return _ZERO_BIN + steps * numbers.op("Sign").astype(np.int64)


def soft_clip(z: Tensor, limit: float | np.ndarray) -> Tensor:
    z = z.clip(-1e100, 1e100)
    ratio = z * (1 / limit)
    return z / (1 + ratio * ratio).op("Sqrt")


def positions_on(curves: Sequence[Curve], numbers: Tensor) -> Tensor:
    """Find the position of each column's numbers on that column's curve."""
    width = max(len(curve.edges) for curve in curves)
    edges = np.full((len(curves), width), np.inf)
    positions, slopes = np.zeros((2, *edges.shape))
    for at, curve in enumerate(curves):
        size = len(curve.edges)
        edges[at, :size], positions[at, :size] = curve.edges, curve.positions
        slopes[at, : size - 1] = np.diff(curve.positions) / np.diff(curve.edges)
    numbers = numbers.op("Max", edges[:, 0])
    piece = count_reached(numbers, edges[:, 1:]) + width * np.arange(len(curves))
    edge, position, slope = (piece.look_up(table.ravel()) for table in (edges, positions, slopes))
    return position + (numbers - edge) * slope


def curve_entries(
    curves: Sequence[Curve], starts: np.ndarray, numbers: Tensor, is_number: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """The columns and values of the standardised numbers, and of the knots below and above."""
    columns, centers, scales, limits = (
        np.array([getattr(curve, part) for curve in curves])
        for part in ("start", "center", "scale", "limit")
    )
    z = soft_clip((numbers - centers) * (1 / scales), limits)
    yield z.full(starts + columns, np.int64), z * is_number
    owners = [at for at, curve in enumerate(curves) for _ in curve.intervals]
    intervals, values, origins = (
        np.concatenate([getattr(curve, part) for curve in curves])
        for part in ("intervals", "values", "origins")
    )
    places = positions_on(curves, numbers).take(owners) * intervals
    below, shared = places.floor() + (starts[owners] + origins), is_number.take(owners) * values
    above = shared * (places - places.op("Floor"))
    yield below, shared - above
    yield below + 1, above


def ramp_entries(
    fields: Sequence[Curved], starts: np.ndarray, numbers: Tensor, is_number: Tensor
) -> tuple[Tensor, Tensor]:
    """The columns and values of the ramps of monotone fields that have any."""
    all_ramps = [field.ramps for field in fields if field.ramps]
    owners = [at for at, ramps in enumerate(all_ramps) for _ in ramps.means]
    lows = np.concatenate([ramps.ends[:-1] for ramps in all_ramps])
    lengths = np.concatenate([np.diff(ramps.ends) for ramps in all_ramps])
    means = np.concatenate([ramps.means for ramps in all_ramps])
    heights = np.array([ramps.height for ramps in all_ramps])[owners]
    places = np.concatenate([np.arange(len(ramps.means)) for ramps in all_ramps])
    positions = positions_on([field.curves[-1] for field in fields], numbers).take(owners)
    risen = ((positions - lows) * (1 / lengths)).clip(0, 1)
    values = heights * (risen - means) * is_number.take(owners)
    return values.full(starts[owners] + places, np.int64), values


def calendar_of(seconds: Tensor) -> dict[str, Tensor]:
    """Number each part of the calendar from 0. 1970 began on a Thursday, and 400 years repeat."""
    week_hour = ((seconds / _HOUR).floor() + 3 * 24) % (7 * 24)
    day = ((seconds / _DAY).floor() + 719468) % 146097  # from 1 March of the year 0
    year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    day = day - (365 * year + year // 4 - year // 100)
    month = ((5 * day + 2) // 153 + 2) % 12
    return {
        "hour": week_hour % 24,
        "weekday": week_hour // 24,
        "week_hour": week_hour,
        "month": month,
    }


def code_of_date(seconds: Tensor) -> Tensor:
    """Hash a date. Its key is the byte 0xFF, midnight's seconds in 8 bytes, and 4 bytes of 0."""
    midnight = (seconds / _DAY).op("Floor") * _DAY
    first = midnight.astype(np.int64) % 2**24 * 2**8 + 0xFF
    second, third = (midnight / 2**24).floor() % WORD, (midnight / 2**56).floor() % 2**8
    return code_of_words([first, second, third], tail=True)
