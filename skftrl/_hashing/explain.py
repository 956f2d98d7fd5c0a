"""A linear model's weights, by the field and value that they belong to."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.pipeline import Pipeline

from .._core.hashing import bin_edges, key_of
from .layout import Layout, Name
from .tables import read_values

_MISSING = "<missing>"
_PER_UNIT = "<per unit>"
_AND = " & "

# For each row the number of its value, and for each such number a label.
_Levels = tuple[np.ndarray, dict[int, str]]


def coefficients(model: Any, n_columns: int) -> Any:
    """The weights of a model, dense or CSR, with one row for each output."""
    while isinstance(model, Pipeline):
        model = model[-1]
    coef = getattr(model, "coef_", None)
    if coef is None:
        raise ValueError(
            f"{type(model).__name__} has no `coef_`: `explain` needs a fitted linear model, or a "
            "Pipeline that ends in one."
        )
    coef = (
        sp.csr_matrix(coef.reshape(-1, coef.shape[-1]))
        if sp.issparse(coef)
        else np.atleast_2d(coef)
    )
    if coef.shape[1] != n_columns:
        raise ValueError(
            f"The model has weights for {coef.shape[1]} columns, but this hasher makes "
            f"{n_columns}. Use the hasher that the model was trained with."
        )
    return coef


def explain(coef: Any, X: Any, matrix: sp.csr_matrix, layout: Layout) -> dict[str, Any]:
    """The weights of the values in X, a table or a list of dicts, which hashes to `matrix`."""
    entries = [(str(name), _PER_UNIT, column) for column, name in enumerate(layout.numeric)]
    entries += _coded_entries(X, matrix, layout)
    weights = coef[:, np.array([column for _, _, column in entries], np.int64)]
    weights = weights.toarray() if sp.issparse(weights) else weights
    return {
        "field": [field for field, _, _ in entries],
        "value": [value for _, value, _ in entries],
        "weight": weights[0] if len(weights) == 1 else weights.T.tolist(),
    }


def _coded_entries(X: Any, matrix: sp.csr_matrix, layout: Layout) -> Iterator[tuple[str, str, int]]:
    """Field, value and column of each distinct bin, category and crossed value."""
    names = layout.coded
    groups = [(i,) for i in range(len(names))] + list(layout.crosses)
    # Every row ends with one entry for each group.
    firsts = matrix.indptr[1:] - len(groups)
    starts = layout.starts[len(layout.numeric) :]
    levels = [
        _bin_levels(matrix.indices[firsts + i] - starts[i]) for i in range(len(layout.binned))
    ]
    levels += [_category_levels(X, name) for name in layout.categories]
    for position, group in enumerate(groups):
        field = _AND.join(str(names[i]) for i in group)
        values, rows = np.unique(
            np.column_stack([levels[i][0] for i in group]), axis=0, return_index=True
        )
        columns = matrix.indices[firsts[rows] + position]
        for value, column in zip(values.tolist(), columns.tolist(), strict=True):
            labels = (levels[i][1][level] for i, level in zip(group, value, strict=True))
            yield field, _AND.join(labels), column


def _bin_levels(bins: np.ndarray) -> _Levels:
    return bins, {code: _bin_label(code) for code in np.unique(bins).tolist()}


def _bin_label(code: int) -> str:
    if code == 0:
        return _MISSING
    near, far = bin_edges(code)
    if far == 0:
        return "0"
    if far > 0:
        return f"{'[' if near else '('}{near:.15g}, {far:.15g})"
    return f"({far:.15g}, {near:.15g}]" if near else f"({far:.15g}, 0)"


def _category_levels(X: Any, name: Name) -> _Levels:
    values = [row.get(name) for row in X] if isinstance(X, list) else read_values(X, name)
    # By key and not by hash, so that values which collide are all listed.
    level_of: dict[bytes, int] = {}
    labels = {}
    levels = np.empty(len(values), np.intp)
    for row, value in enumerate(values):
        key = key_of(value)
        level = levels[row] = level_of.setdefault(key, len(level_of))
        if level not in labels:
            is_instant = key.startswith(b"\xff")
            label = str(value) if is_instant else key.decode(errors="backslashreplace")
            labels[level] = label or _MISSING
    return levels, labels
