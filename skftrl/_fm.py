"""Factorization machines: the linear estimators, with a pairwise term in the margin."""

import numpy as np
from sklearn.utils import Tags

from ._base import MAX_DENSE_WEIGHTS, WithCoef, read_only
from ._classifier import BaseClassifier
from ._docs import documented
from ._model.storage import Cells
from ._model.weights import by_output
from ._regressor import BaseRegressor
from ._utils.sparse import as_configured
from ._utils.types import ClassWeight, Distribution, MonotonicCst, Seed, Sparse
from .schedules import Schedule


class _WithFactors(WithCoef):
    def _sparse_factors(self) -> Cells:
        return self._fitted.weights().user_factors()

    @property
    def factors_(self) -> np.ndarray | Sparse:
        """The factors of each feature, computed from the state on each access, and read-only."""
        n_features, (features, seen) = self._fitted.schema.n_features, self._sparse_factors()
        if n_features * seen.shape[1] > MAX_DENSE_WEIGHTS:
            return as_configured(by_output((features, seen), n_features)).T
        factors = np.zeros((n_features, seen.shape[1]), seen.dtype)
        factors[features] = seen
        return read_only(factors)

    @property
    def factor_learning_rate_(self) -> float:
        """The factors' learning rate in use."""
        return self._fitted.rate("factors")


@documented
class FMClassifier(_WithFactors, BaseClassifier):
    """A factorization machine for two classes, learned with FTRL-Proximal.

    The margin is ``b + w . x + sum((v[i] . v[j]) * x[i] * x[j] for i < j)``, so that every pair
    of features has a weight, even a pair that was never seen. See :doc:`/models`.

    Parameters
    ----------
    $classifier_loss
    $factors
    $update
    $class_weight
    $running
    $new_classes

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, sorted.
    factors_ : ndarray of shape (n_features, n_factors)
        The vectors ``v``. They are 0 for a feature that has not been seen.
    coef_ : ndarray of shape (1, n_features)
        The linear weights.
    intercept_ : ndarray of shape (1,)
        The intercept.
    factor_learning_rate_ : float
        The factors' rate in use.
    $attributes

    Examples
    --------
    No linear model can learn whether two fields differ:

    >>> X = np.tile([[1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0], [0, 1, 0, 1]], (100, 1))
    >>> y = np.tile([0, 1, 1, 0], 100)
    >>> FMClassifier(random_state=0).fit(X, y).score(X, y)
    1.0
    """

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        n_factors: int = 16,
        factor_learning_rate: float | str = "auto",
        factor_l1: float = 0.0,
        factor_l2: float = 0.0,
        factor_l2_shrinkage: float = 0.02,
        factor_init: str | Distribution = "auto",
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
        tags.classifier_tags.multi_class = False
        return tags


@documented
class FMRegressor(_WithFactors, BaseRegressor):
    """A factorization machine for one target, learned with FTRL-Proximal.

    The margin is ``b + w . x + sum((v[i] . v[j]) * x[i] * x[j] for i < j)``. With a column for
    each user and each item, this is matrix factorization with biases. See :doc:`/models`.

    Parameters
    ----------
    $regressor_loss
    $factors
    $update
    $running
    $normalize_y
    $loss_parameters

    Attributes
    ----------
    factors_ : ndarray of shape (n_features, n_factors)
        The vectors ``v``, in the units of the margin. They are 0 for a feature that has not been
        seen.
    coef_ : ndarray of shape (n_features,)
        The linear weights.
    intercept_ : ndarray of shape (1,)
        The intercept.
    factor_learning_rate_ : float
        The factors' rate in use.
    $attributes

    Examples
    --------
    >>> X = np.random.RandomState(0).randn(2000, 2)
    >>> y = X[:, 0] * X[:, 1]
    >>> print(f"{FMRegressor(random_state=0).fit(X, y).score(X, y):.2f}")
    1.00
    """

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        n_factors: int = 16,
        factor_learning_rate: float | str = "auto",
        factor_l1: float = 0.0,
        factor_l2: float = 0.0,
        factor_l2_shrinkage: float = 0.02,
        factor_init: str | Distribution = "auto",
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
        quantile: float = 0.5,
        power: float = 1.5,
    ) -> None:
        self._store(locals())
