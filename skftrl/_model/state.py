"""What the compiled loops work on: the tables of one model, or of several replicas side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import codes
from .._input.matrix import Matrix
from .._saving import check_saved
from .._utils.memory import free_memory
from .._utils.types import Saved
from .index import Index
from .layouts import NO_WORK, Work, check_layout, check_memory, peak_bytes
from .storage import Storage, copied_index, with_one_index, with_room
from .table import Table, table_from_dict
from .terms import Term, term_of, term_sizes

if TYPE_CHECKING:
    from .._scaling.standardizer import Standardizer
    from .._scaling.targets import TargetScaler

# A call into the loops does about this many updates, so that Ctrl-C is heard within a second,
# and takes at most this many rows, so that their targets and multipliers stay in the cache.
_BLOCK_UPDATES = 2**24
_BLOCK_ROWS = 2**14

# These are in half-lives: how often faded features are dropped, when all of them have faded, and
# how often the scale of forgetting is multiplied into the cells before they overflow. The last
# depends on the bytes of a number.
_SWEEP_AFTER = 20
FADED_AFTER = 64
_FOLD_AFTER = {4: 20, 8: 256}
_LEAST_DECAY = 1e-300  # for one row; the cells are stored divided by the scale, so that is never 0

# From here on, float32 would begin to round small steps away: see `add_to_z` in update.pxd.
_FIRST_DITHERED_STEP = 10_000_000
NEVER = 2**62  # a step that no training reaches, and that int64 still holds

_UNCHECKED_BYTES = 2**24  # of growth in one call


@dataclass(eq=False)
class State:
    """The tables and the scales of a model. With compact tables, it can only predict.

    The tables of the `sparse_terms` and their averages share one index. Other threads may be
    reading them, so they get new storage all at once, in a new dict of `tables` or `averages`.
    """

    tables: dict[str, Any]  # by the names of their terms
    standardizer: "Standardizer"
    target_scaler: "TargetScaler"
    # For each replica and output, its position among the tables' outputs. Classes that arrive late
    # are appended there, and the tables keep room for more.
    output_index: np.ndarray
    best_replica: int = 0  # the replica that predicts
    t: int = 0  # rows learned from
    half_life: float | None = None
    folded_at: int = 0
    # If there are any, these compact tables predict in the place of those that learn.
    averages: dict[str, Any] = field(default_factory=dict)
    # These follow from the estimator's parameters, and are not saved.
    inclusion: float = 1.0
    seed: int = 0
    n_alike: int = 1  # the members that learn the same rows and need as much memory

    def __post_init__(self) -> None:
        shape = self.tables["weights"].shape
        self.n_features = shape.n_features
        self.dtype = shape.dtype
        self.is_compact = shape.is_compact
        if self.is_compact:
            self.target_scaler = self.target_scaler.for_serving()
        self.n_replicas, self.n_outputs = self.output_index.shape
        self.has_network = "output" in self.tables
        self.value_limit = codes.LARGE if self.has_network else codes.FAR
        self.sparse_terms = [name for name in self.tables if self.term(name).by_column]
        self._share_index(self.tables)
        self.n_per_entry = sum(self.tables[name].shape.n_outputs for name in self.sparse_terms)
        self.n_rewrites = 0  # odd while the scales and the weights do not match
        self.decay = (
            1.0 if self.half_life is None else max(2 ** (-1 / self.half_life), _LEAST_DECAY)
        )
        # A model that forgets soon never holds the sums of a long stream.
        stalls = self.dtype == np.float32 and self.in_steps(_SWEEP_AFTER) > _FIRST_DITHERED_STEP
        self.first_dithered_step = _FIRST_DITHERED_STEP if stalls else NEVER

    def term(self, name: str) -> Term:
        return term_of(name, self.has_network)

    def _storages(self, tables: dict[str, object]) -> list[Storage]:
        """List the storages of the sparse terms in these tables, and then those in the averages."""
        groups = filter(None, (tables, self.averages))
        return [group[name].storage for group in groups for name in self.sparse_terms]

    def _set_storages(self, tables: dict[str, Any], storages: Sequence[Storage]) -> None:
        """Take these tables, with new storages in the order of `_storages`."""

        def with_storages(group: dict[str, Any], some: Sequence[Storage]) -> dict[str, object]:
            return group | {
                name: group[name].with_storage(storage)
                for name, storage in zip(self.sparse_terms, some, strict=False)
                if storage is not group[name].storage
            }

        self.tables = with_storages(tables, storages)
        self.averages = with_storages(self.averages, storages[len(self.sparse_terms) :])
        self.index: Index = storages[0].index

    def _share_index(self, tables: dict[str, object]) -> None:
        self._set_storages(tables, with_one_index(self._storages(tables)))

    @property
    def capacity(self) -> int:
        """The number of outputs that each replica has room for."""
        return self.tables["weights"].shape.n_outputs // self.n_replicas

    def block_size(self, X: Matrix) -> int:
        """Return the number of rows of X that one call of a compiled loop takes."""
        n_updates = (X.mean_length + 1) * self.n_per_entry
        return min(_BLOCK_UPDATES // n_updates + 1, _BLOCK_ROWS)

    def in_steps(self, n_half_lives: float) -> int:
        """Convert half-lives to steps. Without forgetting, the result is `NEVER`."""
        return int(min(max((self.half_life or np.inf) * n_half_lives, 1), NEVER))

    def map_tables(self, function: Callable[[Table], object], **changes: object) -> "State":
        """Return a new state with `function` applied to each table and each average."""
        return self.map_terms(lambda _, table: function(table), **changes)

    def map_terms(self, function: Callable[[Term, Table], object], **changes: Any) -> "State":
        """Like `map_tables`, with a function that also takes the table's term."""
        tables, averages = (
            {name: function(self.term(name), table) for name, table in group.items()}
            for group in (self.tables, self.averages)
        )
        return replace(
            self,
            tables=tables,
            averages=averages,
            **{"target_scaler": self.target_scaler.copy(), **changes},
        )

    def with_averages(self, are_wanted: bool) -> "State":
        """Return this state with or without averages. New ones start from the weights."""
        if are_wanted == bool(self.averages):
            return self
        if not are_wanted:
            return replace(self, averages={})
        shapes = [self.tables[name].shape._replace(is_compact=True) for name in self.sparse_terms]
        check_layout(shapes, self.index.layout)
        return replace(self, averages={k: table.new_average() for k, table in self.tables.items()})

    def copy(self) -> "State":
        index = copied_index(self._storages(self.tables))
        return self.map_terms(lambda term, table: table.copy(index if term.by_column else None))

    def snapshot(self) -> "State":
        """Make a copy that training can go back to. It shares this state's index.

        A feature that is added meanwhile gets a slot in both, and stays 0 in the copy.
        """
        index = self.index
        check_layout(
            [s.shape for s in self._storages(self.tables)], index.layout._replace(n_bytes=0)
        )
        return self.map_terms(lambda term, table: table.copy(index if term.by_column else None))

    def with_outputs(
        self,
        replicas: list[int],
        sources: np.ndarray,
        output_index: np.ndarray,
        multiples: float | np.ndarray = 1,
    ) -> "State":
        """Return a state with copies of some replicas, and with other outputs.

        Each new output is the old one in `sources`, times its entry in `multiples`.
        """
        all_sources = (self.capacity * np.array(replicas)[:, None] + sources).ravel()
        all_multiples = np.tile(np.broadcast_to(multiples, len(sources)), len(replicas))

        def rearrange(term: Term, table: Table) -> Table:
            if term.outputs == "features":
                return table.with_features(all_sources, all_multiples)
            if term.outputs is None:
                return table
            return table.with_outputs(all_sources, replicas, all_multiples)

        output_index = make_output_index(len(replicas), len(sources), output_index)
        return self.map_terms(rearrange, output_index=output_index, best_replica=0)

    def with_replicas(self, replicas: list[int]) -> "State":
        """Return a state with copies of these replicas, and no room for more outputs."""
        return self.with_outputs(replicas, self.output_index[0], np.arange(self.n_outputs))

    def compact(self, threshold: float) -> "State":
        """Return a state that can only predict. `threshold` is in the units of the margin."""
        are_outputs_in_order = np.array_equal(self.output_index, [np.arange(self.capacity)])
        state = self
        if self.averages:
            tables = {
                name: replace(average, learning_rate=self.tables[name].rate(0))
                for name, average in self.averages.items()
            }
            state = replace(self, tables=tables, averages={})
        if not are_outputs_in_order:
            state = state.with_replicas([self.best_replica])

        def compact(term: Term, table: Table) -> Any:
            scale = self.target_scaler.scale**term.degree if term.degree else 1
            return table.compact(threshold / scale if term.by_column else 0)

        return state.map_terms(compact, half_life=None)

    def sweep(self) -> int:
        """Do the housekeeping of forgetting that is due, and return the steps until the next.

        It drops the features that have faded, and multiplies the tables' scale into their cells.
        """
        if self.half_life is None:
            return NEVER
        since, period = self.t - self.folded_at, self.in_steps(_SWEEP_AFTER)
        fold_period = self.in_steps(_FOLD_AFTER[self.dtype.itemsize])
        if since >= fold_period:
            self._share_index({name: table.folded() for name, table in self.tables.items()})
            self.folded_at = self.t
        if since >= fold_period or (since and since % period == 0):
            tables = self.tables | {k: self.tables[k].without_faded() for k in self.sparse_terms}
            self._share_index(tables)
        since = self.t - self.folded_at
        return min(period - since % period, fold_period - since)

    def reserve(
        self, X: Matrix, n_rows: int, is_copied: bool = False, n_jobs: int | None = None
    ) -> None:
        """Choose the storage for a call, and refuse the call now if its features cannot fit.

        `n_rows` are those of all its passes. `is_copied` says that each of those copies the state.
        """
        most_new = X.values.size + self.standardizer.n_columns
        if most_new <= self.index.n_free():
            return
        # A sweep of faded features makes a new table, so with forgetting no past work pays for it.
        rows_coming = min(n_rows, self.in_steps(_SWEEP_AFTER))
        rows_done = self.t if self.half_life is None else 0
        work = Work(rows_coming * X.mean_length, rows_done * X.mean_length, is_copied)
        self.make_room(0, work, n_jobs)
        if most_new <= self.index.n_free():
            return
        shapes = [storage.shape for storage in self._storages(self.tables)]
        n_used = self.index.n_used.item()
        peak = self.n_alike * (peak_bytes(shapes, n_used + most_new) + self.index.layout.n_bytes)
        if peak <= _UNCHECKED_BYTES or peak <= free_memory():
            return
        # Growing row by row might fail half way, so count the features beforehand.
        columns = np.arange(self.n_features) if X.indices is None else X.indices
        n_kept = min(most_new, self.in_steps(_SWEEP_AFTER + FADED_AFTER) * (X.mean_length + 1))
        n_new = min(self.index.count_absent(columns), int(1.1 * self.inclusion * n_kept))
        n_new += self.standardizer.n_columns
        # Room that is made counts as free until it is used, and a sweep makes new tables.
        if self.half_life is None and self.n_alike == 1:
            self.make_room(n_new)
        else:
            check_memory(
                peak_bytes(shapes, n_used + n_new) * self.n_alike, n_new, shapes * self.n_alike
            )

    def make_room(self, n_more: int, work: Work = NO_WORK, n_jobs: int | None = None) -> None:
        """Make room for `n_more` new features, in the kind of storage that suits this work."""
        self._set_storages(
            self.tables, with_room(self._storages(self.tables), n_more, work, n_jobs)
        )

    def grow(self) -> None:
        """Give sparse storage at least twice the room."""
        self.make_room(int(self.index.n_free()) + 1)

    def to_dict(self) -> Saved:
        return {
            "tables": {name: table.to_dict() for name, table in self.tables.items()},
            "averages": {k: table.to_dict(keeps_order=False) for k, table in self.averages.items()},
            "standardizer": self.standardizer.to_dict(),
            "levels": self.target_scaler.to_dict(),
            "places": self.output_index,
            "leader": self.best_replica,
            "t": self.t,
            "half_life": self.half_life,
            "folded_at": self.folded_at,
        }

    @staticmethod
    def from_dict(
        saved: Saved,
        fixed: dict[str, Any],
        standardizer: "Standardizer",
        target_scaler: "TargetScaler",
    ) -> "State":
        tables, averages = (
            {name: table_from_dict(one, term_of(name, False)) for name, one in group.items()}
            for group in (saved["tables"], saved.get("averages", {}))
        )
        n_features, width, dtype, _, is_compact, _ = tables["weights"].shape
        sizes = (fixed[name] for name in ("fit_intercept", "n_factors", "n_hidden"))
        shapes = {name: table.shape[:2] for name, table in tables.items()}
        check_saved(shapes == term_sizes(n_features, width, *sizes), "terms")
        for name, table in tables.items():
            check_saved(
                table.shape.dtype == (np.float64 if name == "intercept" else dtype), "terms"
            )
            check_saved(table.shape.is_compact == is_compact, "terms")
        if averages:
            expected = {k: table.shape._replace(is_compact=True) for k, table in tables.items()}
            check_saved(expected == {k: table.shape for k, table in averages.items()}, "averages")
            check_saved("factors" in tables and not is_compact, "averages")
        output_index = np.array(saved["places"], order="C").astype(np.int64, casting="same_kind")
        n_replicas = 1 if is_compact else len(tables["weights"].params)
        check_saved(output_index.shape == (n_replicas, len(target_scaler.array)), "outputs")
        check_saved(
            (output_index // (width // n_replicas) == np.arange(n_replicas)[:, None]).all(),
            "outputs",
        )
        check_saved("factors" not in tables or n_replicas == 1, "outputs")
        best_replica, t, folded_at = (int(saved[name]) for name in ("leader", "t", "folded_at"))
        half_life = saved["half_life"]
        check_saved(0 <= folded_at <= t < NEVER and (half_life is None or half_life > 0), "clock")
        check_saved(0 <= best_replica < n_replicas, "outputs")
        return State(
            tables,
            standardizer,
            target_scaler,
            output_index,
            best_replica,
            t,
            half_life,
            folded_at,
            averages,
        )


def make_output_index(n_replicas: int, capacity: int, output_index: np.ndarray) -> np.ndarray:
    """Make a state's `output_index` from the positions of the outputs within one replica."""
    return capacity * np.arange(n_replicas, dtype=np.int64)[:, None] + output_index
