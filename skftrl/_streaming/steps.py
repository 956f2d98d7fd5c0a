"""What a pipeline needs to know about a step, and how a step takes back an earlier state."""

from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags

from .._hashing import FieldHasher

# FieldHasher learns only names, and scikit-learn 1.6 does not tag its own hashers as stateless.
_STATELESS = (FrozenEstimator, FieldHasher, FeatureHasher, HashingVectorizer)


def is_placeholder(step: Any) -> bool:
    """Whether the step is None, "passthrough" or "drop"."""
    return step is None or (isinstance(step, str) and step in ("passthrough", "drop"))


def is_stateless(step: Any) -> bool:
    """Whether the step can learn no more from a stream than which columns it has."""
    if is_placeholder(step) or isinstance(step, _STATELESS):
        return True
    if parts := _parts(step):
        return all(map(is_stateless, parts))
    return hasattr(step, "__sklearn_tags__") and not get_tags(step).requires_fit


def needs_first_fit(step: Any) -> bool:
    """Whether a stateless step has yet to be shown its columns."""
    # Not `check_is_fitted`, which judges a Pipeline by its last step alone.
    if isinstance(step, ColumnTransformer):
        return not hasattr(step, "transformers_")
    if isinstance(step, FieldHasher):
        return not step.__sklearn_is_fitted__()
    return any(map(needs_first_fit, _parts(step)))


def take_state(estimator: Any, source: Any) -> None:
    """Move the state of `source`, a copy, into `estimator`, and into the steps that it holds."""
    if isinstance(estimator, Pipeline):
        for step, saved in zip(_parts(estimator), _parts(source), strict=True):
            take_state(step, saved)
    elif not is_placeholder(estimator):
        estimator.__dict__ = vars(source)


def _parts(step: Any) -> list[Any]:
    if isinstance(step, Pipeline):
        return [part for _, part in step.steps]
    if isinstance(step, FeatureUnion):
        return [part for _, part in step.transformer_list]
    if isinstance(step, ColumnTransformer):
        return [*(part for _, part, _ in step.transformers), step.remainder]
    return []
