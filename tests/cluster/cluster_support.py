"""Data in blocks, and estimators, that the tests of `skftrl.distributed` share."""

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn.base import is_classifier
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.utils.class_weight import compute_sample_weight

from skftrl import FTRLClassifier, FTRLRegressor


def make(n_rows, seed):
    """Five one-hot fields of 40 values, and three margins for each row."""
    rng = np.random.default_rng(seed)
    columns = (40 * rng.random((n_rows, 5)) ** 2).astype(int) + 40 * np.arange(5)
    X = sp.csr_matrix(
        (np.ones(columns.size), columns.ravel(), 5 * np.arange(n_rows + 1)), (n_rows, 200)
    )
    margins = X @ np.random.default_rng(0).normal(0, 0.7, (200, 3))
    noisy = margins + rng.logistic(size=margins.shape)
    return X, {
        "binary": (noisy[:, 0] > 0).astype(int),
        "text": np.array(["a", "b", "c"])[noisy.argmax(1)],
        "multilabel": (noisy > 0).astype(int),
        "number": 150 + 20 * noisy[:, 0],
        "numbers": noisy * [1, 2, 3],
        "exact": margins[:, 0],
        "count": rng.poisson(np.exp(0.5 * margins[:, 0])),
        "rate": expit(noisy[:, 0]),
        "amount": rng.poisson(np.exp(0.3 * margins[:, 0])) * rng.gamma(5, 20, n_rows),
    }


X, TARGETS = make(8000, 1)
X_TEST, TEST_TARGETS = make(8000, 2)
Y = TARGETS["binary"]
QUARTERS = (2000,) * 4


def joined(blocks):
    """A Dask array of exactly these blocks."""
    name = f"blocks-{dask.base.tokenize(blocks)}"
    rest = blocks[0].shape[1:]
    graph = {(name, i, *(0 for _ in rest)): block for i, block in enumerate(blocks)}
    chunks = (tuple(block.shape[0] for block in blocks), *((size,) for size in rest))
    return da.Array(graph, name, chunks, meta=blocks[0][:0])


def cut(array, sizes=QUARTERS):
    ends = np.cumsum(sizes)
    return [array[end - size : end] for size, end in zip(sizes, ends, strict=True)]


def split(array, sizes=QUARTERS):
    return joined(cut(array, sizes))


def classifier(**params):
    return FTRLClassifier(**{"max_iter": 1, "random_state": 0, **params})


def regressor(**params):
    return FTRLRegressor(**{"max_iter": 1, "random_state": 0, **params})


def error(model, target):
    y = TEST_TARGETS[target]
    if not is_classifier(model):
        return mean_squared_error(y, model.predict(X_TEST))
    if target == "multilabel" or not hasattr(model, "predict_proba"):
        return np.mean(model.predict(X_TEST) != y)
    weights = compute_sample_weight(model.class_weight, y)
    return log_loss(y, model.predict_proba(X_TEST), sample_weight=weights)


def assert_same(model, other):
    assert_array_equal(model.coef_, other.coef_)
    assert_array_equal(model.intercept_, other.intercept_)
