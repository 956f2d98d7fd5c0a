"""Search spaces, alone and in scikit-learn's searches."""

import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.stats import loguniform, norm, poisson, randint, uniform
from sklearn.datasets import make_classification
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import GridSearchCV, HalvingRandomSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler

from skftrl import FTRLClassifier
from skftrl.schedules import InverseSchedule
from skftrl.spaces import Space

X, Y = make_classification(120, 5, random_state=0)
SCHEDULES = Space(InverseSchedule, gamma=loguniform(1e-6, 1e-2), power=0.5)
NESTED = Space(dict, a=uniform(0, 2), fixed=(1, 2), b=Space(dict, c=["x", "y"], d=randint(0, 4)))


def test_published_grid():
    # deeplearning4j/deeplearning4j, TestGridSearch.java
    grid = Space(lambda x, y: [x, y], x=uniform(-5, 15), y=uniform(0, 15)).grid(4)
    expected = [[x, y] for y in (0, 5, 10, 15) for x in (-5, 0, 5, 10)]
    np.testing.assert_allclose(grid, expected, atol=1e-12)


def test_published_continuous_leaf():
    # deeplearning4j/deeplearning4j, TestParameterSpaces.java
    space = Space(dict, x=uniform(10, 10))
    np.testing.assert_allclose([space.value([i / 10])["x"] for i in range(10)], range(10, 20))


@pytest.mark.parametrize("leaf", [[0, 1, 2, 3, 4], range(5), np.arange(5), randint(0, 5)])
def test_published_discrete_leaf(leaf):
    # deeplearning4j/deeplearning4j, TestParameterSpaces.java
    points = [i / 5 + step for i in range(5) for step in (1e-8, 0.1, 0.2 - 1e-8)]
    values = [Space(dict, x=leaf).value([u])["x"] for u in [0, *points, 1]]
    assert values == [0, 0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4]
    assert {type(value) for value in values} == {int}


def test_leaves_take_slots_in_order():
    assert NESTED.n_parameters == 3
    assert NESTED.leaves() == ["a", "b__c", "b__d"]
    assert NESTED.value([0.25, 0.9, 0.6]) == {"a": 0.5, "fixed": (1, 2), "b": {"c": "y", "d": 2}}


def test_one_distribution_in_two_leaves_gives_independent_leaves():
    shared = uniform()
    inner = Space(dict, x=shared)
    space = Space(lambda a, b, c, d: [a, b, c["x"], d["x"]], a=shared, b=shared, c=inner, d=inner)
    assert space.value([0.1, 0.2, 0.3, 0.4]) == [0.1, 0.2, 0.3, 0.4]
    assert len({tuple(point) for point in space.grid(2)}) == 16
    rng = np.random.RandomState(0)
    correlations = np.corrcoef([space.rvs(random_state=rng) for _ in range(200)], rowvar=False)
    np.testing.assert_allclose(correlations, np.eye(4), atol=0.25)


def test_grids():
    assert [(point["a"], *point["b"].values()) for point in NESTED.grid(2)] == [
        (a, c, d) for d in (0, 3) for c in "xy" for a in (0, 2)
    ]
    space = Space(dict, rate=loguniform(0.01, 1), n=randint(1, 3), pick=list("abcd"), fixed=None)
    assert space.param_grid(3) == {
        "rate": pytest.approx([0.01, 0.1, 1]),
        "n": [1, 2],
        "pick": list("abcd"),
        "fixed": [None],
    }
    assert space.param_grid(1)["rate"] == pytest.approx([0.1])


@pytest.mark.filterwarnings("error")
def test_samples_are_stratified_and_seeded():
    space = Space(dict, x=uniform(0, 16), y=norm())
    values = space.sample(16, random_state=0)
    assert sorted(int(value["x"]) for value in values) == list(range(16))
    assert space.sample(5, random_state=0) == values[:5] != space.sample(5, random_state=1)
    assert len(space.sample(1, random_state=np.random.default_rng(0))) == 1
    assert space.rvs(random_state=3) == space.rvs(random_state=3) != space.rvs(random_state=4)


def test_a_space_with_nothing_free():
    space = Space(dict, x=1)
    assert [space.value([]), space.rvs()] == space.sample(2) == space.grid(3) * 2 == [{"x": 1}] * 2


