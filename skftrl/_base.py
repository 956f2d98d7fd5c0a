"""What all estimators share: reading a call's data, the passes, and the fitted attributes."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from ._docs import documented
from ._input.batch import Batch, Rows, live_rows, read_offsets, read_weights
from ._input.matrix import LIMITS, READY_TYPES, Matrix
from ._input.parameters import number
from ._input.targets import Labels, Targets
from ._saving import FORMAT, intact, loading
from ._training.early_stopping import Watch, hold_out
from ._training.initial_coef import read_start
from ._training.learner import Learner
from ._training.prepare import Call, prepare
from ._training.settings import Settings, read_settings
from ._utils.progress_bar import progress_bar
from .schedules import _with_own_copy

Self = TypeVar("Self", bound="BaseFTRL")


class BaseFTRL(BaseEstimator):
    """A subclass says what its targets are, and how margins become predictions."""

    _losses: ClassVar[Mapping[str, int]]
    _learner: Learner | None = None
    _names: np.ndarray | None = None  # of the features
    _is_sparse = False  # the type of `coef_`
    n_jobs: int | None

    def _read_y(
        self,
        y: Any,
        n_rows: int,
        weights: np.ndarray | None,
        targets: Any,
        classes: Any,
        limit: float,
    ) -> tuple[Any, np.ndarray, np.ndarray | None]:
        """The targets (found now, unless given), y as the loops read it, and the rows' weights."""
        raise NotImplementedError

    def _store(self, params: dict[str, Any]) -> None:
        """Keep a constructor's arguments, given as its `locals()`."""
        self.__dict__.update((k, v) for k, v in params.items() if k not in ("self", "__class__"))

    @cached_property
    def _settings(self) -> Settings:
        return read_settings(vars(self), self._losses)

    def __setattr__(self, name: str, value: Any) -> None:
        # Checking the parameters in every call would cost more than learning a row.
        if name[0] != "_" != name[-1]:
            self.__dict__.pop("_settings", None)
        super().__setattr__(name, value)

    def set_params(self: Self, **params: Any) -> Self:
        """Set parameters. A fitted model takes them up in its next training call.

        Parameters
        ----------
        **params : dict
            Names and values. ``schedule__gamma`` and the like work on a string schedule too.

        Returns
        -------
        self : object
            The estimator.
        """
        return super().set_params(**_with_own_copy(self, "schedule", params))

    # Reading

    def _read_X(self, X: Any, learner: Learner | None, n_jobs: int | None) -> Matrix:
        """X, checked against `learner` or else as a new model's first batch."""
        if learner is not None and (type(X) not in READY_TYPES or self._names is not None):
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        matrix = Matrix(X, self)
        if learner is None:
            matrix.check(LIMITS[matrix.values.dtype], n_jobs)
            return matrix
        if matrix.n_columns != learner.state.n_features:
            raise ValueError(
                f"X has {matrix.n_columns} features, but {type(self).__name__} is expecting "
                f"{learner.state.n_features} features as input."
            )
        matrix.check(LIMITS[learner.state.dtype], n_jobs)
        return matrix

    def _read(
        self, learner: Learner | None, X: Any, y: Any, classes: Any, sample_weight: Any, offset: Any
    ) -> tuple[Targets, Batch] | None:
        """A call's data, checked. None if no row of it counts."""
        if learner is not None and learner.state.is_compact:
            raise ValueError(
                "A compact model can only predict. Go on training the model that it was made from."
            )
        matrix = self._read_X(X, learner, self._settings.n_jobs)
        limit = LIMITS[matrix.values.dtype if learner is None else learner.state.dtype]
        targets = None if learner is None else learner.targets
        return self._read_beside(matrix, targets, limit, y, classes, sample_weight, offset)

    def _read_beside(
        self,
        matrix: Matrix,
        known: Targets | None,
        limit: float,
        y: Any,
        classes: Any,
        sample_weight: Any,
        offset: Any,
    ) -> tuple[Targets, Batch] | None:
        """The rest of `_read`, for a matrix that has been checked."""
        n_rows = matrix.n_rows
        weights = read_weights(sample_weight, n_rows, limit)
        if not (n_rows if weights is None else weights.any()):
            return None
        targets, y, weights = self._read_y(y, n_rows, weights, known, classes, limit)
        rows = live_rows(n_rows, weights)
        offsets = None if offset is None else _offsets(offset, n_rows, targets, rows, limit)
        return (targets, Batch(matrix, y, weights, offsets, rows)) if len(rows) else None

    def _read_for_fit(
        self, learner: Learner | None, X: Any, y: Any, sample_weight: Any, offset: Any
    ) -> tuple[Targets, Batch]:
        found = self._read(learner, X, y, None, sample_weight, offset)
        if found is None:
            raise ValueError(
                "There is nothing to fit: X has 0 samples, or the weights are all zero."
            )
        return found

    # Training

    @documented
    def fit(
        self: Self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
    ) -> Self:
        """Learn in `max_iter` passes, from the start unless `warm_start` is set.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        $offset
        coef_init : array-like shaped like `coef_`, default=None
            Weights to start from, in place of `init`. It starts a new model, even with
            `warm_start`.
        intercept_init : array-like shaped like `intercept_`, default=None
            The intercept to start from, likewise.

        $returns_self
        """
        settings = self._settings
        has_start = coef_init is not None or intercept_init is not None
        before = self._learner if settings.warm_start and not has_start else None
        names = self._names if before else feature_names(X)
        targets, batch = self._read_for_fit(before, X, y, sample_weight, offset)
        seed = before.tuning.seed if before else settings.draw_seed()
        call = Call((settings,), targets, batch, seed, settings.max_iter)
        if has_start:
            shape, limit = (targets.n_outputs, batch.X.n_columns), LIMITS[batch.X.values.dtype]
            call.start = read_start(coef_init, intercept_init, shape, settings.fit_intercept, limit)
        held_out = None
        if settings.early_stopping:
            call.batch, held_out = hold_out(batch, settings.validation_fraction, seed)
        learner, steps = prepare(before, call)

        self._adopt(learner, names)  # now, so that Ctrl-C leaves a usable model
        learner.progress.validation = []
        watch = Watch(learner, settings)
        total = settings.max_iter * len(call.batch.rows)
        with progress_bar(total, self._latest_loss, bool(settings.verbose)) as report:
            for done in range(settings.max_iter):
                self.n_iter_ = done + 1
                learner.learn_pass(call.batch, steps, repeated=done > 0, report=report)
                if held_out is not None and watch.is_done(learner.evaluate(held_out)):
                    break
        watch.restore_best()
        return self

    def _partial_fit(
        self: Self, X: Any, y: Any, classes: Any, sample_weight: Any, offset: Any
    ) -> Self:
        settings, before = self._settings, self._learner
        names = self._names if before else feature_names(X)
        found = self._read(before, X, y, classes, sample_weight, offset)
        if found is None:
            return self
        targets, batch = found
        seed = before.tuning.seed if before else settings.draw_seed()
        learner, steps = prepare(before, Call((settings,), targets, batch, seed))
        if learner is not before:
            self._adopt(learner, names)
        self.__dict__["n_iter_"] = 1
        if settings.verbose:
            with progress_bar(len(batch.rows), self._latest_loss, True) as report:
                learner.learn_pass(batch, steps, report=report)
        else:
            learner.learn_pass(batch, steps)
        return self

    def _adopt(self, learner: Learner, names: np.ndarray | None) -> None:
        """Become the fitted estimator of this learner."""
        self._learner, self._names = learner, names
        self.n_features_in_ = learner.state.n_features
        self.n_iter_ = vars(self).get("n_iter_", 1)
        if isinstance(learner.targets, Labels):
            self.classes_ = learner.targets.classes
        if names is None:
            self.__dict__.pop("feature_names_in_", None)
        else:
            self.feature_names_in_ = names

    def _latest_loss(self) -> float:
        return self.history_["loss"][-1]

    # The fitted model

    @property
    def _fitted(self) -> Learner:
        if self._learner is None:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call `fit` or `partial_fit` first."
            )
        return self._learner

    def __sklearn_is_fitted__(self) -> bool:
        return self._learner is not None

    def _margins(self, X: Any, offset: Any) -> np.ndarray:
        """A column for each output, in the user's units."""
        learner = self._fitted
        matrix = self._read_X(X, learner, self.n_jobs)
        margins = learner.scaling.outward(learner.state.margins(matrix, self.n_jobs))
        if offset is not None:
            n_rows, limit = matrix.n_rows, LIMITS[learner.state.dtype]
            margins += _offsets(offset, n_rows, learner.targets, range(n_rows), limit)
        return margins

    def _sparse_coef(self) -> sp.csr_matrix:
        state = self._fitted.state
        features, weights = state.weights.weights()
        weights = in_units(weights, self._fitted.scaling.spread)
        outputs, places = np.nonzero(weights.T)
        return sp.csr_matrix(
            (weights[places, outputs], (outputs, features[places])),
            shape=(state.n_outputs, state.n_features),
        )

    @property
    def coef_(self) -> Any:
        """The weights, computed from the state on each access, and read-only."""
        coef = self._sparse_coef()
        if self._is_sparse:
            return coef
        coef = coef.toarray()
        return read_only(coef[0] if self._fitted.targets.flat else coef)

    @property
    def intercept_(self) -> np.ndarray:
        """The intercept of each output, read-only."""
        state = self._fitted.state
        intercept = np.zeros(state.n_outputs)
        if state.intercept is not None:
            intercept += state.intercept.weights()[1].sum(axis=0)  # of one feature, or none
        return read_only(self._fitted.scaling.outward(intercept))

    @property
    def learning_rate_(self) -> float:
        """The learning rate in use."""
        return self._fitted.tuning.rates.item()

    @property
    def t_(self) -> int:
        """The number of rows learned from."""
        return self._fitted.state.t

    @property
    def progressive_loss_(self) -> float:
        """The mean loss of each row before it was learned; of a `fit`, its first pass only."""
        return self._fitted.progress.losses(self._fitted.scaling.loss_units).item()

    @property
    def history_(self) -> dict[str, np.ndarray]:
        """The loss at up to 101 evenly spaced steps, for plots."""
        return self._fitted.progress.history(self.t_, self._fitted.scaling.loss_units)

    @property
    def validation_losses_(self) -> np.ndarray:
        """The held-out loss after each pass of the latest `fit`; empty without early stopping."""
        return np.array(self._fitted.progress.validation)

    def sparsify(self: Self) -> Self:
        """Make `coef_` a CSR matrix. Nothing else changes.

        Returns
        -------
        self : object
            The estimator.
        """
        self._is_sparse = bool(self._fitted)
        return self

    def densify(self: Self) -> Self:
        """Make `coef_` an array again.

        Returns
        -------
        self : object
            The estimator.
        """
        self._is_sparse = not self._fitted
        return self

    def compact(self: Self, threshold: float = 1e-11) -> Self:
        """Make a small copy that can only predict.

        Parameters
        ----------
        threshold : float, default=1e-11
            The copy holds just the weights whose magnitude is above this.

        Returns
        -------
        model : object
            An estimator of the same class, whose memory follows its number of weights.
        """
        learner = self._fitted.compact(number("threshold", threshold, at_least=0))
        model = clone(self)
        model.n_iter_, model._is_sparse = self.n_iter_, self._is_sparse
        model._adopt(learner, self._names)
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        saved = {**vars(self), "_format": FORMAT}
        saved["_learner"] = self._learner and self._learner.to_plain()
        for derived in ("_settings", "_names", "classes_"):
            saved.pop(derived, None)
        return saved

    def __setstate__(self, saved: dict[str, Any]) -> None:
        with loading(self, saved) as attributes:
            plain = attributes.pop("_learner")
            learner = None if plain is None else Learner.from_plain(plain)
            intact(learner is None or len(learner.tuning.rates) == 1, "outputs")
            self.__dict__.update(attributes)
            if learner is not None:
                self._adopt(learner, attributes.get("feature_names_in_"))


def feature_names(X: Any) -> np.ndarray | None:
    """The column names that scikit-learn would record, found without touching a model."""
    if type(X) in READY_TYPES:
        return None
    probe = BaseEstimator()
    validate_data(probe, X, skip_check_array=True, ensure_2d=False)
    return getattr(probe, "feature_names_in_", None)


def in_units(weights: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """The product, in the type of the weights and within its range."""
    largest = np.finfo(weights.dtype).max
    return (weights * unit).clip(-largest, largest).astype(weights.dtype)


def read_only(array: np.ndarray) -> np.ndarray:
    """Writing to an array that is computed on access would be lost in silence."""
    array.flags.writeable = False
    return array


def _offsets(offset: Any, n_rows: int, targets: Targets, rows: Rows, limit: float) -> np.ndarray:
    offsets = read_offsets(offset, (n_rows, targets.n_outputs), rows, limit)
    if targets.are_exclusive and np.shape(offset)[1:] != (targets.n_outputs,):
        raise ValueError(
            f"With {targets.n_outputs} classes, offset needs a column for each: the same offset "
            "for every class favours none."
        )
    return offsets
