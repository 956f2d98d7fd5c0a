"""
Training on a cluster
=====================

Train on the partitions of a Dask DataFrame side by side, on two worker processes, and see how the
number of merges decides how close the result comes to training on the rows in sequence.
"""

# %%
# A click log, made on the workers
# --------------------------------
# Each partition is a function of its number, so no rows pass through this process. For a real
# log, use ``dd.read_parquet``.

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.metrics import log_loss

from skftrl import FieldHasher, FTRLClassifier, OnlinePipeline, distributed

N_PARTITIONS = 8
N_VALUES = {"site": 200, "ad": 2000, "user": 20_000}


def impressions(number: int, n_rows: int = 25_000) -> pd.DataFrame:
    rng, truth = np.random.default_rng(number + 1), np.random.default_rng(0)
    ids = {field: (size * rng.random(n_rows) ** 3).astype(int) for field, size in N_VALUES.items()}
    margin = sum(truth.normal(0, 0.8, size)[ids[field]] for field, size in N_VALUES.items())
    return pd.DataFrame({**ids, "clicked": margin + rng.logistic(size=n_rows) > 1.5})


pipeline = OnlinePipeline(
    [
        ("hash", FieldHasher(fields=list(N_VALUES))),
        ("ftrl", FTRLClassifier(max_iter=1, random_state=0)),
    ]
)

# %%
# Train with more and more rounds
# -------------------------------
# A worker process imports this script as it starts, so all the work is under the usual guard. For
# a real cluster, pass the scheduler's address to ``Client`` in place of the ``LocalCluster``.

if __name__ == "__main__":
    log = dd.from_map(impressions, range(N_PARTITIONS))
    test = impressions(N_PARTITIONS, 100_000)
    losses = {}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        for n_rounds in (1, 2, 8):
            model = distributed.fit(pipeline, log, log["clicked"], n_rounds=n_rounds, client=client)
            losses[n_rounds] = log_loss(test["clicked"], model.predict_proba(test))
        predicted = distributed.predict_proba(model, log)[:, 1].mean().compute()
        print(f"Rate of clicks: {log['clicked'].mean().compute():.3f}, predicted {predicted:.3f}")

# %%
# Compare with one machine
# ------------------------

if __name__ == "__main__":
    rows = pd.concat(map(impressions, range(N_PARTITIONS)))
    sequential = clone(pipeline).fit(rows, rows["clicked"])
    _, axes = plt.subplots(layout="constrained")
    axes.plot(list(losses), list(losses.values()), "o-", label=f"{N_PARTITIONS} partitions")
    axes.axhline(
        log_loss(test["clicked"], sequential.predict_proba(test)), color="gray", label="sequential"
    )
    axes.set(xlabel="rounds", ylabel="held-out log loss", xticks=list(losses))
    axes.legend()
    plt.show()
