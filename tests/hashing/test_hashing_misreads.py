"""Columns that are easily misread: numbers and codes, times, odd containers, and large inputs."""

import datetime as dt
import pickle
import struct
import subprocess
import sys
import time
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hashing_support import fitted, hashed, reads_alike, rows_of, same
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_union

from skftrl import FieldHasher, FTRLClassifier, OnlinePipeline

pa = pytest.importorskip("pyarrow")
pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pc = pytest.importorskip("pyarrow.compute")
tz = pytest.importorskip("dateutil.tz")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

N = 200
RNG = np.random.default_rng(0)
MOMENTS = [dt.datetime(2025, 1, 1) + dt.timedelta(hours=41 * i) for i in range(N)]
SIZES = [int(RNG.integers(11, 999)) * 10 ** int(RNG.choice([0, 3, 5])) for _ in range(N)]
COUNTS = RNG.integers(10, 999, N).tolist()


def shortened(n, letters):
    if n < 1000:
        return f"{n}{letters[0]}"
    return f"{n // 1000}{letters[1]}" if n < 10**6 else f"{n / 1e6:g}{letters[2]}"


@pytest.mark.parametrize(
    "spell",
    [
        lambda n: shortened(n, ["", "k", "M"]),
        lambda n: shortened(n, ["", "K", "m"]),
        lambda n: shortened(n, ["", " thousand", " Million"]),
        lambda n: shortened(n, [" B", " kB", " MB"]),
        lambda n: "$" + shortened(n, ["", "k", "m"]),
        lambda n: shortened(n, [" €", " k€", " M€"]).replace(".", ","),
        lambda n: f"{n / 1000:g}k" if n >= 1000 else n,
        lambda n: f"${n}" if n % 3 else f"{n}",
        lambda n: f"${n}" if n == SIZES[5] else n,
        lambda n: f"{n} kg" if n % 3 == 0 else n,
        lambda n: f"{n}%" if n % 3 == 0 else n,
        lambda n: f"{n}m",
        lambda n: f"{n} K",
        lambda n: f"{n} MB",
    ],
    ids=lambda spell: ascii([spell(n) for n in (640_000, 8_700_000)]),
)
def test_multipliers_and_signs_that_some_values_lack(spell):
    assert same(hashed(map(spell, SIZES)), hashed(SIZES))


@pytest.mark.parametrize(
    "spell",
    [
        lambda n: f"{n:03}xx",
        lambda n: f"{100 + n % 800}XX",
        lambda n: f"{100 + n % 800}**",
        lambda n: f"{n:03}A",
        lambda n: f"{n // 2}{'Km'[n % 2]}",
        lambda n: f"{n // 10}%" if n % 2 else f"0.{n}1",
        lambda n: f"{n // 4}{'KMGB'[n % 4]}",
        lambda n: f"{n // 2}{'a' * (n % 2)}",
        lambda n: f"{n // 6}{'ABCKMG'[n % 6]}",
    ],
    ids=lambda spell: spell(67),
)
def test_codes_stay_codes(spell):
    values = list(map(spell, COUNTS))
    assert fitted(values).kinds_ == {"x": "category"}
    assert len(set(hashed(values, n_buckets=2**32).indices)) == len(set(values))


@pytest.mark.parametrize(
    "values", [COUNTS, [f"{n}.0" for n in COUNTS], [1.7e9 + n for n in COUNTS]]
)
def test_whole_numbers_that_are_named_as_ids(values):
    ids = ["id", "ID", "user_id", "itemId", "shopID", "Order Id ", "user.id", "SKUId", "MGR_ID"]
    others = ["paid", "PAID", "humid", "id_count", "width", 7]
    rows = [dict.fromkeys(ids + others, value) for value in values]
    kinds = FieldHasher(infer=True).fit(rows).kinds_
    assert {name for name in kinds if kinds[name] == "category"} == set(ids)
    assert FieldHasher(infer=True, smooth=["id"]).fit(rows).kinds_["id"] == "smooth"


def test_fractions_are_no_ids_whatever_their_name():
    rows = rows_of(np.divide(COUNTS, 7), "grid_id")
    assert FieldHasher(infer=True).fit(rows).kinds_ == {"grid_id": "smooth"}


