from typing import Any

import numpy as np

def find_changed(before: np.ndarray, after: np.ndarray, found: np.ndarray) -> int: ...
def write_sums(source: Any, after: np.ndarray, features: np.ndarray, sums: np.ndarray) -> None: ...
def add_sums(
    left_features: np.ndarray,
    left: np.ndarray,
    right_features: np.ndarray,
    right: np.ndarray,
    features: np.ndarray,
    sums: np.ndarray,
) -> tuple[int, int, int]: ...
def write_merged(
    source: Any,
    features: np.ndarray,
    sums: np.ndarray,
    damping: float,
    cells: np.ndarray,
    places: np.ndarray,
) -> None: ...
