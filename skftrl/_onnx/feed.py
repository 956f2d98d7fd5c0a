"""The inputs of a graph: what each is called and holds, and how rows fill it."""

import reprlib
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._core import hash as core
from .._core.hash import ValueForm
from .._hashing.encoder import Encoder
from .._hashing.kinds import Category, Field, Numeric, Text, Vector
from .._hashing.kinds.curved import Curved
from .._hashing.rows import Rows, as_rows
from .._input.targets import EXACT_BELOW
from .graph import Port

OUTPUTS = ("label", "probabilities", "margins", "prediction")
MOST_DENSE_COLUMNS = 4096  # a bare estimator with more takes its rows' entries


class Input(NamedTuple):
    """A field's input, and any second one: for its items' weights, or for its unreadable values."""

    field: Field
    name: str
    is_list: bool
    weights: str | None
    unreadable: str | None

    @property
    def form(self) -> ValueForm:
        """The most general form of value that this input takes."""
        if self.weights:
            return ValueForm.WEIGHTED_LIST
        return ValueForm.LIST if self.is_list else ValueForm.PLAIN

    def ports(self) -> Iterator[Port]:
        width: int | str = f"{self.name}:items" if self.is_list else 1
        if isinstance(self.field, Vector):
            width = len(self.field.centers)
        yield Port(self.name, object if self.field.hashes_text else np.float64, (width,))
        if self.weights:
            yield Port(self.weights, np.float64, (width,))
        if self.unreadable:
            yield Port(self.unreadable, object, (1,))

    def described(self) -> dict[str, object]:
        """Return this input's entry in the graph's metadata."""
        field, is_list = self.field, self.is_list and isinstance(self.field, Category)
        about = {
            "field": field.name,
            "kind": "list" if is_list else field.kind,
            "input": self.name,
            "weights": self.weights,
            "misfits": self.unreadable,
        } | field.format()
        return {name: value for name, value in about.items() if value or name == "field"}


def inputs_of(encoder: Encoder) -> list[Input]:
    """Return an `Input` for each field, in the layout's order."""
    taken = {"", *OUTPUTS}

    def unused(name: str) -> str:
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    found, fields = [], encoder.layout.fields
    for field, name in zip(fields, [unused(str(field.name)) for field in fields], strict=True):
        low, high = encoder.learned.bounds.get(field.name, (0, 0))
        form = encoder.learned.form_of(field)
        if form == ValueForm.DATE:
            raise _no_text(field, "holds dates or times", is_time=True)
        is_list = (
            isinstance(field, Text)
            or form != ValueForm.PLAIN
            or bool(getattr(field, "separator", ""))
        )
        has_unreadable = isinstance(field, Curved) and (
            field.inferred or max(-low, high) >= EXACT_BELOW
        )
        weights = unused(f"{name}:weights") if form == ValueForm.WEIGHTED_LIST else None
        unreadable = unused(f"{name}:misfits") if has_unreadable else None
        found.append(Input(field, name, is_list, weights, unreadable))
    return found


def table_feed(encoder: Encoder, X: object) -> dict[str, np.ndarray]:
    rows = encoder.names.arranged(as_rows(X))
    encoder.encode(rows)  # for its errors and warnings
    fields = encoder.layout.fields
    rows.load(fields, 1)
    block = rows.read(slice(0, rows.n_rows), fields, encoder.reader, False)
    feed: dict[str, np.ndarray] = {}
    for position, field_input in enumerate(inputs_of(encoder)):
        field = field_input.field
        if isinstance(field, Curved):
            arrays = _numbers_and_unreadable(field_input, rows, block, position)
        elif isinstance(field, Numeric):
            arrays = [_numbers(rows.values(field.name), field)]
        elif isinstance(field, Vector):
            arrays = [_vectors(rows.values(field.name), field)]
        else:
            arrays = _items(field_input, rows.values(field.name))
        feed |= {port.name: array for port, array in zip(field_input.ports(), arrays, strict=False)}
    return feed


