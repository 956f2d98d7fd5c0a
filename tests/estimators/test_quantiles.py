"""Several quantiles from one model, and the shift that makes each cover."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from scipy.stats import norm
from sklearn.base import clone
from sklearn.metrics import d2_pinball_score, mean_pinball_loss, r2_score
from support import bits, in_order

from skftrl import (
    FieldHasher,
    FMRegressor,
    FTRLRegressor,
    NeuralFMRegressor,
    OnlinePipeline,
    ProgressiveSearch,
    distributed,
)
from skftrl.onnx import export, inputs

LEVELS = [0.05, 0.5, 0.95]
WITH_LISTS = [FTRLRegressor, NeuralFMRegressor]


def band(kind, quantile=LEVELS, **params):
    return kind(loss="quantile", quantile=quantile, **{"random_state": 0} | params)


def make_data(n_rows=2000, seed=0, n_features=3):
    """The noise grows with the first column."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 1, (n_rows, n_features))
    return X, 10 + 5 * X[:, 1] + (0.2 + X[:, 0]) * rng.normal(size=n_rows)


def drifting(n_rows=12_000, period=100):
    """Each period has a level of its own, which no model can know beforehand."""
    X, y = make_data(n_rows)
    return X, y + np.random.default_rng(1).normal(0, 2, n_rows // period).repeat(period)


def serve(model, X, y, size, **per_row):
    """The predictions for each batch but the first, before it is learned."""
    served = []
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        keywords = {name: values[rows] for name, values in per_row.items()}
        if start:
            served.append(model.predict(X[rows], offset=keywords.get("offset")))
        model.partial_fit(X[rows], y[rows], **keywords)
    return np.concatenate(served)


def shares_below(y, predictions, weights=None):
    is_below = y[len(y) - len(predictions) :, None] <= predictions.reshape(len(predictions), -1)
    return np.average(is_below, axis=0, weights=weights)


@pytest.mark.slow
@pytest.mark.parametrize("kind", WITH_LISTS)
def test_each_column_is_its_quantile(kind):
    X, y = make_data(20_000)
    truth = 10 + 5 * X[:, [1]] + (0.2 + X[:, [0]]) * norm.ppf(LEVELS)
    assert np.abs(band(kind).fit(X, y).predict(X) - truth).mean(axis=0).max() < 0.1


def test_each_output_learns_what_a_model_of_its_own_would():
    X, y = make_data()
    together = in_order(FTRLRegressor, loss="quantile", quantile=LEVELS).fit(X, y)
    alone = [in_order(FTRLRegressor, loss="quantile", quantile=q).fit(X, y) for q in LEVELS]
    assert_allclose(together.coef_, [one.coef_ for one in alone])
    assert together.progressive_loss_ == pytest.approx(
        np.mean([m.progressive_loss_ for m in alone])
    )


@pytest.mark.parametrize("kind", WITH_LISTS)
def test_quantiles_never_cross(kind):
    X, y = make_data(300)
    model, far = band(kind, np.linspace(0.1, 0.9, 9)), 100 * (X - 0.5)
    found = [model.partial_fit_predict(X, y), model.partial_fit_predict(far, y)]
    found += [model.predict(far), model.predict(far[:1]), model.compact().predict(far, offset=y)]
    session = InferenceSession(export(model).SerializeToString())
    found += session.run(None, inputs(model, far))
    assert all(one.shape[1] == 9 and (np.diff(one) >= 0).all() for one in found)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*WITH_LISTS, FMRegressor])
def test_held_out_rows_make_an_overfitted_model_cover(kind):
    (X, y), (X_new, y_new) = (make_data(3000, seed, n_features=600) for seed in (0, 1))
    params = {"early_stopping": True, "validation_fraction": 0.3, "learning_rate": 0.3}
    model = band(kind, 0.9, **params).fit(X, y)
    assert shares_below(y_new, model.predict(X_new)) == pytest.approx(0.9, abs=0.04)
    assert model.predict(X_new).shape == (3000,)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*WITH_LISTS, FMRegressor])
