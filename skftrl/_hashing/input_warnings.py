"""What a hasher says of input that it can hash, but that may not be what the user meant."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from .._core import hash as core
from .._utils.warn import warn
from .advice import FEWEST_VALUES, MOST_VALUES, about_suspected, are_single_words, suspected_kind
from .kinds import Field, Name
from .layout import Layout
from .learned import Learned
from .names import FieldNames
from .parameters import HasherParams, listed
from .rows import Naming, Rows
from .stats import Sample


class InputWarnings:
    """Gives each warning once. It lasts until the hasher is fitted anew or a parameter is set."""

    def __init__(self, parameters: HasherParams, learned: Learned, layout: Layout) -> None:
        self.named = parameters.named
        self.warned: set[Name] = set()
        self.has_reported_new_keys = False
        # The fields that have not been reported as renamed.
        self.watched = {field.name for field in layout.fields if not field.skips_missing}
        # The values so far of each field that is a category only because nothing names it.
        self.samples: dict[Name, list[object]] = {
            field.name: []
            for field in layout.fields
            if not (field.inferred or field.name in self.named or field.name in learned.suspected)
        }
        self.rows_left = MOST_VALUES  # looking slows the first calls of a stream, so it ends

    def may_be_renamed(self, rows: list[Any], names: FieldNames) -> bool:
        """Whether a few dicts have a key that stands for a field, or may do so."""
        keys = set().union(*rows)
        return not self.watched <= keys or names.would_arrange(keys)

    def check_keys(self, keys: Iterable[Hashable], names: FieldNames) -> None:
        if (absent := self.watched.difference(keys)) and (unknown := names.unknown(keys)):
            self.watched = self.watched - absent
            warn(
                f"No row of this batch has the fields {listed(sorted(absent, key=str))}, so they "
                f"count as missing, while the unknown keys {listed(unknown)} are ignored. If a "
                "field was renamed, rename it back. `strict=True` refuses unknown keys."
            )

    def report_new_keys(self, keys: list[Hashable]) -> None:
        """Warn of keys that the first batch lacked, in a hasher that cannot add fields."""
        if not self.has_reported_new_keys:
            self.has_reported_new_keys = True
            warn(
                f"The keys {listed(keys)} were not in the first batch, so they and any other new "
                "ones are ignored. List the fields that you want in `fields`, or fit anew with "
                "`infer=True`, which takes up new keys."
            )

    def report_unreadable(self, unreadable: dict[int, object], fields: Sequence[Field]) -> None:
        """Warn of values that the core has noted, given by the positions of their fields."""
        for position, value in unreadable.items():
            field = fields[position]
            if field.name not in self.named and field.name not in self.warned:
                self._warn_of(field.name, field.about_unreadable(value))

    def check_categories(self, rows: Rows) -> dict[Name, str]:
        """In training, warn of categories that are evidently something else. Return their kinds."""
        if not self.samples:
            return {}
        suspected, chosen = {}, rows.spread(MOST_VALUES)
        for name, values in self.samples.copy().items():
            n_before = len(values)
            with Naming(name):
                values += core.without_missing(rows.some_values(name, chosen))[0]
                # Single rows are judged only each time that their number has doubled.
                if len(values) < FEWEST_VALUES or len(values).bit_length() == n_before.bit_length():
                    continue
                sample = Sample(*core.without_missing(values), len(values))
                if are_single_words(sample):
                    self.samples.pop(name, None)
                elif kind := suspected_kind(name, sample):
                    suspected[name] = kind
                    self._warn_of(name, about_suspected(kind))
        self.rows_left -= min(rows.n_rows, MOST_VALUES)
        if self.rows_left <= 0:
            self.samples = {}
        return suspected

    def _warn_of(self, name: Name, message: str) -> None:
        self.warned.add(name)
        self.samples.pop(name, None)
        warn(f"The field {name!r} {message}")
