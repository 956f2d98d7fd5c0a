"""Timing contenders in turn, and printing the table."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.metrics import log_loss, mean_squared_error

Run = Callable[[], object]
HeldOut = tuple[Any, np.ndarray]  # rows that no contender has learned, and their targets

most_rounds = 15  # `--rounds` lowers it


@dataclass
class Contender:
    name: str
    run: Run | None  # None if it is not installed
    share: float = 1.0  # of the table's work that one run does
    held_out: HeldOut | None = None  # if it takes them in another form than the table's others


def peer(
    package: str,
    label: str,
    make: Callable[[], Run],
    share: float = 1.0,
    held_out: HeldOut | None = None,
) -> Contender:
    """A contender from a package that may be missing. `make` does what is not timed."""
    if find_spec(package) is None:
        return Contender(f"{package} {label}", None)
    return Contender(f"{package} {version(package)} {label}", make(), share, held_out)


def loss_of(model: Any, X: Any, y: np.ndarray) -> float:
    """The mean log loss or squared error."""
    if hasattr(model, "predict_proba"):
        return log_loss(y, model.predict_proba(X), labels=model.classes_)
    return mean_squared_error(y, model.predict(X))


def race(
    title: str,
    contenders: list[Contender],
    rounds: int = 7,
    unit: str = "s",
    held_out: HeldOut | None = None,
) -> None:
    """Print each one's best time, its ratio to the first one's, and the loss of its classifier.

    They take turns, so that a slow spell of the machine falls on all, and in both orders, as a
    slow contender leaves the next one cold memory. The best time counts, as memory that a virtual
    machine touches for the first time can triple one.
    """
    best, losses = [float("inf")] * len(contenders), [""] * len(contenders)
    turns = list(enumerate(contenders))
    for _ in range(min(rounds, most_rounds)):
        turns.reverse()
        for i, contender in turns:
            if contender.run is not None:
                gc.collect()
                start = perf_counter()
                result = contender.run()
                best[i] = min(best[i], (perf_counter() - start) / contender.share)
                if held_out and not losses[i] and hasattr(result, "predict_proba"):
                    losses[i] = f"{loss_of(result, *(contender.held_out or held_out)):.4f}"
                del result
    scale = {"s": 1, "µs": 1e6}[unit]
    rows = [
        (
            c.name,
            f"{time * scale:.3g}" if time * scale < 1000 else f"{time * scale:.0f}",
            f"{time / best[0]:.2f}",
        )
        if c.run
        else (c.name, "skipped", "")
        for c, time in zip(contenders, best, strict=True)
    ]
    if held_out:
        rows = [(*row, loss) for row, loss in zip(rows, losses, strict=True)]
    print_table((title, unit, "ratio", "log loss")[: len(rows[0])], rows)


def print_table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
    """In reStructuredText, as the manual shows it."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = tuple("=" * width for width in widths)
    for row in (rule, header, rule, *rows, rule):
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print(flush=True)
