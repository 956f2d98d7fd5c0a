"""Where a table's cells lie. Only this module and the compiled loops know a feature's slot.

Dense storage has a cell for every column. Sparse storage has cells for the features seen, and an
index from column to slot. A model has the same bits in either.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._core import tables
from .._utils.memory import TooLargeError, free_memory
from .._utils.threads import thread_map

_LINE = 64  # bytes
_PAGE = 4096
_PIECE_BYTES = 2**22  # of cells, when going through all of them
_UNCHECKED_BYTES = 2**22  # asking for the free memory takes longer than allocating this

# Dense storage needs no look-up, so it is faster once its cost is spread over enough rows.
_ALWAYS_DENSE_BYTES = 2**20
_BUSY_DENSE_BYTES = 2**28
_BUSY_SHARE = 1 / 32  # of the columns, in use
_STREAM_SHARE = 1 / 512  # the same, once a stream has brought an entry for every 16 columns

_BUCKET_BYTES = 16
_FEWEST_BUCKETS = 256
_MAX_LOAD = 0.7  # of an index: linear probing slows down quickly beyond it
_COMPACT_LOAD = 0.5
_BITMAP_SHARE = 1 / 128  # of the columns; from there on a bitmap is smaller than an index
_ROOM_TO_SAVE = 1.5  # times new storage; the old is half of that, and saving makes one copy

Cells = tuple[np.ndarray, np.ndarray]  # features, and the cell of each


class Work(NamedTuple):
    """Entries of X to learn from."""

    coming: float = 0  # in this call
    done: float = 0  # in earlier calls


NO_WORK = Work()


class Shape(NamedTuple):
    """Of a table."""

    n_features: int
    n_outputs: int
    dtype: np.dtype
    is_vector: bool = False  # the outputs share one n
    is_compact: bool = False  # a cell holds only the weights
    by_column: bool = True  # the loops look up only the columns of X, so other tables are dense

    @property
    def stride(self) -> int:
        """The outputs with their padding, which lets the loops work on whole parts of a line."""
        if self.n_outputs == 1 and not self.is_vector:
            return 1
        part = _LINE // (2 if self.is_vector else 4) // self.dtype.itemsize
        return -(-self.n_outputs // part) * part

    @property
    def n_roots(self) -> int:
        return 0 if self.is_compact else 1 if self.is_vector else self.n_outputs

    @property
    def cell_length(self) -> int:
        """See ``_core/table.pxd``."""
        return self.stride + (self.stride if self.n_roots > 1 else self.n_roots)

    @property
    def cell_bytes(self) -> int:
        return self.cell_length * self.dtype.itemsize

    def split(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Views of the cells' z (or weights) and of their roots of n."""
        return cells[:, : self.n_outputs], cells[:, self.stride : self.stride + self.n_roots]

    def joined(self, z: np.ndarray, roots: Any = 0) -> np.ndarray:
        """The reverse of `split`."""
        cells = np.zeros((len(z), self.cell_length), self.dtype)
        for part, values in zip(self.split(cells), (z, roots), strict=True):
            part[:] = values
        return cells

    def prefers_dense(self, n_seen: int, work: Work = NO_WORK) -> bool:
        size = self.n_features * self.cell_bytes
        share = _STREAM_SHARE if 16 * work.done >= self.n_features else _BUSY_SHARE
        is_busy = work.coming >= self.n_features or n_seen >= share * self.n_features
        return (
            size <= _ALWAYS_DENSE_BYTES
            or n_seen >= self.n_features / 2
            or (is_busy and size <= _BUSY_DENSE_BYTES and size <= free_memory() / 2)
        )

    @property
    def feature_type(self) -> type:
        """The narrower type that can number the features."""
        return np.int32 if self.n_features < 2**31 else np.int64

    def peak_bytes(self, n_seen: int) -> int:
        """The most that storage takes on its way to so many features, growing included."""
        n_seen = min(n_seen, self.n_features)
        return int(3 * n_seen * (self.cell_bytes + _BUCKET_BYTES / _MAX_LOAD))


