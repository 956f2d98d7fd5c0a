"""The multipliers that schedules give the steps of one training call.

They are checked before the call, and evaluated block by block.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._model.state import NEVER
from .._utils.warn import warn
from ..schedules import ConstantSchedule, Schedule

_CHECKED_AT_ONCE = 2**16
_ROWS_AHEAD = 512


class Clock(NamedTuple):
    """A moment in training, in steps and in passes, as a schedule may count either."""

    step: int
    epoch: int


@dataclass(frozen=True, eq=False)
class Multipliers:
    """The distinct schedules of the candidates, checked over the steps of one call."""

    schedules: list[Schedule]
    of_candidate: list[int]  # places in `schedules`
    # A shard learns only a share of a round's rows, so each of them advances the schedule further.
    first_step: int = 0
    steps_per_row: float = 1.0

    def advancing(self, first_step: int, steps_per_row: float) -> "Multipliers":
        """Return multipliers whose schedule advances by `steps_per_row` for each row."""
        return replace(self, first_step=first_step, steps_per_row=steps_per_row)

    def for_rows(self, step: int, n_rows: int, epoch: int) -> np.ndarray:
        """Return a multiplier for each row, and for each candidate if their schedules differ."""
        steps = np.arange(step, step + n_rows, dtype=np.int64)
        if self.steps_per_row != 1:
            steps = self.first_step + ((steps - self.first_step) * self.steps_per_row).astype(
                np.int64
            )
        columns = [
            _evaluate(schedule, steps)
            if schedule.unit == "step"
            else np.repeat(_evaluate(schedule, np.array([epoch])), n_rows)
            for schedule in self.schedules
        ]
        if len(columns) == 1:
            return columns[0]
        return np.column_stack(columns).take(self.of_candidate, axis=1)

    def mean(self, step: int, n_rows: int, epoch: int) -> float:
        """Estimate the mean multiplier of the next `n_rows` rows from a sample of them."""
        n_sampled = min(n_rows, _ROWS_AHEAD)
        return (
            self.advancing(step, n_rows / n_sampled).for_rows(step, n_sampled, epoch).mean().item()
        )


@dataclass(frozen=True, eq=False)
class RowMultipliers:
    """The multipliers of a stream's next single rows.

    They are computed ahead, as a schedule takes longer to evaluate than a row takes to learn.
    """

    schedule: Schedule
    parameters: tuple[Any, ...] | None  # when these were computed; None for a user's own schedule
    horizon: Clock | None
    first: int  # step or epoch
    values: np.ndarray

    @staticmethod
    def plan(schedule: Schedule, now: Clock, horizon: Clock | None) -> "RowMultipliers":
        """Check the multiplier that is due now. A bad one further on raises when it is due."""
        is_built_in, first = schedule._is_built_in(), getattr(now, schedule.unit)
        lasting = _with_length(schedule, now, horizon)
        steps = np.arange(first, first + (_ROWS_AHEAD if is_built_in else 1), dtype=np.int64)
        with np.errstate(all="ignore"):
            values = _evaluate(lasting, steps)
        if not 0 <= values[0] < np.inf:
            raise _bad_multiplier(lasting, values[0], first)
        parameters = schedule._parameters() if is_built_in else None
        return RowMultipliers(schedule, parameters, horizon, first, values)

    def covers(self, schedule: Schedule, step: int, epoch: int, horizon: Clock | None) -> bool:
        """Whether these still hold a valid multiplier for that row.

        A schedule can change in place.
        """
        return (
            schedule is self.schedule
            and horizon is self.horizon
            and schedule._parameters() == self.parameters
            and 0 <= (position := self._place(step, epoch)) < len(self.values)
            and 0 <= self.values.item(position) < np.inf
        )

    def _place(self, step: int, epoch: int) -> int:
        return (step if self.schedule.unit == "step" else epoch) - self.first

    def for_rows(self, step: int, n_rows: int, epoch: int) -> np.ndarray:
        position = self._place(step, epoch)
        return self.values[position : position + 1]


def plan_multipliers(
    schedules: Sequence[Schedule], start: Clock, stop: Clock, horizon: Clock | None
) -> Multipliers | None:
    """Check each candidate's schedule from `start` to `stop`. None if every multiplier is 1.

    `horizon` is where the latest `fit` ends, or None if there has been none.
    """
    if all(type(schedule) is ConstantSchedule for schedule in schedules):
        return None
    distinct: list[Schedule] = []
    of_candidate = []
    for schedule in schedules:
        schedule = _with_length(schedule, start, horizon)
        if schedule not in distinct:
            end = min(getattr(stop, schedule.unit), NEVER)
            _check(schedule, getattr(start, schedule.unit), end)
            distinct.append(schedule)
        of_candidate.append(distinct.index(schedule))
    return Multipliers(distinct, of_candidate)


def _with_length(schedule: Schedule, now: Clock, horizon: Clock | None) -> Schedule:
    """Give a schedule that has no length of its own the length of the latest `fit`."""
    if horizon is None or not schedule._is_open_ended():
        return schedule
    if now.step >= horizon.step or now.epoch >= horizon.epoch:
        _warn_of_tiny_steps(schedule)
    return schedule._with_length(min(getattr(horizon, schedule.unit), NEVER))


def _evaluate(schedule: Schedule, t: np.ndarray) -> np.ndarray:
    multipliers = np.asarray(schedule(t), np.float64, order="C")
    if multipliers.shape not in (t.shape, ()):
        raise ValueError(
            f"{schedule!r} must return one multiplier for each step: for {len(t)} steps it "
            f"returned an array of shape {multipliers.shape}."
        )
    return multipliers if multipliers.ndim else np.full(len(t), multipliers)


def _check(schedule: Schedule, start: int, stop: int) -> None:
    if schedule._is_built_in():
        parts = iter([np.array([start, stop - 1], np.int64)])
    else:
        firsts = range(start, stop, _CHECKED_AT_ONCE)
        parts = (np.arange(t, min(t + _CHECKED_AT_ONCE, stop), dtype=np.int64) for t in firsts)
    for t in parts:
        with np.errstate(all="ignore"):
            multipliers = _evaluate(schedule, t)
        good = (multipliers >= 0) & (multipliers < np.inf)
        if not good.all():
            raise _bad_multiplier(schedule, multipliers[good.argmin()], t[good.argmin()])


def _bad_multiplier(schedule: Schedule, multiplier: float, t: int) -> ValueError:
    return ValueError(
        f"{schedule!r} gives {multiplier} at t={t}. A schedule's multipliers must be finite and "
        "not negative."
    )


def _warn_of_tiny_steps(schedule: Schedule) -> None:
    warn(
        f"{schedule!r} ended with the last `fit`, so the steps are now tiny. To go on learning, "
        'call set_params(schedule="constant"), or give the schedule a larger `max_updates`.'
    )
