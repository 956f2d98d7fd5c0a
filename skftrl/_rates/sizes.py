"""The sizes of the rows, by which automatic rates are set, and their means as a stream goes on."""

from dataclasses import dataclass
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from .._core import copying
from .._input.batch import Batch, RowIndices
from .._input.matrix import Matrix
from .._model.state import State
from .._saving import check_saved
from .._utils.types import Saved

_EXTREME_NORM = 1e18  # and its inverse; trials of a rate move at most 2**30 from there
_EXTREME_WEIGHT = 1e12  # and its inverse; float32 must hold the square of a gradient
_WEIGHED_ROWS = 20_000

FIRST_SAMPLE, LATER_SAMPLE = 1000, 128  # rows of a call
_MEMORY = 32  # sampled rows, that all earlier calls count for
_NORM_SLACK, _WEIGHT_SLACK = 1.5, 2.0  # the ratios that are worth new rates
_FAR_LONGER = 3
_WAIT = 1 / 16  # of the stream


class Sizes(NamedTuple):
    """The typical sizes of some rows, as the model sees them."""

    norm: float = 1.0  # the root mean square of the rows' norms
    value: float = 1.0  # and that of their non-zero values
    weight: float = 1.0  # the mean sample weight
    target: float = 1.0  # the mean of targets that are counts, which are not scaled; at least 1
    unevenness: float = 1.0  # the mean square of the rows' L1 norms, over the square of their mean

    @property
    def length(self) -> float:
        """The mean number of entries in a row."""
        return (self.norm / self.value) ** 2

    @property
    def l1_norm(self) -> float:
        """The mean L1 norm of a row. It is exact if all values have the same size."""
        return self.length * self.value

    @property
    def gradient(self) -> float:
        """The size of a gradient, relative to that of a row of weight 1 with a scaled target."""
        return min(self.weight * self.target, _EXTREME_WEIGHT)


def mean_weight(batch: Batch, rows: RowIndices) -> float:
    if batch.sample_weight is None:
        return 1.0
    weights = batch.sample_weight[_spaced(rows, _WEIGHED_ROWS)]
    return min(max(weights.mean().item(), 1 / _EXTREME_WEIGHT), _EXTREME_WEIGHT)


def measure_sizes(
    state: State, batch: Batch, rows: RowIndices, n_sampled: int, usual: Sizes
) -> Sizes:
    """Measure a sample of these rows. If it has no entries, the `usual` norm stays."""
    sample, sizes = _spaced(rows, n_sampled), usual._replace(weight=mean_weight(batch, rows))
    values, _, starts = copying.copy_rows(batch.X, sample, state.standardizer)
    magnitudes = np.abs(values)
    if state.target_scaler.clips:
        np.minimum(magnitudes, state.value_limit, out=magnitudes)
    if largest := magnitudes.max(initial=0.0).item():
        magnitudes /= largest
        l1_norms = np.diff(np.append(0, magnitudes.cumsum())[starts])
        unevenness = (len(sample) * np.square(l1_norms).sum() / l1_norms.sum() ** 2).item()
        squares = np.square(magnitudes, out=magnitudes).sum().item()
        norm, value = (
            min(max(largest * sqrt(squares / n), 1 / _EXTREME_NORM), _EXTREME_NORM)
            for n in (len(sample), len(magnitudes))
        )
        sizes = sizes._replace(norm=norm, value=value, unevenness=unevenness)
    # Of earlier rows, as these are still to be predicted.
    if state.target_scaler.loss.name == "poisson":
        mean = state.target_scaler.array["moments"]["overall"]["mean"].mean().item()
        sizes = sizes._replace(target=max(mean, 1.0))
    return sizes


def _spaced(rows: RowIndices, count: int) -> np.ndarray:
    return np.array(rows[:: len(rows) // count + 1], np.int64)


@dataclass(eq=False)
class RunningSizes:
    """A running mean of the sizes of a stream's latest rows."""

    recent: Sizes
    n_sampled: int
    used_at: int = 0  # the step at which the rates last took them up

    def add(self, found: Sizes, n_sampled: int, has_factors: bool) -> None:
        old = self.recent
        share, slow_share = (
            n_sampled / (n_sampled + min(self.n_sampled, memory))
            for memory in (_MEMORY, FIRST_SAMPLE)
        )
        if has_factors and found.length > _FAR_LONGER * old.length:
            share = 1  # one such row could ruin the factors, as with fields that arrive late
        square_norm = _blend(old.norm**2, found.norm**2, share)
        new = Sizes(
            norm=sqrt(square_norm),
            value=sqrt(square_norm / _blend(old.length, found.length, share)),
            weight=_blend(old.weight, found.weight, share),
            target=_blend(old.target, found.target, share),
        )
        # The rare long rows decide this, so it takes many rows to tell.
        unevenness = found.unevenness * (found.l1_norm / new.l1_norm) ** 2
        self.recent = new._replace(
            unevenness=max(_blend(old.unevenness, unevenness, slow_share), 1)
        )
        self.n_sampled += n_sampled

    def may_be_far_longer(self, X: Matrix) -> bool:
        """Whether the rows of a small call have far more entries than usual."""
        return np.count_nonzero(X.values) > _FAR_LONGER * self.recent.length * X.n_rows

    def need_new_rates(self, in_use: Sizes, step: int, has_factors: bool) -> bool:
        """Whether the sizes have moved far enough from those that the rates were chosen for.

        Steps that have become too large would do lasting harm, and change at once. Those that are
        too small can wait, as new rates mean rewriting every cell.
        """
        norms, gradients = self.recent.norm / in_use.norm, self.recent.gradient / in_use.gradient
        if has_factors:
            norms *= self.recent.unevenness / in_use.unevenness
        if norms > _NORM_SLACK or gradients > _WEIGHT_SLACK:
            return True
        have_shrunk = norms < 1 / _NORM_SLACK or gradients < 1 / _WEIGHT_SLACK
        return have_shrunk and step >= (1 + _WAIT) * self.used_at

    def to_dict(self) -> Saved:
        return vars(self) | {"recent": list(self.recent)}

    @staticmethod
    def from_dict(saved: Saved) -> "RunningSizes":
        counts = int(saved["n_sampled"]), int(saved["used_at"])
        check_saved(min(counts) >= 0, "rates")
        return RunningSizes(saved_sizes(saved["recent"]), *counts)


def _blend(before: float, now: float, share: float) -> float:
    return (1 - share) * before + share * now


def saved_sizes(saved: Any) -> Sizes:
    sizes = Sizes(*map(float, saved))
    check_saved(all(0 < size < np.inf for size in sizes), "rates")
    return sizes
