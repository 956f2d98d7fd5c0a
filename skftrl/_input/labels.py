"""Classes that were probably not meant: blanks, two spellings of one label, and ids."""

import warnings

import numpy as np

_MISSING = {"", "nan", "nat", "<na>", "n/a", "null", "\\n"}
_MISSING_AMONG_NUMBERS = {"na", "none", "?", "-", "."}  # among words, these may be real classes

_FEWEST_IDS = 20
_FEWEST_IDS_ADDED = 128  # early in a stream, real classes are nearly all new too


def warn_of_dirty_labels(classes: np.ndarray, new: np.ndarray) -> None:
    """Warn if one of the `new` classes, which are among `classes`, looks like a fault."""
    if classes.dtype.kind in "mM" and np.isnat(new).any():
        fault = "a missing time is among them"
    elif classes.dtype.kind in "OUS":
        fault = _find_fault(_as_text(classes), set(_as_text(new)))
    else:
        return
    if fault:
        warnings.warn(
            f"The classes are {np.array2string(classes, threshold=20)}, and {fault}. Each class "
            "has its own column in `predict_proba`. Clean the labels, or drop those rows.",
            stacklevel=2,
        )


def _as_text(labels: np.ndarray) -> list[str]:
    return [
        label.decode(errors="replace") if isinstance(label, bytes) else label
        for label in labels.tolist()
    ]


def _find_fault(classes: list[str], new: set[str]) -> str:
    meanings = {label: _meaning(label) for label in classes}
    words = {meaning for meaning in meanings.values() if isinstance(meaning, str)}
    numbers = set(meanings.values()) - words
    missing = _MISSING
    if numbers and words <= _MISSING | _MISSING_AMONG_NUMBERS:
        missing = words
    first_spelling: dict[str | float, str] = {}
    for label, meaning in meanings.items():
        if label in new and meaning in missing:
            return f"{label!r} looks like a missing label"
        other = first_spelling.setdefault(meaning, label)
        if other != label and not new.isdisjoint((label, other)):
            return f"{other!r} and {label!r} look like one label"
    if numbers in ({0, 1}, {-1, 1}) and len(words) == 1:
        return f"{words.pop()!r} looks like a header or a fault among binary labels"
    return ""


def _meaning(label: str) -> str | float:
    """What is left of a label without its spelling. The case of a lone letter is kept."""
    text = label.strip()
    try:
        number = float(text)
    except ValueError:
        return text if len(text) == 1 else text.casefold()
    # Codes such as "007" and "1.10" are not the numbers that they read as.
    is_plain = abs(number) < 2**53 and text.lstrip("+") in (f"{number:.0f}", f"{number:.1f}")
    return number if is_plain else text.casefold()


def warn_of_ids(n_classes: int, n_rows: int, n_classes_before: int = 0) -> None:
    """Warn if most rows have a class of their own; in a stream, whenever the classes double."""
    if n_classes_before:
        has_doubled = n_classes.bit_length() > n_classes_before.bit_length()
        is_due = has_doubled and n_classes >= _FEWEST_IDS_ADDED
    else:
        is_due = n_classes > _FEWEST_IDS
    if is_due and n_classes > n_rows / 2:
        warnings.warn(
            f"y has {n_classes:,} classes in {n_rows:,} rows, so its labels look like ids or "
            "amounts. Check that y is the right column; for amounts, use a regressor.",
            stacklevel=2,
        )
