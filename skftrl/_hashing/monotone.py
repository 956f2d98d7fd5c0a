"""The fields that an estimator's `monotonic_cst` names: their kind, and their columns."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .kinds import Field, Name, Numeric, Smooth, Time
from .kinds.curved import Curved
from .kinds.ramps import MOST_RAMPS
from .layout import Layout
from .parameters import listed
from .stats import ColumnStats, Sample


def infer_monotone(name: Name, stats: ColumnStats, sample: Sample) -> Field:
    """Infer a number or a time, whichever reads most of the values. It may raise `Ambiguous`.

    Ids, flags and counts since 1970 are plain numbers here, as only their order matters.
    """
    for kind in (Smooth, Time):
        field = kind.infer(name, stats, is_named=True)
        assert isinstance(field, Curved)
        reader = replace(field, inferred=True, is_monotone=True)
        n_read = np.count_nonzero(~np.isnan(reader.read(sample.values).numbers(0)))
        if 2 * n_read >= len(sample.values):
            return field
    raise ValueError(
        f"`monotonic_cst` needs numbers or times, and it holds values such as "
        f"{sample.values[0]!r:.50}. Turn them into numbers in their order, or drop the constraint."
    )


def rising_columns(layout: Layout) -> dict[Name, range]:
    """For each field that can be constrained, the columns whose values never fall as it rises."""
    found = {}
    for field_range in layout.ranges[: len(layout.ranges) - layout.n_late]:
        field = layout.fields[field_range.members[0]]
        if type(field) is Numeric:
            found[field.name] = range(field_range.start, field_range.start + 1)
        elif field.is_monotone:
            found[field.name] = range(field_range.start, field_range.start + MOST_RAMPS)
    return found


def check_constrained(
    signs: Mapping[Name, int], rising: Mapping[Name, range], known: Mapping[Name, None]
) -> None:
    """Refuse constraints that a fitted hasher cannot serve."""
    if unknown := [name for name in signs if name not in known]:
        raise ValueError(
            f"`monotonic_cst` names {listed(unknown)}, but the fields are {listed(known)}."
        )
    if lacking := [name for name, sign in signs.items() if sign and name not in rising]:
        raise ValueError(
            f"`monotonic_cst` names {listed(lacking)}, but the hasher was fitted without a "
            "constraint on them, so their columns do not follow their order. Call the pipeline's "
            "`fit` with a hasher that is not frozen, or start a stream with a new hasher."
        )
