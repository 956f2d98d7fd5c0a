"""What a field's values have shown so far, from which its kind and its spelling are inferred.

The rules look at values and not at types, so that a file gives the same kinds whether its numbers
and times were parsed or were left as text. Evidence adds up over batches, and is saved with the
hasher, so it holds hashes and sums but no text.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import compress, islice
from typing import Any, NamedTuple

import numpy as np

from .._core import hash as core

ENOUGH_VALUES = 100  # to settle a field
SAMPLE_SIZE = 1000
# A reading fits a field if it fits most of the distinct values, so that a frequent "?" does no
# harm, or nearly all values, so that an odd one does none where few are distinct.
_SHARE_OF_DISTINCT = 0.8
_SHARE_OF_ALL = 0.99


class Ambiguous(ValueError):
    """The values so far can be read in two ways."""


class Sample(NamedTuple):
    """Values of one field in one batch, none of them missing."""

    values: list[Any]
    texts: list[bytes | None]  # None for a list or a mapping
    n_present: float  # how many of the batch's rows have a value, as far as the sample can tell
    zone: str | None = None  # of a column of timestamps, whose `values` are on its clock
    is_categorical: bool = False  # whether the column's dtype says so


class Novelties(NamedTuple):
    """What a sample adds to the evidence, for each kind to look at."""

    sample: Sample
    texts: list[bytes]  # the distinct values that are new, tidied
    codes: list[int]
    numbers: np.ndarray  # of each text that is a plain number, and otherwise NaN
    lists: list[Any]


@dataclass
class Evidence:
    counts: Counter[int] = field(default_factory=Counter)  # of each value, by its code
    traits: dict[str, set[int]] = field(default_factory=dict)  # the codes that have each
    sums: dict[str, Any] = field(default_factory=dict)
    numbers: list[float] = field(default_factory=list)  # sorted, until they have placed the knots
    n_lists: int = 0
    n_fresh: int = 0  # the values since the field was last opened
    n_present: float = 0  # the rows with a value, of those from `first_row` on
    first_row: int | None = 0  # None once it is settled whether most rows lack the field
    is_ambiguous: bool = False  # and the user has been told
    is_categorical: bool = False
    is_open: bool = True  # if not, the field waits for a value that it has not had

    def copy(self) -> "Evidence":
        traits = {name: set(codes) for name, codes in self.traits.items()}
        return replace(self, counts=self.counts.copy(), traits=traits, sums=dict(self.sums))

    def take(self, sample: Sample) -> Novelties:
        """Count the values, and return those that are new."""
        counts, examples = core.tally(sample.texts)
        new = {code: text for code, text in examples.items() if code not in self.counts}
        self.counts.update(counts)
        lists = []
        if None in sample.texts:
            lists = list(compress(sample.values, (text is None for text in sample.texts)))
        if not self.is_open and (new or lists):
            self.is_open, self.n_fresh = True, 0
        self.n_lists += len(lists)
        self.n_fresh += len(sample.values)
        self.n_present += sample.n_present
        self.is_categorical |= sample.is_categorical
        texts = list(new.values())
        return Novelties(sample, texts, list(new), core.as_numbers(texts), lists)

    def mark(self, trait: str, codes: Iterable[int]) -> None:
        if new := set(codes):
            self.traits[trait] = self.traits.get(trait, set()) | new

    def add(self, name: str, amount: Any) -> None:
        self.sums[name] = self.sums.get(name, 0) + amount

    def having(self, *traits: str) -> set[int]:
        """The codes that have any of the traits."""
        return set().union(*(self.traits.get(trait, ()) for trait in traits))

    def named(self, prefix: str) -> list[str]:
        """What follows the prefix in the traits that have it, the commonest first."""
        names = [name for name in self.traits if name.startswith(prefix)]
        names.sort(key=lambda name: (-len(self.traits[name]), name))
        return [name.removeprefix(prefix) for name in names]

    @property
    def n_values(self) -> int:
        return self.counts.total() + self.n_lists

    def share(self, codes: Iterable[int]) -> float:
        """Of all values."""
        return sum(map(self.counts.__getitem__, codes)) / max(1, self.n_values)

    def nearly_all(self, codes: set[int]) -> bool:
        return self.share(codes) >= _SHARE_OF_ALL

    def most(self, codes: set[int]) -> bool:
        """Whether a reading that fits these values fits the field."""
        n_distinct = len(self.counts) + self.n_lists
        return len(codes) >= max(1, _SHARE_OF_DISTINCT * n_distinct) or self.nearly_all(codes)

    def prefers(self, first: set[int], second: set[int]) -> bool | None:
        """Whether the first of two readings fits better, given what each fits. None if neither."""
        fewer, more = sorted([len(first - second), len(second - first)])
        return None if more <= 10 * fewer else len(first) > len(second)

    def shorten(self) -> None:
        """Bound the memory of a field that stays ambiguous."""
        if len(self.counts) > 2 * SAMPLE_SIZE:
            self.counts = Counter(dict(islice(self.counts.items(), SAMPLE_SIZE)))
            self.traits = {name: codes & self.counts.keys() for name, codes in self.traits.items()}

    def state(self) -> dict[str, Any]:
        return vars(self) | {
            "counts": np.array(list(self.counts.items()), np.int64),
            "traits": {name: np.array(sorted(codes)) for name, codes in self.traits.items()},
            "numbers": np.array(self.numbers),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Evidence":
        unpacked = {
            "counts": Counter(dict(state["counts"].tolist())),
            "traits": {name: set(codes.tolist()) for name, codes in state["traits"].items()},
            "numbers": state["numbers"].tolist(),
        }
        return cls(**(state | unpacked))
