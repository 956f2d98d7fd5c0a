"""Measuring the columns of a sample: which of them are numbers, and in what units."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._input.batch import Batch
from .._model.standardizer import OUTLIER_SPREADS, Standardizer
from .outliers import N_STRIKES

_SAMPLE_ROWS = 20_000
_WARNING_ROWS = 200
_SAMPLE_ENTRIES = 2**17  # but at least a thousand rows
_FEWEST_ENTRIES = 10  # fewer say too little about a rare column
_FEWEST_FOR_OUTLIERS = 20
_MANY_COLUMNS = 10
_NEAR_ONE = (0.005, 4.0)  # rare columns of this size are left alone: tf-idf, shares, small counts
_COLLISIONS = 0.002  # the share of hashed indicators that may add up to 2 or 3
_UNEVEN = 10  # the ratio of spreads that one learning rate cannot serve
_RESIDUE = 1e-13  # beside the other columns, this is what a subtraction left of 0


class ColumnSurvey(NamedTuple):
    as_they_are: Standardizer  # only watches for outliers
    standardized: Standardizer
    is_uneven: bool  # a column is far larger than another, or far from 0 beside its spread


def survey_columns(sample: Batch, centers: bool, dtype: np.dtype, insists: bool) -> ColumnSurvey:
    """Without an intercept nothing `centers`. `insists` measures even rows that look prepared."""
    X = sample.X
    few = X.take_spaced(sample.rows, 50)  # counts non-zeros, so that the layout of X is no matter
    n_rows = min(max(_SAMPLE_ENTRIES * few.shape[0] // (few.nnz + 1), 1000), _SAMPLE_ROWS)
    rows = X.take_spaced(sample.rows, n_rows)
    as_they_are = Standardizer(common_limit=_common_limit(rows, np.zeros(0, np.int64)))
    is_number = np.abs(rows.data) != 1
    if not is_number.any() or (not insists and _is_prepared(rows, is_number)):
        return ColumnSurvey(as_they_are, as_they_are, False)

    columns, by_column = _columns_of(rows, np.unique(rows.indices[is_number]))
    counts = np.diff(by_column.indptr)
    is_common = counts > rows.shape[0] / 2
    is_rare = ~is_common & (counts >= _FEWEST_ENTRIES)
    center, scale, size = np.zeros((3, len(columns)))
    if is_common.any():
        found = _measure_common(by_column[:, is_common].toarray(), centers, dtype)
        center[is_common], scale[is_common], size[is_common] = found
    if is_rare.any():
        scale[is_rare] = size[is_rare] = _measure_rare(by_column[:, is_rare])
    is_chosen = is_common | (is_rare & ((scale < _NEAR_ONE[0]) | (scale > _NEAR_ONE[1])))
    # Columns that are too rare to measure stay as they are, and so must others of their size.
    is_unmeasured = ~is_common & ~is_rare
    if is_unmeasured.sum() >= _MANY_COLUMNS:
        ratios = scale / np.median(np.abs(by_column[:, is_unmeasured].data))
        is_chosen &= is_common | (ratios < 1 / _NEAR_ONE[1]) | (ratios > _NEAR_ONE[1])
    is_chosen &= size > _RESIDUE * min(np.abs(rows.data).max(), 1)
    # In a column that has been constant, anything beyond rounding is news.
    limits = OUTLIER_SPREADS * np.where(scale > 0, scale, _rounding(center, dtype))
    chosen = columns[is_chosen]
    standardized = Standardizer(
        chosen, center[is_chosen], scale[is_chosen], limits[is_chosen], _common_limit(rows, chosen)
    )

    others = np.abs(rows.data[~np.isin(rows.indices, columns[is_common | is_chosen])])
    spreads = np.r_[scale[is_chosen & (scale > 0)], np.median(others) if len(others) else []]
    lowest = spreads.min() if len(spreads) else 1.0
    is_uneven = size[is_chosen].max(initial=lowest) > _UNEVEN * lowest
    is_uneven |= spreads.max(initial=lowest) > _UNEVEN * lowest
    return ColumnSurvey(as_they_are, standardized, bool(is_uneven))


def _is_prepared(rows: sp.csr_matrix, is_number: np.ndarray) -> bool:
    """Whether these are hashed indicators or tf-idf, where a trial has nothing to gain."""
    numbers = np.abs(rows.data[is_number])
    if len(numbers) < _COLLISIONS * rows.nnz and np.isin(numbers, (2, 3)).all():
        return True
    norms = np.add.reduceat(np.square(rows.data), _row_starts(rows))
    if not np.allclose(norms, 1, atol=1e-3):
        return False
    few = rows[:: rows.shape[0] // 100 + 1]
    counts = np.unique(few.indices, return_counts=True)[1]
    return counts[counts > few.shape[0] / 2].sum() < few.nnz / 2  # most entries are rare words


def _row_starts(rows: sp.csr_matrix) -> np.ndarray:
    """Of the rows that are not empty."""
    return rows.indptr[:-1][np.diff(rows.indptr) > 0]


def _columns_of(rows: sp.csr_matrix, columns: np.ndarray) -> tuple[np.ndarray, sp.csc_matrix]:
    """These rising columns of a matrix that may be too wide for SciPy to index by column."""
    places = columns.searchsorted(rows.indices).clip(max=len(columns) - 1)
    values = np.where(columns[places] == rows.indices, rows.data, 0)
    narrow = sp.csr_matrix((values, places, rows.indptr), (rows.shape[0], len(columns))).tocsc()
    narrow.eliminate_zeros()
    return columns.astype(np.int64), narrow


def find_outliers(values: np.ndarray, n_spreads: float = OUTLIER_SPREADS) -> np.ndarray:
    """The values that lie far from the rest of a column, if too few to widen its scale."""
    if len(values) < _FEWEST_FOR_OUTLIERS:
        return np.zeros(values.shape, bool)
    deviations = np.abs(values - np.median(values, axis=0))
    reach = np.partition(deviations, -N_STRIKES, axis=0)[-N_STRIKES]
    spread = _root_mean_square(np.where(deviations <= reach, deviations, 0))
    return deviations > n_spreads * np.maximum(spread, reach / 4)


def _measure_common(
    values: np.ndarray, centers: bool, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre, the scale and the root mean square of each column, without its outliers."""
    values = np.where(find_outliers(values), np.median(values, axis=0), values)
    center = values.mean(axis=0) * centers
    deviations = np.abs(values - center)
    # In a long tail, the values that were seen must not count as outliers later.
    scale = np.maximum(
        _root_mean_square(deviations), deviations.max(axis=0) / OUTLIER_SPREADS * 1.5
    )
    scale[scale <= _rounding(center, dtype)] = 0
    return center, scale, _root_mean_square(values)


