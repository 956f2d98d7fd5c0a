"""The locks that let threads train, save and reconfigure one estimator. Predicting takes none."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock


class Locks:
    """Take them in the order in which they are listed."""

    __slots__ = ("model", "parameters", "training")

    def __init__(self) -> None:
        self.training = RLock()  # for a whole training call, so that calls take turns
        self.parameters = RLock()
        self.model = RLock()  # while the model that others can see is changing

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Hold the estimator still.

        Each training call first reads the parameters, so a busy stream cannot keep this waiting.
        """
        with self.parameters, self.model:
            yield


def locks_of(owner: object) -> Locks:
    """They are made on first use, as an estimator's constructor may only store its arguments."""
    attributes = owner.__dict__
    return attributes.get("_locks") or attributes.setdefault("_locks", Locks())
