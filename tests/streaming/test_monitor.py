"""Predictions from before each row is learned, and late classes, in pipelines and streams."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import StandardScaler
from support import assert_same_model

from skftrl import FMClassifier, FTRLClassifier, FTRLRegressor, OnlinePipeline, fit_stream

RNG = np.random.default_rng(0)
X = RNG.normal(3, 2, size=(120, 3))
Y = (X[:, 0] > 3).astype(int)
WEIGHT, OFFSET = RNG.random((2, 120))
PARTS = np.split(np.arange(120), 6)
BATCHES = [(X[at], Y[at], {"sample_weight": WEIGHT[at], "offset": OFFSET[at]}) for at in PARTS]


def pipeline(final=None):
    final = FTRLClassifier(random_state=0) if final is None else final
    return OnlinePipeline([("scale", StandardScaler()), ("ftrl", final)])


def failing(batches):
    yield from batches
    raise ConnectionError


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
def test_the_monitor_sees_each_batch_that_has_rows(kind, loss, method):
    model, expected = (pipeline(kind(loss, random_state=0)) for _ in range(2))
    seen = []
    fit_stream(model, iter([(X[:0], Y[:0]), *BATCHES]), monitor=lambda *args: seen.append(args))
    for (rows, y, extras), (targets, predictions) in zip(BATCHES, seen, strict=True):
        assert_array_equal(targets, y)
        assert_array_equal(
            predictions, expected.partial_fit_predict(rows, y, **extras, method=method)
        )
    assert_same_model(model[-1], expected[-1])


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
