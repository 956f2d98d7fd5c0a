from typing import Any

from numpy import ndarray

def add_losses(
    state: Any,
    targets: Any,
    margins: ndarray,
    totals: ndarray | None,
    scores: ndarray | None,
    errors: Any = None,
    gain: float = 1,
) -> None: ...
def error_quantiles(
    weights: ndarray, edges: ndarray, n_rows: float, probabilities: ndarray
) -> ndarray: ...
