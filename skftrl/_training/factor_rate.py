"""`factor_learning_rate="auto"`: a check of the first guess on a bounded sample.

Factors start at a saddle, which too low a rate never leaves. At too high a rate they learn rare
features by heart when they meet the same rows again. Only held-out rows can tell which it is.
"""

from collections.abc import Callable

import numpy as np

from .._input.batch import Rows, some_rows
from .call import Call
from .learner import Learner, Pass
from .line_search import TRIAL_ROWS, can_tell, counted_passes, vertex

# Factors pay only once each feature has been met often. So the check takes a million entries, or
# four million where those are many for each feature, and then stay in the cache.
_ENTRIES, _MORE_ENTRIES, _MANY_FOR_A_FEATURE = 2**20, 2**22, 50
_MOST_PASSES = 4
_HELD_OUT_SHARE = 0.2
_LEAST_GAIN = 1e-3  # where pairs do not matter, ever smaller rates gain ever less
_CLEAR_GAIN = 0.05
_CLEARLY_WORSE = 1.02  # as a ratio of two losses
_MAX_STEPS = 4  # doublings or halvings


def checked_factor_rate(new_trial: Callable[[float], Learner], start: float, call: Call) -> float:
    batch, n_passes = call.batch, min(counted_passes(call), _MOST_PASSES)
    start *= (n_passes / counted_passes(call)) ** 0.5
    # In one pass over a sample factors only add noise, and it can tell only if that is too much.
    n_doublings, halving_gain = (_MAX_STEPS, _LEAST_GAIN) if n_passes > 1 else (0, _CLEAR_GAIN)
    rows = _rows_to_check(call) if n_passes > 1 else some_rows(batch.rows, TRIAL_ROWS, call.seed)
    if not can_tell(batch, rows):
        return start
    n_held = int(_HELD_OUT_SHARE * len(rows))
    held_out, losses = batch._replace(rows=rows[:n_held]), {}

    def loss_at(step: int, to_beat: float = np.inf) -> float:
        trial, loss = new_trial(start * 2.0**step), np.inf
        for number in range(n_passes):
            how = Pass(repeated=number > 0, follows=call.n_passes is None)
            trial.learn_rows(batch, trial.next_order(rows[n_held:]), how)
            before, loss = loss, trial.mean_scores(held_out).item()
            if loss > before and loss > _CLEARLY_WORSE * to_beat:  # it will not catch up
                break
        losses[step] = loss
        return loss

    best, least = 0, loss_at(0)
    # Rates that are too low to leave the saddle all do alike, so a tie is no reason to stop.
    for step in range(1, n_doublings):
        loss = loss_at(step, least)
        if loss < (1 - _LEAST_GAIN) * least:
            best, least = step, loss
        elif best or not loss < _CLEARLY_WORSE * least:
            break
    while -_MAX_STEPS < best <= 0 and (loss := loss_at(best - 1)) < (1 - halving_gain) * least:
        best, least = best - 1, loss
    around = np.array([losses.get(best + side, np.nan) for side in (-1, 0, 1)])
    return start * 2.0 ** (best + vertex(*around).item())


def _rows_to_check(call: Call) -> Rows:
    X, rows = call.batch.X, call.batch.rows
    few = X.take_spaced(rows, 50)
    row_length = max(few.nnz // few.shape[0], 1)
    rows = some_rows(rows, _MORE_ENTRIES // row_length + 1, call.seed)
    fewer = rows[: _ENTRIES // row_length + 1]
    if len(fewer) < len(rows):
        columns = X.take(np.asarray(fewer)).indices
        if len(columns) < _MANY_FOR_A_FEATURE * np.count_nonzero(np.diff(np.sort(columns))):
            return fewer
    return rows
