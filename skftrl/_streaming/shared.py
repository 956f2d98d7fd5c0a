"""What lets threads share a pipeline, and a refused refit leave it as it was.

Training, changing parameters and taking a snapshot take turns under one lock. Predicting takes no
lock. A refit trains the caller's own steps, as any Pipeline does, so it first copies them. The
copies answer predictions meanwhile, and are what the steps go back to if the refit fails.
"""

import threading
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import wraps
from typing import Any, TypeVar

from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from .routing import Steps, route_fit
from .steps import backup, take_state

Self = TypeVar("Self", bound="SharedPipeline")

_NOT_SAVED = ("_lock", "_n_refits", "_before_refit")


def _inherited(name: str, run: Callable[..., Any]) -> Any:
    """Pipeline's method of that name, called through `run`. It exists whenever Pipeline's does."""
    original = getattr(Pipeline, name)

    @available_if(lambda self: hasattr(super(SharedPipeline, self), name))
    @wraps(original)
    def method(self: Any, X: Any, *args: Any, **params: Any) -> Any:
        return run(self, original, X, *args, **params)

    return method


class SharedPipeline(Pipeline):
    """The base of `OnlinePipeline`."""

    steps: Steps
    _lock: threading.RLock
    _n_refits = 0
    _before_refit: "SharedPipeline | None" = None

    def __new__(cls: type[Self], *args: Any, **kwargs: Any) -> Self:
        # The lock is made here, and not in `__init__`, so that copies and loaded pickles have one.
        pipeline = super().__new__(cls)
        pipeline._lock = threading.RLock()
        return pipeline

    def fit(self: Self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit each step in turn. If any refuses the data, all stay as they were.

        Parameters
        ----------
        X : object
            The data, of a kind that the first step takes.
        y : array-like, default=None
            The targets.
        **params
            As for ``Pipeline``. ``sample_weight`` and ``offset`` need no prefix to reach the
            final step.

        Returns
        -------
        self : object
            The fitted pipeline.
        """
        return self._refit(Pipeline.fit, X, y, **params)

    @wraps(Pipeline.set_params)
    def set_params(self: Self, **kwargs: Any) -> Self:
        with self._lock:
            return super().set_params(**kwargs)

    def _refit(self, fit: Callable[..., Any], X: Any, /, *args: Any, **params: Any) -> Any:
        with self._lock:
            steps, params = self.steps, route_fit(self.steps, params)
            before = self._with_steps([(name, backup(step)) for name, step in steps])
            self._before_refit = before
            self._n_refits += 1
            try:
                return fit(self, X, *args, **params)
            except BaseException as error:
                # After Ctrl-C a first fit keeps what it has learned, as there is nothing better.
                if isinstance(error, Exception) or before.__sklearn_is_fitted__():
                    self.steps = steps  # with `memory`, fitting puts clones in their place
                    take_state(self, before)
                raise
            finally:
                self._before_refit = None

    def _serve(self, predict: Callable[..., Any], X: Any, /, *args: Any, **params: Any) -> Any:
        """Call `predict(pipeline, X, ...)` with steps that belong together."""
        if type(X) is not list and isinstance(X, Iterator):
            X = list(X)  # it may have to be read again
        while True:
            n_refits, before = self._n_refits, self._before_refit
            if before is not None:
                return predict(before, X, *args, **params)
            # A refit that begins during this call changes the steps under it. Then whatever it
            # returns or raises is void.
            try:
                result = predict(self, X, *args, **params)
            except Exception:
                if n_refits == self._n_refits:
                    raise
            else:
                if n_refits == self._n_refits:
                    return result

    fit_transform = _inherited("fit_transform", _refit)
    fit_predict = _inherited("fit_predict", _refit)
    transform = _inherited("transform", _serve)
    inverse_transform = _inherited("inverse_transform", _serve)
    score_samples = _inherited("score_samples", _serve)

    def _snapshot(self) -> dict[str, Any]:
        """The attributes to save, as they are between two training calls."""
        with self._lock:
            attributes = self._attributes()
            # The steps are pickled after this has returned, when another thread may train them.
            if threading.active_count() > 1:
                attributes["steps"] = [(name, backup(step)) for name, step in self.steps]
            return attributes

    def _attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _NOT_SAVED}

    def _with_steps(self: Self, steps: Steps) -> Self:
        pipeline = self.__new__(type(self))
        pipeline.__dict__.update(self._attributes(), steps=steps)
        return pipeline

    def __copy__(self: Self) -> Self:
        return self._with_steps(self.steps)

    def __deepcopy__(self: Self, memo: dict[int, Any]) -> Self:
        pipeline = memo[id(self)] = self.__new__(type(self))
        with self._lock:
            pipeline.__dict__.update(deepcopy(self._attributes(), memo))
        return pipeline
