"""The table of `FieldHasher.describe`: how each field is read, and how some rows fit that."""

from html import escape
from typing import Any

import numpy as np

from .._core import hash as core
from . import advice, drift_tests
from .changes import describe_field
from .encoder import Encoder
from .inference import infer, sample_of
from .kinds import Field, Name
from .kinds.numeric import Binned, Numeric
from .names import around
from .rows import Naming, Rows, as_rows
from .shapes import as_usual, assumed_usual
from .states import FieldState
from .stats import ENOUGH_VALUES, Ambiguous, Check

SHARES = ("missing", "unreadable", "out_of_range")
_MOST_SHOWN = 500  # fields, in a notebook


def describe(encoder: Encoder, X: object) -> dict[str, list[object]]:
    fields, rows = encoder.shown_fields(), None
    if X is not None:
        rows = encoder.names.arranged(as_rows(X))
        encoder.names.refuse_unknown(rows.names)
    drifts = {} if rows is None else _drifts_in(encoder, rows)
    table: dict[str, list[Any]] = {
        "field": [field.name for field in fields],
        "kind": [field.kind for field in fields],
        "state": [_state_of(encoder, field).value for field in fields],
        "format": [field.format_in_words() for field in fields],
        "note": [_drift_of(encoder, at, drifts) or _note_on(encoder, at, rows) for at in fields],
    }
    if rows is not None:
        counts = [_count_faults(encoder, field, rows) for field in fields]
        shares = np.reshape(counts, (-1, len(SHARES))) / max(1, rows.n_rows)
        table |= zip(SHARES, shares.T.tolist(), strict=True)
    return table


def as_html(table: dict[str, list[object]]) -> str:
    def line(tag: str, cells: Any) -> str:
        inner = (f'<{tag} style="text-align: left">{escape(str(at))}</{tag}>' for at in cells)
        return f"<tr>{''.join(inner)}</tr>"

    rows = list(zip(*table.values(), strict=True))
    lines = "".join(line("td", row) for row in rows[:_MOST_SHOWN])
    html = f"<table><thead>{line('th', table)}</thead><tbody>{lines}</tbody></table>"
    if len(rows) > _MOST_SHOWN:
        html += f"<p>And {len(rows) - _MOST_SHOWN:,} more: <code>describe()</code> has all.</p>"
    return html


def _state_of(encoder: Encoder, field: Field) -> FieldState:
    if not encoder.parameters.needs_fitting(field.name):
        return FieldState.SETTLED
    return encoder.learned.states.get(field.name, FieldState.SETTLED)


def _note_on(encoder: Encoder, field: Field, rows: Rows | None) -> str:
    name, learned, state = field.name, encoder.learned, _state_of(encoder, field)
    if state is FieldState.AMBIGUOUS:
        return f"It {_ambiguity_of(encoder, name)} Until its values tell, it is a category."
    if field.is_monotone:
        return "`monotonic_cst` names it, so it has only ramps, and joins no cross."
    if name in encoder.parameters.named:
        return ""
    if not field.inferred:
        kind = learned.suspected.get(name)
        if rows is not None and not kind:
            with Naming(name):
                kind = advice.suspected_kind(name, sample_of(rows, name, advice.MOST_VALUES))
        return f"It {advice.about_suspected(kind)}" if kind else ""
    if name in learned.n_restarts:
        return "It was inferred anew, as its values no longer fitted."
    return ""


def _ambiguity_of(encoder: Encoder, name: Name) -> str:
    try:
        if name in encoder.learned.stats:
            infer(name, encoder.learned.stats[name])
    except Ambiguous as error:
        return str(error)
    return "holds values that can be read in two ways."


def _drifts_in(encoder: Encoder, rows: Rows) -> dict[Name, str]:
    """Return a note on each settled, inferred field or record that the rows do not fit."""
    learned, usual = encoder.learned, encoder.learned.shapes.usual_by_name()
    usual |= {
        name: as_usual(at.shapes) for name, at in learned.stats.items() if at.shapes is not None
    }
    settled: dict[Name, Field | None] = dict.fromkeys(encoder.names.records)
    for field in encoder.shown_fields():
        if field.inferred and _state_of(encoder, field) is FieldState.SETTLED:
            settled[field.name] = field
    notes = {}
    for name, now in settled.items():
        sample = sample_of(rows.holding(name), name)
        if len(sample.values) < ENOUGH_VALUES:
            continue
        check = drift_tests.with_sample(Check(), name, now, sample)
        result = drift_tests.check_sample(check, name, now, usual.get(name, assumed_usual(now)))
        if result.outcome.is_change:
            found = describe_field(result.field)
            what = "have another size" if found == describe_field(now) else f"seem to be {found}"
            notes[name] = f"These rows no longer fit: the values of {name!r} {what}."
    return notes


def _drift_of(encoder: Encoder, field: Field, drifts: dict[Name, str]) -> str:
    """Return the note on a field, or else that on a record that contains it."""
    records = [name for name in around(field.name) if name in encoder.names.records]
    return next((drifts[at] for at in [field.name, *records] if at in drifts), "")


def _count_faults(encoder: Encoder, field: Field, rows: Rows) -> np.ndarray:
    """Count a field's missing, unreadable and out-of-range values, without raising on any."""
    if type(field) is Numeric:
        # Which reads the same, and keeps missing values apart from zeros.
        field = Binned(field.name)
    reader = core.RowReader((field.rules,), encoder.reader.bounds, (), False)
    some = rows.having(field.name)
    some.load([field], 1)
    counts, step = np.array([rows.n_rows - some.n_rows, 0, 0]), some.block_rows([field])
    for start in range(0, some.n_rows, step):
        span = slice(start, min(start + step, some.n_rows))
        try:
            counts += some.read(span, [field], reader, False).count_faults(0)
        except core.ColumnError:
            values, refused = some.values(field.name, span), list[object]()
            block = reader.block(len(values), False)
            with Naming(field.name):
                core.read_objects(block, 0, 0, np.fromiter(values, object, len(values)), refused)
            counts += block.count_faults(0)
            counts += [-len(refused), len(refused), 0]
    return counts
