"""Copies of a pipeline's steps, and how the caller's own step objects take their state.

A step's state is its `__dict__`. To take a new state, a step is given another dict, and the old one
is left as it is. So a view, which shares a step's dict, goes on serving the state that it had.
"""

from collections.abc import Callable
from copy import copy, deepcopy
from typing import Any

from sklearn.pipeline import FeatureUnion, Pipeline

from .._hashing import FieldHasher
from .steps import is_fixed, is_placeholder, parts

# These two train the very objects that they were given, which the caller may still hold.
CONTAINERS = (Pipeline, FeatureUnion)


def backup(step: Any) -> Any:
    """A copy of the step that its training will not change."""
    if is_fixed(step):
        return step
    if type(step) is FieldHasher:  # it replaces its attributes, and never writes into them
        return _with_state(step, vars(step).copy())
    try:
        return deepcopy(step)
    except TypeError:
        # A step may hold a connection or a lock. Fitting as a rule replaces attributes rather
        # than writing into them, so a copy of their references is the next best thing.
        return copy(step)


def take_state(estimator: Any, source: Any) -> None:
    """Move the state of `source`, a copy, into `estimator`, and into the steps that it holds."""
    if isinstance(estimator, CONTAINERS):
        for step, saved in zip(parts(estimator).values(), parts(source).values(), strict=True):
            take_state(step, saved)
    elif not is_placeholder(estimator):
        estimator.__dict__ = vars(source)


def view_of(step: Any) -> Any:
    """An object that follows the step as it learns, until the step takes another state."""
    if isinstance(step, CONTAINERS):
        return _with_parts(step, view_of)
    return _with_state(step, vars(step)) if _can_take_state(step) else step


class Refit:
    """Makes the copies that a `fit` trains, and afterwards moves their state into the steps."""

    def __init__(self) -> None:
        self.given: dict[int, dict[str, Any]] = {}  # by a step's id, its settings when copied

    def copy_of(self, step: Any) -> Any:
        if isinstance(step, CONTAINERS):
            return _with_parts(step, self.copy_of)
        if not _can_take_state(step):
            return step
        self.given[id(step)] = settings = _settings_of(step)
        copied = backup(step)
        vars(copied).update(settings)  # a random generator or a callback stays the caller's own
        return copied

    def finish(self, step: Any, fitted: Any) -> None:
        if isinstance(step, CONTAINERS):
            for part, trained in zip(parts(step).values(), parts(fitted).values(), strict=True):
                self.finish(part, trained)
            # A subclass may have fitted attributes of its own.
            vars(step).update({name: at for name, at in vars(fitted).items() if name[-1] == "_"})
        elif (given := self.given.get(id(step))) is not None:
            for name, value in _settings_of(step).items():
                if value is not given.get(name):  # it was set during the fit
                    setattr(fitted, name, value)
            take_state(step, fitted)


def _can_take_state(step: Any) -> bool:
    """Whether it may change, and its dict is all that it owns. Any other is used as it is."""
    kind = type(step)
    if is_fixed(step) or kind.__new__ is not object.__new__ or hasattr(kind, "__del__"):
        return False
    has_slots = any(getattr(base, "__slots__", ()) for base in kind.__mro__)
    return hasattr(step, "__dict__") and not has_slots


def _settings_of(step: Any) -> dict[str, Any]:
    """Its parameters and scikit-learn's callbacks."""
    params = step.get_params(deep=False) if hasattr(step, "get_params") else {}
    return {name: vars(step)[name] for name in [*params, "_skl_callbacks"] if name in vars(step)}


def _with_state(step: Any, state: dict[str, Any]) -> Any:
    other = object.__new__(type(step))
    object.__setattr__(other, "__dict__", state)
    return other


def _with_parts(container: Pipeline | FeatureUnion, change: Callable[[Any], Any]) -> Any:
    attribute = "steps" if isinstance(container, Pipeline) else "transformer_list"
    changed = [(name, change(part)) for name, part in getattr(container, attribute)]
    return _with_state(container, vars(container) | {attribute: changed})
