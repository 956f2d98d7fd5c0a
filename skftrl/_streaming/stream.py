"""Learning from an iterable of batches, with checkpoints."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config, set_config
from sklearn.frozen import FrozenEstimator
from tqdm.auto import tqdm

from .._utils.pipelines import final_step
from .._utils.warn import for_this_caller, warn
from .batches import StreamBatch, private_copy, read_batches
from .checkpoint import claim
from .run import Run

Model = TypeVar("Model")


def fit_stream(
    model: Model,
    batches: Iterable[Sequence[Any]],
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
        the same stream from its start. Other parameters or data, a model that has learned other
        rows, a damaged file, or another job on the same path raise a ValueError. The file is a
        pickle: use a path that only you can write to.
    checkpoint_every : float, default=60.0
        The seconds between checkpoints. There is always one after the first batch.
    monitor : callable, default=None
        Called as ``monitor(y, predictions)`` after each batch that is learned, on the thread that
        learns. The predictions are those that would have been served, from before any step saw
        the batch: by ``predict_proba`` if the model has it, and else by ``predict``. The model
        must be one of skftrl's, or an `OnlinePipeline` that ends in one.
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
    with nullcontext() if checkpoint is None else claim(checkpoint) as path:
        run = Run(model, classes, monitor, path, float(checkpoint_every))
        stream = read_batches(iter(batches))
        run.resume(stream)
        n_skipped, is_finished = run.done.n_batches, False
        try:
            with tqdm(total=total, initial=n_skipped, unit="batch", disable=not verbose) as bar:
                _learn_while_reading(run, stream, may_refill, bar)
            is_finished = True
        finally:
            run.stop(is_finished)
    if not run.done.n_batches:
        warn("`batches` was empty, so the model has learned nothing.")
    return model


def _learn_while_reading(
    run: Run, stream: Iterator[StreamBatch], may_refill: bool, bar: tqdm
) -> None:
    @for_this_caller
    def learn(batch: StreamBatch, checksum: int) -> None:
        run.learn(batch, checksum)
        if not bar.disable:
            if (loss := getattr(final_step(run.model), "progressive_loss_", None)) is not None:
                bar.set_postfix(loss=loss, refresh=False)
            bar.update()

    # The learning moves to a thread and the reading stays, as a database's cursor may have to.
    # scikit-learn keeps its settings by thread.
    with ThreadPoolExecutor(1, initializer=partial(set_config, **get_config())) as thread:
        learning: Future[None] | None = None
        try:
            for batch in stream:
                checksum = run.add_up(batch)
                own = private_copy(batch) if may_refill else batch
                if learning is not None:
                    learning.result()
                if own is not None:
                    learning = thread.submit(learn, own, checksum)
                else:  # without a copy, the stream must wait until the batch has been learned
                    learning = thread.submit(learn, batch, checksum)
                    learning.result()
        finally:
            if learning is not None:
                learning.result()  # its error comes before any in reading the next batch
