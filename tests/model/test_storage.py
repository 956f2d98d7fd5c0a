"""Dense and sparse storage, very wide matrices, `inclusion`, and running out of memory."""

import pickle
import threading

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from support import (
    ALL,
    bits,
    feed,
    in_order,
    make_ids,
    margins_of,
    storage_of,
    use_storage,
    widened,
)

from skftrl import FMClassifier, FMRegressor, FTRLClassifier, FTRLRegressor, ProgressiveSearch
from skftrl._core import codes
from skftrl._model import index, layouts, state

X, Y = make_ids()

OPTIONS = {
    "l1": 0.3,
    "init": "vi",
    "half_life": 30,
    "inclusion": 0.3,
    "standardize": True,
    "early_stopping": True,
    "schedule": "inverse",
    "learning_rate": "auto",
    "fit_intercept": False,
}


def new_ids(start, n_rows, n_columns=2**40):
    """Rows with one id that all share, and one that never comes again."""
    ids = np.c_[np.zeros(n_rows, np.int64), 1 + start + np.arange(n_rows)]
    indptr = 2 * np.arange(n_rows + 1)
    return sp.csr_matrix(
        (np.ones(2 * n_rows, np.float32), ids.ravel(), indptr), (n_rows, n_columns)
    )


def n_features_held(model):
    return len(model._model.state.tables["weights"].storage.seen()[0])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_dense_and_sparse_give_the_same_bits(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    params = {name: value for name, value in OPTIONS.items() if rng.random() < 0.35}
    kind, dtype = ALL[seed % 4], (np.float32, np.float64)[seed // 4 % 2]
    rows, y = make_ids(n_classes=5 if kind is FTRLClassifier else 2, seed=seed, dtype=dtype)
    cuts = np.sort(rng.integers(1, 3000, 3))
    results = []
    for name in ("dense", ("sparse", "array")[seed // 8 % 2]):
        use_storage(monkeypatch, name)
        model = in_order(kind, max_iter=2, shuffle=True, **params).fit(rows[:1500], y[:1500])
        for part in np.split(np.arange(3000), cuts):
            model = pickle.loads(pickle.dumps(model)).partial_fit(rows[part], y[part])
        assert model._model.state.index.is_dense == (name == "dense")
        results.append((bits(model), margins_of(model, rows), margins_of(model.compact(0), rows)))
    np.testing.assert_equal(*results)
    assert_allclose(results[0][1], results[0][2], atol=1e-5)  # the lanes of a race add up apart


def test_a_search_has_the_same_bits(monkeypatch):
    found = []
    for name in ("dense", "sparse"):
        use_storage(monkeypatch, name)
        search = ProgressiveSearch(FTRLClassifier(random_state=0), {"l1": [0, 0.1, 1]}).fit(X, Y)
        found.append((search.results_, bits(search.partial_fit(X, Y).best_estimator_)))
    np.testing.assert_equal(*found)


def test_storage_turns_dense_once_much_of_it_is_used():
    rows, model = new_ids(0, 40_000, 2**19), in_order(FTRLClassifier)
    y = np.arange(40_000) % 2
    assert not feed(model, rows[:100], y[:100])._model.state.index.is_dense
    for start in range(100, 40_000, 3990):
        feed(model, rows[start : start + 3990], y[start : start + 3990])
    assert model._model.state.index.is_dense
    assert_array_equal(model.coef_, in_order(FTRLClassifier).fit(rows, y).coef_)


@pytest.mark.parametrize(
    ("n_ids", "half_life", "is_dense"), [(2000, None, True), (2000, 1e6, False), (100, None, False)]
)
def test_a_long_stream_turns_dense_sooner_unless_its_features_are_few(n_ids, half_life, is_dense):
    rows = new_ids(0, n_ids, 2**19)[np.arange(4000) % n_ids]
    model = in_order(FTRLClassifier, half_life=half_life)
    for _ in range(20):
        feed(model, rows, np.arange(4000) % 2)
    assert model._model.state.index.is_dense == is_dense


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("n_columns", [2**40, 2**62])
def test_raw_ids_need_no_hashing(kind, n_columns):
    rows = widened(X, n_columns)
    model = kind(early_stopping=True, standardize=True, half_life=1e5, random_state=0).fit(rows, Y)
    model = pickle.loads(pickle.dumps(model)).partial_fit(rows, Y)
    assert model.score(rows, Y) > 0.3
    assert model.coef_.format == "csr" and model.coef_.shape == (1, n_columns)
    assert set(model.coef_.indices) <= set(rows.indices)
    assert_allclose(model.compact(0).predict(rows), model.predict(rows), atol=1e-6)
    if kind in (FMClassifier, FMRegressor):
        assert model.factors_.format == "csc" and model.factors_.shape == (n_columns, 16)
    else:
        again = kind(random_state=0).fit(rows, Y, coef_init=model.coef_)
        assert again.score(rows, Y) > 0.3


def test_width_changes_no_weight():
    narrow, wide = (FTRLClassifier(random_state=0).fit(r, Y) for r in (X, widened(X, 2**50)))
    assert_array_equal(wide.coef_.data, narrow.coef_[narrow.coef_ != 0])


@pytest.mark.parametrize(
    ("kind", "n_columns"), [(FTRLClassifier, 2**40), (FMClassifier, 2**40), (FMClassifier, 2**19)]
)
def test_predicting_while_the_table_grows(kind, n_columns):
    model = feed(in_order(kind, fit_intercept=False), new_ids(0, 50, n_columns), np.ones(50))
    known = new_ids(0, 50, n_columns)[:, :]
    known.data[::2] = 0  # only the ids that never come again, whose weights are final
    expected = model.decision_function(known)

    def learn():
        for start in range(50, 200_000, 5000):
            model.partial_fit(new_ids(start, 5000, n_columns), np.arange(5000) % 2)

    thread = threading.Thread(target=learn)
    thread.start()
    while thread.is_alive():
        assert_array_equal(model.decision_function(known), expected)
    assert n_features_held(model) == 200_051


@pytest.mark.parametrize("kind", [FTRLClassifier, FMClassifier])
@pytest.mark.filterwarnings("ignore:All 300000 rows of this batch have the label")
def test_running_out_of_memory_refuses_the_whole_call(kind, monkeypatch):
    model = feed(in_order(kind), new_ids(0, 100), np.arange(100) % 2)
    before = bits(model)
    for module in (state, layouts):
        monkeypatch.setattr(module, "free_memory", lambda: 5_000_000)
    with pytest.raises(MemoryError, match=r"needs \d+\.\d MiB, and this process has 4\.8 MiB"):
        model.partial_fit(new_ids(100, 300_000), np.arange(300_000) % 2)
    assert bits(model) == before
    # As many entries, but few features: the worst case is no reason to refuse.
    assert model.partial_fit(sp.vstack([new_ids(0, 1000)] * 300), np.ones(300_000)).t_ == 300_100


def test_inclusion_admits_by_chance_in_the_first_pass_only():
    rows, y = new_ids(0, 20_000), np.arange(20_000) % 2
    model = in_order(FTRLClassifier, inclusion=0.1)
    n_held = n_features_held(model.fit(rows, y))
    assert n_held == approx(2000, rel=0.1)
    assert model.coef_[0, 0] != 0
    assert n_features_held(model.set_params(max_iter=4).fit(rows, y)) == n_held
    assert model._model.state.index.n_used == n_held + 1
    assert n_features_held(model.partial_fit(rows, y)) == approx(3800, rel=0.1)


def test_inclusion_does_not_depend_on_the_cutting():
    whole, cut = (in_order(FTRLClassifier, inclusion=0.2) for _ in range(2))
    for part in np.array_split(np.arange(3000), 7):
        feed(cut, X[part], Y[part])
    assert_array_equal(cut.coef_, whole.fit(X, Y).coef_)


def test_centered_columns_are_always_included():
    model = in_order(FTRLRegressor, inclusion=1e-9, standardize=True).fit(X, Y)
    assert np.flatnonzero(model.coef_).tolist() == model.standardized_.tolist() == [0]


@pytest.mark.parametrize("kind", [FTRLClassifier, FMClassifier])
@pytest.mark.parametrize(("dtype", "n_half_lives"), [(np.float32, 50), (np.float64, 80)])
def test_a_forgetting_stream_of_new_ids_stops_growing(kind, dtype, n_half_lives):
    model, sizes = in_order(kind, half_life=50), []
    for start in range(0, 40_000, 1000):
        feed(model, new_ids(start, 1000).astype(dtype), np.arange(1000) % 2)
        sizes.append(n_features_held(model))
    assert 20 * 50 < max(sizes) < n_half_lives * 50


def test_forgetting_keeps_tiny_weights_that_are_alive():
    y = 1e-20 * (X @ np.sin(np.arange(X.shape[1])))
    tiny, usual = (
        in_order(FTRLRegressor, half_life=100, beta=1.0, learning_rate=1e-2).fit(X, y * unit)
        for unit in (1, 1e10)
    )
    assert_allclose(tiny.predict(X[-200:]) * 1e10, usual.predict(X[-200:]), rtol=0.01, atol=1e-13)


@pytest.mark.parametrize("kind", [FTRLClassifier, FMClassifier])
def test_a_compact_model_with_many_features_uses_a_bitmap(kind):
    rows = widened(X, 60_000)
    model = kind(random_state=0).fit(rows, Y)
    small = pickle.loads(pickle.dumps(model.compact(0)))
    assert storage_of(small).index.layout.kind == codes.BITMAP
    others = sp.csr_matrix(
        (rows.data, rows.indices + (rows.indices % 7 == 0), rows.indptr), rows.shape
    )
    assert_array_equal(small.decision_function(others), model.decision_function(others))
    assert_array_equal(small.coef_, model.coef_)


@pytest.mark.parametrize("stride", [1, 75_025, 2**20, 2**32 + 1])
def test_ids_with_a_stride_spread_over_the_index(stride):
    slots = index.Index(index.hash_map(20_000))
    slots.fill(stride * np.arange(20_000))
    keys = slots.array.view(np.int64)[::2]
    assert np.diff(np.flatnonzero(keys == 0)).max() < 200


def test_the_widest_matrix_loads():
    rows = sp.csr_matrix((np.ones(2), [1, 2**63 - 2], [0, 1, 2]), (2, 2**63 - 1))
    model = pickle.loads(pickle.dumps(FTRLClassifier().fit(rows, [0, 1])))
    assert model.predict(rows).tolist() == [0, 1]


def test_with_forgetting_a_call_that_cannot_fit_learns_nothing(monkeypatch):
    model = FTRLClassifier(half_life=50_000).partial_fit(new_ids(0, 10), np.arange(10) % 2)
    for module in (state, layouts):
        monkeypatch.setattr(module, "free_memory", lambda: 20 * 2**20)
    with pytest.raises(MemoryError, match="memory left"):
        model.partial_fit(new_ids(10, 300_000), np.arange(300_000) % 2)
    assert pickle.loads(pickle.dumps(model)).t_ == 10


def test_not_every_late_class_makes_new_tables():
    model, made = FTRLClassifier(learning_rate=0.3, new_classes="add"), set()
    for label in np.random.default_rng(0).permutation(60):
        model.partial_fit(np.eye(60)[[label] * 3], [label] * 3)
        made.add(storage_of(model).shape.n_outputs)
    assert len(made) < 12
    assert model.coef_.argmax(axis=0)[model.coef_.any(axis=0)].tolist() == [
        label for label in range(60) if model.coef_[:, label].any()
    ]


def index_of(model):
    """That which its weights and its factors share."""
    assert storage_of(model).index is storage_of(model, "factors").index
    return storage_of(model).index


@pytest.mark.parametrize(
    ("n_columns", "kind"), [(2**18 + 500, codes.SLOT_ARRAY), (2**40, codes.HASH_MAP)]
)
def test_weights_and_factors_share_one_index_through_every_change(n_columns, kind):
    rows = widened(X, n_columns)
    start = sp.csr_matrix(([0.5], [n_columns - 1], [0, 1]), (1, n_columns))  # has no factors
    model = FMRegressor(early_stopping=True, random_state=0).fit(rows, Y, coef_init=start)
    assert index_of(model).layout.kind == kind
    for changes, unit in [({}, 1000), ({"factor_learning_rate": 0.01}, 1), ({"half_life": 1e5}, 1)]:
        margins = model.predict(rows)
        model = pickle.loads(pickle.dumps(model))
        assert index_of(model).layout.kind == kind
        assert_array_equal(model.predict(rows), margins)
        model.set_params(**changes).partial_fit(rows, unit * Y)
        assert index_of(model).layout.kind == kind
    small = model.compact(0)
    assert not index_of(small).is_dense
    assert_array_equal(small.predict(rows), model.predict(rows))
    assert small.predict(start) == model.predict(start) != model.predict(0 * start)


def test_a_copy_of_a_state_shares_no_index_with_it():
    original = FMClassifier(random_state=0).fit(widened(X, 2**18), Y)._model.state
    copy = original.copy()
    assert copy.index is copy.tables["factors"].storage.index is not original.index


def test_a_new_unit_is_taken_up_at_once_also_when_the_table_is_full(monkeypatch):
    for n_calm in range(170, 180):  # the first hash map fills up in one of these rows
        y, found = np.sin(np.arange(200)) * np.where(np.arange(200) < n_calm, 1, 1000), set()
        for name in ("dense", "sparse"):
            use_storage(monkeypatch, name)
            model = in_order(FTRLRegressor, normalize_y=True)
            model.partial_fit(new_ids(0, 100, 1000), y[:100])
            monkeypatch.setattr(model._model.history, "stride", 1024)  # so that one block follows
            found.add(bits(model.partial_fit(new_ids(100, 100, 1000), y[100:])))
        assert len(found) == 1
