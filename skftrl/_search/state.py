"""A search's candidates in training, in groups that learn side by side, and how they rank."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._base import BaseFTRL, model_of, set_fitted
from .._input.reader import Schema
from .._model.index import Index, hash_map
from .._model.shape import TableShape
from .._saving import check_saved
from .._scaling.running import has_doubled
from .._settings import Settings
from .._training import online
from .._training.blocks import PassOptions
from .._training.call import Call
from .._training.history import mean_losses
from .._training.learner import Learner
from .._training.prepare import Prepared, plan_schedule, prepare
from .._utils import memory
from .._utils.progress_bar import progress_bar
from .._utils.threads import effective_threads, thread_map
from .._utils.types import Saved
from .candidates import Candidates

_OUTPUTS_PER_VECTOR = 16  # fewer outputs than fill a vector take as long


class Results(NamedTuple):
    """An array for each column of `results_`, with an entry for each candidate."""

    progressive_loss: np.ndarray
    n_nonzero: np.ndarray
    learning_rate: np.ndarray
    ranked_loss: np.ndarray  # from the learner's `Scores`


@dataclass(eq=False)
class SearchState:
    """A search after one training call. The next call makes a new state."""

    candidates: Candidates
    groups: tuple[Learner, ...]  # none, if they were too many for memory
    # These are found on first use, or kept in the place of the groups.
    results: Results | None = None
    best: BaseFTRL | None = None
    # On a stream, this model races rates for the candidates whose rate is automatic.
    rate_tuner: Learner | None = None

    @property
    def schema(self) -> Schema:
        return (self.groups[0] if self.groups else model_of(self.best_estimator())).schema

    def learn(
        self,
        prepared: Sequence[Prepared],
        n_jobs: int | None,
        verbose: int,
        method: str | None = None,
        answering: int = 0,
        rate_tuner: Prepared | None = None,
    ) -> Any:
        """Let each group make its pass.

        With a `method`, return the predictions of one candidate.
        """
        answering_group, position = self._locate(answering)
        self.groups[answering_group].state.best_replica = position

        def learn(group: int) -> Any:
            call, learner, multipliers, *_ = prepared[group]
            if call.n_passes is None:
                asked = method if group == answering_group else None
                return online.learn(learner, call.batch, multipliers, report, asked)
            assert learner.scores is not None
            options = PassOptions(multipliers, report, scores=learner.scores.totals)
            return learner.learn_rows(call.batch, learner.next_order(call.batch.rows), options)

        def best_loss() -> float:
            return np.fmin.reduce(self.progressive_losses())

        n_rows = len(prepared) * len(prepared[0].call.batch.rows)
        with progress_bar(n_rows, best_loss, bool(verbose)) as report:
            answers = thread_map(learn, range(len(prepared)), n_jobs)[answering_group]
        if rate_tuner is not None:
            self._update_rates(rate_tuner)
        return answers

    def _update_rates(self, rate_tuner: Prepared) -> None:
        """Let the rate tuner learn.

        Whenever its rows have doubled, the candidates take its rate.
        """
        learner, step = rate_tuner.learner, rate_tuner.learner.state.t
        online.learn(learner, rate_tuner.call.batch, rate_tuner.multipliers, None)
        if step and has_doubled(step, learner.state.t) and 2 * step >= self.groups[0].state.t:
            for group in self.groups:
                auto_params = group.auto_params
                rates = np.where(
                    auto_params.is_automatic, learner.rate("weights"), auto_params.rates
                )
                group.auto_params = replace(auto_params, rates=rates)
                group.state = group.auto_params.applied_to(group.state, group.candidates)

    def progressive_losses(self) -> np.ndarray:
        if self.results is not None:
            return self.results.progressive_loss
        return np.concatenate([group.history.progressive_losses() for group in self.groups])

    def served_losses(self) -> np.ndarray | None:
        """Return the loss that a stream is ranked by, or None before there is one.

        The ranking uses losses on scaled targets, and the scale changes as the stream goes on. So
        those are multiplied to agree with what the best candidate has served in the user's units.
        """
        totals = [group.scores.losses for group in self.groups if group.scores]
        found = [mean_losses(of_group) for of_group in totals if of_group is not None]
        if not found:
            return None
        served, ranked = np.concatenate(found), self.all_results().ranked_loss
        best = _lowest(ranked)
        return ranked * (served[best] / ranked[best]) if 0 < ranked[best] < np.inf else served

    def best_index(self) -> int:
        if self.results is not None:
            return _lowest(self.results.ranked_loss)
        return _lowest(np.concatenate([_ranked_losses(group) for group in self.groups]))

    def best_estimator(self) -> BaseFTRL:
        if self.best is None:
            index = self.best_index()
            group, position = self._locate(index)
            self.best = set_fitted(
                self.candidates.build(index), self.groups[group].select(position), 1
            )
        return self.best

    def all_results(self) -> Results:
        if self.results is None:
            self.results = _joined([_results_of(group) for group in self.groups])
        return self.results

    def _locate(self, candidate: int) -> tuple[int, int]:
        """Return a candidate's group, and its position in that."""
        group = 0
        while candidate >= (size := len(self.groups[group].auto_params.rates)):
            group, candidate = group + 1, candidate - size
        return group, candidate

    def to_dict(self) -> Saved:
        params = self.candidates.params
        return {
            "estimator": self.candidates.estimator,
            "grid": [{name: [value] for name, value in some.items()} for some in params],
            "names": self.schema.names,
            "groups": [group.to_dict() for group in self.groups],
            "results": self.results and list(self.results),
            "pilot": self.rate_tuner and self.rate_tuner.to_dict(),
            "best": self.best,
        }

    @staticmethod
    def from_dict(saved: Saved) -> "SearchState":
        candidates = Candidates(saved["estimator"], saved["grid"])
        groups = tuple(Learner.from_dict(group, saved["names"]) for group in saved["groups"])
        results, best = saved["results"] and Results(*saved["results"]), saved["best"]
        n_kept = sum(len(group.auto_params.rates) for group in groups)
        check_saved(
            n_kept == len(candidates.params) or (not groups and results and best), "candidates"
        )
        rate_tuner = saved["pilot"] and Learner.from_dict(saved["pilot"], saved["names"])
        return SearchState(candidates, groups, results, best, rate_tuner)


