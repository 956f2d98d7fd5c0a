"""The checkpoint of `fit_stream`: a line that marks the file, then a pickled dict."""

import os
import pickle
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from .._saving import FORMAT, loading

_MARK = b"skftrl checkpoint\n"
_PROTOCOL = 4  # with 5, NumPy 1.26 cannot read the arrays that NumPy 2 wrote


@dataclass
class Checkpoint:
    """A model, and enough about the batches that it has learned to know them again."""

    model: Any
    classes: list[Any] | None
    n_batches: int = 0
    first_batch: int = 0  # a checksum of all of it
    targets: int = 0  # a checksum of every batch's `y`


def save(checkpoint: Checkpoint, path: Path) -> None:
    """Replace the file in one step, so that a crash leaves either the old one or the new."""
    draft = _draft(path)
    try:
        with draft.open("wb") as file:
            file.write(_MARK)
            pickle.dump({**vars(checkpoint), "_format": FORMAT}, file, _PROTOCOL)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(path: Path) -> Checkpoint | None:
    """The checkpoint of an unfinished run, or None if there is none."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The directory of the checkpoint {path} does not exist.")
    if not path.exists():
        return None
    with path.open("rb") as file:
        if file.read(len(_MARK)) != _MARK:
            raise ValueError(
                f"{path} is not a checkpoint of `fit_stream`, which will not overwrite it. "
                "Choose another path."
            )
        try:
            with loading(Checkpoint(None, None), pickle.load(file)) as saved:
                return Checkpoint(*(saved[field.name] for field in fields(Checkpoint)))
        except Exception as error:  # a damaged pickle can raise anything
            raise ValueError(
                f"Cannot read the checkpoint {path} ({error}). To start again, delete it."
            ) from error


def remove(path: Path) -> None:
    """Leave nothing to resume, nor the draft that a killed run may have left."""
    _draft(path).unlink(missing_ok=True)
    path.unlink(missing_ok=True)


def _draft(path: Path) -> Path:
    # A fixed name, so that killed runs do not pile up files.
    return path.with_name(f"{path.name}.partial")
