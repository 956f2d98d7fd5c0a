"""Matching a batch's keys or columns to the fields."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from typing import Any

from .kinds import Name
from .parameters import listed
from .rows import Frame, Rows


def folded(name: object) -> object:
    return name.strip().casefold() if isinstance(name, str) else name


def around(name: object) -> list[str]:
    """List the records that contain a name: for user.home.city, user and user.home."""
    path = name.split(".") if isinstance(name, str) else []
    return [".".join(path[:depth]) for depth in range(1, len(path))]


class FieldNames:
    """The names of the fields and the records, of which a frame must have the `required` ones.

    A record comes before those within it.
    """

    def __init__(
        self,
        fields: Iterable[Name],
        records: Collection[Name],
        required: Collection[Name],
        strict: bool,
    ) -> None:
        self.known = dict.fromkeys([*fields, *records])
        self.records = dict.fromkeys(sorted(records, key=lambda name: len(around(name))))
        self.required, self.strict = dict.fromkeys(required), strict
        counts = Counter(map(folded, self.known))
        self._by_fold = {folded(name): name for name in self.known if counts[folded(name)] == 1}
        self._inside: dict[object, set[Name]] = {}
        for name in self.known:
            for outer in self.unknown(around(name)):
                self._inside.setdefault(outer, set()).add(name)

    def aliases(self, names: Iterable[object]) -> dict[object, Name]:
        """Map the names that differ from a field's only in case or outer spaces to that field."""
        if self.strict:
            return {}
        others = (name for name in names if name not in self.known)
        return {
            name: self._by_fold[folded(name)] for name in others if folded(name) in self._by_fold
        }

    def nested(self, names: Collection[Any]) -> list[Name]:
        """Pick the records, and the keys that may hold an absent field such as user.age."""
        present = set(names) if self._inside else set()
        return [
            name
            for name in names
            if name in self.records or (name in self._inside and not self._inside[name] <= present)
        ]

    def arranged(self, rows: Rows) -> Rows:
        """Return the rows under the fields' own names, and with leaves in the place of records."""
        opened: list[Name] = []
        while True:
            if aliases := self.aliases(rows.names):
                rows = rows.renamed(aliases)
            if not (nested := self.nested(rows.names)):
                break
            rows = rows.flattened(nested)
            opened += nested
        if isinstance(rows, Frame):
            self._check_columns(rows, opened)
        return rows

    def would_arrange(self, names: Collection[Hashable]) -> bool:
        return bool(self.aliases(names) or self.nested(names))

    def unknown(self, names: Iterable[object]) -> list[object]:
        return [name for name in names if name not in self.known]

    def refuse_unknown(self, names: Iterable[object]) -> None:
        if self.strict and (unknown := self.unknown(names)):
            raise ValueError(
                f"X has {listed(unknown)}, which are not among the fields {listed(self.known)}. "
                "Rename or drop them, or set `strict=False`."
            )

    def _check_columns(self, frame: Frame, opened: list[Name]) -> None:
        """Refuse a frame that lacks a column.

        A record may lack leaves, or be given as its leaves.
        """
        present = {*frame.names, *opened}
        if absent := [name for name in self.required if name not in present]:
            was_opened = set(opened)
            with_leaves = self.records.keys() & {at for leaf in present for at in around(leaf)}
            absent = [
                name
                for name in absent
                if was_opened.isdisjoint(around(name)) and name not in with_leaves
            ]
        if absent:
            self.refuse_unknown(frame.names)
            raise ValueError(
                f"X lacks the columns {listed(absent)}. Add them, with missing values if need be, "
                "or leave them out of `fields`."
            )
        frame.refuse_repeated(self.known)
