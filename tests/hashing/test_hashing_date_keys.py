"""Dates and times among the values of a category, and their export."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession
from sklearn.pipeline import make_pipeline

from skftrl import FieldHasher, FTRLRegressor, OnlinePipeline
from skftrl.onnx import export, inputs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of misfits

WORDS = [f"query{i % 50}" for i in range(3000)]
CONTAINERS = {
    "dicts": lambda values: [{"x": value} for value in values],
    "objects": lambda values: pd.DataFrame({"x": pd.Series(values, dtype=object)}),
    "polars": lambda values: pl.DataFrame({"x": values}),
    "arrow": lambda values: pa.table({"x": values}),
    "arrow dictionary": lambda values: pa.table({"x": pa.array(values).dictionary_encode()}),
    "lists": lambda values: pa.table({"x": [[value] for value in values]}),
}


def fitted(X, **arguments):
    model = make_pipeline(FieldHasher(**arguments), FTRLRegressor(l1=0, random_state=0))
    return model.fit(X, np.sin(np.arange(len(X))))


def served(model, X):
    return InferenceSession(export(model).SerializeToString()).run(None, inputs(model, X))[0]


@pytest.mark.parametrize(
    ("key", "spellings"),
    [
        ("10:30", ["10:30", " 10:30:00", "10:30:00.000", dt.time(10, 30)]),
        ("00:00:00.00025", ["00:00:00.000250", dt.time(microsecond=250)]),
        ("2024-02-29", ["2024-02-29T00:00Z", "2024-02-28 23:00-01", dt.date(2024, 2, 29)]),
        ("1969-12-31T23:59:59", ["1970-01-01 00:59:59+0100", np.datetime64(-1, "s")]),
        ("2024-01-01T10:30", [pd.Timestamp("2024-01-01 11:30", tz="Europe/Paris")]),
        ("2024-02-30 10:30:00", ["2024-02-30 10:30:00"]),
    ],
)
def test_an_inferred_category_has_one_text_for_each_time(key, spellings):
    model = fitted(CONTAINERS["dicts"](WORDS), infer=True)
    assert set(inputs(model, CONTAINERS["dicts"](spellings))["x"].flat) == {key}


def test_every_instant_is_keyed_by_its_shortest_text():
    rng, first = np.random.default_rng(0), dt.datetime(1, 1, 1)
    offsets = zip(rng.integers(3_652_059, size=3000), rng.choice([0, 60, 3661], 3000), strict=True)
    moments = [first + dt.timedelta(int(days), int(seconds)) for days, seconds in offsets]
    model = fitted(CONTAINERS["dicts"](WORDS), infer=True)
    expected = [at.isoformat().removesuffix(":00").removesuffix("T00:00") for at in moments]
    assert inputs(model, CONTAINERS["dicts"](moments))["x"].ravel().tolist() == expected


@pytest.mark.slow
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("every", [3, 1999])
def test_an_inferred_category_with_times_is_exported(container, every):
    values = [word if i % every != 1 else f"10:{i % 7}0:00" for i, word in enumerate(WORDS)]
    model = fitted(X := CONTAINERS[container](values), infer=True)
    assert model[0].kinds_ == {"x": "category"}
    assert_allclose(served(model, X), model.predict(X), atol=1e-5)
    assert (model[0].transform(X) != model[0].transform(CONTAINERS["dicts"](values))).nnz == 0


def test_a_date_among_numbers_is_exported():
    X = CONTAINERS["dicts"]([*np.linspace(0, 1, 500), "2024-01-01", "2024-01-01 00:00"])
    model = fitted(X, infer=True)
    assert_allclose(served(model, X), model.predict(X), atol=1e-5)


def test_a_stream_that_starts_with_one_time_settles():
    model = OnlinePipeline([("hash", FieldHasher(infer=True)), ("model", FTRLRegressor())])
    first = pd.DataFrame({"x": pd.Categorical(["10:30"] * 200)})
    for X in [first, first, CONTAINERS["dicts"]([*WORDS[:199], "10:30:00"])]:
        model.partial_fit(X, np.arange(200.0))
    assert_allclose(served(model, X), model.predict(X), rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("way", ["pipeline", "fit", "later batch", "single row"])
def test_a_named_category_that_has_met_a_time_in_any_row_is_refused(container, way):
    clean = CONTAINERS[container](WORDS)
    X = CONTAINERS[container]([*WORDS[:1234], "10:30", *WORDS[1235:]])
    model = fitted(X if way == "pipeline" else clean)
    if way != "pipeline":
        export(model)
        with pytest.raises(ValueError, match=r"'x' holds .*10:30.* infer=True"):
            inputs(model, X)
        learn = model[0].fit if way == "fit" else model[0].partial_fit
        learn(CONTAINERS[container](["10:30"]) if way == "single row" else X)
    with pytest.raises(ValueError, match=r"'x' holds dates or times.* infer=True"):
        export(pickle.loads(pickle.dumps(model)))
    export(fitted(X, infer=True))  # as the error advises


@pytest.mark.parametrize("n_rows", [5, 3000])
def test_a_category_that_was_stored_with_numbers_for_keys_keeps_them(n_rows):
    rows, time = CONTAINERS["dicts"](WORDS), [{"x": "10:30"}]
    new = FieldHasher(infer=True).partial_fit(rows[:n_rows])
    state = new.__getstate__()
    for field in state["_learned"]["fields"]:
        del field["times_as_text"]
    (stored := FieldHasher()).__setstate__(state)
    [column] = stored.transform(time).indices
    assert column - 1585 == FieldHasher().fit_transform(time).indices.item()
    assert column != new.transform(time).indices.item()
    assert stored.partial_fit([*rows, *time]).transform(time).indices.tolist() == [column]
