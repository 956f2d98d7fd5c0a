"""The steps of training in rounds: learn on each shard, add up, merge.

Each is a pure function that leaves its arguments as they were, so it can be run anywhere, and
again. None knows of Dask.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .. import _core
from .._input.batch import Batch, Copy, join
from .._input.matrix import scale_warning
from .._training.history import Progress
from .._training.learner import Learner
from .._training.multipliers import Steps
from .._training.prepare import Call, start_learner
from .._training.settings import Settings
from . import merge as _merge
from .merge import Sums
from .shards import Held, Reading, Shard

# No one damping is safe on all data. The last few amount to averaging, which a regression needs
# once its errors are small: dn then understates how far each copy has gone.
DAMPINGS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 2**12, 2**16, 2**24)

_NO_MARKS = 2**62


@dataclass(frozen=True, eq=False)
class Model:
    """A learner between two rounds. Only the features that it has seen travel."""

    learner: Learner
    warning: str | None = None  # for the client to give

    def __sizeof__(self) -> int:
        return self.learner.state.weights.cells.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_model, (self.learner.to_plain(), self.learner.models, self.warning)


def _load_model(plain: dict[str, Any], models: tuple[Settings], warning: str | None) -> Model:
    learner = Learner.from_plain(plain)
    state = learner.tuning.retuned(learner.state, models, learner.targets)
    return Model(replace(learner, state=state, models=models), warning)


@dataclass(frozen=True, eq=False)
class Update:
    """What one shard has learned in a round, or several together."""

    weights: Sums
    intercept: Sums | None
    counts: np.ndarray  # the growth of the state's
    totals: np.ndarray  # of the loss
    n_rows: int

    def __sizeof__(self) -> int:
        return self.weights.nbytes


@dataclass(eq=False)
class Kept(Held):
    """The rows that choose each round's damping."""

    batch: Batch
    features: np.ndarray  # that occur in them
    narrow: Batch  # the same rows, with a column for each of those features only
    dampings: list[float]

    def _arrays(self) -> list[Any]:
        return [self.batch.X.values, self.batch.X.indices, self.narrow.X.indices, self.features]


class Round(NamedTuple):
    steps: Steps | None
    epoch: int
    n_rows: int  # of all shards


class _SharedSteps(Steps):
    """A schedule as one shard sees it: its rows, counted from 0, span the steps of the round."""

    def __init__(self, steps: Steps, first: int, pace: float) -> None:
        vars(self).update(vars(steps))
        self.first, self.pace = first, pace

    def factors(self, step: int, n_rows: int, epoch: int, n_outputs: int) -> np.ndarray:
        since = (np.arange(step, step + n_rows) * self.pace).astype(np.int64)
        return self.at(self.first + since, epoch, n_outputs)


def start(reading: Reading, settings: Settings, seed: int, *samples: Copy) -> Model:
    """A model that has learned nothing, with its rate and scale settled on rows of all shards."""
    sample = _mixed(join(list(samples)), seed)
    call = Call((settings,), reading.targets, sample, seed, settings.max_iter)
    learner = start_learner(call, sample, reading.dtype, has_warned=True)
    warning = scale_warning(sample.X.spread_over(sample.rows))
    return Model(replace(learner, has_warned=warning is not None), warning)


def keep(seed: int, *copies: Copy) -> Kept:
    rows = join(list(copies))
    # Column 0 is added so that the matrix has one, even if these rows hold nothing.
    features, columns = np.unique(np.append(rows.X.indices, 0), return_inverse=True)
    X = sp.csr_matrix((rows.X.data, columns[:-1], rows.X.indptr), (len(rows.y), len(features)))
    # The damping turns dn, which grows with the square of the rows' weights, into a curvature,
    # which grows with the weights.
    unit = 1 / np.average(rows.weights, weights=rows.weights / rows.weights.max()).item()
    dampings = [damping * unit for damping in DAMPINGS]
    narrow = rows._replace(X=X).as_batch()
    return Kept(_mixed(rows, seed), features.astype(np.int64), narrow, dampings)


def _mixed(rows: Copy, seed: int) -> Batch:
    """Rows of several shards in random order, as the shards may be sorted by class."""
    order = np.arange(len(rows.y), dtype=np.int64)
    _core.loops.shuffle(order, seed, 0)
    return rows.as_batch()._replace(rows=order)


