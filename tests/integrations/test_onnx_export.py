"""An exported graph predicts in ONNX Runtime what its model predicts here."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from onnx.checker import check_model
from onnxruntime import InferenceSession, SessionOptions
from scipy.special import expit
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import skftrl
from skftrl import FieldHasher, FTRLClassifier, FTRLRegressor, OnlinePipeline, ProgressiveSearch
from skftrl._losses import CLASSIFIER_LOSSES, REGRESSOR_LOSSES
from skftrl.onnx import export, inputs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of misfits and late fields

ESTIMATORS = [name for name in skftrl.__all__ if name.endswith(("Classifier", "Regressor"))]
WORDS = [
    "red",
    "green",
    "blue",
    "shoe",
    "hat",
    "größe",
    "café",
    "東京",
    "not",
    "good",
    "very",
    "bad",
]
NAMED = {
    "smooth": ["price", "count", "long_id"],
    "numeric": ["stamp", "often_zero"],
    "binned": ["size"],
    "text": ["title"],
    "times": ["at"],
}
CROSSES = [
    ("site", "user"),
    ("at", "price"),
    ("size", "tags"),
    ("basket", "title"),
    ("count", "site", "user"),
    ("basket", "flag", "site", "tags"),
]
MISFITS = {
    "price": ["free", "n/a", np.inf, "007"],
    "count": ["many", 1e300],
    "at": ["soon", 5.5],
    "epoch": ["never"],
    "embedding": ["none", [0.5], [np.inf, np.nan, 0, 1]],
    "user": [0.25, "x"],
    "flag": ["TRUE", 0, "maybe"],
    "basket": [{"a": "lots"}, ["a", "b", "a"], "c", {"a": None}, {"a": 0}],
    "tags": ["red", [], [None, "red", "red"]],
}


def make_rows(rng, n_rows, reach=1, misfits=False):
    """With every kind, and gaps. A larger reach brings unseen values and far numbers."""

    def words(most):
        return [WORDS[at] for at in rng.integers(len(WORDS), size=rng.integers(1, most))]

    def row():
        seconds = 1.7e9 + rng.integers(-3e7, 3e7) * min(reach, 200) * rng.choice([1, 0.01])
        return {
            "site": f"s{rng.integers(8 * reach)}",
            "user": int(rng.integers(30 * reach)),
            "flag": bool(rng.integers(2)),
            "price": rng.lognormal() * rng.choice([1, reach, -reach]),
            "count": int(rng.integers(-3, 9) * rng.choice([1, reach])),
            "long_id": 2**60 + int(rng.integers(5 * reach)) * 301,
            "stamp": 1.7e9 + 1000 * rng.normal(),
            "often_zero": 500 * rng.random() * (rng.random() < 0.2),
            "size": rng.choice([0, 1, 7, 1e-9, -2.5, 0.1 * reach, 1e20]),
            "at": str(np.datetime64(int(seconds), "s")),
            "epoch": 1_700_000_001 + 9973 * int(rng.integers(20 * reach)),
            "title": " ".join(words(12)).title(),
            "tags": words(5),
            "joined": "|".join(words(4)),
            "basket": {word: rng.normal() for word in words(4)},
            "embedding": (rng.normal(size=4) * rng.choice([1, reach])).tolist(),
            "device": {"os": rng.choice(["a", "b"]).item(), "age": rng.random()},
            "rare": rng.random() if rng.random() < 0.2 else None,
            "seldom": "yes" if rng.random() < 0.2 else None,
        }

    rows = [{k: v for k, v in row().items() if rng.random() > 0.07} for _ in range(n_rows)]
    for name, values in MISFITS.items() if misfits else ():
        for value in values:
            rows[rng.integers(n_rows)][name] = value
    return rows


def make_estimator(rng, name, n_rows, loss=None):
    kind = getattr(skftrl, name)
    signal = rng.normal(size=(n_rows, 3))
    shape = rng.integers(1 if name.startswith("FM") else 3)
    if name.endswith("Classifier"):
        loss = loss or rng.choice(list(CLASSIFIER_LOSSES))
        y = [signal[:, 0] > 1, np.array(["a", "é", "c"])[signal.argmax(axis=1)], signal > 0][shape]
    else:
        loss = loss or rng.choice(list(REGRESSOR_LOSSES))
        y = expit(signal[:, [0, [0], [0, 1, 2]][shape]]) * (1 if loss == "log_loss" else 50)
    estimator = kind(loss=str(loss), random_state=0)
    if name.startswith("FTRL"):
        estimator.set_params(learning_rate=0.3, max_iter=2)  # so that every weight matters
    return estimator, y


def session_of(model):
    check_model(graph := export(model), full_check=True)
    options = SessionOptions()
    options.intra_op_num_threads = 1
    return InferenceSession(graph.SerializeToString(), options)


def assert_same(model, X, session=None):
    found, predicted = (session or session_of(model)).run(None, inputs(model, X)), model.predict(X)
    assert found[0].shape == predicted.shape
    if not is_classifier(model):
        assert_allclose(found[0], predicted, rtol=1e-4, atol=2e-5)  # targets spread by 0.2 or more
    elif hasattr(model, "predict_proba"):
        assert_array_equal(found[0], predicted)
        assert_allclose(found[1], model.predict_proba(X), rtol=1e-3, atol=1e-300)
        assert_allclose(found[1], model.predict_proba(X), atol=1e-4)
    else:
        assert_array_equal(found[0], predicted)
        margins = model.decision_function(X)
        assert_allclose(found[1] if margins.ndim == 2 else found[1][:, 1], margins, 1e-5, 1e-4)


def make_hasher(rng, infer):
    options = {
        "n_buckets": [7, 50, "auto", 2**32][rng.integers(4)],  # with 7, most values collide
        "interactions": CROSSES[: rng.integers(len(CROSSES) + 1)],
        "ngrams": int(rng.integers(1, 3)),
        "dtype": [np.float32, np.float64][rng.integers(2)],
    }
    if infer:
        return FieldHasher(infer=True, **options)
    fields = ["site", "user", "flag", "tags", "basket", *(n for at in NAMED.values() for n in at)]
    return FieldHasher(fields=fields, **NAMED, **options)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", ESTIMATORS)
def test_any_pipeline(name, seed):
    rng, infer = np.random.default_rng([seed, *name.encode()]), seed % 2 == 0
    estimator, y = make_estimator(rng, name, 200)
    model = make_pipeline(make_hasher(rng, infer), estimator)
    model.fit(rows := make_rows(rng, 200, misfits=infer), y)
    if infer:
        assert {*model[0].kinds_.values()} == {"category", "smooth", "text", "time", "vector"}
    session = session_of(model)
    assert_same(model, rows + make_rows(rng, 100, 1000, infer), session)
    assert_same(model, [{}], session)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", ESTIMATORS)
def test_any_point_of_a_stream(name, seed):
    """Fields that have no curve yet or two, that change their kind, and that arrive late."""
    rng = np.random.default_rng([seed, *name.encode()])
    estimator, y = make_estimator(rng, name, 600)
    hasher = FieldHasher(50, infer=True, interactions="pairs" if seed else ())
    model, rows = OnlinePipeline([("hash", hasher), ("model", estimator)]), make_rows(rng, 600)
    classes = {"classes": np.unique(y)} if is_classifier(model) and y.ndim == 1 else {}
    first = {"site": "a", "price": 2.5, "count": None, "embedding": None, "at": "2024-01-01"}
    model.partial_fit([first], y[:1], **classes)
    for batch in (slice(1, 20), slice(20, 600), None):
        assert_same(model, make_rows(rng, 50, 3) if model[0]._learned.late else [first, {}])
        if batch:
            model.partial_fit(rows[batch], y[batch])


@pytest.mark.parametrize("width", [6, 2**40])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_bare_estimators(name, width):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(200, 6)) * [1000, 500, 1, 1, 1, 0] + [1.7e9, 0, 0, 0, 0, 0]
    X = sp.csr_array(dense * (rng.random(dense.shape) < [1, 0.2, 0.5, 0.5, 1, 1]))
    X = sp.csr_array((X.data, X.indices.astype(int) * (width // 6), X.indptr), (200, width))
    estimator, y = make_estimator(rng, name, 200)
    assert_same(estimator.fit(X, y), X if width > 6 else X.toarray())
    assert_same(estimator.compact(), X)
    assert export(estimator).ByteSize() < 100_000


@pytest.mark.parametrize("loss", [*REGRESSOR_LOSSES, *(f"{x} " for x in CLASSIFIER_LOSSES)])
def test_every_loss(loss):
    rng, name = np.random.default_rng(0), "FTRLClassifier" if " " in loss else "FTRLRegressor"
    estimator, y = make_estimator(rng, name, 100, loss.strip())
    assert_same(estimator.fit(X := rng.normal(size=(100, 3)), y), 20 * X)


ROWS = [{"site": f"s{i % 7}", "price": i / 3} for i in range(60)]
Y = np.arange(60) % 7 < 3


def pipeline(estimator=None, **hasher):
    return make_pipeline(FieldHasher(infer=True, **hasher), estimator or FTRLClassifier())


@pytest.mark.parametrize(
    "make",
    [
        lambda: pipeline(ProgressiveSearch(FTRLClassifier(), {"l1": [0, 1]})).fit(ROWS, Y),
        lambda: GridSearchCV(pipeline(), {"ftrlclassifier__l1": [0, 1]}, cv=2).fit(ROWS, Y),
        lambda: OnlinePipeline(pipeline().steps).fit(ROWS, Y).compact(),
        lambda: FrozenEstimator(pipeline().fit(ROWS, Y)),
        lambda: make_pipeline(None, FrozenEstimator(pipeline()[0].fit(ROWS)), pipeline()[1:]).fit(
            ROWS, Y
        ),
        lambda: pipeline(FTRLClassifier(l1=1e9, fit_intercept=False)).fit(ROWS, Y),
    ],
)
def test_wrapped_and_empty_models(make):
    assert_same(model := make(), ROWS)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(ROWS), model.predict(ROWS))


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame])
def test_tables(container):
    table = pd.DataFrame(ROWS).assign(
        at=pd.date_range("2024-03-28", periods=60, freq="7h", tz="Europe/Paris"),
        tags=[["a", "b"][: i % 3] for i in range(60)],
    )
    model = pipeline(categorical=["tags"]).fit(table := container(table), Y)
    assert_same(model, table)
    assert inputs(model, table)["at"][0, 0] == pd.Timestamp("2024-03-28").timestamp()
    assert session_of(model).run(None, inputs(model, table[:0]))[1].shape == (0, 2)


def test_a_feed_made_by_hand():
    rows = [row | {"label": i % 2 == 0, "note": "a b", 7: {"x": 2}} for i, row in enumerate(ROWS)]
    model = pipeline(text=["note"], categorical=[7]).fit(rows, Y)
    graph = export(model)
    metadata = {entry.key: json.loads(entry.value) for entry in graph.metadata_props}
    assert metadata["skftrl.classes"] == [0, 1]
    assert [
        (about["field"], about["kind"], about["input"]) for about in metadata["skftrl.fields"]
    ] == [
        (7, "list", "7"),
        ("note", "text", "note"),
        ("label", "category", "label_"),
        ("price", "smooth", "price"),
        ("site", "category", "site"),
    ]
    feed = {
        "7": np.array([["x", "", "x", "y"]]),
        "7:weights": np.array([[1, 9, 2, np.nan]]),
        "note": np.empty((1, 0), str),
        "label_": np.array([["true"]]),
        "price": np.array([[4.0]]),
        "price:misfits": np.array([[""]]),
        "site": np.array([["s1"]]),
    }
    expected = model.predict_proba([{7: {"x": 3}, "label": True, "price": 4, "site": "s1"}])
    assert_allclose(session_of(model).run(["probabilities"], feed)[0], expected, rtol=1e-5)


def test_size_follows_the_weights():
    sizes = []
    for n_ids in (2000, 20_000):
        rows = [{"id": i} for i in range(n_ids)]
        model = make_pipeline(FieldHasher(2**30), FTRLClassifier(max_iter=1))
        sizes.append(export(model.fit(rows, np.arange(n_ids) % 2)).ByteSize())
    assert sizes[0] < 20 * 2000
    assert 9 < sizes[1] / sizes[0] < 11


def test_a_hasher_of_format_2():
    saved = pickle.loads((Path(__file__).parents[1] / "saved/more-models-2.pkl").read_bytes())
    model = pickle.loads(saved["events_fm"]["pickle"])
    rows = [
        {"site": "é1", "user": "u1", "price": 2.5, "views": 3, "tags": ["new"], "note": "Good"},
        {"price": "free", "share": 0.3, "at": "2026-01-10 02:30:00+02:00", "basket": {"tea": 2}},
    ]
    model[0].partial_fit(rows)  # format 2 did not note which fields hold lists
    assert_same(model, rows)


def test_what_cannot_be_exported_is_named():
    with pytest.raises(ValueError, match="step 'maxabsscaler', a MaxAbsScaler"):
        export(
            make_pipeline(FieldHasher(9), MaxAbsScaler(), FTRLClassifier()).fit([{"a": 1}] * 60, Y)
        )
    with pytest.raises(ValueError, match="step 'logisticregression'"):
        export(pipeline(LogisticRegression(), n_buckets=9).fit(ROWS, Y))
    with pytest.raises(ValueError, match=r"step 'fieldhasher' makes .* columns"):
        export(pipeline().fit(ROWS, Y).set_params(fieldhasher__n_buckets=9))
    for unfitted in (pipeline(), FTRLRegressor(), GridSearchCV(FTRLRegressor(), {})):
        with pytest.raises(NotFittedError):
            export(unfitted)


@pytest.mark.parametrize("labels", [np.array([1, 2**63], np.uint64), [1.0, 1e19], [0.0, -1e19]])
def test_a_label_beyond_int64_is_refused(labels):
    with pytest.raises(ValueError, match="beyond int64"):
        export(FTRLClassifier().fit(np.eye(2), labels))


def test_the_largest_labels_of_int64_are_exported():
    assert_same(FTRLClassifier().fit(np.eye(2), [-(2**63), 2**63 - 1]), np.eye(2))


@pytest.mark.parametrize("name", ["FTRLRegressor", "FMRegressor", "NeuralFMRegressor"])
def test_the_check_of_size_counts_every_byte(name, monkeypatch):
    rng = np.random.default_rng(0)
    entries = 50 * rng.normal(size=3000), rng.choice(2**31 - 1, 1000).repeat(3), range(0, 3001, 5)
    X = sp.csr_array(entries, shape=(600, 2**31 - 1))
    model = getattr(skftrl, name)(max_iter=1).fit(X, rng.normal(size=600))
    size = export(model).ByteSize()
    monkeypatch.setattr("skftrl._onnx.estimator.MOST_BYTES", size + 2000)
    export(model)
    monkeypatch.setattr("skftrl._onnx.estimator.MOST_BYTES", size)
    with pytest.raises(ValueError, match="holds under 2 GiB"):
        export(model)


@pytest.mark.parametrize("value", [["a", "b"], {"a": 2.0}])
def test_a_hasher_that_needed_no_fitting_is_shown_its_lists(value):
    hasher, rows = FieldHasher(fields=["tags"]), [{"tags": value}, {"tags": "c"}]
    model = make_pipeline(hasher, FTRLClassifier().fit(hasher.transform(rows), [0, 1]))
    with pytest.raises(ValueError, match=r"'tags' holds .* `partial_fit`"):
        inputs(model, rows)
    hasher.partial_fit(rows)
    assert_same(pickle.loads(pickle.dumps(model)), rows)


@pytest.mark.filterwarnings("ignore:The (field|recent values)")
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda x: 1000 * x, lambda x: x),
        (lambda x: [0.0, 0.0], lambda x: [x, 1 / x]),
        (lambda x: [x, 1 / x], lambda x: f"{x:.2f} kg"),
        (lambda x: {"amount": x, "currency": "EUR"}, lambda x: x),
        (lambda x: x, lambda x: {"amount": x, "currency": "EUR"}),
    ],
)
def test_a_field_that_was_inferred_anew(before, after):
    amounts = np.random.default_rng(0).lognormal(3, 1, 1400).tolist()
    rows = [{"x": (before if i < 400 else after)(x), "k": i % 5} for i, x in enumerate(amounts)]
    hasher = FieldHasher(infer=True, interactions="pairs")
    model = OnlinePipeline([("hash", hasher), ("model", FTRLClassifier())])
    for start in range(0, 1400, 200):
        model.partial_fit(rows[start : start + 200], np.array(amounts[start : start + 200]) > 20)
    assert hasher._learned.n_restarts == {"x": 1}
    assert_same(model, [*rows[-20:], {}])


def test_the_metadata_has_the_formats_that_describe_shows():
    rows = [{"at": f"24/03/{2000 + i}", "price": f"{i},5 €"} for i in range(60)]
    graph = export(pipeline().fit(rows, Y))
    metadata = {entry.key: json.loads(entry.value) for entry in graph.metadata_props}
    at, price = metadata["skftrl.fields"]
    assert (at["time_format"], price["decimal"], price["unit"]) == ("%d/%m/%Y", ",", "€")


@pytest.mark.slow
def test_only_onnx_is_needed():
    program = """
import sys
sys.modules.update(skl2onnx=None, onnxruntime=None, onnx=None)
try:
    import skftrl.onnx
except ImportError as error:
    print(error)
del sys.modules["onnx"]
import skftrl.onnx
print(skftrl.onnx.export(skftrl.FTRLRegressor().fit([[0], [1]], [0, 1])).graph.output[0].name)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert "the extra 'onnx'" in printed[0]
    assert printed[1] == "prediction"
