"""What it costs a hasher to infer its fields, to hash them, and to watch them on a stream."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

import skftrl

from .baseline import baseline
from .timing import Contender, Run, race

_N_ROWS, _N_CALLS = 100_000, 4096


def inference() -> None:
    table = _mixed_table()
    dicts = table[:_N_CALLS].to_dict("records")

    def fitted(package: ModuleType) -> Any:
        return package.FieldHasher(infer=True).fit(table)

    def calls(method: str, batches: list[Any]) -> Callable[[ModuleType], Run]:
        def prepare(package: ModuleType) -> Run:
            call = getattr(fitted(package), method)
            return lambda: [call(batch) for batch in batches]

        return prepare

    rows, parts = [[row] for row in dicts], [table[at : at + 1000] for at in range(0, 20_000, 1000)]
    for title, method, batches, unit in [
        ("``fit_transform`` of a table", "fit_transform", [table], "s"),
        ("``transform`` of a table", "transform", [table], "s"),
        ("``transform`` of one dict", "transform", rows, "µs"),
        ("``partial_fit`` on one dict", "partial_fit", rows, "µs"),
        ("``partial_fit`` on 1,000 rows", "partial_fit", parts, "µs"),
    ]:
        prepare, share = calls(method, batches), len(batches)
        contenders = [Contender("skftrl", prepare(skftrl), share), *baseline(prepare, share=share)]
        race(title, contenders, 15, unit)

    rng = np.random.default_rng(0)
    wide = {f"{n:,} columns": pd.DataFrame(rng.normal(size=(200, n))) for n in (1000, 10_000)}
    race("Inferring 200 rows", _inferring(wide), 3)
    sparse = {
        f"{n:,} rows": [{f"key{i}": 1.5} if i < 400 else {"common": 1.5} for i in range(n)]
        for n in (500, 20_000)
    }
    race("Inferring dicts that each have one of 401 keys", _inferring(sparse), 3)


def _mixed_table() -> pd.DataFrame:
    """Ten columns of amounts, ten of ids, and a time."""
    rng = np.random.default_rng(0)
    columns: dict[str, Any] = {f"amount{i}": rng.lognormal(size=_N_ROWS) for i in range(10)}
    for i in range(10):
        columns[f"shop{i}"] = [f"s{number:x}" for number in rng.integers(5000, size=_N_ROWS)]
    seconds = rng.integers(10**7, size=_N_ROWS).astype("m8[s]")
    return pd.DataFrame(columns | {"at": np.datetime64("2025-01-01") + seconds})


def _inferring(batches: dict[str, Any]) -> list[Contender]:
    fit = skftrl.FieldHasher(infer=True).fit
    return [Contender(name, partial(fit, X)) for name, X in batches.items()]
