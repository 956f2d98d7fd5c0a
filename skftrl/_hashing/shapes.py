"""Noticing, at almost no cost, that the values of a settled field have begun to look different.

A stream is cut into periods, and the last rows of each are looked at. The compiled code counts the
*shapes* of their values: how many are unreadable, are lists of fractions, hold a comma, and so on.
It also sums the logarithms of their numbers. A field is suspected if a shape has become more common
than is usual for it, or if its numbers have jumped. drift.py then takes a closer look.
"""

from collections.abc import Mapping, Sequence
from math import log
from typing import NamedTuple

import numpy as np

from .._core import hash as core
from .._core.hash import ValueShape
from .._saving import check_saved
from .._utils.types import Saved
from .kinds import Field, Name
from .parameters import plain_names
from .rows import Dicts, Rows

SHORTEST_PERIOD, _LONGEST_PERIOD = 512, 4096  # rows
N_WATCHED = 32  # rows in each period
_PERIODS_SO_FAR = 16  # at least, so that periods grow as a stream gets older

# A row of counts has a column for each `ValueShape`. What is usual for a field is a row of the
# shares and the mean logarithms, and then those logarithms as they were one look earlier.
_N_SHAPES = len(ValueShape)
_N_USUAL = _N_SHAPES + 2
_SHARES = slice(0, ValueShape.N_NUMBERS)
_SIZES = slice(ValueShape.LOG_SIZE, _N_SHAPES)
_EARLIER_SIZES = slice(_N_SHAPES, _N_USUAL)
_FEWEST_VALUES = 16  # on which shares are judged
_FEWEST_NUMBERS = 8
_STANDARD_ERRORS = 3  # by which a share must rise
_JUMP = log(20)
_MOST_UNREADABLE = 0.5  # that can become usual. A field with more is checked again and again.
_MOST_FIRST_VALUES = 100  # of a sample, that say what is usual


def _sizes_of(counts: np.ndarray) -> np.ndarray:
    """Return the mean logarithms, or NaN where there are too few numbers."""
    n_numbers = counts[..., ValueShape.N_NUMBERS, None]
    return counts[..., _SIZES] / np.where(n_numbers < _FEWEST_NUMBERS, np.nan, n_numbers)


def as_usual(counts: np.ndarray) -> np.ndarray:
    """Take these counts as what is usual, for a field that has just been inferred from them."""
    usual = np.zeros(_N_USUAL)
    usual[_SHARES] = _shares_of(counts)
    usual[_SIZES] = usual[_EARLIER_SIZES] = _sizes_of(counts)
    return usual


