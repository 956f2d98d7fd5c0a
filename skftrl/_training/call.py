"""A training call whose data has been checked."""

from dataclasses import dataclass

from .._input.batch import Batch
from .._input.reader import Schema
from .._settings import Settings
from .initial_coef import InitialCoef


@dataclass(eq=False, slots=True)
class Call:
    """The settings and the checked data of one call of `fit` or `partial_fit`."""

    candidates: tuple[Settings, ...]  # one model's, or those of a group of a search's candidates
    # What all candidates have in common. For a single model, it is its one candidate.
    settings: Settings
    schema: Schema
    batch: Batch
    seed: int
    n_passes: int | None = None  # None for `partial_fit`
    initial_coef: InitialCoef | None = None
    is_search: bool = False
