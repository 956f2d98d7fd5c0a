"""Inferring a settled field anew, once its values no longer fit.

A field that shapes.py suspects is checked: the next batches are sampled, and inferred from as if
they were the first. It changes only if two samples in a row, from different batches, both speak
against it, so one bad batch changes nothing. verdicts.py judges each sample.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.hash import Shape
from .encoder import Encoder
from .inference import sample_of
from .kinds import Category, Field, Name, Vector
from .learned import Learned
from .rows import Dicts, Rows
from .shapes import as_usual, have_jumped, have_risen, watched_rows, with_shares, with_sizes
from .states import TRANSITIONS, Event, State
from .stats import ENOUGH_VALUES, Check, ColumnStats
from .verdicts import Finding, judge, with_sample

_MOST_UNDECIDED = 5000  # values, after which a check gives up


def with_shapes_of_few(encoder: Encoder, X: Any, first_row: int, n_rows: int) -> Learned:
    """As `_with_shapes`, for rows that `Encoder.read_few` has taken."""
    if (watched := watched_rows(first_row, n_rows)) is None:
        return encoder.learned
    rows = Dicts(X if type(X) is list else encoder.as_few_dicts(X) or [])
    return _with_shapes(
        encoder, encoder.names.arranged(rows) if encoder.names.records else rows, *watched
    )


def _with_shapes(encoder: Encoder, rows: Rows, span: slice, ends_period: bool) -> Learned:
    """With the shapes of the rows that are watched, and a check for each field that they accuse."""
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


def check_batch(
    encoder: Encoder, rows: Rows, first_row: int
) -> tuple[Encoder, dict[Name, Field | None]]:
    """Also return what each field that has changed was before: None for a record."""
    learned = encoder.learned
    if encoder.watches and (watched := watched_rows(first_row, rows.n_rows)):
        learned = _with_shapes(encoder, rows, *watched)
    if not learned.checks:
        return encoder.having(learned), {}
    checker = _Checker(learned, rows, first_row)
    checker.go_on(encoder.shape_counter.names if encoder.watches else ())
    if not checker.changes:
        return encoder.having(checker.result()), {}
    return Encoder(encoder.parameters, checker.result(), encoder.warnings), checker.changes


def about_change(name: Name, old: Field | None, learned: Learned, is_restart: bool) -> str:
    """The warning, once the batch has been learned."""
    was, now = map(_in_words, (old, None if name in learned.records else learned.fields[name]))
    change = f"It was {was}, and is now {now}." if was != now else "Its numbers have another size."
    if is_restart:
        change += " The model learns it from the start."
    return (
        f"The recent values of the field {name!r} no longer fit, so it has been inferred anew. "
        f"{change} A field whose kind is named never changes."
    )


def _in_words(field: Field | None) -> str:
    if field is None:
        return "a record"
    words = field.format_in_words()
    return f"{field.kind!r} ({words})" if words else repr(field.kind)


class _Checker:
    """Takes the open checks through one batch. It changes only its own copies."""

    def __init__(self, learned: Learned, rows: Rows, first_row: int) -> None:
        self.learned, self.rows, self.first_row = learned, rows, first_row
        self.checks = dict(learned.checks)
        self.usual: dict[Name, np.ndarray | None] = {}
        self.changes: dict[Name, Field | None] = {}  # what each field was; None for a record

    def result(self) -> Learned:
        shapes = self.learned.shapes.with_usual(self.usual)
        return self.learned._replace(checks=self.checks, shapes=shapes)

    def go_on(self, watched: Iterable[Name]) -> None:
        """A check ends if its field is no longer watched, as after `set_params`."""
        self.checks = {name: self.checks[name] for name in watched if name in self.checks}
        for name in list(self.checks):
            self._check(name)

    def _check(self, name: Name) -> None:
        field = None if name in self.learned.records else self.learned.fields[name]
        sample = sample_of(self.rows.holding(name), name)
        if not sample.values:
            return
        before = self.checks[name]
        if not before.stats.n_values:
            before = replace(before, stats=ColumnStats(first_row=self.first_row))
        self.checks[name] = check = with_sample(before, name, field, sample)
        # A field that keeps changing needs ever more values, so that it comes to rest.
        n_wanted = ENOUGH_VALUES << self.learned.n_restarts.get(name, 0)
        if check.stats.n_recent < n_wanted:
            check.stats.shorten()
            return
        usual = self.learned.shapes.usual_of(name, field)
        verdict = judge(check, name, field, usual)
        if verdict.finding is Finding.UNDECIDED and check.stats.n_recent < _MOST_UNDECIDED:
            check.stats.shorten()
            return
        counts = check.stats.shapes
        assert counts is not None
        looks_usual = not (have_jumped(counts, usual) or have_risen(counts, usual).any())
        if verdict.kind != check.last_kind and (verdict.kind or not looks_usual):
            # One sample proves nothing: it may be a bad batch, or end in the midst of a change.
            self.checks[name] = Check(last_kind=verdict.kind, last_range=_range_of(check.numbers))
            return
        del self.checks[name]
        if not verdict.kind or (verdict.finding is Finding.OTHER_SIZE and _has_moved(check)):
            self.usual[name] = with_shares(with_sizes(usual, counts), counts)
            return
        self.changes[name] = field
        if verdict.reformatted is None:
            self._restart(name, before.stats)
        else:
            self._reformat(verdict.reformatted, counts)

    def _reformat(self, field: Field, counts: np.ndarray) -> None:
        counts = counts.copy()
        counts[[Shape.UNREADABLE, Shape.N_NUMBERS]] = 0  # which were those of the old reading
        self.usual[field.name] = as_usual(counts)
        self.learned = self.learned._replace(fields={**self.learned.fields, field.name: field})

    def _restart(self, name: Name, stats: ColumnStats) -> None:
        """Leave it provisional, in fresh columns, to be fitted on this batch as any such field."""
        learned, self.usual[name] = self.learned, None
        vacated, late = learned.vacated, learned.late
        if name not in learned.fields and name not in late:  # a record of the first batch
            late = (*late, name)
        elif name not in late and name not in vacated:
            vacated = {**vacated, name: _placeholder(learned.fields[name])}
        self.learned = learned._replace(
            fields={**learned.fields, name: Category(name, inferred=True, flexible=True)},
            states={**learned.states, name: TRANSITIONS[State.SETTLED, Event.NO_LONGER_FITS]},
            stats={**learned.stats, name: replace(stats, shapes=None)},
            bounds={at: ends for at, ends in learned.bounds.items() if at != name},
            records=tuple(at for at in learned.records if at != name),
            late=late,
            vacated=vacated,
            n_restarts={**learned.n_restarts, name: learned.n_restarts.get(name, 0) + 1},
        )


def _range_of(numbers: list[float]) -> list[float]:
    return np.quantile(numbers, [0.1, 0.5, 0.9]).tolist() if numbers else []


def _has_moved(check: Check) -> bool:
    """Whether the numbers have moved on since the sample before, as those of a counter do."""
    if not check.last_range:
        return True
    (low, middle, high), new = check.last_range, _range_of(check.numbers)
    return not (low <= new[1] <= high and new[0] <= middle <= new[2])


def _placeholder(field: Field) -> Field:
    """A field that takes the same range in a layout, and holds nothing that was learned."""
    if isinstance(field, Vector) and not field.flexible:
        ones = (1.0,) * len(field.centers)
        return replace(field, centers=ones, scales=ones)
    return Category(field.name, inferred=True, flexible=True)
