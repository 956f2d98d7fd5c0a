"""From files to a model, and the hasher by itself."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv
from sklearn.feature_extraction.text import HashingVectorizer

import skftrl
from skftrl import FieldHasher

from .baseline import baseline
from .data import FIELD_SIZES, click_ids, hexadecimal, later_ids, zipf
from .peers import datatable_model
from .timing import Contender, Run, peer, race

FIELDS = [f"c{i}" for i in range(len(FIELD_SIZES))]
BATCH_ROWS = 30_000


def files() -> None:
    (ids, y), (later, y_later) = click_ids(), later_ids()
    with TemporaryDirectory() as folder:
        path = Path(folder, "clicks.csv")
        for title, spell, dtype in [
            ("hexadecimal", lambda ids: hexadecimal(ids).astype(str), pl.String),
            ("integer", lambda ids: ids.T.astype(np.int64), pl.Int64),
        ]:
            table = pa.table([*spell(ids), y], [*FIELDS, "y"])
            pl.DataFrame(table).write_csv(path)
            pq.write_table(table, path.with_suffix(".parquet"))
            scan = pl.scan_csv(path, schema=dict.fromkeys(FIELDS, dtype) | {"y": pl.Int8})
            held_out = pa.table(list(spell(later)), FIELDS)
            routes = {
                "CSV, polars": partial(scan.collect_batches, chunk_size=BATCH_ROWS),
                "CSV, pyarrow": partial(
                    csv.open_csv,
                    path,
                    convert_options=csv.ConvertOptions(column_types=table.schema),
                ),
                "Parquet, pyarrow": lambda: _parquet_batches(path.with_suffix(".parquet")),
            }
            race(
                f"From {title} ids to a default model ({path.stat().st_size / 1e6:.0f} MB as CSV)",
                [
                    *(one for name, read in routes.items() for one in _learners(name, read)),
                    *_learners("CSV, polars, ``n_jobs=2``", routes["CSV, polars"], 2),
                    peer(
                        "datatable",
                        "from CSV, on two threads",
                        lambda: _datatable(path),
                        held_out=({name: held_out[name].to_pylist() for name in FIELDS}, y_later),
                    ),
                ],
                rounds=3,
                held_out=(held_out, y_later),
            )


def hashing() -> None:
    n_rows, rng = 200_000, np.random.default_rng(0)
    shape = n_rows, len(FIELDS)
    for title, ids in [
        ("ranks", zipf(rng, FIELD_SIZES, shape)),
        ("random 32-bit ids", click_ids(n_rows)[0]),
        ("random 64-bit ids", rng.integers(-(2**63), 2**63, shape)),
    ]:
        integers = pa.table(list(ids.T), FIELDS)
        text = integers.cast(pa.schema(dict.fromkeys(FIELDS, pa.string())))
        transform = FieldHasher(fields=FIELDS).transform
        race(
            f"Hashing 200,000 rows of {title}",
            [
                Contender("as text", partial(transform, text)),
                Contender("as integers", partial(transform, integers)),
            ],
        )
    vocabulary = np.array([f"w{rank:x}" * (1 + rank % 2) for rank in range(100_000)])
    texts = [" ".join(vocabulary[zipf(rng, len(vocabulary), 250)]) for _ in range(10_000)]
    hasher = FieldHasher(fields=["text"], text=["text"])
    race(
        "Hashing 10,000 texts of 250 words",
        [
            Contender("FieldHasher", partial(hasher.transform, pa.table({"text": texts}))),
            Contender("HashingVectorizer", partial(HashingVectorizer().transform, texts)),
        ],
        rounds=3,
    )


def _parquet_batches(path: Path) -> Iterable[Any]:
    return pq.ParquetFile(path).iter_batches(BATCH_ROWS)


def _learners(
    name: str, read: Callable[[], Iterable[Any]], n_jobs: int | None = None
) -> list[Contender]:
    return [
        Contender(name, partial(_learn, read, n_jobs)),
        *baseline(lambda old: partial(_learn, read, n_jobs, old), f", {name}"),
    ]


def _learn(
    read: Callable[[], Iterable[Any]], n_jobs: int | None = None, package: Any = skftrl
) -> object:
    hasher, model = package.FieldHasher(fields=FIELDS), package.FTRLClassifier(n_jobs=n_jobs)
    batches = ((X, X["y"].to_numpy()) for X in read())
    pipeline = package.OnlinePipeline([("hash", hasher), ("learn", model)])
    return package.fit_stream(pipeline, batches, classes=[0, 1])


def _datatable(path: Path) -> Run:
    import datatable as dt

    def run() -> object:
        dt.options.nthreads, dt.options.progress.enabled = 2, False
        frame = dt.fread(path)
        return datatable_model(frame[:, FIELDS], frame["y"])

    return run
