"""Finding the hasher and the estimator inside pipelines, searches and frozen estimators."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._base import BaseFTRL, model_of
from .._hashing.encoder import Encoder
from .._search import ProgressiveSearch
from .._steps.checks import is_placeholder
from .._steps.constrained import is_hasher, stood_for
from .._steps.shared import SharedPipeline


def steps_of(model: Any, name: str = "model") -> Iterator[tuple[str, Any]]:
    """The estimators that rows pass through, each with what a message calls it."""
    if isinstance(model, FrozenEstimator):
        yield from steps_of(model.estimator, name)
    elif isinstance(model, Pipeline):
        served = model._served() if isinstance(model, SharedPipeline) else model
        for name, step in served.steps:
            yield from steps_of(stood_for(step), f"step {name!r}")
    elif isinstance(model, ProgressiveSearch) or hasattr(model, "best_estimator_"):
        yield from steps_of(model.best_estimator_, name)
    elif not is_placeholder(model):
        yield name, model


def parts_of(model: Any) -> tuple[Encoder | None, BaseFTRL]:
    """The hasher's encoder, if there is a hasher, and the estimator."""
    steps = list(steps_of(model)) or [("model", model)]
    for at, (name, step) in enumerate(steps):
        if isinstance(step, BaseEstimator):
            check_is_fitted(step)
        is_last, is_leading_hasher = at == len(steps) - 1, at == 0 and is_hasher(step)
        if not (isinstance(step, BaseFTRL) if is_last else is_leading_hasher):
            raise ValueError(
                f"Cannot export the {name}, a {type(step).__name__}: a graph holds one of skftrl's "
                "estimators, and at most a FieldHasher before it. Leave it out or, if there is no "
                "hasher, convert the whole with skl2onnx."
            )
    final, encoder = steps[-1][1], steps[0][1]._encoder if steps[1:] else None
    if encoder and encoder.layout.n_columns != (n_features := model_of(final).schema.n_features):
        raise ValueError(
            f"The {steps[0][0]} makes {encoder.layout.n_columns} columns, but the {steps[1][0]} "
            f"was trained on {n_features}. Use the hasher that it was trained with."
        )
    return encoder, final
