"""A property: random rows of every kind give one matrix, whichever container holds them."""

import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

from skftrl import FieldHasher
from skftrl._hashing import encoder
from skftrl._hashing import rows as row_sources

pa = pytest.importorskip("pyarrow")
pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

WORDS = ["a", "B", "Émile", "ЖУК", "7", "7.0", "True", "", "a rather long word", "東京", "?"]


def word(rng):
    return str(rng.choice(WORDS))


def sentence(rng):
    return " ".join(word(rng) + word(rng) for _ in range(rng.integers(60)))


def number(rng):
    return float(np.round(rng.normal() * 10.0 ** rng.integers(-3, 9), rng.integers(5)))


def integer(rng):
    return int(rng.integers(-(2**63), 2**63) >> rng.integers(64))


def moment(rng):
    return dt.datetime(1950, 1, 1) + dt.timedelta(milliseconds=int(rng.integers(2**42)))


def or_none(make):
    return lambda rng: None if rng.random() < 0.15 else make(rng)


def several(make, size=None):
    return lambda rng: [or_none(make)(rng) for _ in range(size or rng.integers(5))]


def pairs(rng):
    return list({word(rng): or_none(number)(rng) for _ in range(rng.integers(4))}.items())


def mixed(make):
    return lambda rng: str(make(rng)) if rng.random() < 0.9 else word(rng)


COLUMNS = [
    ("categorical", pa.string(), word),
    ("categorical", pa.int64(), integer),
    ("categorical", pa.list_(pa.string()), several(word)),
    ("categorical", pa.large_list(pa.int64()), several(integer)),
    ("categorical", pa.list_(pa.timestamp("ms")), several(moment)),
    ("categorical", pa.list_(pa.dictionary(pa.int8(), pa.string())), several(word)),
    ("categorical", pa.list_(pa.string(), 3), several(word, 3)),
    ("categorical", pa.map_(pa.string(), pa.float64()), pairs),
    ("categorical", pa.struct({"u": pa.float64()}), lambda rng: {"u": or_none(number)(rng)}),
    ("text", pa.string(), sentence),
    ("text", pa.list_(pa.string()), several(sentence)),
    ("smooth", pa.float64(), number),
    ("smooth", pa.float32(), lambda rng: float(np.float32(number(rng)))),
    ("smooth", pa.int64(), integer),
    ("smooth", pa.string(), lambda rng: str(rng.choice([number, integer])(rng))),
    ("smooth", pa.decimal128(20, 4), lambda rng: Decimal(f"{number(rng):.4f}")),
    ("smooth", pa.duration("ms"), lambda rng: moment(rng) - moment(rng)),
    ("times", pa.timestamp("ms"), moment),
    (
        "times",
        pa.timestamp("us", "America/Chicago"),
        lambda r: moment(r).replace(tzinfo=dt.timezone.utc).astimezone(ZoneInfo("America/Chicago")),
    ),
    ("times", pa.date32(), lambda rng: moment(rng).date()),
    ("times", pa.time64("us"), lambda rng: moment(rng).time()),
    ("times", pa.string(), lambda rng: moment(rng).isoformat()),
    ("numeric", pa.float64(), number),
    ("binned", pa.int64(), integer),
]
MISFITS = [(pa.string(), mixed(number)), (pa.string(), mixed(moment)), (pa.bool_(), lambda _: True)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(row_sources, "BLOCK_ROWS", 35)


def draw(make, rng):
    return [or_none(make)(rng) for _ in range(50)]


def containers(table):
    yield table
    yield pa.concat_tables([table[:7], table[7:7], table[7:8], table[8:]])
    yield pa.concat_tables([table[:3], table]).combine_chunks().to_batches()[0][3:]
    yield table.to_pandas(types_mapper=pd.ArrowDtype)
    yield table.to_pandas(integer_object_nulls=True)
    yield pl.from_arrow(table)
    yield pl.from_arrow(table).to_dicts()


def assert_all_agree(hasher, columns, fits=False):
    """`columns` gives each field's type and values. With `fits`, each container is fitted on."""
    values = zip(*(values for _, values in columns.values()), strict=True)
    rows = [dict(zip(columns, row, strict=True)) for row in values]
    hasher = hasher.fit(rows) if fits else hasher
    expected = sp.vstack([hasher.transform([row]) for row in rows], format="csr")
    table = pa.table({name: pa.array(values, kind) for name, (kind, values) in columns.items()})
    for X in (rows, *containers(table)):
        assert_same(hasher.transform(X), expected)
        assert_same(hasher.transform(X[: encoder.FEW_ROWS]), expected[: encoder.FEW_ROWS])
        if fits:
            assert_same(clone(hasher).fit_transform(X), expected)


def assert_same(actual, expected):
    for part in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(actual, part), getattr(expected, part))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(COLUMNS)))
