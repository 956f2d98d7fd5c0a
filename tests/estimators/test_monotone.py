"""`monotonic_cst`: no margin moves the wrong way, whatever the model has been through."""

import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from scipy.optimize import nnls
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler
from support import ALL, NEURAL, bits, feed, in_order, use_storage

from skftrl import (
    FieldHasher,
    FMClassifier,
    FMRegressor,
    FTRLClassifier,
    FTRLRegressor,
    NeuralFMClassifier,
    NeuralFMRegressor,
    OnlinePipeline,
    ProgressiveSearch,
    distributed,
    fit_stream,
)
from skftrl.onnx import export, inputs

EVERY = [*ALL, *NEURAL]
SIGNS = {"up": 1, "down": -1, "count": 1}
GRID = np.r_[-1e15, -1e9, -1e4, -50, np.linspace(-4, 4, 33), 5, 7, 12, 50, 1e4, 1e9, 1e15]


def make_table(n_rows=600, seed=0):
    """Rows, and a score that goes with the constraints in places, and against them in others."""
    rng = np.random.default_rng(seed)
    up, down, free = rng.normal(size=(3, n_rows))
    count = rng.poisson(0.4, n_rows).astype(float)
    score = np.sin(2 * up) + up * free - down + down**2 + count * (2 - count) + free
    table = pd.DataFrame({"up": up, "down": down, "count": count, "free": free})
    return table, score + rng.normal(size=n_rows)


def targets_for(model, score):
    if is_classifier(model):
        return (score > 0).astype(int)
    if (loss := model.get_params().get("loss")) in ("poisson", "tweedie"):
        return np.exp(score.clip(-5, 5) / 2).round()
    return (score > 0).astype(float) if loss == "log_loss" else score


def hashing(model, **params):
    return OnlinePipeline([("hash", FieldHasher(**{"infer": True} | params)), ("model", model)])


def assert_monotone(predict, rows, signs=SIGNS, grid=GRID):
    """To the rounding of float32, which a hasher's matrix has."""
    rows = rows[:8]
    for name, sign in signs.items():
        varied = rows.loc[rows.index.repeat(len(grid))].assign(**{name: np.tile(grid, len(rows))})
        curves = np.reshape(predict(varied.reset_index(drop=True)), (len(rows), len(grid), -1))
        assert np.isfinite(curves).all()
        size = np.maximum(np.abs(curves[:, 1:]), np.abs(curves[:, :-1]))
        size = size + np.median(np.abs(curves), axis=(0, 1))
        assert (sign * np.diff(curves, axis=1) >= -1e-5 * size).all(), name


def margins(model):
    return getattr(model, "decision_function", None) or model.predict


def in_onnx(model):
    session = InferenceSession(export(model).SerializeToString())

    def predict(rows):
        found = session.run(None, inputs(model, rows))[-1]
        return found[:, 1] if is_classifier(model) else found

    return predict


