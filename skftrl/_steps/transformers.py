"""One batch's way through a pipeline's transformers, each of which learns it and passes it on."""

from copy import copy
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

from .._hashing import FieldHasher
from .._utils.pipelines import is_placeholder
from .._utils.types import MatrixLike, RowsLike
from .checks import is_fixed, is_stateless, needs_first_fit, parts
from .constrained import ConstrainedHashing
from .copies import Backup, take_state
from .routing import Routes


class TransformerUpdate:
    """Trains transformers on one batch, with a `backup` in case a later step refuses it."""

    def __init__(self, y: MatrixLike, routes: Routes) -> None:
        self.y = y
        self.routes = routes
        self.backup = Backup()

    def learn_and_transform(self, path: str, step: BaseEstimator, X: Any) -> Any:
        if type(step) is FieldHasher:
            self.backup.add(step)
            return step._learn(X)
        if type(step) is ConstrainedHashing:
            return self._hash_constrained(step, X)
        if is_placeholder(step):
            return X
        if is_fixed(step):
            pass  # a frozen step forwards `partial_fit` to the estimator that it should protect
        elif hasattr(step, "partial_fit"):
            self.backup.add(step)
            step.partial_fit(X, self.y, **self.routes.get((path, "partial_fit"), {}))
        elif not is_stateless(step):
            return self._through_parts(path, step, X)
        elif needs_first_fit(step):
            self.backup.add(step)
            step.fit(X, self.y)
        return step.transform(X, **self.routes.get((path, "transform"), {}))

    def _hash_constrained(self, hashing: ConstrainedHashing, X: Any) -> Any:
        if is_fixed(hashing.step):
            return hashing.transform(X)
        self.backup.add(hasher := hashing.hasher)
        return hashing.with_columns(hasher._learn_constrained(X, hashing.fields))

    def _through_parts(self, path: str, step: BaseEstimator, X: RowsLike) -> Any:
        if isinstance(step, Pipeline):
            for name, part in step.steps:
                X = self.learn_and_transform(f"{path}__{name}", part, X)
            return X

        def learning(name: str, part: BaseEstimator) -> Any:
            return part if is_placeholder(part) else _LearningPart(self, f"{path}__{name}", part)

        # A stand-in, whose parts learn as they transform, lets scikit-learn pick each part's
        # columns and join the results exactly as it will when predicting.
        if isinstance(step, FeatureUnion):
            stand_in = copy(step)
            stand_in.transformer_list = [
                (name, learning(name, part)) for name, part in step.transformer_list
            ]
        else:
            if not hasattr(step, "transformers_"):
                self._find_columns(step, X)
            stand_in = copy(step)
            stand_in.transformers_ = [
                (name, learning(name, part), columns) for name, part, columns in step.transformers_
            ]
        stand_in.n_jobs = 1  # in another process, only a copy of the part would learn
        return stand_in.transform(X)

    def _find_columns(self, step: ColumnTransformer, X: RowsLike) -> None:
        """Fit a ColumnTransformer, as only that resolves its columns, and then reset its parts."""
        self.backup.add(step)
        step.fit(X, self.y)
        _reset_learners(step)


def _reset_learners(step: BaseEstimator) -> None:
    if is_stateless(step):
        return
    if hasattr(step, "partial_fit"):
        take_state(step, clone(step))
        return
    inner = step.named_transformers_ if isinstance(step, ColumnTransformer) else parts(step)
    for part in inner.values():
        _reset_learners(part)


class _LearningPart:
    """Stands for a part of a ColumnTransformer or FeatureUnion, and learns what it transforms."""

    def __init__(self, update: TransformerUpdate, path: str, part: BaseEstimator) -> None:
        self.update, self.path, self.part = update, path, part

    def transform(self, X: RowsLike) -> Any:
        return self.update.learn_and_transform(self.path, self.part, X)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.part, name)
