"""Tables of every kind give the matrix that their rows give as dicts."""

import csv
import datetime as dt
import io
import uuid
from decimal import Decimal

import numpy as np
import pytest
import scipy.sparse as sp

from skftrl import FieldHasher
from skftrl._hashing import encoder, rows

pa = pytest.importorskip("pyarrow")
pa_csv = pytest.importorskip("pyarrow.csv")
pa_parquet = pytest.importorskip("pyarrow.parquet")
pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

TEXTS = ["a", "", "7.0", "True", "é漢🙂", "twelve bytes", "thirteen byte", "long " * 9]
MOMENTS = [dt.datetime(2020, 2, 29), dt.datetime(1969, 7, 20, 20, 17, 40, 120_000)]
CATEGORIES = [
    *[(kind, TEXTS) for kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())],
    (pa.binary(2), [b"ab", b"\xff\x00"]),
    (pa.bool_(), [True, False]),
    (pa.int8(), [0, -128, 7]),
    (pa.uint32(), [0, 2**32 - 1]),
    (pa.int64(), [-(2**63), 2**63 - 1, 2**53 + 1, 10]),
    (pa.uint64(), [2**64 - 1, 0]),
    (pa.float32(), [-0.0, 7.0, np.nan]),
    (pa.float64(), [2.0**53, -70.0, np.nan]),
    (pa.decimal128(38, 10), [Decimal(0), Decimal("7.00"), Decimal(10**20)]),
    (pa.date32(), [dt.date(2020, 2, 29), dt.date(1900, 3, 1)]),
    (pa.time64("us"), [dt.time(0), dt.time(23, 59, 59, 5)]),
    (pa.timestamp("ms"), MOMENTS),
    (pa.timestamp("ns", "+02:00"), MOMENTS),
    (pa.null(), [None]),
]
NUMBERS = [
    (pa.string(), ["", "NA", "nan", "0", "-2.5", "1e3", "0.1234567890123456789"]),
    (pa.string_view(), ["3", " 7 ", "True", "n/a", "+1"]),
    (pa.bool_(), [True, False]),
    (pa.int64(), [0, -3, 2**63 - 1]),
    (pa.float64(), [0.1, -0.0, 1e-200, np.nan]),
    (pa.decimal128(20, 10), [Decimal(0), Decimal("0.3"), Decimal("-12345.678")]),
    (pa.null(), [None]),
]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_ROWS", 23)
    monkeypatch.setattr(encoder, "FEW_ROWS", 0)


def assert_same(actual, expected):
    assert actual.shape == expected.shape
    for part in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(actual, part), getattr(expected, part), strict=True)


def arrangements(kind, values):
    """The same kind of column whole, sliced and chunked; plain, in a dictionary and in runs."""
    rng = np.random.default_rng(0)
    entries = [*values, None]
    picks = rng.integers(len(entries), size=70)
    array = pa.array([entries[pick] for pick in picks], kind)
    indices = pa.array(picks, pa.uint8(), mask=rng.random(70) < 0.2)
    runs = pa.RunEndEncodedArray.from_arrays([*range(2, 71, 2)], array[:35])
    for whole in (array, pa.DictionaryArray.from_arrays(indices, pa.array(entries, kind)), runs):
        yield whole
        yield whole[11:60]
        yield whole[:0]
        yield pa.chunked_array([whole[3:4], whole[:0], whole[9:50], whole[1:18]])


def check_against_dicts(hasher, kind, values):
    hasher.fit([{"x": value} for value in values])
    for column in arrangements(kind, values):
        table = pa.table({"x": column})
        assert_same(hasher.transform(table), hasher.transform(table.to_pylist()))
    table = pa.table({"x": next(arrangements(kind, values))})
    expected = hasher.transform(table)
    assert_same(hasher.transform(table.to_batches()[0]), expected)
    assert_same(hasher.transform(pl.from_arrow(table)), expected)
    assert_same(hasher.transform(table.to_pandas(integer_object_nulls=True)), expected)


@pytest.mark.parametrize(("kind", "values"), CATEGORIES, ids=lambda p: str(p)[:20])
def test_categories(kind, values):
    check_against_dicts(FieldHasher(fields=["x"], categorical=["x"], n_jobs=2), kind, values)


@pytest.mark.parametrize("role", ["numeric", "binned", "smooth"])
@pytest.mark.parametrize(("kind", "values"), NUMBERS, ids=lambda p: str(p)[:20])
def test_numbers(kind, values, role):
    check_against_dicts(FieldHasher(fields=["x"], dtype=np.float64, **{role: ["x"]}), kind, values)


