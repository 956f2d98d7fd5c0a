"""Plots of models, schedules and searches. They need the extra ``plot``."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ._base import BaseFTRL
from ._input.parameters import integer
from ._search import ProgressiveSearch
from ._utils.optional import require
from .schedules import Schedule, _as_schedule

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["plot_progress", "plot_schedule", "plot_search", "plot_weights"]

_MOST_POINTS = 2000  # of a curve: more than a figure has pixels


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
    """Plot a schedule's factor on the learning rate.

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
    factors = np.broadcast_to(lasting(t), t.shape)
    by_pass = lasting.unit == "epoch"
    ax = _axes(ax)
    ax.plot(t, factors, marker="o" if by_pass else "", label=" ".join(str(schedule).split()))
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
    coef = model._sparse_coef().tocoo()
    largest = np.argsort(-np.abs(coef.data), kind="stable")[:top]
    weights, columns = coef.data[largest], coef.col[largest]
    labels = [f"x{j}" for j in columns] if names is None else np.asarray(names, object)[columns]
    if coef.shape[0] > 1:
        outputs = getattr(model, "classes_", np.arange(coef.shape[0]))[coef.row[largest]]
        labels = [f"{label} ({output})" for label, output in zip(labels, outputs, strict=True)]
    ax = _axes(ax)
    ax.barh(range(len(weights)), weights, color=["C0" if w > 0 else "C3" for w in weights])
    ax.set_yticks(range(len(weights)), labels, parse_math=False)  # a name may hold dollar signs
    ax.yaxis.set_inverted(True)
    ax.set(xlabel="weight")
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
