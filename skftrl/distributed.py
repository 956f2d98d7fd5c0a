"""Training and prediction on Dask collections, on a cluster or on one machine.

It needs the extra ``dask``. See :doc:`/clusters`.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ._base import BaseFTRL, adopt, model_of, settings_of
from ._classifier import FTRLClassifier
from ._dask import graphs as _cluster
from ._dask import shards as _shards
from ._hashing import FieldHasher
from ._input.parameters import integer
from ._input.targets import Labels
from ._regressor import FTRLRegressor
from ._streaming.steps import is_placeholder, is_stateless, needs_first_fit
from ._utils.optional import require

__all__ = ["fit", "predict", "predict_proba"]

_Estimator = TypeVar("_Estimator")


def fit(
    estimator: _Estimator,
    X: Any,
    y: Any,
    *,
    classes: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    n_rounds: int = 8,
    client: Any = None,
) -> _Estimator:
    """Fit a copy of an estimator on all blocks of X at once.

    In each round, every block trains a copy of the model on a part of its rows, and the copies
    are merged. The result depends on the blocks and the settings, and not on the workers.

    Parameters
    ----------
    estimator : FTRLClassifier, FTRLRegressor, or an OnlinePipeline that ends in one
        It is left as it is. `half_life` and `warm_start` are refused. The other steps of a pipeline
        must be stateless or frozen, apart from a `FieldHasher` at the start.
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
        sequential training, and send more.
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
    >>> rows = np.random.RandomState(0).randn(8000, 2)
    >>> X = da.from_array(rows, chunks=(2000, 2))
    >>> model = fit(FTRLRegressor(max_iter=2, random_state=0), X, 150 + X @ np.array([20, -10]))
    >>> model.coef_.round(1), model.t_
    (array([ 20., -10.]), 16000)
    """
    model = clone(estimator)
    transformers, final = _split(model)
    _check_trainable(final, classes)
    n_rounds = integer("n_rounds", n_rounds, at_least=1)
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if np.isscalar(y):
        raise TypeError(f"y must hold a target for each row: got {y!r}.")
    blocks = _blocks(X, y=y, sample_weight=sample_weight, offset=offset)
    _prepare(transformers, X)

    runner, settings = _cluster.Runner(client), settings_of(final)
    seed = settings.draw_seed()
    data = _cluster.read(runner, settings, transformers, blocks, classes, seed)
    learner = _cluster.train(runner, settings, data, seed, n_rounds)
    adopt(final, learner, learner.n_passes)
    return model


def predict(model: Any, X: Any, *, offset: Any = None) -> Any:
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


def predict_proba(model: Any, X: Any, *, offset: Any = None) -> Any:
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


def _split(model: Any) -> tuple[list[Any], BaseFTRL]:
    """The transformers, and the final estimator."""
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    *transformers, final = steps or [None]
    if not isinstance(final, BaseFTRL):
        raise _unsupported(final)
    return [step for step in transformers if not is_placeholder(step)], final


def _unsupported(estimator: Any) -> TypeError:
    return TypeError(
        f"{type(estimator).__name__} cannot be used here: skftrl.distributed trains FTRLClassifier "
        "and FTRLRegressor, alone or at the end of a pipeline."
    )


def _check_trainable(estimator: BaseFTRL, classes: Any) -> None:
    if not isinstance(estimator, FTRLClassifier | FTRLRegressor):
        raise _unsupported(estimator)
    if settings_of(estimator).half_life is not None:
        raise ValueError(
            "`half_life` needs the rows in time order, and blocks are learned side by side. Set "
            "it to None here; it can be set again for `partial_fit`."
        )
    if settings_of(estimator).warm_start:
        raise ValueError(
            "`warm_start` is not supported here, as `fit` starts a new model. Set it to False."
        )
    if classes is not None and isinstance(estimator, FTRLRegressor):
        raise ValueError("`classes` is for classifiers, and FTRLRegressor has none.")


def _prepare(transformers: Sequence[Any], X: Any) -> None:
    """Show a leading hasher its columns, and refuse a step that would have more to learn."""
    if transformers and isinstance(transformers[0], FieldHasher):
        if _is_array(X):
            raise TypeError("A FieldHasher needs named columns: X must be a Dask DataFrame.")
        transformers[0].fit(X._meta)  # Dask's name for the table without its rows
    for step in transformers:
        if not is_stateless(step) or needs_first_fit(step):
            raise TypeError(
                f"The step {type(step).__name__} learns from the data, and each block would teach "
                "it something else. Fit it first, and wrap it in sklearn.frozen.FrozenEstimator."
            )


def _is_array(collection: Any) -> bool:
    return isinstance(collection, require("dask.array", "dask").Array)


def _is_collection(value: Any) -> bool:
    return require("dask", "dask").is_dask_collection(value) and hasattr(value, "to_delayed")


def _sizes(X: Any) -> tuple[Any, ...]:
    """The number of rows in each block; NaN where Dask does not know it."""
    return X.chunks[0] if _is_array(X) else (np.nan,) * X.npartitions


def _blocks(X: Any, **others: Any) -> list[tuple[Any, ...]]:
    """For each block of X: its task, and the matching part of each of the others."""
    if not _is_collection(X):
        raise TypeError(
            f"X must be a Dask array or a Dask DataFrame: got {type(X).__name__}. For data in "
            "memory, use the estimator's own methods, or dask.array.from_array."
        )
    if getattr(X, "ndim", None) != 2:
        raise ValueError("X must be 2-D, with a row for each sample.")
    columns = [_beside(name, value, _sizes(X)) for name, value in others.items()]
    return list(zip(_row_blocks(X), *columns, strict=True))


def _beside(name: str, value: Any, sizes: tuple[Any, ...]) -> list[Any]:
    if value is None or np.isscalar(value):
        return [value] * len(sizes)
    if not _is_collection(value):
        value = require("dask.array", "dask").from_array(np.asarray(value), chunks=-1, name=False)
    if value.ndim not in (1, 2):
        raise ValueError(f"{name} must be 1-D or 2-D, with an entry for each row of X.")
    n_rows, n_given = sum(sizes), sum(_sizes(value))
    if n_given == n_rows == 0:  # Dask does not rechunk an empty array
        return _row_blocks(value)[:1] * len(sizes)
    if n_given == n_rows:
        value = value.rechunk({0: sizes}, method="tasks")
    elif not np.isnan(n_given + n_rows):
        raise ValueError(f"X has {n_rows} rows, and {name} has {n_given}.")
    blocks = _row_blocks(value)
    if len(blocks) != len(sizes):
        raise ValueError(
            f"X has {len(sizes)} blocks, and {name} has {len(blocks)}. Where Dask does not know "
            f"their sizes, {name} must be a Dask collection that is split as X is."
        )
    return blocks


def _row_blocks(collection: Any) -> list[Any]:
    # Optimising X and y apart would read their common source twice, and might split it in two ways.
    if not _is_array(collection):
        return collection.to_delayed(optimize_graph=False)
    if collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1}, method="tasks")
    return collection.to_delayed(optimize_graph=False).ravel().tolist()


def _map(method: str, model: Any, empty: np.ndarray, X: Any, offset: Any) -> Any:
    """The array of a method's results. `empty` is the result for no rows."""
    dask, da = require("dask", "dask"), require("dask.array", "dask")
    blocks = _blocks(X, offset=offset)
    # One task holds the model, so that a worker gets it once however many blocks it has.
    shared = dask.delayed(deepcopy(model), pure=False, traverse=False)
    call = _cluster.task(_predict_block, method, empty)
    results = [
        da.from_delayed(call(shared, index, *block), (size, *empty.shape[1:]), meta=empty)
        for index, (size, block) in enumerate(zip(_sizes(X), blocks, strict=True))
    ]
    return da.concatenate(results)


def _predict_block(
    method: str, empty: np.ndarray, model: Any, index: int, X: Any, offset: Any
) -> np.ndarray:
    if not X.shape[0]:
        return empty
    transformers, final = _split(model)
    with _shards.naming(index):
        return getattr(final, method)(_shards.transform(transformers, X), offset=offset)
