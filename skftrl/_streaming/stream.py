"""Learning from an iterable of batches, with checkpoints."""

import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config, set_config
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from tqdm.auto import tqdm

from . import checkpoint as _checkpoint
from .batches import StreamBatch, is_empty, numbered, private_copy, read_batches
from .checkpoint import Checkpoint
from .fingerprint import changed_parameter, checksum, is_harmless
from .steps import take_state

Model = TypeVar("Model")


def fit_stream(
    model: Model,
    batches: Iterable[Any],
    *,
    classes: ArrayLike | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_every: float = 60.0,
    monitor: Callable[[Any, np.ndarray], Any] | None = None,
    verbose: int = 0,
) -> Model:
    """Train a model in place on each batch in turn, reading the next batch meanwhile.

    It reads at most one batch ahead. An error in reading or learning is raised with the number
    of the batch, and the original as its cause. See :doc:`/streams`.

    Parameters
    ----------
    model : estimator
        Anything with ``partial_fit``, such as an `OnlinePipeline`. It may be fitted already.
    batches : iterable
        Of ``(X, y)`` or ``(X, y, {"sample_weight": ..., "offset": ...})``. It is read on the
        caller's thread while the model learns a copy of the batch before on another, so it may
        refill one buffer.
    classes : array-like, default=None
        All the labels, for a classifier whose first batch may lack some.
    checkpoint : path, default=None
        A file that holds the progress of an unfinished run, and is deleted at the end. If it is
        there, `model` takes its state and the batches that it has learned are skipped, so pass
        the same stream from its start. Other parameters or data, a damaged file, or another job
        on the same path raise a ValueError. The file is a pickle: use a path that only you can
        write to.
    checkpoint_every : float, default=60.0
        The seconds between checkpoints. There is always one after the first batch.
    monitor : callable, default=None
        Called as ``monitor(y, predictions)`` after each batch that is learned, on the thread that
        learns. Each row was predicted just before it was learned, by ``predict_proba`` if the
        model has it and else by ``predict``. The model needs a ``partial_fit_predict``.
    verbose : int, default=0
        Above 0, show a progress bar.

    Returns
    -------
    model : estimator
        The object that was passed.

    Examples
    --------
    >>> from skftrl import FTRLClassifier
    >>> batches = (([[1.0, 0.0], [0.0, 1.0]], ["left", "right"]) for _ in range(10))
    >>> model = fit_stream(FTRLClassifier(), batches)
    >>> model.t_, model.predict([[0.0, 1.0]]).tolist()
    (20, ['right'])
    """
    if isinstance(model, FrozenEstimator) or not hasattr(model, "partial_fit"):
        raise TypeError(
            f"{type(model).__name__} cannot learn batch by batch: `model` needs a `partial_fit`, "
            "and must not be frozen. In place of a Pipeline, use an OnlinePipeline."
        )
    if not isinstance(checkpoint_every, Real) or not checkpoint_every >= 0:
        raise ValueError(f"`checkpoint_every` must be 0 seconds or more: got {checkpoint_every!r}.")
    if monitor is not None and not callable(monitor):
        raise TypeError(f"`monitor` must be a function of (y, predictions): got {monitor!r}.")
    if monitor is not None and not hasattr(model, "partial_fit_predict"):
        raise TypeError(
            f"`monitor` needs `partial_fit_predict`, which this {type(model).__name__} lacks. "
            "skftrl's estimators have it, and so has an OnlinePipeline that ends in one."
        )
    total = len(batches) if isinstance(batches, Sized) else None
    may_refill = type(batches) not in (list, tuple)  # no code runs between the items of these
    with nullcontext() if checkpoint is None else _checkpoint.claim(checkpoint) as path:
        run = _Run(model, classes, monitor, path, float(checkpoint_every))
        stream = read_batches(iter(batches))
        run.resume(stream)
        n_skipped = run.done.n_batches
        with tqdm(total=total, initial=n_skipped, unit="batch", disable=not verbose) as bar:
            _learn_while_reading(run, stream, may_refill, bar)
        if path is not None:
            _checkpoint.remove(path)
    if not run.done.n_batches:
        warnings.warn("`batches` was empty, so the model has learned nothing.", stacklevel=2)
    return model


