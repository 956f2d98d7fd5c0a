"""OnlinePipeline."""

import pickle
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    Normalizer,
    OneHotEncoder,
    StandardScaler,
)

from skftrl import FieldHasher, FTRLClassifier, FTRLRegressor, OnlinePipeline

RNG = np.random.default_rng(0)
X = RNG.normal(3, 2, size=(60, 3))
Y = (X[:, 0] > 3).astype(int)
WEIGHT, OFFSET = RNG.random((2, 60))
ROWS = [{"site": f"s{label}", "user": i % 7} for i, label in enumerate(Y)]
HALVES = (slice(30), slice(30, None))
METHODS = ["predict", "predict_proba", "predict_log_proba", "decision_function"]


def classifier():
    return FTRLClassifier(learning_rate=0.5, random_state=0)


def pipeline(*transformers, final=None):
    steps = [(f"step{i}", step) for i, step in enumerate(transformers)]
    return OnlinePipeline([*steps, ("final", classifier() if final is None else final)])


def test_a_frozen_step_is_left_alone():
    scaler = StandardScaler().fit(X[:10])
    model = pipeline(FrozenEstimator(scaler)).partial_fit(X, Y)
    assert scaler.n_samples_seen_ == 10
    assert_array_equal(model[-1].coef_, classifier().partial_fit(scaler.transform(X), Y).coef_)


def test_a_frozen_final_step_is_left_alone():
    final = classifier().partial_fit(X, Y)
    model = pipeline(StandardScaler(), final=FrozenEstimator(final)).partial_fit(X, Y, [0, 1])
    assert final.t_ == model[0].n_samples_seen_ == 60


def test_it_equals_the_steps_by_hand():
    model = pipeline("passthrough", StandardScaler(), None)
    scaler, final = StandardScaler(), classifier()
    for rows in HALVES:
        arguments = (Y[rows], [0, 1, 2], WEIGHT[rows])
        offset = np.outer(OFFSET[rows], [1, 2, 3])
        assert model.partial_fit(X[rows], *arguments, offset=offset) is model
        final.partial_fit(scaler.partial_fit(X[rows]).transform(X[rows]), *arguments, offset=offset)
    assert_array_equal(model[-1].coef_, final.coef_)
    assert_array_equal(model.classes_, [0, 1, 2])


@pytest.mark.parametrize("routing", [False, True])
def test_offsets_reach_the_final_step(routing):
    model = pipeline(StandardScaler()).partial_fit(X, Y)
    scaled, offset = model[0].transform(X), 9 * OFFSET
    with config_context(enable_metadata_routing=routing):
        for method in METHODS:
            expected = getattr(model[-1], method)(scaled, offset=offset)
            assert_array_equal(getattr(model, method)(X, offset=offset), expected)
            assert not np.array_equal(getattr(model, method)(X), expected)
        expected = model[-1].score(scaled, Y, WEIGHT, offset=offset)
        assert model.score(X, Y, WEIGHT, offset=offset) == expected
    assert model.score(X, Y, WEIGHT) == model[-1].score(scaled, Y, WEIGHT) != expected


def test_other_keywords_are_routed_as_by_a_pipeline():
    model = pipeline(StandardScaler()).partial_fit(X, Y)
    with config_context(enable_metadata_routing=True):
        model[0].set_transform_request(copy=True)
        scaled_in_place = X.copy()
        model.predict(scaled_in_place, copy=False)
    assert_array_equal(scaled_in_place, model[0].transform(X))


def test_final_steps_of_other_kinds():
    sgd = pipeline(StandardScaler(), final=SGDClassifier(random_state=0))
    assert sgd.partial_fit(X, Y, [0, 1]).score(X, Y) > 0.8
    assert not hasattr(sgd, "predict_proba")
    assert not hasattr(sgd, "compact")
    regressor = pipeline(StandardScaler(), final=FTRLRegressor(random_state=0))
    assert regressor.partial_fit(X, X[:, 0]).score(X, X[:, 0]) > 0.8
    inner = pipeline(Normalizer(), final=StandardScaler())
    pipeline(inner).partial_fit(X, Y).partial_fit(X, Y)
    assert inner[-1].n_samples_seen_ == 120