@pytest.mark.parametrize("size", [20, 100])
def test_a_stream_covers_as_it_is_served(kind, size):
    X, y = drifting(period=size)
    levels = 0.9 if kind is FMRegressor else [0.1, 0.9]
    found = shares_below(y, serve(band(kind, levels, learning_rate=1.0), X, y, size)[2000:])
    assert_allclose(found, levels, atol=0.04)


@pytest.mark.slow
def test_a_warm_start_on_a_growing_table_still_covers():
    (X, y), (X_new, y_new) = (make_data(3000, seed, n_features=100) for seed in (0, 1))
    model = band(NeuralFMRegressor, [0.05, 0.95], warm_start=True, validation_fraction=0.2)
    for n_rows in range(2000, 3001, 200):
        model.fit(X[:n_rows], y[:n_rows])
    assert np.diff(shares_below(y_new, model.predict(X_new))) == pytest.approx(0.9, abs=0.05)


def test_a_band_takes_in_errors_that_tie():
    """Most targets are 0, and a model that has stopped learning is equally wrong about all."""
    X, y = make_data(4000)
    y[np.arange(4000) % 5 > 0] = 0
    model = band(FTRLRegressor, [0.05, 0.95], learning_rate=1e-12, early_stopping=True).fit(X, y)
    assert -0.2 < model.predict(X)[:, 0].max() <= 0


@pytest.mark.parametrize("learning_rate", ["auto", 0.02])
def test_single_rows_count_the_errors_that_they_were_served(learning_rate):
    X, y = make_data(250)
    y[200:] -= 3
    model, errors = band(FTRLRegressor, 0.1, learning_rate=learning_rate), []
    model.partial_fit(X[:200], y[:200])
    for i in range(200, 250):
        errors.append(y[i] - model.partial_fit_predict(X[i : i + 1], y[i : i + 1])[0])
    assert model._fitted.shifts == pytest.approx(np.sort(errors)[4], rel=0.2, abs=0.05)


def test_without_normalize_y_or_an_intercept_nothing_is_shifted():
    X, y = drifting()
    for params in ({"normalize_y": False}, {"fit_intercept": False}):
        fixed = {"learning_rate": 1.0, "shuffle": False, "standardize": False} | params
        whole, cut = (band(FTRLRegressor, 0.9, **fixed) for _ in range(2))
        assert shares_below(y, serve(cut, X, y, 100)) < 0.85
        assert_array_equal(cut.predict(X), whole.partial_fit(X, y).predict(X))


def test_a_shift_changes_only_the_intercept_and_a_plain_fit_has_none():
    X, y = drifting()
    fixed = {"learning_rate": 1.0, "shuffle": False, "standardize": False, "max_iter": 1}
    whole, cut = (band(FTRLRegressor, 0.9, warm_start=True, **fixed) for _ in range(2))
    serve(cut, X, y, 100)
    assert_array_equal(cut.coef_, whole.partial_fit(X, y).coef_)
    assert cut.intercept_ > whole.intercept_ + 0.5
    assert_allclose(cut.predict(X), X @ cut.coef_ + cut.intercept_)
    assert_array_equal(cut.fit(X, y).predict(X), whole.fit(X, y).predict(X))


def test_weights_and_offsets_count():
    X, y = drifting()
    offset = 100 * np.random.default_rng(2).normal(size=len(y))
    weights = np.where(np.arange(len(y)) % 2, 1e-3, 1)
    y = y + offset + np.where(weights < 1, 50, 0)
    model = band(FTRLRegressor, [0.1, 0.9], learning_rate=1.0)
    served = serve(model, X, y, 100, sample_weight=weights, offset=offset)[2000:]
    assert_allclose(shares_below(y, served, weights[-len(served) :]), [0.1, 0.9], atol=0.04)


def test_each_of_several_targets_is_shifted_in_its_own_unit():
    X, y = drifting()
    Y = np.c_[1000 * y, -y]
    served = serve(band(FTRLRegressor, 0.9, learning_rate=1.0), X, Y, 100)[2000:]
    assert_allclose((Y[-len(served) :] <= served).mean(axis=0), 0.9, atol=0.04)


