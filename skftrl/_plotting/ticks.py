"""An axis that follows a field's quantiles, and short labels for its ticks."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_N_TICKS = 6
_LEEWAY = 0.03  # a tick may move by this share of the axis, to reach a round number
_FEW_COUNTS = 30  # if a field has so few values, all of them whole, the ticks are among those
_LETTERS = ((1e9, "G"), (1e6, "M"), (1e3, "k"))


def space_evenly(ax: "Axes", points: np.ndarray) -> None:
    """Give the x axis a scale on which these rising numbers are equally far apart."""
    places = np.linspace(0, 1, len(points))
    to_number = PiecewiseLinear(places, points)
    ax.set_xscale("function", functions=(PiecewiseLinear(points, places), to_number))
    middles = np.linspace(0, 1, _N_TICKS)
    if len(points) <= _N_TICKS or (len(points) <= _FEW_COUNTS and not (points % 1).any()):
        ticks = np.unique(np.quantile(points, middles, method="nearest")).tolist()
    else:
        lows, highs = (to_number((middles + by).clip(0, 1)).tolist() for by in (-_LEEWAY, _LEEWAY))
        for end, gap in ((0, points[1] - points[0]), (-1, points[-1] - points[-2])):
            if gap > abs(points[end]) / 2:  # it may be a code such as -999, which needs its own
                lows[end], highs[end] = points[end] - gap / 10, points[end] + gap / 10
        ticks = sorted(set(map(_roundest, lows, highs)))
    ax.set_xticks(ticks, list(map(short, ticks)))


class PiecewiseLinear:
    """A function through some points, which goes on straight beyond them. It can be pickled."""

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self.x, self.y = x, y

    def __call__(self, values: np.ndarray) -> np.ndarray:
        x, y = self.x, self.y
        piece = x[1:-1].searchsorted(values)
        return y[piece] + (values - x[piece]) * (np.diff(y) / np.diff(x))[piece]


def _roundest(low: float, high: float) -> float:
    """Return the number between these two that has the fewest digits."""
    if low <= 0 <= high:
        return 0.0
    middle = (low + high) / 2
    roundings = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next((number for number in roundings if low <= number <= high), middle)


def short(number: float, position: object = None) -> str:
    """Write 25000 as 25k, but a year in full. matplotlib also passes a tick's position."""
    if 1e4 <= abs(number) < 1e12:
        size, letter = next(pair for pair in _LETTERS if abs(number) >= pair[0])
        return min(f"{number:.12g}", f"{number / size:.12g}{letter}", key=len)
    return f"{number + 0.0:.12g}"
