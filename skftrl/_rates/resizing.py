"""Keeping the automatic rates in step with the size of the rows, as a stream goes on."""

from dataclasses import replace

from .._input.batch import Batch, RowIndices
from .learner import RatedLearner
from .sizes import LATER_SAMPLE, RunningSizes, measure_sizes


def resize_rates(learner: RatedLearner, batch: Batch, rows: RowIndices) -> None:
    """Measure the rows that are about to be learned, and adapt the automatic rates to them."""
    auto_params, state, running = learner.auto_params, learner.state, learner.sizes
    if not (auto_params.is_automatic.any() or learner.candidates[0].is_sized_by_rows):
        return
    found = measure_sizes(state, batch, rows, LATER_SAMPLE, auto_params.sizes)
    n_sampled = min(len(rows), LATER_SAMPLE)
    if running is None:  # a stored model, whose rates are known to suit its rows
        learner.sizes = RunningSizes(found, n_sampled, state.t)
        learner.auto_params = replace(auto_params, sizes=found)
    else:
        has_factors = "factors" in state.tables
        running.add(found, n_sampled, has_factors)
        if not running.need_new_rates(auto_params.sizes, state.t, has_factors):
            return
        running.used_at, learner.auto_params = state.t, auto_params.resized(running.recent)
    learner.state = learner.auto_params.applied_to(state, learner.candidates)