def draw_model(rng):
    def pick(*options):
        return options[rng.integers(len(options))]

    kind = pick(*EVERY)
    losses = ["log_loss", "hinge", "squared_hinge"]
    if not is_classifier(kind()):
        losses = [
            "squared_error",
            "huber",
            "absolute_error",
            "quantile",
            "poisson",
            "tweedie",
            "log_loss",
        ]
    params = {
        "loss": pick(*losses),
        "learning_rate": pick("auto", "auto", 0.5),
        "half_life": pick(None, None, 40),
        "l1": pick(0, 0, 0.3),
        "init": pick("zeros", "zeros", "size"),
        "schedule": pick("constant", "inverse"),
        "standardize": pick("auto", "auto", True, False),
        "inclusion": pick(1, 1, 0.5),
        "early_stopping": pick(False, True),
        "n_factors": pick(3, 16),
        "n_hidden": 4,
        "max_iter": 3,
        "random_state": 0,
    }
    if params["loss"] == "quantile":
        params["quantile"] = 0.8 if kind is FMRegressor else pick(0.8, [0.1, 0.5, 0.9])
    return kind(monotonic_cst=SIGNS).set_params(
        **{name: value for name, value in params.items() if name in kind().get_params()}
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("has_hasher", [False, True])
@pytest.mark.parametrize("seed", range(30))
def test_no_constraint_is_ever_broken(seed, has_hasher):
    """Over estimators, losses, options, hostile labels, changes of scale, gaps and far values."""
    rng = np.random.default_rng([seed, has_hasher])
    final = draw_model(rng)
    model = hashing(final) if has_hasher else final
    for call in range(6):
        rows, score = make_table(rng.choice([1, 30, 500] if call else [1, 200]), rng.integers(999))
        trouble = rng.choice(["none", "labels", "scale", "gaps", "far"])
        if trouble == "labels":
            score = 5 * (rows["down"] - rows["up"] - rows["count"]).to_numpy()
        elif trouble == "scale":
            rows[list(SIGNS)] = rows[list(SIGNS)] * rng.choice([1e-4, 1e3]) + rng.choice([0, 1e5])
        elif trouble == "gaps":
            rows = rows.mask(rng.random(rows.shape) < 0.6, np.nan if has_hasher else 0)
        elif trouble == "far":
            rows = rows.mask(rng.random(rows.shape) < 0.02, rng.choice([-1e12, 1e12]))
        y = targets_for(final, score)
        if len(set(y)) > 1 and len(y) > 100 and rng.random() < 0.4:
            model.fit(rows, y)
        else:
            feed(model, rows, y)
        assert_monotone(margins(model), make_table(8)[0])
    for served in (model.compact(), pickle.loads(pickle.dumps(model))):
        assert_monotone(margins(served), make_table(8)[0])
    if seed % 3 == 0:
        assert_monotone(in_onnx(model), make_table(8)[0])


@pytest.mark.parametrize("kind", [FTRLClassifier, FMClassifier, NeuralFMClassifier])
def test_the_check_notices_a_free_model(kind):
    rows, score = make_table()
    model = hashing(kind(random_state=0)).fit(rows, score > 0)
    with pytest.raises(AssertionError, match="up"):
        assert_monotone(model.decision_function, rows)


# On a matrix


def test_a_step_follows_the_paper_with_the_weight_clipped():
    rng = np.random.default_rng(0)
    X, signs, alpha = rng.normal(size=(300, 5)), np.array([1, -1, 0, 1, -1]), 0.3
    y = X @ [-1, 1, 1, 0.05, -2] + rng.normal(size=300)
    z, n = np.zeros((2, 5))

    def weights():
        w = -z / ((1 + np.sqrt(n)) / alpha)
        return np.where(w * signs < 0, 0, w)

    for x, target in zip(X, y, strict=True):
        g = (x @ (w := weights()) - target) * x
        z += g - (np.sqrt(n + g**2) - np.sqrt(n)) / alpha * w
        n += g**2
    model = in_order(FTRLRegressor, fit_intercept=False, monotonic_cst=signs).fit(X, y)
    assert_allclose(model.coef_, weights(), rtol=1e-9)
    assert_array_equal(model.coef_[:2], 0)
    assert_allclose(model.predict(X), X @ weights(), atol=1e-12)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_it_finds_non_negative_least_squares(method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 6)) @ (np.eye(6) + 0.3) * [1, 100, 1e-3, 1, 1, 1] + 50
    y = (X - 50) @ [2, -0.01, 1000, -1, 0.5, 0] + rng.normal(size=len(X))
    model = getattr(FTRLRegressor(monotonic_cst=[1] * 6, random_state=0), method)(X, y)
    best = nnls(X - X.mean(axis=0), y - y.mean())[0]
    assert_allclose(model.coef_ * X.std(axis=0), best * X.std(axis=0), atol=0.15)
    assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kind", EVERY)
def test_constraints_that_are_all_0_change_nothing(kind):
    rows, score = make_table()
    free = kind(random_state=0).fit(rows, y := targets_for(kind(), score))
    for given in ([0] * 4, {"up": 0}, {}):
        model = kind(random_state=0, monotonic_cst=given).fit(rows, y)
        assert_array_equal(margins(model)(rows), margins(free)(rows))


