"""Centres and scales for the columns of X, which follow the data.

Only columns that may need a scale are tracked: those of dense rows, and those that have shown a
large value or only tiny ones. Indicators, tf-idf and hashed tables cost nothing. A tracked column
has a running mean and variance (the formula is in ``_core/moments.pxd``). It gets a new centre and
scale when those have moved far from the ones in use (``_core/scaling.pyx``).
"""

from dataclasses import dataclass, field, replace

import numpy as np

from .._core import codes, scaling
from .._input.batch import RowIndices, as_index
from .._input.matrix import Matrix
from .._model.state import FADED_AFTER, State
from .._utils.types import Saved
from .records import MOMENT_KEYS, records_from_dict, records_to_dict
from .rescaling import rescale_columns
from .standardizer import Standardizer, saved_columns

_SAMPLED_SHARE = 1 / 8  # of the rows after the first few thousand, and less of a long call's
_MOST_SAMPLED = 2**12  # of one call
_SLACK = 2.0  # the ratio by which a spread may grow before it becomes the scale
_YOUNG_SLACK = 1.25  # each time that a young stream has doubled
_N_CONVINCING = 16  # values
_ABSENT_ROWS = 32  # the most earlier rows that count as lacking a newly tracked column
_TINY = 0.01
_DROP_EVERY = 8  # half-lives


