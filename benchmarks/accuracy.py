"""Loss beside time on real tables and streams, against gradient boosting."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from time import perf_counter
from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.model_selection import train_test_split

import skftrl

from .tables import STREAMS, TABLES, Table
from .timing import loss_of, print_table

MODELS = "FTRL", "FM", "NeuralFM"
BOOSTING = {}, {"reg_lambda": 10, "min_child_weight": 1}  # the better of the two counts
N_BATCHES, N_UNSCORED = 20, 2

Result = tuple[float, float]  # the loss, and the seconds of training


def accuracy() -> None:
    _compare("tables", TABLES, _held_out, ("CatBoost", *MODELS))
    _compare("streams", STREAMS, partial(_served, n_history=0), MODELS)
    _compare("hand-overs", STREAMS, partial(_served, n_history=N_BATCHES // 2), MODELS)


def _compare(
    title: str, tables: Mapping[str, Callable[[], Table]], judge: Any, models: Sequence[str]
) -> None:
    results = {name: _results(*load(), judge, models) for name, load in tables.items()}
    losses, seconds = np.array(list(results.values())).transpose(2, 0, 1)
    ratios = losses[:, 1:] / losses[:, :1]
    # The factorization machines' mean leaves out the tables that they cannot take.
    means = [gmean(column[~np.isnan(column)]) for column in ratios.T]
    rows = [
        (name, f"{loss:.5g}", *_formatted(row))
        for name, loss, row in zip(results, losses[:, 0], ratios, strict=True)
    ]
    header = f"Loss over LightGBM's, {title}", "LightGBM's loss", *models
    print_table(header, [*rows, ("geometric mean", "", *_formatted(means))])
    rows = [(name, *_formatted(row)) for name, row in zip(results, seconds, strict=True)]
    header = f"Seconds of training, {title}", "LightGBM", *models
    print_table(header, [*rows, ("total", *_formatted(np.nansum(seconds, axis=0)))])


def _formatted(numbers: Any) -> list[str]:
    return ["" if np.isnan(number) else f"{number:.2f}" for number in numbers]


def _results(X: pd.DataFrame, y: np.ndarray, judge: Any, models: Sequence[str]) -> list[Result]:
    """LightGBM's, and then each model's."""
    task = "Regressor" if y.dtype.kind == "f" else "Classifier"
    boosting = partial(getattr(lightgbm, f"LGBM{task}"), verbose=-1, n_jobs=1)
    results = [min(judge(boosting(**params), _for_trees(X), y) for params in BOOSTING)]
    for name in models:
        if name == "CatBoost":
            results.append(judge(*_with_catboost(task, _for_trees(X)), y))
        elif name == "FM" and task == "Classifier" and y.max() > 1:
            results.append((np.nan, np.nan))
        else:
            model = getattr(skftrl, name + task)(random_state=0)
            steps = [("hash", skftrl.FieldHasher(infer=True)), ("learn", model)]
            results.append(judge(skftrl.OnlinePipeline(steps), X, y))
    return results


def _for_trees(X: pd.DataFrame) -> pd.DataFrame:
    """Text becomes categories, and a time its order, hour and weekday. None of it is timed."""
    X = X.astype({name: "category" for name in X if X[name].dtype.kind not in "biufM"})
    for name in X.select_dtypes("datetime"):
        time = X.pop(name)
        X[f"{name}_order"] = time.astype("int64")
        X[f"{name}_hour"], X[f"{name}_weekday"] = time.dt.hour, time.dt.day_of_week
    return X


def _with_catboost(task: str, X: pd.DataFrame) -> tuple[Any, pd.DataFrame]:
    """Its defaults, and the table with its categories as numbers, as CatBoost refuses gaps."""
    categories = list(X.select_dtypes("category"))
    model = getattr(catboost, f"CatBoost{task}")(
        cat_features=categories, thread_count=1, verbose=0, allow_writing_files=False
    )
    return model, X.assign(**{name: X[name].cat.codes for name in categories})


def _seconds(train: Callable[..., object], *arguments: Any, **keywords: Any) -> float:
    start = perf_counter()
    train(*arguments, **keywords)
    return perf_counter() - start


def _held_out(model: Any, X: pd.DataFrame, y: np.ndarray) -> Result:
    train, test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    seconds = _seconds(model.fit, train, y_train)
    return loss_of(model, test, y_test), seconds


def _served(model: Any, X: pd.DataFrame, y: np.ndarray, n_history: int) -> Result:
    """Each batch is predicted before it is learned. LightGBM is refitted on all earlier rows.

    In a hand-over, `fit` learns the first `n_history` batches, and `partial_fit` the others.
    """
    classes = {} if y.dtype.kind == "f" else {"classes": np.unique(y)}
    size, is_online = len(y) // N_BATCHES, hasattr(model, "partial_fit")
    losses, seconds = [], 0.0
    for number in range(n_history or 1, N_BATCHES):
        last, following = (slice(at * size, (at + 1) * size) for at in (number - 1, number))
        if is_online and number != n_history:
            seconds += _seconds(model.partial_fit, X[last], y[last], **classes)
        elif number >= N_UNSCORED:
            seconds += _seconds(model.fit, X[: last.stop], y[: last.stop])
        if number >= N_UNSCORED:
            losses.append(loss_of(model, X[following], y[following]))
    return float(np.mean(losses)), seconds
