"""`fit_stream` beside damaged files, other jobs, unusual tables and buffers that are refilled."""

import errno
import os
import pickle
import shutil
import signal
import stat
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.linear_model import SGDRegressor
from support import assert_same_model, failing, in_order, make_data

import skftrl
from skftrl import FieldHasher, FTRLRegressor, OnlinePipeline, fit_stream
from skftrl._streaming import checkpoint
from skftrl._streaming.fingerprint import checksum

X, Y = make_data(n_features=600)
BATCHES = [(X[i : i + 50], Y[i : i + 50]) for i in range(0, 300, 50)]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and directory handles")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


def model():
    return in_order(FTRLRegressor)


def interrupt(model, batches, path):
    with pytest.raises(ConnectionError):
        fit_stream(model, failing(batches[:2]), checkpoint=path, checkpoint_every=0)


def python(code, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(Path(skftrl.__file__).parents[1])}
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_any_damage_to_a_checkpoint_is_noticed(path):
    interrupt(model(), BATCHES, path)
    whole = path.read_bytes()
    zeroed = [
        whole[:at] + bytes(len(whole[at : at + 512])) + whole[at + 512 :]
        for at in range(0, len(whole), 512)
    ]
    for content in [*zeroed, *(whole[:-cut] for cut in range(1, 40)), whole + b"."]:
        if content != whole:
            path.write_bytes(content)
            with pytest.raises(ValueError, match="damaged"):
                fit_stream(model(), BATCHES, checkpoint=path)
            assert path.read_bytes() == content


@posix_only
def test_the_directory_is_synced_after_the_renaming(path, monkeypatch):
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append((stat.S_ISDIR(os.fstat(fd).st_mode), path.exists()))
    )
    fit_stream(model(), BATCHES[:1], checkpoint=path)
    assert synced == [(False, False), (True, True), (True, False)]


@posix_only
def test_a_checkpoint_is_written_through_a_link(path, tmp_path):
    target = tmp_path / "disk" / "real"
    target.parent.mkdir()
    path.symlink_to(target)
    interrupt(model(), BATCHES, path)
    assert path.is_symlink() and target.is_file()
    assert_same_model(fit_stream(model(), BATCHES, checkpoint=path), fit_stream(model(), BATCHES))
    assert path.is_symlink() and not list(target.parent.iterdir())


@pytest.mark.slow
def test_a_second_job_on_the_same_path_is_refused(path, tmp_path_factory):
    job = "import sys, skftrl as s; s.fit_stream(s.FTRLRegressor(), [], checkpoint=sys.argv[1])"

    def batches():
        yield from BATCHES[:3]
        if os.name == "posix":  # a backup opens and closes the lock's file
            shutil.copytree(path.parent, tmp_path_factory.mktemp("backup") / "copy")
        with pytest.raises(ValueError, match="in use by another job"):
            fit_stream(model(), BATCHES, checkpoint=path)
        assert "in use by another job" in python(job, path).stderr
        yield from BATCHES[3:]

    assert_same_model(fit_stream(model(), batches(), checkpoint=path), fit_stream(model(), BATCHES))


@posix_only
@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EINVAL])
def test_a_file_system_may_lack_locks_and_modes(path, monkeypatch, code):
    def refuse(*arguments, **keywords):
        raise OSError(code, os.strerror(code))

    for name in ("fcntl.flock", "os.chmod", "os.fsync"):
        monkeypatch.setattr(name, refuse)
    interrupt(model(), BATCHES, path)
    assert_same_model(fit_stream(model(), BATCHES, checkpoint=path), fit_stream(model(), BATCHES))
    assert not list(path.parent.iterdir())


@pytest.mark.slow
def test_only_a_checkpoint_imports_filelock_and_its_hooks():
    job = """if True:
        import sys, skftrl, skftrl.distributed, skftrl.onnx, skftrl.plotting
        skftrl.fit_stream(skftrl.FTRLRegressor(), [([[1.0]], [1.0])])
        print("filelock" in sys.modules)
    """
    assert python(job).stdout.strip() == "False"


@pytest.mark.slow
@posix_only
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="Python itself aborts in such a child")
def test_a_child_that_is_forked_from_c_can_go_on_training():
    job = """if True:
        import ctypes, os, skftrl
        model = skftrl.FTRLRegressor().partial_fit([[1.0]], [1.0])
        if not (child := ctypes.PyDLL(None).fork()):
            ctypes.pythonapi.PyOS_AfterFork_Child()
            print(model.partial_fit([[1.0]], [1.0]).t_, flush=True)
            os._exit(0)
        os.waitpid(child, 0)
    """
    done = python(job)
    assert (done.stdout.strip(), done.stderr) == ("2", "")


