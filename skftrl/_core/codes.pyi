from typing import Any

from numpy import dtype

LEVEL: dtype[Any]
COLUMN: dtype[Any]

def __getattr__(name: str) -> int: ...  # the constants of codes.pxd
