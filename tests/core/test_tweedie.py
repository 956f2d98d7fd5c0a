"""The Tweedie loss, held to scikit-learn's deviance and to its batch solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance
from support import in_order, make_data
from twin import Twin

from skftrl import FMRegressor, FTRLRegressor

X, _ = make_data(5000)
RNG = np.random.default_rng(0)
AMOUNTS = 300 * RNG.gamma(2, np.exp(X @ RNG.normal(0, 0.25, 30)))
CLAIMS = AMOUNTS * (RNG.random(5000) < 0.3)
PROBLEMS = [(1.01, CLAIMS), (1.5, CLAIMS), (1.99, AMOUNTS), (2, AMOUNTS)]


@pytest.mark.parametrize(("power", "y"), PROBLEMS, ids=[str(power) for power, _ in PROBLEMS])
class TestEachPower:
    def test_core_equals_twin(self, power, y):
        rows, y = X[:300], y[:300] / y.mean()
        twin = Twin((30, 1), "tweedie", learning_rate=0.1, power=power).learn(rows, y)
        model = in_order(FTRLRegressor, loss="tweedie", power=power, learning_rate=0.1).fit(rows, y)
        assert_allclose(model.coef_, twin.weights.w()[:, 0], atol=1e-10)

    @pytest.mark.parametrize("kind", [FTRLRegressor, FMRegressor])
    def test_progressive_loss_is_half_the_deviance(self, kind, power, y):
        model, offset = kind("tweedie", power=power, random_state=0), np.sin(np.arange(5000))
        deviance = mean_tweedie_deviance(
            y, model.partial_fit_predict(X, y, offset=offset), power=power
        )
        assert model.progressive_loss_ == approx(deviance / 2)

    def test_defaults_match_a_batch_model_in_any_unit(self, power, y):
        batch = TweedieRegressor(power=power, alpha=1e-3, max_iter=500).fit(X[:4000], y[:4000])
        model = FTRLRegressor("tweedie", power=power, random_state=0)
        found, expected = (m.predict(X[4000:]) for m in (model.fit(X[:4000], y[:4000]), batch))
        deviances = [mean_tweedie_deviance(y[4000:], p, power=power) for p in (found, expected)]
        assert deviances[0] < 1.02 * deviances[1]
        assert_allclose(model.fit(X[:4000], 1e-9 * y[:4000]).predict(X[4000:]), 1e-9 * found)


@pytest.mark.parametrize(("power", "value"), [(1.5, -1), (2, 0)])
def test_targets_outside_the_loss_are_refused(power, value):
    with pytest.raises(ValueError, match=r"loss='tweedie' needs .* in row 2"):
        FTRLRegressor("tweedie", power=power).fit(X[:3], [1, 2, value])


@pytest.mark.parametrize("power", [1, 2.5, "2"])
def test_power_is_checked(power):
    with pytest.raises(ValueError, match="`power` must be"):
        FTRLRegressor("tweedie", power=power).fit(X, AMOUNTS)


def test_power_cannot_change_on_the_way():
    model = FTRLRegressor("tweedie").fit(X, AMOUNTS)
    with pytest.raises(ValueError, match=r"`power` was 1\.5"):
        model.set_params(power=2).partial_fit(X, AMOUNTS)
