"""What a model would have answered for a batch, had it been asked before the labels came."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from .._hashing import FieldHasher
from .._utils.pipelines import final_step
from .batches import StreamBatch, private_copy


class Served(NamedTuple):
    """A model's predictions and its classes at that time.

    Both are None if it had learned nothing.
    """

    predictions: np.ndarray | None
    classes: np.ndarray | None


def serve(model: BaseEstimator, batch: StreamBatch) -> Served:
    X = batch.X
    if isinstance(model, Pipeline) and not isinstance(model[0], FieldHasher):
        X = (private_copy(batch) or deepcopy(batch)).X  # a step may transform it in place
    offset = {name: value for name, value in batch.extras.items() if name == "offset"}
    try:
        predictions = getattr(model, _method(model))(X, **offset)
    except NotFittedError:
        return Served(None, None)
    return Served(predictions, getattr(model, "classes_", None))


def for_monitor(
    served: Served, model: BaseEstimator, batch: StreamBatch, classes: Any
) -> np.ndarray:
    """Return the predictions with a column for each class that the model has by now."""
    classes = getattr(model, "classes_", classes)
    if served.predictions is None:
        return _untrained(model, batch, classes)
    if served.classes is None or len(classes) == len(served.classes) or served.predictions.ndim < 2:
        return served.predictions
    probabilities = np.zeros((len(served.predictions), len(classes)))  # 0 for a class not known
    probabilities[:, np.searchsorted(classes, served.classes)] = served.predictions
    return probabilities


def _untrained(model: BaseEstimator, batch: StreamBatch, classes: ArrayLike | None) -> np.ndarray:
    """Return what a new model predicts for rows without features, without teaching it anything."""
    final, n_rows = clone(final_step(model)), np.shape(batch.y)[0]
    keywords = batch.extras | {"sample_weight": np.zeros(n_rows), "method": _method(model)}
    if classes is not None:
        keywords["classes"] = classes
    return final.partial_fit_predict(sp.csr_array((n_rows, 1)), batch.y, **keywords)


def _method(model: BaseEstimator) -> str:
    return "predict_proba" if hasattr(model, "predict_proba") else "predict"
