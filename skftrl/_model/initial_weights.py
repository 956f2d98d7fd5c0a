"""Initial weights, as distributions in the form that the compiled loops draw from.

That form is a table of quantiles: equally likely intervals (start, width), within each of which the
distribution is uniform.
"""

from collections.abc import Sequence
from math import sqrt
from typing import Any

import numpy as np

from .._input.parameters import choice

_N_INTERVALS = 4096

# The half-width of each named scheme, from the numbers of columns and of outputs.
_SCHEMES = {
    "zeros": lambda n_in, n_out: 0.0,
    "vi": lambda n_in, n_out: sqrt(6 / (n_in + n_out + 1)),
    "size": lambda n_in, n_out: 4 * sqrt(6 / (n_in + n_out)),
    "normalized": lambda n_in, n_out: 0.5 / n_in,
    "uniform": lambda n_in, n_out: 1 / n_in,
}

Init = str | np.ndarray  # a scheme's name, or a table of quantiles


def read_init(name: str, value: object, also: Sequence[str] = ()) -> Init:
    """Check a parameter that names a scheme or holds a distribution."""
    if not (hasattr(value, "ppf") and hasattr(value, "dist")):
        return choice(name, value, [*also, *_SCHEMES], "a frozen scipy.stats distribution")
    init_quantiles = quantile_table(value)
    if not np.isfinite(init_quantiles).all():
        raise ValueError(
            f"`{name}` must be one distribution of finite numbers: check its arguments."
        )
    return init_quantiles


def quantile_table(distribution: Any) -> np.ndarray:
    """Tabulate a frozen scipy.stats distribution."""
    if hasattr(distribution, "pmf"):
        starts = distribution.ppf((np.arange(_N_INTERVALS) + 0.5) / _N_INTERVALS)
        return np.column_stack([starts, np.zeros(_N_INTERVALS)])
    # An unbounded distribution is cut in the middle of its outermost intervals.
    edge = 0.5 / _N_INTERVALS
    edges = distribution.ppf(np.linspace(0, 1, _N_INTERVALS + 1).clip(edge, 1 - edge))
    support = np.array(distribution.support(), float)
    edges[[0, -1]] = np.where(np.isfinite(support), support, edges[[0, -1]])
    return np.column_stack([edges[:-1], np.diff(edges)])


def is_zero(init: Init) -> bool:
    return init == "zeros" if isinstance(init, str) else not init.any()


def stack_quantile_tables(inits: Sequence[Init], n_in: int, n_out: int) -> np.ndarray | None:
    """Stack the tables of several candidates. Return None if all their weights start at 0."""
    if all(map(is_zero, inits)):
        return None
    stacked = []
    for init in inits:
        if isinstance(init, str):
            edges = np.linspace(-1, 1, _N_INTERVALS + 1) * _SCHEMES[init](n_in, n_out)
            init = np.column_stack([edges[:-1], np.diff(edges)])
        stacked.append(init)
    return np.array(stacked)


def draw_network(n_factors: int, n_hidden: int, n_outputs: int, seed: int) -> dict[str, np.ndarray]:
    """Draw a network's initial weights, by term.

    The pairs start with weights of both signs, as two fields may agree or oppose each other.
    """
    rng = np.random.RandomState(seed % 2**32)
    on_pairs = rng.choice([-0.5, 0.5], (n_outputs, n_factors))
    return {
        "hidden": rng.normal(0, sqrt(2 / n_factors), (n_hidden, 2 * n_factors)),
        "hidden_bias": np.full((1, n_hidden), 0.05),
        "output": np.c_[
            rng.normal(0, 0.5 / sqrt(n_factors), (n_outputs, n_factors)),
            on_pairs,
            rng.normal(0, 1 / sqrt(n_hidden), (n_outputs, n_hidden)),
        ],
    }