def learn(now: Round, part: slice, model: Model, shard: Shard) -> Update:
    """Learn a part of a shard's rows, on a copy of the model."""
    before, rows = model.learner.state, np.asarray(shard.batch.rows[part])
    if now.epoch and model.learner.models[0].shuffle:  # the shard is stored shuffled once
        rows = rows.copy()
        _core.loops.shuffle(rows, shard.seed, now.epoch)
    state, progress = before.map_tables(_merge.duplicate, t=0), Progress(before.n_lanes)
    progress.stride = _NO_MARKS
    learner = replace(model.learner, state=state, progress=progress, n_passes=now.epoch + 1)
    steps = now.steps and _SharedSteps(now.steps, before.t, now.n_rows / len(rows))
    learner.learn_rows(shard.batch, rows, steps)
    intercept = None
    if before.intercept is not None and state.intercept is not None:
        intercept = _merge.changes(before.intercept, state.intercept)
    return Update(
        _merge.changes(before.weights, state.weights),
        intercept,
        state.counts - before.counts,
        progress.fresh,
        len(rows),
    )


def add(*updates: Update) -> Update:
    intercepts = [update.intercept for update in updates if update.intercept is not None]
    return Update(
        _merge.add([update.weights for update in updates]),
        _merge.add(intercepts) if intercepts else None,
        np.sum([update.counts for update in updates], axis=0),
        np.sum([update.totals for update in updates], axis=0),
        sum(update.n_rows for update in updates),
    )


def merge(now: Round, model: Model, kept: Kept | None, *updates: Update) -> Model:
    """The model after a round."""
    learner, update = model.learner, add(*updates)
    before = learner.state
    damping = 1.0 if kept is None else _best_damping(learner, update, kept)
    state = replace(
        before,
        weights=_merge.merged(before.weights, update.weights, damping),
        intercept=_merged_intercept(learner, update, damping),
        counts=before.counts + update.counts,
        t=before.t + update.n_rows,
    )
    progress = _progress_after(learner, update, repeated=now.epoch > 0)
    return replace(model, learner=replace(learner, state=state, progress=progress))


def _merged_intercept(learner: Learner, update: Update, damping: float) -> Any:
    intercept = learner.state.intercept
    return intercept and update.intercept and _merge.merged(intercept, update.intercept, damping)


def _best_damping(learner: Learner, update: Update, kept: Kept) -> float:
    tables = _merge.excerpts(learner.state.weights, update.weights, kept.features, kept.dampings)
    losses = []
    for damping, weights in zip(kept.dampings, tables, strict=True):
        intercept = _merged_intercept(learner, update, damping)
        trial = replace(learner, state=replace(learner.state, weights=weights, intercept=intercept))
        losses.append(trial.standard_losses(trial.evaluate(kept.narrow)).item())
    return kept.dampings[np.nan_to_num(losses, nan=np.inf).argmin()]


def _progress_after(learner: Learner, update: Update, repeated: bool) -> Progress:
    """The rows of a round have no order, so its loss is spread evenly over its steps."""
    progress, first = _own_progress(learner), learner.state.t
    totals = progress.repeated if repeated else progress.fresh
    before, last = totals.copy(), first + update.n_rows
    progress.make_room(last)
    for step in range(first - first % progress.stride + progress.stride, last + 1, progress.stride):
        totals[:] = before + update.totals * ((step - first) / update.n_rows)
        progress.mark(step)
    totals[:] = before + update.totals
    return progress


def _own_progress(learner: Learner) -> Progress:
    return learner.progress.select(range(learner.state.n_lanes))


def end_pass(steps: Steps | None, model: Model, kept: Kept | None) -> Model:
    """Count the pass, and learn the rows that its rounds kept back."""
    learner = copy(model.learner)
    learner.n_passes += 1
    learner.progress = _own_progress(learner)
    if kept is not None:
        learner.state = learner.state.map_tables(_merge.duplicate)
        learner.learn_rows(kept.batch, kept.batch.rows, steps, repeated=learner.n_passes > 1)
    return replace(model, learner=learner)


def watch(model: Model, shard: Shard) -> np.ndarray:
    """The totals of the loss on a shard's rows for early stopping."""
    return model.learner.evaluate(shard.batch._replace(rows=shard.watched))


def status(model: Model) -> tuple[int, float]:
    """The number of rows learned, and the latest loss."""
    learner = model.learner
    history = learner.progress.history(learner.state.t, learner.scaling.loss_units)
    return learner.state.t, history["loss"][-1]


def parts(sizes: Sequence[int], n_rounds: int) -> list[dict[int, slice]]:
    """For each round that has rows, the part of each shard that has some in it."""
    n_rounds = min(n_rounds, max(sizes))
    return [
        {
            shard: slice(first, stop)
            for shard, size in enumerate(sizes)
            if (first := size * number // n_rounds) < (stop := size * (number + 1) // n_rounds)
        }
        for number in range(n_rounds)
    ]
