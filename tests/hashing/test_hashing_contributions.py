"""`contributions`, and `explain` on every kind of field."""

import tracemalloc
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from skftrl import (
    FieldHasher,
    FMRegressor,
    FTRLClassifier,
    FTRLRegressor,
    NeuralFMClassifier,
    ProgressiveSearch,
)

ROWS = [
    {
        "at": f"2026-03-{1 + i % 9:02} {i % 24:02}:15",
        "note": f"Note number {i}",
        "price": None if i % 7 == 0 else i / 4,
        "tags": ["a", "b", "c"][: i % 4],
    }
    for i in range(60)
]
Y = np.arange(60) % 3
NAMES = ["at", "note", "price", "tags", "at & tags", "note & price"]


def hasher(n_buckets=2**16):
    crosses = [("tags", "at"), ("price", "note")]
    return FieldHasher(n_buckets, infer=True, interactions=crosses, dtype=np.float64)


def machine():
    return FMRegressor(n_factors=2, random_state=0)


@pytest.mark.parametrize(
    "model",
    [
        FTRLRegressor(),
        FTRLClassifier(),
        Ridge(),
        machine(),
        NeuralFMClassifier(random_state=0),
        ProgressiveSearch(FTRLRegressor(), {"l1": [0, 1]}),
    ],
    ids=lambda model: type(model).__name__,
)
def test_parts_and_intercept_add_up_to_the_margin(model):
    pipeline = make_pipeline(hasher(64), model).fit(ROWS, Y)
    parts = pipeline[0].contributions(pipeline, ROWS)
    assert list(parts) == NAMES
    margin = getattr(pipeline, "decision_function", pipeline.predict)(ROWS)
    intercept = getattr(model, "best_estimator_", model).intercept_
    assert_allclose(sum(parts.values()) + intercept, margin, atol=1e-9)
    assert pipeline[0].contributions(model, [])["tags"].shape == (0, *margin.shape[1:])


def test_a_pair_is_shared_equally():
    rows = [{"a": [i % 2, 2], "b": i % 3} for i in range(60)]
    pipeline = make_pipeline(FieldHasher(100, dtype=np.float64), machine()).fit(rows, Y)
    row, model = pipeline[0].transform(rows[:1]), pipeline[1]
    expected = np.bincount(row.indices // 100, row.data * model.coef_[row.indices])
    for (i, x), (j, z) in combinations(zip(row.indices, row.data, strict=True), 2):
        np.add.at(expected, [i // 100, j // 100], model.factors_[i] @ model.factors_[j] * x * z / 2)
    assert_allclose(np.ravel(list(pipeline[0].contributions(model, rows[:1]).values())), expected)
    with pytest.warns(UserWarning, match="leaves out its pairs.*`contributions`"):
        pipeline[0].explain(pipeline, rows)


def test_a_step_between_hasher_and_model_is_refused():
    pipeline = make_pipeline(hasher(64), MaxAbsScaler(), Ridge()).fit(ROWS, Y)
    with pytest.raises(ValueError, match="'maxabsscaler' changes"):
        pipeline[0].contributions(pipeline, ROWS)


def test_no_memory_by_the_width():
    wide = hasher(2**32).fit(ROWS)
    row = wide.transform(ROWS[1:2])
    model = SimpleNamespace(
        coef_=sp.csr_matrix((np.ones(row.nnz), row.indices, row.indptr), row.shape)
    )
    tracemalloc.start()
    parts, weights = wide.contributions(model, ROWS[1:2]), wide.explain(model, ROWS)["weight"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7
    assert_allclose(sum(parts.values()), row.data.sum())
    assert np.isclose(weights, parts["price"]).any()


@pytest.mark.filterwarnings("error::UserWarning")
def test_explain_covers_every_kind():
    fitted = hasher().fit(ROWS)
    model = SimpleNamespace(
        coef_=np.random.default_rng(0).normal(size=fitted.transform([]).shape[1])
    )
    rows = [{"at": "2026-03-04 01:30", "note": "Ünï!", "price": 8.5, "tags": {"a": 1}}, {}]
    table = fitted.explain(model, rows)
    assert list(zip(table["field"], table["value"], strict=True)) == [
        *[("at", value) for value in ("01:00", "Wednesday", "Wednesday 01:00", "March")],
        *[("at", value) for value in ("2026-03-04", "<missing>")],
        *[("note", value) for value in ("ünï", "<missing>")],
        *[("price", value) for value in ("8.5", "<missing>")],
        *[("tags", value) for value in ("a", "<missing>")],
        *[("at & tags", value) for value in ("<missing> & <missing>", "Wednesday 01:00 & a")],
        *[("note & price", value) for value in ("ünï & [8.04, 8.61)", "<missing> & <missing>")],
    ]
    for name, part in fitted.contributions(model, rows).items():
        assert_allclose(table["weight"][np.array(table["field"]) == name].sum(), part.sum())
    assert fitted.explain(model, [])["value"] == []


@pytest.mark.filterwarnings("ignore:The field")
def test_explain_counts_shared_buckets_of_words_ids_and_misfits():
    fitted = FieldHasher(2, infer=True).fit([{"n": 0, "t": "a b c"}, {"n": 2**63 - 1}])
    rows = [{"n": 2**62 + 1, "t": "a b"}, {"n": "x", "t": "b c"}, {"n": 0.5}]
    model = SimpleNamespace(coef_=np.ones(fitted.transform(rows).shape[1]))
    with pytest.warns(UserWarning, match=r"5 of the 7 values share.*\('t', 3\), \('n', 2\)"):
        assert fitted.explain(model, rows)["value"][:3] == ["0.5", str(2**62 + 1), "x"]


@pytest.mark.parametrize("model", [FTRLRegressor(), machine()], ids=["linear", "factors"])
def test_parts_of_a_wide_model_add_up(model):
    pipeline = make_pipeline(hasher(2**32), model).fit(ROWS, Y)
    parts = pipeline[0].contributions(pipeline, ROWS)
    assert_allclose(sum(parts.values()) + model.intercept_, pipeline.predict(ROWS), atol=1e-9)


def test_explaining_a_cross_with_a_number_beyond_the_tail():
    rows = [{"o": "ab"[i % 2], "x": i / 1000} for i in range(1000)]
    hasher = FieldHasher(infer=True, interactions="pairs").fit(rows)
    far = [{"o": "a", "x": 1e12}]
    model = FTRLRegressor().fit(hasher.partial_fit(far).transform(rows), np.arange(1000))
    assert any(value.endswith(", inf)") for value in hasher.explain(model, far)["value"])
