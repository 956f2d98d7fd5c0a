"""Every problem and every option works with every tool, or the pair is refused by name.

doc/limits.rst lists the pairs that are refused. test_option_pairs.py has pairs of options.
"""

import pickle
from itertools import product

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from sklearn.base import clone
from support import assert_same_model, failing, margins_of

from skftrl import (
    FMClassifier,
    FMRegressor,
    FTRLClassifier,
    FTRLRegressor,
    NeuralFMClassifier,
    NeuralFMRegressor,
    ProgressiveSearch,
    distributed,
    fit_stream,
)
from skftrl.onnx import export, inputs

RNG = np.random.default_rng(0)
N_ROWS = 1500
SIZES, KINDS = RNG.normal(size=N_ROWS), RNG.integers(8, size=N_ROWS)
X = np.c_[20 + 3 * SIZES, np.eye(8)[KINDS]]
SIGNAL = SIZES + np.sin(KINDS)
BINARY, THREE = SIGNAL > 0, np.digitize(SIGNAL, [-0.5, 0.5])
AMOUNTS = np.exp(SIGNAL / 2)

# Each is exactly linear behind its link, so a model that works gets nearly all of it right.
PROBLEMS = {
    "binary": (FTRLClassifier(), BINARY),
    "multiclass": (FTRLClassifier(), THREE),
    "multilabel": (FTRLClassifier(), np.c_[BINARY, THREE == 2]),
    "hinge": (FTRLClassifier("hinge"), KINDS % 3),
    "squared_hinge": (FTRLClassifier("squared_hinge"), BINARY),
    "multioutput": (FTRLRegressor(), np.c_[SIGNAL, 100 - 9 * SIGNAL]),
    **{loss: (FTRLRegressor(loss), SIGNAL) for loss in ("huber", "absolute_error", "quantile")},
    **{loss: (FTRLRegressor(loss), AMOUNTS) for loss in ("poisson", "tweedie")},
    "rates": (FTRLRegressor("log_loss"), AMOUNTS / (1 + AMOUNTS)),
    "fm_classifier": (FMClassifier(n_factors=3), BINARY),
    "fm_tweedie": (FMRegressor("tweedie", n_factors=3), AMOUNTS),
    "neural_multiclass": (NeuralFMClassifier(n_factors=8, n_hidden=8), THREE),
    "neural_tweedie": (NeuralFMRegressor("tweedie", n_factors=8, n_hidden=8), AMOUNTS),
}
ADDITIONS = {"standardize": True, "inclusion": 0.5, "new_classes": "add"}
OPTIONS = {
    **ADDITIONS,
    "schedule": "inverse",
    "init": "vi",
    "half_life": 5000,
    "early_stopping": True,
    "l1": 0.1,
    "fit_intercept": False,
    "learning_rate_power": -0.4,
}


def has(problem, *options):
    return PROBLEMS[problem][0].get_params().keys() >= set(options)


def configured(problem, *options):
    estimator, y = PROBLEMS[problem]
    params = {name: OPTIONS[name] for name in options}
    return clone(estimator).set_params(random_state=0, max_iter=2, **params), y


def batches(estimator, y):
    """For a model that takes new classes, the first batch lacks one."""
    parts = np.split(np.arange(N_ROWS), [20, 500, 1000])
    if getattr(estimator, "new_classes", None) == "add" and y.ndim == 1:
        parts[0] = parts[0][y[:20] != y.max()]
    return [(X[rows], y[rows]) for rows in parts]


def assert_learned(model, y, rows=X):
    assert model.score(rows, y) > 0.9


def in_a_stream(estimator, y, tmp_path):
    path, whole = tmp_path / "checkpoint", clone(estimator)
    for batch in batches(estimator, y):
        whole.partial_fit_predict(*batch)
    interrupted = failing(batches(estimator, y)[:2])
    with pytest.raises(ConnectionError):
        fit_stream(clone(estimator), interrupted, checkpoint=path, checkpoint_every=0)
    assert_same_model(fit_stream(estimator, batches(estimator, y), checkpoint=path), whole)
    assert_learned(whole, y)


