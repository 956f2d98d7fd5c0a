"""What a first batch, a bad spell or an option must not do to a model for good."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import d2_tweedie_score, log_loss, roc_auc_score
from sklearn.preprocessing import OneHotEncoder
from support import make_ids, margins_of

from skftrl import (
    FieldHasher,
    FMClassifier,
    FMRegressor,
    FTRLClassifier,
    FTRLRegressor,
    NeuralFMClassifier,
    NeuralFMRegressor,
    OnlinePipeline,
)

CLASSIFIERS = [FTRLClassifier, FMClassifier, NeuralFMClassifier]
REGRESSORS = [FTRLRegressor, FMRegressor, NeuralFMRegressor]


def stream(model, X, y, size=500, weights=None, **options):
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        model.partial_fit(
            X[rows], y[rows], sample_weight=None if weights is None else weights[rows], **options
        )
    return model


def normal(n_rows, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, 6))


def clicks(n_rows, n_fields, n_values=200):
    """Fields with long tails as one-hot columns, field by field, and labels that all bear on."""
    rng = np.random.default_rng(0)
    values = rng.zipf(1.3, (n_rows, n_fields)) % n_values
    X = OneHotEncoder(categories=[range(n_values)] * n_fields).fit_transform(values)
    margins = X @ rng.normal(0, 0.3, X.shape[1])
    return X, rng.random(n_rows) < expit(margins - margins.mean() - 1)


def loss_of(model, X, y):
    return log_loss(y, model.predict_proba(X))


# What the first batch must not fix


@pytest.mark.slow
@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("seed", range(3))
def test_a_tweedie_stream_learns_amounts_in_any_unit(kind, seed):
    X = normal(12_000, seed)
    y = np.exp(0.5 * X[:, 0] - 0.3 * X[:, 1]) * np.random.default_rng(seed).gamma(4, 0.25, len(X))
    scores = []
    for unit in (1, 300_000, 1e-6):
        model = stream(kind("tweedie", random_state=seed), X[:10_000], unit * y[:10_000])
        scores.append(d2_tweedie_score(y[10_000:], model.predict(X[10_000:]) / unit, power=1.5))
    assert min(scores) > 0.5
    assert np.ptp(scores) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("size", [500, 10])
def test_fields_may_arrive_late(kind, size):
    X, y = clicks(12_000, 30)
    early = X[:2000].multiply(np.arange(X.shape[1]) < 400).tocsr()
    late, plain = (kind(random_state=0) for _ in range(2))
    stream(late, early, y[:2000], size, classes=[False, True])
    for model in (late, plain):
        stream(model, X[2000:10_000], y[2000:10_000], size, classes=[False, True])
    assert loss_of(late, X[10_000:], y[10_000:]) < 1.05 * loss_of(plain, X[10_000:], y[10_000:])


@pytest.mark.slow
@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("weight", [0.01, 1e-6])
def test_a_first_batch_may_have_small_weights(kind, weight):
    X, y = clicks(12_000, 10)
    plain, weighted = (
        loss_of(
            stream(kind(random_state=0), X[:10_000], y[:10_000], 500, w), X[10_000:], y[10_000:]
        )
        for w in (None, np.where(np.arange(10_000) < 500, weight, 1))
    )
    assert weighted < 1.01 * plain


@pytest.mark.slow
@pytest.mark.parametrize("kind", CLASSIFIERS + REGRESSORS)
@pytest.mark.parametrize("weight", [2.0**-13, 2.0**7])
@pytest.mark.parametrize("train", ["fit", "partial_fit"])
def test_the_size_of_the_weights_does_not_matter(kind, weight, train):
    X = normal(3000)
    y = X[:, 0] * X[:, 1] + X[:, 2] > 0
    plain, weighted = (
        getattr(kind(random_state=0), train)(X[:2000], y[:2000], sample_weight=w)
        for w in (None, np.full(2000, weight))
    )
    assert weighted.score(X[2000:], y[2000:]) == pytest.approx(
        plain.score(X[2000:], y[2000:]), abs=0.02
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_network_beats_a_constant_on_a_weighted_sample(seed):
    X, y = make_ids(60_000, seed=seed)
    rng = np.random.default_rng(seed)
    y = rng.random(len(y)) < np.where(y, 0.006, 0.0005)
    kept = np.flatnonzero((y | (rng.random(len(y)) < 0.01))[:40_000])
    model = NeuralFMClassifier(random_state=0).fit(X[kept], y[kept], np.where(y[kept], 1, 100))
    constant = log_loss(y[40_000:], np.full(20_000, y.mean()))
    assert loss_of(model, X[40_000:], y[40_000:]) < constant


# What must recover


@pytest.mark.slow
def test_a_network_that_forgets_can_still_learn_a_new_interaction():
    X = normal(102_000)
    y = X[:, 0] * X[:, 1] > 0
    y[:60_000] = X[:60_000, 2] + np.random.default_rng(0).logistic(size=60_000) > 0
    model = stream(NeuralFMClassifier(half_life=1000, random_state=0), X[:-2000], y[:-2000], 1000)
    assert model.score(X[-2000:], y[-2000:]) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [FMClassifier(), FMClassifier(factor_learning_rate=0.1), NeuralFMClassifier()],
    ids=str,
)
def test_factors_that_forget_can_still_learn_after_a_spell_without_events(model):
    X = normal(72_000)
    y = (X[:, 0] * X[:, 1] > 0) & (np.arange(len(X)) >= 50_000)
    model.set_params(half_life=1000, random_state=0)
    stream(model, X[:-2000], y[:-2000], 1000, classes=[False, True])
    assert model.score(X[-2000:], y[-2000:]) > 0.85


@pytest.mark.slow
@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda y: np.r_[np.full(20, 999_999), y[20:]], id="wild targets"),
        pytest.param(lambda y: y / 1000, id="smaller unit"),
        pytest.param(lambda y: y * 1000, id="larger unit"),
        pytest.param(lambda y: y + 30, id="new level"),
    ],
)
def test_a_network_recovers_its_interactions(spoil):
    X = normal(26_000)
    y = X[:, 0] * X[:, 1] + X[:, 2] + 0.3 * np.random.default_rng(1).normal(size=len(X))
    y[5000:] = spoil(y[5000:])
    model = stream(NeuralFMRegressor(random_state=0), X[:25_000], y[:25_000])
    assert model.score(X[25_000:], y[25_000:]) > 0.9  # a linear model has 0.48


@pytest.mark.parametrize(
    "model",
    [
        NeuralFMRegressor(),
        NeuralFMRegressor("quantile"),
        FMRegressor(),
        FMRegressor(factor_learning_rate=0.1),
        FTRLRegressor(init="vi"),
    ],
    ids=str,
)
@pytest.mark.parametrize("train", ["fit", "partial_fit"])
@pytest.mark.parametrize("value", [0.001, 0, -5e6])
def test_random_weights_add_nothing_to_a_constant_target(model, train, value):
    X = normal(600)
    getattr(model := pickle.loads(pickle.dumps(model)), train)(X[:500], np.full(500, value))
    assert_allclose(model.predict(X[500:]), value, rtol=1e-12, atol=1e-20)


# Options


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "slack"),
    [({"inclusion": 0.5}, 0.02), ({"schedule": "cosine", "max_iter": 1}, 0.03)],
)
def test_a_network_works_with_inclusion_and_with_a_schedule(options, slack):
    X, y = clicks(24_000, 20, 5000)
    aucs = []
    for params in ({}, options):
        model = NeuralFMClassifier(random_state=0, **params).fit(X[:20_000], y[:20_000])
        assert model.n_iter_ <= model.max_iter
        aucs.append(roc_auc_score(y[20_000:], model.decision_function(X[20_000:])))
    assert aucs[1] > aucs[0] - slack > 0.6


def test_more_passes_do_not_ruin_a_factorization_machine():
    X, y = clicks(12_000, 8, 2000)
    few, many = (
        loss_of(
            FMClassifier(max_iter=n, random_state=0).fit(X[:8000], y[:8000]), X[8000:], y[8000:]
        )
        for n in (5, 50)
    )
    assert many < 1.02 * few


@pytest.mark.slow
def test_pairs_are_still_learned_beside_a_timestamp():
    rng, n = np.random.default_rng(0), 30_000
    user, item = rng.integers(300, size=n), rng.integers(200, size=n)
    tastes, traits = rng.normal(0, 0.6, (300, 3)), rng.normal(0, 0.6, (200, 3))
    y = (tastes[user] * traits[item]).sum(axis=1) + rng.normal(0, 0.4, n)
    y += rng.normal(0, 0.4, 300)[user] + rng.normal(0, 0.4, 200)[item]
    X = pd.DataFrame({"user": [f"u{k}" for k in user], "item": [f"i{k}" for k in item]})
    X = FieldHasher(infer=True).fit_transform(X.assign(at=rng.integers(16e8, 17e8, n)))
    for kind in (FMRegressor, NeuralFMRegressor):
        model = kind(random_state=0).fit(X[:22_500], y[:22_500])
        assert model.score(X[22_500:], y[22_500:]) > 0.55  # without pairs it is 0.39


@pytest.mark.parametrize("seed", range(3))
def test_small_batches_in_time_order_beat_their_own_mean(seed):
    """A time's features fade in and out, and one that is tiny for a while needs no scale."""
    rng, n = np.random.default_rng(seed), 3000
    minutes = np.cumsum(rng.exponential(1, n) + 300 * (rng.random(n) < 0.004))
    station = rng.integers(5, size=n)
    y = 8 + station + 6 * np.sin(minutes / 229) + rng.normal(size=n)
    moments = pd.Timestamp("2026-04-01") + pd.to_timedelta(minutes, unit="min")
    X = pd.DataFrame({"moment": moments, "station": [f"s{k}" for k in station]})
    steps = [("hash", FieldHasher(infer=True)), ("model", FTRLRegressor(random_state=seed))]
    model, served = OnlinePipeline(steps), []
    for start in range(0, n, 20):
        if start >= 200:
            served.extend(model.predict(X[start : start + 20]))
        model.partial_fit(X[start : start + 20], y[start : start + 20])
    assert np.mean((served - y[200:]) ** 2) < y.var()
    assert np.max(served) < 1.5 * y.max()
    assert not len(model[-1].standardized_)


