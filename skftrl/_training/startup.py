"""The start of a stream, which is first collecting and then settled.

A few rows are too few to choose a rate and scales from. So a collecting stream keeps its rows in a
buffer, and whenever they have doubled it chooses again and learns them anew.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import config_context

from .._input.batch import Batch, CopiedRows, join
from .._input.reader import Schema
from .._saving import intact
from .settings import Settings

ENOUGH_ROWS = 2000
ENOUGH_RARE = 20  # rows outside the commonest target value
MAX_ROWS = 50_000
MAX_NUMBERS = 2**22  # values of X, targets and offsets: about 50 MB


class Settled:
    """The choices are final, and no rows are kept."""

    def copy(self) -> "Settled":
        return self

    def to_plain(self) -> None:
        return None


SETTLED = Settled()


@dataclass(eq=False)
class Collecting:
    """The startup buffer."""

    chosen_on: int  # the number of rows behind the present choices
    settings_text: str  # describes the settings under which the rows were learned
    parts: list[CopiedRows] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)  # of the calls, in rows
    target_counts: Counter[bytes] = field(default_factory=Counter)
    n_numbers: int = 0

    @property
    def n_rows(self) -> int:
        return self.ends[-1] if self.ends else 0

    def is_completed_by(self, batch: Batch, n_outputs: int) -> bool:
        """Whether with this batch there are enough rows, or as many as may be kept."""
        n_rows = self.n_rows + len(batch.rows)
        if n_rows >= MAX_ROWS or len(batch.rows) > rows_within(batch, n_outputs, self.n_numbers):
            return True
        if n_rows < ENOUGH_ROWS:
            return False
        counts = self.target_counts + _count(batch.targets_of(batch.rows)[0])
        return n_rows - max(counts.values()) >= ENOUGH_RARE

    def was_learned_under(self, candidates: Sequence[Settings]) -> bool:
        return self.settings_text == describe(candidates) or self.settings_text in (
            _format_1_descriptions(candidates)
        )

    def add(self, rows: CopiedRows) -> None:
        self.ends.append(self.n_rows + len(rows.y))
        self.parts.append(rows)
        self.target_counts.update(_count(rows.y))
        self.n_numbers += rows.X.nnz + rows.y.size + rows.offsets.size

    def calls(self) -> Iterator[Batch]:
        """The batches, as they came."""
        rows = join(self.parts).as_batch()
        for start, stop in pairwise([0, *self.ends]):
            yield rows._replace(rows=range(start, stop))

    def with_rows(self, rows: CopiedRows) -> "Collecting":
        """With these in the place of all its rows."""
        result = Collecting(self.chosen_on, self.settings_text)
        result.add(rows)
        result.ends = list(self.ends)
        return result

    def copy(self) -> "Collecting":
        return replace(
            self,
            parts=list(self.parts),
            ends=list(self.ends),
            target_counts=self.target_counts.copy(),
        )

    def to_plain(self) -> dict[str, Any]:
        X, y, sample_weight, offsets = join(self.parts)
        return {
            "X": [X.data, X.indices, X.indptr],
            "y": y,
            "sample_weight": sample_weight,
            "offsets": offsets,
            "ends": np.array(self.ends),
            "chosen_on": self.chosen_on,
            "settings_text": self.settings_text,
        }


Startup = Collecting | Settled


def startup_from_plain(plain: dict[str, Any] | None, schema: Schema) -> Startup:
    if plain is None:
        return SETTLED
    arrays = [np.array(plain[key], float) for key in ("y", "sample_weight", "offsets")]
    ends = [int(end) for end in plain["ends"]]
    intact(ends and (np.diff(ends, prepend=0) > 0).all(), "first rows")
    by_output = (ends[-1], schema.targets.n_outputs)
    intact(arrays[0].shape in (by_output, by_output[:1]), "first rows")
    intact((arrays[1].shape, arrays[2].shape) == (by_output[:1], by_output), "first rows")
    intact(all(np.isfinite(array).all() for array in arrays) and arrays[1].min() > 0, "first rows")
    intact(isinstance(plain["settings_text"], str), "first rows")
    X = sp.csr_matrix(tuple(plain["X"]), (ends[-1], schema.n_features), np.float64, copy=True)
    rows = CopiedRows(X, *arrays)
    rows.as_batch()  # checks the matrix
    return Collecting(int(plain["chosen_on"]), plain["settings_text"], ends=ends).with_rows(rows)


def rows_within(batch: Batch, n_outputs: int, n_numbers_held: int = 0) -> int:
    """How many rows like those of the batch may be copied."""
    per_row = batch.X.mean_length + 1 + n_outputs + (n_outputs if batch.y.ndim == 2 else 1)
    return max(MAX_NUMBERS - n_numbers_held, 0) // per_row


def describe(candidates: Sequence[Settings]) -> str:
    """The settings that decide the steps, as text that depends on their values alone."""
    return _text([[*s.rule, s.half_life, s.schedule, s.inclusion] for s in candidates])


def _text(value: Any) -> str:
    if hasattr(value, "get_params"):
        return type(value).__qualname__ + _text(value.get_params(deep=False))
    if isinstance(value, Mapping):
        return _text(sorted([_text(key), _text(item)] for key, item in value.items()))
    if isinstance(value, np.ndarray | np.generic):
        return _text(value.tolist())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, Real):
        return float(value).hex()
    if isinstance(value, str) or value is None:
        return str(value)
    return getattr(value, "__qualname__", type(value).__qualname__)  # a repr may hold an address


def _format_1_descriptions(candidates: Sequence[Settings]) -> Iterator[str]:
    """Format 1 saved a repr, which depends on how scikit-learn was set to print estimators."""
    for changed_only in (True, False):
        with config_context(print_changed_only=changed_only):
            text = repr([(tuple(s.rule), s.half_life, s.schedule) for s in candidates])
        yield text


def _count(y: np.ndarray) -> Counter[bytes]:
    return Counter(map(np.ndarray.tobytes, y.reshape(len(y), -1)))
