"""Reading the blocks of a distributed data set, each where it lies.

A block is read in two steps, because its labels cannot be encoded before every block has said
which classes it holds. These are pure functions, and know nothing of Dask.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._hashing import FieldHasher
from .._hashing.kinds import Name
from .._input.batch import (
    Batch,
    CopiedRows,
    RowIndices,
    as_index,
    live_rows,
    read_sample_weight,
    shuffled,
)
from .._input.frames import is_categorical
from .._input.matrix import LIMITS, Matrix
from .._input.names import IndexMismatch, column_names, compare_indexes
from .._input.reader import Reader, Schema, new_schema, read_matrix
from .._input.targets import Labels, as_labels, as_values, distinct_labels
from .._settings import Settings
from .._steps.constrained import is_hasher, stood_for
from .._training.early_stopping import hold_out
from .._utils.types import Saved
from .._utils.warn import warn


@contextmanager
def naming(index: int) -> Iterator[None]:
    """Put the block's number in front of an error, whose row numbers count within the block."""
    try:
        yield
    except (ValueError, TypeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"In block {index}: {error}") from error


class WorkerArrays:
    """The base of objects whose arrays should stay on their worker."""

    def _arrays(self) -> list[object]:
        raise NotImplementedError

    def __sizeof__(self) -> int:
        # A scheduler that took these for small would bring the data to the model.
        return sum(getattr(array, "nbytes", 0) for array in self._arrays())

    def __setstate__(self, state: Saved) -> None:
        # Arrays that arrive in one buffer need not be aligned, as the loops demand. Copies are.
        self.__dict__.update(deepcopy(state))


# The `ValueForm` of each category that has held lists or dates. An export depends on every block's.
Forms = Mapping[Name, int]


class BlockSummary(NamedTuple):
    """What the client must know of a block."""

    n_rows: int  # that count
    schema: Schema  # of a model that had seen only this block, without the targets
    y_shape: tuple[int, ...]  # of one row
    labels: Labels | None  # those that occur, if they are needed
    is_categorical: bool  # the type of y
    mismatches: list[IndexMismatch]
    forms: Forms


@dataclass(eq=False)
class CheckedBlock(WorkerArrays):
    """A block whose X has been checked."""

    index: int
    summary: BlockSummary
    matrix: Matrix
    y: np.ndarray
    sample_weight: np.ndarray | None
    offset: Any

    def _arrays(self) -> list[object]:
        X = self.matrix
        return [X.values, X.indices, X.indptr, self.y, self.sample_weight, self.offset]


@dataclass(eq=False)
class Shard(WorkerArrays):
    """A block that is ready to be learned from."""

    batch: Batch  # its rows are those of the rounds, in the order in which they are cut up
    seed: int
    kept: np.ndarray  # the rows that choose the damping
    validation: np.ndarray  # those that early stopping holds out
    sample: np.ndarray  # some of the rows above, on which the rates and the scales are chosen
    is_shuffled: bool

    def _arrays(self) -> list[object]:
        X, batch = self.batch.X, self.batch
        per_row = [batch.y, batch.sample_weight, batch.offsets, batch.rows, self.validation]
        return [X.values, X.indices, X.indptr, *per_row]

    def rows(self, with_held_out: bool) -> RowIndices:
        """Return the rows that the rounds learn, with or without those of early stopping."""
        if not (with_held_out and len(self.validation)):
            return self.batch.rows
        rows = np.r_[self.batch.rows, self.validation]
        return shuffled(rows, self.seed, 0) if self.is_shuffled else np.sort(rows)


@dataclass(frozen=True, eq=False)
class ReadPlan:
    """How every block is to be read, as decided from the summaries of all."""

    settings: Settings
    reader: Reader  # the settings' own, with any balanced class weights spelled out
    schema: Schema


