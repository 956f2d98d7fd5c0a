"""Tables: FTRL's state with the hyperparameters that turn it into weights."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._core import inplace, tables
from .._input.monotone import Signs
from .._saving import check_saved, saved_array
from .._utils.types import Saved
from .compact import CompactTable
from .index import Index
from .shape import TableShape
from .storage import Cells, Storage, new_storage
from .terms import Term

NO_DIVISOR = (
    "Weights cannot start away from 0 while `beta`, `initial_accumulator` and the L2 penalty are "
    "all 0, as the state could not hold them. Raise one of these."
)


class FTRLParams(NamedTuple):
    """The hyperparameters of FTRL's update."""

    learning_rate: float = 1.0
    learning_rate_power: float = -0.5
    beta: float = 1.0
    initial_accumulator: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    l2_shrinkage: float = 0.0

    def with_penalties_of(self, other: "FTRLParams") -> "FTRLParams":
        return self._replace(l1=other.l1, l2=other.l2, l2_shrinkage=other.l2_shrinkage)


@dataclass(eq=False)
class Table:
    """FTRL's state for one term: each feature's z and the root of its n. See ``_core/update.pxd``.

    Other threads may be predicting from a table, so a change to all its cells makes a new one.
    """

    storage: Storage
    params: list[FTRLParams]  # of each replica; the replicas share the outputs equally
    init_quantiles: np.ndarray | None = None  # the distribution of the initial weights
    seed: int = 0  # of their draws
    # The true z and roots are the stored ones times this.
    scale: np.ndarray = field(default_factory=lambda: np.ones(1))
    # A weight of the wrong sign counts as 0, and its z keeps the evidence against the bound.
    signs: Signs | None = None

    @property
    def shape(self) -> TableShape:
        return self.storage.shape

    @cached_property
    def params_for_core(self) -> tuple[int, np.ndarray]:
        """The form of the arithmetic, and the parameters in the layout that the loops read."""
        return tables.params_for_core(self.params, self.shape)

    @cached_property
    def bounded_params(self) -> list[np.ndarray]:
        """The same layout for the weights that are at most 0, and for those that are at least 0."""
        return [tables.params_for_core(self.params, self.shape, sign)[1] for sign in (-1, 1)]

    def signs_by_slot(self) -> np.ndarray:
        assert self.signs is not None
        index, columns = self.storage.index, self.signs.columns
        signs = np.zeros(index.n_used.item(), np.int8)
        signs[index.slots(columns)] = self.signs.of(columns)
        return signs

    @cached_property
    def init_midpoints(self) -> np.ndarray:
        """The midpoints of `init_quantiles`, from which the loops draw vectors."""
        assert self.init_quantiles is not None
        starts, widths = self.init_quantiles[0].T
        largest = np.finfo(np.float32).max
        return (starts + widths / 2).clip(-largest, largest).astype(np.float32)

    @cached_property
    def params_by_output(self) -> Any:
        """The parameters, each as an array with an entry for every output."""
        per_replica = self.shape.n_outputs // len(self.params)
        return FTRLParams(*np.repeat(np.array(self.params, np.float64), per_replica, axis=0).T)

    def rate(self, replica: int) -> float:
        return self.params[replica].learning_rate

    def weights(self) -> Cells:
        """Return the sorted features that have been seen, and a row of weights for each."""
        features, cells = self.storage.seen()
        return features, self.bounded(features, self.weights_of(cells))

    def weights_of(self, cells: np.ndarray) -> np.ndarray:
        """Compute the weights of these cells, before any bound on their sign."""
        return tables.derive(self, cells)[0]

    def bounded(self, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights if self.signs is None else self.signs.clip(features, weights)

    def count_nonzero(self) -> np.ndarray:
        """Count the weights of each output that are not 0."""
        counts = np.zeros(self.shape.n_outputs, np.int64)
        for features, cells in self.storage.chunks():
            counts += np.count_nonzero(self.bounded(features, self.weights_of(cells)), axis=0)
        return counts

    def with_storage(self, storage: Storage, **changes: Any) -> "Table":
        return replace(self, storage=storage, **{"scale": self.scale.copy(), **changes})

    def copy(self, index: Index | None = None) -> "Table":
        return self.with_storage(self.storage.copy(index))

    def mapped(self, function: Callable[[np.ndarray], np.ndarray], **changes: object) -> "Table":
        """Return a new table with `function` applied to the cells."""
        return self.with_storage(self.storage.mapped(function, self.shape), **changes)

    def set_weights(self, features: np.ndarray, weights: np.ndarray) -> None:
        """Give some features of a new table, which has room for them, these weights."""
        cells = self._checked(self._holding(self.storage.take(features), weights), weights)
        self.storage.put(features, cells)

    def rewritten(
        self, cells: np.ndarray, weights: np.ndarray, shrinks: float | np.ndarray = 1
    ) -> np.ndarray:
        """Change the cells to give these weights, and divide their roots of n by `shrinks`."""
        self.shape.split(cells)[1][:] /= np.asarray(shrinks, np.float64)
        return np.nan_to_num(self._holding(cells, weights), copy=False)

    def _holding(self, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Set z to give these weights. Where a weight is 0, z keeps the part that L1 removes."""
        z, l1 = self.shape.split(cells)[0], self.params_by_output.l1
        slack: Any = 0
        if l1.any():
            slack = np.where(weights, -np.sign(weights) * l1, (z * self.scale).clip(-l1, l1))
        with np.errstate(over="ignore", invalid="ignore"):
            z[:] = (slack - weights * tables.derive(self, cells)[1].astype(float)) / self.scale
        return cells

    def _checked(self, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        has_divisor = (
            self.params_by_output.beta
            + self.params_by_output.initial_accumulator
            + self.params_by_output.l2
        )
        if not has_divisor.all() and np.any((tables.derive(self, cells)[1] == 0) & (weights != 0)):
            raise ValueError(NO_DIVISOR)
        if not np.isfinite(cells).all():
            raise ValueError(
                f"These weights are too large to store in {cells.dtype} at this learning rate."
            )
        return cells

    def with_params(
        self, params: list[FTRLParams], init_quantiles: np.ndarray | None, seed: int
    ) -> "Table":
        """Return this table with other parameters. New step sizes leave the weights as they are."""
        steps = [new.with_penalties_of(old) for new, old in zip(params, self.params, strict=True)]
        if steps == self.params:
            return replace(self, params=params, init_quantiles=init_quantiles, seed=seed)
        between, n_roots = replace(self, params=steps), self.shape.n_roots
        old, new = (
            table.params_by_output.initial_accumulator[:n_roots] for table in (self, between)
        )

        def keep_weights(cells: np.ndarray) -> np.ndarray:
            weights, roots = self.weights_of(cells), self.shape.split(cells)[1]
            if (old != new).any():
                n = roots * self.scale * (roots * self.scale + 2 * np.sqrt(old))
                roots[:] = root_of(n, new) / self.scale
            return between._checked(between._holding(cells, weights), weights)

        return self.mapped(keep_weights, params=params, init_quantiles=init_quantiles, seed=seed)

    def with_outputs(
        self, sources: np.ndarray, replicas: list[int], multiples: float | np.ndarray
    ) -> "Table":
        """Return a table whose outputs are multiples of the `sources`, for these replicas."""
        params = [self.params[replica] for replica in replicas]
        shape = self.shape._replace(n_outputs=len(sources))
        l1 = self.params_by_output.l1[sources] / self.scale

        def take(cells: np.ndarray) -> np.ndarray:
            z, roots = (part[:, sources] for part in self.shape.split(cells))
            return shape.joined(*_multiplied(z, roots, multiples, l1))

        return self.with_storage(
            self.storage.mapped(take, shape), params=params, init_quantiles=None
        )

    def with_features(self, sources: np.ndarray, multiples: np.ndarray) -> "Table":
        """Return a dense table whose features are multiples of the `sources`."""
        shape = self.shape._replace(n_features=len(sources))
        z, roots = shape.split(self.storage.take(sources))
        storage = new_storage(shape, len(sources))
        z, roots = _multiplied(z.T, roots.T, multiples, 0)
        storage.put(np.arange(len(sources)), shape.joined(z.T, roots.T))
        return self.with_storage(storage)

    def folded(self) -> "Table":
        """Return this table with the scale of forgetting multiplied into its cells."""

        def fold(cells: np.ndarray) -> np.ndarray:
            cells *= self.scale.astype(cells.dtype)
            # Arithmetic on subnormal numbers is slow, and the update squares each root.
            cells[np.abs(cells) < np.sqrt(np.finfo(cells.dtype).tiny)] = 0
            return cells

        return self.mapped(fold, scale=np.ones(1))

    def without_faded(self) -> "Table":
        """Return this table without the cells that forgetting has taken below rounding."""

        def sizes(cells: np.ndarray) -> np.ndarray:
            z, roots = self.shape.split(cells)
            state = np.maximum(np.abs(z), roots) * self.scale
            return np.stack([np.abs(self.weights_of(cells)), state], axis=1)

        # A weight is negligible beside the largest. State must also be so beside `beta`, which
        # a feature starts with, or the next step would differ.
        largest = np.zeros((2, self.shape.n_outputs))
        for _, cells in self.storage.chunks():
            largest = np.maximum(largest, sizes(cells).max(axis=0))
        largest[1] = np.minimum(
            largest[1],
            self.params_by_output.beta + np.sqrt(self.params_by_output.initial_accumulator),
        )
        bounds = largest * np.finfo(self.shape.dtype).eps / 2

        def drop(cells: np.ndarray) -> np.ndarray:
            cells[(sizes(cells) <= bounds).all(axis=(1, 2))] = 0
            return cells

        return self.mapped(drop)

    def compact(self, threshold: float | np.ndarray) -> CompactTable:
        """Return a table of just the weights whose magnitude is above `threshold`."""
        features, cells = self.storage.seen()
        # Frequent features go first, so that they share cache lines.
        order = np.argsort(-self.shape.split(cells)[1].sum(axis=1), kind="stable")
        weights = self.bounded(features, self.weights_of(cells))[order]
        return CompactTable.of(self.shape, features[order], weights, self.rate(0), threshold)

    def new_average(self) -> CompactTable:
        """Make an average that shares this table's index, and starts from its weights."""
        average = CompactTable(Storage(self.shape._replace(is_compact=True), self.storage.index))
        inplace.take_into_average(self, average, 1)
        return average

    def to_dict(self) -> Saved:
        features, cells = self.storage.seen()
        return self.shape.to_dict(features) | {
            "cells": cells,
            "roots_at": self.shape.stride,
            "rules": np.array(self.params, np.float64),
            "scale": self.scale[0].item(),
            "signs": self.signs and self.signs.to_dict(),
        }


def root_of(n: np.ndarray, initial_accumulator: float | np.ndarray) -> np.ndarray:
    """Convert n to the root that a cell holds."""
    return np.sqrt(initial_accumulator + n) - np.sqrt(initial_accumulator)


def _multiplied(
    z: np.ndarray, roots: np.ndarray, multiples: float | np.ndarray, l1: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    if np.all(multiples == 1):
        return z, roots
    # The part of z that L1 removes keeps its size, so that the weight is scaled exactly.
    slack = z.clip(-l1, l1)
    return slack * np.sign(multiples) + (z - slack) * multiples, roots * (multiples != 0)


def table_from_dict(saved: Saved, term: Term) -> Any:
    """Load a table or a compact table. The distribution of initial weights is not saved."""
    features = np.array(saved["features"]).astype(np.int64, casting="same_kind")
    numbers = np.asarray(saved["weights" if "weights" in saved else "cells"])
    shape = term.shape(int(saved["n_features"]), int(saved["n_outputs"]), numbers.dtype)
    check_saved(
        features.ndim == 1 and 0 < shape.n_features < 2**63 and shape.n_outputs > 0, "shape"
    )
    rising = np.sort(features, kind="stable")
    check_saved((rising[:-1] < rising[1:]).all() and (features >= 0).all(), "features")
    check_saved((features < shape.n_features).all(), "features")
    check_saved(numbers.dtype in (np.float32, np.float64) and np.isfinite(numbers).all(), "state")
    check_saved(numbers.ndim == 2 and len(numbers) == len(features), "state")
    if "weights" in saved:
        check_saved(numbers.shape[1] == shape.n_outputs, "state")
        return CompactTable.of(shape, features, numbers, float(saved["rate"]), 0)
    roots = numbers[:, saved["roots_at"] :][:, : shape.n_roots]
    check_saved(shape.n_outputs <= saved["roots_at"] and roots.shape[1] == shape.n_roots, "state")
    params = saved_array(saved["rules"], (len(saved["rules"]), len(FTRLParams._fields)), "rules")
    check_saved(shape.n_outputs % len(params) == 0 and (params[:, 0] > 0).all(), "rules")
    check_saved((roots >= 0).all() and 0 < saved["scale"] <= 1, "state")
    storage = new_storage(shape, len(features))
    storage.put(features, shape.joined(numbers[:, : shape.n_outputs], roots))
    scale = np.array([saved["scale"]], np.float64)
    one = saved.get("signs")
    signs = None if one is None else Signs.from_dict(one, shape.n_features)
    check_saved(signs is None or not shape.is_vector, "constraints")
    return Table(storage, [FTRLParams(*row) for row in params.tolist()], scale=scale, signs=signs)
