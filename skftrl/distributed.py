"""Training and prediction on Dask collections, on a cluster or on one machine.

It needs the extra ``dask``. See :doc:`/clusters`.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from ._base import BaseFTRL, learner_of, model_of, set_fitted, settings_of
from ._dask import graphs, shards
from ._dask.blocks import block_sizes, cut_into_blocks, is_array
from ._dask.graphs import Client, DaskCollection, Partition, Task
from ._dask.hashers import fitted_hasher
from ._hashing import FieldHasher
from ._input.names import compare_indexes
from ._input.parameters import integer
from ._input.targets import Labels
from ._pipeline import OnlinePipeline
from ._steps.checks import is_stateless, needs_first_fit
from ._steps.constrained import ConstrainedHashing, stood_for, with_stand_in
from ._steps.copies import take_state
from ._training.members import seed_of
from ._training.prepare import check_unchanged
from ._utils.optional import require
from ._utils.pipelines import is_placeholder
from ._utils.types import MatrixLike

__all__ = ["fit", "predict", "predict_proba"]

_Estimator = TypeVar("_Estimator")


def fit(
    estimator: _Estimator,
    X: DaskCollection,
    y: DaskCollection | MatrixLike,
    *,
    classes: ArrayLike | None = None,
    sample_weight: DaskCollection | ArrayLike | None = None,
    offset: DaskCollection | ArrayLike | None = None,
    n_rounds: int = 8,
    client: Client | None = None,
) -> _Estimator:
    """Fit a copy of an estimator on all blocks of X at once.

    In each round, every block trains a copy of the model on a part of its rows, and the copies
    are merged. The result depends on the blocks and the settings, and not on the workers.

    Parameters
    ----------
    estimator : a linear model or factorization machine, or an OnlinePipeline that ends in one
        It is left as it is. With `warm_start`, the copy goes on from its fitted model. `half_life`
        is refused. The other steps of a pipeline must be stateless or frozen, apart from a
        `FieldHasher` at the start.
    X : Dask array or Dask DataFrame
        Blocks of rows: dense, SciPy sparse or, for a `FieldHasher`, tables.
    y : Dask array, Series or DataFrame
        The targets, with a block for each block of X. If X is an array whose block sizes are
        known, any array of the same length will do.
    classes : array-like, default=None
        A classifier's labels. By default, those that occur in `y`.
    sample_weight : like y, or a number, default=None
        The rows' weights.
    offset : like y, or a number, default=None
        What is added to the rows' margins.
    n_rounds : int, default=8
        The merges in each of the estimator's `max_iter` passes. More of them come closer to
        sequential training, and send more. A factorization machine's first pass has three times
        as many.
    client : distributed.Client, default=None
        Where to run. By default Dask decides: on the current client if there is one, and
        otherwise on its local scheduler.

    Returns
    -------
    model : estimator
        An ordinary fitted estimator, which predicts, pickles and goes on with `partial_fit`.

    Examples
    --------
    >>> import dask.array as da
    >>> from skftrl import FTRLRegressor
    >>> rows = np.random.RandomState(0).randn(8000, 2)
    >>> X = da.from_array(rows, chunks=(2000, 2))
    >>> model = fit(FTRLRegressor(max_iter=2, random_state=0), X, 150 + X @ np.array([20, -10]))
    >>> model.coef_.round(1), model.t_
    (array([ 20., -10.]), 16000)
    """
    given = _split(estimator)[1]
    is_warm = settings_of(given).warm_start and given.__sklearn_is_fitted__()
    model = deepcopy(estimator) if is_warm else clone(estimator)
    transformers, final = _split(model)
    settings, before = settings_of(final), learner_of(final) if is_warm else None
    _check_settings(final, classes)
    if before is not None:
        check_unchanged(before.fixed, settings.fixed)
    n_rounds = integer("n_rounds", n_rounds, at_least=1)
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if np.isscalar(y):
        raise TypeError(f"y must hold a target for each row: got {y!r}.")
    blocks = cut_into_blocks(X, y=y, sample_weight=sample_weight, offset=offset)

    runner = graphs.Runner(client)
    if isinstance(model, OnlinePipeline):
        transformers = _split(Pipeline(with_stand_in(model.steps)))[0]
    _prepare_steps(runner, transformers, X, blocks, is_warm)
    seed = seed_of(before, settings)
    known = before.schema if before else None
    data = graphs.read(runner, settings, known, transformers, blocks, classes, seed)
    set_fitted(final, *graphs.train(runner, before, data, seed, n_rounds))
    return model


def predict(
    model: BaseEstimator, X: DaskCollection, *, offset: DaskCollection | ArrayLike | None = None
) -> DaskCollection:
    """Predict each block of X, lazily.

    Parameters
    ----------
    model : estimator
        A fitted linear model or factorization machine of skftrl, or a pipeline that ends in one.
        The predictions are those of the model as it is now.
    X : Dask array or Dask DataFrame
        Blocks of rows.
    offset : Dask collection, array or number, default=None
        As in `fit`.

    Returns
    -------
    y : Dask array of shape (n_samples,) or (n_samples, n_outputs)
        With a block for each block of X.

    Examples
    --------
    >>> import dask.array as da
    >>> from skftrl import FTRLClassifier
    >>> model = FTRLClassifier(random_state=0).fit([[1, 0], [0, 1]], ["spam", "ham"])
    >>> predict(model, da.eye(2, chunks=1)).compute().tolist()
    ['spam', 'ham']
    """
    targets = model_of(_split(model)[1]).schema.targets
    if isinstance(targets, Labels) and not targets.multilabel:
        empty = targets.classes[:0]
    elif isinstance(targets, Labels):
        empty = np.empty((0, targets.n_outputs), np.int64)
    else:
        empty = np.empty(0 if targets.flat else (0, targets.n_outputs))
    return _map("predict", model, empty, X, offset)


def predict_proba(
    model: BaseEstimator, X: DaskCollection, *, offset: DaskCollection | ArrayLike | None = None
) -> DaskCollection:
    """Predict the probabilities of each block of X, lazily.

    Parameters
    ----------
    model : estimator
        As in `predict`: a classifier with ``loss="log_loss"``.
    X : Dask array or Dask DataFrame
        Blocks of rows.
    offset : Dask collection, array or number, default=None
        As in `fit`.

    Returns
    -------
    probabilities : Dask array of shape (n_samples, n_classes)
        In the order of ``classes_``, with a block for each block of X.

    Examples
    --------
    >>> import dask.array as da
    >>> from skftrl import FTRLClassifier
    >>> model = FTRLClassifier(random_state=0).fit([[1, 0], [0, 1]], ["spam", "ham"])
    >>> predict_proba(model, da.eye(2, chunks=1)).compute().round()
    array([[0., 1.],
           [1., 0.]])
    """
    final = _split(model)[1]
    targets = model_of(final).schema.targets
    if not (isinstance(targets, Labels) and hasattr(final, "predict_proba")):
        raise TypeError(
            f"{type(final).__name__}(loss={model_of(final).loss.name!r}) gives no probabilities: "
            "that takes a classifier with loss='log_loss'."
        )
    return _map("predict_proba", model, np.empty((0, len(targets.classes))), X, offset)


def _split(model: BaseEstimator) -> tuple[list[object], BaseFTRL]:
    """Split a model into its transformers and its final estimator."""
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    *transformers, final = steps or [None]
    if not isinstance(final, BaseFTRL):
        raise TypeError(
            f"{type(final).__name__} cannot be used here: skftrl.distributed takes the linear "
            "models and factorization machines of skftrl, alone or at the end of a pipeline."
        )
    return [step for step in transformers if not is_placeholder(step)], final


def _check_settings(estimator: BaseFTRL, classes: ArrayLike | None) -> None:
    settings = settings_of(estimator)
    if settings.half_life is not None:
        raise ValueError(
            "`half_life` needs the rows in time order, and blocks are learned side by side. Set "
            "it to None here; it can be set again for `partial_fit`."
        )
    if classes is not None and not settings.reader.is_classifier:
        raise ValueError(f"`classes` is for classifiers, and {type(estimator).__name__} has none.")


def _prepare_steps(
    runner: graphs.Runner,
    steps: Sequence[BaseEstimator],
    X: DaskCollection,
    blocks: list[Task],
    is_warm: bool,
) -> None:
    """Refuse a step that would learn from each block, and fit a leading hasher once."""
    monotone = steps[0].fields if steps and isinstance(steps[0], ConstrainedHashing) else ()
    steps = [stood_for(step) for step in steps]
    hasher = steps[0] if steps and isinstance(steps[0], FieldHasher) else None
    for step in steps:
        if step is not hasher and (not is_stateless(step) or needs_first_fit(step)):
            raise TypeError(
                f"The step {type(step).__name__} learns from the data, and each block would teach "
                "it something else. Fit it first, and wrap it in sklearn.frozen.FrozenEstimator."
            )
    if hasher is not None and is_array(X):
        raise TypeError("A FieldHasher needs named columns: X must be a Dask DataFrame.")
    if hasher is None or (is_warm and not needs_first_fit(hasher)):
        return
    take_state(hasher, fitted_hasher(runner, hasher, X, blocks, monotone))


def _map(
    method: str, model: BaseEstimator, empty: np.ndarray, X: DaskCollection, offset: object
) -> DaskCollection:
    """Call a method on each block, lazily. `empty` is its result for no rows."""
    da, blocks = require("dask.array", "dask"), cut_into_blocks(X, offset=offset)
    shared, call = graphs.shared(deepcopy(model)), graphs.task(_predict_block, method, empty)
    results = [
        da.from_delayed(call(shared, index, *block), (size, *empty.shape[1:]), meta=empty)
        for index, (size, block) in enumerate(zip(block_sizes(X), blocks, strict=True))
    ]
    return da.concatenate(results)


def _predict_block(
    method: str,
    empty: np.ndarray,
    model: BaseEstimator,
    index: int,
    X: Partition,
    offset: ArrayLike | None,
) -> np.ndarray:
    if not X.shape[0]:
        return empty
    transformers, final = _split(model)
    with shards.naming(index):
        shards.check_indexes(compare_indexes(X=X, offset=offset))
        return getattr(final, method)(shards.transform(transformers, X), offset=offset)
