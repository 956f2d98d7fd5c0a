"""The other learners, each set to the same task. A function prepares a run and returns it."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pyarrow import csv
from sklearn.linear_model import SGDClassifier

from skftrl import FTRLClassifier

from .timing import Run

ONE_PASS = {"learning_rate": 0.1, "l1": 1, "l2": 1, "max_iter": 1, "shuffle": False}


def ftrl(**params: Any) -> FTRLClassifier:
    return FTRLClassifier(**{**ONE_PASS, **params})


def sgd(penalty: str = "elasticnet", **params: Any) -> SGDClassifier:
    fixed = {"penalty": penalty, "max_iter": 1, "tol": None, "shuffle": False}
    return SGDClassifier("log_loss", **{**fixed, **params})


def floor(X: sp.csr_matrix) -> Run:
    import pyximport

    pyximport.install()
    from .floor import touch

    return lambda: touch(np.zeros((X.shape[1], 2), np.float32), X.indices, X.data)


def datatable(table: Any, y: np.ndarray, n_threads: int) -> Run:
    """It hashes the table's values itself, so it takes no matrix."""
    import datatable as dt

    frame, labels = dt.Frame(table), dt.Frame(y.astype(bool))
    frame.materialize(to_memory=True)

    def run() -> object:
        dt.options.nthreads, dt.options.progress.enabled = n_threads, False
        return datatable_model(frame, labels)

    return run


def datatable_model(frame: Any, labels: Any) -> object:
    import datatable as dt
    from datatable.models import Ftrl

    model = Ftrl(alpha=0.1, lambda1=1, lambda2=1, nbins=2**24)
    model.fit(frame, labels)

    def predict_proba(table: Any) -> np.ndarray:
        return model.predict(dt.Frame(table))[:, "True"].to_numpy()

    return SimpleNamespace(classes_=[0, 1], predict_proba=predict_proba)


def modern_fm(X: sp.csr_matrix, y: np.ndarray, optimizer: str) -> Run:
    from modern_fm import FMClassifier

    options = {"n_factors": 16, "optimizer": optimizer, "max_iter": 1, "n_jobs": 1}
    return lambda: FMClassifier(**options, random_state=0).fit(X, y)


def vowpal_wabbit(ids: np.ndarray, y: np.ndarray, folder: str) -> Run:
    """From its binary cache, which is made beforehand."""
    from vowpalwabbit import Workspace

    text, cache = Path(folder, "clicks.vw"), Path(folder, "clicks.cache")
    columns = [2 * y - 1, np.full(len(y), "|"), *(ids.T % 2**24)]
    options = csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
    csv.write_csv(pa.table(columns, names=list(map(str, range(len(columns))))), text, options)
    arguments = "--ftrl --ftrl_alpha 0.1 --l1 1 --l2 1 -b 24 --loss_function logistic --quiet"

    def run() -> None:
        workspace = Workspace(
            arg_list=[*arguments.split(), f"--data={text}", f"--cache_file={cache}"]
        )
        assert workspace.get_weighted_examples() == len(y)
        workspace.finish()

    run()
    return run


def river(X: sp.csr_matrix, y: np.ndarray, n_factors: int = 0) -> Run:
    from river import facto, linear_model, optim

    rows = [dict(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in X]

    def run() -> None:
        if n_factors:
            model = facto.FMClassifier(n_factors=n_factors)
        else:
            model = linear_model.LogisticRegression(optim.FTRLProximal(alpha=0.1, l1=1, l2=1))
        for row, label in zip(rows, y.astype(bool).tolist(), strict=True):
            model.learn_one(row, label)

    return run
