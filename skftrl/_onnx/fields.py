"""From a graph's inputs to the entries of the hasher's matrix, as in _core/hash/rows.pxd.

A request pays for every node, so the fields of a kind share theirs: a tensor has a row for each row
and a column for each field. An entry that a row lacks has the value 0.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._core import hash as core
from .._hashing.encoder import Encoder
from .._hashing.kinds.category import FLAG_CODES
from .._hashing.kinds.curve import LIMIT
from .._hashing.kinds.curved import Curved
from .._hashing.layout import FieldRange
from .feed import Input
from .graph import Tensor, hstack, sum_repeats
from .murmur import bucket_of, code_of, code_of_digits, code_of_words
from .numbers import (
    bin_of,
    calendar_of,
    code_of_date,
    curve_entries,
    positions_on,
    ramp_entries,
    soft_clip,
)

_LATE_RANGE = 2**31  # a late field's columns start at its seed times this, until they are hashed


class Entries(NamedTuple):
    columns: Tensor
    values: Tensor
    may_repeat: bool = False  # whether a row may have a column twice


class FieldNodes:
    """Writes the nodes that some fields of one kind share. It has a method for each kind."""

    def __init__(
        self,
        members: list[tuple[Input, FieldRange]],
        tensors: Mapping[str, Tensor],
        encoder: Encoder,
    ) -> None:
        self.inputs = [field_input for field_input, _ in members]
        self.ranges = [field_range for _, field_range in members]
        self.fields = [field_input.field for field_input in self.inputs]
        self.tensors, self.bounds = tensors, encoder.learned.bounds
        self.values = hstack([tensors[field_input.name] for field_input in self.inputs])
        self.starts = np.array([field_range.start for field_range in self.ranges])
        # What a cross takes of these fields: their codes and, of a list, its items' values.
        self.codes: Tensor | None = None
        self.weights: Tensor | None = None

    def each(self, attribute: str) -> np.ndarray:
        return np.array([getattr(field, attribute) for field in self.fields])

    def buckets(self, codes: Tensor) -> Tensor:
        return _buckets(codes, self.ranges)

    def has_entry(self, codes: Tensor) -> Tensor:
        """Return 1, or 0 for a missing value in a field that skips those."""
        if not (skips := self.each("skips_missing")).any():
            return codes.full(1)
        return (codes + ~skips).astype(bool).astype(np.float64)

    def numeric(self) -> Iterator[Entries]:
        numbers = self.values.is_nan().where(0, self.values)
        yield Entries(numbers.full(self.starts, np.int64), numbers)

    def binned(self) -> Iterator[Entries]:
        self.codes = self.values.is_nan().where(0, bin_of(self.values))
        yield Entries(self.codes + self.starts, self.codes.full(1))

    def category(self) -> Iterator[Entries]:
        codes = code_of(self.values)
        if (flags := self.each("flags")).any():
            for word, digit in FLAG_CODES.items():
                if word != digit:
                    codes = codes.equals(np.where(flags, word, -1)).where(digit, codes)
        self.codes = codes
        yield Entries(self.buckets(codes), self.has_entry(codes))

    def items(self) -> Iterator[Entries]:
        """Hash one text or list.

        Each row is padded with one missing value, which counts only if the row has no item.
        """
        [field_input], zeros = self.inputs, self.values.graph.constant([0, 0, 0, 1], np.int64)
        self.codes = codes = code_of(self.values).op("Pad", zeros)
        is_item = codes.astype(bool).astype(np.float64)
        if field_input.weights:
            weights = self.tensors[field_input.weights].op("Pad", zeros)
            is_item = weights.is_nan().where(0, is_item)
            weights = is_item.astype(bool).where(weights, 0)
        else:
            weights = sum_repeats(codes, is_item).op("Sign")
            weights = weights / weights.sum(axis=1, keepdims=True).op("Max", 1).op("Sqrt")
        is_missing = 1 - is_item.sum(axis=1, keepdims=True).op("Sign")
        is_last = self.values.full(0).op("Pad", zeros, 1)
        self.weights = weights + is_missing * is_last
        yield Entries(
            self.buckets(codes), weights if field_input.field.skips_missing else self.weights, True
        )

    def vector(self) -> Iterator[Entries]:
        [field_input], [field_range] = self.inputs, self.ranges
        [centers], [scales], [gain] = map(self.each, ("centers", "scales", "gain"))
        is_missing = self.values.is_nan()
        places = is_missing.where(0, gain * soft_clip((self.values - centers) / scales, LIMIT))
        has_no_value = is_missing.astype(np.float64).op("ReduceMin", is_missing.graph.constant([1]))
        self.weights = hstack([has_no_value, places])
        self.codes = self.weights.full(np.arange(1 + len(centers)), np.int64)
        values = hstack([has_no_value * (not field_input.field.skips_missing), places])
        yield Entries(self.codes + field_range.first_bucket, values)

    def smooth(self) -> Iterator[Entries]:
        is_missing, _, bounded, unreadable = self._numbers()
        whole = bounded.floor()
        codes = bounded.equals(bounded.op("Floor")).where(code_of_digits(whole), 0)
        codes = unreadable.astype(bool).where(unreadable, is_missing.where(0, codes))
        values = codes.astype(bool).astype(np.float64) * self.each("whole_value")
        yield Entries(self.buckets(codes), is_missing.where(self.has_entry(codes), values))
        yield from self._curves(is_missing, bounded)
        self.codes = is_missing.where(unreadable, self._cross_codes(bounded))

    def _cross_codes(self, numbers: Tensor) -> Tensor:
        """Return what smooth numbers add to a cross: their interval on a curve, or their bin."""
        intervals, fields = self.each("cross_intervals"), self._curved()
        if not intervals.any():
            return bin_of(numbers)
        # A field without a curve borrows another's, and its result is not used.
        borrowed = next(field.curves[-1] for field in fields if field.curves)
        curves = [field.curves[-1] if field.curves else borrowed for field in fields]
        codes = (positions_on(curves, numbers) * intervals).floor() + core.INTERVAL_CODE
        if intervals.all():
            return codes
        return codes.graph.constant(intervals > 0).where(codes, bin_of(numbers))

    def time(self) -> Iterator[Entries]:
        is_missing, seconds, bounded, unreadable = self._numbers()
        codes = code_of_date(seconds)
        if (keeps_ids := self.each("keeps_ids")).any():
            digits = code_of_digits(seconds.astype(np.int64))
            codes = codes.graph.constant(keeps_ids).where(digits, codes)
        codes = is_missing.where(unreadable, codes)
        yield Entries(self.buckets(codes), self.has_entry(codes))
        calendar, is_time = calendar_of(seconds), 1 - is_missing.astype(np.float64)
        for part, places in calendar.items():
            yield Entries(places + (self.starts + core.CALENDAR[part]), is_time)
        yield from self._curves(is_missing, bounded)
        self.codes = is_missing.where(unreadable, 1 + calendar["week_hour"])

    def monotone(self) -> Iterator[Entries]:
        """Write the ramps of constrained fields.

        Only missing and unreadable values have buckets.
        """
        is_missing, _, bounded, unreadable = self._numbers()
        yield Entries(self.buckets(unreadable), is_missing.astype(np.float64))
        fields = self._curved()
        if owners := [at for at, field in enumerate(fields) if field.ramps]:
            is_number = 1 - is_missing.take(owners).astype(np.float64)
            with_ramps, numbers = [fields[at] for at in owners], bounded.take(owners)
            yield Entries(*ramp_entries(with_ramps, self.starts[owners], numbers, is_number))

    def _numbers(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the missing mask, the numbers, those clipped, and unreadable values' codes."""
        is_missing = self.values.is_nan()
        numbers = is_missing.where(0, self.values)
        ranges = [self.bounds.get(field.name, (-np.inf, np.inf)) for field in self.fields]
        bounded = numbers.clip(*np.clip(ranges, -(2.0**63), 2.0**63).T)
        no_text = numbers.take([0]).full("", object)
        texts = [
            self.tensors[field_input.unreadable] if field_input.unreadable else no_text
            for field_input in self.inputs
        ]
        return is_missing, numbers, bounded, code_of(hstack(texts))

    def _curved(self) -> list[Curved]:
        return [field for field in self.fields if isinstance(field, Curved)]

    def _curves(self, is_missing: Tensor, bounded: Tensor) -> Iterator[Entries]:
        fields = self._curved()
        if owners := [at for at, field in enumerate(fields) for _ in field.curves]:
            curves = [curve for field in fields for curve in field.curves]
            is_number = 1 - is_missing.take(owners).astype(np.float64)
            parts = curve_entries(curves, self.starts[owners], bounded.take(owners), is_number)
            yield from (Entries(*part) for part in parts)


