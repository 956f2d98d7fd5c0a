"""A lock between jobs, which the operating system releases when its holder is killed."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform == "win32":
    import msvcrt

    def _lock(file: BinaryIO) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(file: BinaryIO) -> None:
        # Unlike `flock`, this does not pass to forked readers, which may outlive a killed job.
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


# The system's locks belong to a whole process, so its threads are told apart here.
_holders: dict[tuple[int, Path], object] = {}


@contextmanager
def sole_use(checkpoint: Path) -> Iterator[None]:
    """Hold a lock on a file beside the checkpoint, or refuse at once if another job holds it."""
    path = checkpoint.with_name(f"{checkpoint.name}.lock")
    in_use = ValueError(
        f"The checkpoint {checkpoint} is in use by another job that is still running. Give each "
        "job its own path."
    )
    key, token = (os.getpid(), path), object()
    if _holders.setdefault(key, token) is not token:
        raise in_use
    try:
        with path.open("ab") as file:
            if not _acquire(file, path):
                raise in_use
            try:
                yield
            finally:
                with suppress(PermissionError):  # Windows keeps a file that is open
                    path.unlink(missing_ok=True)
    finally:
        del _holders[key]


def _acquire(file: BinaryIO, path: Path) -> bool:
    try:
        _lock(file)
        # A job that was just finishing may have deleted the file that this one had opened.
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except (BlockingIOError, PermissionError, FileNotFoundError):
        return False
    except OSError as error:  # some network file systems have no locks
        warnings.warn(
            f"Cannot lock {path} ({error}). Make sure that no other job uses this checkpoint.",
            stacklevel=2,
        )
        return True
