"""Copies of some rows of X, as the loops would read them."""

cimport numpy as cnp
from libc.stdint cimport int64_t

from .context cimport LoopContext, longest_row, open_rows, open_standardizer
from .memory cimport LINE_FLOATS, doubles, longs
from .rows cimport Span, read_row, row_span
from .standardize cimport read_standardized

import numpy as np

cnp.import_array()


def copy_rows(X, cnp.ndarray rows, standardizer):
    """The three arrays of a canonical float64 CSR matrix. `standardizer` may be None."""
    cdef list owner = []
    cdef LoopContext ctx
    open_rows(&ctx, X, rows, owner)
    if standardizer is not None:
        open_standardizer(&ctx.standardizer, standardizer, &ctx.X, owner)
    cdef Py_ssize_t i, end = 0, room = 0, n_added = longest_row(&ctx) - ctx.X.longest
    for i in range(ctx.n_rows):
        room += row_span(&ctx.X, ctx.row_numbers[i]).size + n_added
    data, indices = np.empty(room + LINE_FLOATS), np.empty(room + LINE_FLOATS, np.int64)
    indptr = np.zeros(ctx.n_rows + 1, np.int64)
    cdef double* values = doubles(data, 0)
    cdef int64_t* columns = longs(indices, 0)
    cdef int64_t* starts = longs(indptr, 0)
    cdef Span span
    with nogil:
        for i in range(ctx.n_rows):
            span = row_span(&ctx.X, ctx.row_numbers[i])
            if end + span.size + n_added > room:
                pass  # another thread has made the rows longer since they were counted
            elif ctx.standardizer.n_columns:
                end += read_standardized(
                    &ctx.standardizer, &ctx.X, span, columns + end, values + end, ctx.sorting
                )
            else:
                end += read_row(
                    &ctx.X, span, columns + end, values + end, ctx.sorting, ctx.X.unsorted
                )
            starts[i + 1] = end
    return data[:end], indices[:end], indptr
