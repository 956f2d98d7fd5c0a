"""Nested records. A record has no columns: each of its leaves is a field, such as ``user.age``."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from ..._core import hash as core
from ..stats import NewValues, RecordStats

_FEWEST_RECORDS = 20  # on a stream, before numbers alone under steady keys are taken for a record
# The share of all keys that a row has on average. Items' weights are numbers under changing keys.
_STEADY_FOR_NUMBERS, _STEADY_FOR_OTHERS = 0.75, 0.1


def as_mapping(value: Any) -> Mapping[object, object] | None:
    """Return a value as a mapping, or None. Arrow and pandas give a map as a list of pairs."""
    if type(value) is dict or isinstance(value, Mapping):
        return value
    is_map = type(value) is list and all(
        type(pair) is tuple and len(pair) == 2 and isinstance(pair[0], str) for pair in value
    )
    return dict(value) if is_map else None


def gather(stats: RecordStats, new: NewValues) -> None:
    keys: set[Hashable] = set()
    for mapping in filter(None, map(as_mapping, new.lists)):
        core.check_list_size(len(mapping))
        present = {key: leaf for key, leaf in mapping.items() if leaf is not None}
        keys.update(present)
        stats.n_records += 1
        stats.n_leaves += len(present)
        stats.n_with_others += not all(map(_is_weight, present.values()))
    stats.keys.update(core.code_of(core.key_of(key)) for key in keys)


def is_record(stats: RecordStats, n_values: int, is_final: bool) -> bool:
    if stats.n_records <= n_values / 2 or not stats.keys:
        return False
    steadiness = stats.n_leaves / stats.n_records / len(stats.keys)
    if stats.n_with_others > stats.n_records / 10:
        return steadiness >= _STEADY_FOR_OTHERS
    return steadiness >= _STEADY_FOR_NUMBERS and (is_final or stats.n_records >= _FEWEST_RECORDS)


def flattened(row: Mapping[Any, Any], records: Iterable[object]) -> dict[Any, Any]:
    """A row in which the leaves of the records stand in their place."""
    flat = dict(row)
    for name in records:
        for key, leaf in (as_mapping(flat.pop(name, None)) or {}).items():
            flat.setdefault(f"{name}.{key}", leaf)
    return flat


def _is_weight(leaf: object) -> bool:
    if core.is_list(leaf) or isinstance(leaf, bool | np.bool_):
        return False
    return not np.isnan(core.as_numbers([core.as_text(leaf)])[0])
