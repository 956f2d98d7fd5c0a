"""Each field's and each cross's part of a model's margin."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .layout import Layout, Name
from .weights import factors_of, has_factors, narrowed, weights_of


def contributions(model: Any, coef: Any, matrix: Any, layout: Layout) -> dict[Name, np.ndarray]:
    """For each range of columns, its part of the margin of each row of `matrix`."""
    columns, matrix = narrowed(matrix)
    weights = weights_of(coef, columns)
    factors = factors_of(model, columns).astype(np.float64) if has_factors(model) else None
    row_sums: Any = None if factors is None else matrix @ factors
    by_column = matrix.tocsc()
    bounds = np.searchsorted(columns, layout.starts)
    parts: dict[Name, np.ndarray] = {}
    for position, own in enumerate(map(slice, bounds[:-1], bounds[1:])):
        entries = by_column[:, own]
        part = entries @ weights[own]
        if factors is not None:
            # Each entry takes half of its pair with every other entry, in whichever field.
            with_all = np.einsum("rk,rk->r", entries @ factors[own], row_sums)
            with_itself = entries.power(2) @ np.square(factors[own]).sum(axis=1)
            part[:, 0] += (with_all - with_itself) / 2
        name = layout.name_of(position)
        # A field may be named like a cross, and the parts must still add up.
        parts[name] = parts.get(name, 0) + (part[:, 0] if part.shape[1] == 1 else part)
    return parts


def refuse_other_steps(model: Any) -> None:
    """Refuse a pipeline in which anything but a hasher, frozen or not, precedes the model."""
    while isinstance(model, Pipeline):
        for name, step in model.steps[:-1]:
            if step not in (None, "passthrough") and not hasattr(step, "kinds_"):
                raise ValueError(
                    f"The pipeline's step {name!r} changes the hasher's input or output, so the "
                    "parts would not add up to its margin. Pass the final estimator alone, with "
                    "the rows as the hasher gets them, if no step lies between the two."
                )
        model = model[-1]
