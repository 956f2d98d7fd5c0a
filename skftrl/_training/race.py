"""`learning_rate="auto"` on a stream: a ladder of rates learns side by side, and the best answers.

A leader at the end of the ladder moves the ladder along. Lanes cost time and memory, so once they
have done a fixed amount of work and the lead is steady, only the leader goes on. The race opens
again when the stream is many times as long.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._input.batch import Batch
from .._model.state import State
from .._utils.memory import TooLargeError, free_memory
from .learner import Learner, Race
from .scores import Scores

_ENOUGH_UPDATES = 2**22  # of one lane; they take some tens of milliseconds
_ENOUGH_IF_SMALL = 2**26  # lanes whose cells stay in the cache cost far less
_SMALL_BYTES = 2**22
_ENOUGH_CALLS = 4
_ENOUGH_ROWS = 2000
_STEADY_REVIEWS = 2
_LARGE_CALL = 2**21  # entries; the trial on a sample of such a first call is as good as a race
_REST = 16  # times the length of the last race

# As ratios of two scores. While rows show no signal yet, each lower rate gains a little, down to
# one that would never learn. And a rate that is too high costs ever less as a stream goes on.
_GAIN_OF_RISING = 0.999
_GAIN_OF_FALLING = 0.997
_NEARLY_AS_GOOD = 1.001
_BEYOND_ROUNDING = 0.99999
FEWEST_ROWS = 200  # on which the ladder moves
_LOWEST, _HIGHEST = 2.0**-8, 2.0**40  # times the inverse of the rows' norm


def ladder(n_outputs: int) -> np.ndarray:
    """The rates as multiples of the middle one. Eight lanes of one output fill a vector."""
    if n_outputs == 1:
        return 2.0 ** np.arange(-3, 5)
    return 2.0 ** (1.5 * np.arange(-1, 3 if n_outputs <= 8 else 2))


def is_large(batch: Batch) -> bool:
    return len(batch.rows) * batch.X.mean_length > _LARGE_CALL


def before_call(learner: Learner, batch: Batch) -> None:
    """Open the race, if that is due and there is room."""
    state, race = learner.state, learner.race
    if race is None or state.n_lanes > 1 or state.t < race.opens_at:
        return
    multiples = ladder(state.n_outputs)
    race.opens_at = state.t + 8 * len(batch.rows)
    if (state.t or not is_large(batch)) and _fits(state, batch, len(multiples)):
        with suppress(TooLargeError):
            _set_lanes(learner, [0] * len(multiples), learner.choices.rates * multiples, batch)
            learner.state.leader = int(multiples.searchsorted(1))
            learner.scores = Scores.new(len(multiples), state.t)
            learner.race = Race(opens_at=state.t)


def after_call(learner: Learner, batch: Batch, is_due: bool) -> None:
    """If a review is due, let the best lane lead."""
    state, race, scores = learner.state, learner.race, learner.scores
    if race is None or scores is None:
        return
    race.n_calls += 1
    race.n_updates += len(batch.rows) * batch.X.mean_length * state.n_outputs
    if not is_due:
        return
    before = state.leader
    take_lead(learner)
    race.n_steady = race.n_steady + 1 if abs(state.leader - before) <= 1 else 0
    with suppress(TooLargeError):
        if _move_ladder(learner, scores):
            race.n_steady = 0
        has_lasted = race.n_calls >= _ENOUGH_CALLS and state.t - race.opens_at >= _ENOUGH_ROWS
        is_steady = race.n_steady >= _STEADY_REVIEWS or race.n_calls >= 4 * _ENOUGH_CALLS
        if has_lasted and is_steady and race.n_updates >= (race.budget or _ENOUGH_UPDATES):
            if not race.budget and _is_small(learner.state):
                race.budget = _ENOUGH_IF_SMALL
            else:
                close(learner)


def take_lead(learner: Learner) -> None:
    assert learner.scores is not None
    means, state = learner.scores.means(), learner.state
    if not learner.scores.are_served:
        state.leader = int(np.flatnonzero(means <= _NEARLY_AS_GOOD * means.min())[-1])
    elif means.min() < _BEYOND_ROUNDING * means[state.leader]:
        state.leader = int(means.argmin())


def close(learner: Learner) -> None:
    """Go on with the leader alone."""
    state, race = learner.state, learner.race
    if race is not None and state.n_lanes > 1:
        _set_lanes(learner, [state.leader], learner.choices.rates[[state.leader]])
        opens_at = max(2 * state.t, state.t + _REST * (state.t - race.opens_at))
        learner.race, learner.scores = Race(opens_at=opens_at), None


def _move_ladder(learner: Learner, scores: Scores) -> bool:
    """If the leader is clearly best at one end, replace the other end by copies that go beyond."""
    state, rates, means = learner.state, learner.choices.rates, scores.means()
    leader, last, rate = state.leader, state.n_lanes - 1, rates[state.leader]
    steps = max(state.n_lanes // 2 - 1, 1)
    if state.t < FEWEST_ROWS or not _LOWEST < rate * learner.choices.row_norm < _HIGHEST:
        return False
    if leader == 0 and means[0] < _GAIN_OF_FALLING * means[1] - 1e-6:
        steps = -steps
    elif not (leader == last and means[last] < _GAIN_OF_RISING * means[last - 1] - 1e-6):
        return False
    wanted = np.arange(state.n_lanes) + steps
    sources = wanted.clip(0, last)
    _set_lanes(
        learner, sources.tolist(), rates[sources] * (rates[1] / rates[0]) ** (wanted - sources)
    )
    learner.state.leader = leader - steps
    scores.totals[:-1] = scores.totals[sources]
    return True


def _set_lanes(
    learner: Learner, sources: list[int], rates: np.ndarray, batch: Batch | None = None
) -> None:
    """Copies of these lanes go on at these rates, from the weights that they have."""
    choices = replace(learner.choices, rates=rates, is_chosen=np.ones(len(rates), bool))
    state = learner.state.with_lanes(sources)
    if learner.candidates:  # a learner that was just loaded is about to get its settings
        state = choices.applied_to(state, learner.candidates)
    state.leader = sources.index(learner.state.leader)
    if batch is not None:
        state.reserve(batch.X, len(batch.rows))
    learner.state, learner.choices = state, choices


def _is_small(state: State) -> bool:
    storage = state.tables["weights"].storage
    return storage.count_seen() * storage.shape.cell_bytes <= _SMALL_BYTES


def _fits(state: State, batch: Batch, n_lanes: int) -> bool:
    """Whether the lanes can learn several such batches in a small part of the free memory."""
    storage = state.tables["weights"].storage
    n_features = len(storage.cells) + 4 * _ENOUGH_CALLS * len(batch.rows) * batch.X.mean_length
    size = storage.shape._replace(n_outputs=n_lanes * state.n_outputs).peak_bytes(n_features)
    return size < 2**24 or size < free_memory() / 2
