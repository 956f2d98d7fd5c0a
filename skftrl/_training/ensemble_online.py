"""A `partial_fit` of an ensemble: score the members on the new rows, then let each learn them."""

from dataclasses import dataclass, replace

import numpy as np

from .._core import scoring
from .._input.batch import RowIndices, as_index
from .._rates.multipliers import Multipliers, RowMultipliers
from .._utils.threads import thread_map
from . import online
from .blocks import OnProgress
from .call import Call
from .ensemble import Ensemble, mixed
from .history import History
from .learner import Learner
from .members import member_calls
from .prepare import calibration_for, check_unchanged
from .start import start_learner

_FEWEST_ENTRIES = 2**13  # fewer do not pay for starting threads


@dataclass(eq=False)
class EnsembleUpdate:
    """One call, which has passed every check and can no longer be refused."""

    call: Call
    ensemble: Ensemble
    multipliers: list[Multipliers | RowMultipliers | None]  # of each member
    new_members: list[int]  # the members that have learned nothing

    @staticmethod
    def prepare(before: Ensemble | None, call: Call) -> "EnsembleUpdate":
        """Make the ensemble that is to learn the call's rows. `before` is left as it was."""
        settings, calls = call.settings, member_calls(call)
        if before is None:
            ready = [online.prepare_batch(None, one) for one in calls]
            new_members = list(range(len(calls)))
        else:
            if before.members[0].candidates != calls[0].candidates:
                check_unchanged(before.fixed, settings.fixed)
            ready = [
                online.prepare_batch(*pair) for pair in zip(before.members, calls, strict=False)
            ]
            new_members = _new_members(before) if len(call.batch.rows) else []
            for i in new_members:
                predecessor, _ = ready[i if i < len(ready) else 0]
                new_member = start_learner(calls[i], beside=predecessor)
                ready[i : i + 1] = [online.prepare_batch(new_member, calls[i])]
        members = [member for member, _ in ready]
        online.warn_of_one_label(members[0], call.batch)
        for member in members:
            member.schema = call.schema
        if before is None:
            ensemble = Ensemble.new(members, np.ones(len(members)), settings.fixed, History(1), 0)
        else:
            ensemble = _with_members(before, members, new_members)
        calibration = calibration_for(ensemble.calibration, call)
        if calibration is not ensemble.calibration and (before is None or len(call.batch.rows)):
            ensemble = replace(ensemble, calibration=calibration)
        return EnsembleUpdate(
            call, ensemble, [multipliers for _, multipliers in ready], new_members
        )

    def learn(self, report: OnProgress | None, margins: np.ndarray | None) -> None:
        """Learn the rows. `margins`, if given, get each row's margins from just before that."""
        ensemble, batch, settings = self.ensemble, self.call.batch, self.call.settings
        members, rows, step = ensemble.members, batch.rows, ensemble.state.t
        is_first = len(self.new_members) == len(members)
        totals = None if is_first else self._score_served()
        order = members[0].order_of(rows, members[0].n_passes)
        latest = np.empty((len(members), batch.X.n_rows, ensemble.state.n_outputs))

        def learn_member(i: int) -> None:
            own_report = report if i == 0 else None
            online.learn_call(members[i], batch, self.multipliers[i], own_report, latest[i])
            if 0 < i < len(members) - 1:
                online.replay(members[i], batch, self.multipliers[i])

        is_long = len(rows) * batch.X.mean_length >= _FEWEST_ENTRIES
        try:
            thread_map(learn_member, range(len(members)), settings.n_jobs if is_long else 1)
        except KeyboardInterrupt:
            if is_first:  # the others may not have begun
                ensemble.shares = np.eye(len(members))[0]
            raise
        latest = latest[:, as_index(order)]
        answers = mixed(ensemble.shares, latest.__getitem__)
        self._add_to_history(order, answers, step)
        if margins is not None:
            margins[as_index(order)] = answers
        if totals is None:  # a new model could predict nothing beforehand
            half = len(order) // 2
            totals = self._losses(order[half:], np.ascontiguousarray(latest[:, half:]))
        self._update_shares(totals)

    def _update_shares(self, totals: np.ndarray) -> None:
        ensemble, scores = self.ensemble, self.ensemble.scores
        has_changed = scores.add(totals, len(self.call.batch.rows), self.call.settings.half_life)
        if 0 < len(self.new_members) < len(ensemble.members):
            scores.start_behind(self.new_members)
        if has_changed:
            ensemble.shares = scores.shares()
            ensemble.restarts.check(ensemble.members, scores.n_rows)

    def _score_served(self) -> np.ndarray:
        """Predict a sample of the rows before any is learned, and total each member's loss."""
        ensemble, batch = self.ensemble, self.call.batch
        sample = online.served_sample(batch.rows, ensemble.state.t)
        n_for_each = len(batch.rows) / len(sample)
        served = [one.margins(batch.X, as_index(sample), len(sample)) for one in ensemble.members]
        if (calibration := ensemble.calibration) is not None:
            margins, state = mixed(ensemble.shares, served.__getitem__), ensemble.state
            errors = calibration.latest or calibration.start_counting(state.target_scaler)
            targets = calibration.truncated(batch.targets_of(sample), n_for_each)
            errors.add_errors_of(margins, state, targets, n_for_each)
            calibration.update_shifts(state.target_scaler, state.t, len(batch.rows))
        return self._losses(sample, np.array(served)) * n_for_each

    def _losses(self, rows: RowIndices, margins: np.ndarray) -> np.ndarray:
        """Total each member's loss. All use one member's target scale, so that they compare."""
        found, targets = np.zeros((len(margins), 2)), self.call.batch.targets_of(rows)
        scoring.add_losses(self._reference_member().state, targets, margins, None, found)
        return np.array([*found[:, 0].tolist(), found.item(0, 1)])

    def _reference_member(self) -> Learner:
        """Return the member whose target scale is used: the linear one, unless it is new."""
        members = self.ensemble.members
        return members[0 if len(members) - 1 in self.new_members else -1]

    def _add_to_history(self, rows: RowIndices, margins: np.ndarray, step: int) -> None:
        """Add the loss of these margins to the history. Their rows were learned from `step` on."""
        batch = self.call.batch
        history = self.ensemble.history
        state = self._reference_member().state
        history.make_room(step + len(rows))
        start = 0
        while start < len(rows):
            stop = start + history.steps_until_mark(step + start, len(rows) - start)
            targets, block = batch.targets_of(rows[start:stop]), margins[None, start:stop]
            scoring.add_losses(state, targets, np.ascontiguousarray(block), history.fresh, None)
            history.reach(step + stop)
            start = stop


def _new_members(ensemble: Ensemble) -> list[int]:
    """Return the members that must start afresh.

    Those are the linear model, if an ensemble was stored without one, or networks that diverged.
    """
    n_networks = ensemble.fixed["n_networks"]
    return [n_networks] if len(ensemble.members) == n_networks else ensemble.restarts.due()


def _with_members(before: Ensemble, members: list[Learner], new_members: list[int]) -> Ensemble:
    """Return the ensemble with these members, of which the new ones have no share yet."""
    if not new_members:
        return before if members == before.members else replace(before, members=members)
    shares = np.append(before.shares, np.zeros(len(members) - len(before.members)))
    shares[new_members] = 0
    if not shares.any():
        shares[-1] = 1
    restarts = before.restarts.after(new_members, before.scores.n_rows)
    return replace(before, members=members, shares=shares / shares.sum(), restarts=restarts)
