"""Dask's side of training in rounds: which task needs which, and when the client waits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._input.batch import join
from .._input.reader import NOTHING_TO_FIT, Schema
from .._model.calibration import ErrorCounts
from .._rates.line_search import TRIAL_ROWS
from .._settings import Settings
from .._training.blocks import OnProgress
from .._training.call import Call
from .._training.learner import Evaluation, Learner
from .._training.members import (
    Trainable,
    fitted_model,
    limits_prior,
    member_calls,
    members_to_fit,
)
from .._training.passes import LearnerFit, run_passes
from .._training.prepare import plan_schedule, prepare
from .._utils.optional import require
from . import rounds, shards
from .summaries import needs_labels, plan_reading

# Dask is optional, and few of its classes have type annotations.
Task: TypeAlias = Any  # a dask.delayed value
Client: TypeAlias = Any
DaskCollection: TypeAlias = Any  # an Array, a DataFrame or a Series
Partition: TypeAlias = Any  # one block of such a collection: an array, a sparse matrix or a table

# So many rows are kept back to choose each merge's damping. One worker learns them, so they stay a
# small share.
_KEPT_ROWS = 4000
_KEPT_SHARE = 0.2

# A wider tree adds less often, and a narrower one shares the adding among more workers.
_FAN_IN = 4

# Each factor's gradient depends on the others, so in the first pass the copies are merged more
# often.
_FINER_FOR_FACTORS = 3


def task(function: Callable[..., object], *constants: object) -> Callable[..., Task]:
    """Make tasks of `function`. Dask does not look inside the constants, its first arguments."""
    delayed = require("dask", "dask").delayed
    return delayed(partial(function, *constants), pure=False, traverse=False)


@dataclass(frozen=True)
class Runner:
    """Runs tasks on a client or, without one, on the scheduler that Dask would use."""

    client: Client | None

    def persist(self, tasks: Sequence[Task]) -> list[Task]:
        if self.client is None:
            return list(require("dask", "dask").persist(*tasks))
        return self.client.persist(list(tasks))

    def compute(self, tasks: Sequence[Task]) -> list[Any]:
        return list(require("dask", "dask").compute(*tasks, scheduler=self.client))


def shared(value: object) -> Task:
    """Wrap a value in one task, so that a worker gets it once however many tasks need it."""
    return require("dask", "dask").delayed(value, pure=False, traverse=False)


@dataclass(frozen=True)
class ClusterData:
    """A data set that has been checked, and lies ready on the workers."""

    plan: shards.ReadPlan
    shards: list[Task]
    sizes: list[int]  # for each shard, the rows that the rounds learn
    n_held_out: list[int]  # for each shard, the rows that early stopping holds out
    n_kept: int

    def copies(self, kind: str) -> list[Task]:
        n_outputs = self.plan.schema.targets.n_outputs
        return list(map(task(shards.copy_rows, kind, n_outputs), self.shards))


def read(
    runner: Runner,
    settings: Settings,
    known: Schema | None,
    transformers: Sequence[object],
    blocks: Sequence[Sequence[object]],
    classes: ArrayLike | None,
    seed: int,
) -> ClusterData:
    """Compute and check each block once. A block is its X, y, sample_weight and offset."""
    reader = settings.reader
    open_block = task(shards.open_block, reader, transformers, needs_labels(reader, classes))
    opened = runner.persist([open_block(index, *block) for index, block in enumerate(blocks)])
    found = runner.compute(list(map(task(shards.summary_of), opened)))
    summaries = {index: summary for index, summary in enumerate(found) if summary is not None}
    plan = plan_reading(settings, known, summaries, classes)
    if (hasher := shards.leading_hasher(transformers)) is not None:
        for summary in summaries.values():
            hasher._note_forms(summary.forms)

    sizes = [summary.n_rows for summary in summaries.values()]
    # A single shard needs no damping.
    n_kept = min(_KEPT_ROWS, int(np.ceil(_KEPT_SHARE * sum(sizes)))) if len(sizes) > 1 else 0
    # Every block adds a row to the sample, which is then never empty, whatever the class weights.
    n_sampled = [quota or 1 for quota in shards.quotas(sizes, TRIAL_ROWS)]
    shares = zip(shards.quotas(sizes, n_kept), n_sampled, summaries, strict=True)
    make_shard = task(shards.make_shard, plan, seed)
    made = runner.persist([make_shard(kept, n, opened[index]) for kept, n, index in shares])
    counts = np.array(runner.compute(list(map(task(shards.count_rows), made))))
    if not counts.any():
        raise ValueError(NOTHING_TO_FIT)
    if settings.early_stopping and not counts[:, 2].any():
        raise ValueError("early_stopping needs a block of two rows or more.")
    live = np.flatnonzero(counts.any(axis=1))
    sizes, n_kept_by_shard, n_held_out = counts[live].T.tolist()
    return ClusterData(plan, [made[i] for i in live], sizes, n_held_out, sum(n_kept_by_shard))


def train(
    runner: Runner, before: Trainable | None, data: ClusterData, seed: int, n_rounds: int
) -> tuple[Trainable, int]:
    """Make the passes, from `before` if there is one. Returns the model, and their number.

    The rates, the scales and the base rate come from a sample of all blocks.
    """
    settings = data.plan.settings
    sample = rounds.mixed(join(runner.compute(data.copies("sample"))), seed)
    call = Call((settings,), settings, data.plan.schema, sample, seed, settings.max_iter)
    features = None
    if limits_prior(before, call):
        found = runner.compute(list(map(task(shards.features_in), data.shards)))
        [features] = runner.persist([shared(np.unique(np.concatenate(found)))])
    calls = member_calls(call)
    fits = [
        LearnerFit(_ClusterTrainer(runner, member, one, data, n_rounds, features), one.settings)
        for member, one in zip(members_to_fit(before, calls, settings), calls, strict=True)
    ]
    run_passes(fits, bool(settings.verbose), n_jobs=1)
    model = fitted_model(before, fits, call, partial(_held_out_errors, runner, data))
    return model, fits[0].n_passes


def _held_out_errors(
    runner: Runner, data: ClusterData, members: Sequence[Learner], shares: np.ndarray
) -> ErrorCounts:
    models = runner.persist([shared(rounds.RoundModel(member)) for member in members])
    count = task(rounds.count_errors, shares)
    first, *others = runner.compute([count(shard, *models) for shard in data.shards])
    return sum(others, first)


class _ClusterTrainer:
    """The `Trainer` for rows that lie in shards. Its call holds only a sample of them."""

    def __init__(
        self,
        runner: Runner,
        before: Learner | None,
        call: Call,
        data: ClusterData,
        n_rounds: int,
        features: Task | None,
    ) -> None:
        self.runner, self.data, self.n_rounds, self.features = runner, data, n_rounds, features
        self.settings, self.sizes = call.settings, data.sizes
        if not self.settings.early_stopping:
            self.sizes = np.add(data.sizes, data.n_held_out).tolist()
        self.n_rows = sum(self.sizes) + data.n_kept
        self.multipliers, horizon = plan_schedule(before, call, self.n_rows)
        learner = replace(prepare(before, call).begin(), horizon=horizon)
        self.row_length = learner.auto_params.sizes.length
        learner.state.reserve(call.batch.X, max(self.sizes) // n_rounds)  # as each copy would
        [self.model], self.kept = runner.persist([shared(rounds.RoundModel(learner))]), None
        if data.n_kept:
            keep = task(rounds.keep, learner.auto_params.seed)
            [self.kept] = runner.persist([keep(self.model, *data.copies("kept"))])
        self.n_reported, self.loss = learner.state.t, np.nan

    def learn_pass(self, is_first: bool, report: OnProgress | None) -> None:
        has_young_factors = is_first and self.settings.factors is not None
        n_rounds = self.n_rounds * (_FINER_FOR_FACTORS if has_young_factors else 1)
        for parts in rounds.parts(self.sizes, n_rounds):
            self._advance(self._round(not is_first, parts), report)
        end_pass = task(rounds.end_pass, self.multipliers, not is_first)
        self._advance(end_pass(self.model, self.kept), report)

    def validate(self) -> Evaluation:
        tasks = [task(rounds.validate)(self.model, shard) for shard in self.data.shards]
        return Evaluation(*np.sum(self.runner.compute(tasks), axis=0))

    def latest_loss(self) -> float:
        return self.loss

    def result(self) -> Learner:
        [model] = self.runner.compute([self.model])
        return replace(model.learner)

    def _advance(self, model: Task, report: OnProgress | None) -> None:
        # Persisting cuts the graph short, and lets the next round be sent while this one runs.
        [self.model] = self.runner.persist([model])
        if report is not None:
            [(n_done, self.loss)] = self.runner.compute([task(rounds.status)(self.model)])
            report(n_done - self.n_reported)
            self.n_reported = n_done

    def _round(self, is_repeated: bool, parts: dict[int, slice]) -> Task:
        n_rows = sum(part.stop - part.start for part in parts.values())
        now = rounds.Round(
            self.multipliers, is_repeated, n_rows, sum(self.sizes), not self.settings.early_stopping
        )
        updates = [
            task(rounds.learn, now, part)(self.model, self.data.shards[i])
            for i, part in parts.items()
        ]
        # The tree's shape follows from the blocks alone, and with it the rounding.
        while len(updates) > _FAN_IN:
            firsts = range(0, len(updates), _FAN_IN)
            updates = [task(rounds.add)(*updates[first : first + _FAN_IN]) for first in firsts]
        return task(rounds.end_round, now)(self.model, self.kept, self.features, *updates)
