"""Whether a sample of recent values still fits a settled field."""

from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from .._core.hash import Shape
from .inference import gathered, infer
from .kinds import Field, Name, record
from .kinds.number_formats import awaits_marks
from .kinds.smooth import Smooth
from .rows import Naming, spread_over
from .shapes import have_jumped, have_risen, shapes_of
from .stats import ENOUGH_VALUES, Ambiguous, Check, ColumnStats, Sample

RECORD = "record"  # as a kind
_FEWEST_CATEGORIES = 3  # fewer may be the marks of an outage, such as "error"
_FEWEST_NUMBERS = 8  # distinct ones, to place knots among
_NARROW_SPAN = 1 / 16  # of the positions on a curve
# The shapes, of which one must have risen before a category or a text becomes another kind.
_SIGNS_OF = {
    RECORD: [Shape.MAPPING],
    "vector": [Shape.FRACTIONS],
    "smooth": [Shape.DIGITS, Shape.FRACTION],
    "time": [Shape.DIGITS, Shape.SPACE],
    "text": [Shape.SPACE],
    "category": [],
}
_SEPARATOR_SHAPES = [Shape.BAR, Shape.SEMICOLON, Shape.COMMA]


class Finding(Enum):
    FITS = auto()
    UNDECIDED = auto()
    OTHER_FORMAT = auto()  # the values mean what they did, so the field can keep its columns
    OTHER_VALUES = auto()
    OTHER_SIZE = auto()


class Verdict(NamedTuple):
    finding: Finding
    kind: str = ""  # that the values are of
    reformatted: Field | None = None


def with_sample(check: Check, name: Name, field: Field | None, sample: Sample) -> Check:
    """The check of a field or, with None, of a record, after one more sample."""
    numbers = check.numbers
    with Naming(name):
        stats = gathered(check.stats, sample)
        counts = shapes_of(field, sample.values)
        if isinstance(field, Smooth):
            new = field.read(sample.values).numbers(0)
            new = new[~np.isnan(new) & (new != 0)]
            numbers = [*numbers, *new[spread_over(len(new), ENOUGH_VALUES)].tolist()]
    stats.shapes = counts if stats.shapes is None else stats.shapes + counts
    return replace(check, stats=stats, numbers=numbers[-ENOUGH_VALUES:])


def judge(check: Check, name: Name, field: Field | None, usual: np.ndarray) -> Verdict:
    """What one sample says of a field or, with None, of a record."""
    stats, counts = check.stats, check.stats.shapes
    assert counts is not None
    try:
        is_record = record.is_record(stats.records, stats.n_values, is_final=True)
        with Naming(name):
            found = None if is_record else infer(name, stats)
    except Ambiguous:
        return Verdict(Finding.UNDECIDED)
    kind, risen = RECORD if found is None else found.kind, have_risen(counts, usual)
    fits, other = Verdict(Finding.FITS), Verdict(Finding.OTHER_VALUES, kind)
    if field is None:
        return other if not is_record and risen[[Shape.SINGLE, Shape.FRACTIONS]].any() else fits
    if field.has_numbers:
        return _judge_numbers(check, field, found, usual)
    if found is None or kind != field.kind:
        return other if risen[_SIGNS_OF[kind]].any() else fits
    return _reformatted(field, found, stats) if risen[_SEPARATOR_SHAPES].any() else fits


def _judge_numbers(check: Check, field: Field, found: Field | None, usual: np.ndarray) -> Verdict:
    """Of a smooth field, a time or a vector."""
    stats, counts = check.stats, check.stats.shapes
    assert counts is not None
    kind = RECORD if found is None else found.kind
    risen, has_jumped = have_risen(counts, usual), have_jumped(counts, usual)
    is_lost = counts[Shape.UNREADABLE] > counts[Shape.PRESENT] / 2
    if found is not None and kind == field.kind:
        if risen[Shape.DOTTED] and awaits_marks(stats):
            return Verdict(Finding.UNDECIDED)
        if risen[Shape.UNREADABLE] or risen[Shape.DOTTED] or has_jumped:
            verdict = _reformatted(field, found, stats)
            if verdict.finding is not Finding.FITS:
                return verdict
    elif risen[Shape.UNREADABLE] and is_lost and stats.n_distinct >= _FEWEST_CATEGORIES:
        return Verdict(Finding.OTHER_VALUES, kind)
    if has_jumped and field.kind == "vector":
        return Verdict(Finding.OTHER_VALUES, kind)
    if has_jumped and isinstance(field, Smooth) and _miss_knots(check.numbers, field):
        return Verdict(Finding.OTHER_SIZE, kind)
    return Verdict(Finding.FITS)


def _reformatted(field: Field, found: Field, stats: ColumnStats) -> Verdict:
    reformatted = field.in_format_of(found, stats)
    if reformatted is None:
        return Verdict(Finding.OTHER_VALUES, found.kind)
    if reformatted == field:
        return Verdict(Finding.FITS)
    return Verdict(Finding.OTHER_FORMAT, found.kind, reformatted)


def _miss_knots(numbers: list[float], field: Smooth) -> bool:
    """Whether nearly all lie between a few knots, or in the tails."""
    if len(set(numbers)) < _FEWEST_NUMBERS or not field.curves:
        return False
    positions = np.interp(numbers, field.curves[-1].edges, field.curves[-1].positions)
    low, high = np.quantile(positions, [0.1, 0.9])
    return bool(high - low < _NARROW_SPAN or np.mean((positions >= 0) & (positions <= 1)) < 0.1)
