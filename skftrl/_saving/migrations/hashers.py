"""From format 2 to format 3, for FieldHasher.

A stored hasher keeps its columns. Its fields become today's, with the tables and switches under
which the one encoder does what format 2 did.
"""

from typing import Any

import numpy as np

from ..._utils.types import Saved
from ..dicts import unpack_dict

_PARAMETERS = {
    "numeric": "numeric",
    "binned": "binned",
    "category": "categorical",
    "smooth": "smooth",
    "text": "text",
    "time": "times",
}
# A smooth field had its raw value, and then knots that were evenly spaced in each doubling from
# 2**-32 to 2**63, and in the interval around zero.
_POWERS = 2.0 ** np.arange(-32, 64)
_LOGARITHM = {
    "start": 0,
    "center": 0.0,
    "scale": 1.0,
    "limit": np.inf,
    "edges": np.r_[-_POWERS[::-1], 0, _POWERS],
    "positions": np.arange(-96.0, 97),
    "intervals": [0.5, 4.0, 32.0, 512.0],
    "values": [1.0, 0.5, 0.5, 0.5],
}
_FIELDS: dict[str, dict[str, Any]] = {
    "category": {"verbatim": True},
    "smooth": {"curves": [_LOGARITHM], "head": 105_317, "decimal": None},
    "text": {"tidy": False},
    "time": {"curves": [], "head": 211, "formats": [""], "zone": "UTC"},
}


def from_format_2(attributes: Saved) -> Saved:
    attributes = dict(attributes)
    names, inferred = attributes["_learned"], unpack_dict(attributes.pop("_inferred", None))
    given = attributes["fields"]
    is_fitted = (names is not None or given is not None) and not (
        attributes.get("infer") and inferred is None
    )
    named = {name: kind for kind, at in _PARAMETERS.items() for name in attributes.get(at, ())}
    inferred = dict(inferred or {}) if attributes.get("infer") else {}
    fields = []
    for name in (names if given is None else given) if is_fitted else ():
        name = name.item() if isinstance(name, np.generic) else name
        kind = named.get(name) or inferred.get(name, "category")
        if kind in _FIELDS:
            is_inferred = name in inferred and name not in named
            fields.append({"kind": kind, "name": name, "inferred": is_inferred, **_FIELDS[kind]})
    attributes["_learned"] = {
        **dict.fromkeys(["records", "leaves", "late", "sizes", "evidence"], ()),
        "names": names,
        "fields": fields,
        "bounds": [[field["name"], -np.inf, np.inf] for field in fields if "curves" in field],
    }
    if attributes["n_buckets"] == 2**18:  # the default of format 2
        attributes["n_buckets"] = "auto"
    return attributes
