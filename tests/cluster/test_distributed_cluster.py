"""`skftrl.distributed` on worker processes."""

import os
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from dask.distributed import Client, LocalCluster
from dask.sizeof import sizeof
from numpy.testing import assert_array_equal
from scipy.stats import norm

from skftrl import (
    FieldHasher,
    FMClassifier,
    FTRLClassifier,
    FTRLRegressor,
    OnlinePipeline,
    distributed,
)
from skftrl._base import settings_of
from skftrl._dask import rounds, shards
from skftrl._dask.summaries import plan_reading
from skftrl._training.call import Call
from skftrl._training.prepare import prepare
from skftrl.schedules import Schedule

rng = np.random.default_rng(0)
X = sp.csr_matrix(rng.random((3000, 60)) < 0.1, dtype=np.float32)
MARGINS = X @ rng.normal(size=(60, 3)) + rng.logistic(size=(3000, 3))
Y = (MARGINS[:, 0] > 0).astype(int)
BLOCKS = da.from_array(X, chunks=((700, 1, 499, 600, 900, 300), -1), asarray=False)


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def locally(*args, **options):
    with dask.config.set(scheduler="synchronous"):
        return distributed.fit(*args, **options)


def assert_same(model, other):
    for name in ("coef_", "intercept_", "t_", "progressive_loss_", "validation_losses_"):
        assert_array_equal(getattr(model, name), getattr(other, name))


@pytest.mark.parametrize(
    ("estimator", "y", "options"),
    [
        (FTRLClassifier(l1=0.5, schedule="cosine", class_weight="balanced"), Y, {}),
        (FTRLClassifier(init=norm(0, 0.1), early_stopping=True), MARGINS.argmax(1), {}),
        (FMClassifier(n_factors=2, standardize=True), Y, {}),
        (
            FTRLRegressor(loss="poisson"),
            rng.poisson(np.exp(MARGINS / 5)),
            {"sample_weight": rng.integers(3, size=3000), "offset": rng.random(3000)},
        ),
    ],
)
def test_workers_give_the_bits_of_one_thread(client, estimator, y, options):
    estimator.set_params(max_iter=2, random_state=0)
    model = distributed.fit(estimator, BLOCKS, y, n_rounds=3, client=client, **options)
    assert_same(model, locally(estimator, BLOCKS, y, n_rounds=3, **options))
    lazy = distributed.predict(model, BLOCKS)
    assert_array_equal(lazy.compute(scheduler=client), model.predict(X))


def test_a_warm_start_travels_to_the_workers(client):
    first = FTRLClassifier(warm_start=True, max_iter=1, random_state=0).fit(X[:500], Y[:500])
    model = distributed.fit(first, BLOCKS, Y, n_rounds=2, client=client)
    assert_same(model, locally(first, BLOCKS, Y, n_rounds=2))
    assert (first.t_, model.t_) == (500, 3500)


def test_a_persisted_table_on_the_current_client(client):
    table = pd.DataFrame({"site": rng.integers(30, size=3000).astype(str), "y": Y})
    lazy = dd.from_pandas(table, npartitions=3)
    hasher = FieldHasher(2**10, fields=["site"], infer=True)
    pipeline = OnlinePipeline([("hash", hasher), ("ftrl", FTRLClassifier(random_state=0))])
    pipeline.set_params(ftrl__max_iter=1)
    with Client(client.cluster):
        held = lazy.persist()
        model = distributed.fit(pipeline, held, held["y"], n_rounds=2)
        assert_array_equal(distributed.predict_proba(model, held), model.predict_proba(table))
    assert_same(model[-1], locally(pipeline, lazy, lazy["y"], n_rounds=2)[-1])


def test_a_workers_refusal_reaches_the_client(client):
    rows, estimator = rng.normal(size=(3000, 2)) * [1, 1e4], FTRLClassifier(max_iter=1)
    rows[2005, 1] = np.nan
    with pytest.raises(ValueError, match="In block 2: X contains NaN in row 5, column 1"):
        distributed.fit(estimator, da.from_array(rows, (1000, 2)), Y, client=client)


def test_a_worker_that_dies_in_mid_round_changes_nothing(client, tmp_path):
    fuse, home = tmp_path / "fuse", os.getpid()

    class Fatal(Schedule):
        """Ends the first worker that passes step 1000, in the middle of the second round."""

        def __call__(self, t):
            if os.getpid() != home and t[0] > 1000:
                try:
                    fuse.unlink()
                except FileNotFoundError:
                    pass
                else:
                    os._exit(1)
            return np.ones(len(t))

    fuse.touch()
    before = set(client.run(os.getpid).values())
    estimator = FTRLClassifier(schedule=Fatal(), max_iter=1, random_state=0)
    model = distributed.fit(estimator, BLOCKS, Y, n_rounds=4, client=client)
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert_same(model, locally(estimator, BLOCKS, Y, n_rounds=4))


def first_round(n_columns):
    settings = settings_of(FTRLClassifier())
    rows = sp.csr_matrix((X.data, X.indices, X.indptr), (3000, n_columns))
    block = shards.open_block(settings.reader, [], True, 0, rows, Y, np.full(3000, 2.0), None)
    reading = plan_reading(settings, None, {0: block.summary}, None)
    shard = shards.make_shard(reading, 0, 0, 100, block)
    sample = shards.copy_rows("sample", 1, shard).as_batch()
    learner = prepare(None, Call((settings,), settings, reading.schema, sample, 0, 5)).begin()
    return rounds.Round(None, False, 3000, 3000, False), rounds.RoundModel(learner), shard


@pytest.mark.parametrize("n_columns", [2**14, 2**20])
def test_only_touched_features_travel(n_columns):
    now, model, shard = first_round(n_columns)
    update = rounds.learn(now, slice(3000), model, shard)
    assert len(pickle.dumps(update)) < 5000
    assert len(pickle.dumps(rounds.end_round(now, model, None, None, update))) < 10_000
    assert sizeof(shard) > X.data.nbytes + X.indices.nbytes


def unaligned(value):
    buffers = []
    header = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(header, buffers=[memoryview(b"x" + bytes(b))[1:] for b in buffers])


def test_what_travels_may_arrive_in_unaligned_buffers():
    now, model, shard = first_round(60)
    results = []
    for send in (unaligned, lambda value: value):
        merged = model
        for _ in range(2):
            update = rounds.learn(now, slice(3000), send(merged), send(shard))
            merged = rounds.end_round(now, send(merged), None, None, send(update))
        results.append(merged.learner.state.tables["weights"].weights()[1])
    assert_array_equal(*results)
