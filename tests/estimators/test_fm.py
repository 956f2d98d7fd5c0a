"""What is particular to factorization machines. They share the other estimator tests too."""

from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.stats import kstest, uniform
from sklearn.base import clone
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import OneHotEncoder
from support import in_order, make_data, storage_of
from twin import Twin, Weights, pairwise

from skftrl import FMClassifier, FMRegressor, FTRLRegressor
from skftrl.schedules import PiecewiseSchedule

X, Y = make_data(100)


def test_margin_is_the_sum_over_pairs():
    model = FMRegressor(n_factors=5, random_state=0).fit(X, 100 + 30 * Y)
    v = model.factors_
    expected = [
        model.intercept_[0]
        + model.coef_ @ x
        + sum(v[i] @ v[j] * x[i] * x[j] for i, j in combinations(range(30), 2))
        for x in X[:10].toarray()
    ]
    assert v.shape == (30, 5)
    assert_allclose(model.predict(X[:10]), expected)


def test_gradient_equals_finite_differences():
    rng = np.random.default_rng(0)
    v, x = rng.normal(size=(6, 3)), rng.normal(size=6)
    numeric = approx_fprime(v.ravel(), lambda flat: pairwise(flat.reshape(6, 3), x)[0])
    assert_allclose(pairwise(v, x)[1].ravel(), numeric, atol=1e-5)


@pytest.mark.parametrize("n_factors", [1, 7, 16, 17, 32, 56])
@pytest.mark.parametrize(("dtype", "atol"), [(np.float32, 2e-5), (np.float64, 1e-10)])
@pytest.mark.parametrize(("kind", "loss"), [(FMClassifier, "log_loss"), (FMRegressor, "huber")])
@pytest.mark.parametrize(("l1", "shrinkage"), [(0.01, 0.1), (0, 0.1), (0, 1000)])
def test_core_equals_twin(kind, loss, dtype, atol, n_factors, l1, shrinkage):
    rule = {"learning_rate": 0.05, "l1": l1, "l2": 0.5, "l2_shrinkage": shrinkage}
    params = {f"factor_{name}": value for name, value in rule.items()}
    model = in_order(kind, loss=loss, n_factors=n_factors, **params).fit(X.astype(dtype), Y)
    factors = Weights((30, n_factors), is_vector=True, **rule)
    # A weight so small that it rounds to 0 shows each feature to the model, and teaches nothing.
    drawn = (
        clone(model).set_params(factor_l2_shrinkage=0).fit(X.astype(dtype), Y, np.full(100, 1e-300))
    )
    factors.z[:] = storage_of(drawn, "factors").take(np.arange(30))[:, :n_factors]
    twin = Twin((30, 1), loss, factors=factors, learning_rate=0.3).learn(X.astype(dtype), Y)
    assert_allclose(model.factors_, factors.w(), atol=atol)
    assert_allclose(model.coef_.ravel(), twin.weights.w().ravel(), atol=atol)


@pytest.mark.parametrize("n_values", [2, 10])
def test_learns_xor_of_two_fields(n_values):
    fields = np.random.default_rng(0).integers(0, n_values, (2000, 2))
    rows, y = OneHotEncoder().fit_transform(fields), fields.sum(axis=1) % 2
    assert FMClassifier(random_state=0).fit(rows, y).score(rows, y) >= 0.99


@pytest.mark.parametrize("rate", ["auto", 0.1])
@pytest.mark.parametrize("n_features", [5, 200])
def test_standardised_dense_data_does_not_diverge(n_features, rate):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4000, n_features))
    y = rows @ rng.normal(size=n_features) + rng.normal(size=4000)
    linear, factored = (
        kind(learning_rate=rate, random_state=0)
        .fit(rows[:3000], y[:3000])
        .score(rows[3000:], y[3000:])
        for kind in (FTRLRegressor, FMRegressor)
    )
    assert factored > linear - 0.03


@pytest.mark.parametrize("n_factors", [3, 16])
def test_initial_factors_follow_their_distribution(n_factors):
    still = {"schedule": PiecewiseSchedule({0: 0}), "factor_init": uniform(0.1, 0.2)}
    model = in_order(FMRegressor, n_factors=n_factors, **still).fit(sp.eye(5000), np.ones(5000))
    assert kstest(model.factors_.ravel(), uniform(0.1, 0.2).cdf).pvalue > 0.001
    assert np.abs(np.corrcoef(model.factors_.T) - np.eye(n_factors)).max() < 0.06


def test_unseen_feature_adds_nothing():
    model = FMClassifier().fit(sp.hstack([X, X * 0]), Y)
    assert not model.factors_[30:].any()
    assert_allclose(
        model.decision_function(sp.hstack([X, X])), model.decision_function(sp.hstack([X, X * 0]))
    )


def test_refusals():
    with pytest.raises(ValueError, match="could never learn"):
        FMClassifier(factor_init="zeros").fit(X, Y)
    with pytest.raises(ValueError, match="`n_factors` was 16"):
        FMClassifier().fit(X, Y).set_params(n_factors=4).partial_fit(X, Y)
    with pytest.raises(ValueError, match="MultiOutputRegressor"):
        FMRegressor().fit(X, np.c_[Y, Y])


def test_more_classes_go_through_one_vs_rest():
    rows, y = make_data(n_classes=3)
    with pytest.raises(ValueError, match="OneVsRestClassifier"):
        FMClassifier().fit(rows, y)
    assert OneVsRestClassifier(FMClassifier(random_state=0)).fit(rows, y).score(rows, y) > 0.8


def make_ratings(n_side, n_rows=30_000):
    """Ratings that follow from hidden tastes, beside fields that do not matter."""
    rng = np.random.default_rng(0)
    fields = rng.integers([300, 100, *range(3, 3 + n_side)], size=(n_rows, 2 + n_side))
    users, items = rng.normal(size=(300, 2)), rng.normal(size=(100, 2))
    y = (users[fields[:, 0]] * items[fields[:, 1]]).sum(axis=1) + rng.normal(size=n_rows)
    rows = OneHotEncoder().fit_transform(fields)
    return rows[5000:], y[5000:], rows[:5000], y[:5000]


def test_fields_that_do_not_matter_leave_the_factors_learning():
    rows, y, test_rows, test_y = make_ratings(8)
    model = FMClassifier(random_state=0).fit(rows, y > 0)
    assert model.score(test_rows, test_y > 0) > 0.69


@pytest.mark.parametrize("scale", [1, 100])
def test_factors_start_in_a_stream(scale):
    rows, y, test_rows, test_y = make_ratings(0)
    model = FMClassifier(random_state=0)
    for part in np.split(np.arange(25_000), 25):
        model.partial_fit(scale * rows[part], y[part] > 0)
    assert model.score(scale * test_rows, test_y > 0) > 0.69


def test_factors_do_no_harm_where_pairs_do_not_matter():
    rng = np.random.default_rng(0)
    rows = OneHotEncoder().fit_transform(rng.integers(100, size=(6000, 20)))
    y = rows @ rng.normal(0, 0.3, 2000) + rng.normal(size=6000)
    for max_iter in (1, 5):
        linear, factored = (
            kind(max_iter=max_iter, random_state=0)
            .fit(rows[1000:], y[1000:])
            .score(rows[:1000], y[:1000])
            for kind in (FTRLRegressor, FMRegressor)
        )
        assert factored > linear - 0.02
