"""The candidates of a search: their settings, and the groups that learn side by side."""

from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from ._base import BaseFTRL
from ._classifier import FTRLClassifier
from ._model import table as _table
from ._regressor import FTRLRegressor
from ._training.learner import Learner
from ._training.settings import Settings

# Each lane has its own copy of these. All else belongs to the row, and so is shared.
_MAY_VARY = (*_table.Rule._fields, "schedule", "init")
_LANES = 16  # fewer outputs than fill a vector take as long


class Candidates:
    def __init__(self, estimator: Any, param_grid: Any) -> None:
        if not isinstance(estimator, FTRLClassifier | FTRLRegressor):
            raise ValueError(
                f"ProgressiveSearch takes an FTRLClassifier or an FTRLRegressor, not "
                f"{type(estimator).__name__}. Use GridSearchCV; or, in a pipeline, make the search "
                "the last step."
            )
        self.params = list(ParameterGrid(param_grid))
        if not self.params:
            raise ValueError("`param_grid` holds no candidate.")
        self.estimator, self.param_grid, self.base = (
            clone(estimator),
            param_grid,
            estimator._settings,
        )
        self.models: list[Settings] = [self.build(i)._settings for i in range(len(self.params))]
        defaults = estimator.get_params(deep=False)
        for name in sorted({name for params in self.params for name in params}):
            if name.partition("__")[0] not in _MAY_VARY:
                first, *others = (params.get(name, defaults[name]) for params in self.params)
                if any(other != first for other in others):
                    raise ValueError(
                        f"`{name}` cannot vary within one pass: only {', '.join(_MAY_VARY)} can. "
                        "Set it on the estimator, or vary it with GridSearchCV."
                    )

    def are_of(self, estimator: Any, param_grid: Any) -> bool:
        return getattr(estimator, "_settings", None) is self.base and param_grid is self.param_grid

    def build(self, index: int) -> BaseFTRL:
        """A candidate as an unfitted estimator."""
        return clone(self.estimator).set_params(**clone(self.params[index], safe=False))


class Scores(NamedTuple):
    """Of each candidate in a group."""

    progressive_loss: np.ndarray
    n_nonzero: np.ndarray
    learning_rate: np.ndarray


def losses_of(group: Learner) -> np.ndarray:
    return group.progress.losses(group.scaling.loss_units)


def score(group: Learner) -> Scores:
    counts = np.count_nonzero(group.state.weights.weights()[1], axis=0)
    n_nonzero = counts.reshape(-1, group.state.n_outputs).sum(axis=1)
    return Scores(losses_of(group), n_nonzero, group.tuning.rates)


def most_at_once(n_features: int, n_outputs: int, dtype: Any) -> int:
    """How many candidates may be in memory together: a quarter of it, as scoring copies them."""
    return max(_table.memory_size() // 4 // _table.table_size(n_features, n_outputs, dtype), 1)


def count_for_threads(n_models: int, n_outputs: int, n_jobs: int | None) -> int:
    """How many groups are worth a thread each."""
    return min(effective_n_jobs(n_jobs), -(-n_models * n_outputs // _LANES), n_models)


def split(models: list[Settings], n_groups: int) -> list[tuple[Settings, ...]]:
    parts = np.array_split(np.arange(len(models)), n_groups)
    return [tuple(models[i] for i in part) for part in parts]
