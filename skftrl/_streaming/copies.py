"""Copies of a pipeline's steps, and views of them.

A step's state is its `__dict__`. To take a new state, a step is given another dict, and the old one
is left as it is. So a view, which shares a step's dict, goes on serving the state that it had.
"""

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
        attribute = "steps" if isinstance(step, Pipeline) else "transformer_list"
        views = [(name, view_of(part)) for name, part in getattr(step, attribute)]
        return _with_state(step, vars(step) | {attribute: views})
    return _with_state(step, vars(step)) if _can_take_state(step) else step


def leave_views(step: Any) -> None:
    """Give the step a dict of its own, so that its views keep the attributes that they have."""
    if isinstance(step, CONTAINERS):
        for part in parts(step).values():
            leave_views(part)
    elif _can_take_state(step):
        object.__setattr__(step, "__dict__", vars(step).copy())


def parameters_of(step: Any) -> dict[str, Any]:
    """Its attributes that are neither private nor fitted. Not every step has `get_params`."""
    attributes = {} if is_fixed(step) else getattr(step, "__dict__", {})
    return {name: value for name, value in attributes.items() if name == name.strip("_")}


def _can_take_state(step: Any) -> bool:
    """Whether it may change, and its dict is all that it owns. Any other is used as it is."""
    kind = type(step)
    if is_fixed(step) or kind.__new__ is not object.__new__ or hasattr(kind, "__del__"):
        return False
    has_slots = any(getattr(base, "__slots__", ()) for base in kind.__mro__)
    return hasattr(step, "__dict__") and not has_slots


def _with_state(step: Any, state: dict[str, Any]) -> Any:
    other = object.__new__(type(step))
    object.__setattr__(other, "__dict__", state)
    return other
