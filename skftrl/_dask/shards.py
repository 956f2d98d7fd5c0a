"""Reading the blocks of a distributed data set, each where it lies.

A block is read in two steps, because its labels cannot be encoded before every block has said
which classes it holds. These are pure functions, and know nothing of Dask.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._input.batch import Batch, CopiedRows, as_index, live_rows, read_sample_weight, shuffled
from .._input.matrix import LIMITS, Matrix
from .._input.reader import NOTHING_TO_FIT, Reader, Schema, feature_names, read_matrix
from .._input.targets import Labels, Numbers, as_labels, as_values, distinct_labels
from .._training.early_stopping import hold_out
from .._training.settings import Settings


@contextmanager
def naming(index: int) -> Iterator[None]:
    """Put the block's number in front of a refusal, whose row numbers count within the block."""
    try:
        yield
    except (ValueError, TypeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"In block {index}: {error}") from error


class Held:
    """Arrays that stay on a worker."""

    def _arrays(self) -> list[Any]:
        raise NotImplementedError

    def __sizeof__(self) -> int:
        # A scheduler that took these for small would bring the data to the model.
        return sum(getattr(array, "nbytes", 0) for array in self._arrays())

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Arrays that arrive in one buffer need not be aligned, as the loops demand. Copies are.
        self.__dict__.update(deepcopy(state))


class Survey(NamedTuple):
    """What the whole must know of a block."""

    n_rows: int  # that count
    n_columns: int
    dtype: np.dtype
    names: np.ndarray | None
    y_shape: tuple[int, ...]  # of one row
    labels: Labels | None  # those that occur, if they are needed


@dataclass(eq=False)
class Block(Held):
    """A block whose X has been checked."""

    index: int
    survey: Survey
    matrix: Matrix
    y: np.ndarray
    weights: np.ndarray | None
    offset: Any

    def _arrays(self) -> list[Any]:
        X = self.matrix
        return [X.values, X.indices, X.indptr, self.y, self.weights, self.offset]


@dataclass(eq=False)
class Shard(Held):
    """A block that is ready to be learned from."""

    batch: Batch  # its rows are those of the rounds, in the order in which they are cut up
    seed: int
    kept: np.ndarray  # the rows that judge the merges
    watched: np.ndarray  # those of early stopping
    sample: np.ndarray  # some of the first two kinds, on which the rate and the scale are settled

    def _arrays(self) -> list[Any]:
        X, *others = self.batch
        return [X.values, X.indices, X.indptr, *others, self.watched]


@dataclass(frozen=True, eq=False)
class Reading:
    """What all blocks have in common."""

    settings: Settings
    reader: Reader  # the settings' own, with any balanced class weights spelled out
    schema: Schema


