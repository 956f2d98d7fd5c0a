"""Telling the user that a settled field has changed."""

from typing import NamedTuple

from .kinds import Field, Name
from .learned import Learned


class Change(NamedTuple):
    """A settled field that has been inferred anew."""

    name: Name
    before: Field | None  # None for a record
    is_fresh: bool  # whether it has been given fresh columns

    def message(self, learned: Learned) -> str:
        """Word the warning, from what the hasher knows after the batch."""
        after = None if self.name in learned.records else learned.fields[self.name]
        was, now = describe_field(self.before), describe_field(after)
        what = (
            f"It was {was}, and is now {now}." if was != now else "Its numbers have another size."
        )
        if self.is_fresh:
            what += " The model learns it from the start."
        return (
            f"The recent values of the field {self.name!r} no longer fit, so it has been inferred "
            f"anew. {what} A field whose kind is named from the start never changes."
        )


def describe_field(field: Field | None) -> str:
    if field is None:
        return "a record"
    words = field.format_in_words()
    return f"{field.kind!r} ({words})" if words else repr(field.kind)
