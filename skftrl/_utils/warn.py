"""Warnings that point at the user's line, however deep in the package they arise."""

import sys
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from types import FrameType
from typing import Any, ParamSpec, TypeVar

Params = ParamSpec("Params")
Result = TypeVar("Result")
Place = tuple[str, int, dict[str, Any]]  # a file, a line, and the globals of its module

# The packages whose frames lie between a user's call and our code.
_BETWEEN = ("skftrl", "sklearn", "joblib", "contextlib", "functools", "concurrent", "threading")

_starter: ContextVar[Place | None] = ContextVar("starter", default=None)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """As `warnings.warn`, attributed to the nearest line of the user's."""
    file, line, module = _users_line()
    registry = module.setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, category, file, line, module.get("__name__", file), registry)


def for_this_caller(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """`function`, to be run on another thread, whose stack has no line of the user's."""
    position = _users_line()

    @wraps(function)
    def run(*args: Params.args, **kwargs: Params.kwargs) -> Result:
        _starter.set(position)
        return function(*args, **kwargs)

    return run


def _users_line() -> Place:
    frame: FrameType = sys._getframe()
    while frame.f_globals.get("__name__", "").partition(".")[0] in _BETWEEN:
        if frame.f_back is None:
            return _starter.get() or _place(frame)
        frame = frame.f_back
    return _place(frame)


def _place(frame: FrameType) -> Place:
    return frame.f_code.co_filename, frame.f_lineno, frame.f_globals
