"""Getting a learner ready for a training call.

Whatever can refuse the call happens in `prepare`, which leaves the present learner as it was.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._input.targets import Labels
from .._model.calibration import Calibration
from .._rates.multipliers import Clock, Multipliers, plan_multipliers
from .._rates.resizing import resize_rates
from .call import Call
from .learner import Learner
from .new_classes import with_new_classes
from .start import apply_settings, start_learner


class Prepared(NamedTuple):
    """A call that has passed every check, and can no longer be refused."""

    call: Call
    learner: Learner
    multipliers: Multipliers | None
    horizon: Clock | None
    is_new: bool = False

    def begin(self) -> Learner:
        """Return the learner that is to make the call's passes. From here on, it may change."""
        learner = self.learner
        learner.schema, learner.horizon = self.call.schema, self.horizon
        if self.call.n_passes is not None and not self.is_new:
            # Its average is to be of this `fit`, however long the model has learned before.
            learner.averaging = learner.averaging and replace(learner.averaging, n_rows=0)
            learner.measure(self.call.batch)
            resize_rates(learner, self.call.batch, self.call.batch.rows)
        return learner


def prepare(learner: Learner | None, call: Call) -> Prepared:
    """Get `learner`, or else a new one, ready for the call."""
    batch, is_new = call.batch, learner is None
    if learner is not None:
        if call.candidates != learner.candidates:
            check_unchanged(learner.fixed, call.settings.fixed)
        if call.schema.targets is not learner.schema.targets and _has_new_classes(learner, call):
            learner = with_new_classes(learner, call.schema, len(batch.rows))
        if not len(batch.rows):
            return Prepared(call, learner, None, learner.horizon)
    multipliers, horizon = plan_schedule(learner, call)
    learner = start_learner(call) if learner is None else apply_settings(learner, call)
    learner.calibration = calibration_for(learner.calibration, call)
    n_rows = len(batch.rows) * (call.n_passes or 1)
    is_copied = call.n_passes is not None and call.settings.early_stopping
    learner.state.reserve(batch.X, n_rows, is_copied, call.settings.n_jobs)
    return Prepared(call, learner, multipliers, horizon, is_new)


def calibration_for(before: Calibration | None, call: Call) -> Calibration | None:
    """Return the calibration for this call. A `fit` or a change of quantiles starts a new one."""
    if not call.settings.shifts_quantiles:
        return None
    quantiles = call.settings.loss.quantiles_for(call.schema.targets.n_outputs)
    if before is not None and call.n_passes is None and np.array_equal(before.quantiles, quantiles):
        return before
    return Calibration.new(quantiles, len(call.candidates))


def plan_schedule(
    learner: Learner | None, call: Call, n_rows: int | None = None
) -> tuple[Multipliers | None, Clock | None]:
    """Return the call's multipliers, and the horizon after it. `n_rows` are those of one pass."""
    now, horizon = Clock(0, 0), None
    if learner is not None:
        now, horizon = Clock(learner.state.t, learner.n_passes), learner.horizon
    n_passes, n_rows = call.n_passes or 1, n_rows or len(call.batch.rows)
    stop = Clock(now.step + n_passes * n_rows, now.epoch + n_passes)
    if call.n_passes is not None:
        horizon = stop
    schedules = [settings.schedule for settings in call.candidates]
    return plan_multipliers(schedules, now, stop, horizon), horizon


def check_unchanged(before: dict[str, object], now: dict[str, object]) -> None:
    """Refuse a change to any parameter that must stay fixed while a model goes on learning."""
    for name, value in now.items():
        if before.get(name) != value:
            was, now_is = (_describe_setting(name, one) for one in (before.get(name), value))
            raise ValueError(
                f"`{name}` was {was} when this model was trained, and is now {now_is}. What it has "
                "learned cannot be carried over: set it back, or start afresh with `fit` and "
                "warm_start=False."
            )


def _describe_setting(name: str, value: object) -> str:
    """Put an entry of `Settings.fixed` into words."""
    if name == "quantile":
        return "one number" if value is None else f"a list of {value}"
    return str(value) if name == "monotonic_cst" else repr(value)


def _has_new_classes(learner: Learner, call: Call) -> bool:
    old, new = learner.schema.targets, call.schema.targets
    return (
        isinstance(old, Labels) and isinstance(new, Labels) and len(new.classes) > len(old.classes)
    )
