"""What a hasher is given: a frame of pandas, polars or pyarrow, or dicts, behind one interface."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from narwhals import dependencies

from .._core import hash as core
from .._input.frames import as_frame, frame_names, is_arrow
from .._utils.sorted_keys import find
from .._utils.threads import thread_map
from .arrays import (
    TEXT,
    arrow,
    chunks,
    decode,
    is_any,
    take,
    to_objects,
    without_runs,
)
from .frames import Categories, Column, as_objects, chunked, from_pandas, from_polars, on_own_clock
from .kinds import Field, Name, record
from .parameters import listed
from .stats import Ambiguous
from .zones import zone_name, zone_of

# Enough rows to hide the cost of Python's calls, and few enough for their codes to stay in the
# cache.
BLOCK_ROWS = 30_000
_FEWEST_DICTS = 8  # in a block, which has a fixed cost for each field
_DICTS_BETWEEN_SIGNALS = 10_000
_SPARSE_SHARE = 0.25  # of all keys, that a row has on average


_Self = TypeVar("_Self", bound="_BaseRows")


def spread_over(n_rows: int, size: int) -> np.ndarray:
    """Pick at most `size` sorted rows. Steps of the golden ratio avoid any period in the data."""
    if n_rows <= size:
        return np.arange(n_rows)
    return np.unique((np.arange(size) * 0.6180339887498949 % 1 * n_rows).astype(np.intp))


class _BaseRows:
    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows
        self.unopened: dict[Name, Rows] = {}  # for each record, these rows before it was opened
        self._spread: dict[int, np.ndarray] = {}

    def spread(self, size: int) -> np.ndarray:
        """As `spread_over`, but only once for all the fields."""
        if size not in self._spread:
            self._spread[size] = spread_over(self.n_rows, size)
        return self._spread[size]

    def holding(self: "_Self", name: Name) -> "_Self | Rows":
        """Return the rows in which a field, or a record as a whole, can be looked up."""
        return self.unopened.get(name, self)

    def _follows(self: "_Self", earlier: "Rows", opened: Collection[Name] = ()) -> "_Self":
        self.unopened = earlier.unopened | dict.fromkeys(opened, earlier)
        return self


class Frame(_BaseRows):
    """A table. Each column is fetched when it is first needed, and an absent one is all missing."""

    def __init__(self, sources: list[tuple[Any, Callable[[], Column]]], n_rows: int) -> None:
        super().__init__(n_rows)
        self.sources = sources
        self.names = [name for name, _ in sources]
        self._fetchers = dict(sources)
        self._columns: dict[Name, Column] = {}

    def renamed(self, aliases: Mapping[Any, Name]) -> "Frame":
        """Rename the aliases, except where the table also has the field's own name."""
        new = {alias: name for alias, name in aliases.items() if name not in self._fetchers}
        sources = [(new.get(name, name), fetch) for name, fetch in self.sources]
        return self._with(sources)._follows(self)

    def flattened(self, records: Collection[Name]) -> "Frame":
        """Replace these records by their leaves."""
        opened = set(records)
        sources = [source for source in self.sources if source[0] not in opened]
        for name in records:
            with Naming(name):
                leaves = _leaves(self._column(name), name)
            sources += [
                (inner, partial(leaves.__getitem__, inner))
                for inner in leaves
                if inner not in self._fetchers
            ]
        return self._with(sources)._follows(self, records)

    def _with(self, sources: list[tuple[Any, Callable[[], Column]]]) -> "Frame":
        frame = Frame(sources, self.n_rows)
        frame._columns = {name: self._columns[name] for name in self._columns.keys() & frame.names}
        return frame

    @cached_property
    def _repeated(self) -> set[Hashable]:
        return {name for name, count in Counter(self.names).items() if count > 1}

    def refuse_repeated(self, fields: Collection[Name]) -> None:
        if len(self._fetchers) < len(self.names) and (
            repeated := [name for name in fields if name in self._repeated]
        ):
            raise ValueError(
                f"X has more than one column named {listed(repeated)}. Keep one of each."
            )

    def having(self, name: Name) -> "Frame":
        """Return rows that include all those with a value in this field."""
        return self

    def values(self, name: Name, span: slice | None = None) -> list[object]:
        """Return a column as Python objects, which hash as the column does."""
        column = self._column(name)
        with Naming(name):
            return as_objects(column if span is None else column[span])

    def some_values(self, name: Name, rows: np.ndarray) -> list[object]:
        """Return the values of some sorted rows, perhaps without nulls.

        Times keep their own clock.
        """
        column = self._column(name)
        if isinstance(column, np.ndarray):
            return column[rows].tolist()
        values: list[object] = []
        with Naming(name):
            for chunk, start in chunks(column):
                first, stop = rows.searchsorted([start, start + len(chunk)])
                if stop > first and chunk.null_count < len(chunk):
                    some = take(chunk, rows[first:stop] - start)
                    values += to_objects(on_own_clock(some)).tolist()
        return values

    def zone(self, name: Name) -> str | None:
        """The name of a column's time zone, if it has one."""
        column = self._column(name)
        if isinstance(column, np.ndarray):
            return None
        zone = getattr(without_runs(column.type), "tz", None)
        with Naming(name):
            return zone and zone_name(zone_of(zone))

    def is_categorical(self, name: Name) -> bool:
        column = self._column(name)
        if isinstance(column, np.ndarray):
            return isinstance(column, Categories)
        return is_any(without_runs(column.type), "dictionary")

    def load(self, fields: Iterable[Field], n_jobs: int | None) -> None:
        """Check the columns on threads. They are fetched on this one, which owns the frame."""
        self._load([field.name for field in fields], n_jobs)

    @staticmethod
    def block_rows(fields: Sequence[Field]) -> int:
        return max(1, BLOCK_ROWS // max(field.cost for field in fields))

    def read(
        self, rows: slice, fields: Sequence[Field], reader: core.RowReader, learns: bool
    ) -> core.Block:
        """Read some rows into a block, once their columns have been loaded."""
        block = reader.block(rows.stop - rows.start, learns)
        is_whole = block.n_rows == self.n_rows
        for position, field in enumerate(fields):
            with Naming(field.name):
                column = self._columns[field.name]
                _read_column(column if is_whole else column[rows], block, position, field)
        block.finish()
        return block

    def _column(self, name: Name) -> Column:
        if name not in self._columns:
            self._load([name], 1)
        return self._columns[name]

    def _load(self, names: list[Name], n_jobs: int | None) -> None:
        new = {name: self._fetch(name) for name in names if name not in self._columns}

        def check(name: Name) -> None:
            """Validate a column, as Arrow's functions trust it.

            The core checks text as it reads.
            """
            if not isinstance(column := new[name], np.ndarray):
                with Naming(name):
                    column.validate(full=str(column.type) not in TEXT)

        thread_map(check, list(new), n_jobs if self.n_rows > BLOCK_ROWS else 1)
        self._columns.update(new)

    def _fetch(self, name: Name) -> Column:
        if name not in self._fetchers:
            return np.broadcast_to(np.array(None), self.n_rows)
        self.refuse_repeated([name])
        with Naming(name):
            return self._fetchers[name]()


class Dicts(_BaseRows):
    """A list of mappings, with the methods of `Frame`. An absent key is a missing value."""

    def __init__(self, rows: list[Any]) -> None:
        super().__init__(len(rows))
        self._given = rows

    @cached_property
    def rows(self) -> list[Any]:
        """The rows, each as a mapping."""
        are_dicts = set(map(type, self._given)) <= {dict}
        return self._given if are_dicts else list(map(core.as_row, self._given))

    @cached_property
    def keys(self) -> set[Hashable]:
        """Every key that any row has."""
        keys: set[Hashable] = set()
        for start in range(0, self.n_rows, _DICTS_BETWEEN_SIGNALS):
            keys.update(chain.from_iterable(self.rows[start : start + _DICTS_BETWEEN_SIGNALS]))
        return keys

    @cached_property
    def names(self) -> list[Any]:
        return sorted(self.keys, key=str)

    @cached_property
    def mean_size(self) -> float:
        """The number of keys in a row."""
        return sum(map(len, self.rows)) / max(1, self.n_rows)

    @cached_property
    def _rows_by_key(self) -> dict[Any, list[int]] | None:
        """The rows that have each key, or None if most rows have most keys."""
        if self.mean_size >= _SPARSE_SHARE * len(self.keys):
            return None
        found = defaultdict(list)
        for at, row in enumerate(self.rows):
            for key in row:
                found[key].append(at)
        return found

    def rows_with(self, key: Any) -> list[int]:
        if self._rows_by_key is None:
            return [at for at, row in enumerate(self.rows) if key in row]
        return self._rows_by_key.get(key, [])

    def having(self, name: Name) -> "Dicts":
        if self._rows_by_key is None:
            return self
        return Dicts([self.rows[at] for at in self.rows_with(name)])

    def renamed(self, aliases: Mapping[Any, Name]) -> "Dicts":
        return Dicts([_renamed(row, aliases) for row in self.rows])._follows(self)

    def flattened(self, records: Collection[Name]) -> "Dicts":
        is_record = set(records).__contains__
        flat = [record.flattened(row, filter(is_record, row)) for row in self.rows]
        return Dicts(flat)._follows(self, records)

    def values(self, name: Name, span: slice | None = None) -> list[object]:
        return [row.get(name) for row in (self.rows if span is None else self.rows[span])]

    def some_values(self, name: Name, rows: np.ndarray) -> list[object]:
        if self._rows_by_key is not None:
            present = np.array(self.rows_with(name), np.intp)
            rows = present[find(rows, present)[1]]
        return [self.rows[at].get(name) for at in rows.tolist()]

    def zone(self, name: Name) -> str | None:
        return None

    def is_categorical(self, name: Name) -> bool:
        return False

    def load(self, fields: Iterable[Field], n_jobs: int | None) -> None:
        pass

    @staticmethod
    def block_rows(fields: Sequence[Field]) -> int:
        # Dicts fill all the fields of a block at once, so the whole block has to be in the cache.
        return max(_FEWEST_DICTS, BLOCK_ROWS // len(fields))

    def read(
        self, rows: slice, fields: Sequence[Field], reader: core.RowReader, learns: bool
    ) -> core.Block:
        return reader.read_dicts(self._given[rows], learns)


Rows = Frame | Dicts


def as_rows(X: Any) -> Rows:
    """Wrap a table, or any iterable of mappings. An iterator is read to its end."""
    if isinstance(X, Rows):
        return X
    if type(X) is list:
        return Dicts(X)
    if dependencies.is_pandas_dataframe(X):
        return _as_frame(X, list(X.columns), from_pandas)
    if dependencies.is_polars_dataframe(X):
        return _as_frame(X, X.columns, from_polars)
    if not is_arrow(X, "Table", "RecordBatch") and (frame := as_frame(X)) is not None:
        X = frame.to_arrow()
    if is_arrow(X, "Table", "RecordBatch"):
        return _as_frame(X, X.column_names, chunked)
    if isinstance(X, Mapping | str) or not isinstance(X, Iterable) or frame_names(X) is not None:
        raise TypeError(
            "X must be a pandas, polars or pyarrow table, or a list of dicts (for one row, pass "
            f"[row]): got {type(X).__name__}."
        )
    return Dicts(list(X))


class Naming:
    """Puts the column's name into errors. `contextmanager` would cost as much as 200 rows."""

    def __init__(self, name: Name) -> None:
        self.name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or isinstance(error, MemoryError | core.ColumnError | Ambiguous):
            return
        if isinstance(error, ValueError | OverflowError) or is_arrow(error, "ArrowException"):
            raise core.column_error(self.name, error) from error


def _as_frame(X: Any, names: list[Any], convert: Callable[[Any], Column]) -> Frame:
    return Frame([(name, lambda name=name: convert(X[name])) for name in names], len(X))  # type: ignore[misc]


def _leaves(column: Column, name: Name) -> dict[str, Column]:
    if not isinstance(column, np.ndarray) and is_any(without_runs(column.type), "struct"):
        column = arrow().chunked_array(map(decode, column.chunks), without_runs(column.type))
        return {
            f"{name}.{part.name}": leaf
            for part, leaf in zip(column.type, column.flatten(), strict=True)
        }
    rows = Dicts([record.flattened({name: value}, [name]) for value in as_objects(column)])
    return {inner: np.fromiter(rows.values(inner), object, rows.n_rows) for inner in rows.names}


def _read_column(column: Column, block: core.Block, position: int, field: Field) -> None:
    if isinstance(column, np.ndarray):
        core.read_objects(block, position, 0, column)
        return
    if column.num_chunks > 2 and is_any(column.type, "primitive"):
        column = chunked(column.combine_chunks())  # a copy costs less than Python's calls for each
    for chunk, row in chunks(column):
        try:
            field.read_arrow(chunk, block, position, row)
        except core.HardError:
            raise
        except ValueError:
            core.read_objects(block, position, row, to_objects(chunk))


def _renamed(row: Mapping[Any, Any], aliases: Mapping[object, Name]) -> Mapping[object, object]:
    if aliases.keys().isdisjoint(row):
        return row
    renamed = dict(row)
    for key in row:
        if key in aliases and aliases[key] not in renamed:
            renamed[aliases[key]] = renamed.pop(key)
    return renamed
