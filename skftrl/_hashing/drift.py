"""Inferring a settled field anew, once its values no longer fit.

When shapes.py notices that a field's values look different, a `Check` is opened. It samples the
next batches, and drift_tests.py infers a field from each sample as if it were the first. The field
changes only if two samples in a row, from different batches, both call for the same change. So one
bad batch changes nothing.
"""

from dataclasses import replace

import numpy as np

from .._core.hash import ValueShape
from .._utils.types import RawRows
from .changes import Change
from .drift_tests import Outcome, SampleResult, check_sample, with_sample
from .encoder import Encoder
from .inference import sample_of
from .kinds import Category, Field, Name, Vector
from .kinds.curved import Curved
from .kinds.smooth import Smooth
from .learned import Learned
from .rows import Dicts, Rows
from .shapes import (
    as_usual,
    assumed_usual,
    have_jumped,
    have_risen,
    watched_rows,
    with_shares,
    with_sizes,
)
from .states import TRANSITIONS, Event, FieldState
from .stats import ENOUGH_VALUES, Check, ColumnStats

_MOST_UNDECIDED = 5000  # values, after which a check gives up


def with_shapes_of_few(encoder: Encoder, X: RawRows, first_row: int, n_rows: int) -> Learned:
    """Like `_with_shapes`, for a few rows that `Encoder.read_few` has read."""
    if (watched := watched_rows(first_row, n_rows)) is None:
        return encoder.learned
    rows = Dicts(X if type(X) is list else encoder.as_few_dicts(X) or [])
    return _with_shapes(
        encoder, encoder.names.arranged(rows) if encoder.names.records else rows, *watched
    )


def _with_shapes(encoder: Encoder, rows: Rows, span: slice, ends_period: bool) -> Learned:
    """Count the shapes of some rows, and open a check for each field that looks different."""
    learned, counter = encoder.learned, encoder.shape_counter
    if not counter.names:
        return learned
    shapes = learned.shapes.in_order_of(counter.names, counter.fields)
    shapes = shapes.plus(counter.count(rows, span))
    if not ends_period:
        return learned._replace(shapes=shapes)
    shapes, suspects = shapes.judged()
    checks = {name: Check() for name in suspects} | dict(learned.checks)
    return learned._replace(shapes=shapes, checks=checks)


def check_batch(encoder: Encoder, rows: Rows, first_row: int) -> tuple[Encoder, list[Change]]:
    """Look for drift in a batch. Return the encoder that is to hash it, and what has changed."""
    learned = encoder.learned
    if encoder.watches and (watched := watched_rows(first_row, rows.n_rows)):
        learned = _with_shapes(encoder, rows, *watched)
    if not learned.checks:
        return encoder.having(learned), []
    checker = _Checker(learned, rows, first_row)
    # A check ends if its field is no longer watched, as after `set_params`.
    for name in encoder.shape_counter.names if encoder.watches else ():
        if name in learned.checks:
            checker.check(name)
    if not checker.changes:
        return encoder.having(checker.result()), []
    return Encoder(encoder.parameters, checker.result(), encoder.warnings), checker.changes


