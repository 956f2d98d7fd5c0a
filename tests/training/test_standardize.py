"""`standardize`: numbers in their own units, far values, and scales that follow the data."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler, normalize
from support import assert_same_model

from skftrl import FMRegressor, FTRLClassifier, FTRLRegressor, ProgressiveSearch
from skftrl.schedules import PiecewiseSchedule

RNG = np.random.default_rng(0)
CLEAN = RNG.normal(size=(4000, 3))
SIGNAL = CLEAN @ [1, -1, 0.5]
Y = SIGNAL + 0.3 * RNG.normal(size=4000)
AMOUNT = RNG.exponential(5000, 4000) * (RNG.random(4000) < 0.05)
X = np.c_[CLEAN * [1e-3, 12, 1e5] + [0, 40, 3e5], RNG.random((4000, 2)) < [0.1, 0.8], AMOUNT]
NUMBERS = [0, 1, 2, 5]


def fitted(kind=FTRLRegressor, rows=X, **params):
    return kind(random_state=0, **params).fit(rows, Y)


def test_raw_numbers_do_as_well_as_scaled_ones():
    model, scaled = fitted(), StandardScaler().fit_transform(X)
    assert_array_equal(model.standardized_, NUMBERS)
    assert model.score(X, Y) > fitted(rows=scaled).score(scaled, Y) - 0.002


def test_only_columns_that_most_rows_have_are_centred():
    assert_array_equal(fitted()._model.state.standardizer.centers != 0, [True, True, True, False])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", [FTRLRegressor, FMRegressor])
def test_attributes_are_in_the_users_units(kind, fit_intercept):
    model = fitted(kind, standardize=True, fit_intercept=fit_intercept)
    margins = X @ model.coef_ + model.intercept_
    if kind is FMRegressor:
        margins += ((X @ model.factors_) ** 2 - X**2 @ model.factors_**2).sum(axis=1) / 2
    assert_allclose(model.predict(X), margins, atol=1e-9)
    assert fit_intercept or model.intercept_ == 0


def test_attributes_of_several_classes():
    model = FTRLClassifier(random_state=0).fit(X, np.digitize(Y, [-1, 1]))
    assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_, atol=1e-9)


def test_initial_weights_are_in_the_users_units():
    coef = np.array([900, -0.1, 4e-6, 0.2, 0, 1e-5])
    model = FTRLRegressor(learning_rate=1e-12, standardize=True)
    model.fit(X, Y, coef_init=coef, intercept_init=7)
    assert_allclose(model.predict(X), X @ coef + 7, atol=1e-6)
    model.fit(X, Y, coef_init=coef)
    assert_allclose(model.coef_, coef, rtol=1e-6, atol=1e-9)
    assert abs(model.predict(X).mean() - Y.mean()) < 0.05


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [FTRLRegressor, FMRegressor])
def test_dense_and_sparse_give_the_same_bits(kind, dtype):
    rows = np.where(np.arange(4000)[:, None] % 7, X, 0).astype(dtype)  # absent, though centred
    dense, sparse = fitted(kind, rows), fitted(kind, sp.csr_matrix(rows))
    assert_same_model(dense, sparse)
    assert_array_equal(dense.predict(rows), sparse.predict(sp.csr_matrix(rows)))


def test_seconds_since_1970_keep_their_digits():
    seconds = 1.7e9 + CLEAN[:, :1]
    model = FTRLRegressor(random_state=0).fit(seconds, CLEAN[:, 0])
    assert model.score(seconds, CLEAN[:, 0]) > 0.999


def test_penalties_refer_to_standardised_columns():
    params = {"standardize": True, "learning_rate": 0.1, "l1": 30, "l2": 100}
    units = np.array([1e-4, 1, 1e6])
    plain, scaled = fitted(rows=CLEAN, **params), fitted(rows=CLEAN * units, **params)
    assert_allclose(scaled.coef_ * units, plain.coef_)


def test_compact_thresholds_standardised_weights():
    model = fitted()
    assert_allclose(model.compact().predict(X), model.predict(X))
    small = pickle.loads(pickle.dumps(model.compact(0.2)))
    assert_array_equal(np.flatnonzero(small.coef_), [0, 1, 2])
    assert_array_equal(small.standardized_, NUMBERS)
    assert small.score(X, Y) > 0.95


def test_prepared_rows_are_left_alone():
    is_present = RNG.random((4000, 200)) < np.r_[0.9, np.full(199, 0.05)]
    hashed = is_present * 1.0
    hashed[::500, 0] = 2
    for rows in (is_present * 1.0, hashed, normalize(is_present * RNG.uniform(1, 5, 200))):
        model = fitted(rows=rows)
        assert not len(model.standardized_)
        assert_same_model(model, fitted(rows=rows, standardize=False))


def test_only_the_columns_that_need_it_are_standardised():
    rows = np.c_[CLEAN * [1, 30, 1e-2], 5 + CLEAN[:, 0], 1e-18 * CLEAN[:, 0], X[:, 4]]
    assert_array_equal(FTRLRegressor().fit(rows[:50], Y[:50]).standardized_, [1, 2, 3])
    assert_array_equal(fitted(rows=rows, standardize=True).standardized_, [0, 1, 2, 3])


def test_a_tiny_number_beside_many_indicators():
    rows = sp.hstack([X[:, :1], sp.eye(500, format="csr")[np.arange(4000) % 500]], format="csr")
    assert_array_equal(fitted(rows=rows).standardized_, [0])


def test_a_numeric_rate_leaves_it_on():
    model = fitted(learning_rate=0.1)
    assert_array_equal(model.standardized_, NUMBERS)
    assert model.score(X, Y) > 0.95


def test_a_search_standardises_alike_in_all_groups():
    grid = {"learning_rate": [0.01, 0.1, "auto"], "l1": [0, 1]}
    one, two = (
        ProgressiveSearch(FTRLRegressor(random_state=0), grid, n_jobs=n_jobs).fit(X, Y)
        for n_jobs in (1, 2)
    )
    assert_array_equal(one.best_estimator_.standardized_, NUMBERS)
    assert_same_model(one.best_estimator_, two.best_estimator_)
    assert one.score(X, Y) > 0.95


@pytest.mark.parametrize("n_rows", [100, 1000, 4000])
def test_a_later_rate_does_not_undo_it(n_rows):
    model = FTRLRegressor(random_state=0).partial_fit(X[:n_rows], Y[:n_rows])
    model.set_params(learning_rate=0.1).partial_fit(X, Y)
    assert {0, 1, 2} <= set(model.standardized_) and model.score(X, Y) > 0.95


def test_a_change_is_refused():
    model = fitted()
    before = model.predict(X)
    with pytest.raises(ValueError, match="`standardize` was 'auto'"):
        model.set_params(standardize=False).partial_fit(X, Y)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("l1", [0, 3])
@pytest.mark.parametrize(("shift", "factor"), [(40, 1), (-300, 1), (0, 3)])
def test_a_new_scale_changes_no_prediction(shift, factor, l1):
    model = FTRLRegressor(learning_rate=0.1, l1=l1, random_state=0)
    model.partial_fit(X, 10 * CLEAN[:, 0] + 0.1 * CLEAN[:, 1])
    before, scales = model.predict(X), model._model.state.standardizer
    moved = X * [1, factor, 1, 1, 1, 1] + [0, shift, 0, 0, 0, 0]
    model.set_params(schedule=PiecewiseSchedule({0: 0})).partial_fit(moved, model.predict(moved))
    assert model._model.state.standardizer.centers[1] != scales.centers[1]
    assert_allclose(model.predict(X), before, atol=1e-9)


@pytest.mark.parametrize("kind", [FTRLRegressor, FMRegressor])
@pytest.mark.parametrize("where", ["X", "y"])
def test_one_wild_value_does_not_spoil_a_fit(kind, where):
    for row in range(3):
        rows, y = X.copy(), Y + (kind is FMRegressor) * CLEAN[:, 0] * CLEAN[:, 1]
        wild = y.copy()
        (rows[:, 1] if where == "X" else wild)[row] = 1e9
        assert kind(random_state=row).fit(rows, wild).score(X, y) > 0.9


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_change_of_unit_is_learned_however_the_rows_are_cut(size):
    cents, model = X * [1, 1, 100, 1, 1, 1], fitted(max_iter=1)
    for start in range(0, 4000, size):
        model.partial_fit(cents[start : start + size], Y[start : start + size])
    assert model.score(cents, Y) > 0.9


def test_a_weight_that_extrapolates_is_learned_again():
    model, far = fitted(rows=CLEAN, standardize=True), CLEAN * [100, 1, 1]
    y = Y + 99 * CLEAN[:, 0]
    assert model.partial_fit(far, y).score(far, y) > 0.99


@pytest.mark.parametrize("row", [0, 2, 9, 40])
@pytest.mark.parametrize("where", ["number", "indicator", "y"])
def test_a_wild_value_among_the_first_single_rows(where, row):
    rows, y, model = X[:600].copy(), Y[:600].copy(), FTRLRegressor(random_state=0)
    {"number": rows[:, 1], "indicator": rows[:, 4], "y": y}[where][row] = 1e9
    for i in range(600):
        model.partial_fit(rows[i : i + 1], y[i : i + 1])
    assert model.score(X, Y) > 0.89


def test_a_column_that_holds_the_month_keeps_its_scale():
    months = np.repeat(np.arange(1.0, 7), 20_000)[:, None]
    y, model = months[:, 0] + RNG.normal(size=len(months)), FTRLRegressor(random_state=0)
    for start in range(0, len(y), 2000):
        model.partial_fit(months[start : start + 2000], y[start : start + 2000])
    assert 5.5 < model.predict([[7]]) < 7.5


def test_forgetting_drops_the_scales_of_columns_that_are_gone():
    model = FTRLClassifier(half_life=10, random_state=0)
    for start in range(0, 6000, 500):
        ids = start + np.arange(500)
        rows = sp.csr_matrix((np.full(500, 100.0), ids, np.arange(501)), (500, 2**40))
        model.partial_fit(rows, ids % 2)
    assert 500 <= len(model.standardized_) <= 1500
