"""The schedules of one training call: checked beforehand, then evaluated block by block."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..schedules import ConstantSchedule, Schedule

_CHECKED_AT_ONCE = 2**16


class Clock(NamedTuple):
    """A moment in training, in both units that a schedule may count."""

    step: int
    epoch: int


class Steps:
    """One schedule for each model, sound from `start` to `stop`.

    `horizon` is where the latest `fit` ends, or None if there has been none.
    """

    def __init__(
        self, schedules: Sequence[Schedule], start: Clock, stop: Clock, horizon: Clock | None
    ) -> None:
        self.schedules: list[Schedule] = []
        self.of_model = []
        for schedule in schedules:
            if horizon is not None and schedule._is_open_ended():
                if start.step >= horizon.step or start.epoch >= horizon.epoch:
                    _warn_of_tiny_steps(schedule)
                schedule = schedule._lasting(getattr(horizon, schedule.unit))
            if schedule not in self.schedules:
                _check(schedule, getattr(start, schedule.unit), getattr(stop, schedule.unit))
                self.schedules.append(schedule)
            self.of_model.append(self.schedules.index(schedule))

    def factors(self, step: int, n_rows: int, epoch: int, n_outputs: int) -> np.ndarray:
        """For each row a factor, or one for each output if the models' schedules differ."""
        return self.at(np.arange(step, step + n_rows), epoch, n_outputs)

    def at(self, steps: np.ndarray, epoch: int, n_outputs: int) -> np.ndarray:
        columns = [
            _evaluate(schedule, steps)
            if schedule.unit == "step"
            else np.repeat(_evaluate(schedule, np.array([epoch])), len(steps))
            for schedule in self.schedules
        ]
        if len(columns) == 1:
            return columns[0]
        return np.column_stack(columns).take(np.repeat(self.of_model, n_outputs), axis=1)


def plan_steps(
    schedules: Sequence[Schedule], start: Clock, stop: Clock, horizon: Clock | None
) -> Steps | None:
    """The steps of a call, or None if every factor is 1."""
    for schedule in schedules:
        if type(schedule) is not ConstantSchedule:
            return Steps(schedules, start, stop, horizon)
    return None


def _evaluate(schedule: Schedule, t: np.ndarray) -> np.ndarray:
    factors = np.asarray(schedule(t), np.float64, order="C")
    if factors.shape not in (t.shape, ()):
        raise ValueError(
            f"{schedule!r} must return one factor for each step: for {len(t)} steps it returned "
            f"an array of shape {factors.shape}."
        )
    return factors if factors.ndim else np.full(len(t), factors)


def _check(schedule: Schedule, start: int, stop: int) -> None:
    if schedule._is_sound_between_ends():
        parts = iter([np.array([start, stop - 1])])
    else:
        firsts = range(start, stop, _CHECKED_AT_ONCE)
        parts = (np.arange(first, min(first + _CHECKED_AT_ONCE, stop)) for first in firsts)
    for t in parts:
        with np.errstate(all="ignore"):
            factors = _evaluate(schedule, t)
        good = (factors >= 0) & (factors < np.inf)
        if not good.all():
            raise ValueError(
                f"{schedule!r} gives {factors[good.argmin()]} at t={t[good.argmin()]}. "
                "A schedule's factors must be finite and not negative."
            )


def _warn_of_tiny_steps(schedule: Schedule) -> None:
    warnings.warn(
        f"{schedule!r} ended with the last `fit`, so the steps are now tiny. To go on learning, "
        'call set_params(schedule="constant"), or give the schedule a larger `max_updates`.',
        stacklevel=2,
    )
