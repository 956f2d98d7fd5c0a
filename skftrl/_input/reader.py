"""Reading a call's data. Estimators, searches and Dask's blocks all come through here."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._losses import Loss
from .batch import Batch, Rows, live_rows, read_offsets, read_sample_weight
from .matrix import LIMITS, READY_TYPES, Matrix
from .targets import Labels, Numbers, Targets, as_labels, as_values, warn_of_column

NOTHING_TO_FIT = "There is nothing to fit: X has 0 samples, or the weights are all zero."


class Schema(NamedTuple):
    """What a model's first data settled, and all later data must agree with."""

    n_features: int
    names: np.ndarray | None  # of the features
    dtype: np.dtype  # of the state
    targets: Targets


class Data(NamedTuple):
    """A call's checked data, and the model's schema once it has learned them."""

    schema: Schema
    batch: Batch


def read_matrix(X: Any, schema: Schema | None, estimator_name: str) -> Matrix:
    """X with the columns that `schema` expects. Its entries are still to be checked."""
    if schema is not None and (type(X) not in READY_TYPES or schema.names is not None):
        probe = type(estimator_name, (BaseEstimator,), {})()
        if schema.names is not None:
            probe.feature_names_in_ = schema.names
        validate_data(probe, X, reset=False, skip_check_array=True, ensure_2d=False)
    matrix = Matrix(X, estimator_name)
    if schema is not None and matrix.n_columns != schema.n_features:
        raise ValueError(
            f"X has {matrix.n_columns} features, but {estimator_name} is expecting "
            f"{schema.n_features} features as input."
        )
    return matrix


def feature_names(X: Any) -> np.ndarray | None:
    """The column names that scikit-learn would record, found without touching a model."""
    if type(X) in READY_TYPES:
        return None
    probe = BaseEstimator()
    validate_data(probe, X, skip_check_array=True, ensure_2d=False)
    return getattr(probe, "feature_names_in_", None)


def read_offset(offset: Any, n_rows: int, schema: Schema, rows: Rows | None = None) -> np.ndarray:
    """`offset` with a column for each output. It must be finite in `rows`, by default in all."""
    n_outputs = schema.targets.n_outputs
    rows = range(n_rows) if rows is None else rows
    offsets = read_offsets(offset, (n_rows, n_outputs), rows, LIMITS[schema.dtype])
    if schema.targets.are_exclusive and n_outputs > 1 and np.shape(offset)[1:] != (n_outputs,):
        raise ValueError(
            f"With {n_outputs} classes, offset needs a column for each: the same offset for every "
            "class favours none."
        )
    return offsets


@dataclass(frozen=True, eq=False)
class Reader:
    """The part of an estimator's settings that says how its training data are read."""

    estimator_name: str
    is_classifier: bool
    has_one_output: bool
    loss: Loss
    class_weight: Any
    adds_classes: bool
    n_jobs: int | None

    def read_for_fit(
        self, schema: Schema | None, X: Any, y: Any, sample_weight: Any, offset: Any
    ) -> Data:
        data = self.read(schema, X, y, None, sample_weight, offset, is_stream=False)
        if data is None or not len(data.batch.rows):
            raise ValueError(NOTHING_TO_FIT)
        return data

    def read(
        self,
        schema: Schema | None,
        X: Any,
        y: Any,
        classes: Any,
        sample_weight: Any,
        offset: Any,
        is_stream: bool = True,
    ) -> Data | None:
        """Check a batch for a model, or without a schema for a new one. None if no row counts.

        A batch without rows is still returned if its `classes` are news to the model.
        """
        names = feature_names(X) if schema is None else schema.names
        matrix = read_matrix(X, schema, self.estimator_name)
        dtype = matrix.values.dtype if schema is None else schema.dtype
        matrix.checked(LIMITS[dtype], self.n_jobs)
        known = None if schema is None else schema.targets
        return self.read_targets(
            matrix, names, dtype, known, y, classes, sample_weight, offset, is_stream
        )

    def read_targets(
        self,
        matrix: Matrix,
        names: np.ndarray | None,
        dtype: np.dtype,
        known: Targets | None,
        y: Any,
        classes: Any,
        sample_weight: Any,
        offset: Any,
        is_stream: bool = False,
    ) -> Data | None:
        """The rest of `read`, for a matrix that has been checked."""
        n_rows, limit = matrix.n_rows, LIMITS[dtype]
        sample_weight = read_sample_weight(sample_weight, n_rows, limit)
        rows, targets = live_rows(n_rows, sample_weight), known
        if self.adds_classes and classes is not None and isinstance(known, Labels):
            targets, classes = known.including("classes", classes), None
        if not len(rows):
            if targets is known or targets is None:
                return None
            y = np.zeros(n_rows)
        elif self.is_classifier:
            targets, y, sample_weight = self._read_labels(
                as_labels(y, n_rows), rows, targets, classes, sample_weight, is_stream
            )
            rows = live_rows(n_rows, sample_weight)
        else:
            targets, y = self._read_numbers(as_values(y, n_rows), rows, targets, limit)
        if self.has_one_output and targets.n_outputs > 1:
            raise ValueError(self._too_many_outputs(targets.n_outputs))
        if not len(rows) and known is None:
            return None
        schema = Schema(matrix.n_columns, names, dtype, targets)
        offsets = None if offset is None else read_offset(offset, n_rows, schema, rows)
        return Data(schema, Batch(matrix, y, sample_weight, offsets, rows))

    def _read_labels(
        self,
        y: np.ndarray,
        rows: Rows,
        labels: Any,
        classes: Any,
        sample_weight: np.ndarray | None,
        is_stream: bool,
    ) -> tuple[Labels, np.ndarray, np.ndarray | None]:
        if labels is None:
            fewest = 1 if self.adds_classes and is_stream else 2
            labels = Labels.discover(y, rows, classes, fewest)
        elif classes is not None:
            labels.check_classes(classes)
        if self.adds_classes:
            labels = labels.including("y", y, rows)
        codes = labels.encode(y, rows)
        if self.class_weight is not None:
            labels, sample_weight = labels.weigh(
                codes, sample_weight, self.class_weight, self.adds_classes
            )
        return labels, codes, sample_weight

    def _read_numbers(
        self, y: np.ndarray, rows: Rows, numbers: Any, limit: float
    ) -> tuple[Numbers, np.ndarray]:
        if self.has_one_output and y.shape[1:] == (1,):
            warn_of_column()
            y = y[:, 0]
        numbers = numbers or Numbers.discover(y)
        return numbers, numbers.encode(y, rows, self.loss, limit)

    def _too_many_outputs(self, n_outputs: int) -> str:
        if self.is_classifier:
            return (
                f"Only binary classification is supported by {self.estimator_name}, and y has "
                f"{n_outputs} classes or labels. Wrap it in OneVsRestClassifier."
            )
        return (
            f"{self.estimator_name} has one output, and y has {n_outputs} columns. Wrap it in "
            "MultiOutputRegressor."
        )
