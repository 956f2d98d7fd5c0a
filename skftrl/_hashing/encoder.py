"""Rows to CSR matrices, block by block."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn import get_config

from .._core import hash as core
from .._utils.threads import effective_threads, thread_map
from .._utils.types import RawRows, Sparse
from .frames import few_dicts
from .input_warnings import InputWarnings
from .kinds import Field, Name, record
from .layout import Layout, make_layout
from .learned import Learned
from .monotone import rising_columns
from .names import FieldNames
from .narrow import FIELDS_A_KEY, Narrowing
from .parameters import HasherParams
from .rows import Dicts, Frame, Rows, as_rows
from .shapes import ShapeCounter
from .states import FieldState

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # `data`, `indices` and `indptr`
Bounds = Mapping[Name, tuple[float, float]]

FEW_ROWS = 32  # of a frame, which are faster as dicts

_MATRIX_TYPES = {None: sp.csr_matrix, "spmatrix": sp.csr_matrix, "sparray": sp.csr_array}


class HashResult(NamedTuple):
    """The matrix of a batch, and what was noticed while it was read."""

    matrix: Sparse | None
    unreadable: dict[int, Any]  # an example, by the position of the field
    lacks_keys: bool  # whether a dict lacks a field, and has a key that is none
    has_other_keys: bool
    bounds: Bounds  # in learning, the ranges that the batch extends
    forms: dict[Name, int]  # the highest `ValueForm` of each category that is not plain
    # In learning, rows with a value that an almost constant field has not had.
    unexpected: dict[Name, list[int]]


class Encoder:
    """Turns rows into matrices, for one state of a hasher. Threads can share it."""

    def __init__(
        self,
        parameters: HasherParams,
        learned: Learned,
        warnings: InputWarnings | None = None,
        layout: Layout | None = None,
    ) -> None:
        self.parameters, self.learned = parameters, learned
        self.layout = layout = layout or make_layout(parameters, learned)
        self.warnings = warnings or InputWarnings(parameters, learned, layout)
        self.names = FieldNames(
            [field.name for field in layout.fields],
            learned.records if parameters.infer else (),
            learned.first_names(parameters),
            parameters.strict,
        )
        self._rules = tuple(field.rules for field in layout.fields)
        self._crossed = {
            at
            for field_range in layout.ranges
            if field_range.members[1:]
            for at in field_range.members
        }
        self._hashed_as_text = [field.name for field in layout.fields if field.hashes_text]
        self._most_few, self._is_flat = Dicts.block_rows(layout.fields), not self.names.records
        self._row_attributes = _row_attributes(layout.n_columns)
        # A category learns whether it holds lists or dates, which its export depends on.
        self.learns_values = any(
            f.inferred or f.needs_fitting or f.kind == "category" for f in layout.fields
        )
        # Whether fields may be inferred anew.
        self.watches = parameters.infer and learned.has_spare and not parameters.strict
        self._set_reader()
        self._set_open_fields()
        self.writer = core.RowWriter(layout, self.reader.block(0, False), self._is_single)

    @property
    def _is_single(self) -> bool:
        return self.parameters.dtype == np.float32

    def _set_reader(self) -> None:
        bounds = dict(self.learned.bounds)
        self.reader = core.RowReader(self._rules, bounds, self._crossed, self._is_single)

    def _set_open_fields(self) -> None:
        self.open_fields = [
            name
            for name in self.learned.stats
            if self.learned.states[name].is_open
            and name in self.names.known
            and self.parameters.needs_fitting(name)
        ]

    def having(self, learned: Learned) -> "Encoder":
        """Return an encoder for another state that has the same fields."""
        if learned is self.learned:
            return self
        encoder = object.__new__(Encoder)  # as `copy` does, in a third of its time
        encoder.__dict__.update(self.__dict__, learned=learned)
        if learned.bounds is not self.learned.bounds:
            encoder._set_reader()
        if learned.states is not self.learned.states:
            encoder._set_open_fields()
            encoder.__dict__.pop("shape_counter", None)
        return encoder

    def shown_fields(self) -> list[Field]:
        """List the fields by name, without the placeholders of records."""
        fields = (field for field in self.layout.fields if field.name not in self.names.records)
        return sorted(fields, key=lambda field: str(field.name))

    @cached_property
    def rising_columns(self) -> dict[Name, range]:
        return rising_columns(self.layout)

    @cached_property
    def shape_counter(self) -> ShapeCounter:
        """Counts the shapes of the settled fields and the records, which may be inferred anew."""
        fields = [
            field
            for field in self.shown_fields()
            if field.inferred
            and field.name not in self.parameters.named
            and field.name not in self.learned.stats
            and self.learned.states[field.name] is FieldState.SETTLED
        ]
        return ShapeCounter(fields, list(self.names.records))

    def encode(self, X: object) -> Sparse:
        """Hash what the user gave, block by block. `read_few` is quicker for a few rows."""
        return self.hashed(X).matrix

    def hashed(self, X: object) -> HashResult:
        """Hash what the user gave, and also return what was noticed on the way."""
        rows = as_rows(X)
        # Listing the keys of flat dicts takes a pass, so that waits until a row lacks a field.
        if is_arranged := isinstance(rows, Frame) or not self._is_flat:
            rows = self.names.arranged(rows)
            self.names.refuse_unknown(rows.names)
        result = self.read(rows, learns=False, writes=True)
        if result.lacks_keys and not is_arranged and self.names.would_arrange(rows.names):
            rows = self.names.arranged(rows)
            result = self.read(rows, learns=False, writes=True)
        self.check(rows, result)
        return result

    def read_few(self, X: RawRows, learns: bool) -> core.Block | None:
        """Read a few rows into a block.

        Return None if they are many, or their keys need a closer look.

        The steps for a large batch would take several times as long as hashing a few rows.
        """
        few = X if type(X) is list and self._is_flat else self.as_few_dicts(X)
        if few is None or len(few) > self._most_few:
            return None
        block = self.reader.read_dicts(few, learns)
        if block.has_other_keys and (
            self.names.strict
            or (block.lacks_keys and self.warnings.may_be_renamed(few, self.names))
        ):
            return None
        return block

    def write_few(self, block: core.Block) -> Sparse:
        if block.unreadable:
            self.warnings.report_unreadable(block.unreadable, self.layout.fields)
        if block.n_rows == 1:
            matrix_type = _MATRIX_TYPES[get_config().get("sparse_interface")]
            return self.writer.write_matrix(block, matrix_type, self._row_attributes)
        return self._matrix(self.writer.write(block, None, None))

    def as_few_dicts(self, X: RawRows) -> list[dict[Any, Any]] | None:
        """Convert a few nested dicts, or a few rows of a frame, to flat dicts.

        Otherwise return None.
        """
        if type(X) is list:
            if len(X) > FEW_ROWS or not all(type(row) is dict for row in X):
                return None
            return [record.flattened(row, self.names.records) for row in X]
        rows = few_dicts(X, FEW_ROWS) if self._is_flat else None
        if not rows or not all(map(rows[0].__contains__, self.names.required)):
            return None
        is_exact = all(_is_exact(row.get(name)) for row in rows for name in self._hashed_as_text)
        return rows if is_exact else None

    def check(self, rows: Rows, result: HashResult) -> None:
        """Raise or warn about what `read` has noticed."""
        if result.has_other_keys:
            if self.names.strict:
                self.names.refuse_unknown(rows.names)
            if result.lacks_keys:
                self.warnings.check_keys(rows.names, self.names)
        self.warnings.report_unreadable(result.unreadable, self.layout.fields)

    def read(self, rows: Rows, learns: bool, writes: bool) -> HashResult:
        """Read all rows, block by block. With `writes`, also make their matrix.

        Each block writes into its own part of the result, unless its lists need more room.
        """
        fields, row_size = self.layout.fields, self.writer.row_size
        n_rows, step = rows.n_rows, rows.block_rows(fields)
        n_jobs = self.parameters.n_jobs if isinstance(rows, Frame) else 1  # dicts need the GIL
        rows.load(fields, n_jobs)
        narrow_step = 0
        if isinstance(rows, Dicts) and len(fields) >= FIELDS_A_KEY:
            narrow_step = self._narrowing.block_rows(rows)
        step = narrow_step or step
        whole = self.writer.allocate(n_rows * writes, n_rows * writes * row_size)
        parts: dict[int, Arrays] = {}  # by their first rows
        is_serial, n_written = n_rows <= step or effective_threads(n_jobs) == 1, 0

        def read_block(start: int) -> HashResult:
            nonlocal n_written
            span = slice(start, min(start + step, n_rows))
            positions: Sequence[int] = range(len(fields))
            reader, writer = self.reader, self.writer
            if narrow_step and isinstance(rows, Dicts):
                positions, reader, writer = self._narrowing.to(rows.rows[span], reader.bounds)
            block = rows.read(span, fields, reader, learns)
            if writes:
                # On one thread, a block can start where the last one ended, and need not be moved.
                first = n_written if is_serial else start * row_size
                room = slice(first, first + block.n_rows * row_size)
                parts[start] = writer.write(block, whole[0][room], whole[1][room])
                n_written += len(parts[start][0])
            return self._findings(block, start, positions, reader)

        result = _together(thread_map(read_block, range(0, n_rows, step), n_jobs))
        if not writes:
            return result
        ordered = [parts[start] for start in sorted(parts)]
        arrays = ordered[0] if len(ordered) == 1 else self._join(ordered, whole)
        return result._replace(matrix=self._matrix(arrays))

    @cached_property
    def _narrowing(self) -> Narrowing:
        return Narrowing(self.layout, self._is_single)

    def _findings(
        self, block: core.Block, first_row: int, positions: Sequence[int], reader: core.RowReader
    ) -> HashResult:
        """Collect what a block has noticed. `positions` are those of its fields among all."""
        unexpected = defaultdict(list)
        for at, row in block.unexpected or ():
            unexpected[self.layout.fields[positions[at]].name].append(first_row + row)
        unreadable = {positions[at]: value for at, value in (block.unreadable or {}).items()}
        is_narrow = len(positions) < len(self.layout.fields)
        lacks_keys = block.lacks_keys or (is_narrow and block.has_other_keys)
        wider = reader.wider_bounds(block)
        return HashResult(
            None,
            unreadable,
            lacks_keys,
            block.has_other_keys,
            wider,
            reader.forms(block),
            unexpected,
        )

    def _matrix(self, arrays: Arrays) -> Sparse:
        matrix_type = _MATRIX_TYPES[get_config().get("sparse_interface")]
        matrix = matrix_type(arrays, shape=(len(arrays[2]) - 1, self.layout.n_columns))
        matrix.has_canonical_format = True
        return matrix

    def _join(self, parts: list[Arrays], whole: Arrays) -> Arrays:
        """Close the gaps between the parts, within `whole` if they are all there."""
        n_entries = sum(len(data) for data, _, _ in parts)
        if not all(data.base is whole[0] for data, _, _ in parts):
            whole = self.writer.allocate(len(whole[2]) - 1, n_entries)
        data, indices, indptr = whole
        indptr[0] = at = row = 0
        for part_data, part_indices, ends in parts:
            # NumPy copies nothing where a part is in its place already.
            data[at : at + len(part_data)] = part_data
            indices[at : at + len(part_data)] = part_indices
            indptr[row : row + len(ends)] = ends.astype(indptr.dtype) + at
            at, row = at + len(part_data), row + len(ends) - 1
        return data[:at], indices[:at], indptr


def _is_exact(value: object) -> bool:
    """Whether a value left its frame unchanged, as a float32 or a timestamp may not have."""
    if type(value) is float:
        return not (abs(value) > 2**24 or value % 1 > 0)
    return value is None or type(value) in (str, int, bool)


@lru_cache(64)
def _row_attributes(n_columns: int) -> dict[str, Any]:
    """Return the attributes that SciPy gives a sparse row of this width."""
    row = sp.csr_array((1, n_columns))
    row.has_canonical_format = True
    return vars(row)


def _together(results: list[HashResult]) -> HashResult:
    unreadable: dict[int, Any] = {}
    bounds: dict[Name, tuple[float, float]] = {}
    unexpected: dict[Name, list[int]] = defaultdict(list)
    forms: dict[Name, int] = {}
    for result in results:
        for name, form in result.forms.items():
            forms[name] = max(form, forms.get(name, form))
        for position, value in result.unreadable.items():
            unreadable.setdefault(position, value)
        for name, (low, high) in result.bounds.items():
            lowest, highest = bounds.get(name, (low, high))
            bounds[name] = min(low, lowest), max(high, highest)
        for name, rows in result.unexpected.items():
            unexpected[name] += rows
    lacks_keys = any(result.lacks_keys for result in results)
    has_other_keys = any(result.has_other_keys for result in results)
    return HashResult(None, unreadable, lacks_keys, has_other_keys, bounds, forms, unexpected)
