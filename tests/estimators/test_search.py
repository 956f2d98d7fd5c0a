import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import stats
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from support import bits, make_data

from skftrl import FMClassifier, FTRLClassifier, FTRLRegressor, ProgressiveSearch
from skftrl._utils import memory
from skftrl.schedules import ExponentialSchedule, InverseSchedule

X, Y = make_data(400)
GRID = [
    {"learning_rate": ["auto", 0.1], "l1": [0, 3], "init": ["zeros", "vi", stats.norm(0, 0.1)]},
    {"schedule": ["inverse", InverseSchedule(unit="epoch")], "schedule__gamma": [0.1]},
    {"schedule": ["cosine"], "beta": [0, 5], "l2": [2], "l2_shrinkage": [0.1]},
    {"learning_rate_power": [-0.3], "initial_accumulator": [1]},
]


def assert_equals_candidates_alone(search, train):
    results = search.results_
    for i, params in enumerate(results["params"]):
        alone = train(clone(search.estimator).set_params(max_iter=1, **params))
        assert results["progressive_loss"][i] == approx(alone.progressive_loss_, rel=1e-9)
        assert results["n_nonzero"][i] == np.count_nonzero(alone.coef_)
        assert results["learning_rate"][i] == alone.learning_rate_
        if i == search.best_index_:
            assert_allclose(search.best_estimator_.coef_, alone.coef_, atol=1e-9)
            assert_allclose(search.predict(X), alone.predict(X), atol=1e-9)
    assert search.best_loss_ == results["progressive_loss"][search.best_index_]
    assert results["rank"][search.best_index_] == 1
    assert search.best_params_ == results["params"][search.best_index_]


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (FTRLClassifier(), Y),
        (FTRLClassifier(class_weight="balanced"), make_data(400, n_classes=3)[1]),
        (FTRLClassifier("squared_hinge"), np.c_[Y, np.roll(Y, 1)]),
        (FTRLRegressor(), np.c_[100 + 30 * Y, X @ np.ones(30)]),
        (FTRLRegressor("poisson"), 3 * Y),
    ],
)
def test_each_candidate_equals_its_estimator(estimator, y):
    weights = np.random.default_rng(0).integers(0, 4, 400)
    search = ProgressiveSearch(clone(estimator).set_params(random_state=0), GRID)
    assert_equals_candidates_alone(search.fit(X, y, weights), lambda m: m.fit(X, y, weights))
    assert search.best_loss_ <= min(search.results_["progressive_loss"]) * (
        1.02 if y.ndim > 1 else 1
    )
    assert len(pd.DataFrame(search.results_)) == 17


@pytest.mark.slow
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_stream_with_pickles_on_the_way(n_jobs):
    def train(model):
        for start in range(0, 400, 50):
            part = slice(start, start + 50)
            model.partial_fit(X[part], Y[part], [0, 1], offset=0.5)
            model = pickle.loads(pickle.dumps(model))
        return model

    grid = {"l1": np.arange(9), "schedule": ["constant", ExponentialSchedule(0.5, unit="epoch")]}
    estimator = FTRLClassifier(learning_rate=0.3, half_life=10, random_state=0)
    assert_equals_candidates_alone(train(ProgressiveSearch(estimator, grid, n_jobs=n_jobs)), train)


def test_threads_change_no_bit():
    one, two = (ProgressiveSearch(FTRLClassifier(random_state=0), GRID, n_jobs=n) for n in (1, 2))
    assert_array_equal(*(s.fit(X, Y).results_["progressive_loss"] for s in (one, two)))
    assert len(two._state.groups) == 2


def test_candidates_beyond_memory_run_in_groups(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 15_000)
    search = ProgressiveSearch(FTRLClassifier(random_state=0), GRID).fit(X, Y)
    assert_equals_candidates_alone(pickle.loads(pickle.dumps(search)), lambda m: m.fit(X, Y))
    with pytest.raises(ValueError, match="only the best was kept"):
        search.partial_fit(X, Y)


def test_best_estimator_goes_on_by_itself():
    estimator = FTRLClassifier(learning_rate=0.3, init="vi", random_state=0)
    search = ProgressiveSearch(estimator, {"l1": [1e3, 0]}).partial_fit(X[:50], Y[:50])
    best = search.best_estimator_.partial_fit(X, Y)
    alone = clone(estimator).partial_fit(X[:50], Y[:50]).partial_fit(X, Y)
    assert_allclose(best.coef_, alone.coef_, atol=1e-9)
    assert search.partial_fit(X[:5], Y[:5]).best_estimator_.t_ == 55
    assert not hasattr(estimator, "coef_")


@pytest.mark.parametrize(
    ("estimator", "grid", "message"),
    [
        (FTRLClassifier(), {"loss": ["hinge", "log_loss"]}, "`loss` cannot vary"),
        (FTRLClassifier(), [{"half_life": [9]}, {"l1": [1]}], "`half_life` cannot vary"),
        (FTRLRegressor(), {"max_iter": [1, 2]}, "`max_iter` cannot vary"),
        (FTRLClassifier(), {"alpha": [1]}, "alpha"),
        (FTRLClassifier(), {"l1": [1, -1]}, "`l1`"),
        (FTRLClassifier(), [], "no candidate"),
        (FMClassifier(), {"l1": [0, 1]}, "not FMClassifier"),
    ],
)
def test_refusals(estimator, grid, message):
    with pytest.raises(ValueError, match=message):
        ProgressiveSearch(estimator, grid).fit(X, Y)


