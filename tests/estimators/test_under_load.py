"""Large models in notebooks, copies and forks, and the threads and memory that are free."""

import multiprocessing
import os
import pickle
import threading
import tracemalloc

import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import estimator_html_repr
from support import ALL, make_data, make_ids

from skftrl import FTRLClassifier, FTRLRegressor, OnlinePipeline
from skftrl._utils import locks
from skftrl._utils.memory import free_in_containers
from skftrl._utils.threads import effective_threads

X, Y = make_data()
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def in_pipeline(model):
    return OnlinePipeline([("scale", StandardScaler(with_mean=False)), ("model", model)])


@pytest.mark.parametrize("kind", ALL)
def test_showing_or_listing_a_model_builds_no_weights(kind):
    model = kind().fit(sp.eye(4, 2**23, format="csr"), [0, 1, 0, 1])
    tracemalloc.start()
    try:
        assert kind.__name__ in estimator_html_repr(OnlinePipeline([("model", model)]))
        names = dir(model)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()
    assert {"intercept_", "fit"} <= set(names) and "intercept_" not in dir(kind())


def test_dir_lists_what_is_available_without_checking_the_parameters():
    assert {"predict_proba", "coef_"}.isdisjoint(dir(FTRLClassifier("hinge", l1=-1)))
    assert {"predict_proba", "coef_"} <= set(dir(FTRLClassifier().fit(X, Y)))


@pytest.mark.parametrize("wrap", [lambda model: model, in_pipeline])
@pytest.mark.parametrize("copy", [clone, lambda model: model.compact()])
def test_a_request_for_metadata_does_not_make_copies_carry_the_model(wrap, copy):
    rows, y = make_ids()
    plain = wrap(FTRLClassifier(l1=30, random_state=0)).fit(rows, y)
    with sklearn.config_context(enable_metadata_routing=True):
        model = wrap(FTRLClassifier(l1=30, random_state=0).set_fit_request(offset=True))
        small = copy(model.set_score_request(sample_weight=True).fit(rows, y))
        assert small.get_metadata_routing().consumes("fit", ["offset"]) == {"offset"}
    assert len(pickle.dumps(small)) < len(pickle.dumps(copy(plain))) + 4000


def in_child(function):
    """What the function returns or raises in a forked process."""

    def run():
        try:
            sender.send(function())
        except Exception as error:
            sender.send(error)

    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=run, daemon=True)
    child.start()
    try:
        assert receiver.poll(60), "The child hangs."
        return receiver.recv()
    finally:
        child.kill()


@needs_fork
@pytest.mark.parametrize("wrap", [lambda model: model, in_pipeline])
def test_a_fork_while_a_thread_trains_gets_a_whole_model(wrap):
    rows, y = make_data(20_000)
    final, stop = FTRLClassifier(learning_rate=0.1), threading.Event()
    model = wrap(final).partial_fit(rows, y)

    def train():
        while not stop.is_set():
            model.partial_fit(rows, y)

    def use():
        pickle.dumps(model.partial_fit(rows, y))
        return final.t_ % 20_000

    (thread := threading.Thread(target=train)).start()
    try:
        assert [in_child(use) for _ in range(3)] == [0, 0, 0]
    finally:
        stop.set()
        thread.join()


@needs_fork
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_fork_during_a_long_call(method, monkeypatch):
    def stall(rows):
        if threading.current_thread() is thread:
            has_begun.set()
            may_end.wait()
        return rows

    monkeypatch.setattr(locks, "_FORK_PATIENCE", (0.01, 0.01))
    has_begun, may_end = threading.Event(), threading.Event()
    model = in_pipeline(FTRLRegressor(random_state=0))
    model.steps.insert(1, ("stall", FunctionTransformer(stall)))
    thread = threading.Thread(target=getattr(model, method), args=(2 * X, Y))
    expected = clone(model).fit(X, Y).partial_fit(X, Y).predict(X)
    model.fit(X, Y)
    thread.start()
    try:
        has_begun.wait()
        found = in_child(lambda: model.partial_fit(X, Y).predict(X))
    finally:
        may_end.set()
        thread.join()
    if method == "fit":  # which leaves the served steps alone
        assert_array_equal(found, expected)
    else:
        assert "forked during a long training call" in str(found)


@needs_fork
def test_a_worker_process_has_its_threads():
    assert in_child(lambda: effective_threads(2)) == 2


@pytest.mark.skipif(not hasattr(OnlinePipeline, "set_callbacks"), reason="needs scikit-learn 1.9")
def test_a_callback_sees_the_model_that_was_just_fitted():
    scores = []

    class Callback(pytest.importorskip("sklearn.callback").FitCallback):
        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...
        def on_fit_task_end(self, estimator, context):
            if context.parent is None:
                scores.extend([estimator.score(X, Y), estimator.compact().score(X, Y)])

    model = in_pipeline(FTRLClassifier()).fit(X, 1 - Y).set_callbacks(Callback()).fit(X, Y)
    assert scores == [model.score(X, Y)] * 2


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "700"}, [700]),
        ("0::/", {"memory.max": "500", "memory.stat": "anon 90\nfile 300\nshmem 10"}, [400]),
        ("4:cpu,memory:/", {"memory/memory.limit_in_bytes": "1000"}, [1000]),
        ("4:memory,hugetlb:/a\n3:cpu:/b", {"memory/a/memory.limit_in_bytes": "1000"}, [1000]),
        (
            "4:memory:/elsewhere\n1:cpu:/",
            {"memory/memory.limit_in_bytes": "900", "memory/memory.stat": "total_rss 100"},
            [800],
        ),
    ],
)
def test_a_container_leaves_its_limit_less_what_its_processes_hold(
    membership, files, expected, tmp_path
):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert free_in_containers(tmp_path) == expected
