"""Looking up keys in a sorted array."""

import numpy as np


def find(keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the position of each wanted key among the sorted `keys`, and whether it is there."""
    # Without the same dtype, NumPy would copy the keys, of which there may be millions.
    positions = keys.searchsorted(wanted.astype(keys.dtype, copy=False))
    if not len(keys):
        return positions, np.zeros(len(wanted), bool)
    return positions, keys.take(positions, mode="clip") == wanted


def look_up(
    keys: np.ndarray, values: np.ndarray, wanted: np.ndarray, default: float = 0
) -> np.ndarray:
    """Return the value, or the row of values, of each wanted key. An absent key gets `default`."""
    positions, is_found = find(keys, wanted)
    result = np.full((len(wanted), *values.shape[1:]), default, values.dtype)
    result[is_found] = values[positions[is_found]]
    return result
