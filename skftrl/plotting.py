"""Plots of models, fields, schedules and searches. They need the extra ``plot``."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ._base import BaseFTRL
from ._hashing import FieldHasher
from ._hashing.explain import Explanation
from ._hashing.kinds import Name
from ._hashing.parameters import listed
from ._hashing.rows import Rows, as_rows
from ._hashing.weights import final_estimator, refuse_other_steps
from ._input.parameters import integer
from ._search import ProgressiveSearch
from ._utils.optional import require
from .schedules import Schedule, _as_schedule

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "plot_contributions",
    "plot_effect",
    "plot_progress",
    "plot_schedule",
    "plot_search",
    "plot_weights",
]

_MOST_POINTS = 2000  # of a curve: more than a figure has pixels
_MOST_BARS = 20


def plot_progress(model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Plot the loss on rows just before they were learned, from the model's `history_`.

    After a fit's first pass the model has seen each row, so the recent loss flatters it. The
    progressive loss leaves those passes out.

    Parameters
    ----------
    model : estimator
        A fitted skftrl estimator, or a pipeline that ends in one.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, in a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes.

    Examples
    --------
    >>> from skftrl import FTRLRegressor
    >>> X = np.random.RandomState(0).randn(1000, 2)
    >>> plot_progress(FTRLRegressor().fit(X, X[:, 0])).get_ylabel()
    'squared_error'
    """
    model = _estimator(model)
    history = model.history_
    ax = _axes(ax)
    (recent,) = ax.plot(history["t"], history["loss"], alpha=0.4, label="recent rows")
    ax.plot(history["t"], history["progressive_loss"], c=recent.get_color(), label="progressive")
    ax.set(xlabel="rows learned", ylabel=model._fitted.fixed["loss"])
    ax.legend()
    return ax


def plot_schedule(schedule: str | Schedule, n_steps: int, *, ax: "Axes | None" = None) -> "Axes":
    """Plot a schedule's multiplier of the learning rate.

    Parameters
    ----------
    schedule : str or Schedule
        As for the estimators. With ``max_updates=None`` it lasts for `n_steps`.
    n_steps : int
        The number of rows or, with ``unit="epoch"``, of passes.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, in a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes. The line is labelled, for ``ax.legend()``.

    Examples
    --------
    >>> ax = plot_schedule("cosine", 10_000)
    >>> [line.get_label() for line in plot_schedule("inverse", 10_000, ax=ax).lines]
    ['cosine', 'inverse']
    """
    n_steps = integer("n_steps", n_steps, at_least=1)
    lasting = _as_schedule(schedule)._lasting(n_steps)
    t = np.linspace(0, n_steps - 1, min(n_steps, _MOST_POINTS)).round().astype(np.int64)
    multipliers = np.broadcast_to(lasting(t), t.shape)
    by_pass = lasting.unit == "epoch"
    ax = _axes(ax)
    ax.plot(t, multipliers, marker="o" if by_pass else "", label=" ".join(str(schedule).split()))
    ax.set(xlabel="pass" if by_pass else "rows learned", ylabel="factor on learning_rate")
    return ax


