"""Numbers that are safe to serve, fields that settle or arrive late, and what is saved of them."""

import copy
import datetime as dt
import pickle
import warnings

import numpy as np
import pytest
from hashing_support import rows_of, same
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from skftrl import FieldHasher, FMRegressor, FTRLRegressor, OnlinePipeline
from skftrl._hashing import fitter

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")

RNG = np.random.default_rng(0)
EVENTS = [
    {
        "at": dt.datetime(2026, 1, 1) + dt.timedelta(hours=5 * i),
        "count": 0 if i < 120 else i % 9,
        "note": "ok" if i < 3 else f"parcel {i} came on day {i % 7}",
        "score": None if i < 40 else RNG.normal(),
        "vector": RNG.normal(size=3).tolist(),
        "user": {"age": 20 + i % 50, "income": 1000.5 * i},
        **({"device": "ab"[i % 2]} if i > 60 else {}),
    }
    for i in range(260)
]
KINDS = {
    **{"at": "time", "count": "smooth", "device": "category", "note": "text", "score": "smooth"},
    **{"user.age": "smooth", "user.income": "smooth", "vector": "vector"},
}
taking_up = pytest.mark.filterwarnings("ignore:The first batch lacked")


def pipeline(model=None, **params):
    model = model or FTRLRegressor(random_state=0)
    return OnlinePipeline([("hash", FieldHasher(infer=True, **params)), ("model", model)])


def test_a_gap_is_average_and_a_far_number_is_the_last():
    built = RNG.integers(1960, 2021, 2000)
    model = pipeline().fit(rows_of(built), 300 + 2 * (built - 1990))
    with pytest.warns(UserWarning, match="'old' is no number"):
        gap, misfit, far, last = model.predict(rows_of([None, "old", 1e9, 2020]))
    assert_allclose([gap, misfit], 300, atol=15)
    assert far == last == pytest.approx(360, abs=5)


@pytest.mark.parametrize("kind", ["smooth", "times"])
def test_knots_need_fitting(kind):
    with pytest.raises(NotFittedError, match=r"knots.*'x'.*`fit`"):
        FieldHasher(fields=["x"], **{kind: ["x"]}).transform([{}])


@pytest.mark.parametrize(
    "values",
    [
        RNG.uniform(37.71, 37.81, 2000),
        RNG.lognormal(0, 3, 2000),
        np.datetime64("1950-01-01") + RNG.integers(20_000, size=2000).astype("m8[D]"),
    ],
    ids=["narrow", "long tail", "dates"],
)
def test_a_curve_is_learned_wherever_the_values_lie(values):
    y = np.sin(8 * values.argsort().argsort() / len(values))
    X = pd.DataFrame({"x": values})
    model = pipeline().fit(X[:1500], y[:1500])
    assert model.score(X[1500:], y[1500:]) > 0.97
    assert abs(model[0].transform(X)).max() <= 4


def test_a_stream_extends_the_range_and_moves_no_knot():
    hasher = FieldHasher(infer=True).partial_fit(rows_of(range(200)))
    before = hasher.transform(rows_of([3, 150.5, 199, 5000]))
    after = hasher.partial_fit(rows_of([1e4])).transform(rows_of([3, 150.5, 199, 5000]))
    assert same(before[:3], after[:3])
    assert same(before[[3]], before[[2]])
    assert not same(after[[3]], after[[2]])


@pytest.mark.slow
@taking_up
@pytest.mark.parametrize(("size", "container"), [(1, list), (7, pd.DataFrame), (50, pd.DataFrame)])
def test_fields_settle_on_their_values_and_the_width_stays(size, container):
    hasher, twin, widths = FieldHasher(infer=True), FieldHasher(infer=True), set()
    for start in range(0, len(EVENTS), size):
        X = container(EVENTS[start : start + size])
        matrix = hasher._learn(X)
        twin = pickle.loads(pickle.dumps(twin)).partial_fit(X)
        assert same(twin.transform(X), matrix)
        matrix.check_format(full_check=True)
        widths.add(matrix.shape[1])
    assert (hasher.kinds_, len(widths)) == (KINDS, 1)
    assert hasher.feature_names_in_[-1] == "device"


@taking_up
def test_skops_keeps_an_unsettled_hasher():
    skops = pytest.importorskip("skops.io")
    hasher = FieldHasher(infer=True, times={"at": "%Y-%m-%d"}).partial_fit(EVENTS[:10])
    loaded = skops.loads(skops.dumps(hasher.partial_fit(EVENTS[10:70])), trusted=[FieldHasher])
    assert same(loaded._learn(EVENTS[70:]), hasher._learn(EVENTS[70:]))


