"""Checks of single arguments, with messages that say what would be right."""

import math
import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def number(
    name: str,
    value: object,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    kind: type = Real,
) -> float:
    """Return `value` if it is a finite number within the bounds, and raise otherwise."""
    if (
        isinstance(value, kind)
        and not isinstance(value, bool)
        and not (isinstance(value, int) and abs(value) > sys.float_info.max)  # `float` would raise
        and math.isfinite(found := float(value))  # type: ignore[arg-type]
        and (at_least is None or found >= at_least)
        and (above is None or found > above)
        and (at_most is None or found <= at_most)
        and (below is None or found < below)
    ):
        return found
    bounds = {"at least": at_least, "above": above, "at most": at_most, "below": below}
    limits = " and".join(f" {word} {at:g}" for word, at in bounds.items() if at is not None)
    noun = "an integer" if kind is Integral else "a finite number"
    raise ValueError(f"`{name}` must be {noun}{limits and ','}{limits}: got {value!r}.")


def integer(name: str, value: Any, *, at_least: int | None = None) -> int:
    number(name, value, at_least=at_least, kind=Integral)
    return int(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"`{name}` must be True or False: got {value!r}.")
    return bool(value)


def choice(name: str, value: object, options: Collection[str], otherwise: str = "") -> str:
    if not (isinstance(value, str) and value in options):
        listed = ", ".join(map(repr, options)) + (otherwise and f", or {otherwise}")
        raise ValueError(f"`{name}` must be one of {listed}: got {value!r}.")
    return value


def thread_count(value: Any) -> int | None:
    if value is not None and integer("n_jobs", value) == 0:
        raise ValueError("`n_jobs` must be None or an integer other than 0: got 0.")
    return value
