"""Reading y. `Labels` and `Numbers` know what a model's outputs mean, and never change."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.exceptions import DataConversionWarning

from .._core.balancing import balance
from .._losses import Loss
from .._saving import check_saved, saved_array
from .._utils.types import MatrixLike, Saved
from .._utils.warn import warn
from .batch import RowIndices, as_index, as_numbers, check_finite, check_length
from .labels import check_spellings
from .matrix import unmasked
from .parameters import number

_NO_TARGET = "This estimator requires y to be passed, but the target y is None."
_FEW_LABELS = 100  # below this, a dict is faster than NumPy
_MOST_CLASS_WEIGHT = 1e18
EXACT_BELOW = 2**53  # below this, a double holds every whole number


@dataclass(frozen=True, eq=False)
class Labels:
    """A classifier's classes. With `multilabel` they number the columns of y."""

    classes: np.ndarray
    multilabel: bool
    counts: np.ndarray  # the weight of each class so far, for class_weight="balanced"
    flat = False  # `coef_` is 2-D

    @cached_property
    def n_outputs(self) -> int:
        return len(self.classes) if self.multilabel or len(self.classes) > 2 else 1

    @cached_property
    def are_exclusive(self) -> bool:
        """Whether each class has an output, and these compete for one label."""
        return len(self.classes) != 2 and not self.multilabel

    @cached_property
    def _numbers(self) -> dict[object, int]:
        return {label: i for i, label in enumerate(self.classes.tolist())}

    @cached_property
    def _are_small_numbers(self) -> bool:
        """Whether the classes are numbers that NumPy compares exactly with those of any type."""
        return self.classes.dtype.kind in "biuf" and not _has_large_integer(set(self._numbers))

    @staticmethod
    def discover(
        y: np.ndarray, rows: RowIndices, classes: ArrayLike | None, fewest: int, are_declared: bool
    ) -> "Labels":
        if y.ndim == 2:
            return Labels(np.arange(y.shape[1]), True, np.zeros(y.shape[1]))
        if classes is None:
            found = distinct_labels("y", y[as_index(rows)], rows)
            if len(found) < fewest:  # bagging resamples by weight, and may leave a class with none
                found = distinct_labels("y", y, range(len(y)))
        else:
            given = _label_array(classes).ravel()
            found = distinct_labels("classes", given, range(len(given)))
        if len(found) < fewest:
            raise ValueError(
                f"A classifier needs two classes or more, and got {len(found)} class: "
                f"{found.tolist()}. If later batches bring others, list them all in "
                "partial_fit's `classes`, or set new_classes='add'."
            )
        check_spellings(found, found, are_declared or classes is not None)
        return Labels(found, False, np.zeros(len(found)))

    def check_classes(self, classes: ArrayLike | None) -> None:
        given = _label_array(classes).ravel().tolist()
        if not self.multilabel and set(given) != self._numbers.keys():
            raise ValueError(
                f"`classes` is {given}, but the model was started with "
                f"{self.classes.tolist()}. To let it take more, set new_classes='add'."
            )

    def including(
        self, name: str, labels: Any, rows: RowIndices | None = None, are_declared: bool = True
    ) -> "Labels":
        """Return these classes together with any new ones among the labels of some rows."""
        labels = _label_array(labels)
        if rows is None:
            labels, rows = labels.ravel(), range(labels.size)
        if self.multilabel or labels.ndim != 1:
            return self
        labels = labels[as_index(rows)]
        if len(labels) < _FEW_LABELS and self._numbers.keys() >= set(labels.tolist()):
            return self
        found = distinct_labels(name, labels, rows)
        new = found[[label not in self._numbers for label in found.tolist()]]
        if not len(new):
            return self
        if (new.dtype.kind in "biuf") != (self.classes.dtype.kind in "biuf"):
            raise ValueError(
                f"{name} has the label {new.tolist()[0]!r}, which cannot join the classes "
                f"{np.array2string(self.classes, threshold=20)}. Labels must be all text or all "
                "whole numbers."
            )
        classes = np.unique(joined_labels(name, [self.classes, new]))
        check_spellings(classes, new, are_declared)
        counts = np.zeros(len(classes))
        counts[classes.searchsorted(self.classes.astype(classes.dtype))] = self.counts
        return Labels(classes, False, counts)

    def encode(self, y: np.ndarray, rows: RowIndices) -> np.ndarray:
        """Return the number of each row's class, or else the checked indicator matrix."""
        if self.multilabel or y.ndim == 2:
            return self._check_indicators(y, rows)
        if len(y) < _FEW_LABELS or not (y.dtype.kind in "biuf" and self._are_small_numbers):
            number_of = self._numbers.get
            found = [number_of(label, -1) for label in y.tolist()]
            if -1 not in found:
                return np.array(found, np.float64)
            codes = np.array(found)
            known = codes >= 0
        elif len(self.classes) == 2:
            codes = y == self.classes[1]
            known = codes | (y == self.classes[0])
        else:
            codes = np.searchsorted(self.classes[:-1], y)
            known = self.classes[codes] == y
        if not known[as_index(rows)].all():
            row = rows[known[as_index(rows)].argmin()]
            raise ValueError(
                f"y has an unknown label in row {row}: {y[row : row + 1].tolist()[0]!r} is not "
                f"among the classes {np.array2string(self.classes, threshold=20)}. List every "
                "class in `classes` on the first call of partial_fit, or set new_classes='add'."
            )
        return codes

    def _check_indicators(self, y: np.ndarray, rows: RowIndices) -> np.ndarray:
        expected = (len(y), self.n_outputs) if self.multilabel else (len(y),)
        if y.shape != expected:
            raise ValueError(f"y has the shape {y.shape}, and this model needs {expected}.")
        good = ((y == 0) | (y == 1)).all(axis=1)[as_index(rows)]
        if not good.all():
            raise ValueError(
                f"A 2-D y is multilabel and must hold only 0 and 1, unlike row "
                f"{rows[good.argmin()]}. For several multiclass targets, use MultiOutputClassifier."
            )
        return y

    def weigh(
        self,
        codes: np.ndarray,
        sample_weight: np.ndarray | None,
        class_weight: Any,
        may_grow: bool = False,
    ) -> tuple["Labels", np.ndarray]:
        """Count the batch's classes, and multiply its sample weights by their class weights."""
        if self.multilabel:
            raise ValueError("`class_weight` is ambiguous for a multilabel y: use sample_weight.")
        if isinstance(class_weight, str):
            counts, weights = balance(self.counts, codes, sample_weight)
            return self._with_counts(counts), weights
        # Only absent rows have a code below 0.
        of_class = self._named_weights(class_weight, may_grow)
        weights = of_class.take(codes.astype(np.intp), mode="clip")
        return self, weights if sample_weight is None else sample_weight * weights

    def _with_counts(self, counts: np.ndarray) -> "Labels":
        """Copy with other counts. Unlike `replace`, this keeps what is cached, which is costly."""
        labels = object.__new__(Labels)
        vars(labels).update(vars(self), counts=counts)
        return labels

    def _named_weights(self, class_weight: Mapping[Any, Any], may_grow: bool) -> np.ndarray:
        """Return the weight that a dict gives each class."""
        weights = [1.0] * len(self.classes)
        for label, value in class_weight.items():
            if label in self._numbers:
                if not (type(value) in (int, float) and 0 <= value <= _MOST_CLASS_WEIGHT):
                    name = f"class_weight[{label!r}]"
                    value = number(name, value, at_least=0, at_most=_MOST_CLASS_WEIGHT)
                weights[self._numbers[label]] = value
            elif (
                not (may_grow and _is_like(label, self.classes))
                and not self._numbers.keys() <= class_weight.keys()
            ):  # most likely a misspelling
                raise ValueError(
                    f"`class_weight` names {label!r}, which is not among the classes "
                    f"{self.classes.tolist()}."
                )
        return np.array(weights, np.float64)

    def to_dict(self) -> Saved:
        return {"classes": self.classes, "multilabel": self.multilabel, "counts": self.counts}


