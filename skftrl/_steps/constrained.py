"""How a pipeline ties the names in its last step's `monotonic_cst` to the fields of its hasher.

The hasher is told which fields are constrained, and gives those ramps. The estimator gets the
matrix together with the columns of those ramps.
"""

from collections.abc import Mapping
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from .._hashing import FieldHasher
from .._hashing.kinds import Name
from .._input.matrix import FieldMatrix
from .._input.monotone import signs_by_name
from .._utils.pipelines import is_placeholder
from .._utils.types import RawRows, RowsLike, Sparse
from .routing import Steps


class ConstrainedHashing(BaseEstimator):
    """Takes a hasher's place for one training call, and tells it of the constraints."""

    def __init__(self, step: FieldHasher | FrozenEstimator, signs: Mapping[Name, int]) -> None:
        self.step = step
        self.signs = signs

    @property
    def hasher(self) -> FieldHasher:
        return _unfrozen(self.step)

    @property
    def fields(self) -> tuple[Name, ...]:
        """The names of the fields that are constrained."""
        return tuple(name for name, sign in self.signs.items() if sign)

    def fit_transform(self, X: Any, y: object = None) -> FieldMatrix:
        if isinstance(self.step, FrozenEstimator):
            return self.transform(X)
        return self.with_columns(self.step._fit(X, self.fields, writes=True))

    def fit(self, X: RowsLike, y: object = None) -> "ConstrainedHashing":
        self.fit_transform(X)
        return self

    def transform(self, X: RawRows) -> FieldMatrix:
        return self.with_columns(self.step.transform(X))

    def with_columns(self, matrix: Sparse) -> FieldMatrix:
        return FieldMatrix(matrix, self.hasher._rising_columns(self.signs))


def with_stand_in(steps: Steps) -> Steps:
    """Wrap the hasher in a `ConstrainedHashing`, if the last step constrains its fields."""
    given_constraints = getattr(steps[-1][1], "_given_constraints", None)
    if given_constraints is None or (given := given_constraints()) is None:
        return steps
    before = [at for at, (_, step) in enumerate(steps[:-1]) if not is_placeholder(step)]
    if not before:
        return steps
    name, step = steps[position := before[-1]]
    if not is_hasher(_unfrozen(step)):
        return steps
    if (signs := signs_by_name(given)) is None:
        raise ValueError(
            "After a FieldHasher, whose columns are not those of the table, `monotonic_cst` must "
            "name the fields: give a dict such as {'age': -1}."
        )
    if not signs:
        return steps
    return [*steps[:position], (name, ConstrainedHashing(step, signs)), *steps[position + 1 :]]


def is_hasher(step: BaseEstimator) -> bool:
    """Whether it is a FieldHasher, or of a subclass that hashes as that does."""
    return getattr(type(step), "transform", None) is FieldHasher.transform


def _unfrozen(step: BaseEstimator) -> BaseEstimator:
    return step.estimator if isinstance(step, FrozenEstimator) else step


def stood_for(step: BaseEstimator) -> BaseEstimator:
    """Unwrap a `ConstrainedHashing`. Any other step is returned as it is."""
    return step.step if isinstance(step, ConstrainedHashing) else step
