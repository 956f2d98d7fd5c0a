"""The server of examples/node answers as Python does. Only `make test-node` runs this."""

import json
import runpy
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from test_onnx_export import ESTIMATORS, make_rows

import skftrl

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of misfits

EXAMPLES = Path(__file__).parents[2] / "examples"


@contextmanager
def serving(model, folder):
    runpy.run_path(EXAMPLES / "node/train.py")["save"](model, folder / "model")
    command = ["node", EXAMPLES / "node/server.js", folder / "model.onnx", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stdout.readline().rpartition(":")[2])

            def ask(rows):
                connection = HTTPConnection("127.0.0.1", port, timeout=30)
                connection.request("POST", "/", json.dumps(rows))
                return json.load(connection.getresponse())

            yield ask
        finally:
            server.terminate()


def test_flights(tmp_path):
    flights, delay = runpy.run_path(EXAMPLES / "_flights.py")["load_raw_flights"]()
    model = make_pipeline(skftrl.FieldHasher(infer=True), skftrl.FTRLClassifier())
    model.fit(flights[:300_000], delay[:300_000] > 15)
    later = flights[300_000::50]
    with serving(model, tmp_path) as ask:
        answer = ask(json.loads(later.to_json(orient="records", date_format="iso")))
        assert (tmp_path / "model.onnx").stat().st_size < 2e6
        assert_allclose(answer["probabilities"], model.predict_proba(later), rtol=1e-4)
        assert answer["label"] == model.predict(later).tolist()
        assert "distance cannot read" in ask([{"distance": "1,200"}])["error"]
        assert "carrier takes no lists" in ask([{"carrier": ["UA"]}])["error"]
        assert "list of objects" in ask({"carrier": "UA"})["error"]
        assert "bytes" in ask([{}] * 300_000)["error"]
        assert ask([]) == {"label": [], "probabilities": []}


def json_rows(rng, n_rows, reach):
    rows = json.loads(json.dumps(make_rows(rng, n_rows, reach)).replace(r"\u6771\u4eac", "Tokyo"))
    for row in rows:
        row.pop("long_id", None)  # JavaScript rounds it
        row.pop("size", None)
    return rows


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if name.endswith("Regressor")])
def test_every_kind(name, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(json_rows(rng, 300, 1))
    table["at"] = pd.to_datetime(table["at"], utc=True).dt.tz_convert("Europe/Paris")
    hasher = skftrl.FieldHasher(infer=True, ngrams=2, interactions=[("at", "site", "tags")])
    model = make_pipeline(hasher, getattr(skftrl, name)()).fit(table, rng.normal(size=300))
    rows = [
        *json_rows(rng, 200, 3),
        {"site": " s1 ", "user": "7.0", "flag": "TRUE", "price": "free", "count": "3"},
        {"at": "2024-07-01T23:30:00-04:00", "title": "Cafe\u0301, NOT good❤️!", "basket": ["red"]},
        {"at": "soon", "price": "n/a", "tags": "red", "embedding": [1, None, 0, 2]},
        {},
    ]
    with serving(model, tmp_path) as ask:
        assert_allclose(ask(rows)["prediction"], model.predict(rows), atol=1e-4)
