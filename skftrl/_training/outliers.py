"""What becomes of a scale when values keep falling far outside it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._model.standardizer import OUTLIER_SPREADS
from .._model.state import State
from .._saving import intact

N_STRIKES = 3  # one or two far values are accidents, and the third shows that the scale is wrong
_MAX_PENDING = 10_000

# If this many rows within so many steps have outliers in columns that are left alone, the whole
# stream has changed its scale, and waiting for each of a million columns would learn nothing.
_FLOOD_ROWS = 32
_FLOOD_STEPS = 3200


@dataclass(eq=False)
class Outliers:
    """The outliers that have not yet widened a scale."""

    deviations: dict[int, list[float]] = field(default_factory=dict)  # by column
    recent: list[tuple[int, float]] = field(default_factory=list)  # steps and deviations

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
                state.widen(column, min(self.deviations.pop(column)))
                has_widened = True
        while len(self.deviations) > _MAX_PENDING:
            del self.deviations[next(iter(self.deviations))]
        left_alone = deviations[~np.isin(columns, standardizer.columns)]
        if len(left_alone):
            self._watch_for_flood(state, left_alone.max().item(), has_widened)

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

    def copy(self) -> "Outliers":
        return Outliers.from_plain(self.to_plain())

    def to_plain(self) -> dict[str, Any]:
        pairs = [[column, size] for column, found in self.deviations.items() for size in found]
        return {"deviations": pairs, "recent": [list(pair) for pair in self.recent]}

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "Outliers":
        pairs, recent = (
            [(int(number), float(size)) for number, size in plain[key]]
            for key in ("deviations", "recent")
        )
        intact(all(0 < size < np.inf for _, size in pairs + recent), "outliers")
        outliers = Outliers(recent=recent)
        for column, size in pairs:
            outliers.deviations.setdefault(column, []).append(size)
        return outliers
