"""fit_stream and its checkpoints."""

import os
import pickle
import signal
import sqlite3
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from scipy.stats import norm
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import skftrl
from skftrl import FieldHasher, FTRLClassifier, OnlinePipeline, fit_stream
from skftrl._streaming import checkpoint as _checkpoint


def make_model(**params):
    classifier = FTRLClassifier(**{"random_state": 0, **params})
    return OnlinePipeline([("hash", FieldHasher(256)), ("ftrl", classifier)])


def make_batches(n_batches=6, seed=0, n_rows=20):
    rng = np.random.default_rng(seed)
    batches = []
    for ids in rng.integers(30, size=(n_batches, n_rows, 2)):
        rows = [{"site": site, "user": user} for site, user in ids.tolist()]
        extras = {"sample_weight": rng.random(n_rows), "offset": rng.normal(size=n_rows)}
        batches.append((rows, (ids.sum(axis=1) > rng.integers(60, size=n_rows)) * 1, extras))
    return batches


def failing(batches, n_good, error=ConnectionError):
    yield from batches[:n_good]
    raise error


def interrupt(model, batches, path, n_good=3, **options):
    options = {"checkpoint": path, "checkpoint_every": 0, **options}
    with pytest.raises(ConnectionError):
        fit_stream(model, failing(batches, n_good), **options)


def assert_same(model, expected):
    assert model[-1].t_ == expected[-1].t_
    assert_array_equal(model[-1].coef_, expected[-1].coef_)
    assert_array_equal(model[-1].intercept_, expected[-1].intercept_)


class Recorder(BaseEstimator):
    """Keeps what `observe` returns for each batch."""

    def __init__(self, observe=len):
        self.observe = observe

    def partial_fit(self, X, y):
        self.seen_ = [*getattr(self, "seen_", []), self.observe(X)]
        return self


BATCHES = make_batches()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


def test_it_equals_a_loop_of_partial_fit():
    model, expected = make_model(), make_model()
    batches = [*BATCHES, BATCHES[0][:2]]
    for X, y, *extras in batches:
        expected.partial_fit(X, y, **dict(*extras))
    assert fit_stream(model, iter(batches)) is model
    assert_same(model, expected)


def test_a_change_to_the_hasher_applies_from_the_next_batch():
    batches = [([row | {"hour": 9} for row in X], *rest) for X, *rest in make_batches()]
    crosses = [[("site", "hour")], [("site", "user")]] * 3
    expected = make_model().set_params(hash__interactions=crosses[-1])
    model, changes = clone(expected), iter(crosses)
    for (X, y, extras), interactions in zip(batches, crosses, strict=True):
        expected.partial_fit(X, y, **extras).set_params(hash__interactions=interactions)
    fit_stream(model, batches, monitor=lambda *_: model[0].set_params(interactions=next(changes)))
    assert_same(model, expected)


@pytest.mark.parametrize("fault", ["X", "y"])
def test_a_bad_batch_comes_after_those_before_it(fault):
    first, (X, y, _), last = make_batches(3)
    bad = (pd.DataFrame(X)[["site"]], y) if fault == "X" else (X, y[:-1])
    model = make_model()
    with pytest.raises(ValueError, match="learn from batch 1"):
        fit_stream(model, [first, bad, last])
    assert_same(model, fit_stream(make_model(), [first]))


def test_classes_reach_the_model():
    model = fit_stream(make_model(), [([{"site": 1}], ["b"])], classes=["a", "b", "c"])
    assert model.classes_.tolist() == ["a", "b", "c"]


def test_it_reads_the_next_batch_while_it_learns():
    meeting = threading.Barrier(2, timeout=60)

    def batches():
        for _ in range(3):
            yield [], []
            meeting.wait()

    assert len(fit_stream(Recorder(lambda X: meeting.wait()), batches()).seen_) == 3


def test_it_holds_two_batches_at_most():
    made = []

    def batches():
        for _ in range(30):
            X = np.zeros(3)
            made.append(weakref.ref(X))
            yield X, [0]

    model = Recorder(lambda X: sum(batch() is not None for batch in made))
    assert max(fit_stream(model, batches()).seen_) <= 2


def test_a_database_cursor_and_settings_stay_usable():
    database = sqlite3.connect(":memory:")
    batches = ((row, [0]) for row in database.execute("VALUES (1), (2), (3)"))
    with config_context(assume_finite=True):
        model = fit_stream(Recorder(lambda X: get_config()["assume_finite"]), batches)
    database.close()
    assert model.seen_ == [True] * 3


def test_progress_bar(capsys):
    fit_stream(make_model(), BATCHES)
    assert capsys.readouterr().err == ""
    fit_stream(make_model(), BATCHES, verbose=1)
    last_line = capsys.readouterr().err.strip().splitlines()[-1]
    assert "6/6" in last_line
    assert "loss=" in last_line


