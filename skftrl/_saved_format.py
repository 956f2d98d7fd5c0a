"""The check of the format number that a saved object carries."""

from collections.abc import Iterable
from typing import Any


def read_state(state: Any, what: str, newest: int, required: Iterable[str]) -> dict[str, Any]:
    """A saved state without its `_format`, if it is whole and this version can read it."""
    state = dict(state)
    found = state.pop("_format", None)
    if isinstance(found, int) and found > newest:
        raise ValueError(
            f"This {what} was saved in format {found}, and this version of skftrl reads up to "
            f"format {newest}. Upgrade skftrl."
        )
    if found not in range(1, newest + 1) or not state.keys() >= set(required):
        raise ValueError(f"The saved state of this {what} is damaged or incomplete.")
    return state
