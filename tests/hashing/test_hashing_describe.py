"""`describe`, and the same table in a notebook."""

import datetime as dt
import pickle
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import sklearn
from hashing_support import fitted, rows_of
from sklearn.exceptions import NotFittedError

from skftrl import FieldHasher

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pytest.importorskip("pyarrow")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

MOMENTS = [dt.datetime(2025, 1, 1) + dt.timedelta(hours=41 * i) for i in range(200)]
SENTENCES = [f"this is note number {i}" for i in range(200)]


@pytest.mark.parametrize(
    ("values", "kind", "format"),
    [
        (range(200), "smooth", "decimal mark '.'"),
        ([f"{n},5 kg" for n in range(200)], "smooth", "decimal mark ','; unit 'kg'"),
        ([f"{n}k" for n in range(200)], "smooth", "decimal mark '.'; multipliers such as k and M"),
        ([f"{n} days" for n in range(200)], "smooth", "durations in seconds"),
        ([f"{at:%d.%m.%Y %H:%M}" for at in MOMENTS], "time", "%d.%m.%Y; day first"),
        (
            [f"{at:%m/%d/%y}" for at in MOMENTS],
            "time",
            "%m/%d/%y; month first; two-digit years from 1960",
        ),
        (
            [at.replace(tzinfo=ZoneInfo("Asia/Tokyo")) for at in MOMENTS],
            "time",
            "ISO 8601; zone Asia/Tokyo",
        ),
        (
            [1_700_000_000_000 + n for n in range(0, 10**7, 10**4)],
            "time",
            "milliseconds since 1970; zone UTC",
        ),
        (["a;b", "b;c", "c;a;b", "a"] * 50, "category", "items joined by ';'"),
        (list("abc") * 50, "category", ""),
        (SENTENCES, "text", "words"),
        ([[n / 7, 0.5] for n in range(200)], "vector", "2 numbers"),
    ],
)
def test_formats(values, kind, format):
    expected = {"field": "x", "kind": kind, "state": "settled", "format": format, "note": ""}
    assert pd.DataFrame(fitted(values).describe()).to_dict("records") == [expected]


def test_a_field_passes_through_its_states():
    hasher = FieldHasher(infer=True)

    def state_after(values):
        loaded = pickle.loads(pickle.dumps(hasher.partial_fit(rows_of(values))))
        assert loaded.describe() == hasher.describe()
        return hasher.describe()["state"][0]

    assert state_after([None, "", []]) == "empty"
    with pytest.warns(UserWarning, match="ambiguous"):
        assert state_after(["01/02/2025", "03/04/2025"]) == "ambiguous"
    assert "day first (%d/%m/%Y)" in hasher.describe()["note"][0]
    assert state_after(["25/12/2025"]) == "provisional"
    assert state_after(f"{at:%d/%m/%Y}" for at in MOMENTS) == "settled"


def test_named_fields_and_records():
    rows = [{"a": 1, "b": None, 3: 2.5, "user": {"age": n, "city": "Rome"}} for n in range(50)]
    found = (
        FieldHasher(infer=True, categorical=["a"], smooth=["b"], numeric=[3]).fit(rows).describe()
    )
    assert found["field"] == [3, "a", "b", "user.age", "user.city"]
    assert found["state"] == ["settled", "settled", "empty", "provisional", "provisional"]


@pytest.mark.parametrize("container", [list, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("params", "first", "later", "out_of_range"),
    [
        ({}, range(200), ["7", "007", None, "NA", "-1", "200", "soon", "5"], 0.25),
        ({"smooth": ["x"]}, range(200), ["007", "x", None, "NA", "-1", "200", "soon", "5"], 0.25),
        ({"numeric": ["x"]}, range(200), ["0", "x", None, "NA", "-1", "200", "soon", "5"], 0),
        ({"binned": ["x"]}, range(200), ["0", "x", None, "NA", "-1", "200", "soon", "5"], 0),
        ({"categorical": ["x"]}, range(200), [0.0, 0.5, None, np.nan, 1.0, 2.0, 3.5, 4.0], 0),
        ({}, MOMENTS, ["2025-03-04", "soon", None, "2031-01-01"], 0.25),
        ({"times": ["x"]}, MOMENTS, ["2025-03-04", "soon", None, "2031-01-01"], 0.25),
        ({}, [[n / 7, 0.5] for n in range(200)], [[0.5, 1.5], [0.5], None, [9.5, 9.5]], 0),
    ],
)
def test_shares(params, first, later, out_of_range, container):
    hasher = fitted(first, **params)
    before = pickle.dumps(hasher)
    found = hasher.describe(container(rows_of(later * 10)))
    shares = [found[name] for name in ("missing", "unreadable", "out_of_range")]
    assert shares == [[0.25], [0.25], [out_of_range]]
    assert pickle.dumps(hasher) == before


def test_shares_of_sparse_dicts_and_of_no_rows():
    rows = [{f"k{n % 10}": n} for n in range(100)]
    hasher = FieldHasher(infer=True).fit(rows)
    assert hasher.describe(rows)["missing"] == [0.9] * 10
    assert hasher.describe([])["missing"] == [0] * 10


@pytest.mark.parametrize(("values", "parameter"), [(SENTENCES, "`text`"), (MOMENTS, "`times`")])
def test_a_default_category_that_is_of_another_kind(values, parameter):
    hasher = FieldHasher(fields=["x"])
    assert hasher.describe()["note"] == [""]
    assert parameter in hasher.describe(rows_of(values))["note"][0]
    with pytest.warns(UserWarning, match=parameter):
        hasher.fit(rows_of(values))
    assert parameter in pickle.loads(pickle.dumps(hasher)).describe()["note"][0]
    assert hasher.set_params(categorical=["x"]).describe(rows_of(values))["note"] == [""]


@pytest.mark.parametrize(
    ("first", "later", "note"),
    [
        ([[0.0, 0.0]] * 200, [[n / 7, 0.5] for n in range(200)], "'vector'"),
        (["unknown"] * 200, [[n / 7, 0.5] for n in range(200)], "'vector'"),
        ([[n / 7, 0.5] for n in range(200)], [[n / 7, 0.5, 1] for n in range(200)], "3 numbers"),
        ([{"a": n, "b": "c"} for n in range(200)], range(200), "'x' seem to be 'smooth'"),
        (range(0, 10**6, 5000), np.arange(200) / 7, "another size"),
        ([f"t{n % 20}" for n in range(200)], [f"t{n % 20}|t{n % 7}" for n in range(200)], "'|'"),
    ],
)
def test_rows_that_no_longer_fit(first, later, note):
    hasher = fitted(first)
    assert not any(hasher.describe(rows_of(first))["note"])
    assert note in hasher.describe(rows_of(later))["note"][0]


def test_a_notebook_shows_the_table():
    hasher = FieldHasher(infer=True)
    with pytest.raises(NotFittedError):
        hasher.describe()
    assert "provisional" not in hasher._repr_html_()
    hasher.fit([{"<b>": "3 kg"}])
    for html in (hasher._repr_html_(), hasher._repr_mimebundle_()["text/html"]):
        assert all(cell in html for cell in (">&lt;b&gt;<", ">provisional<", "unit &#x27;kg"))
    with sklearn.config_context(display="text"):
        assert not hasattr(hasher, "_repr_html_")
        assert list(hasher._repr_mimebundle_()) == ["text/plain"]
