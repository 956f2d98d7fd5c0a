"""The steps of a `partial_fit` that an estimator and a search have in common."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._input.reader import CheckedData, Schema
from ._settings import Settings
from ._training import online
from ._utils.estimator import LargeEstimator
from ._utils.locks import locks_of
from ._utils.types import MatrixLike


class OnlineEstimator(LargeEstimator):
    """A subclass says how its batches are read, and how it learns them."""

    def _partial_fit(
        self,
        X: MatrixLike,
        y: MatrixLike,
        classes: ArrayLike | None,
        sample_weight: ArrayLike | None,
        offset: ArrayLike | None,
        method: str | None,
    ) -> Any:
        """Learn a batch. With a `method`, return what that gave for each row beforehand."""
        locks = locks_of(self)
        with locks.training:
            settings, schema, trained = self._before_batch()
            if method is not None:
                online.check_method(method, settings)
            data = settings.reader.read(schema, X, y, classes, sample_weight, offset)
            if data is not None:
                with locks.model:
                    return self._learn_batch(settings, data, method, trained)
            # No row counts, so there is nothing to learn.
            if method is None:
                return None
            if schema is None:
                return online.predict_unlearned(settings, method, X, y, classes, offset)
            return getattr(self, method)(X, offset=offset)

    def _before_batch(self) -> tuple[Settings, Schema | None, object]:
        """Return the settings and the schema that a batch is read by, and what is to learn it.

        The schema is None until a row has been learned.
        """
        raise NotImplementedError

    def _learn_batch(
        self, settings: Settings, data: CheckedData, method: str | None, trained: Any, /
    ) -> np.ndarray | None:
        """Let the `trained` of `_before_batch` learn a batch that has been checked."""
        raise NotImplementedError
