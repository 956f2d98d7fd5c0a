"""Getting a learner ready for a training call.

Whatever can refuse the call happens in `prepare`, which leaves the present learner as it was.
"""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

from .._input.batch import join, some_rows
from .._input.targets import Labels
from .automatic import start_learner, with_chosen_rates
from .call import Call
from .learner import Learner
from .line_search import FEWEST_ROWS
from .multipliers import Clock, Multipliers, plan_multipliers
from .new_classes import with_new_classes
from .startup import MAX_ROWS, SETTLED, Collecting, Startup, describe, rows_within

_BEGINNING = Clock(0, 0)


class Prepared(NamedTuple):
    """A call that will not be refused."""

    call: Call
    learner: Learner
    multipliers: Multipliers | None
    horizon: Clock | None
    startup: Startup

    def begin(self) -> Learner:
        """The learner that is to make the call's passes. From here on, it changes."""
        self.learner.begin_call(self.call.batch, self.call.schema, self.horizon, self.startup)
        return self.learner


def prepare(learner: Learner | None, call: Call) -> Prepared:
    """Get `learner`, or else a new one, ready for the call."""
    batch = call.batch
    if learner is not None:
        if call.candidates != learner.candidates:
            check_unchanged(learner.fixed, call.leader.fixed)
        if call.schema.targets is not learner.schema.targets and _has_new_classes(learner, call):
            learner = with_new_classes(learner, call.schema, len(batch.rows))
        if not len(batch.rows):
            return Prepared(call, learner, None, learner.horizon, learner.startup)
    multipliers, horizon = plan_schedule(learner, call)
    if learner is None:
        learner, startup = _first_call(call)
    elif isinstance(learner.startup, Collecting):
        learner, startup = _collect(learner, learner.startup, call, multipliers)
    else:
        learner, startup = _with_settings(learner, call), SETTLED
    learner.state.reserve(batch.X, len(batch.rows), call.n_passes or 1, call.leader.n_jobs)
    return Prepared(call, learner, multipliers, horizon, startup)


def plan_schedule(learner: Learner | None, call: Call) -> tuple[Multipliers | None, Clock | None]:
    """The call's multipliers, and the learner's horizon after it."""
    now, horizon = _BEGINNING, None
    if learner is not None:
        now, horizon = Clock(learner.state.t, learner.n_passes), learner.horizon
    n_passes = call.n_passes or 1
    stop = Clock(now.step + n_passes * len(call.batch.rows), now.epoch + n_passes)
    if call.n_passes is not None:
        horizon = stop
    if learner is not None and isinstance(learner.startup, Collecting):
        now = _BEGINNING  # its rows may be learned again
    schedules = [settings.schedule for settings in call.candidates]
    return plan_multipliers(schedules, now, stop, horizon), horizon


def check_unchanged(before: dict[str, Any], now: dict[str, Any]) -> None:
    for name, value in now.items():
        if before.get(name) != value:
            raise ValueError(
                f"`{name}` was {before.get(name)!r} when this model was trained, and is now "
                f"{value!r}. What it has learned cannot be carried over: set it back, or start "
                "afresh with `fit` and warm_start=False."
            )


def _has_new_classes(learner: Learner, call: Call) -> bool:
    old, new = learner.schema.targets, call.schema.targets
    return (
        isinstance(old, Labels) and isinstance(new, Labels) and len(new.classes) > len(old.classes)
    )


def _first_call(call: Call) -> tuple[Learner, Startup]:
    buffer = Collecting(len(call.batch.rows), "")
    if _settles(buffer, call):
        return _start(call, call.batch, None), SETTLED
    return _start(call, call.batch, None), replace(buffer, settings_text=describe(call.candidates))


def _collect(
    learner: Learner, buffer: Collecting, call: Call, multipliers: Multipliers | None
) -> tuple[Learner, Startup]:
    """Go on with a stream that is collecting."""
    if call.candidates != learner.candidates:
        # Relearning would apply new settings to old rows. Only a handful are better off that way.
        has_changed = not buffer.was_learned_under(call.candidates)
        if not call.leader.needs_sample or (has_changed and buffer.n_rows >= FEWEST_ROWS):
            return _with_settings(learner, call), SETTLED
        buffer = replace(buffer.copy(), settings_text=describe(call.candidates))
    n_rows, settles = buffer.n_rows + len(call.batch.rows), _settles(buffer, call)
    if not settles and n_rows < 2 * buffer.chosen_on:
        return _with_settings(learner, call), buffer
    learner = _relearn(learner, buffer, call, multipliers)
    return learner, SETTLED if settles else replace(buffer.copy(), chosen_on=n_rows)


def _settles(buffer: Collecting, call: Call) -> bool:
    return (
        call.n_passes is not None
        or not call.leader.needs_sample
        or buffer.is_completed_by(call.batch, call.schema.targets.n_outputs)
    )


def _relearn(
    previous: Learner, buffer: Collecting, call: Call, multipliers: Multipliers | None
) -> Learner:
    """Choose anew, on the buffer and the call's rows, and learn the buffer again."""
    batch, rows, n_outputs = call.batch, call.batch.rows, call.schema.targets.n_outputs
    if len(rows) > (most := min(MAX_ROWS, rows_within(batch, n_outputs) + 1)):
        rows = some_rows(rows, most, call.seed if call.leader.shuffle else None)
    sample = join([*buffer.parts, batch.copy_rows(rows, n_outputs)]).as_batch()
    learner = _start(call, sample, previous)
    for earlier in buffer.calls():
        learner.learn_pass(earlier, multipliers)
    return learner


def _start(call: Call, sample: Any, previous: Learner | None) -> Learner:
    learner, warning = start_learner(call, sample, previous)
    if warning is not None and call.leader in call.candidates:  # once for all groups of a search
        warnings.warn(warning, stacklevel=2)
    return learner


def _with_settings(learner: Learner, call: Call) -> Learner:
    if call.candidates == learner.candidates:
        return learner
    return replace(learner, choices=with_chosen_rates(learner, call)).under(call.candidates)
