"""The terms that a model may have. ``_core/terms/`` computes them; this says how each is kept."""

from typing import NamedTuple

import numpy as np

from .shape import TableShape


class Term(NamedTuple):
    """How one term of the margin is stored, and how it changes with the scale of the target."""

    by_column: bool = False  # its table has a cell for each column of X
    is_vector: bool = False  # the numbers in a cell share one n
    outputs: str | None = None  # whether the model's outputs are its "outputs" or its "features"
    degree: float = 0  # a margin grows by a ratio if its weights grow by this power of the ratio

    def shape(self, n_features: int, n_outputs: int, dtype: np.dtype) -> TableShape:
        return TableShape(n_features, n_outputs, dtype, self.is_vector, by_column=self.by_column)


_TERMS = {
    "weights": Term(by_column=True, outputs="outputs", degree=1),
    "intercept": Term(outputs="outputs", degree=1),
    "factors": Term(by_column=True, is_vector=True, degree=0.5),
    "first_bias": Term(is_vector=True),
    "hidden": Term(is_vector=True),
    "hidden_bias": Term(is_vector=True),
    "output": Term(is_vector=True, outputs="features", degree=1),
}


def term_of(name: str, has_network: bool) -> Term:
    """Look up a term. Below a network, the factors do not scale with the margin."""
    term = _TERMS[name]
    return term._replace(degree=0) if has_network and name == "factors" else term


def term_sizes(
    n_features: int, n_outputs: int, fit_intercept: bool, n_factors: int, n_hidden: int
) -> dict[str, tuple[int, int]]:
    """List the terms of a model, each with the numbers of features and outputs of its table."""
    sizes = {"weights": (n_features, n_outputs)}
    if fit_intercept:
        sizes["intercept"] = (1, n_outputs)
    if n_factors:
        sizes["factors"] = (n_features, n_factors)
    if n_hidden:
        sizes["first_bias"], sizes["hidden_bias"] = (1, n_factors), (1, n_hidden)
        sizes["hidden"] = (n_hidden, 2 * n_factors)
        sizes["output"] = (n_outputs, 2 * n_factors + n_hidden)
    return sizes
