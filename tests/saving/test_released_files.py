"""Further files and results of format 1, written by running this module on commit d3c8136.

Never write them anew: they stand for what users have on their disks.
"""

import pickle
import shutil
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
import skops.io
from numpy.testing import assert_allclose, assert_array_equal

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
from skftrl.schedules import InverseSchedule

SAVED = Path(__file__).parents[1] / "saved"

# No random generator, whose stream a later NumPy might change.
X = (np.arange(36_000).reshape(3000, 12) ** 2 % 10_007 % 21 / 10 - 1).clip(0)
NUMBERS = (X * np.arange(-6, 6)).sum(axis=1) + np.arange(3000) ** 3 % 101 / 50
LABELS = np.digitize(NUMBERS, [-2, 1])
ROWS = [{"a": int(10 * row[0]), "b": int(10 * row[11])} for row in X]
BATCHES = [(X[i : i + 100], NUMBERS[i : i + 100]) for i in range(0, 3000, 100)]


def outputs(model, rows=X[:8]):
    return getattr(model, "decision_function", model.predict)(rows)


def make_models():
    """Each model, with the rows and targets that it goes on with."""
    seeded, grid = {"random_state": 0}, {"l1": [0, 1, 10]}
    classifier = FTRLClassifier(l1=5, **seeded).fit(X, LABELS)
    stream = FTRLRegressor(schedule=InverseSchedule(1e-3), **seeded)
    pipeline = OnlinePipeline([("hash", FieldHasher(64)), ("ftrl", FTRLClassifier(**seeded))])
    search = ProgressiveSearch(FTRLClassifier(**seeded), grid)
    return {
        "classifier": (classifier, X, LABELS),
        "compact": (classifier.compact(), X, None),
        "compact_fm": (FMRegressor(n_factors=2, **seeded).fit(X, NUMBERS).compact(), X, None),
        "stream": (stream.partial_fit(X[:300], NUMBERS[:300]), X[300:], NUMBERS[300:]),
        "fm_stream": (FMRegressor(**seeded).partial_fit(X[:300], NUMBERS[:300]), X, NUMBERS),
        "search": (ProgressiveSearch(FTRLRegressor(**seeded), grid).fit(X, NUMBERS), X, NUMBERS),
        "search_stream": (search.partial_fit(X[:300], LABELS[:300]), X, LABELS),
        "pipeline": (pipeline.fit(ROWS, LABELS), ROWS, LABELS),
    }


def seeded_results():
    """The margins of programs that give the rate as a number, over estimators and options."""
    problems = [(FTRLClassifier, loss, LABELS) for loss in ("log_loss", "hinge", "squared_hinge")]
    problems += [(kind, "log_loss", LABELS > 0) for kind in (FTRLClassifier, FMClassifier)]
    problems += [(FTRLRegressor, "poisson", LABELS), (FTRLRegressor, "log_loss", LABELS / 2)]
    problems += [
        (FTRLRegressor, loss, NUMBERS)
        for loss in ("squared_error", "huber", "absolute_error", "quantile")
    ]
    problems += [(FMRegressor, "squared_error", NUMBERS)]
    options = [
        {},
        {"l1": 0.5, "l2": 1, "l2_shrinkage": 0.01, "shuffle": False},
        {"init": "vi", "schedule": "cosine", "fit_intercept": False},
        {"half_life": 500},
        {"learning_rate_power": -0.3, "early_stopping": True},
    ]
    results = {}
    for (kind, loss, y), params, dtype in product(problems, options, [np.float32, np.float64]):
        rows = sp.csr_matrix(X, dtype=dtype)
        model = kind(loss, learning_rate=0.1, max_iter=2, random_state=0, **params)
        stream = sklearn.clone(model).set_params(schedule="inverse")
        for part in np.split(np.arange(3000), [20, 21, 500, 2500]):
            stream.partial_fit(rows[part], y[part])
        name = f"{kind.__name__} {loss} {len(set(y))} {params} {dtype.__name__}"
        results[name] = np.array([outputs(model.fit(rows, y)), outputs(stream)])
    return results


def write_files():
    def interrupted():
        yield from BATCHES[:3]
        raise ConnectionError

    records = {}
    for name, (model, rows, y) in make_models().items():
        dumped = skops.io.dumps(model, compression=8)
        record = {"pickle": pickle.dumps(model, protocol=4), "skops": dumped}
        record["trusted"] = skops.io.get_untrusted_types(data=dumped)
        record["before"] = outputs(model, rows[:8])
        record["after"] = None if y is None else outputs(model.partial_fit(rows, y), rows[:8])
        records[name] = record
    with open(SAVED / "more-models-1.pkl", "xb") as file:
        pickle.dump(records, file, protocol=4)
    with open(SAVED / "results-1.pkl", "xb") as file:
        pickle.dump(seeded_results(), file, protocol=4)
    with suppress(ConnectionError):
        path = SAVED / "default-rate-1.checkpoint"
        fit_stream(
            FTRLRegressor(random_state=0), interrupted(), checkpoint=path, checkpoint_every=0
        )


def read(name):
    return pickle.loads((SAVED / name).read_bytes())


@pytest.mark.parametrize("print_changed_only", [True, False])
@pytest.mark.parametrize("container", ["pickle", "skops"])
def test_models_load_and_go_on(container, print_changed_only):
    records = read("more-models-1.pkl")
    for name, (_, rows, y) in make_models().items():
        record = records[name]
        with sklearn.config_context(print_changed_only=print_changed_only):
            if container == "pickle":
                model = pickle.loads(record["pickle"])
            else:
                model = skops.io.loads(record["skops"], trusted=record["trusted"])
            assert_array_equal(outputs(model, rows[:8]), record["before"], name)
            if y is not None:
                found = outputs(model.partial_fit(rows, y), rows[:8])
                # A stream that was still collecting chooses the factors' rate by today's rule.
                atol = 0.2 if name == "fm_stream" else 0
                assert_allclose(found, record["after"], rtol=1e-9, atol=atol, err_msg=name)


def test_released_lists_of_trusted_types_still_suffice():
    records = read("more-models-1.pkl")
    for name, (model, _, _) in make_models().items():
        found = skops.io.get_untrusted_types(data=skops.io.dumps(model))
        assert set(found) <= set(records[name]["trusted"])


def test_checkpoint_with_the_default_rate_resumes(tmp_path):
    checkpoint = shutil.copy(SAVED / "default-rate-1.checkpoint", tmp_path)
    # Batches that are skipped cannot teach their wrong rows.
    batches = [BATCHES[0], *((-rows, y) for rows, y in BATCHES[1:3]), *BATCHES[3:]]
    model = fit_stream(FTRLRegressor(random_state=0), batches, checkpoint=checkpoint)
    assert model.t_ == 3000
    assert model.score(X, NUMBERS) > 0.95


def test_a_numeric_rate_gives_the_released_results():
    expected = read("results-1.pkl")
    for name, found in seeded_results().items():
        if any(word in name for word in ("power", "cosine", "poisson", "Regressor log_loss")):
            assert_allclose(found, expected[name], atol=1e-5, err_msg=name)  # the C library rounds
        else:
            assert_array_equal(found[0], expected[name][0], name)
            # The stream's schedule takes a power, which NumPy rounds differently with AVX-512.
            assert_allclose(found[1], expected[name][1], rtol=0, atol=1e-12, err_msg=name)


if __name__ == "__main__":
    write_files()
