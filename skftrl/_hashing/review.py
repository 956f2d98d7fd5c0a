"""What a hasher says of input that it can hash, but that would make a poor model."""

import re
import reprlib
import warnings
from collections.abc import Iterable
from inspect import currentframe
from itertools import islice, takewhile
from traceback import walk_stack
from typing import Any

from .._core import hashing as core
from .kinds import are_amounts, are_local_dates, infer_kind, windows, without_missing
from .layout import PARAMETERS, Layout, Name, listed
from .tables import Batch, Dicts, Table

_FEWEST_VALUES = 8  # on which a category is judged
_MOST_VALUES = 128
_DISTINCT_SHARE = 0.9  # above it, the values seldom repeat
_WINDOW = 16  # rows
# Looking slows the first calls of a service, so it ends. With `infer` it goes on for longer, as a
# field that was empty at first is a category only for want of a value.
_MOST_ROWS = 128
_MOST_ROWS_IF_INFERRED = 10_000

# Ids and single words, the usual categories, hold none of these, and need no closer look.
_SPACE_OR_DATE = re.compile(rb"[ :]|^\d+[-/.]\d\d?[-/.]\d+$")
_SPACE_OR_NUMBER = re.compile(rb"[ :]|\d[-/.,'%]|[^\w-]\d")


