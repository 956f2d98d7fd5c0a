"""Telling that a field which is a category by default holds text or times."""

import re
from contextlib import suppress

from .inference import gathered, infer
from .kinds import KINDS, Name
from .stats import Ambiguous, ColumnStats, Sample

FEWEST_VALUES, MOST_VALUES = 8, 128  # on which a category is judged
_DISTINCT_SHARE = 0.9  # above it, the values seldom repeat
# Ids and single words, the usual categories, hold none of these, and need no closer look.
_SPACE_OR_DATE = re.compile(rb"[ :]|^\d+[-/.]\d\d?[-/.]\d+$")
_CLOCK = re.compile(rb"\d[ T](?!00:00:00)\d\d:\d\d")
_WHAT = {
    "text": "text, each value of which is hashed whole",
    "time": "timestamps, which as categories hardly ever recur",
}


def are_single_words(sample: Sample) -> bool:
    return not any(_SPACE_OR_DATE.search(text) for text in sample.texts if text is not None)


def suspected_kind(name: Name, sample: Sample) -> str | None:
    """Return "text" or "time" if the values evidently are of that kind, and otherwise None."""
    if len(sample.values) < FEWEST_VALUES or are_single_words(sample):
        return None
    kind = "time"  # which is what ambiguous values with spaces or colons are
    with suppress(Ambiguous):
        kind = infer(name, gathered(ColumnStats(), sample)).kind
    texts = {text for text in sample.texts if text is not None}
    seldom_repeat = len(texts) > _DISTINCT_SHARE * len(sample.texts)
    has_clocks = sum(bool(_CLOCK.search(text)) for text in texts) >= FEWEST_VALUES
    if (kind == "text" and seldom_repeat) or (kind == "time" and (seldom_repeat or has_clocks)):
        return kind
    return None


def about_suspected(kind: str) -> str:
    """Return the advice, as the rest of a sentence that starts with the field."""
    return (
        f"is a category, but seems to hold {_WHAT[kind]}. Name it in `{KINDS[kind].parameter}`, or "
        "set `infer=True`. To keep it, name it in `categorical`."
    )