@pytest.mark.slow
@pytest.mark.parametrize("storage", ["dense", "array", "sparse"])
@pytest.mark.parametrize("kind", [FTRLRegressor, FMRegressor, NeuralFMRegressor])
def test_every_form_of_the_same_constraints_gives_the_same_model(kind, storage, monkeypatch):
    rows, y = make_table()
    expected = kind(random_state=0, monotonic_cst=SIGNS).fit(rows, y).predict(rows)
    use_storage(monkeypatch, storage)
    for given, X in [
        ([1, -1, 1, 0], rows.to_numpy()),
        (np.array([1.0, -1, 1, 0]), rows),
        (pd.Series({"count": 1, "free": 0, "down": -1, "up": 1}), rows),
        (pd.Series({2: 1, 1: -1, 0: 1}), rows.set_axis(range(4), axis=1)),
        ({0: 1, 1: -1, 2: 1}, rows.set_axis(range(4), axis=1)),
    ]:
        assert_allclose(kind(random_state=0, monotonic_cst=given).fit(X, y).predict(X), expected)


def test_a_constrained_column_has_no_factors():
    rows, y = make_table()
    model = FMRegressor(monotonic_cst={"up": 1, "count": 1}).fit(rows, y)
    assert model.factors_.any(axis=1).tolist() == [False, True, False, True]


def test_millions_of_signs_cost_a_compact_model_nothing_beyond_the_parameter():
    X = sp.random(500, 2**21, density=1e-5, format="csr", random_state=np.random.default_rng(0))
    signs = np.ones(X.shape[1], np.int8)
    model = FTRLClassifier(monotonic_cst=signs).fit(X, np.arange(500) % 2).sparsify()
    assert model.coef_.min() == 0 < model.coef_.max()
    assert len(pickle.dumps(model.compact())) < signs.nbytes + 200_000


@pytest.mark.parametrize("kind", [FTRLClassifier, NeuralFMClassifier, FTRLRegressor])
def test_it_holds_for_every_label_and_output(kind):
    rows, score = make_table()
    y = np.c_[score > 0, rows["up"] < 0, rows["down"] > 0].astype(int)
    assert_monotone(margins(kind(monotonic_cst=SIGNS).fit(rows, y)), rows)


def test_initial_weights_are_clipped():
    rows, y = make_table()
    rows += 100
    model = FTRLRegressor(monotonic_cst=SIGNS, learning_rate=1e-12)
    model.fit(rows, y, coef_init=[-3, -2, 1, 4], intercept_init=5)
    assert_allclose([*model.coef_, *model.intercept_], [0, -2, 1, 4, 5], atol=1e-6)


@pytest.mark.slow
def test_two_threads_learn_the_same():
    X = sp.random(30_000, 5000, density=0.004, format="csr", random_state=np.random.default_rng(0))
    y, signs = X @ np.random.default_rng(0).normal(size=5000), np.arange(5000) % 3 - 1
    one, two = (
        FMRegressor(monotonic_cst=signs, random_state=0, n_jobs=n).fit(X, y) for n in (1, 2)
    )
    assert_array_equal(one.coef_, two.coef_)
    assert (one.coef_ * signs >= 0).all()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([1, 0], "has 2 entries, and X has 4 columns"),
        ([1, 0, 2, 0], "must hold 1, -1 or 0"),
        ([True, False, True, False], "must hold 1, -1 or 0"),
        ([[1, 0, 0, 0]], "must hold 1, -1 or 0"),
        ([1, [0], 0, 0], "must hold 1, -1 or 0"),
        ("up", "must hold 1, -1 or 0"),
        (1, "must hold 1, -1 or 0"),
        ({"up": "rising"}, "must give 'up' 1, -1 or 0"),
        ({"up": 0.5}, "must give 'up' 1, -1 or 0"),
        ({"Up": 1}, r"names \['Up'\], which are not among the columns"),
        ({"upp": 0}, "not among the columns"),
        ({("up", "down"): 1}, "must be text or an integer"),
    ],
)
def test_bad_constraints_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        FTRLRegressor(monotonic_cst=given).fit(*make_table())


@pytest.mark.parametrize("kind", [FTRLClassifier, NeuralFMClassifier])
def test_more_than_two_classes_are_refused(kind):
    rows, model = make_table()[0], kind(monotonic_cst=SIGNS)
    with pytest.raises(ValueError, match="needs two classes, and y has 3"):
        model.fit(rows, np.arange(600) % 3)
    with pytest.raises(ValueError, match="needs two classes, and y has 3"):
        model.partial_fit(rows, np.arange(600) % 2, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="new_classes='add'"):
        model.set_params(new_classes="add").partial_fit(rows, np.arange(600) % 2)


