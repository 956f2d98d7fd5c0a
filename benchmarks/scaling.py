"""A second thread for one model, and more columns than memory could hold."""

import tracemalloc
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from skftrl import FMClassifier, ProgressiveSearch

from .cases import fitting
from .data import click_ids, clicks, later_clicks, later_ids, make_clicks
from .peers import ONE_PASS, ftrl
from .timing import Contender, print_table, race


def threads() -> None:
    (X, y), raw = clicks(), _raw_ids(*click_ids())[0]
    for title, make, rows in [
        ("The plain pass", ftrl, X),
        ("A shuffled pass", partial(ftrl, shuffle=True), X),
        ("The plain pass over raw ids", ftrl, raw),
        ("A shuffled pass over raw ids", partial(ftrl, shuffle=True), raw),
        ("The plain pass with 16 factors", partial(FMClassifier, **ONE_PASS), X),
    ]:
        race(
            title,
            [fitting(f"``n_jobs={n}``", partial(make, n_jobs=n), rows, y) for n in (1, 2)],
            rounds=5,
        )


def wide() -> None:
    (X, y), raw, later = clicks(), _raw_ids(*click_ids())[0], _raw_ids(*later_ids())
    race(
        "One pass over the click log",
        [
            Contender(
                "hashed into 2**24 columns", lambda: ftrl().fit(X, y), held_out=later_clicks()
            ),
            fitting("raw ids in 2**40 columns", ftrl, raw, y),
            fitting("the same, ``n_jobs=2``", partial(ftrl, n_jobs=2), raw, y),
            fitting("the same, ``inclusion=0.1``", partial(ftrl, inclusion=0.1), raw, y),
        ],
        held_out=later,
    )
    grid = {"learning_rate": [0.03, 0.1, 0.3, 1], "l1": [0, 0.1, 1, 10]}
    n_features = len(np.unique(raw.indices))
    peaks = {
        f"raw ids: {n_features:,} features": lambda: ftrl().fit(raw, y),
        "16 candidates on 2**24 columns": lambda: (
            ProgressiveSearch(ftrl(), grid).fit(X, y).results_
        ),
        "16 factors on 2**24 columns": lambda: FMClassifier(**ONE_PASS).fit(X, y),
    }
    print_table(
        ("Peak memory of a fit", "MB"), [(n, f"{_peak(f) / 1e6:.0f}") for n, f in peaks.items()]
    )
    narrow, labels = make_clicks(200_000, 14)
    spread_out = sp.csr_matrix((narrow.data, narrow.indices * 610, narrow.indptr), (200_000, 10**7))
    forgetting = partial(ftrl, half_life=200)
    race(
        "``half_life=200`` on the same 16,384 features",
        [
            Contender(f"in {rows.shape[1]:,} columns", lambda r=rows: forgetting().fit(r, labels))
            for rows in (narrow, spread_out)
        ],
    )


def _raw_ids(ids: np.ndarray, y: np.ndarray) -> tuple[sp.csr_matrix, np.ndarray]:
    columns = ids + (np.arange(ids.shape[1]) << 32)
    indptr = np.arange(0, ids.size + 1, ids.shape[1])
    return sp.csr_matrix(
        (np.ones(ids.size, np.float32), columns.ravel(), indptr), (len(y), 2**40)
    ), y


def _peak(run: Any) -> int:
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