@pytest.mark.parametrize(
    ("form", "given"),
    [
        ("%a, %d %b %Y %H:%M:%S {}", None),
        ("%a %b %d %H:%M:%S {} %Y", None),
        ("%Y-%m-%d %H:%M {}", None),
        ("%a, %d %b %Y %H:%M:%S {}", "%a, %d %b %Y %H:%M:%S %Z"),
    ],
)
def test_the_name_of_a_zone_is_its_offset(form, given):
    hasher = fitted([at.strftime(form.format("GMT")) for at in MOMENTS], times={"x": given})
    for name, hours in [("EST", -5), ("PDT", -7), ("CEST", 2), ("UT", 0), ("ACST", 9.5)]:
        at = dt.datetime(2025, 3, 4, 22, tzinfo=dt.timezone(dt.timedelta(hours=hours)))
        assert reads_alike(hasher, at, at.strftime(form.format(name)))


def test_a_given_format_takes_the_names_that_strptime_does():
    hasher = fitted([f"{at} GMT" for at in MOMENTS], times={"x": "%Y-%m-%d %H:%M:%S %Z"})
    assert reads_alike(hasher, "2025-03-04 22:00:00 GMT", "2025-03-04 22:00:00 gmt")


def test_a_zone_with_several_meanings_is_not_taken_for_utc():
    with pytest.warns(UserWarning, match="IST' is no time"):
        fitted([f"{at} GMT" for at in MOMENTS]).transform(rows_of(["2025-03-04 22:00 IST"]))
    assert same(hashed(f"{at} IST" for at in MOMENTS), hashed(MOMENTS))


@pytest.mark.parametrize("space", ["\u202f", "\xa0"])
def test_other_spaces_before_pm(space):
    assert same(hashed(f"{at:%m/%d/%Y, %I:%M}{space}{at:%p}" for at in MOMENTS), hashed(MOMENTS))


@pytest.mark.parametrize("form", ["%b %d %H:%M:%S", "%m/%d %H:%M", "%d %B, %I:%M %p"])
def test_a_format_without_a_year_has_one_leap_year(form):
    moments = [at.replace(year=1972) for at in MOMENTS] + [dt.datetime(1972, 2, 29, 3, 4)]
    texts = [at.strftime(form) for at in moments]
    assert same(hashed(texts, times={"x": form}), hashed(moments))
    hasher = fitted(texts, times={"x": form})
    text = moments[-1].strftime(form)
    assert reads_alike(hasher, text, text.replace(":04", ":4"))


def test_a_format_without_a_date_is_a_time_of_day():
    clocks = [at.time() for at in MOMENTS]
    assert same(hashed([f"{at:%I %p}" for at in clocks], times={"x": "%I %p"}), hashed(clocks))


@pytest.mark.parametrize("given", [None, "%d/%m/%y", "%d/%m/%y %I %p"])
@pytest.mark.parametrize(
    "years",
    [
        (1950, 1999),
        (1935, 2008),
        (1930, 1965),
        (2019, 2026),
        (2026, 2056),
        (2035, 2059),
        (1970, 2060),
    ],
)
def test_years_of_two_digits(years, given):
    days = [dt.datetime(year, 3, 24) for year in range(years[0], years[1] + 1)]
    texts = [day.strftime(given or "%d/%m/%y") for day in days]
    assert same(
        hashed(texts, times={"x": given} if given else ()),
        hashed(days, times=["x"] if given else ()),
    )


def test_a_stream_places_its_knots_in_the_century_that_it_settles_on():
    hasher = FieldHasher(infer=True).partial_fit(rows_of(["24/03/30", "24/03/31"]))
    hasher.partial_fit(rows_of(f"24/03/{year % 100:02}" for year in [*range(1930, 2000)] * 2))
    middle = dt.datetime(1965, 1, 1) - dt.datetime(1970, 1, 1)
    center = hasher._learned.fields["x"].curves[-1].center
    assert center == pytest.approx(middle.total_seconds(), abs=200 * 86400)


@pytest.mark.parametrize(("years", "odd"), [(range(26), 60), (range(35, 56), 99)])
def test_a_few_odd_years_do_not_move_the_others(years, odd):
    hasher = fitted(
        [*(f"{day}/03/{year:02}" for year in years for day in (13, 14, 15)), f"31/12/{odd}"]
    )
    assert reads_alike(hasher, f"15/06/{years[-1]}", f"20{years[-1]}-06-15")


