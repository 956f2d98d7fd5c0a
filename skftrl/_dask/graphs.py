"""Dask's side of training in rounds: which task needs which, and when the client waits."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._input.reader import NOTHING_TO_FIT
from .._training.learner import Learner, Report
from .._training.line_search import TRIAL_ROWS
from .._training.multipliers import Clock, plan_multipliers
from .._training.passes import run_passes
from .._training.settings import Settings
from .._utils.optional import require
from . import rounds as _rounds
from . import shards as _shards

Task = Any  # a dask.delayed value

# The rows kept back to judge merges. One worker learns them, so they stay a small share.
_KEPT_ROWS = 4000
_KEPT_SHARE = 0.2

# A wider tree adds less often, and a narrower one shares the adding among more workers.
_FAN_IN = 4


def task(function: Callable[..., Any], *constants: Any) -> Callable[..., Task]:
    """Make tasks of `function`. Dask does not look inside the constants, its first arguments."""
    delayed = require("dask", "dask").delayed
    return delayed(partial(function, *constants), pure=False, traverse=False)


@dataclass(frozen=True)
class Runner:
    """A client or, without one, the scheduler that Dask would use."""

    client: Any

    def persist(self, tasks: Sequence[Task]) -> list[Task]:
        if self.client is None:
            return list(require("dask", "dask").persist(*tasks))
        return self.client.persist(list(tasks))

    def compute(self, tasks: Sequence[Task]) -> list[Any]:
        return list(require("dask", "dask").compute(*tasks, scheduler=self.client))


@dataclass(frozen=True)
class Data:
    """A data set that has been checked, and lies ready on the workers."""

    reading: _shards.Reading
    shards: list[Task]
    sizes: list[int]  # of each shard, the rows that the rounds learn
    n_kept: int


def read(
    runner: Runner,
    settings: Settings,
    transformers: Sequence[Any],
    blocks: Sequence[Sequence[Any]],
    classes: Any,
    seed: int,
) -> Data:
    """Compute and check each block once. A block is its X, y, sample_weight and offset."""
    open_block = task(_shards.open_block, settings.reader, transformers, classes is not None)
    opened = runner.persist([open_block(index, *block) for index, block in enumerate(blocks)])
    found = runner.compute(list(map(task(_shards.survey_of), opened)))
    surveys = {index: survey for index, survey in enumerate(found) if survey is not None}
    reading = _shards.agree(settings, surveys, classes)

    sizes = [survey.n_rows for survey in surveys.values()]
    # A lone shard has no merge to judge.
    n_kept = min(_KEPT_ROWS, int(np.ceil(_KEPT_SHARE * sum(sizes)))) if len(sizes) > 1 else 0
    # Every block adds a row to the sample, which is then never empty, whatever the class weights.
    n_sampled = [quota or 1 for quota in _shards.quotas(sizes, TRIAL_ROWS)]
    shares = zip(_shards.quotas(sizes, n_kept), n_sampled, surveys, strict=True)
    make_shard = task(_shards.make_shard, reading, seed)
    shards = runner.persist([make_shard(kept, n, opened[index]) for kept, n, index in shares])
    counts = np.array(runner.compute(list(map(task(_shards.count_rows), shards))))
    if not counts.any():
        raise ValueError(NOTHING_TO_FIT)
    if settings.early_stopping and not counts[:, 2].any():
        raise ValueError("early_stopping needs a block of two rows or more.")
    live = np.flatnonzero(counts.any(axis=1))
    shards, sizes = [shards[index] for index in live], counts[live, 0].tolist()
    return Data(reading, shards, sizes, int(counts[:, 1].sum()))


def train(runner: Runner, settings: Settings, data: Data, seed: int, n_rounds: int) -> Learner:
    """Make the passes, and bring the learner to the client."""
    trainer = _ClusterTrainer(runner, settings, data, seed, n_rounds)
    return run_passes(trainer, settings, sum(data.sizes) + data.n_kept)


class _ClusterTrainer:
    """The `Trainer` for rows that lie in shards."""

    def __init__(
        self, runner: Runner, settings: Settings, data: Data, seed: int, n_rounds: int
    ) -> None:
        self.runner, self.data, self.n_rounds = runner, data, n_rounds
        self.horizon = Clock(settings.max_iter * (sum(data.sizes) + data.n_kept), settings.max_iter)
        self.multipliers = plan_multipliers(
            [settings.schedule], Clock(0, 0), self.horizon, self.horizon
        )
        start = task(_rounds.start, data.reading, settings, seed)(*self._copies("sample"))
        [self.model], self.kept = runner.persist([start]), None
        if data.n_kept:
            [self.kept] = runner.persist(
                [task(_rounds.keep, seed)(self.model, *self._copies("kept"))]
            )
        self.n_reported, self.loss = 0, np.nan

    def learn_pass(self, number: int, report: Report | None) -> None:
        for parts in _rounds.parts(self.data.sizes, self.n_rounds):
            self._advance(self._round(number, parts), report)
        self._advance(task(_rounds.end_pass, self.multipliers)(self.model, self.kept), report)

    def validate(self) -> tuple[Learner, np.ndarray]:
        tasks = [task(_rounds.watch)(self.model, shard) for shard in self.data.shards]
        model, *totals = self.runner.compute([self.model, *tasks])
        return model.learner, np.sum(totals, axis=0)

    def latest_loss(self) -> float:
        return self.loss

    def result(self) -> Learner:
        [model] = self.runner.compute([self.model])
        if model.warning is not None:
            warnings.warn(model.warning, stacklevel=5)
        return replace(model.learner, horizon=self.horizon)

    def _advance(self, model: Task, report: Report | None) -> None:
        # Persisting cuts the graph short, and lets the next round be sent while this one runs.
        [self.model] = self.runner.persist([model])
        if report is not None:
            [(n_done, self.loss)] = self.runner.compute([task(_rounds.status)(self.model)])
            report(n_done - self.n_reported)
            self.n_reported = n_done

    def _copies(self, kind: str) -> list[Task]:
        n_outputs = self.data.reading.schema.targets.n_outputs
        return list(map(task(_shards.copy_rows, kind, n_outputs), self.data.shards))

    def _round(self, epoch: int, parts: dict[int, slice]) -> Task:
        n_rows = sum(part.stop - part.start for part in parts.values())
        now, shards = _rounds.Round(self.multipliers, epoch, n_rows), self.data.shards
        updates = [
            task(_rounds.learn, now, part)(self.model, shards[i]) for i, part in parts.items()
        ]
        # The tree's shape follows from the blocks alone, and with it the rounding.
        while len(updates) > _FAN_IN:
            firsts = range(0, len(updates), _FAN_IN)
            updates = [task(_rounds.add)(*updates[first : first + _FAN_IN]) for first in firsts]
        return task(_rounds.merge, now)(self.model, self.kept, *updates)
