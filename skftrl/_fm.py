"""Factorization machines: the linear estimators, with a pairwise term in the margin."""

from typing import Any

import numpy as np
from sklearn.utils import Tags

from ._base import BaseFTRL, in_units, read_only
from ._classifier import BaseClassifier
from ._docs import documented
from ._input.targets import Numbers, warn_of_column
from ._regressor import BaseRegressor
from .schedules import Schedule


class _WithFactors(BaseFTRL):
    @property
    def factors_(self) -> np.ndarray:
        """The factors of each feature, computed from the state on each access, and read-only."""
        state = self._fitted.state
        assert state.factors is not None
        features, seen = state.factors.weights()
        factors = np.zeros((state.n_features, state.n_factors), state.dtype)
        factors[features] = in_units(seen, np.sqrt(self._fitted.scaling.spread))  # they pair up
        return read_only(factors)


@documented
class FMClassifier(_WithFactors, BaseClassifier):
    """A factorization machine for two classes, learned with FTRL-Proximal.

    The margin is ``b + w . x + sum((v[i] . v[j]) * x[i] * x[j] for i < j)``, so that every pair
    of features has a weight, even a pair that was never seen. See :doc:`/factors`.

    Parameters
    ----------
    $classifier_loss
    $factors
    $update
    $class_weight
    $running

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
        factor_init: Any = "auto",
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
        class_weight: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def _read_y(self, *args: Any) -> Any:
        found = super()._read_y(*args)
        if found[0].n_outputs > 1:
            raise ValueError(
                f"Only binary classification is supported by FMClassifier, and y has "
                f"{found[0].n_outputs} classes or labels. Wrap it in OneVsRestClassifier."
            )
        return found

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


@documented
class FMRegressor(_WithFactors, BaseRegressor):
    """A factorization machine for one target, learned with FTRL-Proximal.

    The margin is ``b + w . x + sum((v[i] . v[j]) * x[i] * x[j] for i < j)``. With a column for
    each user and each item, this is matrix factorization with biases. See :doc:`/factors`.

    Parameters
    ----------
    $regressor_loss
    $factors
    $update
    $running
    $regression

    Attributes
    ----------
    factors_ : ndarray of shape (n_features, n_factors)
        The vectors ``v``, in the units of the margin. They are 0 for a feature that has not been
        seen.
    coef_ : ndarray of shape (n_features,)
        The linear weights.
    intercept_ : ndarray of shape (1,)
        The intercept.
    $attributes

    Examples
    --------
    >>> X = np.random.RandomState(0).randn(2000, 2)
    >>> y = X[:, 0] * X[:, 1]
    >>> FMRegressor(random_state=0).fit(X, y).score(X, y) > 0.99
    True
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
        factor_init: Any = "auto",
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

    def _read_y(self, *args: Any) -> Any:
        targets, y, weights = super()._read_y(*args)
        if targets.n_outputs > 1:
            raise ValueError(
                f"FMRegressor has one output, and y has {targets.n_outputs} columns. Wrap it in "
                "MultiOutputRegressor."
            )
        if not targets.flat:
            warn_of_column()
        return Numbers(1, flat=True), y, weights