def test_an_empty_stream_warns(path):
    with pytest.warns(UserWarning, match="empty"):
        fit_stream(make_model(), [], checkpoint=path)


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (OSError(5, "the disk failed"), OSError),
        (KeyError("label"), KeyError),
        (UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad byte"), UnicodeError),
    ],
)
def test_an_error_in_reading_names_the_batch(path, error, kind):
    model = make_model()
    with pytest.raises(kind, match="Cannot read batch 4 ") as caught:
        fit_stream(model, failing(BATCHES, 4, error), checkpoint=path, checkpoint_every=0)
    assert caught.value.__cause__ is error
    assert_same(model, fit_stream(make_model(), BATCHES[:4]))
    assert_same(_checkpoint.load(path).model, model)


@pytest.mark.parametrize("interval", [0, np.inf])
def test_a_refused_batch_is_named_and_can_be_mended(path, interval):
    model = make_model()
    spoiled = [*BATCHES[:4], ([{"site": 1}], [7])]
    with pytest.raises(ValueError, match=r"Cannot learn from batch 4 .*7"):
        fit_stream(model, failing(spoiled, 5), checkpoint=path, checkpoint_every=interval)
    assert _checkpoint.load(path).n_batches == (1 if interval else 4)
    assert_same(fit_stream(model, BATCHES, checkpoint=path), fit_stream(make_model(), BATCHES))


@pytest.mark.parametrize(
    "batch", [np.eye(2), ([1],), ([1], [1], [0.5]), ([1], [1], {"weight": [0.5]})]
)
def test_a_malformed_batch_is_named(batch):
    with pytest.raises(TypeError, match=r"batch 1 .* must be"):
        fit_stream(make_model(), [BATCHES[0], batch])


def test_bad_arguments(path):
    for model in (make_pipeline(FTRLClassifier()), FrozenEstimator(FTRLClassifier())):
        with pytest.raises(TypeError, match="OnlinePipeline"):
            fit_stream(model, BATCHES)
    for interval in (-1, np.nan, None):
        with pytest.raises(ValueError, match="`checkpoint_every`"):
            fit_stream(make_model(), BATCHES, checkpoint_every=interval)
    with pytest.raises(FileNotFoundError, match="directory"):
        fit_stream(make_model(), BATCHES, checkpoint=path / "file")


def test_resuming_trains_the_callers_objects(path):
    interrupt(make_model(), BATCHES, path)
    model = make_model(n_jobs=2)
    hasher, classifier = model
    assert fit_stream(model, BATCHES, checkpoint=str(path)) is model
    assert model[0] is hasher
    assert model[1] is classifier
    assert classifier.n_jobs == 2
    assert_same(model, fit_stream(make_model(), BATCHES))


@pytest.mark.parametrize("setting", [{"transform_input": ["X_val"]}, {"memory": "unused"}])
def test_settings_for_a_pipelines_fit_do_not_stop_a_resume(path, setting):
    interrupt(make_model(), BATCHES, path)
    resumed = fit_stream(make_model().set_params(**setting), BATCHES, checkpoint=path)
    assert setting.items() <= resumed.get_params().items()
    assert_same(resumed, fit_stream(make_model(), BATCHES))


def test_ctrl_c_leaves_a_checkpoint_to_resume(path):
    with pytest.raises(KeyboardInterrupt):
        fit_stream(make_model(), failing(BATCHES, 2, KeyboardInterrupt), checkpoint=path)
    resumed = fit_stream(make_model(), BATCHES, checkpoint=path)
    assert_same(resumed, fit_stream(make_model(), BATCHES))


def test_a_finished_run_is_not_resumed(path):
    model = make_model()
    for day in (1, 2):
        fit_stream(model, BATCHES, checkpoint=path, checkpoint_every=0)
        assert model[-1].t_ == day * 120
        assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": make_model(l1=1)}, "`ftrl__l1` differs"),
        ({"model": make_model().set_params(hash__n_buckets=99)}, "`hash__n_buckets` differs"),
        ({"model": FTRLClassifier()}, "`type` differs"),
        ({"classes": [0, 1, 2]}, "`classes` differs"),
        ({"batches": make_batches(seed=1)}, "first 3 batches differ"),
        ({"batches": [BATCHES[0][:2], *BATCHES[1:]]}, "first 3 batches differ"),
        ({"batches": [BATCHES[0], *BATCHES[2:]]}, "first 3 batches differ"),
        ({"batches": BATCHES[:2]}, "learned 3 batches, and there are 2"),
        ({"batches": []}, "learned 3 batches, and there are 0"),
    ],
)
def test_another_runs_checkpoint_is_refused(path, changes, message):
    interrupt(make_model(), BATCHES, path)
    saved = path.read_bytes()
    arguments = {"model": make_model(), "batches": BATCHES, **changes}
    with pytest.raises(ValueError, match=message):
        fit_stream(**arguments, checkpoint=path)
    assert path.read_bytes() == saved
    assert not hasattr(arguments["model"], "classes_")


