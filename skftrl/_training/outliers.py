"""What becomes of a scale when values keep falling far outside it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core import loops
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

# A model cannot follow a jump of this size well, so the user is told.
_ALARMING_RATIO = 500
_ALARMING_ERROR = 1500  # in spreads; one or two wild targets are clipped to less
_CAUSE = "If a unit has changed, or this is a code for 'missing', mend it and start a new model."


@dataclass(eq=False)
class Outliers:
    """The outliers that have not yet widened a scale, and the doubts left by those that have."""

    deviations: dict[int, list[float]] = field(default_factory=dict)  # by column
    recent: list[tuple[int, float]] = field(default_factory=list)  # steps and deviations
    suspects: list[Suspect] = field(default_factory=list)
    alarm: str | None = None  # for the learner to warn of; it is not saved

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
        has_weight = state.weights.storage.take(np.array([column])).any()
        if (ratio := state.widen(column, deviation)) > _ALARMING_RATIO and has_weight:
            self.alarm = (
                f"Column {column} of X has had values some {ratio:.0e} times its usual spread, so "
                f"its ordinary values now have little effect. {_CAUSE}"
            )
        self.suspects = [suspect for suspect in self.suspects if suspect.column != column]
        if suspect := Suspect.after_widening(state, column, deviation):
            self.suspects.append(suspect)

    def check_errors(self, state: State) -> None:
        """Raise the alarm if errors far beyond a standardised target's spread have become usual."""
        bounds = state.gradient_bounds
        if bounds is not None and bounds.max() > _ALARMING_ERROR * loops.GRADIENT_HEADROOM:
            self.alarm = self.alarm or (  # a column that is to blame says more
                "The model's errors are over a thousand times the spread that y had at first, and "
                f"its steps are too small to follow. {_CAUSE}"
            )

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
            ratio = limit / state.standardizer.common_limit
            self.alarm = (
                f"The values in many columns of X have grown some {ratio:.0e} times, which the "
                f"learning rate was not chosen for. {_CAUSE}"
            )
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
