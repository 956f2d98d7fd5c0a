from typing import Any

from numpy import ndarray

def write_sums(
    source: Any, features: ndarray, before: ndarray, after: ndarray, sums: ndarray
) -> None: ...
def add_sums(
    left_features: ndarray,
    left: ndarray,
    right_features: ndarray,
    right: ndarray,
    features: ndarray,
    sums: ndarray,
) -> tuple[int, int, int]: ...
def write_merged(
    source: Any, features: ndarray, sums: ndarray, damping: float, cells: ndarray
) -> None: ...
