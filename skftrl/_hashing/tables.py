"""Batches: pandas, polars and pyarrow tables, and lists of dicts, behind one interface."""

import sys
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from .._core import hashing as core
from .._utils.threads import thread_map
from .arrays import arrow
from .columns import check_column, column_values, read_column
from .layout import Layout, Name, listed

# Enough rows to hide the cost of Python's calls, and few enough for their codes to stay in the
# cache.
BLOCK_ROWS = 30_000
_ROWS_A_TEXT = 16  # a text takes as long as a whole row of ids, or several
_FEWEST_DICTS = 8  # in a block, which has a fixed cost for each field
_DICTS_BETWEEN_SIGNALS = 10_000


def _is_instance(X: Any, package: str, *classes: str) -> bool:
    """`isinstance` without an import: nobody has a table of a package that is not loaded."""
    module = sys.modules.get(package)
    return module is not None and isinstance(X, tuple(getattr(module, name) for name in classes))


def table_names(X: Any) -> list[Any] | None:
    """The names of a table's columns, or None if X is no table."""
    if _is_instance(X, "pyarrow", "Table", "RecordBatch"):
        return X.schema.names
    if _is_instance(X, "pandas", "DataFrame") or _is_instance(X, "polars", "DataFrame"):
        return list(X.columns)
    return None


class Table:
    """Reads each column of a table once, when it is first asked for."""

    def __init__(self, X: Any, names: list[Any]) -> None:
        self.X, self.names, self.n_rows = X, names, len(X)
        self._columns: dict[Name, Any] = {}
        self._convert = _chunked
        if _is_instance(X, "pandas", "DataFrame"):
            self._convert = _from_pandas
        elif _is_instance(X, "polars", "DataFrame"):
            self._convert = _from_polars

    def check_names(self, fields: Iterable[Name]) -> None:
        """Refuse the table unless it has exactly one column for each field."""
        counts = Counter(self.names)
        if absent := [name for name in fields if name not in counts]:
            raise ValueError(
                f"X lacks the columns {listed(absent)}. Add them, with missing values if need be, "
                "or leave them out of `fields`."
            )
        if repeated := [name for name in fields if counts[name] > 1]:
            raise ValueError(
                f"X has more than one column named {repeated}. Rename or drop the others."
            )

    def fields_in(self, fields: Collection[Name], windows: list[slice]) -> list[Name]:
        """Those of the fields that may have a value in these rows."""
        return sorted(fields, key=str)

    def values(self, name: Name, rows: slice = slice(None)) -> list[Any]:
        """Some rows of a column, as Python objects."""
        column = self._column(name)
        with _Naming(name):
            return column_values(column[rows])

    def load(self, fields: Iterable[Name], n_jobs: int | None) -> None:
        """Check the columns on threads. They are fetched on this one, which owns the table."""
        new = {name: self._fetch(name) for name in fields if name not in self._columns}

        def check(name: Name) -> None:
            with _Naming(name):
                check_column(new[name])

        thread_map(check, list(new), n_jobs if self.n_rows > BLOCK_ROWS else 1)
        self._columns.update(new)

    @staticmethod
    def block_rows(layout: Layout) -> int:
        return max(1, BLOCK_ROWS // _ROWS_A_TEXT) if "text" in layout.kinds else BLOCK_ROWS

    def read(self, rows: slice, layout: Layout, writer: core.RowWriter) -> core.Block:
        """The block of some rows, once the columns are loaded."""
        block = core.Block(writer, rows.stop - rows.start)
        is_whole = block.n_rows == self.n_rows
        for field, (name, kind) in enumerate(zip(layout.fields, layout.kinds, strict=True)):
            with _Naming(name):
                column = self._columns[name]
                read_column(column if is_whole else column[rows], block, field, kind)
        return block

    def _column(self, name: Name) -> Any:
        if name not in self._columns:
            self.load([name], 1)
        return self._columns[name]

    def _fetch(self, name: Name) -> Any:
        """A chunked Arrow array, sharing the table's memory if it can, or an array of objects."""
        with _Naming(name):
            return self._convert(self.X[name])


class Dicts:
    """The same for a list of mappings, in which an absent key is a missing value."""

    def __init__(self, rows: list[Any]) -> None:
        self.rows, self.n_rows = rows, len(rows)

    @property
    def names(self) -> list[Any]:
        """Every key that any row has."""
        keys: set[Any] = set()
        for start in range(0, self.n_rows, _DICTS_BETWEEN_SIGNALS):
            keys.update(
                chain.from_iterable(self._checked(slice(start, start + _DICTS_BETWEEN_SIGNALS)))
            )
        return sorted(keys, key=str)

    def check_names(self, fields: Iterable[Name]) -> None:
        pass

    def fields_in(self, fields: Collection[Name], windows: list[slice]) -> list[Name]:
        keys = {key for window in windows for row in self._checked(window) for key in row}
        return sorted((key for key in keys if key in fields), key=str)

    def values(self, name: Name, rows: slice = slice(None)) -> list[Any]:
        return [row.get(name) for row in self._checked(rows)]

    def load(self, fields: Iterable[Name], n_jobs: int | None) -> None:
        pass

    @staticmethod
    def block_rows(layout: Layout) -> int:
        # Dicts fill all the fields of a block at once, so the whole block has to be in the cache.
        return max(_FEWEST_DICTS, BLOCK_ROWS // len(layout.fields))

    def read(self, rows: slice, layout: Layout, writer: core.RowWriter) -> core.Block:
        return writer.read_dicts(self.rows[rows])

    def _checked(self, rows: slice) -> list[Any]:
        chosen = self.rows[rows]
        for row in chosen:
            if type(row) is not dict:
                core.check_row(row)
        return chosen


Batch = Table | Dicts


def as_batch(X: Any) -> Batch:
    """A table, or any other iterable of rows. An iterator is read to its end."""
    if isinstance(X, Batch):
        return X
    if type(X) is list:
        return Dicts(X)
    if (names := table_names(X)) is not None:
        return Table(X, names)
    if isinstance(X, Mapping | str) or not isinstance(X, Iterable):
        raise TypeError(
            "X must be a pandas, polars or pyarrow table, or a list of dicts (for one row, pass "
            f"[row]): got {type(X).__name__}."
        )
    return Dicts(list(X))


class _Naming:
    """Puts the column's name into errors. `contextmanager` would cost as much as 200 rows."""

    def __init__(self, name: Name) -> None:
        self.name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if error is None or isinstance(error, MemoryError):
            return
        if isinstance(error, (ValueError, OverflowError, arrow().ArrowException)):
            raise core.column_error(self.name, error) from error


def _from_pandas(column: Any) -> Any:
    pa = arrow()
    if type(column.dtype).__name__ == "SparseDtype":
        column = column.sparse.to_dense()
    if isinstance(column.dtype, np.dtype) and not column.dtype.isnative:
        column = column.astype(column.dtype.newbyteorder("="))
    if column.dtype != object:
        # Arrow has no type for the categoricals of mixed types, or of very long integers.
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError, TypeError, OverflowError):
            return _chunked(pa.array(column))
    return np.asarray(column.astype(object))


def _from_polars(column: Any) -> Any:
    pa, dtype = arrow(), str(column.dtype)
    if dtype != "Object":
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # as for 128-bit integers
            if dtype.startswith(("String", "Binary", "Int", "UInt", "Float")):
                # This shares the memory. Up to polars 1.32 it fails for categoricals and times.
                return pa.chunked_array(column)
            return _chunked(column.to_arrow())
    return np.fromiter(column.to_list(), object, len(column))


def _chunked(column: Any) -> Any:
    pa = arrow()
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