def test_refused_batch_changes_no_candidate():
    grid = (
        {"l1": range(9), "schedule": ["constant"]},
        {"l1": range(9), "schedule": [ExponentialSchedule(9)]},
    )
    search = ProgressiveSearch(FTRLClassifier(), list(grid), n_jobs=2).partial_fit(X[:9], Y[:9])
    before = bits(search)
    for rows, message in [(X, "gives inf"), (X * np.nan, "NaN")]:
        with pytest.raises(ValueError, match=message):
            search.partial_fit(rows, Y)
        assert bits(search) == before
    with pytest.raises(ValueError, match="has changed"):
        search.set_params(param_grid={"l1": [0]}).partial_fit(X, Y)


def test_acts_as_its_estimator(capsys):
    search = ProgressiveSearch(FTRLClassifier(), {"l1": [0, 1]})
    assert is_classifier(search)
    assert cross_val_score(search, X, Y, scoring="roc_auc", cv=2).min() > 0.8
    assert not hasattr(ProgressiveSearch(FTRLRegressor(), {}), "predict_proba")
    assert not hasattr(
        search.set_params(estimator__loss="hinge", verbose=1).fit(X, Y), "predict_proba"
    )
    assert "loss=" in capsys.readouterr().err


def test_regressor_refuses_weights_in_the_place_of_classes():
    with pytest.raises(ValueError, match="sample_weight="):
        ProgressiveSearch(FTRLRegressor(), {}).partial_fit(X, Y, np.ones(400))


def test_later_edits_of_the_grid_do_not_change_the_result():
    grid = {"l1": [0, 1e5]}
    search = ProgressiveSearch(FTRLClassifier(), grid).fit(X, Y)
    grid["l1"] = [7, 8, 9]
    assert pickle.loads(pickle.dumps(search)).best_estimator_.l1 == 0


@pytest.mark.parametrize("n_values", [30, 2000])
def test_an_enormous_grid_is_refused_at_once(n_values):
    names = ["l1", "l2", "beta", "l2_shrinkage", "learning_rate", "initial_accumulator"]
    with pytest.raises(ValueError, match=r"holds [\d,]+ candidates, and at most 100,000"):
        ProgressiveSearch(FTRLClassifier(), dict.fromkeys(names, range(1, n_values))).fit(X, Y)


@pytest.mark.parametrize("alias", [True, "importance"])
def test_metadata_is_routed_as_the_estimator_asks(alias):
    weights, key = np.arange(400) % 3, "sample_weight" if alias is True else alias
    plain = ProgressiveSearch(FTRLClassifier(random_state=0), {"l1": [0, 1]})
    with config_context(enable_metadata_routing=True):
        search = clone(plain)
        search.estimator.set_fit_request(sample_weight=alias)
        make_pipeline(search).fit(X, Y, **{key: weights})
    assert search.best_loss_ == plain.fit(X, Y, weights).best_loss_


def test_a_wild_row_does_not_decide_the_ranking():
    rows, y = make_data(5000)
    target = rows @ np.ones(30) + y
    search = ProgressiveSearch(FTRLRegressor(random_state=0), {"l1": [1e9, 0]})
    search.partial_fit(rows, target)
    assert search.partial_fit(rows[:1] * 1e9, target[:1]).best_params_ == {"l1": 0}


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "tweedie"])
def test_a_streaming_search_shows_the_loss_that_it_ranks_by(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    y = 1000 * np.exp(X[:, 0] / 4 + rng.normal(size=6000) / 4)
    search = ProgressiveSearch(FTRLRegressor(loss), {"learning_rate": [1e-4, 0.1, 1e-3]})
    assert "served_loss" not in search.fit(X[:1000], y[:1000]).results_
    for start in range(1000, 6000, 500):
        results = search.partial_fit(X[start : start + 500], y[start : start + 500]).results_
        assert results["rank"].tolist() == (results["served_loss"].argsort().argsort() + 1).tolist()
    np.testing.assert_allclose(results["served_loss"], results["progressive_loss"], rtol=0.15)
    assert "served_loss" not in search.fit(X, y).results_


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize("scales", [[1], [1, 100]])
def test_the_served_loss_is_in_the_targets_units_as_those_change(size, scales):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y = (X[:, :1] + rng.normal(size=(3000, 1))) * scales
    y[:1500] /= 10
    search, served = ProgressiveSearch(FTRLRegressor(), {"learning_rate": [0.3]}), []
    for start in range(0, 3000, size):
        rows = slice(start, start + size)
        if start:
            served.append(np.mean((search.predict(X[rows]).reshape(size, -1) - y[rows]) ** 2) / 2)
        search.partial_fit(X[rows], y[rows])
    # A row's weight fades as a power of its share of the stream.
    recent = np.average(served, weights=np.arange(1, len(served) + 1) ** (2 * np.log(2)))
    assert search.results_["served_loss"][0] == pytest.approx(recent, rel=0.1)
    assert pickle.loads(pickle.dumps(search)).results_["served_loss"] == pytest.approx(recent, 0.1)


def test_a_target_that_has_not_varied_gives_the_candidates_one_served_loss():
    search = ProgressiveSearch(FTRLRegressor(), {"l1": [0, 1]}).partial_fit([[1.0]], [3.0])
    assert search.results_["served_loss"].tolist() == [4.5, 4.5]
