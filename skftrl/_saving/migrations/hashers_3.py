"""From format 3 to format 4, for FieldHasher.

Each field gets a named state in place of several flags. Its statistics, which were sets and sums
under keys such as "1.234" and "first|", become records, and lose the words that they held.
A time format without a year keeps the year that most of its texts had.
"""

import re
from typing import Any

import numpy as np
from sklearn.utils import murmurhash3_32

from ..._utils.types import Saved

_NUMBER_SETS = {
    "no mark": "unmarked",
    "1.234": "dotted",
    "1,234": "with_one_comma",
    "0": "ending_in_zero",
    "padded": "padded",
    "phone": "phones",
    "days": "with_days",
    "clock": "clocks",
}


def from_format_3(attributes: Saved) -> Saved:
    learned = dict(attributes["_learned"])
    evidence, n_rows = dict(learned.pop("evidence")), learned.pop("n_rows", 0)
    fields = {field["name"]: _with_year(field) for field in learned["fields"]}
    learned["fields"] = list(fields.values())
    learned["states"] = [[name, _state(evidence.get(name))] for name in fields]
    learned["stats"] = [[name, _stats(old, fields[name])] for name, old in evidence.items()]
    learned |= {part: [] for part in ("suspected", "checks", "n_restarts", "vacated")}
    # A category kept the form of its lists in the place of its highest number.
    has_numbers = {name for name, field in fields.items() if "curves" in field}
    bounds = learned["bounds"]
    learned["forms"] = [[name, int(high)] for name, _, high in bounds if name not in has_numbers]
    learned["bounds"] = [entry for entry in bounds if entry[0] in has_numbers]
    learned["shapes"] = {"names": []}
    return attributes | {"_learned": learned, "_n_rows": n_rows}


def _with_year(field: Saved) -> Saved:
    """The compiled code took 1970, and `strptime`, which got the other directives, 1900."""
    format = field.get("given") or ""
    if re.search("%[^mbBdjHMSfXzs]", format) and not re.search("%[YyGcx]", format):
        return field | {"unstated_year": 1900}
    return field


def _state(evidence: Saved | None) -> str:
    if evidence is None:
        return "settled"
    if evidence["is_ambiguous"]:
        return "ambiguous"
    if not len(evidence["counts"]) and not evidence["n_lists"]:
        return "empty"
    return "provisional" if evidence["is_open"] else "settled"


def _stats(old: Saved, field: Saved) -> Saved:
    traits, sums = old["traits"], old["sums"]
    return {
        **{name: old[name] for name in ("counts", "n_lists", "n_present", "is_categorical")},
        "n_recent": old["n_fresh"],
        "first_row": old["first_row"] or 0,
        "was_settled": old["first_row"] is None and _state(old) != "empty",
        "sorted_numbers": old["numbers"],
        "numbers": _numbers(traits, field.get("unit", "")),
        "times": {
            "by_format": _after("format ", traits),
            "zones": [zone for zone, _ in _after("zone ", traits)],
            "by_ticks_a_second": _by_number_after("ticks ", traits),
            "whole_minutes": traits.get("minutes", []),
            "has_early_count": "early" in traits,
        },
        "n_words": sums.get("words", 0),
        "tags": [[mark, _tags(traits, sums, mark)] for mark in "|;," if f"lists{mark}" in sums],
        "vectors": {
            "n_by_length": _by_number_after("length ", sums),
            "has_fractions": bool(sums.get("fractions")),
            "moments": _by_number_after("moments ", sums),
        },
        "records": {
            "keys": traits.get("keys", []),
            "n_records": sums.get("records", 0),
            "n_leaves": sums.get("leaves", 0),
            "n_with_others": sums.get("no weights", 0),
        },
    }


def _numbers(traits: Saved, field_unit: str) -> Saved:
    def readable(unit: str) -> Saved:
        return {"with_point": traits.get(f".{unit}", []), "with_comma": traits.get(f",{unit}", [])}

    units = [unit for unit, _ in _after("unit ", traits) if unit]
    return {
        **{new: traits[old] for old, new in _NUMBER_SETS.items() if old in traits},
        "bare": readable(""),
        "by_unit": [[murmurhash3_32(unit, positive=True), readable(unit)] for unit in units],
        "unit": field_unit if field_unit in units else "",
        "n_fractions": len(np.setdiff1d(traits.get(".", []), traits.get("no mark", []))),
        "by_length": _by_number_after("size ", traits),
    }


def _tags(traits: Saved, sums: Saved, separator: str) -> Saved:
    sets = {"first_items": "first", "later_items": "later", "sizes": "sizes"}
    return {
        **{new: traits.get(old + separator, np.zeros(0, int)) for new, old in sets.items()},
        **{f"n_{old}": sums[old + separator] for old in ("lists", "items", "words")},
    }


def _after(prefix: str, old: Saved) -> list[list[Any]]:
    """The pairs whose keys have the prefix, without it."""
    return [[key.removeprefix(prefix), item] for key, item in old.items() if key.startswith(prefix)]


def _by_number_after(prefix: str, old: Saved) -> list[list[Any]]:
    return [[int(key), item] for key, item in _after(prefix, old)]
