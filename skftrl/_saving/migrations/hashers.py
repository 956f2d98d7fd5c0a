"""From format 2 to format 3, for FieldHasher."""

from typing import Any


def from_format_2(attributes: dict[str, Any]) -> dict[str, Any]:
    return attributes
