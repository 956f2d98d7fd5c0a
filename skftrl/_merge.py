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

import numpy as np

from . import _core
from ._table import Table

# Work on this many weights at a time: the temporary arrays then stay in the cache, and are small
# enough that the allocator reuses them.
_AT_ONCE = 15_000

_LARGEST_N = 1e37  # as in the loops


@dataclass(frozen=True, eq=False)
class Sums:
    """What one copy of a table has learned, or several together."""

    features: np.ndarray  # those that changed, rising
    values: np.ndarray  # dn, r(n + dn) * du and dn * du, each of shape (outputs, features)

    @property
    def nbytes(self) -> int:
        return self.features.nbytes + self.values.nbytes


def duplicate(table: Table) -> Table:
    """A copy. On a table that is mostly in use, this is faster than picking out the seen cells."""
    twin = Table(table.n_features, table.cells.dtype, table.rules, table.pieces, table.seed)
    twin.cells[:] = table.cells
    return twin


def changes(before: Table, after: Table) -> Sums:
    """The sums of one copy."""
    features = _changed(before, after)
    values = np.empty((3, before.cells.shape[2], len(features)), before.cells.dtype)
    for part in _slices(len(features), before.cells.shape[2]):
        some = features[part]
        old, new = _starting_cells(before, some), after.cells.take(some, axis=0)
        u, r = _position(before, old)
        new_r = _strength(before, new)
        dn = new[:, 1] - old[:, 1]
        with np.errstate(all="ignore"):
            pull = (old[:, 0] - new[:, 0]) - u * (new_r - r)  # new_r * du, with less cancellation
            values[0, :, part], values[1, :, part] = dn.T, pull.T
            values[2, :, part] = (dn * _ratio(pull, new_r)).T
    return Sums(features.astype(np.min_scalar_type(before.n_features)), values)


def add(parts: Sequence[Sums]) -> Sums:
    """The sums of several. Their order decides the rounding, and nothing else does."""
    if len(parts) == 1:
        return parts[0]
    shape, index_type = parts[0].values.shape[:2], parts[0].features.dtype
    pieces = [
        (part.features[some], part.values[:, :, some])
        for part in parts
        for some in _slices(len(part.features))
    ]
    # Marks and a look-up table find the union with no sort.
    is_changed = np.zeros(max((int(some[-1]) + 1 for some, _ in pieces), default=0), bool)
    for some, _ in pieces:
        is_changed[some.astype(np.intp)] = True
    features = np.flatnonzero(is_changed)
    place_of = np.empty(len(is_changed), index_type)
    place_of[features] = np.arange(len(features), dtype=index_type)
    totals = np.zeros((*shape, len(features)), parts[0].values.dtype)
    for some, values in pieces:
        places = place_of.take(some.astype(np.intp)).astype(np.intp)
        with np.errstate(all="ignore"):
            for lane in np.ndindex(shape):
                np.add.at(totals[lane], places, values[lane])
    return Sums(features.astype(index_type), totals)


def merged(table: Table, sums: Sums, damping: float) -> Table:
    """A new table: `table` after all that its copies have learned."""
    result = duplicate(table)
    for part in _slices(len(sums.features), table.cells.shape[2]):
        some = sums.features[part].astype(np.int64)
        cells = _merge(table, _starting_cells(table, some), sums.values[:, :, part], damping)
        _whole(result.cells)[some] = _whole(cells)
    return result


def excerpts(
    table: Table, sums: Sums, features: np.ndarray, dampings: Sequence[float]
) -> Iterator[Table]:
    """For each damping, the merged table of these rising features alone, numbered from 0."""
    places = np.searchsorted(sums.features, features.astype(sums.features.dtype))
    found = np.flatnonzero(places < len(sums.features))
    found = found[sums.features[places[found]] == features[found]]
    old, values = _starting_cells(table, features[found]), sums.values.take(places[found], axis=2)
    unchanged = table.cells.take(features, axis=0)
    for damping in dampings:
        excerpt = Table(len(features), table.cells.dtype, table.rules)
        excerpt.cells[:] = unchanged
        _whole(excerpt.cells)[found] = _whole(_merge(table, old, values, damping))
        yield excerpt


def _merge(table: Table, old: np.ndarray, values: np.ndarray, damping: float) -> np.ndarray:
    dn, pull, push = values.transpose(0, 2, 1)
    u, r = _position(table, old)
    new = old.copy()
    with np.errstate(all="ignore"):
        new[:, 1] = np.minimum(old[:, 1] + dn, _LARGEST_N)
        new_r = _strength(table, new)
        du = _ratio(pull + damping * push, new_r + damping * dn)
        z = old[:, 0] - (u * (new_r - r) + du * new_r)
    # Whatever the estimator accepts must leave a finite model, so a step that overflows is dropped.
    new[:, 0] = np.where(np.isfinite(z), z, old[:, 0])
    return new


def _changed(before: Table, after: Table) -> np.ndarray:
    """The features whose cells differ, compared 8 bytes at a time."""
    found = []
    old, new = (t.cells.reshape(t.n_features, -1).view(np.uint64) for t in (before, after))
    for part in _slices(before.n_features, before.cells.shape[2]):
        # `any` is slow along short rows, and fast down columns.
        differs = np.ascontiguousarray((old[part] != new[part]).T).any(axis=0)
        found.append(np.flatnonzero(differs) + part.start)
    return np.concatenate(found)


def _starting_cells(table: Table, features: np.ndarray) -> np.ndarray:
    """Every copy gives a new feature the same initial draw, which must count only once."""
    cells = table.cells.take(features, axis=0)
    if table.pieces is not None:
        is_new = ~_core.loops.is_seen(cells)
        cells[is_new] = _core.loops.drawn_cells(table, features[is_new])
    return cells


def _strength(table: Table, cells: np.ndarray) -> np.ndarray:
    return _core.loops.derive(table, cells)[1]


def _position(table: Table, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """u and r(n)."""
    r = _strength(table, cells)
    with np.errstate(all="ignore"):
        return _ratio(-cells[:, 0], r), r


def _ratio(values: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    """0 where the divisor is 0, as r(0) is when `beta` is."""
    return values / divisors if divisors.all() else np.where(divisors, values / divisors, 0)


def _slices(n_features: int, n_outputs: int = 1) -> Iterator[slice]:
    size = _AT_ONCE // n_outputs + 1
    return (slice(start, start + size) for start in range(0, n_features, size))


def _whole(cells: np.ndarray) -> np.ndarray:
    """A view with one item for each feature, which NumPy scatters many times faster."""
    width = 2 * cells.shape[2]
    return cells.reshape(-1, width).view(f"V{width * cells.itemsize}")[:, 0]
