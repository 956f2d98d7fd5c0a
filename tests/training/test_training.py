"""Passes, chunks, warm starts, changed parameters and early stopping."""

import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.metrics import log_loss
from support import ALL, LINEAR, assert_same_model, bits, feed, in_order, make_data, margins_of

from skftrl import FTRLClassifier, FTRLRegressor
from skftrl._input import matrix as _matrix
from skftrl._model import predictor
from skftrl._model import state as _state
from skftrl._training import early_stopping as _stopping
from skftrl._training import history
from skftrl.schedules import InverseSchedule

X, Y = make_data()


@pytest.mark.slow
@pytest.mark.parametrize(
    "params",
    [{}, {"init": "vi", "l1": 0.1}, {"schedule": InverseSchedule(0.1)}, {"half_life": 3}],
    ids=str,
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ALL)
def test_any_cutting_gives_the_bits_of_one_fit(kind, dtype, params):
    rows, model = X.astype(dtype), in_order(kind, **params)
    cuts = np.sort(np.random.default_rng(0).integers(0, 300, 12))
    for i, part in enumerate(np.split(np.arange(300), [1, *cuts])):
        feed(model, rows[part], Y[part])
        model = pickle.loads(pickle.dumps(model)) if i % 2 else model
    whole = in_order(kind, **params).fit(rows, Y)
    assert_same_model(model, whole)
    np.testing.assert_equal(model.history_, whole.history_)


@pytest.mark.parametrize("kind", ALL)
def test_two_warm_fits_equal_one_of_two_passes(kind):
    model = in_order(kind, schedule=InverseSchedule(0.01), max_iter=2, shuffle=True)
    warm = clone(model).set_params(max_iter=1, warm_start=True).fit(X, Y).fit(X, Y)
    assert_array_equal(warm.coef_, model.fit(X, Y).coef_)
    assert warm.t_ == model.t_ == 600


def test_seed_decides_the_order():
    coefs = [FTRLClassifier(random_state=seed).fit(X, Y).coef_ for seed in (0, 0, 1)]
    assert (coefs[0] == coefs[1]).all() and (coefs[0] != coefs[2]).any()


def test_progressive_loss_is_of_the_first_pass():
    once, thrice = (in_order(FTRLClassifier, max_iter=n).fit(X, Y) for n in (1, 3))
    assert once.progressive_loss_ == thrice.progressive_loss_
    history = thrice.history_
    assert history["t"][-1] == 900
    assert history["progressive_loss"][-1] == once.progressive_loss_
    assert history["loss"][-5:].mean() < history["loss"][:5].mean()


def test_history_is_bounded():
    model = in_order(FTRLClassifier)
    for _ in range(100):
        model.partial_fit(X, Y)
    steps, losses = model.history_["t"], model.history_["loss"]
    assert 50 <= len(steps) <= 101
    assert np.average(losses, weights=np.diff(steps, prepend=0)) == approx(model.progressive_loss_)


