"""Sentences, as the list of their words."""

import re
from dataclasses import dataclass, replace
from typing import Any

from ..._core import hash as core
from ..arrays import Array
from ..columns import read_text
from ..stats import ColumnStats, NewValues
from .base import Field, Name, as_label
from .category import find_separator

# Scripts without spaces, each with the characters that an average word takes.
_UNSPACED = {
    re.compile("[\u3040-\u9fff\U00020000-\U0003ffff]"): 2,
    re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]"): 4,
}
_WORD = re.compile(r"[^\W\d_]\S*")
_FEWEST_STOCK_PHRASES = 8


@dataclass(frozen=True)
class Text(Field):
    kind = parameter = "text"
    hashes_text = True
    cost = 16

    tidy: bool = True  # whether it is put in NFC, and scripts without spaces give pairs
    ngrams: int = 1

    @classmethod
    def gather(cls, stats: ColumnStats, new: NewValues) -> None:
        joined = b" ".join([text[:1000] for text in new.texts])
        text, n_words = joined.decode(errors="replace"), 0.0
        if not joined.isascii():
            for script, size in _UNSPACED.items():
                text, n_characters = script.subn("", text)
                n_words += n_characters / size
        # Numbers count only beside words, or else a telephone number would be a sentence.
        n_words += min(len(text.split()), 2 * len(_WORD.findall(text)))
        stats.n_words += n_words

    @classmethod
    def infer(cls, name: Name, stats: ColumnStats, is_named: bool) -> Field | None:
        """Tell text from names. The more often the values repeat, the more words they must have."""
        n_distinct = len(stats.counts)
        if not n_distinct or stats.n_lists > n_distinct or find_separator(stats):
            return None
        n_words = stats.n_words / n_distinct
        n_single = list(stats.counts.values()).count(1)
        is_text = (
            (n_words >= 2 and n_distinct >= 100 and n_distinct > stats.n_values / 2)
            or (n_words >= 3 and n_single >= n_distinct / 2)
            or (n_words >= 4 and n_distinct >= _FEWEST_STOCK_PHRASES)
        )
        return cls(name) if is_text else None

    def configured(self, ngrams: int) -> Field:
        return self if ngrams == self.ngrams else replace(self, ngrams=ngrams)

    def format(self) -> dict[str, Any]:
        return {"tidy": self.tidy, "ngrams": self.ngrams}

    def _rules(self) -> dict[str, object]:
        return self.format()

    def read_arrow(self, chunk: Array, block: core.Block, position: int, row: int) -> None:
        read_text(chunk, block, position, row)

    def items(self, value: Any) -> list[tuple[bytes, str, float | None]]:
        text = core.as_text(value)
        terms = core.terms_of(core.normalized(text) if self.tidy else text, self.ngrams, self.tidy)
        return [(term, as_label(term), None) for term in terms]
