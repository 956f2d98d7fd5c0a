"""From format 1 to format 2, for estimators and searches."""

from typing import Any

import numpy as np

from ..._utils.types import Saved


def from_format_1(attributes: Saved) -> Saved:
    attributes = dict(attributes)
    if "_learner" in attributes:  # an estimator
        learner = attributes.pop("_learner")
        factor_rate = attributes.get("factor_learning_rate", "auto")
        attributes["_model"] = learner and _learner_from_format_1(learner, factor_rate)
    if "_groups" in attributes:  # a search
        saved = {name: attributes.pop(f"_{name}") for name in ("names", "best", "scores", "groups")}
        estimator, grid = attributes.pop("_candidates")
        del attributes["_params"]
        attributes["_standings"] = saved | {
            "estimator": estimator,
            "grid": grid,
            "groups": [_learner_from_format_1(group) for group in saved["groups"]],
            "scores": saved["scores"] and [*saved["scores"], saved["scores"][0]],
        }
    return attributes


def _learner_from_format_1(learner: Saved, factor_rate: Any = "auto") -> Saved:
    """Nothing is standardised or clipped, now or later."""
    names = {"scaling": "target_scaler", "tuning": "choices", "progress": "history"}
    learner = _renamed(learner, **names)
    nothing = {name: np.zeros(0) for name in ("centers", "scales")}
    standardizer = {"columns": np.zeros(0, np.int64), **nothing}
    state = dict(learner["state"])
    rates = {
        "weights": learner["choices"]["rates"][0],
        "factors": learner["choices"]["factor_rate"] if factor_rate == "auto" else factor_rate,
    }
    for name, rate in rates.items():
        if state[name] is not None and "weights" in state[name]:  # a compact table
            state[name] = state[name] | {"rate": rate}
    history = learner["history"]
    return learner | {
        "state": state | {"standardizer": standardizer},
        "choices": learner["choices"] | {"standardize": False, "factor_beta": 1.0},
        "fixed": learner["fixed"] | {"standardize": "auto"},
        "history": history
        | {key: np.insert(history[key], 2, 0, -2) for key in ("totals", "marks")},
    }


def _renamed(plain: Saved, **new_names: str) -> Saved:
    return {new_names.get(name, name): value for name, value in plain.items()}
