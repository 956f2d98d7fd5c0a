"""What all estimators share: the training calls, the fitted attributes, and saving.

Searches and Dask reach an estimator only through the functions at the end.
"""

from functools import partial, reduce
from operator import add
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from ._input.parameters import number
from ._input.reader import CheckedData, Schema, read_matrix, read_offset
from ._input.targets import Labels
from ._model.weights import by_output
from ._online_estimator import OnlineEstimator
from ._saving import FORMAT, check_saved, loading
from ._saving.dicts import pack_dict, unpack_dict
from ._settings import Settings, read_settings
from ._training import online
from ._training.call import Call
from ._training.ensemble import Ensemble, Mixture, load_model
from ._training.ensemble_online import EnsembleUpdate
from ._training.fit import fit
from ._training.fitted import Fitted
from ._training.initial_coef import read_initial_coef
from ._training.learner import Learner
from ._training.members import Trainable, seed_of
from ._utils.locks import locks_of
from ._utils.progress_bar import progress_bar
from ._utils.sparse import as_configured
from ._utils.types import MatrixLike, MonotonicCst, Saved, Sparse
from .schedules import _with_own_copy

Self = TypeVar("Self", bound="BaseFTRL")

MAX_DENSE_WEIGHTS = 2**33  # in `coef_` or `factors_`
_DICTS = ("class_weight", "monotonic_cst")  # parameters whose keys need not be text


