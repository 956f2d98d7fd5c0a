"""Copying the dataclasses of stats.py, and converting them to and from plain data for saving."""

from collections import Counter
from dataclasses import is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

Record = TypeVar("Record")

_types_of = cache(get_type_hints)


def copied(value: Record) -> Record:
    """Like `copy.deepcopy`, which is too slow for each row of a stream. Arrays are shared."""
    result: Any = value
    if isinstance(value, (set, list, Counter)):
        result = value.copy()
    elif isinstance(value, dict):
        result = {key: copied(item) for key, item in value.items()}
    elif hasattr(value, "__dataclass_fields__"):
        result = object.__new__(type(value))
        result.__dict__ = copied(vars(value))
    return result


def serialize(value: object) -> Any:
    """Turn sets and lists into arrays, and dicts into pairs, as skops turns keys into text."""
    if is_dataclass(value):
        parts = vars(value).items()
        return {name: serialize(part) for name, part in parts if not _is_empty(part)}
    if isinstance(value, Counter):
        return np.array(list(value.items()), np.int64)
    if isinstance(value, dict):
        return [[key, serialize(item)] for key, item in value.items()]
    if isinstance(value, set | list):
        return np.array(sorted(value) if isinstance(value, set) else value)
    return value


def deserialize(kind: Any, plain: Any) -> Any:
    """Undo `serialize`, for a value of the type `kind`."""
    container = get_origin(kind)
    if container is UnionType:
        [kind] = set(get_args(kind)) - {NoneType}
        return None if plain is None else deserialize(kind, plain)
    if isinstance(kind, type) and is_dataclass(kind):
        types = _types_of(kind)
        return kind(**{name: deserialize(types[name], part) for name, part in plain.items()})
    if container is Counter:
        return Counter(dict(plain.tolist()))
    if container is dict:
        return {key: deserialize(get_args(kind)[1], item) for key, item in plain}
    if container in (set, list):
        return container(np.asarray(plain).tolist())
    return np.array(plain, np.float64) if kind is np.ndarray else kind(plain)


def _is_empty(value: object) -> bool:
    return isinstance(value, set | list | dict) and not value
