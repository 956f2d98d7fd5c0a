"""The defaults on streams whose first rows mislead, beside the best rate on cleaned rows."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from skftrl import FTRLClassifier, FTRLRegressor

N_ROWS = 20_000
TIME = np.arange(N_ROWS) / N_ROWS


def numbers(rng):
    X = rng.normal(size=(N_ROWS, 4))
    return X, X @ [1, 0.5, -0.5, 0]


def ids(rng, n_values=200, n_rows=N_ROWS):
    columns = rng.integers(n_values, size=(n_rows, 2)) + np.array([0, n_values])
    parts = np.ones(columns.size), columns.ravel(), 2 * np.arange(n_rows + 1)
    X = sp.csr_matrix(parts, (n_rows, 2 * n_values))
    return X, X @ rng.normal(0, 0.5, 2 * n_values)


def with_wild_value(X):
    X = X.copy()
    X[3000, 0] = 1e9
    return X


def times(X, first, later):
    """With the first column in one unit at first, and then in another."""
    return X * np.c_[np.where(TIME < 0.15, first, later), np.ones((N_ROWS, 3))]


# The rows, what becomes of their margins, and how the model gets to see them.
STREAMS = {
    "weak": (ids, lambda m: m / 10, None),
    "rare": (ids, lambda m: m - 5, None),
    "late": (ids, lambda m: m * (TIME > 0.1), None),
    "drifting": (ids, lambda m: m * np.cos(2 * TIME), None),
    "large ids": (ids, None, lambda X: X * 1e4),
    "tiny ids": (ids, None, lambda X: X * 1e-3),
    "units": (numbers, None, lambda X: X * [1e-6, 1, 1e3, 1e6] + [0, 2000, 0, 1.7e9]),
    "timestamp": (numbers, None, lambda X: np.c_[X, 1.7e9 + 1e7 * TIME]),
    "logged late": (numbers, None, lambda X: times(X, 0, 500)),
    "new unit": (numbers, None, lambda X: times(X, 1, 100)),
    "wild value": (numbers, None, with_wild_value),
    "drifting numbers": (numbers, lambda m: m * np.cos(2 * TIME), with_wild_value),
}


def later_loss(model, X, y):
    """The progressive loss on the second half of the stream."""
    is_classifier = isinstance(model, FTRLClassifier)
    method = "decision_function" if is_classifier else "predict"
    parts = np.split(np.arange(N_ROWS), 10)
    margins = np.concatenate([model.partial_fit_predict(X[p], y[p], method=method) for p in parts])
    losses = np.logaddexp(0, margins) - y * margins if is_classifier else (margins - y) ** 2
    return losses[N_ROWS // 2 :].mean()


def targets(kind, margins, rng):
    if kind is FTRLClassifier:
        return rng.random(len(margins)) < expit(margins)
    return margins + rng.normal(size=len(margins))


def assert_near_the_best_rate(kind, seen, clean, y, ratio=1.05):
    grid = [kind(learning_rate=rate, random_state=0) for rate in (0.01, 0.03, 0.1, 0.3, 1)]
    best = min(later_loss(model, clean, y) for model in grid)
    assert later_loss(kind(random_state=0), seen, y) < ratio * best


@pytest.mark.slow
@pytest.mark.parametrize("kind", [FTRLClassifier, FTRLRegressor])
@pytest.mark.parametrize("name", STREAMS)
def test_defaults_are_near_the_best_rate(name, kind):
    (make, change, disguise), rng = STREAMS[name], np.random.default_rng(0)
    X, margins = make(rng)
    y = targets(kind, change(margins) if change else margins, rng)
    # A drift or a new unit has to be learned, and steps hardly adapt to gradients far below `beta`.
    ratio = {"drifting": 1.1, "tiny ids": 1.1, "new unit": 1.06}.get(name, 1.05)
    assert_near_the_best_rate(kind, disguise(X) if disguise else X, X, y, ratio)


@pytest.mark.parametrize("kind", [FTRLClassifier, FTRLRegressor])
def test_rows_sorted_by_a_column(kind):
    X, margins = numbers(rng := np.random.default_rng(0))
    order = X[:, 0].argsort()
    assert_near_the_best_rate(kind, X[order], X[order], targets(kind, margins[order], rng))


@pytest.mark.parametrize("half_life", [None, 2000])
@pytest.mark.parametrize("row", [500, 9000])
def test_one_wild_target_costs_little(row, half_life):
    X, margins = numbers(rng := np.random.default_rng(0))
    y = targets(FTRLRegressor, margins * np.cos(2 * TIME), rng)
    clean, wild = (
        later_loss(FTRLRegressor(half_life=half_life, random_state=0), X, found)
        for found in (y, np.where(np.arange(N_ROWS) == row, 1e9, y))
    )
    assert wild < 1.02 * clean


@pytest.mark.parametrize("seed", range(3))
def test_rate_does_not_collapse_before_ids_repeat(seed):
    X, margins = ids(rng := np.random.default_rng(seed), 5000)
    assert_near_the_best_rate(FTRLRegressor, X, X, targets(FTRLRegressor, margins, rng), 1.01)


def excess_at_the_end(X, y, truth):
    """The squared error on the last tenth of a stream, over that of the true model."""
    model = FTRLRegressor(shuffle=False, random_state=0)
    parts = np.split(np.arange(len(y)), len(y) // 1000)
    found = np.concatenate([model.partial_fit_predict(X[part], y[part]) for part in parts])
    late = slice(-len(y) // 10, None)
    return np.mean((found - y)[late] ** 2) / np.mean((truth - y)[late] ** 2)


@pytest.mark.parametrize("factor", [0.01, 100])
@pytest.mark.parametrize("where", ["column", "target"])
def test_a_new_unit_half_way(where, factor):
    rng = np.random.default_rng(0)
    X = rng.normal(50, 10, (60_000, 4))
    truth, unit = (X - 50) @ [0.15, 0.1, -0.05, 0], np.repeat([1, factor], 30_000)
    y = truth + 0.3 * rng.normal(size=60_000)
    if where == "column":
        X[:, 0] *= unit
    else:
        y, truth = y * unit, truth * unit
    assert excess_at_the_end(X, y, truth) < 1.1


def test_long_tails_that_are_truly_linear():
    X = (rng := np.random.default_rng(0)).lognormal(0, 1.5, (40_000, 3))
    assert excess_at_the_end(X, X @ [3, 1, 0] + rng.normal(size=40_000), X @ [3, 1, 0]) < 1.06


def test_rare_amounts_are_not_clipped_away():
    y = 1000.0 * (np.random.default_rng(0).random(200_000) < 0.001)
    model = FTRLRegressor(random_state=0).fit(np.zeros((len(y), 1)), y)
    assert 0.9 < model.intercept_ / y.mean() < 1.1


@pytest.mark.parametrize("seed", range(3))
def test_far_rows_that_are_the_frauds_rank_first(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.lognormal(size=(N_ROWS, 30)), rng.random(N_ROWS) < 0.002
    X[y, 0] *= 200
    stream = FTRLClassifier(random_state=0)
    for part in np.split(np.arange(N_ROWS), 20):
        stream.partial_fit(X[part], y[part], classes=[False, True])
    for model in (stream, FTRLClassifier(random_state=0).fit(X, y)):
        assert roc_auc_score(y, model.decision_function(X)) > 0.98
