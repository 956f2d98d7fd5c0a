"""Training on a local Dask cluster, over blocks that are made on the workers."""

from contextlib import ExitStack
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from distributed import Client, LocalCluster, wait

from skftrl import distributed

from .data import make_clicks
from .peers import ftrl, sgd
from .timing import Contender, Run, peer, race

N_BLOCKS, BLOCK_ROWS, BITS = 8, 2_500_000, 20


def start(stack: ExitStack, n_workers: int) -> tuple[Client, da.Array, da.Array]:
    """A cluster of single-threaded workers, with the click log in their memory."""
    workers = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        memory_limit=0,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    client = stack.enter_context(Client(stack.enter_context(workers), set_as_default=False))
    blocks = [dask.delayed(make_clicks, nout=2)(BLOCK_ROWS, BITS, i) for i in range(N_BLOCKS)]
    meta = sp.csr_matrix((0, 0), dtype=np.float32)
    X = da.concatenate([da.from_delayed(X, (BLOCK_ROWS, 2**BITS), meta=meta) for X, _ in blocks])
    y = da.concatenate([da.from_delayed(y, (BLOCK_ROWS,), np.int8) for _, y in blocks])
    X, y = client.persist([X, y])
    with client.as_current():
        wait([X, y])
    return client, X, y


def incremental(client: Client, X: da.Array, y: da.Array) -> Run:
    from dask_ml.wrappers import Incremental

    def run() -> Any:
        with dask.config.set(scheduler=client):
            return Incremental(sgd()).fit(X, y, classes=[0, 1])

    return run


def cluster() -> None:
    with ExitStack() as stack:
        two, one = start(stack, 2), start(stack, 1)

        def fit(client: Client, X: da.Array, y: da.Array) -> Run:
            return lambda: distributed.fit(ftrl(), X, y, classes=[0, 1], client=client)

        race(
            "One pass over 20 million rows of 2**20 columns",
            [
                Contender("skftrl, two workers", fit(*two)),
                Contender("skftrl, one worker", fit(*one)),
                peer(
                    "dask_ml", "Incremental(SGDClassifier), two workers", lambda: incremental(*two)
                ),
            ],
            rounds=3,
        )