def test_named_kinds_and_their_crosses(seed):
    rng = np.random.default_rng(seed)
    chosen = dict(zip("xy", (COLUMNS[seed], COLUMNS[rng.integers(len(COLUMNS))]), strict=True))
    roles = {}
    for name, (role, _, _) in chosen.items():
        roles.setdefault(role, []).append(name)
    hasher = FieldHasher(
        int(rng.choice([5, 2**18, 2**32])),
        fields=["x", "y"],
        interactions="pairs",
        dtype=rng.choice([np.float32, np.float64]),
        n_jobs=2,
        **roles,
    )
    columns = {name: (kind, draw(make, rng)) for name, (_, kind, make) in chosen.items()}
    assert_all_agree(hasher, columns, fits=True)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The field")
@pytest.mark.parametrize(
    ("kind", "make"), [column[1:] for column in COLUMNS[:12] + COLUMNS[15:22:2]] + MISFITS
)
def test_inferred_kinds_take_any_later_column(kind, make):
    first = {"category": "a", "smooth": 1.5, "text": "one two three", "time": "2026-03-04"}
    hasher = FieldHasher(infer=True).fit([first])
    assert list(hasher.kinds_.values()) == list(first)
    columns = dict.fromkeys(first, (kind, draw(make, np.random.default_rng(0))))
    if "timestamp" in str(kind):  # whose words depend on how many decimals its seconds have
        columns["text"] = pa.null(), [None] * 50
    assert_all_agree(hasher, columns)


RECORD = pa.struct({"age": pa.int64(), "home": pa.struct({"city": pa.string()})})
INFERRED = [
    *(column[1:] for column in COLUMNS if "dictionary" not in str(column[1])),
    *MISFITS,
    (pa.list_(pa.float64()), several(lambda rng: rng.normal(), 4)),
    (pa.list_(pa.float32(), 3), lambda rng: rng.normal(size=3).astype("f4").tolist()),
    (pa.string(), lambda rng: "|".join(rng.choice(WORDS[:4], rng.integers(1, 4)))),
    (pa.string(), lambda rng: f"{number(rng):,.2f} kg"),
    (pa.string(), lambda rng: moment(rng).strftime("%d.%m.%Y %H:%M")),
    (pa.int64(), lambda rng: int(rng.integers(16e8, 17e8))),
    (RECORD, lambda rng: {"age": or_none(integer)(rng), "home": {"city": word(rng)}}),
]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The field")
@pytest.mark.parametrize("seed", range(len(INFERRED)))
def test_every_container_teaches_the_same(seed):
    (kind, make), rng = INFERRED[seed], np.random.default_rng(seed)
    columns = {"x": (kind, draw(make, rng)), "y": (pa.string(), draw(word, rng))}
    assert_all_agree(FieldHasher(infer=True, interactions="pairs"), columns, fits=True)


@pytest.mark.parametrize("kind", [pa.list_view(pa.string()), pa.large_list_view(pa.string_view())])
def test_list_views(kind):
    values = draw(several(word), np.random.default_rng(0))
    hasher = FieldHasher(fields=["x"])
    actual = hasher.transform(pa.table({"x": pa.array(values, kind)})[3:])
    assert (actual != hasher.transform([{"x": value} for value in values[3:]])).nnz == 0


GAPPY = [
    *INFERRED,
    (pa.list_(pa.float64()), lambda rng: rng.normal(size=4).tolist()),
    (pa.list_(pa.float64()), lambda rng: rng.normal(size=rng.choice([0, 4, 4])).tolist()),
    (pa.string(), lambda rng: f"{rng.integers(999)}{rng.choice(['k', 'M'])}"),
    (pa.string(), lambda rng: moment(rng).strftime("%d/%m/%y")),
    (pa.bool_(), lambda rng: bool(rng.integers(2))),
    (pa.struct({"v": pa.list_(pa.float64())}), lambda rng: {"v": rng.normal(size=3).tolist()}),
]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The field")
@pytest.mark.parametrize("gaps", [0.3, 0.7])
@pytest.mark.parametrize("seed", range(len(GAPPY)))
def test_gaps_in_every_kind_of_column(seed, gaps, monkeypatch):
    """The same kinds and matrices, from `fit` and on a stream."""
    monkeypatch.setattr(row_sources, "BLOCK_ROWS", 5000)
    (kind, make), rng = GAPPY[seed], np.random.default_rng(seed)
    values = [None if rng.random() < gaps else make(rng) for _ in range(600)]
    rows, table = [{"x": value} for value in values], pa.table({"x": pa.array(values, kind)})

    def results(X):
        whole, streamed = FieldHasher(infer=True), FieldHasher(infer=True)
        batches = [streamed._learn(X[start : start + 150]) for start in range(0, 600, 150)]
        matrix = sp.vstack([whole.fit_transform(X), *batches], format="csr")
        return matrix, whole.describe(X), streamed.describe()

    matrix, *descriptions = results(rows)
    for X in containers(table):
        found, *found_descriptions = results(X)
        assert_same(found, matrix)
        assert found_descriptions == descriptions
