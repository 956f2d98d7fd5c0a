"""The benchmarks on one machine. Each function prints its tables."""

import pickle
import tracemalloc
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.model_selection import GridSearchCV

import skftrl
from skftrl import (
    FieldHasher,
    FMClassifier,
    FTRLClassifier,
    NeuralFMClassifier,
    OnlinePipeline,
    ProgressiveSearch,
)

from . import peers
from .baseline import baseline
from .data import (
    N_ROWS,
    click_ids,
    clicks,
    hexadecimal,
    later_clicks,
    later_ids,
    make_clicks,
    texts,
)
from .peers import ONE_PASS, ftrl, sgd
from .timing import Contender, Run, peer, print_table, race


def fitting(name: str, make: Any, X: Any, y: Any) -> Contender:
    return Contender(name, lambda: make().fit(X, y))


def plain_baseline(X: Any, y: Any, label: str = "", **params: Any) -> list[Contender]:
    return baseline(lambda old: lambda: old.FTRLClassifier(**ONE_PASS, **params).fit(X, y), label)


def one_pass() -> None:
    (X, y), ids, (later, y_later) = clicks(), click_ids()[0], later_ids()
    with TemporaryDirectory() as folder:
        race(
            "One pass over the click log, float32",
            [
                fitting("skftrl", ftrl, X, y),
                *plain_baseline(X, y),
                Contender("the floor: only touching the state", peers.floor(X)),
                fitting("SGDClassifier, L2", partial(sgd, "l2"), X, y),
                fitting("SGDClassifier, elastic net", sgd, X, y),
                peer(
                    "datatable",
                    "on two threads",
                    lambda: peers.datatable(ids.view("i4"), y, 2),
                    held_out=(later.view("i4"), y_later),
                ),
                peer("vowpalwabbit", "from its cache", lambda: peers.vowpal_wabbit(ids, y, folder)),
                peer(
                    "river",
                    "(from 1% of the rows)",
                    lambda: peers.river(X[:10_000], y[:10_000]),
                    0.01,
                ),
            ],
            held_out=later_clicks(),
        )
    X = X.astype(np.float64)
    race(
        "The same in float64",
        [fitting("skftrl", ftrl, X, y), fitting("SGDClassifier, elastic net", sgd, X, y)],
        held_out=(later_clicks()[0].astype(np.float64), y_later),
    )


def options() -> None:
    X, y = clicks()
    changes: list[dict[str, Any]] = [
        {"shuffle": True},
        {"learning_rate": "auto"},
        *(
            {"schedule": name}
            for name in ("inverse", "cosine", "exponential", "step", "polynomial")
        ),
        {"half_life": 1_000_000},
        {"init": "vi"},
        {"inclusion": 0.1},
    ]
    race(
        "One pass with an option",
        [
            fitting("none", ftrl, X, y),
            *(
                fitting("``{}={!r}``".format(*next(iter(c.items()))), partial(ftrl, **c), X, y)
                for c in changes
            ),
            Contender("``partial_fit_predict``", lambda: ftrl().partial_fit_predict(X, y)),
        ],
        rounds=11,
        held_out=later_clicks(),
    )


def defaults() -> None:
    X, y = clicks()

    def first_call(package: Any = skftrl, **params: Any) -> Run:
        return lambda: package.FTRLClassifier(random_state=0, **params).partial_fit(X, y)

    race(
        "The click log with the defaults",
        [
            fitting("the plain pass", ftrl, X, y),
            Contender("``partial_fit``", first_call()),
            Contender("``partial_fit``, ``n_jobs=2``", first_call(n_jobs=2)),
            *baseline(first_call, ", ``partial_fit``"),
            fitting("``fit``", partial(FTRLClassifier, random_state=0), X, y),
            fitting(
                "``fit``, ``n_jobs=2``", partial(FTRLClassifier, random_state=0, n_jobs=2), X, y
            ),
        ],
        held_out=later_clicks(),
    )


def classes() -> None:
    (X, y), (later, y_later) = texts(), texts(seed=1)
    params = ONE_PASS | {"learning_rate": 1, "l1": 0, "l2": 0}
    for dtype in ("float64", "float32"):
        rows = X.astype(dtype)
        race(
            f"One pass over texts of 20 classes, {dtype}",
            [
                fitting("skftrl", partial(ftrl, **params), rows, y),
                *baseline(
                    lambda old, rows=rows: partial(old.FTRLClassifier(**params).fit, rows, y)
                ),
                fitting("SGDClassifier, L2", partial(sgd, "l2"), rows, y),
                fitting("SGDClassifier, elastic net", sgd, rows, y),
            ],
            held_out=(later.astype(dtype), y_later),
        )


