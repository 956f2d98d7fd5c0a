"""The part of a model in training that the automatic rates read and change."""

from dataclasses import dataclass
from typing import Protocol

from .._model.state import State
from .._settings import Settings
from .auto_params import AutoParams
from .scores import Scores
from .sizes import RunningSizes


@dataclass(eq=False)
class RaceState:
    """The progress of the race between rates, which `race.py` runs."""

    opens_at: int  # the step at which it will open or, if it is open, at which it did
    n_calls: int = 0
    n_updates: int = 0
    n_steady: int = 0  # rankings in a row that have hardly changed the best rate
    refreshed_at: int = 0  # the step at which the slower replicas last copied the best
    budget: int = 0  # of updates, if the usual one has been extended


class RatedLearner(Protocol):
    """`skftrl._training.learner.Learner` is one."""

    state: State
    auto_params: AutoParams
    candidates: tuple[Settings, ...]
    race: RaceState | None
    scores: Scores | None
    sizes: RunningSizes | None