def plot_weights(
    model: Any,
    feature_names: Sequence[str] | None = None,
    top: int = 20,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the linear weights of largest magnitude as bars, leaving out those that are 0.

    Parameters
    ----------
    model : estimator
        A fitted skftrl estimator, or a pipeline that ends in one. With several outputs, each bar
        names its class or output.
    feature_names : sequence of str, default=None
        A name for each column that the estimator reads. By default its `feature_names_in_`, or
        else ``x0``, ``x1`` and so on. For hashed columns, see :meth:`skftrl.FieldHasher.explain`.
    top : int, default=20
        The most bars to draw.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, in a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes.

    Examples
    --------
    >>> from skftrl import FTRLRegressor
    >>> X = np.random.RandomState(0).randn(1000, 3)
    >>> model = FTRLRegressor().fit(X, X @ [1, 0, -3])
    >>> ax = plot_weights(model, ["age", "height", "price"], top=2)
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['price', 'age']
    """
    model, top = _estimator(model), integer("top", top, at_least=1)
    names = getattr(model, "feature_names_in_", None) if feature_names is None else feature_names
    if names is not None and len(names) != model.n_features_in_:
        raise ValueError(
            f"`feature_names` has {len(names)} names, and the model has {model.n_features_in_} "
            "features."
        )
    if not hasattr(model, "_sparse_coef"):
        raise TypeError(f"{type(model).__name__} has no linear weights: use `plot_contributions`.")
    coef = model._sparse_coef().tocoo()
    largest = np.argsort(-np.abs(coef.data), kind="stable")[:top]
    weights, columns = coef.data[largest], coef.col[largest]
    labels = [f"x{j}" for j in columns] if names is None else np.asarray(names, object)[columns]
    if coef.shape[0] > 1:
        outputs = np.array(_outputs(model, coef.shape[0]))[coef.row[largest]]
        labels = [f"{label} ({output})" for label, output in zip(labels, outputs, strict=True)]
    return _bars(ax, labels, weights, "weight")


def plot_contributions(
    hasher: FieldHasher, model: Any, X: Any, *, ax: "Axes | None" = None
) -> "Axes":
    """Plot how much each field and cross moves the margin, for the 20 that move it most.

    A bar is the mean distance of the field's contribution from its own mean, over the rows and
    the outputs. What is the same in every row does not count, as the intercept could hold it.
    For a single row, the bars are that row's contributions, with their signs.

    Parameters
    ----------
    hasher : FieldHasher
        The hasher that the model was trained with.
    model : estimator
        As for :meth:`skftrl.FieldHasher.contributions`.
    X : table or iterable of dicts
        The rows.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, in a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes.

    Examples
    --------
    >>> from skftrl import FTRLRegressor
    >>> rows = [{"size": i % 10, "shop": "abc"[i % 3]} for i in range(300)]
    >>> hasher = FieldHasher(infer=True)
    >>> model = FTRLRegressor().fit(hasher.fit_transform(rows), [row["size"] for row in rows])
    >>> [label.get_text() for label in plot_contributions(hasher, model, rows).get_yticklabels()]
    ['size', 'shop']
    """
    batch = _rows(hasher, X)
    refuse_other_steps(model)
    parts = Explanation(hasher._encoder, model, batch).contributions()
    names = list(map(str, parts))
    if batch.n_rows == 1:
        row = np.array([part.ravel() for part in parts.values()])
        return _largest_bars(ax, model, names, row, "contribution to the margin")
    spreads = np.array([[np.abs(part - part.mean(axis=0)).mean()] for part in parts.values()])
    return _largest_bars(ax, model, names, spreads, "mean change in the margin")


def plot_effect(
    hasher: FieldHasher, model: Any, X: Any, field: Name, *, ax: "Axes | None" = None
) -> "Axes":
    """Plot what a model has learned of one field.

    Numbers and times give a curve for each output: the field's contribution at each value in X.
    Other fields give bars, for the 20 values whose weights are largest in magnitude. Where fields
    interact, as in a factorization machine, both are means over the rows. Crosses are left out.

    Parameters
    ----------
    hasher : FieldHasher
        The hasher that the model was trained with.
    model : estimator
        As for :meth:`skftrl.FieldHasher.contributions`.
    X : table or iterable of dicts
        The rows whose values are shown.
    field : str or int
        The field's name.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, in a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes.

    Examples
    --------
    >>> from skftrl import FTRLRegressor
    >>> rows = [{"age": age} for age in range(20, 80)] * 10
    >>> hasher = FieldHasher(infer=True)
    >>> y = [-abs(row["age"] - 45) for row in rows]
    >>> model = FTRLRegressor(random_state=0).fit(hasher.fit_transform(rows), y)
    >>> ages, effects = plot_effect(hasher, model, rows, "age").lines[0].get_data()
    >>> bool(40 < ages[effects.argmax()] < 50)
    True
    """
    batch, kinds = _rows(hasher, X), hasher.kinds_
    if field not in kinds:
        raise ValueError(f"`field` must be one of {listed(kinds)}: got {field!r}.")
    explanation = Explanation(hasher._encoder, model, batch)
    if (axis := explanation.axis(field)) is None:
        ax = _largest_bars(ax, model, *explanation.mean_weights(field), "weight")
        ax.set_ylabel(str(field), parse_math=False)
        return ax
    refuse_other_steps(model)
    values, effects = _means_at(axis, explanation.contributions()[field].reshape(len(axis), -1))
    ax = _axes(ax)
    lines = ax.plot(values, effects, marker="." if len(values) < 50 else "")
    ax.set_xlabel(str(field), parse_math=False)
    _space_ticks(ax, values)
    ax.set(ylabel="contribution to the margin")
    if len(lines) > 1:
        for text in ax.legend(lines, _outputs(model, len(lines))).get_texts():
            text.set_parse_math(False)
    return ax


def plot_search(search: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Plot each candidate's progressive loss against its number of non-zero weights.

    A line joins the candidates that beat every smaller one, and a star marks the best.

    Parameters
    ----------
    search : ProgressiveSearch
        A fitted search, or a pipeline that ends in one.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, in a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes.

    Examples
    --------
    >>> from skftrl import FTRLRegressor
    >>> X = np.random.RandomState(0).randn(1000, 20)
    >>> search = ProgressiveSearch(FTRLRegressor(), {"l1": [0, 10, 100]}).fit(X, X[:, 0])
    >>> plot_search(search).get_xlabel()
    'non-zero weights'
    """
    search = _last_step(search, ProgressiveSearch, "`search` must be a ProgressiveSearch")
    results, best = search.results_, search.best_index_
    sizes, losses = results["n_nonzero"], results["progressive_loss"]
    order = np.lexsort((losses, sizes))
    front = order[losses[order] == np.fmin.accumulate(losses[order])]
    ax = _axes(ax)
    (line,) = ax.plot(sizes[front], losses[front], label="best for its size")
    ax.scatter(sizes, losses, s=16, color=line.get_color(), alpha=0.5, label="candidates")
    ax.plot(sizes[best], losses[best], "*", markersize=14, color="C1", label="best")
    ax.set_xscale("symlog", linthresh=1)  # a candidate may have no weights
    ax.autoscale_view()
    ax.set(xlabel="non-zero weights", ylabel="progressive loss")
    ax.legend()
    return ax


def _axes(ax: "Axes | None") -> "Axes":
    return ax or require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]


