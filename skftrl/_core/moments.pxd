# A running mean and variance that one outlier cannot spoil, and that follow a lasting change.
#
# A value x of weight w is added as in Welford's algorithm, after its deviation has been clipped:
#
#     total    += w
#     a         = w / total
#     d         = clip(x - mean, -limit, limit)
#     mean     += a * d
#     variance  = (1 - a) * (variance + a * d**2)
#
# where limit = max(16 * sqrt(variance), outlier_limit). Three rules are added to that.
#
# 1. A value that is clipped sets `outlier_limit` to four times the limit, from where it decays. So
#    one outlier is clipped, and large values that keep coming are soon believed.
# 2. The total weight is held at that of a window of values, so older ones fade. A value that only
#    repeats the one before does not count towards the window. Otherwise a column that holds the
#    month would seem to have no spread at all.
# 3. The first values cannot be clipped, as there is nothing to compare them with, and a spread can
#    also fall. So a second average, `recent`, leaves out the first values and has a shorter window.
#    It replaces the `overall` one if its spread is 16 times smaller. It is never reset, because an
#    average of one value is that value, and it would be saved with the model.

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from .codes cimport FAR, Average, Moments
from .update cimport at_least, at_most, clip, finite


cdef enum:
    N_UNCLIPPED = 8  # the first values, which are never clipped
    N_YOUNG = 16  # after so many, the recent values can tell whether one of those was an outlier
    N_CHECKED = 512  # the comparison is repeated at each doubling, up to so many values
    SHORTER = 8  # the window of the recent values is so many times shorter
    ROBUST_LIMIT = 2  # spreads; clipping there measures the bulk alone, as a median deviation does

cdef struct Window:
    double size  # in changes of the value
    double limit_decay  # for each change
    uint64_t hash_mask
    bint always_checks  # the comparison never ends, so a fall in the spread shows soon


cdef inline Window make_window(double size, double n_values) noexcept nogil:
    """Make a window of about `size` values, or of all `n_values` of a call that has more."""
    return Window(at_least(size, 1.25 * n_values), 1 - 1 / size, 15, False)


cdef inline bint is_constant(const Average* average) noexcept nogil:
    """Whether the values have differed by no more than rounding."""
    return average.variance <= 1e-26 * average.mean * average.mean


cdef inline double limit_of(const Moments* moments) noexcept nogil:
    """Return the largest deviation from the mean that is not clipped."""
    cdef double spread = sqrt(moments.overall.variance)
    cdef double limit = at_least(<double>FAR * spread, moments.outlier_limit)
    if is_constant(&moments.overall):
        limit = at_least(limit, <double>FAR * fabs(moments.overall.mean))
    return limit if limit > 0 else INFINITY


cdef inline double short_hash(double value, double salt, uint64_t mask) noexcept nogil:
    """Hash a value to a few bits: enough to notice most changes, too few to tell what it was."""
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    bits = (bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15ULL
    return <double><int64_t>(((bits ^ (bits >> 32)) * (2 * <int64_t>salt + 1)) >> 16 & mask)


cdef inline void add_to_average(Average* average, double value, double weight) noexcept nogil:
    average.weight += weight
    cdef double share = weight / average.weight, deviation = finite(value - average.mean)
    average.mean += share * deviation
    average.variance = (1 - share) * (average.variance + share * deviation * deviation)


cdef inline void add_to_recent(
    Moments* m, double value, double weight, double memory, bint has_changed, bint robust
) noexcept nogil:
    cdef double limit = (2 * ROBUST_LIMIT if robust else FAR) * sqrt(m.recent.variance)
    if m.n_recent >= 3 and not is_constant(&m.recent):
        value = m.recent.mean + clip(value - m.recent.mean, limit)
    m.n_recent += 1
    if has_changed and m.n_recent > memory:
        m.recent.weight *= 1 - 1 / memory
    add_to_average(&m.recent, value, weight)


cdef inline void compare_with_recent(Moments* m) noexcept nogil:
    """Apply rule 3. If the recent values have far less spread, the earlier held an outlier."""
    if m.n_recent < N_UNCLIPPED:
        return
    if is_constant(&m.recent) and (m.recent.mean == 0 or m.n_values > N_YOUNG):
        return  # a long run of one value, or of zeros, says nothing about the spread
    if FAR * FAR * m.recent.variance < m.overall.variance:
        m.overall, m.outlier_limit = m.recent, 0


cdef inline double observe(
    Moments* m, double value, double weight, const Window* window, bint robust
) noexcept nogil:
    """Add a value, and return it as it was clipped. `robust` clips at 2 spreads, and not 16."""
    cdef bint has_changed = short_hash(value, m.n_values, window.hash_mask) != m.last_hash
    cdef double limit = limit_of(m), deviation = value - m.overall.mean
    m.n_values += 1
    cdef int64_t count = <int64_t>m.n_values
    cdef bint checks_recent = count <= N_CHECKED or window.always_checks
    cdef double memory = at_least(at_most(m.n_values, window.size) / SHORTER, <double>N_UNCLIPPED)
    m.last_hash = short_hash(value, m.n_values, window.hash_mask)
    # A robust spread skips repeats, or that of a target which is mostly 0 would be 0.
    if has_changed or not robust or m.n_values <= N_YOUNG:
        if checks_recent and count > N_UNCLIPPED:
            add_to_recent(m, value, weight, memory, has_changed, robust)
        if robust and m.n_changes > N_UNCLIPPED and not is_constant(&m.overall):
            limit = <double>ROBUST_LIMIT * sqrt(m.overall.variance)
        if fabs(deviation) > limit and m.n_values > N_UNCLIPPED:
            value, m.outlier_limit = m.overall.mean + clip(deviation, limit), 4 * limit
        if has_changed:
            m.outlier_limit *= window.limit_decay
            m.n_changes += 1
            if m.n_changes > window.size:
                m.overall.weight *= window.size / m.n_changes
                m.n_changes = window.size
        add_to_average(&m.overall, value, weight)
    if checks_recent and (count & (count - 1) == 0 or count % (N_CHECKED // 2) == 0):
        compare_with_recent(m)
    return value