def test_a_history_that_starts_in_1970_reaches_today():
    hasher = fitted(f"{day:%d/%m/%y}" for day in pd.date_range("1970", periods=300))
    assert reads_alike(hasher, "15/06/25", "2025-06-15")


def test_a_birth_in_65_after_recent_years():
    hasher = fitted(f"24/03/{year}" for year in range(19, 27))
    assert reads_alike(hasher, "24/03/65", "1965-03-24")
    assert reads_alike(hasher, "24/03/40", "2040-03-24")


@pytest.mark.parametrize(
    ("zone", "name"),
    [
        (tz.tzutc(), "UTC"),
        (tz.gettz("Europe/Paris"), "Europe/Paris"),
        (tz.tzoffset(None, 7200), None),
    ],
    ids=str,
)
def test_the_zones_of_dateutil(zone, name):
    rows = rows_of(at.replace(tzinfo=zone) for at in MOMENTS)
    for X in (rows, pd.DataFrame(rows)):
        hasher = FieldHasher(infer=True)
        assert same(hasher.fit_transform(X), hashed(MOMENTS))
        assert hasher.describe()["format"] == ["ISO 8601" + (f"; zone {name}" if name else "")]


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="it sets the machine's zone")
def test_the_local_zone_keeps_its_summer_time(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        zone = tz.tzlocal()
        rows = rows_of(at.replace(tzinfo=zone) for at in MOMENTS if at.hour > 3)
        matrices = [FieldHasher(infer=True).fit_transform(X) for X in (rows, pd.DataFrame(rows))]
    time.tzset()
    assert all(same(found, hashed(at for at in MOMENTS if at.hour > 3)) for found in matrices)


def test_encoded_columns_are_read_as_plain_ones():
    times = pa.array(MOMENTS, pa.timestamp("us", "America/New_York"))
    records = pa.StructArray.from_arrays([times], ["at"])
    ends = list(range(1, N + 1))
    for plain, name in [(times, "x"), (records, "x.at")]:
        in_runs = pa.RunEndEncodedArray.from_arrays(ends, plain)
        one, other = (FieldHasher(infer=True).fit(pa.table({"x": x})) for x in (plain, in_runs))
        assert one.describe() == other.describe()
        request = [{name: "2025-07-01T16:00:00Z"}]
        assert same(one.transform(request), other.transform(request))
        assert same(one.transform(pa.table({"x": in_runs})), one.transform(pa.table({"x": plain})))


@pytest.mark.parametrize(
    "column",
    [
        pa.array(["a", None] * 50, pa.string_view()),
        pa.array([b"a", None] * 50, pa.binary_view()),
        pa.array([["a"], None] * 50, pa.list_view(pa.string())),
        pc.run_end_encode(pa.array(["a", None] * 50)),
    ],
    ids=lambda column: str(column.type),
)
def test_a_few_rows_of_any_type_of_arrow(column):
    table = pa.table({"x": column})
    hasher = FieldHasher(infer=True).fit(table)
    for X in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert same(hasher.transform(X[:2]), hasher.transform(rows_of(["a", None])))


def test_a_zone_that_is_not_known_is_an_error():
    table = pa.table({"x": pa.array(MOMENTS, pa.timestamp("s", "Europe/Atlantis"))})
    for call in (FieldHasher(infer=True).fit, fitted(MOMENTS).transform):
        for X in (table, table[:1]):
            with pytest.raises(ValueError, match=r"'x'.*Europe/Atlantis.*tzdata"):
                call(X)


@pytest.mark.slow
def test_loading_needs_the_database_of_zones():
    hasher = fitted(at.replace(tzinfo=tz.gettz("Europe/Paris")) for at in MOMENTS)
    code = (
        "import pickle, sys, zoneinfo; zoneinfo.reset_tzpath([]); saved = sys.stdin.buffer.read();"
        "sys.modules['tzdata'] = None; pickle.loads(saved)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(hasher), capture_output=True
    )
    assert b"'Europe/Paris' is not known" in done.stderr


def test_rows_that_are_series():
    frame = pd.DataFrame({"plan": list("ab") * 100, "months": COUNTS, "at": MOMENTS, 0: SIZES})
    hasher = FieldHasher(infer=True)
    expected = hasher.fit_transform(frame)
    rows = [row for _, row in frame.iterrows()]
    assert same(hasher.transform([frame.iloc[5]]), expected[[5]])
    assert same(hasher.transform(iter(rows)), expected)
    assert same(hasher.fit_transform(rows), expected)
    assert same(hasher._learn(rows[:1]), expected[[0]])
    for X in (frame.iloc[5], frame.iterrows(), [frame]):
        with pytest.raises(TypeError, match=r"Series \(for one row, pass \[row\]\)"):
            hasher.transform(X)


@pytest.mark.parametrize("n_rows", [4, 60])
@pytest.mark.parametrize(
    "spell",
    [
        lambda n: f"{n} {('Millstreet', 'Harbourlane')[n % 2]}",
        lambda n: f"{n:04} Millstreet",
        lambda n: f"{n} Millstreet" if n % 2 else f"no {n}",
        lambda n: f"Millstreet|road{n}",
        lambda n: {f"Millstreet{n}": 1.5},
    ],
)
def test_a_saved_hasher_holds_no_words_of_its_rows(spell, n_rows):
    for params in ({"infer": True}, {"categorical": ["x"]}):
        saved = pickle.dumps(FieldHasher(**params).partial_fit(rows_of(map(spell, range(n_rows)))))
        assert b"millstreet" not in saved.lower()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda hasher: hasher,
        make_union,
        lambda hasher: make_column_transformer((hasher, ["salary", "same", "vector"])),
    ],
)
def test_a_compact_pipeline_holds_no_statistics(wrap):
    salaries = RNG.lognormal(11, 0.5, 99)
    X = pd.DataFrame({"salary": salaries, "same": 1, "vector": [[0.5, at] for at in salaries]})
    model = OnlinePipeline([("hash", wrap(FieldHasher(infer=True))), ("model", FTRLClassifier())])
    model.partial_fit(X, salaries > 6e4)
    frozen = OnlinePipeline([("hash", FrozenEstimator(model[0])), model.steps[1]])

    def n_held(model):
        saved = pickle.dumps(model)
        return sum(any(struct.pack(f, at) in saved for f in ("<d", ">d")) for at in salaries)

    for whole in (model, frozen):
        assert n_held(whole.compact()) <= 33  # the quantiles
        assert n_held(whole) == 99
        assert np.allclose(whole.compact().predict_proba(X), whole.predict_proba(X))


