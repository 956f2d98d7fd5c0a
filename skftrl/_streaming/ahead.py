"""Hashing a stream's next batch on the thread that reads, while the model learns the last."""

from collections.abc import Collection
from threading import Event
from typing import Any

from .._hashing import FieldHasher
from .._hashing.kinds import Name
from .._utils.threads import effective_threads
from .copies import backup, take_state


class HashedBatch:
    """Rows that a copy of a pipeline's hasher has learned and hashed.

    The hasher itself changes only when the pipeline learns the batch, so a checkpoint, a monitor
    or an error finds the steps as they would be on one thread.
    """

    def __init__(self, hasher: FieldHasher, X: Any, monotone: Collection[Name] = ()) -> None:
        self.X, self._monotone = X, monotone
        self.is_used = Event()  # from then on the rows may be refilled, and the hasher copied
        self._before = dict(vars(hasher))
        self._after = backup(hasher)
        self._matrix = self._after._learn_constrained(X, monotone)

    def pass_through(self, hasher: FieldHasher) -> Any:
        """Leave the hasher as its `partial_fit` would, and return what its `transform` would."""
        now = vars(hasher)
        if all(now.get(name) is value for name, value in self._before.items()):
            take_state(hasher, self._after)
        else:  # a monitor or another thread has changed it meanwhile
            self._matrix = hasher._learn_constrained(self.X, self._monotone)
        self.is_used.set()
        return self._matrix


def spare_threads(steps: list[tuple[str, Any]]) -> int:
    """The threads of a pipeline's last step, if it has several: its hasher may use them too."""
    n_jobs = getattr(steps[-1][1], "n_jobs", None) if len(steps) > 1 else None
    n_threads = effective_threads(n_jobs) if type(n_jobs) is int and n_jobs else 1
    return n_threads if n_threads > 1 else 0
