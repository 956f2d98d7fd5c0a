"""FieldHasher as a scikit-learn transformer, and `explain`."""

import copy
import datetime as dt
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skftrl import FieldHasher

ROWS = [{"a": i % 2, "b": f"v{i % 3}", "price": i % 4 / 2, "count": i} for i in range(40)]
XOR = [int(row["a"] == (row["b"] == "v0")) for row in ROWS]


@pytest.fixture
def hasher():
    return FieldHasher(64, numeric=["price"], binned=["count"], interactions=[("a", "b")]).fit(ROWS)


def same(left, right):
    return left.shape == right.shape and (left != right).nnz == 0


@pytest.mark.parametrize("n_rows", [0, 1, 2, 40])
@pytest.mark.parametrize(("n_buckets", "index_type"), [(2, np.int32), (2**30, np.int64)])
def test_output_is_canonical(hasher, n_rows, n_buckets, index_type):
    matrix = hasher.set_params(n_buckets=n_buckets).transform(ROWS[:n_rows])
    rebuilt = sp.csr_matrix((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
    rebuilt.check_format(full_check=True)
    assert rebuilt.has_canonical_format
    assert type(matrix) is sp.csr_matrix
    assert vars(matrix).keys() == vars(rebuilt).keys()
    assert matrix.shape[0] == n_rows
    assert matrix.dtype == np.float32
    assert matrix.indices.dtype == matrix.indptr.dtype
    assert matrix.indices.dtype == index_type or n_rows == 0  # where SciPy's releases differ
    assert matrix.nnz == len(matrix.data) == np.count_nonzero(matrix.data)


def test_single_rows_are_independent_matrices(hasher):
    spoiled = hasher.transform(ROWS[:1])
    spoiled.indices[:] = 0
    spoiled.resize(3, 3)
    assert same(sp.vstack([hasher.transform([row]) for row in ROWS]), hasher.transform(ROWS))


def test_numeric_values():
    values = [2.5, "2.5", np.float32(2.5), Decimal("2.5"), True, None, "", "NA", np.nan, 0, 1e-60]
    matrix = FieldHasher(numeric=["x"]).fit_transform({"x": value} for value in values)
    assert matrix.data.tolist() == [2.5, 2.5, 2.5, 2.5, 1]
    assert matrix.shape == (11, 1)


def test_fields_make_it_stateless(hasher):
    unfitted = clone(hasher)
    assert get_tags(unfitted).requires_fit
    with pytest.raises(NotFittedError):
        unfitted.transform(ROWS)
    unfitted.set_params(fields=np.array(["price", "count", "b", "a"]))
    assert not get_tags(unfitted).requires_fit
    check_is_fitted(unfitted)
    assert same(unfitted.transform(map(MappingProxyType, ROWS)), hasher.transform(ROWS))


def test_the_first_batch_decides_the_fields():
    hasher = FieldHasher(10).partial_fit([{"b": 1}, {"a": 2}])
    with pytest.warns(UserWarning) as caught:
        hasher.partial_fit([{"c": 3}])
    assert "['c'] were not in the first batch" in str(caught[0].message)
    assert hasher.feature_names_in_.tolist() == ["a", "b"]
    assert hasher.n_features_in_ == 2
    hasher = FieldHasher(10).partial_fit([{"b": 1}, {"a": 2}])
    with pytest.warns(UserWarning, match="If a field was renamed"):
        assert hasher.transform([{"c": 3}]).indices.tolist() == [0, 10]
    assert hasher.fit([{"c": 3}]).feature_names_in_.tolist() == ["c"]


def test_new_parameters_are_noticed(hasher):
    width = hasher.transform(ROWS).shape[1]
    assert hasher.set_params(n_buckets=65).transform(ROWS).shape[1] == width + 3
    hasher.dtype = "float64"
    assert hasher.transform(ROWS).dtype == np.float64


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"numeric": ["prize"]}, r"`numeric` names \['prize'\]"),
        ({"numeric": ["a"], "binned": ["a"]}, "both `numeric` and `binned`"),
        ({"binned": "count"}, "`binned` must be a list"),
        ({"fields": iter("ab")}, "`fields` must be a list"),
        ({"fields": []}, "no fields"),
        ({"fields": [1, "1"]}, "more than once"),
        ({"fields": [0.5]}, "string or an integer"),
        ({"interactions": "all"}, "'pairs' or a list of tuples"),
        ({"interactions": ("a", "b")}, "'pairs' or a list of tuples"),
        ({"interactions": [("a",)]}, "two fields or more"),
        ({"interactions": [("a", "a")]}, "more than once"),
        ({"interactions": [("a", "b"), ("b", "a")]}, "more than once"),
        ({"interactions": [("a", "z")]}, r"`interactions` names \['z'\]"),
        ({"interactions": [("a", "b")], "numeric": ["a"]}, "cannot be crossed"),
        *[({"n_buckets": n}, "from 2 to") for n in (1, 2**32 + 1, 8.0, None, {"a": 0})],
        ({"n_buckets": {"z": 8}}, "`n_buckets` names 'z'"),
        *[({"dtype": dtype}, "`dtype` must") for dtype in (int, None, "nonsense")],
        ({"n_jobs": 0}, "`n_jobs` must"),
        ({"n_buckets": 10**400}, "from 2 to"),
        ({"smooth": ["a"], "text": ["a"]}, "both `smooth` and `text`"),
        ({"times": ["when"]}, r"`times` names \['when'\]"),
        ({"infer": "yes"}, "`infer` must be True or False"),
        ({"strict": None}, "`strict` must be True or False"),
        ({"fields": range(5000), "interactions": "pairs"}, "12,497,500 crosses.*limit"),
    ],
)
def test_bad_parameters(params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        FieldHasher(**params).fit(ROWS)


@pytest.mark.parametrize("X", [ROWS[0], "text", None, np.eye(2), [["a"]], sp.eye(2).tocsr()])
def test_bad_input(hasher, X):
    for method in (hasher.fit, hasher.transform):
        with pytest.raises(TypeError, match="table, or a list of dicts"):
            method(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[
            ("a", value)
            for value in (0.5, 2.0**54, np.float32(2**25), Decimal("0.5"), [[1]], [0.5])
        ],
        *[("a", value) for value in (np.timedelta64(1, "s"), "\ud800")],
        *[("price", value) for value in ("cheap", np.inf, 1e39, 10**400, dt.date.min)],
        *[("count", value) for value in ("inf", np.timedelta64(1, "s"))],
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_refused_value_is_named_and_changes_nothing(hasher, name, value):
    before = pickle.dumps(hasher)
    with pytest.raises(ValueError, match=f"column '{name}'"):
        hasher.fit_transform([{**ROWS[0], "new": 1, name: value}])
    assert pickle.dumps(hasher) == before


def test_copies(hasher):
    expected = hasher.transform(ROWS)
    assert b"Encoder" not in pickle.dumps(hasher)
    for other in (pickle.loads(pickle.dumps(hasher)), copy.deepcopy(hasher)):
        assert same(other.transform(ROWS), expected)


@pytest.mark.parametrize("n_buckets", [64, {"a": 8}, {"a": 8, ("a", "b"): 16}])
def test_skops(hasher, n_buckets):
    skops = pytest.importorskip("skops.io")
    other = skops.loads(skops.dumps(hasher.set_params(n_buckets=n_buckets)), trusted=[FieldHasher])
    assert other.get_params() == hasher.get_params()
    assert same(other.transform(ROWS), hasher.transform(ROWS))


def test_damaged_and_newer_states(hasher):
    state = hasher.__getstate__()
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        FieldHasher().__setstate__({**state, "_format": 99})
    for key in state:
        if key not in hasher.get_params():  # a parameter that is absent gets its default
            with pytest.raises(ValueError, match="damaged"):
                FieldHasher().__setstate__({name: state[name] for name in state.keys() - {key}})
        for junk in ("junk", [[None]]):
            other = FieldHasher()
            with pytest.raises((ValueError, TypeError)):
                other.__setstate__({**state, key: junk})
                other.transform(ROWS)


def test_many_threads(hasher):
    shared = copy.deepcopy(hasher)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda row: shared.transform([row]), ROWS * 10))
    assert same(sp.vstack(rows), hasher.transform(ROWS * 10))


