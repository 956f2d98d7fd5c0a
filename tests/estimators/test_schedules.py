import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from support import assert_same_model, bits, in_order, make_data
from twin import Twin

from skftrl import FTRLClassifier, FTRLRegressor
from skftrl.schedules import (
    ConstantSchedule,
    CosineSchedule,
    ExponentialSchedule,
    InverseSchedule,
    PiecewiseSchedule,
    PolynomialSchedule,
    Schedule,
    StepSchedule,
    WarmupSchedule,
)

X, Y = make_data()
SCHEDULES = [
    ConstantSchedule(),
    InverseSchedule(0.01),
    CosineSchedule(200),
    ExponentialSchedule(1.002),
    StepSchedule(0.5, 70),
    PolynomialSchedule(250, power=2),
    PiecewiseSchedule({100: 2, 0: 0.5}),
    WarmupSchedule(50, InverseSchedule(0.01)),
]


class Dip(Schedule):
    def __init__(self, value=0.5):
        self.value = value

    def __call__(self, t):
        return np.where(t == 150, self.value, 1)


@pytest.mark.parametrize(
    ("schedule", "rate", "t", "expected", "atol"),
    [
        # TestSchedules.java of deeplearning4j; the last two are from its formulas.
        (PiecewiseSchedule({0: 0.5, 5: 0.1}), 1, range(10), [0.5] * 5 + [0.1] * 5, 1e-6),
        (ExponentialSchedule(0.5), 0.8, [0, 1, 2, 5, 8], [0.8, 0.4, 0.2, 0.025, 0.003125], 1e-6),
        (InverseSchedule(0.5, 2), 0.8, [0, 1, 3, 8], [0.8, 0.355556, 0.128, 0.032], 1e-6),
        # LearningRateTest.java of the Deep Java Library.
        (ExponentialSchedule(0.5), 1, [0, 1, 3], [1, 0.5, 0.125], 0),
        (
            CosineSchedule(200, final=0.01 / 0.5),
            0.5,
            [0, 20, 50, 100, 150, 180, 200, 300],
            [0.5, 0.488, 0.428, 0.255, 0.082, 0.022, 0.01, 0.01],
            1e-3,
        ),
    ],
)
def test_published_values(schedule, rate, t, expected, atol):
    assert_allclose(rate * schedule(np.array(t)), expected, rtol=0, atol=atol)


@pytest.mark.parametrize("schedule", [*SCHEDULES, Dip()], ids=repr)
def test_scheduled_model_is_adagrad(schedule):
    w, squares = np.zeros(30), np.zeros(30)
    for x, y, factor in zip(X.toarray(), Y, schedule(np.arange(300)), strict=True):
        g = (expit(w @ x) - y) * x
        squares += g * g
        w -= 0.3 * factor * g / (1 + np.sqrt(squares))
    model = in_order(FTRLClassifier, schedule=schedule, fit_intercept=False)
    assert_allclose(model.fit(X, Y).coef_[0], w, atol=1e-10)


def test_schedule_with_penalties_equals_the_twin():
    rule, schedule = {"learning_rate": 0.3, "l1": 1, "l2": 2}, CosineSchedule(200)
    twin = Twin((30, 1), "log_loss", **rule).learn(X, Y, schedule=schedule(np.arange(300)))
    model = in_order(FTRLClassifier, schedule=schedule, **rule).fit(X, Y)
    assert_allclose(model.coef_.T, twin.weights.w(), atol=1e-10)


def test_factor_zero_leaves_the_weights():
    model = in_order(FTRLClassifier, schedule=CosineSchedule(300, final=0), l1=1, l2=1).fit(X, Y)
    before = model.coef_
    assert_allclose(model.partial_fit(X, 1 - Y).coef_, before, atol=1e-12)


def test_epochs_count_passes_and_calls():
    by_step = in_order(FTRLClassifier, schedule=StepSchedule(0.5, 300), max_iter=3).fit(X, Y)
    model = in_order(FTRLClassifier, schedule=ExponentialSchedule(0.5, unit="epoch"), max_iter=2)
    assert_array_equal(model.fit(X, Y).partial_fit(X, Y).coef_, by_step.coef_)


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ("cosine", CosineSchedule(600)),
        ("polynomial", PolynomialSchedule(600)),
        (CosineSchedule(unit="epoch"), CosineSchedule(2, unit="epoch")),
        (WarmupSchedule(100, "cosine"), WarmupSchedule(100, CosineSchedule(500))),
    ],
)
def test_open_ended_schedule_lasts_for_the_fit(short, full):
    model = in_order(FTRLClassifier, schedule=short, max_iter=2)
    with pytest.raises(ValueError, match="Set `max_updates`"):
        model.partial_fit(X, Y)
    assert_same_model(model.fit(X, Y), clone(model).set_params(schedule=full).fit(X, Y))
    with pytest.warns(UserWarning, match='steps are now tiny.*schedule="constant"'):
        model.partial_fit(X, Y)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (Dip(-1), "gives -1.0 at t=150"),
        (Dip(np.nan), "gives nan at t=150"),
        (WarmupSchedule(5, Dip(np.inf)), "gives inf at t=155"),
        (ExponentialSchedule(1e3), "gives inf"),
        (InverseSchedule(-1), "`gamma`"),
        (CosineSchedule(0), "`max_updates`"),
        (CosineSchedule(9, final=1), "`final`"),
        (StepSchedule(step=0), "`step`"),
        (PiecewiseSchedule({5: 1}), "the key 0"),
        (PiecewiseSchedule({0: 1, 100: -1, 101: 1}), "`factors`"),
        (InverseSchedule(unit="batch"), "`unit`"),
        (WarmupSchedule(5, InverseSchedule(unit="epoch")), 'unit="epoch" too'),
        ("linear", "one of 'constant'"),
    ],
)
def test_bad_schedule_raises_before_learning(schedule, message):
    model = in_order(FTRLClassifier).fit(X[:10], Y[:10]).set_params(schedule=schedule)
    before = bits(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X, Y)
    assert bits(model) == before


