"""Models saved by a release, which every later one must load and resume.

Never rewrite a released file. For a new format, run this module to add its files.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skftrl import FMClassifier, FMRegressor, FTRLClassifier, FTRLRegressor, ProgressiveSearch
from skftrl import schedules as s
from skftrl._saving import FORMAT

SAVED = Path(__file__).parents[1] / "saved"

# No random generator, whose stream a later NumPy might change.
X = np.sin(np.arange(2400).reshape(300, 8) ** 2 % 101).round(1).clip(0)
NUMBERS = X @ np.arange(-4, 4)
LABELS = np.array(["low", "mid", "high"])[np.digitize(NUMBERS, [-3, 0])]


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
        "opening": (FTRLRegressor("poisson", **seeded).partial_fit(X[:9], X[:9, :2]), X[:, :2]),
        "fm_classifier": (FMClassifier(n_factors=3, **seeded).fit(X, NUMBERS > 0), NUMBERS > 0),
        "fm_regressor": (FMRegressor(n_factors=3, **seeded).fit(X, NUMBERS), NUMBERS),
        "search": (ProgressiveSearch(FTRLClassifier(**seeded), grid).fit(X, LABELS), LABELS),
    }


def outputs(model, y):
    """The predictions before and after one more pass."""
    predict = getattr(model, "predict_proba", model.predict)
    before = predict(X[:20])
    return before, before if y is None else model.partial_fit(X, y) and predict(X[:20])


@pytest.mark.parametrize("path", sorted(SAVED.glob("models-*.pkl")), ids=lambda path: path.stem)
def test_saved_models_load_and_resume(path):
    records = pickle.loads(path.read_bytes())
    assert len(records) >= 7
    for name, (content, y, expected) in records.items():
        assert_allclose(outputs(pickle.loads(content), y), expected, rtol=1e-5, err_msg=name)


def test_current_format_has_its_file():
    assert (SAVED / f"models-{FORMAT}.pkl").exists()


if __name__ == "__main__":
    # NumPy 1 cannot read the arrays that NumPy 2 writes with protocol 5.
    records = {
        name: (pickle.dumps(model, protocol=4), y, outputs(model, y))
        for name, (model, y) in make_models().items()
    }
    with open(SAVED / f"models-{FORMAT}.pkl", "xb") as file:
        pickle.dump(records, file, protocol=4)