class Review:
    """Checks each batch for one encoder. It gives each warning once."""

    def __init__(
        self, layout: Layout, unnamed: list[Name], strict: bool, watched: set[Name]
    ) -> None:
        self.layout, self.strict = layout, strict
        self.watched = watched  # the fields that have not been reported as renamed
        self.kinds = dict(zip(layout.fields, layout.kinds, strict=True))
        self.unnamed = set(unnamed)
        self.warned: set[Name] = set()
        # The values so far of each category that may yet prove to be something else.
        self.samples: dict[Name, list[Any]] = {
            name: [] for name in unnamed if self.kinds[name] == "category"
        }
        self.rows_left = _MOST_ROWS_IF_INFERRED if layout.inferred else _MOST_ROWS

    def check_table(self, batch: Batch) -> None:
        """Refuse a table that lacks a field or, if strict, has a column that is none."""
        if isinstance(batch, Table):
            if self.strict:
                self.refuse_unknown(batch.names)
            batch.check_names(self.layout.fields)

    def check_dicts(self, rows: list[Any], block: core.Block) -> None:
        """Every check, for dicts that were read as one block."""
        if block.has_unknown_key:
            self.check_keys(rows, block.lacks_watched_key)
        self.report_misfits(block.misfits or {})
        self.check_categories(Dicts(rows))

    def check_keys(self, rows: list[Any], lacks_watched_key: bool) -> None:
        """Look at dicts that may have a key which is no field."""
        if self.strict:
            self.refuse_unknown(Dicts(rows).names)
        if not lacks_watched_key:
            return
        absent = set(self.watched)
        for row in rows:
            absent.difference_update(row)
            if not absent:
                return
        if unknown := self._unknown(Dicts(rows).names):
            self.watched -= absent
            _warn(
                f"No row of this batch has the fields {listed(sorted(absent, key=str))}, so they "
                f"count as missing, while the unknown keys {listed(unknown)} are ignored. If a "
                "field was renamed, rename it back. `strict=True` refuses unknown keys."
            )

    def new_keys(self, rows: list[Any]) -> list[Any]:
        """The keys that are no fields."""
        if all(type(row) is dict and row.keys() <= self.kinds.keys() for row in rows):
            return []
        return self._unknown(Dicts(rows).names)

    def _unknown(self, names: Iterable[Any]) -> list[Any]:
        return [name for name in names if name not in self.kinds]

    def refuse_unknown(self, names: list[Any]) -> None:
        """Refuse keys or columns that are no fields."""
        if unknown := self._unknown(names):
            raise ValueError(
                f"X has {listed(unknown)}, which are not among the fields "
                f"{listed(self.layout.fields)}. Rename or drop them, or set `strict=False`."
            )

    def report_misfits(self, misfits: dict[int, Any]) -> None:
        """Warn of values that the core has noted, given by the positions of their fields."""
        for field, value in misfits.items():
            name = self.layout.fields[field]
            if name in self.unnamed and name not in self.warned:
                self._warn_of(name, _about_misfit(self.kinds[name], value))

    def check_categories(self, batch: Batch) -> None:
        """Warn of a category that is evidently something else."""
        if not self.samples:
            return
        spread = windows(batch.n_rows, _WINDOW, _MOST_VALUES)
        chosen = list(islice(spread, _MOST_VALUES // _WINDOW))
        for name in batch.fields_in(self.samples.copy(), chosen):
            self._check_category(name, (batch.values(name, window) for window in chosen))
        self.rows_left -= min(batch.n_rows, _MOST_VALUES)
        if self.rows_left <= 0:
            self.samples = {}

    def _check_category(self, name: Name, parts: Iterable[list[Any]]) -> None:
        values = self.samples.get(name, [])  # another thread may have finished with it
        n_before, inferred = len(values), name in self.layout.inferred
        sign = _SPACE_OR_NUMBER if inferred else _SPACE_OR_DATE
        for part in parts:
            values += without_missing(part)
            if len(values) >= _FEWEST_VALUES and not _any_has(sign, values):
                self.samples.pop(name, None)
                return
        # Single rows are judged only each time that their number has doubled.
        if len(values).bit_length() > n_before.bit_length() and (
            message := _about_category(values, inferred)
        ):
            self._warn_of(name, message)
        if len(values) >= _MOST_VALUES:
            self.samples.pop(name, None)

    def _warn_of(self, name: Name, message: str) -> None:
        self.warned.add(name)
        self.samples.pop(name, None)
        _warn(f"The field {name!r} {message}")


def _warn(message: str) -> None:
    """Point at the user's own line, however many of our calls lie between."""
    packages = (
        frame.f_globals.get("__name__", "").partition(".")[0]
        for frame, _ in walk_stack(currentframe())
    )
    warnings.warn(message, stacklevel=1 + sum(1 for _ in takewhile("skftrl".__eq__, packages)))


def _about_misfit(kind: str, value: Any) -> str:
    shown = reprlib.repr(value)
    if kind != "category":
        what, noun = ("smooth", "number") if kind == "smooth" else ("a time", "time in ISO 8601")
        return (
            f"was inferred to be {what}, but {shown} is no {noun}, so it and others like it are "
            "hashed as categories. Name the field in `categorical` if it holds ids, or in "
            f"`{PARAMETERS[kind]}` to have such values read or refused."
        )
    if core.may_be_uuid(value):
        return (
            f"holds 16 bytes, {shown}. If they are a UUID, as polars reads one from Parquet, they "
            "get another bucket than that UUID does from pandas, from pyarrow or as text: convert "
            "the column to text. To keep the bytes, name the field in `categorical`."
        )
    return (
        f"was inferred to be a category, but holds {shown}, which is hashed as its text. Name the "
        "field in `smooth` if it is a quantity, or read it as text and name it in `categorical`."
    )


def _any_has(sign: re.Pattern[bytes], values: list[Any]) -> bool:
    return any(not core.is_list(v) and sign.search(core.spell_anything(v)) for v in values)


def _about_category(values: list[Any], inferred: bool) -> str | None:
    """What the values of a category evidently are, with the remedy, or None."""
    if not values or any(map(core.is_list, values)):
        return None
    texts = [core.spell_anything(value) for value in values]
    seldom_repeat = len(texts) >= _FEWEST_VALUES and len(set(texts)) > _DISTINCT_SHARE * len(texts)
    kind = infer_kind(values)
    if kind == "text" and seldom_repeat:
        return _remedy("text, each value of which is hashed whole", "text", inferred)
    if kind == "time" and (seldom_repeat or _have_clock_times(texts)):
        return _remedy("timestamps, which as categories hardly ever recur", "times", inferred)
    if inferred and kind == "smooth" and any((core.as_number(text) or 0) % 1 for text in texts):
        return _remedy("numbers with fractions, which are hashed as categories", "smooth", inferred)
    example = reprlib.repr(values[0])
    if (inferred or seldom_repeat) and are_local_dates(texts):
        return (
            f"holds dates such as {example}, which are hashed as categories: only ISO "
            "8601 is read, as other orders of day and month are ambiguous. Parse them and name the "
            "field in `times`, or else name it in `categorical`."
        )
    if inferred and are_amounts(texts):
        return (
            f"holds numbers with separators or units, such as {example}, which are hashed as "
            "categories. Have the reader parse them, or else name the field in `categorical`."
        )
    return None


def _remedy(what: str, parameter: str, inferred: bool) -> str:
    why = " Its first batch did not show that." if inferred else ""
    return (
        f"is a category, but seems to hold {what}.{why} Name it in `{parameter}`"
        f"{'' if inferred else ', or set `infer=True`'}. To keep it, name it in `categorical`."
    )


def _have_clock_times(texts: list[bytes]) -> bool:
    """Several instants with both a date and a time of day."""
    instants = {core.as_seconds(text) or 0 for text in texts}
    return sum(not 0 <= at < 86400 and at % 86400 != 0 for at in instants) >= _FEWEST_VALUES
