"""NeuralFM's members, and how their margins are mixed."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from sklearn.metrics import log_loss, mean_squared_error
from support import bits, make_ids

from skftrl import FMRegressor, NeuralFMClassifier, NeuralFMRegressor, distributed
from skftrl._input.matrix import Matrix
from skftrl._training import ensemble_online, learner
from skftrl.onnx import export, inputs
from skftrl.schedules import CosineSchedule, Schedule

RNG = np.random.default_rng(0)
X = RNG.normal(size=(9000, 4))
NOISE = RNG.normal(0, 0.3, 9000)
HILLS = np.abs(X[:, 0]) + X[:, 0] * X[:, 1] + NOISE
SLOPE = X @ [1, 2, 0, -1] + NOISE


def small(kind=NeuralFMRegressor, **params):
    return kind(**{"n_factors": 8, "n_hidden": 8, "max_iter": 6, "random_state": 0, **params})


def streamed(model, y, stop=4000, size=250):
    for start in range(0, stop, size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return model


@pytest.mark.parametrize("n_networks", [1, 2, 4])
@pytest.mark.parametrize("y", [HILLS, SLOPE], ids=["hills", "slope"])
def test_the_margin_is_a_mix_of_the_members(n_networks, y):
    model = small(n_networks=n_networks).fit(X[:2000], y[:2000])
    for _ in range(2):
        members, shares = model._fitted.members, model._fitted.shares
        assert [member.state.has_network for member in members] == [True] * n_networks + [False]
        each = [member.predict("predict", Matrix(X), None, None) for member in members]
        assert shares.sum() == pytest.approx(1)
        assert_allclose(model.predict(X), shares @ each, atol=1e-12)
        streamed(model, y)


@pytest.mark.parametrize("train", [streamed, lambda model, y: model.fit(X[:4000], y[:4000])])
def test_a_member_without_a_share_is_left_out_of_what_serves(train):
    curved, straight = (train(small(), y) for y in (HILLS, SLOPE - NOISE))
    for model, kept in ((curved, True), (straight, False)):
        compact = pickle.loads(pickle.dumps(model.compact()))
        assert {member.state.has_network for member in compact._fitted.members} == {kept}
        assert_allclose(compact.predict(X), model.predict(X), atol=1e-9)
        for name in ("t_", "learning_rate_", "factor_learning_rate_", "progressive_loss_"):
            assert getattr(compact, name) == getattr(model, name)
        session = InferenceSession(export(model).SerializeToString())
        assert_allclose(session.run(None, inputs(model, X))[0], model.predict(X), atol=1e-4)
    assert export(straight).ByteSize() < export(curved).ByteSize() / 3


def test_one_network_holds_out_rows_and_the_others_learn_all():
    rows, y = make_ids(3000)
    model = NeuralFMClassifier(n_networks=3, random_state=0).fit(rows, y)
    n_best = model.validation_losses_.argmin() + 1
    assert n_best < model.n_iter_ == len(model.validation_losses_)
    steps = [member.state.t for member in model._fitted.members[:3]]
    assert steps == [2700 * model.n_iter_, 3000 * n_best, 3000 * n_best]


def test_without_early_stopping_every_member_makes_every_pass():
    model = small(early_stopping=False, max_iter=3, learning_rate=0.07).fit(X[:500], HILLS[:500])
    assert (model.n_iter_, model.t_, len(model.validation_losses_)) == (3, 1500, 0)
    for member in model._fitted.members:
        assert (member.state.t, member.rate("weights")) == (1500, 0.07)


def test_threads_do_not_change_the_result(monkeypatch):
    monkeypatch.setattr(ensemble_online, "_FEWEST_ENTRIES", 0)
    models = [small(n_networks=3, n_jobs=n).fit(X[:1000], HILLS[:1000]) for n in (1, 2, 4)]
    assert len({bits(streamed(model, HILLS).set_params(n_jobs=None)) for model in models}) == 1


@pytest.mark.parametrize("size", [1, 700])
@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
def test_the_progressive_loss_is_that_of_the_progressive_predictions(loss, size):
    weights, offsets = RNG.integers(3, size=700), RNG.normal(size=700)
    model, found = small(loss=loss), []
    y = HILLS[:700] if loss == "squared_error" else 1.0 * (HILLS[:700] > 1)
    weights[0] = 1
    for rows in np.split(np.arange(700), 700 // size):
        found.extend(
            model.partial_fit_predict(X[rows], y[rows], weights[rows], offset=offsets[rows])
        )
    metric, share = (log_loss, 1) if loss == "log_loss" else (mean_squared_error, 0.5)
    assert model.progressive_loss_ == pytest.approx(share * metric(y, found, sample_weight=weights))
    assert model.history_["t"][-1] == model.t_ == np.count_nonzero(weights)


def test_a_progressive_prediction_does_not_see_later_targets():
    changed = np.r_[HILLS[4000:4999], 50]
    one, other = (
        streamed(small(shuffle=False), HILLS).partial_fit_predict(X[4000:5000], y)
        for y in (HILLS[4000:5000], changed)
    )
    assert_array_equal(one, other)


@pytest.mark.slow
@pytest.mark.parametrize("model", [NeuralFMRegressor(), FMRegressor()], ids=str)
@pytest.mark.parametrize("size", [1, 100])
def test_more_of_the_same_rows_after_a_fit_do_no_harm(model, size):
    def loss():
        return mean_squared_error(HILLS[6000:], model.predict(X[6000:]))

    model.set_params(random_state=0).fit(X[:4000], HILLS[:4000])
    before = loss()
    for start in range(4000, 5000, size):
        model.partial_fit(X[start : start + size], HILLS[start : start + size])
        assert start % 100 or loss() < 1.04 * before


def test_a_batch_with_missing_labels_does_not_wipe_out_the_risks():
    y = HILLS + RNG.normal(size=9000) > 2.2
    model = NeuralFMClassifier(random_state=0).fit(X[:8000], y[:8000])
    before = model.predict_proba(X)[:, 1].mean()
    with pytest.warns(UserWarning, match="All 200 rows"):
        model.partial_fit(X[8000:8200], np.zeros(200, bool))
    assert model.predict_proba(X)[:, 1].mean() > 0.5 * before


@pytest.mark.slow
@pytest.mark.parametrize("stop", [1, 300, 1700])
def test_a_saved_ensemble_goes_on_alike(stop):
    y = np.r_[HILLS[:200], HILLS[200:] / 1000]  # so that its networks are started anew
    model = streamed(small(), y, stop, min(stop, 100))
    twin = pickle.loads(pickle.dumps(model))
    assert bits(streamed(twin, y, 9000)) == bits(streamed(model, y, 9000))


def test_a_schedule_runs_once_for_each_member():
    class Noting(Schedule):
        def __call__(self, t):
            steps.append(np.max(t))
            return CosineSchedule(max_updates=3000)(t)

    steps = []
    small(schedule=Noting()).fit(X[:500], HILLS[:500])
    assert max(steps) < 6 * 500


def test_further_passes_over_a_young_stream_take_no_time():
    model = streamed(small(), HILLS, 1000)
    assert [member.state.t for member in model._fitted.members] == [1000] * 3
    first, second = (m.predict("predict", Matrix(X), None, None) for m in model._fitted.members[:2])
    assert mean_squared_error(HILLS, second) < mean_squared_error(HILLS, first)


def test_the_progress_bar_ends_full(capsys):
    rows, y = make_ids(2000)
    model = NeuralFMClassifier(verbose=1, random_state=0).fit(rows, y)
    assert model.n_iter_ < model.max_iter
    assert "100%" in capsys.readouterr().err.split("\r")[-1]


@pytest.mark.slow
@pytest.mark.parametrize("n_blocks", [12, 40, 80, 100, 150])
@pytest.mark.parametrize("train", ["fit", "partial_fit"])
def test_an_interrupted_call_leaves_a_model(monkeypatch, train, n_blocks):
    def interrupt():
        if not next(countdown):
            raise KeyboardInterrupt

    rows, y = np.tile(X, (4, 1)), np.tile(HILLS, 4)
    model, countdown = small(learning_rate=0.1), iter(range(n_blocks, -1, -1))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(learner, "stop_if_cancelled", interrupt)
        getattr(model, train)(rows, y)
    assert model.score(X, HILLS) > 0.85
    assert streamed(pickle.loads(pickle.dumps(model)), HILLS).score(X, HILLS) > 0.85


def test_a_compact_model_of_members_whose_clocks_differ_can_be_loaded():
    model = small(max_iter=3).fit(X[:3000], HILLS[:3000]).set_params(half_life=50_000)
    compact = model.partial_fit(X[:10], HILLS[:10]).compact()
    assert_array_equal(pickle.loads(pickle.dumps(compact)).predict(X), compact.predict(X))


def test_dask_goes_on_from_a_stream():
    model = streamed(small(warm_start=True), HILLS, 500)
    found = distributed.fit(model, da.from_array(X[:4000], (2000, 4)), HILLS[:4000], n_rounds=2)
    assert found.score(X, HILLS) > max(model.score(X, HILLS), 0.88)
    assert streamed(found, HILLS).score(X, HILLS) > 0.88


def test_refusals():
    for value in (0, 1.5, "two", 1000):
        with pytest.raises((ValueError, TypeError), match="`n_networks` must be"):
            small(n_networks=value).fit(X, HILLS)
    model = small(warm_start=True).fit(X[:300], HILLS[:300])
    before = model.predict(X)
    for train in (model.set_params(n_networks=3).fit, model.partial_fit):
        with pytest.raises(ValueError, match="`n_networks` was 2"):
            train(X, HILLS)
    assert_array_equal(model.predict(X), before)
