"""What every kind of field has."""

import reprlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..._core import hash as core
from ..._utils.types import Saved
from ..arrays import Array
from ..stats import ColumnStats, NewValues, Sample
from .curve import N_FIXED_COLUMNS

Name = str | int

MISSING = "<missing>"

_WORDS = {
    "tidy": "",
    "times_as_text": "",
    "flags": "true and false as 1 and 0",
    "separator": "items joined by {!r}",
    "decimal": "decimal mark {!r}",
    "unit": "unit {!r}",
    "multipliers": "multipliers such as {}",
    "is_duration": "durations in seconds",
    "time_format": "{}",
    "date_order": "{} first",
    "first_year": "two-digit years from {}",
    "zone": "zone {}",
    "length": "{} numbers",
}


class DistinctValues(NamedTuple):
    """The distinct values of a field, as a cross sees them: its categories, items or bins."""

    labels: list[str]
    codes: list[int]
    by_row: list[tuple[int, ...]]  # each row's positions in the two lists


class Part(NamedTuple):
    """A line of `explain`: a value, and the entries whose weights it sums."""

    label: str
    entries: dict[int, float]  # by column within the field's range
    bucket: int | None = None  # the column that it was hashed to, and may share


class View(NamedTuple):
    """One field of a batch that has been hashed."""

    values: list[object]
    block: core.Block
    position: int  # of the field in the block
    bucket: Callable[[int], int]  # from a code to its column within the field's range
    entries: Callable[[int], dict[int, float]]  # of a row, by column within the field's range


