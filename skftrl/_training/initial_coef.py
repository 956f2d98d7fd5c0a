"""Reading `coef_init` and `intercept_init`, and starting a model from them."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._input.batch import check_finite
from .._input.matrix import LIMITS, refusing_huge_integers, unmasked
from .._input.names import check_related, column_names, row_names
from .._input.reader import Schema
from .._model.state import State
from .._model.storage import Cells


class InitialCoef(NamedTuple):
    """Initial weights in the user's units."""

    coef: Cells | None  # features, and for each a row of weights
    intercept: np.ndarray | None

    def write(self, state: State) -> None:
        """Make a new state give the margins that these weights give."""
        intercept, shift = self.intercept, np.zeros(state.n_outputs)
        if self.coef is not None:
            features, weights = self.coef
            weights = state.tables["weights"].bounded(features, weights)
            centers, inverse_scales = state.standardizer.of(features)
            shift = centers @ weights
            varies = inverse_scales > 0  # a constant column's part goes to the intercept alone
            weights = weights[varies] / inverse_scales[varies, None]
            state.make_room(len(features))
            state.tables["weights"].set_weights(
                features[varies], weights / state.target_scaler.scale
            )
        if "intercept" in state.tables and intercept is not None:
            weights = (intercept - state.target_scaler.center + shift) / state.target_scaler.scale
            state.tables["intercept"].set_weights(np.zeros(1, np.int64), weights[None])


@refusing_huge_integers("coef_init or intercept_init")
def read_initial_coef(
    coef_init: Any, intercept_init: ArrayLike | None, schema: Schema, fit_intercept: bool
) -> InitialCoef:
    shape, limit = (schema.targets.n_outputs, schema.n_features), LIMITS[schema.dtype]
    coef = intercept = None
    if coef_init is not None:
        given = coef_init if sp.issparse(coef_init) else np.asarray(unmasked(coef_init), np.float64)
        by_feature = row_names(coef_init) if given.ndim == 1 else column_names(coef_init)
        check_related("coef_init", by_feature, schema.names_of("X"), "those of X")
        if given.ndim == 2:
            schema.check_outputs("the index of coef_init", row_names(coef_init))
        if (1,) * (2 - given.ndim) + given.shape != shape:
            raise ValueError(f"coef_init has the shape {given.shape}, and needs {shape}.")
        entries = sp.coo_array(given if given.ndim == 2 else given.reshape(shape))
        features, positions = np.unique(entries.col, return_inverse=True)
        weights = np.zeros((len(features), shape[0]))
        np.add.at(weights, (positions, entries.row), entries.data)
        if len(features):
            check_finite("coef_init", weights.T, range(shape[0]), limit)
        coef = (features.astype(np.int64), weights)
    if intercept_init is not None:
        intercept = np.atleast_1d(np.asarray(unmasked(intercept_init), np.float64))
        schema.check_outputs("intercept_init", row_names(intercept_init))
        if intercept.shape != shape[:1]:
            raise ValueError(
                f"intercept_init has the shape {intercept.shape}, and needs {shape[:1]}."
            )
        check_finite("intercept_init", intercept, range(shape[0]), limit)
        if intercept.any() and not fit_intercept:
            raise ValueError(
                "intercept_init needs fit_intercept=True. For a fixed one, use `offset`."
            )
    return InitialCoef(coef, intercept)