def transform(steps: Sequence[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X


def leading_hasher(steps: Sequence[BaseEstimator]) -> FieldHasher | None:
    """Return the first step, if it is a hasher that is not frozen."""
    first = stood_for(steps[0]) if steps else None
    return first if is_hasher(first) else None


def _transform_with_forms(steps: Sequence[BaseEstimator], X: Any) -> tuple[object, Forms]:
    if (hasher := leading_hasher(steps)) is None:
        return transform(steps, X), {}
    hashed = hasher._encoder.hashed(X)
    X = hashed.matrix if steps[0] is hasher else steps[0].with_columns(hashed.matrix)
    return transform(steps[1:], X), hashed.forms


def check_indexes(mismatches: Sequence[IndexMismatch]) -> None:
    """Refuse rows whose pandas indexes are out of step, and warn of those that may be."""
    differences: Counter[tuple[str, str]] = Counter()
    for first, second, hash_difference in mismatches:
        differences[first, second] += hash_difference
    for names, hash_difference in differences.items():
        mismatch = IndexMismatch(*names, hash_difference)
        if mismatch.is_reordered:
            raise ValueError(f"{mismatch} Note that dask.dataframe.from_pandas sorts by the index.")
        warn(str(mismatch))


def open_block(
    reader: Reader,
    steps: Sequence[BaseEstimator],
    needs_labels: bool,
    index: int,
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
) -> CheckedBlock | None:
    """Transform and check a block. None if no row of it counts."""
    with naming(index):
        if not X.shape[0] and not np.shape(y)[0]:
            return None
        mismatches = compare_indexes(X=X, y=y, sample_weight=sample_weight, offset=offset)
        X, forms = _transform_with_forms(steps, X)
        matrix = read_matrix(X, None, reader.estimator_name)
        schema = reader.with_signs(new_schema(X, matrix), X)
        schema = schema.with_names("y", column_names(y)).with_names("offset", column_names(offset))
        n_rows, limit = matrix.n_rows, LIMITS[schema.dtype]
        matrix.checked(limit, reader.n_jobs)
        sample_weight = read_sample_weight(sample_weight, n_rows, limit)
        has_categories = is_categorical(y)
        if reader.is_classifier:
            y = as_labels(y, n_rows)
        else:
            y = as_values(y, n_rows, reader.has_one_output)
        rows = live_rows(n_rows, sample_weight)
        if not len(rows):
            return None
        labels = None
        if reader.is_classifier and y.ndim == 1 and needs_labels:
            classes = distinct_labels("y", y[as_index(rows)], rows)
            labels = Labels(classes, False, np.zeros(len(classes)))
            if reader.class_weight == "balanced":
                labels = labels.weigh(labels.encode(y, rows), sample_weight, "balanced")[0]
    summary = BlockSummary(
        len(rows), schema, y.shape[1:], labels, has_categories, mismatches, forms
    )
    return CheckedBlock(index, summary, matrix, y, sample_weight, offset)


def summary_of(block: CheckedBlock | None) -> BlockSummary | None:
    return None if block is None else block.summary


def make_shard(
    plan: ReadPlan, seed: int, n_kept: int, n_sampled: int, block: CheckedBlock
) -> Shard | None:
    """Finish reading a block, and share out its rows. None if the class weights leave none."""
    settings, schema, matrix = plan.settings, plan.schema, block.matrix
    with naming(block.index):
        if matrix.largest > LIMITS[schema.dtype]:  # of a float32 model that goes on in float64
            matrix.checked_in(slice(0, matrix.n_rows), LIMITS[schema.dtype])
        rest = block.y, None, block.sample_weight, block.offset
        found = plan.reader.read_targets(matrix, schema, *rest)
    if found is None or not len(found.batch.rows):
        return None
    batch, validation = found.batch, np.empty(0, np.int64)
    seed += (block.index + 1) << 32  # the model's own seed is below 2**31
    if settings.early_stopping and len(batch.rows) > 1:
        batch, held_out = hold_out(
            batch, settings.validation_fraction, seed, settings.shifts_quantiles
        )
        validation = np.asarray(held_out.rows)
    order = shuffled(batch.rows, seed, 0)
    rows = order[n_kept:] if settings.shuffle else np.sort(order[n_kept:])
    return Shard(
        batch.with_rows(rows),
        seed,
        order[:n_kept],
        validation,
        order[:n_sampled],
        settings.shuffle,
    )


def count_rows(shard: Shard | None) -> tuple[int, int, int]:
    """Count a shard's rows for the rounds, those kept back, and those held out for validation."""
    if shard is None:
        return 0, 0, 0
    return len(shard.batch.rows), len(shard.kept), len(shard.validation)


def copy_rows(kind: str, n_outputs: int, shard: Shard) -> CopiedRows:
    """Copy a shard's rows of one kind: "kept" or "sample"."""
    return shard.batch.copy_rows(getattr(shard, kind), n_outputs)


def features_in(shard: Shard) -> np.ndarray:
    return shard.batch.X.columns_in(np.r_[shard.rows(with_held_out=True), shard.kept])


def quotas(sizes: Sequence[int], total: int) -> list[int]:
    """Share out `total` in proportion to the sizes."""
    ends = np.rint(np.cumsum([0, *sizes]) * (total / sum(sizes))).astype(int)
    return np.diff(ends).tolist()
