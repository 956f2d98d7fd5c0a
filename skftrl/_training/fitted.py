"""A fitted model: all that an estimator's predictions and attributes are read from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _core
from .._input.matrix import Matrix
from .._input.reader import Schema
from .._input.targets import Labels, Targets, targets_from_dict
from .._losses import CLASSIFIER_LOSSES, REGRESSOR_LOSSES, Loss
from .._model.calibration import Calibration, saved_calibration
from .._model.predictor import Predictor
from .._model.state import State
from .._model.weights import ModelWeights, intercept_of, model_weights
from .._saving import check_saved
from .._scaling.standardizer import Standardizer
from .._scaling.targets import TargetScaler
from .._utils.types import Saved
from .history import History


@dataclass(eq=False)
class Fitted(Predictor):
    """A model that can predict. `compact()` makes these, and `Learner` adds what training needs."""

    state: State
    schema: Schema
    fixed: dict[str, Any]  # the parameters that cannot change
    history: History
    calibration: Calibration | None = field(default=None, kw_only=True)

    def weights(self) -> ModelWeights:
        return model_weights(self.state).shifted(self.shifts)

    def parts(self) -> list[ModelWeights]:
        """Return the weights of some models whose margins add up to this one's."""
        return [self.weights()]

    def intercept(self) -> np.ndarray:
        """Return the intercept of each output, in the user's units."""
        state = self.state
        if len(state.standardizer.centered):
            return self.weights().linear_form()[1]
        intercept = state.target_scaler.center + state.target_scaler.scale * intercept_of(state)
        return intercept if (shifts := self.shifts) is None else intercept + shifts

    def rate(self, term: str) -> float:
        state = self.state
        return state.tables[term].rate(state.best_replica)

    def latest_loss(self) -> float:
        return self.history.curves(self.state.t)["loss"][-1]

    def uncertainty(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        """Score how little is known of each row's margins, in the units of those."""
        state, loss, n_passes = self.state, self.loss, self._passes_per_row()
        if state.is_compact:
            raise ValueError(
                "A compact model has no uncertainty, as it keeps only the weights. Use the model "
                "that it was made from."
            )
        # n adds up squared gradients, and a weight's variance is the squared error over sum(x**2).
        scale = state.target_scaler.scale.copy()
        params = state.tables["weights"].params[state.best_replica]
        error = max(loss.typical_error(self.history.progressive_losses().item()), 1e-50)
        errors = error / np.sqrt(np.mean(scale**2)) * np.ones(state.n_outputs)
        gains = 1 / (n_passes * (errors * loss.gradient_size(errors[0])) ** 2)
        # Several passes at a rate go as far as one at that rate times the root of their number.
        size = np.ones(state.n_outputs) if state.target_scaler.has_scale else errors
        priors = (
            params.beta * size / (params.learning_rate * np.sqrt(n_passes)) + params.l2
        ) / size**2

        def compute(checked: Matrix, rows: slice) -> np.ndarray:
            variances = np.zeros((rows.stop - rows.start, state.n_outputs))
            _core.loops.variances(state, checked, rows, variances, gains, priors)
            return np.sqrt(variances) * scale

        return self.map_blocks(compute, X, n_jobs)

    def _passes_per_row(self) -> float:
        """Return how often each row has been learned, on average."""
        fresh, repeated = self.history.fresh[-1], self.history.repeated[-1]
        if losses := self.history.validation:  # early stopping discarded the passes after the best
            repeated *= np.argmin(losses) / max(len(losses) - 1, 1)
        return 1 + repeated / fresh if fresh else 1.0

    def compact(self, threshold: float) -> "Fitted":
        state, calibration = self.state.compact(threshold), self.calibration
        calibration = calibration and calibration.for_serving()
        return Fitted(state, self.schema, self.fixed, self.history.copy(), calibration=calibration)

    def to_dict(self) -> Saved:
        """Return only dicts, lists, arrays, numbers and text.

        The estimator saves the column names.
        """
        return {
            "state": self.state.to_dict(),
            "targets": self.schema.targets.to_dict(),
            "other_names": {key: list(names) for key, names in self.schema.other_names.items()},
            "fixed": dict(self.fixed),
            "loss_parameter": self.loss.parameter,
            "quantiles": list(self.loss.quantiles),
            "history": self.history.to_dict(),
            "calibration": self.calibration and self.calibration.to_dict(),
        }

    @staticmethod
    def from_dict(saved: Saved, names: np.ndarray | None) -> "Fitted":
        targets, fixed = targets_from_dict(saved["targets"]), dict(saved["fixed"])
        losses = CLASSIFIER_LOSSES if isinstance(targets, Labels) else REGRESSOR_LOSSES
        quantiles = tuple(map(float, saved.get("quantiles", ())))
        check_saved(len(quantiles) in (0, targets.n_outputs), "quantiles")
        loss = losses[fixed["loss"]](float(saved["loss_parameter"]), quantiles)
        state = _load_state(saved["state"], fixed, loss, targets)
        other_names = {key: tuple(found) for key, found in saved["other_names"].items()}
        signs = None if state.is_compact else state.tables["weights"].signs
        check_saved(
            state.is_compact or bool(signs) == bool(fixed.get("monotonic_cst")), "constraints"
        )
        schema = Schema(state.n_features, names, state.dtype, targets, other_names, signs)
        n_candidates = np.shape(saved["history"]["totals"])[-1] - 1
        check_saved(n_candidates in (1, state.n_replicas), "history")
        history = History.from_dict(saved["history"], n_candidates)
        calibration = saved_calibration(saved, n_candidates, state.n_outputs)
        return Fitted(state, schema, fixed, history, calibration=calibration)


def _load_state(saved: Saved, fixed: dict[str, object], loss: Loss, targets: Targets) -> State:
    n_features = int(saved["tables"]["weights"]["n_features"])
    standardizer = Standardizer.from_dict(saved["standardizer"], n_features)
    target_scaler = TargetScaler.from_dict(saved["levels"], loss, targets)
    return State.from_dict(saved, fixed, standardizer, target_scaler)
