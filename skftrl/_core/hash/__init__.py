"""Values to codes (a hash or a bin, in 32 bits), and codes to the rows of a CSR matrix.

Saved models depend on every bit: doc/hashing_format.rst is the specification.
"""

# The names of all modules, whose types are in __init__.pyi.
# ruff: noqa: F403
from .arrow import *
from .block import *
from .reader import *
from .shapes import *
from .values import *
from .words import *
from .writer import *
