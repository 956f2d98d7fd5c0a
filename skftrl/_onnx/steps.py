"""Finding the hasher and the estimator of a model that is to be exported."""

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._base import BaseFTRL, model_of
from .._hashing.encoder import Encoder
from .._steps.constrained import is_hasher
from .._utils.pipelines import steps_of


def parts_of(model: BaseEstimator) -> tuple[Encoder | None, BaseFTRL]:
    """Return the hasher's encoder, if there is a hasher, and the estimator."""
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
