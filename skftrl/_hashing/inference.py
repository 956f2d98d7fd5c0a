"""From a batch's values of one field to its kind and its format."""

from dataclasses import replace

import numpy as np

from .._core import hash as core
from .kinds import INFERRED_KINDS, KINDS, Category, Field, Name, record
from .plain import copied
from .rows import Naming, Rows
from .stats import SAMPLE_SIZE, ColumnStats, Sample

_WIDENING = 8


def spread_over(n_rows: int, size: int) -> np.ndarray:
    """At most `size` rows, rising. Steps of the golden ratio fall in with no period of the data."""
    if n_rows <= size:
        return np.arange(n_rows)
    return np.unique((np.arange(size) * 0.6180339887498949 % 1 * n_rows).astype(np.intp))


def sample_of(
    rows: Rows, name: Name, size: int = SAMPLE_SIZE, also: list[int] | None = None
) -> Sample:
    """Values from all over the batch, which may be sorted, and from the rows `also`.

    It does not depend on how missing values are written, or on what holds the column.
    """
    n_looked = size
    with Naming(name):
        while True:
            chosen = spread_over(rows.n_rows, n_looked)
            values, texts = core.without_missing(rows.some_values(name, chosen))
            if len(values) >= size / 4 or n_looked >= rows.n_rows:
                break
            n_looked *= _WIDENING
        n_present = len(values) * rows.n_rows / max(1, len(chosen))
        if len(values) > size:
            kept = spread_over(len(values), size).tolist()
            values, texts = [values[at] for at in kept], [texts[at] for at in kept]
        if also and len(values) < n_present:
            more = core.without_missing(rows.some_values(name, np.unique(also)))
            values, texts = values + more[0], texts + more[1]
    return Sample(values, texts, n_present, *rows.type_facts(name))


def gathered(stats: ColumnStats, sample: Sample, kind: str | None) -> ColumnStats:
    """The statistics with the sample's, for the kind that was named or else for every kind."""
    stats = copied(stats)
    new = stats.count(sample)
    if kind is not None:
        KINDS[kind].gather(stats, new)
    elif not stats.is_categorical:
        record.gather(stats.records, new)
        for candidate in INFERRED_KINDS:
            candidate.gather(stats, new)
    return stats


def infer(name: Name, stats: ColumnStats) -> Field:
    """The first kind that fits. It may raise `Ambiguous`."""
    kinds = INFERRED_KINDS if stats.n_values and not stats.is_categorical else [Category]
    fields = (kind.infer(name, stats, is_named=False) for kind in kinds)
    return replace(next(filter(None, fields)), inferred=True)
