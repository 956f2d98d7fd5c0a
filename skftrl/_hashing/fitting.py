"""A batch's way through a hasher that learns it. The result is a new encoder."""

from typing import Any

from .._utils.types import Sparse
from .._utils.warn import warn
from .encoder import Encoder
from .inference import spread_over
from .kinds import Category
from .learned import Learned
from .lesson import Lesson
from .parameters import Parameters
from .rows import Dicts, Naming, Rows, as_rows

Fitted = tuple[Encoder, Sparse | None]  # with the batch's matrix, if that was asked for

_FORM_ROWS = 16


def start(parameters: Parameters, X: Any, is_final: bool, writes: bool) -> Fitted:
    """Learn the first batch."""
    lesson = Lesson(parameters, Learned(), as_rows(X), is_final)
    lesson.start()
    return _finish(lesson, None, writes)


def go_on(encoder: Encoder, X: Any, writes: bool) -> Fitted:
    """Learn a later batch."""
    if (writes or not encoder.has_nothing_to_learn) and (fitted := encoder.learn_few(X)):
        return fitted
    parameters, names = encoder.parameters, encoder.names
    rows = names.arranged(as_rows(X))
    names.refuse_unknown(rows.names)
    unknown = names.unknown(rows.names)
    can_grow = parameters.infer and encoder.learned.has_spare
    if unknown and parameters.fields is None and not can_grow and isinstance(rows, Dicts):
        encoder.review.report_new_keys(unknown)
    lesson = Lesson(parameters, encoder.learned, rows, is_final=False)
    lesson.go_on(encoder.open_fields, unknown)
    return _finish(lesson, encoder, writes)


def _finish(lesson: Lesson, encoder: Encoder | None, writes: bool) -> Fitted:
    """Pass over the whole batch, which extends the fields' ranges and may surprise a field."""
    review = None if encoder is None else encoder.review
    while True:
        if encoder is None or lesson.has_new_layout:
            encoder = Encoder(lesson.parameters, lesson.result(), review)
        if lesson.is_first:
            encoder.names.refuse_unknown(lesson.rows.names)
        if encoder.has_nothing_to_learn and not writes:
            if lesson.is_first:
                encoder.review.check_categories(lesson.rows)
            return _with_forms(encoder, lesson.rows), None
        reading = encoder.read(lesson.rows, learns=True, writes=writes)
        if not lesson.reopen(reading.surprises):
            break
    encoder.check(lesson.rows, reading)
    for notice in lesson.notices:
        warn(notice)
    encoder = encoder.having(lesson.result().widened(reading.bounds))
    return _with_forms(encoder, lesson.rows) if lesson.is_first else encoder, reading.matrix


def _with_forms(encoder: Encoder, rows: Rows) -> Encoder:
    """Note the forms of a few rows' categories. A pass notes every list, but no date."""
    wider, chosen = {}, spread_over(rows.n_rows, _FORM_ROWS)
    for field in encoder.layout.fields:
        if isinstance(field, Category):
            with Naming(field.name):
                form = max(map(field.form_of, rows.some_values(field.name, chosen)), default=0)
            if form > encoder.learned.bounds.get(field.name, (0, 0))[1]:
                wider[field.name] = 0.0, float(form)
    return encoder.having(encoder.learned.widened(wider)) if wider else encoder