@pytest.mark.parametrize("kind", [pa.timestamp("ms"), pa.timestamp("ns", "-03:30"), pa.date64()])
def test_a_timestamp_is_the_text_that_arrow_casts_it_to(kind):
    if getattr(kind, "tz", None):
        pytest.importorskip("pyarrow", minversion="23", reason="it cannot cast from an offset")
    column = pa.array(MOMENTS, kind)
    hasher = FieldHasher(fields=["x"])
    text = pa.table({"x": column.cast(pa.string())})
    assert_same(hasher.transform(pa.table({"x": column})), hasher.transform(text))


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([7, None, 8], dtype="Int16"),
        pd.Series([7, None, 8], dtype="Float64"),
        pd.Series([7, None, 8], dtype="category"),
        pd.Series([7, None, 8], dtype="Sparse[float]"),
        pd.Series([7, None, 8], dtype="float16"),
        pd.Series([7, None, 8], dtype=">f8"),
        pd.Series([7, None, 8], dtype="int64[pyarrow]"),
        pd.Series([7, None, "8"], dtype="category"),
        pd.Series(["7", None, "8"], dtype="string[python]"),
        pd.Series([7.0, pd.NA, "8"], dtype=object),
        pd.Series([8, 0, pd.NaT, 0, "7"], dtype=object)[::-2],
        pd.Series(pd.Categorical([7, None, 8], categories=[0.5, 7, 8])),
        pl.Series(["7", None, "8"], dtype=pl.Categorical),
        pl.Series(["7", None, "8"], dtype=pl.Enum(["8", "7", *"abcdefghijklmnop"])),
        pl.Series([7, None, "8"], dtype=pl.Object),
        pl.Series([7, None, 8], dtype=pl.Int128),
    ],
    ids=lambda column: str(column.dtype)[:20],
)
@pytest.mark.parametrize(
    "params", [{}, *({kind: ["x"]} for kind in ("numeric", "binned", "smooth"))]
)
def test_dtypes_of_pandas_and_polars(column, params):
    hasher = FieldHasher(fields=["x"], **params).fit([{"x": 7}, {"x": 8}])
    assert_same(hasher.transform(column.to_frame("x")), hasher.transform([{"x": 7}, {}, {"x": 8}]))


@pytest.mark.parametrize("n_buckets", [1000, 2**31])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_reader_gives_the_same_matrix(n_buckets, dtype):
    rng = np.random.default_rng(0)
    choices = {
        "site": ["a.org", "münchen.de", ""],
        "slot": ["1", "20", "3.0", ""],
        "user": [str(2**63 - 1), str(-(2**62) - 1)],
        "mobile": ["True", "false", ""],
        "day": ["2020-01-31", "2021-12-01", ""],
        "time": ["2020-01-31 10:00:00", "2020-01-31T10:00:00.250", ""],
        "price": ["0", "0.25", "-19.5", ""],
        "score": ["0", "3", ""],
        "count": ["0", "3", "1200", "-1", ""],
        "nothing": [""],
    }
    lines = [",".join(rng.choice(values) for values in choices.values()) for _ in range(100)]
    log = "\n".join([",".join(choices), *lines]).encode()
    hasher = FieldHasher(
        n_buckets, numeric=["price", "score"], binned=["count"], interactions="pairs", dtype=dtype
    )
    expected = hasher.fit_transform(csv.DictReader(io.StringIO(log.decode())))
    small_blocks = pa_csv.ReadOptions(block_size=500)
    for n_jobs, batches in enumerate(
        [
            [pd.read_csv(io.BytesIO(log))],
            [pd.read_csv(io.BytesIO(log), dtype=str).iloc[:, ::-1].assign(other=0.5)],
            [pl.read_csv(log, try_parse_dates=True)],
            [pa_csv.read_csv(io.BytesIO(log), small_blocks)],
            pd.read_csv(io.BytesIO(log), chunksize=33),
            pl.read_csv(log, infer_schema=False).iter_slices(30),
        ],
        start=1,
    ):
        hasher.set_params(n_jobs=n_jobs)
        actual = sp.vstack([hasher.transform(batch) for batch in batches], format="csr")
        assert_same(actual, expected)


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="pyarrow is too old")
def test_uuids_from_parquet(tmp_path):
    ids = [uuid.UUID(int=3**80), None, uuid.UUID(int=5)] * 20
    column = pa.array([value and value.bytes for value in ids], pa.uuid())
    pa_parquet.write_table(pa.table({"x": column}), path := tmp_path / "ids.parquet")
    hasher = FieldHasher(fields=["x"])
    expected = hasher.transform([{"x": value and str(value)} for value in ids])
    category = pd.DataFrame({"x": pd.Categorical(ids)})
    for table in (pd.read_parquet(path), pa_parquet.read_table(path), category):
        assert_same(hasher.transform(table), expected)
    # polars gives plain bytes, which cannot be told from any others.
    for X in (pl.read_parquet(path), pl.read_parquet(path).to_dicts()):
        with pytest.warns(
            UserWarning, match="'x' holds 16 bytes.*UUID.*convert the column to text"
        ):
            hasher.set_params(strict=True).transform(X)


@pytest.mark.parametrize(
    "values",
    [
        [2**70, None, 1],
        list(pd.cut([1, 2, 9], [0.5, 5, 9.5])),
        list(pd.period_range("2020", "2021"))[:3],
    ],
)
def test_pandas_categories_of_any_type(values):
    hasher = FieldHasher(fields=["x"], categorical=["x"])
    expected = hasher.transform([{"x": value and str(value)} for value in values])
    column = pd.Series(values, dtype=object).astype("category")
    assert_same(hasher.transform(column.to_frame("x")), expected)


