"""The hashing transformer."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from .._core.hashing import RowWriter, check_row
from .._saving import FORMAT, loading
from .._saving.dicts import pack_dict, unpack_dict
from .explain import coefficients, explain
from .layout import DEFAULT_BUCKETS, Layout, Name, make_layout, plain_names
from .tables import check_names, table_names, write_table


class _Encoder:
    """Turns batches into matrices, for one setting of a hasher's parameters."""

    def __init__(self, layout: Layout, dtype: Any, n_jobs: int | None) -> None:
        if dtype is None or dtype not in (np.dtype(np.float32), np.dtype(np.float64)):
            raise ValueError(f"`dtype` must be np.float32 or np.float64: got {dtype!r}.")
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(f"`n_jobs` must be None or an integer other than 0: got {n_jobs!r}.")
        self.layout = layout
        self.n_jobs = n_jobs
        self.writer = RowWriter(layout, np.dtype(dtype) == np.float32)
        self.empty_row = sp.csr_matrix((1, layout.n_columns), dtype=dtype)
        self.empty_row.has_canonical_format = True

    def encode(self, X: Any) -> sp.csr_matrix:
        if type(X) is list:
            arrays = self.writer.write_dicts(X)
        else:
            arrays = write_table(X, self.layout, self.writer, self.n_jobs)
        n_rows = len(arrays[2]) - 1
        if n_rows == 1:
            # SciPy's constructor takes several times as long as hashing a row, so a matrix that
            # it made is copied, as `copy.copy` would, and given the new arrays.
            matrix = object.__new__(sp.csr_matrix)
            matrix.__dict__.update(self.empty_row.__dict__)
            matrix.data, matrix.indices, matrix.indptr = arrays
        else:
            matrix = sp.csr_matrix(arrays, shape=(n_rows, self.layout.n_columns))
            matrix.has_canonical_format = True
        return matrix


def _as_batch(X: Any) -> Any:
    """A table as it is, and any other iterable of rows as a list."""
    if type(X) is list or table_names(X) is not None:
        return X
    if isinstance(X, Mapping | str) or not isinstance(X, Iterable):
        raise TypeError(
            "X must be a pandas, polars or pyarrow table, or a list of dicts (for one row, pass "
            f"[row]): got {type(X).__name__}."
        )
    return list(X)


def _keys(rows: list[Any]) -> set[Any]:
    for row in rows:
        if type(row) is not dict:
            check_row(row)
    return set(chain.from_iterable(rows))


