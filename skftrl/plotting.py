"""Plots of models, fields, schedules and searches. They need the extra ``plot``."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ._base import BaseFTRL, model_of
from ._hashing import FieldHasher
from ._hashing.explain import Explanation
from ._hashing.kinds import Name
from ._hashing.labels import column_label
from ._hashing.layout import Layout
from ._hashing.parameters import listed
from ._hashing.rows import Rows, as_rows
from ._hashing.weights import refuse_other_steps
from ._input.parameters import integer
from ._plotting.bars import axes_or_new, draw_bars, draw_largest_bars
from ._plotting.curves import EFFECT, draw_number_effect
from ._plotting.times import draw_time_effect
from ._search import ProgressiveSearch
from ._utils.pipelines import final_estimator, final_step, steps_of
from ._utils.types import RawRows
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

Step = TypeVar("Step")

_MOST_POINTS = 2000  # of a curve: more than a figure has pixels


def plot_progress(model: BaseEstimator, *, ax: "Axes | None" = None) -> "Axes":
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
    ax = axes_or_new(ax)
    (recent,) = ax.plot(history["t"], history["loss"], alpha=0.4, label="recent rows")
    ax.plot(history["t"], history["progressive_loss"], c=recent.get_color(), label="progressive")
    ax.set(xlabel="rows learned", ylabel=model_of(model).loss.name)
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
    lasting = _as_schedule(schedule)._with_length(n_steps)
    t = np.linspace(0, n_steps - 1, min(n_steps, _MOST_POINTS)).round().astype(np.int64)
    multipliers = np.broadcast_to(lasting(t), t.shape)
    by_pass = lasting.unit == "epoch"
    ax = axes_or_new(ax)
    ax.plot(t, multipliers, marker="o" if by_pass else "", label=" ".join(str(schedule).split()))
    ax.set(xlabel="pass" if by_pass else "rows learned", ylabel="factor on learning_rate")
    return ax


def plot_weights(
    model: BaseEstimator,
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
        else ``x0``, ``x1`` and so on. After a pipeline's `FieldHasher`, a bar names its field, and
        its hour, knot or bucket. A bucket's value cannot be told without rows: `plot_effect` and
        :meth:`skftrl.FieldHasher.explain` take those.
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
    layout = _layout_before(model) if feature_names is None else None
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
    if names is not None:
        labels = list(np.asarray(names, object)[columns])
    elif layout is not None and layout.n_columns == model.n_features_in_:
        labels = [column_label(layout, column) for column in columns.tolist()]
    else:
        labels = [f"x{column}" for column in columns]
    if coef.shape[0] > 1:
        outputs = np.array(_outputs(model, coef.shape[0]))[coef.row[largest]]
        labels = [f"{label} ({output})" for label, output in zip(labels, outputs, strict=True)]
    draw_bars(ax := axes_or_new(ax), labels, weights, "weight")
    return ax


def plot_contributions(
    hasher: FieldHasher,
    model: BaseEstimator,
    X: RawRows,
    *,
    background: RawRows | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot how much each field and cross moves the margin, for the 20 that move it most.

    For a single row, each bar shows a field's value, and how far that moves the margin from what
    the field adds on average in `background`. These are the reasons why the row differs from a
    usual one. Without `background`, the bars are the row's contributions as they are.

    For many rows, a bar is the mean distance of the field's contribution from its usual one, over
    the rows and the outputs. What is the same in every row does not count, as the intercept could
    hold it.

    Parameters
    ----------
    hasher : FieldHasher
        The hasher that the model was trained with.
    model : estimator
        As for :meth:`skftrl.FieldHasher.contributions`.
    X : table or iterable of dicts
        The rows.
    background : table or iterable of dicts, default=None
        The rows that say what is usual, such as a sample of the training rows. For many rows, the
        default is X.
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
    >>> ax = plot_contributions(hasher, model, rows[9:10], background=rows)
    >>> ax.get_yticklabels()[0].get_text(), round(float(ax.patches[0].get_width()), 1)
    ('size = 9', 4.5)
    """
    batch = _rows(hasher, X)
    refuse_other_steps(model)
    explanation = Explanation(hasher._encoder, model, batch)
    parts = _by_field(explanation)
    usual = None
    if background is not None:
        rows = _rows(hasher, background, "`background`")
        usual = _by_field(Explanation(hasher._encoder, model, rows)).mean(axis=1, keepdims=True)
    if batch.n_rows > 1:
        names, meaning = list(map(str, explanation.values_in(0))), "mean change in the margin"
        usual = parts.mean(axis=1, keepdims=True) if usual is None else usual
        lengths = np.abs(parts - usual).mean(axis=(1, 2))[:, None]
    else:
        names = [f"{name} = {value}" for name, value in explanation.values_in(0).items()]
        meaning = EFFECT if usual is None else "margin, beside that of a usual row"
        lengths = (parts if usual is None else parts - usual)[:, 0]
    outputs = _outputs(model, lengths.shape[1])
    draw_largest_bars(ax := axes_or_new(ax), names, outputs, lengths, meaning)
    return ax


