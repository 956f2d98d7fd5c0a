"""Finding dates and durations, which NumPy would turn into numbers without a word."""

import datetime
import re
from typing import Any

import numpy as np

NAT_AS_NUMBER = -(2.0**63)  # what a missing time becomes

_TIME_CLASSES = (np.datetime64, np.timedelta64, datetime.date, datetime.time, datetime.timedelta)
_TIME_TYPE_NAME = re.compile(r"(sparse\[|dictionary<values=)?(date|time|duration|period)")


def holds_times(data: Any) -> bool:
    """Whether an array, a list, or any column of a table holds dates or durations."""
    if getattr(getattr(data, "dtype", None), "kind", "") in ("b", "i", "u", "f"):
        return False
    names = _type_names(data)
    if any(map(_TIME_TYPE_NAME.match, names)):
        return True
    if names and "object" not in names:
        return False
    array = np.asarray(data)
    if array.dtype.kind != "O":
        return array.dtype.kind in "mM"
    return any(issubclass(kind, _TIME_CLASSES) for kind in set(map(type, array.flat)))


def _type_names(table: Any) -> set[str]:
    """Of the columns of a table of Arrow, pandas or polars. Other data has none."""
    if len(getattr(table, "shape", ())) != 2:
        return set()
    schema = getattr(table, "schema", None)
    types = set(table.dtypes if hasattr(table, "dtypes") else getattr(schema, "types", ()))
    # A pandas category keeps the type of its values in its categories.
    types = {getattr(getattr(kind, "categories", None), "dtype", kind) for kind in types}
    return {str(kind).lower() for kind in types}
