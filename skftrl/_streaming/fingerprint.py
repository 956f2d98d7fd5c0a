"""Summaries of data and of parameters that depend on their values alone.

Pickles would not do: theirs differ from one process to the next with padding, chunking, the
sharing of objects and the state of random generators.
"""

import zlib
from collections.abc import Mapping
from typing import Any

import joblib
import numpy as np
import scipy.sparse as sp

from .._hashing.tables import table_names


def checksum(data: Any, running: int = 0) -> int:
    """Continue a CRC-32 over a table, a matrix, an array, a list, or a tuple of these."""
    if (names := table_names(data)) is not None:
        data = (names, *(data[name] for name in names))
    elif sp.issparse(data):
        matrix = data.tocsr()
        data = (list(matrix.shape), matrix.data, matrix.indices, matrix.indptr)
    if isinstance(data, tuple):
        for part in data:
            running = checksum(part, running)
        return running
    if hasattr(data, "__array__"):
        array = np.asarray(data)
        if not array.dtype.hasobject:
            return zlib.crc32(np.ascontiguousarray(array).view(np.uint8).data, running)
        data = array.tolist()
    return zlib.crc32(ascii(data).encode(), running)


def changed_parameter(old: Any, new: Any) -> str | None:
    """The name of a parameter in which two estimators differ, if there is one."""
    if type(old) is not type(new):
        return "type"
    before, after = _values(old.get_params()), _values(new.get_params())
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    # A step differs whenever one of its parameters does, so the deepest name says most.
    return max(changed, key=lambda name: name.count("__"), default=None)


def is_harmless(name: str) -> bool:
    """Whether a parameter never changes what is learned, so that a run may resume with another."""
    # The last two serve only a Pipeline's `fit`, and their defaults are scikit-learn's to change.
    return name.rpartition("__")[2] in ("n_jobs", "verbose", "memory", "transform_input")


def _values(params: dict[str, Any]) -> dict[str, Any]:
    return {name: _value(value) for name, value in params.items() if not is_harmless(name)}


def _value(value: Any) -> Any:
    """Something that equals its counterpart for a copy of `value`."""
    if isinstance(value, type):
        return value
    if hasattr(value, "get_params"):
        return type(value), _values(value.get_params(deep=False))
    if isinstance(value, Mapping):
        return {key: _value(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_value(part) for part in value]
    if hasattr(value, "ppf") and hasattr(value, "dist"):
        return type(value.dist), _value(value.args), _value(value.kwds)
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return type(value)  # training has drawn from the saved one
    return joblib.hash(value)
