"""Files of format 1, which every later release must load. Never write them anew."""

import pickle
import shutil
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from skftrl import FieldHasher, FTRLClassifier, OnlinePipeline, fit_stream
from skftrl.schedules import InverseSchedule
from skftrl.spaces import Space

SAVED = Path(__file__).parents[1] / "saved"

ROWS = [{"site": f"é{i % 5}", "user": i % 7, "views": i, "price": i % 4 / 2} for i in range(60)]
LABELS = [int(i % 5 + i % 3 > 3) for i in range(60)]
BATCHES = [
    (ROWS[i : i + 10], np.array(LABELS[i : i + 10], "<i1"), {"sample_weight": [1.0, 2.0] * 5})
    for i in range(0, 60, 10)
]


def hasher():
    return FieldHasher(64, numeric=["price"], binned=["views"], interactions=[("site", "user")])


def pipeline():
    classifier = FTRLClassifier(learning_rate=0.5, l1=0.1, half_life=100, shuffle=False)
    return OnlinePipeline([("hash", hasher()), ("ftrl", classifier)])


def space():
    # Without distributions: whether their pickles last is up to SciPy.
    return Space(dict, l1=[0, 1], schedule=Space(InverseSchedule, gamma=[0.1, 0.2], power=0.5))


def load(name):
    return pickle.loads((SAVED / f"{name}.pickle").read_bytes())


def assert_as_saved(model):
    expected = [0.244483, 0.219209, 0.62006, 0.416405, 0.7087, 0.241718]
    assert_allclose(model.predict_proba(ROWS[:6])[:, 1], expected, atol=1e-6)


def test_field_hasher():
    assert (load("field_hasher").transform(ROWS) != hasher().fit_transform(ROWS)).nnz == 0


def test_online_pipeline():
    model = load("online_pipeline")
    assert_as_saved(model)
    loss = log_loss(LABELS, model.predict_proba(ROWS))
    assert log_loss(LABELS, fit_stream(model, BATCHES[3:]).predict_proba(ROWS)) < loss


def test_space():
    assert load("space").grid(2) == space().grid(2)


def test_unfinished_checkpoint(tmp_path):
    def resumed(batches):
        checkpoint = shutil.copy(SAVED / "unfinished.checkpoint", tmp_path)
        return fit_stream(pipeline(), batches, checkpoint=checkpoint)

    assert_as_saved(resumed(BATCHES[:3]))
    expected = fit_stream(load("online_pipeline"), BATCHES[3:])
    assert_allclose(resumed(BATCHES).predict_proba(ROWS), expected.predict_proba(ROWS))
