"""A Pipeline that learns batch by batch."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if

from ._hashing import FieldHasher
from ._input.batch import is_empty
from ._saving import FORMAT, loading
from ._steps.checks import check_steps, is_fixed
from ._steps.constrained import with_stand_in
from ._steps.routing import Steps, leaves, route_partial_fit
from ._steps.shared import Method, SharedPipeline
from ._steps.transformers import TransformerUpdate
from ._utils.locks import locks_of
from ._utils.pipelines import is_placeholder
from ._utils.sparse import as_configured
from ._utils.types import MatrixLike, RowsLike, Saved, Sparse


def _final_step_has(method: str) -> Callable[[Pipeline], bool]:
    return lambda pipeline: bool(pipeline.steps) and hasattr(pipeline.steps[-1][1], method)


def _final_step_learns_and_predicts(pipeline: Pipeline) -> bool:
    return _final_step_has("partial_fit_predict")(pipeline) and not is_fixed(pipeline.steps[-1][1])


def _given(
    params: dict[str, object],
    classes: ArrayLike | None,
    sample_weight: ArrayLike | None,
    offset: ArrayLike | None,
) -> dict[str, object]:
    """Add to the keywords of a training call those of the named arguments that are not None."""
    if classes is not None:
        params["classes"] = classes
    if sample_weight is not None:
        params["sample_weight"] = sample_weight
    if offset is not None:
        params["offset"] = offset
    return params


@cache
def _final_step_method(name: str) -> Method:
    """Make the function that transforms X, and calls the final step's method of this name."""

    def call(pipeline: Pipeline, X: RowsLike, params: dict[str, object]) -> Any:
        # Pipeline's routing and its check of being fitted take longer than predicting a row.
        if params and params.keys() != {"offset"}:
            return getattr(Pipeline, name)(pipeline, X, **params)
        steps = pipeline.steps
        return getattr(steps[-1][1], name)(_features(steps, X), **params)

    return call


def _features(steps: Steps, X: RowsLike) -> RowsLike:
    """Pass X through all steps but the last."""
    features = X
    try:
        for _, step in steps[:-1]:
            if not is_placeholder(step):
                features = step.transform(features)
    except ValueError:
        if not is_empty(X):
            raise
        return _no_features(steps[-1][1])
    return features


def _no_features(final: BaseEstimator) -> Sparse:
    """Return what the transformers would make of an empty batch, if they did not refuse it."""
    return as_configured(sp.csr_array((0, getattr(final, "n_features_in_", 1))))


