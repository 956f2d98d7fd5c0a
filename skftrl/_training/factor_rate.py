"""`factor_learning_rate="auto"`.

Factors start at a saddle: each one's gradient is a sum of other factors, which are all small. On a
few rows they only add noise, so a trial on a few rows always favours the rate that never learns.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from .._input.batch import Batch
from .call import Call
from .learner import Learner
from .line_search import (
    TRIAL_ROWS,
    can_tell,
    counted_passes,
    line_search,
    measure_sizes,
    second_half_losses,
    trial_rows,
    vertex,
)

_RATE_AT_NORM_ONE = 0.25  # factors are sized by the rows that they multiply
_MAX_RATE = 0.1  # when a single row, which may be unusually small, is all there is to go by

# In one pass, factors must leave the saddle quickly. Their gradients are far below the weights',
# so they need a smaller `beta` for their steps to adapt. Those steps are then as large as the rate,
# and the noise of all pairs grows with the square of the rate times the row's L1 norm.
_ONE_PASS_BETA = 0.05
_ONE_PASS_RATE_AT_NORM_ONE = 0.8
_ONE_PASS_GAINS = 0.01, 0.1  # asked of a doubling and of a halving, on the first rows

_TRIAL_ROWS = 400_000  # or a quarter of the rows, if that is more
_TRIAL_STEPS = 1_000_000  # as long as that allows three to five passes
_HELD_OUT_ROWS = 20_000  # or a fifth of the trial's rows, if that is less
_LEAST_GAIN = 1e-3  # where pairs do not matter, ever smaller rates gain ever less
_CLEARLY_WORSE = 1.02  # as a ratio of two losses
_MAX_STEPS = 12  # doublings or halvings

NewTrial = Callable[[float], Learner]


def first_guess(rows: sp.csr_matrix, call: Call, is_row_by_row: bool) -> tuple[float, float]:
    """The factors' rate before any trial, and their `beta` as a multiple of the weights'.

    `is_row_by_row` says that the model may not depend on how the rows are cut into calls.
    """
    settings, (row_norm, value_size) = call.candidates[0], measure_sizes(rows)
    if settings.factors is None:
        return _RATE_AT_NORM_ONE / row_norm, 1.0
    if not settings.chooses_rate:
        norm = measure_sizes(rows[:1])[0] if is_row_by_row else row_norm
        return min(_RATE_AT_NORM_ONE / norm, _MAX_RATE, settings.rule.learning_rate), 1.0
    if counted_passes(call) > 1:  # a large `beta` keeps rare features from being learned by heart
        return _RATE_AT_NORM_ONE / row_norm, 1.0
    l1_norm = row_norm**2 / value_size  # exactly so if all values have the same size
    return _ONE_PASS_RATE_AT_NORM_ONE / l1_norm, _ONE_PASS_BETA * value_size


def try_factor_rate(new_trial: NewTrial, start: float, sample: Batch, call: Call) -> float:
    search = _for_one_pass if counted_passes(call) == 1 else _for_several_passes
    return search(new_trial, start, sample, call)


def _for_one_pass(new_trial: NewTrial, start: float, sample: Batch, call: Call) -> float:
    """Keep the first guess, unless even the first rows show that it is wrong."""
    rows = trial_rows(sample, call, TRIAL_ROWS)
    if not can_tell(sample, rows):
        return start

    def loss_at(rates: np.ndarray) -> np.ndarray:
        return second_half_losses(new_trial(rates.item()), sample, rows)

    return line_search(np.array([start]), loss_at, *_ONE_PASS_GAINS).rates.item()


def _for_several_passes(new_trial: NewTrial, start: float, sample: Batch, call: Call) -> float:
    """The rate with the least loss on held-out rows, after the passes over nearly all others.

    Factors learn rare features by heart when they meet the same rows again, which the progressive
    loss of one pass cannot show.
    """
    rows = trial_rows(sample, call, max(_TRIAL_ROWS, len(sample.rows) // 4))
    n_passes = min(max(_TRIAL_STEPS // len(rows), 3), 5, counted_passes(call))
    for_all_passes = (n_passes / counted_passes(call)) ** 0.5
    if not can_tell(sample, rows):
        return start * for_all_passes
    cut = len(rows) - min(len(rows) // 5, _HELD_OUT_ROWS)
    training = sample._replace(rows=rows[:cut])
    held_out = _without_outliers(sample._replace(rows=rows[cut:]), new_trial(start))
    losses: dict[int, float] = {}  # by the number of doublings

    def loss_at(step: int, to_beat: float = np.inf) -> float:
        trial, loss = new_trial(start * 2.0**step), np.inf
        trial.state.reserve(sample.X, cut, n_passes)
        for number in range(n_passes):
            trial.learn_pass(training, repeated=number > 0)
            before, loss = loss, trial.standard_losses(trial.evaluate(held_out)).item()
            if loss > before and loss > _CLEARLY_WORSE * to_beat:  # it will not catch up
                break
        losses[step] = loss
        return loss

    best, least = 0, loss_at(0)
    # Rates that are too low to leave the saddle all do alike, so a tie is no reason to stop.
    for step in range(1, _MAX_STEPS):
        loss = loss_at(step, least)
        if loss < (1 - _LEAST_GAIN) * least:
            best, least = step, loss
        elif best or not loss < _CLEARLY_WORSE * least:
            break
    while -_MAX_STEPS < best <= 0 and (loss := loss_at(best - 1)) < (1 - _LEAST_GAIN) * least:
        best, least = best - 1, loss
    around = [losses.get(best + side, np.nan) for side in (-1, 0, 1)]
    return start * 2.0 ** (best + vertex(*np.array(around)).item()) * for_all_passes


def _without_outliers(batch: Batch, learner: Learner) -> Batch:
    """One wild value among the held-out rows would decide every comparison."""
    state, rows = learner.state, np.asarray(batch.rows)
    blocks = np.array_split(rows, len(rows) // state.block_size(batch.X) + 1)
    is_outlier = np.concatenate([state.standardizer.has_outlier(batch.X.take(b)) for b in blocks])
    return batch._replace(rows=rows[~is_outlier])
