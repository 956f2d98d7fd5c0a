"""The types that public methods take, and that of saved state."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeAlias, Union

import numpy as np
import scipy.sparse as sp
from narwhals.typing import IntoDataFrame
from numpy.typing import ArrayLike

Sparse: TypeAlias = sp.spmatrix | sp.sparray
# Tables of pandas, polars and pyarrow are array-like too.
MatrixLike: TypeAlias = ArrayLike | Sparse
# What a pipeline takes: also dicts for a hasher, or texts for a vectorizer.
RowsLike: TypeAlias = MatrixLike | Iterable[Mapping[Any, Any]] | Iterable[str]
# What a hasher takes: a table, or dicts. In some versions of narwhals, `|` fails on its alias.
RawRows: TypeAlias = Union[IntoDataFrame, Iterable[Mapping[Any, Any]]]  # noqa: UP007
ClassWeight: TypeAlias = Mapping[Any, float] | str | None
MonotonicCst: TypeAlias = ArrayLike | Mapping[Any, int] | None
Seed: TypeAlias = int | np.random.RandomState | None
# An object as it is saved: only dicts, lists, arrays, numbers and text.
Saved: TypeAlias = dict[str, Any]


class Distribution(Protocol):
    """A frozen distribution of scipy.stats."""

    def ppf(self, q: ArrayLike, /) -> np.ndarray: ...