class OnlinePipeline(SharedPipeline):
    """A scikit-learn Pipeline with `partial_fit`, and with little overhead on single rows.

    `partial_fit` treats each step by the first of these rules that applies:

    1. A ``FrozenEstimator`` is left alone.
    2. A step with a ``partial_fit`` is updated.
    3. A stateless step is used as it is.
    4. A ``ColumnTransformer``, ``FeatureUnion`` or ``Pipeline`` takes its columns from the first
       batch, and its parts are treated by these rules.
    5. Any other is refused.

    ``sample_weight=`` and ``offset=`` go to the final step, with or without its name as a prefix.
    A refused call leaves the pipeline as it was, and threads may share it. All else is as in
    :class:`sklearn.pipeline.Pipeline`. See :doc:`/streams`.

    Parameters
    ----------
    steps : list of (str, estimator)
        The transformers in order, then the final estimator.
    transform_input : list of str, optional
        As in ``Pipeline``; only for ``fit``.
    memory : str or joblib.Memory, default=None
        As in ``Pipeline``; only for ``fit``.
    verbose : bool, default=False
        As in ``Pipeline``; only for ``fit``.

    Examples
    --------
    >>> from skftrl import FieldHasher, FTRLClassifier
    >>> model = OnlinePipeline([("hash", FieldHasher()), ("ftrl", FTRLClassifier())])
    >>> for site, clicked in [("a.org", 1), ("b.org", 0)] * 5:
    ...     _ = model.partial_fit([{"site": site}], [clicked], classes=[0, 1])
    >>> model.predict([{"site": "a.org"}, {"site": "b.org"}])
    array([1, 0])
    """

    def partial_fit(
        self,
        X: RowsLike,
        y: MatrixLike | None = None,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        **params: object,
    ) -> "OnlinePipeline":
        """Update each step in turn. If any refuses the batch, those before it stay as they were.

        Parameters
        ----------
        X : object
            A batch, of a kind that the first step takes.
        y : array-like, default=None
            The targets.
        classes : array-like, default=None
            All the labels, for a final step that is a classifier.
        sample_weight : array-like, default=None
            The rows' weights, for the final step.
        offset : array-like, default=None
            What the final step adds to the rows' margins.
        **params
            ``step__name`` goes to that step's ``partial_fit``. With scikit-learn's metadata
            routing enabled, steps get what they have requested instead, ``sample_weight`` too.

        Returns
        -------
        self : OnlinePipeline
            The updated pipeline.
        """
        self._learn(X, y, _given(params, classes, sample_weight, offset), None)
        return self

    @available_if(_final_step_learns_and_predicts)
    def partial_fit_predict(
        self,
        X: RowsLike,
        y: MatrixLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        method: str = "predict",
        **params: object,
    ) -> np.ndarray:
        """Learn as `partial_fit` does, and give each row's prediction from just before that.

        Parameters
        ----------
        X, y, classes, sample_weight, offset
            As for `partial_fit`. The transformers learn the whole batch before it is predicted.
        method : str, default="predict"
            The final step's method whose results are wanted, such as ``"predict_proba"``.
        **params
            As for `partial_fit`.

        Returns
        -------
        predictions : ndarray
            As from `method`, in the order of X.
        """
        return self._learn(X, y, _given(params, classes, sample_weight, offset), {"method": method})

    @available_if(_final_step_has("predict"))
    def predict(self, X: RowsLike, **params: object) -> np.ndarray:
        """Transform a batch and predict with the final step.

        Parameters
        ----------
        X : object
            A batch, of a kind that the first step takes.
        **params
            ``offset`` goes to the final step. Others are treated as by ``Pipeline``.

        Returns
        -------
        y : ndarray
            The predictions.
        """
        return self._serve(_final_step_method("predict"), X, params)

    @available_if(_final_step_has("predict_proba"))
    def predict_proba(self, X: RowsLike, **params: object) -> np.ndarray:
        """Transform a batch and give the final step's probabilities.

        Parameters
        ----------
        X : object
            A batch, of a kind that the first step takes.
        **params
            As for `predict`.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        return self._serve(_final_step_method("predict_proba"), X, params)

    @available_if(_final_step_has("predict_log_proba"))
    def predict_log_proba(self, X: RowsLike, **params: object) -> np.ndarray:
        """Transform a batch and give the logarithms of the final step's probabilities.

        Parameters
        ----------
        X : object
            A batch, of a kind that the first step takes.
        **params
            As for `predict`.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        return self._serve(_final_step_method("predict_log_proba"), X, params)

    @available_if(_final_step_has("decision_function"))
    def decision_function(self, X: RowsLike, **params: object) -> np.ndarray:
        """Transform a batch and give the final step's margins.

        Parameters
        ----------
        X : object
            A batch, of a kind that the first step takes.
        **params
            As for `predict`.

        Returns
        -------
        margins : ndarray
            One for each row, or for each row and output.
        """
        return self._serve(_final_step_method("decision_function"), X, params)

    @available_if(_final_step_has("predict_uncertainty"))
    def predict_uncertainty(self, X: RowsLike) -> np.ndarray:
        """Transform a batch and score how little the final step knows about each margin.

        Parameters
        ----------
        X : object
            A batch, of a kind that the first step takes.

        Returns
        -------
        uncertainty : ndarray
            Shaped like the margins. A score for ranking and exploring, not a confidence interval.
        """
        return self._serve(_final_step_method("predict_uncertainty"), X, {})

    @available_if(_final_step_has("score"))
    def score(
        self,
        X: RowsLike,
        y: MatrixLike | None = None,
        sample_weight: ArrayLike | None = None,
        **params: object,
    ) -> float:
        """Transform a batch and score it with the final step.

        Parameters
        ----------
        X : object
            A batch, of a kind that the first step takes.
        y : array-like, default=None
            The targets.
        sample_weight : array-like, default=None
            The rows' weights.
        **params
            As for `predict`.

        Returns
        -------
        score : float
            The final step's score.
        """

        def score(pipeline: Pipeline, X: RowsLike, params: dict[str, object]) -> float:
            if params.keys() != {"offset"}:
                return Pipeline.score(pipeline, X, y, sample_weight, **params)
            features = _features(pipeline.steps, X)
            return pipeline[-1].score(features, y, sample_weight=sample_weight, **params)

        return self._serve(score, X, params)

    @available_if(_final_step_has("compact"))
    def compact(self, threshold: float = 1e-11) -> "OnlinePipeline":
        """Make a small copy that can only predict.

        Parameters
        ----------
        threshold : float, default=1e-11
            The final step keeps only the weights whose magnitude is above it.

        Returns
        -------
        pipeline : OnlinePipeline
            Copies of the transformers, then the final step's own ``compact`` copy. A hasher's
            copy lacks the statistics of values that it had kept in order to go on learning.
        """
        with locks_of(self).snapshot():
            *transformers, (name, final) = self._refit.served(self).steps
            copies: dict[int, object] = {}  # of every object within the steps, at any depth
            transformers = deepcopy(transformers, copies)
            for copy in copies.values():
                if isinstance(copy, FieldHasher):
                    copy._drop_statistics()
            return self._with_steps([*transformers, (name, final.compact(threshold))])

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe how metadata is routed, in `partial_fit` too.

        Returns
        -------
        routing : sklearn.utils.metadata_routing.MetadataRouter
            That of ``Pipeline``, with the steps that `partial_fit` calls.
        """
        router = super().get_metadata_routing()
        for path, step in leaves(self.steps):
            mapping = MethodMapping().add(caller="partial_fit", callee="partial_fit")
            mapping.add(caller="partial_fit", callee="transform")
            router.add(method_mapping=mapping, **{f"{path}__partial_fit": step})
        return router

    def _learn(
        self,
        X: RowsLike,
        y: MatrixLike | None,
        params: dict[str, object],
        predict: dict[str, str] | None,
    ) -> Any:
        """Train each step on a batch. With `predict`, the final step also predicts it that way."""
        if type(X) is not list and isinstance(X, Iterator):
            X = list(X)  # a step reads it twice: to learn, and to transform
        locks = locks_of(self)
        with locks.training:
            with locks.parameters:  # a snapshot that is waiting holds this, and so gets its turn
                check_steps(self.steps)
            if self._refit.thread is not None:
                self._drop_abandoned_refit()
            with locks.model:
                return self._learn_steps(X, y, params, predict)

    def _learn_steps(
        self, X: RowsLike, y: MatrixLike, params: dict[str, object], predict: dict[str, str] | None
    ) -> Any:
        routes = route_partial_fit(self.steps, params) if params else {}
        *transformers, (final_name, final) = with_stand_in(self.steps)
        if is_empty(X) and (y is None or is_empty(y)):
            if predict is None:
                return None
            transformers, X = [], _no_features(final)
        keywords = routes.get((final_name, "partial_fit"), {})
        update = TransformerUpdate(y, routes)
        try:
            for name, step in transformers:
                X = update.learn_and_transform(name, step, X)
            if predict is not None:
                return final.partial_fit_predict(X, y, **keywords, **predict)
            if isinstance(final, FrozenEstimator):
                return None
            if hasattr(final, "partial_fit"):
                return final.partial_fit(X, y, **keywords)
            if hasattr(final, "transform"):
                update.learn_and_transform(final_name, final, X)
            return None
        except Exception:  # not Ctrl-C, after which the final step keeps what it has learned
            update.backup.roll_back()
            raise

    def __getstate__(self) -> Saved:
        return {**self._snapshot(), "_format": FORMAT}

    def __setstate__(self, state: Saved) -> None:
        with loading(self, state) as saved:
            super().__init__(saved["steps"])  # for the parameters that a later scikit-learn adds
            self.__dict__.update(saved)
