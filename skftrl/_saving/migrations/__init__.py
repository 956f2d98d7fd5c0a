"""The steps from each saved format to the next.

A step takes the attributes of any saved object, as plain data, and returns them in the next
format. It must not change its argument. New parameters need no step: they get their defaults.
"""

from ..._utils.types import Saved
from . import hashers, models
from .format_1 import from_format_1
from .format_3 import from_format_3


def _from_format_2(attributes: Saved) -> Saved:
    if "_model" in attributes or "_standings" in attributes:
        return models.from_format_2(attributes)
    if "n_buckets" in attributes:
        return hashers.from_format_2(attributes)
    return attributes


MIGRATIONS = [from_format_1, _from_format_2, from_format_3]
