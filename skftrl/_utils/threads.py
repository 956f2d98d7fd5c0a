"""Python threads over work that releases the GIL."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from joblib import cpu_count, effective_n_jobs

from .warn import for_this_caller

Item = TypeVar("Item")
Result = TypeVar("Result")


class _ThisThread(threading.local):
    is_cancelled: threading.Event | None = None
    lent: int | None = None


_this_thread = _ThisThread()


def effective_threads(n_jobs: int | None) -> int:
    """The threads that `n_jobs` stands for.

    joblib's own count is of processes, and is 1 in a worker process, which may not start any.
    """
    if n_jobs is None:
        return _this_thread.lent or effective_n_jobs(None)
    return n_jobs if n_jobs > 0 else max(cpu_count() + 1 + n_jobs, 1)


@contextmanager
def lending_threads(n_threads: int) -> Iterator[None]:
    """Let ``n_jobs=None`` stand for this many threads, in skftrl's calls on this thread."""
    before, _this_thread.lent = _this_thread.lent, n_threads
    try:
        yield
    finally:
        _this_thread.lent = before


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    """Apply `function` to each item, in order, on as many threads as `n_jobs` allows."""
    n_threads = 1 if len(items) < 2 else min(effective_threads(n_jobs), len(items))
    if n_threads == 1:
        return [function(item) for item in items]
    is_cancelled = threading.Event()

    def run(item: Item) -> Result:
        _this_thread.is_cancelled = is_cancelled
        stop_if_cancelled()
        return function(item)

    with ThreadPoolExecutor(n_threads) as pool:
        try:
            return list(pool.map(for_this_caller(run), items))
        finally:
            is_cancelled.set()


def stop_if_cancelled() -> None:
    """Only the main thread hears Ctrl-C, so long work under `thread_map` asks now and then."""
    is_cancelled = _this_thread.is_cancelled
    if is_cancelled is not None and is_cancelled.is_set():
        raise CancelledError
