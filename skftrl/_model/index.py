"""The index, which gives each column the slot of its cell. ``_core/index.pxd`` has the kinds."""

import math
from typing import NamedTuple

import numpy as np

from .._core import codes, tables
from .._utils.memory import aligned_zeros

SLOT_BYTES = 4  # of each column, in an array of slots
_BUCKET_BYTES = 16
_FEWEST_BUCKETS = 256
_MAX_LOAD = 0.7  # of a hash map: linear probing slows down quickly beyond it
_FINAL_LOAD = 0.5
MAP_BYTES = _BUCKET_BYTES / _MAX_LOAD  # of each feature, in a full hash map


class IndexLayout(NamedTuple):
    """The kind and the size of an index. Unless it is dense, slot 0 stands for absent features."""

    kind: int
    n_slots: int
    n_bytes: int


def dense(n_features: int) -> IndexLayout:
    return IndexLayout(codes.DENSE, n_features, 0)


def slot_array(n_features: int, n_seen: int) -> IndexLayout:
    """Lay out an array of slots with room for at least `n_seen` features."""
    n_slots = max(1 << n_seen.bit_length(), _FEWEST_BUCKETS)
    return IndexLayout(codes.SLOT_ARRAY, min(n_slots, n_features + 1), SLOT_BYTES * n_features)


def hash_map(n_seen: int, is_final: bool = False) -> IndexLayout:
    """Lay out a hash map for `n_seen` features, with room to spare unless it `is_final`."""
    n_slots, load = n_seen + 1, _FINAL_LOAD if is_final else _MAX_LOAD
    n_buckets = max(1 << math.ceil(n_slots / load - 1).bit_length(), _FEWEST_BUCKETS)
    if not is_final:
        n_slots = max(int(n_buckets * load), n_slots)
    return IndexLayout(codes.HASH_MAP, n_slots, n_buckets * _BUCKET_BYTES)


def bitmap(n_features: int, n_seen: int) -> IndexLayout:
    return IndexLayout(codes.BITMAP, n_seen + 1, 8 * (n_features // 32 + 1))


class Index:
    """It never grows, and no feature ever changes its slot, so other threads can read it safely."""

    def __init__(self, layout: IndexLayout) -> None:
        self.layout, self.is_dense = layout, layout.kind == codes.DENSE
        kind, n_slots, n_bytes = layout
        is_whole = kind == codes.SLOT_ARRAY and n_slots > n_bytes // SLOT_BYTES
        self._room = math.inf if self.is_dense or is_whole else n_slots
        self.array = aligned_zeros(n_bytes)
        self.n_used = np.array([n_slots if self.is_dense else 1], np.int64)
        self.for_core = *layout, self.array, self.n_used  # one attribute is quicker to read

    def is_same(self, other: "Index") -> bool:
        """Whether the two give every feature the same slot, now and later."""
        return self is other or (self.is_dense and self.layout == other.layout)

    def n_free(self) -> float:
        """Return the number of features that can still be added."""
        return self._room - self.n_used.item()

    def slots(self, features: np.ndarray, add: bool = False) -> np.ndarray:
        """Return the slot of each feature. With `add`, an absent one gets the next free slot."""
        if self.is_dense:
            return features
        return tables.look_up(self, np.require(features, np.int64, ["C", "A"]), add)

    def columns_of(self, slots: np.ndarray) -> np.ndarray:
        return slots if self.is_dense else tables.columns_by_slot(self)[slots]

    def fill(self, features: np.ndarray) -> None:
        """Give a new index these features. A bitmap can take no others later."""
        if self.layout.kind != codes.BITMAP:
            self.slots(features, add=True)
            return
        words = self.array.view(np.uint32).reshape(-1, 2)
        words[:, 0] = np.bincount(features >> 5, 1 << (features & 31), len(words))
        words[:, 1] = 1 + np.sort(features).searchsorted(32 * np.arange(len(words)))
        self.n_used[0] = 1 + len(features)

    def resized(self, layout: IndexLayout) -> "Index":
        """Return an index with this layout, in which every feature keeps its slot."""
        twin = Index(layout)
        if (layout.kind, layout.n_bytes) == (self.layout.kind, self.layout.n_bytes):
            twin.array[:] = self.array
        else:
            tables.copy_buckets(self, twin)
        twin.n_used[:] = self.n_used
        return twin

    def copy(self) -> "Index":
        return self.resized(self.layout)

    def count_absent(self, columns: np.ndarray) -> int:
        """Count the distinct columns among these that have no slot yet."""
        if self.is_dense:
            return 0
        absent = Index(hash_map(0))  # as a set
        for start in range(0, len(columns), 2**16):
            some = columns[start : start + 2**16]
            some = some[self.slots(some) == 0]
            if absent.n_free() < len(some):
                absent = absent.resized(hash_map(absent.n_used.item() + len(some)))
            absent.slots(some, add=True)
        return absent.n_used.item() - 1