class _Run:
    """One call of `fit_stream`: what it has done, and when it saves that."""

    def __init__(
        self, model: Any, classes: Any, monitor: Any, path: Path | None, interval: float
    ) -> None:
        self.model = model
        self.monitor = monitor
        self.keywords = {} if classes is None else {"classes": classes}
        self.path = path
        self.interval = interval
        self.done = Checkpoint(model, None if classes is None else np.unique(classes).tolist())
        # Due at once: an unusable path shows early, and calling again with a half-trained model
        # always finds a state to go back to.
        self.next_save = -np.inf

    def resume(self, stream: Iterator[StreamBatch]) -> None:
        """Skip what a checkpoint has learned, and take its state if all is as it was then."""
        if self.path is None or (saved := _checkpoint.load(self.path)) is None:
            return
        if name := changed_parameter(saved.model, self.model):
            raise self._mismatch(f"the model's `{name}` differs")
        if saved.classes != self.done.classes:
            raise self._mismatch("`classes` differs")
        for batch in islice(stream, saved.n_batches):
            self._count(batch)
            if self.done.first_batch != saved.first_batch:
                raise self._mismatch("the first batch differs")
        if self.done.n_batches < saved.n_batches:
            raise self._mismatch(
                f"it had learned {saved.n_batches} batches, and there are {self.done.n_batches}"
            )
        if self.done.targets != saved.targets:
            raise self._mismatch(f"the targets of the first {saved.n_batches} batches differ")
        params = self.model.get_params()
        saved.model.set_params(**{name: params[name] for name in filter(is_harmless, params)})
        take_state(self.model, saved.model)
        self.next_save = time.monotonic() + self.interval

    def learn(self, batch: StreamBatch) -> None:
        """Train on one batch, show it to the monitor, and save if it is time."""
        number, keywords = self.done.n_batches, self.keywords | batch.extras
        is_monitored = self.monitor is not None and not is_empty(batch.X)
        try:
            self._count(batch)  # first, because a transformer may change the batch in place
            if is_monitored:
                method = "predict_proba" if hasattr(self.model, "predict_proba") else "predict"
                predictions = self.model.partial_fit_predict(
                    batch.X, batch.y, **keywords, method=method
                )
            else:
                self.model.partial_fit(batch.X, batch.y, **keywords)
        except Exception as error:
            raise numbered(error, "learn from", number) from error
        try:
            if is_monitored:
                self.monitor(batch.y, predictions)
        finally:  # the batch has been learned, even if the monitor stops the run
            if self.path is not None and time.monotonic() >= self.next_save:
                _checkpoint.save(self.done, self.path)
                self.next_save = time.monotonic() + self.interval

    def _count(self, batch: StreamBatch) -> None:
        if self.path is not None:
            if self.done.n_batches == 0:
                self.done.first_batch = checksum((batch.X, batch.y, *batch.extras.items()))
            self.done.targets = checksum(batch.y, self.done.targets)
        self.done.n_batches += 1

    def _mismatch(self, reason: str) -> ValueError:
        return ValueError(
            f"The checkpoint {self.path} belongs to another, unfinished run: {reason}. Finish "
            "that run with its own model and batches, or delete the file to start afresh."
        )


def _learn_while_reading(
    run: _Run, stream: Iterator[StreamBatch], may_refill: bool, bar: tqdm
) -> None:
    def learn(batch: StreamBatch) -> None:
        run.learn(batch)
        if not bar.disable:
            final = run.model[-1] if isinstance(run.model, Pipeline) else run.model
            if (loss := getattr(final, "progressive_loss_", None)) is not None:
                bar.set_postfix(loss=loss, refresh=False)
            bar.update()

    # The learning moves to a thread and the reading stays, as a database's cursor may have to.
    # scikit-learn keeps its settings by thread.
    with ThreadPoolExecutor(1, initializer=partial(set_config, **get_config())) as thread:
        learning: Future[None] | None = None
        try:
            for batch in stream:
                own = private_copy(batch) if may_refill else batch
                if learning is not None:
                    learning.result()
                learning = thread.submit(learn, own or batch)
                if own is None:  # without a copy, the stream must wait until it has been learned
                    learning.result()
        finally:
            if learning is not None:
                learning.result()  # its error comes before any in reading the next batch