def transform(steps: Sequence[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X


def open_block(
    reader: Reader,
    steps: Sequence[Any],
    has_classes: bool,
    index: int,
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
) -> Block | None:
    """Transform and check a block. None if no row of it counts."""
    with naming(index):
        if not X.shape[0] and not y.shape[0]:
            return None
        X = transform(steps, X)
        matrix = read_matrix(X, None, reader.estimator_name)
        matrix.checked(LIMITS[matrix.values.dtype], reader.n_jobs)
        dtype, n_rows = matrix.values.dtype, matrix.n_rows
        weights = read_sample_weight(sample_weight, n_rows, LIMITS[dtype])
        y = as_labels(y, n_rows) if reader.is_classifier else as_values(y, n_rows)
        rows = live_rows(n_rows, weights)
        if not len(rows):
            return None
        labels, is_balanced = None, reader.class_weight == "balanced"
        if reader.is_classifier and y.ndim == 1 and (is_balanced or not has_classes):
            classes = distinct_labels("y", y[as_index(rows)], rows)
            labels = Labels(classes, False, np.zeros(len(classes)))
            if is_balanced:
                labels = labels.weigh(labels.encode(y, rows), weights, "balanced")[0]
        survey = Survey(len(rows), matrix.n_columns, dtype, feature_names(X), y.shape[1:], labels)
    return Block(index, survey, matrix, y, weights, offset)


def survey_of(block: Block | None) -> Survey | None:
    return None if block is None else block.survey


def agree(settings: Settings, surveys: dict[int, Survey], classes: Any) -> Reading:
    """From the surveys of the blocks that count, by their numbers, to what they share."""
    if not surveys:
        raise ValueError(NOTHING_TO_FIT)
    first_index, first = next(iter(surveys.items()))
    for index, survey in surveys.items():
        for what, found, expected in [
            ("the number of columns of X", survey.n_columns, first.n_columns),
            ("the shape of a row of y", survey.y_shape, first.y_shape),
        ]:
            if found != expected:
                raise ValueError(
                    f"In block {index}: {what} is {found}, and in block {first_index} {expected}."
                )
    dtype = np.result_type(*{survey.dtype for survey in surveys.values()})
    no_y = np.empty((0, *first.y_shape))
    reader = settings.reader

    def schema(targets: Labels | Numbers) -> Schema:
        return Schema(first.n_columns, first.names, dtype, targets)

    if not reader.is_classifier:
        return Reading(settings, reader, schema(Numbers.discover(no_y)))
    found_labels = [survey.labels for survey in surveys.values() if survey.labels is not None]
    if classes is None and found_labels:
        classes = _all_classes(surveys)
    labels = Labels.discover(no_y, range(0), classes)
    if reader.class_weight != "balanced":
        return Reading(settings, reader, schema(labels))
    # Each class as one row that weighs as much as all of its rows. An unknown one is refused later.
    counts = dict.fromkeys(labels.classes.tolist(), 0.0)
    for some in found_labels:
        for label, count in zip(some.classes.tolist(), some.counts, strict=True):
            if label in counts:
                counts[label] += count
    totals = np.array(list(counts.values()))
    labels, weighed = labels.weigh(np.arange(len(totals)), totals, "balanced")
    class_weight = dict(zip(counts, weighed / np.where(totals, totals, 1), strict=True))
    return Reading(settings, replace(reader, class_weight=class_weight), schema(labels))


def _all_classes(surveys: dict[int, Survey]) -> np.ndarray:
    found = {index: survey.labels.classes for index, survey in surveys.items() if survey.labels}
    has_text = {classes.dtype.kind in "OSU": index for index, classes in found.items()}
    if len(has_text) > 1:  # joining them would turn the numbers into text
        raise ValueError(
            f"In block {has_text[True]}: the labels are text, and in block {has_text[False]} "
            "numbers. Labels must be all text or all whole numbers."
        )
    return np.concatenate(list(found.values()))


def make_shard(
    reading: Reading, seed: int, n_kept: int, n_sampled: int, block: Block
) -> Shard | None:
    """Finish reading a block, and share out its rows. None if the class weights leave none."""
    settings, (_, names, dtype, targets) = reading.settings, reading.schema
    reader = replace(reading.reader, adds_classes=False)  # all blocks have said which they hold
    with naming(block.index):
        rest = block.y, None, block.weights, block.offset
        found = reader.read_targets(block.matrix, names, dtype, targets, *rest)
    if found is None or not len(found.batch.rows):
        return None
    batch, watched = found[1], np.empty(0, np.int64)
    seed += (block.index + 1) << 32  # the model's own seed is below 2**31
    if settings.early_stopping and len(batch.rows) > 1:
        batch, held_out = hold_out(batch, settings.validation_fraction, seed)
        watched = np.asarray(held_out.rows)
    order = shuffled(batch.rows, seed, 0)
    rows = order[n_kept:] if settings.shuffle else np.sort(order[n_kept:])
    return Shard(batch._replace(rows=rows), seed, order[:n_kept], watched, order[:n_sampled])


def count_rows(shard: Shard | None) -> tuple[int, int, int]:
    """The numbers of rows for the rounds, kept back, and watched."""
    if shard is None:
        return 0, 0, 0
    return len(shard.batch.rows), len(shard.kept), len(shard.watched)


def copy_rows(kind: str, n_outputs: int, shard: Shard) -> CopiedRows:
    """A shard's rows of one kind: "kept" or "sample"."""
    return shard.batch.copy_rows(getattr(shard, kind), n_outputs)


def quotas(sizes: Sequence[int], total: int) -> list[int]:
    """Share out `total` in proportion to the sizes."""
    ends = np.rint(np.cumsum([0, *sizes]) * (total / sum(sizes))).astype(int)
    return np.diff(ends).tolist()
