"""Summaries of data and of parameters that depend on their values alone.

Pickles would not do: theirs differ from one process to the next with padding, chunking, the
sharing of objects and the state of random generators.
"""

import json
import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import joblib
import narwhals as nw
import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from .._input.frames import as_frame, frame_names
from .._steps.checks import is_fixed
from .._utils.pipelines import final_estimator

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def checksum(data: Any, running: int = 0) -> int:
    """Continue a CRC-32 over a table, a matrix, an array, a list, or a tuple of these.

    Checkpoints hold these sums, so the sum of the same data must stay the same in every release.
    """
    if (table := _as_table(data)) is not None:
        # Arrow's buffers spare a Python object for each text.
        data = (table[0], *(_text_buffers(column) or column.to_native() for column in table[1]))
    elif sp.issparse(data):
        matrix = data.tocsr()
        data = (list(matrix.shape), matrix.data, matrix.indices, matrix.indptr)
    if isinstance(data, tuple):
        for part in data:
            running = checksum(part, running)
        return running
    if hasattr(data, "__array__"):
        data = _as_numpy(data)
    if isinstance(data, np.ndarray):
        if not data.dtype.hasobject:
            return zlib.crc32(data.ravel().view(np.uint8).data, running)
        data = data.tolist()
    try:
        text = json.dumps(data, default=_text)
    except (TypeError, ValueError):  # such as for keys that are tuples
        text = _text(data)
    return zlib.crc32(text.encode(), running)


def _as_table(data: object) -> tuple[list[Any], list[nw.Series[Any]]] | None:
    frame, names = as_frame(data), frame_names(data)
    return None if frame is None or names is None else (list(names), list(frame.iter_columns()))


def _text_buffers(column: nw.Series[Any]) -> tuple[np.ndarray, ...] | None:
    """Return the null mask, the lengths and the bytes of a column of text, if Arrow can."""
    with suppress(Exception):  # the model may never read this column
        if column.dtype in (nw.String, nw.Categorical, nw.Enum):
            texts = column.to_arrow().cast("large_string")
            filled = texts.fill_null("")
            _, offsets, content = filled.buffers()
            ends = np.frombuffer(offsets, np.int64)[filled.offset :][: len(filled) + 1]
            content = np.frombuffer(content, np.uint8)[ends[0] : ends[-1]]
            return np.asarray(texts.is_null()), np.diff(ends), content
    return None


def _as_numpy(column: Any) -> np.ndarray | str:
    """Convert a column to an array or, where NumPy has no type for it, to text."""
    kind = str(getattr(column, "dtype", ""))
    # The model may never read this column, so no library's error about it may stop the stream.
    if "Int128" not in kind:  # polars may panic, which is no Exception
        with suppress(Exception):
            return np.asarray(column)
    with suppress(Exception):
        return _text(list(column))
    return kind


def _text(value: object) -> str:
    """Like `ascii`, without what differs between processes: addresses, and the order of sets."""
    if isinstance(value, set | frozenset):
        return "{" + ", ".join(sorted(map(_text, value))) + "}"
    if isinstance(value, dict):
        return "{" + ", ".join(map(_text, value.items())) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_text, value)) + "]"
    return ascii(value) if isinstance(value, str | bytes) else _ADDRESS.sub("", ascii(value))


def training_signature(model: BaseEstimator) -> list[float]:
    """Return numbers that change whenever a model learns. A new model has none.

    The first is its number of rows.
    """
    final = final_estimator(model)
    if hasattr(final, "progressive_loss_"):
        return [final.t_, checksum(np.float32(final.progressive_loss_))]
    attributes = {} if is_fixed(final) else vars(final)
    learned = {name: value for name, value in attributes.items() if name.endswith("_")}
    numbers = [
        value for _, value in sorted(learned.items()) if isinstance(value, Real | np.ndarray)
    ]
    return [learned.get("t_", 0), checksum(tuple(numbers))] if numbers else []


def changed_parameter(old: Any, new: Any, ignored: Sequence[str]) -> str | None:
    """Return the name of a parameter in which two estimators differ, if there is one."""
    if type(old) is not type(new):
        return "type"
    before, after = (_values(model.get_params(), ignored) for model in (old, new))
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    # A step differs whenever one of its parameters does, so the deepest name says most.
    return max(changed, key=lambda name: name.count("__"), default=None)


def is_harmless(name: str) -> bool:
    """Whether a parameter never changes what is learned, so that a run may resume with another."""
    # The last two serve only a Pipeline's `fit`, and their defaults are scikit-learn's to change.
    return name.rpartition("__")[2] in ("n_jobs", "verbose", "memory", "transform_input")


def _values(params: dict[str, object], ignored: Sequence[str]) -> dict[str, object]:
    return {
        name: _dtype(value) if name.rpartition("__")[2] == "dtype" else _value(value, ignored)
        for name, value in params.items()
        if not (is_harmless(name) or name.rpartition("__")[2] in ignored)
    }


def _dtype(value: Any) -> object:
    """Spell a dtype in one way, so that `np.float32` equals "float32"."""
    with suppress(TypeError, ValueError):
        return str(np.dtype(value))
    return _value(value)


def _value(value: Any, ignored: Sequence[str] = ()) -> object:
    """Normalise a parameter's value, so that equal values compare equal whatever their types."""
    if value is None or isinstance(value, int | float | str | type):
        return value if value == value else "NaN"
    if isinstance(value, np.floating):
        return _value(float(value))
    if isinstance(value, np.ndarray | np.generic) or hasattr(value, "get_loc"):  # a pandas Index
        return _value(value.tolist())
    if hasattr(value, "get_params"):
        return type(value), _values(value.get_params(deep=False), ignored)
    if isinstance(value, Mapping):
        return {key: _value(part, ignored) for key, part in value.items()}
    if isinstance(value, list | tuple | range):
        return [_value(part, ignored) for part in value]
    if hasattr(value, "ppf") and hasattr(value, "dist"):
        return type(value.dist), _value(value.args), _value(value.kwds)
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return type(value)  # training has drawn from the saved one
    return joblib.hash(value)
