from typing import Any

from numpy import ndarray

def copy_rows(X: Any, rows: ndarray, standardizer: Any) -> tuple[ndarray, ndarray, ndarray]: ...
