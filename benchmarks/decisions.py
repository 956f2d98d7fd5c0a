"""What monotone constraints cost, and how well intervals cover."""

from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

import skftrl

from .tables import STREAMS, TABLES
from .timing import loss_of, print_table

CONSTRAINTS = {  # of the loans, the second class is "good"
    "credit_data": {"Income": 1, "Assets": 1, "Seniority": 1, "Expenses": -1, "Amount": -1},
    "lending_club": {"int_rate": -1, "annual_inc": 1, "inq_last_6mths": -1, "revol_util": -1},
    "diamonds": {"carat": 1},
    "deliveries": {"distance": 1},
    "concrete": {"cement": 1, "age": 1, "water": -1},
}
N_BATCHES, N_UNSCORED = 100, 10


def decisions() -> None:
    _constraints()
    _intervals()


def _pipeline(name: str, **params: Any) -> skftrl.OnlinePipeline:
    model = getattr(skftrl, name)(random_state=0, **params)
    return skftrl.OnlinePipeline([("hash", skftrl.FieldHasher(infer=True)), ("learn", model)])


def _constraints() -> None:
    rows, families = [], ("FTRL", "FM", "NeuralFM")
    for name, signs in CONSTRAINTS.items():
        X, y = TABLES[name]()
        train, test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
        task, ratios = "Regressor" if y.dtype.kind == "f" else "Classifier", []
        for family in families:
            models = (_pipeline(family + task, monotonic_cst=given) for given in (signs, None))
            bound, free = (loss_of(model.fit(train, y_train), test, y_test) for model in models)
            ratios.append(f"{bound / free:.3f}")
        rows.append((name, str(len(signs)), *ratios))
    print_table(("Loss over a free model's", "constraints", *families), rows)


def _intervals() -> None:
    rows, families = [], ("FTRL", "NeuralFM")
    for title, tables, cover in (("fit", TABLES, _cover_of_fit), ("stream", STREAMS, _served)):
        for name, load in tables.items():
            X, y = load()
            if y.dtype.kind == "f" and len(y) >= 5000:
                params = {"loss": "quantile", "quantile": [0.05, 0.95]}
                models = (_pipeline(f"{family}Regressor", **params) for family in families)
                rows.append((f"{name}, {title}", *(f"{cover(one, X, y):.3f}" for one in models)))
    print_table(("Cover of a 90% interval", *families), rows)


def _are_inside(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    low, high = model.predict(X).T
    return (low <= y) & (y <= high)


def _cover_of_fit(model: Any, X: Any, y: np.ndarray) -> float:
    train, test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    return _are_inside(model.fit(train, y_train), test, y_test).mean()


def _served(model: Any, X: Any, y: np.ndarray) -> float:
    inside: list[bool] = []
    for number, rows in enumerate(np.array_split(np.arange(len(y)), N_BATCHES)):
        if number >= N_UNSCORED:
            inside.extend(_are_inside(model, X.iloc[rows], y[rows]))
        model.partial_fit(X.iloc[rows], y[rows])
    return np.mean(inside).item()
