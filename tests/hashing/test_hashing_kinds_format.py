"""Lists, text, smooth numbers and times in doc/hashing_format.rst."""

import datetime as dt
import math
import struct
from collections import Counter
from itertools import product
from unicodedata import is_normalized
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from sklearn.utils import murmurhash3_32

from skftrl import FieldHasher

FIRST_BUCKET = 1585  # of a smooth, time or inferred field
FULL_CURVE = 249


def murmur(key):
    return murmurhash3_32(key, seed=0, positive=True)


def rows_of(values, role="categorical", n_buckets=2**32):
    """Each row as {column: value}. With 2**32 buckets, a bucket is the hash itself."""
    hasher = FieldHasher(n_buckets, fields=["x"], dtype=np.float64, **{role: ["x"]})
    return as_dicts(hasher.fit_transform([{"x": value} for value in values]))


def as_dicts(matrix):
    assert all(np.all(np.diff(row.indices) > 0) and row.data.all() for row in matrix)
    return [dict(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in matrix]


def bag(items):
    return {murmur(item): 1 / math.sqrt(len(set(items))) for item in items}


def test_lists():
    four = [["a", "b", "a", 7, None, "7.0", "", "d"], ("a", "b", 7, "d"), {"d", "b", "a", 7.0}]
    assert rows_of([*four, np.array(["a", "b", "7", "d"])]) == [bag("ab7d")] * 4
    assert rows_of([["a"], "a"]) == [{0x3C2569B2: 1}] * 2
    assert rows_of([[], [None], {}, {"a": None}, None]) == [{0: 1}] * 5
    assert rows_of([range(1000)]) == [bag([str(i) for i in range(1000)])]


def test_weighted_items():
    expected = {murmur("a"): 2.5, murmur("7"): -1}
    pairs = [("a", "2.5"), (7, 1), ("7", -2), ("zero", 0), ("gap", None), (None, 3)]
    structs = [{"key": key, "value": value} for key, value in pairs]
    assert rows_of([dict(pairs), pairs, structs]) == [expected] * 3
    assert rows_of([{"a": 0}]) == [{}]


def test_items_that_share_a_bucket_add_up():
    assert rows_of([list("abcd"), {"a": 1, "b": -1}], n_buckets=2) == [{1: 2}, {}]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't PANIC, don't_2x4!\n", "don t panic 2x4"),
        ("ÉCOLE Größe — Łódź\xa0«İSTANBUL» VIỆT", "école größe łódź istanbul việt"),
        ("ΟΔΟΣ οδος Σ Ά", "οδος σ ά"),  # noqa: RUF001
        ("ПРИВЕТ, Ёж… Ґанок", "привет ёж ґанок"),
        ("東京タワー。ok🙂🙂 한국 €5", "東 京 タ ワ ー 東_京 京_タ タ_ワ ワ_ー ok 🙂 한국 5"),
        ("cafe\u0301 CAFÉ", "café"),
        ("ไทย", "ไ ท ย ไ_ท ท_ย"),
        (b"a\xffb\xc3", "a b"),
        (["Two words", 7], "two words 7"),
    ],
)
def test_words(text, words):
    assert rows_of([text], "text") == [bag([word.replace("_", " ") for word in words.split()])]


def test_runs_of_words():
    matrix = FieldHasher(2**32, text=["x"], ngrams=3, dtype=float).fit_transform(
        [{"x": "Not, so GOOD"}]
    )
    assert as_dicts(matrix) == [bag(["not", "so", "good", "not so", "so good", "not so good"])]


def test_text_without_words_is_missing():
    assert rows_of([None, "", " ?! ", math.nan], "text") == [{0: 1}] * 4


def test_lower_case_is_that_of_unicode():
    letters = [chr(point) for point in (*range(0x530), *range(0x1E00, 0x2000))]
    letters = [letter for letter in letters if letter.isalpha() and is_normalized("NFC", letter)]
    assert rows_of(letters, "text") == [bag(letter.lower()[0]) for letter in letters]


def on_curve(curve, x):
    z = (x - curve.center) / curve.scale
    row, first = {FULL_CURVE: z / math.sqrt(1 + (z / 4) ** 2)}, FULL_CURVE + 1
    position = np.interp(x, curve.edges, curve.positions)
    for knots, value in zip(curve.intervals, curve.values, strict=True):
        below, share = divmod((position + 4) * knots, 1)
        row |= {first + below: value * (1 - share), first + below + 1: value * share}
        first += 9 * knots + 1
    return row


def assert_close(row, expected):
    for column in row.keys() | expected.keys():
        assert row.get(column, 0) == pytest.approx(expected.get(column, 0), abs=1e-9)


def test_smooth_numbers():
    values = [*range(-9, 9), *np.random.default_rng(0).lognormal(0, 3, 2000).tolist()]
    rows = [{"x": value} for value in values]
    hasher = FieldHasher(2**32, smooth=["x"], dtype=np.float64).fit(rows)
    [curve] = hasher._learned.fields["x"].curves
    assert (curve.intervals, curve.values) == ((4, 16, 128), (1, 0.5, 0.25))
    assert np.interp(np.median(values), curve.edges, curve.positions) == pytest.approx(
        0.375, abs=0.03
    )
    for x, row in zip(values[:200], as_dicts(hasher.transform(rows[:200])), strict=True):
        whole = {} if x % 1 else {FIRST_BUCKET + murmur(str(x)): 0.25}
        assert_close(row, on_curve(curve, x) | whole)
    beyond, ends = ([{"x": x} for x in xs] for xs in ([-1e9, 1e18], [min(values), max(values)]))
    assert as_dicts(hasher.transform(beyond)) == as_dicts(hasher.transform(ends))
    assert rows_of(values[:200], "smooth") == rows_of(map(repr, values[:200]), "smooth")
    assert rows_of([None, "NA", " "], "smooth") == [{FIRST_BUCKET: 1}] * 3


