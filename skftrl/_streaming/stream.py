"""Learning from an iterable of batches, with checkpoints."""

import os
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count, islice
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config, set_config
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from tqdm.auto import tqdm

from . import checkpoint as _checkpoint
from .checkpoint import Checkpoint
from .fingerprint import changed_parameter, checksum, is_harmless
from .steps import take_state

Model = TypeVar("Model")

_EXTRAS = ("sample_weight", "offset")


class _Batch(NamedTuple):
    X: Any
    y: Any
    extras: dict[str, Any]


def fit_stream(
    model: Model,
    batches: Iterable[Any],
    *,
    classes: ArrayLike | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_every: float = 60.0,
    verbose: int = 0,
) -> Model:
    """Train a model in place on each batch in turn, reading the next batch meanwhile.

    It holds two batches at most. An error in reading or learning is raised with the number of
    the batch, and the original as its cause. See :doc:`/streams`.

    Parameters
    ----------
    model : estimator
        Anything with ``partial_fit``, such as an `OnlinePipeline`. It may be fitted already.
    batches : iterable
        Of ``(X, y)`` or ``(X, y, {"sample_weight": ..., "offset": ...})``. It is read on the
        caller's thread while the model learns on another, so it must not write a batch into the
        memory of the one before.
    classes : array-like, default=None
        All the labels, for a classifier whose first batch may lack some.
    checkpoint : path, default=None
        A file that holds the progress of an unfinished run, and is deleted at the end. If it is
        there, `model` takes its state and the batches that it has learned are skipped, so pass
        the same stream from its start. Other parameters or data raise a ValueError. The file is
        a pickle: use a path that only you can write to.
    checkpoint_every : float, default=60.0
        The seconds between checkpoints. There is always one after the first batch.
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
    path = None if checkpoint is None else Path(checkpoint).absolute()
    run = _Run(model, classes, path, float(checkpoint_every))
    stream = _read(iter(batches))
    total = len(batches) if isinstance(batches, Sized) else None
    run.resume(stream)
    with tqdm(total=total, initial=run.done.n_batches, unit="batch", disable=not verbose) as bar:
        _learn_while_reading(run, stream, bar)
    if not run.done.n_batches:
        warnings.warn("`batches` was empty, so the model has learned nothing.", stacklevel=2)
    if path is not None:
        _checkpoint.remove(path)
    return model


class _Run:
    """One call of `fit_stream`: what it has done, and when it saves that."""

    def __init__(self, model: Any, classes: Any, path: Path | None, interval: float) -> None:
        self.model = model
        self.keywords = {} if classes is None else {"classes": classes}
        self.path = path
        self.interval = interval
        self.done = Checkpoint(model, None if classes is None else np.unique(classes).tolist())
        # Due at once: an unusable path shows early, and calling again with a half-trained model
        # always finds a state to go back to.
        self.next_save = -np.inf

    def resume(self, stream: Iterator[_Batch]) -> None:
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

    def learn(self, batch: _Batch) -> None:
        """Train on one batch, then save if it is time."""
        number = self.done.n_batches
        try:
            self._count(batch)  # first, because a transformer may change the batch in place
            self.model.partial_fit(batch.X, batch.y, **self.keywords, **batch.extras)
        except Exception as error:
            raise _numbered(error, "learn from", number) from error
        if self.path is not None and time.monotonic() >= self.next_save:
            _checkpoint.save(self.done, self.path)
            self.next_save = time.monotonic() + self.interval

    def _count(self, batch: _Batch) -> None:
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


def _learn_while_reading(run: _Run, stream: Iterator[_Batch], bar: tqdm) -> None:
    def learn(batch: _Batch) -> None:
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
                if learning is not None:
                    learning.result()
                learning = thread.submit(learn, batch)
        finally:
            if learning is not None:
                learning.result()  # its error comes before any in reading the next batch


def _read(items: Iterator[Any]) -> Iterator[_Batch]:
    for number in count():
        try:
            batch = _as_batch(next(items))
        except StopIteration:
            return
        except Exception as error:
            raise _numbered(error, "read", number) from error
        yield batch


def _as_batch(item: Any) -> _Batch:
    if not isinstance(item, tuple | list) or len(item) not in (2, 3):
        size = f" of length {len(item)}" if isinstance(item, tuple | list) else ""
        raise TypeError(
            "a batch must be (X, y) or (X, y, {'sample_weight': ..., 'offset': ...}), not a "
            f"{type(item).__name__}{size}."
        )
    X, y, extras = item if len(item) == 3 else (*item, {})
    if not isinstance(extras, Mapping) or not extras.keys() <= set(_EXTRAS):
        found = list(extras) if isinstance(extras, Mapping) else type(extras).__name__
        raise TypeError(
            f"the third part of a batch must be a dict with keys among {_EXTRAS}: got {found}."
        )
    # An iterator of rows is read now, as the stream may draw the next batch from its source.
    X = list(X) if isinstance(X, Iterator) else X
    return _Batch(X, y, {key: extras[key] for key in _EXTRAS if extras.get(key) is not None})


def _numbered(error: Exception, action: str, number: int) -> Exception:
    """The error with the batch's number, in the nearest of its types that takes a message."""
    where = f"Cannot {action} batch {number} (counting from 0)"
    for kind in type(error).__mro__:
        with suppress(Exception):
            numbered = kind(f"{where}: {error}")
            if isinstance(numbered, Exception) and where in str(numbered):
                break
    return numbered
