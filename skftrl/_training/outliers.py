"""What becomes of a scale when values keep falling far outside it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._model.standardizer import OUTLIER_SPREADS
from .._model.state import State
from .._saving import intact
from .probation import REVIEW_EVERY, Suspect, review

N_STRIKES = 3  # one or two far values are accidents, and the third shows that the scale is wrong
_MAX_PENDING = 10_000

# If this many rows within so many steps have outliers in columns that are left alone, the whole
# stream has changed its scale, and waiting for each of a million columns would learn nothing.
_FLOOD_ROWS = 32
_FLOOD_STEPS = 3200


@dataclass(eq=False)
class Outliers:
    """The outliers that have not yet widened a scale, and the doubts left by those that have."""

    deviations: dict[int, list[float]] = field(default_factory=dict)  # by column
    recent: list[tuple[int, float]] = field(default_factory=list)  # steps and deviations
    suspects: list[Suspect] = field(default_factory=list)

    def record(self, state: State, row: sp.csr_matrix) -> None:
        """Take note of the outliers in a row, and widen the scales that have had enough."""
        standardizer = state.standardizer
        row = standardizer.deviations(row)
        is_far = np.abs(row.data) > standardizer.of(row.indices)[2]
        columns, deviations = row.indices[is_far], np.abs(row.data[is_far])
        has_widened = False
        for column, deviation in zip(columns.tolist(), deviations.tolist(), strict=True):
            self.deviations.setdefault(column, []).append(deviation)
            if len(self.deviations[column]) >= N_STRIKES:
                self._widen(state, column, min(self.deviations.pop(column)))
                has_widened = True
        while len(self.deviations) > _MAX_PENDING:
            del self.deviations[next(iter(self.deviations))]
        left_alone = deviations[~np.isin(columns, standardizer.columns)]
        if len(left_alone):
            self._watch_for_flood(state, left_alone.max().item(), has_widened)

    def _widen(self, state: State, column: int, deviation: float) -> None:
        state.widen(column, deviation)
        self.suspects = [suspect for suspect in self.suspects if suspect.column != column]
        if suspect := Suspect.after_widening(state, column, deviation):
            self.suspects.append(suspect)

    def review(self, state: State) -> int:
        """Review the suspects if that is due, and return the steps until it next is."""
        if state.t % REVIEW_EVERY == 0:
            self.suspects = review(self.suspects, state)
        return REVIEW_EVERY - state.t % REVIEW_EVERY

    def _watch_for_flood(self, state: State, deviation: float, has_widened: bool) -> None:
        # A column that gets its own scale explains its earlier strikes.
        kept = self.recent[: 1 - N_STRIKES] if has_widened else [*self.recent, (state.t, deviation)]
        self.recent = kept[-_FLOOD_ROWS:]
        if len(self.recent) == _FLOOD_ROWS and state.t - self.recent[0][0] < _FLOOD_STEPS:
            limit = OUTLIER_SPREADS * np.median([size for _, size in self.recent]).item()
            state.standardizer = replace(state.standardizer, common_limit=limit)
            scaled = set(state.standardizer.columns.tolist())
            self.deviations = {c: found for c, found in self.deviations.items() if c in scaled}
            self.recent = []

    def select(self, outputs: slice, n_all_outputs: int) -> "Outliers":
        """A copy for the candidate that has these outputs."""
        deviations = {column: list(found) for column, found in self.deviations.items()}
        suspects = [suspect.select(outputs, n_all_outputs) for suspect in self.suspects]
        return Outliers(deviations, list(self.recent), suspects)

    def to_plain(self) -> dict[str, Any]:
        pairs = [[column, size] for column, found in self.deviations.items() for size in found]
        return {
            "deviations": pairs,
            "recent": [list(pair) for pair in self.recent],
            "suspects": [suspect.to_plain() for suspect in self.suspects],
        }

    @staticmethod
    def from_plain(plain: dict[str, Any], n_features: int) -> "Outliers":
        pairs, recent = (
            [(int(number), float(size)) for number, size in plain[key]]
            for key in ("deviations", "recent")
        )
        intact(all(0 < size < np.inf for _, size in pairs + recent), "outliers")
        suspects = [Suspect.from_plain(saved, n_features) for saved in plain["suspects"]]
        outliers = Outliers(recent=recent, suspects=suspects)
        for column, size in pairs:
            outliers.deviations.setdefault(column, []).append(size)
        return outliers
