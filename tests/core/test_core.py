"""The compiled loops, held to the NumPy twin, and the twin to published numbers."""

import os
import subprocess
import sys
from importlib import import_module
from shutil import copytree, ignore_patterns

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from support import assert_same_model, in_order, make_data, margins_of
from twin import Twin, Weights

import skftrl
from skftrl import FMClassifier, FTRLClassifier, FTRLRegressor, _core

# From FtrlSpec.scala of BigDL (intel-analytics/ipex-llm), whose L2 strengths are half of ours.
BIGDL = [
    ({}, [0, 0], [0.1, 0.2], 3, [-2.602609, -4.296985]),
    ({}, [0, 0], [0.01, 0.02], 3, [-0.284321, -0.566949]),
    ({}, [1, 2], [0.1, 0.2], 3, [-2.556072, -3.987293]),
    ({"l1": 0.001}, [1, 2], [0.1, 0.2], 10, [-7.667187, -10.912737]),
    ({"l1": 0.001, "l2": 4}, [1, 2], [0.1, 0.2], 10, [-0.240599, -0.468293]),
    ({"l1": 0.001, "l2": 4, "l2_shrinkage": 0.2}, [1, 2], [0.1, 0.2], 10, [-0.219319, -0.406429]),
]

# The estimator, its loss, the twin's name for it, and the number of outputs.
PROBLEMS = [
    (FTRLClassifier, "log_loss", "log_loss", 1),
    (FTRLClassifier, "log_loss", "log_loss", 3),
    (FTRLClassifier, "log_loss", "softmax", 3),
    (FTRLClassifier, "log_loss", "softmax", 17),
    (FTRLClassifier, "hinge", "hinge", 1),
    (FTRLClassifier, "squared_hinge", "squared_hinge", 1),
    (FTRLClassifier, "hinge", "hinge", 16),
    *(
        (FTRLRegressor, loss, loss, n_outputs)
        for loss in ("squared_error", "huber", "absolute_error", "quantile", "poisson", "log_loss")
        for n_outputs in (1, 2)
    ),
]


def use(monkeypatch, instruction_set):
    monkeypatch.setattr(_core, "loops", import_module(f"skftrl._core.{instruction_set}"))


def rows_of_lengths(rng, lengths, n_features):
    dense = np.zeros((len(lengths), n_features), np.float32)
    for row, length in zip(dense, lengths, strict=True):
        row[rng.choice(n_features, length, replace=False)] = rng.normal(size=length) / length**0.5
    return dense


def layouts(dense):
    yield dense
    for index_type in (np.int32, np.int64):
        X = sp.csr_matrix(dense)
        X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
        yield X


def targets(rng, kind, loss, twin_loss, n_rows, n_outputs):
    """y for the estimator, and for the twin."""
    if kind is FTRLRegressor:
        y = rng.random((n_rows, n_outputs)) * (1 if loss == "log_loss" else 3)
    elif n_outputs > 1 and (twin_loss == "softmax" or loss == "hinge"):
        labels = rng.permutation(n_rows) % n_outputs
        return labels, np.eye(n_outputs)[labels]
    else:
        y = (rng.permutation(n_rows * n_outputs) % 2).reshape(n_rows, n_outputs)
    return y[:, 0] if n_outputs == 1 else y, y


@pytest.mark.parametrize(("penalties", "start", "gradient", "n_steps", "expected"), BIGDL)
def test_twin_reproduces_bigdl(penalties, start, gradient, n_steps, expected):
    weights = Weights(2, learning_rate=3, beta=0, initial_accumulator=0.1, **penalties)
    w = np.array(start, float)  # BigDL keeps its start beside z, which is 0
    for _ in range(n_steps):
        weights.update(slice(None), np.array(gradient), w=w)
        w = weights.w()
    assert_allclose(w, expected, rtol=0, atol=5e-6)