@taking_up
@pytest.mark.parametrize("model", [FTRLRegressor(), FMRegressor(n_factors=2, random_state=0)])
def test_late_fields_are_learned_and_explained(model):
    y = np.array([3.0 * (row.get("device") == "a") for row in EVENTS])
    model = pipeline(model, n_buckets=64, dtype=np.float64)
    for start in [*range(0, len(EVENTS), 10)] * 3:
        model.partial_fit(EVENTS[start : start + 10], y[start : start + 10])
    parts = model[0].contributions(model, EVENTS)
    assert parts.keys() == KINDS.keys()
    assert_allclose(sum(parts.values()) + model[1].intercept_, model.predict(EVENTS), atol=1e-6)
    assert max(parts, key=lambda name: parts[name].std()) == "device"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        weights = {
            row[:2]: row[2] for row in zip(*model[0].explain(model, EVENTS).values(), strict=True)
        }
    assert weights["device", "a"] > weights["device", "b"]


@pytest.mark.parametrize("container", [list, pd.DataFrame])
def test_a_newcomer_is_announced_once(container):
    hasher = FieldHasher(infer=True).partial_fit(container([{"a": "x"}]))
    with pytest.warns(UserWarning, match=r"lacked \['b'\].*label") as caught:
        for _ in range(3):
            hasher.partial_fit(container([{"a": "x", "b": "y"}]))
    assert [warning.filename for warning in caught] == [__file__]
    assert hasher.transform(container([{"a": "x", "b": "y"}, {"a": "x"}])).nnz == 3
    assert hasher.transform(container([{"a": "x"}])).nnz == 1


def test_a_newcomer_is_refused_or_ignored_on_request():
    hasher = FieldHasher(infer=True, strict=True).partial_fit([{"a": 1.5}])
    before = pickle.dumps(hasher)
    with pytest.raises(ValueError, match=r"\['b'\], which are not among"):
        hasher.partial_fit([{"a": 2.5, "b": 1}])
    assert pickle.dumps(hasher) == before
    hasher = FieldHasher(infer=True, fields=["a"]).partial_fit([{"a": 1.5}])
    assert hasher.partial_fit([{"a": 2.5, "b": 1}]).kinds_ == {"a": "smooth"}


@pytest.mark.parametrize(("infer", "n_warnings", "n_fields"), [(True, 11, 31), (False, 1, 1)])
def test_ever_new_keys(monkeypatch, infer, n_warnings, n_fields):
    monkeypatch.setattr(fitter, "MOST_LATE_FIELDS", 30)
    hasher = FieldHasher(infer=infer).fit([{"a": "x"}])
    with pytest.warns(UserWarning) as caught:
        for i in range(100):
            hasher.partial_fit([{"a": "x", f"item {i}": 1}])
    assert (len(caught), len(hasher.kinds_)) == (n_warnings, n_fields)


@taking_up
@pytest.mark.parametrize("size", [1, 200])
def test_sparse_dicts_stay_sparse(size):
    rows = [{f"k{key}": "a" for key in RNG.choice(100, 3, replace=False)} for _ in range(200)]
    hasher = FieldHasher(infer=True)
    for start in range(0, 200, size):
        hasher.partial_fit(rows[start : start + size])
    assert hasher.transform(rows).nnz == 600


@pytest.mark.filterwarnings("ignore:The field")
@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (["05", *map(str, range(10_000))], "smooth"),
        (["?", *map(str, np.arange(10_000) % 3)], "smooth"),
        ([*[0] * 9999, 17.5], "smooth"),
        ([*[None] * 9999, "2026-03-04"], "time"),
        (pd.Categorical(range(1000, 1040)), "category"),
    ],
)
def test_what_decides_a_kind(column, kind):
    assert FieldHasher(infer=True).fit(pd.DataFrame({"x": column})).kinds_ == {"x": kind}


@pytest.mark.parametrize("usual", [[0], [0, 1]], ids=["constant", "flags"])
def test_new_values_leave_what_was_learned_of_the_usual_ones(usual):
    hasher = FieldHasher(infer=True).partial_fit(rows_of(usual * 500))
    kinds, before = hasher.kinds_, hasher.transform(rows_of(usual))
    assert hasher.partial_fit(rows_of([7])).kinds_ == kinds
    after = hasher.partial_fit(rows_of(range(200))).transform(rows_of(usual))
    assert hasher.kinds_ == {"x": "smooth"}
    assert same(after.multiply(before), before)


def test_buckets_grow_unless_given():
    X = pd.DataFrame({"x": np.arange(150_000).astype(str)}).radd("u")
    for n_buckets, most_shared in [("auto", 0.08), (2**18, 0.3)]:
        matrix = FieldHasher(n_buckets, infer=True).fit_transform(X)
        assert most_shared / 2 < 1 - len(np.unique(matrix.indices)) / len(X) < most_shared


class LowerCaseHasher(FieldHasher):
    def __init__(self, fields=None, lower=True):
        super().__init__(fields=fields)
        self.lower = lower


def test_a_subclass_keeps_its_parameters():
    assert copy.deepcopy(LowerCaseHasher(["a"], lower=False)).lower is False
