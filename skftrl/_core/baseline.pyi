from typing import Any

import numpy as np

LOGISTIC: int
SOFTMAX: int
HINGE: int
SQUARED_HINGE: int
SQUARED_ERROR: int
HUBER: int
ABSOLUTE_ERROR: int
QUANTILE: int
POISSON: int

BAD_INDPTR: int
BAD_INDEX: int
BAD_VALUE: int
UNSORTED: int
HAS_ZEROS: int

def scan(X: Any, first_row: int, last_row: int, limit: float) -> tuple[int, int]: ...
def shuffle(rows: np.ndarray, seed: int, stream: int) -> None: ...
def drawn_cells(source: Any, features: np.ndarray) -> np.ndarray: ...
def derive(source: Any, cells: np.ndarray) -> np.ndarray: ...
def is_seen(cells: np.ndarray) -> np.ndarray: ...
def predict(state: Any, X: Any, rows: slice | np.ndarray, margins: np.ndarray) -> None: ...
def evaluate(
    state: Any,
    X: Any,
    rows: slice | np.ndarray,
    y: np.ndarray,
    row_weights: np.ndarray | None,
    offsets: np.ndarray | None,
    totals: np.ndarray,
) -> None: ...
def learn(
    state: Any,
    X: Any,
    rows: slice | np.ndarray,
    y: np.ndarray,
    row_weights: np.ndarray | None,
    offsets: np.ndarray | None,
    totals: np.ndarray,
    schedule: np.ndarray | None,
) -> None: ...
def both_probabilities(margins: np.ndarray) -> np.ndarray: ...
