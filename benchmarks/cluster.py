"""Training on Dask: its speed on a local cluster, and what merging costs in loss."""

from contextlib import ExitStack
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from distributed import Client, LocalCluster, wait
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import train_test_split

from examples._flights import load_flights
from skftrl import FieldHasher, FMClassifier, FTRLClassifier, FTRLRegressor, distributed

from .data import make_clicks
from .peers import ftrl, sgd
from .timing import Contender, Run, peer, print_table, race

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


def blocks() -> None:
    """Held-out loss on the flights over that of `fit`, as the worst of three seeds."""
    table, delay = load_flights()
    X, X_test, y, y_test = train_test_split(
        FieldHasher(2**16).fit_transform(table), delay, test_size=0.2, random_state=0
    )

    def loss(model: Any) -> float:
        if is_classifier(model):
            return log_loss(y_test > 15, model.predict_proba(X_test))
        return mean_squared_error(y_test, model.predict(X_test))

    def excess(estimator: Any, n_blocks: int, is_sorted: bool = False, n_rounds: int = 8) -> str:
        target = y > 15 if is_classifier(estimator) else y
        order = target.argsort(kind="stable") if is_sorted else slice(None)
        rows = da.from_array(X[order], (-(-len(y) // n_blocks), -1), name=False, asarray=False)
        ratios = []
        for seed in range(3):
            model = clone(estimator).set_params(random_state=seed)
            merged = distributed.fit(model, rows, target[order], n_rounds=n_rounds)
            ratios.append(loss(merged) / loss(model.fit(X, target)))
        return f"{max(ratios) - 1:+.1%}"

    linear = FTRLClassifier(max_iter=1)
    print_table(
        ("The flights, late or not", "loss over that of ``fit``"),
        [
            ("one pass, 8 blocks", excess(linear, 8)),
            ("32 blocks", excess(linear, 32)),
            ("8 blocks, sorted by class", excess(linear, 8, is_sorted=True)),
            ("the same, in 32 rounds", excess(linear, 8, is_sorted=True, n_rounds=32)),
            ("the delay (squared error), 8 blocks", excess(FTRLRegressor(max_iter=1), 8)),
            ("factors, one pass, 8 blocks", excess(FMClassifier(max_iter=1), 8)),
            ("factors, five passes, 8 blocks", excess(FMClassifier(), 8)),
        ],
    )
