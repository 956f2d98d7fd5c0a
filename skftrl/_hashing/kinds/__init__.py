"""The kinds of field. Each owns its inference, its columns, its labels and its saved state."""

from . import record
from .base import Field, Name
from .category import Category
from .numeric import Binned, Numeric
from .smooth import Smooth
from .text import Text
from .time import Time
from .vector import Vector

# In the order of their columns.
KINDS: dict[str, type[Field]] = {
    kind.kind: kind for kind in (Numeric, Binned, Category, Smooth, Text, Time, Vector)
}
# In the order in which they are tried. A category fits anything.
INFERRED_KINDS: tuple[type[Field], ...] = (Vector, Time, Smooth, Text, Category)

__all__ = ["INFERRED_KINDS", "KINDS", "Category", "Field", "Name", "record"]
