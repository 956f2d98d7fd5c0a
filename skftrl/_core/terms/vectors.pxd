# FTRL for a vector of weights that share one n, which adds up the mean of their squared gradients.
#
# So a vector is its z times one number, and costs one division and one square root, however long
# it is. Its length is padded to half lines.

from ..memory cimport real
from ..update cimport COMPACT, MAX_GRADIENT, PLAIN, add_to_n, at_most, beyond_l1, divisor


cdef inline real vector_factor(real root, const real* rule, real scale, int form) noexcept nogil:
    """What turns each `vector_part` of a cell into its weight."""
    if form == COMPACT:
        return 1
    cdef real below = divisor(root, rule, scale, form)
    cdef real factor = (<real>-1 if form == PLAIN else <real>1) / below
    return factor if below > 0 else <real>0


cdef inline real factor_of(
    const real* cell, Py_ssize_t stride, const real* rule, real scale, int form
) noexcept nogil:
    return <real>1 if form == COMPACT else vector_factor(cell[stride], rule, scale, form)


cdef inline real vector_part(real z, const real* rule, real scale, int form) noexcept nogil:
    return z if form == COMPACT or form == PLAIN else beyond_l1(<real>(z * scale), rule)


cdef inline void find_factors(
    const real* restrict roots, real* restrict factors, Py_ssize_t size, const real* restrict rule,
    real scale, int form,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        factors[i] = vector_factor(roots[i], rule, scale, form)


cdef inline real add_half_line(const real* parts) noexcept nogil:
    cdef real total = (parts[0] + parts[1]) + (parts[2] + parts[3])
    if real is float:
        total += (parts[4] + parts[5]) + (parts[6] + parts[7])
    return total


cdef inline real add_to_vector_n(
    real* root, real mean_square, const real* rule, real scale, int form
) noexcept nogil:
    """Returns sigma."""
    cdef real most = rule[MAX_GRADIENT] * rule[MAX_GRADIENT]
    return add_to_n(root, at_most(mean_square, most), rule, scale, form)
