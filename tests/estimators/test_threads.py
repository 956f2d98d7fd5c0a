"""Threads that share an estimator, and programs that write to X while it is read."""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import ALL, bits, feed, in_order, make_data, make_ids, use_all_threads, use_storage

from skftrl import FTRLClassifier, FTRLRegressor, ProgressiveSearch, _base
from skftrl._input.matrix import Matrix
from skftrl._utils.threads import stop_if_cancelled, thread_map
from skftrl.schedules import Schedule

X, Y = make_data(3000)
PARTS = [slice(start, start + 20) for start in range(0, 3000, 20)]


@pytest.fixture(autouse=True)
def switch_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def meanwhile(background, foreground):
    """The results of `foreground`, called for as long as `background` runs."""
    with ThreadPoolExecutor(1) as pool:
        future, results = pool.submit(background), [foreground()]
        while not future.done():
            results.append(foreground())
        future.result()
    return results


class Paused(Schedule):
    """Holds a training call in its first block until it is let go."""

    entered, released = threading.Event(), threading.Event()

    def __call__(self, t):
        if len(t) > 2:
            self.entered.set()
            assert self.released.wait(30)
        return np.ones(len(t))

    def _is_built_in(self):
        return True


@pytest.mark.slow
@pytest.mark.parametrize("is_search", [False, True])
def test_a_snapshot_is_a_model_that_existed_and_changes_nothing(is_search):
    def new():
        model = FTRLRegressor(random_state=0)
        return ProgressiveSearch(model, {"l1": [0, 1]}) if is_search else model

    def digest(model):
        model = pickle.loads(pickle.dumps(model))
        return bits(model.best_estimator_ if is_search else model)

    alone, shared = new(), new().partial_fit(X[PARTS[0]], Y[PARTS[0]])
    existed = [digest(alone.partial_fit(X[part], Y[part])) for part in PARTS]
    snapshots = meanwhile(
        lambda: [shared.partial_fit(X[part], Y[part]) for part in PARTS[1:]],
        lambda: pickle.dumps(shared),
    )
    assert {digest(pickle.loads(snapshot)) for snapshot in set(snapshots)} <= set(existed)
    assert digest(shared) == existed[-1]


@pytest.mark.parametrize("kind", ALL)
def test_two_training_threads_take_turns(kind):
    alone, shared = kind(random_state=0), kind(random_state=0)
    for _ in range(60):
        feed(alone, X[:100], Y[:100])
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: feed(shared, X[:100], Y[:100]), range(60)))
    assert bits(shared) == bits(alone)


@pytest.mark.parametrize("is_search", [False, True])
def test_a_refit_serves_and_saves_the_old_model_until_it_is_ready(is_search):
    estimator = in_order(FTRLClassifier)
    model = (ProgressiveSearch(estimator, {"l1": [0]}) if is_search else estimator).fit(X, Y)
    before = model.predict(X)
    estimator.set_params(schedule=Paused())
    Paused.entered.clear()
    Paused.released.clear()
    with ThreadPoolExecutor(1) as pool:
        refit = pool.submit(model.fit, X, 1 - Y)
        assert Paused.entered.wait(30)
        during = model.predict(X), pickle.loads(pickle.dumps(model)).predict(X)
        Paused.released.set()
        refit.result()
    assert_array_equal(during, [before, before])
    assert_array_equal(model.predict(X), 1 - before)


def test_predicting_leaves_no_stale_best_estimator():
    search = ProgressiveSearch(in_order(FTRLClassifier), {"l1": [0, 1]}).partial_fit(X, Y)

    def learn():
        for number in range(2, 40):
            assert search.partial_fit(X, Y).best_estimator_.t_ == 3000 * number

    meanwhile(learn, lambda: search.predict(X[:1]))


def test_a_parameter_set_while_the_settings_are_read_is_not_lost(monkeypatch):
    model, read_settings, threads = in_order(FTRLClassifier), _base.read_settings, []

    def read_slowly(*arguments):
        settings = read_settings(*arguments)
        if not threads:
            threads.append(threading.Thread(target=model.set_params, kwargs={"l1": 1e9}))
            threads[0].start()
            threads[0].join(0.05)
        return settings

    monkeypatch.setattr(_base, "read_settings", read_slowly)
    model.partial_fit(X, Y)
    threads[0].join()
    assert not model.partial_fit(X, Y).coef_.any()


def test_an_interrupt_stops_the_other_threads():
    started = threading.Event()

    def work(item):
        if item == 0:
            assert started.wait(30)
            raise KeyboardInterrupt
        started.set()
        for _ in range(3000):
            stop_if_cancelled()
            threading.Event().wait(0.01)
        finished.append(item)

    finished = []
    with pytest.raises(KeyboardInterrupt):
        thread_map(work, [0, 1], 2)
    assert not finished


@pytest.mark.parametrize("wild", [-1, 10**6, -(10**6)])
@pytest.mark.parametrize("name", ["indices", "indptr"])
def test_rows_copied_from_a_matrix_that_was_overwritten_are_small_and_valid(name, wild):
    rows = make_ids(100)[0]
    matrix = Matrix(rows).checked(1e19)
    getattr(rows, name)[3::7] = wild
    part = matrix.take(np.arange(100))
    part.check_format()
    assert part.nnz <= 100 * matrix.longest


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("storage", ["dense", "sparse", "array"])
@pytest.mark.parametrize("params", [{}, {"n_jobs": 2}, {"standardize": True}], ids=str)
def test_writing_to_a_matrix_while_it_is_read_cannot_corrupt_memory(params, storage, monkeypatch):
    use_storage(monkeypatch, storage)
    use_all_threads(monkeypatch)
    rows, y = make_ids(20_000)
    good, rng = rows.copy(), np.random.default_rng(0)
    model = in_order(FTRLClassifier, **params).fit(good, y)

    def scribble():
        for name in ("indices", "indptr"):
            array = getattr(rows, name)
            array[rng.integers(len(array), size=50)] = rng.choice([-1, 0, 2**31 - 1, -(2**31)])
            array[:] = getattr(good, name)

    def use():
        for _ in range(15):
            with suppress(ValueError, IndexError):
                model.partial_fit(rows, y).predict(rows)

    meanwhile(use, scribble)
    assert np.isfinite(model.decision_function(good)).all()
