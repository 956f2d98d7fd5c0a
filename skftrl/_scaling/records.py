"""Saving the arrays of structs in which the compiled code keeps its running statistics."""

from collections.abc import Mapping

import numpy as np

from .._saving import saved_array
from .._utils.types import Saved

# The keys under which some fields of a `Moments` struct are saved.
MOMENT_KEYS = {
    "overall": "all",
    "recent": "later",
    "n_recent": "n_later",
    "outlier_limit": "reach",
    "last_hash": "fingerprint",
}


def records_to_dict(array: np.ndarray, keys: Mapping[str, str]) -> Saved:
    """Split an array of structs into an array for each field, so that their order can change."""
    saved: Saved = {}
    for name in array.dtype.names or ():
        field = array[name]
        saved[keys.get(name, name)] = (
            records_to_dict(field, keys) if field.dtype.names else field.copy()
        )
    return saved


def records_from_dict(
    saved: Saved, keys: Mapping[str, str], dtype: np.dtype, size: int, part: str
) -> np.ndarray:
    """Undo `records_to_dict`. A field that was not saved is 0."""
    array, names = np.zeros(size, dtype), {key: name for name, key in keys.items()}
    for key, value in saved.items():
        name = names.get(key, key)
        if isinstance(value, dict):
            array[name] = records_from_dict(value, keys, dtype[name], size, part)
        else:
            array[name] = saved_array(value, (size,), part)
    return array
