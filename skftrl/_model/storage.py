"""A table's cells, each in the slot that an index gives its feature.

The tables of one model that have a cell for each column share one index, so that the loops look up
a row only once. A cell of zeros is the same as none.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .._core import codes, tables
from .._utils.memory import aligned_zeros
from .._utils.threads import thread_map
from . import layouts
from .index import Index, IndexLayout, dense
from .layouts import NO_WORK, Work
from .shape import TableShape

_PAGE = 4096
_CHUNK_BYTES = 2**22  # of cells, when going through all of them

Cells = tuple[np.ndarray, np.ndarray]  # features, and the cell of each


class Storage:
    """It never grows, so that other threads can read it safely. `with_room` makes a larger one."""

    def __init__(self, shape: TableShape, index: Index) -> None:
        self.shape, self.index = shape, index
        self.arrays: list[np.ndarray] = []
        self.for_core = self.arrays, shape.n_features, shape.n_outputs, shape.stride, index
        n_slots = index.layout.n_slots
        for part in shape.parts:
            length = part.stop - part.start
            memory = aligned_zeros(n_slots * length * shape.dtype.itemsize)
            self.arrays.append(memory.view(shape.dtype).reshape(n_slots, length))

    @property
    def nbytes(self) -> int:
        return self.index.n_used.item() * self.shape.cell_bytes

    def take(self, features: np.ndarray) -> np.ndarray:
        """Return a copy of these features' cells."""
        return self._cells_in(self.index.slots(features))

    def _cells_in(self, slots: np.ndarray) -> np.ndarray:
        if len(self.arrays) == 1:
            return self.arrays[0].take(slots, axis=0)
        cells = np.empty((len(slots), self.shape.cell_length), self.shape.dtype)
        for chunk in self._cut(len(slots)):  # or else this would need twice the memory
            for array, part in zip(self.arrays, self.shape.parts, strict=True):
                cells[chunk, part] = array.take(slots[chunk], axis=0)
        return cells

    def put(self, features: np.ndarray, cells: np.ndarray) -> None:
        """Set the cells of these features, for which there must be room."""
        slots = self.index.slots(features, add=True)
        cells = np.require(cells, self.shape.dtype, "C")
        for array, part in zip(self.arrays, self.shape.parts, strict=True):
            item = f"V{array.shape[1] * array.itemsize}"  # NumPy is many times faster with one
            array.view(item)[:, 0][slots] = cells[:, part].view(item)[:, 0]

    def _are_used(self) -> np.ndarray:
        """For each slot that has been handed out, whether its cell is not all 0."""
        n_used = self.index.n_used.item()
        found = tables.are_nonzero(self.arrays[0][:n_used])
        for array in self.arrays[1:]:
            found |= tables.are_nonzero(array[:n_used])
        return found

    def used(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the features whose cells are not all 0, and their slots, in the order of those."""
        slots = np.flatnonzero(self._are_used())
        return self.index.columns_of(slots), slots

    def count_seen(self) -> int:
        return int(np.count_nonzero(self._are_used()))

    def seen(self) -> Cells:
        """Return the sorted features whose cells are not all 0, and a copy of their cells."""
        features, slots = self.used()
        if not self.index.is_dense:
            slots = slots[features.argsort()]
            features.sort()
        return features, self._cells_in(slots)

    def chunks(self) -> Iterator[Cells]:
        """Yield the features in use and their cells, a few at a time, by slot."""
        return self._chunks(*self.used())

    def _chunks(self, features: np.ndarray, slots: np.ndarray) -> Iterator[Cells]:
        for chunk in self._cut(len(slots)):
            yield features[chunk], self._cells_in(slots[chunk])

    def _cut(self, n_cells: int) -> Iterator[slice]:
        size = _CHUNK_BYTES // self.shape.cell_bytes + 1
        return (slice(start, start + size) for start in range(0, n_cells, size))

    def copy(self, index: Index | None = None) -> "Storage":
        """Copy the cells.

        They get a copy of the index, or else an `index` that was resized from it.
        """
        if index is None:
            index = copied_index([self])
        twin, n_used = Storage(self.shape, index), self.index.n_used.item()
        for target, source in zip(twin.arrays, self.arrays, strict=True):
            target[:n_used] = source[:n_used]
        return twin

    def moved_to(self, index: Index, n_jobs: int | None = None) -> "Storage":
        """Copy the cells into the slots of another index, which has room for them."""
        twin = Storage(self.shape, index)
        if index.is_dense:
            twin._prefault(n_jobs)
        for chunk in self.chunks():
            twin.put(*chunk)
        return twin

    def _prefault(self, n_jobs: int | None) -> None:
        """Write to each page of new storage. The loops would read first, and fault twice."""
        step = _PAGE // self.shape.dtype.itemsize
        chunks = [
            array.reshape(-1)[start : start + _CHUNK_BYTES : step]
            for array in self.arrays
            for start in range(0, array.size, _CHUNK_BYTES)
        ]
        thread_map(lambda chunk: chunk.fill(0), chunks, n_jobs)

    def changed_since(self, original: "Storage") -> np.ndarray:
        """Return the sorted features whose cells have changed since this was copied."""
        if self.index.is_dense and not original.index.is_dense:
            original = original.moved_to(self.index)
        # Copying and growing keep every slot, and new features come after the old.
        n_old, n_used = original.index.n_used.item(), self.index.n_used.item()
        is_changed = np.zeros(n_used, bool)
        for old, new in zip(original.arrays, self.arrays, strict=True):
            is_changed[:n_old] |= tables.are_changed(old[:n_old], new[:n_old])
            is_changed[n_old:] |= tables.are_nonzero(new[n_old:n_used])
        features = self.index.columns_of(np.flatnonzero(is_changed))
        return features if self.index.is_dense else np.sort(features)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only the cells in use, for the way to another process."""
        layout = self.index.layout
        if self.index.is_dense and 3 * self.count_seen() > layout.n_slots:  # faster than picking
            return _rebuild_whole, (self.shape, self.arrays)
        features, slots = self.used()
        features = features.astype(self.shape.feature_type)
        return _rebuild, (self.shape, layout, features, self._cells_in(slots))

    def mapped(self, function: Callable[[np.ndarray], np.ndarray], shape: TableShape) -> "Storage":
        """Return new storage with `function` applied to the cells.

        Cells that become 0 are dropped.
        """
        features, slots = self.used()
        result = new_storage(shape, len(features))
        for some, cells in self._chunks(features, slots):
            cells = np.ascontiguousarray(function(cells))
            kept = tables.are_nonzero(cells)
            result.put(*((some, cells) if kept.all() else (some[kept], cells[kept])))
        return result


def _rebuild(
    shape: TableShape, layout: IndexLayout, features: np.ndarray, cells: np.ndarray
) -> Storage:
    storage = Storage(shape, _new_index([shape], layout))
    storage.put(features, cells)
    return storage


def _rebuild_whole(shape: TableShape, arrays: list[np.ndarray]) -> Storage:
    storage = dense_storage(shape)
    for target, source in zip(storage.arrays, arrays, strict=True):
        target[:] = source
    return storage


def _new_index(shapes: Sequence[TableShape], layout: IndexLayout) -> Index:
    layouts.check_layout(shapes, layout)
    return Index(layout)


def dense_storage(shape: TableShape) -> Storage:
    return Storage(shape, _new_index([shape], dense(shape.n_features)))


def new_storage(shape: TableShape, n_seen: int = 0) -> Storage:
    """Make empty storage of the best kind, with room for `n_seen` features."""
    if not shape.by_column:
        return dense_storage(shape)
    return Storage(shape, _new_index([shape], layouts.best_layout([shape], n_seen, 0, NO_WORK)))


def final_storage(shape: TableShape, features: np.ndarray, cells: np.ndarray) -> Storage:
    """Make the smallest storage for these cells, to which no feature will ever be added."""
    storage = (
        Storage(shape, _index_of([shape], features)) if shape.by_column else new_storage(shape)
    )
    storage.put(features, cells)
    return storage


def _index_of(shapes: Sequence[TableShape], features: np.ndarray) -> Index:
    """Make an index that holds these distinct features, in this order."""
    if shapes[0].is_compact:
        layout = layouts.smallest_layout(shapes[0].n_features, len(features))
    else:
        layout = layouts.best_layout(shapes, len(features), 0, NO_WORK)
    index = _new_index(shapes, layout)
    index.fill(features)
    return index


def copied_index(storages: Sequence[Storage]) -> Index:
    """Copy the index that these storages share, once sure that copies of them all will fit."""
    layouts.check_layout([storage.shape for storage in storages], storages[0].index.layout)
    return storages[0].index.copy()


def with_room(
    storages: Sequence[Storage], n_more: int, work: Work = NO_WORK, n_jobs: int | None = None
) -> Sequence[Storage]:
    """Return these storages with room for `n_more` features, in the kind that suits `work`."""
    old, shapes = storages[0].index, [storage.shape for storage in storages]
    if old.is_dense:
        return storages
    has_array = old.layout.kind == codes.SLOT_ARRAY
    layout = layouts.best_layout(shapes, old.n_used.item() - 1, n_more, work, has_array)
    if layout.kind == old.layout.kind and layout.n_slots <= old.layout.n_slots:
        return storages
    layouts.check_layout(shapes, layout)
    if layout == dense(shapes[0].n_features):
        index = Index(layout)
        return [storage.moved_to(index, n_jobs) for storage in storages]
    index = old.resized(layout)
    return [storage.copy(index) for storage in storages]


def with_one_index(storages: Sequence[Storage]) -> Sequence[Storage]:
    """Return these storages with one shared index. If possible, the largest stays as it is."""
    largest = max(storages, key=lambda storage: storage.shape.cell_bytes)
    index = largest.index
    others = [storage.used()[0] for storage in storages if not storage.index.is_same(index)]
    if not others:
        return storages
    if not index.is_dense and not all(index.slots(features).all() for features in others):
        own = largest.used()[0]
        features = np.r_[own, np.setdiff1d(np.concatenate(others), own)]
        index = _index_of([storage.shape for storage in storages], features)
    return [one if one.index.is_same(index) else one.moved_to(index) for one in storages]
