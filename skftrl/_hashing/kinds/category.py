"""Ids, names and flags, and lists of them."""

import math
import reprlib
from dataclasses import dataclass, replace
from typing import Any

from ..._core import hash as core
from ..._core.hash import ValueForm
from ..arrays import Array
from ..columns import read_categories, read_text
from ..stats import ColumnStats, NewValues, TagStats
from .base import Field, Name, as_label

_FLAGS = {b"true": b"1", b"false": b"0", b"1": b"1", b"0": b"0"}
FLAG_CODES = {core.code_of(key): core.code_of(digit) for key, digit in _FLAGS.items()}
_SEPARATORS = "|;,"
_LONGEST_JOINED = 1000  # bytes that are looked at
_MOST_WORDS_AN_ITEM = 3


@dataclass(frozen=True)
class Category(Field):
    kind, parameter = "category", "categorical"
    hashes_text = True

    tidy: bool = False  # whether values are trimmed and put in NFC
    flags: bool = False  # whether true and false are 1 and 0
    separator: str = ""  # between the items of a list that is written as text
    expected: tuple[int, ...] = ()  # 0 and the codes so far, while the field waits for another
    verbatim: bool = False  # whether a pandas Interval keeps the ".0" of whole edges

    @classmethod
    def gather(cls, stats: ColumnStats, new: NewValues) -> None:
        """For each separator, record the items that it would give, by whether they come first."""
        joined = b"".join(new.texts)
        for separator in _SEPARATORS:
            if separator.encode() not in joined:
                continue
            lists = [text[:_LONGEST_JOINED].split(separator.encode()) for text in new.texts]
            lists = [[item.strip() for item in items] for items in lists if len(items) > 1]
            tags = stats.tags.setdefault(separator, TagStats())
            tags.first_items.update(core.code_of(items[0]) for items in lists)
            tags.later_items.update(core.code_of(item) for items in lists for item in items[1:])
            tags.sizes.update(map(len, lists))
            tags.n_lists += len(lists)
            tags.n_items += sum(map(len, lists))
            tags.n_words += sum(len(item.split()) for items in lists for item in items)

    @classmethod
    def infer(cls, name: Name, stats: ColumnStats, is_named: bool) -> Field:
        flags = stats.share(FLAG_CODES) > 0.5
        separator = "" if stats.is_categorical else find_separator(stats)
        return cls(name, tidy=True, flags=flags, separator=separator)

    def expecting(self, stats: ColumnStats) -> Field | None:
        """A few values settle nothing: flags may be counts, and anything may follow "unknown"."""
        codes = {FLAG_CODES.get(code, code) if self.flags else code for code in stats.counts}
        is_sure = (stats.is_categorical and codes) or stats.n_lists or self.separator
        if is_sure or len(codes) > core.MOST_EXPECTED_VALUES:
            return None
        return replace(self, expected=(0, *sorted(codes)))

    def not_expecting(self) -> Field:
        return replace(self, expected=())

    def in_format_of(self, found: Field, stats: ColumnStats) -> Field | None:
        assert isinstance(found, Category)
        return replace(self, separator=found.separator or self.separator)

    def format(self) -> dict[str, Any]:
        names = "tidy", "times_as_text", "flags", "separator"
        return {name: getattr(self, name) for name in names}

    def _rules(self) -> dict[str, object]:
        names = "tidy", "flags", "separator", "expected", "verbatim"
        return {name: getattr(self, name) for name in names}

    def read_arrow(self, chunk: Array, block: core.Block, position: int, row: int) -> None:
        if self.separator:
            read_text(chunk, block, position, row)
        else:
            read_categories(chunk, block, position, row)

    def about_unreadable(self, value: object) -> str:
        return (
            f"holds 16 bytes, {reprlib.repr(value)}. If they are a UUID, as polars reads one from "
            "Parquet, they get another bucket than that UUID does from pandas, from pyarrow or as "
            "text: convert the column to text. To keep the bytes, name the field in `categorical`."
        )

    def form_of(self, value: object) -> ValueForm:
        """Return the form of a value that is a list."""
        if not self.items(value):
            return ValueForm.PLAIN
        has_weights = any(weight is not None for _, weight in core.items_of(value))
        return ValueForm.WEIGHTED_LIST if has_weights else ValueForm.LIST

    def items(self, value: Any) -> list[tuple[bytes, str, float | None]]:
        pairs: list[tuple[Any, float | None]] = [(value, None)]
        if is_list := core.is_list(value):
            pairs = [
                (item, None) if weight is None else core.lenient_item(item, weight)
                for item, weight in core.items_of(value)
            ]
        elif self.separator and isinstance(value, str | bytes):
            text = core.as_text(value)
            pairs = [(item, None) for item in text.split(self.separator.encode())]
        elif self.verbatim and type(value).__name__ == "Interval":
            pairs = [(str(value), None)]
        items = []
        for item, weight in pairs:
            text = core.as_text(item)
            text = core.normalized(text) if self.tidy else text
            key = core.key_of(text, self.times_as_text)
            label = as_label(text if key.startswith(b"\xff") else key)  # a date as a number
            if key and not math.isnan(weight or 0):
                items.append(
                    (_FLAGS.get(key, key) if self.flags and not is_list else key, label, weight)
                )
        return items


def find_separator(stats: ColumnStats) -> str:
    """Find a separator that splits the values into short items, which recur in any position.

    In "Smith, Ann" and "Paris, France" an item keeps its position, and there are always two.
    """
    for separator in _SEPARATORS:
        tags = stats.tags.get(separator)
        if tags is None or tags.n_lists < max(3, 0.2 * len(stats.counts)):
            continue
        first, later = tags.first_items, tags.later_items
        always_two = tags.sizes == {2} and tags.n_lists >= 0.9 * len(stats.counts)
        # Items that recur will come first in some lists and later in others.
        n_chances = min(len(first), len(later))
        if (
            len(first | later) <= 0.75 * tags.n_items
            and len(first & later) >= 0.25 * n_chances
            and tags.n_words <= _MOST_WORDS_AN_ITEM * tags.n_items
            and not (always_two and separator == ",")
        ):
            return separator
    return ""
