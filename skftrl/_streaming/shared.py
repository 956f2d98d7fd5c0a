"""What lets threads share a pipeline, and a refused refit leave it as it was.

Training calls take turns, a snapshot is taken between two of them, and predicting takes no lock. A
refit trains the caller's own steps, as any Pipeline does, so it first copies them. The copies are
served and saved meanwhile, and are what the steps go back to if the refit fails.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import wraps
from typing import Any, TypeVar, cast

from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from .._utils.estimator import LargeEstimator
from .._utils.locks import locks_of
from .._utils.threads import lending_threads
from .._utils.types import MatrixLike, RowsLike
from .ahead import spare_threads
from .constrained import fit_pipeline
from .routing import Steps, route_fit
from .steps import backup, take_state

Self = TypeVar("Self", bound="SharedPipeline")
# A function of (pipeline, X, keywords). Passing `*args` on instead would slow single rows.
Method = Callable[[Any, Any, dict[str, Any]], Any]

_NOT_SAVED = ("_locks", "_n_refits", "_before_refit", "_refitting_thread")


def _inherited(name: str, run: Callable[..., Any]) -> Any:
    """Pipeline's method of that name, called through `run`. It exists whenever Pipeline's does."""
    original = getattr(Pipeline, name)

    @available_if(lambda self: hasattr(super(SharedPipeline, self), name))
    @wraps(original)
    def method(self: Any, X: Any, *args: Any, **params: Any) -> Any:
        return run(self, lambda on, X, params: original(on, X, *args, **params), X, params)

    return method


class SharedPipeline(LargeEstimator, Pipeline):
    """The base of `OnlinePipeline`."""

    steps: Steps
    _n_refits = 0
    _before_refit: "SharedPipeline | None" = None
    _refitting_thread: int | None = None  # its callbacks see the steps that are being fitted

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
        return self._refit(lambda on, X, params: fit_pipeline(on, X, y, params), X, params)

    @wraps(Pipeline.set_params)
    def set_params(self: Self, **kwargs: Any) -> Self:
        locks = locks_of(self)
        with locks.training, locks.parameters:  # or else a refused call would undo the change
            return super().set_params(**kwargs)

    def _refit(self, fit: Method, X: Any, params: dict[str, Any]) -> Any:
        locks = locks_of(self)
        with locks.training:
            self._undo_refit()
            steps, params = self.steps, route_fit(self.steps, params)
            before = self._with_steps([(name, backup(step)) for name, step in steps])
            with locks.model:
                self._before_refit, self._refitting_thread = before, threading.get_ident()
                self._n_refits += 1
            is_kept = False
            try:
                with lending_threads(spare_threads(steps)):
                    result = fit(self, X, params)
                is_kept = True
                return result
            except KeyboardInterrupt:
                is_kept = not before.__sklearn_is_fitted__()  # half a model is better than none
                raise
            finally:
                with locks.model:
                    if not is_kept:
                        self.steps = steps  # with `memory`, fitting puts clones in their place
                        take_state(self, before)
                    self._before_refit = self._refitting_thread = None

    def _undo_refit(self) -> None:
        """Before training: a process that was forked during a refit will never see that end."""
        if (before := self._served()) is not self:
            take_state(self, before)
            self._before_refit = self._refitting_thread = None

    def _served(self: Self) -> Self:
        before = self._before_refit
        if before is None or self._refitting_thread == threading.get_ident():
            return self
        return cast(Self, before)

    def _serve(self, predict: Method, X: Any, params: dict[str, Any]) -> Any:
        """Call `predict` with steps that belong together."""
        if type(X) is not list and isinstance(X, Iterator):
            X = list(X)  # it may have to be read again
        while True:
            n_refits = self._n_refits
            if self._before_refit is not None and (served := self._served()) is not self:
                return predict(served, X, params)
            # A refit that begins during this call changes the steps under it. Then whatever it
            # returns or raises is void.
            try:
                result = predict(self, X, params)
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

    @contextmanager
    def _held_still(self: Self) -> Iterator[Self]:
        """Gives the pipeline that is being served, which nothing changes meanwhile."""
        with locks_of(self).snapshot():
            yield self._served()

    def _snapshot(self) -> dict[str, Any]:
        """The attributes to save."""
        stays_still = locks_of(self).snapshot_thread == threading.get_ident()
        with self._held_still() as served:
            attributes = served._attributes()
            # The steps are pickled after this has returned, when another thread may train them.
            if threading.active_count() > 1 and not stays_still:
                attributes["steps"] = [(name, backup(step)) for name, step in served.steps]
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
        with self._held_still() as served:
            pipeline.__dict__.update(deepcopy(served._attributes(), memo))
        return pipeline
