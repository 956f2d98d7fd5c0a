"""Models saved by a release, which every later one must load and resume.

Never rewrite a released file. For a new format, run this module to add its files.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from skftrl import (
    FieldHasher,
    FMClassifier,
    FMRegressor,
    FTRLClassifier,
    FTRLRegressor,
    NeuralFMClassifier,
    NeuralFMRegressor,
    OnlinePipeline,
    ProgressiveSearch,
)
from skftrl import schedules as s
from skftrl._saving import FORMAT

SAVED = Path(__file__).parents[1] / "saved"

# No random generator, whose stream a later NumPy might change.
X = np.sin(np.arange(2400).reshape(300, 8) ** 2 % 101).round(1).clip(0)
NUMBERS = X @ np.arange(-4, 4)
LABELS = np.array(["low", "mid", "high"])[np.digitize(NUMBERS, [-3, 0])]

RAW = X * 10.0 ** np.arange(8) + np.arange(8)
WIDE = sp.csr_matrix(X)
WIDE = sp.csr_matrix((WIDE.data, WIDE.indices * np.int64(2**50), WIDE.indptr), (300, 2**53))
ROWS = [
    {"price": 9.5 * row[0], "tags": ["a", "b"][: int(2 * row[1])], "when": f"2026-01-0{1 + i % 9}"}
    | {"note": f"word{i} and {label} again", "user": f"u{i % 7}"}
    for i, (row, label) in enumerate(zip(X.tolist(), LABELS.tolist(), strict=True))
]
SPELLED = [
    {
        "cost": f"${1000 + 900 * row[0]:,.2f}",
        "day": f"{13 + i % 15}/03/2026",
        "tags": "a|b|c"[: 1 + i % 3 * 2],
    }
    | {"place": [row[1] + 0.25, row[2] + 0.5, row[3] - 0.75], "user": {"age": 20 + 50 * row[7]}}
    | ({"late": f"v{i % 3}"} if i >= 150 else {})
    for i, row in enumerate(X.tolist())
]
# A model whose name starts with one of these words reads that data, and any other reads X.
DATA = {"raw": RAW, "wide": WIDE, "rows": ROWS, "spelled": SPELLED}


def make_models_of_format_2():
    """One for each kind of state that format 1 did not have."""
    seeded = {"random_state": 0, "standardize": True}
    with_outliers = FTRLRegressor(**seeded).fit(RAW, NUMBERS)
    with_outliers.partial_fit(RAW[:4] + 1e9 * np.eye(8)[[0, 0, 0, 1]], NUMBERS[:4])
    machine = FMClassifier(n_factors=2, **seeded).fit(RAW, NUMBERS > 0)
    sparse = FTRLClassifier(inclusion=0.5, half_life=900, random_state=0)
    one_class = FTRLClassifier(new_classes="add", **seeded).partial_fit(RAW[:9], ["mid"] * 9)
    search = ProgressiveSearch(FTRLClassifier(**seeded), {"l1": [0, 1]}).fit(RAW, LABELS)
    pipeline = OnlinePipeline(
        [("hash", FieldHasher(64, infer=True)), ("ftrl", FTRLRegressor(**seeded))]
    )
    return {
        "raw_outliers": (with_outliers, NUMBERS),
        "raw_machine": (machine, NUMBERS > 0),
        "raw_compact": (machine.compact(), None),
        "raw_one_class": (one_class, LABELS),
        "raw_search": (search, LABELS),
        "wide": (sparse.fit(WIDE, LABELS), LABELS),
        "wide_compact": (sparse.compact(), None),
        "tweedie": (FTRLRegressor("tweedie", power=1.2, random_state=0).fit(X, X[:, 0]), X[:, 0]),
        "rows_inferred": (pipeline.partial_fit(ROWS, NUMBERS), NUMBERS),
    }


def make_models_of_format_3():
    """One for each kind of state that format 2 did not have."""
    seeded, small = {"random_state": 0}, {"n_factors": 3, "n_hidden": 4, "random_state": 0}
    network = NeuralFMClassifier(**small).fit(RAW, LABELS)
    racing, late = FTRLRegressor(**seeded), FTRLClassifier(new_classes="add", **seeded)
    search = ProgressiveSearch(FTRLRegressor(**seeded), {"l1": [0, 1]})
    pipeline = OnlinePipeline(
        [("hash", FieldHasher(infer=True)), ("ftrl", FTRLRegressor(**seeded))]
    )
    fifths = 4 - np.digitize(NUMBERS, [-4, -2, 0, 1])
    for part in (slice(0, 150), slice(150, 300)):
        racing.partial_fit(RAW[part], NUMBERS[part])
        search.partial_fit(RAW[part], NUMBERS[part])
        pipeline.partial_fit(SPELLED[part], NUMBERS[part])
    for lowest in (2, 1, 0):
        late.partial_fit(X[fifths >= lowest], fifths[fifths >= lowest])
    return {
        "raw_network": (network, LABELS),
        "raw_network_compact": (network.compact(), None),
        "network_stream": (NeuralFMRegressor(**small).partial_fit(X, NUMBERS), NUMBERS),
        "raw_racing": (racing, NUMBERS),
        "raw_search_stream": (search, NUMBERS),
        "late_classes": (late, fifths),
        "spelled": (pipeline, NUMBERS),
    }


def make_models():
    """Each model, with the targets that it goes on with."""
    seeded = {"random_state": 0, "l1": 0.1}
    warmup = s.WarmupSchedule(10, s.CosineSchedule(5000))
    grid = {
        "schedule": [
            s.ConstantSchedule(),
            s.InverseSchedule(0.01),
            s.ExponentialSchedule(0.5, unit="epoch"),
            s.StepSchedule(step=100),
            s.PolynomialSchedule(2000),
            s.PiecewiseSchedule({0: 1, 400: 0.5}),
        ]
    }
    classifier = FTRLClassifier(init="vi", schedule=warmup, class_weight="balanced", **seeded)
    regressor = FTRLRegressor(half_life=7, **seeded)
    return {
        "classifier": (classifier.fit(X, LABELS), LABELS),
        "compact": (classifier.compact(), None),
        "regressor": (regressor.fit(X.astype(np.float32), NUMBERS), NUMBERS),
        "collecting": (FTRLRegressor("poisson", **seeded).partial_fit(X[:9], X[:9, :2]), X[:, :2]),
        "fm_classifier": (FMClassifier(n_factors=3, **seeded).fit(X, NUMBERS > 0), NUMBERS > 0),
        "fm_regressor": (FMRegressor(n_factors=3, **seeded).fit(X, NUMBERS), NUMBERS),
        "search": (ProgressiveSearch(FTRLClassifier(**seeded), grid).fit(X, LABELS), LABELS),
        **make_models_of_format_2(),
        **make_models_of_format_3(),
    }


def rows_of(name):
    return DATA.get(name.split("_")[0], X)


def outputs(name, model):
    return getattr(model, "predict_proba", model.predict)(rows_of(name)[:20])


@pytest.mark.parametrize("path", sorted(SAVED.glob("models-*.pkl")), ids=lambda path: path.stem)
def test_saved_models_predict_the_same_and_go_on_learning(path):
    records = pickle.loads(path.read_bytes())
    assert len(records) >= 7
    for name, (content, y, (expected, *_)) in records.items():
        model, rows = pickle.loads(content), rows_of(name)
        assert_allclose(outputs(name, model), expected, rtol=1e-5, atol=1e-7, err_msg=name)
        if y is not None:
            score = model.score(rows, y)
            assert model.partial_fit(rows, y).score(rows, y) > score - 0.1, name
            assert not np.array_equal(outputs(name, model), expected), name


def test_every_released_format_has_its_file():
    assert all((SAVED / f"models-{number}.pkl").exists() for number in range(1, FORMAT))


if __name__ == "__main__":
    # NumPy 1 cannot read the arrays that NumPy 2 writes with protocol 5.
    records = {
        name: (pickle.dumps(model, protocol=4), y, [outputs(name, model)])
        for name, (model, y) in make_models().items()
    }
    with open(SAVED / f"models-{FORMAT}.pkl", "xb") as file:
        pickle.dump(records, file, protocol=4)
