"""How sure a hasher is of a field, and what changes that."""

from enum import Enum, auto


class FieldState(Enum):
    EMPTY = "empty"  # it has had no value
    PROVISIONAL = "provisional"  # every batch may change its kind, its format and its knots
    AMBIGUOUS = "ambiguous"  # its values have two readings, so it is a category for now
    SETTLED = "settled"

    @property
    def is_open(self) -> bool:
        """Whether each batch is sampled. If not, the compiled code reports unexpected values."""
        return self in (FieldState.PROVISIONAL, FieldState.AMBIGUOUS)


class Event(Enum):
    NEW_VALUE = auto()  # in a field whose values were absent, or too alike to tell much
    FEW_VALUES = auto()  # they have one reading, but there are too few to be sure
    ENOUGH_VALUES = auto()
    TWO_READINGS = auto()
    NO_LONGER_FITS = auto()  # see drift.py


TRANSITIONS = {
    (FieldState.EMPTY, Event.NEW_VALUE): FieldState.PROVISIONAL,
    (FieldState.PROVISIONAL, Event.FEW_VALUES): FieldState.PROVISIONAL,
    (FieldState.PROVISIONAL, Event.ENOUGH_VALUES): FieldState.SETTLED,
    (FieldState.PROVISIONAL, Event.TWO_READINGS): FieldState.AMBIGUOUS,
    (FieldState.AMBIGUOUS, Event.FEW_VALUES): FieldState.PROVISIONAL,
    (FieldState.AMBIGUOUS, Event.ENOUGH_VALUES): FieldState.SETTLED,
    (FieldState.AMBIGUOUS, Event.TWO_READINGS): FieldState.AMBIGUOUS,
    (FieldState.SETTLED, Event.NEW_VALUE): FieldState.PROVISIONAL,
    (FieldState.SETTLED, Event.NO_LONGER_FITS): FieldState.PROVISIONAL,
}
