"""Numbers as they are, and numbers in fixed bins."""

import reprlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._core import hash as core
from ..arrays import Array
from ..columns import read_numbers
from .base import MISSING, DistinctValues, Field, Part, View


@dataclass(frozen=True)
class Numeric(Field):
    kind = parameter = "numeric"
    has_buckets = can_cross = False

    @property
    def n_fixed_columns(self) -> int:
        return 1

    def read_arrow(self, chunk: Array, block: core.Block, position: int, row: int) -> None:
        read_numbers(chunk, block, position, row)

    def parse(self, text: str) -> float:
        """Text that the compiled code does not read."""
        return parse_float(text)

    def fixed_column_label(self, column: int) -> str:
        return ""

    def parts(self, view: View) -> Iterator[Part]:
        yield Part("<per unit>", {0: 1})

    def axis(self, view: View) -> np.ndarray:
        return core.as_numbers(list(map(core.as_text, view.values)))


@dataclass(frozen=True)
class Binned(Numeric):
    kind = parameter = "binned"
    can_cross = True

    @property
    def n_fixed_columns(self) -> int:
        return core.N_BINS

    def fixed_column_label(self, column: int) -> str:
        return bin_label(column)

    def distinct_values(self, view: View) -> DistinctValues:
        codes, inverse = np.unique(view.block.codes(view.position), return_inverse=True)
        bins = codes.tolist()
        return DistinctValues(list(map(bin_label, bins)), bins, list(zip(inverse.tolist())))

    def parts(self, view: View) -> Iterator[Part]:
        labels, codes, _ = self.distinct_values(view)
        return (Part(label, {code: 1}) for label, code in zip(labels, codes, strict=True))


def parse_float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(
            f"{reprlib.repr(text)} is not a number. Convert it, or take the field out of "
            "`smooth`, `numeric` and `binned`."
        ) from None


def bin_label(code: int) -> str:
    if code == 0:
        return MISSING
    near, far = core.bin_edges(code)
    if far == 0:
        return "0"
    if far > 0:
        return f"{'[' if near else '('}{near:.15g}, {far:.15g})"
    return f"({far:.15g}, {near:.15g}]" if near else f"({far:.15g}, 0)"