@pytest.mark.parametrize("kind", [FTRLRegressor, FMRegressor, NeuralFMRegressor])
@pytest.mark.parametrize(("old", "new"), [(None, SIGNS), (SIGNS, None), (SIGNS, {"up": -1})])
def test_a_fitted_model_keeps_its_constraints(kind, old, new):
    rows, y = make_table()
    model = kind(monotonic_cst=old, warm_start=True).fit(rows, y)
    before = bits(model)
    for method in ("partial_fit", "fit"):
        with pytest.raises(ValueError, match="`monotonic_cst` was"):
            getattr(model.set_params(monotonic_cst=new), method)(rows, y)
    assert bits(model.set_params(monotonic_cst=old)) == before


def test_a_new_fit_heeds_a_dict_that_was_changed_in_place():
    rows, y = make_table()
    model = FTRLRegressor(monotonic_cst={"up": 1}).fit(rows, y)
    model.monotonic_cst["down"] = 1
    assert model.fit(rows, y).coef_[1] == 0


# After a hasher


def test_ramps_learn_any_monotone_shape_and_a_gap_keeps_its_weight():
    x = np.random.default_rng(0).lognormal(size=20_000)
    y = np.log(x).clip(-1, 1) + 2 * (x > 3)
    x[::10], y[::10] = np.nan, 5
    model = hashing(FTRLRegressor(monotonic_cst={"x": 1})).fit(pd.DataFrame({"x": x}), y)
    found = model.predict([{"x": value} for value in (0.1, 1, 2, 10, 1e6, None)])
    assert_allclose(found, [-1, 0, np.log(2), 3, 3, 5], atol=0.25)


@pytest.mark.slow
@pytest.mark.parametrize("hasher", [{}, {"smooth": ["x"]}, {"binned": ["x"]}, {"numeric": ["x"]}])
@pytest.mark.parametrize("batch_size", [1, 500])
def test_every_kind_of_number_field(hasher, batch_size):
    table, y = make_table(500)
    rows = table[["up", "free"]].rename(columns={"up": "x"}).round({"x": 1, "free": 0})
    params = hasher | ({"infer": False, "fields": ["x", "free"]} if hasher else {})
    model = hashing(FMRegressor(monotonic_cst={"x": 1}), **params, interactions="pairs")
    for start in range(0, 500, batch_size):
        model.partial_fit(rows[start : start + batch_size], y[start : start + batch_size])
    assert_monotone(model.predict, rows, {"x": 1})
    assert np.ptp(model.predict([{"x": -1, "free": 0}, {"x": 1, "free": 0}])) > 0.1


@pytest.mark.parametrize(
    ("spell", "dtype"),
    [(bool, None), (int, None), (int, "category"), ("{:03}".format, None), ("${}".format, None)],
)
def test_flags_and_ids_count_as_numbers(spell, dtype):
    values = np.arange(400) % (2 if spell is bool else 20)
    rows = pd.DataFrame({"user_id": pd.Series(list(map(spell, values.tolist())), dtype=dtype)})
    model = hashing(FTRLRegressor(monotonic_cst={"user_id": 1})).fit(rows, values + values % 3)
    assert model[0].kinds_ == {"user_id": "smooth"}
    found = model.predict(rows[: values.max() + 1])
    assert (np.diff(found) >= 0).all()
    assert found[-1] > found[0] + 1


def test_numbers_too_large_for_a_free_field_keep_their_order():
    rows, y = make_table()
    model = hashing(FMRegressor(monotonic_cst=SIGNS)).fit(rows, y + 3 * rows["up"])
    grid = np.array([-np.inf, -1e300, -1e19, 0, 1e19, 1e300, np.inf])
    for predict in (model.predict, in_onnx(model)):
        assert_monotone(predict, rows, grid=grid)


@pytest.mark.parametrize("first", [None, "2026-01-01 00:00"])
def test_a_time_loses_its_calendar(first):
    times = pd.date_range("2026-01-01", periods=2000, freq="h")
    rows = pd.DataFrame({"at": times.strftime("%Y-%m-%d %H:%M"), "shop": "a"})
    y = np.arange(2000) / 500 + np.sin(times.hour)
    model = hashing(NeuralFMRegressor(monotonic_cst={"at": 1}))
    model.partial_fit([{"at": first, "shop": "a"}], [0]).partial_fit(rows, y)
    assert model[0].kinds_["at"] == "time"
    found = model.predict(rows)
    assert np.diff(found).min() > -1e-5
    assert found[-1] > found[0] + 3
    assert_allclose(in_onnx(model)(rows), found, atol=1e-4)


