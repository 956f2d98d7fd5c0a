"""Classification: labels in, and margins turned into classes and probabilities."""

from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from ._base import BaseFTRL, LinearMixin
from ._docs import documented
from ._input.reader import check_scored
from ._losses import CLASSIFIER_LOSSES
from ._utils.types import ClassWeight, Distribution, MatrixLike, MonotonicCst, Seed
from .schedules import Schedule

Self = TypeVar("Self", bound="BaseClassifier")

_WITH_PROBABILITIES = [name for name, loss in CLASSIFIER_LOSSES.items() if loss.gives_probabilities]


def _has_probabilities(model: "BaseClassifier") -> bool:
    loss = model.loss if model._model is None else model._model.loss.name
    if loss not in _WITH_PROBABILITIES:
        raise AttributeError(
            f"loss={loss!r} gives no probabilities. Use 'log_loss', or CalibratedClassifierCV."
        )
    return True


class BaseClassifier(ClassifierMixin, BaseFTRL):
    _is_classifier = True
    loss: str

    def partial_fit(
        self: Self,
        X: MatrixLike,
        y: MatrixLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Learn from a batch, in one pass.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            CSR matrices and C-ordered arrays of float32 or float64 are read in place.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        classes : array-like, default=None
            Every class of the stream. Needed on the first call, unless that batch has them all or
            ``new_classes="add"``.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's loss. A row of weight 0 is as if absent.
        offset : float or array-like shaped like the margins, default=None
            A known part of the margin, which is added to the model's.

        Returns
        -------
        self : object
            The estimator.
        """
        self._partial_fit(X, y, classes, sample_weight, offset, None)
        return self

    def partial_fit_predict(
        self,
        X: MatrixLike,
        y: MatrixLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        method: str = "predict",
    ) -> np.ndarray:
        """Learn as `partial_fit` does, and return each row's prediction from just before that.

        The model had not seen the row, so any metric of these predictions is an honest one.

        Parameters
        ----------
        X, y, classes, sample_weight, offset
            As for `partial_fit`.
        method : str, default="predict"
            ``"predict"``, ``"predict_proba"``, ``"predict_log_proba"`` or ``"decision_function"``.

        Returns
        -------
        predictions : ndarray
            As from that method, in the order of X.
        """
        return self._partial_fit(X, y, classes, sample_weight, offset, method or "")

    def decision_function(self, X: MatrixLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """Compute the margins.

        Parameters
        ----------
        X, offset
            As for `predict`.

        Returns
        -------
        margins : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, only that of the second.
        """
        return self._predict("decision_function", X, offset)

    def predict(self, X: MatrixLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """Predict classes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        offset : float or array-like shaped like the margins, default=None
            A known part of the margin, which is added to the model's.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_labels)
            Each row's class or, for a multilabel model, a 0 or a 1 for each label.
        """
        return self._predict("predict", X, offset)

    @available_if(_has_probabilities)
    def predict_proba(self, X: MatrixLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """Predict probabilities. Only for ``loss="log_loss"``.

        Parameters
        ----------
        X, offset
            As for `predict`.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`. For a multilabel model, that of each label.
        """
        return self._predict("predict_proba", X, offset)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: MatrixLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """Predict the logarithms of the probabilities, which stay finite where those round to 0.

        Parameters
        ----------
        X, offset
            As for `predict`.

        Returns
        -------
        logarithms : ndarray of shape (n_samples, n_classes)
            As for `predict_proba`.
        """
        return self._predict("predict_log_proba", X, offset)

    def score(
        self,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> float:
        """Compute the accuracy.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for `fit`.

        Returns
        -------
        accuracy : float
            The share of rows that are predicted rightly, in every label.
        """
        check_scored(self._fitted.schema, X, y, sample_weight, offset)
        return accuracy_score(y, self.predict(X, offset=offset), sample_weight=sample_weight)


@documented
class FTRLClassifier(BaseClassifier, LinearMixin):
    """A linear classifier, learned row by row with FTRL-Proximal.

    After each row, the weights minimise ``g . w + l1 * |w|_1 + l2 * |w|**2 / 2``, where ``g`` sums
    the loss's gradients so far, plus a pull towards their earlier values that gives each its own
    step size.

    With three classes or more, ``"log_loss"`` is a softmax and the others are
    one against the rest. A 2-D y of 0 and 1 is multilabel. See :doc:`/update`.

    Parameters
    ----------
    $classifier_loss
    $update
    $class_weight
    $running
    $new_classes

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The weights: computed on each access, and read-only.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts.
    $attributes

    Examples
    --------
    >>> X, y = [[1, 0], [0, 1], [1, 1], [0, 0]], ["spam", "ham", "spam", "ham"]
    >>> model = FTRLClassifier(random_state=0).fit(X, y)
    >>> model.predict([[1, 0], [0, 1]]).tolist()
    ['spam', 'ham']
    >>> model.partial_fit([[0, 1]], ["ham"]).t_
    21
    """

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        learning_rate: float | str = "auto",
        schedule: str | Schedule = "constant",
        learning_rate_power: float = -0.5,
        beta: float = 1.0,
        initial_accumulator: float = 0.0,
        l1: float = 0.0,
        l2: float = 0.0,
        l2_shrinkage: float = 0.0,
        init: str | Distribution = "zeros",
        half_life: float | None = None,
        fit_intercept: bool = True,
        max_iter: int = 5,
        shuffle: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 3,
        tol: float = 1e-4,
        class_weight: ClassWeight = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        standardize: bool | str = "auto",
        inclusion: float = 1.0,
        monotonic_cst: MonotonicCst = None,
        new_classes: str = "error",
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