class _Checker:
    """Takes the open checks through one batch. It changes only its own copies."""

    def __init__(self, learned: Learned, rows: Rows, first_row: int) -> None:
        self.learned, self.rows, self.first_row = learned, rows, first_row
        self.usual = learned.shapes.usual_by_name()
        self.new_usual: dict[Name, np.ndarray | None] = {}
        self.checks: dict[Name, Check] = {}  # those that stay open
        self.changes: list[Change] = []
        self.fields, self.states = dict(learned.fields), dict(learned.states)
        self.stats, self.bounds = dict(learned.stats), dict(learned.bounds)
        self.forms = dict(learned.forms)
        self.records, self.late = dict.fromkeys(learned.records), dict.fromkeys(learned.late)
        self.vacated, self.n_restarts = dict(learned.vacated), dict(learned.n_restarts)

    def result(self) -> Learned:
        shapes = self.learned.shapes.with_usual(self.new_usual)
        learned = self.learned._replace(checks=self.checks, shapes=shapes)
        if not self.changes:
            return learned
        return learned._replace(
            fields=self.fields,
            states=self.states,
            stats=self.stats,
            bounds=self.bounds,
            forms=self.forms,
            records=tuple(self.records),
            late=tuple(self.late),
            vacated=self.vacated,
            n_restarts=self.n_restarts,
        )

    def check(self, name: Name) -> None:
        field = None if name in self.records else self.fields[name]
        self.checks[name] = before = self.learned.checks[name]
        sample = sample_of(self.rows.holding(name), name)
        if not sample.values:
            return
        if not before.stats.n_values:
            before = replace(before, stats=ColumnStats(first_row=self.first_row))
        self.checks[name] = check = with_sample(before, name, field, sample)
        usual = self.usual[name] if name in self.usual else assumed_usual(field)
        if (result := self._result_of(check, name, field, usual)) is None:
            check.stats.shorten()
            return
        looks_different = have_jumped(check.shapes, usual) or have_risen(check.shapes, usual).any()
        if looks_different and result.summary != check.last_verdict:
            # One sample proves nothing: it may be a bad batch, or end in the midst of a change.
            last_range = _range_of(check.numbers)
            self.checks[name] = Check(last_verdict=result.summary, last_range=last_range)
            return
        del self.checks[name]
        if result.outcome is Outcome.OTHER_VALUES:
            self._restart(name, field, result, before.stats)
        else:
            self._adjust(name, field, result, check, usual)

    def _adjust(
        self, name: Name, field: Field | None, result: SampleResult, check: Check, usual: np.ndarray
    ) -> None:
        """Act on a check which has ended, and has found that the field can keep its kind."""
        if result.outcome is Outcome.OTHER_FORMAT and result.field is not None:
            self._reformat(result.field, check)
        elif isinstance(field, Smooth) and result.outcome.is_change and not _has_moved(check):
            self._place_knots_anew(field, check)
        elif result.outcome is Outcome.UNDECIDED:  # only a rare 1.234 is not looked into again
            self.new_usual[name] = usual = usual.copy()
            usual[ValueShape.DOTTED] = as_usual(check.shapes)[ValueShape.DOTTED]
        else:
            self.new_usual[name] = with_shares(with_sizes(usual, check.shapes), check.shapes)

    def _result_of(
        self, check: Check, name: Name, field: Field | None, usual: np.ndarray
    ) -> SampleResult | None:
        """Test the sample of a check. Return None if it needs more values."""
        n_restarts = self.n_restarts.get(name, 0)
        # Each restart doubles the values that are needed, so a field cannot keep changing.
        if check.stats.n_recent < ENOUGH_VALUES << n_restarts:
            return None
        result = check_sample(check, name, field, usual)
        if result.outcome is Outcome.UNDECIDED and check.stats.n_recent < _MOST_UNDECIDED:
            return None
        if field is not None and field.is_monotone and not isinstance(result.field, Curved):
            return result if result.outcome is Outcome.UNDECIDED else SampleResult(Outcome.FITS)
        if n_restarts and isinstance(field, Curved) and result.kind == "category":
            # It has had both, and hashes unreadable values as categories anyway.
            return SampleResult(Outcome.FITS)
        return result

    def _reformat(self, field: Field, check: Check) -> None:
        self.changes.append(Change(field.name, self.fields[field.name], is_fresh=False))
        self.fields[field.name] = field
        self.new_usual[field.name] = usual = as_usual(check.shapes)
        usual[ValueShape.UNREADABLE] = 0

    def _place_knots_anew(self, field: Smooth, check: Check) -> None:
        self._give_fresh_columns(field.name, field)
        self.fields[field.name] = field.with_knots_among(check.numbers)
        self.new_usual[field.name] = as_usual(check.shapes)

    def _restart(
        self, name: Name, field: Field | None, result: SampleResult, stats: ColumnStats
    ) -> None:
        """Make a field provisional, so that this batch infers it anew."""
        has_own_range = name not in self.late and name not in self.n_restarts
        if has_own_range and isinstance(field, Category) and isinstance(result.field, Curved):
            # The columns for a curve are unused, and its old values keep their buckets.
            self.changes.append(Change(name, field, is_fresh=False))
            self.n_restarts[name] = 1
        else:
            self._give_fresh_columns(name, field)
            self.fields[name] = _unfitted(name, field)
        self.states[name] = TRANSITIONS[FieldState.SETTLED, Event.NO_LONGER_FITS]
        self.stats[name], self.new_usual[name] = stats, None
        self.bounds.pop(name, None)
        self.forms.pop(name, None)
        self.records.pop(name, None)

    def _give_fresh_columns(self, name: Name, field: Field | None) -> None:
        """Move a field to unused columns, so that the model learns it from the start.

        A monotone field keeps its own, as the model bounds the weights of just those.
        """
        is_fresh = field is None or not field.is_monotone
        self.changes.append(Change(name, field, is_fresh))
        self.n_restarts[name] = self.n_restarts.get(name, 0) + 1
        if not is_fresh:
            return
        if name not in self.fields:  # a record, which has no range
            self.late[name] = None
        elif name not in self.late and name not in self.vacated:
            self.vacated[name] = _placeholder(self.fields[name])


def _unfitted(name: Name, before: Field | None) -> Field:
    if before is not None and before.is_monotone:
        return Smooth(name, inferred=True, flexible=True, times_as_text=True, is_monotone=True)
    return Category(name, inferred=True, flexible=True, times_as_text=True)


def _range_of(numbers: list[float]) -> list[float]:
    """Return three quantiles of the numbers that are not 0."""
    numbers = [number for number in numbers if number]
    return np.quantile(numbers, [0.1, 0.5, 0.9]).tolist() if numbers else []


def _has_moved(check: Check) -> bool:
    """Whether the numbers have moved on since the sample before, as those of a counter do."""
    (low, middle, high), new = check.last_range, _range_of(check.numbers)
    return not (low <= new[1] <= high and new[0] <= middle <= new[2])


def _placeholder(field: Field) -> Field:
    """Make a field that takes the same range of columns, and holds nothing that was learned."""
    if isinstance(field, Vector) and not field.flexible:
        ones = (1.0,) * len(field.centers)
        return replace(field, centers=ones, scales=ones)
    return Category(field.name, inferred=True, flexible=True)
