"""From format 2 to format 3, for estimators and searches.

Predictions stay as they were. The rows that a young stream had collected are dropped. A model does
not gain a base rate, as its intercept and its weights already hold that.
"""

import numpy as np

from ..._utils.types import Saved

_LOSS_PARAMETERS = {"huber": "epsilon", "quantile": "quantile", "tweedie": "power"}
_ERROR_LOSSES = {
    "squared_error": 2,
    "huber": 2,
    "absolute_error": 1,
    "quantile": 1,
}  # their degrees
_WINDOW, _COLUMN_WINDOW, _FAR, _LARGE = 2000, 400, 16, 8


def from_format_2(attributes: Saved) -> Saved:
    attributes = dict(attributes)
    if attributes.get("_model") is not None:
        attributes["_model"] = _learner(attributes["_model"], attributes, is_search=False)
    if (standings := attributes.get("_standings")) is not None:
        parameters = vars(standings["estimator"]) | {
            k: v[0] for k, v in standings["grid"][0].items()
        }
        attributes["_standings"] = standings | {
            "groups": [_learner(group, parameters, True) for group in standings["groups"]],
            "results": standings["scores"],
            "pilot": None,
        }
    return attributes


def _learner(old: Saved, parameters: Saved, is_search: bool) -> Saved:
    state, choices, fixed = old["state"], old["choices"], old["fixed"]
    n_outputs, n_lanes, t = state["n_outputs"], len(choices["rates"]), state["t"]
    is_compact, name = "weights" in state["weights"], fixed["loss"]
    # Columns that were all large had been left as they are, and the rate was chosen to suit that.
    follows = bool(choices["standardize"]) and choices["value_size"] <= _LARGE
    levels, loss_units = _levels(old, follows)
    fresh = np.asarray(old["history"]["totals"], float)[0]
    new = {
        "state": {
            "tables": {
                term: _table(state[term], term, state["n_features"], n_lanes, is_compact)
                for term in ("weights", "intercept", "factors")
                if state[term] is not None
            },
            "standardizer": state["standardizer"],
            "levels": levels,
            "places": np.arange(n_lanes * n_outputs).reshape(n_lanes, n_outputs),
            "leader": 0,
            "t": t,
            "half_life": state.get("half_life"),
            "folded_at": state.get("folded_at", 0),
        },
        "targets": old["targets"],
        "other_names": old.get("other_names", {}),
        "fixed": {"power": None} | fixed | {"n_hidden": 0},
        "loss_parameter": fixed.get("power") or parameters.get(_LOSS_PARAMETERS.get(name, ""), 0.0),
        "history": old["history"]
        | {key: _totals(old["history"][key], loss_units) for key in ("totals", "marks")},
    }
    if is_compact:
        return new
    races = choices["is_chosen"][0] and not is_search and not fixed["n_factors"]
    scores = _by_lane(fresh, np.ones(n_outputs))
    return new | {
        "choices": choices | {"row_norm": 1 / choices["rates"][0]},
        "watch": _watch(state["standardizer"], choices, fixed, t) if follows else None,
        "race": {"opens_at": t} if races else None,
        "scores": {"totals": scores, "are_served": False, "reviewed_at": t} if is_search else None,
        "n_passes": old["n_passes"],
        "horizon": old["horizon"],
        "has_warned": False,
    }


