"""A field's kind, from a sample of its values.

The rules look at values and never at types, so that a file gives the same kinds whether its
numbers and times were parsed or were left as text.
"""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from .._core import hashing as core
from .layout import Name
from .tables import Batch

SAMPLE_SIZE = 1000  # values
_WINDOW = 100  # rows
_FITTING_SHARE = 0.8  # of the distinct values: a "?" does not make a column of numbers a category
_LOCAL_DATE = re.compile(
    rb"""\s*( \d\d?[-/.]\d\d?[-/.](\d\d){1,2} | \d{4}[/.]\d\d?[/.]\d\d?  # 3/4/26, 2026/03/04
           | ([a-z]{3,9},?\ )? (\d\d?\.?[-/\ ]MONTH[-/\ ] | MONTH\ \d\d?,?\ ) (\d\d){1,2}
        ) (,?[\ T:]\d\d?:\d\d.{0,16})?\s*
    """.replace(b"MONTH", rb"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"),
    re.IGNORECASE | re.VERBOSE,
)
_AMOUNT = re.compile(r"[-+(−$€£¥\s]*\d[\d,.'’\s]*[-%)$€£¥\s]*")  # noqa: RUF001
_ZERO_PADDED = re.compile(rb"\s*0\d+\s*")


def infer_kind(values: list[Any]) -> str:
    """The kind of values, none of which is missing."""
    if any(map(core.is_list, values)):
        return "category"
    texts = [core.spell_anything(value) for value in values]
    if _most_are(core.as_seconds, texts):
        return "time"
    is_boolean = all(text.strip().lower() in (b"true", b"false") for text in texts)
    if _most_are(core.as_number, texts) and not is_boolean:
        return "category" if any(map(_ZERO_PADDED.fullmatch, texts)) else "smooth"
    if _are_sentences(texts) and not are_local_dates(texts) and not are_amounts(texts):
        return "text"
    return "category"


def are_local_dates(texts: list[bytes]) -> bool:
    """Such as 03/04/2026 or 4 March 2026, which the hasher does not read."""
    return sum(bool(_LOCAL_DATE.fullmatch(text)) for text in texts) >= _FITTING_SHARE * len(texts)


def are_amounts(texts: list[bytes]) -> bool:
    """Such as 1,5 or $20, but not 007 or 10.0.0.1, which have nothing but digits and points."""
    words = [text.decode(errors="replace").strip() for text in texts]
    amounts = [word for word in words if len(word) < 40 and _AMOUNT.fullmatch(word)]
    has_signs = any(re.search(r"[^\d.]", amount) for amount in amounts)
    return has_signs and len(amounts) >= _FITTING_SHARE * len(texts)


def _are_sentences(texts: list[bytes]) -> bool:
    """Several words each, and seldom the same. A few values need more words to show it."""
    n_words = sum(len(text.split()) for text in texts)
    fewest_words = 2 if len(texts) >= 100 else 3
    return n_words >= fewest_words * len(texts) and len(set(texts)) > len(texts) / 2


def infer_kinds(batch: Batch, names: list[Name]) -> dict[Name, str]:
    """From values all over the batch, which may be sorted."""
    samples: dict[Name, list[Any]] = {name: [] for name in names}
    lacking = set(names)
    for window in windows(batch.n_rows, _WINDOW, SAMPLE_SIZE):
        for name in batch.fields_in(lacking, [window]):
            samples[name] += without_missing(batch.values(name, window))
            if len(samples[name]) >= SAMPLE_SIZE:
                lacking.remove(name)
        if not lacking:
            break
    return {name: infer_kind(values) for name, values in samples.items()}


def without_missing(values: list[Any]) -> list[Any]:
    """Also without the words that some readers take as missing, such as NA."""
    return [value for value in values if not core.is_missing(value)]


def windows(n_rows: int, size: int, n_first: int) -> Iterator[slice]:
    """Slices that cover all rows. Those that make up the first `n_first` are evenly spread."""
    stride = size * max(1, math.ceil(n_rows / n_first))
    for first in range(0, stride, size):
        for start in range(first, n_rows, stride):
            yield slice(start, start + size)


def _most_are(parse: Callable[[bytes], float | None], texts: list[bytes]) -> bool:
    parsed = {text: parse(text) for text in set(texts)}
    n_fitting = len(set(parsed.values()) - {None})
    n_misfits = sum(value is None for value in parsed.values())
    return n_fitting > 0 and n_fitting >= _FITTING_SHARE * (n_fitting + n_misfits)
