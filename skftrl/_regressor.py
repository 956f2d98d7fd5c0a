"""Regression: numbers in, and margins turned into predictions by the loss's link."""

from typing import Any, TypeVar

import numpy as np
from scipy.special import expit
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from ._base import BaseFTRL
from ._docs import documented
from ._input.batch import live_rows
from ._input.targets import Numbers, as_values
from ._training.settings import REGRESSOR_LOSSES
from .schedules import Schedule

Self = TypeVar("Self", bound="BaseRegressor")

_LARGEST_LOG = 700  # whose exp is still a float64


class BaseRegressor(RegressorMixin, BaseFTRL):
    _losses = REGRESSOR_LOSSES
    loss: str

    def _read_y(
        self,
        y: Any,
        n_rows: int,
        weights: np.ndarray | None,
        targets: Numbers | None,
        classes: Any,
        limit: float,
    ) -> tuple[Numbers, np.ndarray, np.ndarray | None]:
        y = as_values(y, n_rows)
        targets = targets or Numbers.discover(y)
        return targets, targets.encode(y, live_rows(n_rows, weights), self.loss, limit), weights

    @documented
    def partial_fit(
        self: Self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None
    ) -> Self:
        """Learn from a batch, in one pass.

        While ``learning_rate="auto"`` and `normalize_y` have seen too few rows to settle (2,000
        as a rule), the model keeps them, and so does a pickle of it.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        $offset

        $returns_self
        """
        return self._partial_fit(X, y, None, sample_weight, offset)

    @documented
    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Predict the target.

        Parameters
        ----------
        $X
        $offset

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The margin; for ``"poisson"`` its exponential, and for ``"log_loss"`` its logistic.
        """
        y, loss = self._margins(X, offset), self._fitted.fixed["loss"]
        if loss == "poisson":
            y = np.exp(np.minimum(y, _LARGEST_LOG))
        elif loss == "log_loss":
            y = expit(y)
        return y[:, 0] if self._fitted.targets.flat else y

    @documented
    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Compute the coefficient of determination.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        $offset

        Returns
        -------
        r2 : float
            1 for perfect predictions, and 0 for those no better than the mean.
        """
        return r2_score(y, self.predict(X, offset=offset), sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in ("poisson", "log_loss")
        return tags


@documented
class FTRLRegressor(BaseRegressor):
    """A linear regressor, learned row by row with FTRL-Proximal.

    The update is that of :class:`FTRLClassifier`. A 2-D y is multi-output. For counts over an
    exposure, use ``"poisson"`` on ``y / exposure`` with ``sample_weight=exposure``. See
    :doc:`/update`.

    Parameters
    ----------
    $regressor_loss
    $update
    $running
    $regression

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
        init: Any = "zeros",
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
        random_state: Any = None,
        verbose: int = 0,
        normalize_y: bool = True,
        epsilon: float = 1.35,
        quantile: float = 0.5,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
