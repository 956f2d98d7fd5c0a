"""What a pipeline needs to know about a step."""

from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags

from .._utils.pipelines import is_placeholder


def is_stateless(step: BaseEstimator) -> bool:
    """Whether the step can learn no more from a stream than which columns it has."""
    if is_fixed(step):
        return True
    if inner := parts(step):
        return all(map(is_stateless, inner.values()))
    return hasattr(step, "__sklearn_tags__") and not get_tags(step).requires_fit


def needs_first_fit(step: BaseEstimator) -> bool:
    """Whether a stateless step has yet to be shown its columns."""
    # Not `check_is_fitted`, which judges a Pipeline by its last step alone.
    if isinstance(step, ColumnTransformer):
        return not hasattr(step, "transformers_")
    return any(map(needs_first_fit, parts(step).values()))


def is_fixed(step: BaseEstimator) -> bool:
    """Whether no call of the pipeline may change the step."""
    return is_placeholder(step) or isinstance(step, FrozenEstimator)


def check_steps(steps: list[tuple[str, BaseEstimator]]) -> None:
    """Refuse a pipeline that cannot learn batch by batch, before any of its steps has changed."""
    if not steps:
        raise ValueError("The pipeline is empty: give it at least one step.")
    for name, step in steps:
        if not hasattr(step, "partial_fit") and not can_stream(step):
            raise TypeError(
                f"The step {name!r} ({type(step).__name__}) cannot learn batch by batch: it has no "
                "`partial_fit`, and it or one of its parts depends on the data. Replace it, or fit "
                "it beforehand and wrap it in sklearn.frozen.FrozenEstimator."
            )


def can_stream(step: BaseEstimator) -> bool:
    """Whether the step, or else each of its parts, learns batch by batch or need not learn."""
    if hasattr(step, "partial_fit") or is_stateless(step):
        return True
    inner = parts(step).values()
    return bool(inner) and hasattr(step, "transform") and all(map(can_stream, inner))


def parts(step: BaseEstimator) -> dict[str, object]:
    """Return the steps that a Pipeline, FeatureUnion or ColumnTransformer was given, by name."""
    if isinstance(step, Pipeline):
        return dict(step.steps)
    if isinstance(step, FeatureUnion):
        return dict(step.transformer_list)
    if isinstance(step, ColumnTransformer):
        return {name: part for name, part, _ in step.transformers} | {"remainder": step.remainder}
    return {}
