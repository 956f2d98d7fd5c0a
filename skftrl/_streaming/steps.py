"""What a pipeline needs to know about a step, and how a step takes back an earlier state."""

from copy import copy, deepcopy
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags

from .._hashing import FieldHasher


def is_placeholder(step: Any) -> bool:
    """Whether the step is None, "passthrough" or "drop"."""
    return step is None or (isinstance(step, str) and step in ("passthrough", "drop"))


def is_stateless(step: Any) -> bool:
    """Whether the step can learn no more from a stream than which columns it has."""
    if is_fixed(step):
        return True
    if inner := parts(step):
        return all(map(is_stateless, inner.values()))
    return hasattr(step, "__sklearn_tags__") and not get_tags(step).requires_fit


def needs_first_fit(step: Any) -> bool:
    """Whether a stateless step has yet to be shown its columns."""
    # Not `check_is_fitted`, which judges a Pipeline by its last step alone.
    if isinstance(step, ColumnTransformer):
        return not hasattr(step, "transformers_")
    return any(map(needs_first_fit, parts(step).values()))


def is_fixed(step: Any) -> bool:
    """Whether no call of the pipeline may change the step."""
    return is_placeholder(step) or isinstance(step, FrozenEstimator)


def check_steps(steps: list[tuple[str, Any]]) -> None:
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


def can_stream(step: Any) -> bool:
    """Whether the step, or else each of its parts, learns batch by batch or need not learn."""
    if hasattr(step, "partial_fit") or is_stateless(step):
        return True
    inner = parts(step).values()
    return bool(inner) and hasattr(step, "transform") and all(map(can_stream, inner))


def parts(step: Any) -> dict[str, Any]:
    """The steps that a Pipeline, FeatureUnion or ColumnTransformer was given, by their names."""
    if isinstance(step, Pipeline):
        return dict(step.steps)
    if isinstance(step, FeatureUnion):
        return dict(step.transformer_list)
    if isinstance(step, ColumnTransformer):
        return {name: part for name, part, _ in step.transformers} | {"remainder": step.remainder}
    return {}


def backup(step: Any) -> Any:
    """A copy of the step that its training will not change."""
    if is_fixed(step):
        return step
    if type(step) is FieldHasher:  # it replaces its attributes, and never writes into them
        saved = object.__new__(FieldHasher)
        saved.__dict__.update(vars(step))
        return saved
    try:
        return deepcopy(step)
    except TypeError:
        # A step may hold a connection or a lock. Fitting as a rule replaces attributes rather
        # than writing into them, so a copy of their references is the next best thing.
        return copy(step)


def take_state(estimator: Any, source: Any) -> None:
    """Move the state of `source`, a copy, into `estimator`, and into the steps that it holds."""
    # These two train the very objects that they were given, which the caller may still hold.
    if isinstance(estimator, Pipeline | FeatureUnion):
        for step, saved in zip(parts(estimator).values(), parts(source).values(), strict=True):
            take_state(step, saved)
    elif not is_placeholder(estimator):
        estimator.__dict__ = vars(source)
