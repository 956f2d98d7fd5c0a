"""Finding the estimators inside pipelines, searches and frozen estimators."""

from collections.abc import Iterator

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def is_placeholder(step: object) -> bool:
    """Whether the step is None, "passthrough" or "drop"."""
    return step is None or (isinstance(step, str) and step in ("passthrough", "drop"))


def final_step(model: BaseEstimator) -> BaseEstimator:
    """Return the step that a pipeline ends in, or the model itself if it is no pipeline."""
    while isinstance(model, Pipeline):
        model = model[-1]
    return model


def final_estimator(model: BaseEstimator) -> BaseEstimator:
    """Like `final_step`, but go on into the best estimator of a fitted search."""
    final = final_step(model)
    return final_estimator(final.best_estimator_) if hasattr(final, "best_estimator_") else final


def steps_of(model: BaseEstimator, name: str = "model") -> Iterator[tuple[str, BaseEstimator]]:
    """Yield the estimators that a row passes through, each with what a message calls it."""
    if isinstance(model, FrozenEstimator):
        yield from steps_of(model.estimator, name)
    elif isinstance(model, Pipeline):
        # While another thread refits an OnlinePipeline, its own steps do not belong together.
        for name, step in getattr(model, "_served_steps", lambda: model.steps)():
            yield from steps_of(step, f"step {name!r}")
    elif hasattr(model, "best_estimator_"):
        yield from steps_of(model.best_estimator_, name)
    elif not is_placeholder(model):
        yield name, model