def saved_and_compact(estimator, y, tmp_path):
    for model in (estimator.fit(X, y), estimator.compact(0)):
        content = skops.io.dumps(model)
        loaded = skops.io.loads(content, trusted=skops.io.get_untrusted_types(data=content))
        assert_array_equal(margins_of(loaded, X), margins_of(model, X))
        assert_allclose(margins_of(model, X), margins_of(estimator, X), atol=1e-12)
    assert_same_model(
        *(m.partial_fit(X, y) for m in (pickle.loads(pickle.dumps(estimator)), estimator))
    )


def on_raw_ids(estimator, y, tmp_path):
    rows = sp.csr_matrix(X)
    rows = sp.csr_matrix((rows.data, rows.indices * np.int64(2**40), rows.indptr), (N_ROWS, 2**50))
    assert_learned(estimator.fit(rows, y), y, rows)


def in_a_search(estimator, y, tmp_path):
    search = ProgressiveSearch(estimator, {"l2": [0, 1e6]}).fit(X, y)
    search.partial_fit_predict(X, y)
    assert search.best_index_ == 0
    assert_learned(search, y)


def with_uncertainty(estimator, y, tmp_path):
    scores = estimator.fit(X, y).predict_uncertainty(X)
    assert scores.shape == getattr(estimator, "decision_function", estimator.predict)(X).shape
    assert np.isfinite(scores).all() and (scores > 0).all()


def in_onnx(estimator, y, tmp_path):
    session = InferenceSession(export(estimator.fit(X, y)).SerializeToString())
    found = session.run(None, inputs(estimator, X))[-1].reshape(N_ROWS, -1)
    methods = "predict_proba", "decision_function", "predict"
    expected = next(getattr(estimator, m) for m in methods if hasattr(estimator, m))(X)
    expected = expected.reshape(N_ROWS, -1)
    assert_allclose(found[:, -expected.shape[1] :], expected, rtol=1e-4, atol=1e-4)


def on_dask(estimator, y, tmp_path):
    assert_learned(distributed.fit(estimator, da.from_array(X, (750, -1)), y, n_rounds=2), y)


TOOLS = [
    in_a_stream,
    saved_and_compact,
    on_raw_ids,
    in_a_search,
    with_uncertainty,
    in_onnx,
    on_dask,
]
REFUSED = {
    ("fm", in_a_search): (ValueError, "not FM"),
    ("fm", with_uncertainty): (AttributeError, "predict_uncertainty"),
    ("neural", in_a_search): (ValueError, "not NeuralFM"),
    ("neural", with_uncertainty): (AttributeError, "predict_uncertainty"),
    ("half_life", on_dask): (ValueError, "`half_life`"),
}


def run(tool, problem, options, tmp_path):
    estimator, y = configured(problem, *options)
    for name in (problem.partition("_")[0], *options):
        if (name, tool) in REFUSED:
            with pytest.raises(REFUSED[name, tool][0], match=REFUSED[name, tool][1]):
                tool(estimator, y, tmp_path)
            return
    tool(estimator, y, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "option"), [pair for pair in product(PROBLEMS, ADDITIONS) if has(*pair)]
)
def test_problem_with_addition(problem, option, tmp_path):
    run(in_a_stream, problem, [option], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("tool", TOOLS[1:])
@pytest.mark.parametrize("problem", PROBLEMS)
def test_problem_with_tool(problem, tool, tmp_path):
    run(tool, problem, [option for option in ADDITIONS if has(problem, option)], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("option", OPTIONS)
def test_option_with_tool(option, tool, tmp_path):
    run(tool, "multiclass" if option == "new_classes" else "tweedie", [option], tmp_path)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("standardize", [True, False]),
        ("inclusion", [1, 0.5]),
        ("power", [1.5, 2]),
    ],
)
def test_what_candidates_share_cannot_vary(name, values):
    with pytest.raises(ValueError, match=f"`{name}` cannot vary"):
        ProgressiveSearch(FTRLRegressor("tweedie"), {name: values}).fit(X, AMOUNTS)
