"""`infer`, `strict`, and the warnings about input that would make a poor model."""

import csv
import datetime as dt
import io
import pickle
import warnings

import numpy as np
import pytest
from hashing_support import rows_of, same
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skftrl import FieldHasher, FTRLClassifier, OnlinePipeline

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pytest.importorskip("pyarrow")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SENTENCES = [f"this is note number {i}" for i in range(40)]
MOMENTS = [dt.datetime(2026, 3, 4) + dt.timedelta(minutes=77 * i) for i in range(40)]


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("smooth", [1.5, None, 2]),
        ("smooth", ["1.5", "NA", "", "-2e3"]),
        ("smooth", [*"12345", "?"]),
        ("smooth", [dt.timedelta(1)]),
        ("smooth", [None] * 3000 + [1]),
        ("time", MOMENTS),
        ("time", ["2026-03-04", "null"]),
        ("text", SENTENCES),
        ("text", SENTENCES[:1]),
        ("text", [f"search {i}" for i in range(100)]),
        ("category", ["New York City", "Rio de Janeiro"] * 20),
        ("category", ["New York"]),
        ("category", [f"https://a.org/b/c/{i}" for i in range(40)]),
        ("category", ["10001", "02134"]),
        ("category", ["68fd1e64", "7e091613", "25523412"]),
        ("category", [True, "False"]),
        ("category", [[1, 2], 3]),
        ("category", [None, "", np.nan]),
    ],
)
def test_inferred_kinds(kind, values):
    warnings.filterwarnings("ignore", ".*is no number")
    for X in (rows_of(values), pd.DataFrame({"x": values})):
        assert FieldHasher(infer=True).fit(X).kinds_ == {"x": kind}


def test_named_kinds_win_and_fields_name_none():
    row = {"a": 1, "b": 2, "c": 3, "d": 4, "ignored": 5}
    hasher = FieldHasher(fields=list("abcd"), infer=True, categorical=["a"], binned=["b"]).fit(
        [row]
    )
    assert hasher.kinds_ == {"a": "category", "b": "binned", "c": "smooth", "d": "smooth"}
    assert hasher.set_params(numeric=["c"]).kinds_["c"] == "numeric"
    assert hasher.set_params(infer=False).kinds_["d"] == "category"
    with pytest.raises(NotFittedError, match="infer"):
        hasher.set_params(infer=True, categorical=[]).transform([row])


def test_inferring_needs_fitting_and_a_settled_kind_stays():
    hasher = FieldHasher(fields=["x"], infer=True)
    assert get_tags(hasher).requires_fit
    assert not hasattr(hasher, "kinds_")
    for call in (check_is_fitted, lambda hasher: hasher.transform([{}])):
        with pytest.raises(NotFittedError):
            call(hasher)
    with pytest.raises(ValueError, match="needs a row"):
        hasher.fit(pd.DataFrame({"x": []}))
    with pytest.warns(UserWarning, match="'a' is no number"):
        hasher.partial_fit(rows_of(range(100))).partial_fit(rows_of([*"abcdefgh"] * 99))
    assert hasher.kinds_ == {"x": "smooth"}
    assert not hasattr(clone(hasher), "kinds_")


def test_inferred_kinds_are_saved():
    skops = pytest.importorskip("skops.io")
    rows = [{0: 1.5, "at": "2026-03-04", "note": SENTENCES[0]}]
    hasher = FieldHasher(infer=True).fit(rows)
    for other in (
        pickle.loads(pickle.dumps(hasher)),
        skops.loads(skops.dumps(hasher), trusted=[FieldHasher]),
    ):
        assert other.kinds_ == {0: "smooth", "at": "time", "note": "text"}
        assert same(other.transform(rows), hasher.transform(rows))


def test_a_file_read_as_text_gives_the_matrix_of_its_parsed_values():
    rng = np.random.default_rng(0)
    columns = {
        "price": ["0.10", "1e3", "-19.5", "", "NA"],
        "count": ["0", "3", "1200", ""],
        "user": [str(2**62 + 1), "17"],
        "mobile": ["True", "False"],
        "at": ["2026-03-04 10:00:00", "2026-03-05 23:59:59", ""],
        "site": ["a.org", "b.org", ""],
    }
    lines = [[*map(rng.choice, columns.values()), note] for note in SENTENCES]
    file = "\n".join(map(",".join, [[*columns, "note"], *lines]))
    hasher = FieldHasher(infer=True)
    expected = hasher.fit_transform(csv.DictReader(io.StringIO(file)))
    assert " ".join(hasher.kinds_.values()) == "time smooth category text smooth category smooth"
    for table in (
        pd.read_csv(io.StringIO(file), dtype=str, keep_default_na=False),
        pd.read_csv(io.StringIO(file), parse_dates=["at"]),
        pl.read_csv(file.encode(), infer_schema=False),
        pl.read_csv(file.encode(), try_parse_dates=True),
    ):
        assert same(clone(hasher).fit_transform(table), expected)