def matrix_ports(n_columns: int) -> list[Port]:
    """Return the inputs of an estimator that has no hasher."""
    if n_columns <= MOST_DENSE_COLUMNS:
        return [Port("X", np.float64, (n_columns,))]
    return [Port("columns", np.int64, ("entries",)), Port("values", np.float64, ("entries",))]


def matrix_feed(X: sp.csr_array) -> dict[str, np.ndarray]:
    if X.shape[1] <= MOST_DENSE_COLUMNS:
        return {"X": X.toarray().astype(np.float64)}
    sizes = np.diff(X.indptr)
    is_entry = np.arange(sizes.max(initial=1)) < sizes[:, None]
    columns, values = np.zeros(is_entry.shape, np.int64), np.zeros(is_entry.shape)
    columns[is_entry], values[is_entry] = X.indices, X.data
    return {"columns": columns, "values": values}


def _numbers(values: list[object], field: Field) -> np.ndarray:
    """Read a numeric or binned field as both kinds: one gives the numbers, and one the missing."""
    numbers = Numeric(field.name).read(values).numbers(0)
    if field.kind == "binned":
        numbers = np.where(field.read(values).codes(0), numbers, np.nan)
    return np.array(numbers)[:, None]


def _numbers_and_unreadable(
    field_input: Input, rows: Rows, block: core.Block, at: int
) -> list[np.ndarray]:
    numbers, codes = np.array(block.numbers(at)), block.bucket_codes(at)
    texts = np.full(len(numbers), "", object)
    # A long id is hashed by all its digits, which its double has lost.
    if len(odd := np.flatnonzero(~(np.abs(numbers) < EXACT_BELOW) & (codes != 0))):
        values = rows.values(field_input.field.name)
        for row in odd:
            key = core.key_of(values[row], field_input.field.times_as_text)
            if core.code_of(key) == codes[row]:
                texts[row] = _as_text(key, field_input.field, values[row])
    return [numbers[:, None], texts[:, None]]


def _vectors(values: list[object], field: Vector) -> np.ndarray:
    vectors = np.full((len(values), len(field.centers)), np.nan)
    for row, value in enumerate(values):
        with suppress(ValueError):
            if len(numbers := field.numbers_in(value)) == vectors.shape[1]:
                vectors[row] = numbers
    return vectors


def _items(field_input: Input, values: list[object]) -> list[np.ndarray]:
    field, lists = field_input.field, [field_input.field.items(value) for value in values]
    shape = len(lists), max([1, *map(len, lists)])
    texts, weights = np.full(shape, "", object), np.zeros(shape)
    for row, (value, items) in enumerate(zip(values, lists, strict=True)):
        keys = [_as_text(key, field, value) for key, _, _ in items]
        form = ValueForm.PLAIN
        if isinstance(field, Category) and core.is_list(value):
            form = field.form_of(value)
        if form > field_input.form:
            raise ValueError(
                f"The field {field.name!r} holds {reprlib.repr(value)}, but its hasher has met no "
                f"{form.name.lower().replace('_', ' ')} there, so the graph takes none. Give the "
                "hasher's `partial_fit` a few such rows, and export the model again."
            )
        if form == ValueForm.WEIGHTED_LIST:
            weights[row, : len(keys)] = [1 if weight is None else weight for _, _, weight in items]
        elif keys := list(dict.fromkeys(keys)):
            weights[row, : len(keys)] = len(keys) ** -0.5
        texts[row, : len(keys)] = keys
    return [texts, weights]


def _as_text(key: bytes, field: Field, value: object) -> str:
    try:
        return key.decode()
    except UnicodeDecodeError:
        is_time = key.startswith(b"\xff") and not (field.times_as_text or isinstance(value, bytes))
        raise _no_text(field, f"holds {reprlib.repr(value)}", is_time) from None


def _no_text(field: Field, fault: str, is_time: bool) -> ValueError:
    remedy = "Convert its values to text, and fit again."
    if is_time:
        remedy = (
            "This field hashes dates and times as numbers. Fit a new hasher with infer=True, and "
            "leave the field out of `categorical`: an inferred field hashes them as text."
        )
    return ValueError(
        f"The field {field.name!r} {fault}, and a graph can hash only UTF-8 text. {remedy}"
    )
