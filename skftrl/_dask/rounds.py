"""The steps of training in rounds: learn on each shard, add up, merge.

Each is a pure function that leaves its arguments as they were, so it can be run anywhere, and
again. None knows of Dask.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._input.batch import Batch, CopiedRows, join, shuffled
from .._model.calibration import ErrorCounts
from .._model.storage import Storage, new_storage
from .._rates.multipliers import Multipliers
from .._scaling.standardizer import Standardizer
from .._settings import Settings
from .._training.blocks import PassOptions
from .._training.learner import Evaluation, Learner
from .._training.members import held_out_errors
from .._utils.types import Saved
from . import merge
from .merge import ChangeSums
from .shards import Shard, WorkerArrays

# No one damping is safe on all data. The last few amount to averaging, which a regression needs
# once its errors are small: dn then understates how far each copy has gone.
DAMPINGS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 2**12, 2**16, 2**24)

# A loss within this ratio of the least is no reason to leave the first pass's damping.
_NEARLY_AS_GOOD = 1.01


@dataclass(frozen=True, eq=False)
class RoundModel:
    """A learner between two rounds."""

    learner: Learner
    dampings: tuple[float, ...] = ()  # that the rounds of the first pass chose

    def __sizeof__(self) -> int:
        state = self.learner.state
        return sum(t.storage.nbytes for t in (*state.tables.values(), *state.averages.values()))

    def __reduce__(self) -> tuple[object, ...]:
        # The cells travel apart, without the sorting and the checks that a saved model's get.
        learner = self.learner
        groups = learner.state.tables, learner.state.averages
        storages = [{name: table.storage for name, table in group.items()} for group in groups]
        empty = learner.state.map_tables(lambda table: table.with_storage(new_storage(table.shape)))
        saved = replace(learner, state=empty).to_dict()
        return _load_model, (
            saved,
            learner.schema.names,
            learner.candidates,
            storages,
            self.dampings,
        )


def _load_model(
    saved: Saved,
    names: Any,
    candidates: tuple[Settings],
    storages: list[dict[str, Storage]],
    dampings: tuple[float, ...],
) -> RoundModel:
    learner = Learner.from_dict(saved, names).with_settings(candidates)
    groups = learner.state.tables, learner.state.averages
    tables, averages = (
        {name: table.with_storage(some[name]) for name, table in group.items()}
        for group, some in zip(groups, storages, strict=True)
    )
    learner.state = replace(learner.state, tables=tables, averages=averages)
    return RoundModel(learner, dampings)


@dataclass(frozen=True, eq=False)
class Update:
    """What one shard has learned in a round, or several together."""

    sums: dict[str, ChangeSums]  # of each table
    totals: np.ndarray  # of the loss, as in a history
    scores: np.ndarray  # the same on scaled targets
    n_rows: int

    def __sizeof__(self) -> int:
        return sum(sums.nbytes for sums in self.sums.values())


@dataclass(eq=False)
class DampingRows(WorkerArrays):
    """The rows that are kept back from the shards, to choose each round's damping."""

    batch: Batch
    features: np.ndarray  # that occur in them
    narrow: Batch  # the same rows, with a column for each of those features only
    dampings: list[float]

    def _arrays(self) -> list[object]:
        return [self.batch.X.values, self.batch.X.indices, self.narrow.X.indices, self.features]


class Round(NamedTuple):
    multipliers: Multipliers | None
    is_repeated: bool  # its rows have been learned in an earlier pass
    n_rows: int  # of all shards
    n_in_pass: int
    with_held_out: bool  # the rows of early stopping are learned too


def keep(seed: int, model: RoundModel, *copies: CopiedRows) -> DampingRows:
    """Join the shards' kept rows, and prepare them for scoring merges."""
    rows = join(list(copies))
    # The excerpts of a table are numbered anew, so their rows are standardised beforehand.
    standardized = rows.as_batch().X.take(np.arange(len(rows.y)), model.learner.state.standardizer)
    # Column 0 is added so that the matrix has one, even if these rows hold nothing.
    features, columns = np.unique(np.append(standardized.indices, 0), return_inverse=True)
    X = sp.csr_array(
        (standardized.data, columns[:-1], standardized.indptr), (len(rows.y), len(features))
    )
    # The damping turns dn, which grows with the square of the rows' weights, into a curvature,
    # which grows with the weights.
    weights = rows.sample_weight
    unit = 1 / np.average(weights, weights=weights / weights.max()).item()
    dampings = [damping * unit for damping in DAMPINGS]
    return DampingRows(mixed(rows, seed), features, rows._replace(X=X).as_batch(), dampings)


def mixed(rows: CopiedRows, seed: int) -> Batch:
    """Shuffle the rows of several shards, as the shards may be sorted by class."""
    return rows.as_batch().with_rows(shuffled(range(len(rows.y)), seed, 0))


