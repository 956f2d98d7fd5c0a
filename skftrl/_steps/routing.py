"""Which step of an OnlinePipeline gets which keyword argument of a training call."""

from collections.abc import Iterator
from typing import Any

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

from .checks import is_fixed, parts

Steps = list[tuple[str, Any]]
# From a step's path, such as "columns__scale", and one of its methods to that method's keywords.
Routes = dict[tuple[str, str], dict[str, Any]]

# These reach the final step without a prefix or a request.
_FOR_FINAL_STEP = frozenset({"classes", "sample_weight", "offset"})


def _is_routing_enabled() -> bool:
    return get_config()["enable_metadata_routing"]


def leaves(steps: Steps) -> Iterator[tuple[str, object]]:
    """Yield each step that `partial_fit` calls, nested ones included, after its path."""
    for name, step in steps:
        if parts(step) and not hasattr(step, "partial_fit"):
            yield from leaves([(f"{name}__{inner}", part) for inner, part in parts(step).items()])
        elif not is_fixed(step):
            yield name, step


def route_fit(steps: Steps, params: dict[str, object]) -> dict[str, object]:
    """Add the prefixes that a Pipeline's `fit` needs to the keywords for the final step."""
    if not steps or _is_routing_enabled():
        return params
    return _with_prefixes(steps[-1][0], params)


def route_partial_fit(steps: Steps, params: dict[str, object]) -> Routes:
    """Follow the steps' requests if scikit-learn's routing is on, and else the prefixes."""
    final = steps[-1][0]
    if params.keys() <= {"classes"}:
        return {(final, "partial_fit"): params}
    if _is_routing_enabled():
        return _by_request(steps, params)
    if params.keys() <= _FOR_FINAL_STEP:
        return {(final, "partial_fit"): params}
    learners = [path for path, step in leaves(steps) if hasattr(step, "partial_fit")]
    routes: Routes = {}
    for name, value in _with_prefixes(final, params).items():
        path = next((path for path in [*learners, final] if name.startswith(f"{path}__")), None)
        if path is None:
            raise TypeError(
                f"`partial_fit` got `{name}`, which names no step that learns. Write it as "
                f"<step>__<parameter>, with one of the steps {learners}."
            )
        routes.setdefault((path, "partial_fit"), {})[name.removeprefix(f"{path}__")] = value
    return routes


def _with_prefixes(final: str, params: dict[str, object]) -> dict[str, object]:
    prefixed = {name: value for name, value in params.items() if name not in _FOR_FINAL_STEP}
    for name in _FOR_FINAL_STEP:
        if params.get(name) is not None:
            if prefixed.get(f"{final}__{name}") is not None:
                raise TypeError(f"`{name}` and `{final}__{name}` mean the same: pass only one.")
            prefixed[f"{final}__{name}"] = params[name]
    return prefixed


def _by_request(steps: Steps, params: dict[str, object]) -> Routes:
    routes: Routes = {}
    unused = params.keys() - _FOR_FINAL_STEP
    for path, step in leaves(steps):
        is_final = path == steps[-1][0]
        for method in ("partial_fit",) if is_final else ("partial_fit", "transform"):
            requests = _requests(step, method, params)
            if is_final:
                requests |= {name: True for name in _FOR_FINAL_STEP if requests.get(name) is None}
            # A request is True, False, None, or the name under which the caller passes the value.
            sources = {name: name if alias is True else alias for name, alias in requests.items()}
            routes[path, method] = {
                name: params[source] for name, source in sources.items() if source in params
            }
            unused -= set(sources.values())
    if unused:
        raise TypeError(
            f"`partial_fit` got {sorted(unused)}, which no step has requested. With metadata "
            "routing enabled, call `set_partial_fit_request` on the step that should get it."
        )
    return routes


def _requests(step: BaseEstimator, method: str, params: dict[str, object]) -> dict[str, object]:
    routing = get_routing_for_object(step)
    if isinstance(routing, MetadataRouter):  # it resolves its own steps' aliases
        return dict.fromkeys(routing.consumes(method, params), True)
    return dict(getattr(routing, method).requests)