def shapes() -> None:
    X, y = clicks()
    rows = np.repeat(np.arange(len(y)), np.diff(X.indptr))
    order = np.argsort(rows + np.random.default_rng(0).random(X.nnz))
    unsorted = sp.csr_matrix((X.data[order], X.indices[order], X.indptr), X.shape)
    race(
        "One pass over the click log",
        [
            fitting("sorted indices", ftrl, X, y),
            *plain_baseline(X, y, ", sorted"),
            fitting("unsorted indices", ftrl, unsorted, y),
            *plain_baseline(unsorted, y, ", unsorted"),
        ],
        held_out=later_clicks(),
    )
    X = np.random.default_rng(0).normal(size=(220_000, 100))
    y = X[:, :10].sum(axis=1) > X[:, 10]
    X, y, held_out = X[:200_000], y[:200_000], (X[200_000:], y[200_000:])
    race(
        "One pass over dense 200,000 x 100",
        [
            fitting("skftrl", ftrl, X, y),
            *plain_baseline(X, y),
            fitting("``standardize=True``", partial(ftrl, standardize=True), X, y),
            *plain_baseline(X, y, ", ``standardize=True``", standardize=True),
            fitting("SGDClassifier, elastic net", sgd, X, y),
        ],
        held_out=held_out,
    )


def prediction() -> None:
    X, y = clicks()
    models = {
        "skftrl": ftrl().fit(X, y),
        "``n_jobs=2``": ftrl(n_jobs=2).fit(X, y),
        "its ``compact()`` copy": ftrl().fit(X, y).compact(),
        "SGDClassifier": sgd().fit(X, y),
    }
    race(
        "``predict_proba`` on the click log",
        [
            *(Contender(name, partial(model.predict_proba, X)) for name, model in models.items()),
            *baseline(
                lambda old: partial(old.FTRLClassifier(**ONE_PASS).fit(X, y).predict_proba, X)
            ),
        ],
    )


def search() -> None:
    X, y = clicks(bits=20)
    grid = {"learning_rate": [0.03, 0.1, 0.3, 1], "l1": [0, 0.1, 1, 10]}
    sgd_grid = {"alpha": [1e-7, 1e-6, 1e-5, 1e-4], "l1_ratio": [0.1, 0.3, 0.6, 0.9]}
    race(
        "16 candidates on 2**20 columns",
        [
            Contender(
                "ProgressiveSearch", lambda: ProgressiveSearch(ftrl(), grid).fit(X, y).best_params_
            ),
            fitting("one model", ftrl, X, y),
            fitting(
                "GridSearchCV(SGDClassifier, cv=3)",
                lambda: GridSearchCV(sgd(), sgd_grid, cv=3),
                X,
                y,
            ),
        ],
        rounds=3,
    )


def factors() -> None:
    X, y = clicks(bits=20)
    race(
        "One pass with 16 factors on 2**20 columns",
        [
            fitting("FMClassifier", partial(FMClassifier, **ONE_PASS), X, y),
            *baseline(lambda old: lambda: old.FMClassifier(**ONE_PASS).fit(X, y)),
            fitting("the linear model", ftrl, X, y),
            *(
                peer("modern_fm", f"with {name}", partial(peers.modern_fm, X, y, name))
                for name in ("ftrl", "adagrad")
            ),
            peer(
                "river", "(from 100 rows)", lambda: peers.river(X[:100], y[:100], 16), 100 / N_ROWS
            ),
        ],
        rounds=3,
        held_out=later_clicks(20),
    )
    kinds = FTRLClassifier, FMClassifier, NeuralFMClassifier
    race(
        "``fit`` with the defaults on 2**20 columns",
        [fitting(kind.__name__, partial(kind, random_state=0), X, y) for kind in kinds],
        rounds=2,
        held_out=later_clicks(20),
    )


