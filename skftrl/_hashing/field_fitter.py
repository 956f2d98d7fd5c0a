"""Fitting one field on one batch: its kind, its format, its knots, and its next state.

states.py has the states. Once a field is settled, its statistics are dropped, unless its values
were too alike to tell much, as those of a column of zeros are. The compiled code then reports any
other value, which makes the field provisional again.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .inference import gathered, infer, sample_of
from .kinds import KINDS, Category, Field, Name, record
from .kinds.curved import Curved
from .monotone import infer_monotone
from .names import around
from .parameters import HasherParams
from .rows import Naming, Rows
from .shapes import first_shapes
from .states import TRANSITIONS, Event, FieldState
from .stats import ENOUGH_VALUES, Ambiguous, ColumnStats, Sample

_FEW_VALUES = 8


class FitContext(NamedTuple):
    parameters: HasherParams
    rows: Rows
    first_row: int  # the number of the first of them in the stream
    is_final: bool  # whether they are all the data, as in `fit`


class Progress(NamedTuple):
    """What is known of a field so far."""

    field: Field | None  # None before its first batch, and for a record
    state: FieldState
    stats: ColumnStats
    ambiguity: str | None = None  # why it is ambiguous


class FieldFitter:
    def __init__(self, context: FitContext, name: Name, before: Progress, is_late: bool) -> None:
        self.context, self.name, self.is_late = context, name, is_late
        self.earlier, self.state, self.stats = before.field, before.state, before.stats
        self.format = context.parameters.formats.get(name)
        self.kind = context.parameters.named.get(name)  # if it is not to be inferred
        if self.earlier is not None and self.earlier.inferred and not self.earlier.flexible:
            self.kind = self.earlier.kind  # its range has no room for another
        self.is_monotone = name in context.parameters.monotone
        if self.is_monotone and self.earlier is not None and self._has_had_numbers():
            self.kind = self.earlier.kind
        if not self.state.is_open:
            self.stats = replace(self.stats, n_recent=0)
        if not self.stats.n_values:
            self.stats = replace(self.stats, first_row=context.first_row)

    def fit(self, unexpected: list[int] | None, was_settled: bool) -> Progress | None:
        """Fit the field. Return None if the batch has nothing new for it.

        The `unexpected` rows are looked at, whichever others are sampled.
        """
        earlier, state = self.earlier, self.state
        sample = sample_of(self.context.rows, self.name, also=unexpected)
        if not sample.values and earlier is not None and earlier.skips_missing:
            return None
        stats = self._gathered(sample)
        if not state.is_open:
            if stats.n_distinct > self.stats.n_distinct:
                state = TRANSITIONS[state, Event.NEW_VALUE]
            elif earlier is not None:
                return None
        found = Progress(None, state, stats)
        if not self._is_record(stats):
            found = self._inferred(found, sample)
        if was_settled and earlier is not None and _contradicts(earlier, self.stats, found):
            # It may be one bad batch, so it does not count. The next is believed.
            return Progress(earlier.not_expecting(), state, self.stats)
        if found.field is None or state is FieldState.EMPTY:
            return found
        return found._replace(state=TRANSITIONS[state, _event_of(found)])

    def _has_had_numbers(self) -> bool:
        has_curve = isinstance(self.earlier, Curved) and bool(self.earlier.curves)
        return has_curve or bool(self.stats.sorted_numbers)

    def _gathered(self, sample: Sample) -> ColumnStats:
        with Naming(self.name):
            if self.is_monotone:  # the dtype `category` does not take the order from its numbers
                sample = sample._replace(is_categorical=False)
            return gathered(self.stats, sample, self.kind, self.format)

    def _is_record(self, stats: ColumnStats) -> bool:
        if self.kind is not None or self.is_monotone or not stats.records.n_records:
            return False
        # A record need not wait for more rows if there are none, or if a leaf was named.
        named = *self.context.parameters.named, *self.context.parameters.monotone
        has_named_leaf = any(str(self.name) in around(at) for at in named)
        return record.is_record(
            stats.records, stats.n_values, self.context.is_final or has_named_leaf
        )

    def _inferred(self, progress: Progress, sample: Sample) -> Progress:
        """Infer the field from the statistics. If the sample is ambiguous, all rows are read."""
        rows, stats = self.context.rows, progress.stats
        field, ambiguity = self._read_as(stats, sample)
        if ambiguity and len(sample.values) < sample.n_present:
            stats = self._gathered(sample_of(rows, self.name, rows.n_rows))
            field, ambiguity = self._read_as(stats, sample)
        is_named = self.name in self.context.parameters.named
        if ambiguity and (self.context.is_final or is_named or self.is_monotone):
            raise ValueError(ambiguity)
        if self.is_monotone and isinstance(field, Curved):
            field = replace(field, is_monotone=True)
        with Naming(self.name):
            field = field.learn(self.earlier, sample, stats, self.context.is_final)
            if not is_named:
                field = self._placed(field, stats)
                stats.shapes = self._shapes(field, stats, sample)
        if ambiguity:
            stats.shorten()
        return Progress(field, progress.state, stats, ambiguity)

    def _read_as(self, stats: ColumnStats, sample: Sample) -> tuple[Field, str | None]:
        """Return the field. If its values are ambiguous, return a category, and the reason."""
        if self.format is not None:
            return KINDS["time"].in_format(self.name, self.format, stats), None
        try:
            with Naming(self.name):
                if self.kind is None and self.is_monotone:
                    return infer_monotone(self.name, stats, sample), None
                if self.kind is None:
                    return infer(self.name, stats), None
                field = KINDS[self.kind].infer(self.name, stats, is_named=True) or self.earlier
        except Ambiguous as error:
            return Category(self.name, tidy=True), f"The field {self.name!r} {error}"
        assert field is not None  # only a vector can fail, and then it has been one
        return field, None

    def _placed(self, field: Field, stats: ColumnStats) -> Field:
        """Add to an inferred field what depends on its range of columns."""
        times_as_text = self.earlier is None or self.earlier.times_as_text  # a stored one may not
        field = replace(field, inferred=True, times_as_text=times_as_text)
        if self.is_late:
            return replace(field, flexible=True, skips_missing=True)
        # Its ramps are centred, so only an entry tells a missing value from the mean.
        if self.is_monotone:
            skips_missing = False
        elif stats.was_settled and self.earlier is not None:
            skips_missing = self.earlier.skips_missing
        else:
            n_rows = self.context.first_row + self.context.rows.n_rows - stats.first_row
            skips_missing = stats.n_present < n_rows / 2
        flexible = field.can_cross if self.earlier is None else self.earlier.flexible
        return replace(field, flexible=flexible, skips_missing=skips_missing)

    def _shapes(self, field: Field, stats: ColumnStats, sample: Sample) -> np.ndarray:
        """Return the counts of shapes since the field's kind last changed."""
        counts = first_shapes(field, sample.values)
        if self.earlier is None or self.earlier.kind != field.kind or stats.shapes is None:
            return counts
        return stats.shapes + counts


def _contradicts(earlier: Field, before: ColumnStats, found: Progress) -> bool:
    """Whether a settled field would change its kind or its format."""
    if found.field is None or found.ambiguity or found.field.kind != earlier.kind:
        return True
    if not earlier.inferred or found.field.format() == earlier.format():
        return False
    # A column of zeros must be able to learn its format from amounts that are rare.
    return (
        isinstance(earlier, Category) or found.stats.n_distinct >= before.n_distinct + _FEW_VALUES
    )


def _event_of(found: Progress) -> Event:
    if found.ambiguity:
        return Event.TWO_READINGS
    needs_more = found.field is not None and found.field.is_provisional
    has_enough = found.stats.n_recent >= ENOUGH_VALUES and not needs_more
    return Event.ENOUGH_VALUES if has_enough else Event.FEW_VALUES