@pytest.mark.parametrize(
    ("first", "later", "text", "parameter"),
    [
        *[(1, text, text, "smooth") for text in ("68fd1e64", "7e091613", "007", "1_0")],
        (1, np.inf, "inf", "smooth"),
        ("2026-03-04", "03/04/2026", "03/04/2026", "times"),
        ("2026-03-04", 7, "7", "times"),
    ],
)
@pytest.mark.parametrize("container", [list, pd.DataFrame])
def test_a_misfit_is_a_category_with_one_warning(first, later, text, parameter, container):
    hasher = FieldHasher(1000, infer=True).fit(rows_of([first]))
    with pytest.warns(UserWarning, match=f"'x' was inferred.*`{parameter}`") as caught:
        matrix = hasher.transform(container(rows_of([later])))
    assert [warning.filename for warning in caught] == [__file__]
    assert same(matrix[:, -2000:-1000], FieldHasher(1000).fit_transform(rows_of([text])))
    assert matrix.nnz == 1
    assert same(hasher.transform(container(rows_of([later]))), matrix)


@pytest.mark.parametrize(
    ("values", "remedy"),
    [(SENTENCES, "`text`"), (MOMENTS, "`times`"), (list(map(str, MOMENTS[:10])) * 4, "`times`")],
)
@pytest.mark.parametrize("size", [1, 40])
def test_a_category_that_is_evidently_another_kind(values, remedy, size):
    hasher = FieldHasher(fields=["x"])
    with pytest.warns(UserWarning, match=f"'x' is a category.*{remedy}.*`infer=True`") as caught:
        for start in range(0, 40, size):
            hasher.partial_fit(rows_of(values[start : start + size]))
    assert len(caught) == 1
    pickle.loads(pickle.dumps(hasher)).partial_fit(rows_of(values))
    assert FieldHasher(fields=["x"]).transform(rows_of(values)).nnz == 40
    with pytest.warns(UserWarning, match=remedy):
        FieldHasher().fit(pl.DataFrame({"x": values}))
    assert FieldHasher(categorical=["x"]).fit_transform(rows_of(values)).nnz == 40


@pytest.mark.parametrize(
    "values", [SENTENCES[:3] * 20, [dt.date(2026, 3, 4), dt.date(2026, 3, 5)] * 20, range(40)]
)
def test_true_categories_get_no_warning(values):
    assert FieldHasher().fit_transform(rows_of(values)).nnz == len(values)


@pytest.mark.parametrize(
    ("later", "text"), [(0.1, "0.1"), (np.float32(0.1), "0.1"), ({"os": "ios"}, "os=ios")]
)
@pytest.mark.parametrize("container", [list, pd.DataFrame])
def test_an_inferred_category_takes_anything_as_its_text(later, text, container):
    hasher = FieldHasher(infer=True).fit(rows_of(["a"]))
    assert same(hasher.transform(container(rows_of([later]))), hasher.transform(rows_of([text])))


@pytest.mark.parametrize("n_rows", [1, 3, 40_000])
def test_a_renamed_field(n_rows):
    hasher = FieldHasher(fields=["site", "user"])
    hasher.transform([{"site": "a"}] * n_rows)
    hasher.transform([{"site": "a", "label": 1}] * n_rows + [{"user": None}])
    renamed = [{"site": "a", "user_id": 7}] * n_rows
    with pytest.warns(UserWarning, match=r"fields \['user'\].*keys \['user_id'\].*renamed"):
        hasher.transform(renamed)
    assert hasher.transform(renamed).nnz == 2 * n_rows


@pytest.mark.parametrize("method", ["fit", "partial_fit", "transform", "fit_transform"])
@pytest.mark.parametrize("n_rows", [1, 3])
@pytest.mark.parametrize("container", [list, pd.DataFrame])
def test_strict(method, n_rows, container):
    hasher = FieldHasher(fields=["a", "b"], strict=True)
    assert hasher.transform([{"a": 1}]).nnz == 2
    with pytest.raises(ValueError, match=r"\['c'\], which are not among the fields"):
        getattr(hasher, method)(container([{"a": 1, "c": 2}] * n_rows))


def test_a_raw_table_in_one_line():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "price": rng.lognormal(3, 1, 4000),
            "at": np.datetime64("2026-03-04") + rng.integers(10**7, size=4000).astype("m8[s]"),
            "note": [f"order {i} was {rng.choice(['Fine', 'BROKEN'])}" for i in range(4000)],
        }
    )
    votes = [table["price"].between(10, 40), table["at"].dt.hour < 12, table["note"].str[-1] == "N"]
    y = np.sum(votes, axis=0) >= 2
    model = OnlinePipeline(
        [("hash", FieldHasher(infer=True)), ("model", FTRLClassifier(random_state=0))]
    )
    assert model.fit(table[:3000], y[:3000]).score(table[3000:], y[3000:]) > 0.93
