"""What is particular to neural factorization machines."""

import pickle
from importlib import import_module

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from sklearn.base import clone
from sklearn.metrics import log_loss
from support import NEURAL, bits, make_data, make_ids, margins_of, use_all_threads, use_storage
from twin import Weights, loss_and_gradient, network, network_gradients

from skftrl import FTRLClassifier, NeuralFMClassifier, NeuralFMRegressor, _core, distributed
from skftrl._model.weights import model_weights
from skftrl.schedules import PiecewiseSchedule

RNG = np.random.default_rng(0)
PLANE = RNG.normal(size=(4000, 2))
RINGS = np.digitize((PLANE**2).sum(axis=1), [0.8, 2.2])
HILLS = np.abs(PLANE[:, 0]) + PLANE[:, 0] * PLANE[:, 1]


def small(kind, **params):
    return kind(**{"n_factors": 5, "n_hidden": 7, "max_iter": 4, "random_state": 0, **params})


def test_gradients_equal_finite_differences():
    shapes = [(6, 3), (1, 3), (4, 6), (1, 4), (2, 10)]
    parts, x, derivative = [RNG.normal(size=s) for s in shapes], RNG.normal(size=6), [0.7, -1.1]
    found = network_gradients(np.array(derivative), parts[0], x, *parts[1:])
    for i, part in enumerate(parts):

        def loss(flat, i=i, part=part):
            v, *layers = [*parts[:i], flat.reshape(part.shape), *parts[i + 1 :]]
            return derivative @ network(v, x, *layers)[0]

        assert_allclose(found[i].ravel(), approx_fprime(part.ravel(), loss), atol=1e-4)


def latest_weights(model):
    """Those of the first network."""
    return model_weights(model._fitted.members[0].state.with_averages(False))


def holding(weights, **rule):
    twin = Weights(weights.shape, is_vector=True, **rule)
    twin.z[:] = -weights * twin.r(0)
    return twin