class BaseFTRL(OnlineEstimator):
    """The base of all six estimators. A subclass adds parameters, and its prediction methods."""

    _is_classifier: ClassVar[bool]
    _constants: ClassVar[dict[str, Any]] = {}  # settings for which it has no parameter
    _costly_attributes: ClassVar[tuple[str, ...]] = ("coef_", "factors_")
    _model: Fitted | Mixture | None = None
    _checked: Settings | None = None  # checking the parameters costs more than learning a row
    _is_sparse = False  # the type of `coef_`
    monotonic_cst: MonotonicCst
    n_jobs: int | None
    n_iter_: int

    # Parameters

    def _store(self, params: dict[str, object]) -> None:
        """Keep a constructor's arguments, given as its `locals()`."""
        self.__dict__.update((k, v) for k, v in params.items() if k not in ("self", "__class__"))

    @property
    def _settings(self) -> Settings:
        if (checked := self._checked) is not None:
            return checked
        with locks_of(self).parameters:
            if self._checked is None:
                given = vars(self) | self._constants
                self._checked = read_settings(given, type(self).__name__, self._is_classifier)
            return self._checked

    def _given_constraints(self) -> MonotonicCst:
        """Return `monotonic_cst`, so that a pipeline can tell its hasher of the named fields."""
        return self.monotonic_cst

    def __setattr__(self, name: str, value: object) -> None:
        is_parameter = not (name.startswith("_") or name.endswith("_"))
        if not is_parameter:
            return super().__setattr__(name, value)
        with locks_of(self).parameters:
            self.__dict__.pop("_checked", None)
            return super().__setattr__(name, value)

    def set_params(self: Self, **params: object) -> Self:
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
        with locks_of(self).parameters:
            return super().set_params(**_with_own_copy(self, "schedule", params))

    # Training

    def fit(
        self: Self,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        coef_init: MatrixLike | None = None,
        intercept_init: ArrayLike | None = None,
    ) -> Self:
        """Learn in `max_iter` passes, from the start unless `warm_start` is set.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            CSR matrices and C-ordered arrays of float32 or float64 are read in place.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's loss. A row of weight 0 is as if absent.
        offset : float or array-like shaped like the margins, default=None
            A known part of the margin, which is added to the model's.
        coef_init : {array-like, sparse matrix} shaped like `coef_`, default=None
            Weights to start from, in place of `init`. It starts a new model, even with
            `warm_start`.
        intercept_init : array-like shaped like `intercept_`, default=None
            The intercept to start from, likewise.

        Returns
        -------
        self : object
            The estimator.
        """
        locks = locks_of(self)
        with locks.training:
            with locks.parameters:  # a list or a dict may have been changed in place
                self._checked = None
            settings = self._settings
            has_initial_coef = coef_init is not None or intercept_init is not None
            if has_initial_coef and settings.has_network:
                raise ValueError(
                    f"{type(self).__name__} has no `coef_`, so it takes neither `coef_init` nor "
                    "`intercept_init`. Use `init` and `factor_init`, or `offset`."
                )
            before = learner_of(self) if settings.warm_start and not has_initial_coef else None
            known = None if before is None else before.schema
            data = settings.reader.read_for_fit(known, X, y, sample_weight, offset)
            schema, batch = data.schema, data.batch
            call = Call(
                (settings,), settings, schema, batch, seed_of(before, settings), settings.max_iter
            )
            if has_initial_coef:
                call.initial_coef = read_initial_coef(
                    coef_init, intercept_init, schema, settings.fit_intercept
                )
            # A new model is trained out of sight, while the old one serves and can be saved.
            with locks.model if before else locks.training:
                fit(before, call, partial(set_fitted, self))
        return self

    def _before_batch(self) -> tuple[Settings, Schema | None, Trainable | None]:
        settings, learner = self._settings, learner_of(self)
        return settings, None if learner is None else learner.schema, learner

    def _learn_batch(
        self, settings: Settings, data: CheckedData, method: str | None, learner: Trainable | None
    ) -> np.ndarray | None:
        schema, batch = data.schema, data.batch
        if type(learner) is Learner and learner.is_prepared_for(settings, schema):
            # The usual call of a stream, for which the general way below would be too slow.
            multipliers = learner.prepare_batch(batch)
            if len(batch.rows) > 1:
                online.warn_of_one_label(learner, batch)
            learner.schema, self.__dict__["n_iter_"] = schema, 1
        else:
            call = Call((settings,), settings, schema, batch, seed_of(learner, settings))
            if isinstance(learner, Ensemble) or (learner is None and settings.n_networks):
                return self._learn_in_ensemble(learner, call, method)
            learner, multipliers = online.prepare_batch(learner, call)
            online.warn_of_one_label(learner, batch)
            learner.schema = schema
            set_fitted(self, learner, 1)
        if not settings.verbose:
            return online.learn(learner, batch, multipliers, None, method)
        with progress_bar(len(batch.rows), learner.latest_loss, True) as report:
            return online.learn(learner, batch, multipliers, report, method)

    def _learn_in_ensemble(
        self, before: Ensemble | None, call: Call, method: str | None
    ) -> np.ndarray | None:
        ready = EnsembleUpdate.prepare(before, call)
        set_fitted(self, ready.ensemble, 1)
        n_rows, loss = len(call.batch.rows), ready.ensemble.members[0].latest_loss
        with progress_bar(n_rows, loss, bool(call.settings.verbose)) as report:
            return online.predicting(
                ready.ensemble, call.batch, method, partial(ready.learn, report)
            )

    # The fitted model

    @property
    def _fitted(self) -> Fitted | Mixture:
        if (model := self._model) is None:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call `fit` or `partial_fit` first."
            )
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    def _predict(self, method: str, X: MatrixLike, offset: ArrayLike | None) -> np.ndarray:
        model = self._fitted  # once, as another thread may replace it
        schema = model.schema
        matrix = read_matrix(X, schema, type(self).__name__)
        offsets = None if offset is None else read_offset(offset, matrix.n_rows, schema)
        return model.predict(method, matrix, offsets, self.n_jobs)

    def _entry_contributions(self, X: Sparse) -> np.ndarray:
        """Split the margins of a canonical CSR matrix into a part for each entry and output."""
        return reduce(add, (part.contributions(X) for part in self._fitted.parts()))

    @property
    def intercept_(self) -> np.ndarray:
        """The intercept of each output, read-only."""
        return read_only(self._fitted.intercept())

    @property
    def standardized_(self) -> np.ndarray:
        """The columns that are standardised, ascending."""
        return read_only(self._fitted.state.standardizer.columns.copy())

    @property
    def learning_rate_(self) -> float:
        """The learning rate in use."""
        return self._fitted.rate("weights")

    @property
    def t_(self) -> int:
        """The number of rows learned from."""
        return self._fitted.state.t

    @property
    def progressive_loss_(self) -> float:
        """The mean loss of each row before it was learned; of a `fit`, its first pass only."""
        return self._fitted.history.progressive_losses().item()

    @property
    def history_(self) -> dict[str, np.ndarray]:
        """The loss at up to 101 evenly spaced steps, for plots."""
        model = self._fitted
        return model.history.curves(model.state.t)

    @property
    def validation_losses_(self) -> np.ndarray:
        """The held-out loss after each pass of the latest `fit`; empty without early stopping."""
        return np.array(self._fitted.history.validation)

    def compact(self: Self, threshold: float = 1e-11) -> Self:
        """Make a small copy that can only predict.

        Parameters
        ----------
        threshold : float, default=1e-11
            The copy holds just the weights whose magnitude is above this. In a standardised
            column, the weight of one standard deviation counts.

        Returns
        -------
        model : object
            An estimator of the same class, whose memory follows its number of weights.
        """
        with locks_of(self).snapshot():
            model = self._fitted.compact(number("threshold", threshold, at_least=0))
            small = set_fitted(clone(self), model, self.n_iter_)
        small._is_sparse = self._is_sparse
        return small

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> Saved:
        with locks_of(self).snapshot():
            self._disown_requests()
            saved = {**vars(self), "_format": FORMAT}
            saved["_model"] = self._model and self._model.to_dict()
        for derived in ("_checked", "_locks", "classes_"):
            saved.pop(derived, None)
        return saved | {name: pack_dict(saved[name]) for name in _DICTS if name in saved}

    def __setstate__(self, saved: Saved) -> None:
        with loading(self, saved) as attributes:
            plain = attributes.pop("_model")
            model = (
                None if plain is None else load_model(plain, attributes.get("feature_names_in_"))
            )
            check_saved(model is None or len(model.history.fresh) == 2, "outputs")
            dicts = {name: unpack_dict(attributes[name]) for name in _DICTS if name in attributes}
            self.__dict__.update(attributes | dicts)
            if model is not None:
                set_fitted(self, model, attributes.get("n_iter_", 1))


