"""Merging copies of a table that learned from different rows.

With ``u = -z / r(n)``, and `du` and `dn` the changes in each copy::

    n' = n + sum(dn)
    u' = u + (sum(r(n + dn) * du) + c * sum(dn * du)) / (r(n') + c * sum(dn))

Steps on a rare feature add up, as they would in sequence. Those on a frequent one, which every copy
has taken to about the same place, are averaged; `c`, the damping, says how soon. The three sums do
not depend on it, so they can be added in a tree and `c` chosen at its root.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from .._core import merging
from .._model.table import Table


@dataclass(eq=False)
class Sums:
    """What one copy of a table has learned, or several together."""

    features: np.ndarray  # those that changed, rising
    values: np.ndarray  # for each of them dn, r(n + dn) * du and dn * du, of every output

    @property
    def nbytes(self) -> int:
        return self.features.nbytes + self.values.nbytes

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Arrays that arrive in one buffer need not be aligned.
        vars(self).update({name: np.require(array, None, "A") for name, array in state.items()})


def duplicate(table: Table) -> Table:
    """A copy. On a table that is mostly in use, this is faster than picking out the seen cells."""
    twin = Table(table.n_features, table.cells.dtype, table.rules, table.pieces, table.seed)
    twin.cells[:] = table.cells
    return twin


def changes(before: Table, after: Table) -> Sums:
    """The sums of one copy."""
    old, new = (t.cells.reshape(t.n_features, -1).view(np.uint64) for t in (before, after))
    features = np.empty(before.n_features, np.int32 if before.n_features < 2**31 else np.int64)
    features = features[: merging.find_changed(old, new, features)]
    values = np.empty((len(features), 3, before.cells.shape[2]), before.cells.dtype)
    merging.write_sums(before, after.cells, features, values)
    return Sums(features, values)


def add(parts: Sequence[Sums]) -> Sums:
    """The sums of several. Their order decides the rounding, and nothing else does."""
    return reduce(_add_two, parts)


def _add_two(left: Sums, right: Sums) -> Sums:
    features = np.empty(len(left.features) + len(right.features), left.features.dtype)
    values = np.empty((len(features), *left.values.shape[1:]), left.values.dtype)
    n_left, n_right, count = merging.add_sums(
        left.features, left.values, right.features, right.values, features, values
    )
    rest, first = (left, n_left) if n_left < len(left.features) else (right, n_right)
    end = count + len(rest.features) - first
    features[count:end], values[count:end] = rest.features[first:], rest.values[first:]
    return Sums(features[:end], values[:end])


def merged(table: Table, sums: Sums, damping: float) -> Table:
    """A new table: `table` after all that its copies have learned."""
    result = duplicate(table)
    merging.write_merged(table, sums.features, sums.values, damping, result.cells, sums.features)
    return result


def excerpts(
    table: Table, sums: Sums, features: np.ndarray, dampings: Sequence[float]
) -> Iterator[Table]:
    """For each damping, the merged table of these rising features alone, numbered from 0."""
    features = features.astype(sums.features.dtype)
    places = np.searchsorted(sums.features, features)
    found = np.flatnonzero(places < len(sums.features)).astype(features.dtype)
    found = found[sums.features[places[found]] == features[found]]
    changed, values = features[found], sums.values.take(places[found], axis=0)
    unchanged = table.cells.take(features, axis=0)
    for damping in dampings:
        excerpt = Table(len(features), table.cells.dtype, table.rules)
        excerpt.cells[:] = unchanged
        merging.write_merged(table, changed, values, damping, excerpt.cells, found)
        yield excerpt
