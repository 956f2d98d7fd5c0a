"""Factors, networks and `batch_size`, as format 3 saved them.

Never write these files anew. Run as a script at 358ec83, this module wrote them.
"""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from records import crash_after, model_in, record_of
from sklearn.base import clone
from support import failing

from skftrl import (
    FMClassifier,
    FMRegressor,
    FTRLClassifier,
    FTRLRegressor,
    NeuralFMClassifier,
    NeuralFMRegressor,
    OnlinePipeline,
    ProgressiveSearch,
    fit_stream,
)

SAVED = Path(__file__).parents[1] / "saved"

# No random generator, whose stream a later NumPy might change.
IDS = np.arange(12_000).reshape(3000, 4) ** 2 % 10_007 % 9 + 9 * np.arange(4)
NUMBERS = IDS[:, 0] % 3 * (IDS[:, 1] % 2) + IDS[:, 2] / 4 + np.arange(3000) ** 3 % 101 / 200
LABELS = np.digitize(NUMBERS, [5.6, 6.6])
BINARY = NUMBERS > 6
AMOUNTS = 100 * np.sqrt(np.arange(51).reshape(17, 3) ** 2 % 37 + 2.5) + np.arange(17)[:, None] / 7


def one_hot(n_columns, dtype):
    columns, starts = IDS.ravel() * (n_columns // 36), 4 * np.arange(3001)
    return sp.csr_matrix((np.ones(IDS.size, dtype), columns, starts), (3000, n_columns))


NARROW, HASHED, RAW_IDS = one_hot(36, "f8"), one_hot(2**18, "f4"), one_hot(2**50, "f4")
BATCHES = [(HASHED[i : i + 100], BINARY[i : i + 100]) for i in range(0, 3000, 100)]
DATA = {
    "network": (HASHED, LABELS),
    "network_compact": (HASHED, None),
    "network_half_life": (NARROW, NUMBERS),
    "factor_l1": (RAW_IDS, BINARY),
    "factor_l1_compact": (RAW_IDS, None),
    "factors_half_life": (RAW_IDS, NUMBERS),
    "batch_size": (HASHED, BINARY),
    "batch_size_search": (HASHED, BINARY),
}


def outputs(name, model):
    return getattr(model, "decision_function", model.predict)(DATA[name][0][:20])


def write_files():
    models = {
        "network": NeuralFMClassifier(random_state=0),
        "network_half_life": NeuralFMRegressor(
            n_factors=5, n_hidden=7, half_life=700, random_state=0
        ),
        "factor_l1": FMClassifier(factor_l1=0.2, l1=3, random_state=0),
        "factors_half_life": FMRegressor(n_factors=3, half_life=700, random_state=0),
        "batch_size": FMClassifier(batch_size=8, n_jobs=2, random_state=0),
        "batch_size_search": ProgressiveSearch(
            FTRLClassifier(batch_size=4, random_state=0), {"l1": [0, 1], "batch_size": [8]}
        ),
    }
    for name, model in models.items():
        model.fit(*DATA[name])
    for name in ("network", "factor_l1"):
        models[f"{name}_compact"] = models[name].compact()
    records = {name: record_of(model, outputs(name, model)) for name, model in models.items()}
    model, path = FMClassifier(batch_size=8, random_state=0), SAVED / "batch-size-3.checkpoint"
    with open(SAVED / "factors-3.pkl", "xb") as file:
        crash_after(BATCHES[:25], model, path)
        records["batch_size"]["checkpoint"] = outputs("batch_size", model)
        pickle.dump(records, file, protocol=4)


def small_network():
    return OnlinePipeline([("model", NeuralFMClassifier(n_factors=4, n_hidden=4, random_state=0))])


def write_later_files():
    crash_after(BATCHES[:25], small_network(), SAVED / "network-3.checkpoint")
    model = FTRLRegressor(random_state=0)
    for row in AMOUNTS:
        model.partial_fit([row[1:]], row[:1])
    with open(SAVED / "row-17-3.pkl", "xb") as file:
        pickle.dump(model, file, protocol=4)


def read(name):
    return pickle.loads((SAVED / "factors-3.pkl").read_bytes())[name]


@pytest.mark.parametrize("container", ["pickle", "skops"])
@pytest.mark.parametrize("name", DATA)
def test_models_predict_the_same_and_go_on_learning(name, container):
    model, (rows, y), before = model_in(read(name), container), DATA[name], read(name)["before"]
    for loaded in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(outputs(name, loaded), before, 1e-5, 1e-5)
    if y is not None:
        score = model.score(rows, y)
        assert model.partial_fit(rows, y).score(rows, y) > score - 0.02
        assert not np.allclose(outputs(name, model), before)
        assert clone(model).fit(rows, y).score(rows, y) > score - 0.02


def test_batch_size_is_lost_on_loading():
    search = model_in(read("batch_size_search"), "pickle")
    assert search.param_grid == {"l1": [0, 1]}
    assert search.best_params_.keys() == {"l1"}
    for model in (model_in(read("batch_size"), "pickle"), search.estimator, search.best_estimator_):
        assert not hasattr(model, "batch_size")


@pytest.mark.parametrize("n_batches", [25, 30])
def test_a_checkpoint_with_batch_size_resumes(tmp_path, n_batches):
    checkpoint = shutil.copy(SAVED / "batch-size-3.checkpoint", tmp_path)
    model = FMClassifier(random_state=0)
    fit_stream(model, BATCHES[:n_batches], checkpoint=checkpoint)
    assert model.t_ == 100 * n_batches
    if n_batches == 25:
        assert_allclose(outputs("batch_size", model), read("batch_size")["checkpoint"], 1e-5, 1e-5)
    else:
        assert model.score(HASHED, BINARY) > 0.9


def test_a_stored_network_gains_a_linear_member_without_a_share():
    model, (rows, y) = model_in(read("network"), "pickle"), DATA["network"]
    assert (model.n_networks, model._fitted.scores.n_rows) == (1, pytest.approx(3000, rel=0.15))
    for start in range(300):
        model.partial_fit(rows[start], y[start : start + 1])
        assert model._fitted.shares.tolist() == [1, 0]
    assert_allclose(model.predict_proba(rows).max(axis=1).mean(), model.score(rows, y), atol=0.05)
    warm = model_in(read("network"), "pickle").set_params(warm_start=True).fit(rows, y)
    assert warm.score(rows, y) > model.score(rows, y) - 0.02


def test_a_checkpoint_of_a_network_resumes_with_the_same_program(tmp_path):
    path = Path(shutil.copy(SAVED / "network-3.checkpoint", tmp_path))
    with pytest.raises(ConnectionError):  # it is saved again, and must still be known
        fit_stream(small_network(), failing(BATCHES[:27]), checkpoint=path, checkpoint_every=0)
    with pytest.raises(ValueError, match="n_hidden"):
        fit_stream(small_network().set_params(model__n_hidden=3), BATCHES, checkpoint=path)
    model = fit_stream(small_network(), BATCHES, checkpoint=path)
    assert (model[-1].t_, model[-1].n_networks) == (3000, 1)
    assert model.score(HASHED, BINARY) > 0.9


def test_a_stored_model_loses_the_lone_value_that_it_held():
    content = (SAVED / "row-17-3.pkl").read_bytes()
    assert all(value.tobytes() in content for value in AMOUNTS[16])
    content = pickle.dumps(pickle.loads(content))
    assert not any(value.tobytes() in content for value in AMOUNTS[16])


if __name__ == "__main__":
    write_files()
    write_later_files()