@pytest.mark.parametrize("factor", [2.0**-60, 2.0**60])
def test_the_size_of_the_target_does_not_matter(factor):
    X, y = drifting()
    served = serve(band(FTRLRegressor, [0.1, 0.9], learning_rate=1.0), X, factor * y, 100)[2000:]
    assert_allclose(shares_below(factor * y, served), [0.1, 0.9], atol=0.04)


@pytest.mark.parametrize("kind", WITH_LISTS)
@pytest.mark.parametrize("value", [0, 1e-9, 7])
def test_a_constant_target_is_not_shifted(kind, value):
    X, y = make_data(600)[0], np.full(600, value)
    assert_allclose(serve(band(kind), X, y, 100), value, atol=1e-20, rtol=1e-6)


def test_a_band_recovers_soon_after_a_shock():
    X, y = make_data(8000)
    y[3000:3300] += 30
    served = serve(band(FTRLRegressor, [0.05, 0.95], learning_rate=0.1), X, y, 100)
    widths = served[:, 1] - served[:, 0]
    assert widths[3800:4300].mean() < widths[3300:3400].mean() / 5


def test_a_band_that_narrows_by_itself_is_not_narrowed_twice():
    rng = np.random.default_rng(0)
    X, late = rng.normal(size=(12_000, 3)), np.arange(12_000) >= 6000
    y = X @ [1, 2, -1] + rng.normal(size=12_000) * np.where(late, 0.1, 3)
    low, high = shares_below(y, serve(band(NeuralFMRegressor, [0.05, 0.95]), X, y, 50)[-5500:])
    assert high - low > 0.85


def test_a_few_held_out_rows_never_narrow_a_band():
    X, y = make_data(30)
    for seed in range(10):
        model = band(FTRLRegressor, [0.05, 0.95], early_stopping=True, random_state=seed).fit(X, y)
        low, high = model._fitted.shifts
        assert low <= 0 <= high


@pytest.mark.parametrize("kind", WITH_LISTS)
def test_a_rows_own_target_never_moves_its_prediction(kind):
    X, y = drifting(1000)
    model = band(kind, shuffle=False)
    serve(model, X, y, 100)
    usual, wild = (
        pickle.loads(pickle.dumps(model)).partial_fit_predict(X[:200], y[:200] + k) for k in (0, 9)
    )
    assert_array_equal(usual[0], wild[0])
    if kind is FTRLRegressor:
        assert_allclose(usual[:1], model.predict(X[:1]))


@pytest.mark.parametrize("kind", WITH_LISTS)
def test_a_saved_model_holds_no_error_and_goes_on_the_same(kind):
    X, y = drifting(600)
    whole, saved = band(kind), band(kind)
    for rows in np.split(np.arange(600), [100, 101, 102, 200, 230, 400]):
        errors = y[rows, None] - whole.predict(X[rows]) if rows[0] else np.zeros(0)
        whole.partial_fit(X[rows], y[rows])
        content = pickle.dumps(saved.partial_fit(X[rows], y[rows]))
        assert not any(error.tobytes()[2:] in content for error in errors.ravel())
        saved = pickle.loads(content)
    assert_array_equal(saved.predict(X), whole.predict(X))


@pytest.mark.slow
@pytest.mark.parametrize("kind", WITH_LISTS)
def test_a_compact_model_an_export_and_the_contributions_have_the_shifts(kind):
    X, y = drifting(3000)
    rows = pd.DataFrame(X, columns=list("abc"))
    model = OnlinePipeline([("hash", FieldHasher(infer=True)), ("model", band(kind))])
    for start in range(0, 3000, 100):
        model.partial_fit(rows[start : start + 100], y[start : start + 100])
    assert np.abs(model[-1]._fitted.shifts).max() > 0.1
    expected, graph = model.predict(rows), export(model)
    assert_allclose(pickle.loads(pickle.dumps(model.compact())).predict(rows), expected, rtol=1e-5)
    [found] = InferenceSession(graph.SerializeToString()).run(None, inputs(model, rows))
    assert_allclose(found, expected, rtol=1e-5)
    assert {p.key: json.loads(p.value) for p in graph.metadata_props}["skftrl.quantiles"] == LEVELS
    summed = sum(model[0].contributions(model, rows).values()) + model[-1].intercept_
    assert_allclose(np.sort(summed), expected, rtol=1e-5)


