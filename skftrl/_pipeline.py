"""A Pipeline that learns batch by batch."""

from collections.abc import Callable, Iterator
from copy import copy, deepcopy
from typing import Any

from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from ._hashing import FieldHasher
from ._saving import FORMAT, loading
from ._streaming.steps import is_placeholder, is_stateless, needs_first_fit, take_state


def _final_step_has(method: str) -> Callable[[Any], bool]:
    return lambda pipeline: bool(pipeline.steps) and hasattr(pipeline.steps[-1][1], method)


def _training_method(name: str, step: Any) -> Callable[..., Any] | None:
    """What a batch is to be passed to, or None if the step has nothing to learn from it."""
    # Frozen steps first: they forward `partial_fit` to the estimator that they should protect.
    if isinstance(step, FrozenEstimator) or is_placeholder(step):
        return None
    if hasattr(step, "partial_fit"):
        return step.partial_fit
    if is_stateless(step):
        return step.fit if needs_first_fit(step) else None
    raise TypeError(
        f"The step {name!r} ({type(step).__name__}) cannot learn batch by batch: it has no "
        "`partial_fit`, and it or one of its parts depends on the data. Replace it, or fit it "
        "beforehand and wrap it in sklearn.frozen.FrozenEstimator."
    )


class OnlinePipeline(Pipeline):
    """A scikit-learn Pipeline with `partial_fit`, and with little overhead on single rows.

    `partial_fit` treats each step by the first of these rules that applies:

    1. A ``FrozenEstimator`` is left alone.
    2. A step with a ``partial_fit`` is updated.
    3. A stateless step is used as it is. So is a ``ColumnTransformer``, ``FeatureUnion`` or
       ``Pipeline`` of stateless parts, frozen ones and `FieldHasher`, after the first batch has
       shown it the columns.
    4. Any other is refused.

    The prediction methods and `score` pass ``offset=`` to the final step. All else is as in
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
        X: Any,
        y: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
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
            The rows' weights, for the final step only.
        offset : array-like, default=None
            What the final step adds to the rows' margins.

        Returns
        -------
        self : OnlinePipeline
            The updated pipeline.
        """
        if not self.steps:
            raise ValueError("The pipeline is empty: give it at least one step.")
        *transformers, (_, learn) = [
            (step, _training_method(name, step)) for name, step in self.steps
        ]
        if not isinstance(X, list) and isinstance(X, Iterator):
            X = list(X)  # a step reads it twice: to learn, and to transform
        given = {"classes": classes, "sample_weight": sample_weight, "offset": offset}
        backups = []
        try:
            for step, update in transformers:
                if update is not None:
                    # A fitted hasher never changes, and a copy costs more than learning a row.
                    if type(step) is not FieldHasher or not step.__sklearn_is_fitted__():
                        backups.append((step, deepcopy(step)))
                    update(X, y)
                if not is_placeholder(step):
                    X = step.transform(X)
            if learn is not None:
                learn(X, y, **{key: value for key, value in given.items() if value is not None})
        except Exception:  # not Ctrl-C, after which the final step keeps what it has learned
            for step, backup in reversed(backups):
                take_state(step, backup)
            raise
        return self

    @available_if(_final_step_has("predict"))
    def predict(self, X: Any, **params: Any) -> Any:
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
        return self._call_final_step("predict", X, params)

    @available_if(_final_step_has("predict_proba"))
    def predict_proba(self, X: Any, **params: Any) -> Any:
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
        return self._call_final_step("predict_proba", X, params)

    @available_if(_final_step_has("predict_log_proba"))
    def predict_log_proba(self, X: Any, **params: Any) -> Any:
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
        return self._call_final_step("predict_log_proba", X, params)

    @available_if(_final_step_has("decision_function"))
    def decision_function(self, X: Any, **params: Any) -> Any:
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
        return self._call_final_step("decision_function", X, params)

    @available_if(_final_step_has("score"))
    def score(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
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
        if params.keys() != {"offset"}:
            return super().score(X, y, sample_weight, **params)
        return self[-1].score(self._features(X), y, sample_weight=sample_weight, **params)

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
            Copies of the transformers, then the final step's own ``compact`` copy.
        """
        *transformers, (name, final) = self.steps
        pipeline = copy(self)
        pipeline.steps = [*deepcopy(transformers), (name, final.compact(threshold))]
        return pipeline

    def _call_final_step(self, method: str, X: Any, params: dict[str, Any]) -> Any:
        # Pipeline's routing and its check of being fitted take longer than predicting a row.
        if params and params.keys() != {"offset"}:
            return getattr(super(), method)(X, **params)
        return getattr(self.steps[-1][1], method)(self._features(X), **params)

    def _features(self, X: Any) -> Any:
        for _, step in self.steps[:-1]:
            if not is_placeholder(step):
                X = step.transform(X)
        return X

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with loading(self, state) as saved:
            super().__init__(saved["steps"])  # for the parameters that a later scikit-learn adds
            self.__dict__.update(saved)
