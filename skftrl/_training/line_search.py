"""`learning_rate="auto"`: start from the size of the rows, then double or halve by trial."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._input.batch import Batch, Rows, some_rows
from .call import Call
from .learner import Learner

TRIAL_ROWS = 20_000
FEWEST_ROWS = 200  # on fewer, a trial is only noise
_MAX_PASSES = 5  # that count when early stopping decides their number
_MAX_TRIALS = 30
# A little weight on the first rows' loss. On separable data the later rows' loss falls for ever.
_FIRST_HALF = 0.05
_EXTREME = 1e18  # of a norm and of its inverse; trials move at most 2**30 from there
# While the rows show no signal, each halving gains a little, down to a rate that never learns.
_LEAST_GAIN_OF_HALVING = 0.003
_FIRST_TRIAL = 0.5  # of the first guess. Such rows keep this rate, which suits noisy targets.
# A rate that is too high costs less and less as a stream goes on, and one that is too low does not.
_FLOOR_WITHOUT_SIGNAL = 0.25  # of the first guess
_NO_STEPS = 2.0**-20  # likewise


class Found(NamedTuple):
    """For each candidate."""

    rates: np.ndarray
    losses: np.ndarray  # NaN if there was no trial


def measure_sizes(sample: sp.csr_matrix) -> tuple[float, float]:
    """The root mean squares of the rows' norms and of the non-zero values; 1 if there are none."""
    largest = np.abs(sample.data).max(initial=0.0)
    if not largest:
        return 1.0, 1.0
    squares = np.square(sample.data / largest).sum()
    sizes = largest * np.sqrt(squares / np.array([sample.shape[0], sample.nnz]))
    return tuple(sizes.clip(1 / _EXTREME, _EXTREME).tolist())


def line_search(
    start: np.ndarray,
    loss_at: Callable[[np.ndarray], np.ndarray],
    gain_of_doubling: float = 0.0,
    gain_of_halving: float = 0.0,
) -> Found:
    """For each candidate, double its rate while that gains enough, or else halve it likewise."""
    rates, best = start.copy(), np.nan_to_num(loss_at(start), nan=np.inf)
    ratio = np.full(len(rates), 2.0)
    is_moving = np.ones(len(rates), bool)
    behind, ahead = np.full((2, len(rates)), np.nan)  # the losses on either side of the best
    for trial in range(_MAX_TRIALS - 1):
        losses = loss_at(rates * ratio)
        least_gain = np.where(ratio > 1, gain_of_doubling, gain_of_halving)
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
    return Found(rates * ratio ** vertex(behind, best, ahead), best)


def vertex(behind: np.ndarray, best: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """Where a parabola through losses at -1, 0 and 1 is lowest, or 0 if they form no valley.

    Doubling the rate can cost a tenth of the loss, so whole steps are too coarse. Quarters are
    fine enough, and keep the losses' last bits out of the result.
    """
    with np.errstate(all="ignore"):
        lowest = (behind - ahead) / (2 * (behind - 2 * best + ahead))
    return np.where((behind >= best) & (ahead >= best), np.nan_to_num(4 * lowest).round() / 4, 0)


def try_rates(
    new_trial: Callable[[np.ndarray], Learner], start: np.ndarray, sample: Batch, call: Call
) -> Found:
    """The rates with the least progressive loss on some rows."""
    rows = trial_rows(sample, call, TRIAL_ROWS)

    def loss_at(rates: np.ndarray) -> np.ndarray:
        return second_half_losses(new_trial(rates), sample, rows)

    found = Found(start, np.full(len(start), np.nan))
    if can_tell(sample, rows):
        found = line_search(start * _FIRST_TRIAL, loss_at, 0.0, _LEAST_GAIN_OF_HALVING)
        floor = start * _FLOOR_WITHOUT_SIGNAL
        if call.n_passes is None and (found.rates < floor).any():
            has_signal = found.losses < (1 - _LEAST_GAIN_OF_HALVING) * loss_at(start * _NO_STEPS)
            found = found._replace(rates=np.maximum(found.rates, np.where(has_signal, 0, floor)))
    # Each pass adds as much to z as the first, so more of them need smaller steps.
    return found._replace(rates=found.rates / np.sqrt(counted_passes(call)))


def second_half_losses(trial: Learner, sample: Batch, rows: Rows) -> np.ndarray:
    """Learn the rows, and return each candidate's progressive loss, above all on the later ones."""
    trial.learn_rows(sample, rows[: len(rows) // 2])
    first_half = trial.history.fresh.copy()
    trial.history.fresh[:] = 0
    trial.learn_rows(sample, rows[len(rows) // 2 :])
    return trial.standard_losses(trial.history.fresh + _FIRST_HALF * first_half)


def trial_rows(sample: Batch, call: Call, count: int) -> Rows:
    return some_rows(sample.rows, count, call.seed if call.leader.shuffle else None)


def counted_passes(call: Call) -> int:
    n_passes = call.n_passes or 1
    return min(n_passes, _MAX_PASSES) if call.leader.early_stopping else n_passes


def can_tell(sample: Batch, rows: Rows) -> bool:
    y = sample.targets_of(rows)[0]
    return len(y) >= FEWEST_ROWS and bool((y != y[0]).any())