@pytest.mark.parametrize("kind", WITH_LISTS)
def test_in_skl2onnx(kind):
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    X, y = make_data(500)
    model, far = band(kind, early_stopping=True).fit(X, y), (20 * X - 10).astype(np.float32)
    session = InferenceSession(skl2onnx.to_onnx(model, far[:1]).SerializeToString())
    assert_allclose(session.run(None, {"X": far})[0], model.predict(far), rtol=1e-3, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", WITH_LISTS)
def test_on_dask(kind):
    import dask.array as da

    (X, y), (X_new, y_new) = (make_data(4000, seed, n_features=300) for seed in (0, 1))
    model = band(kind, early_stopping=True, validation_fraction=0.3, max_iter=3)
    model = distributed.fit(model, da.from_array(X, chunks=(1500, -1)), y, n_rounds=2)
    found = distributed.predict(model, da.from_array(X_new, chunks=(1500, -1)))
    assert found.shape == (4000, 3)
    assert model._fitted.shifts.all()
    assert_allclose(shares_below(y_new, found.compute()), LEVELS, atol=0.04)


@pytest.mark.parametrize("quantile", [0.9, LEVELS])
def test_each_candidate_of_a_search_is_shifted_as_its_estimator_is(quantile):
    X, y = drifting(3000)
    model = band(FTRLRegressor, quantile)
    search = ProgressiveSearch(model, {"learning_rate": [30.0, 0.3, 1e-4]})
    serve(search, X, y, 100)
    alone = clone(model).set_params(**search.best_params_)
    serve(alone, X, y, 100)
    assert search.best_index_ > 0
    assert_allclose(search.predict(X), alone.predict(X), rtol=1e-6)
    search = pickle.loads(pickle.dumps(search))
    assert_allclose(*(one.partial_fit_predict(X, y) for one in (search, alone)), rtol=1e-6)


def test_the_score_of_a_list_is_the_mean_d2():
    (X, y), weights = make_data(), np.arange(2000.0)
    model = band(FTRLRegressor).fit(X, y)
    pairs = zip(model.predict(X).T, LEVELS, strict=True)
    each = [d2_pinball_score(y, p, sample_weight=weights, alpha=level) for p, level in pairs]
    assert model.score(X, y, weights) == pytest.approx(np.mean(each))
    single = band(FTRLRegressor, 0.9).fit(X, y)
    assert single.score(X, y) == r2_score(y, single.predict(X))


def test_every_form_of_a_list_and_of_y():
    X, y = make_data(300)
    expected = band(FTRLRegressor).fit(X, y).predict(X)
    for levels in (tuple(LEVELS), np.array(LEVELS), pd.Series(LEVELS, [3, 2, 1])):
        for target in (list(y), pd.Series(y), y[:, None]):
            assert_array_equal(band(FTRLRegressor, levels).fit(X, target).predict(X), expected)
    assert band(FTRLRegressor, [0.5]).fit(X, y).predict(X).shape == (300, 1)
    assert band(FTRLRegressor).partial_fit_predict(X[:0], y[:0]).shape == (0, 3)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (band(FTRLRegressor, [0.9, 0.1]), "must rise"),
        (band(FTRLRegressor, [0.5, 0.5]), "must rise"),
        (band(FTRLRegressor, [5, 95]), "above 0 and below 1: got 5"),
        (band(FTRLRegressor, [[0.1, 0.9]]), "must be a finite number"),
        (band(FTRLRegressor, []), "from 1 to 1,000 levels"),
        (band(FTRLRegressor, {0.1, 0.9}), "must be a finite number"),
        (band(FMRegressor), "FMRegressor has one output"),
        (FTRLRegressor(quantile=0.9), "would ignore it"),
        (FMRegressor("huber", quantile=0.9), "would ignore it"),
        (NeuralFMRegressor(quantile=LEVELS), 'Set loss="quantile"'),
    ],
)
def test_bad_quantiles_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*make_data(50))


