"""Copies of a pipeline's steps, and the two ways from a copy back into the step."""

from copy import copy, deepcopy
from inspect import signature

from sklearn.base import BaseEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from .._hashing import FieldHasher
from .._utils.pipelines import is_placeholder
from .checks import is_fixed, parts

# These two train the very objects that they were given, which the caller may still hold.
CONTAINERS = (Pipeline, FeatureUnion)


def backup(step: BaseEstimator) -> BaseEstimator:
    """Make a copy of a step that the step's training will not change."""
    if is_fixed(step):
        return step
    if type(step) is FieldHasher:  # it replaces its attributes, and never writes into them
        return _with_state(step, vars(step).copy())
    if isinstance(step, CONTAINERS):
        attribute = "steps" if isinstance(step, Pipeline) else "transformer_list"
        copies = [(name, backup(part)) for name, part in getattr(step, attribute)]
        return _with_state(step, vars(copy(step)) | {attribute: copies})
    try:
        return deepcopy(step)
    except TypeError:
        # A step may hold a connection or a lock. Fitting as a rule replaces attributes rather
        # than writing into them, so a copy of their references is the next best thing.
        return copy(step)


def take_state(estimator: BaseEstimator, source: BaseEstimator) -> None:
    """Move the state of `source`, a copy, into `estimator`, and into the steps that it holds."""
    if isinstance(estimator, CONTAINERS):
        for step, saved in zip(parts(estimator).values(), parts(source).values(), strict=True):
            take_state(step, saved)
    elif not is_placeholder(estimator):
        estimator.__dict__ = vars(source)


def roll_back(step: BaseEstimator, saved: BaseEstimator) -> None:
    """Give a step the fitted state of its `backup`.

    It keeps its parameters, which may refer to other steps, or have been set meanwhile.
    """
    if is_fixed(step) or saved is step or type(saved) is not type(step):
        return
    if isinstance(step, CONTAINERS):
        for part, saved_part in zip(parts(step).values(), parts(saved).values(), strict=True):
            roll_back(part, saved_part)
        return
    own, step.__dict__ = vars(step), vars(saved).copy()
    for name in signature(type(step).__init__).parameters.keys() & own.keys() & vars(saved).keys():
        if hasattr(own[name], "fit"):  # an estimator, which the step may have fitted in place
            roll_back(own[name], getattr(saved, name))
        setattr(step, name, own[name])


def _with_state(step: BaseEstimator, state: dict[str, object]) -> BaseEstimator:
    other = object.__new__(type(step))
    object.__setattr__(other, "__dict__", state)
    return other
