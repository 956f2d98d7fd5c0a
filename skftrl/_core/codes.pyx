"""The constants of codes.pxd, and the dtypes of its structs."""

import numpy as np


def _dtype(fields):
    return np.dtype([
        (name, _dtype(value) if isinstance(value, dict) else np.float64)
        for name, value in fields.items()
    ])


cdef OutputScaler scaler
cdef TrackedColumn column
OUTPUT_SCALER, TRACKED_COLUMN = _dtype(scaler), _dtype(column)
