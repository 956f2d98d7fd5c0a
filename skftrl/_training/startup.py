"""The first rows of a stream, kept until they are enough to choose a rate and a scale from."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._input.batch import Batch, Copy, join
from .._saving import intact

ENOUGH_ROWS = 2000
ENOUGH_RARE = 20  # rows outside the commonest target value
MOST_ROWS = 50_000


@dataclass(eq=False)
class Opening:
    copies: list[Copy] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)  # of the calls, in rows
    values: Counter[bytes] = field(default_factory=Counter)
    settled_on: int = 0  # rows
    terms: str = ""  # describes the settings under which they were learned

    @property
    def n_rows(self) -> int:
        return self.ends[-1] if self.ends else 0

    def is_ended_by(self, batch: Batch) -> bool:
        n_rows = self.n_rows + len(batch.rows)
        if not ENOUGH_ROWS <= n_rows < MOST_ROWS:
            return n_rows >= MOST_ROWS
        values = self.values + _count(batch.pick(batch.rows)[0])
        return n_rows - max(values.values()) >= ENOUGH_RARE

    def add(self, rows: Copy) -> None:
        self.ends.append(self.n_rows + len(rows.y))
        self.copies.append(rows)
        self.values.update(_count(rows.y))

    def joined(self) -> Copy:
        self.copies = [join(self.copies)]
        return self.copies[0]

    def copy(self) -> "Opening":
        return Opening(
            list(self.copies), list(self.ends), self.values.copy(), self.settled_on, self.terms
        )

    def to_plain(self) -> dict[str, Any]:
        X, y, weights, offsets = self.joined()
        return {
            "X": [X.data, X.indices, X.indptr],
            "y": y,
            "weights": weights,
            "offsets": offsets,
            "ends": np.array(self.ends),
            "settled_on": self.settled_on,
            "terms": self.terms,
        }

    @staticmethod
    def from_plain(plain: dict[str, Any], n_features: int) -> "Opening":
        y, weights, offsets = (np.array(plain[k], float) for k in ("y", "weights", "offsets"))
        ends = [int(end) for end in plain["ends"]]
        intact(ends and (np.diff(ends, prepend=0) > 0).all(), "first rows")
        intact(ends[-1] == len(y) == len(weights) == len(offsets), "first rows")
        X = sp.csr_matrix(tuple(plain["X"]), (len(y), n_features), np.float64, copy=True)
        rows = Copy(X, y, weights, offsets)
        rows.as_batch()  # checks the matrix
        return Opening([rows], ends, _count(y), int(plain["settled_on"]), plain["terms"])


def _count(y: np.ndarray) -> Counter[bytes]:
    return Counter(map(np.ndarray.tobytes, y.reshape(len(y), -1)))
