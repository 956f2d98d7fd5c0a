"""Data and comparisons that the estimators' tests share."""

import joblib
import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier

from skftrl import (
    FMClassifier,
    FMRegressor,
    FTRLClassifier,
    FTRLRegressor,
    NeuralFMClassifier,
    NeuralFMRegressor,
)
from skftrl._input.matrix import Matrix
from skftrl._model import index, layouts
from skftrl._training import blocks

LINEAR = [FTRLClassifier, FTRLRegressor]
NEURAL = [NeuralFMClassifier, NeuralFMRegressor]
ALL = [*LINEAR, FMClassifier, FMRegressor]


def make_data(n_rows=300, n_features=30, n_classes=2, seed=0, dtype=np.float64):
    """Sparse rows, and labels that follow a linear rule. They serve as numbers too."""
    rng = np.random.default_rng(seed)
    dense = rng.normal(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.3)
    scores = dense @ rng.normal(size=(n_features, n_classes)) + rng.gumbel(size=(n_rows, n_classes))
    return sp.csr_matrix(dense.astype(dtype)), scores.argmax(axis=1)


def in_order(kind, **params):
    """An estimator that follows the paper exactly, and learns the rows as they come."""
    fixed = {"learning_rate": 0.3, "standardize": False, "shuffle": False, "max_iter": 1}
    fixed["random_state"] = 0
    if "normalize_y" in kind().get_params():
        fixed["normalize_y"] = False
    if "n_factors" in kind().get_params():
        fixed.update(n_factors=3, factor_learning_rate=0.1)
    return kind(**{**fixed, **params})


def feed(model, X, y, **params):
    """`partial_fit`, with the classes 0 and 1 where the model needs them."""
    if is_classifier(model):
        params.setdefault("classes", [0, 1])
    return model.partial_fit(X, y, **params)


def failing(batches):
    """A stream that breaks after these batches."""
    yield from batches
    raise ConnectionError


def margins_of(model, X):
    """With a column for each output."""
    fitted = model._fitted
    rows = Matrix(X).checked(np.inf)
    return fitted.margins(rows, slice(0, rows.n_rows), rows.n_rows, fitted.shifts)


def storage_of(model, term="weights"):
    return model._fitted.state.tables[term].storage


def bits(model):
    """A digest of all that a pickle of the model would hold."""
    return joblib.hash(model.__getstate__())


def assert_same_model(one, other):
    for name in ("coef_", "intercept_", "factors_", "t_", "progressive_loss_"):
        np.testing.assert_array_equal(getattr(one, name, None), getattr(other, name, None), name)


def use_storage(monkeypatch, kind):
    """Make every table by column "dense", "array" or "sparse", which is a hash map."""

    def best_layout(shapes, n_seen, n_more, *_):
        n_features = shapes[0].n_features
        if kind == "dense":
            return index.dense(n_features)
        n_room = n_seen + n_more
        return index.slot_array(n_features, n_room) if kind == "array" else index.hash_map(n_room)

    monkeypatch.setattr(layouts, "best_layout", best_layout)


def use_all_threads(monkeypatch):
    """With `n_jobs` above 1, start the thread that loads rows, whether or not that pays."""
    monkeypatch.setattr(blocks, "wants_loader", lambda n_jobs, *_: (n_jobs or 1) > 1)


def make_ids(n_rows=3000, n_columns=4000, n_classes=2, seed=0, dtype=np.float32):
    """Rows of eight ids with a long tail, after one column of prices, and their labels."""
    rng = np.random.default_rng(seed)
    ids = 1 + (rng.random((n_rows, 8)) ** 3 * (n_columns - 1)).astype(np.int64)
    prices = rng.normal(size=n_rows)
    rows = np.repeat(np.arange(n_rows), 8)
    X = sp.csr_matrix((np.ones(ids.size), (rows, ids.ravel())), (n_rows, n_columns))
    X += sp.csr_matrix((2 + prices, (np.arange(n_rows), np.zeros(n_rows, int))), X.shape)
    scores = X @ rng.normal(size=(n_columns, n_classes))
    return X.astype(dtype), (scores - scores.mean(0) + rng.gumbel(size=scores.shape)).argmax(axis=1)


def widened(X, n_columns):
    """The same rows in the same order of columns, spread over a much wider matrix."""
    step = n_columns // X.shape[1]
    indices, indptr = X.indices.astype(np.int64) * step, X.indptr.astype(np.int64)
    return sp.csr_matrix((X.data, indices, indptr), (X.shape[0], n_columns))
