"""Models that skl2onnx converts predict in onnxruntime what they predict here."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    BaggingClassifier,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skftrl import (
    FMClassifier,
    FMRegressor,
    FTRLClassifier,
    FTRLRegressor,
    NeuralFMClassifier,
    OnlinePipeline,
    ProgressiveSearch,
)
from skftrl._losses import REGRESSOR_LOSSES

pytest.importorskip("skl2onnx", exc_type=ImportError)

from onnx.checker import check_model
from onnxruntime import InferenceSession
from skl2onnx import to_onnx

import skftrl.onnx  # noqa: F401

X = np.random.default_rng(0).normal(size=(300, 5))
LABELS = {
    "binary": (X[:, 0] > X[:, 1]).astype(int),
    "booleans": X[:, 0] > 0.5,
    "floats": np.where(X[:, 0] > 0, 1.0, -1.0),
    "strings": np.where(X[:, 0] > 0, "spam", "hám"),
    "multiclass": 10 * X[:, :3].argmax(axis=1),
    "multiclass strings": np.array(["c", "a", "b"], object)[X[:, :3].argmax(axis=1)],
    "two labels": X[:, :2] > 0,
    "multilabel": (X[:, :3] > 0).astype(int),
}
both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def run(model, X, **options):
    converted = to_onnx(model, X[:1], options=options or None)
    check_model(converted, full_check=True)
    inputs = {"X": X} if isinstance(X, np.ndarray) else {k: X[[k]].to_numpy() for k in X}
    return InferenceSession(converted.SerializeToString()).run(None, inputs)


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def margins_by_class(model, X):
    margins = model.decision_function(X)
    return margins if margins.ndim == 2 else np.column_stack([-margins, margins])


@pytest.mark.slow
@both_precisions
@pytest.mark.parametrize("target", LABELS)
@pytest.mark.parametrize("loss", ["log_loss", "hinge", "squared_hinge"])
def test_classifier(loss, target, dtype):
    data = X.astype(dtype)
    model = FTRLClassifier(loss, random_state=0).fit(data, LABELS[target])
    labels, scores = run(model, data, zipmap=False)
    assert_array_equal(labels, model.predict(data))
    assert scores.dtype == dtype
    expected = model.predict_proba(data) if loss == "log_loss" else margins_by_class(model, data)
    assert_close(scores, expected)


@both_precisions
@pytest.mark.parametrize("target", LABELS)
def test_zipmap_is_the_default(target, dtype):
    model = FTRLClassifier(random_state=0).fit(X, LABELS[target])
    labels, rows = run(model, X.astype(dtype))
    assert_array_equal(labels, model.predict(X))
    assert_close([[row[c] for c in model.classes_] for row in rows], model.predict_proba(X))


@pytest.mark.parametrize("target", ["binary", "multiclass"])
def test_raw_scores(target):
    model = FTRLClassifier(random_state=0).fit(X, LABELS[target])
    assert_close(run(model, X, zipmap=False, raw_scores=True)[1], margins_by_class(model, X))


@pytest.mark.slow
@both_precisions
@pytest.mark.parametrize("columns", [0, [0], [0, 1, 2]])
@pytest.mark.parametrize("loss", REGRESSOR_LOSSES)
def test_regressor(loss, columns, dtype):
    data, y = X.astype(dtype), expit(X[:, columns]) * (1 if loss == "log_loss" else 50)
    model = FTRLRegressor(loss, random_state=0).fit(data, y)
    (predicted,) = run(model, data)
    assert predicted.dtype == dtype
    assert_close(predicted, model.predict(data).reshape(len(X), -1))


@pytest.mark.parametrize("form", ["compact", "sparsify"])
def test_small_forms(form):
    classifier = FTRLClassifier(l1=30, random_state=0).fit(X, LABELS["multiclass"])
    regressor = FTRLRegressor(l1=30, fit_intercept=False, random_state=0).fit(X, 9 * X[:, 0])
    assert_close(run(getattr(classifier, form)(), X, zipmap=False)[1], classifier.predict_proba(X))
    assert_close(run(getattr(regressor, form)(), X)[0][:, 0], regressor.predict(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_standardised_models_keep_the_digits_of_a_timestamp(dtype, fit_intercept):
    data = (X * [1000, 50, 10, 10, 10] + [1.7e9, 200, 0, 0, 0]).astype(dtype)
    options = {"standardize": True, "fit_intercept": fit_intercept, "random_state": 0}
    classifier = FTRLClassifier(**options).fit(data, LABELS["multiclass"])
    regressor = FTRLRegressor(**options).fit(data, X[:, 0] - X[:, 1])
    assert 0 in regressor.standardized_
    for model in (classifier, classifier.compact()):
        assert_close(run(model, data, zipmap=False)[1], classifier.predict_proba(data))
    assert_close(run(regressor, data)[0][:, 0], regressor.predict(data))


def test_integer_input():
    counts = (3 * X).astype(np.int64)
    model = FTRLClassifier(random_state=0).fit(counts, LABELS["binary"])
    assert_close(run(model, counts, zipmap=False)[1], model.predict_proba(counts))


def test_the_loss_is_the_one_that_was_learned():
    model = FTRLRegressor("poisson").fit(X, np.exp(X[:, 0])).set_params(loss="huber")
    assert_close(run(model, X)[0][:, 0], model.predict(X))


@both_precisions
def test_in_a_pipeline(dtype):
    data = (3 * X + 1).astype(dtype)
    classifier = make_pipeline(StandardScaler(), FTRLClassifier(random_state=0))
    labels, scores = run(classifier.fit(data, LABELS["strings"]), data, zipmap=False)
    assert_array_equal(labels, classifier.predict(data))
    assert_close(scores, classifier.predict_proba(data))
    regressor = make_pipeline(StandardScaler(), FTRLRegressor(random_state=0)).fit(data, X[:, 0])
    assert_close(run(regressor, data)[0][:, 0], regressor.predict(data))


@pytest.mark.parametrize("options", [{}, {"zipmap": False}])
def test_in_an_online_pipeline(options):
    model = OnlinePipeline([("scale", StandardScaler()), ("ftrl", FTRLClassifier())])
    labels, scores = run(model.partial_fit(X, LABELS["binary"]), X, **options)
    assert_array_equal(labels, model.predict(X))
    assert_close([row[1] for row in scores], model.predict_proba(X)[:, 1])


@pytest.mark.parametrize("options", [{}, {"zipmap": False}])
@pytest.mark.parametrize("where", ["step", "columns", "final", "whole"])
def test_frozen_estimators(where, options):
    scaler = FrozenEstimator(StandardScaler().fit(3 * X + 1))
    step = make_column_transformer((scaler, [0, 1, 2, 3, 4])) if where == "columns" else scaler
    model = OnlinePipeline([("scale", step), ("ftrl", FTRLClassifier())])
    model.partial_fit(X, LABELS["binary"])
    if where == "final":
        model.set_params(ftrl=FrozenEstimator(model[-1]))
    model = FrozenEstimator(model) if where == "whole" else model
    labels, scores = run(model, X, **options)
    assert isinstance(scores, np.ndarray) == bool(options)
    assert_array_equal(labels, model.predict(X))
    assert_close([row[1] for row in scores], model.predict_proba(X)[:, 1])


@both_precisions
@pytest.mark.parametrize("target", ["binary", "multiclass", "multilabel", "rate"])
def test_small_probabilities_keep_their_digits(target, dtype):
    far = (2 * X).astype(dtype)
    if target == "rate":
        model = FTRLRegressor("log_loss", random_state=0).fit(X, LABELS["binary"])
        found, expected = run(model, far)[0][:, 0], model.predict(far)
    else:
        model = FTRLClassifier(random_state=0).fit(X, LABELS[target])
        found, expected = run(model, far, zipmap=False)[1], model.predict_proba(far)
    assert expected.min() < 1e-8
    assert_allclose(found, expected, rtol=1e-4, atol=1e-35)


def test_other_forms_of_output():
    model = FTRLClassifier(random_state=0).fit(X, LABELS["multiclass strings"])
    assert_close(np.transpose(run(model, X, zipmap="columns")[1:]), model.predict_proba(X))
    assert_array_equal(run(model, X, zipmap=False, output_class_labels=True)[2], model.classes_)


def test_after_a_column_transformer():
    table = pd.DataFrame({"code": X[:, :3].argmax(axis=1), "size": X[:, 0].astype(np.float32)})
    columns = make_column_transformer((OneHotEncoder(), ["code"]), (StandardScaler(), ["size"]))
    model = make_pipeline(columns, FTRLClassifier(random_state=0)).fit(table, LABELS["binary"])
    assert_close(run(model, table, zipmap=False)[1], model.predict_proba(table))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"zipmap": False}])
@pytest.mark.parametrize("in_pipeline", [False, True])
@pytest.mark.parametrize(
    "model",
    [FMClassifier(), NeuralFMClassifier(), ProgressiveSearch(FTRLClassifier(), {"l1": [0, 1]})],
)
def test_other_estimators(model, in_pipeline, options):
    fitted = (make_pipeline(StandardScaler(), model) if in_pipeline else model).fit(X, X[:, 0] > 0)
    scores = run(fitted, X, **options)[1]
    assert_close([row[1] for row in scores], fitted.predict_proba(X)[:, 1])


def scaled(estimator):
    return OnlinePipeline([("scale", StandardScaler()), ("ftrl", estimator)])


@pytest.mark.slow
@pytest.mark.parametrize("target", ["binary", "multiclass strings"])
@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        *product(["calibrated", "voting", "stacking", "bagging"], ["frozen", "frozen pipeline"]),
        *product(["calibrated", "voting", "stacking", "bagging", "grid"], ["pipeline", "search"]),
    ],
)
def test_classifiers_in_meta_estimators(outer, inner, target):
    data, y = (3 * X + 1).astype(np.float32), LABELS[target]
    if outer in ("voting", "stacking", "bagging") and "frozen" in inner:
        y = np.unique(y, return_inverse=True)[1]  # these give their parts the classes' numbers
    model = FTRLClassifier(random_state=0)
    model = scaled(model) if "pipeline" in inner else model
    model = ProgressiveSearch(model, {"l1": [0, 1]}) if inner == "search" else model
    model = FrozenEstimator(model.fit(data, y)) if "frozen" in inner else model
    model = {
        "calibrated": CalibratedClassifierCV(model, cv=2),
        "voting": VotingClassifier([("a", model)], voting="soft", flatten_transform=False),
        "stacking": StackingClassifier([("a", model)], cv=2),
        "bagging": BaggingClassifier(model, n_estimators=2, random_state=0),
        "grid": GridSearchCV(model, {}, cv=2),
    }[outer].fit(data, y)
    labels, scores = run(model, data, zipmap=False)
    assert_array_equal(labels, model.predict(data))
    assert_allclose(scores, model.predict_proba(data), atol=1e-4)


@pytest.mark.parametrize("outer", [VotingRegressor, StackingRegressor])
def test_regressors_in_meta_estimators(outer):
    data, y = (3 * X + 1).astype(np.float32), X[:, 0]
    frozen = FrozenEstimator(FMRegressor().fit(data, y))
    model = outer([("a", scaled(FTRLRegressor())), ("b", frozen)]).fit(data, y)
    assert_close(run(model, data)[0].ravel(), model.predict(data))


def test_bad_input_is_refused():
    with pytest.raises(NotFittedError):
        to_onnx(FTRLRegressor(), X[:1])
    with pytest.raises(ValueError, match=r"one input of shape \[None, 5\]"):
        to_onnx(FTRLRegressor().fit(X, X[:, 0]), X[:1, :4])
    with pytest.raises(ValueError, match="only the class 7"):
        to_onnx(FTRLClassifier(new_classes="add").partial_fit(X[:2], [7, 7]), X[:1])
    days = np.array(["2013-01-01", "2013-01-02"], "datetime64[D]")[LABELS["binary"]]
    with pytest.raises(ValueError, match="integers or strings"):
        to_onnx(FTRLClassifier().fit(X, days), X[:1], options={"zipmap": False})
