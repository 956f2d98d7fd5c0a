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

import numpy as np

from .._core import merging
from .._input.monotone import Signs
from .._model.storage import dense_storage, with_room
from .._model.table import Table
from .._utils.sorted_keys import find
from .._utils.types import Saved


@dataclass(eq=False)
class ChangeSums:
    """The three sums of the formula, over one copy of a table or over several."""

    features: np.ndarray  # those that changed, rising
    values: np.ndarray  # for each of them dn, r(n + dn) * du and dn * du, of every output

    @property
    def nbytes(self) -> int:
        return self.features.nbytes + self.values.nbytes

    def __setstate__(self, state: Saved) -> None:
        # Arrays that arrive in one buffer need not be aligned.
        vars(self).update({name: np.require(array, None, "A") for name, array in state.items()})


def changes(before: Table, after: Table) -> ChangeSums:
    """Compute the sums of one copy, from its table before and after it learned."""
    features = after.storage.changed_since(before.storage)
    values = np.empty((len(features), 3, before.shape.n_outputs), before.shape.dtype)
    merging.write_sums(before, after, features, values)
    return ChangeSums(features, values)


def add(parts: Sequence[ChangeSums]) -> ChangeSums:
    """Add up the sums of several copies. Only their order decides the rounding."""
    return reduce(_add_two, parts)


def _add_two(left: ChangeSums, right: ChangeSums) -> ChangeSums:
    features = np.empty(len(left.features) + len(right.features), np.int64)
    values = np.empty((len(features), *left.values.shape[1:]), left.values.dtype)
    count = merging.add_sums(left, right, ChangeSums(features, values))
    return ChangeSums(features[:count], values[:count])


def merged(table: Table, sums: ChangeSums, damping: float) -> Table:
    """Return a new table: `table` after all that its copies have learned."""
    n_new = table.storage.index.count_absent(sums.features)
    result = table.with_storage(*with_room([table.storage.copy()], n_new))
    merging.write_merged(table, sums, damping, result, sums.features)
    # If dense storage is better by now, each copy need not find that out.
    return result.with_storage(*with_room([result.storage], 0))


def excerpts(
    table: Table, sums: ChangeSums, features: np.ndarray, dampings: Sequence[float]
) -> Iterator[Table]:
    """Yield, for each damping, the merged table of just these sorted features, numbered from 0."""
    positions, has_changed = find(sums.features, features)
    found = np.flatnonzero(has_changed)
    some = ChangeSums(features[found], sums.values.take(positions[found], axis=0))
    storage = dense_storage(table.shape._replace(n_features=len(features)))
    signs = table.signs and Signs.of_columns(table.signs.of(features))
    unchanged = Table(storage, table.params, signs=signs)
    unchanged.storage.put(np.arange(len(features)), table.storage.take(features))
    for damping in dampings:
        excerpt = unchanged.copy()
        merging.write_merged(table, some, damping, excerpt, found)
        yield excerpt
