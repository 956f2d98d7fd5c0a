"""The steps from each saved format to the next.

A step takes the attributes of any saved object, as plain data, and returns them in the next
format. It must not change its argument. New parameters need no step: they get their defaults.
"""

from typing import Any

Plain = dict[str, Any]


def _from_format_1(attributes: Plain) -> Plain:
    return attributes


MIGRATIONS = [_from_format_1]