def test_agrees_with_vowpal_wabbit():
    # Recorded from Vowpal Wabbit 9.11.9, on these rows five times over, with
    # --ftrl --ftrl_alpha 0.5 --ftrl_beta 1 --l1 0.2 --l2 0.3 --loss_function logistic --noconstant
    X = [[1, 0.5, 0, 0], [0, 2, -1, 0], [-0.5, 0, 3, 0.25], [1, 1, 0, 0.25], [0, 0, 1.5, 0]]
    X, y = [*X, [0.25, -2, 1, 0]], [1, 0, 1, 1, 0, 0]
    model = in_order(
        FTRLClassifier, learning_rate=0.5, l1=0.2, l2=0.3, fit_intercept=False, max_iter=5
    )
    assert_allclose(
        model.fit(X, y).coef_[0], [0.5309697, 0.3336481, 0.2459893, 0.2792049], atol=1e-6
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("case", range(len(PROBLEMS)), ids=lambda i: "{2}-{3}".format(*PROBLEMS[i]))
def test_core_equals_twin(case, dtype, monkeypatch):
    kind, loss, twin_loss, n_outputs = PROBLEMS[case]
    rng = np.random.default_rng([case, np.dtype(dtype).itemsize])
    dense = rows_of_lengths(rng, [0, 1, 15, 16, 17, 7, 8, 9, 33] * 5, 40).astype(dtype)
    n_rows = len(dense)
    y, Y = targets(rng, kind, loss, twin_loss, n_rows, n_outputs)
    weights, offset = rng.uniform(0.5, 1.5, n_rows), rng.normal(0, 0.3, (n_rows, n_outputs))
    rule = {
        "learning_rate": rng.uniform(0.1, 0.5),
        "learning_rate_power": rng.choice([-0.5, -0.5, -0.3, 0]),
        "beta": rng.uniform(0.5, 2),
        **{
            name: rng.choice([0, rng.uniform(0, 0.3)])
            for name in ("initial_accumulator", "l1", "l2", "l2_shrinkage")
        },
    }
    rule.update({"quantile": 0.8} if loss == "quantile" else {})
    twin = Twin((40, n_outputs), twin_loss, **rule).learn(dense, Y, weights, offset)

    models = []
    for instruction_set in _core.instruction_sets():
        use(monkeypatch, instruction_set)
        for X in layouts(dense):
            models.append(in_order(kind, loss=loss, **rule).fit(X, y, weights, offset=offset))
            assert_same_model(models[-1], models[0])
            np.testing.assert_array_equal(models[-1].predict(X), models[0].predict(dense))

    model, atol = models[0], 2e-5 if dtype is np.float32 else 1e-10
    assert model.coef_.dtype == dtype
    assert_allclose(np.atleast_2d(model.coef_).T, twin.weights.w(), atol=atol)
    assert_allclose(model.intercept_, twin.intercept.w(), atol=atol)
    assert_allclose(model.progressive_loss_, twin.total / twin.total_weight, atol=atol)
    margins = dense @ twin.weights.w() + twin.intercept.w()
    assert_allclose(margins_of(model, dense), margins, atol=5 * atol)


@pytest.mark.parametrize("instruction_set", _core.instruction_sets())
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_rows_of_100_000(instruction_set, dtype, n_outputs, monkeypatch):
    use(monkeypatch, instruction_set)
    rng = np.random.default_rng(0)
    dense = rows_of_lengths(rng, [100_000, 1, 100_000, 0, 17], 100_003).astype(dtype)
    y = rng.normal(size=(5, n_outputs))
    twin = Twin((100_003, n_outputs), "squared_error", learning_rate=0.3).learn(dense, y)
    for X in layouts(dense):
        assert_allclose(in_order(FTRLRegressor).fit(X, y).coef_.T, twin.weights.w(), atol=1e-6)


@pytest.mark.parametrize("instruction_set", _core.instruction_sets())
def test_instruction_sets_give_the_same_bits(instruction_set, monkeypatch):
    X, y = make_data(dtype=np.float32)
    model = FMClassifier(n_factors=19, init="vi", half_life=5, random_state=0)
    expected = model.fit(X, y).decision_function(X)
    use(monkeypatch, instruction_set)
    np.testing.assert_array_equal(model.fit(X, y).decision_function(X), expected)


def run_with_instruction_set(name):
    command = [sys.executable, "-c", "import skftrl; skftrl.show_versions()"]
    environment = {**os.environ, "SKFTRL_SIMD": name}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_instruction_set_can_be_chosen():
    assert "instruction set: baseline" in run_with_instruction_set("baseline").stdout
    assert "SKFTRL_SIMD=avx1024 cannot run" in run_with_instruction_set("avx1024").stderr


@pytest.mark.slow
def test_unbuilt_checkout_says_what_to_do(tmp_path):
    copytree(skftrl.__path__[0], tmp_path / "skftrl", ignore=ignore_patterns("*.so", "*.pyd"))
    # Without `site`, an editable install cannot lend this copy its compiled modules.
    script = f"import sys; sys.path += {sys.path!r}; import skftrl"
    run = subprocess.run(
        [sys.executable, "-S", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert "a source checkout that is not built" in run.stderr
