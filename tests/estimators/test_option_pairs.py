"""No two options spoil a model, in `fit` or on a stream.

Each is judged on held-out rows with rare ids, beside the same model without the options.
"""

from functools import cache
from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import softmax
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss, mean_tweedie_deviance

from skftrl import FMRegressor, FTRLClassifier, NeuralFMClassifier
from skftrl.schedules import CosineSchedule

N_LEARNED, N_ROWS, N_IDS = 6000, 12_000, 3000
RNG = np.random.default_rng(0)
SIZES, KINDS = RNG.normal(size=N_ROWS), RNG.integers(8, size=N_ROWS)
IDS = (N_IDS * RNG.random(N_ROWS) ** 6).astype(int)  # most of them occur once or never
ONE_HOT = sp.csr_array((np.ones(N_ROWS), IDS, np.arange(N_ROWS + 1)), (N_ROWS, N_IDS))
X = sp.hstack([np.c_[30 * SIZES, np.eye(8)[KINDS]], ONE_HOT], format="csr")
LINEAR = SIZES + np.sin(KINDS) + RNG.normal(0, 0.7, N_IDS)[IDS]
CROSSED = LINEAR + SIZES * (-1) ** KINDS  # a linear model misses two fifths of this
MISCALIBRATION = np.array([0.05, 0.15])  # the most, in the mean and in the slope


def labels(*margins):
    probabilities = softmax(np.column_stack(margins), axis=1)
    return (probabilities.cumsum(axis=1) < RNG.random((N_ROWS, 1))).sum(axis=1), probabilities


def amounts(margins):
    return np.exp(margins) * RNG.gamma(4, 1 / 4, N_ROWS), np.exp(margins)


# Each is a model, its targets, and their true means.
PROBLEMS = {
    "linear": (FTRLClassifier(), *labels(0 * LINEAR, LINEAR - 1)),
    "machine": (FMRegressor("tweedie", n_factors=4), *amounts(CROSSED / 3)),
    "network": (
        NeuralFMClassifier(n_factors=8, n_hidden=8),
        *labels(-CROSSED, 0 * CROSSED, CROSSED - 1),
    ),
}
# Each value differs from the default of some model.
OPTIONS = [
    ("standardize", True),
    ("inclusion", 0.5),
    ("new_classes", "add"),
    ("schedule", "inverse"),
    ("schedule", "cosine"),
    ("init", "vi"),
    ("half_life", 5000),
    ("early_stopping", True),
    ("early_stopping", False),
    ("n_networks", 1),
    ("l1", 0.1),
    ("fit_intercept", False),
    ("learning_rate_power", -0.4),
]


def pairs_of(problem):
    defaults = PROBLEMS[problem][0].get_params()
    options = [(name, value) for name, value in OPTIONS if defaults.get(name, value) != value]
    return [pair for pair in combinations(options, 2) if pair[0][0] != pair[1][0]]


def fit(model, y):
    if not model.early_stopping:  # nothing else would end the passes of a network
        model.set_params(max_iter=5)
    model.fit(X[:N_LEARNED], y[:N_LEARNED])


def partial_fit(model, y):
    if model.schedule == "cosine":
        model.set_params(schedule=CosineSchedule(max_updates=2 * N_LEARNED))
    parts = np.split(np.arange(N_LEARNED), range(20, N_LEARNED, 250))
    if getattr(model, "new_classes", None) == "add":  # the first batch lacks one
        parts[0] = parts[0][y[:20] != y.max()]
    for rows in parts:
        model.partial_fit(X[rows], y[rows])


@cache
def predictions(problem, train, options=()):
    """For the held-out rows."""
    model, y, _ = PROBLEMS[problem]
    model = clone(model).set_params(random_state=0, **dict(options))
    train(model, y)
    return getattr(model, "predict_proba", model.predict)(X[N_LEARNED:])


def gain(problem, predicted):
    """How far the held-out loss is below that of a constant."""
    model, y, truth = PROBLEMS[problem]
    losses = [
        log_loss(y[N_LEARNED:], some)
        if is_classifier(model)
        else mean_tweedie_deviance(y[N_LEARNED:], some, power=1.5)
        for some in (np.broadcast_to(truth.mean(axis=0), predicted.shape), predicted)
    ]
    return losses[0] - losses[1]


def calibration(problem, predicted):
    """The ratio of the means, and the slope of the truth over the predictions: both 1 at best."""
    truth = PROBLEMS[problem][2][N_LEARNED:]
    if truth.ndim == 2:
        truth, predicted = truth[:, -1], predicted[:, -1]
    return np.array([predicted.mean() / truth.mean(), np.polyfit(predicted, truth, 1)[0]])


@pytest.mark.parametrize("train", [fit, partial_fit])
@pytest.mark.parametrize("problem", PROBLEMS)
def test_without_options(problem, train):
    found = predictions(problem, train)
    assert gain(problem, found) > 0.75 * gain(problem, PROBLEMS[problem][2][N_LEARNED:])
    assert (np.abs(calibration(problem, found) - 1) < MISCALIBRATION).all()


@pytest.mark.slow
@pytest.mark.parametrize("train", [fit, partial_fit])
@pytest.mark.parametrize(
    ("problem", "options"),
    [(problem, options) for problem in PROBLEMS for options in pairs_of(problem)],
    ids=str,
)
def test_two_options(problem, options, train):
    if dict(options).keys() == {"half_life", "learning_rate_power"}:
        with pytest.raises(ValueError, match="`half_life` needs learning_rate_power"):
            predictions(problem, train, options)
        return
    found, plain = predictions(problem, train, options), predictions(problem, train)
    assert gain(problem, found) > 0.93 * gain(problem, plain)
    errors = [np.abs(calibration(problem, some) - 1) for some in (found, plain)]
    assert (errors[0] < errors[1] + MISCALIBRATION).all()