def with_sizes(usual: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Take the latest sizes as usual. So a trend is followed, and only a jump is noticed."""
    usual, sizes = usual.copy(), _sizes_of(counts)
    is_known = ~np.isnan(sizes)
    earlier = np.where(np.isnan(usual[..., _SIZES]), sizes, usual[..., _SIZES])
    np.copyto(usual[..., _EARLIER_SIZES], earlier, where=is_known)
    np.copyto(usual[..., _SIZES], sizes, where=is_known)
    return usual


def with_shares(usual: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Take the latest shapes as usual too, after a check has found that their values fit."""
    shares = as_usual(counts)
    shares[ValueShape.UNREADABLE] = min(shares[ValueShape.UNREADABLE], _MOST_UNREADABLE)
    usual = usual.copy()
    usual[_SHARES] = np.fmax(usual, shares)[_SHARES]
    return usual


def _shares_of(counts: np.ndarray) -> np.ndarray:
    return counts[..., _SHARES] / np.maximum(counts[..., ValueShape.PRESENT, None], 1)


def _exceed(shares: np.ndarray, others: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Whether `shares` are above `others` by more than chance explains, among so many values."""
    pooled, n_values = (shares + others) / 2, np.maximum(counts[..., ValueShape.PRESENT, None], 1)
    return shares - others > _STANDARD_ERRORS * np.sqrt(pooled * (1 - pooled) / n_values)


def have_risen(counts: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """For each shape, whether its share is above the usual one."""
    now, before = _shares_of(counts), usual[..., _SHARES]
    risen = _exceed(now, before, counts)
    # A single 1.234 among whole numbers may be 1234, and nothing else would tell.
    risen[..., ValueShape.DOTTED] |= (now[..., ValueShape.DOTTED] > 0) & (
        before[..., ValueShape.DOTTED] == 0
    )
    return risen


def have_jumped(counts: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Whether the numbers are far larger, smaller or further out than at the last two looks.

    One look would not do, as it may have fallen on a bad batch.
    """

    def are_far_from(earlier: np.ndarray) -> np.ndarray:
        steps = _sizes_of(counts) - earlier
        return (abs(steps[..., 0]) > _JUMP) | (steps[..., 1] > _JUMP)

    return are_far_from(usual[..., _SIZES]) & are_far_from(usual[..., _EARLIER_SIZES])


def shapes_of(field: Field | None, values: list[object]) -> np.ndarray:
    """Count the shapes of some values of a field or, with None, of a record."""
    return ShapeCounter([field] if field else [], [] if field else [0]).count_values(values)


def first_shapes(field: Field, values: list[object]) -> np.ndarray:
    return shapes_of(field, values[:: 1 + len(values) // _MOST_FIRST_VALUES])


def assumed_usual(field: Field | None) -> np.ndarray:
    """Assume what is usual for a record, or for a stored field that has no counts of shapes."""
    usual = as_usual(np.zeros(_N_SHAPES))
    usual[ValueShape.PRESENT] = 1
    if field is not None:  # a category may well hold these, so the first look says how often
        usual[[ValueShape.SINGLE, ValueShape.DIGITS, ValueShape.SPACE]] = np.nan
    return usual


class ShapeCounter:
    """Counts the shapes of some fields and records, in the order of `names`."""

    def __init__(self, fields: Sequence[Field], records: Sequence[Name]) -> None:
        self.fields = {field.name: field for field in fields}
        read = [field for field in fields if field.has_numbers]
        others = [field.name for field in fields if not field.has_numbers]
        self.names = (*(field.name for field in read), *others, *records)
        self._reader = core.RowReader(tuple(field.rules for field in read), {}, (), False)

    def count(self, rows: Rows, span: slice) -> np.ndarray:
        if isinstance(rows, Dicts) and not rows.unopened:
            return self._count(rows.rows[span])
        columns = {
            name: source.values(name, span)
            for name in self.names
            if not (source := rows.holding(name)).is_categorical(name)
        }
        values = zip(*columns.values(), strict=True)
        return self._count([dict(zip(columns, row, strict=True)) for row in values])

    def count_values(self, values: list[object]) -> np.ndarray:
        [name] = self.names
        return self._count([{name: value} for value in values])[0]

    def _count(self, dicts: list[object]) -> np.ndarray:
        return core.count_shapes(self._reader.read_dicts(dicts, False), self.names, dicts)


def watched_rows(first_row: int, n_rows: int) -> tuple[slice, bool] | None:
    """Return the rows of a batch whose shapes are counted, and whether they end a period."""
    period = 1 << (first_row // (2 * _PERIODS_SO_FAR)).bit_length()
    period = min(max(period, SHORTEST_PERIOD), _LONGEST_PERIOD)
    # Rows count from the batch's first. Of several periods that it ends, the last is taken.
    stop = period - first_row % period
    stop += max(0, (n_rows - stop) // period) * period
    start = max(0, stop - N_WATCHED)
    return (slice(start, min(stop, n_rows)), stop <= n_rows) if start < n_rows else None


class ShapeHistory(NamedTuple):
    """The usual and the recent shapes, with a row for each name. Its arrays never change."""

    names: tuple[Name, ...] = ()
    usual: np.ndarray = np.zeros((0, _N_USUAL))
    recent: np.ndarray = np.zeros((0, _N_SHAPES))  # the counts that have yet to be judged

    def usual_by_name(self) -> dict[Name, np.ndarray]:
        return dict(zip(self.names, self.usual, strict=True))

    def with_usual(self, usual: Mapping[Name, np.ndarray | None]) -> "ShapeHistory":
        """Start these names again from what is now usual for them. None drops a name."""
        if not usual:
            return self
        kept = [at for at, name in enumerate(self.names) if name not in usual]
        new = {name: means for name, means in usual.items() if means is not None}
        return ShapeHistory(
            (*(self.names[at] for at in kept), *new),
            np.vstack([self.usual[kept], *new.values()]),
            np.vstack([self.recent[kept], np.zeros((len(new), _N_SHAPES))]),
        )

    def in_order_of(self, names: tuple[Name, ...], fields: Mapping[Name, Field]) -> "ShapeHistory":
        if names == self.names:
            return self
        known = set(self.names)
        whole = self.with_usual(
            {name: assumed_usual(fields.get(name)) for name in names if name not in known}
        )
        row_of = {name: at for at, name in enumerate(whole.names)}
        order = [row_of[name] for name in names]
        return ShapeHistory(names, whole.usual[order], whole.recent[order])

    def plus(self, counts: np.ndarray) -> "ShapeHistory":
        return ShapeHistory(self.names, self.usual, self.recent + counts)

    def judged(self) -> tuple["ShapeHistory", list[Name]]:
        """Test the recent counts that are large enough.

        Return the new history, and the suspects.
        """
        usual, recent = self.usual, self.recent.copy()
        has_values = recent[:, ValueShape.PRESENT] >= _FEWEST_VALUES
        has_numbers = recent[:, ValueShape.N_NUMBERS] >= _FEWEST_NUMBERS
        jumped = have_jumped(recent, usual)
        is_suspect = jumped | (has_values & have_risen(recent, usual).any(axis=1))
        usual = np.where(jumped[:, None], usual, with_sizes(usual, recent))
        now, before = _shares_of(recent), usual[:, _SHARES]
        # A shape that has become rare again is watched for again. But codes that were digits once
        # are still codes when digits come back.
        has_fallen = _exceed(before, now, recent)
        has_fallen[:, ValueShape.DIGITS] = False
        np.copyto(before, now, where=has_values[:, None] & (has_fallen | np.isnan(before)))
        recent[has_values, _SHARES] = 0
        recent[has_numbers, ValueShape.N_NUMBERS :] = 0
        suspects = [self.names[at] for at in np.flatnonzero(is_suspect)]
        return ShapeHistory(self.names, usual, recent), suspects

    def to_dict(self) -> Saved:
        return {"names": list(self.names), "usual": self.usual, "recent": self.recent}

    @classmethod
    def from_dict(cls, state: Saved) -> "ShapeHistory":
        names = tuple(plain_names(state["names"]))
        if not names:
            return cls()
        usual, recent = (np.array(state[part], np.float64) for part in ("usual", "recent"))
        shapes = (len(names), _N_USUAL), (len(names), _N_SHAPES)
        check_saved((usual.shape, recent.shape) == shapes, "counts of shapes")
        return cls(names, usual, recent)
