"""What lets threads share a pipeline, and a refused refit leave it as it was.

Training calls take turns, and a snapshot is taken between two of them. A refit trains copies of the
steps, and then gives their states to the caller's own steps, all at once. Predictions are made by
views of the steps, so one that has begun ends with the states that it began with.
"""

import threading
from collections.abc import Callable
from copy import deepcopy
from functools import wraps
from typing import Any, TypeVar

from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from .._utils.estimator import LargeEstimator
from .._utils.locks import locks_of
from .._utils.threads import lending_threads
from .._utils.types import MatrixLike, RowsLike
from .ahead import spare_threads
from .constrained import stood_for, with_stand_in
from .copies import CONTAINERS, Refit, backup, view_of
from .routing import Steps, route_fit

Self = TypeVar("Self", bound="SharedPipeline")

_NOT_SAVED = ("_locks", "_views")


def _inherited(name: str, run: Callable[..., Any]) -> Any:
    """Pipeline's method of that name, called through `run`. It exists whenever Pipeline's does."""
    original = getattr(Pipeline, name)

    @available_if(lambda self: hasattr(super(SharedPipeline, self), name))
    @wraps(original)
    def method(self: Any, *args: Any, **params: Any) -> Any:
        return run(self, original, *args, **params)

    return method


class SharedPipeline(LargeEstimator, Pipeline):
    """The base of `OnlinePipeline`."""

    steps: Steps
    _views: tuple[list[Any], list[Any]] = ([], [])  # the states of the steps, and views of those

    def fit(self: Self, X: RowsLike, y: MatrixLike | None = None, **params: Any) -> Self:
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
        self._refit(Pipeline.fit, X, y, **params)
        return self

    @wraps(Pipeline.set_params)
    def set_params(self: Self, **kwargs: Any) -> Self:
        locks = locks_of(self)
        with locks.training, locks.parameters:  # or else a refused call would undo the change
            return super().set_params(**kwargs)

    def _refit(self, fit: Callable[..., Any], /, X: Any, y: Any = None, **params: Any) -> Any:
        """Call one of Pipeline's ways to fit, on copies of the steps."""
        with locks_of(self).training:
            refit, params = Refit(), route_fit(self.steps, params)
            copies = [(name, refit.copy_of(step)) for name, step in self.steps]
            trained = self._with_steps(copies and with_stand_in(copies))
            try:
                with lending_threads(spare_threads(copies)):
                    result = fit(trained, X, y, **params)
            except KeyboardInterrupt:
                if not self.__sklearn_is_fitted__():  # half a model is better than none
                    self._publish(refit, trained)
                raise
            self._publish(refit, trained)
            return result

    def _publish(self, refit: Refit, trained: Pipeline) -> None:
        locks = locks_of(self)
        with locks.model, locks.steps:
            for (_, step), (_, fitted) in zip(self.steps, trained.steps, strict=True):
                refit.finish(step, stood_for(fitted))
            self._views = ([], [])

    def _served_steps(self) -> list[Any]:
        """Views of the steps, whose states belong together."""
        (states, views), steps = self._views, self.steps
        if len(states) == len(steps):
            for state, (_, step) in zip(states, steps):  # noqa: B905, as the keyword is slow
                if state is not getattr(step, "__dict__", step):
                    break
            else:
                return views
        with locks_of(self).steps:
            views = [view_of(step) for _, step in steps]
            # The parts of a container can change while its own state stays.
            if not any(isinstance(step, CONTAINERS) for step in views):
                self._views = [getattr(view, "__dict__", view) for view in views], views
        return views

    def _served(self: Self) -> Self:
        """A pipeline of those views."""
        names = [name for name, _ in self.steps]
        return self._with_steps(list(zip(names, self._served_steps(), strict=True)))

    def _serve(self, method: Callable[..., Any], /, *args: Any, **params: Any) -> Any:
        return method(self._served(), *args, **params)

    fit_transform = _inherited("fit_transform", _refit)
    fit_predict = _inherited("fit_predict", _refit)
    transform = _inherited("transform", _serve)
    inverse_transform = _inherited("inverse_transform", _serve)
    score_samples = _inherited("score_samples", _serve)

    def _snapshot(self) -> dict[str, Any]:
        """The attributes to save."""
        stays_still = locks_of(self).snapshot_thread == threading.get_ident()
        with locks_of(self).snapshot():
            attributes = self._attributes()
            # The steps are pickled after this has returned, when another thread may train them.
            if threading.active_count() > 1 and not stays_still:
                attributes["steps"] = [(name, backup(step)) for name, step in self.steps]
            return attributes

    def _attributes(self) -> dict[str, Any]:
        self._disown_requests()
        return {name: value for name, value in vars(self).copy().items() if name not in _NOT_SAVED}

    def _with_steps(self: Self, steps: Steps) -> Self:
        pipeline = self.__new__(type(self))
        pipeline.__dict__.update(self._attributes(), steps=steps)
        return pipeline

    def __copy__(self: Self) -> Self:
        return self._with_steps(self.steps)

    def __deepcopy__(self: Self, memo: dict[int, Any]) -> Self:
        pipeline = memo[id(self)] = self.__new__(type(self))
        with locks_of(self).snapshot():
            pipeline.__dict__.update(deepcopy(self._attributes(), memo))
        return pipeline