@pytest.mark.parametrize(
    ("n_factors", "n_hidden"), [(1, 1), (5, 7), (16, 9), (32, 3), (32, 64), (43, 21)]
)
@pytest.mark.parametrize(("dtype", "atol"), [(np.float32, 1e-4), (np.float64, 1e-10)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_core_equals_twin(n_classes, dtype, atol, n_factors, n_hidden):
    X, y = make_data(60, 12, n_classes, dtype=dtype)
    rates = {"learning_rate": 0.1, "factor_learning_rate": 0.05, "network_learning_rate": 0.02}
    model = NeuralFMClassifier(n_factors=n_factors, n_hidden=n_hidden, random_state=0, **rates)
    model.set_params(standardize=False, shuffle=False, factor_l2_shrinkage=0.03)
    still = clone(model).set_params(schedule=PiecewiseSchedule({0: 0}))  # keeps its first weights
    start = latest_weights(still.partial_fit(X, y))
    factors = holding(start.factors[1].astype(float), learning_rate=0.05, l2_shrinkage=0.03)
    layers = [holding(np.atleast_2d(w), learning_rate=0.02, beta=0.2) for w in start.network]
    n_outputs = len(start.intercept)
    weights, intercept = (Weights((n, n_outputs), learning_rate=0.1) for n in (12, 1))
    for row, target in zip(X, np.eye(n_classes)[y][:, -n_outputs:], strict=True):
        at, x = row.indices, row.data.astype(float)
        now = factors.w(at), x, *(layer.w() for layer in layers)
        margins = x @ weights.w(at) + intercept.w()[0] + network(*now)[0]
        _, d = loss_and_gradient("log_loss" if n_classes == 2 else "softmax", margins, target)
        by_v, *by_layer = network_gradients(d, *now)
        weights.update(at, np.outer(x, d))
        intercept.update(slice(None), d[None])
        factors.update_factors(at, x, by_v, shares=np.minimum(x**2, 1)[:, None])
        for layer, gradient in zip(layers, by_layer, strict=True):
            layer.update(slice(None), gradient)
    found = latest_weights(model.partial_fit(X, y))
    assert_allclose(found.weights[1], weights.w(), atol=atol)
    assert_allclose(found.factors[1], factors.w(), atol=atol)
    for learned, layer in zip(found.network, layers, strict=True):
        assert_allclose(np.atleast_2d(learned), layer.w(), atol=atol)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_bits_depend_on_neither_threads_nor_storage_nor_instructions(seed, monkeypatch):
    X, y = make_ids(2500, n_classes=2 + seed % 3, dtype=(np.float32, np.float64)[seed // 3])
    options = [{}, {"schedule": "inverse"}, {"half_life": 900, "inclusion": 0.5}][seed % 3]
    sizes = {"n_factors": 32, "n_hidden": 64} if seed % 3 == 0 else {"n_factors": 16}
    use_all_threads(monkeypatch)
    found = set()
    for i, name in enumerate(_core.instruction_sets() * 2):
        monkeypatch.setattr(_core, "loops", import_module(f"skftrl._core.{name}"))
        use_storage(monkeypatch, ("dense", "sparse", "array")[i % 3])
        model = small(NEURAL[seed % 2], n_jobs=1 + i % 2, **sizes, **options).fit(X, y)
        found.add(bits(model.set_params(n_jobs=None)))
    assert len(found) == 1


@pytest.mark.slow
def test_learns_what_a_line_cannot():
    classifier = NeuralFMClassifier(random_state=0).fit(PLANE[:3000], RINGS[:3000])
    assert classifier.score(PLANE[3000:], RINGS[3000:]) > 0.95
    both = np.c_[HILLS, 1e4 - 50 * HILLS]
    regressor = NeuralFMRegressor(random_state=0).fit(PLANE[:3000], both[:3000])
    assert regressor.score(PLANE[3000:], both[3000:]) > 0.97


def test_fit_finds_its_number_of_passes():
    X, y = make_ids(6000)
    model = NeuralFMClassifier(random_state=0).fit(X[:5000], y[:5000])
    assert len(model.validation_losses_) == model.n_iter_ < 20
    linear = FTRLClassifier(random_state=0).fit(X[:5000], y[:5000])
    losses = [log_loss(y[5000:], one.predict_proba(X[5000:])) for one in (model, linear)]
    assert losses[0] < 1.02 * losses[1]  # the truth is linear


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile", "poisson", "tweedie"])
@pytest.mark.parametrize("size", [1, 1000])
def test_every_loss_on_a_stream(loss, size):
    means = size * np.exp(0.3 * HILLS.clip(-3, 3))
    y, model = RNG.poisson(20 * means) / (1 if loss == "poisson" else 20), NeuralFMRegressor(loss)
    for start in range(0, 4000, 500):
        model.set_params(random_state=0).partial_fit(PLANE[start:][:500], y[start:][:500])
    assert np.corrcoef(model.predict(PLANE), means)[0, 1] > 0.8


def test_the_target_may_change_its_unit():
    model = NeuralFMRegressor(random_state=0).partial_fit(PLANE, HILLS)
    for _ in range(3):
        model.partial_fit(PLANE, 100 * HILLS)
    assert model.score(PLANE, 100 * HILLS) > 0.9


@pytest.mark.filterwarnings("ignore:All . rows")
def test_classes_may_come_late():
    model = NeuralFMClassifier(new_classes="add", random_state=0)
    quarter = 2 * (PLANE[:, 0] > 0) + (PLANE[:, 1] > 0) + 4 * (RINGS == 0)
    for known in ([5], [5, 2], [5, 2, 7, 0], range(8), range(8)):
        rows = np.isin(quarter, known)
        model = pickle.loads(pickle.dumps(model)).partial_fit(PLANE[rows], quarter[rows])
    assert model.score(PLANE, quarter) > 0.85
    assert_allclose(model.compact().predict_proba(PLANE), model.predict_proba(PLANE), atol=1e-9)


@pytest.mark.parametrize("kind", NEURAL)
def test_contributions_add_up_from_an_empty_row(kind):
    X = sp.csr_array(np.c_[PLANE * [30, 1] + [500, 0], RNG.random((4000, 5)) < 0.2])
    model = small(kind).fit(X, RINGS)
    assert_array_equal(model.intercept_, margins_of(model, np.zeros((1, 7)))[0])
    sums = np.add.reduceat(model._entry_contributions(X), X.indptr[:-1])
    assert_allclose(sums + model.intercept_, margins_of(model, X), atol=1e-9)


def test_a_far_number_gives_a_sensible_prediction():
    model = NeuralFMRegressor(random_state=0).fit(PLANE, np.tanh(PLANE).sum(axis=1))
    assert np.abs(model.predict([[1e9, 0], [0, -1e9], [1e9, 1e9]])).max() < 10


@pytest.mark.slow
def test_dask_comes_close_to_fit():
    model = NeuralFMRegressor(n_factors=8, n_hidden=16, max_iter=6, random_state=0)
    found = distributed.fit(model, da.from_array(PLANE, (1000, 2)), HILLS, n_rounds=4)
    assert found.score(PLANE, HILLS) > model.fit(PLANE, HILLS).score(PLANE, HILLS) - 0.05
    assert len(found.validation_losses_) == found.n_iter_


def test_refusals():
    with pytest.raises(ValueError, match="`n_hidden` must be"):
        NeuralFMRegressor(n_hidden=0).fit(PLANE, HILLS)
    with pytest.raises(ValueError, match="`n_hidden` was 7"):
        small(NeuralFMRegressor).fit(PLANE, HILLS).set_params(n_hidden=3).partial_fit(PLANE, HILLS)
    with pytest.raises(ValueError, match="no `coef_`"):
        NeuralFMRegressor().fit(PLANE, HILLS, coef_init=[1, 1])
