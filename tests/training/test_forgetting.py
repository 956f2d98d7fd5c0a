"""`half_life`."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from pytest import approx
from support import ALL, assert_same_model, in_order, make_data
from twin import Twin

from skftrl import FTRLClassifier
from skftrl._input.batch import shuffled

X, Y = make_data(600)


@pytest.mark.slow
@pytest.mark.parametrize("half_life", [0.01, 2, 100])
@pytest.mark.parametrize(("dtype", "atol"), [(np.float32, 1e-5), (np.float64, 1e-10)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_equals_shrinking_everything_after_each_row(half_life, dtype, atol, n_classes):
    rows, y = make_data(600, n_classes=n_classes, dtype=dtype)
    params = {"learning_rate": 0.3, "l1": 0.1, "l2": 0.2, "half_life": half_life}
    if n_classes == 2:
        twin = Twin((30, 1), "log_loss", **params).learn(rows, y)
    else:
        twin = Twin((30, 3), "softmax", **params).learn(rows, np.eye(3)[y])
    model = in_order(FTRLClassifier, **params).fit(rows, y)
    assert_allclose(model.coef_.T, twin.weights.w(), atol=atol)
    assert_allclose(model.intercept_, twin.intercept.w(), atol=atol)


@pytest.mark.parametrize(("dtype", "atol"), [(np.float32, 1e-5), (np.float64, 1e-10)])
def test_equals_the_twin_all_the_way_between_two_folds(dtype, atol):
    rows, model = X.astype(dtype), in_order(FTRLClassifier, half_life=2)
    twin = Twin((30, 1), "log_loss", learning_rate=0.3, half_life=2)
    for part in np.split(np.arange(600), 40):
        model.partial_fit(rows[part], Y[part], [0, 1])
        assert_allclose(model.coef_.T, twin.learn(rows[part], Y[part]).weights.w(), atol=atol)


@pytest.mark.slow
def test_half_life_can_change_on_the_way():
    model, twin = in_order(FTRLClassifier), Twin((30, 1), "log_loss", learning_rate=0.3)
    for twin.half_life in (1000, 2, None, 30):
        model.set_params(half_life=twin.half_life).partial_fit(X, Y)
        assert_allclose(model.coef_.T, twin.learn(X, Y).weights.w(), atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("beta", [1e-9, 1])
def test_finite_over_10_000_half_lives(kind, beta):
    model = in_order(kind, half_life=1.5, max_iter=25, beta=beta)
    assert np.isfinite(model.fit(X.astype(np.float32), Y).predict(X)).all()
    assert np.isfinite(model.coef_).all() and model.t_ == 15_000


def test_follows_a_change_and_drops_stale_features():
    rows, y = sp.block_diag([X, X, X], format="csr"), np.tile(Y, 3)
    model = FTRLClassifier(half_life=100, l1=0.5, max_iter=1).fit(rows, y)
    assert not model.coef_[0, :30].any()
    assert model.score(rows[-600:], Y) == approx(0.85, abs=0.1)
    assert model.partial_fit(rows[-600:], 1 - Y).score(rows[-600:], 1 - Y) > 0.75


def test_rows_are_shuffled_within_a_tenth_of_the_half_life():
    order = shuffled(range(1000), 0, 0, 50)
    assert (order // 50 == np.arange(1000) // 50).all() and (order != np.arange(1000)).mean() > 0.9
    never, slowly = (in_order(FTRLClassifier, half_life=h, shuffle=True) for h in (None, 1e12))
    assert slowly.fit(X, Y).coef_ == approx(never.fit(X, Y).coef_, abs=1e-6)
    quickly = in_order(FTRLClassifier, half_life=15, shuffle=True).fit(X, Y)
    assert_same_model(quickly, in_order(FTRLClassifier, half_life=15).fit(X, Y))


def test_needs_the_square_root():
    with pytest.raises(ValueError, match=r"needs learning_rate_power=-0\.5"):
        FTRLClassifier(half_life=50, learning_rate_power=-1).fit(X, Y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_model_that_forgets_at_once_can_be_saved(dtype):
    rows = np.eye(4, dtype=dtype)
    model = FTRLClassifier(half_life=1e-18).fit(rows, [0, 1, 0, 1])
    loaded = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))
