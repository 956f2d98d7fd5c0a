"""The statistics of `skftrl._scaling`: of the tracked columns of X, and of a `fit`'s targets."""

cimport numpy as cnp
from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from .codes cimport DENSE_SHARE, LARGE, WINDOW, Average, TrackedColumn, OutputScaler
from .gradients cimport read_labels
from .context cimport LoopContext, open_loss, open_rows, open_targets
from .memory cimport LINE_FLOATS, allocate, allocate_zeros, longs, records
from .moments cimport N_YOUNG, Window, is_constant, make_window, observe
from .random cimport uniform
from .rows cimport Matrix, Span, read_row, row_span
from .standardize cimport first_not_below
from .targets cimport update_scalers, has_outgrown, is_residual_loss, set_base_rate
from .update cimport at_least

cnp.import_array()

cdef enum:
    SAMPLED_WINDOW = 400  # of the rows that are sampled, which are an eighth
    N_NOTED = 256


cdef void count_presence(TrackedColumn* column, double n_sampled, double window) noexcept nogil:
    column.n_rows += n_sampled - column.counted_until
    column.n_present += 1
    column.counted_until = n_sampled
    if column.n_present > 2 * window:
        column.n_rows, column.n_present = column.n_rows / 2, column.n_present / 2


cdef Py_ssize_t list_open_columns(
    const int64_t* tracked, const TrackedColumn* states, Py_ssize_t n_tracked, const Matrix* X,
    bint may_be_large, int64_t* columns, double* limits,
) noexcept nogil:
    """List the columns that are young or may become tracked, with the size that matters in each."""
    cdef Py_ssize_t column, k = 0, size = 0
    cdef bint is_tracked
    for column in range(X.n_columns):
        is_tracked = k < n_tracked and tracked[k] == column
        if (states[k].moments.n_values < N_YOUNG) if is_tracked else may_be_large:
            columns[size], limits[size] = column, 0 if is_tracked else LARGE
            size += 1
        k += is_tracked
    return size


cdef bint has_news(
    const Matrix* X, Span span, const int64_t* columns, const double* limits, Py_ssize_t size
) noexcept nogil:
    """Whether a row of a dense array is beyond its limit in one of these columns."""
    cdef Py_ssize_t j, position
    cdef double value
    for j in range(size):
        position = span.start + columns[j]
        value = (<float*>X.values)[position] if X.value_size == 4 else (<double*>X.values)[position]
        if fabs(value) > limits[j]:
            return True
    return False


cdef TrackedColumn* statistics_of(running_scaler) except? NULL:
    cdef Py_ssize_t n_bytes = len(running_scaler.columns) * sizeof(TrackedColumn)
    return <TrackedColumn*>records(running_scaler.array, n_bytes)


def update_columns(running_scaler, X, rows, double share, int64_t step):
    """Add a `share` of some rows, which begin at this step, to the tracked columns' statistics.

    A young column sees the other rows too, and a large value is noticed in any. Return the number
    of sampled rows, the positions of the columns that had a value, and more columns to track.
    """
    cdef list owner = []
    cdef LoopContext ctx
    open_rows(&ctx, X, rows, owner)
    cdef Py_ssize_t i, j, k, size, n_open = 0, listed_until = 0
    cdef Py_ssize_t n_tracked = len(running_scaler.columns)
    cdef const int64_t* tracked = longs(running_scaler.columns, 0)
    cdef TrackedColumn* states = statistics_of(running_scaler)
    cdef Py_ssize_t length = ctx.X.longest + LINE_FLOATS
    cdef int64_t* found = <int64_t*>allocate(owner, 4 * length * 8)
    cdef int64_t* open_columns = found + length
    cdef double* values = <double*>(found + 2 * length)
    cdef double* limits = values + length
    cdef double first = running_scaler.n_sampled, n_sampled = first
    cdef bint is_sampled, is_dense, is_number, is_large, scale_all = running_scaler.scale_all
    cdef bint may_be_large = X.largest > LARGE or ctx.X.unsorted
    cdef bint reads_all = X.largest > LARGE or step == 0
    cdef Window window = make_window(SAMPLED_WINDOW, share * ctx.n_rows)
    window.always_checks = window.size <= 8 * SAMPLED_WINDOW  # a long call may be sorted
    cdef Span span
    cdef list seen = []
    cdef set others = set()
    cdef int64_t[N_NOTED] noted  # recent members of that set, which is slow to ask
    memset(noted, -1, sizeof(noted))
    for i in range(ctx.n_rows):
        is_sampled = uniform(0, step + i) < share
        if not (is_sampled or reads_all):
            continue
        span = row_span(&ctx.X, ctx.row_numbers[i] if ctx.row_numbers else ctx.first_row + i)
        is_dense = DENSE_SHARE * span.size > ctx.X.n_columns
        if not (is_sampled or may_be_large or scale_all or is_dense):
            continue
        if ctx.X.indices == NULL and not is_sampled:  # most rows need no reading
            if i >= listed_until:
                listed_until = 2 * i
                n_open = list_open_columns(
                    tracked, states, n_tracked, &ctx.X, may_be_large, open_columns, limits
                )
            if not has_news(&ctx.X, span, open_columns, limits, n_open):
                continue
        n_sampled += is_sampled
        size = read_row(&ctx.X, span, found, values, ctx.sorting, ctx.X.unsorted)
        is_number, k = scale_all or DENSE_SHARE * size > ctx.X.n_columns, 0
        j = -1
        while j + 1 < size:
            j += 1
            if not (is_number or may_be_large):  # only a tracked column can matter
                j = size if k == n_tracked else first_not_below(found, j, size, tracked[k])
                if j == size:
                    break
            is_large = fabs(values[j]) > LARGE
            if not (is_sampled or is_large or is_number):
                continue
            k = first_not_below(tracked, k, n_tracked, found[j])
            if k == n_tracked or tracked[k] != found[j]:
                if is_large or (is_sampled and is_number and fabs(values[j]) != 1):
                    if noted[found[j] % N_NOTED] != found[j]:
                        noted[found[j] % N_NOTED] = found[j]
                        others.add(found[j])
                continue
            if is_sampled or states[k].moments.n_values < N_YOUNG:
                observe(&states[k].moments, values[j], 1, &window, False)
                if is_sampled:
                    count_presence(&states[k], n_sampled, window.size)
                if states[k].seen_at != step + ctx.n_rows:
                    states[k].seen_at = step + ctx.n_rows
                    seen.append(k)
            k += 1
    if n_sampled - first >= 3:  # the mean of a value or two would be a part of a row, and is saved
        for k in seen:
            if states[k].moments.n_recent < 3:
                states[k].moments.recent, states[k].moments.n_recent = Average(0, 0, 0), 0
    return n_sampled - first, seen, others


