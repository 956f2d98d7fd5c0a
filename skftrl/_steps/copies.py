"""Copies of a pipeline's steps, and the ways from a copy back into the steps.

A step may refer to another, or to an estimator that the caller holds. Each way keeps those links.
"""

from collections.abc import Iterator
from copy import copy, deepcopy
from types import MethodType
from typing import Any, TypeAlias

from sklearn.base import BaseEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from .._hashing import FieldHasher
from .._online_estimator import OnlineEstimator
from .._utils.pipelines import is_placeholder
from .checks import is_fixed, parts
from .routing import Steps

# These two train the very objects that they were given, which the caller may still hold.
CONTAINERS = (Pipeline, FeatureUnion)

Memo: TypeAlias = dict[int, Any]  # as for `deepcopy`: by an object's id, what takes its place


class Backup:
    """The state of some steps and of the estimators that they hold, from before their training."""

    def __init__(self) -> None:
        self._states: dict[int, tuple[BaseEstimator, dict[str, object]]] = {}  # by id
        self._memo: Memo = {}  # in which each estimator stands for itself

    def add(self, step: BaseEstimator, spare: BaseEstimator | None = None) -> None:
        """Save a step's state. A `spare` copy of it saves copying a large model of ours again."""
        if id(step) in self._states:
            return
        self._memo[id(step)] = step
        if type(step) is FieldHasher:  # it replaces its attributes, and never writes into them
            self._states[id(step)] = step, vars(step).copy()
        elif spare is not None and isinstance(step, OnlineEstimator):
            self._states[id(step)] = step, vars(spare).copy()
        elif not is_fixed(step) and not isinstance(step, type) and hasattr(step, "__dict__"):
            state: dict[str, object] = {}
            self._states[id(step)] = step, state  # first, as what it holds may lead back to it
            kept = _kept_parameters(step)
            self._memo |= {id(value): value for value in kept.values()}
            self._add_held([value for name, value in vars(step).items() if name not in kept])
            state |= _copied_state(step, self._memo)

    def _add_held(self, attributes: list[object]) -> None:
        """Add the estimators among a step's attributes, and within their lists and dicts."""
        pending, seen = attributes, set[int]()  # a dict may lead back to itself
        while pending:
            value = pending.pop()
            if isinstance(value, (list, tuple, dict)):
                if id(value) not in seen:
                    seen.add(id(value))
                    pending.extend(value.values() if isinstance(value, dict) else value)
            elif isinstance(value, MethodType):
                self._memo[id(value)] = value  # its object is used, and not trained
            elif _is_estimator(value):
                self.add(value)

    def roll_back(self) -> None:
        for step, state in self._states.values():
            kept = _kept_parameters(step)  # which may have been set meanwhile
            step.__dict__ = state
            for name, value in kept.items():
                if state.get(name) is not value:
                    setattr(step, name, value)


def copy_steps(steps: Steps, pipeline: Pipeline) -> Steps:
    """Make copies of a pipeline's steps that training will not change. They link to each other."""
    memo: Memo = {id(pipeline): pipeline}

    def copy_step(step: BaseEstimator) -> BaseEstimator:
        if is_fixed(step):
            memo[id(step)] = step
        elif type(step) is FieldHasher and id(step) not in memo:
            memo[id(step)] = hasher = object.__new__(FieldHasher)
            hasher.__dict__.update(vars(step))
        for part in parts(step).values():
            copy_step(part)
        return _deep_copy(step, memo)

    return [(name, copy_step(step)) for name, step in steps]


def take_state(estimator: BaseEstimator, source: BaseEstimator) -> None:
    """Move the state of `source`, a copy, into `estimator`, or into the steps that it holds."""
    pairs = list(_paired_steps(estimator, source))
    originals = {id(saved): step for step, saved in pairs}
    for step, saved in pairs:
        if isinstance(step, (FieldHasher, OnlineEstimator)):  # which refer to no other step
            step.__dict__ = vars(saved)
        elif not isinstance(step, CONTAINERS):
            step.__dict__ = _copied_state(saved, originals)


def _paired_steps(
    estimator: BaseEstimator, source: BaseEstimator
) -> Iterator[tuple[BaseEstimator, BaseEstimator]]:
    if not is_placeholder(estimator):
        yield estimator, source
    if isinstance(estimator, CONTAINERS):
        for step, saved in zip(parts(estimator).values(), parts(source).values(), strict=True):
            yield from _paired_steps(step, saved)


def _is_estimator(value: object) -> bool:
    kind = type(value)
    learns = hasattr(kind, "fit") or hasattr(kind, "partial_fit")
    return isinstance(value, BaseEstimator) or (learns and hasattr(kind, "transform"))


def _kept_parameters(step: BaseEstimator) -> dict[str, object]:
    """Return the parameters that training leaves alone, and that a roll-back therefore keeps.

    Other libraries' steps may write what they learn into a parameter, or train one in place.
    """
    is_known = type(step).__module__.startswith(("sklearn.", "skftrl."))
    if is_known and isinstance(step, BaseEstimator) and not isinstance(step, CONTAINERS):
        return step.get_params(deep=False)
    return {}


def _copied_state(step: BaseEstimator, memo: Memo) -> dict[str, object]:
    """Copy the attributes of a step that is in `memo`, in the way that its class is copied."""
    stand_in = memo.pop(id(step))
    state = vars(_deep_copy(step, memo))
    memo[id(step)] = stand_in
    if isinstance(step, (FieldHasher, OnlineEstimator)):
        return state
    # A class may leave a connection out of its copies, or put None in its place.
    return state | {name: value for name, value in vars(step).items() if state.get(name) is None}


def _deep_copy(value: Any, memo: Memo) -> Any:
    """Like `deepcopy`, but what cannot be copied, such as a lock or a connection, is shared."""
    n_known = len(memo)
    try:
        return deepcopy(value, memo)
    except Exception:  # each library has its own way to refuse
        while len(memo) > n_known:  # these are half built
            memo.popitem()
    if type(value) in (list, tuple):
        return type(value)(_deep_copy(item, memo) for item in value)
    if type(value) is dict:
        return {key: _deep_copy(item, memo) for key, item in value.items()}
    if not (_is_estimator(value) and hasattr(value, "__dict__")):
        return value
    copied = memo[id(value)] = copy(value)
    copied.__dict__ = _deep_copy(vars(value), memo)
    return copied