def _table(old: Saved, term: str, n_features: int, n_lanes: int, is_compact: bool) -> Saved:
    """A cell now holds the root of n, and a vector of factors has one n: the mean of the old."""
    shape = {"features": old["features"], "n_features": 1 if term == "intercept" else n_features}
    if "weights" in old:
        return old | shape | {"n_outputs": old["weights"].shape[1]}
    cells, scale = np.asarray(old["cells"]), old["scale"]
    rate, power, beta, accumulator, l1, l2, _ = rules = np.asarray(old["rules"], float)
    z, n, n_outputs = cells[:, 0] * float(scale), cells[:, 1] * float(scale) ** 2, cells.shape[2]

    def divisors(n: np.ndarray) -> np.ndarray:
        return (beta + (accumulator + n) ** -power) / rate + l2

    def weights() -> np.ndarray:
        below = divisors(n)
        return np.divide(z.clip(-l1, l1) - z, below, out=np.zeros(z.shape), where=below > 0)

    if is_compact:  # format 1 kept the whole state of a compact model's intercept
        return shape | {"n_outputs": n_outputs, "weights": weights(), "rate": rate[0]}
    if term == "factors":
        shared = n.mean(axis=1, keepdims=True, dtype=float)
        z, n = z.clip(-l1, l1) - weights() * divisors(shared), shared
    accumulator = accumulator[: n.shape[1]]
    roots = np.sqrt(accumulator + n) - np.sqrt(accumulator)
    return shape | {
        "n_outputs": n_outputs,
        "cells": np.hstack([z, roots]).astype(cells.dtype),
        "roots_at": n_outputs,
        "rules": rules.T[:: n_outputs // n_lanes],
        "scale": 1.0,
    }


def _levels(old: Saved, clips: bool) -> tuple[Saved, np.ndarray]:
    """The levels, and what turned each output's loss into the user's units."""
    fixed, t = old["fixed"], old["state"]["t"]
    center, spread = (np.asarray(old["target_scaler"][key], float) for key in ("center", "spread"))
    name, ones, n_rows = fixed["loss"], np.ones(len(center)), float(min(t, _WINDOW))
    is_error, is_amount = name in _ERROR_LOSSES, name in ("poisson", "tweedie")
    is_scaled = fixed["normalize_y"] and (is_error or is_amount)
    array: Saved = {"center": center, "unit": spread, "ratio": ones, "error_limit": np.inf * ones}
    if is_scaled and is_error:
        known = {"weight": n_rows * ones, "mean": center, "variance": spread**2}
        moments = {"all": known, "n_values": _WINDOW * ones, "n_changes": max(n_rows, 64) * ones}
        array |= {"spread": spread, "n_rows": _WINDOW * ones, "moments": moments}
        array["error_limit"] = _FAR * spread
    elif is_scaled:
        array |= {"ratio": np.exp(center), "observed": t * np.exp(center), "expected": t * ones}
    units = spread ** _ERROR_LOSSES.get(name, 1)
    if name == "tweedie":
        units = np.exp((2 - fixed["power"]) * center)
    return {
        "array": array,
        "has_center": is_scaled and fixed["fit_intercept"],
        "has_unit": is_scaled and (fixed["fit_intercept"] or is_error),
        "clips": clips,
        "prior": old["choices"]["weight_size"] / 2,
    }, units


def _watch(standardizer: Saved, choices: Saved, fixed: Saved, t: int) -> Saved:
    """Each standardised column starts from moments that give its present centre and scale."""
    centers, scales = (np.asarray(standardizer[key], float) for key in ("centers", "scales"))
    is_centered, count = centers != 0, np.full(len(centers), float(min(t, _COLUMN_WINDOW)))
    known = {
        "weight": count,
        "mean": np.where(is_centered, centers, scales),
        "variance": is_centered * scales**2,
    }
    array = {
        "center": centers,
        "scale": scales,
        "is_scaled": np.ones(len(centers)),
        "n_present": count * np.where(is_centered, 1, 0.1),
        "n_rows": count,
        "seen_at": np.full(len(centers), t),
        "moments": {"all": known, "n_values": count + _FAR, "n_changes": count},
    }
    return {
        "insists": choices["standardize"] is True,
        "centers": fixed["fit_intercept"],
        "columns": standardizer["columns"],
        "array": array,
    }


def _totals(old: object, units: np.ndarray) -> np.ndarray:
    """From each output to each candidate. The rows that were outliers count as fresh ones."""
    fresh, repeated, outliers = np.moveaxis(np.asarray(old, float), -2, 0)
    return _by_lane(np.stack([fresh + outliers, repeated], axis=-2), units)


def _by_lane(totals: np.ndarray, units: np.ndarray) -> np.ndarray:
    n_lanes = (totals.shape[-1] - 1) // len(units)
    losses = totals[..., :-1].reshape(*totals.shape[:-1], n_lanes, len(units)) * units
    return np.concatenate([losses.mean(axis=-1), totals[..., -1:]], axis=-1)
