# One call of the loops: the model, a block of rows with their targets, and scratch.

from libc.stdint cimport int64_t, uint64_t

from .barrier cimport BarrierSlot
from .codes cimport N_TERMS
from .rows cimport Matrix, Row
from .standardize cimport Standardizer
from .table cimport Table
from .targets cimport ScaledTarget, Loss


cdef enum:
    RING = 8  # rows in scratch at once
    CHUNK = 64  # rows that a second thread loads between two meetings; it has a ring of four

cdef enum:
    FALLING, RISING, N_DIRECTIONS

cdef struct SignBounds:  # see terms/bounded.pxd
    # The columns form runs of one sign. Each edge is the first column of the next run.
    Py_ssize_t n_edges
    const int64_t* edges
    const int64_t* signs
    Table tables[N_DIRECTIONS]  # the cells of the weights, with other rules and their own scratch
    Row rows[N_DIRECTIONS]
    double* outputs  # scratch

cdef struct ErrorBins:  # see errors.pxd
    double* weights  # of each candidate, output and bin; NULL if no errors are counted
    const double* scales  # of each output, in which the edges are given
    const double* edges
    Py_ssize_t n_candidates, n_bins
    double gain  # the rows that each stands for

cdef struct LoopContext:
    # The model.
    Table tables[N_TERMS]
    int form
    SignBounds* bounds  # NULL unless the signs of some weights are bounded
    Standardizer standardizer
    Loss loss
    # Replicas are models that learn side by side: the candidates of a search, or the rates of a
    # race.
    Py_ssize_t n_replicas, best_replica
    const int64_t* output_index  # where each output of each replica lies among the tables' outputs
    Py_ssize_t first_output, last_output  # the tables' outputs that this call needs
    double value_limit
    bint clips_values, clips_steps
    bint prefetches  # the cells in use are too many to stay in the cache
    int64_t first_step, first_dithered_step
    uint64_t seed
    bint learns
    bint updates_scaler  # each row updates the centre and the scale of its targets
    bint filters  # features enter the model only by chance
    double inclusion
    # The block of rows.
    Matrix X
    int64_t n_rows, first_row
    const int64_t* row_numbers  # NULL for consecutive rows
    # One entry, or one row of entries, for each row of the block. Any may be NULL.
    const double* y
    const double* sample_weight
    const double* offsets
    const double* schedule
    Py_ssize_t n_targets, n_schedules
    # Results. Totals hold a weighted sum for each replica, and then the weight.
    double* margins_out  # of the best replica
    double* totals  # of the loss in the user's units; those of a race have only the best replica
    Py_ssize_t n_totals
    double* scores  # totals of the loss on scaled targets, with each row's limited
    ErrorBins errors
    int outcome
    # Scratch for rows.
    Row* rows
    Py_ssize_t ring_mask
    void* sorting
    double excess  # how far the row's values lie beyond the limit
    void* factor_sums  # see terms/factors.pxd
    void* factor_gradients
    # Scratch for each of the tables' outputs.
    double* outputs
    double* gradients
    double* multipliers
    # Scratch for the loss: for each output, or for each output of each replica.
    double* labels
    ScaledTarget* scaled
    double* margins
    double* targets
    double* typical
    double* derivatives
    double* losses
    # If a second thread loads the rows, it has a context of its own, which shares their scratch.
    const LoopContext* loader
    BarrierSlot* barrier


cdef inline Py_ssize_t longest_row(const LoopContext* ctx) noexcept nogil:
    return ctx.X.longest + (ctx.standardizer.n_centered if ctx.X.indices != NULL else 0)


cdef int open_storage(Table* table, source, list owner) except -1
cdef int open_table(Table* table, source, list owner) except -1
cdef int open_loss(Loss* loss, state, list owner) except -1
cdef int open_rows(LoopContext* ctx, X, rows, list owner) except -1
cdef int open_standardizer(Standardizer* s, source, const Matrix* matrix, list owner) except -1
cdef int open_context(LoopContext* ctx, state, dict tables, X, rows, list owner) except -1
cdef int allocate_outputs(LoopContext* ctx, Py_ssize_t n_outputs, list owner) except -1
cdef int open_targets(LoopContext* ctx, targets, list owner) except -1
cdef int open_totals(LoopContext* ctx, totals, scores) except -1
cdef int open_errors(LoopContext* ctx, counts, double gain) except -1
cdef int open_learning(LoopContext* ctx, state, args, list owner) except -1
cdef int allocate_ring(LoopContext* ctx, Py_ssize_t n_rows, list owner) except -1


cdef class ThreadGroup:
    cdef LoopContext* contexts[2]  # by rank
    cdef BarrierSlot* barrier
    cdef list owner
    cdef object state
