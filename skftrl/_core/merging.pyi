from numpy import ndarray

from .._dask.merge import ChangeSums
from .._model.table import Table

def write_sums(source: Table, copy: Table, changed: ndarray, values: ndarray) -> None: ...
def add_sums(first: ChangeSums, second: ChangeSums, result: ChangeSums) -> int: ...
def write_merged(
    source: Table, changes: ChangeSums, damping: float, target: Table, positions: ndarray
) -> None: ...