class WithCoef(BaseFTRL):
    """The base of the linear models and the factorization machines, which have a `coef_`."""

    if TYPE_CHECKING:  # these are never ensembles

        @property
        def _fitted(self) -> Fitted: ...

    def _sparse_coef(self) -> sp.csr_array:
        model = self._fitted
        return by_output(model.weights().linear_form()[0], model.schema.n_features)

    @property
    def coef_(self) -> np.ndarray | Sparse:
        """The weights, computed from the state on each access, and read-only."""
        coef = self._sparse_coef()
        if self._is_sparse or coef.shape[0] * coef.shape[1] > MAX_DENSE_WEIGHTS:
            return as_configured(coef)
        coef = coef.toarray()
        return read_only(coef[0] if self._fitted.schema.targets.flat else coef)

    def sparsify(self: Self) -> Self:
        """Make `coef_` a CSR matrix. Nothing else changes.

        Returns
        -------
        self : object
            The estimator.
        """
        model_of(self)  # refuses an estimator that is not fitted
        self._is_sparse = True
        return self

    def densify(self: Self) -> Self:
        """Make `coef_` an array again, unless it has more than ``2**33`` weights.

        Returns
        -------
        self : object
            The estimator.
        """
        model_of(self)
        self._is_sparse = False
        return self


class LinearMixin(WithCoef):
    """The methods that only the linear estimators have."""

    def predict_uncertainty(self, X: MatrixLike) -> np.ndarray:
        """Score how little the model knows about each margin.

        The score is large for rows whose features have seldom been seen. It serves to rank rows
        and to explore; **it is not a confidence interval**. See :doc:`/recipes`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        uncertainty : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            In the units and the shape of the margins.
        """
        model = self._fitted
        scores = model.uncertainty(read_matrix(X, model.schema, type(self).__name__), self.n_jobs)
        is_flat = scores.shape[1] == 1 if self._is_classifier else model.schema.targets.flat
        return scores[:, 0] if is_flat else scores


def read_only(array: np.ndarray) -> np.ndarray:
    """Protect an array that is computed on access, as a write to it would be lost silently."""
    array.flags.writeable = False
    return array


def settings_of(estimator: BaseFTRL) -> Settings:
    """Return the checked parameters. The object stays the same until a parameter is set."""
    return estimator._settings


def model_of(estimator: BaseFTRL) -> Fitted | Mixture:
    return estimator._fitted


def learner_of(estimator: BaseFTRL) -> Trainable | None:
    """Return the model that training goes on from, or None if the estimator is not fitted."""
    model = estimator._model
    if model is None or isinstance(model, Trainable):
        return model
    raise ValueError(
        "A compact model can only predict. Go on training the model that it was made from."
    )


def set_fitted(estimator: Self, model: Fitted | Mixture, n_iter: int) -> Self:
    """Give the estimator this model, and the fitted attributes that follow from it."""
    schema = model.schema
    attributes: dict[str, Any] = {
        "_model": model,
        "n_iter_": n_iter,
        "n_features_in_": schema.n_features,
    }
    if isinstance(schema.targets, Labels):
        attributes["classes_"] = schema.targets.classes
    with locks_of(estimator).model:
        if schema.names is None:
            estimator.__dict__.pop("feature_names_in_", None)
        else:
            attributes["feature_names_in_"] = schema.names
        estimator.__dict__.update(attributes)
    return estimator
