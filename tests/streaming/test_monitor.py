"""Predictions from before each row is learned, and late classes, in pipelines and streams."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import StandardScaler
from support import assert_same_model, failing

from skftrl import (
    FMClassifier,
    FTRLClassifier,
    FTRLRegressor,
    OnlinePipeline,
    ProgressiveSearch,
    fit_stream,
)

RNG = np.random.default_rng(0)
X = RNG.normal(3, 2, size=(120, 3))
Y = (X[:, 0] > 3).astype(int)
WEIGHT, OFFSET = RNG.random((2, 120))
PARTS = np.split(np.arange(120), 6)
BATCHES = [(X[at], Y[at], {"sample_weight": WEIGHT[at], "offset": OFFSET[at]}) for at in PARTS]


def pipeline(final=None):
    final = FTRLClassifier(random_state=0) if final is None else final
    return OnlinePipeline([("scale", StandardScaler()), ("ftrl", final)])


def test_a_pipeline_predicts_and_learns_as_its_steps_do():
    model, plain = pipeline(), pipeline()
    scaler, final = pipeline()
    for rows, y, extras in BATCHES:
        scaled = scaler.partial_fit(rows).transform(rows)
        assert_array_equal(
            model.partial_fit_predict(rows, y, **extras, method="decision_function"),
            final.partial_fit_predict(scaled, y, **extras, method="decision_function"),
        )
        plain.partial_fit(rows, y, **extras)
    assert_same_model(model[-1], plain[-1])
    assert_array_equal(model.predict_uncertainty(X), final.predict_uncertainty(scaler.transform(X)))
    assert model.partial_fit_predict(X[:0], Y[:0], method="predict_proba").shape == (0, 2)


def test_a_refused_method_changes_no_step():
    model = pipeline().partial_fit(X, Y)
    with pytest.raises(ValueError, match="`method`"):
        model.partial_fit_predict(X, Y, method="guess")
    assert model[0].n_samples_seen_ == model[-1].t_ == 120


def test_the_methods_follow_the_final_step():
    assert not hasattr(pipeline(FMClassifier()), "predict_uncertainty")
    for final in (SGDClassifier(), FrozenEstimator(FTRLClassifier().fit(X, Y))):
        assert not hasattr(pipeline(final), "partial_fit_predict")
        with pytest.raises(TypeError, match="`monitor` needs `partial_fit_predict`"):
            fit_stream(pipeline(final), BATCHES, monitor=print)
    with pytest.raises(TypeError, match="`monitor` must be a function"):
        fit_stream(pipeline(), BATCHES, monitor="auc")


@pytest.mark.parametrize(
    ("kind", "loss", "method"),
    [
        (FTRLClassifier, "log_loss", "predict_proba"),
        (FTRLClassifier, "hinge", "predict"),
        (FTRLRegressor, "squared_error", "predict"),
    ],
)
def test_the_monitor_sees_what_would_have_been_served(kind, loss, method):
    model, expected = (pipeline(kind(loss, random_state=0)) for _ in range(2))
    seen = []
    fit_stream(model, iter([(X[:0], Y[:0]), *BATCHES]), monitor=lambda *args: seen.append(args))
    expected.partial_fit(*BATCHES[0][:2], **BATCHES[0][2])
    for (rows, y, extras), (targets, predictions) in zip(BATCHES[1:], seen[1:], strict=True):
        assert_array_equal(targets, y)
        assert_array_equal(predictions, getattr(expected, method)(rows, offset=extras["offset"]))
        expected.partial_fit(rows, y, **extras)
    assert_same_model(model[-1], expected[-1])


@pytest.mark.parametrize(
    ("model", "y", "expected"),
    [
        (FTRLClassifier(), Y, expit(np.c_[-OFFSET, OFFSET])),
        (FMClassifier(), Y, expit(np.c_[-OFFSET, OFFSET])),
        (ProgressiveSearch(FTRLClassifier(), {"l1": [0, 1]}), Y, expit(np.c_[-OFFSET, OFFSET])),
        (FTRLRegressor(), 1000 + Y, OFFSET),
        (FTRLRegressor("poisson"), 1000 + Y, np.exp(OFFSET)),
    ],
)
def test_the_first_batch_gets_the_answers_of_a_model_that_knows_nothing(model, y, expected):
    seen = []
    fit_stream(pipeline(model), [(X, y, {"offset": OFFSET})], monitor=lambda y, p: seen.append(p))
    assert_allclose(seen[0], expected)


def test_a_class_that_was_not_known_had_no_chance():
    model, seen = FTRLClassifier(new_classes="add"), []
    served = model.partial_fit(X, 2 * Y).predict_proba(X[:2])
    fit_stream(model, [(X[:2], [1, 2])], monitor=lambda y, p: seen.append(p))
    assert_array_equal(seen[0], np.insert(served, 1, 0, axis=1))


def test_a_monitor_changes_nothing_for_a_step_that_works_in_place():
    def trained(monitor):
        model = pipeline().set_params(scale__copy=False)
        return fit_stream(model, [(X[at], Y[at]) for at in PARTS], monitor=monitor)[-1]

    assert_same_model(trained(lambda y, p: None), trained(None))


def test_a_run_that_its_monitor_stopped_resumes_with_the_next_batch(tmp_path):
    seen = []

    def monitor(y, predictions):
        seen.append(y)
        if len(seen) == 1:
            raise ZeroDivisionError

    model, options = pipeline(), {"checkpoint": tmp_path / "run", "monitor": monitor}
    with pytest.raises(ZeroDivisionError):
        fit_stream(model, BATCHES, **options)
    fit_stream(model, BATCHES, **options)
    assert_array_equal(np.concatenate(seen), Y)
    assert_same_model(model[-1], fit_stream(pipeline(), BATCHES)[-1])


@pytest.mark.parametrize("classes", [None, ["m"]])
@pytest.mark.parametrize("n_before_the_crash", [1, 3])
def test_late_classes_survive_a_checkpoint(tmp_path, classes, n_before_the_crash):
    def model():
        return pipeline(FTRLClassifier(new_classes="add", random_state=0))

    names = np.array(["m", "z", "a", "longer name"])
    batches = [(X[at], names[at % min(i + 1, 4)]) for i, at in enumerate(PARTS)]
    options = {"classes": classes, "checkpoint": tmp_path / "run", "checkpoint_every": 0}
    with pytest.raises(ConnectionError):
        fit_stream(model(), failing(batches[:n_before_the_crash]), **options)
    widths = []
    resumed = fit_stream(
        model(), batches, **options, monitor=lambda y, p: widths.append(p.shape[1])
    )
    assert resumed.classes_.tolist() == sorted(names)
    assert widths == [2, 3, 4, 4, 4][n_before_the_crash - 1 :]
    assert_same_model(resumed[-1], fit_stream(model(), batches, classes=classes)[-1])
