# A running mean and variance that one wild value cannot spoil, and that follow a lasting change.
#
# Each deviation is clipped at a limit of 16 spreads. The limit grows fourfold whenever a value
# passes it and then decays, so values that recur are soon inside. The past fades only when the
# value changes: a column that holds the month would otherwise seem to have no spread at all.
#
# Nothing can clip a stream's first values, and a spread can fall. So a second average, `later`,
# leaves out the first values and has a short memory, and takes over if it has far less spread. It
# never starts again, as an average of one value is that value, and a model is saved with it.

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from .codes cimport FAR, Average, Moments
from .update cimport at_least, at_most, clip, finite


cdef enum:
    N_UNCLIPPED = 8  # values, which too few come before to judge by
    N_YOUNG = 16  # by then, the later values can tell whether one of those was wild
    N_DOUBTED = 512  # and they are asked again at each doubling, up to here
    SHORTER = 8  # times, that their memory is
    ROBUST_LIMIT = 2  # spreads; clipping there measures the bulk alone, as a median deviation does

cdef struct Window:
    double size  # in changes of the value
    double reach_decay  # for each change
    uint64_t fingerprint_mask
    bint keeps_doubting  # the later values are asked for ever, so a fall in the spread shows soon


cdef inline Window make_window(double size, double n_values) noexcept nogil:
    """For moments that remember about `size` values, or all `n_values` of a call that has more."""
    return Window(at_least(size, 1.25 * n_values), 1 - 1 / size, 15, False)


cdef inline bint is_constant(const Average* average) noexcept nogil:
    """Whether the values have differed by no more than rounding."""
    return average.variance <= 1e-26 * average.mean * average.mean


cdef inline double limit_of(const Moments* moments) noexcept nogil:
    cdef double limit = at_least(<double>FAR * sqrt(moments.all.variance), moments.reach)
    if is_constant(&moments.all):
        limit = at_least(limit, <double>FAR * fabs(moments.all.mean))
    return limit if limit > 0 else INFINITY


cdef inline double fingerprint(double value, double salt, uint64_t mask) noexcept nogil:
    """Enough to notice most changes of a value, and too little to tell what it was."""
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    bits = (bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15ULL
    return <double><int64_t>(((bits ^ (bits >> 32)) * (2 * <int64_t>salt + 1)) >> 16 & mask)


cdef inline void add_to_average(Average* average, double value, double weight) noexcept nogil:
    average.weight += weight
    cdef double share = weight / average.weight, deviation = finite(value - average.mean)
    average.mean += share * deviation
    average.variance = (1 - share) * (average.variance + share * deviation * deviation)


cdef inline void add_to_later(
    Moments* m, double value, double weight, double memory, bint has_changed, bint robust
) noexcept nogil:
    cdef double limit = (2 * ROBUST_LIMIT if robust else FAR) * sqrt(m.later.variance)
    if m.n_later >= 3 and not is_constant(&m.later):
        value = m.later.mean + clip(value - m.later.mean, limit)
    m.n_later += 1
    if has_changed and m.n_later > memory:
        m.later.weight *= 1 - 1 / memory
    add_to_average(&m.later, value, weight)


cdef inline void compare_with_later(Moments* m) noexcept nogil:
    """If the later values have far less spread, the earlier held a wild one, or another unit."""
    cdef bint may_tell = not is_constant(&m.later) or (m.later.mean != 0 and m.n_values <= N_YOUNG)
    if may_tell and m.n_later >= N_UNCLIPPED and FAR * FAR * m.later.variance < m.all.variance:
        m.all, m.reach = m.later, 0


cdef inline double observe(
    Moments* m, double value, double weight, const Window* window, bint robust
) noexcept nogil:
    """Take in a value, and return it as it was clipped."""
    cdef bint has_changed = fingerprint(value, m.n_values, window.fingerprint_mask) != m.fingerprint
    cdef double limit = limit_of(m), deviation = value - m.all.mean
    m.n_values += 1
    cdef int64_t count = <int64_t>m.n_values
    cdef bint doubts = count <= N_DOUBTED or window.keeps_doubting
    cdef double memory = at_least(at_most(m.n_values, window.size) / SHORTER, <double>N_UNCLIPPED)
    m.fingerprint = fingerprint(value, m.n_values, window.fingerprint_mask)
    # A target that is mostly 0 would have no bulk but that, if its repeats counted.
    if has_changed or not robust or m.n_values <= N_YOUNG:
        if doubts and count > N_UNCLIPPED:
            add_to_later(m, value, weight, memory, has_changed, robust)
        if robust and m.n_changes > N_UNCLIPPED and not is_constant(&m.all):
            limit = <double>ROBUST_LIMIT * sqrt(m.all.variance)
        if fabs(deviation) > limit and m.n_values > N_UNCLIPPED:
            value, m.reach = m.all.mean + clip(deviation, limit), 4 * limit
        if has_changed:
            m.reach *= window.reach_decay
            m.n_changes += 1
            if m.n_changes > window.size:
                m.all.weight *= window.size / m.n_changes
                m.n_changes = window.size
        add_to_average(&m.all, value, weight)
    if doubts and (count & (count - 1) == 0 or count % (N_DOUBTED // 2) == 0):
        compare_with_later(m)
    return value
