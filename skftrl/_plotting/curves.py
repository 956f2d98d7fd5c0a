"""A field's effect as a curve over its numbers, above a histogram of where the rows lie."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .ticks import space_evenly

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_POINTS = 100  # of a curve. More distinct values are averaged in groups.
EFFECT = "contribution to the margin"

# The groups end at these quantiles. The outermost are small, so that the curve shows the tails.
_GROUP_ENDS = np.r_[0.002, 0.01, np.linspace(0.025, 0.975, 39), 0.99, 0.998]
_MOST_MARKED = 49  # a curve with more points has no markers

_SKEWED = 0.15  # a field is skewed if the middle half of its rows would get less of a linear axis

_N_BINS = 40
_HISTOGRAM_HEIGHT = 0.15  # as a share of the axes


def draw_number_effect(
    ax: "Axes", numbers: np.ndarray, parts: np.ndarray, outputs: Sequence[str]
) -> None:
    """`parts` has a row for each number, which may be NaN, and a column for each output."""
    is_missing = np.isnan(numbers)
    present = numbers[~is_missing]
    if len(present):
        groups = present
        if has_many := len(np.unique(present)) > MOST_POINTS:
            groups = _quantile_groups(present)
        points, effects = medians_by(groups, present), means_by(groups, parts[~is_missing])
        draw_curves(ax, points, effects, outputs)
        _choose_axis(ax, present, points)
        draw_rows(ax, present.clip(points[0], points[-1]), is_binned=has_many)
    draw_missing(ax, parts[is_missing], is_missing.mean().item())
    ax.set(ylabel=EFFECT)


def _quantile_groups(numbers: np.ndarray) -> np.ndarray:
    """Group the numbers by quantile. A value that many rows share, such as 0, is its own group."""
    ends, counts = np.unique(np.quantile(numbers, _GROUP_ENDS), return_counts=True)
    return ends.searchsorted(numbers, "right") + ends[counts > 1].searchsorted(numbers, "left")


def means_by(groups: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Return the mean of the rows of `parts` in each distinct group, in the groups' order."""
    _, which, counts = np.unique(groups, return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(which, column) for column in parts.T]) / counts[:, None]


def medians_by(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the middle value of each group. The groups must rise with the values."""
    counts = np.unique(groups, return_counts=True)[1]
    return np.sort(values)[counts.cumsum() - 1 - counts // 2]


def draw_curves(
    ax: "Axes", points: np.ndarray, effects: np.ndarray, outputs: Sequence[str] = ()
) -> None:
    """Draw a curve for each output, with a legend if there are several and they have names."""
    lines = ax.plot(points, effects, marker="." if len(points) <= _MOST_MARKED else "")
    if len(lines) > 1 and outputs:
        for text in ax.legend(lines, outputs, fontsize="small").get_texts():
            text.set_parse_math(False)


def draw_missing(ax: "Axes", parts: np.ndarray, share: float) -> None:
    """Draw a dashed line at the effect of the rows that have no value."""
    if not len(parts):
        return
    levels = parts.mean(axis=0)
    colors = [line.get_color() for line in ax.lines[-len(levels) :]] or "C0"
    across = ax.get_yaxis_transform()
    ax.hlines(levels, 0, 1, colors, "dashed", linewidth=1, transform=across)
    label = f"missing or unreadable: {100 * share:.2g}%" if share < 0.995 else "missing"
    # The label goes to the end at which the curve is further away.
    curve = np.asarray(ax.lines[-1].get_ydata() if ax.lines else [0])
    first, last = curve[[0, -1]] - levels.max()
    x, side = (0.01, "left") if abs(first) >= abs(last) else (0.99, "right")
    ax.text(x, levels.max(), label, transform=across, ha=side, va="bottom", fontsize="small")


def draw_rows(ax: "Axes", numbers: np.ndarray, is_binned: bool) -> None:
    """Show where the rows lie, along the foot of the axes: as stems, or as a histogram."""
    along, scale = ax.get_xaxis_transform(), ax.xaxis.get_transform()
    if is_binned:
        counts, edges = np.histogram(scale.transform(numbers), _N_BINS)
        heights = _HISTOGRAM_HEIGHT * np.r_[counts, 0] / counts.max()
        edges = scale.inverted().transform(edges)
        ax.fill_between(edges, heights, step="post", color="0.8", linewidth=0, transform=along)
    else:
        values, counts = np.unique(numbers, return_counts=True)
        heights, width = _HISTOGRAM_HEIGHT * counts / counts.max(), min(8, 150 / len(values))
        ax.vlines(values, 0, heights, "0.8", linewidth=width, transform=along)
    ax.text(0.99, 0.01, "rows", color="0.4", ha="right", va="bottom", transform=ax.transAxes)
    drawn = np.concatenate([line.get_ydata() for line in ax.lines])
    room = drawn.min() - 1.3 * _HISTOGRAM_HEIGHT * np.ptp(drawn)
    ax.update_datalim([(numbers[0], room)], updatex=False)
    ax.autoscale_view()


def _choose_axis(ax: "Axes", numbers: np.ndarray, points: np.ndarray) -> None:
    """Keep a linear axis, unless most rows would lie in a sliver of it."""
    low, high = np.quantile(numbers, [0.25, 0.75])
    if len(points) > 2 and high - low < _SKEWED * (points[-1] - points[0]):
        space_evenly(ax, points)
    else:
        ax.locator_params(axis="x", nbins=4)  # or else long numbers run into each other