@dataclass(eq=False)
class RunningScaler:
    """The statistics of the tracked columns. They hold no value of any row."""

    scale_all: bool  # `standardize=True`: every column that most rows have is scaled
    centers: bool  # the model has an intercept
    columns: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # rising
    array: np.ndarray = field(default_factory=lambda: np.zeros(0, codes.TRACKED_COLUMN))
    n_sampled: float = 0
    updated_until: int = 0  # the step

    def update(self, state: State, X: Matrix, rows: RowIndices, is_fit: bool = False) -> None:
        """Look at the rows that the state is about to learn, and give it the scales they need."""
        step, n_rows = state.t, len(rows)
        self.updated_until = step + n_rows
        # In rows that are in time order any column may be tiny for a while, so a column counts
        # as tiny only early in a stream, and in a call that holds half of the rows so far.
        can_tell = step < codes.WINDOW and n_rows >= max(step, _N_CONVINCING)
        tiny = _tiny_columns(X, rows) if can_tell else ()
        if not (len(tiny) or self._may_need_scales(X)):
            return
        sample = as_index(rows), _sampled_share(n_rows, step, is_fit), step
        n_sampled, seen, untracked = scaling.update_columns(self, X, *sample)
        if len(tiny):
            untracked.update(np.setdiff1d(tiny, self.columns).tolist())
        if untracked:
            seen = self._add(np.sort(np.fromiter(untracked, np.int64)), seen, X, sample)
        if not len(self.columns):
            return
        self.n_sampled += n_sampled
        # Whenever the stream has doubled, every column is checked, and otherwise only those seen.
        doubles = has_doubled(step, step + n_rows)
        slack = _YOUNG_SLACK if doubles and step < codes.WINDOW else _SLACK
        positions = range(len(self.columns)) if doubles else seen
        if proposals := scaling.propose_scales(self, positions, slack):
            self._rescale(state, *np.array(proposals).T)
        if state.half_life is not None:
            period = state.in_steps(_DROP_EVERY)
            if step // period < (step + n_rows) // period:
                self._drop_faded(state)

    def _may_need_scales(self, X: Matrix) -> bool:
        is_dense = codes.DENSE_SHARE * X.longest > X.n_columns
        return bool(len(self.columns) or is_dense or X.largest > codes.LARGE or self.scale_all)

    def is_idle(self, state: State, X: Matrix) -> bool:
        """Whether `update` would find nothing to do in any rows of X."""
        return state.t >= codes.WINDOW and not self._may_need_scales(X)

    def _add(
        self,
        columns: np.ndarray,
        seen: list[int],
        X: Matrix,
        sample: tuple[slice | np.ndarray, float, int],
    ) -> list[int]:
        """Track more columns from the start of the `sample`.

        Return the positions of all that it has.
        """
        new = replace(self, columns=columns, array=np.zeros(len(columns), codes.TRACKED_COLUMN))
        new.array["counted_until"] = self.n_sampled
        new.array["n_rows"] = min(sample[2], _ABSENT_ROWS)
        scaling.update_columns(new, X, *sample)
        seen_columns = np.r_[self.columns[seen], columns]
        positions = self.columns.searchsorted(columns)
        self.columns = np.insert(self.columns, positions, columns)
        self.array = np.insert(self.array, positions, new.array)
        return list(np.atleast_1d(self.columns.searchsorted(seen_columns)))

    def _rescale(
        self, state: State, positions: np.ndarray, centers: np.ndarray, scales: np.ndarray
    ) -> None:
        """Give the tracked columns at these positions new centres and scales."""
        positions = positions.astype(np.intp)
        found, columns = self.array[positions], self.columns[positions]
        # One outlier must not change the scale of a column that has learned well without one.
        is_sure = (found["is_scaled"] > 0) | (found["moments"]["n_values"] >= _N_CONVINCING)
        is_sure |= ~state.tables["weights"].storage.take(columns).any(axis=1)
        for name, values in (("center", centers[is_sure]), ("scale", scales[is_sure])):
            self.array[name][positions[is_sure]] = values
        self.array["is_scaled"][positions[is_sure]] = 1
        rescale_columns(state, self._standardizer(), columns[is_sure])

    def _drop_faded(self, state: State) -> None:
        """Stop tracking the columns whose weights forgetting has taken below rounding."""
        kept = self.array["seen_at"] > state.t - state.in_steps(FADED_AFTER)
        kept |= self.array["center"] != 0
        if not kept.all():
            self.columns, self.array = self.columns[kept], self.array[kept]
            state.standardizer = self._standardizer()

    def _standardizer(self) -> Standardizer:
        scaled = self.array["is_scaled"] > 0
        return Standardizer(
            self.columns[scaled], self.array["center"][scaled], self.array["scale"][scaled]
        )

    def copy(self) -> "RunningScaler":
        return replace(self, array=self.array.copy())

    def to_dict(self) -> Saved:
        return {
            "insists": self.scale_all,
            "centers": self.centers,
            "columns": self.columns,
            "array": records_to_dict(self.array, MOMENT_KEYS),
            "n_sampled": self.n_sampled,
            "followed_until": self.updated_until,
        }

    @staticmethod
    def from_dict(saved: Saved, n_features: int) -> "RunningScaler":
        columns = saved_columns(saved["columns"], n_features)
        array = records_from_dict(
            saved["array"], MOMENT_KEYS, codes.TRACKED_COLUMN, len(columns), "scales"
        )
        counts = float(saved.get("n_sampled", 0)), int(saved.get("followed_until", 0))
        return RunningScaler(
            bool(saved["insists"]), bool(saved["centers"]), columns, array, *counts
        )


def _sampled_share(n_rows: int, step: int, is_fit: bool) -> float:
    """The share of a call's rows that the statistics see."""
    of_long_call = 128 + _SAMPLED_SHARE * n_rows / (1 if is_fit else 8)
    n_wanted = min(_SAMPLED_SHARE * n_rows, of_long_call)
    # A young stream's rows all count.
    n_wanted = max(n_wanted, codes.WINDOW - (0 if is_fit else step))
    return min(min(n_wanted, _MOST_SAMPLED) / n_rows, 1)


def has_doubled(step: int, later_step: int) -> bool:
    """Whether a power of two lies between these steps."""
    return step.bit_length() != later_step.bit_length()


def _tiny_columns(X: Matrix, rows: RowIndices) -> np.ndarray:
    """Return the columns that have a tiny value in nearly every row."""
    sample = X.take_spaced(rows, 2 * _N_CONVINCING)
    columns, counts = np.unique(sample.indices[np.abs(sample.data) < _TINY], return_counts=True)
    return columns[counts > 0.9 * sample.shape[0]].astype(np.int64)
