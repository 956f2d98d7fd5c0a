"""What a field's values have shown so far, from which its kind and its format are inferred.

The rules look at values and not at types, so that a file gives the same kinds whether its numbers
and times were parsed or were left as text. The statistics add up over batches, and are saved with
the hasher, so they hold the codes (the hashes) of values and not their text.

These records only hold the counts. Each kind in kinds/ fills its own, and draws its conclusions.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress, islice
from typing import Any, NamedTuple

import numpy as np

from .._core import hash as core

Codes = set[int]  # of distinct values

ENOUGH_VALUES = 100  # to settle a field
SAMPLE_SIZE = 1000
# A reading fits a field if it fits most of the distinct values, so that a frequent "?" does no
# harm, or nearly all values, so that an odd one does none where few are distinct.
_SHARE_OF_DISTINCT = 0.8
_SHARE_OF_ALL = 0.99


class Ambiguous(ValueError):
    """The values so far can be read in two ways."""


class Sample(NamedTuple):
    """Values of one field in one batch, none of them missing."""

    values: list[object]
    texts: list[bytes | None]  # None for a list or a mapping
    n_present: float  # how many of the batch's rows have a value, as far as the sample can tell
    zone: str | None = None  # of a column of timestamps, whose `values` are on its clock
    is_categorical: bool = False  # whether the column's dtype says so


class NewValues(NamedTuple):
    """What a sample adds to the statistics, for each kind to look at."""

    sample: Sample
    texts: list[bytes]  # the distinct values that are new, normalised
    codes: list[int]
    numbers: np.ndarray  # of each text that is a plain number, and otherwise NaN
    lists: list[Any]
    given_format: str | None  # the user's, for times


@dataclass
class Readable:
    """The codes of the values that are numbers, by the decimal mark that reads them."""

    with_point: Codes = field(default_factory=set)
    with_comma: Codes = field(default_factory=set)

    @property
    def with_either(self) -> Codes:
        return self.with_point | self.with_comma

    def __or__(self, other: "Readable") -> "Readable":
        return Readable(self.with_point | other.with_point, self.with_comma | other.with_comma)


@dataclass
class MultiplierStats:
    """Counts of the numbers that end in a multiplier of one family, as 640k and $8.7M do."""

    readable: Readable = field(default_factory=Readable)
    factors: set[int] = field(default_factory=set)
    currencies: set[str] = field(default_factory=set)
    is_sure: bool = False  # whether one is evidently no unit, as the m of 5m may be
    has_amount: bool = False  # whether one has decimals, a currency or a whole word
    has_odd_letter: bool = False  # as in 3B, 4G and 400m, which without that are rather codes


@dataclass
class NumberStats:
    bare: Readable = field(default_factory=Readable)
    by_unit: dict[int, Readable] = field(default_factory=dict)  # by the unit's code
    unit: str = ""  # only if it is the whole column's, since any word may pass for a unit
    multipliers: dict[str, MultiplierStats] = field(default_factory=dict)  # by family
    n_fractions: int = 0  # of the distinct plain numbers
    n_below_one: int = 0  # of those fractions
    # Those that either decimal mark can read.
    unmarked: Codes = field(default_factory=set)  # 345
    dotted: Codes = field(default_factory=set)  # 1.234
    with_one_comma: Codes = field(default_factory=set)  # 1,234
    ending_in_zero: Codes = field(default_factory=set)  # 1.230
    # Those that may be ids.
    padded: Codes = field(default_factory=set)  # 02134, 067xx
    phones: Codes = field(default_factory=set)  # +14155550123
    by_length: dict[int, Codes] = field(default_factory=dict)  # 4155550123, 612 345 678
    # Durations.
    with_days: Codes = field(default_factory=set)  # 1 days 02:30:00, P1DT2H
    clocks: Codes = field(default_factory=set)  # 02:30:00, which may also be a time of day


@dataclass
class TimeStats:
    by_format: dict[str, Codes] = field(default_factory=dict)
    zones: set[str] = field(default_factory=set)  # their names, and "" for one without a name
    two_digit_years: Counter[int] = field(default_factory=Counter)
    # Numbers that may count from 1970.
    by_ticks_a_second: dict[int, Codes] = field(default_factory=dict)
    whole_minutes: Codes = field(default_factory=set)
    has_early_count: bool = False  # one that is too low for a telephone number


@dataclass
class TagStats:
    """What splitting the distinct values at one separator would give."""

    first_items: Codes = field(default_factory=set)
    later_items: Codes = field(default_factory=set)
    sizes: set[int] = field(default_factory=set)
    n_lists: int = 0
    n_items: int = 0
    n_words: int = 0


@dataclass
class VectorStats:
    n_by_length: dict[int, int] = field(default_factory=dict)  # of the lists of numbers
    has_fractions: bool = False
    # For each length, three rows: each place's count, its sum, and its sum of squares.
    moments: dict[int, np.ndarray] = field(default_factory=dict)


@dataclass
class RecordStats:
    keys: Codes = field(default_factory=set)
    n_records: int = 0
    n_leaves: int = 0
    n_with_others: int = 0  # the records with a leaf that is no number


@dataclass
class ColumnStats:
    counts: Counter[int] = field(default_factory=Counter)  # of each value, by its code
    n_lists: int = 0
    n_recent: int = 0  # the values since the field last became provisional
    n_present: float = 0  # the rows with a value, of those from `first_row` on
    first_row: int = 0
    was_settled: bool = False  # then it is decided whether most rows lack the field
    is_categorical: bool = False
    sorted_numbers: list[float] = field(default_factory=list)  # until they have placed the knots
    shapes: np.ndarray | None = None  # as shapes.py counts them

    numbers: NumberStats = field(default_factory=NumberStats)
    times: TimeStats = field(default_factory=TimeStats)
    n_words: float = 0  # of the distinct values
    tags: dict[str, TagStats] = field(default_factory=dict)  # by separator
    vectors: VectorStats = field(default_factory=VectorStats)
    records: RecordStats = field(default_factory=RecordStats)

    def count(self, sample: Sample, given_format: str | None) -> NewValues:
        """Count the values, and return those that are new."""
        counts, examples = core.count_distinct(sample.texts)
        new = {code: text for code, text in examples.items() if code not in self.counts}
        self.counts.update(counts)
        lists = []
        if None in sample.texts:
            lists = list(compress(sample.values, (text is None for text in sample.texts)))
        self.n_lists += len(lists)
        self.n_recent += len(sample.values)
        self.n_present += sample.n_present
        self.is_categorical |= sample.is_categorical
        texts = list(new.values())
        return NewValues(sample, texts, list(new), core.as_numbers(texts), lists, given_format)

    @property
    def n_values(self) -> int:
        return self.counts.total() + self.n_lists

    @property
    def n_distinct(self) -> int:
        """The number of distinct values. Every list counts as one."""
        return len(self.counts) + self.n_lists

    def share(self, codes: Iterable[int]) -> float:
        """Return the share of all values that have one of these codes."""
        return sum(map(self.counts.__getitem__, codes)) / max(1, self.n_values)

    def nearly_all(self, codes: Codes) -> bool:
        return self.share(codes) >= _SHARE_OF_ALL

    def most(self, codes: Codes) -> bool:
        """Whether a format that reads just these values reads enough of the field."""
        return len(codes) >= max(1, _SHARE_OF_DISTINCT * self.n_distinct) or self.nearly_all(codes)

    def shorten(self) -> None:
        """Limit the memory of a field that stays undecided, by forgetting its later values."""
        if len(self.counts) <= 2 * SAMPLE_SIZE:
            return
        forgotten = set(islice(self.counts, SAMPLE_SIZE, None))
        self.counts = Counter(dict(islice(self.counts.items(), SAMPLE_SIZE)))
        times = self.times.by_format, self.times.by_ticks_a_second, self.times.whole_minutes
        for codes in _sets_in([self.numbers, *times]):
            codes.difference_update(forgotten)
        self.tags, self.records = {}, RecordStats()


@dataclass
class Check:
    """The recent values of a settled field, while drift.py checks that they still fit."""

    stats: ColumnStats = field(default_factory=ColumnStats)
    shapes: np.ndarray = field(default_factory=lambda: np.zeros(len(core.ValueShape)))
    numbers: list[float] = field(default_factory=list)  # a few, of a smooth field
    # Of the sample before, if there was one.
    last_verdict: str = ""
    last_range: list[float] = field(default_factory=list)  # three quantiles of its numbers


def prefers(first: Codes, second: Codes) -> bool | None:
    """Whether the first of two formats reads clearly more values. None if neither does."""
    fewer, more = sorted([len(first - second), len(second - first)])
    return None if more <= 10 * fewer else len(first) > len(second)


def _sets_in(value: object) -> Iterable[Codes]:
    if isinstance(value, set):
        yield value
    elif isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _sets_in(part)
    elif hasattr(value, "__dataclass_fields__"):
        yield from _sets_in(vars(value))
