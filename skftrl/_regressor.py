"""Regression: numbers in, and margins turned into predictions by the loss's link."""

from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score
from sklearn.utils import Tags

from ._base import BaseFTRL, LinearMixin
from ._docs import documented
from ._input.reader import check_scored
from ._losses import REGRESSOR_LOSSES
from ._utils.types import Distribution, MatrixLike, MonotonicCst, Seed
from .schedules import Schedule

Self = TypeVar("Self", bound="BaseRegressor")


class BaseRegressor(RegressorMixin, BaseFTRL):
    _is_classifier = False
    loss: str

    def partial_fit(
        self: Self,
        X: MatrixLike,
        y: MatrixLike,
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
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's loss. A row of weight 0 is as if absent.
        offset : float or array-like shaped like the margins, default=None
            A known part of the margin, which is added to the model's.

        Returns
        -------
        self : object
            The estimator.
        """
        self._partial_fit(X, y, None, sample_weight, offset, None)
        return self

    def partial_fit_predict(
        self,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        method: str = "predict",
    ) -> np.ndarray:
        """Learn as `partial_fit` does, and return each row's prediction from just before that.

        The model had not seen the row, so any metric of these predictions is an honest one.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for `partial_fit`.
        method : str, default="predict"
            A regressor has no other.

        Returns
        -------
        predictions : ndarray
            As from that method, in the order of X.
        """
        return self._partial_fit(X, y, None, sample_weight, offset, method or "")

    def predict(self, X: MatrixLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """Predict the target.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        offset : float or array-like shaped like the margins, default=None
            A known part of the margin, which is added to the model's.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The margin, through the inverse of the loss's link. If `quantile` is a list, there is a
            column for each level, and no column is below the one before it.
        """
        return self._predict("predict", X, offset)

    def score(
        self,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> float:
        """Compute the coefficient of determination.

        If `quantile` is a list, it is the mean over its levels of the D² of the pinball loss.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for `fit`.

        Returns
        -------
        score : float
            1 for perfect predictions, and 0 for those no better than the best constant.
        """
        model = self._fitted
        check_scored(model.schema, X, y, sample_weight, offset)
        predictions = self.predict(X, offset=offset)
        if not model.loss.quantiles:
            return r2_score(y, predictions, sample_weight=sample_weight)
        scores = [
            d2_pinball_score(y, column, sample_weight=sample_weight, alpha=level)
            for level, column in zip(model.loss.quantiles, predictions.T, strict=True)
        ]
        return float(np.mean(scores))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = any(
            kind.valid_targets and kind.name == self.loss for kind in REGRESSOR_LOSSES.values()
        )
        return tags


@documented
class FTRLRegressor(BaseRegressor, LinearMixin):
    """A linear regressor, learned row by row with FTRL-Proximal.

    The update is that of :class:`FTRLClassifier`. A 2-D y is multi-output. For counts over an
    exposure, use ``"poisson"`` on ``y / exposure`` with ``sample_weight=exposure``. See
    :doc:`/update`.

    Parameters
    ----------
    $regressor_loss
    $update
    $running
    $normalize_y
    $loss_parameters

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_outputs, n_features)
        The weights: computed on each access, and read-only.
    intercept_ : ndarray of shape (n_outputs,)
        The intercepts.
    $attributes

    Examples
    --------
    >>> X = np.random.RandomState(0).randn(1000, 2)
    >>> model = FTRLRegressor(random_state=0).fit(X, 150 + X @ [20, -10])
    >>> model.coef_.round(1), model.intercept_.round(1)
    (array([ 20., -10.]), array([150.]))
    """

    def __init__(
        self,
        loss: str = "squared_error",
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
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        standardize: bool | str = "auto",
        inclusion: float = 1.0,
        monotonic_cst: MonotonicCst = None,
        normalize_y: bool = True,
        epsilon: float = 1.35,
        quantile: float | ArrayLike = 0.5,
        power: float = 1.5,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