def new_storage(shape: Shape, n_seen: int = 0) -> "Storage":
    """Empty storage of the better kind, with room for `n_seen` features."""
    if not shape.by_column or shape.prefers_dense(n_seen):
        return DenseStorage(shape)
    return SparseStorage(shape, n_seen)


class Storage:
    """Never grows, so that other threads can read it: `with_room` gives a larger one."""

    index: Any = None

    def __init__(self, shape: Shape, n_slots: int, index_bytes: int = 0) -> None:
        size = n_slots * shape.cell_bytes
        if size + index_bytes > _UNCHECKED_BYTES:
            check_memory(int(_ROOM_TO_SAVE * size) + index_bytes, n_slots, shape)
        self.shape, self.sizes = shape, (shape.n_features, shape.n_outputs, shape.stride)
        self.cells = _aligned_zeros(size).view(shape.dtype).reshape(n_slots, shape.cell_length)

    def _slots(self, features: np.ndarray, add: bool) -> np.ndarray:
        raise NotImplementedError

    def _used(self) -> tuple[np.ndarray, np.ndarray]:
        """The features whose cells are not all 0, and their slots, in the order of those."""
        raise NotImplementedError

    def copy(self) -> "Storage":
        raise NotImplementedError

    def n_free(self) -> float:
        """The number of features that can still be added."""
        return math.inf

    def peak_bytes(self, n_more: int) -> int:
        """The most that adding so many features may take."""
        return 0

    def count_absent(self, columns: np.ndarray) -> int:
        """How many distinct features would have to be added for these columns."""
        return 0

    def with_room(self, n_more: int, work: Work, n_jobs: int | None) -> "Storage":
        """Storage with the same cells, for `n_more` new features, of the kind for `work`."""
        return self

    def take(self, features: np.ndarray) -> np.ndarray:
        """A copy of these features' cells."""
        return self.cells.take(self._slots(features, add=False), axis=0)

    def put(self, features: np.ndarray, cells: np.ndarray) -> None:
        """Set the cells of these features, for which there must be room."""
        # NumPy is many times faster with one item for a cell.
        item = f"V{self.shape.cell_bytes}"
        source = np.ascontiguousarray(cells, self.shape.dtype).view(item)[:, 0]
        self.cells.view(item)[:, 0][self._slots(features, add=True)] = source

    def seen(self) -> Cells:
        """The features whose cells are not all 0, rising, and a copy of their cells."""
        features, slots = self._used()
        if self.index is not None:
            slots = slots[features.argsort()]
            features.sort()
        return features, self.cells.take(slots, axis=0)

    def count_seen(self) -> int:
        return len(self._used()[1])

    def pieces(self) -> Iterator[Cells]:
        """The same in any order, a few at a time."""
        return self._pieces(*self._used())

    def _pieces(self, features: np.ndarray, slots: np.ndarray) -> Iterator[Cells]:
        size = _PIECE_BYTES // self.shape.cell_bytes + 1
        for start in range(0, len(slots), size):
            piece = slice(start, start + size)
            yield features[piece], self.cells.take(slots[piece], axis=0)

    def as_dense(self, n_jobs: int | None = None) -> "DenseStorage":
        dense = DenseStorage(self.shape)
        dense._prefault(n_jobs)
        for piece in self.pieces():
            dense.put(*piece)
        return dense

    def changed_since(self, original: "Storage") -> np.ndarray:
        """The features whose cells differ, rising, from those that this began as a copy of."""
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        """For the way to another process, which only the cells in use need to go."""
        is_dense = self.index is None
        if is_dense and 3 * tables.are_nonzero(self.cells).sum() > len(self.cells):
            return _rebuild, (self.shape, is_dense, None, self.cells)  # faster than picking
        features, slots = self._used()
        features = features.astype(self.shape.feature_type)
        return _rebuild, (self.shape, is_dense, features, self.cells.take(slots, axis=0))

    def mapped(self, function: Callable[[np.ndarray], np.ndarray], shape: Shape) -> "Storage":
        """New storage with a function of each cell. Features whose cells become 0 are dropped."""
        features, slots = self._used()
        result = new_storage(shape, len(features))
        for some, cells in self._pieces(features, slots):
            cells = np.ascontiguousarray(function(cells))
            kept = tables.are_nonzero(cells)
            result.put(*((some, cells) if kept.all() else (some[kept], cells[kept])))
        return result


