"""Neural factorization machines: factors, with one small hidden layer above them."""

from typing import Any, ClassVar

from numpy.typing import ArrayLike
from sklearn.utils import Tags

from ._base import BaseFTRL
from ._classifier import BaseClassifier
from ._docs import documented
from ._regressor import BaseRegressor
from ._utils.types import ClassWeight, Distribution, MonotonicCst, Seed
from .schedules import Schedule


class _WithNetwork(BaseFTRL):
    _costly_attributes = ()
    _constants: ClassVar[dict[str, Any]] = {
        "learning_rate_power": -0.5,
        "beta": 1.0,
        "initial_accumulator": 0.0,
        "l2_shrinkage": 0.0,
        "factor_l1": 0.0,
        "factor_l2": 0.0,
        "fit_intercept": True,
        "n_iter_no_change": 2,
        "tol": 0.0,
    }

    @property
    def factor_learning_rate_(self) -> float:
        """The factors' learning rate in use."""
        return self._fitted.rate("factors")


@documented
class NeuralFMClassifier(_WithNetwork, BaseClassifier):
    """A classifier for raw tables that finds interactions by itself, and learns online.

    Each feature has a weight and a vector of factors. A small network reads the sums of a row's
    factors and of their pairs, after He and Chua (2017). The margin is a mix of those of a few such
    networks, each with averaged weights, and of a linear model. Every weight follows FTRL-Proximal,
    and `fit` finds its own number of passes. See :doc:`/models`.

    Parameters
    ----------
    $classifier_loss
    $neural
    $class_weight
    $running
    $new_classes

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The margins of an empty row.
    factor_learning_rate_ : float
        The factors' rate in use.
    $attributes

    Examples
    --------
    No linear model can tell the inside of a ring from the outside:

    >>> import numpy as np
    >>> X = np.random.RandomState(0).randn(3000, 2)
    >>> y = (X**2).sum(axis=1) > 1.4
    >>> print(f"{NeuralFMClassifier(random_state=0).fit(X, y).score(X, y):.2f}")
    1.00
    """

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        n_factors: int = 32,
        n_hidden: int = 64,
        n_networks: int = 2,
        learning_rate: float | str = "auto",
        factor_learning_rate: float | str = "auto",
        network_learning_rate: float | str = "auto",
        schedule: str | Schedule = "constant",
        l1: float = 0.0,
        l2: float = 0.0,
        factor_l2_shrinkage: float | str = "auto",
        init: str | Distribution = "zeros",
        factor_init: str | Distribution = "auto",
        half_life: float | None = None,
        max_iter: int = 30,
        shuffle: bool = True,
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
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


@documented
class NeuralFMRegressor(_WithNetwork, BaseRegressor):
    """A regressor for raw tables that finds interactions by itself, and learns online.

    The model is that of :class:`NeuralFMClassifier`. It always learns on a standardised target, and
    a 2-D y is multi-output. See :doc:`/models`.

    Parameters
    ----------
    $regressor_loss
    $neural
    $running
    $loss_parameters

    Attributes
    ----------
    intercept_ : ndarray of shape (n_outputs,)
        The margins of an empty row.
    factor_learning_rate_ : float
        The factors' rate in use.
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.RandomState(0).randn(3000, 2)
    >>> y = np.abs(X[:, 0]) + X[:, 0] * X[:, 1]
    >>> print(f"{NeuralFMRegressor(random_state=0).fit(X, y).score(X, y):.2f}")
    1.00
    """

    _constants: ClassVar[dict[str, Any]] = _WithNetwork._constants | {"normalize_y": True}

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        n_factors: int = 32,
        n_hidden: int = 64,
        n_networks: int = 2,
        learning_rate: float | str = "auto",
        factor_learning_rate: float | str = "auto",
        network_learning_rate: float | str = "auto",
        schedule: str | Schedule = "constant",
        l1: float = 0.0,
        l2: float = 0.0,
        factor_l2_shrinkage: float | str = "auto",
        init: str | Distribution = "zeros",
        factor_init: str | Distribution = "auto",
        half_life: float | None = None,
        max_iter: int = 30,
        shuffle: bool = True,
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        standardize: bool | str = "auto",
        inclusion: float = 1.0,
        monotonic_cst: MonotonicCst = None,
        epsilon: float = 1.35,
        quantile: float | ArrayLike = 0.5,
        power: float = 1.5,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
