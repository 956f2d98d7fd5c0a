"""A time's effect, split into a trend and the cycles of the day and of the week."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._utils.optional import require
from .curves import EFFECT, MOST_POINTS, draw_curves, draw_missing, draw_rows, means_by, medians_by

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HOUR, _DAY, _WEEK = 3600, 86400, 7 * 86400
_FIRST_MONDAY = 4 * _DAY  # of 1970
_WEEKDAYS = ("Mo", "Tu", "We", "Th", "Fr", "Sa", "Su")
_STRAY_SPANS = 4  # of the middle 80% of the times, beyond which the others are not drawn
_N_ROUNDS = 10  # of backfitting


class Cycle(NamedTuple):
    name: str
    places: np.ndarray  # of each row within the cycle
    ticks: Sequence[int]
    labels: Sequence[str]


def draw_time_effect(
    ax: "Axes", times: np.ndarray, parts: np.ndarray, outputs: Sequence[str], has_calendar: bool
) -> None:
    """Draw the trend in `ax`, and below it a panel for each cycle that the times can show."""
    is_missing = np.isnat(times)
    is_shown = ~is_missing
    is_shown[is_shown] = ~_are_strays(times[is_shown].astype(np.int64))
    seconds, present = times[is_shown].astype(np.int64), parts[is_shown]
    if n_strays := np.count_nonzero(~is_missing & ~is_shown):
        note = f"{n_strays:,} far earlier or later rows are left out"
        ax.text(0.01, 0.99, note, va="top", fontsize="small", transform=ax.transAxes)
    cycles: list[Cycle] = []
    if len(seconds):
        periods = seconds
        if has_many := len(np.unique(seconds)) > MOST_POINTS:
            cycles = _cycles_in(seconds) if has_calendar else []
            periods = _periods_of(seconds, cycles)
        trend, *in_cycles = _backfit(present, [periods, *(cycle.places for cycle in cycles)])
        points = medians_by(periods, seconds).astype("M8[s]")
        draw_curves(ax, points, trend, outputs)
        dates = require("matplotlib.dates", "plot")
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        draw_rows(ax, dates.date2num(times[is_shown]), is_binned=has_many)
        for panel, cycle, effects in zip(_panels(ax, cycles), cycles, in_cycles, strict=True):
            draw_curves(panel, np.unique(cycle.places), effects)
            panel.set_xticks(cycle.ticks, cycle.labels, fontsize="small")
            panel.set(xlabel=cycle.name)
    draw_missing(ax, parts[is_missing], is_missing.mean().item())
    ax.set(ylabel="trend" if cycles else EFFECT)


def _are_strays(seconds: np.ndarray) -> np.ndarray:
    """Find far-off times, such as 1970 for "unknown", which would squeeze the others together."""
    low, high = np.quantile(seconds, [0.1, 0.9]) if len(seconds) else (0, 0)
    reach = _STRAY_SPANS * (high - low) if high > low else np.inf
    return (seconds < low - reach) | (seconds > high + reach)


def _cycles_in(seconds: np.ndarray) -> list[Cycle]:
    """List the cycles that the times go through twice. Others cannot be told from the trend."""
    hours, weekdays = seconds // _HOUR % 24, (seconds - _FIRST_MONDAY) // _DAY % 7
    cycles = []
    if np.ptp(seconds) >= 2 * _DAY and np.ptp(hours):
        cycles.append(Cycle("hour", hours, range(0, 25, 6), ["0", "6", "12", "18", "24"]))
    if np.ptp(seconds) >= 2 * _WEEK and np.ptp(weekdays):
        cycles.append(Cycle("weekday", weekdays, range(7), _WEEKDAYS))
    return cycles


def _periods_of(seconds: np.ndarray, cycles: Sequence[Cycle]) -> np.ndarray:
    """Group the times for the trend: by whole days or weeks, if those have a panel."""
    span = np.ptp(seconds).item()
    unit = _DAY if cycles else 1
    if span > MOST_POINTS * _DAY and any(cycle.name == "weekday" for cycle in cycles):
        unit = _WEEK
    n_units = math.ceil(span / (unit * MOST_POINTS))  # in one period
    return (seconds - _FIRST_MONDAY) // (unit * n_units)


def _backfit(parts: np.ndarray, groupings: Sequence[np.ndarray]) -> list[np.ndarray]:
    """An effect for each group of each grouping, such that their sum is closest to the parts.

    The first grouping keeps the level. The others go first in each round, so a day's effect that
    repeats every week counts as its weekday's.
    """
    which = [np.unique(groups, return_inverse=True)[1] for groups in groupings]
    effects = [np.zeros((places.max() + 1, parts.shape[1])) for places in which]
    residuals = parts.astype(float)
    for _ in range(_N_ROUNDS):
        for i in reversed(range(len(which))):
            step = means_by(which[i], residuals) - (residuals.mean(axis=0) if i else 0)
            effects[i] += step
            residuals -= step[which[i]]
    return effects


def _panels(ax: "Axes", cycles: Sequence[Cycle]) -> list["Axes"]:
    """Make panels below `ax`, within the room that it had. A second curve in `ax` reuses them."""
    figure, labels = ax.figure, [f"{cycle.name} of {id(ax)}" for cycle in cycles]
    known = {other.get_label(): other for other in figure.axes}
    if all(label in known for label in labels):
        return [known[label] for label in labels]
    if (cell := ax.get_subplotspec()) is not None:
        grid = cell.subgridspec(2, len(cycles), height_ratios=[3, 2], **_spacing(ax))
        ax.set_subplotspec(grid[0, :])
        panels = [figure.add_subplot(grid[1, at], label=label) for at, label in enumerate(labels)]
    else:
        left, bottom, width, height = ax.get_position().bounds
        ax.set_position((left, bottom + 0.55 * height, width, 0.45 * height))
        boxes = [(left + 0.55 * at * width, bottom, 0.45 * width, 0.3 * height) for at in (0, 1)]
        panels = [
            figure.add_axes(box, label=label) for box, label in zip(boxes, labels, strict=False)
        ]
    for panel in panels[1:]:
        panel.sharey(panels[0])
    panels[0].set(ylabel="added to it")
    return panels


def _spacing(ax: "Axes") -> dict[str, float]:
    """Return the room to leave for labels, unless the figure's layout does that by itself."""
    return {} if ax.figure.get_constrained_layout() else {"hspace": 0.6, "wspace": 0.3}
