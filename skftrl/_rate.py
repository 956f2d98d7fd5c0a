"""`learning_rate="auto"`: start from the size of the rows, then double or halve by trial."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

TRIAL_ROWS = 20_000
FEWEST_ROWS = 200  # on fewer, a trial is only noise
MOST_PASSES = 5  # that count towards the rate, when early stopping decides their number
_MOST_TRIALS = 30
_EXTREME = 1e18  # of a norm and of its inverse; trials move at most 2**30 from there


def measure_sizes(sample: sp.csr_matrix) -> tuple[float, float]:
    """The root mean squares of the rows' norms and of the non-zero values; 1 if there are none."""
    largest = np.abs(sample.data).max(initial=0.0)
    if not largest:
        return 1.0, 1.0
    squares = np.square(sample.data / largest).sum()
    sizes = largest * np.sqrt(squares / np.array([sample.shape[0], sample.nnz]))
    return tuple(sizes.clip(1 / _EXTREME, _EXTREME).tolist())


def walk(start: np.ndarray, loss_at: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """For each model, double its rate while that lowers its loss, or else halve it likewise."""
    rates, best = start.copy(), loss_at(start)
    factor = np.full(len(rates), 2.0)
    walking = np.ones(len(rates), bool)
    for trial in range(_MOST_TRIALS - 1):
        losses = loss_at(rates * factor)
        better = walking & (losses < best)
        rates, best = np.where(better, rates * factor, rates), np.where(better, losses, best)
        if trial == 0:
            factor[~better] = 0.5
        else:
            walking = better
        if not walking.any():
            break
    return rates