cdef bint propose(
    const TrackedColumn* column, double n_sampled, bint centers, bint scale_all, double slack,
    double* center, double* scale,
) noexcept nogil:
    """Whether a column needs another centre and scale, which are then written.

    Its moments are those of the values that are not 0.
    """
    cdef double mean = column.moments.overall.mean, variance = column.moments.overall.variance
    cdef double share = column.n_present / (column.n_rows + n_sampled - column.counted_until)
    cdef double size = sqrt(variance + mean * mean), spread = size
    cdef bint is_common = share > (0.25 if column.center != 0 else 0.5)
    if is_constant(&column.moments.overall):
        variance = 0
    center[0] = 0
    if is_common and centers:
        center[0] = share * mean
        spread = sqrt(share * variance + share * (1 - share) * mean * mean)
    scale[0] = spread
    if not column.is_scaled:
        if size < 1e-13 or (variance == 0 and size == 1):  # what a subtraction left; an indicator
            return False
        if is_common:
            return scale_all or not 0.5 <= spread <= 2 or fabs(center[0]) > spread
        return size > 4 or (size < 0.005 and column.moments.n_values >= 10)
    if (center[0] == 0) != (column.center == 0) and not is_common:
        return True
    if not column.scale / slack**3 <= spread <= column.scale * slack:
        return True
    scale[0] = column.scale
    return fabs(center[0] - column.center) > column.scale * (slack - 1) + 1e-13 * size


def propose_scales(running_scaler, positions, double slack):
    """List (position, centre, scale) for the tracked columns whose present ones no longer serve.

    A scale serves until the spread has grown by the ratio `slack`, or fallen by its cube.
    """
    cdef TrackedColumn* states = statistics_of(running_scaler)
    cdef double center, scale, n_sampled = running_scaler.n_sampled
    cdef bint centers = running_scaler.centers, scale_all = running_scaler.scale_all
    cdef Py_ssize_t k
    proposals = []
    for k in positions:
        if propose(&states[k], n_sampled, centers, scale_all, slack, &center, &scale):
            proposals.append((k, center, scale))
    return proposals


def needs_new_scale(double spread, double scale):
    return has_outgrown(spread, scale)


def measure_targets(state, blocks, double n_rows):
    """Add blocks of targets to a state's target scaler, with a window of at least `n_rows`.

    The limit on errors stays fixed during the `fit`, so it is set to the widest that was needed.
    """
    cdef list owner = []
    cdef LoopContext ctx
    cdef Py_ssize_t i, k
    memset(&ctx, 0, sizeof(LoopContext))
    open_loss(&ctx.loss, state, owner)
    ctx.loss.window = make_window(WINDOW, n_rows)
    ctx.loss.window.hash_mask = 2**48 - 1
    cdef Py_ssize_t n_outputs = ctx.loss.n_outputs
    cdef OutputScaler* scalers = ctx.loss.scalers
    cdef double* widest = <double*>allocate_zeros(owner, 8 * n_outputs)
    cdef const double* offsets = NULL
    cdef double deviation, weight
    cdef bint has_limit
    ctx.labels = <double*>allocate(owner, 8 * n_outputs)
    for targets in blocks:
        ctx.n_rows = len(targets[0])
        open_targets(&ctx, targets, [])
        with nogil:
            for i in range(ctx.n_rows):
                read_labels(&ctx, i, n_outputs)
                if ctx.offsets != NULL:
                    offsets = ctx.offsets + i * n_outputs
                for k in range(n_outputs):
                    deviation = fabs(ctx.labels[k] - scalers[k].moments.overall.mean)
                    has_limit = scalers[k].moments.n_values >= N_YOUNG
                    if has_limit and deviation <= scalers[k].error_limit:
                        widest[k] = at_least(widest[k], deviation)
                weight = 1.0 if ctx.sample_weight == NULL else ctx.sample_weight[i]
                update_scalers(&ctx.loss, ctx.labels, offsets, weight, n_outputs)
    for k in range(n_outputs):
        scalers[k].error_limit = at_least(scalers[k].error_limit, widest[k])
        scalers[k].moments.last_hash = 0
        if ctx.loss.has_center and not is_residual_loss(ctx.loss.kind):
            set_base_rate(&ctx.loss, &scalers[k], 0)
