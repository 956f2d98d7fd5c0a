"""Pickles, skops files and checkpoints that the releases wrote, with what they predicted.

Never write them anew: they stand for what users have on their disks. Run as a script, with
tests/ on PYTHONPATH, this module adds the files of the installed release.
"""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from records import crash_after, model_in, record_of
from sklearn.pipeline import Pipeline

from skftrl import (
    FieldHasher,
    FMClassifier,
    FMRegressor,
    FTRLClassifier,
    FTRLRegressor,
    OnlinePipeline,
    ProgressiveSearch,
    fit_stream,
)
from skftrl._saving import FORMAT

SAVED = Path(__file__).parents[1] / "saved"

# No random generator, whose stream a later NumPy might change.
X = (np.arange(36_000).reshape(3000, 12) ** 2 % 10_007 % 21 / 10 - 1).clip(0)
NUMBERS = (X * np.arange(-6, 6)).sum(axis=1) + np.arange(3000) ** 3 % 101 / 50
LABELS = np.digitize(NUMBERS, [-2, 1])
RAW = X * 10.0 ** (np.arange(12) % 4) + 100 * np.arange(12)
ROWS = [{"a": int(10 * row[0]), "b": int(10 * row[11])} for row in X]
EVENTS = [
    {
        "site": f"é{int(3 * row[0])}",
        "user": f"u{i % 7}",
        "price": None if i % 11 == 0 else 2.5 + 90 * row[11],
        "share": row[1],
        "views": int(40 * row[10]),
        "at": f"2026-0{1 + i % 3}-1{i % 4} {i % 5:02}:30:00{'+02:00' if i % 2 else 'Z'}",
        "note": f"The cafe\u0301 was {'good' if row[9] else 'bad'} "
        f"on day {i % 60} of {i % 41}, I think",
        "tags": ["new", "sale"][: int(3 * row[2])],
        "basket": {"tea": row[3], "jam": 1.0},
    }
    for i, row in enumerate(X[:2400].tolist())
]
# Values that no model was trained on: far numbers, misfits, gaps and unseen values.
STRANGERS = [
    {"site": "x", "user": "u99", "price": 1e6, "share": -3, "views": 10**7, "at": "1999-12-31"},
    {"price": "n/a", "at": "soon", "note": "Good, GOOD café!", "tags": ["old"], "views": -2},
    {"price": -0.001, "basket": {"tea": -2.0}},
    {},
]
DATA = {
    "classifier": (X, LABELS),
    "compact": (X, None),
    "compact_fm": (X, None),
    "stream": (X[300:], NUMBERS[300:]),
    "fm_stream": (X, NUMBERS),
    "search": (X, NUMBERS),
    "search_stream": (X, LABELS),
    "pipeline": (ROWS, LABELS),
    "collecting": (RAW, LABELS),
    "collecting_regressor": (RAW, NUMBERS),
    "collecting_search": (RAW, NUMBERS),
    "settled_search": (RAW, LABELS),
    "events": (EVENTS, LABELS[:2400]),
    "events_fm": (EVENTS, NUMBERS[:2400]),
    "events_compact": (EVENTS, None),
}
STREAMS = {
    "default-rate-1": [(X[i : i + 100], NUMBERS[i : i + 100]) for i in range(0, 3000, 100)],
    "events-2": [(EVENTS[i : i + 40], LABELS[i : i + 40] > 0) for i in range(0, 2400, 40)],
}


def on_events(estimator):
    crosses = [("site", "user"), ("views", "tags")]
    hasher = FieldHasher(32, infer=True, numeric=["share"], binned=["views"], interactions=crosses)
    return OnlinePipeline([("hash", hasher), ("model", estimator)])


def outputs(name, model):
    rows = EVENTS[:20] + STRANGERS if name.startswith("events") else DATA[name][0][:8]
    return getattr(model, "decision_function", model.predict)(rows)


def write_files():
    seeded, grid = {"random_state": 0}, {"l1": [0, 1, 10]}
    first_rows = {
        "collecting": (FTRLClassifier(**seeded), 60),
        "collecting_regressor": (FTRLRegressor(**seeded), 60),
        "collecting_search": (ProgressiveSearch(FTRLRegressor(**seeded), grid), 60),
        "settled_search": (ProgressiveSearch(FTRLClassifier(**seeded), grid), 2500),
        "fm_stream": (FMRegressor(n_factors=2, **seeded), 60),
        "events": (on_events(FTRLClassifier(**seeded)), 2400),
        "events_fm": (on_events(FMRegressor(n_factors=2, **seeded)), 2400),
    }
    models = {
        name: model.partial_fit(*(part[:n_rows] for part in DATA[name]))
        for name, (model, n_rows) in first_rows.items()
    }
    models["events_compact"] = models["events_fm"].compact()
    models["compact_fm"] = FMClassifier(n_factors=2, **seeded).fit(X, LABELS > 0).compact()
    records = {name: record_of(model, outputs(name, model)) for name, model in models.items()}
    model, path = on_events(FTRLClassifier(**seeded)), SAVED / f"events-{FORMAT}.checkpoint"
    with open(SAVED / f"more-models-{FORMAT}.pkl", "xb") as file:
        crash_after(STREAMS["events-2"][:3], model, path)
        records["events"]["checkpoint"] = outputs("events", model)
        pickle.dump(records, file, protocol=4)


def read(number):
    return pickle.loads((SAVED / f"more-models-{number}.pkl").read_bytes())


def n_rows_learned(model):
    model = model[-1] if isinstance(model, Pipeline) else model
    return getattr(model, "best_estimator_", model).t_


@pytest.mark.filterwarnings("ignore:The field")
@pytest.mark.parametrize("container", ["pickle", "skops"])
@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_models_predict_the_same_and_go_on_learning(number, container):
    for name, record in read(number).items():
        model, (rows, y) = model_in(record, container), DATA[name]
        for loaded in (model, pickle.loads(pickle.dumps(model))):
            assert_allclose(outputs(name, loaded), record["before"], 1e-5, 1e-5, err_msg=name)
        if y is not None:
            score, n_learned = model.score(rows, y), n_rows_learned(model)
            model.partial_fit(rows, y)
            assert n_rows_learned(model) == n_learned + len(y), name
            assert not np.allclose(outputs(name, model), record["before"]), name
            assert model.score(rows, y) > score - 0.03, name


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    checkpoint = shutil.copy(SAVED / "default-rate-1.checkpoint", tmp_path)
    batches = STREAMS["default-rate-1"]
    model = fit_stream(FTRLRegressor(random_state=0), batches, checkpoint=checkpoint)
    assert model.t_ == 3000
    assert model.score(X, NUMBERS) > 0.95


@pytest.mark.filterwarnings("ignore:The field")
@pytest.mark.parametrize("n_batches", [3, 60])
@pytest.mark.parametrize("number", [2, 3, 4])
def test_a_checkpoint_of_events_resumes(tmp_path, number, n_batches):
    checkpoint = shutil.copy(SAVED / f"events-{number}.checkpoint", tmp_path)
    model = on_events(FTRLClassifier(random_state=0))
    fit_stream(model, STREAMS["events-2"][:n_batches], checkpoint=checkpoint)
    assert model[-1].t_ == 40 * n_batches
    if n_batches == 3:
        assert_allclose(outputs("events", model), read(number)["events"]["checkpoint"], 1e-5, 1e-5)
    else:
        assert model.score(EVENTS, LABELS[:2400] > 0) > 0.8


if __name__ == "__main__":
    write_files()
