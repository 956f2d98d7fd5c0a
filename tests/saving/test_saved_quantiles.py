"""Models that format 3 stored with a `quantile`, which their loss may have ignored.

Never write the file anew. Run as a script under that release, this module wrote it.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from records import model_in, record_of

from skftrl import FTRLRegressor, NeuralFMRegressor, ProgressiveSearch

FILE = Path(__file__).parents[1] / "saved" / "quantiles-3.pkl"

# No random generator, whose stream a later NumPy might change.
X = np.arange(12_000).reshape(-1, 2) ** 2 * 7919 % 10_007 / 10_007
Y = 3 * X[:, 0] + np.arange(6000) ** 3 % 1009 / 1009
MODELS = {
    "used": FTRLRegressor("quantile", quantile=0.9),
    "used by a network": NeuralFMRegressor("quantile", quantile=0.9, n_factors=2, n_hidden=3),
    "used by a grid": ProgressiveSearch(FTRLRegressor(quantile=0.9), {"loss": ["quantile"]}),
    "ignored": FTRLRegressor(quantile=0.9),
    "ignored by a search": ProgressiveSearch(FTRLRegressor(quantile=0.9), {"l1": [0, 1]}),
    "ignored in a grid": ProgressiveSearch(FTRLRegressor(), {"quantile": [0.9], "l1": [0, 1]}),
}


@pytest.mark.parametrize("container", ["pickle", "skops"])
@pytest.mark.parametrize("name", MODELS)
def test_they_predict_as_they_did_and_go_on_learning(name, container):
    record = pickle.loads(FILE.read_bytes())[name]
    model = model_in(record, container)
    assert_allclose(model.predict(X[:20]), record["before"], rtol=1e-6)
    for start in range(1000, 5000, 200):
        model.partial_fit(X[start : start + 200], Y[start : start + 200])
    share_below = np.mean(Y[5000:] <= model.predict(X[5000:]))
    assert share_below == pytest.approx(0.9 if name.startswith("used") else 0.5, abs=0.06)


if __name__ == "__main__":
    fitted = {name: model.fit(X[:1000], Y[:1000]) for name, model in MODELS.items()}
    with open(FILE, "xb") as file:
        pickle.dump({k: record_of(m, m.predict(X[:20]).tolist()) for k, m in fitted.items()}, file)
