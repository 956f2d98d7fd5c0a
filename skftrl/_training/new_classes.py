"""`new_classes="add"`: a learner with more classes, and the same odds between the old ones."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._input.batch import join
from .._input.labels import warn_of_ids
from .._input.reader import Schema
from .._losses import LogLoss
from .._model.table import Table
from .._model.target_scaler import TargetScaler
from .learner import Learner
from .startup import Collecting


def with_new_classes(learner: Learner, schema: Schema, n_rows: int) -> Learner:
    """The learner for the classes of `schema`, before a call of `n_rows`.

    It must still be set to its candidates.
    """
    old: Any = learner.schema.targets
    new: Any = schema.targets
    warn_of_ids(len(new.classes), learner.state.t + n_rows, len(old.classes))
    places = new.classes.searchsorted(old.classes)
    # Each new output is a multiple of one old output, its source.
    sources, multiples = np.zeros(new.n_outputs, np.intp), np.zeros(new.n_outputs)
    if len(old.classes) > 2:
        sources[places], multiples[places] = np.arange(old.n_outputs), 1
    elif len(old.classes) == 2:
        # A softmax sees the difference of two margins, and a hinge each margin by itself.
        multiples[places] = np.array([-1, 1]) / (2 if isinstance(learner.loss, LogLoss) else 1)
    n_candidates = len(learner.choices.rates)
    all_sources = (sources + old.n_outputs * np.arange(n_candidates)[:, None]).ravel()

    def widen(table: Table) -> Table:
        if table is learner.state.factors:  # these have one output throughout, and are still unused
            return table
        wider = replace(table, rules=np.ascontiguousarray(table.rules[:, all_sources]))
        all_multiples = np.tile(multiples, n_candidates)

        def widen_cells(cells: np.ndarray) -> np.ndarray:
            cells = cells.take(all_sources, axis=2) * (all_multiples != 0)
            # The part of z that L1 removes keeps its size, so that the weight is scaled exactly.
            bound = wider.rule.l1 / table.scale
            slack = cells[:, 0].clip(-bound, bound)
            cells[:, 0] = slack * np.sign(all_multiples) + (cells[:, 0] - slack) * all_multiples
            return cells

        return table.mapped(widen_cells, rules=wider.rules, pieces=None)

    startup = learner.startup
    if isinstance(startup, Collecting):
        rows = join(startup.parts)
        y, offsets = (
            places[rows.y.astype(np.intp)].astype(float),
            rows.offsets[:, sources] * multiples,
        )
        startup = startup.with_rows(rows._replace(y=y, offsets=offsets))
    return replace(
        learner,
        state=learner.state.with_outputs(widen, all_sources, n_outputs=new.n_outputs),
        schema=schema,
        target_scaler=TargetScaler.identity(learner.loss, new.n_outputs),
        history=learner.history.with_outputs(old.n_outputs, new.n_outputs),
        startup=startup,
        candidates=(),
    )