def plot_effect(
    hasher: FieldHasher, model: BaseEstimator, X: RawRows, field: Name, *, ax: "Axes | None" = None
) -> "Axes":
    """Plot what a model has learned of one field.

    A number gives a curve for each output: the field's contribution at each value in X, or in
    groups of rows if there are over 100 values. Grey bars show where the rows lie, and a dashed
    line is for missing values. If the field is skewed, the axis follows its quantiles.

    A time gives such a curve too. With over 100 times, that is the trend, and two panels below it
    show what the hour and the weekday add, if the times span a few days or weeks.

    Other fields give bars, for the 20 values whose weights are largest in magnitude. Where fields
    interact, as in a factorization machine, all are means over the rows. Crosses are left out.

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
        The axes. A time's panels are further axes of its figure, within the room that it had.

    Examples
    --------
    >>> from skftrl import FTRLRegressor
    >>> rows = [{"age": age} for age in range(20, 80)] * 10
    >>> hasher = FieldHasher(infer=True)
    >>> y = [-abs(row["age"] - 45) for row in rows]
    >>> model = FTRLRegressor(random_state=0).fit(hasher.fit_transform(rows), y)
    >>> ages, effects = plot_effect(hasher, model, rows, "age").lines[0].get_data()
    >>> print(ages[effects.argmax()])  # the age at which the effect peaks
    45.0
    """
    batch, kinds = _rows(hasher, X), hasher.kinds_
    if field not in kinds:
        raise ValueError(f"`field` must be one of {listed(kinds)}: got {field!r}.")
    explanation = Explanation(hasher._encoder, model, batch)
    if (axis := explanation.axis(field)) is None:
        labels, weights = explanation.mean_weights(field)
        outputs = _outputs(model, weights.shape[1])
        draw_largest_bars(ax := axes_or_new(ax), labels, outputs, weights, "weight")
        ax.set_ylabel(str(field), parse_math=False)
        return ax
    refuse_other_steps(model)
    parts = explanation.contributions()[field].reshape(len(axis), -1)
    ax, outputs = axes_or_new(ax), _outputs(model, parts.shape[1])
    if axis.dtype.kind == "M":
        has_calendar = not explanation.field(field).is_monotone
        draw_time_effect(ax, axis, parts, outputs, has_calendar)
    else:
        draw_number_effect(ax, axis, parts, outputs)
    is_duration = explanation.field(field).format().get("is_duration")
    ax.set_xlabel(f"{field} (seconds)" if is_duration else str(field), parse_math=False)
    return ax


def plot_search(search: BaseEstimator, *, ax: "Axes | None" = None) -> "Axes":
    """Plot each candidate's loss against its number of non-zero weights.

    That is the progressive loss after `fit`, and the served loss after `partial_fit`. A line joins
    the candidates that beat every smaller one, and a star marks the best.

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
    ranked_by = "served_loss" if "served_loss" in results else "progressive_loss"
    sizes, losses = results["n_nonzero"], results[ranked_by]
    order = np.lexsort((losses, sizes))
    front = order[losses[order] == np.fmin.accumulate(losses[order])]
    ax = axes_or_new(ax)
    (line,) = ax.plot(sizes[front], losses[front], label="best for its size")
    ax.scatter(sizes, losses, s=16, color=line.get_color(), alpha=0.5, label="candidates")
    ax.plot(sizes[best], losses[best], "*", markersize=14, color="C1", label="best")
    ax.set_xscale("symlog", linthresh=1)  # a candidate may have no weights
    ax.autoscale_view()
    ax.set(xlabel="non-zero weights", ylabel=ranked_by.replace("_", " "))
    ax.legend()
    return ax


def _by_field(explanation: Explanation) -> np.ndarray:
    """The contributions, with an axis each for the fields, the rows and the outputs."""
    parts = np.array(list(explanation.contributions().values()))
    return parts.reshape(*parts.shape[:2], -1)


def _outputs(model: BaseEstimator, n_outputs: int) -> list[str]:
    """The names of a model's outputs: its classes, its quantiles or their numbers."""
    final = final_estimator(model)
    if isinstance(final, BaseFTRL) and (quantiles := model_of(final).loss.quantiles):
        return [f"quantile {level:g}" for level in quantiles]
    return list(map(str, getattr(final, "classes_", range(n_outputs))))


def _layout_before(model: BaseEstimator) -> Layout | None:
    """Return the layout of the fitted hasher whose output the last step reads, if there is one."""
    steps = [step for _, step in steps_of(model)]
    step = steps[-2] if len(steps) > 1 else None
    if isinstance(step, FieldHasher) and step.__sklearn_is_fitted__():
        return step._encoder.layout
    return None


def _rows(hasher: FieldHasher, X: RawRows, argument: str = "X") -> Rows:
    if not hasattr(hasher, "contributions"):
        raise TypeError(f"`hasher` must be a FieldHasher: got {type(hasher).__name__}.")
    check_is_fitted(hasher)
    batch = as_rows(X)
    if not batch.n_rows:
        raise ValueError(f"{argument} has no rows, so there is nothing to plot.")
    return batch


def _estimator(model: BaseEstimator) -> BaseFTRL:
    wanted = "`model` must be a skftrl classifier or regressor (of a search, its `best_estimator_`)"
    return _last_step(model, BaseFTRL, wanted)


def _last_step(model: BaseEstimator, kind: type[Step], wanted: str) -> Step:
    model = final_step(model)
    if not isinstance(model, kind):
        raise TypeError(f"{wanted}, or a pipeline that ends in one: got {type(model).__name__}.")
    check_is_fitted(model)
    return model