@pytest.mark.parametrize(
    "change",
    [
        {"learning_rate": 3},
        {"learning_rate": "auto"},
        {"learning_rate_power": -0.8},
        {"beta": 9},
        {"initial_accumulator": 5},
        {"half_life": 1e12},
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", ALL)
def test_new_step_sizes_keep_the_weights(kind, change):
    model = in_order(kind, l1=0.5, l2=1).fit(X, Y)
    margins = margins_of(model, X)
    assert_array_equal(margins_of(model.set_params(**change), X), margins)
    model.partial_fit(X[:1] * 0, Y[:1], sample_weight=[1e-12])
    assert_allclose(margins_of(model, X), margins, atol=1e-9)
    assert model.learning_rate_ == (3 if change.get("learning_rate") == 3 else 0.3)


def test_new_penalty_applies_from_the_next_call():
    model = in_order(FTRLClassifier).fit(X, Y).set_params(l1=1e6)
    assert pickle.loads(pickle.dumps(model)).coef_.all()
    assert not model.partial_fit(X[:1], Y[:1]).coef_.any()


def test_rate_that_becomes_automatic_is_tried():
    model = in_order(FTRLClassifier, learning_rate=1e-3).fit(X, Y)
    assert model.set_params(learning_rate="auto").partial_fit(X, Y).learning_rate_ > 0.1


@pytest.mark.parametrize(
    "change", [{"loss": "huber"}, {"fit_intercept": False}, {"normalize_y": False}]
)
def test_what_cannot_be_carried_over_raises(change):
    model = FTRLRegressor().fit(X, Y)
    predictions = model.predict(X)
    with pytest.raises(ValueError, match=f"`{next(iter(change))}` was"):
        model.set_params(**change).partial_fit(X, Y)
    assert_array_equal(model.predict(X), predictions)
    assert model.fit(X, Y).t_ == 1500


@pytest.mark.parametrize("kind", LINEAR)
def test_initial_weights_are_kept(kind):
    model = kind(l1=0.5, l2=1, init="size")
    # With these targets and offsets the gradient is 0, or nearly so.
    y, offset = ([0, 1], [-1e3, 1e3]) if kind is FTRLClassifier else ([109, 91], [105, 87])
    model.fit([[1, 1], [1, 1]], y, offset=offset, coef_init=[2, -3], intercept_init=5)
    assert_allclose(model.coef_.ravel(), [2, -3])
    assert_allclose(model.intercept_, [5])


@pytest.mark.parametrize(
    ("params", "start", "message"),
    [
        ({}, {"coef_init": [1, 2]}, "shape"),
        ({}, {"coef_init": np.full(30, np.nan)}, "NaN"),
        ({"beta": 0}, {"coef_init": np.ones(30)}, "cannot start away from 0"),
        ({"fit_intercept": False}, {"intercept_init": 1}, "needs fit_intercept"),
    ],
)
def test_bad_initial_weights(params, start, message):
    with pytest.raises(ValueError, match=message):
        FTRLClassifier(**params).fit(X, Y, **start)


@pytest.mark.parametrize("kind", ALL)
def test_early_stopping_keeps_the_best_pass(kind):
    rows, y = make_data(200, 150)
    model = kind(learning_rate=0.3, early_stopping=True, max_iter=100, tol=0, random_state=0)
    losses = model.fit(rows, y).validation_losses_
    assert len(losses) == model.n_iter_ == losses.argmin() + 4
    shorter = clone(model).set_params(max_iter=losses.argmin() + 1).fit(rows, y)
    assert_array_equal(model.coef_, shorter.coef_)


def test_early_stopping_watches_the_loss_on_a_stratified_part():
    y = (np.arange(300) < 30).astype(int)
    model = FTRLClassifier(early_stopping=True, random_state=0).fit(X, y)
    batch = model._settings.reader.read_for_fit(None, X, y, None, None).batch
    held = _stopping.hold_out(batch, 0.1, model._model.auto_params.seed)[1].rows
    assert (len(held), y[held].sum()) == (30, 3)
    assert model.validation_losses_.min() == approx(log_loss(y[held], model.predict_proba(X[held])))


def test_class_weights_are_sample_weights():
    counts = np.bincount(Y)
    for given, weights in [({0: 3}, np.array([3, 1])), ("balanced", 150 / counts)]:
        model = in_order(FTRLClassifier, class_weight=given).fit(X, Y)
        assert_same_model(model, in_order(FTRLClassifier).fit(X, Y, weights[Y]))
    with pytest.raises(ValueError, match="names '1'"):
        FTRLClassifier(class_weight={"1": 3}).fit(X, Y)


def test_a_balanced_single_row_weighs_as_it_does_with_a_sample_weight_of_one():
    rows, y = make_data(200, n_classes=3)
    one, other = (in_order(FTRLClassifier, class_weight="balanced") for _ in range(2))
    for i in range(200):
        one.partial_fit(rows[i], y[[i]], classes=[0, 1, 2, 3])
        other.partial_fit(rows[i], y[[i]], classes=[0, 1, 2, 3], sample_weight=[1.0])
    assert bits(one) == bits(other)


def test_a_balanced_single_row_sums_fractional_counts_as_a_batch_does():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(60, 3)), np.arange(60) % 3, rng.random(30)
    coefs = []
    for weight in (None, [1.0]):
        model = FTRLClassifier(class_weight="balanced", learning_rate=0.1, random_state=0)
        model.partial_fit(X[:30], y[:30], classes=[0, 1, 2], sample_weight=weights)
        for i in range(30, 60):
            model.partial_fit(X[i : i + 1], y[i : i + 1], sample_weight=weight)
        coefs.append(model.coef_)
    np.testing.assert_array_equal(*coefs)


def test_balanced_uses_running_counts():
    model, expected = in_order(FTRLClassifier, class_weight="balanced"), in_order(FTRLClassifier)
    for stop in (100, 200, 300):
        part, weights = slice(stop - 100, stop), stop / 2 / np.bincount(Y[:stop])
        model.partial_fit(X[part], Y[part])
        expected.partial_fit(X[part], Y[part], sample_weight=weights[Y[part]])
    assert_same_model(model, expected)


def test_outputs_are_independent():
    labels = np.c_[Y, 1 - Y, np.roll(Y, 1)]
    model = in_order(FTRLClassifier).fit(X, labels)
    for k, y in enumerate(labels.T):
        alone = in_order(FTRLClassifier).fit(X, y)
        assert_allclose(model.predict_proba(X)[:, k], alone.predict_proba(X)[:, 1])


def test_several_classes_need_an_offset_each():
    with pytest.raises(ValueError, match="a column for each"):
        FTRLClassifier().fit(*make_data(n_classes=3), offset=np.ones(300))


def test_offset_is_added_in_prediction():
    model = FTRLClassifier().fit(X, Y)
    assert_allclose(model.decision_function(X, offset=Y), model.decision_function(X) + Y)
    assert model.score(X, Y, offset=1e3 * (2 * Y - 1)) == 1


def test_coef_is_read_only_and_may_be_sparse():
    model = FTRLClassifier(l1=20).fit(*make_data(n_classes=3))
    dense = model.coef_
    with pytest.raises(ValueError, match="read-only"):
        dense[0, 0] = 1
    assert model.sparsify().coef_.nnz == np.count_nonzero(dense) < dense.size
    assert_array_equal(model.densify().coef_, dense)


@pytest.mark.parametrize("kind", ALL)
def test_threads_change_no_bit(kind, monkeypatch):
    expected = kind(random_state=0).fit(X, Y).predict(X)
    monkeypatch.setattr(_state, "_BLOCK_ROWS", 7)
    monkeypatch.setattr(_matrix, "_SCAN_ENTRIES", 100)
    assert_array_equal(kind(random_state=0, n_jobs=2).fit(X, Y).predict(X), expected)


def test_predicting_while_another_thread_learns():
    model = FTRLClassifier(half_life=50, l2=1).partial_fit(X, Y)
    learning = threading.Thread(target=lambda: [model.partial_fit(X, Y) for _ in range(200)])
    learning.start()
    accuracies = [model.score(X, Y)]
    while learning.is_alive():
        accuracies.append(np.mean(model.predict(X) == Y))
    assert min(accuracies) > 0.7
    assert model.t_ == 201 * 300


def test_interrupt_leaves_a_usable_model(monkeypatch):
    def interrupt(history, step):
        if step > 400:
            raise KeyboardInterrupt

    model = FTRLClassifier(learning_rate=0.3)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(history.History, "reach", interrupt)
        model.fit(X, Y)
    assert model.t_ == 416
    assert model.partial_fit(X, Y).score(X, Y) > 0.8


def test_verbose_shows_a_bar_and_changes_nothing(capsys):
    model = FTRLClassifier(random_state=0, verbose=1).fit(X, Y)
    shown = capsys.readouterr().err
    assert "rows/s" in shown and "loss=" in shown
    assert bits(model.set_params(verbose=0)) == bits(clone(model).fit(X, Y))


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="scikit-learn is too old")
def test_sparse_coef_follows_the_configured_interface():
    model = FTRLClassifier().fit(X, Y).sparsify()
    assert type(model.coef_).__name__ == "csr_matrix"
    with config_context(sparse_interface="sparray"):
        assert type(model.coef_).__name__ == "csr_array"


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_predicting_in_blocks_changes_nothing(method, monkeypatch):
    rows, y = make_data(n_classes=3)
    model, offset = FTRLClassifier(n_jobs=2).fit(rows, y), np.sin(np.arange(900)).reshape(300, 3)
    expected = getattr(model, method)(rows, offset=offset)
    monkeypatch.setattr(predictor, "_BLOCK_MARGINS", 20)
    assert_array_equal(getattr(model, method)(rows, offset=offset), expected)
    rows.data[rows.indptr[250]] = np.nan
    with pytest.raises(ValueError, match="NaN in row 250"):
        getattr(model, method)(rows)
