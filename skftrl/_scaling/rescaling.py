"""Changing the scales of a model's columns or targets, while its predictions stay the same."""

import numpy as np

from .._model.state import State
from .._model.table import Table
from .._model.terms import Term
from .standardizer import Standardizer

# A weight that was learned on small values says little about large ones, as the column may only
# have changed its unit. So a new scale may raise a standardised weight only as far as this. One
# column can explain all of a regression's target, but hardly all of a class.
_MOST_FOR_CLASSES, _MOST_FOR_NUMBERS = 0.5, 2.0


def _shrinks(ratios: np.ndarray) -> np.ndarray:
    """Return what each root of n is divided by, so that its weight can be learned again."""
    with np.errstate(divide="ignore"):
        return np.where(ratios == 1, 1, np.maximum(np.maximum(ratios, 1 / ratios), 2))


def rescale_columns(state: State, new: Standardizer, columns: np.ndarray) -> None:
    """Give the state a standardizer that differs in these columns, and adjust their weights."""
    groups = filter(None, (state.tables, state.averages))
    writes = [write for tables in groups for write in _new_cells(state, tables, new, columns)]
    state.n_rewrites += 1
    try:
        state.standardizer = new
        for table, features, cells in writes:
            table.storage.put(features, cells)
    finally:
        state.n_rewrites += 1


def _new_cells(
    state: State, tables: dict[str, Table], new: Standardizer, columns: np.ndarray
) -> list[tuple[Table, np.ndarray, np.ndarray]]:
    """Return each table that must change, with the features concerned and their new cells."""
    old_centers, old_inverses = state.standardizer.of(columns)[:, :, None]
    centers, inverses = new.of(columns)[:, :, None]
    ratios = np.divide(old_inverses, inverses, out=np.zeros_like(inverses), where=inverses > 0)
    cap = _MOST_FOR_NUMBERS if state.target_scaler.loss.is_residual else _MOST_FOR_CLASSES
    writes = []
    for name in state.sparse_terms:
        table = tables[name]
        cells = table.storage.take(columns)
        if not (seen := cells.any(axis=1)).any():
            continue
        old = table.weights_of(cells[seen]).astype(np.float64)
        most = np.maximum(np.abs(old), cap if name == "weights" else 0)
        weights = (old * ratios[seen]).clip(-most, most)
        cells = table.rewritten(cells[seen], weights, _shrinks(ratios[seen]))
        writes.append((table, columns[seen], cells))
        if name == "weights" and (intercept := tables.get("intercept")):
            slopes = np.where(inverses[seen], weights * inverses[seen], old * old_inverses[seen])
            slopes = table.bounded(columns[seen], slopes)
            cells = intercept.storage.take(first := np.zeros(1, np.int64))
            moved = intercept.weights_of(cells) + (centers - old_centers)[seen].T @ slopes
            writes.append((intercept, first, intercept.rewritten(cells, moved)))
    return writes


def with_new_target_scales(state: State) -> State:
    """Return a state that is scaled by the targets' present spreads, and predicts the same."""
    target_scaler = state.target_scaler.with_spreads_as_scales()
    ratios = np.tile(target_scaler.scale / state.target_scaler.scale, state.n_replicas)

    def convert(term: Term, table: Table) -> Table:
        if not term.degree:
            return table
        if term.outputs == "features":
            cells = table.storage.take(features := np.arange(len(ratios)))
            table = table.copy()
            weights = table.weights_of(cells) / ratios[:, None]
            table.storage.put(features, table.rewritten(cells, weights, _shrinks(ratios)[:, None]))
            return table
        gains, shrinks = ratios**-term.degree, _shrinks(ratios)
        return table.mapped(lambda c: table.rewritten(c, table.weights_of(c) * gains, shrinks))

    return state.map_terms(convert, target_scaler=target_scaler)
