"""With `n_jobs` on the last step, the thread that reads a stream also hashes it."""

import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import assert_same_model

from skftrl import FieldHasher, FTRLClassifier, OnlinePipeline, fit_stream
from skftrl._utils.threads import effective_threads

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"site": RNG.choice(list("abcdef"), 600), "price": RNG.lognormal(size=600)})
TABLE["price"] *= np.arange(600) ** 0.5
Y = (TABLE["site"] < "c").to_numpy() ^ (TABLE["price"] > 20).to_numpy()


def pipeline(n_jobs, **params):
    final = FTRLClassifier(n_jobs=n_jobs, random_state=0)
    return OnlinePipeline([("hash", FieldHasher(64, **params)), ("ftrl", final)])


def batches(as_dicts=False):
    """In buffers that are refilled, and with a key that comes late."""
    rows, y = [{} for _ in range(50)], np.empty(50, bool)
    for start in range(0, 600, 50):
        y[:], table = Y[start : start + 50], TABLE[start : start + 50]
        for row, values in zip(rows, table.to_dict("records"), strict=True):
            row.update(values, **({"late": start % 100} if start > 200 else {}))
        yield rows if as_dicts else table, y


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("as_dicts", [False, True])
def test_the_result_and_all_that_a_monitor_sees_are_the_same(as_dicts):
    def run(n_jobs):
        model, seen = pipeline(n_jobs, infer=True), []

        def monitor(y, predictions):
            seen.append(np.r_[y, predictions[:, 1], model.decision_function(TABLE)])

        return fit_stream(model, batches(as_dicts), monitor=monitor)[-1], seen

    (one, seen_by_one), (two, seen_by_two) = run(None), run(2)
    assert_same_model(one, two)
    assert_array_equal(seen_by_one, seen_by_two)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_which_threads_hash(n_jobs, monkeypatch):
    seen, learn = [], FieldHasher._learn

    def spy(hasher, X):
        seen.append(
            (threading.current_thread() is threading.main_thread(), effective_threads(None))
        )
        return learn(hasher, X)

    monkeypatch.setattr(FieldHasher, "_learn", spy)
    model = fit_stream(pipeline(n_jobs, binned=["price"]), batches())
    assert seen == [(n_jobs == 2, 1)] * 12
    model.partial_fit(TABLE, Y)
    assert seen[12:] == [(True, n_jobs or 1)]


@pytest.mark.filterwarnings("ignore")
def test_a_change_to_the_hasher_applies_from_the_next_batch():
    def run(n_jobs):
        model = pipeline(
            n_jobs,
            fields=["site", "price", "shop"],
            binned=["price"],
            interactions=[("site", "shop")],
        )
        changes = iter([{"interactions": [("site", other)]} for other in ["price", "shop"] * 6])
        return fit_stream(
            model, batches(as_dicts=True), monitor=lambda *_: model[0].set_params(**next(changes))
        )

    assert_same_model(run(None)[-1], run(2)[-1])


@pytest.mark.parametrize("batch", [(TABLE[["site"]], Y), (TABLE, Y[:-1])], ids=["X", "y"])
def test_a_bad_batch_comes_after_those_before_it(batch):
    model = pipeline(2, infer=True)
    with pytest.raises(ValueError, match="learn from batch 1"):
        fit_stream(model, [(TABLE[:50], Y[:50]), batch, (TABLE, Y)])
    expected = pipeline(None, infer=True).partial_fit(TABLE[:50], Y[:50])
    assert_array_equal(model.predict_proba(TABLE), expected.predict_proba(TABLE))
