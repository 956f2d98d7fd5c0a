"""pandas, polars and pyarrow tables to the arrays of a CSR matrix."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._core import hashing as core
from .._utils.threads import thread_map
from .columns import arrow, check_column, column_numbers, column_values, hash_column
from .layout import Layout, Name

# Enough rows to hide the cost of Python's calls, and few enough for their codes to stay in the
# cache. With a power of two, the fields of a row would all compete for the same cache lines.
BLOCK_ROWS = 30_000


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


def check_names(X: Any, fields: Sequence[Name]) -> None:
    """Refuse a table unless it has exactly one column for each field."""
    counts = Counter(table_names(X))
    if absent := [name for name in fields if name not in counts]:
        raise ValueError(
            f"X lacks the columns {absent}. Add them, with missing values if need be, or leave "
            "them out of `fields`."
        )
    if repeated := [name for name in fields if counts[name] > 1]:
        raise ValueError(f"X has more than one column named {repeated}. Rename or drop the others.")


@contextmanager
def _naming(name: Name) -> Iterator[None]:
    """Put the column's name into errors."""
    try:
        yield
    except (ValueError, OverflowError, arrow().ArrowException) as error:
        if isinstance(error, MemoryError):
            raise
        raise core.column_error(name, error) from error


def read_values(X: Any, name: Name) -> list[Any]:
    """The categories in a table's column, as Python objects."""
    with _naming(name):
        return column_values(_read_column(X, name))


def _read_column(X: Any, name: Name) -> Any:
    """A chunked Arrow array, sharing the table's memory if it can, or else an array of objects."""
    pa = arrow()
    column = X[name]
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return _chunked(column)
    is_pandas = _is_instance(X, "pandas", "DataFrame")
    if str(column.dtype).lower() != "object":
        try:
            return _chunked(pa.array(column) if is_pandas else pa.chunked_array(column))
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, TypeError):
            pass  # Arrow has no type for sparse columns, mixed categoricals or 128-bit integers
    if is_pandas:
        return np.asarray(column.astype(object))
    return np.fromiter(column, object, len(column))


def _chunked(array: Any) -> Any:
    pa = arrow()
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def write_table(
    X: Any, layout: Layout, writer: core.RowWriter, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `data`, `indices` and `indptr` of a table."""
    check_names(X, layout.fields)
    n_rows = len(X)
    n_jobs = n_jobs if n_rows > BLOCK_ROWS else 1
    columns = {}
    for name in layout.fields:
        with _naming(name):
            columns[name] = _read_column(X, name)
    numbers = np.empty((len(layout.numeric), n_rows))
    numbers_by_name = dict(zip(layout.numeric, numbers, strict=True))
    categories = set(layout.categories)

    def prepare(name: Name) -> None:
        with _naming(name):
            check_column(columns[name], name in categories)
            if name in numbers_by_name:
                values = column_numbers(columns[name])
                core.store_numbers(values, writer.single, numbers_by_name[name])

    # Numeric fields go first: they decide where each row starts, so blocks can write in place.
    thread_map(prepare, layout.fields, n_jobs)
    row_sizes = np.count_nonzero(numbers, axis=0) + len(layout.coded) + len(layout.crosses)
    data, indices, indptr = writer.allocate(n_rows, row_sizes.sum())
    indptr[0] = 0
    np.cumsum(row_sizes, out=indptr[1:])

    def write(start: int) -> None:
        rows = slice(start, min(start + BLOCK_ROWS, n_rows))
        codes = np.empty((len(layout.coded), rows.stop - start), np.uint32)
        for name, field_codes in zip(layout.coded, codes, strict=True):
            with _naming(name):
                if name in categories:
                    hash_column(columns[name][rows], field_codes)
                else:
                    core.bin_numbers(column_numbers(columns[name][rows]), field_codes)
        writer.write_block(numbers[:, rows], codes, data, indices, indptr[start])

    thread_map(write, range(0, n_rows, BLOCK_ROWS), n_jobs)
    return data, indices, indptr
