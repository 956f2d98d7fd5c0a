"""A grid search in one pass: the "many similar models" of McMahan et al. (2013)."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from ._base import BaseFTRL, feature_names
from ._candidates import (
    Candidates,
    Scores,
    count_for_threads,
    losses_of,
    most_at_once,
    score,
    split,
)
from ._docs import documented
from ._input.parameters import thread_count
from ._saving import FORMAT, loading
from ._training.learner import Learner
from ._training.multipliers import Steps
from ._training.prepare import Call, plan, prepare
from ._utils.progress_bar import progress_bar
from ._utils.threads import thread_map


def _estimator_has(method: str) -> Callable[["ProgressiveSearch"], bool]:
    return lambda search: hasattr(search._reader or search.estimator, method)


class ProgressiveSearch(MetaEstimatorMixin, BaseEstimator):
    """Train every candidate of a grid in one pass, and rank them by progressive loss.

    The candidates lie side by side in the processor's vector lanes, so a row is read once for
    all of them. Each row is predicted before it is learned, so no folds are needed. Each
    candidate equals, to rounding, its estimator fitted with ``max_iter=1``; `max_iter`,
    `early_stopping` and `warm_start` play no part. See :doc:`/tuning`.

    Parameters
    ----------
    estimator : FTRLClassifier or FTRLRegressor
        It holds the parameters that the candidates share, and is left as it is.
    param_grid : dict or list of dicts
        As for :class:`~sklearn.model_selection.GridSearchCV`. These may vary: `learning_rate`,
        `learning_rate_power`, `beta`, `initial_accumulator`, `l1`, `l2`, `l2_shrinkage`, `init`,
        `schedule` and its parameters.
    n_jobs : int, default=None
        The threads that share the candidates, when these have more than 16 outputs in all.
    verbose : int, default=0
        Whether to show a progress bar, with the best loss so far.

    Attributes
    ----------
    best_estimator_ : estimator
        A copy of the best candidate, which can go on learning by itself. It is made on first use
        after each training call, and the prediction methods use it.
    best_params_ : dict
        Its parameters from the grid.
    best_index_ : int
        Its row in `results_`.
    best_loss_ : float
        Its progressive loss.
    results_ : dict
        Columns for a DataFrame: ``params``, ``param_<name>`` for each name in the grid,
        ``progressive_loss``, ``rank``, ``n_nonzero`` (weights) and ``learning_rate`` (in use).
    classes_ : ndarray
        The labels, for a classifier.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had them.

    Examples
    --------
    >>> from skftrl import FTRLClassifier
    >>> X = np.random.RandomState(0).randn(2000, 50)
    >>> y = X[:, 0] + X[:, 1] > 0
    >>> search = ProgressiveSearch(FTRLClassifier(random_state=0), {"l1": [0, 10, 1e4]}).fit(X, y)
    >>> search.results_["n_nonzero"][[0, -1]].tolist()
    [50, 0]
    >>> search.score(X, y) > 0.95
    True
    """

    _candidates: Candidates | None = None
    _params: list[dict[str, Any]]
    # The candidates in training. None are kept if they were too many for memory.
    _groups: tuple[Learner, ...] = ()
    _reader: Any = None  # an estimator that knows the data's columns and classes
    _best: Any = None
    _scores: Any = None

    def __init__(
        self, estimator: Any, param_grid: Any, *, n_jobs: int | None = None, verbose: int = 0
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.n_jobs = n_jobs
        self.verbose = verbose

    @documented
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None
    ) -> "ProgressiveSearch":
        """Train new candidates in one pass. If they do not fit in memory together, in groups.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        $offset

        $returns_self
        """
        candidates, names = Candidates(self.estimator, self.param_grid), feature_names(X)
        targets, batch = candidates.build(0)._read_for_fit(None, X, y, sample_weight, offset)
        call = Call((), targets, batch, candidates.models[0].draw_seed(), n_passes=1)
        most = most_at_once(batch.X.n_columns, targets.n_outputs, batch.X.values.dtype)
        if len(candidates.models) > most:
            self._fit_in_turn(candidates, call, names, -(-len(candidates.models) // most))
        else:
            self._learn(candidates, (), call, names)
        return self

    @documented
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> "ProgressiveSearch":
        """Let every candidate learn from a batch.

        Parameters
        ----------
        $X
        $y
        classes : array-like, default=None
            For a classifier, every class of the stream. Needed on the first call, unless that
            batch has them all.
        $sample_weight
        $offset

        $returns_self
        """
        if classes is not None and is_regressor(self):
            raise ValueError("A regressor has no `classes`. Pass weights as `sample_weight=`.")
        candidates, reader = self._candidates, self._reader
        if candidates is None or not candidates.are_of(self.estimator, self.param_grid):
            candidates, reader = Candidates(self.estimator, self.param_grid), None
        first = self._groups[0] if self._groups else None
        if self._reader is not None and first is None:
            raise ValueError(
                "The candidates did not fit in memory together, so only the best was kept. "
                "Go on with `best_estimator_.partial_fit`."
            )
        if reader is None:
            if first is not None and candidates.params != self._params:
                raise ValueError(
                    "`param_grid` has changed since training: start afresh with `fit`."
                )
            names = feature_names(X) if first is None else self._reader._names
            reader = _holding(candidates.build(0), first, names)
        found = reader._read(first, X, y, classes, sample_weight, offset)
        if found is not None:
            seed = candidates.models[0].draw_seed() if first is None else first.tuning.seed
            call = Call((), found[0], found[1], seed)
            self._learn(candidates, self._groups, call, reader._names, reader)
        return self

    def _learn(
        self,
        candidates: Candidates,
        before: tuple[Learner, ...],
        call: Call,
        names: np.ndarray | None,
        reader: Any = None,
    ) -> None:
        models, n_jobs = candidates.models, thread_count(self.n_jobs)
        n_groups = len(before) or count_for_threads(len(models), call.targets.n_outputs, n_jobs)
        calls = [replace(call, models=group) for group in split(models, n_groups)]
        pairs = list(zip(before or [None] * n_groups, calls, strict=True))
        if len(before) > 1:  # no group may take up a batch that a later one refuses
            for pair in pairs:
                plan(*pair)
        prepared = thread_map(lambda pair: prepare(*pair), pairs, n_jobs)
        groups = tuple(group for group, _ in prepared)
        self._adopt(candidates, _holding(reader or candidates.build(0), groups[0], names), groups)
        self._pass(prepared, call)

    def _pass(self, prepared: list[tuple[Learner, Steps | None]], call: Call) -> None:
        def best_loss() -> float:
            return np.fmin.reduce(np.concatenate([losses_of(group) for group, _ in prepared]))

        def learn(pair: tuple[Learner, Steps | None]) -> None:
            pair[0].learn_pass(call.batch, pair[1], report=report)

        n_rows = len(prepared) * len(call.batch.rows)
        with progress_bar(n_rows, best_loss, bool(self.verbose)) as report:
            thread_map(learn, prepared, self.n_jobs)

    def _fit_in_turn(
        self, candidates: Candidates, call: Call, names: np.ndarray | None, n_groups: int
    ) -> None:
        """Train one group after another, and keep only their scores and the best candidate."""
        plan(None, replace(call, models=tuple(candidates.models)))
        scores: list[Scores] = []
        for models in split(candidates.models, n_groups):
            group, steps = prepare(None, replace(call, models=models))
            self._pass([(group, steps)], call)
            scores.append(score(group))
            so_far = Scores(*map(np.concatenate, zip(*scores, strict=True)))
            index, first = _lowest(so_far.progressive_loss), len(so_far.n_nonzero) - len(models)
            if index >= first:
                best = _holding(candidates.build(index), group.select(index - first), names)
            del group
        self._adopt(candidates, best, ())
        self._best, self._scores = best, so_far

    def _adopt(self, candidates: Candidates, reader: BaseFTRL, groups: tuple[Learner, ...]) -> None:
        self._candidates, self._params = candidates, candidates.params
        self._reader, self._groups = reader, groups
        self._best = self._scores = None

    @property
    def _fitted(self) -> BaseFTRL:
        if self._reader is None:
            raise NotFittedError(
                "This ProgressiveSearch is not fitted yet. Call `fit` or `partial_fit` first."
            )
        return self._reader

    def __sklearn_is_fitted__(self) -> bool:
        return self._reader is not None

    def _losses(self) -> np.ndarray:
        if self._fitted and not self._groups:
            return self._scores.progressive_loss
        return np.concatenate([losses_of(group) for group in self._groups])

    @property
    def best_index_(self) -> int:
        """The best candidate's row in `results_`."""
        return _lowest(self._losses())

    @property
    def best_loss_(self) -> float:
        """The best candidate's progressive loss."""
        return self._losses()[self.best_index_].item()

    @property
    def best_params_(self) -> dict[str, Any]:
        """The best candidate's parameters from the grid."""
        index = self.best_index_
        return self._params[index]

    @property
    def best_estimator_(self) -> Any:
        """A copy of the best candidate."""
        if self._best is None:
            index = place = self.best_index_
            for group in self._groups:
                if place < len(group.tuning.rates):
                    break
                place -= len(group.tuning.rates)
            assert self._candidates is not None
            estimator = self._candidates.build(index)
            self._best = _holding(estimator, group.select(place), self._fitted._names)
        return self._best

    @property
    def results_(self) -> dict[str, Any]:
        """Columns for a DataFrame, with a row for each candidate."""
        if self._fitted and self._scores is None:
            self._scores = Scores(*map(np.concatenate, zip(*map(score, self._groups), strict=True)))
        losses = self._scores.progressive_loss
        names = sorted({name for params in self._params for name in params})
        return {
            "params": list(self._params),
            **{f"param_{name}": [params.get(name) for params in self._params] for name in names},
            **self._scores._asdict(),
            "rank": np.searchsorted(np.sort(losses), losses) + 1,
        }

    @property
    def classes_(self) -> np.ndarray:
        """The labels, for a classifier."""
        return self._fitted.classes_

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return self._fitted.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns of X, if it had them."""
        return self._fitted.feature_names_in_

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Call `predict` on the best candidate."""
        return self.best_estimator_.predict(X, offset=offset)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Call `decision_function` on the best candidate."""
        return self.best_estimator_.decision_function(X, offset=offset)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Call `predict_proba` on the best candidate."""
        return self.best_estimator_.predict_proba(X, offset=offset)

    @available_if(_estimator_has("predict_log_proba"))
    def predict_log_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Call `predict_log_proba` on the best candidate."""
        return self.best_estimator_.predict_log_proba(X, offset=offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Call `score` on the best candidate."""
        return self.best_estimator_.score(X, y, sample_weight, offset=offset)

    def compact(self, threshold: float = 1e-11) -> Any:
        """Call `compact` on the best candidate."""
        return self.best_estimator_.compact(threshold)

    def __sklearn_tags__(self) -> Tags:
        return deepcopy(get_tags(self.estimator))

    def __getstate__(self) -> dict[str, Any]:
        saved = {**vars(self), "_format": FORMAT}
        saved.pop("_reader", None)
        if self._candidates is not None:
            grid = [{name: [value] for name, value in params.items()} for params in self._params]
            saved["_candidates"] = [self._candidates.estimator, grid]
            saved["_groups"] = [group.to_plain() for group in self._groups]
            saved["_scores"] = self._scores and list(self._scores)
            saved["_names"] = self._fitted._names
        return saved

    def __setstate__(self, saved: dict[str, Any]) -> None:
        with loading(self, saved) as attributes:
            if "_candidates" in attributes:
                candidates = Candidates(*attributes["_candidates"])
                groups = tuple(map(Learner.from_plain, attributes["_groups"]))
                names, scores = attributes.pop("_names"), attributes["_scores"]
                first = groups[0] if groups else attributes["_best"]._learner
                attributes.update(
                    _candidates=candidates,
                    _groups=groups,
                    _scores=scores and Scores(*scores),
                    _reader=_holding(candidates.build(0), first, names),
                )
            self.__dict__.update(attributes)


def _holding(estimator: BaseFTRL, learner: Learner | None, names: np.ndarray | None) -> BaseFTRL:
    estimator._names = names
    if learner is not None:
        estimator._adopt(learner, names)
    return estimator


def _lowest(losses: np.ndarray) -> int:
    return int(np.nan_to_num(losses, nan=np.inf).argmin())
