"""Choosing `learning_rate="auto"` by trials: start from a guess, then double or halve it."""

from collections.abc import Callable

import numpy as np

from .._input.batch import Batch, RowIndices, some_rows
from .._settings import Settings

TRIAL_ROWS = 20_000
_FEWEST_ROWS = 200  # on fewer, a trial is only noise
_MAX_TRIALS = 30
# The first half of a trial counts a little. On separable data, the loss of the second half alone
# would favour ever higher rates.
FIRST_HALF_WEIGHT = 0.05
# While the rows show no signal, each halving gains a little, down to a rate that never learns.
_LEAST_GAIN_OF_HALVING = 0.003
FIRST_TRIAL = 0.5  # times the first guess. Without a signal this rate stays.
# A rate that is too high costs less and less as a stream goes on, and one that is too low does not.
_FLOOR_WITHOUT_SIGNAL = 0.25  # of the first guess
_NO_STEPS = 2.0**-20  # likewise


def line_search(
    start: np.ndarray, loss_at: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """For each candidate, double its rate while that gains, or else halve it while that does.

    Returns the rates, and the least loss of each.
    """
    rates, best = start.copy(), np.nan_to_num(loss_at(start), nan=np.inf)
    ratio = np.full(len(rates), 2.0)
    is_moving = np.ones(len(rates), bool)
    behind, ahead = np.full((2, len(rates)), np.nan)  # the losses on either side of the best
    for trial in range(_MAX_TRIALS - 1):
        losses = loss_at(rates * ratio)
        least_gain = np.where(ratio > 1, 0, _LEAST_GAIN_OF_HALVING)
        better = is_moving & (losses < best * (1 - least_gain))
        behind[better], best[better] = best[better], losses[better]
        rates[better] *= ratio[better]
        if trial == 0:
            ratio[~better], behind[~better] = 0.5, losses[~better]
        else:
            ahead[is_moving & ~better] = losses[is_moving & ~better]
            is_moving = better
        if not is_moving.any():
            break
    return rates * ratio ** vertex(behind, best, ahead), best


def vertex(behind: np.ndarray, best: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """Return where a parabola through losses at -1, 0 and 1 is lowest, or 0 if it has no minimum.

    Doubling the rate can cost a tenth of the loss, so whole steps are too coarse. Quarters are fine
    enough, and keep the losses' last bits out of the result.
    """
    with np.errstate(all="ignore"):
        lowest = (behind - ahead) / (2 * (behind - 2 * best + ahead))
    return np.where((behind >= best) & (ahead >= best), np.nan_to_num(4 * lowest).round() / 4, 0)


def search_rates(
    start: np.ndarray, loss_at: Callable[[np.ndarray], np.ndarray], is_stream: bool
) -> np.ndarray:
    """For each candidate, the rate near its first guess at which a trial has the least loss."""
    rates, losses = line_search(start * FIRST_TRIAL, loss_at)
    floor = start * _FLOOR_WITHOUT_SIGNAL
    if is_stream and (rates < floor).any():
        has_signal = losses < (1 - _LEAST_GAIN_OF_HALVING) * loss_at(start * _NO_STEPS)
        rates = np.maximum(rates, np.where(has_signal, 0, floor))
    return rates


def trial_rows(batch: Batch, settings: Settings, seed: int) -> RowIndices:
    """The rows that each trial learns. A model that forgets needs them in their order."""
    forgets = settings.half_life is not None and settings.half_life < len(batch.rows)
    return some_rows(batch.rows, TRIAL_ROWS, seed if settings.shuffle and not forgets else None)


def can_tell(batch: Batch, rows: RowIndices) -> bool:
    """Whether these rows are enough for a trial, and their targets differ."""
    y = batch.targets_of(rows)[0]
    return len(y) >= _FEWEST_ROWS and bool((y != y[0]).any())
