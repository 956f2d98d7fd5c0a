"""The hashing transformer."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from .._saving import FORMAT, check_saved, loading
from .._saving.dicts import pack_dict, unpack_dict
from .._utils.types import RawRows, Saved, Sparse
from .._utils.warn import warn
from . import description, fitting
from .encoder import Encoder
from .explain import Explanation
from .kinds import Name
from .learned import Learned
from .monotone import check_constrained
from .parameters import HasherParams, listed
from .weights import has_factors, refuse_other_steps


# The output is always sparse, and the wrapper of scikit-learn's `set_output` is slow.
class FieldHasher(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Hash a table, or a list of dicts, into a sparse matrix for a linear model.

    Each field has its own range of columns. A category puts a 1 in the column that its
    MurmurHash3 picks, whatever type the reader gave it: ``7``, ``7.0`` and ``"7"`` are one value.
    So are None, NaN, NA, ``""`` and an absent key, which have a column to themselves. A list
    gives each of its items a column, and a dict gives its items their values. With `infer`,
    numbers, text, times, vectors and nested records are recognised too. See :doc:`/hashing`.

    Parameters
    ----------
    n_buckets : "auto", int or dict, default="auto"
        The number of hashed columns of each field. ``"auto"`` is ``2**18``, and in `fit` more for
        an inferred category with many values. A dict gives it by field, or by a tuple of crossed
        fields; those that it leaves out are sized as by ``"auto"``.
    fields : list of str or int, default=None
        The columns or keys to read, in any order; others are ignored. With it, and without
        `infer`, `smooth` and `times`, the hasher needs no fitting. By default, all those in the
        first batch and, with `infer`, in later calls of `partial_fit`.
    infer : bool, default=False
        Whether the values decide the kind and the format of each field that the next six
        parameters do not name. Otherwise those are categories. An inferred kind never refuses a
        later value. Whole numbers in a field whose name ends in the word "id" are a category.
    categorical : list of str or int, default=()
        Fields that are categories, whatever they look like.
    smooth : list of str or int, default=()
        Fields of numbers, of which a linear model can then learn any curve.
    text : list of str or int, default=()
        Fields that are split into lower-case words.
    times : list of str or int, or dict, default=()
        Timestamps, dates, or either as text. They give the hour, the weekday, the two together,
        the month, the date, and a curve over their order. A dict gives a field its format, as for
        :meth:`datetime.datetime.strptime`.
    numeric : list of str or int, default=()
        Fields that get one column, which holds their value. A missing value counts as 0.
    binned : list of str or int, default=()
        Fields, such as counts, whose values are put into bins on a signed log scale.
    interactions : list of tuples or "pairs", default=()
        Fields to cross. ``"pairs"`` crosses every two that are not numeric. Each cross gets
        `n_buckets` columns, but more than 16 crosses share ``16 * n_buckets`` equally.
    ngrams : int, default=1
        The longest run of neighbouring words that a text field hashes, up to 8.
    strict : bool, default=False
        Whether to raise on a key or a column that is not exactly a field's name. No field is then
        inferred anew.
    dtype : {np.float32, np.float64}, default=np.float32
        The type of the output.
    n_jobs : int, default=None
        The number of threads for a large table; -1 is all cores. It never changes the result.

    Attributes
    ----------
    kinds_ : dict
        The kind of each field: ``"category"``, ``"numeric"``, ``"binned"``, ``"smooth"``,
        ``"text"``, ``"time"`` or ``"vector"``. A nested record has a field for each leaf.
    n_features_in_ : int
        The number of keys or columns learned. Not set when `fields` is given.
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

    _learned = Learned()
    _n_rows = 0  # that it has learned. A row that teaches nothing else leaves `_learned` as it is.

    def __init__(
        self,
        n_buckets: int | str | Mapping[Any, int] = "auto",
        *,
        fields: Collection[Name] | None = None,
        infer: bool = False,
        categorical: Collection[Name] = (),
        smooth: Collection[Name] = (),
        text: Collection[Name] = (),
        times: Collection[Name] | Mapping[object, str | None] = (),
        numeric: Collection[Name] = (),
        binned: Collection[Name] = (),
        interactions: Collection[Collection[Name]] | str = (),
        ngrams: int = 1,
        strict: bool = False,
        dtype: DTypeLike = np.float32,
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
        self.ngrams = ngrams
        self.strict = strict
        self.dtype = dtype
        self.n_jobs = n_jobs

    def fit(self, X: RawRows, y: object = None) -> "FieldHasher":
        """Learn the fields anew: their names, their knots and, with `infer`, their kinds.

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
        self._fit(X, (), writes=False)
        return self

    def partial_fit(self, X: RawRows, y: object = None) -> "FieldHasher":
        """Learn from one more batch. The width of the output never changes.

        A field settles once it has shown enough values; after that, only the range of its numbers
        grows. If the values of an inferred field no longer fit it, batch after batch, it is
        inferred anew, with a warning. With `infer` and without `fields`, new keys and columns
        become fields.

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
        self._learn(X, writes=False)
        return self

    def transform(self, X: RawRows) -> Sparse:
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
        encoder = self._encoder
        block = encoder.read_few(X, False)
        return encoder.encode(X) if block is None else encoder.write_few(block)

    def fit_transform(self, X: RawRows, y: object = None) -> Sparse:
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
        return self._fit(X, (), writes=True)

    def set_output(self, *, transform: str | None = None) -> "FieldHasher":
        """Change nothing, so that a pipeline's `set_output` can apply to its other steps.

        Parameters
        ----------
        transform : str, default=None
            Ignored. The output is always a sparse matrix, as no table holds millions of columns.

        Returns
        -------
        self : FieldHasher
            The hasher.
        """
        return self

    def describe(self, X: RawRows | None = None) -> dict[str, list[Any]]:
        """Show how each field is read and, given rows, how well they fit that.

        Parameters
        ----------
        X : table or iterable of dicts, default=None
            Rows to check, such as today's. The hasher does not learn them, and does not refuse
            values that a named kind cannot read.

        Returns
        -------
        columns : dict
            Lists with an entry for each field, ready for a DataFrame:

            ``"field"``, ``"kind"``
                As in `kinds_`.
            ``"state"``
                ``"empty"`` before its first value, ``"provisional"`` until it has had enough,
                ``"ambiguous"`` while they can be read in two ways, and otherwise ``"settled"``.
            ``"format"``
                Its time format and zone, decimal mark, unit or separator, in words.
            ``"note"``
                Any advice, or empty text.
            ``"missing"``, ``"unreadable"``, ``"out_of_range"``
                Only with X: the shares of its rows whose value is missing, cannot be read in the
                field's kind and format, or is a number or a time beyond the range learned.

        Examples
        --------
        >>> hasher = FieldHasher(infer=True).fit([{"price": f"{n},50 €"} for n in range(200)])
        >>> hasher.describe()["format"]
        ["decimal mark ','; unit '€'"]
        >>> found = hasher.describe([{"price": "9,99 €"}, {"price": "free"}, {"price": 500}, {}])
        >>> found["missing"], found["unreadable"], found["out_of_range"]
        ([0.25], [0.25], [0.25])
        """
        return description.describe(self._encoder, X)

    def explain(self, model: BaseEstimator, X: RawRows) -> dict[str, Any]:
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
        explanation = Explanation(self._encoder, model, X)
        table = explanation.table()
        if has_factors(explanation.model):
            warn(
                "`explain` gives only the linear weights of a factorization machine, and leaves "
                "out its pairs. `contributions` includes them.",
            )
        if shared := explanation.n_shared:
            warn(
                f"{shared.total()} of the {len(table['value'])} values share a bucket, and so a "
                f"weight, with another. By field: {listed(shared.most_common())}. With more "
                "`n_buckets`, fewer would.",
            )
        return table

    def contributions(self, model: BaseEstimator, X: RawRows) -> dict[Name, np.ndarray]:
        """Split each row's margin between the fields and the crosses.

        With the model's intercept, the parts add up to the margin. In a factorization machine,
        each pair of features gives half of its term to the field of each. A NeuralFM's parts are
        its integrated gradients from an empty row.

        Parameters
        ----------
        model : estimator
            An estimator of skftrl, or any linear model, fitted on this hasher's output, or a
            Pipeline of the hasher and such a model.
        X : table or iterable of dicts
            The rows.

        Returns
        -------
        parts : dict
            For each field, and each cross as ``"a & b"``, an array of shape (n_samples,), or
            (n_samples, n_outputs) for a model with several outputs.
        """
        refuse_other_steps(model)
        return Explanation(self._encoder, model, X).contributions()

    def _fit(self, X: RawRows, monotone: Collection[Name], writes: bool) -> Sparse | None:
        """Fit anew. `monotone` names the fields that a pipeline's last step constrains."""
        parameters = HasherParams.of(self, monotone)
        return self._set_fitted(fitting.start(parameters, X, is_final=True, writes=writes))

    def _learn(self, X: RawRows, writes: bool = True) -> Sparse | None:
        """Do `partial_fit` and, if it `writes`, `transform` in the same pass."""
        if "_encoder" in self.__dict__ or self.__sklearn_is_fitted__():
            return self._set_fitted(fitting.go_on(self._encoder, X, self._n_rows, writes))
        return self._set_fitted(
            fitting.start(HasherParams.of(self), X, is_final=False, writes=writes)
        )

    def _learn_constrained(self, X: RawRows, monotone: Collection[Name]) -> Sparse | None:
        """Like `_learn`. Only a first batch can give the `monotone` fields their ramps."""
        if not monotone or self._n_rows or self._learned.names or self._learned.fields:
            return self._learn(X)
        parameters = HasherParams.of(self, monotone)
        return self._set_fitted(fitting.start(parameters, X, is_final=False, writes=True))

    def _rising_columns(self, signs: Mapping[Name, int]) -> Mapping[Name, range]:
        """Return, for each field of a `monotonic_cst`, the columns whose weights it bounds."""
        encoder = self._encoder
        check_constrained(signs, encoder.rising_columns, encoder.names.known)
        return encoder.rising_columns

    def _note_forms(self, forms: Mapping[Name, int]) -> None:
        """Record the forms of the categories in a block that a copy of this hasher has hashed."""
        self._learned = self._learned.with_forms(forms)

    def _drop_statistics(self) -> None:
        """Drop what is needed only to go on learning. The hasher still hashes as before."""
        self._learned = self._learned.for_serving()

    def _set_fitted(self, fitted: fitting.FitResult) -> Sparse | None:
        encoder, matrix, n_rows = fitted
        own = self.__dict__
        own["_n_rows"] = n_rows
        if own.get("_encoder") is not encoder:
            # In one step, so that another thread finds either the old hasher or the new.
            own.update(_learned=encoder.learned, _encoder=encoder)
        return matrix

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(HasherParams.of(self, self._learned.monotone), self._learned)

    def __setattr__(self, name: str, value: Any) -> None:
        # Comparing the parameters in every call instead would cost as much as hashing a row.
        super().__setattr__(name, value)
        if name != "_encoder":
            self.__dict__.pop("_encoder", None)

    @property
    def kinds_(self) -> dict[Name, str]:
        """The kind of each field."""
        return {field.name: field.kind for field in self._encoder.shown_fields()}

    @property
    def n_features_in_(self) -> int:
        """The number of keys or columns learned."""
        if self._learned.names is None:
            raise AttributeError("`n_features_in_` is set by fitting without `fields`.")
        return len(self._learned.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the keys or columns learned."""
        names = self._learned.names
        if names is None or not all(isinstance(name, str) for name in names):
            raise AttributeError(
                "`feature_names_in_` is set by fitting on string names, without `fields`."
            )
        return np.array(names, dtype=object)

    def _learns_from_values(self) -> bool:
        return bool(self.infer) or any(map(len, (self.smooth, self.times)))

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram = super()._repr_html_  # an AttributeError if scikit-learn is set to display text
        return lambda: diagram() + self._table_for_notebook()

    def _repr_mimebundle_(self, **keywords: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**keywords)
        if "text/html" in bundle:
            bundle["text/html"] += self._table_for_notebook()
        return bundle

    def _table_for_notebook(self) -> str:
        try:
            return description.as_html(self.describe())
        except (ValueError, TypeError):  # it is not fitted, or a parameter is wrong
            return ""

    def __sklearn_is_fitted__(self) -> bool:
        has_fields = self.fields is not None or self._learned.names is not None
        return has_fields and bool(
            self._learned.fields or self._learned.has_spare or not self._learns_from_values()
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self.fields is None or self._learns_from_values()
        tags.input_tags.two_d_array = False
        tags.input_tags.dict = tags.input_tags.string = True
        tags.input_tags.categorical = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __getstate__(self) -> Saved:
        state = {**self.__dict__, "_format": FORMAT, "_n_rows": self._n_rows}
        state.pop("_encoder", None)
        state["_learned"] = state.get("_learned", Learned()).to_dict()
        return state | {name: pack_dict(state[name]) for name in ("n_buckets", "times")}

    def __setstate__(self, state: Saved) -> None:
        with loading(self, state) as saved:
            check_saved(saved["_n_rows"] >= 0, "number of rows")
            dicts = {name: unpack_dict(saved[name]) for name in ("n_buckets", "times")}
            self.__dict__.update(saved | dicts, _learned=Learned.from_dict(saved["_learned"]))
