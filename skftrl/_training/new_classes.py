"""`new_classes="add"`: a learner with more classes, and the same odds between the old ones."""

from dataclasses import replace

import numpy as np

from .._input.labels import warn_of_ids
from .._input.reader import Schema
from .._losses import LogLoss
from .._model.state import make_output_index
from .learner import Learner

_GROWTH = 1.5  # spare room for outputs, so that not every new class needs new tables


def with_new_classes(learner: Learner, schema: Schema, n_rows: int) -> Learner:
    """Return the learner with the classes of `schema`, before a call with `n_rows` rows.

    A new class starts at its share of the rows. The caller must still apply the settings.
    """
    old, new = learner.schema.labels, schema.labels
    state, replicas = learner.state, list(range(learner.state.n_replicas))
    warn_of_ids(len(new.classes), state.t + n_rows, len(old.classes))
    kept, output_index = new.classes.searchsorted(old.classes), np.arange(new.n_outputs)
    if len(old.classes) > 2:
        is_new = ~np.isin(output_index, kept)
        output_index[kept] = state.output_index[0]
        output_index[is_new] = np.arange(old.n_outputs, new.n_outputs)
        if new.n_outputs > state.capacity:
            outputs = np.arange(max(new.n_outputs, int(_GROWTH * state.capacity)))
            is_old = outputs < state.capacity
            state = state.with_outputs(
                replicas, outputs * is_old, output_index, is_old.astype(float)
            )
    elif new.n_outputs > 1:
        multiples = np.zeros(new.n_outputs)
        if len(old.classes) == 2:
            # A softmax sees the difference of two margins, and a hinge each margin by itself.
            multiples[kept] = np.array([-1, 1]) / (2 if isinstance(learner.loss, LogLoss) else 1)
        state = state.with_outputs(
            replicas, np.zeros(new.n_outputs, np.intp), output_index, multiples
        )
    state = replace(
        state,
        output_index=make_output_index(len(replicas), state.capacity, output_index),
        target_scaler=learner.state.target_scaler.with_classes(schema, kept, len(new.classes)),
        best_replica=learner.state.best_replica,
    )
    return replace(learner, state=state, schema=schema, candidates=())
