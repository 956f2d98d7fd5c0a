"""The knots of a smooth or time field, placed where its numbers lie."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from ..._core import hash as core

LIMIT = 4.0  # of a standardised value, so that the learner need not scale it
_N_QUANTILES = 33
_RANK_SHARE = 0.75  # of a position. The rest is linear, which keeps some knots where data is thin.
_TAIL_SHARE = 0.005  # of the numbers at each end, which are left to the tails
_DOUBLINGS_A_UNIT = 8  # of the distance from the bulk, in one unit of position
_TAIL_UNITS = 4
_LEAST_SPAN = 1e-100

# Intervals in a unit of position, and the value that a number's two knots share. Finer knots have
# fewer rows each to learn from, and a smaller value makes them follow noise less.
_EARLY = {4: 1.0}
_FULL = {4: 1.0, 16: 0.5, 128: 0.25}


def _n_columns(resolutions: dict[int, float]) -> int:
    return 1 + sum(n * (1 + 2 * _TAIL_UNITS) + 1 for n in resolutions)


# A range starts with the calendar, a rough curve from a stream's first few values, and a full one.
EARLY_START = core.N_CALENDAR_COLUMNS
FULL_START = EARLY_START + _n_columns(_EARLY)
N_FIXED_COLUMNS = FULL_START + _n_columns(_FULL)


@dataclass(frozen=True)
class Curve:
    """A number `x` has the position ``np.interp(x, edges, positions)``, between two knots."""

    start: int  # the column of the standardised value in the field's range; the knots follow
    center: float
    scale: float
    limit: float
    edges: tuple[float, ...]
    positions: tuple[float, ...]
    intervals: tuple[float, ...]  # for each resolution, in one unit of position
    values: tuple[float, ...]

    def __post_init__(self) -> None:
        table = np.array([self.edges, self.positions])
        is_rising = np.isfinite(table).all() and (np.diff(table) > 0).all()
        if not (is_rising and self.start >= 0 and self.scale > 0 and min(self.intervals) > 0):
            raise ValueError("A curve is damaged: its knots are not in order.")

    @cached_property
    def firsts(self) -> list[int]:
        """The first column of each resolution, and then the column after the last."""
        span = self.positions[-1] - self.positions[0]
        return list(accumulate((int(span * n) + 1 for n in self.intervals), initial=self.start + 1))

    @property
    def origins(self) -> list[int]:
        """For each resolution, the column of the knot at position 0."""
        pairs = zip(self.firsts, self.intervals, strict=False)
        return [first - int(self.positions[0] * n) for first, n in pairs]

    @property
    def stop(self) -> int:
        return self.firsts[-1]

    def number_at(self, column: int) -> float:
        """Return the number at which the knot in this column lies."""
        resolution = bisect_right(self.firsts, column) - 1
        position = (column - self.origins[resolution]) / self.intervals[resolution]
        return float(np.interp(position, self.positions, self.edges))

    @classmethod
    def fit(cls, numbers: np.ndarray, is_early: bool) -> "Curve | None":
        """Place knots among sorted numbers. Return None if they are all the same."""
        n_tail = int(_TAIL_SHARE * len(numbers))
        if len(numbers) and numbers[n_tail] < numbers[-1 - n_tail]:
            numbers = numbers.clip(numbers[n_tail], numbers[-1 - n_tail])
        if len(numbers) < 2 or (span := numbers[-1] - numbers[0]) < _LEAST_SPAN:
            return None
        bulk = np.unique(numbers[np.linspace(0, len(numbers) - 1, _N_QUANTILES).astype(np.intp)])
        bulk = bulk[np.r_[True, np.diff(bulk) > _LEAST_SPAN * span]]
        ranks = numbers.searchsorted(bulk, "left") + numbers.searchsorted(bulk, "right")
        inner = _RANK_SHARE * _from_0_to_1(ranks) + (1 - _RANK_SHARE) * _from_0_to_1(bulk)
        # The tails start as steep as a straight line over the bulk, and flatten as a logarithm.
        doublings = np.arange(1, _TAIL_UNITS * _DOUBLINGS_A_UNIT + 1)
        step = max(span / _DOUBLINGS_A_UNIT, 4 * np.spacing(np.abs(bulk).max()))
        distances, outer = step * (2.0**doublings - 1), doublings / _DOUBLINGS_A_UNIT
        resolutions = _EARLY if is_early else _FULL
        return cls(
            start=EARLY_START if is_early else FULL_START,
            center=float(numbers.mean()),
            scale=float(numbers.std()),
            limit=LIMIT,
            edges=tuple(np.r_[bulk[0] - distances[::-1], bulk, bulk[-1] + distances].tolist()),
            positions=tuple(np.r_[-outer[::-1], inner, 1 + outer].tolist()),
            intervals=tuple(map(float, resolutions)),
            values=tuple(resolutions.values()),
        )


def _from_0_to_1(rising: np.ndarray) -> np.ndarray:
    return (rising - rising[0]) / (rising[-1] - rising[0])
