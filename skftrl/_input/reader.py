"""Reading a call's data. Estimators, searches and Dask's blocks all come through here."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from .._losses import Loss
from .._utils.types import MatrixLike
from .batch import Batch, RowIndices, live_rows, read_offsets, read_sample_weight
from .frames import is_categorical
from .labels import warn_of_ids
from .matrix import LIMITS, READY_TYPES, FieldMatrix, Matrix
from .monotone import Constraints, Signs
from .names import (
    ColumnNames,
    check_features,
    check_related,
    check_same_columns,
    column_names,
    compare_indexes,
    feature_names,
)
from .targets import Labels, Numbers, Targets, as_labels, as_values

NOTHING_TO_FIT = "There is nothing to fit: X has 0 samples, or the weights are all zero."

_NAMELESS = frozenset([*READY_TYPES, list, int, float, type(None)])


@dataclass(eq=False, slots=True)
class Schema:
    """What a model's first data settled, and all later data must agree with."""

    n_features: int
    names: np.ndarray | None  # of the features, if they are text: `feature_names_in_`
    dtype: np.dtype  # of the state
    targets: Targets
    # By argument, the columns' names in y and offset, and in X where `names` does not hold them.
    other_names: Mapping[str, ColumnNames] = field(default_factory=dict)
    signs: Signs | None = None  # that `monotonic_cst` gives the columns

    def names_of(self, argument: str) -> ColumnNames | None:
        if argument == "X" and self.names is not None:
            return tuple(self.names)
        return self.other_names.get(argument)

    def check_outputs(self, argument: str, found: ColumnNames | None) -> None:
        """Compare the names in an argument that has an entry for each output."""
        if found is None:
            return
        if isinstance(self.targets, Labels) and not self.targets.multilabel:
            classes = tuple(map(str, self.targets.classes.tolist()))
            check_related(argument, found, classes, "the classes")
        else:
            check_related(argument, found, self.names_of("y"), "those of y")

    @property
    def labels(self) -> Labels:
        """The targets of a model that is known to be a classifier."""
        return cast(Labels, self.targets)

    def with_targets(self, targets: Targets) -> "Schema":
        # With `class_weight="balanced"` each row comes through here, and `replace` is slow.
        return Schema(
            self.n_features, self.names, self.dtype, targets, self.other_names, self.signs
        )

    def with_names(self, argument: str, found: ColumnNames | None) -> "Schema":
        """Check the columns of y or offset, and remember the first names that they have."""
        if found is None or len(found) < 2:
            return self
        known = self.names_of(argument)
        check_same_columns(argument, found, known, "those that it had in training")
        if known is not None and len(known) == len(found):
            return self
        return replace(self, other_names={**self.other_names, argument: found})


@dataclass(eq=False, slots=True)
class CheckedData:
    """A call's checked data, and the model's schema once it has learned them."""

    schema: Schema
    batch: Batch


def read_matrix(X: MatrixLike, schema: Schema | None, estimator_name: str) -> Matrix:
    """Convert X, and check that it has the columns of `schema`. Its entries are not yet checked."""
    if schema is not None and (type(X) not in READY_TYPES or schema.names is not None):
        check_features(X, schema.names_of("X"), schema.names, estimator_name)
    matrix = Matrix(X, estimator_name)
    if schema is not None and matrix.n_columns != schema.n_features:
        raise ValueError(
            f"X has {matrix.n_columns} features, but {estimator_name} is expecting "
            f"{schema.n_features} features as input."
        )
    return matrix


def new_schema(X: MatrixLike, matrix: Matrix) -> Schema:
    """Make the schema of a new model. Its targets are None until y has been read."""
    names = feature_names(X)
    found = column_names(X) if names is None else None
    targets: Any = None
    other_names = {} if found is None else {"X": found}
    return Schema(matrix.n_columns, names, matrix.values.dtype, targets, other_names)


def check_signs(found: Signs | None, known: Signs | None) -> None:
    """Refuse constrained fields whose columns have moved, as after refitting the hasher."""
    if found is not None and known is not None and not found.is_same(known):
        raise ValueError(
            "The fields of `monotonic_cst` have other columns than when this model was trained, "
            "as the hasher or its fields have changed. Undo that, or start afresh with `fit` and "
            "warm_start=False."
        )


def check_scored(
    schema: Schema,
    X: MatrixLike,
    y: MatrixLike,
    sample_weight: ArrayLike | None,
    offset: ArrayLike | None,
) -> None:
    """Compare the names of the columns and the rows in the arguments of `score`."""
    schema.with_names("y", column_names(y))
    _check_row_order(X, y, sample_weight, offset)


