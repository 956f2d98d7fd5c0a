"""Copies of a pipeline's steps, and the two ways from a copy back into the step."""

from collections.abc import Sequence
from copy import copy, deepcopy
from types import MethodType

from sklearn.base import BaseEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from .._hashing import FieldHasher
from .._utils.pipelines import is_placeholder
from .checks import is_fixed, parts

# These two train the very objects that they were given, which the caller may still hold.
CONTAINERS = (Pipeline, FeatureUnion)


def backup(step: BaseEstimator) -> BaseEstimator:
    """Make a copy of a step that the step's training will not change."""
    if type(step) is FieldHasher:  # it replaces its attributes, and never writes into them
        return _with_state(step, vars(step).copy())
    if is_fixed(step):
        return step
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


def roll_back(
    step: BaseEstimator, saved: BaseEstimator, others: Sequence[BaseEstimator] = ()
) -> None:
    """Give a step the state of its `backup`. The `others` are being rolled back too."""
    if is_fixed(step) or saved is step or type(saved) is not type(step):
        return
    if isinstance(step, CONTAINERS):
        own_parts = list(parts(step).values())
        for part, saved_part in zip(own_parts, parts(saved).values(), strict=True):
            roll_back(part, saved_part, [*others, *own_parts])
        return
    # Any step may have written what it learned into its parameters, so those go back as well.
    # skftrl's own never do, and theirs may have been set meanwhile.
    own, step.__dict__ = vars(step), vars(saved).copy()
    is_ours = type(step).__module__.startswith("skftrl.")
    parameters = step.get_params(deep=False) if is_ours else {}
    for name, value in own.items():
        target = value.__self__ if isinstance(value, MethodType) else value
        # The backup's is to a copy.
        is_link = not is_placeholder(target) and any(target is other for other in others)
        if (is_link or name in parameters) and vars(step).get(name) is not value:
            setattr(step, name, value)


def _with_state(step: BaseEstimator, state: dict[str, object]) -> BaseEstimator:
    other = object.__new__(type(step))
    object.__setattr__(other, "__dict__", state)
    return other
