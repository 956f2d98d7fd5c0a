"""From margins, with a column for each output, to what each prediction method returns."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax

from .. import _core
from .._input.targets import Labels, Numbers, Targets
from .._losses import Loss, Quantile

PROBABILITY_METHODS = ("predict_proba", "predict_log_proba")


def decision_function(labels: Targets, margins: np.ndarray) -> np.ndarray:
    return margins[:, 0] if labels.n_outputs == 1 else margins


def predict(labels: Labels, margins: np.ndarray) -> np.ndarray:
    if labels.multilabel:
        return (margins > 0).astype(np.int64)
    return labels.classes.take(margins.argmax(1) if labels.are_exclusive else margins[:, 0] > 0)


def predict_proba(labels: Labels, margins: np.ndarray) -> np.ndarray:
    if labels.are_exclusive:
        return softmax(margins, axis=1)
    return expit(margins) if labels.multilabel else _core.loops.both_probabilities(margins)


def predict_log_proba(labels: Labels, margins: np.ndarray) -> np.ndarray:
    if labels.are_exclusive:
        return log_softmax(margins, axis=1)
    return log_expit(margins if labels.multilabel else np.hstack([-margins, margins]))


def predict_numbers(loss: Loss, numbers: Numbers, margins: np.ndarray) -> np.ndarray:
    return loss.predict(margins[:, 0] if numbers.flat else margins)


def predict_quantiles(
    shifts: np.ndarray | None, numbers: Numbers, margins: np.ndarray
) -> np.ndarray:
    """Sorting quantiles that cross never makes them worse (Chernozhukov et al., 2010)."""
    shifted = margins if shifts is None else margins + shifts
    if numbers.are_quantiles:
        return np.sort(shifted, axis=1)
    return shifted[:, 0] if numbers.flat else shifted


_OF_CLASSIFIERS: dict[str, Any] = {
    method.__name__: method
    for method in (decision_function, predict, predict_proba, predict_log_proba)
}


def output_function(
    method: str, loss: Loss, targets: Targets, shifts: np.ndarray | None = None
) -> Any:
    """The function of the margins that the method of this name applies."""
    if isinstance(targets, Numbers):
        if isinstance(loss, Quantile):
            return partial(predict_quantiles, shifts, targets)
        return partial(predict_numbers, loss, targets)
    return partial(_OF_CLASSIFIERS[method], targets)


def methods_of(is_classifier: bool, loss: Loss) -> list[str]:
    """The prediction methods that such a model has."""
    if not is_classifier:
        return ["predict"]
    return [m for m in _OF_CLASSIFIERS if loss.gives_probabilities or m not in PROBABILITY_METHODS]
