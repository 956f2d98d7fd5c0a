"""Dicts among an object's parameters, in a form that every way of saving keeps intact.

skops writes a dict's keys as JSON text. It refuses a tuple, reads False back as True, and takes
1 and "1" for one key. A list of pairs comes back as it was.
"""

from collections.abc import Mapping
from typing import Any

_PAIRS = "_pairs"


def pack_dict(value: object) -> Any:
    """A mapping with any key that is not a string, as pairs. Other values stay as they are."""
    if isinstance(value, Mapping) and any(type(key) is not str for key in value):
        return {_PAIRS: [[key, item] for key, item in value.items()]}
    return value


def unpack_dict(value: object) -> Any:
    """The reverse of `pack_dict`. A dict that was saved as it is stays as it is."""
    if isinstance(value, dict) and isinstance(value.get(_PAIRS), list):
        return dict(value[_PAIRS])
    return value
