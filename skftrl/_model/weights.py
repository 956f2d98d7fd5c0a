"""A model's weights as plain arrays, and what follows from them: coefficients and contributions."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._utils.sorted_keys import look_up
from .state import State
from .storage import Cells

if TYPE_CHECKING:
    from .._scaling.standardizer import Standardizer


class Network(NamedTuple):
    """See ``_core/terms/network.pxd``."""

    first_bias: np.ndarray
    hidden: np.ndarray
    hidden_bias: np.ndarray
    output: np.ndarray


class ModelWeights(NamedTuple):
    """The weights of the best replica. A margin is ``center + scale * the sum of the terms``."""

    standardizer: "Standardizer"
    value_limit: float  # at which standardised values are clipped
    weights: Cells
    intercept: np.ndarray
    factors: Cells | None
    network: Network | None
    center: np.ndarray
    scale: np.ndarray

    def times(self, share: float) -> "ModelWeights":
        """Return the weights of a model whose margins are this share of ours."""
        return self._replace(center=share * self.center, scale=share * self.scale)

    def shifted(self, shifts: np.ndarray | None) -> "ModelWeights":
        return self if shifts is None else self._replace(center=self.center + shifts)

    def user_factors(self) -> Cells:
        """Return the factors in the user's units.

        They multiply in pairs, so each takes sqrt(scale).
        """
        assert self.factors is not None
        return self._in_user_units(self.factors, np.sqrt(self.scale))

    def linear_form(self) -> tuple[Cells, np.ndarray]:
        """Return the weights and the intercept for raw rows, in the user's units."""
        features, weights = self._in_user_units(self.weights, self.scale)
        intercept = self.center + self.scale * self.intercept
        if self.factors is not None and self.network is None and len(self.standardizer.centered):
            # Multiplied out, the pairs of centred values leave a linear term and a constant.
            with_factors, factors = self.user_factors()
            shifts = self.standardizer.of(with_factors)[0][:, None] * factors
            others = shifts.sum(axis=0) - shifts
            intercept = intercept - (shifts * others).sum() / 2
            both = np.union1d(features, with_factors)
            merged = np.zeros((len(both), 1))
            merged[both.searchsorted(features)] = weights
            merged[both.searchsorted(with_factors), 0] -= (factors * others).sum(axis=1)
            features, weights = both, _saturated(merged, weights.dtype)
        return (features, weights), intercept - self.standardizer.of(features)[0] @ weights

    def _in_user_units(self, cells: Cells, scale: Any) -> Cells:
        features, weights = cells
        if self.standardizer.n_columns:
            scale = scale * self.standardizer.of(features)[1][:, None]
        return features, _saturated(weights * scale, weights.dtype)

    def contributions(self, X: sp.csr_array) -> np.ndarray:
        """Split each row's margin, less that of an empty row, between the row's entries.

        The parts are integrated gradients. Each relu is given the slope of its secant, so they add
        up exactly.
        """
        start, end = (self._standardized(X.indices, x)[:, None] for x in (0, X.data))
        parts = (end - start) * _weights_at(self.weights, X.indices)
        if self.factors is None:
            return parts * self.scale
        # An empty row still has a value in each centred column.
        centered = self.standardizer.columns[self.standardizer.centered]
        empty = self._standardized(centered, 0)[:, None] * _weights_at(self.factors, centered)
        v, by_row = _weights_at(self.factors, X.indices), _summing(X)
        row_of = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        steps, s_before = (end - start) * v, empty.sum(axis=0)
        s = s_before + by_row @ steps
        in_pairs = steps * ((s + s_before)[row_of] - (start + end) * v) / 2
        if self.network is None:
            return (parts + in_pairs.sum(axis=1, keepdims=True)) * self.scale
        first_bias, hidden, hidden_bias, output = self.network
        in_u = np.c_[steps * _secants(s_before + first_bias, s + first_bias)[row_of], in_pairs]
        pairs_before = (s_before**2 - (empty**2).sum(axis=0)) / 2
        h_before = hidden @ np.r_[(s_before + first_bias).clip(0), pairs_before] + hidden_bias
        in_h = in_u @ hidden.T
        in_h *= _secants(h_before, h_before + by_row @ in_h)[row_of]
        return (parts + np.c_[in_u, in_h] @ output.T) * self.scale

    def _standardized(self, columns: np.ndarray, values: Any) -> np.ndarray:
        centers, inverse_scales = self.standardizer.of(columns)
        return ((values - centers) * inverse_scales).clip(-self.value_limit, self.value_limit)


def model_weights(state: State) -> ModelWeights:
    positions, tables = state.output_index[state.best_replica], state.averages or state.tables
    features, weights = tables["weights"].weights()
    network = None
    if state.has_network:
        first_bias, hidden, hidden_bias, output = (_dense(tables[k]) for k in Network._fields)
        network = Network(first_bias[0], hidden, hidden_bias[0], output[positions])
    return ModelWeights(
        state.standardizer,
        state.value_limit if state.has_network and state.target_scaler.clips else np.inf,
        (features, weights[:, positions]),
        intercept_of(state),
        tables["factors"].weights() if "factors" in tables else None,
        network,
        state.target_scaler.center.copy(),
        state.target_scaler.scale.copy(),
    )


def intercept_of(state: State) -> np.ndarray:
    tables = state.averages or state.tables
    if "intercept" not in tables:
        return np.zeros(state.n_outputs)
    return _dense(tables["intercept"])[0, state.output_index[state.best_replica]]


def by_output(cells: Cells, n_features: int) -> sp.csr_array:
    """Make a matrix with a row for each output and a column for each feature."""
    features, weights = cells
    is_stored = weights.T != 0
    outputs, positions = np.nonzero(is_stored)
    indptr = np.r_[0, is_stored.sum(axis=1).cumsum()]
    return sp.csr_array(
        (weights[positions, outputs], features[positions], indptr), (weights.shape[1], n_features)
    )


def _dense(table: Any) -> np.ndarray:
    return _weights_at(table.weights(), np.arange(table.shape.n_features))


def _weights_at(cells: Cells, columns: np.ndarray) -> np.ndarray:
    """Return the weights of these columns in float64, with 0 for a column that has none."""
    return look_up(*cells, columns).astype(np.float64)


def _summing(X: sp.csr_array) -> sp.csr_array:
    """Make the matrix that adds up a number for each entry of X into one for each row."""
    return sp.csr_array((np.ones(X.nnz), np.arange(X.nnz), X.indptr), (X.shape[0], X.nnz))


def _secants(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return the mean slope of a relu between two points."""
    rise, run = after.clip(0) - before.clip(0), after - before
    return np.divide(rise, run, out=(after > 0).astype(np.float64), where=run != 0)


def _saturated(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    largest = np.finfo(dtype).max
    return values.clip(-largest, largest).astype(dtype)
