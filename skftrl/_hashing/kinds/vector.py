"""Equally long arrays of fractions, such as embeddings: a number for each place."""

import math
import reprlib
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter
from typing import Any

import numpy as np

from ..._core import hash as core
from ..arrays import Array
from ..columns import read_vectors
from ..stats import ENOUGH_VALUES, ColumnStats, NewValues, Sample
from .base import MISSING, DistinctValues, Field, Name, Part, View
from .curve import LIMIT

LONGEST_VECTOR = 16_384
_N_FULL_PLACES = 16  # a longer vector weighs as much as this many numbers
_NUMBERS = (float, int, np.floating, np.integer, type(None))


@dataclass(frozen=True)
class Vector(Field):
    kind = "vector"
    can_cross = False
    has_numbers = True
    cost = 64

    centers: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()
    is_rough: bool = False  # whether all places still share one scale

    @property
    def gain(self) -> float:
        """What each standardised number is multiplied by."""
        return min(1, math.sqrt(_N_FULL_PLACES / len(self.centers)))

    @classmethod
    def gather(cls, stats: ColumnStats, new: NewValues) -> None:
        vectors = stats.vectors
        for value in new.lists:
            if not isinstance(value, Mapping | Set):
                first = list(islice(value, 64))
                if all(isinstance(item, _NUMBERS) for item in first):
                    vectors.n_by_length[len(value)] = vectors.n_by_length.get(len(value), 0) + 1
                    vectors.has_fractions |= any(0 < abs(x or 0) % 1 < 1 for x in first)

    @classmethod
    def infer(cls, name: Name, stats: ColumnStats, is_named: bool) -> Field | None:
        if not stats.vectors.has_fractions:
            return None
        length, count = max(stats.vectors.n_by_length.items(), key=itemgetter(1))
        if length < 2 or count < 0.8 * stats.n_distinct:
            return None
        _check_length(length)
        return cls(name, centers=(0.0,) * length, scales=(1.0,) * length, is_rough=True)

    def learn(
        self, earlier: Field | None, sample: Sample, stats: ColumnStats, is_final: bool
    ) -> Field:
        length = len(self.centers)
        if isinstance(earlier, Vector) and len(earlier.centers) == length and not earlier.is_rough:
            return earlier
        rows = [np.full(length, np.nan)]
        for value in sample.values:
            with suppress(ValueError):
                if len(numbers := self.numbers_in(value)) == length:
                    rows.append(numbers)
        is_there = np.abs(rows) < 1e100
        table = np.where(is_there, rows, 0)
        moments = stats.vectors.moments
        moments[length] = moments.get(length, 0) + np.sum([is_there, table, table**2], axis=1)
        counts, sums, squares = moments[length]
        centers, spreads = (total / counts.clip(1) for total in (sums, squares))
        common = math.sqrt(spreads.mean()) or 1.0
        if not is_final and counts.max() < ENOUGH_VALUES:
            return replace(self, scales=(common,) * length)
        variances = spreads - centers**2
        scales = np.sqrt(np.where(variances > 1e-14 * spreads + 1e-200, variances, common**2))
        return type(self)(self.name, centers=tuple(centers.tolist()), scales=tuple(scales.tolist()))

    @property
    def is_provisional(self) -> bool:
        return self.is_rough

    def in_format_of(self, found: Field, stats: ColumnStats) -> Field | None:
        return self if found.format() == self.format() else None

    def format(self) -> dict[str, Any]:
        return {"length": len(self.centers)}

    @property
    def fewest_buckets(self) -> int:
        return 1 + len(self.centers)

    def _rules(self) -> dict[str, object]:
        return {"centers": self.centers, "scales": self.scales, "limit": LIMIT, "gain": self.gain}

    def read_arrow(self, chunk: Array, block: core.Block, position: int, row: int) -> None:
        read_vectors(chunk, block, position, row, _check_length)

    def numbers_in(self, value: Any) -> np.ndarray:
        """Convert a value to an array. A ValueError marks it as unreadable."""
        if core.is_list(value) and not isinstance(value, Mapping | Set):
            _check_length(len(value))
            if not len(value) or not core.is_list(next(iter(value))):
                with suppress(TypeError, OverflowError):
                    return np.ascontiguousarray(value, np.float64)
        raise ValueError("it is no vector.")

    def about_unreadable(self, value: object) -> str:
        return (
            f"was inferred to hold vectors of {len(self.centers)} numbers, so "
            f"{reprlib.repr(value)} and others like it count as missing. If the vectors have "
            "changed for good, `partial_fit` will adapt to them."
        )

    def distinct_values(self, view: View) -> DistinctValues:
        """List the missing value and each position.

        This is for a crossed field that became a vector.
        """
        missing = view.bucket(0)
        rows = map(view.entries, range(len(view.values)))
        by_row = [tuple(column - missing for column in row) or (0,) for row in rows]
        labels = [MISSING, *(f"[{at}]" for at in range(len(self.centers)))]
        return DistinctValues(labels, list(range(len(labels))), by_row)

    def bucket_label(self, bucket: int) -> str:
        return f"[{bucket - 1}]" if bucket else MISSING

    def parts(self, view: View) -> Iterator[Part]:
        """Each place, with the weight of one standardised unit."""
        missing = view.bucket(0)
        yield from (Part(f"[{at}]", {missing + 1 + at: 1}) for at in range(len(self.centers)))
        if any(missing in view.entries(row) for row in range(len(view.values))):
            yield Part(MISSING, {missing: 1})


def _check_length(length: int) -> None:
    if length > LONGEST_VECTOR:
        raise core.HardError(
            f"a vector has {length:,} numbers, and the limit is {LONGEST_VECTOR:,}. Shorten it."
        )
