"""Matching a batch's keys or columns to the fields."""

from collections import Counter
from collections.abc import Collection, Iterable

from .kinds import Name
from .parameters import listed
from .rows import Frame, Rows


def folded(name: object) -> object:
    return name.strip().casefold() if isinstance(name, str) else name


class Names:
    """The names of the fields and the records, of which a frame must have the `required` ones."""

    def __init__(
        self,
        fields: Iterable[Name],
        records: Collection[Name],
        required: Collection[Name],
        strict: bool,
    ) -> None:
        self.known, self.records = dict.fromkeys([*fields, *records]), frozenset(records)
        self.required, self.strict = dict.fromkeys(required), strict
        counts = Counter(map(folded, self.known))
        self._by_fold = {folded(name): name for name in self.known if counts[folded(name)] == 1}

    def aliases(self, names: Iterable[object]) -> dict[object, Name]:
        """Those that differ from one field only in case or in the spaces around them."""
        if self.strict:
            return {}
        others = (name for name in names if name not in self.known)
        return {
            name: self._by_fold[folded(name)] for name in others if folded(name) in self._by_fold
        }

    def arranged(self, rows: Rows) -> Rows:
        """Under the fields' own names, and with leaves in the place of records."""
        opened: list[Name] = []
        while True:
            if aliases := self.aliases(rows.names):
                rows = rows.renamed(aliases)
            if not (nested := [name for name in rows.names if name in self.records]):
                break
            rows = rows.flattened(nested)
            opened += nested
        if isinstance(rows, Frame):
            self._check_columns({*rows.names, *opened}, tuple(f"{name}." for name in opened), rows)
        return rows

    def unknown(self, names: Iterable[object]) -> list[object]:
        return [name for name in names if name not in self.known]

    def refuse_unknown(self, names: Iterable[object]) -> None:
        if self.strict and (unknown := self.unknown(names)):
            raise ValueError(
                f"X has {listed(unknown)}, which are not among the fields {listed(self.known)}. "
                "Rename or drop them, or set `strict=False`."
            )

    def _check_columns(self, present: set[object], prefixes: tuple[str, ...], frame: Frame) -> None:
        lacking = (name for name in self.required if name not in present)
        if absent := [name for name in lacking if not str(name).startswith(prefixes)]:
            self.refuse_unknown(frame.names)
            raise ValueError(
                f"X lacks the columns {listed(absent)}. Add them, with missing values if need be, "
                "or leave them out of `fields`."
            )
        frame.refuse_repeated(self.known)
