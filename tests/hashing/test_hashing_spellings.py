"""Columns as people write them give the matrix of the clean column, and ids stay ids."""

import datetime as dt
import io
import unicodedata

import numpy as np
import pytest
from hashing_support import hashed, rows_of, same
from sklearn.base import clone

from skftrl import FieldHasher

pa = pytest.importorskip("pyarrow")
pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

N = 150
RNG = np.random.default_rng(0)
MOMENTS = [
    dt.datetime(2024, 1, 1) + dt.timedelta(minutes=int(n)) for n in RNG.integers(1e6, size=N)
]
DAYS = [at.date() for at in MOMENTS]
AMOUNTS = (RNG.lognormal(6, 3, N) * RNG.choice([1, 1, -1], N)).round(2).tolist()
COUNTS = RNG.integers(3_000_000, size=N).tolist()
DURATIONS = [dt.timedelta(seconds=int(n)) for n in RNG.integers(300_000, size=N)]
FLAGS = (RNG.random(N) < 0.5).tolist()
NAMES = RNG.choice(["café", "Zürich", "New York", "x"], N).tolist()
TAGS = [RNG.choice(list("abcdefg"), RNG.integers(1, 5), replace=False).tolist() for _ in range(N)]
SWAP_MARKS = str.maketrans(",.", ".,")

TIME_FORMATS = [
    *("%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%Y%m%dT%H%M%S", "%Y-%m-%d %H:%M:%S,123"),
    *("%Y-%m-%dt%H:%M:%S+05:30", "%G-W%V-%uT%H:%M", "%Y-%jT%H:%M", "%Y/%m/%d %H:%M:%S"),
    *("%m/%d/%Y %H:%M", "%d/%m/%Y %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p", "%Y%m%d%H%M%S"),
    *("%d %B %Y %H:%M", "%b %d, %Y at %I:%M %p", "%a, %d %b %Y %H:%M:%S GMT", "%a %b %d %X %Y"),
    "[%d/%b/%Y:%H:%M:%S -0700]",
]
DATE_FORMATS = ["%Y-%m-%d", "%Y%m%d", "%d.%m.%Y", "%m/%d/%Y", "%d-%b-%Y", "%B %d, %Y", "%Y.%m.%d"]
SPELLINGS = [
    *((MOMENTS, lambda at, form=form: at.strftime(form)) for form in TIME_FORMATS),
    *((DAYS, lambda at, form=form: at.strftime(form)) for form in DATE_FORMATS),
    (DAYS, lambda at: f"{at.day}/{at.month}/{at.year}"),
    (DAYS, lambda at: int(at.strftime("%Y%m%d"))),
    (MOMENTS, lambda at: int(at.replace(tzinfo=dt.timezone.utc).timestamp())),
    (MOMENTS, lambda at: str(int(at.replace(tzinfo=dt.timezone.utc).timestamp() * 1000))),
    (AMOUNTS, lambda x: f" {x} "),
    (AMOUNTS, lambda x: f"{x:,.2f}"),
    (AMOUNTS, lambda x: f"{x:,.2f}".translate(SWAP_MARKS)),
    (AMOUNTS, lambda x: f"{x}".replace(".", ",")),
    (AMOUNTS, lambda x: f"{x:,.2f}".replace(",", "'")),
    (AMOUNTS, lambda x: f"{x:,.2f}\xa0€".replace(",", "\u202f").replace(".", ",")),
    (AMOUNTS, lambda x: f"${x:,.2f}"),
    (AMOUNTS, lambda x: f"${x:,.2f}" if x >= 0 else f"(${-x:,.2f})"),
    (AMOUNTS, lambda x: f"EUR {x}"),
    (AMOUNTS, lambda x: f"{x}%"),
    (AMOUNTS, lambda x: f"{x} kg"),
    (COUNTS, lambda n: f"{n:,}"),
    (COUNTS, lambda n: f"{n:,}".replace(",", " ")),
    (COUNTS, lambda n: f"{n:,}".replace(",", ".")),
    ([n % 20_000 for n in COUNTS], lambda n: f"{n:,}"),
    ([n % 20_000 for n in COUNTS], lambda n: f"{n:,}".replace(",", ".")),
    (AMOUNTS, lambda x: "".join(chr(0xFEE0 + ord(sign)) for sign in str(x))),
    (DURATIONS, str),
    (DURATIONS, lambda span: str(pd.Timedelta(span))),
    (DURATIONS, lambda span: pd.Timedelta(span).isoformat()),
    (DURATIONS, lambda span: np.timedelta64(span).astype("m8[ms]")),
    *((FLAGS, spell) for spell in (int, float, str, lambda flag: f" {flag}".upper())),
    (NAMES, lambda name: f" {name}\t".replace("w ", "w\xa0")),
    (NAMES, lambda name: unicodedata.normalize("NFD", name)),
    *((TAGS, separator.join) for separator in ("|", ",", "; ")),
]


