"""Classes that were probably not meant: blanks, two spellings of one label, and ids."""

from unicodedata import normalize

import numpy as np

from .._utils.warn import warn

# What NumPy, pandas, spreadsheets and databases write for a missing value. The case counts: NAT
# and Nan are names.
_MISSING = {"", "nan", "NaN", "NaT", "<NA>", "N/A", "n/a", "#N/A", "NULL", "null", "\\N"}
# Among numbers these are missing too, in any case. Among words they may be real classes.
_MISSING_AMONG_NUMBERS = {"na", "none", "?", "-", ".", *map(str.casefold, _MISSING)}

_SHORT_WORDS = {"na", "no", "ok"}
_LONGEST_SYMBOL = 2  # in such short labels as "Aa" and "aa", the case is meant
_FEWEST_IDS = 20
_FEWEST_IDS_ADDED = 128  # early in a stream, real classes are nearly all new too


def check_spellings(classes: np.ndarray, new: np.ndarray, are_declared: bool) -> None:
    """Raise if a `new` class looks like a missing value, or like another class spelled anew.

    Text that the user has declared a class, in `classes` or as a category, never counts as missing.
    """
    if classes.dtype.kind in "mM" and np.isnat(new).any():
        fault = "a missing time is among them"
    elif classes.dtype.kind in "OUS":
        fault = _find_fault(_as_text(classes), set(_as_text(new)), are_declared)
    else:
        return
    if fault:
        raise ValueError(
            f"The classes would be {np.array2string(classes, threshold=20)}, and {fault}. Clean "
            "the labels, or drop those rows. If each is meant as a class, number them with "
            "LabelEncoder. For one that only looks missing, a categorical type for y is enough."
        )


def _as_text(labels: np.ndarray) -> list[str]:
    return [
        label.decode(errors="replace") if isinstance(label, bytes) else label
        for label in labels.tolist()
    ]


def _find_fault(classes: list[str], new: set[str], are_declared: bool) -> str:
    meanings = {label: _meaning(label) for label in classes}
    words = {meaning for meaning in meanings.values() if isinstance(meaning, str)}
    numbers = set(meanings.values()) - words
    are_gaps_among_numbers = bool(numbers) and {*map(str.casefold, words)} <= _MISSING_AMONG_NUMBERS
    first_spelling: dict[str | float, str] = {}
    for label, meaning in meanings.items():
        is_missing = label.strip() in _MISSING or (are_gaps_among_numbers and meaning in words)
        if is_missing and label in new and not are_declared:
            return f"{label!r} looks like a missing label"
        other = first_spelling.setdefault(meaning, label)
        if other != label and not new.isdisjoint((label, other)):
            return f"{other!r} and {label!r} look like one label"
    if numbers in ({0, 1}, {-1, 1}) and len(words) == 1:
        # It may well be a class, as in "0", "1" and "many".
        warn(f"The label {words.pop()!r} stands among binary ones. If it is a header, drop it.")
    return ""


def _meaning(label: str) -> str | float:
    """Normalise a label, so that two spellings of it compare equal."""
    text = normalize("NFC", label.strip())
    try:
        number = float(text)
    except ValueError:
        is_symbol = len(text) <= _LONGEST_SYMBOL and text.casefold() not in _SHORT_WORDS
        return text if is_symbol else text.casefold()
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
        warn(
            f"y has {n_classes:,} classes in {n_rows:,} rows, so its labels look like ids or "
            "amounts. Check that y is the right column; for amounts, use a regressor."
        )