def test_a_leaf_of_a_record():
    table, y = make_table()
    rows = [{"user": {"age": age, "city": "a"}} for age in table["up"]]
    model = hashing(FTRLRegressor(monotonic_cst={"user.age": 1})).partial_fit(rows[:1], y[:1])
    found = model.partial_fit(rows, y).predict([{"user": {"age": age}} for age in GRID])
    assert np.diff(found).min() > -1e-6


@pytest.mark.parametrize("later", [lambda x: 1e6 * x + 1e9, "{:.2f} kg".format, "w{:.0f}".format])
def test_a_field_that_is_inferred_anew_stays_in_its_columns(later):
    model, rng = (
        hashing(FMRegressor(monotonic_cst={"x": 1}, half_life=2000)),
        np.random.RandomState(0),
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for batch in range(40):
            x = rng.uniform(10, 20, 500)
            spell = later if batch > 5 else "{:.2f} lb".format if "kg" in str(later(1)) else float
            model.partial_fit([{"x": spell(value)} for value in x], x + np.sin(3 * x))
    is_lost = "w" in str(later(1))
    assert any("inferred anew" in str(warning.message) for warning in caught) != is_lost
    assert model[0].kinds_ == {"x": "smooth"}
    found = model.predict([{"x": (float if is_lost else later)(x)} for x in np.linspace(9, 21, 99)])
    assert np.diff(found).min() > -1e-4
    assert is_lost or found[-1] > found[0] + 7


def test_a_listed_cross_is_left_out():
    rows, y = make_table()
    crosses = [("up", "free"), ("free", "down")]
    model = hashing(FTRLRegressor(monotonic_cst={"up": 1}), interactions=crosses)
    with pytest.warns(UserWarning, match=r"crosses \[\('up', 'free'\)\] are left out"):
        model.fit(rows, y)
    assert_monotone(model.predict, rows, {"up": 1})
    assert set(model[0].contributions(model, rows)) == {*rows, "down & free"}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [FTRLRegressor, FMRegressor, NeuralFMRegressor])
def test_explanations_and_the_export_agree_with_the_model(kind):
    rows, y = make_table()
    rows.loc[::7, "up"] = np.nan
    model = hashing(kind(monotonic_cst=SIGNS)).fit(rows, y).partial_fit(rows, -y)
    parts, expected = model[0].contributions(model, rows), model.predict(rows)
    assert_allclose(sum(parts.values()) + model[-1].intercept_, expected, atol=1e-4)
    assert_allclose(in_onnx(model)(rows), expected, atol=1e-4)
    assert ["ramps" in note for note in model[0].describe()["note"]] == [True, True, False, True]
    if kind is FTRLRegressor:
        table = pd.DataFrame(model[0].explain(model, rows[:50])).query("field == 'count'")
        assert (np.diff(table["weight"]) >= 0).all()


def test_the_callers_own_steps_are_fitted_and_a_refit_follows_the_parameter():
    (rows, y), hasher, final = make_table(), FieldHasher(infer=True), FTRLRegressor(random_state=0)
    model = OnlinePipeline([("hash", hasher), ("skip", "passthrough"), ("model", final)])
    free = model.fit(rows, y).predict(rows)
    model.set_params(model__monotonic_cst=SIGNS).fit(rows, y, sample_weight=np.ones(600))
    assert_monotone(lambda X: final.predict(hasher.transform(X)), rows)
    assert_array_equal(model.set_params(model__monotonic_cst=None).fit(rows, y).predict(rows), free)


def test_a_cache_routing_and_an_earlier_step(tmp_path):
    rows, y = make_table()
    steps = [
        ("rename", FunctionTransformer(pd.DataFrame.add_prefix, kw_args={"prefix": "x_"})),
        *hashing(FTRLRegressor(random_state=0)).steps,
    ]
    model = OnlinePipeline(steps, memory=str(tmp_path))
    free, signs = clone(model).fit(rows, y).predict(rows), {"x_up": 1}
    for _ in range(2):
        constrained = clone(model).set_params(model__monotonic_cst=signs).fit(rows, y)
        assert type(constrained["hash"]) is FieldHasher
        assert_monotone(constrained.partial_fit(rows, y).predict, rows, {"up": 1})
    assert_array_equal(clone(model).fit(rows, y).predict(rows), free)
    with config_context(enable_metadata_routing=True):
        final = FTRLRegressor(monotonic_cst=SIGNS).set_fit_request(sample_weight=True)
        assert_monotone(hashing(final).fit(rows, y, sample_weight=y**2).predict, rows)


