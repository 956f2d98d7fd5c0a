"""A fitted model: all that an estimator's predictions and attributes are read from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from .._input.matrix import Matrix
from .._input.reader import Schema
from .._input.targets import Labels, targets_from_plain
from .._losses import CLASSIFIER_LOSSES, REGRESSOR_LOSSES, Loss, make_loss
from .._model.predictor import Predictor
from .._model.state import BaseState, CompactState
from .._model.target_scaler import TargetScaler
from .._saving import intact
from .choices import Choices
from .history import History


@dataclass(eq=False)
class Fitted(Predictor):
    """By itself, this is a compact model. A `Learner` can also go on learning."""

    choices: Choices
    fixed: dict[str, Any]  # the parameters that cannot change
    history: History

    @property
    def loss(self) -> Loss:
        return self.target_scaler.loss

    @property
    def factor_rate(self) -> float:
        return self.state.factors.rate

    def progressive_losses(self) -> np.ndarray:
        return self.history.progressive_losses(self.target_scaler.loss_units)

    def curves(self) -> dict[str, np.ndarray]:
        return self.history.curves(self.state.t, self.target_scaler.loss_units)

    def latest_loss(self) -> float:
        return self.curves()["loss"][-1]

    def uncertainty(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        """For each row and output, in the margin's units."""
        state, n_passes = self.state, self._passes_per_row()
        if isinstance(state, CompactState):
            raise ValueError(
                "A compact model has no uncertainty, as it keeps only the weights. Use the model "
                "that it was made from."
            )
        rule = state.weights.rule
        # Several passes at a rate go as far as one at that rate times the root of their number.
        priors = rule.beta / (rule.learning_rate * np.sqrt(n_passes)) + rule.l2

        def compute(checked: Matrix, rows: slice) -> np.ndarray:
            variances = np.zeros((rows.stop - rows.start, state.n_outputs))
            _core.loops.variances(state, checked, rows, variances, priors, n_passes)
            return np.sqrt(variances) * self.target_scaler.spread

        return self.map_blocks(compute, X, n_jobs)

    def _passes_per_row(self) -> float:
        fresh, repeated = self.history.fresh[-1], self.history.repeated[-1]
        if losses := self.history.validation:  # early stopping discarded the passes after the best
            repeated *= np.argmin(losses) / max(len(losses) - 1, 1)
        return 1 + repeated / fresh if fresh else 1.0

    def compact(self, threshold: float) -> "Fitted":
        state = self.state.compact(threshold, self.target_scaler.spread)
        return Fitted(
            state, self.schema, self.target_scaler, self.choices, self.fixed, self.history.copy()
        )

    def to_plain(self) -> dict[str, Any]:
        """Only dicts, lists, arrays, numbers and text. `feature_names_in_` is saved apart."""
        return {
            "state": self.state.to_plain(),
            "targets": self.schema.targets.to_plain(),
            "other_names": {key: list(names) for key, names in self.schema.other_names.items()},
            "target_scaler": self.target_scaler.to_plain(),
            "choices": self.choices.to_plain(),
            "fixed": dict(self.fixed),
            "history": self.history.to_plain(),
        }

    @staticmethod
    def from_plain(plain: dict[str, Any], names: np.ndarray | None) -> "Fitted":
        return Fitted(**Fitted.saved_parts(plain, CompactState.from_plain(plain["state"]), names))

    @staticmethod
    def saved_parts(plain: dict[str, Any], state: BaseState, names: Any) -> dict[str, Any]:
        """The fields, checked against each other."""
        targets, fixed = targets_from_plain(plain["targets"]), dict(plain["fixed"])
        losses = CLASSIFIER_LOSSES if isinstance(targets, Labels) else REGRESSOR_LOSSES
        intact(fixed["loss"] in losses and targets.n_outputs == state.n_outputs, "outputs")
        intact(fixed["n_factors"] == state.n_factors, "factors")
        intact(fixed["fit_intercept"] == (state.intercept is not None), "intercept")
        loss = make_loss(losses[fixed["loss"]], fixed)
        other_names = {key: tuple(found) for key, found in plain.get("other_names", {}).items()}
        return {
            "state": state,
            "schema": Schema(state.n_features, names, state.dtype, targets, other_names),
            "target_scaler": TargetScaler.from_plain(plain["target_scaler"], loss, state.n_outputs),
            "choices": Choices.from_plain(plain["choices"], state.n_all_outputs // state.n_outputs),
            "fixed": fixed,
            "history": History.from_plain(plain["history"], state.n_all_outputs),
        }
