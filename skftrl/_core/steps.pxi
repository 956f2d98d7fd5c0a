# The steps of a row, compiled once for each form of the arithmetic, and chosen as the loop runs.
#
# Beside a row of several outputs, a call and a choice cost nothing. Only the commonest model, which
# is `plain` (linear, with one output and the PLAIN form), has loops with the steps inlined.

from .codes cimport N_SPARSE_TERMS
from .gradients cimport compute_gradients, dither_at, load_multipliers, report_margins
from .job cimport Job
from .memory cimport real
from .rows cimport Row, Span, read_row
from .slots cimport admit_features, find_slots, pad_row
from .standardize cimport read_standardized
from .terms.model cimport clip_values, forward_dense, forward_sparse, update_dense, update_sparse
from .update cimport COMPACT, PLAIN, POWER, ROOT


cdef void load_any_row(Job* job, Span span, Row* row, real* x) noexcept nogil:
    if job.standardizer.n_columns:
        row.size = read_standardized(&job.standardizer, &job.X, span, row.columns, x, job.sorting)
    else:
        row.size = read_row(&job.X, span, row.columns, x, job.sorting, job.X.unsorted)
    if job.clips_values:
        clip_values(job, x, row.size)
    pad_row(row, x)


cdef inline void load_row(Job* job, Span span, Row* row, real* x) noexcept nogil:
    if job.standardizer.n_columns or job.X.unsorted or job.clips_values:
        load_any_row(job, span, row, x)
    else:
        row.size = read_row(&job.X, span, row.columns, x, NULL, False)
        pad_row(row, x)


cdef bint find_row_slots(Job* job, Py_ssize_t i, Row* row) noexcept nogil:
    """False if a table has no room."""
    cdef Py_ssize_t term
    for term in range(N_SPARSE_TERMS):
        if job.tables[term].index.exists and not find_slots(job, term, i, row, job.prefetches):
            return False
    return True


cdef void admit_any_features(Job* job, Py_ssize_t i, Row* row, real* x) noexcept nogil:
    admit_features(job, i, row, x)


cdef void sum_row(Job* job, const Row* row, real* x, double* sums) noexcept nogil:
    if job.form == COMPACT:
        forward_sparse(job, row, x, sums, False, COMPACT, False)
    elif job.form == PLAIN:
        forward_sparse(job, row, x, sums, False, PLAIN, True)
    elif job.form == ROOT:
        forward_sparse(job, row, x, sums, False, ROOT, True)
    else:
        forward_sparse(job, row, x, sums, False, POWER, True)


cdef void finish_row(Job* job, Py_ssize_t i, const double* sums, real* x) noexcept nogil:
    """From a row's sums to its margins and, if it has a target, its gradients."""
    if job.form == COMPACT:
        forward_dense(job, sums, x, False, COMPACT)
    elif job.form == PLAIN:
        forward_dense(job, sums, x, False, PLAIN)
    else:
        forward_dense(job, sums, x, False, POWER)
    if job.margins_out != NULL:
        report_margins(job, i, False)
    if job.y != NULL and job.last_output == 1:
        compute_gradients(job, i, True)
    elif job.y != NULL:
        compute_gradients(job, i, False)


cdef inline void update_row_as(
    Job* job, Py_ssize_t i, const Row* row, const real* x, const double* sums, bint plain, int form
) noexcept nogil:
    cdef real dither = <real>dither_at(job, i, form)
    if job.schedule != NULL:
        load_multipliers(job, i, plain)
    update_dense(job, sums, dither, plain, form)
    update_sparse(job, row, x, dither, plain, form)


cdef void update_row(
    Job* job, Py_ssize_t i, const Row* row, const real* x, const double* sums
) noexcept nogil:
    if job.form == PLAIN:
        update_row_as(job, i, row, x, sums, False, PLAIN)
    elif job.form == ROOT:
        update_row_as(job, i, row, x, sums, False, ROOT)
    else:
        update_row_as(job, i, row, x, sums, False, POWER)
