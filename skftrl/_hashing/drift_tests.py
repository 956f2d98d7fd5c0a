"""Whether a sample of recent values still fits a settled field."""

from contextlib import suppress
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from .._core.hash import ValueShape
from .inference import gathered, infer
from .kinds import Field, Name, record
from .kinds.number_formats import awaits_marks
from .kinds.smooth import Smooth
from .rows import Naming, spread_over
from .shapes import have_jumped, have_risen, shapes_of
from .stats import ENOUGH_VALUES, Ambiguous, Check, Sample

RECORD = "record"  # as a kind
_FEWEST_CATEGORIES = 5  # fewer may be the marks of an outage, such as "error"
_LOST_SHARE = 0.8  # of the values, that a field cannot take, before it becomes a category
_FEWEST_WHOLE = 8  # distinct whole numbers. Fewer are well served by their buckets.
# In positions on a curve.
_NARROW_SPAN = 1 / 16
_FAR_IN_TAILS = 0.75
# The shapes, of which one must have risen before a category or a text becomes another kind.
_SIGNS_OF = {
    RECORD: [ValueShape.MAPPING],
    "vector": [ValueShape.FRACTIONS],
    "smooth": [ValueShape.DIGITS, ValueShape.FRACTION],
    "time": [ValueShape.DIGITS, ValueShape.SPACE],
    "text": [ValueShape.SPACE],
    "category": [],
}
_SEPARATOR_SHAPES = [ValueShape.BAR, ValueShape.SEMICOLON, ValueShape.COMMA]


class Outcome(Enum):
    FITS = "fits"
    UNDECIDED = "undecided"
    OTHER_FORMAT = "other format"  # the values mean what they did, so the columns can stay
    OTHER_SIZE = "other size"  # of the numbers of a smooth field
    OTHER_VALUES = "other values"

    @property
    def is_change(self) -> bool:
        return self not in (Outcome.FITS, Outcome.UNDECIDED)


class SampleResult(NamedTuple):
    outcome: Outcome
    field: Field | None = None  # that reads the values. With a change, None is a record.

    @property
    def kind(self) -> str:
        return RECORD if self.field is None else self.field.kind

    @property
    def summary(self) -> str:
        """The text on which two samples in a row must agree."""
        return f"{self.outcome.value} {self.kind}" if self.outcome.is_change else "fits"


_FITS = SampleResult(Outcome.FITS)


def with_sample(check: Check, name: Name, field: Field | None, sample: Sample) -> Check:
    """Add a sample to the check of a field or, with None, of a record."""
    with Naming(name):
        stats, counts = gathered(check.stats, sample), shapes_of(field, sample.values)
        numbers = check.numbers
        if isinstance(field, Smooth):
            # Sizes are taken in the values' own format, which may be a new one.
            reader: Field = field
            with suppress(Ambiguous):
                if isinstance(found := infer(name, stats), Smooth):
                    reader = field.in_format_of(found, stats) or field
            if reader != field:
                counts[ValueShape.N_NUMBERS :] = shapes_of(reader, sample.values)[
                    ValueShape.N_NUMBERS :
                ]
            new = reader.read(sample.values).numbers(0)
            new = new[~np.isnan(new)]
            numbers = [*numbers, *new[spread_over(len(new), ENOUGH_VALUES)].tolist()]
    return replace(
        check, stats=stats, shapes=check.shapes + counts, numbers=numbers[-ENOUGH_VALUES:]
    )


def check_sample(check: Check, name: Name, field: Field | None, usual: np.ndarray) -> SampleResult:
    """Decide whether a sample still fits a field or, with None, a record."""
    stats, risen = check.stats, have_risen(check.shapes, usual)
    try:
        with Naming(name):
            is_record = record.is_record(stats.records, stats.n_values, is_final=True)
            other = SampleResult(Outcome.OTHER_VALUES, None if is_record else infer(name, stats))
    except Ambiguous:
        return SampleResult(Outcome.UNDECIDED)
    if field is None:
        has_changed = (
            other.kind != RECORD and risen[[ValueShape.SINGLE, ValueShape.FRACTIONS]].any()
        )
        return other if has_changed and _is_clear(other, check, ValueShape.SINGLE) else _FITS
    if field.has_numbers:
        return _check_numbers(check, field, other, risen, bool(have_jumped(check.shapes, usual)))
    if other.kind != field.kind:
        return other if risen[_SIGNS_OF[other.kind]].any() else _FITS
    return _in_new_format(field, other, check) if risen[_SEPARATOR_SHAPES].any() else _FITS


def _check_numbers(
    check: Check, field: Field, other: SampleResult, risen: np.ndarray, has_jumped: bool
) -> SampleResult:
    """Decide for a smooth field, a time or a vector. `other` is what the sample alone infers."""
    result = _FITS
    if other.kind != field.kind:
        is_lost = risen[ValueShape.UNREADABLE] and _share(check, ValueShape.UNREADABLE) > 0.5
        is_outage = check.stats.n_distinct < _FEWEST_CATEGORIES
        if is_lost and not is_outage and _is_clear(other, check, ValueShape.UNREADABLE):
            return other
    elif risen[ValueShape.DOTTED] and awaits_marks(check.stats):
        return SampleResult(Outcome.UNDECIDED)
    elif risen[ValueShape.UNREADABLE] or risen[ValueShape.DOTTED] or has_jumped:
        result = _in_new_format(field, other, check)
    if has_jumped and other.kind == field.kind == "vector":
        return other
    if has_jumped and isinstance(field, Smooth) and _miss_knots(check.numbers, field):
        return SampleResult(Outcome.OTHER_SIZE, field) if result is _FITS else other
    return result


def _share(check: Check, shape: ValueShape) -> float:
    return check.shapes[shape] / max(1, check.shapes[ValueShape.PRESENT])


def _is_clear(other: SampleResult, check: Check, shape: ValueShape) -> bool:
    """Whether `other` can be believed. Any mixture of old and new values infers as a category."""
    return other.kind != "category" or _share(check, shape) >= _LOST_SHARE


def _in_new_format(field: Field, other: SampleResult, check: Check) -> SampleResult:
    assert other.field is not None
    reformatted = field.in_format_of(other.field, check.stats)
    if reformatted is None:
        return other
    return _FITS if reformatted == field else SampleResult(Outcome.OTHER_FORMAT, reformatted)


def _miss_knots(all_numbers: list[float], field: Smooth) -> bool:
    """Whether nearly all numbers but the zeros lie between a few knots, or far out in the tails."""
    numbers = [number for number in all_numbers if number]
    fewest = _FEWEST_WHOLE if all(number.is_integer() for number in numbers) else 2
    if len(set(numbers)) < fewest or not field.curves:
        return False
    positions = np.interp(numbers, field.curves[-1].edges, field.curves[-1].positions)
    low, high = np.quantile(positions, [0.1, 0.9])
    are_far = (positions < -_FAR_IN_TAILS) | (positions > 1 + _FAR_IN_TAILS)
    return bool(high - low < _NARROW_SPAN or are_far.mean() > 0.8)