@dataclass(frozen=True)
class Numbers:
    """A regressor's outputs."""

    n_outputs: int
    flat: bool  # predictions are 1-D
    are_quantiles: bool = False  # of one target, and rising
    are_exclusive = False

    @staticmethod
    def discover(y: np.ndarray, loss: Loss) -> "Numbers":
        if loss.quantiles:
            return Numbers(len(loss.quantiles), flat=False, are_quantiles=True)
        if y.ndim == 2 and not y.shape[1]:
            raise ValueError("y has no columns.")
        return Numbers(1 if y.ndim == 1 else y.shape[1], y.ndim == 1)

    def encode(self, y: np.ndarray, rows: RowIndices, loss: Loss, limit: float) -> np.ndarray:
        """Check y, and give it a column for each output."""
        check_finite("y", y, rows, limit)
        columns = y if y.ndim == 2 else y[:, None]
        if self.are_quantiles:
            if columns.shape[1] != 1:
                raise ValueError(
                    f"A list in `quantile` needs one target, and y has {columns.shape[1]} columns. "
                    "Fit a model for each."
                )
            return columns.repeat(self.n_outputs, axis=1)
        if columns.shape[1] != self.n_outputs:
            raise ValueError(
                f"y has {columns.shape[1]} columns, and the model has {self.n_outputs} outputs."
            )
        if loss.valid_targets is not None:
            is_valid = loss.is_valid(columns[as_index(rows)]).all(axis=1)
            if not is_valid.all():
                row = rows[is_valid.argmin()]
                raise ValueError(
                    f"loss={loss.name!r} needs {loss.valid_targets}, and y is {y[row]} "
                    f"in row {row}."
                )
        return columns

    def to_dict(self) -> Saved:
        return dict(vars(self))


Targets = Labels | Numbers


def targets_from_dict(saved: Saved) -> Targets:
    if "classes" not in saved:
        are_quantiles = bool(saved.get("are_quantiles"))
        return Numbers(int(saved["n_outputs"]), bool(saved["flat"]), are_quantiles)
    classes = np.array(saved["classes"])
    check_saved(classes.ndim == 1 and len(classes) >= 1, "classes")
    counts = saved_array(saved["counts"], classes.shape, "classes")
    return Labels(classes, bool(saved["multilabel"]), counts)


