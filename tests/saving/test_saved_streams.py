"""Files that every later release must load. To write them anew, run this file as a script."""

import pickle
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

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
    # Nothing is chosen by trial or by chance, so that every release learns the same.
    classifier = FTRLClassifier(learning_rate=0.5, l1=0.1, half_life=100, shuffle=False)
    return OnlinePipeline([("hash", hasher()), ("ftrl", classifier)])


def space():
    # Without distributions: whether their pickles last is up to SciPy.
    return Space(dict, l1=[0, 1], schedule=Space(InverseSchedule, gamma=[0.1, 0.2], power=0.5))


def write_files():
    def interrupted():
        yield from BATCHES[:3]
        raise ConnectionError

    SAVED.mkdir(exist_ok=True)
    for name, value in {
        "field_hasher": hasher().fit(ROWS),
        "online_pipeline": fit_stream(pipeline(), BATCHES[:3]),
        "space": space(),
    }.items():
        (SAVED / f"{name}.pickle").write_bytes(pickle.dumps(value, protocol=4))
    checkpoint = SAVED / "unfinished.checkpoint"
    checkpoint.unlink(missing_ok=True)
    with suppress(ConnectionError):
        fit_stream(pipeline(), interrupted(), checkpoint=checkpoint, checkpoint_every=0)


def load(name):
    return pickle.loads((SAVED / f"{name}.pickle").read_bytes())


def assert_learned(model, batches):
    expected = fit_stream(pipeline(), batches)
    assert model[-1].t_ == expected[-1].t_
    assert_allclose(model.predict_proba(ROWS), expected.predict_proba(ROWS), rtol=1e-5)


def test_field_hasher():
    assert (load("field_hasher").transform(ROWS) != hasher().fit_transform(ROWS)).nnz == 0


def test_online_pipeline():
    model = load("online_pipeline")
    assert_learned(model, BATCHES[:3])
    assert_learned(fit_stream(model, BATCHES[3:]), BATCHES)


def test_space():
    assert load("space").grid(2) == space().grid(2)


def test_unfinished_checkpoint(tmp_path):
    checkpoint = shutil.copy(SAVED / "unfinished.checkpoint", tmp_path)
    # Without their weights, the batches to be skipped would teach something else.
    batches = [BATCHES[0], *(batch[:2] for batch in BATCHES[1:3]), *BATCHES[3:]]
    assert_learned(fit_stream(pipeline(), batches, checkpoint=checkpoint), BATCHES)


if __name__ == "__main__":
    write_files()
