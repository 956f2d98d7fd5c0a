"""Shifting each predicted quantile, so that the right share of new targets falls below it.

A model fits the rows that it has learned better than new ones, and on a stream it lags, so its
intervals are too narrow. Each output is therefore shifted by its quantile of the errors on rows
that were not yet learned, as in conformalized quantile regression (Romano et al., 2019).

The errors are counted in a histogram, which fades as a stream goes on. No error itself is kept.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from .._core import scoring
from .._input.batch import RowTargets
from .._saving import check_saved, saved_array
from .._utils.types import Saved
from .state import State

if TYPE_CHECKING:
    from .._scaling.targets import TargetScaler

# The edges of the bins, in multiples of the target's scale. Beyond the first few, each bin is a
# sixth wider than the one before. The outermost bins also take the errors beyond them.
_EDGES = 2.0**-12 * np.sinh(np.arange(-108, 109) / 6)
_N_BINS = len(_EDGES) - 1
_SIZES = np.maximum(-_EDGES[:-1], _EDGES[1:])  # of the largest error in each bin
_OTHER_SCALE = 32  # if the target's scale changes by this ratio, earlier errors are dropped

# An update of the shifts needs at least `_ROWS_PER_UPDATE` rows. It costs as much as several small
# calls, so those wait for more rows as the stream grows.
_ROWS_PER_UPDATE, _SMALL_CALL, _MOST_AWAITED, _AWAITED_SHARE = 50, 10, 200, 1 / 16
# The histogram remembers so many calls, and enough rows to have so many errors beyond each
# quantile. But a young model improves quickly, so it is at most a share of the rows learned.
_REMEMBERED_CALLS, _REMEMBERED_BEYOND, _REMEMBERED_SHARE = 10, 50, 1 / 3
# A shift that is so many times the largest of the latest errors stems from a shock that the model
# has got over. The earlier errors then count only this much.
_SHOCK, _KEPT_AFTER_SHOCK = 3, 0.25


@dataclass(eq=False)
class ErrorCounts:
    """A histogram of errors for each candidate and output. ``_core/errors.pxd`` fills it."""

    edges: ClassVar[np.ndarray] = _EDGES
    scales: np.ndarray  # of each output
    weights: np.ndarray
    n_rows: float = 0.0

    @staticmethod
    def new(scales: np.ndarray, n_candidates: int = 1) -> "ErrorCounts":
        return ErrorCounts(scales.copy(), np.zeros((n_candidates, len(scales), _N_BINS)))

    def add_errors_of(
        self, margins: np.ndarray, state: State, targets: RowTargets, n_for_each: float = 1
    ) -> None:
        """Count the errors of these margins. Each row stands for `n_for_each` rows."""
        scoring.add_losses(state, targets, margins[None], None, None, self, n_for_each)
        self.n_rows += n_for_each * len(margins)

    def __add__(self, other: "ErrorCounts") -> "ErrorCounts":
        return ErrorCounts(self.scales, self.weights + other.weights, self.n_rows + other.n_rows)

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """Return, for each candidate and output, the quantile of its errors."""
        return self.scales * scoring.error_quantiles(
            self.weights, _EDGES, self.n_rows, probabilities
        )

    def largest(self) -> np.ndarray:
        """Return the approximate size of the largest error of each candidate and output."""
        return self.scales * np.where(self.weights > 0, _SIZES, 0).max(axis=-1)

    def select(self, candidate: int) -> "ErrorCounts":
        return replace(self, weights=self.weights[[candidate]])

    def to_dict(self) -> Saved:
        return {"units": self.scales, "weights": self.weights.copy(), "n_rows": self.n_rows}

    @staticmethod
    def from_dict(saved: Saved, shape: tuple[int, ...]) -> "ErrorCounts":
        scales = saved_array(saved["units"], shape[1:], "errors")
        weights = saved_array(saved["weights"], (*shape, _N_BINS), "errors")
        check_saved((scales > 0).all() and (weights >= 0).all() and saved["n_rows"] >= 0, "errors")
        return ErrorCounts(scales, weights, float(saved["n_rows"]))


@dataclass(eq=False)
class Calibration:
    """The shifts of a model, or of each candidate of a search, and the errors that they follow."""

    quantiles: np.ndarray  # of each output
    shifts: np.ndarray  # of each candidate and output. Threads read it, so it is never written to.
    earlier: ErrorCounts | None = None  # None until a row has been served
    latest: ErrorCounts | None = None  # the errors since the shifts were last updated

    @staticmethod
    def new(quantiles: np.ndarray, n_candidates: int = 1) -> "Calibration":
        return Calibration(quantiles, np.zeros((n_candidates, len(quantiles))))

    def start_from(self, held_out: ErrorCounts, target_scaler: "TargetScaler") -> None:
        """Set the shifts from the errors on the held-out rows of a `fit`."""
        self.earlier, self.latest = held_out, ErrorCounts.new(held_out.scales)
        self._set_shifts(held_out.quantiles(self.quantiles), target_scaler)

    def start_counting(self, target_scaler: "TargetScaler") -> ErrorCounts:
        """Begin with empty histograms, and return the one for the errors of the next rows."""
        self.earlier = ErrorCounts.new(target_scaler.scale, len(self.shifts))
        self.latest = ErrorCounts.new(target_scaler.scale, len(self.shifts))
        return self.latest

    def truncated(self, targets: RowTargets, n_for_each: float) -> RowTargets:
        """Limit the sample weights of these rows, so that no one row dominates the histogram."""
        y, weights, offsets = targets
        if weights is None:
            return targets
        counted = [counts for counts in (self.earlier, self.latest) if counts is not None]
        n_others = sum(counts.n_rows for counts in counted) / n_for_each
        of_others = sum(counts.weights[0, 0].sum() for counts in counted) / n_for_each
        return y, np.minimum(weights, most_weight(weights, of_others, n_others)), offsets

    def update_shifts(self, target_scaler: "TargetScaler", n_learned: int, n_in_call: int) -> None:
        """Compute new shifts, if enough rows have come since the last time."""
        earlier, latest = self.earlier, self.latest
        if earlier is None or latest is None or latest.n_rows < _ROWS_PER_UPDATE:
            return
        has_waited = latest.n_rows >= _MOST_AWAITED or latest.n_rows >= _AWAITED_SHARE * n_learned
        if n_in_call < _SMALL_CALL and not has_waited:
            return
        ratios = target_scaler.scale / latest.scales
        if (np.maximum(ratios, 1 / ratios) > _OTHER_SCALE).any():
            self.start_counting(target_scaler)
            self.shifts = np.zeros_like(self.shifts)
            return
        self.earlier = self._faded(earlier, latest, n_learned) + latest
        self.latest = ErrorCounts.new(latest.scales, len(self.shifts))
        shifts, of_latest = (counts.quantiles(self.quantiles) for counts in (self.earlier, latest))
        # While a model narrows its interval by itself, earlier errors would narrow it once more.
        # So a shift goes inwards only as far as the latest errors bear out.
        outwards = np.sign(self.quantiles - 0.5)
        furthest_in = np.where(outwards * of_latest < 0, of_latest, 0)
        is_too_far_in = outwards * shifts < outwards * furthest_in
        self._set_shifts(np.where(is_too_far_in, furthest_in, shifts), target_scaler)

    def _faded(self, earlier: ErrorCounts, latest: ErrorCounts, n_learned: int) -> ErrorCounts:
        """Reduce the weight of the earlier errors, to make room for the latest."""
        thinnest_tail = min(self.quantiles.min(), 1 - self.quantiles.max())
        memory = max(_REMEMBERED_CALLS * latest.n_rows, _REMEMBERED_BEYOND / thinnest_tail)
        memory = min(memory, _REMEMBERED_SHARE * n_learned)
        kept = memory / max(earlier.n_rows, memory)
        has_passed = np.abs(self.shifts) > _SHOCK * latest.largest()
        weights = earlier.weights * np.where(has_passed, kept * _KEPT_AFTER_SHOCK, kept)[..., None]
        return ErrorCounts(earlier.scales, weights, kept * earlier.n_rows)

    def _set_shifts(self, shifts: np.ndarray, target_scaler: "TargetScaler") -> None:
        has_varied = target_scaler.array["spread"] > 0  # a constant target has no scale yet
        self.shifts = np.where(has_varied, shifts, 0)

    def select(self, candidate: int) -> "Calibration":
        earlier, latest = (at and at.select(candidate) for at in (self.earlier, self.latest))
        return Calibration(self.quantiles, self.shifts[[candidate]], earlier, latest)

    def for_serving(self) -> "Calibration":
        return Calibration(self.quantiles, self.shifts)

    def to_dict(self) -> Saved:
        errors = {"earlier": self.earlier, "latest": self.latest}
        return vars(self) | {name: at and at.to_dict() for name, at in errors.items()}


def most_weight(weights: np.ndarray, weight_of_others: float = 0, n_others: float = 0) -> float:
    """Return the limit on the weight of one error. Without it, one row could be every quantile.

    As in truncated importance sampling (Ionides, 2008), it is sqrt(n) times the mean of n weights.
    Here that is the mean of the truncated ones.
    """
    root, most = np.sqrt(n_others + len(weights)), weights.max()
    while (lower := (weight_of_others + np.minimum(weights, most).sum()) / root) < 0.9 * most:
        most = lower
    return most


def saved_calibration(model: Saved, n_candidates: int, n_outputs: int) -> Calibration | None:
    """Load the calibration of a saved model, if it has one."""
    if (saved := model.get("calibration")) is None:
        return None
    quantiles = saved_array(saved["quantiles"], (n_outputs,), "quantiles")
    shifts = saved_array(saved["shifts"], (n_candidates, n_outputs), "shifts")
    check_saved(((quantiles > 0) & (quantiles < 1)).all() and np.isfinite(shifts).all(), "shifts")
    if saved["earlier"] is None:
        return Calibration(quantiles, shifts)
    earlier = ErrorCounts.from_dict(saved["earlier"], shifts.shape)
    latest = ErrorCounts.from_dict(saved["latest"], shifts.shape)
    return Calibration(quantiles, shifts, earlier, latest)
