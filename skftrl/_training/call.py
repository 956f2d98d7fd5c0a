"""A training call whose data has been checked."""

from dataclasses import dataclass

from .._input.batch import Batch
from .._input.reader import Schema
from .._settings import Settings
from .initial_coef import InitialCoef


@dataclass(eq=False, slots=True)
class Call:
    candidates: tuple[Settings, ...]  # one, or a group of a search's
    # The settings that decide what all candidates of a search share, in whichever group they lie.
    settings: Settings
    schema: Schema
    batch: Batch
    seed: int
    n_passes: int | None = None  # None for `partial_fit`
    initial_coef: InitialCoef | None = None
    is_search: bool = False
