"""A `fit` on rows in memory."""

from collections.abc import Callable
from functools import partial

from .._utils.threads import thread_map
from .call import Call
from .early_stopping import hold_out
from .members import (
    Trainable,
    fitted_model,
    held_out_errors,
    limits_prior,
    member_calls,
    members_to_fit,
)
from .passes import LearnerFit, MemoryTrainer, run_passes
from .prepare import prepare


def fit(before: Trainable | None, call: Call, publish: Callable[[Trainable, int], object]) -> None:
    """Train a model, and call `publish` with it and its number of passes.

    After Ctrl-C, what has been learned so far is published too.
    """
    settings, calls, held_out = call.settings, member_calls(call), None
    if settings.early_stopping:
        others, held_out = hold_out(
            call.batch, settings.validation_fraction, call.seed, settings.shifts_quantiles
        )
        for one in calls:
            one.batch = others if one.settings.early_stopping else one.batch
    members = members_to_fit(before, calls, settings)
    prepared = thread_map(
        lambda i: prepare(members[i], calls[i]), range(len(calls)), settings.n_jobs
    )
    features = call.batch.X.columns_in(call.batch.rows) if limits_prior(before, call) else None
    fits = [
        LearnerFit(
            MemoryTrainer(one.begin(), one.call.batch, held_out, one.multipliers, features),
            one.call.settings,
        )
        for one in prepared
    ]
    is_usable = before is not None
    try:
        run_passes(fits, bool(settings.verbose), settings.n_jobs)
        is_usable = True
    except KeyboardInterrupt:
        is_usable = True
        raise
    finally:
        if is_usable:
            count_errors = None if held_out is None else partial(held_out_errors, held_out)
            publish(fitted_model(before, fits, call, count_errors), fits[0].n_passes)
