# The weights whose sign `monotonic_cst` bounds.
#
# Their entries are taken out of a row before any other term sees it, so they have no factors. They
# form two rows of their own, one for each sign. Those are learned as any others are, in the same
# cells, with parameters that clip the weight at 0.

from libc.stdint cimport int64_t
from libc.string cimport memset

from ..context cimport FALLING, RISING, SignBounds, LoopContext
from ..memory cimport LINE, real
from ..rows cimport Row
from ..standardize cimport first_not_below
from ..table cimport Table
from .weights cimport forward_several, forward_single


cdef inline void end_row(Row* row, real* x, Py_ssize_t size) noexcept nogil:
    """Loops run past a row's end, over entries that are 0 in slot 0."""
    row.size = size
    memset(&x[size], 0, LINE)
    memset(&row.slots[size], 0, LINE)


cdef inline void take_out_bounded(SignBounds* bounds, Row* row, real* x) noexcept nogil:
    """Move a row's bounded entries into `bounds.rows`."""
    cdef Row* falling = &bounds.rows[FALLING]
    cdef Row* rising = &bounds.rows[RISING]
    cdef Py_ssize_t j, run = 0, n_free = 0, n_falling = 0, n_rising = 0
    cdef int64_t column, slot
    for j in range(row.size):
        column, slot = row.columns[j], row.slots[j]
        run = first_not_below(bounds.edges, run, bounds.n_edges, column + 1)
        if bounds.signs[run] == 0:
            row.columns[n_free], row.slots[n_free], x[n_free] = column, slot, x[j]
            n_free += 1
        elif bounds.signs[run] > 0:
            rising.slots[n_rising], (<real*>rising.values)[n_rising] = slot, x[j]
            n_rising += 1
        else:
            falling.slots[n_falling], (<real*>falling.values)[n_falling] = slot, x[j]
            n_falling += 1
    end_row(row, x, n_free)
    end_row(rising, <real*>rising.values, n_rising)
    end_row(falling, <real*>falling.values, n_falling)


cdef inline void forward_bounded(
    LoopContext* ctx, Table* table, const Row* row, const real* x, int form
) noexcept nogil:
    """Add the entries of one sign to `ctx.outputs`."""
    cdef Py_ssize_t k, first = ctx.first_output, last = ctx.last_output
    if table.stride == 1:
        ctx.outputs[0] += forward_single(table, row.slots, x, row.size, form, True)
    else:
        forward_several(table, row.slots, x, row.size, ctx.bounds.outputs, first, last, form)
        for k in range(first, last):
            ctx.outputs[k] += ctx.bounds.outputs[k]
