"""Warm starts, factors, scales, sparse storage and threads on Dask."""

from functools import partial

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from cluster_support import TARGETS, X, Y, assert_same, classifier, error, regressor, split
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from support import bits, use_storage

from skftrl import FMClassifier, distributed
from skftrl._training import blocks

pytestmark = pytest.mark.usefixtures("one_thread")

NEVER = da.from_delayed(dask.delayed(pytest.fail)("X was computed"), X.shape, float)


def factors(**params):
    return FMClassifier(**{"max_iter": 1, "n_factors": 3, "random_state": 0, **params})


@pytest.mark.parametrize("make", [classifier, partial(factors, factor_learning_rate=0.1)])
@pytest.mark.parametrize("params", [{}, {"schedule": "cosine"}, {"class_weight": "balanced"}])
def test_a_warm_start_on_one_block_is_that_in_memory(make, params):
    model = make(warm_start=True, shuffle=False, learning_rate=0.1, **params).fit(X[:500], Y[:500])
    before = bits(model.set_params(max_iter=2, l2=1))
    found = distributed.fit(model, split(X[500:1000], [500]), Y[500:1000], n_rounds=2)
    assert bits(model) == before
    model.fit(X[500:1000], Y[500:1000])
    assert_allclose(found.decision_function(X), model.decision_function(X), atol=1e-8)
    assert (found.t_, found.n_iter_) == (model.t_, model.n_iter_) == (1500, 2)


@pytest.mark.parametrize("n_rows", [50, 4000])
def test_a_warm_start_goes_on_from_a_stream(n_rows):
    model = classifier(warm_start=True).partial_fit(X[:n_rows], Y[:n_rows])
    found = distributed.fit(model, split(X[4000:], [2000, 2000]), Y[4000:])
    assert found.t_ == n_rows + 4000
    assert error(found, "binary") < 1.02 * error(model.fit(X[4000:], Y[4000:]), "binary")


def test_a_warm_start_refuses_what_it_cannot_go_on_from():
    model = classifier(warm_start=True).fit(X, Y)
    with pytest.raises(ValueError, match="In block 0: the number of columns of X is 9"):
        distributed.fit(model, split(X[:, :9]), Y)
    with pytest.raises(ValueError, match="unknown label"):
        distributed.fit(model, split(X), Y + 1)
    with pytest.raises(ValueError, match="compact model"):
        distributed.fit(model.compact(), NEVER, Y)
    with pytest.raises(ValueError, match="`loss` was 'log_loss'"):
        distributed.fit(model.set_params(loss="hinge"), NEVER, Y)


def test_new_classes_are_added():
    y = TARGETS["text"]
    model = classifier(warm_start=True, new_classes="add", class_weight={"d": 2})
    model.fit(X[y != "a"], y[y != "a"])
    found = distributed.fit(model, split(X), y, n_rounds=2)
    assert found.classes_.tolist() == list("abc")
    assert found.score(X, y) > 0.98 * model.fit(X, y).score(X, y)
    found = distributed.fit(clone(model), split(X), y, classes=["c", "d"], n_rounds=1)
    assert found.classes_.tolist() == list("abcd")


def test_factors_learn_pairs():
    rng = np.random.default_rng(0)
    ids = rng.integers(20, size=(8000, 2))
    rows = sp.csr_matrix(np.c_[np.eye(20)[ids[:, 0]], np.eye(20)[ids[:, 1]]])
    y = ids.sum(axis=1) % 2
    model = distributed.fit(factors(max_iter=2), split(rows), y, n_rounds=4)
    assert model.score(rows, y) > 0.99
    with pytest.raises(ValueError, match="Only binary classification"):
        distributed.fit(factors(), split(X), TARGETS["text"])


def in_units(n_rows, seed):
    rng = np.random.default_rng(seed)
    standard = rng.normal(size=(n_rows, 2))
    return standard * [1e-3, 1e4] + [5, 1e6], standard @ [3, -3] + rng.normal(0, 0.1, n_rows)


def test_scales_come_from_all_blocks_and_a_wild_row_costs_little():
    rows, y = in_units(8000, 0)
    order = rows[:, 1].argsort()
    rows, y = rows[order], y[order]
    rows[4007, 0] = 1e9
    model = distributed.fit(regressor(max_iter=2), split(rows), y)
    assert (model.standardized_.tolist(), model.t_) == ([0, 1], 16000)
    assert model.score(*in_units(1000, 1)) > 0.99


def test_a_warm_start_renews_the_scales_that_new_data_has_outgrown():
    rows, y = in_units(8000, 0)
    model = regressor(warm_start=True).fit(rows * [1, 0], y)
    assert distributed.fit(model, split(rows - [0, 1e6]), y).score(rows - [0, 1e6], y) > 0.95


def test_far_rows_that_are_the_frauds_rank_first():
    rng = np.random.default_rng(0)
    rows, y = rng.lognormal(size=(8000, 20)), rng.random(8000) < 0.003
    rows[y, 0] *= 200
    model = distributed.fit(classifier(), split(rows), y)
    assert roc_auc_score(y, model.decision_function(rows)) > 0.99


def test_wild_targets_cost_little():
    rows, y = in_units(8000, 0)
    y[[400, 1600, 2700]] = 1e9
    assert distributed.fit(regressor(max_iter=2), split(rows), y).score(*in_units(1000, 1)) > 0.99


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [classifier(max_iter=2, inclusion=0.3, l1=0.1), factors(early_stopping=True)],
)
@pytest.mark.parametrize("kind", ["sparse", "array"])
def test_sparse_storage_gives_the_same_bits_at_any_width(estimator, kind, monkeypatch):
    expected = distributed.fit(estimator, split(X), Y, n_rounds=3)
    assert expected._model.state.index.is_dense
    wide = sp.csr_matrix((X.data, X.indices, X.indptr), (8000, 2**40))
    model = distributed.fit(estimator, split(wide), Y, n_rounds=3)
    assert_array_equal(model.decision_function(wide), expected.decision_function(X))
    use_storage(monkeypatch, kind)
    assert_same(distributed.fit(estimator, split(X), Y, n_rounds=3), expected)


def test_columns_beyond_32_bits_are_learned():
    columns = X.indices.astype(np.int64) << 32
    wide = sp.csr_matrix((X.data, columns, X.indptr), (8000, 2**40))
    model, expected = (distributed.fit(classifier(), split(one), Y) for one in (wide, X))
    assert_array_equal(model.decision_function(wide), expected.decision_function(X))


def test_factors_at_the_width_of_a_hasher():
    wide = sp.csr_matrix((X.data, X.indices, X.indptr), (8000, 2**18))
    model, expected = (distributed.fit(factors(), split(rows), Y, n_rounds=3) for rows in (wide, X))
    assert not model._model.state.index.is_dense
    assert_array_equal(model.predict(wide), expected.predict(X))


def test_threads_give_the_same_bits(monkeypatch):
    monkeypatch.setattr(blocks, "_FEWEST_UPDATES", 100)
    one, two = (
        distributed.fit(classifier(max_iter=2, n_jobs=n_jobs), split(X), Y, n_rounds=2)
        for n_jobs in (1, 2)
    )
    assert_same(one, two)
