from collections.abc import Iterable

from numpy import ndarray

from .._input.batch import RowTargets
from .._input.matrix import Matrix
from .._model.state import State
from .._scaling.running import RunningScaler

def update_columns(
    running_scaler: RunningScaler, X: Matrix, rows: range | slice | ndarray, share: float, step: int
) -> tuple[float, list[int], set[int]]: ...
def propose_scales(
    running_scaler: RunningScaler, positions: Iterable[int], slack: float
) -> list[tuple[int, float, float]]: ...
def needs_new_scale(spread: float, scale: float) -> bool: ...
def measure_targets(state: State, blocks: Iterable[RowTargets], n_rows: float) -> None: ...
