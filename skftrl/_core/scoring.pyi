from numpy import ndarray

from .._input.batch import RowTargets
from .._model.calibration import ErrorCounts
from .._model.state import State

def add_losses(
    state: State,
    targets: RowTargets,
    margins: ndarray,
    totals: ndarray | None,
    scores: ndarray | None,
    errors: ErrorCounts | None = None,
    gain: float = 1,
) -> None: ...
def error_quantiles(
    weights: ndarray, edges: ndarray, n_rows: float, probabilities: ndarray
) -> ndarray: ...