def test_a_search_finds_the_cross():
    pipeline = make_pipeline(FieldHasher(64, fields=["a", "b"]), LogisticRegression())
    search = GridSearchCV(pipeline, {"fieldhasher__interactions": [(), "pairs"]}, cv=2)
    assert search.fit(ROWS, XOR).best_params_ == {"fieldhasher__interactions": "pairs"}
    assert search.best_score_ == 1


@pytest.mark.parametrize("n_jobs", [10**400, -(10**400)], ids=["positive", "negative"])
def test_a_huge_number_of_jobs_is_all_or_one(hasher, n_jobs):
    table = pytest.importorskip("pyarrow").Table.from_pylist(ROWS * 1000)
    expected = hasher.transform(table)
    assert same(hasher.set_params(n_jobs=n_jobs).transform(table), expected)


def test_many_numeric_fields():
    names = [f"x{i:05}" for i in range(20_000)]
    matrix = FieldHasher(fields=names, numeric=names).transform([{"x00007": 2}, {"x19999": 3}])
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([7, 19_999], [2, 3])


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs a timer that signals")
@pytest.mark.parametrize("value", ["x", ["x"] * 100_000], ids=["plain", "list"])
def test_ctrl_c_stops_the_hashing_of_dicts(value):
    last = type("Row", (dict,), {"get": lambda *_: pytest.fail("it went on to the end")})()
    rows = [{"a": value}] * (20_000_000 // len(value)) + [last]
    hasher = FieldHasher(fields=["a"])
    hasher.transform(rows[:10])
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            hasher.transform(rows)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="scikit-learn is too old")
@pytest.mark.parametrize("n_rows", [1, 5])
def test_sparse_arrays_on_request(hasher, n_rows):
    with config_context(sparse_interface="sparray"):
        array = hasher.transform(ROWS[:n_rows])
    assert type(array) is sp.csr_array
    assert same(array, hasher.transform(ROWS[:n_rows]))


