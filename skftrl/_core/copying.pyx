"""Copies of some rows of X, as the loops would read them."""

cimport numpy as cnp
from libc.stdint cimport int64_t

from .job cimport Job, longest_row, open_rows, open_standardizer
from .memory cimport LINE_FLOATS, doubles, longs
from .rows cimport Span, read_row, row_span
from .standardize cimport read_standardized

import numpy as np

cnp.import_array()


def copy_rows(X, cnp.ndarray rows, standardizer):
    """The three arrays of a canonical float64 CSR matrix. `standardizer` may be None."""
    cdef list owner = []
    cdef Job job
    open_rows(&job, X, rows, owner)
    if standardizer is not None:
        open_standardizer(&job.standardizer, standardizer, &job.X, owner)
    cdef Py_ssize_t i, end = 0, room = 0, n_added = longest_row(&job) - job.X.longest
    for i in range(job.n_rows):
        room += row_span(&job.X, job.row_numbers[i]).size + n_added
    data, indices = np.empty(room + LINE_FLOATS), np.empty(room + LINE_FLOATS, np.int64)
    indptr = np.zeros(job.n_rows + 1, np.int64)
    cdef double* values = doubles(data, 0)
    cdef int64_t* columns = longs(indices, 0)
    cdef int64_t* starts = longs(indptr, 0)
    cdef Span span
    with nogil:
        for i in range(job.n_rows):
            span = row_span(&job.X, job.row_numbers[i])
            if end + span.size + n_added > room:
                pass  # another thread has made the rows longer since they were counted
            elif job.standardizer.n_columns:
                end += read_standardized(
                    &job.standardizer, &job.X, span, columns + end, values + end, job.sorting
                )
            else:
                end += read_row(
                    &job.X, span, columns + end, values + end, job.sorting, job.X.unsorted
                )
            starts[i + 1] = end
    return data[:end], indices[:end], indptr