class DenseStorage(Storage):
    """A feature's slot is its column."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape, shape.n_features)

    def _slots(self, features: np.ndarray, add: bool) -> np.ndarray:
        return features

    def _used(self) -> tuple[np.ndarray, np.ndarray]:
        slots = np.flatnonzero(tables.are_nonzero(self.cells))
        return slots, slots

    def copy(self) -> "DenseStorage":
        twin = DenseStorage(self.shape)
        twin.cells[:] = self.cells
        return twin

    def changed_since(self, original: Storage) -> np.ndarray:
        before = original.cells if original.index is None else original.as_dense().cells
        return tables.find_changed(before, self.cells)

    def _prefault(self, n_jobs: int | None) -> None:
        """Write to each page of new storage. The loops would read first, and fault twice."""
        numbers, step = self.cells.reshape(-1), _PAGE // self.cells.itemsize

        def touch(start: int) -> None:
            numbers[start : start + _PIECE_BYTES : step] = 0

        thread_map(touch, range(0, len(numbers), _PIECE_BYTES), n_jobs)


class Index:
    """The arrays of the hash map in ``_core/index.pxd``."""

    def __init__(self, n_buckets: int, n_slots: int) -> None:
        self.buckets = _aligned_zeros(n_buckets * _BUCKET_BYTES).view(np.int64).reshape(-1, 2)
        self.shift = 65 - n_buckets.bit_length()
        self.n_slots = n_slots
        self.n_used = np.ones(1, np.int64)  # slot 0 stands for every absent feature


class SparseStorage(Storage):
    """With room for at least `n_seen` features, or if it `is_final` for just so many."""

    index: Index

    def __init__(self, shape: Shape, n_seen: int, is_final: bool = False) -> None:
        n_slots, load = n_seen + 1, _COMPACT_LOAD if is_final else _MAX_LOAD
        n_buckets = max(1 << math.ceil(n_slots / load - 1).bit_length(), _FEWEST_BUCKETS)
        if not is_final:
            n_slots = max(int(n_buckets * load), n_slots)
        super().__init__(shape, n_slots, n_buckets * _BUCKET_BYTES)
        self.index = Index(n_buckets, n_slots)

    @property
    def _n_used(self) -> int:
        return self.index.n_used.item()

    def _slots(self, features: np.ndarray, add: bool) -> np.ndarray:
        return tables.look_up(self.index, np.require(features, np.int64, ["C", "A"]), add)

    def _used(self) -> tuple[np.ndarray, np.ndarray]:
        columns = tables.columns_by_slot(self.index)
        is_used = tables.are_nonzero(self.cells[: len(columns)]) & (columns >= 0)
        slots = np.flatnonzero(is_used)
        return columns[slots], slots

    def copy(self) -> "SparseStorage":
        return self._resized(self.index.n_slots - 1)

    def _resized(self, n_seen: int) -> "SparseStorage":
        twin = SparseStorage(self.shape, n_seen)
        tables.rehash(self.index, twin.index)
        twin.cells[: self._n_used] = self.cells[: self._n_used]
        return twin

    def changed_since(self, original: Any) -> np.ndarray:
        # Copying and growing keep every slot, and new features come after the old.
        n_old, columns = original._n_used, tables.columns_by_slot(self.index)
        old = tables.find_changed(original.cells[:n_old], self.cells[:n_old])
        new = n_old + np.flatnonzero(tables.are_nonzero(self.cells[n_old : len(columns)]))
        return np.sort(columns[np.r_[old, new]])

    def n_free(self) -> float:
        return self.index.n_slots - self.index.n_used.item()

    def peak_bytes(self, n_more: int) -> int:
        return self.shape.peak_bytes(self._n_used + n_more)

    def count_absent(self, columns: np.ndarray) -> int:
        absent = SparseStorage(self.shape._replace(n_outputs=0), 0)  # a set: an index with no cells
        for start in range(0, len(columns), 2**16):
            some = columns[start : start + 2**16]
            some = some[self._slots(some, add=False) == 0]
            if absent.n_free() < len(some):
                absent = absent._resized(absent._n_used + len(some))
            absent._slots(some, add=True)
        return absent._n_used - 1

    def with_room(self, n_more: int, work: Work, n_jobs: int | None) -> Storage:
        n_used = self._n_used
        if self.shape.prefers_dense(n_used - 1, work):
            return self.as_dense(n_jobs)
        return self if n_more <= self.n_free() else self._resized(n_used - 1 + n_more)


class Bitmap(NamedTuple):
    """The other kind of index in ``_core/index.pxd``."""

    words: np.ndarray
    buckets: None = None


class BitmapStorage(Storage):
    """For just these rising features, whose slots are in the same order."""

    def __init__(self, shape: Shape, features: np.ndarray) -> None:
        super().__init__(shape, len(features) + 1, shape.n_features // 4)
        words = np.zeros((shape.n_features // 32 + 1, 2), np.uint32)
        words[:, 0] = np.bincount(features >> 5, 1 << (features & 31), len(words))
        words[:, 1] = 1 + features.searchsorted(32 * np.arange(len(words)))
        self.index = Bitmap(words)

    def _slots(self, features: np.ndarray, add: bool) -> np.ndarray:
        return tables.look_up(self.index, np.require(features, np.int64, ["C", "A"]), False)

    def _used(self) -> tuple[np.ndarray, np.ndarray]:
        as_bytes = self.index.words[:, 0].astype("<u4").view(np.uint8)
        features = np.flatnonzero(np.unpackbits(as_bytes, bitorder="little"))
        return features, 1 + np.arange(len(features))


def final_storage(shape: Shape, features: np.ndarray, cells: np.ndarray) -> Storage:
    """The smallest storage for these cells, if no feature will ever be added."""
    storage: Storage
    if 4 * len(features) >= shape.n_features or not shape.by_column:
        storage = DenseStorage(shape)
    elif _BITMAP_SHARE * shape.n_features <= len(features) < 2**32 - 1:
        storage = BitmapStorage(shape, np.sort(features))
    else:
        storage = SparseStorage(shape, len(features), is_final=True)
    storage.put(features, cells)
    return storage


def _rebuild(
    shape: Shape, is_dense: bool, features: np.ndarray | None, cells: np.ndarray
) -> Storage:
    storage = DenseStorage(shape) if is_dense else SparseStorage(shape, len(cells))
    if features is None:
        storage.cells[:] = cells
    else:
        storage.put(features, cells)
    return storage


def check_memory(size: int, n_features: int, shape: Shape) -> None:
    if size > (free := free_memory()):
        raise TooLargeError(
            f"The state for {n_features:,} features and {shape.n_outputs:,} outputs in "
            f"{shape.dtype} needs {_in_words(size)}, and this process has {_in_words(free)} of "
            "memory left. Keep fewer features, with `inclusion`, `half_life` or hashing, or use "
            "float32."
        )


def _in_words(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{max(size, 0) / 2**20:,.1f} MiB"


def _aligned_zeros(size: int) -> Any:
    """Bytes that start on a cache line. The system hands them out only when they are touched."""
    memory = np.zeros(size + _LINE, np.uint8)
    start = -memory.ctypes.data % _LINE
    return memory[start : start + size]
