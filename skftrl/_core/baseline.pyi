from numpy import ndarray

from .._input.batch import RowTargets
from .._input.matrix import Matrix
from .._model.calibration import ErrorCounts
from .._model.state import State
from .._training.blocks import LoopArgs
from .context import ThreadGroup

_Rows = range | slice | ndarray

def is_readable_csr(values: ndarray, indices: ndarray, indptr: ndarray, n_rows: int) -> bool: ...
def scan(X: Matrix, first_row: int, last_row: int, limit: float) -> tuple[int, int, float]: ...
def shuffle(rows: ndarray, seed: int, stream: int, stretch: int) -> None: ...
def both_probabilities(margins: ndarray) -> ndarray: ...
def predict(
    state: State, X: Matrix, rows: _Rows, margins: ndarray, shifts: ndarray | None
) -> None: ...
def variances(
    state: State, X: Matrix, rows: _Rows, results: ndarray, gains: ndarray, priors: ndarray
) -> None: ...
def evaluate(
    state: State,
    X: Matrix,
    rows: _Rows,
    targets: RowTargets,
    totals: ndarray,
    scores: ndarray | None,
    errors: ErrorCounts | None = None,
    gain: float = 1,
) -> None: ...
def learn(state: State, X: Matrix, rows: range | slice | ndarray, args: LoopArgs) -> int: ...
def learn_in_group(group: ThreadGroup) -> int: ...
def load_in_group(group: ThreadGroup) -> None: ...
