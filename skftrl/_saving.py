"""The format number in every saved estimator."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

FORMAT = 1


@contextmanager
def loading(owner: object, saved: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Gives the saved attributes, and reports whatever is amiss in them as one kind of error."""
    name = type(owner).__name__
    try:
        attributes = dict(saved)
        found = attributes.pop("_format")
        if found > FORMAT:
            raise ValueError(
                f"This {name} was saved in format {found}, and this version of skftrl reads up "
                f"to format {FORMAT}. Upgrade skftrl."
            )
        yield attributes
    except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"The saved {name} is damaged or incomplete: {error!r}.") from error