@pytest.mark.parametrize("schedule", [*SCHEDULES[1:], Dip()], ids=repr)
def test_schedules_are_values(schedule):
    assert clone(schedule) == schedule == pickle.loads(pickle.dumps(schedule))
    assert schedule != SCHEDULES[0]
    assert clone(schedule).set_params(**{next(iter(schedule.get_params())): 7}) != schedule


def test_nested_parameters_reach_a_private_copy():
    assert FTRLClassifier(schedule="inverse").set_params(
        schedule__gamma=1
    ).schedule == InverseSchedule(1)
    shared = WarmupSchedule(5, "step")
    model = FTRLClassifier().set_params(schedule=shared, schedule__then__gamma=0.1)
    assert model.schedule == WarmupSchedule(5, StepSchedule(0.1))
    assert shared.then == "step"


@pytest.mark.slow
def test_parallel_grid_search_leaves_the_schedules_alone():
    grid = [
        {"schedule": SCHEDULES[:3]},
        {"schedule": ["inverse", SCHEDULES[1]], "schedule__gamma": [1]},
    ]
    original = copy.deepcopy(grid)
    scores = [
        GridSearchCV(FTRLClassifier(random_state=0), grid, scoring="neg_log_loss", cv=2, n_jobs=n)
        .fit(X, Y)
        .cv_results_["mean_test_score"]
        for n in (1, 2)
    ]
    assert_array_equal(*scores)
    assert len(set(scores[0])) == 4
    assert grid == original


def test_a_warmup_may_outlast_any_stream():
    assert WarmupSchedule(10**30)([0, 10**18]).tolist() == pytest.approx([0, 1e-12], abs=0)


@pytest.mark.parametrize(
    ("schedule", "name"),
    [
        (WarmupSchedule(10**400), "steps"),
        (StepSchedule(step=10**400), "step"),
        (CosineSchedule(10**400), "max_updates"),
        (InverseSchedule(10**400), "gamma"),
        (PiecewiseSchedule({0: 1, 10**400: 0.5}), "factors"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_integers_beyond_floats_are_named(schedule, name):
    with pytest.raises(ValueError, match=f"`{name}"):
        schedule([0, 1])


def row_by_row(model, rows, y):
    for i in range(len(y)):
        model.partial_fit(rows[i : i + 1], y[i : i + 1])
    return model


def line_data(n_rows):
    rows = np.random.default_rng(0).normal(size=(n_rows, 3))
    return rows, rows.sum(axis=1)


@pytest.mark.parametrize(
    "schedule",
    ["inverse", WarmupSchedule(50, CosineSchedule(900)), PiecewiseSchedule({0: 1, 700: 0})],
)
def test_single_rows_get_the_multipliers_of_one_call(schedule):
    rows, y = line_data(1200)
    single = row_by_row(in_order(FTRLRegressor, schedule=schedule), rows, y)
    whole = in_order(FTRLRegressor, schedule=schedule).partial_fit(rows, y)
    assert_array_equal(single.coef_, whole.coef_)


@pytest.mark.parametrize("is_nested", [False, True])
def test_single_rows_notice_a_schedule_that_was_changed_in_place(is_nested):
    rows, y = line_data(20)
    inner = PiecewiseSchedule({0: 1})
    model = in_order(FTRLRegressor, schedule=WarmupSchedule(1, inner) if is_nested else inner)
    before = row_by_row(model, rows, y).coef_
    inner.factors[5] = 0
    assert_allclose(row_by_row(model, rows, -y).coef_, before)


def test_a_single_row_is_refused_only_when_its_own_multiplier_is_bad():
    rows, y = line_data(20)
    model = in_order(FTRLRegressor, schedule=ExponentialSchedule(1e30))
    with pytest.raises(ValueError, match="gives inf at t=11"):
        row_by_row(model, rows, y)
    assert model.t_ == 11
