"""From format 3 to format 4: estimators, and the grids of searches, lose `batch_size`."""

from collections.abc import Mapping
from typing import Any

Plain = dict[str, Any]


def from_format_3(attributes: Plain) -> Plain:
    if "_model" in attributes:  # an estimator
        return _without_batch_size(attributes)
    attributes = dict(attributes)
    if "param_grid" in attributes:  # a search, whose candidates all had the same
        attributes["param_grid"] = _without_batch_size(attributes["param_grid"])
    if (standings := attributes.get("_standings")) is not None:
        attributes["_standings"] = standings | {"grid": _without_batch_size(standings["grid"])}
    return attributes


def _without_batch_size(parameters: Any) -> Any:
    """A grid may also be a list of dicts."""
    if isinstance(parameters, list | tuple):
        return type(parameters)(map(_without_batch_size, parameters))
    if isinstance(parameters, Mapping) and "batch_size" in parameters:
        return {name: value for name, value in parameters.items() if name != "batch_size"}
    return parameters