def strings() -> None:
    (table, y), (later, y_later) = (
        (pd.DataFrame(hexadecimal(ids).astype(str).T).add_prefix("c"), y)
        for ids, y in (click_ids(), later_ids())
    )

    def pipeline() -> OnlinePipeline:
        return OnlinePipeline([("hash", FieldHasher(n_jobs=2)), ("learn", ftrl(n_jobs=2))])

    race(
        "From a table of strings to a model, two threads",
        [
            fitting("FieldHasher and skftrl", pipeline, table, y),
            peer(
                "datatable",
                "from its own Frame",
                lambda: peers.datatable(table.astype(object), y, 2),
                held_out=(later.astype(object), y_later),
            ),
        ],
        held_out=(later, y_later),
    )


def single_rows() -> None:
    n_calls = 500

    def calls(name: str, run: Run) -> Contender:
        return Contender(name, lambda: [run() for _ in range(n_calls)], n_calls)

    X, y = make_clicks(5000, 24)
    narrow = sp.csr_matrix((X.data, X.indices % 1000, X.indptr), (5000, 1000), copy=True)
    narrow.sum_duplicates()
    models = [
        ("skftrl, 1,000 columns", FTRLClassifier().partial_fit(narrow, y), narrow[0]),
        ("skftrl, 2**24 columns", FTRLClassifier().partial_fit(X, y), X[0]),
        ("SGDClassifier, 1,000 columns", sgd("l2").partial_fit(narrow, y, [0, 1]), narrow[0]),
    ]
    for label, rows in [(", 1,000 columns", narrow), (", 2**24 columns", X)]:
        for old in baseline(
            lambda old, rows=rows: old.FTRLClassifier().partial_fit(rows, y), label
        ):
            models.append((old.name, old.run, rows[0]))
    learning = [calls(name, partial(model.partial_fit, row, y[:1])) for name, model, row in models]
    predicting = [calls(name, partial(model.predict_proba, row)) for name, model, row in models]
    both = [
        calls(name, lambda m=model, r=row: (m.predict_proba(r), m.partial_fit(r, y[:1])))
        for name, model, row in models
    ]
    dicts = [{f"c{i}": f"{id:x}" for i, id in enumerate(row[:22])} for row in click_ids(5000)[0]]
    pipeline = OnlinePipeline([("hash", FieldHasher()), ("learn", FTRLClassifier())]).fit(dicts, y)
    predicting.append(
        calls("skftrl, from a dict of 22 fields", partial(pipeline.predict_proba, dicts[:1]))
    )
    for params in ({"schedule": "inverse"}, {"class_weight": "balanced"}):
        model = FTRLClassifier(**params).partial_fit(narrow, y)
        name = "1,000 columns, ``{}={!r}``".format(*next(iter(params.items())))
        learning.append(calls(name, partial(model.partial_fit, narrow[0], y[:1])))
    race("``partial_fit`` on one row", learning, 15, "µs")
    race("``predict_proba`` on one row", predicting, 15, "µs")
    race("The two in turn", both, 15, "µs")
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 50))).add_prefix("c")
    pipeline = OnlinePipeline([("hash", FieldHasher(infer=True)), ("learn", FTRLClassifier())])
    predict, row = pipeline.fit(table, y).predict_proba, table[:1]
    forms = [
        calls("as a DataFrame", partial(predict, row)),
        calls("turned into a dict first", lambda: predict(row.to_dict("records"))),
        calls("as a dict", partial(predict, row.to_dict("records"))),
    ]
    race("``predict_proba`` on one row of 50 numbers", forms, 5, "µs")


def growth() -> None:
    X, y = clicks()
    race(
        "One pass over more rows",
        [fitting("100,000", ftrl, X[:100_000], y[:100_000]), fitting("1,000,000", ftrl, X, y)],
    )
    rows = []
    for name, model in [("in order", ftrl()), ("with every default", FTRLClassifier())]:
        tracemalloc.start()
        model.fit(X, y)
        beyond_state = tracemalloc.get_traced_memory()[1] - 8 * X.shape[1]
        tracemalloc.stop()
        rows.append(
            (f"a fit {name}: peak beyond the state, for each row", f"{beyond_state / N_ROWS:.1f}")
        )
    three = sp.csr_matrix(([1.0, 1.0, 1.0], [0, 7, 2**24 - 1], [0, 2, 3]), (2, 2**24))
    size = len(pickle.dumps(FTRLClassifier().fit(three, [0, 1])))
    rows.append(("the pickle of a model that has seen 3 of 2**24 columns", str(size)))
    print_table(("Memory", "bytes"), rows)
