# ruff: noqa: RUF001, as look-alike letters are the point
"""examples/node reads generated requests as Python does. Only `make test-node` runs this."""

import json
import random
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession
from sklearn.pipeline import make_pipeline

from skftrl import FieldHasher, FTRLRegressor
from skftrl.onnx import export, inputs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of misfits

FEED = (Path(__file__).parents[2] / "examples/node/feed.js").as_uri()
SCRIPT = f"""
import {{ readFileSync }} from "node:fs";
import {{ feedOf }} from "{FEED}";
const [fields, rows] = JSON.parse(readFileSync(0));
function Tensor(type, data) {{ this.data = data; }}
function feed(row) {{
  try {{ return feedOf(fields, [row], Tensor); }} catch {{ return null; }}
}}
console.log(JSON.stringify(rows.map(feed)));
"""

N = 400
TIMES = pd.date_range("2023-01-01", periods=N, freq="37h")
TIMES_IN_PARIS = TIMES.tz_localize("UTC").tz_convert("Europe/Paris")
SECONDS = 1_700_000_000 + 9999 * np.arange(N)
AMOUNTS = np.linspace(1, 9000, N)
WORDS = [f"w{i % 7} w{i % 11} w{i % 13} w{i}" for i in range(N)]
# The hasher's arguments, the values of its field "x", and some that the example must read.
FIELDS = {
    "named category": ({}, list("abcd") * 100, [" a", 7, "-0.0", True, "7.00", None]),
    "category": (None, list("abcd") * 100, ["a\xa0b", "10:30:00", "2024-01-01 01:00+01:00"]),
    "flags": (None, [True, False] * 200, [True, "FALSE", 1]),
    "list": (None, [["a", "b"], ["c"]] * 200, [["a", 7, None, "a "], "b", []]),
    "weighted list": ({}, [{"a": 2}, {"b": 1}] * 200, [{"a": 1.5, "c": None, "": 1}, ["a"]]),
    "joined": (None, ["a|b", "b|c|a", "c|a", "c"] * 100, ["a | b|a", "a|true"]),
    "text": ({"text": ["x"], "ngrams": 2}, WORDS, ["İstanbul", "ＡＢ ١٢ x²", "ΟΔΟΣ❤️ it's", 7]),
    "smooth": (None, AMOUNTS, [True, " 1e3", "free", "N/A", -0.0, "-0.0", None]),
    "named smooth": ({"smooth": ["x"]}, AMOUNTS, [False, "2.5"]),
    "numeric": ({"numeric": ["x"]}, AMOUNTS, [True, "2.5", None]),
    "binned": ({"binned": ["x"]}, AMOUNTS, [True, "2.5", None]),
    "decimal comma": (None, [f"{x:.2f}".replace(".", ",") for x in AMOUNTS], [8.5, "12"]),
    "unit": (None, [f"{x:.1f} kg" for x in AMOUNTS], [8.5, "12"]),
    "percent": (None, [f"{x:.1f}%" for x in AMOUNTS], [8.5]),
    "duration": (None, pd.to_timedelta(AMOUNTS, "s"), [8.5]),
    "time": (None, TIMES, ["2024-02-29", "2024-01-01T10:30:05.9-04:00", "soon"]),
    "time in a zone": (None, TIMES_IN_PARIS, ["2024-07-01T23:30Z"]),
    "day before month": ({"times": {"x": "%Y-%d-%m"}}, TIMES.strftime("%Y-%d-%m"), [None]),
    "seconds": ({"times": ["x"]}, SECONDS, [1_700_000_000.5, "1700000000"]),
    "vector": (None, list(np.random.default_rng(0).normal(size=(N, 4))), [[1, None, 0.5, 2], None]),
    "record": (None, [{"age": x, "town": "a"} for x in AMOUNTS], [{"age": 3}, None]),
}  # fmt: skip

