from numpy import ndarray

from .._input.matrix import Matrix
from .._model.state import State
from .._training.blocks import LoopArgs

class ThreadGroup:
    def __init__(
        self, state: State, X: Matrix, rows: range | slice | ndarray, args: LoopArgs
    ) -> None: ...
    def release(self) -> None: ...
