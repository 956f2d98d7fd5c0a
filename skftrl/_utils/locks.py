"""The locks that let threads train, save and reconfigure one estimator. Predicting takes none."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import RLock, get_ident
from typing import Any, NoReturn
from weakref import WeakValueDictionary

# The seconds that a fork waits for training calls, in each of its attempts.
_FORK_PATIENCE = (0.05, 0.5, 5.0)


class Locks:
    """An estimator's locks. To avoid a deadlock, take them in the order in which they are made."""

    __slots__ = ("__weakref__", "model", "parameters", "snapshot_thread", "training")

    def __init__(self) -> None:
        self.training = RLock()  # for a whole training call, so that calls take turns
        self.parameters = RLock()
        self.model: Any = RLock()  # while the model that others can see is changing
        self.snapshot_thread: int | None = None
        _all_locks[id(self)] = self

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Keep the estimator from changing, so that it can be copied or saved.

        Each training call first reads the parameters, so a busy stream cannot keep this waiting.
        """
        with self.parameters, self.model:
            outer, self.snapshot_thread = self.snapshot_thread, get_ident()
            try:
                yield
            finally:
                self.snapshot_thread = outer

    def _hold(self, held: ExitStack, deadline: float) -> bool:
        """As `snapshot`, until `held` is closed. False if it has not succeeded by the deadline."""
        if isinstance(self.model, _HalfTrained):
            return True
        for lock in (self.parameters, self.model):
            if not lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
                return False
            held.callback(lock.release)
        return True


def locks_of(owner: object) -> Locks:
    """Return an estimator's locks.

    They are made on first use, as `__init__` may only store arguments.
    """
    attributes = owner.__dict__
    return attributes.get("_locks") or attributes.setdefault("_locks", Locks())


# A forked child has only the thread that forked, so a call on any other never ends there. A fork
# therefore takes a snapshot of every estimator, and the child gets whole models and free locks.

_all_locks: WeakValueDictionary[int, Locks] = WeakValueDictionary()
_forks: dict[int, tuple[ExitStack, list[Locks]]] = {}  # by thread: what it holds, and what not


class _HalfTrained:
    """In a child, stands for the lock of a model that the fork could not wait for."""

    def __enter__(self) -> NoReturn:
        raise RuntimeError(
            "This process was forked during a long training call of another thread, so its copy "
            "of the model is half updated, and can only predict. Fork between training calls."
        )

    def __exit__(self, *error: object) -> None:
        pass


def _live_locks() -> list[Locks]:
    return [locks for reference in _all_locks.valuerefs() if (locks := reference())]


def _before_fork() -> None:
    held, busy = ExitStack(), list[Locks]()
    for seconds in _FORK_PATIENCE:
        # A pipeline may be waiting for a step that is held here, so let go and take it first.
        held.close()
        deadline = time.monotonic() + seconds
        in_order = dict.fromkeys([*busy, *_live_locks()])
        busy = [locks for locks in in_order if not locks._hold(held, deadline)]
        if not busy:
            break
    _forks[get_ident()] = held, busy


def _after_fork_in_parent() -> None:
    if (fork := _forks.pop(get_ident(), None)) is not None:
        fork[0].close()


def _held_by_others() -> list[Locks]:
    """List the locks of the models that another thread is changing, or was at the fork."""
    return [locks for locks in _live_locks() if not _is_free(locks.model)]


def _is_free(lock: Any) -> bool:
    if is_free := not isinstance(lock, _HalfTrained) and lock.acquire(blocking=False):
        lock.release()
    return is_free


def _after_fork_in_child() -> None:
    # A server in C may fork by itself, and then runs no hook beforehand.
    busy = _forks[get_ident()][1] if get_ident() in _forks else _held_by_others()
    _forks.clear()
    for locks in _live_locks():
        is_whole = locks not in busy and not isinstance(locks.model, _HalfTrained)
        locks.training, locks.parameters = RLock(), RLock()
        locks.model = RLock() if is_whole else _HalfTrained()


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