def test_column_transformer():
    pytest.importorskip("pyarrow")
    frame = pytest.importorskip("pandas").DataFrame(ROWS)
    transformer = make_column_transformer((FieldHasher(), ["a", "b"])).fit(frame)
    assert same(transformer.transform(frame), FieldHasher(fields=["a", "b"]).transform(ROWS))


@pytest.mark.slow
def test_dicts_need_no_pyarrow():
    script = """
import sys
sys.modules.update(pyarrow=None, pandas=None, polars=None)
from skftrl import FieldHasher
print(FieldHasher().fit_transform([{"a": 1, "b": "x"}]).nnz)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "2"


def test_explain_lists_each_value_once():
    rows = [
        {"id": 7, "n": 8, "x": 1},
        {"id": "7.0", "n": 9},
        {"id": dt.date(2020, 1, 2), "n": -0.5},
        {"id": "2020-01-02 00:00:00", "n": 0},
        {},
    ]
    # With two buckets every id collides.
    hasher = FieldHasher(2, numeric=["x"], binned=["n"], interactions="pairs").fit(rows)
    with pytest.warns(UserWarning, match=r"6 of the 12 values share.*'id & n', 4.*'id', 2"):
        result = hasher.explain(SimpleNamespace(coef_=np.arange(519)), rows)
    assert list(zip(*result.values(), strict=True)) == [
        ("x", "<per unit>", 0),
        ("n", "<missing>", 1),
        ("n", "(-0.625, -0.5]", 197),
        ("n", "0", 258),
        ("n", "[8, 10)", 335),
        ("id", "7", 516),
        ("id", "2020-01-02", 516),
        ("id", "<missing>", 515),
        ("id & n", "7 & [8, 10)", 518),
        ("id & n", "2020-01-02 & (-0.625, -0.5]", 518),
        ("id & n", "2020-01-02 & 0", 518),
        ("id & n", "<missing> & <missing>", 518),
    ]
    assert hasher.explain(SimpleNamespace(coef_=np.arange(519)), [])["field"] == ["x"]


@pytest.mark.parametrize("y", [XOR, np.arange(40) % 3])
@pytest.mark.parametrize("storage", ["densify", "sparsify"])
def test_explained_weights_add_up_to_the_margin(hasher, y, storage):
    pipeline = make_pipeline(hasher.set_params(dtype=np.float64), LogisticRegression()).fit(ROWS, y)
    model = getattr(pipeline[-1], storage)()
    row = [{**ROWS[5], "price": 1}]
    total = np.sum(hasher.explain(pipeline, row)["weight"], axis=0) + model.intercept_
    np.testing.assert_allclose(total, pipeline.decision_function(row).ravel())


def test_explain_refuses_other_models(hasher):
    with pytest.raises(ValueError, match="fitted linear model"):
        hasher.explain(LogisticRegression(), ROWS)
    with pytest.raises(ValueError, match="weights for 3 columns"):
        hasher.explain(SimpleNamespace(coef_=np.ones(3)), ROWS)
