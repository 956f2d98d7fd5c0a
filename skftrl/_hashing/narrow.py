"""Hashing dicts that each have few of many fields, at the cost of the keys that they have.

A block has a cell for each row and field. So each few rows get a block of their own fields only,
since a field that skips missing values writes nothing for the rows that lack it.
"""

from collections.abc import Mapping
from itertools import chain
from typing import Any

from .._core import hash as core
from .kinds import Name
from .layout import Layout
from .rows import Dicts

# Preparing a field for a block costs about as much as this many empty cells.
FIELDS_A_KEY = 150
_KEYS_A_BLOCK = 64
_FEWEST_ROWS = 4  # in a block


class Narrowing:
    def __init__(self, layout: Layout, is_single: bool) -> None:
        self.layout, self.is_single = layout, is_single
        self.position_of = {field.name: at for at, field in enumerate(layout.fields)}
        self.range_of: dict[int, int] = {}  # by the field's position
        self.crosses: list[int] = []
        for at, field_range in enumerate(layout.ranges):
            if len(field_range.members) == 1:
                self.range_of[field_range.members[0]] = at
            else:
                self.crosses.append(at)
        self.crossed = {field for at in self.crosses for field in layout.ranges[at].members}
        self.always = self.crossed | {
            at for at, field in enumerate(layout.fields) if not field.skips_missing
        }

    def block_rows(self, rows: Dicts) -> int:
        """The rows of a narrow block, or 0 if a block of all fields is faster."""
        size = max(1, rows.mean_size, len(self.always))
        if len(self.layout.fields) < FIELDS_A_KEY * size:
            return 0
        return max(_FEWEST_ROWS, int(_KEYS_A_BLOCK / size))

    def to(
        self, rows: list[Mapping[Any, Any]], bounds: dict[Name, tuple[float, float]]
    ) -> tuple[list[int], core.RowReader, core.RowWriter]:
        """The positions of the fields that these rows need, and a reader and a writer of them."""
        keys = self.position_of.keys() & set(chain.from_iterable(rows))
        positions = sorted(self.always.union(map(self.position_of.__getitem__, keys)))
        narrow_position = {field: at for at, field in enumerate(positions)}
        chosen = sorted([*map(self.range_of.__getitem__, positions), *self.crosses])
        ranges = [self.layout.ranges[at] for at in chosen]
        n_own = len(self.layout.ranges) - self.layout.n_late
        layout = Layout(
            fields=tuple(self.layout.fields[at] for at in positions),
            ranges=tuple(
                field_range._replace(
                    members=tuple(map(narrow_position.__getitem__, field_range.members))
                )
                for field_range in ranges
            ),
            n_late=sum(at >= n_own for at in chosen),
            spare=self.layout.spare,
        )
        crossed = {narrow_position[field] for field in self.crossed}
        rules = tuple(field.rules for field in layout.fields)
        reader = core.RowReader(rules, bounds, crossed, self.is_single)
        return positions, reader, core.RowWriter(layout, reader.block(0, False), self.is_single)
