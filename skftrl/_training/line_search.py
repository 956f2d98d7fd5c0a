"""`learning_rate="auto"`: start from the size of the rows, then double or halve by trial."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from .._input.batch import Batch, Rows, some_rows
from .learner import Learner
from .settings import Settings

TRIAL_ROWS = 20_000
FEWEST_ROWS = 200  # on fewer, a trial is only noise
_MOST_PASSES = 5  # in a trial; also those that count when early stopping decides their number
_MOST_TRIALS = 30
# A little weight on the first rows' loss. On separable data the later rows' loss falls for ever.
_FIRST_HALF = 0.05
_EXTREME = 1e18  # of a norm and of its inverse; trials move at most 2**30 from there

# Pairs need more rows than single features do before they show their worth.
_FACTOR_TRIAL_ROWS = 100_000
_FACTOR_LEAST_GAIN = 1e-3  # where pairs do not matter, ever smaller rates gain ever less


def measure_sizes(sample: sp.csr_matrix) -> tuple[float, float]:
    """The root mean squares of the rows' norms and of the non-zero values; 1 if there are none."""
    largest = np.abs(sample.data).max(initial=0.0)
    if not largest:
        return 1.0, 1.0
    squares = np.square(sample.data / largest).sum()
    sizes = largest * np.sqrt(squares / np.array([sample.shape[0], sample.nnz]))
    return tuple(sizes.clip(1 / _EXTREME, _EXTREME).tolist())


def walk(
    start: np.ndarray, loss_at: Callable[[np.ndarray], np.ndarray], least_gain: float = 0.0
) -> np.ndarray:
    """For each model, double its rate while that lowers its loss, or else halve it likewise."""
    rates, best = start.copy(), np.nan_to_num(loss_at(start), nan=np.inf)
    factor = np.full(len(rates), 2.0)
    walking = np.ones(len(rates), bool)
    behind, ahead = np.full((2, len(rates)), np.nan)  # the losses on either side of the best
    for trial in range(_MOST_TRIALS - 1):
        losses = loss_at(rates * factor)
        better = walking & (losses < best * (1 - least_gain))
        behind[better], best[better] = best[better], losses[better]
        rates[better] *= factor[better]
        if trial == 0:
            factor[~better], behind[~better] = 0.5, losses[~better]
        else:
            ahead[walking & ~better] = losses[walking & ~better]
            walking = better
        if not walking.any():
            break
    return rates * factor ** _vertex(behind, best, ahead)


def _vertex(behind: np.ndarray, best: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """Where a parabola through losses at -1, 0 and 1 is lowest, or 0 if they form no valley.

    A factor of two in the rate can cost a tenth of the loss, so whole steps are too coarse.
    Quarters are fine enough, and keep the losses' last bits out of the result.
    """
    with np.errstate(all="ignore"):
        vertex = (behind - ahead) / (2 * (behind - 2 * best + ahead))
    return np.where((behind >= best) & (ahead >= best), np.nan_to_num(4 * vertex).round() / 4, 0)


def try_rates(
    build: Callable[[np.ndarray], Learner],
    start: np.ndarray,
    sample: Batch,
    settings: Settings,
    seed: int,
    n_passes: int,
) -> np.ndarray:
    """The rates with the least progressive loss on some rows, above all on their second half."""
    rows = some_rows(sample.rows, TRIAL_ROWS, seed if settings.shuffle else None)

    def loss_at(rates: np.ndarray) -> np.ndarray:
        trial = _without_history(build(rates))
        trial.learn_rows(sample, rows[: len(rows) // 2], repeated=True)
        trial.learn_rows(sample, rows[len(rows) // 2 :])
        return trial.standard_losses(trial.progress.fresh + _FIRST_HALF * trial.progress.repeated)

    rates = walk(start, loss_at) if _can_tell(sample, rows) else start
    # Each pass adds as much to z as the first, so more of them need smaller steps.
    return rates / np.sqrt(_counted(n_passes, settings))


def try_factor_rate(
    build: Callable[[float], Learner],
    start: float,
    sample: Batch,
    settings: Settings,
    seed: int,
    n_passes: int,
) -> float:
    """The factors' rate with the least loss on held-out rows, after several passes over others.

    Factors learn rare features by heart when they meet the same rows again, which the progressive
    loss of one pass cannot show.
    """
    rows = some_rows(sample.rows, _FACTOR_TRIAL_ROWS, seed if settings.shuffle else None)
    cut, n_tried = len(rows) * 4 // 5, min(n_passes, _MOST_PASSES)

    def loss_at(rates: np.ndarray) -> np.ndarray:
        trial = _without_history(build(rates.item()))
        for _ in range(n_tried):
            trial.learn_pass(sample._replace(rows=rows[:cut]))
        return trial.standard_losses(trial.evaluate(sample._replace(rows=rows[cut:])))

    if n_passes > 1 and _can_tell(sample, rows):
        start = walk(np.array([start]), loss_at, _FACTOR_LEAST_GAIN).item()
    return start * (n_tried / _counted(n_passes, settings)) ** 0.5


def _counted(n_passes: int, settings: Settings) -> int:
    return min(n_passes, _MOST_PASSES) if settings.early_stopping else n_passes


def _can_tell(sample: Batch, rows: Rows) -> bool:
    y = sample.pick(rows)[0]
    return len(y) >= FEWEST_ROWS and bool((y != y[0]).any())


def _without_history(trial: Learner) -> Learner:
    trial.progress.stride = 2**40  # marks would only cut the blocks short
    return trial