def learn(now: Round, part: slice, model: RoundModel, shard: Shard) -> Update:
    """Learn a part of a shard's rows, on a copy of the model."""
    before, epoch = model.learner.state, model.learner.n_passes
    rows = shard.rows(now.with_held_out)[part]
    if epoch and model.learner.candidates[0].shuffle:  # the shard is stored shuffled once
        rows = shuffled(rows, shard.seed, epoch)
    state = before.with_averages(False).copy()
    state.reserve(shard.batch.X, len(rows))
    learner = model.learner.bare_copy(state, n_passes=epoch + 1)
    multipliers = now.multipliers and now.multipliers.advancing(before.t, now.n_rows / len(rows))
    scores = np.zeros(2)
    learner.learn_rows(
        shard.batch, rows, PassOptions(multipliers, repeated=now.is_repeated, scores=scores)
    )
    after = state.tables
    return Update(
        {name: merge.changes(table, after[name]) for name, table in before.tables.items()},
        learner.history.totals,
        scores,
        len(rows),
    )


def add(*updates: Update) -> Update:
    return Update(
        {name: merge.add([update.sums[name] for update in updates]) for name in updates[0].sums},
        np.sum([update.totals for update in updates], axis=0),
        np.sum([update.scores for update in updates], axis=0),
        sum(update.n_rows for update in updates),
    )


def end_round(
    now: Round,
    model: RoundModel,
    kept: DampingRows | None,
    features: np.ndarray | None,
    *updates: Update,
) -> RoundModel:
    """Merge the updates of all shards into the model, and apply the prior to the `features`."""
    learner, update = model.learner, add(*updates)
    before = learner.state
    damping = 1.0 if kept is None else _choose_damping(now, model, update, kept)
    tables = {
        name: merge.merged(table, update.sums[name], damping)
        for name, table in before.tables.items()
    }
    averages = {name: average.copy() for name, average in before.averages.items()}
    state = replace(before, tables=tables, averages=averages, t=before.t + update.n_rows)
    history = learner.history.copy()
    history.add_spread(update.totals, before.t, state.t)
    dampings = model.dampings if now.is_repeated else (*model.dampings, damping)
    merged = replace(learner, state=state, history=history)
    if learner.averaging is not None:
        merged.averaging = replace(learner.averaging)
        merged.averaging.end_part(state, update.n_rows, update.scores, now.is_repeated)
        merged.apply_prior(update.n_rows, now.n_in_pass, now.multipliers, features)
    return RoundModel(merged, dampings)


def _choose_damping(now: Round, model: RoundModel, update: Update, kept: DampingRows) -> float:
    losses = _losses_by_damping(model.learner, update, kept)
    if not now.is_repeated or "factors" not in model.learner.state.tables:
        return kept.dampings[losses.argmin()]
    # Factors have learned the kept rows by heart, so these now favour whichever merge moves least.
    # They can still tell when the first pass's damping has become too low.
    is_allowed = np.array(kept.dampings) >= median_low(model.dampings)
    losses = np.where(is_allowed, losses, np.inf)
    return kept.dampings[(is_allowed & (losses <= _NEARLY_AS_GOOD * losses.min())).argmax()]


def _losses_by_damping(learner: Learner, update: Update, kept: DampingRows) -> np.ndarray:
    excerpts = {
        name: merge.excerpts(
            table,
            update.sums[name],
            kept.features
            if learner.state.term(name).by_column
            else np.arange(table.shape.n_features),
            kept.dampings,
        )
        for name, table in learner.state.tables.items()
    }
    losses = []
    for _ in kept.dampings:
        tables = {name: next(found) for name, found in excerpts.items()}
        trial = learner.bare_copy(
            replace(learner.state, standardizer=Standardizer(), tables=tables, averages={})
        )
        losses.append(trial.mean_scores(kept.narrow).item())
    return np.nan_to_num(losses, nan=np.inf, posinf=np.inf)


def end_pass(
    multipliers: Multipliers | None, is_repeated: bool, model: RoundModel, kept: DampingRows | None
) -> RoundModel:
    """Count the pass, and learn the rows that its rounds kept back."""
    before = model.learner
    learner = replace(before, n_passes=before.n_passes + 1, history=before.history.copy())
    if kept is not None:
        learner.state = before.state.copy()
        scores = np.zeros(2)
        learner.learn_rows(
            kept.batch,
            kept.batch.rows,
            PassOptions(multipliers, repeated=is_repeated, scores=scores),
        )
        if before.averaging is not None:
            learner.averaging = replace(before.averaging)
            learner.averaging.end_part(learner.state, len(kept.batch.rows), scores, is_repeated)
    return replace(model, learner=learner)


def validate(model: RoundModel, shard: Shard) -> Evaluation:
    """Total the loss on a shard's validation rows."""
    return model.learner.evaluate(shard.batch.with_rows(shard.validation))


def count_errors(shares: np.ndarray, shard: Shard, *models: RoundModel) -> ErrorCounts:
    """Count the errors that a mix of these models makes on a shard's validation rows."""
    held_out = shard.batch.with_rows(shard.validation)
    return held_out_errors(held_out, [model.learner for model in models], shares)


def status(model: RoundModel) -> tuple[int, float]:
    """Return the number of rows learned, and the latest loss."""
    return model.learner.state.t, model.learner.latest_loss()


def parts(sizes: Sequence[int], n_rounds: int) -> list[dict[int, slice]]:
    """Return, for each round, the slice of each shard's rows that it learns."""
    n_rounds = min(n_rounds, max(sizes))
    return [
        {
            shard: slice(first, stop)
            for shard, size in enumerate(sizes)
            if (first := size * number // n_rounds) < (stop := size * (number + 1) // n_rounds)
        }
        for number in range(n_rounds)
    ]
