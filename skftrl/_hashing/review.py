"""What a hasher says of input that it can hash, but that may not be what the user meant."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from .._core import hash as core
from .._utils.warn import warn
from .evidence import Ambiguous, Evidence, Sample
from .inference import infer, spread_over, weigh
from .kinds import KINDS, Name
from .layout import Layout
from .names import Names
from .parameters import Parameters, listed
from .rows import Naming, Rows

_FEWEST_VALUES = 8  # on which a category is judged
_MOST_ROWS = 128  # looking slows the first calls of a service, so it ends
_DISTINCT_SHARE = 0.9  # above it, the values seldom repeat
# Ids and single words, the usual categories, hold none of these, and need no closer look.
_SPACE_OR_DATE = re.compile(rb"[ :]|^\d+[-/.]\d\d?[-/.]\d+$")
_CLOCK = re.compile(rb"\d[ T](?!00:00:00)\d\d:\d\d")


class Review:
    """Gives each warning once. It lasts until the hasher is fitted anew or a parameter is set."""

    def __init__(self, parameters: Parameters, layout: Layout) -> None:
        self.named = parameters.named
        self.warned: set[Name] = set()
        self.has_reported_new_keys = False
        # The fields that have not been reported as renamed.
        self.watched = {field.name for field in layout.fields if not field.skips_missing}
        # The values so far of each field that is a category only because nothing names it.
        self.samples: dict[Name, list[Any]] = {
            field.name: []
            for field in layout.fields
            if not field.inferred and field.name not in self.named
        }
        self.rows_left = _MOST_ROWS

    def may_be_renamed(self, rows: list[Any], names: Names) -> bool:
        """Whether a few dicts have a key that stands for a field, or may do so."""
        keys = set().union(*rows)
        return not self.watched <= keys or names.would_arrange(keys)

    def check_keys(self, keys: Iterable[Any], names: Names) -> None:
        if (absent := self.watched.difference(keys)) and (unknown := names.unknown(keys)):
            self.watched = self.watched - absent
            warn(
                f"No row of this batch has the fields {listed(sorted(absent, key=str))}, so they "
                f"count as missing, while the unknown keys {listed(unknown)} are ignored. If a "
                "field was renamed, rename it back. `strict=True` refuses unknown keys."
            )

    def report_new_keys(self, keys: list[Any]) -> None:
        """For a hasher that cannot take them up."""
        if not self.has_reported_new_keys:
            self.has_reported_new_keys = True
            warn(
                f"The keys {listed(keys)} were not in the first batch, so they and any other new "
                "ones are ignored. List the fields that you want in `fields`, or fit anew with "
                "`infer=True`, which takes up new keys."
            )

    def report_misfits(self, misfits: dict[int, Any], layout: Layout) -> None:
        """Warn of values that the core has noted, given by the positions of their fields."""
        for position, value in misfits.items():
            field = layout.fields[position]
            if field.name not in self.named and field.name not in self.warned:
                self._warn_of(field.name, field.about_misfit(value))

    def check_categories(self, rows: Rows) -> None:
        """Warn of a category that is evidently something else."""
        if not self.samples:
            return
        chosen = spread_over(rows.n_rows, _MOST_ROWS)
        for name, values in self.samples.copy().items():
            n_before = len(values)
            with Naming(name):
                values += core.without_missing(rows.some_values(name, chosen))[0]
                # Single rows are judged only each time that their number has doubled.
                if (
                    len(values) >= _FEWEST_VALUES
                    and len(values).bit_length() > n_before.bit_length()
                ):
                    self._check_category(name, Sample(*core.without_missing(values), len(values)))
        self.rows_left -= len(chosen) if rows.n_rows < _MOST_ROWS else _MOST_ROWS
        if self.rows_left <= 0:
            self.samples = {}

    def _check_category(self, name: Name, sample: Sample) -> None:
        texts = {text for text in sample.texts if text is not None}
        if not any(map(_SPACE_OR_DATE.search, texts)):
            self.samples.pop(name, None)
            return
        kind = "time"  # which is what ambiguous values with spaces or colons are
        with suppress(Ambiguous):
            kind = infer(name, weigh(Evidence(), sample, None)).kind
        seldom_repeat = len(texts) > _DISTINCT_SHARE * len(sample.texts)
        has_clocks = sum(bool(_CLOCK.search(text)) for text in texts) >= _FEWEST_VALUES
        if kind == "text" and seldom_repeat:
            what = "text, each value of which is hashed whole"
        elif kind == "time" and (seldom_repeat or has_clocks):
            what = "timestamps, which as categories hardly ever recur"
        else:
            return
        self._warn_of(
            name,
            f"is a category, but seems to hold {what}. Name it in `{KINDS[kind].parameter}`, or "
            "set `infer=True`. To keep it, name it in `categorical`.",
        )

    def _warn_of(self, name: Name, message: str) -> None:
        self.warned.add(name)
        self.samples.pop(name, None)
        warn(f"The field {name!r} {message}")
