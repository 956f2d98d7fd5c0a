"""A linear model's weights, by the field and value that they belong to."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .._core import hashing as core
from .encoder import Encoder
from .layout import AND
from .tables import Batch
from .weights import narrowed, weights_of

_MISSING = "<missing>"
_PER_UNIT = "<per unit>"
# Not from the `calendar` module, whose names follow the locale.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August"),
    *("September", "October", "November", "December"),
)
_HOURS = tuple(f"{hour:02}:00" for hour in range(24))
_WEEK_HOURS = tuple(f"{day} {hour}" for day in _WEEKDAYS for hour in _HOURS)
_CALENDAR = _HOURS + _WEEKDAYS + _WEEK_HOURS + _MONTHS  # the first columns of a time field


class _Levels(NamedTuple):
    """The distinct values of a field, as a cross sees them: its categories, items or bins."""

    labels: list[str]
    codes: list[int]
    by_row: list[tuple[int, ...]]  # each row's positions in the two lists


class Explanation:
    """The values in a batch, with their weights."""

    def __init__(self, coef: Any, batch: Batch, encoder: Encoder) -> None:
        self.coef, self.batch = coef, batch
        self.layout, self.writer = encoder.layout, encoder.writer
        self.columns, matrix = narrowed(encoder.encode(batch))
        self.matrix = matrix.tocsc()
        self.block = batch.read(slice(0, batch.n_rows), self.layout, self.writer)
        self.n_shared: Counter[str] = Counter()  # by field, the values that share their bucket
        self._levels: dict[int, _Levels] = {}

    def table(self) -> dict[str, Any]:
        """The columns that `FieldHasher.explain` returns."""
        fields: list[str] = []
        values: list[str] = []
        weights = []
        for position in range(len(self.layout.groups)):
            labels, range_weights = self.of_range(position)
            fields += [str(self.layout.name_of(position))] * len(labels)
            values += labels
            weights.append(range_weights)
        weight = np.concatenate(weights)
        is_single = weight.shape[1] == 1
        return {
            "field": fields,
            "value": values,
            "weight": weight[:, 0] if is_single else weight.tolist(),
        }

    def of_range(self, position: int) -> tuple[list[str], np.ndarray]:
        """The labels of a field's or a cross's values, and a row of weights for each."""
        group, start = self.layout.groups[position], self.layout.starts[position]
        kind = self.layout.kinds[group[0]] if len(group) == 1 else "cross"
        if kind == "smooth":
            return self._curve(position)
        if kind == "numeric":
            entries = [(_PER_UNIT, start)]
        elif kind == "binned":
            levels = self._levels_of(group[0])
            entries = [
                (label, start + code)
                for label, code in zip(levels.labels, levels.codes, strict=True)
            ]
        elif kind == "time":
            entries = self._calendar(position) + self._in_buckets(position, self._dates(group[0]))
        else:
            entries = self._in_buckets(position, self._combinations(group))
        columns = np.array([column for _, column in entries], np.int64)
        return [label for label, _ in entries], weights_of(self.coef, columns)

    def _in_buckets(
        self, position: int, values: Iterable[tuple[str, list[int]]]
    ) -> list[tuple[str, int]]:
        """From labels and codes to labels and columns. It counts those that share a column."""
        entries = [(label, self.writer.column_of(position, codes)) for label, codes in values]
        if n_shared := sum(n for n in Counter(column for _, column in entries).values() if n > 1):
            self.n_shared[str(self.layout.name_of(position))] += n_shared
        return entries

    def _combinations(self, group: tuple[int, ...]) -> Iterator[tuple[str, list[int]]]:
        members = [self._levels_of(field) for field in group]
        rows = set(zip(*(levels.by_row for levels in members), strict=True))
        for choice in sorted({choice for row in rows for choice in product(*row)}):
            chosen = list(zip(members, choice, strict=True))
            yield (
                AND.join(levels.labels[i] for levels, i in chosen),
                [levels.codes[i] for levels, i in chosen],
            )

    def _used(self, position: int) -> slice:
        """The part of `columns`, and of `matrix`, that belongs to a range."""
        return slice(*np.searchsorted(self.columns, self.layout.starts[position : position + 2]))

    def _curve(self, position: int) -> tuple[list[str], np.ndarray]:
        """Each distinct value of a smooth field, with all that it adds to the margin."""
        (field,) = self.layout.groups[position]
        numbers, codes = self.block.numbers(field), self.block.bucket_codes(field)
        sortable = np.column_stack([np.where(np.isnan(numbers), np.inf, numbers), codes])
        rows = np.unique(sortable, axis=0, return_index=True)[1]
        values = self.batch.values(self.layout.fields[field])
        labels = [self._label(values[row], codes[row], numbers[row]) for row in rows]
        hashed = [
            (label, [code])
            for label, code in zip(labels, codes[rows].tolist(), strict=True)
            if code
        ]
        self._in_buckets(position, hashed)
        used = self._used(position)
        return labels, self.matrix[:, used][rows] @ weights_of(self.coef, self.columns[used])

    def _calendar(self, position: int) -> list[tuple[str, int]]:
        start = self.layout.starts[position]
        columns = self.columns[self._used(position)].tolist()
        return [(_CALENDAR[at - start], at) for at in columns if at - start < len(_CALENDAR)]

    def _dates(self, field: int) -> Iterator[tuple[str, list[int]]]:
        seconds, codes = self.block.numbers(field), self.block.bucket_codes(field)
        values = self.batch.values(self.layout.fields[field])
        rows = np.unique(codes, return_index=True)[1]
        for row in rows[np.argsort(seconds[rows], kind="stable")]:
            if np.isnan(seconds[row]):
                yield self._label(values[row], codes[row]), [int(codes[row])]
            else:
                yield str(np.datetime64(int(seconds[row] // 86400), "D")), [int(codes[row])]

    @staticmethod
    def _label(value: Any, code: int, number: float = np.nan) -> str:
        """Of a value in a smooth or time field."""
        if np.isnan(number):
            return _text(core.spell_anything(value)) if code else _MISSING
        if abs(number) >= 2**53 and code:
            return _text(core.key_of(value))  # a long id, which the float has rounded
        return repr(float(number)).removesuffix(".0")

    def _levels_of(self, field: int) -> _Levels:
        if field not in self._levels:
            is_hashed = self.layout.kinds[field] in ("category", "text")
            self._levels[field] = (self._hashed_levels if is_hashed else self._coded_levels)(field)
        return self._levels[field]

    def _coded_levels(self, field: int) -> _Levels:
        kind = self.layout.kinds[field]
        codes, rows, levels = np.unique(self.block.codes(field), True, True)
        labels = []
        values = [] if kind == "binned" else self.batch.values(self.layout.fields[field])
        for code, row in zip(codes.tolist(), rows, strict=True):
            if kind != "binned" and np.isnan(self.block.numbers(field)[row]):
                labels.append(self._label(values[row], code))
            else:
                labels.append(_WEEK_HOURS[code - 1] if kind == "time" else _bin_label(code))
        return _Levels(labels, codes.tolist(), list(zip(levels.tolist())))

    def _hashed_levels(self, field: int) -> _Levels:
        name = self.layout.fields[field]
        split = core.words_of if self.layout.kinds[field] == "text" else _items
        # By key and not by hash, so that values which collide are all listed.
        level_of: dict[bytes, int] = {}
        labels: list[str] = []
        by_row = []
        for value in self.batch.values(name):
            items = {key: item for item in split(value) if (key := core.key_of(item))} or {
                b"": None
            }
            for key, item in items.items():
                if key not in level_of:
                    level_of[key] = len(labels)
                    labels.append(_text(core.spell_anything(item) if key[:1] == b"\xff" else key))
            by_row.append(tuple(map(level_of.__getitem__, items)))
        return _Levels(labels, list(map(core.code_of, level_of)), by_row)


def _text(key: bytes) -> str:
    return key.decode(errors="backslashreplace") or _MISSING


def _items(value: Any) -> list[Any]:
    if not core.is_list(value):
        return [value]
    items = (core.misfit_item(*pair) for pair in core.items_of(value))
    return [item for item, weight in items if not np.isnan(weight)]


def _bin_label(code: int) -> str:
    if code == 0:
        return _MISSING
    near, far = core.bin_edges(code)
    if far == 0:
        return "0"
    if far > 0:
        return f"{'[' if near else '('}{near:.15g}, {far:.15g})"
    return f"({far:.15g}, {near:.15g}]" if near else f"({far:.15g}, 0)"
