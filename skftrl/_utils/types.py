"""The types that public methods take, and that of saved state."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

Sparse: TypeAlias = sp.spmatrix | sp.sparray
# Tables of pandas, polars and pyarrow are array-like too.
MatrixLike: TypeAlias = ArrayLike | Sparse
# What a pipeline takes: also dicts for a hasher, or texts for a vectorizer.
RowsLike: TypeAlias = MatrixLike | Iterable[Mapping[Any, Any]] | Iterable[str]
ClassWeight: TypeAlias = Mapping[Any, float] | str | None
MonotonicCst: TypeAlias = ArrayLike | Mapping[Any, int] | None
Seed: TypeAlias = int | np.random.RandomState | None
# An object as it is saved: only dicts, lists, arrays, numbers and text.
Saved: TypeAlias = dict[str, Any]


class Distribution(Protocol):
    """A frozen distribution of scipy.stats."""

    def ppf(self, q: ArrayLike, /) -> np.ndarray: ...
