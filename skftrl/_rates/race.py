"""Choosing `learning_rate="auto"` on a stream, by a race.

Replicas of the model learn side by side at a grid of rates, and the best one predicts. If the best
is at an end of the grid, the grid moves that way. Replicas cost time and memory, so once they have
done a fixed amount of work and the ranking is steady, only the best goes on. The race opens again
when the stream is many times as long.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._input.batch import Batch
from .._model.layouts import peak_bytes
from .._model.state import State
from .._utils.memory import TooLargeError, free_memory
from .learner import RaceState, RatedLearner
from .scores import Scores

_ENOUGH_UPDATES = 2**22  # of one replica; they take some tens of milliseconds
_ENOUGH_IF_SMALL = 2**26  # replicas whose cells stay in the cache cost far less
_SMALL_BYTES = 2**22
_ENOUGH_CALLS = 4
_ENOUGH_ROWS = 2000
_STEADY_RANKINGS = 2
# If the first batch has over a million entries, the rate is chosen on a sample of it, as in `fit`.
# If it has many features too, a race would cost as much as a dozen batches, so it waits until that
# is a small share of the stream.
_LARGE_CALL = 2**20
_LARGE_WAIT = 64  # calls
_REST = 16  # times the length of the last race

# The next three are ratios of two scores. While the rows show no signal, each lower rate gains a
# little, down to one that would never learn. A rate that is too high costs ever less as a stream
# goes on. So the grid moves up on less evidence than down.
_GAIN_OF_RISING = 0.999
_GAIN_OF_FALLING = 0.997
_BEHIND = 1.02
_REFRESHED_AFTER = 1.1  # times the rows at the last time
# And so many more, as on a few rows the best replica may only have been lucky.
_ROWS_OF_EVIDENCE = 500
_NEARLY_AS_GOOD = 1.001
_BEYOND_ROUNDING = 0.99999
FEWEST_ROWS = 200  # before the grid may move
_LOWEST, _HIGHEST = 2.0**-8, 2.0**40  # times the inverse of the rows' norm


def rate_grid(n_outputs: int) -> np.ndarray:
    """Return the rates as multiples of the present one. Eight single outputs fill a vector."""
    if n_outputs == 1:
        return 2.0 ** np.arange(-3, 5)
    return 2.0 ** (1.5 * np.arange(-1, 3 if n_outputs <= 8 else 2))


def is_large(batch: Batch) -> bool:
    return len(batch.rows) * batch.X.mean_length > _LARGE_CALL


def open_if_cheap(learner: RatedLearner, batch: Batch) -> None:
    """Open the race before this batch, unless that would cost too much time or memory."""
    state, race = learner.state, learner.race
    assert race is not None
    multiples = rate_grid(state.n_outputs)
    is_early = is_large(batch) and state.t < _LARGE_WAIT * len(batch.rows)
    if is_early and (state.t == 0 or not _is_small(state, len(multiples))):
        race.opens_at = _LARGE_WAIT * len(batch.rows) if state.t else 1
        return
    race.opens_at = 2 * state.t + 1
    if _fits(state, batch, len(multiples)):
        with suppress(TooLargeError):
            _set_replicas(
                learner, [0] * len(multiples), learner.auto_params.rates * multiples, batch
            )
            learner.state.best_replica = int(multiples.searchsorted(1))
            learner.scores = Scores.new(len(multiples), state.t)
            learner.race = RaceState(opens_at=state.t)


def after_call(learner: RatedLearner, batch: Batch, is_due: bool) -> None:
    """Count the call. If a ranking is due, pick the best replica, and move the grid or close it."""
    state, race, scores = learner.state, learner.race, learner.scores
    if race is None or scores is None:
        return
    race.n_calls += 1
    race.n_updates += len(batch.rows) * batch.X.mean_length * state.n_outputs
    if not is_due:
        return
    before = state.best_replica
    pick_best(learner)
    race.n_steady = race.n_steady + 1 if abs(state.best_replica - before) <= 1 else 0
    with suppress(TooLargeError):
        if _move_grid(learner, scores):
            race.n_steady = 0
        elif _is_due_a_refresh(race, state.t) and _refresh(learner, scores):
            race.refreshed_at = state.t
        has_lasted = race.n_calls >= _ENOUGH_CALLS and state.t - race.opens_at >= _ENOUGH_ROWS
        is_steady = race.n_steady >= _STEADY_RANKINGS or race.n_calls >= 4 * _ENOUGH_CALLS
        if has_lasted and is_steady and race.n_updates >= (race.budget or _ENOUGH_UPDATES):
            if not race.budget and _is_small(learner.state):
                race.budget = _ENOUGH_IF_SMALL
            else:
                close(learner)


def pick_best(learner: RatedLearner) -> None:
    """Let the replica with the least loss predict.

    Among near ties in a first call, the fastest wins.
    """
    assert learner.scores is not None
    means, state = learner.scores.means(), learner.state
    if not learner.scores.are_served:
        state.best_replica = int(np.flatnonzero(means <= _NEARLY_AS_GOOD * means.min())[-1])
    elif means.min() < _BEYOND_ROUNDING * means[state.best_replica]:
        state.best_replica = int(means.argmin())


def close(learner: RatedLearner) -> None:
    """Close the race, and go on with the best replica alone."""
    state, race = learner.state, learner.race
    if race is not None and state.n_replicas > 1:
        _set_replicas(
            learner, [state.best_replica], learner.auto_params.rates[[state.best_replica]]
        )
        opens_at = max(2 * state.t, state.t + _REST * (state.t - race.opens_at))
        learner.race, learner.scores = RaceState(opens_at=opens_at), None


def _move_grid(learner: RatedLearner, scores: Scores) -> bool:
    """Move the grid if the rate at one end is clearly the best, and return whether it moved.

    The replicas at the other end are replaced by copies of the best, at rates beyond it.
    """
    state, rates = learner.state, learner.auto_params.rates
    best, last, steps = state.best_replica, state.n_replicas - 1, max(state.n_replicas // 2 - 1, 1)
    if 0 < best < last or state.t < FEWEST_ROWS:
        return False
    if not _LOWEST < rates[best] * learner.auto_params.sizes.norm < _HIGHEST:
        return False
    means = scores.means()
    if best == 0 and means[0] < _GAIN_OF_FALLING * means[1] - 1e-6:
        steps = -steps
    elif not (best == last and means[last] < _GAIN_OF_RISING * means[last - 1] - 1e-6):
        return False
    wanted = np.arange(state.n_replicas) + steps
    sources = wanted.clip(0, last)
    _set_replicas(
        learner, sources.tolist(), rates[sources] * (rates[1] / rates[0]) ** (wanted - sources)
    )
    learner.state.best_replica = best - steps
    scores.totals[:-1] = scores.totals[sources]
    return True


def _is_due_a_refresh(race: RaceState, step: int) -> bool:
    return step >= _REFRESHED_AFTER * race.refreshed_at + _ROWS_OF_EVIDENCE


def _refresh(learner: RatedLearner, scores: Scores) -> bool:
    """Replace the slower replicas by copies of the best, if they have fallen behind.

    This is for regression. A run of large errors swells n, and a slow replica would never catch up.
    In classification it does, and may then be the better for having ignored the noise.
    """
    best = learner.state.best_replica
    if not (learner.state.target_scaler.loss.is_residual and best):
        return False
    means = scores.means()
    if means[best - 1] < _BEHIND * means[best]:
        return False
    sources = np.arange(len(means)).clip(best)
    _set_replicas(learner, sources.tolist(), learner.auto_params.rates)
    learner.state.best_replica = best
    scores.totals[:-1] = scores.totals[sources]
    return True


def _set_replicas(
    learner: RatedLearner, sources: list[int], rates: np.ndarray, batch: Batch | None = None
) -> None:
    """Replace the replicas by copies of the `sources`, which go on learning at these rates."""
    auto_params = replace(learner.auto_params, rates=rates, is_automatic=np.ones(len(rates), bool))
    state = learner.state.with_replicas(sources)
    if learner.candidates:  # a learner that was just loaded is about to get its settings
        state = auto_params.applied_to(state, learner.candidates)
    state.best_replica = sources.index(learner.state.best_replica)
    if batch is not None:
        state.reserve(batch.X, len(batch.rows))
    learner.state, learner.auto_params = state, auto_params


def _is_small(state: State, n_copies: int = 1) -> bool:
    """Whether so many copies of the cells in use stay in the processor's cache."""
    storage = state.tables["weights"].storage
    return n_copies * storage.count_seen() * storage.shape.cell_bytes <= _SMALL_BYTES


def _fits(state: State, batch: Batch, n_replicas: int) -> bool:
    """Whether the replicas can learn several such batches in a small part of the free memory."""
    n_more = 4 * _ENOUGH_CALLS * len(batch.rows) * batch.X.mean_length
    shape = state.tables["weights"].shape._replace(n_outputs=n_replicas * state.n_outputs)
    size = peak_bytes([shape], state.index.n_used.item() + n_more)
    return size < 2**24 or size < free_memory() / 2
