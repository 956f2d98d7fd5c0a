"""Which kind of index suits some tables, and whether they fit in memory.

Dense storage has a cell for every column. Sparse storage has cells for the features seen, and finds
them through an array of slots or a hash map. A model has the same bits in each.
"""

from collections.abc import Sequence
from typing import NamedTuple

from .._utils.memory import TooLargeError, free_memory
from .index import MAP_BYTES, SLOT_BYTES, IndexLayout, bitmap, dense, hash_map, slot_array
from .shape import TableShape

# Dense storage and arrays of slots save time on every look-up, but their size follows the width of
# X. They pay if they are small, or once their cost is spread over enough rows.
_ALWAYS_DENSE_BYTES = 2**20
_ALWAYS_ARRAY_BYTES = 2**21  # a hasher's default width needs just over half of this
_SPARE_BYTES = 2**28
_BUSY_SHARE = 1 / 32  # of the columns, in use
_STREAM_SHARE = 1 / 512  # the same, once a stream has brought an entry for every 16 columns

_LEAST_ARRAY_CELL = 32  # bytes; beside smaller cells, an array of slots saves too little
_FIRST_CELL_BYTES = 2**20  # of the cells that such an array starts with
_LARGE_STEP = 8  # by which it grows
_BITMAP_SHARE = 1 / 128  # of the columns; from there on a bitmap is smaller than a hash map
_ROOM_TO_SAVE = 1.5  # times new storage; the old is half of that, and saving makes one copy
_UNCHECKED_BYTES = 2**22  # asking for the free memory takes longer than allocating this


class Work(NamedTuple):
    """How many entries of X there are to learn from."""

    coming: float = 0  # in this call
    done: float = 0  # in earlier calls
    is_copied: bool = False  # whether each pass copies the state, which is slow if that is dense


NO_WORK = Work()


def best_layout(
    shapes: Sequence[TableShape], n_seen: int, n_more: int, work: Work, has_array: bool = False
) -> IndexLayout:
    """Choose the index for tables that hold `n_seen` features, and need room for `n_more`.

    `has_array` says that they have an array of slots already, so its memory is spent.
    """
    n_features, cell_bytes = shapes[0].n_features, _cell_bytes(shapes)
    if n_seen >= n_features / 2 or n_features * cell_bytes <= _ALWAYS_DENSE_BYTES:
        return dense(n_features)
    share = _STREAM_SHARE if 16 * work.done >= n_features else _BUSY_SHARE
    has_many, is_long = n_seen >= share * n_features, work.coming >= n_features
    # Vectors are so long that the pages of dense storage cost more than an array of slots does.
    has_vectors = any(shape.is_vector for shape in shapes)
    is_busy = has_many or (is_long and not work.is_copied)
    if is_busy and not has_vectors and _can_spare(n_features * cell_bytes):
        return dense(n_features)
    array_bytes, is_used = n_features * SLOT_BYTES, has_many or is_long
    if has_array or (
        cell_bytes >= _LEAST_ARRAY_CELL
        and (array_bytes <= _ALWAYS_ARRAY_BYTES or (is_used and _can_spare(array_bytes)))
    ):
        # Each growth copies the whole array, so it takes large steps while those are cheap.
        n_room = max(n_seen + n_more, _FIRST_CELL_BYTES // cell_bytes)
        if n_more and _can_spare(_LARGE_STEP * n_room * cell_bytes):
            n_room *= _LARGE_STEP // 2
        return slot_array(n_features, n_room)
    return hash_map(n_seen + n_more)


def _can_spare(size: int) -> bool:
    return size <= _SPARE_BYTES and (size <= _UNCHECKED_BYTES or size <= free_memory() / 2)


def smallest_layout(n_features: int, n_seen: int) -> IndexLayout:
    """Choose the smallest index for `n_seen` features, to which none will ever be added."""
    if 4 * n_seen >= n_features:
        return dense(n_features)
    if _BITMAP_SHARE * n_features <= n_seen < 2**32 - 1:
        return bitmap(n_features, n_seen)
    return hash_map(n_seen, is_final=True)


def peak_bytes(shapes: Sequence[TableShape], n_seen: int) -> int:
    """Return the most memory that sparse storage takes while it grows to `n_seen` features."""
    return int(3 * min(n_seen, shapes[0].n_features) * (_cell_bytes(shapes) + MAP_BYTES))


def check_layout(shapes: Sequence[TableShape], layout: IndexLayout) -> None:
    size = layout.n_slots * _cell_bytes(shapes)
    if size + layout.n_bytes > _UNCHECKED_BYTES:
        check_memory(int(_ROOM_TO_SAVE * size) + layout.n_bytes, layout.n_slots, shapes)


def check_memory(size: int, n_features: int, shapes: Sequence[TableShape]) -> None:
    if size > (free := free_memory()):
        raise TooLargeError(
            f"The state for {n_features:,} features with "
            f"{sum(shape.n_outputs for shape in shapes):,} weights each in {shapes[0].dtype} needs "
            f"{_format_bytes(size)}, and this process has {_format_bytes(free)} of memory left. "
            "Keep fewer features, with `inclusion`, `half_life` or hashing, or use float32."
        )


def _cell_bytes(shapes: Sequence[TableShape]) -> int:
    return sum(shape.cell_bytes for shape in shapes)


def _format_bytes(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{max(size, 0) / 2**20:,.1f} MiB"
