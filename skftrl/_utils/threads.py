"""Python threads over work that releases the GIL."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

from joblib import effective_n_jobs

Item = TypeVar("Item")
Result = TypeVar("Result")


class _ThisThread(threading.local):
    is_cancelled: threading.Event | None = None


_this_thread = _ThisThread()


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    """Apply `function` to each item, in order, on as many threads as `n_jobs` allows."""
    n_threads = 1 if len(items) < 2 else min(effective_n_jobs(n_jobs), len(items))
    if n_threads == 1:
        return [function(item) for item in items]
    is_cancelled = threading.Event()

    def run(item: Item) -> Result:
        _this_thread.is_cancelled = is_cancelled
        stop_if_cancelled()
        return function(item)

    with ThreadPoolExecutor(n_threads) as pool:
        try:
            return list(pool.map(run, items))
        finally:
            is_cancelled.set()


def stop_if_cancelled() -> None:
    """Only the main thread hears Ctrl-C, so long work under `thread_map` asks now and then."""
    is_cancelled = _this_thread.is_cancelled
    if is_cancelled is not None and is_cancelled.is_set():
        raise CancelledError