@pytest.mark.slow
def test_the_first_batch_has_a_limit_on_its_keys():
    rows = [{f"key{i}": 1} for i in range(100_001)]
    leaves = [{"record": dict.fromkeys(range(100_001), "a")}]
    for X, infer in [(rows, False), (rows, True), (leaves, True)]:
        with pytest.raises(ValueError, match=r"limit is 100,000.*`fields`"):
            FieldHasher(infer=infer).fit(X)
    assert FieldHasher(infer=True, fields=["key7"]).fit(rows).kinds_ == {"key7": "smooth"}


@pytest.mark.parametrize("container", [list, pd.DataFrame])
def test_joined_tags_have_the_limit_of_a_list(container):
    hasher = fitted(["a|b", "b|c", "c|a|b", "a"])
    assert hasher.transform(container(rows_of(["a|" * 999_999 + "b"]))).nnz == 2
    with pytest.raises(ValueError, match="'x': a list has 1,000,001 items"):
        hasher.transform(container(rows_of(["a|" * 1_000_000 + "b"])))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_sparse_dicts_give_the_matrix_of_their_table(seed):
    warnings.filterwarnings("ignore", "The field|The first batch|No row")
    rng = np.random.default_rng(seed)
    makers = [rng.normal, lambda: f"v{rng.integers(3)}", lambda: ["a", "b"], lambda: 0]
    keys = (600 * rng.random(3000) ** 3).astype(int)
    rows = [{f"k{key}": makers[key % 4]()} for key in keys]
    hashers = [FieldHasher(infer=True, interactions=[("k0", "k1")]) for _ in range(2)]
    for batch in (rows[:2500], rows[2500:]):
        table = pd.DataFrame(batch, columns=sorted({*map(min, rows[:2500]), *map(min, batch)}))
        assert same(hashers[0]._learn(batch), hashers[1]._learn(table))
    strangers = [{"K0": 1.5}, {"k0": "odd"}, {"other": 1}, {}, *rows[:40]]
    one_by_one = sp.vstack([hashers[0].transform([row]) for row in strangers])
    assert same(hashers[0].transform(strangers), one_by_one)
