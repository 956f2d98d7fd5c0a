"""`batch_size`, and the threads that share one model."""

from importlib import import_module

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy.special import expit, softmax
from support import ALL, bits, in_order, make_ids, use_all_threads, use_storage
from twin import Weights

from skftrl import FMClassifier, FTRLClassifier, FTRLRegressor, ProgressiveSearch, _core
from skftrl._training import history

OPTIONS = {
    "l1": 0.3,
    "init": "vi",
    "half_life": 5000,
    "inclusion": 0.3,
    "standardize": True,
    "schedule": "inverse",
    "fit_intercept": False,
    "shuffle": True,
}


def scrambled(X, rng):
    """With the entries of each row in another order."""
    order = np.lexsort((rng.random(X.nnz), np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))))
    return sp.csr_matrix((X.data[order], X.indices[order], X.indptr), X.shape)


@pytest.mark.parametrize("batch_size", [1, 5])
@pytest.mark.parametrize("seed", range(20))
def test_bits_depend_on_neither_threads_nor_storage_nor_instructions(seed, batch_size, monkeypatch):
    rng = np.random.default_rng(seed)
    params = {name: value for name, value in OPTIONS.items() if rng.random() < 0.35}
    if "half_life" not in params and rng.random() < 0.3:
        params["learning_rate_power"] = -0.4
    kind, dtype = ALL[seed % 4], (np.float32, np.float64)[seed // 4 % 2]
    n_classes = (2, 3, 20)[seed // 4 % 3] if kind is FTRLClassifier else 2
    X, y = make_ids(6000, 300 if seed % 5 == 0 else 4000, n_classes, seed, dtype)
    X.data[rng.integers(X.nnz, size=4)] = 1000  # far values, which standardising clips
    layouts = [X, scrambled(X, rng), X.toarray() if seed % 5 == 0 else X]
    use_all_threads(monkeypatch)
    found = set()
    for i, n_jobs in enumerate([1, 2, 3, 7]):
        sets = _core.instruction_sets()
        monkeypatch.setattr(_core, "loops", import_module(f"skftrl._core.{sets[i % len(sets)]}"))
        use_storage(monkeypatch, ("dense", "sparse")[(i + seed) // 2 % 2])
        model = in_order(kind, batch_size=batch_size, n_jobs=n_jobs, **params).fit(
            layouts[i % 3], y
        )
        found.add(bits(model.set_params(n_jobs=None)))
    assert len(found) == 1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_equals_the_definition(n_classes, monkeypatch):
    monkeypatch.setattr(history.History, "steps_until_mark", lambda self, step, at_most: at_most)
    X, y = make_ids(5000, 60, n_classes, dtype=np.float64)
    n_outputs, rule = 1 if n_classes == 2 else 3, {"learning_rate": 0.3, "l1": 0.1}
    weights, intercept = (
        Weights((60, n_outputs), **rule),
        Weights((1, n_outputs), learning_rate=0.3),
    )
    dense, targets, start = X.toarray(), np.eye(n_classes)[y][:, -n_outputs:], 0
    while start < 5000:
        rows = slice(start, start + min(4, 1 + start // 1000))
        for i, linear in enumerate(dense[rows] @ weights.w(), start):
            margins = linear + intercept.w()[0]
            error = (expit(margins) if n_classes == 2 else softmax(margins)) - targets[i]
            weights.update(slice(None), np.outer(dense[i], error))
            intercept.update(slice(None), error[None])
        start = rows.stop
    model = in_order(FTRLClassifier, batch_size=4, **rule).fit(X, y)
    assert_allclose(model.coef_.T, weights.w(), atol=1e-7)
    assert_allclose(model.intercept_, intercept.w()[0], atol=1e-7)


@pytest.mark.parametrize("kind", ALL)
def test_a_young_model_learns_row_by_row(kind):
    X, y = make_ids(1000, dtype=np.float64)
    exact, batched = (in_order(kind, learning_rate=0.1, batch_size=n).fit(X, y) for n in (1, 128))
    assert_allclose(batched.coef_, exact.coef_, atol=1e-6)
    assert_allclose(getattr(batched, "factors_", 0), getattr(exact, "factors_", 0), atol=1e-6)


@pytest.mark.parametrize("kind", [FTRLClassifier, FMClassifier])
def test_costs_little_loss(kind):
    X, y = make_ids(60_000)
    exact, batched = (in_order(kind, batch_size=n).fit(X, y) for n in (1, 32))  # reached half way
    assert batched.progressive_loss_ != in_order(kind, batch_size=33).fit(X, y).progressive_loss_
    assert batched.progressive_loss_ == approx(exact.progressive_loss_, rel=0.005)
    assert batched.progressive_loss_ != exact.progressive_loss_


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_targets_of_any_size(unit):
    X, y = make_ids(5000, dtype=np.float64)
    params = {"learning_rate": 0.1 * unit, "beta": unit}
    exact, batched = (
        in_order(FTRLRegressor, batch_size=n, **params).fit(X, y * unit) for n in (1, 4)
    )
    assert batched.progressive_loss_ / exact.progressive_loss_ == approx(1, rel=0.01)


def test_a_search_does_not_depend_on_its_threads(monkeypatch):
    X, y = make_ids(6000)
    use_all_threads(monkeypatch)
    losses = [
        ProgressiveSearch(
            in_order(FTRLClassifier, batch_size=5, n_jobs=inner), {"l1": range(20)}, n_jobs=outer
        )
        .fit(X, y)
        .results_["progressive_loss"]
        for inner, outer in [(1, 1), (3, 1), (2, 2)]
    ]
    assert_array_equal(losses[1:], losses[:1] * 2)


@pytest.mark.parametrize("batch_size", [1, 8])
def test_threads_return_if_the_first_never_runs(batch_size, monkeypatch):
    def interrupted(team, rank):
        if rank == 0:
            raise KeyboardInterrupt
        return original(team, rank)

    X, y = make_ids()
    model = in_order(FTRLClassifier, batch_size=batch_size, n_jobs=3, shuffle=True).fit(X, y)
    before, original = model.coef_, _core.loops.learn_in_team
    use_all_threads(monkeypatch)
    monkeypatch.setattr(_core.loops, "learn_in_team", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X, y)
    assert_array_equal(model.coef_, before)
    assert model.t_ == 3000
