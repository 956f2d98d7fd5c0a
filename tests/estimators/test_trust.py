"""`partial_fit_predict` and `predict_uncertainty`."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_squared_error
from support import ALL, bits, in_order, make_data, make_ids
from twin import Twin

from skftrl import FMClassifier, FTRLClassifier, FTRLRegressor, ProgressiveSearch

X, Y = make_data(3000)
THREE = make_data(3000, n_classes=3)[1]


@pytest.mark.parametrize("params", [{}, {"standardize": True}], ids=str)
@pytest.mark.parametrize("kind", ALL)
def test_learns_the_bits_of_partial_fit(kind, params):
    one, other = (kind(random_state=0, **params) for _ in range(2))
    for part in np.split(np.arange(3000), [20, 21, 700, 2400]):
        assert one.partial_fit_predict(X[part], Y[part]).shape == (len(part),)
        assert bits(one) == bits(other.partial_fit(X[part], Y[part]))


@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "predict_log_proba", "decision_function"]
)
@pytest.mark.parametrize("y", [Y, THREE, np.c_[Y, THREE == 1]], ids=["two", "three", "multilabel"])
def test_returns_what_the_method_gave_just_before(y, method):
    model, by_row = (in_order(FTRLClassifier).fit(X[:50], y[:50]) for _ in range(2))
    offset, expected = np.sin(np.arange(90)).reshape(30, 3)[:, : len(model.intercept_)], []
    for i in range(30):
        expected.append(getattr(by_row, method)(X[i], offset=offset[i : i + 1])[0])
        by_row.partial_fit(X[i], y[i : i + 1], offset=offset[i : i + 1])
    found = model.partial_fit_predict(X[:30], y[:30], offset=offset, method=method)
    assert_array_equal(found, expected)


@pytest.mark.parametrize("params", [{}, {"inclusion": 0.5}], ids=str)
def test_loss_agrees_with_the_progressive_loss_despite_shuffling(params):
    rows, weights = X.copy(), np.arange(3000) % 3
    rows.data[1000] = 300  # an outlier is predicted too
    model = FTRLClassifier(random_state=0, **params)
    found = model.partial_fit_predict(
        rows, THREE, sample_weight=weights, method="decision_function"
    )
    losses = np.logaddexp.reduce(found, axis=1) - found[np.arange(3000), THREE]
    assert np.average(losses, weights=weights) == approx(model.progressive_loss_)
    model, y = FTRLRegressor(random_state=0, **params), 100 + 30 * Y
    assert mean_squared_error(y, model.partial_fit_predict(rows, y)) / 2 == approx(
        model.progressive_loss_
    )


def test_rows_that_teach_nothing_are_predicted_too():
    model = FTRLClassifier()
    found = model.partial_fit_predict(X[:2], [0, 1], sample_weight=[0, 0], method="predict_proba")
    assert_array_equal(found, np.full((2, 2), 0.5))
    assert model.partial_fit_predict(X[:0], [], [0, 1], method="predict_proba").shape == (0, 2)
    expected = model.fit(X, Y).predict(X[:9])
    assert_array_equal(model.partial_fit_predict(X[:9], Y[:9], sample_weight=np.zeros(9)), expected)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (FTRLClassifier("hinge"), "predict_proba"),
        (FTRLRegressor(), "decision_function"),
        (FMClassifier(), None),
    ],
)
def test_a_method_that_the_model_lacks_is_refused_first(model, method):
    with pytest.raises(ValueError, match="`method` must be one of"):
        model.partial_fit_predict(X, Y, method=method)
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_search_answers_with_its_best_candidate(n_jobs):
    alone = FTRLClassifier(learning_rate=0.3, random_state=0)
    search = ProgressiveSearch(clone(alone), {"l1": [1e3] * 17 + [0]}, n_jobs=n_jobs)
    for model in (alone, search):
        model.partial_fit(X[:500], Y[:500])
    found, expected = (m.partial_fit_predict(X, Y, method="predict_proba") for m in (search, alone))
    assert_allclose(found, expected)
    assert log_loss(Y, found) < 0.5
    assert_allclose(search.predict_uncertainty(X), alone.predict_uncertainty(X))


@pytest.mark.slow
@pytest.mark.parametrize("half_life", [None, 100])
@pytest.mark.parametrize("n_passes", [1, 3])
def test_uncertainty_follows_its_formula(n_passes, half_life):
    params = {"learning_rate": 0.3, "beta": 2, "l2": 0.5, "half_life": half_life}
    twin = Twin((30, 3), "softmax", **params)
    for _ in range(n_passes):
        twin.learn(X[:200], np.eye(3)[THREE[:200]])
    model = in_order(FTRLClassifier, max_iter=n_passes, **params).fit(X[:200], THREE[:200])
    precision = twin.weights.n / n_passes + 2 / (0.3 * n_passes**0.5) + 0.5
    assert_allclose(model.predict_uncertainty(X), np.sqrt(X.power(2) @ (1 / precision)))


def test_uncertainty_is_in_the_units_of_the_margin():
    rows = X.toarray()
    plain = FTRLRegressor(standardize=True, random_state=0).fit(rows + 10, Y)
    moved = FTRLRegressor(standardize=True, random_state=0).fit(rows * 1e3 - 7e6, 50 * Y)
    assert plain.predict_uncertainty(rows).shape == (3000,)
    assert_allclose(
        moved.predict_uncertainty(rows * 1e3 - 7e6), 50 * plain.predict_uncertainty(rows + 10)
    )


def test_rare_features_are_more_uncertain():
    rows, y = make_ids()
    model = FTRLClassifier(standardize=False, random_state=0).fit(rows, y)
    scores = model.predict_uncertainty(sp.eye(4000, format="csr"))
    assert scores[1:20].max() < scores[-1000:].mean()
    with pytest.raises(ValueError, match="compact model has no uncertainty"):
        model.compact().predict_uncertainty(rows)
    assert not hasattr(FMClassifier(), "predict_uncertainty")


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_uncertainty_grows_with_a_target_that_is_not_normalised(loss):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 1))
    y, model = rows[:, 0] + rng.normal(size=2000), FTRLRegressor(loss, normalize_y=False)
    small, large = (model.fit(rows, unit * y).predict_uncertainty([[1.0]])[0] for unit in (1, 100))
    assert 0.5 < small * 2000**0.5 < 2 and 50 < large / small < 200