def as_labels(y: Any, n_rows: int) -> np.ndarray:
    """Convert a classifier's y to a 1-D array of labels, or to a 2-D array."""
    if y is None:
        raise ValueError(_NO_TARGET)
    if type(y) is not np.ndarray:
        y = _label_array(y) if type(y) is list or not sp.issparse(y) else y.toarray()
    check_length("y", y, n_rows)
    if y.ndim == 2 and y.shape[1] < 2:
        _warn_of_column()
        return y.reshape(n_rows)
    return y if y.ndim == 1 or y.dtype.kind != "O" else as_numbers("y", y, n_rows)


def _label_array(labels: Any) -> np.ndarray:
    if hasattr(labels, "__array__"):
        return np.asarray(unmasked(labels))
    if not isinstance(labels, (list, str)) and isinstance(labels, Collection):
        labels = list(labels)
    array = np.asarray(labels)
    if array.dtype.kind == "U" and array.ndim and any(isinstance(item, float) for item in labels):
        return np.array(labels, object)  # NumPy has turned a missing label into the text "nan"
    if array.dtype.kind == "f" and array.size and np.abs(array).max() >= EXACT_BELOW:
        return np.array(labels, object)  # it may have rounded whole numbers
    return array


def joined_labels(name: str, parts: list[np.ndarray]) -> np.ndarray:
    """Join arrays of labels exactly. NumPy would join different kinds of numbers as floats."""
    joined = np.concatenate(parts)
    if joined.dtype.kind == "f" and any(part.dtype.kind in "iu" for part in parts):
        labels = [label for part in parts for label in part.tolist()]
        if _has_large_integer(set(labels)) or all(part.dtype.kind != "f" for part in parts):
            return _whole_numbers(name, list(map(int, labels)))
    return joined


def _whole_numbers(name: str, labels: list[int]) -> np.ndarray:
    low, high = min(labels), max(labels)
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return np.array(labels, dtype)
    raise ValueError(
        f"{name} has labels from {low} to {high}, which no type of 64 bits holds. Convert them "
        "to text."
    )


def as_values(y: MatrixLike, n_rows: int, has_one_output: bool) -> np.ndarray:
    """Convert a regressor's y to an array of numbers."""
    if y is None:
        raise ValueError(_NO_TARGET)
    y = as_numbers("y", y, n_rows)
    if has_one_output and y.shape[1:] == (1,):
        _warn_of_column()
        return y[:, 0]
    return y


def _warn_of_column() -> None:
    message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
    warn(message, DataConversionWarning)


def _is_like(label: object, classes: np.ndarray) -> bool:
    return isinstance(label, str) == (classes.dtype.kind in "OU")


def _has_large_integer(labels: set[object]) -> bool:
    integers = (int(label) for label in labels if isinstance(label, int | np.integer))
    return any(abs(integer) >= EXACT_BELOW for integer in integers)


def _is_whole(label: object) -> bool:
    if isinstance(label, float | np.floating):
        return float(label).is_integer()
    return isinstance(label, int | np.integer | np.bool_) and not isinstance(label, np.timedelta64)


def distinct_labels(name: str, labels: np.ndarray, rows: RowIndices) -> np.ndarray:
    """Return the sorted classes in `labels`. The `rows` that they came from are for errors."""
    if labels.dtype.kind == "O":
        found = set(labels.tolist())
        if all(isinstance(label, str) for label in found):
            return np.array(sorted(found), object)
        listed = labels.tolist()
        labels = np.array(listed)
        if labels.dtype.kind in "fO" and all(map(_is_whole, found)) and _has_large_integer(found):
            labels = _whole_numbers(name, list(map(int, listed)))
        if labels.dtype.kind not in "biuf":
            text = any(isinstance(label, str) for label in found)
            is_label = (lambda label: isinstance(label, str)) if text else _is_whole
            position = next(i for i, label in enumerate(listed) if not is_label(label))
            raise ValueError(
                f"Unknown label type: {name} has {listed[position]!r} in row {rows[position]}. "
                "Labels must be all text or all whole numbers, with none missing."
            )
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        position = np.isfinite(labels).argmin()
        what = "NaN" if np.isnan(labels[position]) else "infinity"
        raise ValueError(f"{name} contains {what} in row {rows[position]}, which is no class.")
    if labels.dtype.kind in "biuf" and len(labels):  # two classes need no long sort
        ends = np.array([labels.min(), labels.max()])
        if ((labels == ends[0]) | (labels == ends[1])).all():
            labels = ends
    classes = np.unique(labels)
    if classes.dtype.kind == "c" or (classes.dtype.kind == "f" and (classes % 1).any()):
        raise ValueError(
            f"Unknown label type: continuous. {name} holds fractions, and a classifier needs "
            'classes. For rates in [0, 1], use FTRLRegressor(loss="log_loss").'
        )
    return classes
