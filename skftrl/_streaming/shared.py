"""What lets threads share a pipeline, and a refused refit leave it as it was.

Training calls take turns, and a snapshot is taken between two of them. During a refit, the pipeline
holds copies of its steps, which are served, saved and exported as any steps are. A private pipeline
trains the caller's own objects, as a step may refer to another, and one assignment publishes them.
Predictions are made by views of the steps, so one that has begun ends with the steps it began with.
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
from .copies import CONTAINERS, backup, leave_views, parameters_of, take_state, view_of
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


def _carry_over_parameters(copies: Steps, given: list[dict[str, Any]], steps: Steps) -> None:
    """Those that were set on a step's copy, such as by `pipeline[-1].set_params` during the fit."""
    for (_, copied), before, (_, step) in zip(copies, given, steps, strict=False):
        for name, value in parameters_of(copied).items():
            if name in before and value is not before[name]:
                setattr(step, name, value)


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
            self._views = ([], [])  # which would keep a replaced step in memory
            return super().set_params(**kwargs)

    def _refit(self, fit: Callable[..., Any], /, X: Any, y: Any = None, **params: Any) -> Any:
        """Call one of Pipeline's ways to fit."""
        with locks_of(self).training:
            own, params = self.steps, route_fit(self.steps, params)
            trained = self._with_steps(own and with_stand_in(own))
            copies = [(name, backup(step)) for name, step in own]
            given, is_kept = [parameters_of(step) for _, step in copies], False
            try:
                self._publish(copies)
                with lending_threads(spare_threads(own)):
                    result = fit(trained, X, y, **params)
                is_kept = True
                return result
            except KeyboardInterrupt:
                is_kept = not self.__sklearn_is_fitted__()  # half a model is better than none
                raise
            finally:
                if is_kept:  # with `memory`, there are clones among these
                    own = [(name, stood_for(step)) for name, step in trained.steps]
                    _carry_over_parameters(copies, given, own)
                else:
                    for (_, step), (_, saved) in zip(own, copies, strict=True):
                        take_state(step, saved)
                self._publish(own)

    def _publish(self, steps: Steps) -> None:
        """From now on, nothing that happens to the steps before reaches a prediction."""
        locks = locks_of(self)
        with locks.model, locks.steps:
            for _, step in self.steps:
                leave_views(step)
            self.steps, self._views = steps, ([], [])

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
            views = [view_of(step) for _, step in self.steps]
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