@pytest.mark.parametrize(
    ("step", "data"),
    [
        (Normalizer(), X),
        (FunctionTransformer(np.tanh), X),
        (FeatureHasher(32), ROWS),
        (HashingVectorizer(n_features=32), [row["site"] for row in ROWS]),
        (FieldHasher(32), ROWS),
        (make_union(Normalizer(), FunctionTransformer(np.tanh)), X),
        (make_union(FieldHasher(32), FeatureHasher(32)), ROWS),
        (make_column_transformer((Normalizer(), [0, 1]), remainder="passthrough"), X),
        (make_column_transformer((FrozenEstimator(StandardScaler().fit(X)), [0, 1, 2])), X),
        (make_pipeline(make_column_transformer((Normalizer(), [0, 1])), Normalizer()), X),
    ],
    ids=lambda value: type(value).__name__,
)
def test_stateless_steps_are_used_as_they_are(step, data):
    model, final = pipeline(clone(step)), classifier()
    features = clone(step).fit_transform(data, Y)
    for rows in HALVES:
        model.partial_fit(data[rows], Y[rows])
        final.partial_fit(features[rows], Y[rows])
    assert_array_equal(model.predict_proba(data), final.predict_proba(features))


def test_only_the_first_batch_decides_the_columns():
    model = pipeline(make_union(FieldHasher(32))).partial_fit(ROWS, Y)
    model.partial_fit([{"site": "s1"}], [1])
    assert model[0].transform(ROWS).shape == (60, 64)


@pytest.mark.parametrize(
    "step",
    [
        OneHotEncoder(),
        OneHotEncoder().fit(X),
        make_union(Normalizer(), OneHotEncoder()),
        make_pipeline(OneHotEncoder(), Normalizer()),
        make_column_transformer((StandardScaler(), [0]), remainder=OneHotEncoder()),
    ],
    ids=lambda step: type(step).__name__,
)
def test_other_steps_are_refused_by_name(step):
    model = pipeline(StandardScaler(), step)
    with pytest.raises(TypeError, match=rf"'step1' \({type(step).__name__}\).*FrozenEstimator"):
        model.partial_fit(X, Y)
    assert not hasattr(model[0], "mean_")


def test_a_final_step_that_cannot_learn_is_refused():
    with pytest.raises(TypeError, match=r"'final' \(LogisticRegression\)"):
        pipeline(final=LogisticRegression()).partial_fit(X, Y)
    with pytest.raises(ValueError, match="empty"):
        OnlinePipeline([]).partial_fit(X, Y)


@pytest.mark.parametrize("nested", [False, True])
def test_a_refused_batch_changes_no_step(nested):
    scaler = StandardScaler()
    model = pipeline(pipeline(final=scaler) if nested else scaler).partial_fit(X, Y)
    twin = deepcopy(model)
    with pytest.raises(ValueError, match="7"):
        model.partial_fit(X + 100, np.full(60, 7))
    assert scaler.n_samples_seen_ == 60
    assert_array_equal(
        model.partial_fit(X, Y).predict_proba(X), twin.partial_fit(X, Y).predict_proba(X)
    )
    assert scaler.n_samples_seen_ == 120


@pytest.mark.parametrize("step", [FieldHasher(32), make_union(FieldHasher(32))])
def test_a_refused_first_batch_teaches_no_names(step):
    model = pipeline(step)
    with pytest.raises(ValueError, match="7"):
        model.partial_fit([{"wrong": 1}], [7], classes=[0, 1])
    assert model.partial_fit(ROWS, Y)[-1].n_features_in_ == 64


def test_rows_may_come_from_an_iterator():
    model = pipeline(FieldHasher(32)).partial_fit(iter(ROWS), Y)
    assert_array_equal(model.predict(iter(ROWS)), Y)


def test_it_is_a_pipeline():
    model = pipeline(FieldHasher(32))
    with pytest.raises(NotFittedError):
        model.predict(ROWS)
    search = GridSearchCV(model, {"final__l1": [1e6, 0]}, cv=2, error_score="raise").fit(ROWS, Y)
    assert search.best_params_ == {"final__l1": 0}
    model = search.best_estimator_.partial_fit(ROWS, Y)
    expected = model.predict_proba(ROWS)
    assert type(model[:1]) is type(clone(model)) is OnlinePipeline
    assert not hasattr(clone(model), "classes_")
    assert_array_equal(model[1:].predict_proba(model[:1].transform(ROWS)), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(ROWS), expected)


def test_compact_is_an_independent_copy():
    model = pipeline(StandardScaler()).partial_fit(X, Y)
    expected, small = model.predict_proba(X), model.compact()
    model.partial_fit(X + 5, 1 - Y)
    assert type(small) is OnlinePipeline
    np.testing.assert_allclose(small.predict_proba(X), expected)
    assert np.ptp(model.compact(1e9).decision_function(X)) == 0
