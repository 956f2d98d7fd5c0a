"""float32 on streams so long that a step is smaller than the rounding of z."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from pytest import approx
from support import in_order, storage_of

from skftrl import FTRLRegressor


def aged(dtype, n_outputs, t, **params):
    """A model at step `t` whose one weight is 1, with z so large that its last place is 1/8."""
    X, y = sp.csr_matrix(np.ones((1, 1), dtype)), np.ones((1, n_outputs))
    model = in_order(FTRLRegressor, learning_rate=0.01, fit_intercept=False, **params).fit(X, y)
    storage = storage_of(model)
    storage.arrays[0][:] = storage.shape.joined(np.full((1, 1), -1_500_100), 15_000)
    model._model.state.t = t
    return model


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_small_steps_add_up_from_ten_million_rows_on(n_outputs):
    X, y = np.ones((100_000, 1)), np.full((100_000, n_outputs), 1.02)
    single, double, young = (
        aged(dtype, n_outputs, t).partial_fit(X, y).coef_[0, 0] - 1
        for dtype, t in [(np.float32, 10**7), (np.float64, 10**7), (np.float32, 10**6)]
    )
    assert single == approx(double, rel=0.03) and double > 1e-3
    assert young == approx(0, abs=1e-6)  # earlier steps keep their plain rounding


def test_the_cutting_into_calls_still_changes_no_bit():
    X, y = np.ones((3000, 1)), np.full((3000, 1), 1.02)
    whole, cut = (aged(np.float32, 1, 10**7 - 1000) for _ in range(2))
    for part in np.split(np.arange(3000), [7, 999, 1001, 2000]):
        cut = pickle.loads(pickle.dumps(cut.partial_fit(X[part], y[part])))
    assert_array_equal(cut.coef_, whole.partial_fit(X, y).coef_)
    assert cut.coef_ > 1
