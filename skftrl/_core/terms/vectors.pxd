# FTRL for a vector of weights that share one n, which adds up the mean of their squared gradients.
#
# So a vector is its z times one number, and costs one division and one square root, however long
# it is. Its length is padded to half lines.

from ..memory cimport LINE, real, round_up
from ..table cimport Table, scale_of
from ..update cimport COMPACT, L1, MAX_GRADIENT, MAX_Z, PLAIN, add_to_n, at_most, beyond_l1, divisor


cdef struct Bounds:
    # What each number of a vector needs of its table. A copy can stay in registers.
    double scale, l1, max_z


cdef inline Bounds bounds_of(const Table* table, const real* rule, int form) noexcept nogil:
    if form == COMPACT:
        return Bounds(1, 0, 0)
    return Bounds(scale_of(table, form), rule[L1], rule[MAX_Z])


cdef inline Py_ssize_t vector_stride(Py_ssize_t length, size_t real_size) noexcept nogil:
    return round_up(length, LINE // 2 // real_size)


cdef inline real vector_factor(real root, const real* rule, real scale, int form) noexcept nogil:
    """What turns each `vector_part` of a cell into its weight."""
    cdef real below = divisor(root, rule, scale, form)
    cdef real factor = (<real>-1 if form == PLAIN else <real>1) / below
    return factor if below > 0 else <real>0


cdef inline real vector_part(real z, Bounds bounds, int form) noexcept nogil:
    if form == COMPACT or form == PLAIN:
        return z
    return beyond_l1(<real>(z * <real>bounds.scale), <real>bounds.l1)


cdef inline bint find_factors(
    const real* restrict roots, real* restrict factors, Py_ssize_t size, const real* restrict rule,
    real scale, int form,
) noexcept nogil:
    """Returns whether a root is 0, as that of a vector that has learned nothing is."""
    cdef Py_ssize_t i
    cdef int n_zeros = 0
    for i in range(size):
        factors[i] = <real>1 if form == COMPACT else vector_factor(roots[i], rule, scale, form)
        n_zeros += form != COMPACT and roots[i] == 0
    return n_zeros != 0


cdef inline real add_to_vector_n(
    real* root, real mean_square, const real* rule, real scale, int form
) noexcept nogil:
    """Returns sigma."""
    cdef real most = rule[MAX_GRADIENT] * rule[MAX_GRADIENT]
    return add_to_n(root, at_most(mean_square, most), rule, scale, form)