PIECES = [
    *"aZ07 .,-+:|e%T\t\n\x00\x1f\x85\xa0\u3000\ufeff\u2003\u0301\u00ad",
    *"ªµ²½×İıſΣσẞǅＡ１١১東ไ❤😀𝐀\ud800",
    *["true", "FALSE", "nan", "NA", "inf", "Infinity", "free", "0.0", "-0.0", "00", "1e3", " kg"],
    *["2024-02-30", "2024-02-29", "2024-03-04", "0001-01-01", "1960-06-01", "9999-12-31"],
    *["10:30", "00:00", ":00", ":60", ".500", ".0", "24:00", "Z", "+01:00", "-0430", "+02"],
    *[str(2**53 + 1), "1e400", "1700000000", "8.500", "1,200", "007", "1_000", "0x10"],
]  # fmt: skip
OTHERS = [None, True, False, 0, -0.0, 7, 7.0, 2.5, 1e-7, 2**53, 2**53 + 1, 1e20, 1e300, 20240101]


def any_text(rng):
    if rng.random() < 0.15:
        return "".join(chr(rng.randrange(rng.choice([0x600, 0x3100, 0x20000]))) for _ in range(6))
    if rng.random() < 0.25:
        parts = [
            ["2024-02-29", "2023-02-29", "2024-12-31", "1965-01-01", "2024-03-31", ""],
            ["T", " "], ["00:00", "01:30", "23:59"], ["", ":00", ":07", ":00.0", ":10.250"],
            ["", "", "Z", "+01:00", "-04:30", "+01"],
        ]  # fmt: skip
        return "".join(map(rng.choice, parts)).lstrip("T")
    return "".join(rng.choices(PIECES, k=rng.choice([1, 1, 2, 3, 5])))


def any_value(rng, depth=0):
    kind, sizes = rng.random(), range(rng.choice([0, 1, 2, 4]))
    if kind < 0.1 and depth < 2:
        return [any_value(rng, depth + 1) for _ in sizes]
    if kind < 0.2 and depth < 2:
        keys = [rng.choice(["age", "Age ", "town", "key", "value", any_text(rng)]) for _ in sizes]
        return {key: any_value(rng, depth + 1) for key in keys}
    return rng.choice(OTHERS) if kind < 0.2 + 0.2 * (1 + 2 * depth) else any_text(rng)


def in_node(fields, rows):
    command = ["node", "--input-type=module", "--eval", SCRIPT]
    request = json.dumps([fields, rows]).encode()
    return json.loads(
        subprocess.run(command, input=request, capture_output=True, check=True).stdout
    )


@pytest.mark.parametrize("kind", FIELDS)
def test_the_example_reads_as_python_does_or_refuses(kind):
    arguments, values, readable = FIELDS[kind]
    hasher = FieldHasher(**{"infer": True} if arguments is None else arguments)
    model = make_pipeline(hasher, FTRLRegressor(l1=0, random_state=0))
    graph = export(model.fit([{"x": value} for value in values], np.sin(np.arange(N))))
    fields = json.loads({entry.key: entry.value for entry in graph.metadata_props}["skftrl.fields"])
    session, rng = InferenceSession(graph.SerializeToString()), random.Random(0)
    rows = [{"x": value} for value in readable]
    rows += [
        {rng.choice(["x"] * 30 + ["X", " x", "x.age", "y"]): any_value(rng)} for _ in range(3000)
    ]
    feeds = in_node(fields, rows)
    assert None not in feeds[: len(readable)]
    for row, feed in zip(rows, feeds, strict=True):
        if feed is not None:
            expected = inputs(model, [row])
            found = {
                name: np.array([feed[name]["data"]], array.dtype)
                for name, array in expected.items()
            }
            for name, array in expected.items():
                if array.dtype == object:
                    assert {*found[name][0], ""} == {*array[0], ""}, row
            assert_allclose(
                session.run(None, found)[0], model.predict([row]), 1e-4, 1e-5, err_msg=repr(row)
            )
