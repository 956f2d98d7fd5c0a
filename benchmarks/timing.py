"""Timing contenders in turn, and printing the table."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from time import perf_counter

Run = Callable[[], object]

most_rounds = 15  # `--rounds` lowers it


@dataclass
class Contender:
    name: str
    run: Run | None  # None if it is not installed
    share: float = 1.0  # of the table's work that one run does


def peer(package: str, label: str, make: Callable[[], Run], share: float = 1.0) -> Contender:
    """A contender from a package that may be missing. `make` does what is not timed."""
    if find_spec(package) is None:
        return Contender(f"{package} {label}", None)
    return Contender(f"{package} {version(package)} {label}", make(), share)


def race(title: str, contenders: list[Contender], rounds: int = 7, unit: str = "s") -> None:
    """Print each one's best time, and its ratio to the first one's.

    They take turns, so that a slow spell of the machine falls on all, and in both orders, as a
    slow contender leaves the next one cold memory. The best time counts, as memory that a virtual
    machine touches for the first time can triple one.
    """
    best = [float("inf")] * len(contenders)
    turns = list(enumerate(contenders))
    for _ in range(min(rounds, most_rounds)):
        turns.reverse()
        for i, contender in turns:
            if contender.run is not None:
                gc.collect()
                start = perf_counter()
                result = contender.run()
                best[i] = min(best[i], (perf_counter() - start) / contender.share)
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
    print_table((title, unit, "ratio"), rows)


def print_table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
    """In reStructuredText, as the manual shows it."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = tuple("=" * width for width in widths)
    for row in (rule, header, rule, *rows, rule):
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print(flush=True)