@dataclass(frozen=True)
class Field:
    """A field's fitted state, which is plain data and never changes. Learning makes a new one."""

    kind: ClassVar[str]
    parameter: ClassVar[str | None] = None  # the hasher's, that names fields of this kind
    needs_fitting: ClassVar[bool] = False
    has_buckets: ClassVar[bool] = True
    can_cross: ClassVar[bool] = True
    has_numbers: ClassVar[bool] = False  # whether it reads values as numbers, which some are not
    hashes_text: ClassVar[bool] = False  # whether a value counts as its text
    cost: ClassVar[int] = 1  # of a value, in time and memory, roughly as a multiple of an id's

    name: Name
    inferred: bool = False  # then it refuses no value
    flexible: bool = False  # whether its range has room for any kind, so that its kind may change
    skips_missing: bool = False  # whether a missing value has no entry
    # Whether the key of a date or a time among its categories or unreadable values is text, or a
    # number.
    times_as_text: bool = False

    @property
    def is_monotone(self) -> bool:
        """Whether `monotonic_cst` names it, so that its entries never fall as its value rises."""
        return False

    # Inference

    @classmethod
    def gather(cls, stats: ColumnStats, new: NewValues) -> None:
        """Add to the statistics what speaks for this kind and its formats."""

    @classmethod
    def infer(cls, name: Name, stats: ColumnStats, is_named: bool) -> "Field | None":
        """Return the field in the format that fits, or None if the values are of another kind."""
        raise NotImplementedError

    @classmethod
    def in_format(cls, name: Name, format: str, stats: ColumnStats) -> "Field":
        """Return the field in a format that the user gave."""
        raise NotImplementedError

    def fits(self, format: str | None) -> bool:
        """Whether the field was fitted with this format from the user."""
        return True

    def configured(self, ngrams: int) -> "Field":
        """Apply the hasher's parameters that can change without fitting."""
        return self

    def learn(
        self, earlier: "Field | None", sample: Sample, stats: ColumnStats, is_final: bool
    ) -> "Field":
        """Add what depends on the values themselves. With `is_final`, no more are expected."""
        return self

    @property
    def is_provisional(self) -> bool:
        """Whether `learn` needs more values."""
        return False

    def expecting(self, stats: ColumnStats) -> "Field | None":
        """If the values are too alike to tell, return a copy that reports any other value."""
        return None

    def not_expecting(self) -> "Field":
        """Undo `expecting`."""
        return self

    def in_format_of(self, found: "Field", stats: ColumnStats) -> "Field | None":
        """Return this field, changed so that it reads the values from which `found` was inferred.

        Return None if those mean something else, so that the weights of its columns would mislead.
        """
        return self

    # Format

    def format(self) -> dict[str, Any]:
        """Return what it takes to read a value, for `describe` and for a graph's metadata."""
        return {}

    def format_in_words(self) -> str:
        parts = self.format().items()
        return "; ".join(
            words for at, value in parts if value and (words := _describe_part(at, value))
        )

    # Columns

    @property
    def n_fixed_columns(self) -> int:
        """The number of columns before the buckets."""
        return N_FIXED_COLUMNS if self.flexible else 0

    @property
    def fewest_buckets(self) -> int:
        return 2

    @cached_property
    def rules(self) -> core.FieldRules:
        return core.FieldRules(self, **self._rules())

    def _rules(self) -> dict[str, object]:
        return {}

    def read_arrow(self, chunk: Array, block: core.Block, position: int, row: int) -> None:
        """Read from the buffers. After a ValueError, the chunk is read as Python objects."""
        raise NotImplementedError

    def read(self, values: list[Any]) -> core.Block:
        """Read values into a block of this field alone."""
        block = core.RowReader((self.rules,), {}, (), False).block(len(values), False)
        core.read_objects(block, 0, 0, np.fromiter(values, object, len(values)))
        return block

    def about_unreadable(self, value: object) -> str:
        """Return the end of a warning about a value that the field could not read."""
        return f"cannot read {reprlib.repr(value)}, and hashes it as a category."

    # Labels

    def fixed_column_label(self, column: int) -> str:
        """What one of the columns before the buckets stands for."""
        return "<unused>"

    def bucket_label(self, bucket: int) -> str:
        """Label a bucket by its number, as a hash cannot be turned back into its value."""
        return f"bucket {bucket}" if bucket else MISSING

    def items(self, value: Any) -> list[tuple[bytes, str, float | None]]:
        """The key, the label and any weight of each category, item or word in a value."""
        raise NotImplementedError

    def distinct_values(self, view: View) -> DistinctValues:
        # By key and not by code, so that values which collide are all listed.
        level_of: dict[bytes, int] = {}
        labels: list[str] = []
        by_row = []
        for value in view.values:
            items = {key: label for key, label, _ in self.items(value)} or {b"": MISSING}
            for key, label in items.items():
                if key not in level_of:
                    level_of[key] = len(labels)
                    labels.append(label)
            by_row.append(tuple(map(level_of.__getitem__, items)))
        return DistinctValues(labels, list(map(core.code_of, level_of)), by_row)

    def parts(self, view: View) -> Iterator[Part]:
        labels, codes, _ = self.distinct_values(view)
        for label, code in zip(labels, codes, strict=True):
            yield Part(label, {view.bucket(code): 1}, view.bucket(code))

    def axis(self, view: View) -> np.ndarray | None:
        """Each row's place on the axis of a plot, or None if the values have no order."""
        return None

    # Saving

    def to_dict(self) -> Saved:
        return {"kind": self.kind} | field_to_dict(self)

    @classmethod
    def from_dict(cls, state: Saved) -> "Field":
        return cls(**saved_arguments(state))


def _describe_part(part: str, value: object) -> str:
    if part == "ticks_a_second":
        return f"{'seconds' if value == 1 else 'milliseconds'} since 1970"
    if part == "ngrams":
        return "words" if value == 1 else f"runs of up to {value} words"
    return _WORDS[part].format(value)


def field_to_dict(value: Any) -> Any:
    """Convert a dataclass to dicts, lists and arrays."""
    if hasattr(value, "__dataclass_fields__"):
        return {part.name: field_to_dict(getattr(value, part.name)) for part in fields(value)}
    if isinstance(value, tuple):
        return (
            np.array(value)
            if value and type(value[0]) is float
            else list(map(field_to_dict, value))
        )
    return value


def saved_arguments(state: Saved) -> Saved:
    """Return the arguments of the dataclass that `field_to_dict` was given."""
    return {
        name: tuple(np.array(value, object).tolist()) if np.ndim(value) else value
        for name, value in state.items()
        if name != "kind"
    }


def as_label(text: bytes) -> str:
    return text.decode(errors="backslashreplace") or MISSING
