from numpy import ndarray

from .._input.matrix import Matrix
from .._scaling.standardizer import Standardizer

def copy_rows(
    X: Matrix, rows: ndarray, standardizer: Standardizer | None
) -> tuple[ndarray, ndarray, ndarray]: ...
