"""Cutting X and the arguments beside it into matching blocks of rows."""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._utils.optional import require
from .graphs import DaskCollection, Partition, Task, shared


def is_array(collection: object) -> bool:
    return isinstance(collection, require("dask.array", "dask").Array)


def _is_collection(value: object) -> bool:
    return require("dask", "dask").is_dask_collection(value) and hasattr(value, "to_delayed")


def block_sizes(X: DaskCollection) -> tuple[float, ...]:
    """Return the number of rows in each block, which is NaN where Dask does not know it."""
    return X.chunks[0] if is_array(X) else (np.nan,) * X.npartitions


def cut_into_blocks(X: DaskCollection, **others: object) -> list[tuple[Task, ...]]:
    """Return, for each block of X, its task and the matching part of each other argument."""
    if not _is_collection(X):
        raise TypeError(
            f"X must be a Dask array or a Dask DataFrame: got {type(X).__name__}. For data in "
            "memory, use the estimator's own methods, or dask.array.from_array."
        )
    if getattr(X, "ndim", None) != 2:
        raise ValueError("X must be 2-D, with a row for each sample.")
    sizes = block_sizes(X)
    arguments = {"X": X} | {name: _beside(name, value, sizes) for name, value in others.items()}
    arguments |= {
        name: _array_blocks(value) for name, value in arguments.items() if is_array(value)
    }
    frames = {name: value for name, value in arguments.items() if _is_collection(value)}
    arguments |= zip(frames, _frame_blocks(*frames.values()), strict=True)
    return list(zip(*arguments.values(), strict=True))


def _beside(name: str, value: Any, sizes: tuple[float, ...]) -> Any:
    """Split an argument as X is split. The result is a Dask collection or a list."""
    if value is None or np.isscalar(value):
        return [value] * len(sizes)
    is_lazy = _is_collection(value)
    n_dimensions = value.ndim if is_lazy else len(np.shape(value))
    if n_dimensions not in (1, 2):
        raise ValueError(f"{name} must be 1-D or 2-D, with an entry for each row of X.")
    given = block_sizes(value) if is_lazy else np.shape(value)[:1]
    n_rows, n_given = sum(sizes), sum(given)
    if n_given == n_rows:
        if not is_lazy:
            return _slices(value, sizes)
        if not n_rows:  # Dask does not rechunk an empty array
            return _array_blocks(value)[:1] * len(sizes)
        return value.rechunk({0: sizes}, method="tasks")
    if not np.isnan(n_given + n_rows):
        raise ValueError(f"X has {n_rows} rows, and {name} has {n_given}.")
    if len(given) != len(sizes):
        raise ValueError(
            f"X has {len(sizes)} blocks, and {name} has {len(given)}. Where Dask does not know "
            f"their sizes, {name} must be a Dask collection that is split as X is."
        )
    return value if is_lazy else [shared(value)]


def _slices(value: Any, sizes: tuple[float, ...]) -> list[Task]:
    """Cut data that is in memory.

    Making a Dask array of it would lose its mask, index and names.
    """
    rows = value.tocsr() if sp.issparse(value) else getattr(value, "iloc", value)
    return [shared(rows[start:stop]) for start, stop in pairwise([0, *np.cumsum(sizes).tolist()])]


def _array_blocks(array: DaskCollection) -> list[Task]:
    if array.ndim == 2 and array.numblocks[1] > 1:
        array = array.rechunk({1: -1}, method="tasks")
    # Optimising X and y apart would compute their common source twice.
    return array.to_delayed(optimize_graph=False).ravel().tolist()


def _frame_blocks(*frames: DaskCollection) -> list[list[Task]]:
    """Return the partitions of each DataFrame or Series."""
    if not frames:
        return []
    # As one expression, they read a common source once, and only the columns that any of them
    # needs. Simplified apart, each might get its own shuffle; fully optimised, fewer partitions.
    first, *others = frames
    joint = first.map_partitions(
        _as_tuple, *others, meta=(None, object), enforce_metadata=False, clear_divisions=True
    )
    partitions = joint.simplify().to_delayed(optimize_graph=False)
    return [[partition[position] for partition in partitions] for position in range(len(frames))]


def _as_tuple(*parts: Partition) -> tuple[Partition, ...]:
    return parts