def test_a_long_id_in_a_smooth_field_keeps_its_bucket():
    for row in rows_of([2**62 + 1, np.int64(2**62 + 1), f" {2**62 + 1}.0"], "smooth"):
        assert max(row) == FIRST_BUCKET + murmur(str(2**62 + 1))


def test_text_is_rounded_to_the_nearest_number():
    rng = np.random.default_rng(0)
    values = rng.normal(size=2000) * 10 ** rng.uniform(-25, 25, 2000)
    texts = [f"{x:.{i % 21}{'feg'[i % 3]}}" for i, x in enumerate(values)]
    texts += ["+1.", "-.5", "1E+2", "007", "1_0", "0." + "1" * 100, "9007199254740993"]
    assert [row.get(0, 0) for row in rows_of(texts, "numeric")] == list(map(float, texts))


def calendar(at):
    midnight = (at.date() - dt.date(1970, 1, 1)).days * 86400
    date = FIRST_BUCKET + murmur(b"\xff" + struct.pack("<qI", midnight, 0))
    parts = at.hour, 24 + at.weekday(), 31 + 24 * at.weekday() + at.hour, 198 + at.month, date
    return dict.fromkeys(parts, 1)


def test_times():
    seconds = np.random.default_rng(0).integers(0, 9998 * 365 * 86400, 1000).tolist()
    moments = [dt.datetime.min + dt.timedelta(seconds=second) for second in seconds]
    moments += [dt.datetime(2000, 2, 29), dt.datetime(1969, 12, 31, 23, 59, 59, 999_999)]
    hasher = FieldHasher(2**32, times=["x"], dtype=np.float64)
    rows = as_dicts(hasher.fit_transform([{"x": at} for at in moments]))
    [curve] = hasher._learned.fields["x"].curves
    for at, row in zip(moments, rows, strict=True):
        seconds = (at - dt.datetime(1970, 1, 1)) // dt.timedelta(seconds=1)
        assert_close(row, calendar(at) | on_curve(curve, seconds))
    assert rows_of([None, "", "NaT", np.datetime64("NaT", "s")], "times") == [{FIRST_BUCKET: 1}] * 4


def test_a_time_is_on_its_own_clock():
    zone = dt.timezone(dt.timedelta(hours=-5, seconds=-1))
    spellings = ["2026-03-04 01:30", " 2026-03-04T01:30:00.5Z", "2026-03-04 01:30:00 UTC"]
    spellings += ["2026-03-04 01:30:00 -0500", dt.datetime(2026, 3, 4, 1, 30, tzinfo=zone)]
    rows = rows_of(spellings, "times")
    assert rows == [calendar(dt.datetime(2026, 3, 4, 1))] * 5
    assert list(rows[0])[:4] == [1, 26, 80, 201]


def test_later_times_are_converted_to_the_zone_that_was_fitted():
    noon = dt.datetime(2026, 7, 1, 12, tzinfo=ZoneInfo("Europe/Paris"))
    hasher = FieldHasher(2**32, times=["x"]).fit([{"x": noon}])
    later = ["2026-07-01 12:00", "2026-07-01T10:00Z", noon.astimezone(ZoneInfo("Asia/Tokyo"))]
    assert as_dicts(hasher.transform([{"x": at} for at in later])) == [calendar(noon)] * 3


def test_crosses_of_every_kind():
    names = ["at", "price", "tags", "title"]
    kinds = {"times": ["at"], "smooth": ["price"], "text": ["title"]}
    hasher = FieldHasher(2**32, interactions=[names], dtype=np.float64, **kinds)
    row = {"at": "2026-03-04 01:30", "price": 8.5, "tags": {"a": 2, "b": -4}, "title": "w x y z"}
    matrix = hasher.fit_transform([row])
    first = matrix.shape[1] - 2**32
    expected = Counter()
    for (tag, weight), word in product(row["tags"].items(), "wxyz"):
        codes = struct.pack("<4I", 1 + 2 * 24 + 1, 334, murmur(tag), murmur(word))
        expected[first + murmur(codes)] += weight / 2
    assert {at: value for at, value in as_dicts(matrix)[0].items() if at >= first} == expected


def test_other_kinds_do_not_move_the_basic_ones():
    row = {name: 1 for name in "bcdefghi"} | {"a": 2.5, "aa": "two words", "ab": "2026-03-04"}
    params = {"n_buckets": 100, "numeric": ["b"], "binned": ["c"], "interactions": "pairs"}
    basic = FieldHasher(fields=list("bcdefghi"), **params).transform([row])
    full = FieldHasher(smooth=["a"], text=["aa"], times=["ab"], **params).fit_transform([row])
    assert (full[:, : basic.shape[1]] != basic).nnz == 0
    others = 2 * FIRST_BUCKET + 300 + 24 * (1600 // 24)
    assert full.shape[1] == basic.shape[1] + others


def test_overlong_lists_and_crosses_are_refused():
    for infer in (False, True):
        hasher = FieldHasher(interactions=[("a", "b", "c")], infer=infer).fit(
            [dict.fromkeys("abc")]
        )
        with pytest.raises(ValueError, match=r"column 'a'.*1,000,000,000,000 items.*limit"):
            hasher.transform([{"a": range(10**12)}])
        with pytest.raises(ValueError, match=r"'a & b & c' has 1,000,000,000 combinations"):
            hasher.transform([dict.fromkeys("abc", range(1000))])
