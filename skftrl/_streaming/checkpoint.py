"""The checkpoint of `fit_stream`: a line that marks the file, a pickled dict, and a checksum."""

import errno
import os
import pickle
import shutil
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._saving import FORMAT, loading
from .._steps.shared import SharedPipeline
from .._utils.locks import locks_of
from .._utils.types import Saved

_MARK = b"skftrl checkpoint\n"
_TRAILER = b"\ncrc32 %08x\n"
_TRAILER_SIZE = len(_TRAILER % 0)
_CHUNK_SIZE = 2**20
# What a file system answers if it lacks a feature, as some on a network do.
_NOT_SUPPORTED = (errno.EINVAL, errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


@dataclass
class Checkpoint:
    """A model, and what is needed to recognise the run that it belongs to."""

    model: Any
    classes: list[Any] | None
    n_batches: int = 0
    checksum: int | None = None  # of those batches. Formats before 4 have none.
    # The model's `training_signature` before the run, since format 3.
    start: list[float] | None = None
    # The run began before these existed, so its model has the values that a migration gave it.
    later_parameters: Sequence[str] = ()


@contextmanager
def claim(name: str | os.PathLike[str]) -> Iterator[Path]:
    """Lock a checkpoint against other jobs, and give its real path."""
    # Importing it adds hooks to the whole process, with which two threads cannot fork at once.
    from filelock import FileLock, Timeout

    path = Path(name).resolve()  # or else saving would replace a symbolic link with a file
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The directory of the checkpoint {path} does not exist.")
    # The system releases it when this process is killed, and forked readers do not keep it.
    # A lock that is only a file would outlive a killed job, and keep that from resuming.
    lock = FileLock(path.with_name(f"{path.name}.lock"), blocking=False, fallback_to_soft=False)
    try:
        lock.acquire()
    except Timeout:
        raise ValueError(
            f"The checkpoint {path} is in use by another job that is still running. Give each "
            "job its own path."
        ) from None
    except OSError as error:
        if error.errno not in _NOT_SUPPORTED:
            raise
    try:
        yield path
    finally:
        if os.name == "posix":  # on Windows, filelock deletes the file once it has closed it
            Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """Write arrays of numbers without a copy, in a form that every version of NumPy reads."""
        if type(value) is not np.ndarray:
            return NotImplemented
        if value.dtype.kind in "iuf" and value.size and value.flags.c_contiguous:
            return np.ndarray, (value.shape, value.dtype, pickle.PickleBuffer(value.data))
        return value.__reduce__()


def save(checkpoint: Checkpoint, path: Path) -> None:
    """Replace the file in one step, so that a crash leaves either the old one or the new."""
    draft, model = _draft(path), checkpoint.model
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            with suppress(OSError):  # there is no file yet, or its file system has no modes
                shutil.copymode(path, draft)
            file.write(_MARK)
            # A pipeline that is held still need not copy its steps to be saved.
            with locks_of(model).snapshot() if isinstance(model, SharedPipeline) else nullcontext():
                _Pickler(file, protocol=5).dump({**vars(checkpoint), "_format": FORMAT})
            file.write(_trailer(file, file.tell()))
            file.flush()
            _sync(file.fileno())
        draft.replace(path)
        _sync_directory(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def load(path: Path) -> Checkpoint | None:
    """Load the checkpoint of an unfinished run. Return None if there is none."""
    if not path.exists():
        return None
    with path.open("rb") as file:
        if file.read(len(_MARK)) != _MARK:
            raise ValueError(
                f"{path} is not a checkpoint of `fit_stream`, or its start is damaged. It will "
                "not be overwritten: choose another path, or delete it."
            )
        try:
            with loading(Checkpoint(None, None), _verified_contents(file)) as saved:
                return Checkpoint(*(saved[field.name] for field in fields(Checkpoint)))
        except Exception as error:  # a damaged pickle can raise anything
            raise ValueError(
                f"Cannot read the checkpoint {path} ({error}). To start again, delete it."
            ) from error


def remove(path: Path) -> None:
    """Leave nothing to resume, nor the draft that a killed run may have left."""
    _draft(path).unlink(missing_ok=True)
    path.unlink(missing_ok=True)
    _sync_directory(path.parent)


def _verified_contents(file: BinaryIO) -> Saved:
    """Unpickle the file if its checksum matches. Files of format 1 have no checksum."""
    damaged = ValueError("it is damaged: its checksum is wrong or missing")
    size = file.seek(0, os.SEEK_END)
    is_verified = _trailer(file, size - _TRAILER_SIZE) == file.read()
    file.seek(size - 1)
    if not is_verified and file.read() != pickle.STOP:
        raise damaged
    file.seek(len(_MARK))
    contents = pickle.load(file)
    if not is_verified and (1 < contents["_format"] <= FORMAT or file.tell() != size):
        raise damaged
    return contents


def _trailer(file: BinaryIO, size: int) -> bytes:
    """Compute the line with the checksum of the first `size` bytes, and move just past them."""
    file.seek(0)
    crc = 0
    for start in range(0, size, _CHUNK_SIZE):
        crc = zlib.crc32(file.read(min(_CHUNK_SIZE, size - start)), crc)
    file.seek(size)  # a file that is open for both must be positioned between reading and writing
    return _TRAILER % crc


def _sync(descriptor: int) -> None:
    """Wait until the file is on the disk, if its file system can tell."""
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # there `fsync` leaves it in the drive's cache
            import fcntl

            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    except OSError as error:
        if error.errno not in _NOT_SUPPORTED:
            raise


def _sync_directory(directory: Path) -> None:
    """Write a directory to the disk, so that a renaming or a deletion survives a power cut."""
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


def _draft(path: Path) -> Path:
    # A fixed name, so that killed runs do not pile up files.
    return path.with_name(f"{path.name}.partial")
