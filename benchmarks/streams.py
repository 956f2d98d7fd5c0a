"""What `fit_stream` costs beside a loop of `partial_fit`, with each of its options."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from skftrl import FTRLClassifier, fit_stream

from .baseline import baseline
from .data import clicks, later_clicks
from .peers import ONE_PASS, ftrl
from .timing import Contender, race

BATCH_ROWS = 30_000


def streams() -> None:
    X, y = clicks()

    def batches() -> Iterator[tuple[Any, Any]]:
        for start in range(0, len(y), BATCH_ROWS):
            yield X[start : start + BATCH_ROWS], y[start : start + BATCH_ROWS]

    def loop(model: Any) -> Any:
        for batch in batches():
            model.partial_fit(*batch)
        return model

    def streaming(name: str, **options: Any) -> Contender:
        return Contender(name, lambda: fit_stream(ftrl(), batches(), **options))

    with TemporaryDirectory() as folder:
        race(
            f"The click log in batches of {BATCH_ROWS:,} rows",
            [
                Contender("a loop of partial_fit", lambda: loop(ftrl())),
                *baseline(lambda old: lambda: loop(old.FTRLClassifier(**ONE_PASS))),
                streaming("fit_stream"),
                streaming("with a monitor that does nothing", monitor=lambda y, predictions: None),
                streaming("with a checkpoint", checkpoint=Path(folder, "run")),
                Contender("a loop, with the defaults", lambda: loop(FTRLClassifier())),
                Contender("the same, ``n_jobs=2``", lambda: loop(FTRLClassifier(n_jobs=2))),
                *baseline(lambda old: lambda: loop(old.FTRLClassifier()), ", with the defaults"),
            ],
            held_out=later_clicks(),
        )
