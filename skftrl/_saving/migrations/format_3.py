"""From format 3 to format 4.

Estimators, and the grids of searches, lose `batch_size`. A network becomes the one member of an
ensemble. Averages and the linear member are made by the next training call, so predictions stay.
A trained model loses a `quantile` that its loss ignored, as that now raises.
"""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ..._utils.types import Saved
from . import hashers_3

_MACHINE_RATE = 0.25  # over the rows' norm, beside a given `learning_rate`


def from_format_3(attributes: Saved) -> Saved:
    if "_model" in attributes:
        return _estimator(_without("batch_size", attributes))
    if "_learned" in attributes:
        return hashers_3.from_format_3(attributes)
    attributes = dict(attributes)
    if "n_batches" in attributes:  # a checkpoint
        attributes["later_parameters"] = ["n_networks"]
        attributes["checksum"] = None  # its own were of other kinds
    if "param_grid" in attributes:  # a search, whose candidates all had the same
        attributes["param_grid"] = _without("batch_size", attributes["param_grid"])
    if (standings := attributes.get("_standings")) is not None:
        attributes["_standings"] = standings | {
            "grid": _without("batch_size", standings["grid"]),
            "groups": [_model(group) for group in standings["groups"]],
            "pilot": standings["pilot"] and _model(standings["pilot"]),
        }
        return _search_without_idle_quantile(attributes)
    return attributes


def _search_without_idle_quantile(attributes: Saved) -> Saved:
    """Its estimators have been loaded by now. The grid may have set the loss or the quantile."""
    standings = attributes["_standings"]
    [loss] = standings["grid"][0].get("loss", [standings["estimator"].loss])

    def mended(estimator: BaseEstimator) -> Any:
        if getattr(estimator, "quantile", 0.5) == 0.5 or estimator.loss == loss == "quantile":
            return estimator
        changes = {"loss": loss} if loss == "quantile" else {"quantile": 0.5}
        return copy(estimator).set_params(**changes)

    def mended_grid(grid: Any) -> Any:
        return grid if loss == "quantile" else _without("quantile", grid)

    return attributes | {
        "estimator": mended(attributes["estimator"]),
        "param_grid": mended_grid(attributes["param_grid"]),
        "_standings": standings
        | {"estimator": mended(standings["estimator"]), "grid": mended_grid(standings["grid"])},
    }


def _estimator(attributes: Saved) -> Saved:
    if attributes["_model"] is None:
        return attributes
    model = _model(attributes["_model"])
    if "quantile" in attributes and attributes["loss"] != "quantile":
        attributes = attributes | {"quantile": 0.5}
    if not model["fixed"]["n_hidden"]:
        return attributes | {"_model": model}
    return attributes | {"_model": _ensemble(model), "n_networks": 1}


def _model(old: Saved) -> Saved:
    if "choices" not in old:  # a compact one
        return old
    state, watch = old["state"], old["watch"]
    return old | {
        "state": state | {"levels": _without_lone_values(state["levels"])},
        "watch": watch and _without_lone_values(watch),
        "choices": _choices(old),
        "sizes": None,
        "averaging": None,
    }


def _choices(model: Saved) -> Saved:
    """Small sample weights had raised an automatic rate, and now they lower `beta`."""
    old, horizon = model["choices"], model["horizon"]
    norm, weight, is_chosen = old["row_norm"], old["weight_size"], np.asarray(old["is_chosen"])
    if model["fixed"]["n_factors"] and not (model["fixed"]["n_hidden"] or is_chosen.any()):
        norm = _MACHINE_RATE / old["factor_rate"]  # which gives new factors the same start
    return {
        **{name: old[name] for name in ("seed", "is_chosen", "draws")},
        "rates": old["rates"] * np.where(is_chosen, weight, 1),
        "sizes": [norm, old["value_size"], weight],
        "is_one_pass": horizon is None or horizon[1] == 1,
    }


def _without_lone_values(owner: Saved) -> Saved:
    """The mean of one or two later values gave those away. It starts from all values instead."""
    moments = owner["array"].get("moments")
    if moments is None or "later" not in moments:
        return owner
    are_few = np.asarray(moments["n_later"]) < 3
    later = {k: np.where(are_few, moments["all"][k], v) for k, v in moments["later"].items()}
    moments = moments | {"later": later}
    return owner | {"array": owner["array"] | {"moments": moments}}


def _ensemble(network: Saved) -> Saved:
    tables = network["state"]["tables"]
    fresh, repeated = np.asarray(network["history"]["totals"])[:, -1]
    n_rows = int(network["state"]["t"] / (1 + repeated / fresh)) if fresh else 0  # distinct ones
    ensemble = {
        "members": [network],
        "shares": [1.0],
        "fixed": network["fixed"] | {"n_networks": 1},
        "history": network["history"],
    }
    if "choices" not in network:
        return ensemble | {"rates": {k: tables[k]["rate"] for k in ("weights", "factors")}}
    return ensemble | {
        "scores": {"totals": np.zeros(3), "latest": np.zeros(3), "n_latest": 0, "n_rows": n_rows},
        "restarts": {"n_failures": [0], "judged_from": [0], "reviewed_at": n_rows},
    }


def _without(unwanted: str, parameters: Any) -> Any:
    """A grid may also be a list of dicts."""
    if isinstance(parameters, list | tuple):
        return type(parameters)(_without(unwanted, some) for some in parameters)
    if isinstance(parameters, Mapping) and unwanted in parameters:
        return {name: value for name, value in parameters.items() if name != unwanted}
    return parameters
