"""The progress bar of `verbose`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm


@contextmanager
def progress_bar(
    n_rows: int, loss: Callable[[], float], shown: bool
) -> Iterator[Callable[[int], None] | None]:
    """Gives a function to call with the number of rows just learned, or None if not `shown`."""
    if not shown:
        yield None
        return
    with tqdm(total=n_rows, unit=" rows", unit_scale=True) as bar:

        def report(count: int) -> None:
            bar.set_postfix(loss=f"{loss():.5g}", refresh=False)
            bar.update(count)

        yield report
        bar.total = bar.n  # early stopping has made the work shorter
