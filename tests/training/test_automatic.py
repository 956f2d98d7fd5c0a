"""The automatic rate and `normalize_y`, in `fit` and at the start of a stream."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import make_data

from skftrl import FTRLClassifier, FTRLRegressor
from skftrl._rates.line_search import line_search
from skftrl.schedules import PiecewiseSchedule

X, Y = make_data(4000)
RNG = np.random.default_rng(1)
SIGNAL = X @ RNG.normal(size=30)
TARGET = SIGNAL + RNG.normal(size=4000)
ONES = np.ones((4000, 1))


def test_line_search_stops_at_each_least_loss():
    best = np.array([1, 8, 1 / 16, 2])
    assert_allclose(line_search(np.ones(4), lambda rates: abs(np.log(rates / best)))[0], best)
    assert line_search(np.ones(1), lambda rates: 1 / rates)[0] == 2**29


def test_line_search_ends_between_two_steps():
    best = 2 ** np.array([0.25, 2.75, -3.25, -0.25])
    assert_allclose(line_search(np.ones(4), lambda rates: 1 + np.log(rates / best) ** 2)[0], best)


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_defaults_match_a_batch_model_at_any_scale(scale):
    y = (SIGNAL + 3 + np.random.default_rng(0).logistic(size=4000) > 0).astype(int)
    batch = LogisticRegression().fit(X[:3000], y[:3000]).predict_proba(X[3000:])
    model = FTRLClassifier(random_state=0).fit(X[:3000] * scale, y[:3000])
    loss = log_loss(y[3000:], model.predict_proba(X[3000:] * scale))
    assert loss < 1.05 * log_loss(y[3000:], batch)


def test_few_rows_take_the_starting_rate():
    rows = np.tile(np.r_[3.0, 4.0, np.zeros(98)], (100, 1))
    assert FTRLClassifier(max_iter=4).fit(rows, Y[:100]).learning_rate_ == approx(1 / 10)
    stopped = FTRLClassifier(max_iter=100, early_stopping=True).fit(rows, Y[:100])
    assert stopped.learning_rate_ == approx(1 / 5 / 5**0.5)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "absolute_error", "quantile"])
@pytest.mark.parametrize(("shift", "scale"), [(150, 40), (0, 1e-100), (-1e6, 1)])
def test_units_of_the_target_make_no_difference(loss, shift, scale):
    plain = FTRLRegressor(loss, l1=1, random_state=0).fit(X, TARGET)
    moved = FTRLRegressor(loss, l1=1, random_state=0).fit(X, shift + scale * TARGET)
    assert_allclose(moved.coef_ / scale, plain.coef_, atol=1e-6)
    assert_allclose(
        (moved.predict(X) - shift) / scale, X @ plain.coef_ + plain.intercept_, atol=1e-5
    )
    power = 2 if loss in ("squared_error", "huber") else 1
    assert moved.progressive_loss_ / scale**power == approx(plain.progressive_loss_)


def test_without_an_intercept_it_only_scales():
    model = FTRLRegressor(fit_intercept=False, random_state=0).fit(ONES, 150 + TARGET)
    assert model.intercept_ == 0
    assert model.coef_ == approx(150, rel=0.01)


@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_quantile_is_covered(quantile):
    model = FTRLRegressor("quantile", quantile=quantile, random_state=0).fit(X, TARGET)
    assert np.mean(model.predict(X) > TARGET) == approx(quantile, abs=0.02)


@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
def test_robust_losses_ignore_outliers(loss):
    y = np.where(np.arange(4000) % 50, TARGET, 1e9)
    assert FTRLRegressor(loss, random_state=0).fit(X, y).score(X, SIGNAL) > 0.99


@pytest.mark.parametrize("y", [np.full(4000, 0.1), 1e3 * (np.arange(4000) % 10 == 0)])
def test_targets_with_no_spread(y):
    model = FTRLRegressor("absolute_error", random_state=0).fit(X, y)
    assert np.median(model.predict(X)) == approx(np.median(y), abs=0.01 * y.max())


def test_exposure_as_weight_or_as_offset():
    rng = np.random.default_rng(0)
    exposure = rng.uniform(0.1, 2, 4000)
    counts = rng.poisson(exposure * np.exp(0.2 * SIGNAL - 1))
    model = FTRLRegressor("poisson", learning_rate=0.03, random_state=0)
    by_weight = model.fit(X, counts / exposure, exposure).predict(X)
    assert_allclose(model.fit(X, counts, offset=np.log(exposure)).predict(X), by_weight, rtol=1e-4)
    assert model.predict(X, offset=np.log(exposure)).sum() == approx(counts.sum(), rel=0.03)


@pytest.mark.parametrize("normalize_y", [True, False])
def test_large_counts_with_many_zeros_are_unbiased(normalize_y):
    y = 5000.0 * (np.random.default_rng(0).random(4000) < 0.2)
    model = FTRLRegressor("poisson", normalize_y=normalize_y, random_state=0).fit(ONES, y)
    assert model.predict(ONES[:1]) == approx(y.mean(), rel=0.1)


def test_rates_with_impressions_as_weights():
    rng = np.random.default_rng(0)
    shown, truth = rng.integers(1, 200, 4000), 1 / (1 + np.exp(3 - 0.3 * SIGNAL))
    model = FTRLRegressor("log_loss", random_state=0)
    assert model.fit(X, rng.binomial(shown, truth) / shown, shown).score(X, truth) > 0.98


def test_single_rows_do_as_well_as_one_batch():
    y, model = 150 + 40 * TARGET, FTRLRegressor(random_state=0)
    for i in range(2000):
        model.partial_fit(X[i], y[i : i + 1])
    whole = FTRLRegressor(random_state=0).partial_fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > whole.score(X[2000:], y[2000:]) - 0.005


def test_a_fit_goes_on_from_a_single_row():
    model = FTRLRegressor(warm_start=True).partial_fit(X[:1], TARGET[:1]).fit(X[:900], TARGET[:900])
    assert model.t_ == 4501 and model.score(X, TARGET) > 0.8


@pytest.mark.parametrize(
    "change", [{"learning_rate": 1e-9}, {"learning_rate": 9, "schedule": PiecewiseSchedule({0: 0})}]
)
def test_new_settings_keep_the_weights(change):
    model = FTRLRegressor().partial_fit(X[:1000], TARGET[:1000])
    before = model.coef_
    model = pickle.loads(pickle.dumps(model.set_params(**change)))
    assert_allclose(model.partial_fit(X, TARGET).coef_, before, atol=1e-6)


def test_new_settings_after_a_single_row():
    scores = []
    for seed in range(40):
        model = FTRLRegressor(random_state=seed).partial_fit(X[:1], [150]).set_params(l1=0.1)
        scores.append(model.partial_fit(X, 150 + 40 * TARGET).score(X, 150 + 40 * SIGNAL))
    assert np.median(scores) > 0.99
    assert min(scores) > 0.97  # as low as a model that had these settings from the start


@pytest.mark.parametrize("n_rows", [150, 4000])
def test_weights_that_sum_to_one(n_rows):
    y = (SIGNAL > 5)[:n_rows]
    model = FTRLClassifier(random_state=0).fit(X[:n_rows], y, np.full(n_rows, 1 / n_rows))
    assert model.predict_proba(X[:n_rows])[:, 1].mean() == approx(y.mean(), abs=0.01)


def test_rate_does_not_run_away_on_separable_data():
    fields = np.random.default_rng(0).integers(0, [500, 2, 2], (20_000, 3))
    pair = 2 * fields[:, 1] + fields[:, 2]
    rows = OneHotEncoder().fit_transform(np.c_[fields, pair])
    model = FTRLClassifier(l1=1, random_state=0).partial_fit(rows, pair == 3)
    assert model.learning_rate_ < 50 and model.progressive_loss_ < 0.01


def test_an_odd_first_row_does_not_set_the_rate():
    prices = np.random.default_rng(0).normal(20_000, 3000, (4000, 1))
    scaler, model = StandardScaler(with_mean=False), FTRLRegressor(random_state=0)
    for part in np.split(prices, range(1, 4000, 200)):  # a single row is left unscaled
        model.partial_fit(scaler.partial_fit(part).transform(part), part[:, 0] / 100)
    assert model.score(scaler.transform(prices), prices[:, 0] / 100) > 0.99


@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
def test_residue_in_the_target_is_no_scale(loss):
    is_large = np.arange(4000) % 10 < 3
    y = np.where(is_large, 50, 1e-14 * (np.arange(4000) % 3))
    model = FTRLRegressor(loss, random_state=0).fit(np.c_[is_large, ~is_large], y)
    assert_allclose(model.predict(np.eye(2)), [50, 0], atol=0.5)
