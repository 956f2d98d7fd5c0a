"""The format of doc/hashing_format.rst. Saved models depend on it: none of this may ever change."""

import datetime as dt
import math
import struct
import uuid
from decimal import Decimal

import numpy as np
import pytest
from sklearn.utils import murmurhash3_32

from skftrl import FieldHasher


def murmur(key):
    return murmurhash3_32(key, seed=0, positive=True)


def bucket(code, n_buckets):
    return 1 + (code * (n_buckets - 1) >> 32) if code else 0


def columns(values, n_buckets=2**32, **params):
    """With 2**32 buckets, the column is the hash itself."""
    hasher = FieldHasher(n_buckets, fields=["x"], **params or {"categorical": ["x"]})
    return hasher.transform([{"x": value} for value in values]).indices.tolist()


def instant(seconds, nanoseconds=0):
    return b"\xff" + struct.pack("<qI", seconds, nanoseconds)


def test_published_vectors():
    vectors = {
        "": 0,
        "test": 0xBA6BD213,
        "Hello, world!": 0xC0363E43,
        "The quick brown fox jumps over the lazy dog": 0x2E4FF723,
    }
    assert columns(vectors) == list(vectors.values())


@pytest.mark.parametrize("n_buckets", [2, 1000, 2**18, 2**32])
def test_buckets_match_an_independent_murmur(n_buckets):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("ab7 é漢🙂"), size % 40)) for size in range(400)]
    assert columns(texts, n_buckets) == [bucket(murmur(text), n_buckets) for text in texts]


@pytest.mark.parametrize(
    ("key", "values"),
    [
        (b"7", [7, 7.0, "7", "7.0", "7.000", b"7", np.int8(7), np.float32(7), Decimal("7.00")]),
        (b"0", [0, -0.0, "-0.0", "0.0", Decimal("-0E-10")]),
        (b"-70", [-70, -70.0, "-70.0", np.str_("-70")]),
        (b"9007199254740992", [2**53, 2.0**53]),
        (b"-9223372036854775808", [-(2**63), np.int64(-(2**63))]),
        (b"18446744073709551615", [2**64 - 1, np.uint64(2**64 - 1)]),
        (b"true", [True, np.True_, "True", "TRUE", "true"]),
        (b"false", [False, np.False_, "False", "FALSE"]),
        (b"", [None, "", math.nan, np.float32("nan"), np.datetime64("NaT", "s"), Decimal("NaN")]),
        (b"00000000-0000-0000-0000-000000000001", [uuid.UUID(int=1)]),
        (
            instant(86400),
            [
                dt.date(1970, 1, 2),
                dt.datetime(1970, 1, 2),
                np.datetime64("1970-01-02"),
                np.datetime64("1970-01-02T00", "h"),
                "1970-01-02T00:00",
                "1970-01-02 00:00:00.000000000Z",
                "1970-01-02 01:30:00+0130",
                "1970-01-01 19:00:00-05:00",
                "1970-01-01 19:00:00-05",
            ],
        ),
        (instant(3723, 5 * 10**8), [dt.time(1, 2, 3, 500_000), "01:02:03.5"]),
    ],
)
def test_spellings_of_one_value(key, values):
    assert columns(values) == [murmur(key)] * len(values)


def test_integers_of_every_length():
    rng = np.random.default_rng(0)
    edges = [base**power + step for base in (2, 10) for power in range(65) for step in (-1, 0, 1)]
    numbers = [*range(11_000), *edges, *(int(2**x) + 7 for x in rng.uniform(0, 64, 5000))]
    numbers += [-number for number in numbers]
    assert columns(numbers) == [murmur(str(number)) for number in numbers]


def test_other_text_is_hashed_as_it_is():
    texts = ["007", "7.5", "7.", ".0", "-.0", "1.2.0", "v7.0", "700", "7e0", " 7", "NA", "nan"]
    texts += ["Truer", "24:00", "12:60", "2020-13-01", "2020-01-01x", "2020-01-01 ", "2020-"]
    assert columns(texts) == [murmur(text) for text in texts]


def test_the_calendar_matches_numpy():
    first, last = np.array(["0001-01-01", "9999-12-31"], "M8[s]").astype(np.int64)
    seconds = np.random.default_rng(0).integers(first, last, 2000)
    assert columns(seconds.astype("M8[s]")) == [murmur(instant(second)) for second in seconds]


def test_bins():
    def expected(x):
        fraction, power = math.frexp(abs(x))
        step = 4 * (power - 1 + 16) + int(8 * fraction) - 4
        return 257 + int(np.sign(x)) * (1 + min(max(step, 0), 255))

    rng = np.random.default_rng(0)
    values = [
        *range(-20, 20),
        5e-324,
        -1e308,
        *rng.normal(size=500) * 2 ** rng.uniform(-20, 55, 500),
    ]
    assert columns([None, *values], binned=["x"]) == [0, *map(expected, values)]
    assert columns([0, 1, 7, 8, 9, 10], binned=["x"]) == [257, 322, 333, 334, 334, 335]


def test_layout_and_crosses():
    hasher = FieldHasher(
        {"a": 100, "b": 1000, ("count", "b", "a"): 77},
        numeric=["z"],
        binned=["count"],
        interactions=[("b", "count", "a"), ("b", "a")],
    )
    matrix = hasher.fit_transform([{"z": 2.5, "b": "B", "count": 1, "a": "A"}])
    a, b = murmur("A"), murmur("B")
    assert matrix.shape == (1, 1615 + 2**18 + 77)
    assert matrix.data.tolist() == [2.5, 1, 1, 1, 1, 1]
    assert matrix.indices.tolist() == [
        0,
        1 + 322,
        515 + bucket(a, 100),
        615 + bucket(b, 1000),
        1615 + bucket(murmur(struct.pack("<2I", a, b)), 2**18),
        1615 + 2**18 + bucket(murmur(struct.pack("<3I", a, b, 322)), 77),
    ]


def test_many_crosses_share_their_columns():
    matrix = FieldHasher(fields=range(22), interactions="pairs").transform([{}])
    assert matrix.nnz == 22 + 231
    assert matrix.shape[1] == 22 * 2**18 + 231 * (2**22 // 231)
