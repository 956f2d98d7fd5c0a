"""From files to a model, and the hasher by itself."""

from collections.abc import Iterable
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

from skftrl import FieldHasher, OnlinePipeline, fit_stream

from .data import FIELD_SIZES, N_ROWS, click_ids, zipf
from .peers import ftrl
from .timing import Contender, Run, peer, race

FIELDS = [f"c{i}" for i in range(len(FIELD_SIZES))]
BATCH_ROWS = 30_000


def files() -> None:
    ids, y = click_ids()
    digits = np.frombuffer(ids.astype(">u4").tobytes(order="F").hex().encode(), "S8")
    hexadecimal = [pa.array(column).cast(pa.string()) for column in digits.reshape(-1, N_ROWS)]
    with TemporaryDirectory() as folder:
        text, parquet = Path(folder, "clicks.csv"), Path(folder, "clicks.parquet")
        pl.DataFrame(pa.table([*hexadecimal, y], [*FIELDS, "y"])).write_csv(text)
        pq.write_table(pa.table([*ids.T, y], [*FIELDS, "y"]), parquet)
        as_text = csv.ConvertOptions(column_types=dict.fromkeys(FIELDS, pa.string()))
        scan = pl.scan_csv(text, infer_schema=False, schema_overrides={"y": pl.Int8})
        race(
            f"From the click log's file to a model ({text.stat().st_size / 1e6:.0f} MB as CSV)",
            [
                Contender(
                    "CSV, polars", lambda: _learn(scan.collect_batches(chunk_size=BATCH_ROWS))
                ),
                Contender(
                    "CSV, pyarrow", lambda: _learn(csv.open_csv(text, convert_options=as_text))
                ),
                Contender("Parquet, pyarrow", lambda: _learn(_parquet_batches(parquet))),
                Contender(
                    "Parquet, hashed on the reader's thread",
                    lambda: _hash_then_learn(_parquet_batches(parquet)),
                ),
                peer("datatable", "from CSV, on two threads", lambda: _datatable(text)),
            ],
            rounds=3,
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


def _learn(tables: Iterable[Any]) -> object:
    model = OnlinePipeline([("hash", FieldHasher(fields=FIELDS)), ("learn", ftrl())])
    return fit_stream(model, ((X, X["y"].to_numpy()) for X in tables), classes=[0, 1])


def _hash_then_learn(tables: Iterable[Any]) -> object:
    hasher = FieldHasher(fields=FIELDS)
    batches = ((hasher.transform(X), X["y"].to_numpy()) for X in tables)
    return fit_stream(ftrl(), batches, classes=[0, 1])


def _datatable(path: Path) -> Run:
    import datatable as dt
    from datatable.models import Ftrl

    def run() -> object:
        dt.options.nthreads, dt.options.progress.enabled = 2, False
        frame = dt.fread(path)
        return Ftrl(alpha=0.1, lambda1=1, lambda2=1, nbins=2**24).fit(frame[:, FIELDS], frame["y"])

    return run
