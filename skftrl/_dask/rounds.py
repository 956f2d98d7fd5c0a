"""The steps of training in rounds: learn on each shard, add up, merge.

Each is a pure function that leaves its arguments as they were, so it can be run anywhere, and
again. None knows of Dask.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._input.batch import Batch, CopiedRows, join, shuffled
from .._model.standardizer import Standardizer
from .._training.automatic import start_learner
from .._training.call import Call
from .._training.learner import Learner
from .._training.multipliers import Multipliers
from .._training.settings import Settings
from . import merge as _merge
from .merge import Sums
from .shards import Held, Reading, Shard

# No one damping is safe on all data. The last few amount to averaging, which a regression needs
# once its errors are small: dn then understates how far each copy has gone.
DAMPINGS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 2**12, 2**16, 2**24)


@dataclass(frozen=True, eq=False)
class Model:
    """A learner between two rounds. Only the features that it has seen travel."""

    learner: Learner
    warning: str | None = None  # for the client to give

    def __sizeof__(self) -> int:
        return self.learner.state.weights.storage.cells.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        learner = self.learner
        return _load_model, (
            learner.to_plain(),
            learner.schema.names,
            learner.candidates,
            self.warning,
        )


def _load_model(
    plain: dict[str, Any], names: Any, candidates: tuple[Settings], warning: str | None
) -> Model:
    return Model(Learner.from_plain(plain, names).under(candidates), warning)


@dataclass(frozen=True, eq=False)
class Update:
    """What one shard has learned in a round, or several together."""

    weights: Sums
    intercept: Sums | None
    positive_sums: np.ndarray  # the growth of the state's
    totals: np.ndarray  # of the loss, as in a history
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
    multipliers: Multipliers | None
    epoch: int
    n_rows: int  # of all shards


def start(reading: Reading, settings: Settings, seed: int, *samples: CopiedRows) -> Model:
    """A model that has learned nothing, with its rate and scale settled on rows of all shards."""
    sample = _mixed(join(list(samples)), seed)
    call = Call((settings,), settings, reading.schema, sample, seed, settings.max_iter)
    return Model(*start_learner(call, sample))


def keep(seed: int, model: Model, *copies: CopiedRows) -> Kept:
    rows = join(list(copies))
    # The excerpts of a table are numbered anew, so their rows are standardised beforehand.
    standardized = model.learner.state.standardizer.transform(rows.X, keep_outliers=True)
    # Column 0 is added so that the matrix has one, even if these rows hold nothing.
    features, columns = np.unique(np.append(standardized.indices, 0), return_inverse=True)
    X = sp.csr_matrix(
        (standardized.data, columns[:-1], standardized.indptr), (len(rows.y), len(features))
    )
    # The damping turns dn, which grows with the square of the rows' weights, into a curvature,
    # which grows with the weights.
    unit = (
        1
        / np.average(
            rows.sample_weight, weights=rows.sample_weight / rows.sample_weight.max()
        ).item()
    )
    dampings = [damping * unit for damping in DAMPINGS]
    narrow = rows._replace(X=X).as_batch()
    return Kept(_mixed(rows, seed), features.astype(np.int64), narrow, dampings)


def _mixed(rows: CopiedRows, seed: int) -> Batch:
    """Rows of several shards in random order, as the shards may be sorted by class."""
    return rows.as_batch()._replace(rows=shuffled(range(len(rows.y)), seed, 0))


def learn(now: Round, part: slice, model: Model, shard: Shard) -> Update:
    """Learn a part of a shard's rows, on a copy of the model."""
    before, rows = model.learner.state, np.asarray(shard.batch.rows[part])
    if now.epoch and model.learner.candidates[0].shuffle:  # the shard is stored shuffled once
        rows = shuffled(rows, shard.seed, now.epoch)
    state = before.copy()
    learner = model.learner.side_copy(state, n_passes=now.epoch + 1)
    multipliers = now.multipliers and now.multipliers.paced(before.t, now.n_rows / len(rows))
    learner.learn_rows(shard.batch, rows, multipliers, repeated=now.epoch > 0)
    intercept = None
    if before.intercept is not None and state.intercept is not None:
        intercept = _merge.changes(before.intercept, state.intercept)
    return Update(
        _merge.changes(before.weights, state.weights),
        intercept,
        state.positive_sums - before.positive_sums,
        learner.history.totals,
        len(rows),
    )


def add(*updates: Update) -> Update:
    intercepts = [update.intercept for update in updates if update.intercept is not None]
    return Update(
        _merge.add([update.weights for update in updates]),
        _merge.add(intercepts) if intercepts else None,
        np.sum([update.positive_sums for update in updates], axis=0),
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
        positive_sums=before.positive_sums + update.positive_sums,
        t=before.t + update.n_rows,
    )
    history = learner.history.copy()
    history.add_spread(update.totals, before.t, state.t)
    return replace(model, learner=replace(learner, state=state, history=history))


def _merged_intercept(learner: Learner, update: Update, damping: float) -> Any:
    intercept = learner.state.intercept
    return intercept and update.intercept and _merge.merged(intercept, update.intercept, damping)


def _best_damping(learner: Learner, update: Update, kept: Kept) -> float:
    tables = _merge.excerpts(learner.state.weights, update.weights, kept.features, kept.dampings)
    losses = []
    for damping, weights in zip(kept.dampings, tables, strict=True):
        intercept = _merged_intercept(learner, update, damping)
        state = replace(
            learner.state, weights=weights, intercept=intercept, standardizer=Standardizer()
        )
        trial = learner.side_copy(state)
        losses.append(trial.standard_losses(trial.evaluate(kept.narrow)).item())
    return kept.dampings[np.nan_to_num(losses, nan=np.inf).argmin()]


def end_pass(multipliers: Multipliers | None, model: Model, kept: Kept | None) -> Model:
    """Count the pass, and learn the rows that its rounds kept back."""
    before = model.learner
    learner = replace(before, n_passes=before.n_passes + 1, history=before.history.copy())
    if kept is not None:
        learner = replace(learner, state=before.state.copy(), outliers=None)
        learner.learn_rows(kept.batch, kept.batch.rows, multipliers, repeated=before.n_passes > 0)
    return replace(model, learner=replace(learner, outliers=before.outliers))


def watch(model: Model, shard: Shard) -> np.ndarray:
    """The totals of the loss on a shard's rows for early stopping."""
    return model.learner.evaluate(shard.batch._replace(rows=shard.watched))


def status(model: Model) -> tuple[int, float]:
    """The number of rows learned, and the latest loss."""
    return model.learner.state.t, model.learner.latest_loss()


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
