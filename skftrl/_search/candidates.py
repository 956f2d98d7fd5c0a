"""The candidates of a search: their parameters and their settings."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid

from .._base import BaseFTRL, settings_of
from .._classifier import FTRLClassifier
from .._model.table import FTRLParams
from .._regressor import FTRLRegressor

MAX_CANDIDATES = 100_000

# Each replica has its own copy of these. All else belongs to the row, and so is shared.
_MAY_VARY = (*FTRLParams._fields, "schedule", "init")


class Candidates:
    def __init__(self, estimator: BaseEstimator, param_grid: Any) -> None:
        if not isinstance(estimator, FTRLClassifier | FTRLRegressor):
            raise ValueError(
                f"ProgressiveSearch takes an FTRLClassifier or an FTRLRegressor, not "
                f"{type(estimator).__name__}. Use GridSearchCV; or, in a pipeline, make the search "
                "the last step."
            )
        grid = ParameterGrid(param_grid)
        if (count := grid.__len__()) > MAX_CANDIDATES:  # `len` overflows on a large enough grid
            raise ValueError(
                f"`param_grid` holds {count:,} candidates, and at most {MAX_CANDIDATES:,} can be "
                "searched. Give fewer values, or draw a sample from a `skftrl.spaces.Space`."
            )
        self.params = list(grid)
        if not self.params:
            raise ValueError("`param_grid` holds no candidate.")
        self._given = settings_of(estimator), param_grid
        self.estimator = clone(estimator)
        self.first = self.build(0)
        self.settings = [settings_of(self.build(i)) for i in range(len(self.params))]
        # They differ only in `_MAY_VARY`. If any has an automatic rate, that one stands for all.
        self.shared_settings = max(self.settings, key=lambda settings: settings.chooses_rate)
        defaults = estimator.get_params(deep=False)
        for name in sorted({name for params in self.params for name in params}):
            if name.partition("__")[0] not in _MAY_VARY:
                first, *others = (params.get(name, defaults[name]) for params in self.params)
                if not all(_are_equal(other, first) for other in others):
                    raise ValueError(
                        f"`{name}` cannot vary within one pass: only {', '.join(_MAY_VARY)} can. "
                        "Set it on the estimator, or vary it with GridSearchCV."
                    )

    def are_of(self, estimator: BaseEstimator, param_grid: Any) -> bool:
        """Whether these were made from this estimator and this grid, and neither has changed."""
        settings = settings_of(estimator) if isinstance(estimator, BaseFTRL) else None
        return settings is self._given[0] and param_grid is self._given[1]

    def build(self, index: int) -> BaseFTRL:
        """Make a candidate as an unfitted estimator."""
        return clone(self.estimator).set_params(**clone(self.params[index], safe=False))


def _are_equal(one: Any, other: Any) -> bool:
    """Compare two values of a parameter, which may be arrays."""
    return one is other or np.array_equal(one, other)