def test_parameters_are_compared_by_value(path):
    def model(scale):
        return make_model(init=norm(0, scale), random_state=np.random.RandomState(0))

    interrupt(model(0.1), BATCHES, path)
    with pytest.raises(ValueError, match="`ftrl__init` differs"):
        fit_stream(model(0.2), BATCHES, checkpoint=path)
    assert_same(fit_stream(model(0.1), BATCHES, checkpoint=path), fit_stream(model(0.1), BATCHES))


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("ftrl__l1", 1, 1.0),
        ("ftrl__l1", np.float32(0.5), 0.5),
        ("ftrl__max_iter", np.int64(3), 3),
        ("ftrl__shuffle", np.False_, False),
        ("ftrl__loss", np.str_("log_loss"), "log_loss"),
        ("ftrl__class_weight", {0: 2}, {np.int64(0): 2.0}),
        ("hash__dtype", np.float32, "float32"),
        ("hash__categorical", np.array([], object), ()),
        ("hash__categorical", pd.Index([]), []),
    ],
)
def test_a_parameter_may_come_back_as_another_type(path, name, before, after):
    first, second = (make_model().set_params(**{name: value}) for value in (before, after))
    unbroken = fit_stream(clone(first), BATCHES)
    interrupt(first, BATCHES, path)
    assert_same(fit_stream(second, BATCHES, checkpoint=path), unbroken)


@pytest.mark.parametrize("kind", ["array", "sparse", "pandas", "polars", "pyarrow"])
def test_one_changed_cell_of_the_first_batch_is_noticed(path, kind):
    def batches(cell):
        matrix = np.array([[1.0, 0.0], [2.0, cell]])
        if kind in ("array", "sparse"):
            X = matrix.T if kind == "array" else sp.coo_matrix(matrix)
        else:
            module = pytest.importorskip(kind)
            day = np.array(["2020-01-01", "2020-01-02"], "M8[ms]")
            columns = {"number": matrix[:, 0], "day": day, "text": [None, f"é{cell}"]}
            X = module.table(columns) if kind == "pyarrow" else module.DataFrame(columns)
        return [(X, [0, 1])] * 4

    interrupt(Recorder(type), batches(3), path)
    with pytest.raises(ValueError, match="first 3 batches differ"):
        fit_stream(Recorder(type), batches(4), checkpoint=path)
    assert len(fit_stream(Recorder(type), batches(3), checkpoint=path).seen_) == 4


def test_other_files_are_refused_and_kept(path):
    interrupt(make_model(), BATCHES, path)
    whole = path.read_bytes()
    for content, message in [
        (b"site,user\n", "not a checkpoint"),
        (whole[: len(whole) // 2], "Cannot read the checkpoint"),
        (_checkpoint._MARK + pickle.dumps({"_format": 1}), "damaged"),
        (_checkpoint._MARK + pickle.dumps({"_format": 99}), "format 99.*Upgrade"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            fit_stream(make_model(), BATCHES, checkpoint=path)
        assert path.read_bytes() == content


def test_a_failed_save_keeps_the_last_checkpoint(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    interrupt(make_model(), BATCHES, path)
    saved = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        fit_stream(make_model(), BATCHES, checkpoint=path, checkpoint_every=0)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [saved]


def long_run():
    """Its first batches are opening rows, on which the rate has yet to settle."""
    return make_model(half_life=3000, l1=0.1, schedule="inverse"), make_batches(40, n_rows=150)


def kill_repeatedly(path):
    """Start the run again and again in a child process, killed a little later each time."""

    def doomed(batches, n_safe, delay):
        yield from batches[:n_safe]
        killer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL))
        killer.start()
        yield from batches[n_safe:]
        killer.join()

    rng = np.random.default_rng(0)
    model, batches = long_run()
    for n_safe in range(0, len(batches), 3):
        stream = doomed(batches, n_safe, rng.uniform(0, 0.004))
        if (child := os.fork()) == 0:
            fit_stream(model, stream, checkpoint=path, checkpoint_every=0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_run_that_is_killed_and_restarted_ends_with_the_same_bits(path):
    # From a fresh process, because forking one that has threads is unsafe.
    environment = {**os.environ, "PYTHONPATH": str(Path(skftrl.__file__).parents[1])}
    subprocess.run([sys.executable, __file__, path], check=True, env=environment)
    assert _checkpoint.load(path).n_batches >= 38
    assert_same(fit_stream(*long_run(), checkpoint=path), fit_stream(*long_run()))
    assert not list(path.parent.iterdir())


if __name__ == "__main__":
    kill_repeatedly(sys.argv[1])