def test_a_hasher_that_was_frozen_with_its_ramps_serves():
    rows, y = make_table()
    hasher = hashing(FTRLRegressor(monotonic_cst=SIGNS)).fit(rows, y)[0]
    model = OnlinePipeline([("hash", FrozenEstimator(hasher)), ("model", FMRegressor())])
    model.set_params(model__monotonic_cst={"up": -1}).fit(rows, y).partial_fit(rows, y)
    assert_monotone(model.predict, rows, {"up": -1})


def test_names_that_cannot_be_resolved_are_refused():
    rows, y = make_table()
    rows["shop"], final = "a", FTRLRegressor(monotonic_cst={"up": 1})
    fitted = FieldHasher(infer=True).fit(rows)
    scaled = OnlinePipeline([*hashing(MaxAbsScaler()).steps, ("last", final)])
    for model, message in [
        (OnlinePipeline([("hash", FrozenEstimator(fitted)), ("model", final)]), "fitted without"),
        (scaled, "directly after it"),
        (hashing(final, infer=False), "does not read as a number"),
        (hashing(final, categorical=["up"]), "does not read as a number"),
        (hashing(final, fields=["free"]), r"names \['up'\], but the fields are \['free'\]"),
        (hashing(FTRLRegressor(monotonic_cst={"upp": 1})), r"names \['upp'\], but the fields"),
        (hashing(FTRLRegressor(monotonic_cst={"upp": 0})), r"names \['upp'\], but the fields"),
        (hashing(FTRLRegressor(monotonic_cst={"shop": 1})), "'shop'.*needs numbers or times"),
        (hashing(FTRLRegressor(monotonic_cst=[1, 0, 0, 0, 0])), "give a dict"),
    ]:
        for method in (model.fit, model.partial_fit):
            with pytest.raises(ValueError, match=message):
                method(rows, y)
            assert not model.__sklearn_is_fitted__()
    with pytest.raises(ValueError, match="not in a plain Pipeline"):
        make_pipeline(FieldHasher(infer=True), final).fit(rows, y)
    with pytest.raises(ValueError, match="fitted without"):
        OnlinePipeline([("hash", fitted), ("model", final)]).partial_fit(rows, y)


def test_a_warm_start_refuses_ramps_that_have_moved():
    rows, y = make_table()
    model = hashing(FTRLRegressor(monotonic_cst={"up": 1}, warm_start=True)).fit(rows, y)
    assert_monotone(model.fit(rows, -y).predict, rows, {"up": 1})
    with pytest.raises(ValueError, match="have other columns"):
        model.fit(rows.rename(columns={"down": "zone"}), y)


def test_a_stream_refuses_ramps_that_a_new_parameter_has_moved():
    rows, y = make_table()
    model = hashing(FTRLRegressor(monotonic_cst={"count": 1})).fit(rows, y)
    expected = model.predict(rows)
    with pytest.raises(ValueError, match="have other columns"):
        model.set_params(hash__smooth=["up"]).partial_fit(rows, y)
    assert_array_equal(model.set_params(hash__smooth=()).predict(rows), expected)


def test_a_list_is_refused_after_a_hasher_that_sorts_the_columns():
    rows, y = make_table()
    model = hashing(FTRLRegressor(monotonic_cst=[1, 0, 0, 0]), infer=False, numeric=list(rows))
    with pytest.raises(ValueError, match="must name the fields"):
        model.fit(rows, y)


@pytest.mark.parametrize("in_grid", [False, True])
def test_in_a_progressive_search(in_grid):
    rows, score = make_table()
    grid = {"l1": [0, 1], "learning_rate": [0.1, 1]}
    grid |= {"monotonic_cst": [SIGNS]} if in_grid else {}
    search = ProgressiveSearch(FTRLClassifier(monotonic_cst=None if in_grid else SIGNS), grid)
    model = hashing(search).fit(rows, score > 0).partial_fit(rows, score < 0)
    assert_monotone(model.decision_function, rows)
    assert search.results_["n_nonzero"][search.best_index_] == np.count_nonzero(
        search.best_estimator_.coef_
    )
    best = OnlinePipeline([model.steps[0], ("model", search.best_estimator_)])
    assert_monotone(best.partial_fit(rows, score > 0).decision_function, rows)


