"""The one pass of a `partial_fit`, and the predictions that it can make on the way."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._input.batch import Batch, RowIndices, some_rows
from .._input.parameters import choice
from .._input.targets import Labels
from .._model.calibration import Calibration
from .._model.outputs import from_margins, methods_of
from .._model.predictor import Predictor
from .._rates import race
from .._rates.multipliers import Multipliers, RowMultipliers
from .._rates.resizing import resize_rates
from .._rates.scores import Scores
from .._settings import Settings
from .._utils.types import MatrixLike
from .._utils.warn import warn
from .blocks import OnProgress, PassOptions
from .call import Call
from .history import History
from .learner import Learner, cut
from .prepare import prepare
from .start import rows_per_scaler_update

_SCORED_ROWS = 2**13  # of a call, at most
_SERVED_ROWS, _SERVED_SHARE = 500, 1 / 16  # of a call, whichever is more
_FEWEST_OF_ONE_LABEL = 8
_IMPOSSIBLE = 1e-15  # as the chance of a batch's labels
# After n rows, a batch is learned `_REPLAY_BUDGET / sqrt(n)` times, and at most `_MOST_PASSES`.
_REPLAY_BUDGET, _MOST_PASSES = 400, 4
_FEWEST_REPLAYED = 32  # rows of a call; to repeat fewer would only raise the rate
_EPOCHS_APART = 2**40  # so that a replay is never shuffled as a later call is
# Measuring the size of the rows takes longer than learning one, so most small calls skip it.
_SIZED_AT_FIRST, _SIZED_EVERY = 32, 128  # steps


def check_method(method: object, settings: Settings) -> str:
    return choice("method", method, methods_of(settings.reader.is_classifier, settings.loss))


def prepare_batch(
    learner: Learner | None, call: Call
) -> tuple[Learner, Multipliers | RowMultipliers | None]:
    """Return the learner for a call, and its multipliers. The caller sets its new schema."""
    if learner is None or not learner.is_prepared_for(call.settings, call.schema):
        prepared = prepare(learner, call)
        return prepared.learner, prepared.multipliers
    return learner, learner.prepare_batch(call.batch)


def learn(
    learner: Learner,
    batch: Batch,
    multipliers: Multipliers | RowMultipliers | None,
    report: OnProgress | None,
    method: str | None = None,
) -> np.ndarray | None:
    """Make the pass. With a `method`, return what that gave for each row before it was learned."""
    if method is None:
        if len(batch.rows):  # a call without rows has only brought classes
            learn_call(learner, batch, multipliers, report, None)
        return None
    return predicting(
        learner, batch, method, partial(learn_call, learner, batch, multipliers, report)
    )


def predicting(
    learner: Predictor,
    batch: Batch,
    method: str | None,
    learn_rows: Callable[[np.ndarray | None], None],
) -> np.ndarray | None:
    """Call `learn_rows`, which writes each row's margins, and turn those into predictions."""
    if method is None:
        if len(batch.rows):
            learn_rows(None)
        return None
    # These rows will move the shifts, which must not flatter their own predictions.
    n_rows, shifts = batch.X.n_rows, learner.shifts
    margins = np.empty((n_rows, learner.state.n_outputs))
    if len(batch.rows) < n_rows:  # a row of weight 0 is predicted before any is learned
        absent = np.setdiff1d(np.arange(n_rows, dtype=np.int64), batch.rows, assume_unique=True)
        margins[absent] = learner.margins(batch.X, absent, len(absent))
    if len(batch.rows):
        learn_rows(margins)
    if shifts is not None:
        margins += shifts
    if batch.offsets is not None:
        margins += batch.offsets
    return from_margins(method, learner.loss, learner.schema.targets, margins)


