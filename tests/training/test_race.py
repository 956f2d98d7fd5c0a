"""The automatic rate of a stream: lanes that are judged by what they would have served."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from pytest import approx
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss
from support import bits, make_ids

from skftrl import FMRegressor, FTRLClassifier, FTRLRegressor, NeuralFMRegressor, ProgressiveSearch
from skftrl._rates import race

RATES = 2.0 ** np.arange(-7, 2)


def moody_days(n_days=40, n_rows=500):
    """Each day has a mood that says nothing of the next, and that a high rate would chase."""
    rng = np.random.default_rng(0)
    effects = rng.normal(0, 0.5, 30)
    for _ in range(n_days):
        X = sp.csr_matrix(rng.random((n_rows, 30)) < 0.2, dtype=float)
        yield X, rng.random(n_rows) < expit(X @ effects + rng.normal())


def served_loss(model):
    losses = []
    for day, (X, y) in enumerate(moody_days()):
        if day >= 4:
            losses.append(log_loss(y, model.predict_proba(X), labels=[False, True]))
        model.partial_fit(X, y)
    return np.mean(losses)


@pytest.mark.slow
def test_the_rate_is_judged_by_what_is_served():
    fixed = [FTRLClassifier(learning_rate=rate, random_state=0) for rate in RATES]
    losses = [served_loss(model) for model in fixed]
    assert losses[np.argmin([model.progressive_loss_ for model in fixed])] > 1.1 * min(losses)
    assert served_loss(FTRLClassifier(random_state=0)) < 1.03 * min(losses)
    search = ProgressiveSearch(FTRLClassifier(random_state=0), {"learning_rate": RATES})
    assert served_loss(search) < 1.03 * min(losses)
    search = ProgressiveSearch(FTRLClassifier(random_state=0), {"l1": [0, 0.1]})
    assert served_loss(search) < 1.05 * min(losses)


def test_attributes_are_those_of_the_leader():
    model, answers, labels = FTRLClassifier(random_state=0), [], []
    for X, y in moody_days(10):
        answers.append(model.partial_fit_predict(X, y, method="predict_proba"))
        labels.append(y)
        assert_allclose(model.decision_function(X), X @ model.coef_[0] + model.intercept_)
    assert model.progressive_loss_ == approx(log_loss(np.hstack(labels), np.vstack(answers)))
    assert model.compact().learning_rate_ == model.learning_rate_


def test_the_ladder_moves_to_a_rate_far_from_its_first_guess():
    X, model = np.random.default_rng(0).normal(size=(6000, 3)), FTRLRegressor(normalize_y=False)
    for start in range(0, 6000, 20):
        model.partial_fit(X[start : start + 20], X[start : start + 20] @ [1e4, -3e4, 0])
    assert_allclose(model.coef_, [1e4, -3e4, 0], atol=100)


def test_a_steady_stream_comes_down_to_one_lane_and_races_again(monkeypatch):
    monkeypatch.setattr(race, "_ENOUGH_UPDATES", 1000)
    monkeypatch.setattr(race, "_SMALL_BYTES", 0)
    (X, y), model, n_lanes = make_ids(60_000, 300), FTRLClassifier(random_state=0), []
    for start in range(0, 60_000, 500):
        model.partial_fit(X[start : start + 500], y[start : start + 500])
        n_lanes.append(model._fitted.state.n_replicas)
    assert n_lanes[0] == 8 and 8 in n_lanes[20:] and n_lanes.count(1) > 100


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        FTRLRegressor(),
        FTRLRegressor("quantile", half_life=300, l1=0.1),
        FTRLRegressor("tweedie"),
        FTRLClassifier(new_classes="add"),
        FMRegressor(n_factors=2),
        NeuralFMRegressor(n_factors=2, n_hidden=3),
        ProgressiveSearch(FTRLRegressor(random_state=0), {"l1": [0, 1]}),
    ],
)
def test_a_stream_holds_no_row_and_may_be_saved_at_any_point(model, monkeypatch):
    monkeypatch.setattr(race, "_ENOUGH_UPDATES", 1000)
    monkeypatch.setattr(race, "_ENOUGH_IF_SMALL", 12_000)
    rng = np.random.default_rng(0)
    X = rng.normal(50, 10, (5000, 3)) * np.where(np.arange(5000) < 2500, 1, 30)[:, None]
    y = X[:, 0] + rng.exponential(size=5000)
    y = np.digitize(y, [45, 55, 1400, 1600]) if isinstance(model, FTRLClassifier) else y
    saved, whole = clone(model), clone(model)
    for one in (saved, whole):
        one.set_params(**{"random_state": 0} if "random_state" in one.get_params() else {})
    for rows in np.split(np.arange(5000), [5, 9, 17, 40, *range(300, 5000, 300)]):
        content = pickle.dumps(saved.partial_fit(X[rows], y[rows]))
        assert not any(value.tobytes() in content for value in X[rows[[0, -1]]].ravel())
        saved = pickle.loads(content)
        whole.partial_fit(X[rows], y[rows])
    assert bits(getattr(saved, "best_estimator_", saved)) == bits(
        getattr(whole, "best_estimator_", whole)
    )