def _measure_rare(by_column: sp.csc_matrix) -> np.ndarray:
    """The root mean square of each column's non-zero values, without its outliers."""
    counts = np.diff(by_column.indptr)
    owners = np.repeat(np.arange(len(counts)), counts)
    sizes = np.abs(by_column.data)
    sizes = sizes[np.lexsort((sizes, owners))]
    reach = sizes[by_column.indptr[1:] - N_STRIKES]
    ratios = sizes / reach[owners]
    ratios[ratios > OUTLIER_SPREADS] = 1
    rms = np.sqrt(np.bincount(owners, ratios**2) / counts)
    return reach * np.maximum(rms, np.maximum.reduceat(ratios, by_column.indptr[:-1]) / 8)


def _common_limit(rows: sp.csr_matrix, standardized: np.ndarray) -> float:
    """Beyond this, a value in any other column is an outlier."""
    sizes = np.abs(rows.data)
    if len(standardized):
        sizes = np.where(np.isin(rows.indices, standardized), 0, sizes)
    starts = _row_starts(rows)
    largest = np.sort(np.maximum.reduceat(sizes, starts)) if len(starts) else sizes
    largest = largest[largest > 0]
    if not len(largest):
        return OUTLIER_SPREADS
    usual = largest[-N_STRIKES] if len(largest) >= _FEWEST_FOR_OUTLIERS else largest[-1]
    # Standardised columns have a spread of 1, so nothing of that size can be out of scale.
    return OUTLIER_SPREADS * max(usual.item(), 1.0 if len(standardized) else 0.0)


def _root_mean_square(values: np.ndarray) -> np.ndarray:
    unit = np.abs(values).max(axis=0)  # so that squares neither overflow nor vanish
    return unit * np.sqrt(np.mean(np.square(values / np.where(unit, unit, 1)), axis=0))


def _rounding(center: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return 8 * np.finfo(dtype).eps * np.abs(center)


def warning_of_spreads(sample: Batch, dtype: np.dtype) -> str | None:
    """What to tell a user who does not standardise, if the common columns' spreads are uneven."""
    rows = sample.X.take_spaced(sample.rows, _WARNING_ROWS)
    columns, counts = np.unique(rows.indices, return_counts=True)
    columns = np.intersect1d(
        columns[counts > rows.shape[0] / 2], rows.indices[np.abs(rows.data) != 1]
    )
    if rows.shape[0] < _FEWEST_ENTRIES or len(columns) < 2:
        return None
    _, spreads, sizes = _measure_common(_columns_of(rows, columns)[1].toarray(), True, dtype)
    varies = spreads > _RESIDUE * min(sizes.max(), 1)
    columns, spreads = columns[varies], spreads[varies]
    if not len(spreads) or spreads.max() <= _UNEVEN * spreads.min():
        return None
    return (
        f"The columns of X differ in scale: the spread is about {spreads.max():.3g} in column "
        f"{columns[spreads.argmax()]} and {spreads.min():.3g} in column "
        f"{columns[spreads.argmin()]}. One learning rate cannot suit both, and beside a numeric "
        "rate standardize='auto' does nothing. Set standardize=True, or False to silence this."
    )
