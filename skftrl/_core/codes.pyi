from typing import Any

from numpy import dtype

OUTPUT_SCALER: dtype[Any]
TRACKED_COLUMN: dtype[Any]

def __getattr__(name: str) -> int: ...  # the constants of codes.pxd
