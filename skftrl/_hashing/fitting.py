"""A batch's way through a hasher that learns it. The result is a new encoder."""

from typing import Any

from .._utils.types import RawRows, Sparse
from .._utils.warn import warn
from . import drift
from .encoder import Encoder
from .fitter import BatchFitter
from .learned import Learned
from .parameters import HasherParams, listed
from .rows import Dicts, as_rows
from .shapes import N_WATCHED, SHORTEST_PERIOD

# The encoder, the batch's matrix if that was asked for, and the number of rows learned so far.
FitResult = tuple[Encoder, Sparse | None, int]


def start(parameters: HasherParams, X: RawRows, is_final: bool, writes: bool) -> FitResult:
    """Learn the first batch."""
    fitter = BatchFitter(parameters, Learned(), as_rows(X), first_row=0, is_final=is_final)
    fitter.start()
    fitted = _finish(fitter, None, writes)
    _warn_of_crosses(parameters)
    return fitted


def _warn_of_crosses(parameters: HasherParams) -> None:
    listed_crosses: Any = (
        () if isinstance(parameters.interactions, str) else parameters.interactions
    )
    if left_out := [tuple(at) for at in listed_crosses if set(at) & set(parameters.monotone)]:
        warn(
            f"The crosses {listed(left_out)} are left out, as they could break `monotonic_cst`. "
            "Take them out of `interactions`, or drop the constraint."
        )


def go_on(encoder: Encoder, X: RawRows, first_row: int, writes: bool) -> FitResult:
    """Learn a later batch, which follows `first_row` rows."""
    block = None
    if not (encoder.open_fields or encoder.warnings.samples) and (writes or encoder.learns_values):
        block = encoder.read_few(X, True)
    if block is None or block.has_other_keys or block.unexpected:
        return _go_on_with_batch(encoder, X, first_row, writes)
    # A few rows with no unexpected value can only add to the shapes, the ranges and the forms.
    learned, n_rows = encoder.learned, block.n_rows
    if first_row % SHORTEST_PERIOD + n_rows > SHORTEST_PERIOD - N_WATCHED and encoder.watches:
        learned = drift.with_shapes_of_few(encoder, X, first_row, n_rows)
    if learned.checks:
        return _go_on_with_batch(encoder, X, first_row, writes)
    if wider := encoder.reader.wider_bounds(block):
        learned = learned.widened(wider)
    if forms := encoder.reader.forms(block):
        learned = learned.with_forms(forms)
    if learned is not encoder.learned:
        encoder = encoder.having(learned)
    return encoder, encoder.write_few(block), first_row + n_rows


def _go_on_with_batch(encoder: Encoder, X: RawRows, first_row: int, writes: bool) -> FitResult:
    given = as_rows(X)
    rows = encoder.names.arranged(given)
    encoder.names.refuse_unknown(rows.names)
    encoder, changes = drift.check_batch(encoder, rows, first_row)
    if changes:
        rows = encoder.names.arranged(given)  # as a record may have become a field
    parameters, names = encoder.parameters, encoder.names
    unknown = names.unknown(rows.names)
    can_grow = parameters.infer and encoder.learned.has_spare
    if unknown and parameters.fields is None and not can_grow and isinstance(rows, Dicts):
        encoder.warnings.report_new_keys(unknown)
    fitter = BatchFitter(parameters, encoder.learned, rows, first_row, is_final=False)
    fitter.go_on(encoder.open_fields, unknown)
    fitter.changes += changes
    return _finish(fitter, encoder, writes)


def _finish(fitter: BatchFitter, encoder: Encoder | None, writes: bool) -> FitResult:
    """Read the whole batch.

    That widens the fields' ranges, and may show a field an unexpected value.
    """
    warnings = None if encoder is None else encoder.warnings
    while True:
        if encoder is None or fitter.has_new_layout:
            encoder = Encoder(fitter.parameters, fitter.result(), warnings)
        if fitter.is_first:
            encoder.names.refuse_unknown(fitter.rows.names)
        if not (encoder.learns_values or writes):
            learned, matrix = fitter.result(), None
            break
        result = encoder.read(fitter.rows, learns=True, writes=writes)
        if not fitter.reopen(result.unexpected):
            encoder.check(fitter.rows, result)
            learned = fitter.result().widened(result.bounds).with_forms(result.forms)
            matrix = result.matrix
            break
    if suspected := encoder.warnings.check_categories(fitter.rows):
        learned = learned._replace(suspected={**learned.suspected, **suspected})
    for notice in [*fitter.notices, *(change.message(learned) for change in fitter.changes)]:
        warn(notice)
    return encoder.having(learned), matrix, fitter.first_row + fitter.rows.n_rows