def _means_at(axis: np.ndarray, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct numbers or times, rising, and the mean of the parts at each."""
    present = ~np.isnan(axis)
    distinct, which, counts = np.unique(axis[present], return_inverse=True, return_counts=True)
    sums = np.zeros((len(distinct), parts.shape[1]))
    np.add.at(sums, which, parts[present])
    return distinct, sums / counts[:, None]


def _space_ticks(ax: "Axes", values: np.ndarray) -> None:
    """By default, the labels of dates and of long numbers run into each other."""
    if values.dtype.kind == "M":
        dates = require("matplotlib.dates", "plot")
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ax.locator_params(axis="x", nbins=4)


def _bars(ax: "Axes | None", labels: Any, lengths: np.ndarray, meaning: str) -> "Axes":
    ax = _axes(ax)
    ax.barh(range(len(lengths)), lengths, color=["C0" if x > 0 else "C3" for x in lengths])
    ax.set_yticks(range(len(lengths)), labels, parse_math=False)  # a name may hold dollar signs
    ax.yaxis.set_inverted(True)
    ax.set(xlabel=meaning)
    return ax


def _largest_bars(
    ax: "Axes | None", model: Any, names: list[str], lengths: np.ndarray, meaning: str
) -> "Axes":
    """`lengths` has a row for each name, and a column for each output."""
    largest = np.argsort(-np.abs(lengths), axis=None, kind="stable")[:_MOST_BARS]
    n_outputs = lengths.shape[1]
    endings = [f" ({output})" for output in _outputs(model, n_outputs)] if n_outputs > 1 else [""]
    labels = [names[i // n_outputs] + endings[i % n_outputs] for i in largest]
    return _bars(ax, labels, lengths.ravel()[largest], meaning)


def _outputs(model: Any, n_outputs: int) -> list[str]:
    return list(map(str, getattr(final_estimator(model), "classes_", range(n_outputs))))


def _rows(hasher: Any, X: Any) -> Rows:
    if not hasattr(hasher, "contributions"):
        raise TypeError(f"`hasher` must be a FieldHasher: got {type(hasher).__name__}.")
    check_is_fitted(hasher)
    batch = as_rows(X)
    if not batch.n_rows:
        raise ValueError("X has no rows, so there is nothing to plot.")
    return batch


def _estimator(model: Any) -> Any:
    wanted = "`model` must be a skftrl classifier or regressor (of a search, its `best_estimator_`)"
    return _last_step(model, BaseFTRL, wanted)


def _last_step(model: Any, kind: type, wanted: str) -> Any:
    while isinstance(model, Pipeline):
        model = model[-1]
    if not isinstance(model, kind):
        raise TypeError(f"{wanted}, or a pipeline that ends in one: got {type(model).__name__}.")
    check_is_fitted(model)
    return model
