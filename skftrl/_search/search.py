"""A grid search in one pass: the "many similar models" of McMahan et al. (2013)."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from .._base import BaseFTRL
from .._input.parameters import thread_count
from .._input.reader import CheckedData, Schema
from .._input.targets import Labels
from .._online_estimator import OnlineEstimator
from .._saving import FORMAT, loading
from .._settings import Settings
from .._training import online
from .._training.call import Call
from .._utils.locks import locks_of
from .._utils.types import MatrixLike, MonotonicCst, Saved
from .candidates import Candidates
from .state import SearchState, fit_candidates, prepare_groups, prepare_rate_tuner

_METHODS_WITH_METADATA = (
    *("fit", "partial_fit", "score"),
    *("predict", "predict_proba", "predict_log_proba", "decision_function"),
)


def _estimator_has(method: str) -> Callable[["ProgressiveSearch"], bool]:
    def check(search: "ProgressiveSearch") -> bool:
        state = search._state
        return hasattr(search.estimator if state is None else state.candidates.first, method)

    return check


class ProgressiveSearch(MetaEstimatorMixin, OnlineEstimator):
    """Train every candidate of a grid in one pass, and rank them on rows they have yet to learn.

    The candidates lie side by side in the processor's vector replicas, so a row is read once for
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
        `schedule` and its parameters. It may hold up to 100,000 candidates.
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
        Its progressive loss. `fit` ranks by this, with a limit on each row's part. `partial_fit`
        ranks by the loss on each batch before any of it was learned, and recent batches count most.
    results_ : dict
        Columns for a DataFrame: ``params``, ``param_<name>`` for each name in the grid,
        ``progressive_loss``, ``rank``, ``n_nonzero`` (weights) and ``learning_rate`` (in use).
        After `partial_fit` there is also ``served_loss``, the loss that it ranks by.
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
    >>> print(f"{search.score(X, y):.2f}")
    0.99
    """

    _costly_attributes = ("best_estimator_", "results_")
    _state: SearchState | None = None

    def __init__(
        self,
        estimator: BaseFTRL,
        param_grid: Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]],
        *,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> "ProgressiveSearch":
        """Train new candidates in one pass. If they do not fit in memory together, in groups.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for the estimator's `fit`.

        Returns
        -------
        self : object
            The search.
        """
        locks = locks_of(self)
        with locks.training:
            with locks.parameters:
                candidates = Candidates(self.estimator, self.param_grid)
            settings = candidates.shared_settings
            data = settings.reader.read_for_fit(None, X, y, sample_weight, offset)
            call = Call(
                (),
                settings,
                data.schema,
                data.batch,
                settings.draw_seed(),
                n_passes=1,
                is_search=True,
            )
            fit_candidates(
                candidates, call, thread_count(self.n_jobs), self.verbose, self._set_fitted
            )
        return self

    def partial_fit(
        self,
        X: MatrixLike,
        y: MatrixLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> "ProgressiveSearch":
        """Let every candidate learn from a batch.

        Parameters
        ----------
        X, y, classes, sample_weight, offset
            As for the estimator's `partial_fit`.

        Returns
        -------
        self : object
            The search.
        """
        self._check_classes(classes)
        self._partial_fit(X, y, classes, sample_weight, offset, None)
        return self

    def partial_fit_predict(
        self,
        X: MatrixLike,
        y: MatrixLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        method: str = "predict",
    ) -> np.ndarray:
        """Learn as `partial_fit` does, and return each row's prediction from just before that.

        Parameters
        ----------
        X, y, classes, sample_weight, offset
            As for the estimator's `partial_fit`.
        method : str, default="predict"
            The name of a prediction method of the estimator.

        Returns
        -------
        predictions : ndarray
            Those of the candidate that was the best before this call.
        """
        self._check_classes(classes)
        return self._partial_fit(X, y, classes, sample_weight, offset, method or "")

    def _check_classes(self, classes: ArrayLike | None) -> None:
        if classes is not None and is_regressor(self):
            raise ValueError("A regressor has no `classes`. Pass weights as `sample_weight=`.")

    def _before_batch(self) -> tuple[Settings, Schema | None, Candidates]:
        before = self._state
        with locks_of(self).parameters:
            candidates = self._candidates_to_go_on(before)
        return candidates.shared_settings, None if before is None else before.schema, candidates

    def _learn_batch(
        self, settings: Settings, data: CheckedData, method: str | None, candidates: Candidates
    ) -> np.ndarray | None:
        before, n_jobs = self._state, thread_count(self.n_jobs)
        groups = before.groups if before else ()
        seed = groups[0].auto_params.seed if groups else settings.draw_seed()
        best = before.best_index() if before and method else 0
        call = Call((), settings, data.schema, data.batch, seed, is_search=True)
        prepared = prepare_groups(candidates, groups, call, n_jobs)
        rate_tuner = prepare_rate_tuner(before.rate_tuner if before else None, call)
        online.warn_of_one_label(prepared[0].learner, call.batch)
        state = SearchState(candidates, tuple(group.begin() for group in prepared))
        state.rate_tuner = rate_tuner and rate_tuner.begin()
        self._state = state
        return state.learn(prepared, n_jobs, self.verbose, method, best, rate_tuner)

    def _candidates_to_go_on(self, state: SearchState | None) -> Candidates:
        if state is not None and not state.groups:
            raise ValueError(
                "The candidates did not fit in memory together, so only the best was kept. "
                "Go on with `best_estimator_.partial_fit`."
            )
        if state is not None and state.candidates.are_of(self.estimator, self.param_grid):
            return state.candidates
        candidates = Candidates(self.estimator, self.param_grid)
        if state is not None and candidates.params != state.candidates.params:
            raise ValueError("`param_grid` has changed since training: start afresh with `fit`.")
        return candidates

    def _given_constraints(self) -> MonotonicCst:
        """Return `monotonic_cst` for a pipeline's hasher. A grid may set it, though not vary it."""
        grid = self.param_grid
        first = grid[0] if isinstance(grid, Sequence) and grid else grid
        if isinstance(first, Mapping) and (values := first.get("monotonic_cst")) is not None:
            return next(iter(values), None)
        return getattr(self.estimator, "monotonic_cst", None)

    def _set_fitted(self, state: SearchState) -> None:
        with locks_of(self).model:
            self._state = state

    def set_params(self, **params: Any) -> "ProgressiveSearch":
        """Set parameters, those of the estimator too. They apply from the next training call."""
        with locks_of(self).parameters:
            return super().set_params(**params)

    @property
    def _fitted(self) -> SearchState:
        if (state := self._state) is None:
            raise NotFittedError(
                "This ProgressiveSearch is not fitted yet. Call `fit` or `partial_fit` first."
            )
        return state

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    @property
    def best_index_(self) -> int:
        """The best candidate's row in `results_`."""
        return self._fitted.best_index()

    @property
    def best_loss_(self) -> float:
        """The best candidate's progressive loss."""
        state = self._fitted
        return state.progressive_losses()[state.best_index()].item()

    @property
    def best_params_(self) -> dict[str, Any]:
        """The best candidate's parameters from the grid."""
        state = self._fitted
        return state.candidates.params[state.best_index()]

    @property
    def best_estimator_(self) -> BaseFTRL:
        """A copy of the best candidate."""
        if (best := self._fitted.best) is not None:
            return best
        with locks_of(self).snapshot():  # a copy from the middle of a call would stay out of date
            return self._fitted.best_estimator()

    @property
    def results_(self) -> dict[str, Any]:
        """Columns for a DataFrame, with a row for each candidate."""
        with locks_of(self).snapshot():
            params, found = self._fitted.candidates.params, self._fitted.all_results()
            served = self._fitted.served_losses()
        names = sorted({name for some in params for name in some})
        return {
            "params": list(params),
            **{f"param_{name}": [some.get(name) for some in params] for name in names},
            "progressive_loss": found.progressive_loss,
            **({} if served is None else {"served_loss": served}),
            "n_nonzero": found.n_nonzero,
            "learning_rate": found.learning_rate,
            "rank": np.searchsorted(np.sort(found.ranked_loss), found.ranked_loss) + 1,
        }

    @property
    def _schema(self) -> Schema:
        return self._fitted.schema

    @property
    def classes_(self) -> np.ndarray:
        """The labels, for a classifier."""
        if not isinstance(targets := self._schema.targets, Labels):
            raise AttributeError("A search over regressors has no `classes_`.")
        return targets.classes

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return self._schema.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns of X, if it had them."""
        if (names := self._schema.names) is None:
            raise AttributeError("X had no names, so there is no `feature_names_in_`.")
        return names

    def predict(self, X: MatrixLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """Call `predict` on the best candidate."""
        return self.best_estimator_.predict(X, offset=offset)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: MatrixLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """Call `decision_function` on the best candidate."""
        return self.best_estimator_.decision_function(X, offset=offset)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: MatrixLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """Call `predict_proba` on the best candidate."""
        return self.best_estimator_.predict_proba(X, offset=offset)

    @available_if(_estimator_has("predict_log_proba"))
    def predict_log_proba(self, X: MatrixLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """Call `predict_log_proba` on the best candidate."""
        return self.best_estimator_.predict_log_proba(X, offset=offset)

    def predict_uncertainty(self, X: MatrixLike) -> np.ndarray:
        """Call `predict_uncertainty` on the best candidate."""
        return self.best_estimator_.predict_uncertainty(X)

    def score(
        self,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> float:
        """Call `score` on the best candidate."""
        return self.best_estimator_.score(X, y, sample_weight, offset=offset)

    def compact(self, threshold: float = 1e-11) -> BaseFTRL:
        """Call `compact` on the best candidate."""
        return self.best_estimator_.compact(threshold)

    def get_metadata_routing(self) -> Any:
        """Ask for the metadata that the estimator asks for, unless told otherwise."""
        own, inner = super().get_metadata_routing(), self.estimator.get_metadata_routing()
        for method in _METHODS_WITH_METADATA:
            requests = getattr(own, method)
            for name, alias in getattr(inner, method).requests.items():
                if requests.requests.get(name, False) is None:
                    requests.add_request(param=name, alias=alias)
        return own

    def __sklearn_tags__(self) -> Tags:
        return deepcopy(get_tags(self.estimator))

    def __getstate__(self) -> Saved:
        with locks_of(self).snapshot():
            self._disown_requests()
            saved = {**vars(self), "_format": FORMAT}
            del saved["_locks"]
            if (state := saved.pop("_state", None)) is not None:
                saved["_standings"] = state.to_dict()
        return saved

    def __setstate__(self, saved: Saved) -> None:
        with loading(self, saved) as attributes:
            if "_standings" in attributes:
                attributes["_state"] = SearchState.from_dict(attributes.pop("_standings"))
            self.__dict__.update(attributes)
