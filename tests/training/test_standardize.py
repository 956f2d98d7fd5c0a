"""`standardize`: numbers in their own units, outliers, and scales that widen."""

import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler, normalize
from support import assert_same_model

from skftrl import FMRegressor, FTRLClassifier, FTRLRegressor, ProgressiveSearch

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
    assert fitted(standardize=False).score(X, Y) < 0.5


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


def test_few_rows_are_standardised_if_their_spreads_differ():
    assert_array_equal(FTRLRegressor().fit(X[:50, :3], Y[:50]).standardized_, [0, 1, 2])
    assert not len(FTRLRegressor().fit(CLEAN[:50] * [1, 2, 4], Y[:50]).standardized_)


def test_a_numeric_rate_warns_once():
    model = FTRLRegressor(learning_rate=0.1, random_state=0)
    with pytest.warns(UserWarning, match="column 2 .* column 0.*standardize=True") as caught:
        for part in np.split(np.arange(4000), 40):
            model = pickle.loads(pickle.dumps(model)).partial_fit(X[part], Y[part])
    assert len(caught) == 1 and not len(model.standardized_)


def test_no_warning_when_told_or_for_residue():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for standardize in (True, False):
            fitted(learning_rate=0.1, standardize=standardize)
        for residue in (np.full(4000, 1e-18), 1e-18 * CLEAN[::-1, 0]):
            fitted(rows=np.c_[CLEAN, residue], learning_rate=0.1)


def test_a_search_resolves_it_once():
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


@pytest.mark.parametrize("column", [1, 3, 5])
@pytest.mark.parametrize("kind", [FTRLRegressor, FMRegressor])
@pytest.mark.filterwarnings("ignore:Column . of X has had values")
def test_third_outlier_widens_the_scale_and_changes_no_prediction(kind, column):
    model, wild = fitted(kind, max_iter=1), X[:3].copy()
    wild[:, column] = [3e7, 1e7, 2e7]
    rows, before = np.r_[X, wild], model._model.state.standardizer
    expected = model.predict(rows)
    assert_allclose(model.partial_fit_predict(wild[:2], Y[:2]), expected[-3:-1])
    assert model._model.state.standardizer is before
    model = pickle.loads(pickle.dumps(model)).partial_fit(wild[2:], Y[2:3])
    assert_allclose(1 / model._model.state.standardizer.of(np.array([column]))[1], 1e7, rtol=1e-4)
    assert_allclose(model.predict(rows), expected, rtol=1e-7, atol=1e-9)
    assert model.t_ == 4003


@pytest.mark.parametrize("kind", [FTRLRegressor, FMRegressor])
@pytest.mark.parametrize("where", ["X", "y"])
def test_one_wild_value_does_not_spoil_a_fit(kind, where):
    for row in range(3):
        rows, y = X.copy(), Y + (kind is FMRegressor) * CLEAN[:, 0] * CLEAN[:, 1]
        wild = y.copy()
        (rows[:, 1] if where == "X" else wild)[row] = 1e9
        assert kind(random_state=row).fit(rows, wild).score(X, y) > 0.9


def test_a_change_of_unit_is_learned_however_the_rows_are_cut():
    cents = X * [1, 1, 100, 1, 1, 1]
    whole, cut = (fitted(shuffle=False, max_iter=1) for _ in range(2))
    whole.partial_fit(cents, Y)
    for part in np.split(np.arange(4000), [1, 5, 11, 16, 30, 100]):
        cut = pickle.loads(pickle.dumps(cut)).partial_fit(cents[part], Y[part])
    assert_same_model(whole, cut)
    assert whole.score(cents, Y) > 0.85


def test_a_weight_that_extrapolates_is_kept():
    model, far = fitted(rows=CLEAN, standardize=True), CLEAN * [100, 1, 1]
    y = Y + 99 * CLEAN[:, 0]
    assert model.partial_fit(far, y).score(far, y) > 0.999


@pytest.mark.parametrize(
    ("change", "message"),
    [("code", "Column 0 of X"), ("target", "the spread that y had"), ("all", "many columns of X")],
)
def test_a_jump_that_the_model_cannot_follow_warns_once(change, message):
    rng = np.random.default_rng(0)
    rows = sp.random(
        12_000,
        5000 if change == "all" else 3,
        0.001 if change == "all" else 1,
        "csr",
        random_state=0,
    )
    y = rows @ rng.normal(size=rows.shape[1]) + rng.normal(size=12_000)
    model = FTRLRegressor(random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.partial_fit(rows[:6000], y[:6000])
        model.partial_fit(rows[:2], [1e9, 0]).partial_fit(1e9 * rows[:1], y[:1])  # mere accidents
    rows, y = (
        rows[6000:] * (1e4 if change == "all" else 1),
        y[6000:] * (1e4 if change == "target" else 1),
    )
    if change == "code":
        rows.data[::900] = 999_999
    with pytest.warns(UserWarning, match=message) as caught:
        for start in range(0, 6000, 1000):
            model.partial_fit(rows[start : start + 1000], y[start : start + 1000])
    assert len(caught) == 1