@pytest.mark.slow
@posix_only
def test_a_forked_reader_that_outlives_a_killed_job_does_not_keep_the_lock(path):
    job = """if True:
        import os, sys, time, skftrl
        def batches():
            started, starts = os.pipe()
            if not (reader := os.fork()):
                os.closerange(0, 3), os.write(starts, b"."), time.sleep(60), os._exit(0)
            os.read(started, 1), print(reader, flush=True), os._exit(1)
            yield
        skftrl.fit_stream(skftrl.FTRLRegressor(), batches(), checkpoint=sys.argv[1])
    """
    reader = int(python(job, path).stdout)
    try:
        assert fit_stream(model(), BATCHES, checkpoint=path).t_ == 300
    finally:
        os.kill(reader, signal.SIGKILL)


@posix_only
def test_a_checkpoint_is_private_until_its_owner_says_otherwise(path):
    interrupt(model(), BATCHES[:1], path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.chmod(0o640)
    interrupt(model(), BATCHES, path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@posix_only
def test_macos_is_asked_to_empty_the_drives_cache(path, monkeypatch):
    import fcntl

    calls = []
    monkeypatch.setattr(checkpoint, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, command: calls.append(command))
    checkpoint.save(checkpoint.Checkpoint(model(), None), path)
    assert calls == [51, 51]


@pytest.mark.parametrize("make", [model, lambda: SGDRegressor(random_state=0)])
def test_resuming_does_not_undo_other_training(path, make):
    def pretrained():
        return make().partial_fit(X[:7], Y[:7])

    stopped = pretrained()
    with pytest.raises(ConnectionError):
        fit_stream(stopped, failing(BATCHES[:3]), checkpoint=path)  # it has saved only the first
    content, expected = path.read_bytes(), fit_stream(pretrained(), BATCHES).coef_
    further = pickle.loads(pickle.dumps(stopped)).partial_fit(X, Y)
    for other in (further, make().partial_fit(X[7:14], Y[7:14])):
        with pytest.raises(ValueError, match="has learned other rows"):
            fit_stream(other, BATCHES, checkpoint=path)
    for same in (stopped, pretrained()):
        path.write_bytes(content)
        assert np.array_equal(fit_stream(same, BATCHES, checkpoint=path).coef_, expected)


CONTAINERS = {
    "dicts": lambda columns: pd.DataFrame(columns).to_dict("records"),
    "pandas": pd.DataFrame,
    "categories": lambda columns: pd.DataFrame(columns, dtype="category"),
    "polars": pl.DataFrame,
    "arrow": pa.table,
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", CONTAINERS)
@pytest.mark.parametrize(
    "change", [{"a": ["x", "yq"]}, {"a": ["xy", "z"]}, {"b": [1, 3]}, {"weight": [1, 2]}], ids=str
)
def test_resuming_notices_any_change_to_a_later_batch(path, kind, change):
    def batch(a=("x", "yz"), b=(1, 2), weight=(1, 1)):
        return CONTAINERS[kind]({"a": list(a), "b": list(b)}), [0, 1], {"sample_weight": weight}

    def pipeline():
        return OnlinePipeline([("hash", FieldHasher(8)), ("ftrl", model())])

    interrupt(pipeline(), [batch(), batch()], path)
    with pytest.raises(ValueError, match="the first 2 batches differ"):
        fit_stream(pipeline(), [batch(), batch(**change)], checkpoint=path)
    assert fit_stream(pipeline(), [batch()] * 3, checkpoint=path)[-1].t_ == 6


def test_a_checkpoint_copies_no_array(path):
    final = SGDRegressor()
    final.coef_ = np.ones(2**21)
    pipeline = OnlinePipeline([("sgd", final)])
    tracemalloc.start()
    try:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(checkpoint.save, checkpoint.Checkpoint(pipeline, None), path).result()
        assert tracemalloc.get_traced_memory()[1] < final.coef_.nbytes / 4
    finally:
        tracemalloc.stop()
    checkpoint.load(path).model[0].coef_[0] = 2  # it can go on learning


def beside_ids(column):
    return pa.table({"id": [1, 2], "other": column})


TABLES = {
    "Int128": lambda: pl.DataFrame({"id": pl.Series([1, 2**100], dtype=pl.Int128)}),
    "list of Int128": lambda: pl.DataFrame(
        {"id": [1, 2], "other": pl.Series([[1], [2]], dtype=pl.List(pl.Int128))}
    ),
    "repeated names": lambda: pd.DataFrame([[1, 2, 3], [4, 5, 6]], columns=["id", "x", "x"]),
    "repeated Arrow names": lambda: pa.table([[1, 2]] * 3, names=["id", "x", "x"]),
    "nanoseconds": lambda: beside_ids(pa.array([1, None], pa.time64("ns"))),
    "broken text": lambda: beside_ids(pa.array([b"\xff", None]).view(pa.string())),
    "union": lambda: beside_ids(
        pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.nulls(2)])
    ),
    "objects": lambda: pd.DataFrame({"id": [1, 2], "other": [object(), object()]}),
    "objects in dicts": lambda: [{"id": 1, "other": object()}, {"id": 2}],
}


@pytest.mark.parametrize("kind", TABLES)
def test_every_table_that_trains_also_resumes(path, kind):
    def pipeline():
        return OnlinePipeline([("hash", FieldHasher(8, fields=["id"])), ("ftrl", model())])

    first, again = ([(TABLES[kind](), [0.0, 1.0])] * 4 for _ in range(2))
    interrupt(pipeline(), first, path)
    resumed = fit_stream(pipeline(), iter(again), checkpoint=path)
    assert_same_model(resumed[-1], fit_stream(pipeline(), first)[-1])


def test_wide_integers_are_told_apart():
    one, other = (pl.Series([value], dtype=pl.Int128) for value in (2**100, 2**100 + 1))
    assert checksum(one) != checksum(other)


def test_the_order_of_a_set_does_not_count():
    one, other = {*map(str, range(20))}, {*map(str, range(2000))}
    other -= {*map(str, range(20, 2000))}
    assert list(one) != list(other)
    assert checksum([{"tags": one}]) == checksum([{"tags": other}])


def test_batches_keep_the_checksum_that_checkpoints_hold():
    rows = [{"é": date(2020, 1, 1), "b": [([], None), {8, 1}], 3: "x at 0x1f"}, {}]
    table = pa.table({"text": ["é", None], "number": [1.5, 2.0]})
    found = [checksum(X) for X in (rows, table, sp.csr_array(np.eye(2)))]
    assert found == [2446620190, 800911236, 535812942]


class Late(BaseEstimator):
    """Looks at a batch only once the stream has gone on, or has shown that it will wait."""

    def __init__(self, read, refilled):
        self.read, self.refilled, self.seen = read, refilled, []

    def partial_fit(self, X, y, sample_weight):
        self.refilled.acquire(timeout=0.2)
        self.seen.append([self.read(X), y[0], sample_weight[0]])


# How to wrap a buffer of one number, and how to read the number back.
VIEWS = {
    "array": (lambda b: b[:, None], lambda X: X[0, 0]),
    "csr": (lambda b: sp.csr_matrix((b, [0], [0, 1])), lambda X: X.data[0]),
    "pandas": (lambda b: pd.DataFrame(b[:, None], copy=False), lambda X: X.iloc[0, 0]),
    "polars": (lambda b: pl.DataFrame({"x": b}), lambda X: X[0, 0]),
    "unnamed polars": (lambda b: pl.Series(b), lambda X: X[0]),
    "unnamed column": (lambda b: pl.DataFrame({"": b}), lambda X: X[:, -1].sum() * X.width),
    "arrow": (lambda b: pa.table({"x": b}), lambda X: X["x"][0].as_py()),
    "record batch": (lambda b: pa.record_batch({"x": b}), lambda X: X["x"][0].as_py()),
    "dicts": (lambda b: [{"tags": b, "day": date.min}], lambda X: X[0]["tags"][0]),
    "objects": (lambda b: np.array([{"tags": b}]), lambda X: X[0]["tags"][0]),
    "unknown": (memoryview, lambda X: X[0]),
}


@pytest.mark.parametrize("kind", VIEWS)
def test_a_stream_may_refill_its_buffers(kind):
    wrap, read = VIEWS[kind]
    refilled = threading.Semaphore(0)

    def batches():
        buffer, y, sample_weight = np.ones(1), [0], np.ones(1)
        X = wrap(buffer)
        for value in (1, 2, 3):
            buffer[0] = y[0] = sample_weight[0] = value
            if value > 1:
                refilled.release()
            yield X, y, {"sample_weight": sample_weight}
        refilled.release()

    assert fit_stream(Late(read, refilled), batches()).seen == [[1] * 3, [2] * 3, [3] * 3]
