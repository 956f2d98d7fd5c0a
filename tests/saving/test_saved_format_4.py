"""Files of format 4, with each kind of state that earlier formats lack.

Never write them anew. Run as a script, with tests/ on PYTHONPATH, this module wrote them.
"""

import pickle
import shutil
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from records import crash_after, model_in, record_of
from test_released_files import EVENTS, NUMBERS, SAVED, STRANGERS, X

from skftrl import (
    FieldHasher,
    FMRegressor,
    FTRLRegressor,
    NeuralFMRegressor,
    OnlinePipeline,
    ProgressiveSearch,
    fit_stream,
)
from skftrl.onnx import export

pytestmark = pytest.mark.filterwarnings("ignore:The (field|recent values)")

SMALL = {"n_factors": 2, "n_hidden": 4, "random_state": 0}
BAND = {"loss": "quantile", "quantile": [0.1, 0.9]}
# "size" turns from a number into a name, and later "weight" does, whose check is still open when
# the model is saved. "day" has dates that can be read in two ways.
CHANGING = [
    {
        "size": row[0] * 7.5 if i < 600 else f"size {i % 9}",
        "weight": row[1] * 3.5 if i < 1990 else f"w{i % 9}",
        "slot": "10:30" if i % 50 == 0 else "ab"[i % 2],
        "tags": {"new": row[2], f"t{i % 40}": 1.0},
        "day": f"0{1 + i % 3}/0{1 + i % 4}/2026",
    }
    for i, row in enumerate(X[:2400].tolist())
]
ROWS = {"ramps": EVENTS, "changing": CHANGING}
N_SAVED = 2100  # rows
BATCHES = [(EVENTS[i : i + 300], NUMBERS[i : i + 300]) for i in range(0, 2400, 300)]


def after_hasher(estimator):
    return OnlinePipeline([("hash", FieldHasher(64, infer=True)), ("model", estimator)])


def with_ramps():
    return after_hasher(NeuralFMRegressor(monotonic_cst={"price": 1, "at": -1}, **BAND, **SMALL))


def learn(model, name, start, stop):
    for at in range(start, stop, 100):
        model.partial_fit(ROWS.get(name, X)[at : at + 100], NUMBERS[at : at + 100])
    return model


def outputs(name, model):
    return model.predict(ROWS[name][-8:] + STRANGERS if name in ROWS else X[-8:])


def write_files():
    new = {
        "ensemble": NeuralFMRegressor(n_networks=3, **SMALL).fit(X[:1000], NUMBERS[:1000]),
        "averaged": FMRegressor(n_factors=2, random_state=0),
        "signs": FTRLRegressor(monotonic_cst=[1, -1, 0] * 4, random_state=0),
        "band": FTRLRegressor(**BAND, random_state=0),
        "search": ProgressiveSearch(FTRLRegressor(**BAND, random_state=0), {"l1": [0, 1, 10]}),
        "ramps": with_ramps(),
        "changing": after_hasher(FTRLRegressor(random_state=0)),
    }
    records = {}
    for name, model in new.items():
        learn(model, name, 0, N_SAVED)
        records[name] = record_of(model, outputs(name, model))
        records[name]["compact"] = record_of(model.compact(), outputs(name, model.compact()))
    with open(SAVED / "new-state-4.pkl", "xb") as file:
        crash_after(BATCHES[:3], model := with_ramps(), SAVED / "ramps-4.checkpoint")
        records["ramps"]["checkpoint"] = outputs("ramps", model)
        pickle.dump(records, file, protocol=4)


def read():
    return pickle.loads((SAVED / "new-state-4.pkl").read_bytes())


@pytest.mark.parametrize("container", ["pickle", "skops"])
def test_models_predict_the_same_and_go_on_learning(container):
    for name, record in read().items():
        model, compact = model_in(record, container), model_in(record["compact"], container)
        assert_allclose(outputs(name, model), record["before"], 1e-5, 1e-5, err_msg=name)
        assert_allclose(outputs(name, compact), record["compact"]["before"], 1e-5, 1e-5)
        rows, y = ROWS.get(name, X)[N_SAVED:2400], NUMBERS[N_SAVED:2400]
        score = model.score(rows, y)
        learn(model, name, N_SAVED, 2400)
        assert not np.allclose(outputs(name, model), record["before"]), name
        assert model.score(rows, y) > score - 0.03, name


def test_a_stored_constraint_still_holds():
    model = learn(model_in(read()["ramps"], "pickle"), "ramps", N_SAVED, 2400)
    predictions = model.predict([EVENTS[1] | {"price": price} for price in range(0, 200, 5)])
    assert (np.diff(predictions, axis=0) > -1e-6).all() and np.ptp(predictions[:, 0]) > 1


def test_a_stored_search_knows_its_served_losses():
    assert np.isfinite(model_in(read()["search"], "pickle").results_["served_loss"]).all()


def test_a_stored_hasher_goes_on_where_it_was():
    model = model_in(read()["changing"], "pickle")
    found = model["hash"].describe()
    assert dict(zip(found["field"], found["state"], strict=True))["day"] == "ambiguous"
    assert [model["hash"].kinds_[name] for name in ("size", "weight")] == ["category", "smooth"]
    assert "tags:weights" in [port.name for port in export(model).graph.input]
    assert learn(model, "changing", N_SAVED, 2400)["hash"].kinds_["weight"] == "category"


def test_a_checkpoint_resumes_and_knows_its_batches(tmp_path):
    checkpoint = shutil.copy(SAVED / "ramps-4.checkpoint", tmp_path)
    with pytest.raises(ValueError, match="the first 3 batches differ"):
        fit_stream(with_ramps(), BATCHES[::-1], checkpoint=checkpoint)
    model = fit_stream(with_ramps(), BATCHES[:3], checkpoint=checkpoint)
    assert_allclose(outputs("ramps", model), read()["ramps"]["checkpoint"], 1e-5, 1e-5)
    checkpoint = shutil.copy(SAVED / "ramps-4.checkpoint", tmp_path)
    assert fit_stream(with_ramps(), BATCHES, checkpoint=checkpoint)[-1].t_ == 2400


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write_files()
