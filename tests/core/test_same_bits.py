"""A model has the same bits on any threads, storage and instruction set."""

from importlib import import_module

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from support import ALL, bits, in_order, make_ids, use_all_threads, use_storage

from skftrl import FMClassifier, FMRegressor, FTRLClassifier, ProgressiveSearch, _core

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


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_bits_depend_on_neither_threads_nor_storage_nor_instructions(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    params = {name: value for name, value in OPTIONS.items() if rng.random() < 0.35}
    if "half_life" not in params and rng.random() < 0.3:
        params["learning_rate_power"] = -0.4
    kind, dtype = ALL[seed % 4], (np.float32, np.float64)[seed // 4 % 2]
    n_classes = (2, 3, 20)[seed // 4 % 3] if kind is FTRLClassifier else 2
    if kind in (FMClassifier, FMRegressor) and seed % 3:
        params["n_factors"] = 16  # which has a loop of its own
    X, y = make_ids(6000, 300 if seed % 5 == 0 else 4000, n_classes, seed, dtype)
    X.data[rng.integers(X.nnz, size=4)] = 1000  # far values, which standardising clips
    layouts = [X, scrambled(X, rng), X.toarray() if seed % 5 == 0 else X]
    use_all_threads(monkeypatch)
    found = set()
    for i, n_jobs in enumerate([1, 2, 3, 7]):
        sets = _core.instruction_sets()
        monkeypatch.setattr(_core, "loops", import_module(f"skftrl._core.{sets[i % len(sets)]}"))
        use_storage(monkeypatch, ("dense", "sparse", "array")[(i + seed // 3) % 3])
        model = in_order(kind, n_jobs=n_jobs, **params).fit(layouts[i % 3], y)
        found.add(bits(model.set_params(n_jobs=None)))
    assert len(found) == 1


def test_a_search_does_not_depend_on_its_threads(monkeypatch):
    X, y = make_ids(6000)
    use_all_threads(monkeypatch)
    losses = [
        ProgressiveSearch(
            in_order(FTRLClassifier, shuffle=True, n_jobs=inner), {"l1": range(20)}, n_jobs=outer
        )
        .fit(X, y)
        .results_["progressive_loss"]
        for inner, outer in [(1, 1), (3, 1), (2, 2)]
    ]
    assert_array_equal(losses[1:], losses[:1] * 2)


def test_the_loader_returns_if_the_learner_never_runs(monkeypatch):
    def interrupted(team):
        raise KeyboardInterrupt

    X, y = make_ids()
    model = in_order(FTRLClassifier, n_jobs=3, shuffle=True).fit(X, y)
    before = model.coef_
    use_all_threads(monkeypatch)
    monkeypatch.setattr(_core.loops, "learn_in_group", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X, y)
    assert_array_equal(model.coef_, before)
    assert model.t_ == 3000
