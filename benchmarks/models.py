"""A spread of models for `compare.py`. As a script, it trains them and prints a pickle of results.

It uses only public names, so that it runs on other commits too.
"""

import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import is_classifier

import skftrl
from skftrl import distributed

Results = dict[str, Any]

N_ROWS = 6000
FAMILIES = "FTRL", "FM", "NeuralFM"
ATTRIBUTES = "coef_", "intercept_", "factors_", "learning_rate_", "progressive_loss_", "t_"
OPTIONS: list[dict[str, Any]] = [
    {"learning_rate": 0.1, "shuffle": False, "standardize": False},
    {"l1": 0.3, "l2": 1.0, "l2_shrinkage": 0.01},
    {"learning_rate_power": -0.4, "initial_accumulator": 0.5},
    {"schedule": "inverse"},
    {"half_life": 100},
    {"inclusion": 0.3},
    {"init": "vi"},
    {"standardize": True},
    {"fit_intercept": False},
    {"early_stopping": True},
    {"class_weight": "balanced"},
    {"n_jobs": 2},
    {"new_classes": "add"},
    {"loss": "quantile", "quantile": [0.1, 0.9], "early_stopping": True},
]
LOSSES = {
    "Classifier": ["hinge", "squared_hinge"],
    "Regressor": ["huber", "absolute_error", "quantile", "poisson", "tweedie"],
}