def hashed_entries(
    encoder: Encoder, inputs: list[Input], tensors: Mapping[str, Tensor]
) -> list[Entries]:
    layout = encoder.layout
    n_own = len(layout.ranges) - layout.n_late
    members = defaultdict(list)  # the fields that share their nodes
    for at, field_range in enumerate(layout.ranges):
        if len(field_range.members) == 1:
            field_input, is_late = inputs[field_range.members[0]], at >= n_own
            if is_late:
                start = field_range.seed * _LATE_RANGE
                field_range = field_range._replace(
                    start=start, first_bucket=start + field_range.first_bucket
                )
            kind = _method_for(field_input)
            alone = at if kind in ("items", "vector") else None  # as their widths differ
            members[kind, is_late, alone].append((field_input, field_range))
    own: list[Entries] = []
    late: list[Entries] = []
    groups = []
    for (kind, is_late, _), alike in members.items():
        groups.append(group := FieldNodes(alike, tensors, encoder))
        (late if is_late else own).extend(getattr(group, kind)())
    own += _crosses(
        [field_range for field_range in layout.ranges if field_range.members[1:]], groups
    )
    if late:
        columns, values = joined(late)
        codes = code_of_words([columns // _LATE_RANGE, columns % _LATE_RANGE])
        own.append(Entries(_buckets(codes, [layout.spare]), values, may_repeat=True))
    return own


def _method_for(field_input: Input) -> str:
    """Name the method of `FieldNodes` that writes the nodes of this field."""
    if field_input.field.is_monotone:
        return "monotone"
    return "items" if field_input.is_list else field_input.field.kind


def joined(parts: Sequence[Entries]) -> tuple[Tensor, Tensor]:
    return hstack([part.columns for part in parts]), hstack([part.values for part in parts])


def _buckets(codes: Tensor, ranges: Sequence[FieldRange]) -> Tensor:
    return bucket_of(codes, *np.array([(r.first_bucket, r.n_buckets) for r in ranges]).T)


def _crosses(crosses: list[FieldRange], groups: list[FieldNodes]) -> Iterator[Entries]:
    """Write the crosses. Those with the same list fields at the same positions share nodes."""
    lists = {group.ranges[0].members[0]: group for group in groups if group.weights}
    plain = [group for group in groups if group.codes and not group.weights]
    fields = [field_range.members[0] for group in plain for field_range in group.ranges]
    place = {field: at for at, field in enumerate(fields)}
    alike = defaultdict(list)
    for field_range in crosses:
        alike[tuple(lists.get(field) for field in field_range.members)].append(field_range)
    for pattern, ranges in alike.items():
        # The codes get an axis for the items of each list, and a last one for the crosses.
        axes = list(range(1, 2 + sum(map(bool, pattern))))
        words, weights, own_axes = [], [], iter(axes)
        for member, group in enumerate(pattern):
            if group is None:
                codes = hstack([group.codes for group in plain if group.codes])
                codes = codes.take([place[field_range.members[member]] for field_range in ranges])
                words.append(codes.with_axes(*axes[:-1]))
            else:
                assert group.codes and group.weights
                others = sorted({*axes} - {next(own_axes)})
                words.append(group.codes.with_axes(*others))
                weights.append(group.weights.with_axes(*others))
        columns = _buckets(code_of_words(words), ranges)
        values = math.prod(weights, start=columns.full(1))
        yield Entries(columns.op("Flatten"), values.op("Flatten"), may_repeat=bool(weights))
