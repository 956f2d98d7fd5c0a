"""The checkpoint of `fit_stream`: a line that marks the file, a pickled dict, and a checksum."""

import errno
import os
import pickle
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, BinaryIO

from .._saving import FORMAT, loading
from .lock import sole_use

_MARK = b"skftrl checkpoint\n"
_PROTOCOL = 4  # with 5, NumPy 1.26 cannot read the arrays that NumPy 2 wrote
_TRAILER = b"\ncrc32 %08x\n"
_TRAILER_SIZE = len(_TRAILER % 0)
_CHUNK_SIZE = 2**20


@dataclass
class Checkpoint:
    """A model, and enough about the batches that it has learned to know them again."""

    model: Any
    classes: list[Any] | None
    n_batches: int = 0
    first_batch: int = 0  # a checksum of all of it
    targets: int = 0  # a checksum of every batch's `y`


@contextmanager
def claim(name: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives the real path of a checkpoint, which no other job can use meanwhile."""
    path = Path(name).resolve()  # or else saving would replace a symbolic link with a file
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The directory of the checkpoint {path} does not exist.")
    with sole_use(path):
        yield path


def save(checkpoint: Checkpoint, path: Path) -> None:
    """Replace the file in one step, so that a crash leaves either the old one or the new."""
    draft = _draft(path)
    try:
        with draft.open("w+b") as file:
            file.write(_MARK)
            pickle.dump({**vars(checkpoint), "_format": FORMAT}, file, _PROTOCOL)
            file.write(_trailer(file, file.tell()))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        _sync_directory(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def load(path: Path) -> Checkpoint | None:
    """The checkpoint of an unfinished run, or None if there is none."""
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


def _verified_contents(file: BinaryIO) -> dict[str, Any]:
    """The pickled dict, if the checksum matches. Files of format 1 end without one."""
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
    """The line with the checksum of the first `size` bytes. The file is left just after them."""
    file.seek(0)
    crc = 0
    for start in range(0, size, _CHUNK_SIZE):
        crc = zlib.crc32(file.read(min(_CHUNK_SIZE, size - start)), crc)
    file.seek(size)  # a file that is open for both must be positioned between reading and writing
    return _TRAILER % crc


def _sync_directory(directory: Path) -> None:
    """A renaming or a deletion survives a power cut only once its directory is on the disk."""
    if os.name != "posix":
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # not every file system can
            raise
    finally:
        os.close(descriptor)


def _draft(path: Path) -> Path:
    # A fixed name, so that killed runs do not pile up files.
    return path.with_name(f"{path.name}.partial")
