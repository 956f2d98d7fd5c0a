"""The model that the first round starts from, prepared on a sample of all blocks."""

import warnings

import numpy as np

from .._input.batch import Batch
from .._training.call import Call
from .._training.learner import Learner
from .._training.line_search import TRIAL_ROWS
from .._training.prepare import prepare
from .._training.settings import AUTO, Settings
from .shards import Reading

_ROWS_AT_ONCE = 64  # that are searched for an outlier
_MANY_OUTLIERS = 0.01  # as a share of the rows

# The best rate of the factors depends on how often each feature occurs, so a small sample misleads.
_FACTOR_SAMPLE_ROWS = 400_000
_FACTOR_SAMPLE_ENTRIES = 2**24  # about 200 MB


def sample_size(settings: Settings, row_length: int) -> int:
    """The number of rows to bring to the client."""
    tries_factor_rate = settings.factors is not None and settings.factors.rule.learning_rate == AUTO
    if not (tries_factor_rate and settings.chooses_rate and settings.max_iter > 1):
        return TRIAL_ROWS
    return max(min(_FACTOR_SAMPLE_ROWS, _FACTOR_SAMPLE_ENTRIES // (row_length + 1)), TRIAL_ROWS)


def start(before: Learner | None, reading: Reading, sample: Batch, seed: int) -> Learner:
    """A new learner with its rates and scales chosen, or `before` under the present settings."""
    settings = reading.settings
    call = Call((settings,), settings, reading.schema, sample, seed, settings.max_iter)
    learner = prepare(before, call).begin()
    if before is not None:
        _widen_scales(learner, sample)
    return learner


def _widen_scales(learner: Learner, sample: Batch) -> None:
    """Copies must share their scales, so those of an older model are fitted to the data now."""
    state, outliers = learner.state, learner.outliers
    if outliers is None or state.standardizer.common_limit == np.inf:  # nothing is an outlier
        return
    for first in range(0, len(sample.rows), _ROWS_AT_ONCE):
        rows = sample.X.take(np.asarray(sample.rows[first : first + _ROWS_AT_ONCE]))
        if state.standardizer.transform(rows).shape[0] < rows.shape[0]:
            for row in rows:
                outliers.record(state, row)


def warn_of_outliers(totals_before: np.ndarray, learner: Learner) -> None:
    """Warn if the scales kept many rows from being learned, since the history had these totals."""
    fresh, _, skipped = (learner.history.totals - totals_before)[:, -1]
    if skipped > _MANY_OUTLIERS * (fresh + skipped):
        warnings.warn(
            f"{skipped / (fresh + skipped):.1%} of the rows, by weight, were not learned, as they "
            "hold values far outside the scales that a sample of the rows gave. Clip or transform "
            "those columns, or set standardize=False.",
            stacklevel=4,
        )
