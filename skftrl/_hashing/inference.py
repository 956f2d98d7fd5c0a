"""From a batch's values of one field to its kind and its format."""

import re
from dataclasses import replace

import numpy as np

from .._core import hash as core
from .kinds import INFERRED_KINDS, KINDS, Category, Field, Name, record
from .rows import Naming, Rows, spread_over
from .serializing import copied
from .stats import SAMPLE_SIZE, ColumnStats, Sample

_WIDENING = 8
# As user_id, itemId and ID do, and paid does not.
_ENDS_IN_ID = re.compile(r"(^|[\W\d_])(id|Id|ID)$|[a-z]ID$|\wId$")


def sample_of(
    rows: Rows, name: Name, size: int = SAMPLE_SIZE, also: list[int] | None = None
) -> Sample:
    """Sample a field's values from all over the batch, which may be sorted, and the rows `also`.

    The sample does not depend on how missing values are written, or on what holds the column.
    """
    n_looked = size
    with Naming(name):
        while True:
            chosen = rows.spread(n_looked)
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
    return Sample(values, texts, n_present, rows.zone(name), rows.is_categorical(name))


def gathered(
    stats: ColumnStats, sample: Sample, kind: str | None = None, format: str | None = None
) -> ColumnStats:
    """Add a sample to a copy of the statistics: for the named `kind`, or else for every kind."""
    stats = copied(stats)
    new = stats.count(sample, format)
    if kind is not None:
        KINDS[kind].gather(stats, new)
    elif not stats.is_categorical:
        record.gather(stats.records, new)
        for candidate in INFERRED_KINDS:
            candidate.gather(stats, new)
    return stats


def infer(name: Name, stats: ColumnStats) -> Field:
    """Return a field of the first kind that fits the statistics. It may raise `Ambiguous`."""
    is_category = not stats.n_values or stats.is_categorical or _are_named_ids(name, stats)
    kinds = [Category] if is_category else INFERRED_KINDS
    fields = (kind.infer(name, stats, is_named=False) for kind in kinds)
    return replace(next(filter(None, fields)), inferred=True, times_as_text=True)


def _are_named_ids(name: Name, stats: ColumnStats) -> bool:
    """Whether whole numbers are ids. Only the field's name can tell those from counts."""
    if not _ENDS_IN_ID.search(str(name).strip()):
        return False
    numbers = stats.numbers.bare.with_point
    return stats.most(numbers) and stats.numbers.n_fractions <= len(numbers) // 100
