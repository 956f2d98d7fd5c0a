"""The one pass of a `partial_fit`, and the predictions that it can make on the way."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._core import codes
from .._input.batch import Batch, Rows, some_rows
from .._input.parameters import choice
from .._input.targets import Labels
from .._model.outputs import methods_of, output_function
from .._utils.warn import warn
from . import race
from .automatic import followed_at_once, sized_for
from .learner import Learner, Pass, Report
from .multipliers import Multipliers, RowMultipliers
from .scales import has_doubled
from .settings import Settings

_SCORED_ROWS = 2**13  # of a call, at most
_FEWEST_OF_ONE_LABEL = 8
_IMPOSSIBLE = 1e-15  # as the chance of a batch's labels
_AFTER_A_LEAP = 1e-3  # what scores count for once a column has changed its unit
_RESIZING = 1.5  # the ratio of two norms of the rows that is worth new rates


def check_method(method: Any, settings: Settings) -> str:
    return choice("method", method, methods_of(settings.reader.is_classifier, settings.loss))


def learn(
    learner: Learner,
    batch: Batch,
    multipliers: Multipliers | RowMultipliers | None,
    report: Report | None,
    method: str | None = None,
) -> np.ndarray | None:
    """Make the pass. With a `method`, return what that gave for each row before it was learned."""
    if method is None:
        if len(batch.rows):  # a call without rows has only brought classes
            _learn(learner, batch, multipliers, report, None)
        return None
    n_rows = batch.X.n_rows
    margins = np.empty((n_rows, learner.state.n_outputs))
    if len(batch.rows) < n_rows:  # a row of weight 0 is predicted before any is learned
        absent = np.setdiff1d(np.arange(n_rows, dtype=np.int64), batch.rows, assume_unique=True)
        margins[absent] = learner.margins(batch.X, absent, len(absent))
    if len(batch.rows):
        _learn(learner, batch, multipliers, report, margins)
    if batch.offsets is not None:
        margins += batch.offsets
    return output_function(method, learner.loss, learner.schema.targets)(margins)


def _learn(
    learner: Learner,
    batch: Batch,
    multipliers: Multipliers | RowMultipliers | None,
    report: Report | None,
    margins: np.ndarray | None,
) -> None:
    if learner.race and learner.state.n_lanes == 1 and learner.state.t >= learner.race.opens_at:
        race.open_if_cheap(learner, batch)
    n_rows, scores, by_row, is_due = len(batch.rows), learner.scores, None, False
    if scores is not None:
        is_due = scores.begin_call(learner.state.t, n_rows)
        if scores.are_served and n_rows > 1:
            sample = some_rows(batch.rows, _SCORED_ROWS, 0) if n_rows > _SCORED_ROWS else batch.rows
            found = learner.evaluate(batch._replace(rows=sample)).scores
            scores.totals += found * (n_rows / len(sample))
        else:
            by_row = scores.totals
        if learner.race is not None and not scores.are_served:
            report = _leading_on_the_way(learner, report)
    how = Pass(multipliers, report, False, True, by_row, margins)
    if n_rows == 1:
        _follow_columns(learner, batch, batch.rows)
        learner.learn_row(batch, how)
    else:
        _learn_in_stretches(learner, batch, how)
    if scores is not None:
        race.after_call(learner, batch, is_due)


def _learn_in_stretches(learner: Learner, batch: Batch, how: Pass) -> None:
    """The scales look at each stretch of rows just before it is learned."""
    rows, size, start = learner.next_order(batch.rows), followed_at_once(learner), 0
    watch, has_lanes = learner.watch, learner.scores is not None
    if not has_lanes:  # whose lead is reviewed at the end of each block, and so at each mark
        learner.history.make_room(learner.state.t + len(rows))
    while start < len(rows):
        if not has_lanes and (watch is None or watch.is_idle(learner.state, batch.X)):
            size = len(rows)  # nothing has to be done between stretches
        _follow_columns(learner, batch, batch.rows[start : start + size])
        learner.learn_rows(batch, rows[start : start + size], how)
        start += size


def _follow_columns(learner: Learner, batch: Batch, rows: Rows) -> None:
    watch, state = learner.watch, learner.state
    if watch is None or watch.followed_until > state.t:
        return
    scales = state.standardizer
    watch.follow(state, batch.X, rows)
    if state.standardizer is not scales and learner.scores is not None:
        learner.scores.totals *= _AFTER_A_LEAP if state.standardizer.has_leapt_from(scales) else 1
    if state.t < codes.WINDOW:
        _resize(learner, batch, rows)


def _leading_on_the_way(learner: Learner, report: Report | None) -> Report:
    """A long first call need not wait for its end to answer with its best lane."""

    def after_block(n_rows: int) -> None:
        if learner.state.t >= race.FEWEST_ROWS:
            race.take_lead(learner)
        if report is not None:
            report(n_rows)

    return after_block


def _resize(learner: Learner, batch: Batch, rows: Rows) -> None:
    """The first rows may have been of an unusual size, or too few to have their scales yet."""
    old, step = learner.choices, learner.state.t
    is_automatic = old.is_chosen.any() or "factors" in learner.state.tables
    if not (is_automatic and has_doubled(step, step + len(rows))) or learner.horizon is not None:
        return
    new = sized_for(learner, batch, rows, 1)
    if not 1 / _RESIZING < (ratio := old.row_norm / new.row_norm) < _RESIZING:
        learner.choices = replace(new, rates=old.rates * np.where(old.is_chosen, ratio, 1))
        learner.state = learner.choices.applied_to(learner.state, learner.candidates)


def warn_of_one_label(learner: Learner, batch: Batch) -> None:
    """Say once that a batch has only one label, if the rows so far make that all but impossible."""
    labels, rows, y = learner.schema.targets, batch.rows, batch.y
    if len(rows) < _FEWEST_OF_ONE_LABEL or learner.has_warned or not isinstance(labels, Labels):
        return
    if labels.multilabel or (y[rows[0]] != y[rows[-1]]) or np.ptp(batch.targets_of(rows)[0]):
        return
    counts, number = learner.state.levels.class_counts(len(labels.classes)), int(y[rows[0]])
    # Laplace's rule of succession, row by row: it takes many rows to be sure of a share.
    earlier = np.arange(min(len(rows), 10**6))
    chance = np.log((counts[number] + earlier + 1) / (counts.sum() + earlier + 2)).sum()
    if chance < np.log(_IMPOSSIBLE):
        warn(
            f"All {len(rows)} rows of this batch have the label {labels.classes.tolist()[number]!r}"
            f", which {counts[number] / counts.sum():.2%} of earlier rows had. The model learns "
            "them, and will now predict that label too often. If these labels came late, or this "
            "class is new, mix in other rows in their usual proportion."
        )
        learner.has_warned = True


def predict_unlearned(
    settings: Settings, method: str, X: Any, y: Any, classes: Any, offset: Any
) -> np.ndarray:
    """The answers for a first batch in which no row counts, so that there is still no model."""
    data = settings.reader.read(None, X, y, classes, None, offset)
    if data is None:
        has_columns = classes is not None and method.endswith("proba")
        return np.empty((0, len(np.unique(classes))) if has_columns else 0)
    margins = np.zeros((data.batch.X.n_rows, data.schema.targets.n_outputs))
    if data.batch.offsets is not None:
        margins += data.batch.offsets
    return output_function(method, settings.loss, data.schema.targets)(margins)
