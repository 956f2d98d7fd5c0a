"""Words for a plot: what a column of the hasher's output stands for, and what a value is."""

from numbers import Integral, Real

from .._core import hash as core
from .kinds.base import MISSING
from .layout import Layout

_LONGEST_VALUE = 30  # characters


def column_label(layout: Layout, column: int) -> str:
    """Name a column by its field or cross and, as far as is known without rows, by its value."""
    if (position := layout.position_at(column)) is None:
        is_spare = column >= layout.spare.start
        return f"<late fields>: bucket {column - layout.spare.start}" if is_spare else "<unused>"
    field_range, name = layout.ranges[position], layout.name_of(position)
    field = layout.fields[field_range.members[0]]
    if column < field_range.first_bucket:
        about = field.fixed_column_label(column - field_range.start)
    elif len(field_range.members) == 1:
        about = field.bucket_label(column - field_range.first_bucket)
    else:
        about = f"bucket {column - field_range.first_bucket}"
    return f"{name}: {about}" if about else str(name)


def value_label(value: object) -> str:
    if not core.as_text(value).strip():
        return MISSING
    if isinstance(value, Real) and not isinstance(value, Integral):
        number = float(value)
        return f"{number:.0f}" if 1e5 <= abs(number) < 1e15 else f"{number:.6g}"
    text = " ".join(str(value).split())
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…"
