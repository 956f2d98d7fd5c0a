"""The one pass of a `partial_fit`, and the predictions that it can make on the way."""

from typing import Any

import numpy as np

from .._input.batch import Batch
from .._input.parameters import choice
from .._model.outputs import methods_of, output_function
from .learner import Learner, Report
from .multipliers import Multipliers
from .settings import Settings


def check_method(method: Any, settings: Settings) -> str:
    return choice("method", method, methods_of(settings.reader.is_classifier, settings.loss))


def learn(
    learner: Learner,
    batch: Batch,
    multipliers: Multipliers | None,
    report: Report | None,
    method: str | None = None,
    candidate: int = 0,
) -> np.ndarray | None:
    """Make the pass. With a `method`, return what one candidate's gave for each row before."""
    if method is None:
        if len(batch.rows):  # a call without rows has only brought classes
            learner.learn_pass(batch, multipliers, report=report)
        return None
    n_rows, n_outputs = batch.X.n_rows, learner.state.n_outputs
    margins = np.empty((n_rows, learner.state.n_all_outputs))
    if len(batch.rows) < n_rows:  # a row of weight 0 is predicted before any is learned
        absent = np.setdiff1d(np.arange(n_rows, dtype=np.int64), batch.rows, assume_unique=True)
        margins[absent] = learner.raw_margins(batch, absent)
    if len(batch.rows):
        learner.learn_pass(batch, multipliers, report=report, margins=margins)
    margins = np.ascontiguousarray(margins[:, candidate * n_outputs : (candidate + 1) * n_outputs])
    margins = learner.target_scaler.to_user_units(margins)
    if batch.offsets is not None:
        margins = margins + batch.offsets
    return output_function(method, learner.loss, learner.schema.targets)(margins)


def predict_unlearned(
    settings: Settings, method: str, X: Any, y: Any, classes: Any, offset: Any
) -> np.ndarray:
    """The answers for a first batch in which no row counts, so that there is still no model."""
    data = settings.reader.read(None, X, y, classes, None, offset)
    if data is None:
        has_columns = classes is not None and method.endswith("proba")
        return np.empty((0, len(np.unique(classes))) if has_columns else 0)
    margins = np.zeros((data.batch.X.n_rows, data.schema.targets.n_outputs))
    if data.batch.offsets is not None:
        margins += data.batch.offsets
    return output_function(method, settings.loss, data.schema.targets)(margins)
