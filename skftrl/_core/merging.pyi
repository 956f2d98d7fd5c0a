from typing import Any

from numpy import ndarray

def find_changed(before: ndarray, after: ndarray, found: ndarray) -> int: ...
def write_sums(source: Any, copy: Any, features: ndarray, sums: ndarray) -> None: ...
def add_sums(
    left_features: ndarray,
    left: ndarray,
    right_features: ndarray,
    right: ndarray,
    features: ndarray,
    sums: ndarray,
) -> tuple[int, int, int]: ...
def write_merged(
    source: Any, features: ndarray, sums: ndarray, damping: float, target: Any, columns: ndarray
) -> None: ...
