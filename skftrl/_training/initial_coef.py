"""`coef_init` and `intercept_init`."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._input.batch import check_finite
from .._model.state import State
from .._model.target_scaler import Scaling


class Start(NamedTuple):
    """Initial weights in the user's units."""

    coef: tuple[np.ndarray, np.ndarray] | None  # features, and for each a row of weights
    intercept: np.ndarray | None

    def write(self, state: State, scaling: Scaling) -> None:
        if self.coef is not None:
            state.weights.start_from(self.coef[0], self.coef[1] / scaling.spread)
        if self.intercept is not None and state.intercept is not None:
            weights = (self.intercept - scaling.center) / scaling.spread
            state.intercept.start_from(np.zeros(1, int), weights[None])


def read_start(
    coef_init: Any, intercept_init: Any, shape: tuple[int, int], fit_intercept: bool, limit: float
) -> Start:
    """Check initial weights for a model of `shape` outputs and features."""
    coef = intercept = None
    if coef_init is not None:
        given = coef_init.toarray() if sp.issparse(coef_init) else coef_init
        weights = np.atleast_2d(np.asarray(given, np.float64))
        if weights.shape != shape:
            raise ValueError(f"coef_init has the shape {np.shape(given)}, and needs {shape}.")
        check_finite("coef_init", weights, range(shape[0]), limit)
        features = np.flatnonzero(weights.any(axis=0))
        coef = (features, weights.T[features])
    if intercept_init is not None:
        intercept = np.atleast_1d(np.asarray(intercept_init, np.float64))
        if intercept.shape != shape[:1]:
            raise ValueError(
                f"intercept_init has the shape {intercept.shape}, and needs {shape[:1]}."
            )
        check_finite("intercept_init", intercept, range(shape[0]), limit)
        if intercept.any() and not fit_intercept:
            raise ValueError(
                "intercept_init needs fit_intercept=True. For a fixed one, use `offset`."
            )
    return Start(coef, intercept)