@pytest.mark.parametrize("dtype", ["Sparse[float32]", ">f4", "Float32", "float32[pyarrow]"])
def test_float32_ids_that_have_lost_digits(dtype):
    with pytest.raises(ValueError, match=r"above 2\*\*24"):
        FieldHasher().fit_transform(pd.Series([2.0**25], dtype=dtype).to_frame("x"))


def test_short_text_and_long_integers_from_buffers():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("0012.:-"), size % 11)) for size in range(3000)]
    texts += ["TRUE", "False", "falsy", "trues", "10:30", "10:30:00", "-0.0", "\0", "a\0\0\0"]
    integers = [int(2**power) for power in rng.uniform(0, 64, len(texts))]
    table = pa.table({"a": texts, "b": pa.array(texts, pa.string_view()), "c": np.uint64(integers)})
    hasher = FieldHasher(2**32, categorical=["a", "b"])
    assert_same(hasher.fit_transform(table), hasher.transform(table.to_pylist()))


def test_integers_of_every_length_within_32_bits():
    ends = [10**size + step for size in range(10) for step in (-1, 0)]
    integers = [*ends, 2**32 - 1, *(2 ** np.random.default_rng(0).uniform(0, 32, 3000)).astype(int)]
    hasher = FieldHasher(2**32, fields=["x"])
    expected = hasher.transform([{"x": str(number)} for number in integers])
    for kind in (pa.int64(), pa.uint32()):
        assert_same(hasher.transform(pa.table({"x": pa.array(integers, kind)})), expected)


def test_column_order_does_not_matter():
    frame = pd.DataFrame({"b": ["x"], 3: [5], "a": ["y"]})
    hasher = FieldHasher(binned=[3], interactions="pairs")
    assert_same(hasher.fit_transform(frame), hasher.fit_transform(frame.iloc[:, ::-1]))


@pytest.mark.parametrize(
    ("column", "params", "message"),
    [
        (pa.array([0.5]), {}, "0.5 is not a whole number.*`smooth`.*`infer=True`"),
        (pa.array([Decimal("0.5")]), {}, "not a whole number"),
        (pa.array([2.0**53 + 2]), {}, r"above 2\*\*53.*as text"),
        (pa.array([np.inf]), {}, "as text"),
        (pa.array([2.0**25], pa.float32()), {}, r"above 2\*\*24"),
        (pa.array([[[1]]]), {}, "Convert it to text"),
        (pa.array([dt.timedelta(1)]), {}, "Convert it to text"),
        (pa.array(["many"]), {"binned": ["x"]}, "'many' is not a number"),
        (pa.array(MOMENTS), {"numeric": ["x"]}, "not a number"),
        (pa.array([np.inf]), {"binned": ["x"]}, "infinite"),
        (pa.array([1e19]), {"smooth": ["x"]}, r"beyond 2\*\*63"),
        (pa.array(["1,5", "x1"]), {"smooth": ["x"]}, "is not a number"),
        (pa.array(["2026-02-30"]), {"times": ["x"]}, "not a time"),
        (pa.array([17]), {"times": ["x"]}, "not a time"),
        (pa.array([{"a": "b"}]), {}, "weight of an item must be a number"),
        (pa.array([{"a": np.inf}]), {}, "infinite"),
        (pa.array([[("a", 3e38)] * 2], pa.map_(pa.string(), pa.float64())), {}, "too large"),
        (pa.ListArray.from_arrays([0, 10**6 + 1], np.zeros(10**6 + 1, "i1")), {}, "the limit"),
        (pa.array([1e300]), {"numeric": ["x"]}, "too large"),
    ],
)
def test_refused_columns_are_named(column, params, message):
    with pytest.raises(ValueError, match=f"column 'x'.*{message}"):
        FieldHasher(**params).fit_transform(pa.table({"x": column}))


def test_absent_and_repeated_columns():
    hasher = FieldHasher(fields=["a", "b"])
    for method in (hasher.fit, hasher.transform):
        with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
            method(pl.DataFrame({"a": [1]}))
        with pytest.raises(ValueError, match=r"more than one column named \['a'\]"):
            method(pd.DataFrame([[1, 2, 3]], columns=["a", "a", "b"]))


@pytest.mark.filterwarnings("ignore:.*share a bucket")
def test_explain_reads_tables_as_it_reads_dicts():
    table = pa.table({"a": pa.array(["x", None, "x"]).dictionary_encode(), "b": [7.0, 7, None]})
    hasher = FieldHasher(10, interactions="pairs").fit(table)
    model = type("Model", (), {"coef_": np.arange(60.0).reshape(2, 30)})
    expected = hasher.explain(model, table.to_pylist())
    for X in (table, table.to_pandas(), pl.from_arrow(table)):
        assert hasher.explain(model, X) == expected
    assert pd.DataFrame(expected).shape == pl.DataFrame(expected).shape == (7, 3)
