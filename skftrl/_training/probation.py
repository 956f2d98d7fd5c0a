"""Weights that a wider scale has made implausibly large, until later rows confirm or refute them.

Widening changes no prediction, so a weight that was learned on small values is extrapolated to the
large ones. If the column has only changed its unit, that is wrong by the whole ratio, and steps
that are bounded by the rate would never undo it.
"""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from .._model.state import State
from .._model.table import Table
from .._saving import intact

REVIEW_EVERY = 8  # steps
_PROBATION_STEPS = 4096
_IMPLAUSIBLE = 4.0  # as one column's part of a margin, in the units of learning
# In rates. Noise moves a weight by two or three, and a dozen gradients of one sign by this much.
_STEADY_RETREAT = 5.0


@dataclass(frozen=True, eq=False)
class Suspect:
    column: int
    since: int  # the step at which its scale was widened
    plausible: float  # the largest weight that is
    weights: np.ndarray  # at that step: those of every output, then the factors

    @staticmethod
    def after_widening(state: State, column: int, deviation: float) -> "Suspect | None":
        plausible = _IMPLAUSIBLE / (deviation * state.standardizer.of(np.array([column]))[1].item())
        weights = _weights_of(state, column)
        is_suspect = (np.abs(weights) > plausible).any()
        return Suspect(column, state.t, plausible, weights) if is_suspect else None

    def select(self, outputs: slice, n_all_outputs: int) -> "Suspect":
        weights = np.r_[self.weights[outputs], self.weights[n_all_outputs:]]
        return Suspect(self.column, self.since, self.plausible, weights)

    def to_plain(self) -> list[Any]:
        return [self.column, self.since, self.plausible, self.weights]

    @staticmethod
    def from_plain(plain: list[Any], n_features: int) -> "Suspect":
        column, since, plausible, weights = plain
        weights = np.array(weights, np.float64)
        intact(0 <= column < n_features and plausible > 0 and weights.ndim == 1, "outliers")
        return Suspect(int(column), int(since), float(plausible), weights)


def review(suspects: list[Suspect], state: State) -> list[Suspect]:
    """Forget the weights that the rows keep pushing back, and return those still in doubt."""
    rates = np.concatenate([table.rule.learning_rate for table in _tables(state)])
    suspects = [s for s in suspects if len(s.weights) == len(rates)]  # a class may have been added
    if not suspects:
        return []
    sizes = np.abs([_weights_of(state, suspect.column) for suspect in suspects])
    is_large = sizes > [[suspect.plausible] for suspect in suspects]
    retreats = np.abs([suspect.weights for suspect in suspects]) - sizes
    # All suspects of an output go together, as each one's errors spoil the others' new start.
    is_refuted = (is_large & (retreats > _STEADY_RETREAT * rates)).any(axis=0)
    if state.factors is not None:  # there is only one output
        is_refuted[:] = is_refuted.any()
    if is_refuted.any():
        masks = np.split(is_refuted, [state.n_all_outputs])
        for table, outputs in zip(_tables(state), masks, strict=False):
            for suspect in suspects:
                table.forget_feature(suspect.column, outputs)
    in_doubt = (is_large & ~is_refuted).any(axis=1)
    return [s for s in compress(suspects, in_doubt) if state.t - s.since < _PROBATION_STEPS]


def _tables(state: State) -> list[Table]:
    return [table for table in (state.weights, state.factors) if table is not None]


def _weights_of(state: State, column: int) -> np.ndarray:
    found = [table.weights_of(table.storage.take(np.array([column]))) for table in _tables(state)]
    return np.concatenate(found, axis=1, dtype=np.float64)[0]
