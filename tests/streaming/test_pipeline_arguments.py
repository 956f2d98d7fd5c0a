"""What an OnlinePipeline does with empty batches, nested steps and keyword arguments."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MaxAbsScaler, Normalizer, OneHotEncoder, StandardScaler
from support import assert_same_model, in_order

from skftrl import FieldHasher, FTRLClassifier, OnlinePipeline, fit_stream

RNG = np.random.default_rng(0)
X = RNG.normal(3, 2, size=(60, 3))
Y = (X[:, 0] > 3).astype(int)
WEIGHT, OFFSET = RNG.random((2, 60))
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "site": RNG.choice(["p", "q"], 60)})
HALVES = (slice(30), slice(30, None))


def pipeline(step=None):
    step = StandardScaler() if step is None else step
    return OnlinePipeline([("first", step), ("ftrl", in_order(FTRLClassifier))])


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("data", [X, X.tolist(), TABLE[["a", "b"]]], ids=lambda x: type(x).__name__)
def test_an_empty_batch_passes_through(data):
    empty = (data[:0], Y[:0])
    model = fit_stream(pipeline(), [empty, (data, Y), empty])
    assert_same_model(model[-1], pipeline().partial_fit(data, Y)[-1])
    assert model.predict(data[:0]).shape == (0,)
    assert model.predict_proba(data[:0]).shape == (0, 2)
    with pytest.raises(ValueError):
        model.partial_fit(data[:0], Y)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("prefix", ["", "ftrl__"])
def test_the_final_steps_name_is_optional(method, prefix):
    keywords = {"sample_weight": WEIGHT, "offset": OFFSET}
    model = getattr(pipeline(), method)(X, Y, **{prefix + k: v for k, v in keywords.items()})
    expected = in_order(FTRLClassifier).fit(StandardScaler().fit_transform(X), Y, **keywords)
    assert_same_model(model[-1], expected)
    with pytest.raises(TypeError, match="pass only one"):
        getattr(model, method)(X, Y, sample_weight=WEIGHT, ftrl__sample_weight=WEIGHT)


def test_a_prefix_reaches_a_transformer():
    model = pipeline().partial_fit(X, Y, first__sample_weight=WEIGHT)
    assert_allclose(model[0].mean_, np.average(X, axis=0, weights=WEIGHT))
    with pytest.raises(TypeError, match="`frist__sample_weight`, which names no step"):
        model.partial_fit(X, Y, frist__sample_weight=WEIGHT)


def test_metadata_follows_requests(routing):
    model = pipeline(StandardScaler().set_partial_fit_request(sample_weight=True))
    model[-1].set_partial_fit_request(sample_weight="importance")
    model.partial_fit(X, Y, sample_weight=WEIGHT, importance=OFFSET)
    assert_allclose(model[0].mean_, np.average(X, axis=0, weights=WEIGHT))
    assert_same_model(model[-1], in_order(FTRLClassifier).fit(model[0].transform(X), Y, OFFSET))
    with pytest.raises(TypeError, match=r"\['other'\], which no step has requested"):
        model.partial_fit(X, Y, other=WEIGHT)


def test_the_final_step_gets_its_metadata_unless_it_declines(routing):
    scaled = StandardScaler().fit_transform(X)
    # From scikit-learn 1.10 on, a scaler asks for the weights unless it is told not to.
    scalers = [StandardScaler().set_partial_fit_request(sample_weight=False) for _ in range(2)]
    model = pipeline(scalers[0]).partial_fit(X, Y, sample_weight=WEIGHT)
    assert_same_model(model[-1], in_order(FTRLClassifier).fit(scaled, Y, WEIGHT))
    model = pipeline(scalers[1])
    model[-1].set_partial_fit_request(sample_weight=False)
    model.partial_fit(X, Y, sample_weight=WEIGHT)
    assert_same_model(model[-1], in_order(FTRLClassifier).fit(scaled, Y))


def test_metadata_comes_through_an_outer_router_to_a_nested_step(routing):
    scaler = StandardScaler().set_partial_fit_request(sample_weight=True)
    model = pipeline(ColumnTransformer([("scale", scaler, [0, 1])]))
    model[-1].set_partial_fit_request(sample_weight=False)
    outer = OneVsRestClassifier(model).partial_fit(X, Y, classes=[0, 1], sample_weight=WEIGHT)
    mean = outer.estimators_[0][0]["scale"].mean_
    assert_allclose(mean, np.average(X[:, :2], axis=0, weights=WEIGHT))


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_column_transformer_streams(n_jobs):
    parts = [("scale", StandardScaler(), ["a"]), ("hash", FieldHasher(8), ["site"])]
    model = pipeline(ColumnTransformer(parts, remainder=MaxAbsScaler(), n_jobs=n_jobs))
    a, b, final = StandardScaler(), MaxAbsScaler(), in_order(FTRLClassifier)
    for rows, order in zip(HALVES, (["a", "b", "site"], ["site", "b", "a"]), strict=True):
        with parallel_config("threading"):
            model.partial_fit(TABLE[order][rows], Y[rows])
        features = [
            a.partial_fit(X[rows, :1]).transform(X[rows, :1]),
            FieldHasher(8).fit_transform(TABLE[["site"]][rows]).toarray(),
            b.partial_fit(X[rows, 1:2]).transform(X[rows, 1:2]),
        ]
        final.partial_fit(np.hstack(features), Y[rows])
    assert_allclose(model[-1].coef_, final.coef_)
    assert model[0]["scale"].n_samples_seen_ == 60


def test_nested_steps_stream_with_named_output():
    encoder = FrozenEstimator(OneHotEncoder(sparse_output=False).fit(TABLE[["site"]]))
    encoder.estimator.set_output(transform="pandas")
    numbers = make_pipeline(make_union(StandardScaler(), Normalizer()), MaxAbsScaler())
    columns = ColumnTransformer([("numbers", numbers, ["a", "b"]), ("site", encoder, ["site"])])
    model = pipeline(columns.set_output(transform="pandas"))
    for rows in HALVES:
        model.partial_fit(TABLE[rows], Y[rows])
    union = columns["numbers"][0]
    assert_allclose(union.named_transformers["standardscaler"].mean_, X[:, :2].mean(axis=0))
    assert_array_equal(model[-1].feature_names_in_, columns.get_feature_names_out())
    assert model.score(TABLE, Y) > 0.8


@pytest.mark.parametrize("n_batches_before", [0, 1])
def test_a_refused_batch_changes_no_nested_step(n_batches_before):
    model = pipeline(ColumnTransformer([("scale", make_union(StandardScaler()), [0, 1])]))
    for _ in range(n_batches_before):
        model.partial_fit(X, Y)
    twin = deepcopy(model)
    with pytest.raises(ValueError, match="7"):
        model.partial_fit(X + 100, np.full(60, 7), classes=[0, 1])
    assert_same_model(model.partial_fit(X, Y)[-1], twin.partial_fit(X, Y)[-1])
