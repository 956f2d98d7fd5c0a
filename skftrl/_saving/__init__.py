"""Saving and loading: the format number, the migrations, and the checks of what is loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature

import numpy as np

from .._utils.types import Saved
from .migrations import MIGRATIONS

FORMAT = len(MIGRATIONS) + 1


@contextmanager
def loading(owner: object, saved: Saved) -> Iterator[Saved]:
    """Migrate saved attributes to today's format, and report any damage as a ValueError."""
    name = type(owner).__name__
    try:
        attributes = dict(saved)
        found = attributes.pop("_format")
        if found > FORMAT:
            raise ValueError(
                f"This {name} was saved in format {found}, and this version of skftrl reads up "
                f"to format {FORMAT}. Upgrade skftrl."
            )
        check_saved(found >= 1, "format number")
        for migrate in MIGRATIONS[found - 1 :]:
            attributes = migrate(attributes)
        yield _default_parameters(owner) | attributes
    except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"The saved {name} is damaged or incomplete: {error!r}.") from error


def _default_parameters(owner: object) -> dict[str, object]:
    """Return the defaults, for an object that was saved before a parameter existed."""
    return {
        name: parameter.default
        for kind in reversed(type(owner).__mro__)  # a subclass may pass on only some of them
        if kind.__module__.startswith("skftrl.")
        for name, parameter in signature(kind.__init__).parameters.items()  # type: ignore[misc]
        if parameter.default is not parameter.empty
    }


def check_saved(condition: object, part: str) -> None:
    """Refuse a damaged model on loading, as the compiled loops trust what they are given."""
    if not condition:
        raise ValueError(f"The saved model is damaged: its {part} cannot be right.")


def saved_array(value: object, shape: tuple[int, ...], part: str) -> np.ndarray:
    """Check an array of a saved model, and return a private float64 copy of it."""
    array = np.array(value, np.float64, order="C")
    check_saved(array.shape == shape and not np.isnan(array).any(), part)
    return array