@pytest.mark.parametrize(("clean", "spell"), SPELLINGS, ids=[ascii(f(x[1])) for x, f in SPELLINGS])
def test_every_spelling_gives_the_clean_matrix(clean, spell):
    spelled, expected = [*map(spell, clean), None], hashed([*clean, None])
    for X in (rows_of(spelled), pd.DataFrame({"x": spelled})):
        hasher = FieldHasher(infer=True)
        assert same(hasher.fit_transform(X), expected)
        assert same(hasher.transform(rows_of(spelled[1:2])), expected[[1]])
        assert same(hasher.transform(rows_of(clean)), expected[:-1])


@pytest.mark.parametrize(
    "spell",
    [
        lambda n: f"{n % 100_000:05}",
        lambda n: f"{n % 100_000:05}-{n % 9973:04}",
        lambda n: f"+1415{n:07}",
        lambda n: f"(415) {n % 1000:03}-{n % 9973:04}",
        lambda n: f"{201 + n % 700}{n:07}",
        lambda n: f"0171 {n:07}",
        lambda n: f"6{n % 97:02} {n % 991:03} {n % 997:03}",
        lambda n: f"{n % 5}.{n % 13}.{n % 29}",
        lambda n: f"{1 + n % 12}.{1 + n % 11}.{10 + n % 19}",
        lambda n: f"10.{n % 255}.{n % 251}.{n % 241}",
        lambda n: f"{n * 1431:08x}",
        lambda n: f"{n % 4096:x}",
        lambda n: f"{n % 40}{'ABCDEF'[n % 6]}",
        lambda n: f"{['Smith', 'Lee', 'Kim', 'James'][n % 4]}, {['Ann', 'Lee', 'James'][n % 3]}",
        lambda n: f"{2000 + n % 20}-{n % 997:03}",
        lambda n: f"{n % 7}-{n % 5}",
        lambda n: f"P{n}",
    ],
    ids=lambda spell: spell(1234567),
)
def test_ids_stay_ids(spell):
    values = list(map(spell, COUNTS))
    hasher = FieldHasher(2**32, infer=True)
    matrix = hasher.fit_transform(rows_of(values))
    assert hasher.kinds_ == {"x": "category"}
    assert (matrix.nnz, len(set(matrix.indices))) == (N, len(set(values)))


AMBIGUOUS = [
    ([f"{1 + n % 12:02}/{1 + n % 11:02}/2025" for n in range(N)], "25/12/2025", "time", "%d/%m/%Y"),
    ([f"{1 + n % 99},{n % 1000:03}" for n in COUNTS], "1,234,567", "smooth", "1234 or 1.234"),
]


@pytest.mark.parametrize(("values", "telling", "kind", "reading"), AMBIGUOUS, ids=["day", "comma"])
def test_two_readings(values, telling, kind, reading):
    with pytest.raises(ValueError, match=f"'x'.*{reading}"):
        hashed(values)
    assert FieldHasher(infer=True).fit(rows_of([*values * 40, telling])).kinds_ == {"x": kind}
    hasher = FieldHasher(infer=True)
    with pytest.warns(UserWarning, match=f"'x'.*{reading}.*Until its values tell") as caught:
        for value in values:
            hasher.partial_fit(rows_of([value]))
    assert (len(caught), hasher.kinds_) == (1, {"x": "category"})
    assert hasher.partial_fit(rows_of([telling])).kinds_ == {"x": kind}


def test_parsed_numbers_are_never_in_doubt():
    prices = [0.0, *(round(1.009 + cents / 100, 3) for cents in range(50))]
    assert FieldHasher(infer=True).fit(rows_of(prices)).kinds_ == {"x": "smooth"}


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%Y-%d-%m", "day %j of %Y"])
def test_a_format_settles_the_doubt(form):
    days = [day for day in DAYS if day.day <= 12]
    expected = FieldHasher(times=["x"]).fit_transform(rows_of(days))
    hasher = FieldHasher(times={"x": form})
    assert same(hasher.fit_transform(rows_of(day.strftime(form) for day in days)), expected)
    assert same(hasher.transform(rows_of(days)), expected)
    with pytest.raises(ValueError, match="column 'x': 'soon' is not a time in the format"):
        hasher.transform(rows_of(["soon"]))


@pytest.mark.parametrize(
    "values",
    [
        ["这个商品很好" + "快递今天收到"[: n % 6] + chr(0x4E00 + n) for n in range(N)],
        ["この商品はとても良いです" + chr(0x3042 + n % 80) for n in range(N)],
        ["สินค้าดีมากส่งเร็ว" + chr(0xE01 + n % 40) for n in range(N)],
        ["No comment was left"] * 900 + [f"parcel {n} came late" for n in range(N)],
    ],
    ids=["Chinese", "Japanese", "Thai", "stock"],
)
def test_sentences(values):
    assert FieldHasher(infer=True).fit(rows_of(values)).kinds_ == {"x": "text"}


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_is_the_same_in_any_unit(unit):
    column = pa.array(DURATIONS, pa.duration(unit))
    hasher = FieldHasher(infer=True).fit(rows_of(DURATIONS))
    text = pd.read_csv(io.StringIO(column.to_pandas().to_frame("x").to_csv(index=False)))
    for X in (pa.table({"x": column}), text):
        assert same(hasher.transform(X), hashed(DURATIONS))