def learn_call(
    learner: Learner,
    batch: Batch,
    multipliers: Multipliers | RowMultipliers | None,
    report: OnProgress | None,
    margins: np.ndarray | None,
) -> None:
    """Learn a batch, and update all that follows a stream: scales, rates, averages and shifts."""
    if learner.race and learner.state.n_replicas == 1 and learner.state.t >= learner.race.opens_at:
        race.open_if_cheap(learner, batch)
    n_rows, scores = len(batch.rows), learner.scores
    options = PassOptions(multipliers, report)
    options.updates_scaler, options.margins = True, margins  # keywords would slow a single row
    is_ranking_due, losses_before = False, None
    if scores is not None:
        is_ranking_due = scores.begin_call(learner.state.t, n_rows)
        if scores.are_served and n_rows > 1:
            _score_before_learning(learner, scores, batch)
        else:  # each row is scored just before it is learned
            options.scores = scores.totals
            if learner.race is None:  # a search also keeps the losses in the user's units
                losses_before = learner.history.fresh.copy()
        if learner.race is not None and not scores.are_served:
            options.report = _picking_best_after_blocks(learner, report)
    if (calibration := learner.calibration) is not None and learner.state.t:
        _count_served_errors(learner, calibration, batch, options)
    if n_rows == 1:
        _update_scales_and_rates(learner, batch, batch.rows)
        learner.learn_row(batch, options)
        if (averaging := learner.averaging) is not None:
            averaging.n_waiting += 1
            if averaging.count_call(learner.auto_params.sizes.length):
                averaging.update(learner.state, learner.recency())
    else:
        _learn_in_chunks(learner, batch, options)
    if calibration is not None:
        calibration.update_shifts(learner.state.target_scaler, learner.state.t, n_rows)
    if scores is not None:
        if losses_before is not None:
            scores.add_losses(learner.history.fresh, less=losses_before)
        race.after_call(learner, batch, is_ranking_due)


def _score_before_learning(learner: Learner, scores: Scores, batch: Batch) -> None:
    """Add each replica's loss on the batch, or on a sample of a large one, to its score."""
    n_rows = len(batch.rows)
    sample = some_rows(batch.rows, _SCORED_ROWS, 0) if n_rows > _SCORED_ROWS else batch.rows
    found, n_for_each = learner.evaluate(batch.with_rows(sample)), n_rows / len(sample)
    scores.totals += found.scores * n_for_each
    if learner.race is None:
        scores.add_losses(found.totals * n_for_each)


def _count_served_errors(
    learner: Learner, calibration: Calibration, batch: Batch, options: PassOptions
) -> None:
    """Count the errors that the model, or each candidate of a search, would have served."""
    state, rows = learner.state, batch.rows
    errors = calibration.latest or calibration.start_counting(state.target_scaler)
    if len(rows) == 1 and not state.averages and batch.sample_weight is None:
        options.errors = errors  # learning a row begins with predicting it
    else:
        sample = served_sample(rows, state.t)
        n_for_each = len(rows) / len(sample)
        targets = calibration.truncated(batch.targets_of(sample), n_for_each)
        _core.loops.evaluate(state, batch.X, sample, targets, np.zeros(2), None, errors, n_for_each)
    errors.n_rows += len(rows)


def served_sample(rows: RowIndices, step: int) -> RowIndices:
    """Pick the rows of a call that are predicted before any is learned, to score the model.

    Each call picks others, as a stream may bring the same shops or sensors in the same order.
    """
    n_served = max(_SERVED_ROWS, int(_SERVED_SHARE * len(rows)))
    return some_rows(rows, n_served, step) if len(rows) > n_served else rows


def replay(
    learner: Learner, batch: Batch, multipliers: Multipliers | RowMultipliers | None
) -> None:
    """Learn the rows of a call again, as one pass over a short stream teaches a network too little.

    These passes do not count as steps. A network that forgets, or that began with a `fit` of
    several passes, makes none.
    """
    state, rows, step = learner.state, batch.rows, learner.state.t
    n_passes = min(round(_REPLAY_BUDGET / step**0.5), _MOST_PASSES)
    if len(rows) < _FEWEST_REPLAYED or state.half_life or not learner.auto_params.is_one_pass:
        return
    unrecorded = replace(learner, history=History(1, stride=None))
    for number in range(1, n_passes):
        order = learner.order_of(rows, learner.n_passes + number * _EPOCHS_APART)
        try:
            state.t = step - len(rows)
            _learn_and_average(unrecorded, batch, order, PassOptions(multipliers, repeated=True))
        finally:
            state.t = step