@pytest.mark.parametrize("kind", [FMClassifier, NeuralFMClassifier])
def test_a_warm_start_leaves_alone_the_features_that_its_rows_lack(kind):
    X, y = clicks(4000, 4)
    first, second = (X.multiply((np.arange(800) < 400) == half).tocsr() for half in (True, False))
    model = kind(warm_start=True, random_state=0).fit(first, y)
    before = margins_of(model, first)[:, 0]
    after = margins_of(model.fit(second, y), first)[:, 0]
    assert np.polyfit(before, after, 1)[0] == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("kind", [FMRegressor, NeuralFMRegressor])
def test_a_warm_start_fits_a_small_table_after_a_large_one(kind):
    X = normal(32_000)
    y = X[:, 0] * X[:, 1] + 3 * X[:, 5] * (np.arange(len(X)) >= 30_000)
    model = kind(max_iter=5, warm_start=True, random_state=0).fit(X[:30_000], y[:30_000])
    assert model.fit(X[30_000:31_000], y[30_000:31_000]).score(X[31_000:], y[31_000:]) > 0.9


@pytest.mark.parametrize(("spread", "least"), [(0.5, 0.9), (0.8, 0.9), (1.2, 0.75)])
@pytest.mark.parametrize("train", [FMRegressor.fit, stream])
def test_factors_do_little_harm_on_rows_of_uneven_length(spread, least, train):
    """In the widest spread, a few rows of hundreds of entries have most of the error."""
    rng = np.random.default_rng(0)
    lengths = np.ceil(rng.lognormal(1.5, spread, 11_000)).clip(1, 300).astype(int)
    entries = np.repeat(np.arange(11_000), lengths), rng.integers(500, size=lengths.sum())
    X = sp.csr_array((np.ones(lengths.sum()), entries))
    y = X @ rng.normal(size=500) + rng.normal(0, 0.5, 11_000)
    model = train(FMRegressor(random_state=0), X[:8000], y[:8000])
    assert model.score(X[8000:], y[8000:]) > least


# What a saved model must not hold


@pytest.mark.slow
@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("loss", ["squared_error", "quantile", "poisson"])
def test_a_pickle_holds_no_value_of_a_stream_of_single_rows(kind, loss):
    rng = np.random.default_rng(0)
    X, y = rng.lognormal(8, 1, (270, 6)), rng.lognormal(9, 1, 270)
    model = kind(loss, random_state=0)
    for row in range(len(y)):
        saved = pickle.dumps(model.partial_fit(X[row : row + 1], y[row : row + 1]))
        assert row < 10 or not any(value.tobytes() in saved for value in (*X[row], y[row])), row


@pytest.mark.slow
def test_a_network_that_is_started_anew_holds_no_target():
    X = normal(6100)
    y = X[:, 0] * X[:, 1] + X[:, 2]
    y[1000:] /= 1000
    model, n_restarts = stream(NeuralFMRegressor(random_state=0), X[:2000], y[:2000]), 0
    for row in range(2000, len(y)):
        is_due = model._fitted.restarts.due()
        model.partial_fit(X[row : row + 1], y[row : row + 1])
        if is_due:
            n_restarts += 1
            assert y[row].tobytes() not in pickle.dumps(model)
    assert n_restarts
