# Sums over a row's entries, when threads share out its columns.
#
# For a sum not to depend on how the columns are shared out, each product is first rounded to a
# fixed grid. Sums of such numbers are exact in float64, in any order.


cdef inline double make_grid(double size) noexcept nogil:
    """For numbers of about this size, a power of two. Its step is 2**-28 of that."""
    return size * 25165824.0  # 1.5 * 2**52 steps, beside which a double holds nothing finer


cdef inline double on_grid(double value, double grid) noexcept nogil:
    return (value + grid) - grid