def test_a_distribution_in_a_list_is_a_value():
    start = norm(0, 0.1)
    assert Space(dict, init=[start]).grid(3) == [{"init": start}]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Space("dict"), "`factory` must"),
        (lambda: Space(dict, x=[]), "`x` has no choices"),
        (lambda: Space(dict, x=[NESTED]), "none can be a Space"),
        (lambda: Space(dict, x=loguniform), "`x` must be a frozen"),
        (lambda: Space(dict, x=stats.dirichlet([1, 1])), "`x` must be a frozen"),
        (lambda: Space(dict, x=loguniform(0, 1)), r"SciPy refuses: loguniform\(0, 1\)"),
        (lambda: Space(dict, x=norm()).grid(1), "`x` is unbounded"),
        (lambda: Space(dict, x=poisson(3)).param_grid(3), "`x` is unbounded"),
        (lambda: Space(dict, x=norm()).value([0]), "`x` is unbounded"),
        (lambda: NESTED.value([0.5]), "one number from 0 to 1 for each"),
        (lambda: NESTED.value([0, 0, 1.5]), "one number from 0 to 1 for each"),
        (lambda: NESTED.value([0, 0, np.nan]), "one number from 0 to 1 for each"),
        (lambda: NESTED.grid(0), "`n` must"),
        (lambda: NESTED.sample(2.0), "`n` must"),
        (lambda: SCHEDULES.param_grid(2), "factory is dict"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_repr_and_pickle():
    assert repr(pickle.loads(pickle.dumps(NESTED))) == (
        "Space(dict, a=uniform(0, 2), fixed=(1, 2), b=Space(dict, c=['x', 'y'], d=randint(0, 4)))"
    )


@pytest.fixture(params=["", "ftrl__"])
def model_and_prefix(request):
    model = FTRLClassifier(learning_rate=0.5, max_iter=1, random_state=0)
    pipeline = Pipeline([("scale", MaxAbsScaler()), ("ftrl", model)])
    return pipeline if request.param else model, request.param


def test_grid_search(model_and_prefix):
    model, prefix = model_and_prefix
    space = Space(dict, **{f"{prefix}l1": [1e6, 0], f"{prefix}schedule": SCHEDULES})
    search = GridSearchCV(model, space.param_grid(2), cv=2, error_score="raise").fit(X, Y)
    tried = search.cv_results_["params"]
    assert len(tried) == 4
    assert all(point in tried for point in space.grid(2))
    assert search.best_params_[f"{prefix}l1"] == 0


@pytest.mark.parametrize(
    ("kind", "size"),
    [
        (RandomizedSearchCV, {"n_iter": 4}),
        (HalvingRandomSearchCV, {"n_candidates": 4, "min_resources": 40}),
    ],
)
def test_random_searches(model_and_prefix, kind, size):
    model, prefix = model_and_prefix
    name = f"{prefix}schedule"
    search = kind(model, {name: SCHEDULES}, cv=2, random_state=0, error_score="raise", **size)

    def tried():
        search.fit(X, Y)
        # From scikit-learn 1.10, a halving search's `cv_results_` holds only its last round.
        return getattr(search, "all_cv_results_", search.cv_results_)["params"]

    first, second = tried(), tried()
    assert first == second
    gammas = {point[name].gamma for point in first}
    assert len(gammas) == 4
    assert 1e-6 <= min(gammas) < max(gammas) <= 1e-2
    assert search.best_estimator_.get_params()[name] == search.best_params_[name]


@pytest.mark.parametrize(
    "build",
    [
        lambda: Space(dict, **dict.fromkeys("abcdef", uniform(0, 1))).grid(30),
        lambda: Space(dict, a=Space(dict, b=range(30_000), c=range(30_000))).param_grid(2),
        lambda: Space(dict, a=uniform(0, 1)).grid(10**400),
        lambda: Space(dict, a=randint(0, 3)).param_grid(10**30),
        lambda: Space(dict, a=uniform(0, 1)).sample(10**30),
        lambda: Space(dict, a=range(10**30)),
    ],
)
def test_too_many_objects_are_refused_before_any_is_built(build):
    with pytest.raises(ValueError, match="the limit is 10,000,000"):
        build()


def test_the_limit_counts_only_what_is_built():
    assert len(Space(dict, **dict.fromkeys("abcdef", randint(0, 2))).grid(1000)) == 64
    assert len(Space(dict, **dict.fromkeys("abcdef", uniform(0, 1))).param_grid(30)["f"]) == 30
    assert Space(dict, a=[1, 2]).grid(10**30) == [{"a": 1}, {"a": 2}]


def test_huge_integers_are_named():
    with pytest.raises(ValueError, match="`u` must hold"):
        Space(dict, a=[1, 2]).value([10**400])
    with pytest.raises((ValueError, TypeError), match="`a`"):
        Space(dict, a=uniform(0, 10**400))
