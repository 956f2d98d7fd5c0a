"""Turning margins into what each prediction method returns."""

from typing import Any

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax

from .. import _core
from .._input.targets import Labels, Numbers, Targets
from .._losses import Loss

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


_OF_CLASSIFIERS: dict[str, Any] = {
    method.__name__: method
    for method in (decision_function, predict, predict_proba, predict_log_proba)
}


def from_margins(method: str, loss: Loss, targets: Targets, margins: np.ndarray) -> np.ndarray:
    """Return what the method of this name gives for these margins."""
    if type(targets) is not Numbers:
        return _OF_CLASSIFIERS[method](targets, margins)
    if targets.are_quantiles:
        # Sorting quantiles that cross never makes them worse (Chernozhukov et al., 2010).
        return np.sort(margins, axis=1)
    return loss.predict(margins[:, 0] if targets.flat else margins)


def methods_of(is_classifier: bool, loss: Loss) -> list[str]:
    """List the prediction methods that such a model has."""
    if not is_classifier:
        return ["predict"]
    return [m for m in _OF_CLASSIFIERS if loss.gives_probabilities or m not in PROBABILITY_METHODS]