def prepare_groups(
    candidates: Candidates, before: tuple[Learner, ...], call: Call, n_jobs: int | None
) -> list[Prepared]:
    """Prepare the groups for a call. A new search gets as many as are worth a thread each."""
    n_candidates, n_outputs = len(candidates.settings), call.schema.targets.n_outputs
    n_vectors = -(-n_candidates * n_outputs // _OUTPUTS_PER_VECTOR)
    n_groups = len(before) or min(effective_threads(n_jobs), n_vectors, n_candidates)
    calls = [replace(call, candidates=group) for group in _split(candidates.settings, n_groups)]
    return thread_map(
        lambda i: prepare(before[i] if before else None, calls[i]), range(n_groups), n_jobs
    )


def prepare_rate_tuner(before: Learner | None, call: Call) -> Prepared | None:
    """Prepare the model that races rates on a stream, if any candidate has an automatic rate."""
    if not call.settings.chooses_rate or (before is None and not len(call.batch.rows)):
        return None
    return prepare(before, replace(call, candidates=(call.settings,), is_search=False))


def fit_candidates(
    candidates: Candidates,
    call: Call,
    n_jobs: int | None,
    verbose: int,
    publish: Callable[[SearchState], None],
) -> None:
    """Train new candidates, and call `publish` with their state, also after Ctrl-C."""
    n_turns = -(-len(candidates.settings) // _most_at_once(call, len(candidates.settings)))
    if n_turns > 1:
        return publish(_fit_in_turn(candidates, call, verbose, n_turns))
    prepared = prepare_groups(candidates, (), call, n_jobs)
    state = SearchState(candidates, tuple(group.begin() for group in prepared))
    try:
        state.learn(prepared, n_jobs, verbose)
    except KeyboardInterrupt:
        publish(state)
        raise
    return publish(state)


def _fit_in_turn(candidates: Candidates, call: Call, verbose: int, n_turns: int) -> SearchState:
    """Train one group after another, and keep only their results and the best candidate."""
    plan_schedule(None, replace(call, candidates=tuple(candidates.settings)))
    results: list[Results] = []
    for settings in _split(candidates.settings, n_turns):
        prepared = prepare(None, replace(call, candidates=settings))
        SearchState(candidates, (prepared.begin(),)).learn([prepared], None, verbose)
        results.append(_results_of(prepared.learner))
        losses = _joined(results).ranked_loss
        index, first = _lowest(losses), len(losses) - len(settings)
        if index >= first:
            best = set_fitted(candidates.build(index), prepared.learner.select(index - first), 1)
        del prepared
    return SearchState(candidates, (), _joined(results), best)


def _most_at_once(call: Call, n_candidates: int) -> int:
    """Return how many candidates fit in half of the memory that is left."""
    X, schema, room = call.batch.X, call.schema, memory.free_memory() // 2
    shape = TableShape(schema.n_features, schema.targets.n_outputs, schema.dtype)
    n_features = min(X.values.size, schema.n_features)
    if X.indices is not None and n_candidates * shape.cell_bytes * n_features * 3 > room:
        n_features = Index(hash_map(0)).count_absent(X.indices)
    return max(room // (3 * shape.cell_bytes * max(n_features, 1)), 1)


def _ranked_losses(group: Learner) -> np.ndarray:
    assert group.scores is not None
    return group.scores.means()


def _results_of(group: Learner) -> Results:
    n_nonzero = group.state.tables["weights"].count_nonzero()[group.state.output_index].sum(axis=1)
    losses = group.history.progressive_losses()
    return Results(losses, n_nonzero, group.auto_params.rates, _ranked_losses(group))


def _joined(results: list[Results]) -> Results:
    return Results(*map(np.concatenate, zip(*results, strict=True)))


def _split(settings: list[Settings], n_groups: int) -> list[tuple[Settings, ...]]:
    parts = np.array_split(np.arange(len(settings)), n_groups)
    return [tuple(settings[i] for i in part) for part in parts]


def _lowest(losses: np.ndarray) -> int:
    return int(np.nan_to_num(losses, nan=np.inf).argmin())
