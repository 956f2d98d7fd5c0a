from typing import Any

from numpy import ndarray

def add_losses(
    state: Any, targets: Any, margins: ndarray, totals: ndarray | None, scores: ndarray | None
) -> None: ...
def count_errors(
    margins: ndarray, targets: Any, units: ndarray, edges: ndarray, counts: ndarray, gain: float
) -> None: ...
