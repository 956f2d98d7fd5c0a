"""The intercept carries the base rate, so that what a model has not met counts as average."""

import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from pytest import approx
from scipy.special import expit, softmax

from skftrl import FMClassifier, FTRLClassifier, FTRLRegressor, NeuralFMClassifier

RNG = np.random.default_rng(0)
N_ROWS = 30_000
NOTHING = np.zeros((N_ROWS, 1))


def with_ones(columns, width=40):
    indptr = columns.shape[1] * np.arange(len(columns) + 1)
    return sp.csr_matrix((np.ones(columns.size), columns.ravel(), indptr), (len(columns), width))


SHOP_AND_MONTH = with_ones(np.c_[RNG.integers(10, size=N_ROWS), np.full((N_ROWS, 3), [10, 11, 12])])
NEXT_MONTH = with_ones(np.c_[np.arange(10), np.full((10, 3), [20, 21, 22])])


def streamed(model, X, y, size=1000, **keywords):
    for start in range(0, len(y), size):
        part = slice(start, start + size)
        model.partial_fit(X[part], y[part], **{k: value[part] for k, value in keywords.items()})
    return model


@pytest.mark.slow
@pytest.mark.parametrize("train", [streamed, lambda model, X, y: model.fit(X, y)])
@pytest.mark.parametrize("kind", [FTRLClassifier, FMClassifier, NeuralFMClassifier])
def test_a_new_month_is_average(kind, train):
    y = RNG.random(N_ROWS) < 0.005
    model = train(kind(random_state=0, new_classes="add"), SHOP_AND_MONTH, y)
    assert 0.6 < model.predict_proba(NEXT_MONTH)[:, 1].mean() / y.mean() < 1.6


@pytest.mark.parametrize("normalize_y", [True, False])
@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_a_new_month_is_average_behind_a_log_link(loss, normalize_y):
    y = RNG.poisson(0.01, N_ROWS) * (1 if loss == "poisson" else 300)
    model = FTRLRegressor(loss, normalize_y=normalize_y, random_state=0)
    assert 0.6 < streamed(model, SHOP_AND_MONTH, y).predict(NEXT_MONTH).mean() / y.mean() < 1.6


def unmoving(kind=FTRLClassifier, **params):
    return kind(learning_rate=1e-12, **params)


def test_it_counts_weights_and_classes():
    y, weights = RNG.choice(3, N_ROWS, p=[0.9, 0.09, 0.01]), RNG.integers(1, 4, N_ROWS)
    model = unmoving(class_weight={2: 10}).fit(NOTHING, y, weights)
    totals = np.bincount(y, weights) * [1, 1, 10]
    assert_allclose(softmax(model.intercept_), totals / totals.sum(), rtol=1e-3)


def test_it_is_net_of_offsets():
    offsets = RNG.normal(-2, 1.5, (N_ROWS, 3))
    y = RNG.random(N_ROWS) < expit(offsets[:, 0] - 1)
    assert unmoving().fit(NOTHING, y, offset=offsets[:, 0]).intercept_ == approx(-1, abs=0.08)
    y = (offsets + RNG.gumbel(size=offsets.shape)).argmax(axis=1)
    assert np.ptp(unmoving().fit(NOTHING, y, offset=offsets).intercept_) < 0.05
    counts, model = RNG.poisson(np.exp(offsets[:, 0] + 2)), unmoving(FTRLRegressor, loss="poisson")
    assert streamed(model, NOTHING, counts, offset=offsets[:, 0]).intercept_ == approx(2, abs=0.08)


def test_it_fades_with_the_half_life():
    y = RNG.random(N_ROWS) < np.where(np.arange(N_ROWS) < 15_000, 0.5, 0.05)
    assert expit(streamed(unmoving(half_life=1000), NOTHING, y).intercept_) == approx(
        0.05, abs=0.015
    )


def test_where_there_is_none():
    y = np.arange(N_ROWS) % 50 == 0
    for params in ({"loss": "hinge"}, {"fit_intercept": False}, {"standardize": False}):
        assert unmoving(**params).fit(NOTHING, y).intercept_ == approx(0, abs=1e-6)
    model = unmoving().fit(NOTHING, y, intercept_init=1).partial_fit(NOTHING, y)
    assert model.intercept_ == approx(1, abs=1e-6)


def test_one_stray_label_does_not_take_over():
    X = RNG.normal(size=(N_ROWS, 5))
    model = streamed(
        FTRLClassifier(new_classes="add"), X, (X[:, 0] + RNG.logistic(size=N_ROWS) > 0) * 1
    )
    assert model.partial_fit(X[:1], [9]).predict_proba(X)[:, 2].mean() < 1e-3


@pytest.mark.parametrize("loss", ["squared_error", "quantile", "poisson", "tweedie"])
def test_a_first_prediction_does_not_see_its_target(loss):
    X = RNG.normal(size=(50, 2))
    one, other = (
        FTRLRegressor(loss, shuffle=False).partial_fit_predict(X, np.r_[np.arange(1, 50), last])
        for last in (5.0, 1436.2)
    )
    assert one.tolist() == other.tolist()
    assert FTRLRegressor(loss).partial_fit_predict([[1.0]], [7.0]) in (0, 1)


def test_a_batch_of_one_rare_label_is_learned_with_one_message():
    model = streamed(FTRLClassifier(), SHOP_AND_MONTH, np.arange(N_ROWS) % 500 == 0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.partial_fit(SHOP_AND_MONTH[:2000], np.zeros(2000, bool))  # a quiet day
        with pytest.raises(UserWarning, match=r"All 57 rows .* label True.* mix in other rows"):
            model.partial_fit(SHOP_AND_MONTH[:57], np.ones(57, bool))
    assert model.t_ == N_ROWS + 2000
    with pytest.warns(UserWarning) as caught:
        for _ in range(3):
            model = pickle.loads(pickle.dumps(model))
            model.partial_fit(SHOP_AND_MONTH[:57], np.ones(57, bool))
    assert len(caught) == 1 and caught[0].filename == __file__
    assert model.t_ == N_ROWS + 2000 + 3 * 57
