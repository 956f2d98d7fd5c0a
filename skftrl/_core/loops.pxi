# The loops over a block of rows. Each row takes these steps:
#
#     load (rows.pxi) -> standardise (standardize.pxi) -> find its cells (slots.pxi)
#         -> predict -> loss (losses.pxi) -> update (update.pxi)
#
# baseline.pyx, avx2.pyx and avx512.pyx compile this file for their instruction sets.

include "memory.pxi"
include "atomics.pxi"
include "random.pxi"
include "update.pxi"
include "losses.pxi"
include "rows.pxi"
include "scan.pxi"
include "standardize.pxi"
include "index.pxi"
include "table.pxi"
include "job.pxi"
include "slots.pxi"
include "single_output.pxi"
include "multi_output.pxi"
include "row_by_row.pxi"
include "uncertainty.pxi"
include "barrier.pxi"
include "mini_batch_math.pxi"
include "mini_batch.pxi"


def predict(state, X, rows, margins):
    """Write the margins of some rows: a slice, or an array of row numbers."""
    cdef list owner = []
    cdef Job job
    open_job(&job, state, X, rows, False, owner)
    job.margins_out = doubles(margins, job.n_rows * job.weights.n_outputs)
    run_row_by_row(&job, owner)


def evaluate(state, X, rows, targets, totals):
    """Add the loss on some rows to `totals`, and leave the model as it is."""
    cdef list owner = []
    cdef Job job
    open_job(&job, state, X, rows, False, owner)
    open_targets(&job, state, targets, totals, owner)
    job.loss.positive_sums = <double*>private_copy(
        owner, job.loss.positive_sums, 2 * job.weights.n_outputs * 8
    )
    run_row_by_row(&job, owner)


def learn(state, X, rows, targets, totals, multipliers, margins, bint admits):
    """Learn from some rows in turn, count them in `state.t`, and return why that stopped.

    The loss that each row had before is added to `totals`, and its margins go to `margins`.
    """
    cdef list owner = []
    cdef Job job
    open_job(&job, state, X, rows, True, owner)
    open_targets(&job, state, targets, totals, owner)
    open_learning(&job, state, multipliers, margins, admits)
    run_row_by_row(&job, owner)
    state.t += job.n_rows  # here, where Ctrl-C cannot come between the rows and their count
    return job.outcome
