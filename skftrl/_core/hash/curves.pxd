# A number's place on a curve. `Curve` in _hashing/kinds/curve.py makes the tables.

from libc.math cimport sqrt
from libc.stdint cimport int64_t

cdef enum:
    MOST_RESOLUTIONS = 4


cdef struct Resolution:
    double n_intervals  # in one unit of position
    double value  # which a number's two knots share
    int64_t origin  # the column of the knot at position 0, within the field's range


cdef struct Curve:
    Py_ssize_t n_edges
    const double* edges
    const double* positions
    const double* slopes
    int64_t column  # of the standardised value, within the field's range
    double center, inverse_scale, inverse_limit
    int n_resolutions
    Resolution[MOST_RESOLUTIONS] resolutions


cdef inline double position_of(const Curve* curve, double number) noexcept nogil:
    """As `np.interp` would find it. The search has no branch, as none could be predicted."""
    cdef Py_ssize_t half, at = 0, size = curve.n_edges
    number = max(number, curve.edges[0])
    while size > 1:
        half = size >> 1
        at = at + half if curve.edges[at + half] <= number else at
        size -= half
    return curve.positions[at] + (number - curve.edges[at]) * curve.slopes[at]


cdef inline int64_t rounded_down(double place) noexcept nogil:
    return <int64_t>place - (place < <int64_t>place)


cdef inline double squashed(double z, double inverse_limit) noexcept nogil:
    """Close to `z` near 0, and never beyond the limit."""
    z = min(max(z, -1e100), 1e100)  # so that its square is finite
    return z / sqrt(1 + (z * inverse_limit) * (z * inverse_limit))
