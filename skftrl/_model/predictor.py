"""A model in the user's units: its margins for rows, and its coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from .. import _core
from .._input.matrix import LIMITS, Matrix
from .._input.reader import Schema
from .._utils.threads import thread_map
from .state import BaseState
from .storage import Cells
from .target_scaler import TargetScaler

_BLOCK_MARGINS = 2**18  # in memory at once, for each thread

Finish = Callable[[np.ndarray], np.ndarray]  # from the margins of some rows to what was asked for


@dataclass(eq=False)
class Predictor:
    state: BaseState
    schema: Schema
    target_scaler: TargetScaler

    def predict(
        self, X: Matrix, offsets: np.ndarray | None, finish: Finish, n_jobs: int | None
    ) -> np.ndarray:
        """`finish` of the margins of X, which is checked on the way."""
        state = self.state

        def predict_block(checked: Matrix, rows: slice) -> np.ndarray:
            margins = np.empty((rows.stop - rows.start, state.n_all_outputs))
            standardizer = None
            while standardizer is not state.standardizer:  # a training thread may widen a scale
                standardizer = state.standardizer
                _core.loops.predict(state, checked, rows, margins)
            margins = self.target_scaler.to_user_units(margins)
            return finish(margins if offsets is None else margins + offsets[rows])

        return self.map_blocks(predict_block, X, n_jobs)

    def map_blocks(
        self, function: Callable[[Matrix, slice], np.ndarray], X: Matrix, n_jobs: int | None
    ) -> np.ndarray:
        """Join the results for blocks of rows. Each is used while its check has it in the cache."""
        n_rows, limit = X.n_rows, LIMITS[self.state.dtype]
        if n_rows <= 1:
            return function(X.checked(limit), slice(0, n_rows))
        size = min(self.state.block_size(X), _BLOCK_MARGINS // self.state.n_all_outputs + 1)

        def run(start: int) -> np.ndarray:
            rows = slice(start, min(start + size, n_rows))
            return function(X.checked_in(rows, limit), rows)

        first = run(0)
        if n_rows <= size:
            return first
        results = np.empty((n_rows, *first.shape[1:]), first.dtype)
        results[:size] = first

        def store(start: int) -> None:
            results[start : start + size] = run(start)

        thread_map(store, range(size, n_rows, size), n_jobs)
        return results

    def factors(self) -> Cells:
        """The features seen, rising, and the factors of each."""
        features, factors = self.state.factors.weights()
        # Factors pair up, so each takes the root of the target's unit.
        return features, self._in_user_units(features, factors, np.sqrt(self.target_scaler.spread))

    def centered_form(self) -> tuple[Cells, np.ndarray]:
        """The weights and the intercept for rows from which the centres have been subtracted."""
        features, weights = self.state.weights.weights()
        weights = self._in_user_units(features, weights, self.target_scaler.spread)
        return (features, weights), self._centered_intercept()

    def _centered_intercept(self) -> np.ndarray:
        intercept = np.zeros(self.state.n_outputs)
        if self.state.intercept is not None:
            intercept += self.state.intercept.weights()[1].sum(axis=0)  # of one feature, or of none
        return self.target_scaler.to_user_units(intercept)

    def linear_form(self) -> tuple[Cells, np.ndarray]:
        """The weights and the intercept for rows as they come."""
        (features, weights), intercept = self.centered_form()
        standardizer = self.state.standardizer
        if not len(standardizer.centered):
            return (features, weights), intercept
        if self.state.factors is not None:
            # Multiplied out, the pairs of centred values leave a linear term and a constant.
            with_factors, factors = self.factors()
            shifts = standardizer.of(with_factors)[0][:, None] * factors
            others = shifts.sum(axis=0) - shifts
            intercept = intercept - (shifts * others).sum() / 2
            both = np.union1d(features, with_factors)
            merged = np.zeros((len(both), 1))
            merged[both.searchsorted(features)] = weights
            merged[both.searchsorted(with_factors), 0] -= (factors * others).sum(axis=1)
            features, weights = both, _saturated(merged, weights.dtype)
        return (features, weights), intercept - standardizer.of(features)[0] @ weights

    def intercept(self) -> np.ndarray:
        is_centered = len(self.state.standardizer.centered)
        return self.linear_form()[1] if is_centered else self._centered_intercept()

    def _in_user_units(self, features: np.ndarray, weights: np.ndarray, unit: Any) -> np.ndarray:
        if self.state.standardizer.n_columns:
            unit = unit * self.state.standardizer.of(features)[1][:, None]
        return _saturated(weights * unit, weights.dtype)


def by_output(cells: Cells, n_features: int) -> sp.csr_matrix:
    """A matrix with a row for each output and a column for each feature."""
    features, weights = cells
    is_stored = weights.T != 0
    outputs, places = np.nonzero(is_stored)
    indptr = np.r_[0, is_stored.sum(axis=1).cumsum()]
    return sp.csr_matrix(
        (weights[places, outputs], features[places], indptr), (weights.shape[1], n_features)
    )


def _saturated(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    largest = np.finfo(dtype).max
    return values.clip(-largest, largest).astype(dtype)