@pytest.mark.parametrize("values", [MOMENTS, DURATIONS, AMOUNTS, COUNTS, FLAGS, NAMES])
def test_one_row_of_a_frame(values):
    frame, hasher = pd.DataFrame({"x": values}), FieldHasher(infer=True)
    expected = hasher.fit_transform(frame)[[3]]
    for X in (frame[3:4], pa.Table.from_pandas(frame)[3:4]):
        assert same(hasher.transform(X), expected)


def test_vectors():
    vectors = RNG.normal([0, 100, -5], [1, 20, 0.01], (N, 3))
    hasher = FieldHasher(infer=True, dtype=np.float64)
    matrix = hasher.fit_transform(rows_of(vectors))
    z = (vectors - vectors.mean(axis=0)) / vectors.std(axis=0)
    assert hasher.kinds_ == {"x": "vector"}
    np.testing.assert_allclose(matrix[:, 1:4].toarray(), z / np.sqrt(1 + (z / 4) ** 2), atol=1e-6)
    with pytest.warns(UserWarning, match="vectors of 3 numbers"):
        assert same(hasher.transform(rows_of([[0.5]])), hasher.transform(rows_of([None])))
    for lists in ([[n, n + 1] for n in COUNTS], TAGS):
        assert FieldHasher(infer=True).fit(rows_of(lists)).kinds_ == {"x": "category"}


def test_records():
    flat = [
        {"user.age": n % 80, "user.home.city": name, "likes": {f"item{n % 50}": 0.5}}
        for n, name in zip(COUNTS, NAMES, strict=True)
    ]
    nested = [
        {"user": {"age": age, "home": {"city": city}}, "likes": likes}
        for age, city, likes in map(dict.values, flat)
    ]
    hasher = FieldHasher(infer=True, interactions=[("user.age", "user.home.city")])
    expected = hasher.fit_transform(flat)
    for X in (nested, pd.DataFrame(nested), pa.Table.from_pylist(nested)):
        assert same(hasher.fit_transform(X), expected)
        assert same(hasher.transform(nested[:1]), expected[[0]])
        assert same(hasher.transform(pd.DataFrame(flat)), expected)
        assert list(hasher.kinds_.items()) == [
            ("likes", "category"),
            ("user.age", "smooth"),
            ("user.home.city", "category"),
        ]
    assert same(clone(hasher).fit(flat).transform(nested[:1]), expected[[0]])
    chosen = FieldHasher(infer=True, fields=["user.age"], binned=["user.age"])
    assert same(chosen.fit_transform(pd.DataFrame(nested)), chosen.fit_transform(flat))


def test_limits_of_nesting_and_vectors():
    endless = {"a": "b"}
    endless["next"] = endless
    for value, limit in [(endless, "16 levels"), (np.full(16_385, 0.5), "16,384")]:
        with pytest.raises(ValueError, match=f"column 'x.*{limit}"):
            hashed([value] * 3)


@pytest.mark.parametrize("container", [list, pd.DataFrame])
@pytest.mark.parametrize("n_rows", [1, 40_000])
def test_a_name_in_another_case_is_the_field(container, n_rows):
    hasher = FieldHasher(fields=["site", "User"])
    expected = hasher.transform([{"site": "a", "User": 7}] * n_rows)
    assert same(hasher.transform(container([{" Site ": "a", "user": 7}] * n_rows)), expected)
    both = container([{"SITE": "b", "site": "a", "user": 7}] * n_rows)
    assert same(hasher.transform(both), expected)
    with pytest.raises(ValueError, match=r"\['user'\], which are not among"):
        hasher.set_params(strict=True).transform(container([{"site": "a", "user": 7}]))


def test_keys_of_the_first_batch_that_differ_in_case():
    rows = [{"Age": 1}, {"age": 2}, {"age": 3}, {"b": 1, "B": 2}]
    assert list(FieldHasher(infer=True).fit(rows).kinds_) == ["B", "age", "b"]


def test_intervals_and_gaps_in_dictionaries():
    table = pd.DataFrame({"x": pd.cut([1, 5, np.nan] * 20, [0, 3, 10])})
    hasher = FieldHasher(fields=["x"])
    expected = hasher.transform(rows_of(["(0, 3]", "(3, 10]", None] * 20))
    encoded = pa.table({"x": pa.array(["(0, 3]", "(3, 10]", None] * 20).dictionary_encode()})
    for X in (table, table.to_dict("records"), encoded):
        assert same(hasher.transform(X), expected)
    spans = pa.array([(1, 0, 0), (0, 1, 0)], pa.month_day_nano_interval())
    assert len(set(FieldHasher(infer=True).fit_transform(pa.table({"x": spans})).indices)) == 2
