from collections.abc import Sequence
from typing import Any

from numpy import ndarray

LOGISTIC: int
SOFTMAX: int
HINGE: int
SQUARED_HINGE: int
SQUARED_ERROR: int
HUBER: int
ABSOLUTE_ERROR: int
QUANTILE: int
POISSON: int
TWEEDIE: int

BAD_INDPTR: int
BAD_INDEX: int
BAD_VALUE: int
UNSORTED: int
HAS_ZEROS: int

FINISHED: int
AT_OUTLIER: int
FULL: int

STEPS_PER_BATCH_ROW: int
GRADIENT_HEADROOM: int

_Rows = slice | ndarray
_Targets = tuple[ndarray, ndarray | None, ndarray | None]

def is_readable_csr(values: Any, indices: Any, indptr: Any, n_rows: int) -> bool: ...
def scan(X: Any, first_row: int, last_row: int, limit: float) -> tuple[int, int, float]: ...
def shuffle(rows: ndarray, seed: int, stream: int) -> None: ...
def look_up(source: Any, columns: ndarray, add: bool) -> ndarray: ...
def rehash(source: Any, target: Any) -> None: ...
def columns_by_slot(source: Any) -> ndarray: ...
def derive(source: Any, cells: ndarray) -> ndarray: ...
def are_nonzero(cells: ndarray) -> ndarray: ...
def both_probabilities(margins: ndarray) -> ndarray: ...
def predict(state: Any, X: Any, rows: _Rows, margins: ndarray) -> None: ...
def variances(
    state: Any, X: Any, rows: _Rows, results: ndarray, priors: ndarray, n_passes: float
) -> None: ...
def evaluate(state: Any, X: Any, rows: _Rows, targets: _Targets, totals: ndarray) -> None: ...
def learn(
    state: Any,
    X: Any,
    rows: _Rows,
    targets: _Targets,
    totals: ndarray,
    multipliers: ndarray | None,
    margins: ndarray | None,
    admits: bool,
) -> int: ...

class MiniBatchJob:
    def __init__(
        self,
        state: Any,
        X: Any,
        rows: _Rows,
        targets: _Targets,
        totals: ndarray,
        multipliers: ndarray | None,
        margins: ndarray | None,
        admits: bool,
        batch_size: int,
        boundaries: Sequence[int],
        unit: float,
    ) -> None: ...
    def run(self, rank: int) -> int: ...
    def release(self) -> None: ...