def test_only_a_grid_search_can_vary_it():
    rows, y = make_table()
    grid = {"monotonic_cst": [np.array([1, 0, 0, 0]), np.array([-1, 0, 0, 0])]}
    with pytest.raises(ValueError, match="`monotonic_cst` cannot vary"):
        ProgressiveSearch(FTRLRegressor(), grid).fit(rows, y)
    grid = {"model__monotonic_cst": [{"down": 1}, {"down": -1}]}
    search = GridSearchCV(hashing(FTRLRegressor()), grid, cv=2).fit(rows, y)
    assert search.best_params_ == {"model__monotonic_cst": {"down": -1}}


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_in_fit_stream_with_a_monitor_and_a_checkpoint(n_jobs, tmp_path):
    rows, y = make_table()
    batches, served = [(rows[i : i + 100], y[i : i + 100]) for i in range(0, 600, 100)], []
    model = hashing(FTRLRegressor(monotonic_cst=SIGNS, n_jobs=n_jobs, random_state=0))
    by_hand = clone(model)
    fit_stream(model, batches, monitor=lambda y, p: served.append(p), checkpoint=tmp_path / "c")
    for batch in batches:
        by_hand.partial_fit(*batch)
    assert_array_equal(model.predict(rows), by_hand.predict(rows))
    assert len(served) == 6


@pytest.mark.slow
@pytest.mark.parametrize("has_hasher", [False, True])
@pytest.mark.parametrize("kind", [FTRLRegressor, FMRegressor, NeuralFMRegressor])
def test_on_dask(kind, has_hasher):
    import dask.dataframe as dd

    rows, y = make_table(4000)
    model = kind(monotonic_cst=SIGNS, max_iter=2, random_state=0)
    model = hashing(model) if has_hasher else model
    X, target = (dd.from_pandas(data, npartitions=3) for data in (rows, pd.Series(y)))
    merged = distributed.fit(model, X, target, n_rounds=3)
    assert_monotone(merged.predict, rows)
    assert merged.score(rows, y) > model.fit(rows, y).score(rows, y) - 0.05
    assert_monotone(merged.partial_fit(rows, -y).predict, rows)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [FTRLClassifier, FMClassifier, NeuralFMClassifier])
def test_a_saved_model_goes_on_as_it_would_have(kind):
    rows, score = make_table()
    rows, y = rows.set_axis([1, "down", "count", "free"], axis=1).to_dict("records"), score > 0
    model = hashing(kind(monotonic_cst={1: 1, "down": -1})).partial_fit(rows[:50], y[:50])
    content = skops.io.dumps(model)
    loaded = skops.io.loads(content, trusted=skops.io.get_untrusted_types(data=content))
    copies = [loaded, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    expected = model.partial_fit(rows, y).predict_proba(rows)
    for one in copies:
        assert_array_equal(one.partial_fit(rows, y).predict_proba(rows), expected)


def constrained_on_x():
    model = FTRLRegressor(monotonic_cst={"x": 1}, random_state=0)
    return OnlinePipeline([("hash", FieldHasher(infer=True)), ("model", model)])


@pytest.mark.slow
@pytest.mark.parametrize("first_high", [10, 30])
def test_a_stream_that_starts_narrow_learns_the_curve_beyond_its_start(first_high):
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, first_high, 2000), rng.uniform(0, 100, 30_000)]
    table, truth = pd.DataFrame({"x": x}), 10 / (1 + np.exp((70 - x) / 5))
    y, model = truth + rng.normal(0, 0.5, len(x)), constrained_on_x()
    for start in range(0, len(x), 200):
        model.partial_fit(table[start : start + 200], y[start : start + 200])
    assert np.std(model.predict(table) - truth) < 0.25


@pytest.mark.parametrize("threshold", [25, 50, 65, 85])
def test_a_step_is_spread_over_few_rows(threshold):
    x = np.random.default_rng(0).uniform(18, 90, 10_000)
    table, y = pd.DataFrame({"x": x}), 1.0 * (x >= threshold)
    errors = constrained_on_x().fit(table, y).predict(table) - y
    assert np.mean(np.abs(errors) > 0.2) < 0.05