def read_offset(
    offset: ArrayLike, n_rows: int, schema: Schema, rows: RowIndices | None = None
) -> np.ndarray:
    """Give `offset` a column for each output. It must be finite in `rows`, by default in all."""
    n_outputs = schema.targets.n_outputs
    if type(offset) not in _NAMELESS:
        schema.check_outputs("offset", found := column_names(offset))
        schema.with_names("offset", found)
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
    constraints: Constraints | None = None

    def with_signs(self, schema: Schema, X: MatrixLike) -> Schema:
        """Add to the schema the signs that `monotonic_cst` gives the columns of X."""
        if self.constraints is None:
            return schema
        return replace(schema, signs=self.constraints.resolve(X, schema.n_features))

    def read_for_fit(
        self,
        schema: Schema | None,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: ArrayLike | None,
        offset: ArrayLike | None,
    ) -> CheckedData:
        data = self.read(schema, X, y, None, sample_weight, offset, is_stream=False)
        if data is None or not len(data.batch.rows):
            raise ValueError(NOTHING_TO_FIT)
        return data

    def read(
        self,
        schema: Schema | None,
        X: MatrixLike | FieldMatrix,
        y: MatrixLike,
        classes: ArrayLike | None,
        sample_weight: ArrayLike | None,
        offset: ArrayLike | None,
        is_stream: bool = True,
    ) -> CheckedData | None:
        """Check a batch against a model's schema, or make one. Return None if no row counts.

        A batch without rows is still returned if its `classes` are new to the model.
        """
        matrix = read_matrix(X, schema, self.estimator_name)
        dtype = matrix.values.dtype if schema is None else schema.dtype
        matrix.checked(LIMITS[dtype], self.n_jobs)
        if not _NAMELESS.issuperset((type(X), type(sample_weight), type(offset))):
            _check_row_order(X, y, sample_weight, offset)
        if schema is None:
            data = self.read_targets(
                matrix, new_schema(X, matrix), y, classes, sample_weight, offset, is_stream
            )
            return data and CheckedData(self.with_signs(data.schema, X), data.batch)
        if type(X) is FieldMatrix and self.constraints is not None:
            check_signs(self.constraints.resolve(X, schema.n_features), schema.signs)
        return self.read_targets(matrix, schema, y, classes, sample_weight, offset, is_stream)

    def read_targets(
        self,
        matrix: Matrix,
        schema: Schema,
        y: MatrixLike,
        classes: ArrayLike | None,
        sample_weight: ArrayLike | None,
        offset: ArrayLike | None,
        is_stream: bool = False,
    ) -> CheckedData | None:
        """The rest of `read`, for a checked matrix. The schema may be a `new_schema`."""
        n_rows, limit, known = matrix.n_rows, LIMITS[schema.dtype], schema.targets
        if type(y) not in _NAMELESS:
            schema = schema.with_names("y", column_names(y))
        rows: RowIndices = range(n_rows)
        if sample_weight is not None:
            sample_weight = read_sample_weight(sample_weight, n_rows, limit)
            rows = live_rows(n_rows, sample_weight)
        targets: Any = known
        if not len(rows):
            if self.adds_classes and classes is not None and isinstance(known, Labels):
                targets = known.including("classes", classes)
            if targets is known:
                return None
            y = np.zeros(n_rows)
        elif self.is_classifier:
            given, y = y, as_labels(y, n_rows)
            if known is None or classes is not None or self.adds_classes:
                are_declared = type(given) not in _NAMELESS and is_categorical(given)
                targets = self.find_labels(known, y, rows, classes, are_declared, is_stream)
            if known is None and classes is None and not targets.multilabel:
                warn_of_ids(len(targets.classes), len(rows))
            y = targets.encode(y, rows)
            if self.class_weight is not None:
                targets, sample_weight = targets.weigh(
                    y, sample_weight, self.class_weight, self.adds_classes
                )
                rows = live_rows(n_rows, sample_weight)
        else:
            y = as_values(y, n_rows, self.has_one_output)
            targets = known or Numbers.discover(y, self.loss)
            y = targets.encode(y, rows, self.loss, limit)
        if self.has_one_output and targets.n_outputs > 1:
            raise ValueError(self._too_many_outputs(targets.n_outputs))
        if self.constraints and self.constraints.signature and targets.are_exclusive:
            raise ValueError(
                f"`monotonic_cst` needs two classes, and y has {len(targets.classes)}: with more, "
                "a margin that rises does not make its class likelier."
            )
        if not len(rows) and known is None:
            return None
        if targets is not known:
            schema = schema.with_targets(targets)
        offsets = None
        if offset is not None:
            offsets = read_offset(offset, n_rows, schema, rows)
            if "offset" not in schema.other_names:
                schema = schema.with_names("offset", column_names(offset))
        return CheckedData(schema, Batch(matrix, y, sample_weight, offsets, rows))

    def find_labels(
        self,
        known: Any,
        y: np.ndarray,
        rows: RowIndices,
        classes: ArrayLike | None,
        are_declared: bool,
        is_stream: bool = False,
    ) -> Labels:
        """Return a model's classes once it has met these labels.

        `known` is None for a new model.
        """
        if known is None:
            fewest = 1 if self.adds_classes and is_stream else 2
            known = Labels.discover(y, rows, classes, fewest, are_declared)
        elif classes is not None and self.adds_classes:
            known = known.including("classes", classes)
        elif classes is not None:
            known.check_classes(classes)
        return known.including("y", y, rows, are_declared) if self.adds_classes else known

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


def _check_row_order(
    X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None, offset: ArrayLike | None
) -> None:
    # An index that was reset after a split differs all the time, so only a new order is suspect.
    for mismatch in compare_indexes(X=X, y=y, sample_weight=sample_weight, offset=offset):
        if mismatch.is_reordered:
            raise ValueError(str(mismatch))
