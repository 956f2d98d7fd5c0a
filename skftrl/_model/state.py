"""What the compiled loops work on: the tables of one model, or of several lanes side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._core import codes
from .._input.matrix import Matrix
from .._losses import Loss
from .._saving import intact
from .._utils.memory import free_memory
from .index import Index
from .layouts import NO_WORK, Work, check_layout, check_memory, peak_bytes
from .levels import Levels
from .standardizer import Standardizer
from .storage import Storage, copied_index, with_one_index, with_room
from .table import Table, table_from_plain
from .terms import Term, term_of, term_sizes

# A call into the loops does about this many updates, so that Ctrl-C is heard within a second,
# and takes at most this many rows, so that their targets and multipliers stay in the cache.
_BLOCK_UPDATES = 2**24
_BLOCK_ROWS = 2**14

# In half-lives: how often faded features are dropped, by when all of them have faded, and by the
# bytes of a number how often the scale of forgetting is folded into the cells, lest they overflow.
_SWEEP_AFTER = 20
FADED_AFTER = 64
_FOLD_AFTER = {4: 20, 8: 256}

# From here on, float32 would begin to round small steps away: see `add_to_z` in update.pxd.
_FIRST_DITHERED_STEP = 10_000_000
NEVER = 2**62  # a step that no training reaches, and that int64 still holds

_UNCHECKED_BYTES = 2**24  # of growth in one call


@dataclass(eq=False)
class State:
    """With compact tables it can only predict.

    The tables of its `sparse_terms` share one index, with their averages too. Other threads may be
    reading them, so they get new storage all at once, in a new dict of `tables` or `averages`.
    """

    tables: dict[str, Any]  # by the names of their terms
    standardizer: Standardizer
    levels: Levels
    # For each lane and output, its place among the tables' outputs. Those have room to spare, and
    # are in the order of arrival, once classes have come late.
    places: np.ndarray
    leader: int = 0  # the lane that predicts
    t: int = 0  # rows learned from
    half_life: float | None = None
    folded_at: int = 0
    # If there are any, these compact tables predict in the place of those that learn.
    averages: dict[str, Any] = field(default_factory=dict)
    # These follow from the estimator's parameters, and are not saved.
    inclusion: float = 1.0
    seed: int = 0
    n_alike: int = 1  # states that learn the same rows, this one included, and need as much memory

    def __post_init__(self) -> None:
        self.n_features, _, self.dtype, _, self.is_compact, _ = self.tables["weights"].shape
        if self.is_compact:
            self.levels = self.levels.for_serving()
        self.n_lanes, self.n_outputs = self.places.shape
        self.has_network = "output" in self.tables
        self.value_limit = codes.LARGE if self.has_network else codes.FAR
        self.sparse_terms = [name for name in self.tables if self.term(name).by_column]
        self._share_index(self.tables)
        self.n_per_entry = sum(self.tables[name].shape.n_outputs for name in self.sparse_terms)
        self.n_rewrites = 0  # odd while the scales and the weights do not match
        self.decay = 1.0 if self.half_life is None else 2 ** (-1 / self.half_life)
        # A model that forgets soon never holds the sums of a long stream.
        stalls = self.dtype == np.float32 and self.in_steps(_SWEEP_AFTER) > _FIRST_DITHERED_STEP
        self.first_dithered_step = _FIRST_DITHERED_STEP if stalls else NEVER

    def term(self, name: str) -> Term:
        return term_of(name, self.has_network)

    def _storages(self, tables: dict[str, Any]) -> list[Storage]:
        """Those of the sparse terms in these tables, and then in the averages."""
        groups = filter(None, (tables, self.averages))
        return [group[name].storage for group in groups for name in self.sparse_terms]

    def _set_storages(self, tables: dict[str, Any], storages: Sequence[Storage]) -> None:
        """Take up these tables, with new storages in the place of their `_storages`."""

        def with_storages(group: dict[str, Any], some: Sequence[Storage]) -> dict[str, Any]:
            return group | {
                name: group[name].with_storage(storage)
                for name, storage in zip(self.sparse_terms, some, strict=False)
                if storage is not group[name].storage
            }

        self.tables = with_storages(tables, storages)
        self.averages = with_storages(self.averages, storages[len(self.sparse_terms) :])
        self.index: Index = storages[0].index

    def _share_index(self, tables: dict[str, Any]) -> None:
        self._set_storages(tables, with_one_index(self._storages(tables)))

    @property
    def capacity(self) -> int:
        """The tables' outputs for each lane."""
        return self.tables["weights"].shape.n_outputs // self.n_lanes

    def block_size(self, X: Matrix) -> int:
        n_updates = (X.mean_length + 1) * self.n_per_entry
        return min(_BLOCK_UPDATES // n_updates + 1, _BLOCK_ROWS)

    def in_steps(self, n_half_lives: float) -> int:
        return int(min(max((self.half_life or np.inf) * n_half_lives, 1), NEVER))

    def map_tables(self, function: Callable[[Table], Any], **changes: Any) -> "State":
        """A state that shares nothing with this one, unless `function` lets the tables do so."""
        return self.map_terms(lambda _, table: function(table), **changes)

    def map_terms(self, function: Callable[[Term, Table], Any], **changes: Any) -> "State":
        """The same with a function of each table's term too. Averages are mapped as tables are."""
        tables, averages = (
            {name: function(self.term(name), table) for name, table in group.items()}
            for group in (self.tables, self.averages)
        )
        return replace(
            self, tables=tables, averages=averages, **{"levels": self.levels.copy(), **changes}
        )

    def with_averages(self, are_wanted: bool) -> "State":
        """With or without them. New ones start from the weights, and all else is shared."""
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
        """A copy to go back to, in the place of this state. The two share their index.

        A feature that is added meanwhile gets a slot in both, and stays 0 in the copy.
        """
        index = self.index
        check_layout(
            [s.shape for s in self._storages(self.tables)], index.layout._replace(n_bytes=0)
        )
        return self.map_terms(lambda term, table: table.copy(index if term.by_column else None))

    def with_outputs(
        self, lanes: list[int], sources: np.ndarray, places: np.ndarray, multiples: Any = 1
    ) -> "State":
        """With copies of some lanes, each of whose outputs is a multiple of one of its sources."""
        all_sources = (self.capacity * np.array(lanes)[:, None] + sources).ravel()
        all_multiples = np.tile(np.broadcast_to(multiples, len(sources)), len(lanes))

        def rearrange(term: Term, table: Table) -> Table:
            if term.outputs == "features":
                return table.with_features(all_sources, all_multiples)
            if term.outputs is None:
                return table
            return table.with_outputs(all_sources, lanes, all_multiples)

        places = lay_out(len(lanes), len(sources), places)
        return self.map_terms(rearrange, places=places, leader=0)

    def with_lanes(self, lanes: list[int]) -> "State":
        """With copies of these lanes, and no outputs to spare."""
        return self.with_outputs(lanes, self.places[0], np.arange(self.n_outputs))

    def compact(self, threshold: float) -> "State":
        """For prediction only. `threshold` is in the units of the margin."""
        is_tidy = np.array_equal(self.places, [np.arange(self.capacity)])
        state = self
        if self.averages:
            tables = {
                name: replace(average, learning_rate=self.tables[name].rate(0))
                for name, average in self.averages.items()
            }
            state = replace(self, tables=tables, averages={})
        if not is_tidy:
            state = state.with_lanes([self.leader])

        def compact(term: Term, table: Table) -> Any:
            unit = self.levels.unit**term.degree if term.degree else 1
            return table.compact(threshold / unit if term.by_column else 0)

        return state.map_terms(compact, half_life=None)

    def sweep(self) -> int:
        """Do what forgetting needs at this step, and return the steps until it next needs any."""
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
        """For so many new features, in storage of the kind that suits this work."""
        self._set_storages(
            self.tables, with_room(self._storages(self.tables), n_more, work, n_jobs)
        )

    def grow(self) -> None:
        """Give sparse storage at least twice the room."""
        self.make_room(int(self.index.n_free()) + 1)

    def to_plain(self) -> dict[str, Any]:
        return {
            "tables": {name: table.to_plain() for name, table in self.tables.items()},
            "averages": {
                k: table.to_plain(keeps_order=False) for k, table in self.averages.items()
            },
            "standardizer": self.standardizer.to_plain(),
            "levels": self.levels.to_plain(),
            "places": self.places,
            **{name: getattr(self, name) for name in ("leader", "t", "half_life", "folded_at")},
        }

    @staticmethod
    def from_plain(
        plain: dict[str, Any], fixed: dict[str, Any], loss: Loss, targets: Any
    ) -> "State":
        tables, averages = (
            {name: table_from_plain(saved, term_of(name, False)) for name, saved in group.items()}
            for group in (plain["tables"], plain.get("averages", {}))
        )
        n_features, width, dtype, _, is_compact, _ = tables["weights"].shape
        sizes = (fixed[name] for name in ("fit_intercept", "n_factors", "n_hidden"))
        shapes = {name: table.shape[:2] for name, table in tables.items()}
        intact(shapes == term_sizes(n_features, width, *sizes), "terms")
        for name, table in tables.items():
            intact(table.shape.dtype == (np.float64 if name == "intercept" else dtype), "terms")
            intact(table.shape.is_compact == is_compact, "terms")
        if averages:
            expected = {k: table.shape._replace(is_compact=True) for k, table in tables.items()}
            intact(expected == {k: table.shape for k, table in averages.items()}, "averages")
            intact("factors" in tables and not is_compact, "averages")
        places = np.array(plain["places"], order="C").astype(np.int64, casting="same_kind")
        n_lanes = 1 if is_compact else len(tables["weights"].rules)
        intact(places.shape == (n_lanes, targets.n_outputs), "outputs")
        intact((places // (width // n_lanes) == np.arange(n_lanes)[:, None]).all(), "outputs")
        intact("factors" not in tables or n_lanes == 1, "outputs")
        leader, t, folded_at = (int(plain[name]) for name in ("leader", "t", "folded_at"))
        half_life = plain["half_life"]
        intact(0 <= folded_at <= t < NEVER and (half_life is None or half_life > 0), "clock")
        intact(0 <= leader < n_lanes, "outputs")
        standardizer = Standardizer.from_plain(plain["standardizer"], n_features)
        levels = Levels.from_plain(plain["levels"], loss, targets)
        return State(
            tables, standardizer, levels, places, leader, t, half_life, folded_at, averages
        )


def lay_out(n_lanes: int, capacity: int, places: np.ndarray) -> np.ndarray:
    """A state's `places`, from those within one lane."""
    return capacity * np.arange(n_lanes, dtype=np.int64)[:, None] + places
