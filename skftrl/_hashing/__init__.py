"""The hashing transformer."""

import warnings
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from .._input.parameters import flag
from .._saving import FORMAT, loading
from .._saving.dicts import pack_dict, unpack_dict
from .contributions import contributions, refuse_other_steps
from .encoder import Encoder
from .explain import Explanation
from .kinds import infer_kinds
from .layout import DEFAULT_BUCKETS, PARAMETERS, Name, listed, make_layout, named_kinds, plain_names
from .tables import Batch, Dicts, as_batch, table_names
from .weights import coefficients, final_estimator, has_factors


# The output is sparse, so `set_output` has nothing to offer, and its wrapper is slow.
class FieldHasher(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hash a table, or a list of dicts, into a sparse matrix for a linear model.

    Each field has its own range of columns. A category puts a 1 in the column that its
    MurmurHash3 picks, whatever type the reader gave it: ``7``, ``7.0`` and ``"7"`` are one value.
    So are None, NaN, NA, ``""`` and an absent key, which have a column to themselves. A list
    gives each of its items a column, and a dict gives its items their values. With `infer`,
    numbers, text and times are recognised too. See :doc:`/hashing`.

    Parameters
    ----------
    n_buckets : int or dict, default=2**18
        The number of hashed columns of each field. A dict gives it by field, or by a tuple of
        crossed fields; those that it leaves out are sized as by the default.
    fields : list of str or int, default=None
        The columns or keys to read, in any order; others are ignored. With it, and without
        `infer`, the hasher needs no fitting. By default, all those in the first batch.
    infer : bool, default=False
        Whether the first batch decides the kind of each field that the next six parameters do not
        name. Otherwise those are categories. An inferred kind never refuses a later value.
    categorical : list of str or int, default=()
        Fields that are categories, whatever they look like.
    smooth : list of str or int, default=()
        Fields of numbers, of which a linear model can then learn any curve.
    text : list of str or int, default=()
        Fields that are split into lower-case words.
    times : list of str or int, default=()
        Timestamps, or text in ISO 8601. They give the hour, the weekday, the two together, the
        month and the date.
    numeric : list of str or int, default=()
        Fields that get one column, which holds their value. A missing value counts as 0.
    binned : list of str or int, default=()
        Fields, such as counts, whose values are put into bins on a signed log scale.
    interactions : list of tuples or "pairs", default=()
        Fields to cross. ``"pairs"`` crosses every two that are not numeric. Each cross gets
        `n_buckets` columns, but more than 16 crosses share ``16 * n_buckets`` equally.
    strict : bool, default=False
        Whether to refuse a key or a column that is not a field.
    dtype : {np.float32, np.float64}, default=np.float32
        The type of the output.
    n_jobs : int, default=None
        The number of threads for a large table; -1 is all cores. It never changes the result.

    Attributes
    ----------
    kinds_ : dict
        The kind of each field: ``"category"``, ``"numeric"``, ``"binned"``, ``"smooth"``,
        ``"text"`` or ``"time"``.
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
    >>> FieldHasher(infer=True).fit([{"price": 9.5, "at": "2026-03-04 15:30", "id": "007"}]).kinds_
    {'at': 'time', 'id': 'category', 'price': 'smooth'}
    """

    _learned: list[Name] | None = None  # the names of the fields
    _inferred: dict[Name, str] | None = None  # the kinds of those that no parameter named

    def __init__(
        self,
        n_buckets: int | Mapping[Any, int] = DEFAULT_BUCKETS,
        *,
        fields: Collection[Name] | None = None,
        infer: bool = False,
        categorical: Collection[Name] = (),
        smooth: Collection[Name] = (),
        text: Collection[Name] = (),
        times: Collection[Name] = (),
        numeric: Collection[Name] = (),
        binned: Collection[Name] = (),
        interactions: Collection[Collection[Name]] | str = (),
        strict: bool = False,
        dtype: Any = np.float32,
        n_jobs: int | None = None,
    ) -> None:
        self.n_buckets = n_buckets
        self.fields = fields
        self.infer = infer
        self.categorical = categorical
        self.smooth = smooth
        self.text = text
        self.times = times
        self.numeric = numeric
        self.binned = binned
        self.interactions = interactions
        self.strict = strict
        self.dtype = dtype
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> "FieldHasher":
        """Learn the names of the fields, unless `fields` gives them, and with `infer` their kinds.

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
        batch = as_batch(X)
        learned, inferred, encoder = self._plan(batch)
        if isinstance(batch, Dicts):
            encoder.review.check_keys(batch.rows, batch.n_rows > 0)
        encoder.review.check_categories(batch)
        self._adopt(learned, inferred, encoder)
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
        review = self._encoder.review
        if self.strict and (names := review.new_keys(X) if type(X) is list else table_names(X)):
            review.refuse_unknown(names)
        elif self.fields is None and type(X) is list and (new := review.new_keys(X)):
            warnings.warn(
                f"The keys {listed(new)} were not in the first batch, so they are ignored. "
                "List the fields that you want in `fields`.",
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
        return self._encoder.encode(X)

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
        batch = as_batch(X)
        learned, inferred, encoder = self._plan(batch)
        matrix = encoder.encode(batch)
        self._adopt(learned, inferred, encoder)
        return matrix

    def explain(self, model: Any, X: Any) -> dict[str, Any]:
        """Look up a model's weight for each distinct value in X, crosses included.

        A warning says how many of the values share a bucket, if any do. Of a factorization machine
        it gives only the linear weights, with a warning: `contributions` includes the pairs.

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
            Fields and values are text, joined by ``" & "`` in a cross. A list or a text has a row
            for each item or word, a binned field for each bin, a time field for each hour, weekday,
            month and date, and a numeric field one row. A smooth field has a row for each value,
            with all that the value adds to the margin. For a model with several outputs, each
            weight is a list with a number for each.
        """
        model, encoder = final_estimator(model), self._encoder
        explanation = Explanation(
            coefficients(model, encoder.layout.n_columns), as_batch(X), encoder
        )
        table = explanation.table()
        if has_factors(model):
            warnings.warn(
                "`explain` gives only the linear weights of a factorization machine, and leaves "
                "out its pairs. `contributions` includes them.",
                stacklevel=2,
            )
        if shared := explanation.n_shared:
            warnings.warn(
                f"{shared.total()} of the {len(table['value'])} values share a bucket, and so a "
                f"weight, with another. By field: {listed(shared.most_common())}. With more "
                "`n_buckets`, fewer would.",
                stacklevel=2,
            )
        return table

    def contributions(self, model: Any, X: Any) -> dict[Name, np.ndarray]:
        """Split each row's margin between the fields and the crosses.

        With the model's intercept, the parts add up to the margin. In a factorization machine,
        each pair of features gives half of its term to the field of each.

        Parameters
        ----------
        model : estimator
            A linear model or a factorization machine fitted on this hasher's output, or a Pipeline
            of the hasher and such a model.
        X : table or iterable of dicts
            The rows.

        Returns
        -------
        parts : dict
            For each field, and each cross as ``"a & b"``, an array of shape (n_samples,), or
            (n_samples, n_outputs) for a model with several outputs.
        """
        refuse_other_steps(model)
        model, encoder = final_estimator(model), self._encoder
        coef = coefficients(model, encoder.layout.n_columns)
        return contributions(model, coef, encoder.encode(X), encoder.layout)

    def _plan(self, batch: Batch) -> tuple[list[Name] | None, dict[Name, str] | None, Encoder]:
        """The names and the kinds that fitting on a batch would learn, and their encoder."""
        learned = plain_names(batch.names) if self.fields is None else None
        inferred = None
        if flag("infer", self.infer):
            if not batch.n_rows:
                raise ValueError("`infer=True` needs a row to infer from, and X has none.")
            kinds = self._named_kinds(learned)
            batch.check_names(kinds)
            inferred = infer_kinds(batch, [name for name in kinds if not kinds[name]])
        encoder = self._make_encoder(learned, inferred)
        encoder.review.check_table(batch)
        return learned, inferred, encoder

    def _adopt(
        self, learned: list[Name] | None, inferred: dict[Name, str] | None, encoder: Encoder
    ) -> None:
        # In one step, so that another thread finds either the old hasher or the new.
        self.__dict__.update(_learned=learned, _inferred=inferred, _encoder=encoder)

    def _named_kinds(self, learned: list[Name] | None) -> dict[Name, str | None]:
        fields = learned if self.fields is None else self.fields
        if fields is None:
            remedy = "call `fit`" if self.infer else "call `fit`, or give `fields`"
            raise NotFittedError(f"This FieldHasher is not fitted yet: {remedy}.")
        return named_kinds(fields, {kind: getattr(self, name) for kind, name in PARAMETERS.items()})

    def _make_encoder(
        self, learned: list[Name] | None, inferred: dict[Name, str] | None
    ) -> Encoder:
        named = self._named_kinds(learned)
        unnamed = [name for name, kind in named.items() if kind is None]
        if not flag("infer", self.infer):
            inferred = dict.fromkeys(unnamed, "category")
        elif inferred is None or not inferred.keys() >= set(unnamed):
            raise NotFittedError("This FieldHasher has yet to infer its fields' kinds: call `fit`.")
        kinds = {name: kind or inferred[name] for name, kind in named.items()}
        layout = make_layout(
            kinds, unnamed if self.infer else (), self.interactions, self.n_buckets
        )
        return Encoder(layout, unnamed, self.dtype, flag("strict", self.strict), self.n_jobs)

    @cached_property
    def _encoder(self) -> Encoder:
        return self._make_encoder(self._learned, self._inferred)

    def __setattr__(self, name: str, value: Any) -> None:
        # Comparing the parameters in every call instead would cost as much as hashing a row.
        super().__setattr__(name, value)
        if name != "_encoder":
            self.__dict__.pop("_encoder", None)

    @property
    def kinds_(self) -> dict[Name, str]:
        """The kind of each field."""
        layout = self._encoder.layout
        return dict(
            sorted(zip(layout.fields, layout.kinds, strict=True), key=lambda pair: str(pair[0]))
        )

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
        has_fields = self.fields is not None or self._learned is not None
        return has_fields and not (self.infer and self._inferred is None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self.fields is None or bool(self.infer)
        tags.input_tags.two_d_array = False
        tags.input_tags.dict = tags.input_tags.string = True
        tags.input_tags.categorical = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = {**self.__dict__, "_learned": self._learned, "_format": FORMAT}
        state.pop("_encoder", None)
        state.update(n_buckets=pack_dict(self.n_buckets), _inferred=pack_dict(self._inferred))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        with loading(self, state) as saved:
            names = ["_learned", *FieldHasher().get_params()]
            self.__dict__.update({name: saved[name] for name in names})
            self.n_buckets = unpack_dict(self.n_buckets)
            inferred = saved["_inferred"] if state["_format"] > 1 else None
            self._inferred = None if inferred is None else dict(unpack_dict(inferred))