@pytest.mark.parametrize("kind", WITH_LISTS)
def test_the_levels_may_change_but_not_their_number(kind):
    X, y = make_data(6000)
    model = band(kind).fit(X, y)
    before = bits(model)
    with pytest.raises(ValueError, match="needs one target, and y has 3 columns"):
        model.partial_fit(X, X)
    for other, words in ((0.5, "one number"), ([0.1, 0.9], "a list of 2")):
        with pytest.raises(ValueError, match=f"was a list of 3 .* is now {words}"):
            model.set_params(quantile=other).partial_fit(X, y)
    assert bits(model.set_params(quantile=LEVELS)) == before
    served = serve(model.set_params(quantile=[0.25, 0.5, 0.75]), *make_data(6000, seed=1), 200)
    assert_allclose(
        shares_below(make_data(6000, 1)[1], served[2000:]), [0.25, 0.5, 0.75], atol=0.05
    )


def test_a_shift_costs_a_steady_stream_little():
    X, y = make_data(10_000)
    served = serve(band(FTRLRegressor, 0.95), X, y, 100)[2000:]
    truth = (10 + 5 * X[:, 1] + (0.2 + X[:, 0]) * norm.ppf(0.95))[-len(served) :]
    found, best = (mean_pinball_loss(y[-len(served) :], p, alpha=0.95) for p in (served, truth))
    assert found < 1.03 * best


def test_rows_that_lose_their_weight_in_a_warm_start_do_not_move_the_held_out_ones():
    rng = np.random.default_rng(0)
    X = np.zeros((5000, 300))
    X[np.arange(5000)[:, None], rng.integers(300, size=(5000, 6))] = 1
    y = X @ np.sin(np.arange(300)) + rng.normal(size=5000)
    model, weights = band(NeuralFMRegressor, [0.05, 0.95], warm_start=True), np.ones(1500)
    covers = []
    for row in range(6):
        weights[row] = 0
        low, high = model.fit(X[:1500], y[:1500], sample_weight=weights).predict(X[1500:]).T
        covers.append(np.mean((low <= y[1500:]) & (y[1500:] <= high)))
    assert covers[-1] == pytest.approx(covers[0], abs=0.04)  # other rows would lose 0.2


@pytest.mark.parametrize("kind", WITH_LISTS)
@pytest.mark.parametrize("size", [1, 200])
def test_one_heavy_row_of_a_stream_does_not_become_the_quantile(kind, size):
    X, y = make_data(6000)
    weights, model = np.ones(6000), band(kind, 0.5)
    weights[4100], y[4100] = 1e4, y[4100] + 3
    for rows in [slice(0, 4000), *(slice(at, at + size) for at in range(4000, 4600, size))]:
        model.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
    assert abs(model._fitted.calibration.shifts.item()) < 1


def test_one_heavy_held_out_row_does_not_become_the_quantile():
    X, y = make_data(3000)
    rng = np.random.default_rng(0)
    for row in rng.choice(3000, 30, replace=False):  # of which some are held out
        weights = np.ones(3000)
        weights[row] = 1e4
        model = band(FTRLRegressor, [0.05, 0.95], early_stopping=True)
        calibration = model.fit(X, y, sample_weight=weights)._fitted.calibration
        assert calibration.earlier.weights[0, 0].sum() < 1.1 * 300


def test_a_panel_in_a_fixed_order_is_covered_as_a_whole():
    rng = np.random.default_rng(0)
    weights, spreads = rng.lognormal(0, 1.5, (2, 2000))
    model, covers = band(FTRLRegressor, 0.9), []
    for day in range(80):
        X = rng.uniform(size=(2000, 1))
        y = X[:, 0] + spreads * rng.normal(size=2000)
        if day >= 20:
            covers.append(np.average(y <= model.predict(X), weights=weights))
        model.partial_fit(X, y, sample_weight=weights)
    assert np.mean(covers) == pytest.approx(0.9, abs=0.012)
