"""A model's weights and margins, by the field and the value that they belong to."""

from collections import Counter
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from .._utils.pipelines import final_estimator
from .._utils.sorted_keys import look_up
from .._utils.types import Sparse
from .encoder import Encoder
from .kinds import Field, Name, Time
from .kinds.base import MISSING, Part, View
from .labels import value_label
from .layout import AND
from .rows import as_rows
from .weights import (
    coefficients,
    entry_contributions,
    mean_weights,
    weights_of,
)


class Explanation:
    """The rows of a batch, as a model sees them.

    Late fields share columns, so the rows are hashed once more with a range for each.
    """

    def __init__(self, encoder: Encoder, model: BaseEstimator, X: object) -> None:
        self.encoder, self.model = encoder, final_estimator(model)
        self.rows = encoder.names.arranged(as_rows(X))
        encoder.names.refuse_unknown(self.rows.names)
        result = encoder.read(self.rows, learns=False, writes=True)
        encoder.check(self.rows, result)
        self.hashed = self.matrix = sp.csr_array(result.matrix)
        self.layout, self.unfolded = encoder.layout.unfolded(), encoder
        if encoder.layout.n_late:
            self.unfolded = Encoder(encoder.parameters, encoder.learned, layout=self.layout)
            self.matrix = sp.csr_array(self.unfolded.read(self.rows, False, True).matrix)
        self.starts = np.array([field_range.start for field_range in self.layout.ranges])
        self.n_shared: Counter[str] = Counter()  # by field, the values that share their bucket
        self._distinct_values = cache(
            lambda field: self.layout.fields[field].distinct_values(self._view(field))
        )

    def contributions(self) -> dict[Name, np.ndarray]:
        """Return the part of each row's margin that each field and cross gives."""
        matrix, n_rows = self.matrix, self.rows.n_rows
        entries = entry_contributions(self.model, self.hashed)
        rows = _entry_rows(matrix)
        if matrix is not self.hashed:
            # Fields that share an entry share its part, by what each adds to its value.
            width = self.hashed.shape[1]
            keys = _entry_rows(self.hashed) * width + self.hashed.indices
            per_unit = entries / self.hashed.data[:, None]
            wanted = rows * width + self._folded(matrix.indices)
            entries = look_up(keys, per_unit, wanted) * matrix.data[:, None]
        cells = (self.starts.searchsorted(matrix.indices, "right") - 1) * n_rows + rows
        sums = [np.bincount(cells, output, len(self.starts) * n_rows) for output in entries.T]
        by_range = np.stack(sums, axis=-1).reshape(len(self.starts), n_rows, len(sums))
        parts: dict[Name, np.ndarray] = {}
        for position in self._shown():
            name, part = self.layout.name_of(position), by_range[position]
            # A field may be named like a cross, and the parts must still add up.
            parts[name] = parts.get(name, 0.0) + (part[:, 0] if len(sums) == 1 else part)
        return parts

    def values_in(self, row: int) -> dict[Name, str]:
        """Return the value of each field and cross in this row, in a few words."""
        labels = [self._value_label(field, row) for field in range(len(self.layout.fields))]
        ranges = {self.layout.name_of(at): self.layout.ranges[at] for at in self._shown()}
        return {
            name: AND.join(labels[field] for field in field_range.members)
            for name, field_range in ranges.items()
        }

    def _value_label(self, position: int, row: int) -> str:
        """Label a value. A time is shown on its field's clock, as the model reads it."""
        field = self.layout.fields[position]
        if isinstance(field, Time) and not np.isnat(time := field.axis(self._view(position))[row]):
            return str(time).replace("T", " ").removesuffix(":00").removesuffix(" 00:00")
        return value_label(self.rows.values(field.name)[row])

    def table(self) -> dict[str, Any]:
        """The columns that `FieldHasher.explain` returns."""
        fields: list[str] = []
        values: list[str] = []
        weights, coef = [], coefficients(self.model, self.hashed.shape[1])
        for position in self._shown():
            labels, range_weights = self._weights_in(position, coef)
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

    def mean_weights(self, name: Name) -> tuple[list[str], np.ndarray]:
        """The labels of a field's values, and what each adds to the margin on average."""
        return self._weights_in(self._position_of(name), mean_weights(self.model, self.hashed))

    def _weights_in(self, position: int, coef: np.ndarray | Sparse) -> tuple[list[str], np.ndarray]:
        """The labels of a field's or a cross's values, and a row of weights for each."""
        field_range = self.layout.ranges[position]
        if len(field_range.members) > 1:
            parts = list(self._combinations(position))
        else:
            field = self.layout.fields[field_range.members[0]]
            parts = list(field.parts(self._view(field_range.members[0])))
            parts = [part for part in parts if not (field.skips_missing and part.label == MISSING)]
        buckets = Counter(part.bucket for part in parts if part.bucket is not None)
        if n_shared := sum(count for count in buckets.values() if count > 1):
            self.n_shared[str(self.layout.name_of(position))] += n_shared
        columns = field_range.start + np.array(
            [at for part in parts for at in part.entries], np.int64
        )
        values = [value for part in parts for value in part.entries.values()]
        ends = np.cumsum([0, *(len(part.entries) for part in parts)])
        sums = sp.csr_array((values, np.arange(len(values)), ends), (len(parts), len(values)))
        return [part.label for part in parts], sums @ weights_of(coef, self._folded(columns))

    def _position_of(self, name: Name) -> int:
        """Return the position of a field's range in the layout."""
        return self._ranges_of_fields[[field.name for field in self.layout.fields].index(name)]

    def field(self, name: Name) -> Field:
        return self.layout.fields[self.layout.ranges[self._position_of(name)].members[0]]

    def axis(self, name: Name) -> np.ndarray | None:
        (field,) = self.layout.ranges[self._position_of(name)].members
        return self.layout.fields[field].axis(self._view(field))

    def _shown(self) -> list[int]:
        """List the positions of all ranges, except those that a record has left empty."""
        records = self.encoder.names.records
        return [at for at in range(len(self.starts)) if self.layout.name_of(at) not in records]

    @cached_property
    def _ranges_of_fields(self) -> dict[int, int]:
        ranges = enumerate(self.layout.ranges)
        return {
            field_range.members[0]: at
            for at, field_range in ranges
            if len(field_range.members) == 1
        }

    @cached_property
    def _block(self) -> Any:
        rows = slice(0, self.rows.n_rows)
        self.rows.load(self.layout.fields, 1)
        return self.rows.read(rows, self.layout.fields, self.unfolded.reader, False)

    def _view(self, field: int) -> View:
        position, matrix = self._ranges_of_fields[field], self.matrix
        field_range = self.layout.ranges[position]

        def bucket(code: int) -> int:
            return self.unfolded.writer.column_of(position, [code]) - field_range.start

        def entries(row: int) -> dict[int, float]:
            first, stop = matrix.indptr[row : row + 2]
            first, stop = first + matrix.indices[first:stop].searchsorted(
                [field_range.start, field_range.stop]
            )
            columns = (matrix.indices[first:stop] - field_range.start).tolist()
            return dict(zip(columns, matrix.data[first:stop].tolist(), strict=True))

        values = self.rows.values(self.layout.fields[field].name)
        return View(values, self._block, field, bucket, entries)

    def _combinations(self, position: int) -> Iterator[Part]:
        field_range = self.layout.ranges[position]
        members = list(map(self._distinct_values, field_range.members))
        rows = set(zip(*(distinct.by_row for distinct in members), strict=True))
        for choice in sorted({choice for row in rows for choice in product(*row)}):
            chosen = list(zip(members, choice, strict=True))
            codes = [distinct.codes[at] for distinct, at in chosen]
            column = self.unfolded.writer.column_of(position, codes) - field_range.start
            yield Part(
                AND.join(distinct.labels[at] for distinct, at in chosen), {column: 1}, column
            )

    def _folded(self, columns: np.ndarray) -> np.ndarray:
        """Map columns of the unfolded layout to those of the hasher's output."""
        folded = columns.astype(np.int64)
        is_late = folded >= self.encoder.layout.n_columns
        late, which = np.unique(folded[is_late], return_inverse=True)
        ranges = [self.layout.ranges[at] for at in self.starts.searchsorted(late, "right") - 1]
        spare = [
            self.encoder.writer.spare_column(field_range.seed, column - field_range.start)
            for field_range, column in zip(ranges, late.tolist(), strict=True)
        ]
        folded[is_late] = np.array(spare, np.int64)[which]
        return folded


def _entry_rows(matrix: sp.csr_array) -> np.ndarray:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
