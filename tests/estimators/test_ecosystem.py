"""The estimators inside the tools that people use with scikit-learn."""

import numpy as np
import optuna
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from optuna_integration import OptunaSearchCV
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from skftrl import (
    FieldHasher,
    FMClassifier,
    FMRegressor,
    FTRLClassifier,
    FTRLRegressor,
    OnlinePipeline,
    ProgressiveSearch,
)
from skftrl.schedules import InverseSchedule

rng = np.random.default_rng(0)
X = rng.normal(size=(3000, 8))
TRUTH = expit(2 * X[:, 0] - 2 * X[:, 3])
Y = (rng.random(len(X)) < TRUTH).astype(int)
WEIGHTS, OFFSETS = rng.random(len(X)), rng.normal(size=len(X))


def through_skops(model, trusted):
    saved = skops.io.dumps(model)
    assert set(skops.io.get_untrusted_types(data=saved)) == set(trusted)
    return skops.io.loads(saved, trusted=trusted)


def full_name(item):
    return f"{type(item).__module__}.{type(item).__name__}"


@pytest.mark.parametrize("cut", [100, 2500], ids=["opening", "settled"])
@pytest.mark.parametrize("kind", [FTRLClassifier, FTRLRegressor, FMClassifier, FMRegressor])
def test_skops_resumes_to_the_bit(kind, cut):
    model = kind(schedule=InverseSchedule(), init="vi", l1=0.1).partial_fit(X[:cut], Y[:cut])
    loaded = through_skops(model, [full_name(model), full_name(model.schedule)])
    for each in (model, loaded):
        each.partial_fit(X[cut:], Y[cut:])
    assert_array_equal(loaded.coef_, model.coef_)
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.progressive_loss_ == model.progressive_loss_


def test_skops_resumes_a_search():
    search = ProgressiveSearch(FTRLClassifier(), {"l1": [0, 5]}).partial_fit(X, Y)
    loaded = through_skops(search, [full_name(search), full_name(search.estimator)])
    losses = [each.partial_fit(X, Y).results_["progressive_loss"] for each in (search, loaded)]
    assert_array_equal(*losses)


def test_skops_loads_a_compact_pipeline():
    rows, labels = [{"site": site} for site in "abab"], ["no", "yes"] * 2
    model = OnlinePipeline([("hash", FieldHasher()), ("ftrl", FTRLClassifier())]).fit(rows, labels)
    loaded = through_skops(model.compact(), [full_name(part) for part in (model, *model)])
    assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))


def test_calibration_gives_hinge_probabilities():
    model = CalibratedClassifierCV(FTRLClassifier("hinge", random_state=0), cv=3).fit(X, Y)
    assert log_loss(Y, model.predict_proba(X)) < 1.02 * log_loss(Y, TRUTH)


def test_select_from_model_keeps_what_l1_keeps():
    estimator = FTRLClassifier(l1=60, max_iter=1, random_state=0)
    for learn in (SelectFromModel.fit, SelectFromModel.partial_fit):
        selector = SelectFromModel(estimator, threshold=1e-9)
        learn(selector, X, Y)
        assert selector.get_support(indices=True).tolist() == [0, 3]


def test_bagging_on_sparse_rows():
    model = BaggingClassifier(FTRLClassifier(), n_estimators=4, random_state=0)
    model.fit(sp.csr_matrix(X), Y)
    assert len({member.coef_.tobytes() for member in model.estimators_}) == 4
    assert log_loss(Y, model.predict_proba(X)) < 1.02 * log_loss(Y, TRUTH)


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("searches", [False, True])
def test_routing_through_a_pipeline(routing, searches):
    model = FTRLClassifier(random_state=0)
    model = ProgressiveSearch(model, {"l1": [0, 1]}) if searches else model
    model.set_fit_request(sample_weight=True, offset=True).set_predict_proba_request(offset=True)
    pipeline = make_pipeline(MaxAbsScaler(), model).fit(X, Y, sample_weight=WEIGHTS, offset=OFFSETS)
    scaled = pipeline[0].transform(X)
    alone = clone(model).fit(scaled, Y, WEIGHTS, offset=OFFSETS)
    assert_array_equal(
        pipeline.predict_proba(X, offset=OFFSETS), alone.predict_proba(scaled, offset=OFFSETS)
    )


def test_routing_through_a_search(routing):
    model, y = FTRLRegressor(random_state=0), X[:, 0] + OFFSETS
    model.set_fit_request(sample_weight=True, offset=True)
    model.set_score_request(sample_weight=True, offset=True)
    search = GridSearchCV(model, {"l1": [0.0]}, cv=KFold(2))
    search.fit(X, y, sample_weight=WEIGHTS, offset=OFFSETS)
    scores = [
        clone(model)
        .fit(X[train], y[train], WEIGHTS[train], offset=OFFSETS[train])
        .score(X[test], y[test], WEIGHTS[test], offset=OFFSETS[test])
        for train, test in KFold(2).split(X)
    ]
    assert_allclose(search.best_score_, np.mean(scores))
    assert search.best_score_ > 0.99


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.filterwarnings("ignore:`optuna.terminator`")
def test_optuna_prunes_bad_trials():
    pruner = optuna.pruners.MedianPruner(n_startup_trials=1)
    study = optuna.create_study(direction="maximize", pruner=pruner)
    for l1 in (1.0, 1e4):
        study.enqueue_trial({"l1": l1})
    search = OptunaSearchCV(
        FTRLClassifier(random_state=0),
        {"l1": optuna.distributions.FloatDistribution(0.1, 1e4, log=True)},
        cv=2,
        enable_pruning=True,
        max_iter=3,
        n_trials=2,
        scoring="neg_log_loss",
        study=study,
    ).fit(X, Y)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "PRUNED"]
    assert search.best_estimator_.l1 == 1.0
