"""What a model has learned of one field, as numbers to plot."""

from typing import Any

import numpy as np

from .._core import hashing as core
from .explain import Explanation
from .layout import Name
from .tables import Batch
from .weights import coefficients, final_estimator


def curve(hasher: Any, model: Any, batch: Batch, field: Name) -> tuple[np.ndarray, np.ndarray]:
    """The field's distinct numbers or times, rising, and its mean contribution at each."""
    parts = hasher.contributions(model, batch)[field].reshape(batch.n_rows, -1)
    is_time, inferred = hasher.kinds_[field] == "time", field in hasher._encoder.layout.inferred
    values = batch.values(field)
    read = [core.as_seconds(v) if is_time else core.as_number(v, inferred) for v in values]
    numbers = np.array(read, np.float64)
    present = ~np.isnan(numbers)
    distinct, which, counts = np.unique(numbers[present], return_inverse=True, return_counts=True)
    sums = np.zeros((len(distinct), parts.shape[1]))
    np.add.at(sums, which, parts[present])
    return distinct.astype(np.int64).astype("M8[s]") if is_time else distinct, sums / counts[
        :, None
    ]


def weights_by_value(
    hasher: Any, model: Any, batch: Batch, field: Name
) -> tuple[list[str], np.ndarray]:
    """The field's categories, items or words, and a row of linear weights for each."""
    layout = hasher._encoder.layout
    coef = coefficients(final_estimator(model), layout.n_columns)
    position = layout.groups.index((layout.fields.index(field),))
    return Explanation(coef, batch, hasher._encoder).of_range(position)
