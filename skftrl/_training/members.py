"""Preparing the members of a model for a call, and putting them together after a `fit`.

Only NeuralFM has several. Any other model is treated as an ensemble of one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .._input.batch import Batch, as_index
from .._model.calibration import ErrorCounts, most_weight
from .._settings import Settings
from .call import Call
from .ensemble import Ensemble, Mixture
from .history import History
from .learner import Learner
from .passes import LearnerFit
from .prepare import calibration_for, check_unchanged
from .start import start_learner

Trainable = Learner | Ensemble
# From some members and their shares to the errors of their mix on the held-out rows.
CountErrors = Callable[[Sequence[Learner], np.ndarray], ErrorCounts]

_SEEDS_APART = 16  # a learner uses a few seeds after its own


def seed_of(model: Trainable | None, settings: Settings) -> int:
    if model is None:
        return settings.draw_seed()
    return (model.members[0] if isinstance(model, Ensemble) else model).auto_params.seed


def member_calls(call: Call) -> list[Call]:
    """Make a call for each member, with its own settings and seed."""
    return [
        Call(
            candidates=(settings,),
            settings=settings,
            schema=call.schema,
            batch=call.batch,
            seed=call.seed + _SEEDS_APART * i,
            n_passes=call.n_passes and settings.max_iter,
            initial_coef=call.initial_coef,
        )
        for i, settings in enumerate(call.settings.members)
    ]


def members_to_fit(
    before: Trainable | None, calls: Sequence[Call], settings: Settings
) -> list[Learner | None]:
    """Return the learner that each member's call goes on from, or None for a new one."""
    if not isinstance(before, Ensemble):
        return [before] * len(calls)
    check_unchanged(before.fixed, settings.fixed)
    first, *others = before.members
    # A stored model has no linear member yet.
    others += [start_learner(call, beside=first) for call in calls[len(before.members) :]]
    return [replace(first, history=before.history), *others]


def limits_prior(before: Trainable | None, call: Call) -> bool:
    """Whether a `fit` must apply its prior only to the features that its rows have.

    In a warm start, the others would shrink, and no row would give them their weights back.
    """
    factors, is_new = call.settings.factors, before is None and call.initial_coef is None
    return factors is not None and factors.has_prior and not is_new


def fitted_model(
    before: Trainable | None,
    fits: Sequence[LearnerFit],
    call: Call,
    count_errors: CountErrors | None,
) -> Trainable:
    """Make the model from its members' fits, which Ctrl-C may have cut short."""
    model = _put_together(before, fits, call.settings)
    model.calibration = calibration_for(None, call)
    if model.calibration is not None and count_errors and fits[0].best is not None:
        errors = count_errors(*_holding_out(model))
        model.calibration.start_from(errors, model.state.target_scaler)
    return model


def _holding_out(model: Trainable) -> tuple[Sequence[Learner], np.ndarray]:
    """Return the members that held out rows, and their shares. The first network stands for all."""
    if not isinstance(model, Ensemble):
        return [model], np.ones(1)
    return [model.members[0], model.members[-1]], np.r_[model.shares[:-1].sum(), model.shares[-1]]


def held_out_errors(held_out: Batch, members: Sequence[Learner], shares: np.ndarray) -> ErrorCounts:
    """Count the errors that a mix of these members makes on the held-out rows."""
    first, X = members[0].state, held_out.X
    errors = ErrorCounts.new(first.target_scaler.scale)
    mixture = Mixture(members, shares, {}, History(1))
    if (weights := held_out.sample_weight) is not None and len(held_out.rows):
        most = most_weight(weights[as_index(held_out.rows)])
        held_out = replace(held_out, sample_weight=np.minimum(weights, most))
    for start in range(0, len(held_out.rows), size := first.block_size(X)):
        rows = held_out.rows[start : start + size]
        margins = mixture.margins(X, as_index(rows), len(rows))
        errors.add_errors_of(margins, first, held_out.targets_of(rows))
    return errors


def _put_together(
    before: Trainable | None, fits: Sequence[LearnerFit], settings: Settings
) -> Trainable:
    n_rows = _n_learned(before) + max(member_fit.trainer.n_rows for member_fit in fits)
    members = [member_fit.finish(n_rows) for member_fit in fits]
    if not settings.n_networks:
        return members[0]
    history = members[0].history
    for member in members:
        member.history = History(1)
    # Unless held-out rows can tell, the networks that have learned share the margin equally.
    shares = np.array([1, *(member_fit.has_learned for member_fit in fits[1:-1]), 0])
    ensemble = Ensemble.new(members, shares, settings.fixed, history, n_rows)
    if shares[:-1].all() and fits[0].best is not None and fits[-1].best is not None:
        weight = members[-1].auto_params.sizes.weight
        ensemble.scores.start_from(_held_out_losses(fits, members), weight)
        ensemble.shares = ensemble.scores.shares()
    return ensemble


def _n_learned(model: Trainable | None) -> int:
    """Return the number of distinct rows that a model has learned."""
    if isinstance(model, Ensemble):
        return model.scores.n_rows
    if model is None:
        return 0
    return round(model.averaging.n_rows if model.averaging else model.n_distinct_rows())


def _held_out_losses(fits: Sequence[LearnerFit], members: Sequence[Learner]) -> np.ndarray:
    """Return each member's held-out loss, on the target scale of the last.

    Only the first network holds out rows, so the others are taken to be as good as it is.
    """
    first, last = members[0].state.target_scaler, members[-1].state.target_scaler
    to_last = np.mean((first.scale / last.scale) ** last.loss.degree)
    losses = np.full(len(members), fits[0].stopping.best_score * to_last)
    losses[-1] = fits[-1].stopping.best_score
    return losses
