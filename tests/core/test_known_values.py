"""Cases small enough to work by hand, each a kind of fault that FTRL libraries have had."""

import pickle
import subprocess
import sys

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from pytest import approx
from support import bits

from skftrl import FTRLClassifier, FTRLRegressor


def after_one_row(X=((1.0,),), sample_weight=None, **params):
    params = {"learning_rate": 1, "beta": 1, "fit_intercept": False, "shuffle": False, **params}
    return FTRLClassifier(**params).partial_fit(X, [1], [0, 1], sample_weight)


def test_one_row():
    assert after_one_row().coef_.item() == approx(1 / 3)


@pytest.mark.slow
def test_resumes_in_a_new_process():
    script = (
        "import pickle, sys; model = pickle.load(sys.stdin.buffer).partial_fit([[1.0]], [1]);"
        "print(model.coef_.item(), model.progressive_loss_)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], input=pickle.dumps(after_one_row())
    )
    weight, loss = map(float, printed.split())
    assert weight == approx(0.5861153461, abs=1e-10)
    assert loss == approx(0.616726, abs=1e-6)


def test_sample_weight():
    assert after_one_row(sample_weight=[0.5]).coef_.item() == approx(0.2)


def test_duplicate_entries_are_summed():
    X = sp.csr_matrix(([1.0, 1.0], [0, 0], [0, 2]), shape=(1, 1))
    assert after_one_row(X).coef_.item() == approx(0.5)
    assert X.nnz == 2


def test_l1_gives_an_exact_zero():
    model = after_one_row(l1=0.25)
    assert model.coef_.item() == approx(1 / 6)
    assert model.partial_fit([[1.0]], [0]).coef_.item() == 0


@pytest.mark.parametrize("value", [0.0, 1e-200, 1e-160, 5e-324])
@pytest.mark.parametrize("first_type", [np.float32, np.float64])
def test_beta_zero_stays_finite(value, first_type):
    model = after_one_row(np.array([[0, 1]], first_type), beta=0)
    for label in (1, 0, 1):
        model.partial_fit(sp.csr_matrix(([value, 1.0], [0, 1], [0, 2])), [label])
        assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize(
    ("value", "column", "cause"),
    [
        (np.nan, 0, "NaN"),
        (-np.inf, 0, "infinity"),
        (1e200, 0, "too large"),
        (1.0, 1, "out of range"),
        (1.0, -1, "out of range"),
    ],
)
def test_bad_last_row_changes_nothing(value, column, cause):
    model, X = after_one_row(), sp.csr_matrix(np.ones((70_000, 1)))
    before = bits(model)
    X.data[-1], X.indices[-1] = value, column
    with pytest.raises(ValueError, match=f"{cause} in row 69999"):
        model.partial_fit(X, np.ones(70_000))
    assert bits(model) == before


def test_very_negative_margins_give_probabilities():
    model = FTRLClassifier(learning_rate=1, fit_intercept=False)
    model.fit(np.zeros((3, 1)), [0, 1, 2], coef_init=[[-10_001], [-10_000], [-10_002]])
    expected = np.exp([-1, 0, -2]) / np.exp([-1, 0, -2]).sum()
    assert model.predict_proba([[1]])[0] == approx(expected)
    assert model.predict_log_proba([[1]])[0] == approx(np.log(expected))
    assert model.predict([[1]]) == [1]


def test_read_only_input():
    X, y, weights = sp.csr_matrix([[1.0]]), np.ones(1), np.full(1, 0.5)
    for array in (X.data, X.indices, X.indptr, y, weights):
        array.flags.writeable = False
    model = FTRLClassifier(learning_rate=1, fit_intercept=False)
    assert model.partial_fit(X, y, [0, 1], weights).decision_function(X) == approx([0.2])


@pytest.mark.parametrize("model", [after_one_row(), FTRLRegressor().partial_fit([[1.0]], [3])])
def test_learning_leaves_a_mapped_file_alone(model, tmp_path):
    path = tmp_path / "model.joblib"
    joblib.dump(model, path)
    content = path.read_bytes()
    mapped = joblib.load(path, mmap_mode="r").partial_fit([[1.0]], [1])
    assert mapped.coef_.item() == joblib.load(path).partial_fit([[1.0]], [1]).coef_.item()
    assert path.read_bytes() == content
