# A number's place on a curve. `Curve` in _hashing/kinds/curve.py makes the tables.

from libc.math cimport sqrt
from libc.stdint cimport int64_t

cdef enum:
    MOST_RESOLUTIONS = 4
    TILE = 32  # rows


cdef struct Resolution:
    double n_intervals  # in one unit of position
    double value  # which a number's two knots share
    int64_t first  # the column of the knot at the lowest position, within the field's range


cdef struct Curve:
    Py_ssize_t n_edges
    const double* edges
    const double* positions
    const double* slopes
    int64_t column  # of the standardised value, within the field's range
    double center, inverse_scale, inverse_limit
    int n_resolutions
    Resolution[MOST_RESOLUTIONS] resolutions


cdef struct Ramps:  # see _hashing/kinds/ramps.py
    Py_ssize_t count
    const double* ends
    const double* inverse_lengths
    const double* means
    double height


cdef inline void find_positions(const Curve* curve, double* numbers, int size) noexcept nogil:
    """Replace up to a tile of numbers by their positions, as `np.interp` would find them.

    Each step of a binary search waits for the last, so all the numbers take their steps together.
    """
    cdef Py_ssize_t[TILE] found
    cdef Py_ssize_t at, half, n_edges = curve.n_edges
    cdef const double* edges = curve.edges
    cdef int i
    for i in range(size):
        numbers[i], found[i] = max(numbers[i], edges[0]), 0
    while n_edges > 1:
        half = n_edges >> 1
        for i in range(size):
            found[i] += half & -<Py_ssize_t>(edges[found[i] + half] <= numbers[i])
        n_edges -= half
    for i in range(size):
        at = found[i]
        numbers[i] = curve.positions[at] + (numbers[i] - edges[at]) * curve.slopes[at]


cdef inline int64_t rounded_down(double place) noexcept nogil:
    return <int64_t>place - (place < <int64_t>place)


cdef inline double soft_clip(double z, double inverse_limit) noexcept nogil:
    """Close to `z` near 0, and never beyond the limit."""
    z = min(max(z, -1e100), 1e100)  # so that its square is finite
    return z / sqrt(1 + (z * inverse_limit) * (z * inverse_limit))
