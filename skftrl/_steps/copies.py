"""Copies of a pipeline's steps, and the two ways from a copy back into the steps.

A step may refer to another, or to an estimator that the caller holds. So the steps are copied
together, and such a link leads to the copy. On the way back, it leads to the original again.
"""

from collections.abc import Iterator
from copy import copy, deepcopy
from typing import Any, TypeAlias

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from .._hashing import FieldHasher
from .._online_estimator import OnlineEstimator
from .._utils.pipelines import is_placeholder
from .checks import is_fixed, parts
from .routing import Steps

# These two train the very objects that they were given, which the caller may still hold.
CONTAINERS = (Pipeline, FeatureUnion)
# These refer to no other step, so their state needs no second copy.
_OUR_OWN = (FieldHasher, OnlineEstimator)

# As for `deepcopy`: by the id of an object, what takes its place. Under the memo's own id,
# `deepcopy` lists the objects that it has copied.
Memo: TypeAlias = dict[int, Any]


class Backup:
    """Copies of some steps, which their training will not change."""

    def __init__(self) -> None:
        self._memo: Memo = {}
        self._trained: list[BaseEstimator] = []  # the steps, and the estimators that they hold

    def add_steps(self, steps: Steps) -> Steps:
        return [(name, self.add(step)) for name, step in steps]

    def add(self, step: BaseEstimator) -> BaseEstimator:
        """Copy a step before it is trained, and return the copy."""
        memo = self._memo
        if type(step) is FieldHasher:  # it replaces its attributes, and never writes into them
            self._trained.append(step)
            return memo.setdefault(id(step), _with_state(step, vars(step).copy()))
        if is_fixed(step):
            memo[id(step)] = step
            return step
        for part in parts(step).values():
            self.add(part)
        for value in getattr(step, "__dict__", {}).values():
            if isinstance(value, FrozenEstimator):
                self.add(value)
        n_before = len(_copied_objects(memo))
        copied = _deep_copy(step, memo)
        if copied is not step:
            self._trained.append(step)
        # A function trains nothing. A model that it uses may be learning in another thread.
        if not isinstance(step, FunctionTransformer):
            self._trained += _estimators_among(_copied_objects(memo)[n_before:])
        return copied

    def roll_back(self) -> None:
        """Give the steps, and the estimators that they hold, the state of their copies."""
        memo = self._memo
        trained = {id(step): step for step in self._trained if id(step) in memo}
        linked = [*trained.values(), *_estimators_among(_copied_objects(memo))]
        originals = {id(memo[id(step)]): step for step in linked if id(step) in memo}
        originals |= {key: value for key, value in memo.items() if key == id(value)}  # the frozen
        for key, step in trained.items():
            # A parameter of skftrl's own classes may have been set meanwhile, and is kept.
            is_ours = isinstance(step, _OUR_OWN) and type(step).__module__.startswith("skftrl.")
            parameters = step.get_params(deep=False) if is_ours else {}
            step.__dict__ = _state_of(memo[key], originals)
            for name, value in parameters.items():
                if vars(step).get(name) is not value:
                    setattr(step, name, value)


def take_state(estimator: BaseEstimator, source: BaseEstimator) -> None:
    """Move the state of `source`, a copy, into `estimator`, or into the steps that it holds."""
    pairs = list(_paired_steps(estimator, source))
    originals = {id(saved): step for step, saved in pairs}
    for step, saved in pairs:
        if not isinstance(step, CONTAINERS):
            step.__dict__ = _state_of(saved, originals)


def _paired_steps(
    estimator: BaseEstimator, source: BaseEstimator
) -> Iterator[tuple[BaseEstimator, BaseEstimator]]:
    if not is_placeholder(estimator):
        yield estimator, source
    if isinstance(estimator, CONTAINERS):
        for step, saved in zip(parts(estimator).values(), parts(source).values(), strict=True):
            yield from _paired_steps(step, saved)


def _state_of(copied: BaseEstimator, originals: Memo) -> dict[str, object]:
    """Return the attributes of a copy, with each link to another copy led to its original."""
    if isinstance(copied, _OUR_OWN):
        return vars(copied).copy()
    return {name: _deep_copy(value, originals) for name, value in vars(copied).items()}


def _deep_copy(value: Any, memo: Memo) -> Any:
    """Like `deepcopy`, but what cannot be copied, such as a lock or a connection, is shared."""
    copied_objects, n_known = _copied_objects(memo), len(memo)
    try:
        return deepcopy(value, memo)
    except Exception:  # each library has its own way to refuse
        while len(memo) > n_known:  # these are half built
            memo.popitem()
    if type(value) in (list, tuple):
        return type(value)(_deep_copy(item, memo) for item in value)
    if type(value) is dict:
        return {key: _deep_copy(item, memo) for key, item in value.items()}
    if not (hasattr(type(value), "fit") and hasattr(value, "__dict__")):
        return value
    copied = memo[id(value)] = copy(value)
    copied_objects.append(value)
    copied.__dict__ = _deep_copy(vars(value), memo)
    return copied


def _copied_objects(memo: Memo) -> list[object]:
    return memo.setdefault(id(memo), [])


def _estimators_among(objects: list[object]) -> list[BaseEstimator]:
    return [value for value in objects if isinstance(value, BaseEstimator)]


def _with_state(step: BaseEstimator, state: dict[str, object]) -> BaseEstimator:
    other = object.__new__(type(step))
    object.__setattr__(other, "__dict__", state)
    return other
