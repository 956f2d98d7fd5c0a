"""What lets threads share a pipeline, and a refused refit leave it as it was.

Training calls take turns, a snapshot is taken between two of them, and predicting takes no lock.

A refit trains the caller's own steps in place, as any Pipeline does. It cannot train copies, as a
step may reach another through a closure, or fit an object that the caller holds. So it is the old
model that is copied: until the refit ends, other threads predict with that copy and save it.
"""

import threading
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from .._utils.estimator import LargeEstimator
from .._utils.locks import locks_of
from .._utils.threads import effective_threads, lending_threads
from .._utils.types import MatrixLike, RowsLike, Saved
from .constrained import stood_for, with_stand_in
from .copies import Backup, copy_steps
from .routing import Steps, route_fit

Self = TypeVar("Self", bound="SharedPipeline")

# A function of (pipeline, X, keywords). Passing `*args` on instead would slow single rows.
Method = Callable[[Any, Any, dict[str, Any]], Any]

_NOT_SAVED = ("_locks", "_refit")


class _Refit(NamedTuple):
    """A new one is published when a refit begins, and another when it ends."""

    thread: int | None = None  # the one that is fitting
    old_model: "SharedPipeline | None" = None
    undo: Callable[[], None] | None = None  # gives the pipeline the old model's state

    def served(self, pipeline: Self) -> Self:
        """Return the pipeline that this thread is to use: the old one while another fits."""
        if self.thread is None or self.thread == threading.get_ident():
            return pipeline
        return cast(Self, self.old_model)


def _inherited(name: str, run: Callable[..., Any]) -> Any:
    """Wrap Pipeline's method of this name in `run`. It is available whenever Pipeline's is."""
    original = getattr(Pipeline, name)

    @available_if(lambda self: hasattr(super(SharedPipeline, self), name))
    @wraps(original)
    def method(self: Any, X: RowsLike, *args: object, **params: object) -> Any:
        return run(self, lambda on, X, params: original(on, X, *args, **params), X, params)

    return method


class SharedPipeline(LargeEstimator, Pipeline):
    """The base of `OnlinePipeline`."""

    steps: Steps
    _refit = _Refit()

    def fit(self: Self, X: RowsLike, y: MatrixLike | None = None, **params: object) -> Self:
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
        self._fit_steps(lambda on, X, params: Pipeline.fit(on, X, y, **params), X, params)
        return self

    @wraps(Pipeline.set_params)
    def set_params(self: Self, **kwargs: object) -> Self:
        locks = locks_of(self)
        with locks.training, locks.parameters:  # or else a refused call would undo the change
            return super().set_params(**kwargs)

    def _fit_steps(self, fit: Method, X: RowsLike, params: dict[str, object]) -> Any:
        """Call one of Pipeline's ways to fit."""
        locks = locks_of(self)
        with locks.training:
            self._drop_abandoned_refit()
            own, params = self.steps, route_fit(self.steps, params)
            steps = own and with_stand_in(own)
            trained = self if steps is own else self._with_steps(steps)
            old_model, backup = self._with_steps(copy_steps(own, self)), Backup()
            for (_, step), (_, copied) in zip(own, old_model.steps, strict=True):
                backup.add(step, spare=copied)

            def undo() -> None:
                self.steps = own
                backup.roll_back()

            is_kept = False
            try:
                with locks.model:
                    self._refit = _Refit(threading.get_ident(), old_model, undo)
                with lending_threads(_last_steps_threads(own)):
                    result = fit(trained, X, params)
                is_kept = True
                return result
            except KeyboardInterrupt:
                is_kept = not old_model.__sklearn_is_fitted__()  # half a model is better than none
                raise
            finally:
                with locks.model:
                    if is_kept:  # with `memory`, there are clones among these
                        self.steps = _without_stand_in(trained.steps)
                    else:
                        undo()
                    self._refit = _Refit()

    def _drop_abandoned_refit(self) -> None:
        """Go back to the old model in a process that was forked during another thread's refit."""
        if self._refit.undo is not None and self._refit.served(self) is not self:
            self._refit.undo()
            self._refit = _Refit()

    def _served_steps(self) -> Steps:
        return _without_stand_in(self._refit.served(self).steps)

    def _serve(self, predict: Method, X: RowsLike, params: dict[str, object]) -> Any:
        """Call `predict` with steps that belong together."""
        if type(X) is not list and isinstance(X, Iterator):
            X = list(X)  # it may have to be read again
        while True:
            refit = self._refit
            if (served := refit.served(self)) is not self:
                return predict(served, X, params)
            # A refit that begins during this call changes the steps under it. Then whatever the
            # call returns or raises is void.
            try:
                result = predict(self, X, params)
            except Exception:
                if refit is self._refit:
                    raise
            else:
                if refit is self._refit:
                    return result

    fit_transform = _inherited("fit_transform", _fit_steps)
    fit_predict = _inherited("fit_predict", _fit_steps)
    transform = _inherited("transform", _serve)
    inverse_transform = _inherited("inverse_transform", _serve)
    score_samples = _inherited("score_samples", _serve)

    def _snapshot(self) -> Saved:
        """Return the attributes to save, as they are between two training calls."""
        stays_still = locks_of(self).snapshot_thread == threading.get_ident()
        with locks_of(self).snapshot():
            attributes = self._refit.served(self)._attributes()
            # The steps are pickled after this has returned, when another thread may train them.
            if threading.active_count() > 1 and not stays_still:
                attributes["steps"] = copy_steps(attributes["steps"], self)
            return attributes

    def _attributes(self) -> Saved:
        self._disown_requests()
        own = {name: value for name, value in vars(self).copy().items() if name not in _NOT_SAVED}
        return own | {"steps": _without_stand_in(self.steps)}

    def _with_steps(self: Self, steps: Steps) -> Self:
        pipeline = self.__new__(type(self))
        pipeline.__dict__.update(self._attributes(), steps=steps)
        return pipeline

    def __copy__(self: Self) -> Self:
        return self._with_steps(self.steps)

    def __deepcopy__(self: Self, memo: dict[int, object]) -> Self:
        pipeline = memo[id(self)] = self.__new__(type(self))
        with locks_of(self).snapshot():
            pipeline.__dict__.update(deepcopy(self._refit.served(self)._attributes(), memo))
        return pipeline


def _without_stand_in(steps: Steps) -> Steps:
    return [(name, stood_for(step)) for name, step in steps]


def _last_steps_threads(steps: Steps) -> int:
    """The number of threads of the last step, or 0 unless it has several.

    A hasher may use them too, as they are idle until it has finished.
    """
    n_jobs = getattr(steps[-1][1], "n_jobs", None) if len(steps) > 1 else None
    n_threads = effective_threads(n_jobs) if type(n_jobs) is int and n_jobs else 1
    return n_threads if n_threads > 1 else 0
