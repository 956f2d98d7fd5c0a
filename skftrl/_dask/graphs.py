"""Dask's side of training in rounds: which task needs which, and when the client waits."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._base import BaseFTRL
from .._model.table import check_size
from .._training.early_stopping import Watch
from .._training.learner import Learner
from .._training.line_search import TRIAL_ROWS
from .._training.multipliers import Clock, Steps, plan_steps
from .._training.settings import Settings
from .._utils.optional import require
from .._utils.progress_bar import progress_bar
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
    names: np.ndarray | None
    shards: list[Task]
    sizes: list[int]  # of each shard, the rows that the rounds learn
    n_kept: int


def read(
    runner: Runner,
    estimator: BaseFTRL,
    transformers: Sequence[Any],
    blocks: Sequence[Sequence[Any]],
    classes: Any,
    seed: int,
) -> Data:
    """Compute and check each block once. A block is its X, y, sample_weight and offset."""
    open_block = task(_shards.open_block, estimator, transformers, classes is not None)
    opened = runner.persist([open_block(index, *block) for index, block in enumerate(blocks)])
    found = runner.compute(list(map(task(_shards.survey_of), opened)))
    surveys = {index: survey for index, survey in enumerate(found) if survey is not None}
    reading, first = _shards.agree(estimator, surveys, classes), next(iter(surveys.values()))
    check_size(first.n_columns, reading.targets.n_outputs, reading.dtype)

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
        raise ValueError(_shards.NOTHING_TO_FIT)
    if estimator._settings.early_stopping and not counts[:, 2].any():
        raise ValueError("early_stopping needs a block of two rows or more.")
    live = np.flatnonzero(counts.any(axis=1))
    shards, sizes = [shards[index] for index in live], counts[live, 0].tolist()
    return Data(reading, first.names, shards, sizes, int(counts[:, 1].sum()))


def train(runner: Runner, settings: Settings, data: Data, seed: int, n_rounds: int) -> Learner:
    """Make the passes, and bring the learner to the client."""
    horizon = Clock(settings.max_iter * (sum(data.sizes) + data.n_kept), settings.max_iter)
    steps = plan_steps([settings.schedule], Clock(0, 0), horizon, horizon)
    model = task(_rounds.start, data.reading, settings, seed)(*_copies(data, "sample"))
    kept = task(_rounds.keep, seed)(*_copies(data, "kept")) if data.n_kept else None
    model, *rest = runner.persist([model] if kept is None else [model, kept])
    kept = rest[0] if rest else None

    n_done, loss = 0, np.nan
    with progress_bar(horizon.step, lambda: loss, bool(settings.verbose)) as report:

        def show(model: Task) -> None:
            nonlocal n_done, loss
            if report is not None:
                before, [(n_done, loss)] = n_done, runner.compute([task(_rounds.status)(model)])
                report(n_done - before)

        watch = None
        for epoch in range(settings.max_iter):
            for parts in _rounds.parts(data.sizes, n_rounds):
                # Persisting cuts the graph short, and lets the next round be sent while this runs.
                [model] = runner.persist([_round(data, steps, epoch, parts, model, kept)])
                show(model)
            [model] = runner.persist([task(_rounds.end_pass, steps)(model, kept)])
            show(model)
            if settings.early_stopping:
                tasks = [task(_rounds.watch)(model, shard) for shard in data.shards]
                result, *totals = runner.compute([model, *tasks])
                watch = watch or Watch(result.learner, settings)
                result.learner.progress.validation = watch.learner.progress.validation
                watch.learner = result.learner
                if watch.is_done(np.sum(totals, axis=0)):
                    break
    if watch is None:
        [result] = runner.compute([model])
    else:
        watch.restore_best()
    if result.warning is not None:
        warnings.warn(result.warning, stacklevel=3)
    result.learner.horizon = horizon
    return result.learner


def _copies(data: Data, kind: str) -> list[Task]:
    return list(map(task(_shards.copy_rows, kind, data.reading.targets.n_outputs), data.shards))


def _round(
    data: Data, steps: Steps | None, epoch: int, parts: dict[int, slice], model: Task, kept: Task
) -> Task:
    now = _rounds.Round(steps, epoch, sum(part.stop - part.start for part in parts.values()))
    updates = [task(_rounds.learn, now, part)(model, data.shards[i]) for i, part in parts.items()]
    # The tree's shape follows from the blocks alone, and with it the rounding.
    while len(updates) > _FAN_IN:
        firsts = range(0, len(updates), _FAN_IN)
        updates = [task(_rounds.add)(*updates[first : first + _FAN_IN]) for first in firsts]
    return task(_rounds.merge, now)(model, kept, *updates)
