"""Initial weights."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import in_order, make_data

from skftrl import FTRLClassifier, FTRLRegressor

N = 3000


def uniform(bound):
    return stats.uniform(-bound, 2 * bound)


def draws(init, n_outputs=1, seed=0, cuts=()):
    """The weights after each feature has appeared once, in a row that weighs next to nothing."""
    model = in_order(FTRLRegressor, init=init, random_state=seed, l2=2, initial_accumulator=3)
    X = sp.identity(N, format="csr")
    for part in np.split(np.arange(N), cuts):
        model.partial_fit(X[part], np.zeros((len(part), n_outputs)), sample_weight=1e-30)
    return model.coef_.ravel()


@pytest.mark.parametrize(
    ("init", "n_outputs", "expected"),
    [
        ("vi", 1, uniform((6 / (N + 2)) ** 0.5)),
        ("size", 3, uniform(4 * (6 / (N + 3)) ** 0.5)),
        ("normalized", 1, uniform(0.5 / N)),
        ("uniform", 2, uniform(1 / N)),
        (stats.norm(1, 2), 1, stats.norm(1, 2)),
        (stats.expon(), 2, stats.expon()),
    ],
)
def test_draws_follow_their_distribution(init, n_outputs, expected):
    found = draws(init, n_outputs)
    assert stats.kstest(found, expected.cdf).pvalue > 0.01
    assert len(np.unique(found)) == len(found)
    assert (found != draws(init, n_outputs, seed=1)).all()
    assert_array_equal(found, draws(init, n_outputs, cuts=[1, 7, 2000]))


def test_discrete_distribution():
    assert_allclose(np.unique(draws(stats.randint(-1, 2)).round(9)), [-1, 0, 1])


def test_unseen_feature_is_zero():
    X, y = make_data()
    model = FTRLClassifier(init="size").fit(sp.hstack([X, X * 0]), y)
    model.predict(np.ones((1, 60)))
    assert model.coef_[0, :30].all() and not model.coef_[0, 30:].any()


def test_l1_removes_draws():
    X, y = make_data(300, 400)
    counts = [
        np.count_nonzero(in_order(FTRLClassifier, init=init, l1=8).fit(X, y).coef_)
        for init in ("zeros", "vi")
    ]
    assert 0 < counts[1] <= 1.2 * counts[0] < 100


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"init": "vi", "beta": 0}, "cannot start away from 0"),
        ({"init": stats.norm(0, -1)}, "finite numbers"),
        ({"init": stats.norm}, "frozen"),
    ],
)
def test_bad_init(params, message):
    with pytest.raises(ValueError, match=message):
        FTRLClassifier(**params).fit(*make_data())
