"""How sure a hasher is of a field, and what changes that."""

from enum import Enum, auto


class State(Enum):
    EMPTY = "empty"  # it has had no value
    PROVISIONAL = "provisional"  # every batch may change its kind, its format and its knots
    AMBIGUOUS = "ambiguous"  # its values have two readings, so it is a category for now
    SETTLED = "settled"

    @property
    def is_open(self) -> bool:
        """Whether each batch is sampled. Otherwise the compiled code reports what is new."""
        return self in (State.PROVISIONAL, State.AMBIGUOUS)


class Event(Enum):
    NEW_VALUE = auto()  # in a field whose values were absent, or too alike to tell much
    FEW_VALUES = auto()  # they have one reading, but there are too few to be sure
    ENOUGH_VALUES = auto()
    TWO_READINGS = auto()
    NO_LONGER_FITS = auto()  # see drift.py


TRANSITIONS = {
    (State.EMPTY, Event.NEW_VALUE): State.PROVISIONAL,
    (State.PROVISIONAL, Event.FEW_VALUES): State.PROVISIONAL,
    (State.PROVISIONAL, Event.ENOUGH_VALUES): State.SETTLED,
    (State.PROVISIONAL, Event.TWO_READINGS): State.AMBIGUOUS,
    (State.AMBIGUOUS, Event.FEW_VALUES): State.PROVISIONAL,
    (State.AMBIGUOUS, Event.ENOUGH_VALUES): State.SETTLED,
    (State.AMBIGUOUS, Event.TWO_READINGS): State.AMBIGUOUS,
    (State.SETTLED, Event.NEW_VALUE): State.PROVISIONAL,
    (State.SETTLED, Event.NO_LONGER_FITS): State.PROVISIONAL,
}
