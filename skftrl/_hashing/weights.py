"""A model's weights for the columns of a matrix, in no more memory than those take."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from .._utils.pipelines import is_placeholder
from .._utils.sorted_keys import look_up
from .._utils.types import Sparse


def coefficients(model: BaseEstimator, n_columns: int) -> np.ndarray | Sparse:
    """The weights of a model, dense or CSR with sorted indices, with one row for each output."""
    if hasattr(model, "_sparse_coef") and hasattr(model, "n_features_in_"):
        coef = model._sparse_coef()
    elif (coef := getattr(model, "coef_", None)) is None:
        raise ValueError(
            f"{type(model).__name__} has no `coef_`: `model` must be a fitted linear model or "
            "factorization machine, or a Pipeline that ends in one. For a fitted NeuralFM, use "
            "`contributions`."
        )
    elif sp.issparse(coef):
        coef = sp.csr_array(coef.reshape(-1, coef.shape[-1]))
    else:
        coef = np.atleast_2d(coef)
    _check_width(coef.shape[1], n_columns)
    return coef.sorted_indices() if sp.issparse(coef) else coef


def _check_width(n_features: int, n_columns: int) -> None:
    if n_features != n_columns:
        raise ValueError(
            f"The model has weights for {n_features} columns, but this hasher makes "
            f"{n_columns}. Use the hasher that the model was trained with."
        )


def weights_of(coef: Any, columns: np.ndarray) -> np.ndarray:
    """A row for each of the columns, with a weight for each output."""
    if not sp.issparse(coef):
        return coef[:, columns].T
    # SciPy's own indexing by columns allocates an array as long as the matrix is wide.
    spans = map(slice, coef.indptr[:-1], coef.indptr[1:])
    return np.column_stack([look_up(coef.indices[at], coef.data[at], columns) for at in spans])


def has_factors(model: BaseEstimator) -> bool:
    return hasattr(model, "_sparse_factors")


def entry_contributions(model: BaseEstimator, matrix: sp.csr_array) -> np.ndarray:
    """For each entry and output, its part of the margin of its row."""
    if hasattr(model, "_entry_contributions") and hasattr(model, "n_features_in_"):
        _check_width(model.n_features_in_, matrix.shape[1])
        return model._entry_contributions(matrix)
    weights = weights_of(coefficients(model, matrix.shape[1]), matrix.indices)
    return matrix.data.astype(np.float64)[:, None] * weights


def mean_weights(model: BaseEstimator, matrix: sp.csr_array) -> sp.csr_array:
    """What a unit of each column adds to these rows' margins: in a linear model, its weight."""
    columns, which = np.unique(matrix.indices, return_inverse=True)
    values = matrix.data.astype(np.float64)
    sums = [np.bincount(which, values * parts) for parts in entry_contributions(model, matrix).T]
    means = np.array(sums) / np.bincount(which, values**2)
    arrays = means.ravel(), np.tile(columns, len(means)), np.arange(len(means) + 1) * len(columns)
    return sp.csr_array(arrays, (len(means), matrix.shape[1]))


def refuse_other_steps(model: BaseEstimator) -> None:
    """Refuse a pipeline in which anything but a hasher, frozen or not, precedes the model."""
    while isinstance(model, Pipeline):
        for name, step in model.steps[:-1]:
            if not is_placeholder(step) and not hasattr(step, "kinds_"):
                raise ValueError(
                    f"The pipeline's step {name!r} changes the hasher's input or output, so the "
                    "parts would not add up to its margin. Pass the final estimator alone, with "
                    "the rows as the hasher gets them, if no step lies between the two."
                )
        model = model[-1]