# The output is sparse, so `set_output` has nothing to offer, and its wrapper is slow.
class FieldHasher(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hash a table, or a list of dicts, into a sparse matrix for a linear model.

    Each field has its own range of columns. A category puts a 1 in the column that its
    MurmurHash3 picks, whatever type the reader gave it: ``7``, ``7.0`` and ``"7"`` are one value.
    So are None, NaN, NA, ``""`` and an absent key, which have a column to themselves.
    See :doc:`/hashing` for the exact rules.

    Parameters
    ----------
    n_buckets : int or dict, default=2**18
        The number of columns of each category. A dict gives it by field, or by a tuple of crossed
        fields; those that it leaves out are sized as by the default.
    fields : list of str or int, default=None
        The columns or keys to read, in any order; others are ignored. With it, the hasher needs
        no fitting. By default, all those in the first batch.
    numeric : list of str or int, default=()
        Fields that get one column, which holds their value. A missing value counts as 0.
    binned : list of str or int, default=()
        Fields, such as counts, whose values are put into bins on a signed log scale.
    interactions : list of tuples or "pairs", default=()
        Fields to cross. ``"pairs"`` crosses every two that are not numeric. Each cross gets
        `n_buckets` columns, but more than 16 crosses share ``16 * n_buckets`` equally.
    dtype : {np.float32, np.float64}, default=np.float32
        The type of the output.
    n_jobs : int, default=None
        The number of threads for a large table; -1 is all cores. It never changes the result.

    Attributes
    ----------
    n_features_in_ : int
        The number of fields learned. Not set when `fields` is given.
    feature_names_in_ : ndarray of str
        Their names, if all are strings. Not set when `fields` is given.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> rows = [{"site": "a.org", "user": 7}, {"site": "b.org", "user": "7"}, {"site": "a.org"}]
    >>> hasher = FieldHasher(1000, fields=["site", "user"])
    >>> X = hasher.transform(rows)
    >>> X.shape, X.nnz
    ((3, 2000), 6)
    >>> model = LogisticRegression().fit(X, [1, 0, 1])
    >>> for field, value, weight in zip(*hasher.explain(model, rows).values()):
    ...     print(f"{field} {value} {weight:+.1f}")
    site a.org +0.5
    site b.org -0.5
    user 7 -0.2
    user <missing> +0.2
    """

    _learned: list[Name] | None = None

    def __init__(
        self,
        n_buckets: int | Mapping[Any, int] = DEFAULT_BUCKETS,
        *,
        fields: Collection[Name] | None = None,
        numeric: Collection[Name] = (),
        binned: Collection[Name] = (),
        interactions: Collection[Collection[Name]] | str = (),
        dtype: Any = np.float32,
        n_jobs: int | None = None,
    ) -> None:
        self.n_buckets = n_buckets
        self.fields = fields
        self.numeric = numeric
        self.binned = binned
        self.interactions = interactions
        self.dtype = dtype
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> "FieldHasher":
        """Learn the names of the fields, unless `fields` gives them.

        Parameters
        ----------
        X : table or iterable of dicts
            A pandas, polars or pyarrow table, or rows. Of rows, every key that any has is a field.
        y : None
            Ignored.

        Returns
        -------
        self : FieldHasher
            The fitted hasher.
        """
        self._adopt(*self._plan(_as_batch(X)))
        return self

    def partial_fit(self, X: Any, y: Any = None) -> "FieldHasher":
        """Fit on the first batch; later batches change nothing.

        It warns of keys in later dicts that the first batch lacked, as those are ignored.

        Parameters
        ----------
        X : table or iterable of dicts
            A batch.
        y : None
            Ignored.

        Returns
        -------
        self : FieldHasher
            The fitted hasher.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        layout = self._encoder.layout
        if self.fields is None and type(X) is list and (new := _keys(X).difference(layout.fields)):
            warnings.warn(
                f"The keys {sorted(new, key=str)} were not in the first batch, so they are "
                "ignored. List the fields that you want in `fields`.",
                stacklevel=2,
            )
        return self

    def transform(self, X: Any) -> sp.csr_matrix:
        """Hash a batch.

        Parameters
        ----------
        X : table or iterable of dicts
            A table must have a column for each field. In a dict, an absent key is a missing value.

        Returns
        -------
        matrix : scipy.sparse.csr_matrix
            With sorted indices, no duplicates and no stored zeros.
        """
        return self._encoder.encode(_as_batch(X))

    def fit_transform(self, X: Any, y: Any = None) -> sp.csr_matrix:
        """Fit and hash a batch. If it is refused, the hasher stays as it was.

        Parameters
        ----------
        X : table or iterable of dicts
            As for `fit`. An iterator is read once.
        y : None
            Ignored.

        Returns
        -------
        matrix : scipy.sparse.csr_matrix
            As from `transform`.
        """
        X = _as_batch(X)
        learned, encoder = self._plan(X)
        matrix = encoder.encode(X)
        self._adopt(learned, encoder)
        return matrix

    def explain(self, model: Any, X: Any) -> dict[str, Any]:
        """Look up a model's weight for each distinct value in X, crosses included.

        Parameters
        ----------
        model : estimator
            A linear model fitted on this hasher's output, or a Pipeline that ends in one.
        X : table or iterable of dicts
            The values to look up: a hash cannot be turned back into its value.

        Returns
        -------
        columns : dict
            ``"field"``, ``"value"`` and ``"weight"``, of equal length, ready for a DataFrame.
            Fields and values are text, joined by ``" & "`` in a cross. A binned field has a row
            for each bin, and a numeric field one row. For a model with several outputs, each
            weight is a list with a number for each.
        """
        encoder = self._encoder
        coef = coefficients(model, encoder.layout.n_columns)
        X = _as_batch(X)
        return explain(coef, X, encoder.encode(X), encoder.layout)

    def _plan(self, X: Any) -> tuple[list[Name] | None, _Encoder]:
        """The names that fitting on X would learn, and their encoder."""
        names = table_names(X)
        learned = None
        if self.fields is None:
            learned = plain_names(sorted(_keys(X), key=str) if names is None else names)
        encoder = self._make_encoder(learned)
        if names is not None:
            check_names(X, encoder.layout.fields)
        return learned, encoder

    def _adopt(self, learned: list[Name] | None, encoder: _Encoder) -> None:
        self._learned = learned
        self._encoder = encoder

    def _make_encoder(self, learned: list[Name] | None) -> _Encoder:
        fields = learned if self.fields is None else self.fields
        if fields is None:
            raise NotFittedError(
                "This FieldHasher is not fitted yet: call `fit`, or give `fields`."
            )
        layout = make_layout(fields, self.numeric, self.binned, self.interactions, self.n_buckets)
        return _Encoder(layout, self.dtype, self.n_jobs)

    @cached_property
    def _encoder(self) -> _Encoder:
        return self._make_encoder(self._learned)

    def __setattr__(self, name: str, value: Any) -> None:
        # Comparing the parameters in every call instead would cost as much as hashing a row.
        super().__setattr__(name, value)
        if name != "_encoder":
            self.__dict__.pop("_encoder", None)

    @property
    def n_features_in_(self) -> int:
        """The number of fields learned."""
        if self._learned is None:
            raise AttributeError("`n_features_in_` is set by fitting without `fields`.")
        return len(self._learned)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the fields learned."""
        if self._learned is None or not all(isinstance(name, str) for name in self._learned):
            raise AttributeError(
                "`feature_names_in_` is set by fitting on string names, without `fields`."
            )
        return np.array(self._learned, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return self.fields is not None or self._learned is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self.fields is None
        tags.input_tags.two_d_array = False
        tags.input_tags.dict = tags.input_tags.string = True
        tags.input_tags.categorical = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = {**self.__dict__, "_learned": self._learned, "_format": FORMAT}
        state.pop("_encoder", None)
        state["n_buckets"] = pack_dict(self.n_buckets)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        with loading(self, state) as saved:
            names = ["_learned", *FieldHasher().get_params()]
            self.__dict__.update({name: saved[name] for name in names})
            self.n_buckets = unpack_dict(self.n_buckets)
