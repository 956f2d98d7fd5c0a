"""What `skftrl.distributed` computes and refuses, on Dask's local scheduler."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from cluster_support import (
    TARGETS,
    TEST_TARGETS,
    X_TEST,
    X,
    Y,
    assert_same,
    classifier,
    cut,
    error,
    joined,
    regressor,
    split,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import Normalizer, StandardScaler

from skftrl import (
    FieldHasher,
    FMClassifier,
    FMRegressor,
    OnlinePipeline,
    ProgressiveSearch,
    distributed,
)
from skftrl.schedules import PiecewiseSchedule, StepSchedule

pytestmark = pytest.mark.usefixtures("one_thread")

SETTINGS = [
    (classifier(), "binary"),
    (classifier(max_iter=3), "binary"),
    (classifier(l1=1, l2=1, l2_shrinkage=0.001), "binary"),
    (classifier(loss="hinge"), "binary"),
    (classifier(loss="squared_hinge"), "text"),
    (classifier(class_weight="balanced"), "text"),
    (classifier(class_weight={0: 3}), "binary"),
    (classifier(fit_intercept=False), "multilabel"),
    (classifier(init=norm(0, 0.3)), "text"),
    (classifier(beta=0), "binary"),
    (classifier(learning_rate_power=0), "binary"),
    (classifier(schedule="cosine", max_iter=2), "binary"),
    (classifier(schedule=StepSchedule(0.5, 1, unit="epoch"), max_iter=2), "binary"),
    (regressor(), "number"),
    (regressor(), "numbers"),
    (regressor(loss="huber"), "number"),
    (regressor(loss="absolute_error"), "number"),
    (regressor(loss="quantile", quantile=0.6), "number"),
    (regressor(loss="poisson"), "count"),
    (regressor(loss="log_loss"), "rate"),
    (regressor(loss="tweedie"), "amount"),
    (classifier(inclusion=0.5), "binary"),
    (classifier(standardize=True), "binary"),
    (FMClassifier(max_iter=2, n_factors=3, random_state=0), "binary"),
    (FMRegressor(max_iter=1, n_factors=3, random_state=0), "number"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("estimator", "target"), SETTINGS)
def test_blocks_come_close_to_sequential_training(estimator, target):
    model = distributed.fit(estimator, split(X), TARGETS[target])
    sequential = clone(estimator).fit(X, TARGETS[target])
    assert error(model, target) < 1.05 * error(sequential, target)
    assert (model.t_, model.n_iter_) == (sequential.t_, sequential.n_iter_)
    assert model.progressive_loss_ == pytest.approx(sequential.progressive_loss_, rel=0.15)


@pytest.mark.parametrize(("estimator", "target"), SETTINGS)
def test_one_block_is_sequential_training(estimator, target):
    estimator = clone(estimator).set_params(shuffle=False, learning_rate=0.1)
    if hasattr(estimator, "n_factors"):
        estimator.set_params(factor_learning_rate=0.1)  # or each round would add to an average
    if estimator.loss in ("huber", "absolute_error", "quantile"):
        estimator.set_params(normalize_y=False)  # the search for a median follows the rows' order
    rng, y = np.random.default_rng(0), TARGETS[target][:600]
    given = {"sample_weight": rng.integers(3, size=600)}
    if target != "text":
        given["offset"] = rng.normal(0, 0.1, 600)
    model = distributed.fit(estimator, split(X[:600], [600]), y, n_rounds=3, **given)
    sequential = clone(estimator).fit(X[:600], y, **given)
    assert_allclose(model.coef_, sequential.coef_, atol=1e-9)
    assert_allclose(model.intercept_, sequential.intercept_, atol=1e-9)
    assert model.progressive_loss_ == pytest.approx(sequential.progressive_loss_)


def test_l1_leaves_about_as_many_weights():
    estimator = classifier(l1=8)
    found = np.count_nonzero(distributed.fit(estimator, split(X), Y).coef_)
    assert found == pytest.approx(np.count_nonzero(estimator.fit(X, Y).coef_), rel=0.15)
    assert found < 150


def test_small_errors_do_not_make_the_merge_overshoot():
    model = distributed.fit(regressor(max_iter=4), split(X, (1000,) * 8), TARGETS["exact"])
    assert error(model, "exact") < 1e-5


@pytest.mark.parametrize("weight", [1e-4, 1e4])
def test_the_unit_of_the_weights_hardly_matters(weight):
    model = distributed.fit(classifier(), split(X), Y, sample_weight=weight)
    sequential = classifier().fit(X, Y, sample_weight=weight)
    assert error(model, "binary") < 1.02 * error(sequential, "binary")


def test_a_schedule_counts_the_rows_of_all_blocks():
    # Each row has a column of its own, whose weight shows whether its step was 0.
    estimator = classifier(schedule=PiecewiseSchedule({0: 1, 500: 0}), fit_intercept=False)
    rows = split(sp.identity(1000, format="csr"), [100, 300, 600])
    model = distributed.fit(estimator, rows, np.arange(1000) % 2, n_rounds=2)
    shares = [np.mean(part != 0) for part in cut(model.coef_[0], [100, 300, 600])]
    assert_allclose(shares, 0.5, atol=0.01)


def test_the_model_is_an_ordinary_one():
    estimator = classifier(max_iter=2)
    model = distributed.fit(estimator, split(X), split(Y))
    assert not hasattr(estimator, "coef_")
    assert model.get_params() == estimator.get_params()
    assert (model.n_features_in_, model.classes_.tolist()) == (200, [0, 1])
    history = model.history_
    assert history["t"][-1] == 16000 and 50 <= len(history["t"]) <= 101
    assert history["loss"][-10:].mean() < history["loss"][:10].mean()
    loaded = pickle.loads(pickle.dumps(model))
    before = error(model, "binary")
    for one in (model, loaded):
        one.partial_fit(X_TEST, TEST_TARGETS["binary"])
    assert_same(model, loaded)
    assert model.t_ == 24000 and error(model, "binary") < before


def test_the_seed_decides_the_result_and_threads_do_not():
    model = distributed.fit(classifier(), split(X), Y)
    with dask.config.set(scheduler="threads"):
        assert_same(distributed.fit(classifier(), split(X), Y), model)
    assert (distributed.fit(classifier(random_state=1), split(X), Y).coef_ != model.coef_).any()


def test_the_format_of_the_blocks_does_not_matter():
    model = distributed.fit(classifier(), split(X), Y, n_rounds=2)
    for rows in (
        da.from_array(X.toarray().astype(np.int8), chunks=(2000, 70)),
        joined([block.tocsc() for block in cut(X)]),
    ):
        other = distributed.fit(classifier(), rows, da.from_array(Y, chunks=777), n_rounds=2)
        assert_allclose(other.coef_, model.coef_, atol=1e-9)


def test_the_state_is_float32_if_every_block_is():
    blocks = cut(X.astype(np.float32))
    for last, dtype in [(blocks[3], np.float32), (blocks[3].astype(float), np.float64)]:
        model = distributed.fit(classifier(), joined([*blocks[:3], last]), Y, n_rounds=2)
        assert model.coef_.dtype == dtype


def test_empty_and_unequal_blocks():
    sizes = [0, 5000, 1, 0, 2900, 99, 0]
    model = distributed.fit(classifier(), split(X, sizes), Y)
    assert model.t_ == 8000
    assert error(model, "binary") < 1.02 * error(classifier().fit(X, Y), "binary")


def test_blocks_sorted_by_class():
    order = Y.argsort()
    model = distributed.fit(classifier(), split(X[order]), Y[order], n_rounds=32)
    assert error(model, "binary") < 1.1 * error(classifier().fit(X, Y), "binary")


def test_scale_and_balance_come_from_all_blocks():
    y = np.repeat([0, 1], [6000, 2000])
    nothing = split(sp.csr_matrix((8000, 1)))
    still = distributed.fit(regressor(learning_rate=1e-6), nothing, 1e3 * y)
    assert still.intercept_ == pytest.approx(250, abs=1)
    balanced = distributed.fit(classifier(class_weight="balanced"), split(X), y)
    spelled_out = distributed.fit(classifier(class_weight={0: 2 / 3, 1: 2}), split(X), y)
    assert_allclose(balanced.coef_, spelled_out.coef_, atol=1e-9)


def test_rows_of_weight_zero_are_absent():
    y, weights = Y.copy(), np.ones(8000)
    y[1990:4000], weights[1990:4000] = 7, 0
    model = distributed.fit(classifier(), split(X), y, sample_weight=split(weights))
    assert (model.t_, model.classes_.tolist()) == (5990, [0, 1])
    y[1990:2000] = 0
    model = distributed.fit(classifier(class_weight={7: 0}), split(X), y)
    assert (model.t_, model.classes_.tolist()) == (6000, [0, 1, 7])


@pytest.mark.parametrize("sizes", [(1, 1), (2, 1, 1)])
def test_a_tiny_data_set_loses_no_row(sizes):
    rows, y = np.eye(sum(sizes)), np.arange(sum(sizes)) % 2
    model = distributed.fit(classifier(max_iter=3, fit_intercept=False), split(rows, sizes), y)
    assert model.t_ == 3 * len(y)
    assert_array_equal(np.sign(model.coef_[0]), 2 * y - 1)


def test_classes_may_name_more_than_occur():
    estimator = classifier(class_weight="balanced")
    model = distributed.fit(estimator, split(X), Y, classes=[2, 1, 0], n_rounds=2)
    assert model.classes_.tolist() == [0, 1, 2]
    assert 2 not in model.predict(X_TEST)


def test_early_stopping_keeps_the_best_pass():
    rows = split(X[:600], (200,) * 3)
    estimator = classifier(learning_rate=1, early_stopping=True, n_iter_no_change=2, max_iter=30)
    model = distributed.fit(estimator, rows, Y[:600], n_rounds=2)
    best = int(model.validation_losses_.argmin()) + 1
    assert len(model.validation_losses_) == model.n_iter_ == best + 2
    assert model.t_ == 540 * model.n_iter_
    shorter = distributed.fit(estimator.set_params(max_iter=best), rows, Y[:600], n_rounds=2)
    assert_same(model, shorter)


def test_verbose_shows_the_rows_and_the_loss(capsys):
    distributed.fit(classifier(verbose=1), split(X), Y, n_rounds=2)
    shown = capsys.readouterr().err
    assert "8.00k/8.00k" in shown and "loss=0." in shown


def test_each_block_is_computed_once():
    calls = []

    def load(block):
        calls.append(block.shape)
        return block

    table = split(np.c_[X.toarray(), Y]).map_blocks(load, meta=np.empty((0, 0)))
    distributed.fit(classifier(max_iter=2), table[:, :-1], table[:, -1], n_rounds=2)
    assert len(calls) == 4


# Tables


def frame():
    columns = X.indices.reshape(-1, 5)
    return pd.DataFrame(columns, columns=list("abcde")).astype(str).assign(y=TARGETS["text"])


def test_a_pipeline_hashes_parquet_files(tmp_path):
    table = frame()
    for number, part in enumerate(cut(table, [3000, 0, 2500, 2500])):
        part.to_parquet(tmp_path / f"{number}.parquet")
    lazy = dd.read_parquet(tmp_path)
    steps = [("hash", FieldHasher(2**12)), ("skip", "passthrough"), ("norm", Normalizer())]
    pipeline = OnlinePipeline([*steps, ("ftrl", classifier())])
    model = distributed.fit(pipeline, lazy.drop(columns="y"), lazy["y"], n_rounds=2)
    assert not hasattr(pipeline["hash"], "feature_names_in_")
    assert model["hash"].feature_names_in_.tolist() == list("abcde")
    hashed = split(model[:-1].transform(table), [3000, 0, 2500, 2500])
    assert_same(model[-1], distributed.fit(classifier(), hashed, TARGETS["text"], n_rounds=2))
    assert_array_equal(distributed.predict(model, lazy).compute(), model.predict(table))
    assert_array_equal(distributed.predict_proba(model, lazy).compute(), model.predict_proba(table))
    assert model.partial_fit(table, table["y"])[-1].t_ == 16000


def test_a_table_of_numbers_keeps_its_names_and_a_frozen_step_its_state():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 2)), columns=["u", "v"])
    lazy = dd.from_pandas(table, npartitions=2)
    model = distributed.fit(regressor(), lazy, 3 * lazy["u"])
    assert model.feature_names_in_.tolist() == ["u", "v"]
    assert_allclose(model.coef_, [3, 0], atol=0.01)
    scaler = FrozenEstimator(StandardScaler().fit(2 * table))
    pipeline = OnlinePipeline([("scale", scaler), ("ftrl", regressor())])
    assert_allclose(distributed.fit(pipeline, lazy, 3 * lazy["u"])[-1].coef_, [6, 0], atol=0.3)


# Prediction


@pytest.mark.parametrize(
    ("estimator", "target", "method"),
    [
        (classifier(), "text", "predict"),
        (classifier(), "multilabel", "predict"),
        (regressor(), "number", "predict"),
        (regressor(), "numbers", "predict"),
        (classifier(), "binary", "predict_proba"),
        (classifier(), "text", "predict_proba"),
        (classifier(), "multilabel", "predict_proba"),
        (FMClassifier(max_iter=1), "binary", "predict_proba"),
    ],
)
def test_predictions_are_the_models_own(estimator, target, method):
    model = clone(estimator).fit(X, TARGETS[target])
    lazy = getattr(distributed, method)(model, split(X, [3000, 0, 5000]))
    expected = getattr(model, method)(X)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    model.partial_fit(X, TARGETS[target])  # too late to matter
    assert_array_equal(lazy.compute(), expected)


def test_predictions_take_an_offset():
    model, offset = regressor().fit(X, TARGETS["number"]), np.arange(8000.0)
    lazy = distributed.predict(model, split(X), offset=offset)
    assert_array_equal(lazy.compute(), model.predict(X, offset=offset))


def test_prediction_refuses():
    with pytest.raises(NotFittedError):
        distributed.predict(classifier(), split(X))
    for estimator in (classifier(loss="hinge"), regressor()):
        with pytest.raises(TypeError, match="gives no probabilities"):
            distributed.predict_proba(estimator.fit(X, Y), split(X))
    lazy = distributed.predict(regressor().fit(X, Y), split(spoiled(X.toarray(), np.nan)))
    with pytest.raises(ValueError, match="In block 2: X contains NaN in row 7"):
        lazy.compute()


# Refusals


def spoiled(array, value):
    array = np.array(array, float)
    array[4007] = value
    return array


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": spoiled(X.toarray(), np.inf)}, "X contains infinity in row 7"),
        ({"y": spoiled(Y, np.nan)}, "y contains NaN in row 7"),
        ({"y": spoiled(Y, 5), "classes": [0, 1]}, "y has an unknown label in row 7"),
        ({"y": spoiled(Y, -1), "estimator": regressor(loss="poisson")}, "loss='poisson'.* row 7"),
        ({"sample_weight": spoiled(Y + 1, -1)}, "sample_weight is negative in row 7"),
        ({"offset": spoiled(Y, np.nan)}, "offset contains NaN in row 7"),
    ],
)
def test_a_bad_value_is_reported_with_its_block(changes, message):
    given = {"estimator": classifier(), "X": X, "y": Y, **changes}
    with pytest.raises(ValueError, match=f"In block 2: {message}"):
        distributed.fit(**{**given, "X": split(given["X"])})


@pytest.mark.parametrize(
    ("rows", "y", "message"),
    [
        (joined([X[:4], X[:4, :9]]), Y[:8], "In block 1: the number of columns of X is 9"),
        (split(X, [4, 4]), joined([Y[:4], np.eye(4)]), "In block 1: the shape of a row of y"),
        (split(X, [4, 4]), joined([Y[:4], np.array(list("abab"))]), "block 1: the labels are text"),
        (split(X), np.ones(8000), "two classes or more"),
        (split(X, [0, 0]), Y[:0], "nothing to fit"),
        (split(X), Y[:-1], "X has 8000 rows, and y has 7999"),
        (split(X), dd.from_array(Y, chunksize=4000), "X has 4 blocks, and y has 2"),
        (split(X), dd.from_array(Y, chunksize=2001), "In block .: .* inconsistent numbers"),
        (split(X), None, "requires y"),
        (split(Y), Y, "X must be 2-D"),
    ],
)
def test_blocks_that_do_not_fit_together(rows, y, message):
    with pytest.raises(ValueError, match=message):
        distributed.fit(classifier(), rows, y)


def test_data_in_memory_is_refused():
    with pytest.raises(TypeError, match="X must be a Dask array or a Dask DataFrame"):
        distributed.fit(classifier(), X, Y)


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (classifier(half_life=100), {}, "half_life"),
        (classifier(l1=-1), {}, "l1"),
        (classifier(), {"n_rounds": 0}, "n_rounds"),
        (regressor(), {"classes": [0, 1]}, "classes"),
        (ProgressiveSearch(classifier(), {"l1": [0, 1]}), {}, "ProgressiveSearch cannot"),
        (SGDClassifier(), {}, "SGDClassifier cannot"),
        (OnlinePipeline([("a", StandardScaler()), ("b", classifier())]), {}, "StandardScaler"),
        (OnlinePipeline([("a", FieldHasher()), ("b", classifier())]), {}, "Dask DataFrame"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(estimator, options, message):
    rows = da.from_delayed(dask.delayed(pytest.fail)("X was computed"), X.shape, float)
    with pytest.raises((ValueError, TypeError), match=message):
        distributed.fit(estimator, rows, Y, **options)
