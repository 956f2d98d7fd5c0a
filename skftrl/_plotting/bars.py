"""Axes to draw on, and horizontal bars with a label each."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._utils.optional import require
from .ticks import short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_BARS = 20


def axes_or_new(ax: "Axes | None") -> "Axes":
    return ax or require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]


def draw_bars(ax: "Axes", labels: Sequence[str], lengths: np.ndarray, meaning: str) -> None:
    ax.barh(range(len(lengths)), lengths, color=["C0" if x > 0 else "C3" for x in lengths])
    ax.set_yticks(range(len(lengths)), labels, parse_math=False)  # a name may hold dollar signs
    ax.yaxis.set_inverted(True)
    ax.locator_params(axis="x", nbins=5)
    ax.xaxis.set_major_formatter(short)
    ax.set(xlabel=meaning)


def draw_largest_bars(
    ax: "Axes", names: Sequence[str], outputs: Sequence[str], lengths: np.ndarray, meaning: str
) -> None:
    """`lengths` has a row for each name, and either one column or one for each output."""
    largest = np.argsort(-np.abs(lengths), axis=None, kind="stable")[:MOST_BARS]
    n_outputs = lengths.shape[1]
    endings = [f" ({output})" for output in outputs] if n_outputs > 1 else [""]
    labels = [names[i // n_outputs] + endings[i % n_outputs] for i in largest]
    draw_bars(ax, labels, lengths.ravel()[largest], meaning)
