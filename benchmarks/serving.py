"""An exported pipeline under ONNX Runtime, beside the same pipeline in Python."""

import os
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from examples._flights import load_raw_flights
from skftrl import FieldHasher, FTRLClassifier, NeuralFMClassifier, OnlinePipeline
from skftrl.onnx import export, inputs

from .timing import Contender, Run, print_table, race

N_CALLS = 100


def onnx() -> None:
    flights, delay = load_raw_flights()
    sizes = []
    for kind in (FTRLClassifier, NeuralFMClassifier):
        model = OnlinePipeline([("hash", FieldHasher(infer=True)), ("learn", kind(random_state=0))])
        session, figures = _exported(model.fit(flights, delay > 15))
        sizes.append((f"flights, {kind.__name__}", *figures))
        rows = flights.sample(500, random_state=0)
        for title, X in [("one request", rows[:1].to_dict("records")), ("500 rows", rows)]:
            contenders = [
                _calls("ONNX Runtime, from its feed", partial(session.run, None, inputs(model, X))),
                _calls("Python, from raw rows", partial(model.predict_proba, X)),
            ]
            race(f"{kind.__name__} on flights, {title}", contenders, unit="µs")
    for n_ids in (100_000, 1_000_000):
        model = OnlinePipeline(
            [("hash", FieldHasher(2**30)), ("learn", FTRLClassifier(max_iter=1))]
        )
        model.fit(pd.DataFrame({"id": np.arange(n_ids)}), np.arange(n_ids) % 2)
        sizes.append((f"{n_ids:,} weights", *_exported(model)[1]))
    print_table(("A graph", "MB", "s to export", "s to load"), sizes)


def _calls(name: str, run: Run) -> Contender:
    return Contender(name, lambda: [run() for _ in range(N_CALLS)], N_CALLS)


def _exported(model: OnlinePipeline) -> tuple[Any, list[str]]:
    """A session on one thread, and the row of the table of graphs."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from onnxruntime import InferenceSession, SessionOptions

    options = SessionOptions()
    options.intra_op_num_threads = 1
    start = perf_counter()
    content = export(model).SerializeToString()
    exported = perf_counter()
    session = InferenceSession(content, options)
    figures = len(content) / 1e6, exported - start, perf_counter() - exported
    return session, [f"{figure:.2f}" for figure in figures]
