"""One call of `fit_stream`: what it has done, when it saves that, and what it may resume."""

import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._input.batch import is_empty
from .._steps.copies import take_state
from . import checkpoint
from .batches import StreamBatch, numbered
from .checkpoint import Checkpoint
from .fingerprint import changed_parameter, checksum, is_harmless, training_signature
from .served import for_monitor, serve

# By checkpoint, how far this process's latest run had trained its model when it stopped.
_stopped_at: dict[Path, list[float]] = {}


class Run:
    def __init__(
        self,
        model: BaseEstimator,
        classes: ArrayLike | None,
        monitor: Any,
        path: Path | None,
        interval: float,
    ) -> None:
        self.model = model
        self.classes = classes
        self.monitor = monitor
        self.path = path
        self.interval = interval
        self.done = Checkpoint(model, None if classes is None else np.unique(classes).tolist())
        self.checksum = 0  # of the batches read so far, which may be one more than are learned
        # Due at once: an unusable path shows early, and calling again with a half-trained model
        # always finds a state to go back to.
        self.next_save = -np.inf

    def resume(self, stream: Iterator[StreamBatch]) -> None:
        """Skip what a checkpoint has learned, and take its state if all is as it was then."""
        if self.path is None:
            return
        self.done.start = training_signature(self.model)
        if (saved := checkpoint.load(self.path)) is None:
            return
        if name := changed_parameter(saved.model, self.model, saved.later_parameters):
            raise self._mismatch(f"the model's `{name}` differs")
        if saved.classes != self.done.classes:
            raise self._mismatch("`classes` differs")
        if not self._is_of_that_run(saved, self.path):
            raise self._mismatch("this model has learned other rows, which resuming would undo")
        for batch in islice(stream, saved.n_batches):
            self._count(self.add_up(batch))
        if self.done.n_batches < saved.n_batches:
            raise self._mismatch(
                f"it had learned {saved.n_batches} batches, and there are {self.done.n_batches}"
            )
        if saved.checksum not in (None, self.done.checksum):
            raise self._mismatch(f"the first {saved.n_batches} batches differ")
        params = self.model.get_params()
        saved.model.set_params(**{name: params[name] for name in filter(is_harmless, params)})
        take_state(self.model, saved.model)
        self.done.later_parameters = saved.later_parameters
        self.done.start = self.done.start if saved.start is None else saved.start
        self.next_save = time.monotonic() + self.interval

    def _is_of_that_run(self, saved: Checkpoint, path: Path) -> bool:
        """Whether the model is new, or as the saved run found it, saved it or left it."""
        now, then = training_signature(self.model), training_signature(saved.model)
        if now in ([], saved.start, then, _stopped_at.get(path)):
            return True
        return saved.start is None and now < then  # an old checkpoint does not say where it began

    def add_up(self, batch: StreamBatch) -> int:
        """Extend the stream's checksum by a batch, before any step can change that in place."""
        if self.path is not None:
            X, y, extras = batch
            self.checksum = checksum((X, y, *sorted(extras.items())), self.checksum)
        return self.checksum

    def learn(self, batch: StreamBatch, up_to_it: int) -> None:
        """Train on one batch, show it to the monitor, and save if it is time."""
        keywords = (
            batch.extras if self.classes is None else batch.extras | {"classes": self.classes}
        )
        try:
            is_watched = self.monitor is not None and not is_empty(batch.X)
            served = serve(self.model, batch) if is_watched else None
            self.model.partial_fit(batch.X, batch.y, **keywords)
        except Exception as error:
            raise numbered(error, "learn from", self.done.n_batches) from error
        self._count(up_to_it)
        try:
            if served is not None:
                self.monitor(batch.y, for_monitor(served, self.model, batch, self.classes))
        finally:  # the batch has been learned, even if the monitor stops the run
            if self.path is not None and time.monotonic() >= self.next_save:
                checkpoint.save(self.done, self.path)
                self.next_save = time.monotonic() + self.interval

    def stop(self, is_finished: bool) -> None:
        if self.path is not None and is_finished:
            checkpoint.remove(self.path)
            _stopped_at.pop(self.path, None)
        elif self.path is not None:
            _stopped_at[self.path] = training_signature(self.model)

    def _count(self, up_to_it: int) -> None:
        """Count a batch as done, with the checksum of the stream up to it."""
        self.done.checksum = up_to_it
        self.done.n_batches += 1

    def _mismatch(self, reason: str) -> ValueError:
        return ValueError(
            f"The checkpoint {self.path} belongs to another, unfinished run: {reason}. Finish "
            "that run with its own model and batches, or delete the file to start afresh."
        )