def _learn_in_chunks(learner: Learner, batch: Batch, options: PassOptions) -> None:
    """Learn a batch in chunks. The scaler sees each chunk just before it is learned."""
    rows, size, start = learner.next_order(batch.rows), rows_per_scaler_update(learner), 0
    running_scaler, has_replicas = learner.running_scaler, learner.scores is not None
    if not has_replicas:  # which are ranked after each block, and so need the frequent marks
        learner.history.make_room(learner.state.t + len(rows))
    while start < len(rows):
        if not has_replicas and (
            running_scaler is None or running_scaler.is_idle(learner.state, batch.X)
        ):
            size = len(rows)  # nothing has to be done between stretches
        _update_scales_and_rates(learner, batch, batch.rows[start : start + size])
        _learn_and_average(learner, batch, rows[start : start + size], options)
        start += size


def _learn_and_average(
    learner: Learner, batch: Batch, rows: RowIndices, options: PassOptions
) -> None:
    """Learn some rows, and update the averaged weights as often as is due on the way."""
    if (averaging := learner.averaging) is None:
        learner.learn_rows(batch, rows, options)
        return
    n_updates = averaging.count_call(len(rows) * learner.auto_params.sizes.length)
    for part in cut(rows, n_updates or 1):
        step = learner.state.t
        try:
            learner.learn_rows(batch, part, options)
        finally:  # after Ctrl-C too, or the first rows would never predict
            averaging.n_waiting += learner.state.t - step
            if n_updates:
                averaging.update(learner.state, learner.recency())


def _update_scales_and_rates(learner: Learner, batch: Batch, rows: RowIndices) -> None:
    """Let the scaler and the automatic rates see the rows that are about to be learned."""
    running_scaler, step = learner.running_scaler, learner.state.t
    if running_scaler is not None and running_scaler.updated_until <= step:
        running_scaler.update(learner.state, batch.X, rows)
    is_due = step < _SIZED_AT_FIRST or step % _SIZED_EVERY + len(rows) >= _SIZED_EVERY
    if not is_due and learner.averaging and learner.sizes:
        is_due = learner.sizes.may_be_far_longer(batch.X)
    if is_due and step:
        resize_rates(learner, batch, rows)


def _picking_best_after_blocks(learner: Learner, report: OnProgress | None) -> OnProgress:
    """Wrap `report`, so that a long first call predicts with its best replica so far."""

    def after_block(n_rows: int) -> None:
        if learner.state.t >= race.FEWEST_ROWS:
            race.pick_best(learner)
        if report is not None:
            report(n_rows)

    return after_block


def warn_of_one_label(learner: Learner, batch: Batch) -> None:
    """Warn, once, if a batch has only one label and the earlier rows make that very unlikely."""
    labels, rows, y = learner.schema.targets, batch.rows, batch.y
    if len(rows) < _FEWEST_OF_ONE_LABEL or learner.has_warned or not isinstance(labels, Labels):
        return
    if labels.multilabel or (y[rows[0]] != y[rows[-1]]) or np.ptp(batch.targets_of(rows)[0]):
        return
    counts, number = learner.state.target_scaler.class_counts(len(labels.classes)), int(y[rows[0]])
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
    settings: Settings,
    method: str,
    X: MatrixLike,
    y: MatrixLike,
    classes: Any,
    offset: ArrayLike | None,
) -> np.ndarray:
    """Predict a first batch in which no row counts, so that there is still no model."""
    data = replace(settings.reader, constraints=None).read(None, X, y, classes, None, offset)
    if data is None:
        has_columns = classes is not None and method.endswith("proba")
        n_columns = len(np.unique(classes)) if has_columns else len(settings.loss.quantiles)
        return np.empty((0, n_columns) if n_columns else 0)
    margins = np.zeros((data.batch.X.n_rows, data.schema.targets.n_outputs))
    if data.batch.offsets is not None:
        margins += data.batch.offsets
    return from_margins(method, settings.loss, data.schema.targets, margins)
