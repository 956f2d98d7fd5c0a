"""The startup buffer: its size, and the settings that it was learned under."""

import pickle

import numpy as np
import pytest
import sklearn
from support import assert_same_model, is_settled, make_data

from skftrl import FTRLClassifier, FTRLRegressor
from skftrl._training.startup import MAX_NUMBERS
from skftrl.schedules import InverseSchedule, PiecewiseSchedule, Schedule, WarmupSchedule

X, Y = make_data(3000)


class Opaque:
    """Its repr holds an address."""


class Custom(Schedule):
    def __init__(self, helper=None):
        self.helper = helper

    def __call__(self, t):
        return 1 / (1 + 1e-3 * t)


@pytest.mark.parametrize(
    "schedule",
    [
        InverseSchedule(1e-3),
        WarmupSchedule(10, InverseSchedule(np.float64(1e-3))),
        PiecewiseSchedule({0: 1, 100: 0.5}),
        Custom(Opaque()),
    ],
    ids=lambda schedule: type(schedule).__name__,
)
def test_how_settings_are_printed_makes_no_difference(schedule):
    model = FTRLRegressor(schedule=schedule, random_state=0).partial_fit(X[:300], Y[:300])
    loaded = pickle.loads(pickle.dumps(model))
    with sklearn.config_context(print_changed_only=False), np.printoptions(legacy="1.21"):
        loaded.partial_fit(X[300:], Y[300:])
    assert_same_model(loaded, model.partial_fit(X[300:], Y[300:]))


def test_the_buffer_is_bounded_in_bytes():
    rows = np.random.default_rng(0).normal(size=(500, 2000)).astype(np.float32)
    model = FTRLClassifier(standardize=False)
    for _ in range(MAX_NUMBERS // rows.size):
        assert not is_settled(model.partial_fit(rows, np.zeros(500), classes=[0, 1]))
    assert is_settled(model.partial_fit(rows, np.zeros(500)))
