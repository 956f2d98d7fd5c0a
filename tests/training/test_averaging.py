"""The average that predicts, and the prior on every feature."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from support import make_data, make_ids, margins_of

from skftrl import FMClassifier, FMRegressor, NeuralFMClassifier, NeuralFMRegressor
from skftrl._core import inplace
from skftrl._training.averaging import Averaging
from skftrl.schedules import PiecewiseSchedule

X, Y = make_data(400)


def state_of(model):
    return getattr(model._fitted, "members", [model._fitted])[0].state


def all_weights(tables):
    return {name: table.weights()[1].astype(float) for name, table in tables.items()}


@pytest.mark.parametrize("kind", [FMClassifier, NeuralFMClassifier])
@pytest.mark.parametrize("params", [{}, {"half_life": 300}, {"l2": 2}], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_visit_moves_each_average_by_its_share(kind, params, dtype):
    state = state_of(kind(n_factors=5, random_state=0, **params).fit(X.astype(dtype), Y))
    before, latest = all_weights(state.averages), all_weights(state.tables)
    Averaging(n_rows=1200, n_waiting=100).update(state, recency=4)
    for name, found in all_weights(state.averages).items():
        assert_allclose(found, 0.75 * before[name] + 0.25 * latest[name], rtol=1e-5, atol=1e-7)


def test_the_average_of_a_long_stream_does_not_stand_still():
    state = state_of(FMClassifier(random_state=0).fit(X, Y))
    before, latest = (all_weights(tables)["weights"] for tables in (state.averages, state.tables))
    Averaging(n_rows=1e12, n_waiting=1000).update(state, recency=10)
    assert_allclose(all_weights(state.averages)["weights"], before + (latest - before) / 101)


@pytest.mark.parametrize("name", ["weights", "factors"])
def test_the_prior_shrinks_each_weight_by_its_own_step_size(name):
    table = state_of(FMClassifier(random_state=0).fit(X, Y)).tables[name]
    before, rule = table.weights()[1], table.params[0]
    steps = rule.learning_rate / (rule.beta + table.shape.split(table.storage.seen()[1])[1])
    inplace.shrink(table, 7, np.arange(10))
    assert_allclose(table.weights()[1][:10], (before / (1 + 7 * steps))[:10])
    assert_array_equal(table.weights()[1][10:], before[10:])


@pytest.mark.parametrize("kind", [FMRegressor, NeuralFMRegressor])
def test_the_prior_stops_with_the_steps(kind):
    params = {"schedule": PiecewiseSchedule({0: 1, 400: 0}), "early_stopping": False}
    params |= {"learning_rate": 0.1, "random_state": 0}
    short, long = (state_of(kind(max_iter=n, **params).fit(X, Y)) for n in (2, 9))
    assert_allclose(short.tables["factors"].weights()[1], long.tables["factors"].weights()[1])


def test_a_number_for_the_shrinkage_takes_the_place_of_the_prior(monkeypatch):
    monkeypatch.setattr(inplace, "shrink", None)
    assert NeuralFMClassifier(factor_l2_shrinkage=0.003, random_state=0).fit(X, Y).score(X, Y) > 0.8


def test_a_given_rate_makes_a_factorization_machine_plain_and_back():
    model = FMClassifier(random_state=0).fit(X, Y)
    for rate, is_averaged in ((0.05, False), ("auto", True)):
        model.set_params(factor_learning_rate=rate).partial_fit(X, Y)
        assert bool(state_of(model).averages) == is_averaged
        assert model.score(X, Y) > 0.8


def test_a_penalty_leaves_zeros_in_the_average():
    model = FMClassifier(l1=30, random_state=0).fit(X, Y)
    assert 0 < np.count_nonzero(model.coef_) < 25


@pytest.mark.parametrize("kind", [FMRegressor, NeuralFMRegressor])
def test_new_scales_and_units_reach_the_average(kind):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(9000, 3)) * np.geomspace(1, 30, 9000)[:, None] + 100
    y = rows @ [1, -2, 0.5]
    model = kind(random_state=0).partial_fit(rows[:1000], y[:1000])
    for part in np.split(np.arange(1000, 9000), 80):
        assert model.score(rows[part], y[part]) > 0.9
        model.partial_fit(rows[part], y[part])


def test_small_calls_share_a_visit(monkeypatch):
    rows, y = make_ids(21_000, 100_000)
    model, counts = FMClassifier(random_state=0).partial_fit(rows[:20_000], y[:20_000]), []
    take = inplace.take_into_average
    monkeypatch.setattr(
        inplace, "take_into_average", lambda *a: counts.append(take(*a)) or counts[-1]
    )
    before = margins_of(model, rows)
    for row in range(20_000, 21_000):
        model.partial_fit(rows[row], y[row : row + 1])
    assert 0 < sum(counts) < 1000 * 400  # of the 50,000 features that each visit has
    assert not np.allclose(margins_of(model, rows), before)


def test_ids_that_have_faded_leave_the_average_too():
    model = FMClassifier(half_life=20, random_state=0)
    for start in range(0, 20_000, 500):
        ids = np.arange(start, start + 500)
        model.partial_fit(sp.csr_array((np.ones(500), ids, np.arange(501)), (500, 2**30)), ids % 2)
    assert state_of(model).index.n_used < 3000
