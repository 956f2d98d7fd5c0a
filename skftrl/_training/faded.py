"""Giving factors and hidden units a new random start once forgetting has taken them near 0.

They could never leave 0 by themselves: the gradient of a factor is a sum of other factors, and that
of a hidden unit is proportional to the weight above it.
"""

import numpy as np

from .._core import inplace
from .._model.initial_weights import draw_network
from .._model.state import State

_PERIOD = 2  # half-lives
_FEWEST_STEPS = 256  # in a period, as each one goes through every cell
_FADED = 0.1  # as a share of the size of the initial weights


def reinitialize_faded(state: State, network_seed: int) -> int:
    """Reinitialise what has faded, if that is due, and return the steps until it next is."""
    period = max(state.in_steps(_PERIOD), _FEWEST_STEPS)
    if state.t and state.t % period == 0:
        factors = state.tables["factors"]
        # The loops draw a vector anew when its feature next occurs.
        inplace.clear_short_vectors(factors, _FADED * _size(factors.init_midpoints.astype(float)))
        if state.has_network:
            _reinitialize_units(state, network_seed)
    return period - state.t % period


def _reinitialize_units(state: State, seed: int) -> None:
    """Give each faded unit of the network its initial weights again."""
    n_hidden, n_inputs = state.tables["hidden"].shape[:2]
    first = draw_network(n_inputs // 2, n_hidden, state.capacity, seed)
    for name in ("hidden", "output"):
        table, units = state.tables[name], np.arange(len(first[name]))
        cells = table.storage.take(units)
        has_faded = _size(table.weights_of(cells)) < _FADED * _size(first[name])
        table.storage.put(
            units[has_faded], table.rewritten(cells[has_faded], first[name][has_faded])
        )


def _size(weights: np.ndarray) -> np.ndarray:
    """Return the root mean square of each row."""
    return np.sqrt(np.mean(np.square(weights, dtype=np.float64), axis=-1))