def make_rows(layout: str) -> tuple[Any, np.ndarray]:
    """Rows of two amounts and twelve ids, and a standardised score that follows from them."""
    rng = np.random.default_rng(0)
    n_columns = 60 if layout == "dense" else 5000
    ids = 2 + (rng.random((N_ROWS, 12)) ** 3 * (n_columns - 2)).astype(np.int64)
    columns = np.c_[np.tile([0, 1], (N_ROWS, 1)), ids]
    amounts = rng.normal(size=(N_ROWS, 2))
    values = np.c_[amounts * [1, 300] + [0, 1000], np.ones(ids.shape)]
    score = rng.normal(size=n_columns)[ids].sum(axis=1) + 2 * amounts[:, 0] + amounts.prod(axis=1)
    width = {"hashed": 2**20, "raw ids": 2**50}.get(layout, n_columns)
    X = sp.csr_matrix(
        (values.ravel(), columns.ravel() * (width // n_columns), 14 * np.arange(N_ROWS + 1)),
        (N_ROWS, width),
        dtype=np.float64 if layout in ("dense", "float64") else np.float32,
    )
    if layout != "unsorted":
        X.sum_duplicates()
    return X.toarray() if layout == "dense" else X, (score - score.mean()) / score.std()


def make_table() -> tuple[pd.DataFrame, np.ndarray]:
    """With a field of most kinds, and gaps."""
    rng = np.random.default_rng(0)
    price, shop = rng.lognormal(3, 1, N_ROWS), rng.integers(20, size=N_ROWS)
    table = pd.DataFrame(
        {
            "shop": [f"shop {number}" for number in shop],
            "user": pd.Categorical(rng.integers(-(2**63), 2**63, 500)[shop * 7 % 500]),
            "item": pd.Categorical(rng.integers(2**32, size=N_ROWS) >> shop),
            "price": np.where(shop == 3, np.nan, price),
            "cost": [f"${40 * amount:,.2f}" for amount in price],
            "at": pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(N_ROWS) * 977, "s"),
            "note": [f"order {i % 90} came from shop {n} in good time" for i, n in enumerate(shop)],
            "tags": [["new", "sale", "gift"][: number % 4] for number in shop],
            "place": list(rng.normal(size=(N_ROWS, 3))),
        }
    )
    return table, np.log(price) + shop % 3 + rng.normal(size=N_ROWS) > 4


def fit(model: Any, X: Any, y: np.ndarray) -> Any:
    return model.fit(X, y)


def stream(model: Any, X: Any, y: np.ndarray, **more: np.ndarray) -> Any:
    """In batches, then a pickle, then single rows."""
    classes = {"classes": np.unique(y)} if is_classifier(model) else {}
    for start in range(0, N_ROWS, 750):
        rows = slice(start, start + 750)
        model.partial_fit(X[rows], y[rows], **classes, **{k: v[rows] for k, v in more.items()})
    model = pickle.loads(pickle.dumps(model))
    for row in range(40):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    return model


def weighted_stream(model: Any, X: Any, y: np.ndarray) -> Any:
    return stream(model, X, y, sample_weight=np.arange(N_ROWS) % 4, offset=np.sin(range(N_ROWS)))


def fit_on_dask(model: Any, X: Any, y: np.ndarray) -> Any:
    return distributed.fit(model, da.from_array(X, (N_ROWS // 4, -1), asarray=False), y)


def results_of(model: Any, X: Any) -> Results:
    found = {"margins": getattr(model, "decision_function", model.predict)(X[:300])}
    if hasattr(model, "sparsify"):
        model.sparsify()
    for name in ATTRIBUTES:
        if (value := getattr(model, name, None)) is not None:
            found[name] = value.data if sp.issparse(value) else value
    if hasattr(model, "compact"):
        small = model.compact()
        found["compact"] = getattr(small, "decision_function", small.predict)(X[:300])
    return found


def estimator(name: str, train: Any, layout: str, n_outputs: int = 1, **params: Any) -> Results:
    X, score = make_rows(layout)
    if name.endswith("Classifier"):
        y = np.digitize(score, [0.5] if n_outputs == 1 else np.linspace(-1, 1, n_outputs - 1))
    else:
        y = np.exp(score) if n_outputs == 1 else np.outer(score, range(1, n_outputs + 1))
    model = getattr(skftrl, name)(random_state=0, max_iter=3, **params)
    return results_of(train(model, X, y), X)


def search(train: Any) -> Results:
    X, score = make_rows("hashed")
    grid = {"l1": [0, 1], "learning_rate": ["auto", 0.1], "schedule": ["constant", "inverse"]}
    model = train(skftrl.ProgressiveSearch(skftrl.FTRLRegressor(random_state=0), grid), X, score)
    return results_of(model.best_estimator_, X) | {"losses": model.results_["progressive_loss"]}


def pipeline(family: str, train: Any, **params: Any) -> Results:
    table, y = make_table()
    model = getattr(skftrl, f"{family}Classifier")(random_state=0, max_iter=3, **params)
    steps = [("hash", skftrl.FieldHasher(infer=True)), ("model", model)]
    return results_of(train(skftrl.OnlinePipeline(steps), table, y), table)


def hasher(as_dicts: bool, **params: Any) -> Results:
    table = make_table()[0][params.get("fields", slice(None))]
    X = skftrl.FieldHasher(**params).fit_transform(table.to_dict("records") if as_dicts else table)
    return {"data": X.data, "indices": X.indices, "indptr": X.indptr}


def jobs() -> Iterator[tuple[str, Callable[[], Results]]]:
    """Each with its name, which starts with that of its class."""
    for family, task, train in product(FAMILIES, LOSSES, (fit, stream)):
        name = family + task
        title, job = f"{name}, {train.__name__}", partial(estimator, name, train)
        known = getattr(skftrl, name)().get_params() if hasattr(skftrl, name) else {}
        for layout in ("narrow", "float64", "dense", "unsorted", "hashed", "raw ids"):
            yield f"{title}, {layout}", partial(job, layout)
        for i, params in enumerate(OPTIONS + [{"loss": loss} for loss in LOSSES[task]]):
            has_outputs = family != "FM" or "quantile" not in params
            if params.keys() <= known.keys() and has_outputs:
                layout = ("narrow", "hashed", "raw ids")[i % 3]
                yield f"{title}, {layout}, {params}", partial(job, layout, **params)
        if family != "FM":
            yield f"{title}, 5 outputs", partial(job, "hashed", 5)
    for family, task, train in product(FAMILIES, LOSSES, (weighted_stream, fit_on_dask)):
        name = family + task
        yield f"{name}, {train.__name__}", partial(estimator, name, train, "narrow")
    for train in (fit, stream):
        yield f"ProgressiveSearch, {train.__name__}", partial(search, train)
        for family in FAMILIES:
            title = f"{family}Classifier, {train.__name__}, after a hasher"
            yield title, partial(pipeline, family, train)
            signs = {"price": 1, "at": -1}
            yield f"{title}, {signs}", partial(pipeline, family, train, monotonic_cst=signs)
    for as_dicts, params in product((False, True), ({"infer": True}, {"fields": ["user", "item"]})):
        title = f"FieldHasher, {'dicts' if as_dicts else 'a table'}, {params}"
        yield title, partial(hasher, as_dicts, **params)


def run(job: Callable[[], Results]) -> Results:
    try:
        return {name: np.array(value) for name, value in job().items()}
    except Exception as error:  # an earlier commit may lack what the model needs
        return {"error": repr(error)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    words = sys.argv[1:] or [""]
    found = {name: run(job) for name, job in jobs() if any(word in name for word in words)}
    sys.stdout.buffer.write(pickle.dumps(found))
