# FTRL for a vector of weights that share one n, which adds up the mean of their squared gradients.
#
# So a vector is its z times one number, and costs one division and one square root, however long
# it is. Its length is padded to half lines.

from libc.math cimport fabs

from ..atomics cimport load_relaxed
from ..codes cimport DENSE
from ..index cimport Index
from ..memory cimport LINE, real, round_up
from ..table cimport Table, scale_of
from ..update cimport (
    COMPACT,
    L1,
    MAX_GRADIENT,
    MAX_Z,
    PLAIN,
    add_to_n,
    at_most,
    beyond_l1,
    clip,
    divisor,
)


cdef struct Penalty:
    # What each number of a vector needs of its table. A copy can stay in registers.
    double scale, l1


cdef inline Penalty penalty_of(const Table* table, const real* params, int form) noexcept nogil:
    return Penalty(1, 0) if form == COMPACT else Penalty(scale_of(table, form), params[L1])


cdef inline Py_ssize_t vector_stride(Py_ssize_t length, size_t real_size) noexcept nogil:
    return round_up(length, LINE // 2 // real_size)


cdef inline real vector_factor(real root, const real* params, real scale, int form) noexcept nogil:
    """What turns each `vector_part` of a cell into its weight."""
    cdef real below = divisor(root, params, scale, form)
    cdef real factor = (<real>-1 if form == PLAIN else <real>1) / below
    return factor if below > 0 else <real>0


cdef inline real vector_part(real z, Penalty penalty, int form) noexcept nogil:
    if form == COMPACT or form == PLAIN:
        return z
    return beyond_l1(<real>(z * <real>penalty.scale), <real>penalty.l1)


cdef inline bint find_factors(
    const real* restrict roots, real* restrict factors, Py_ssize_t size,
    const real* restrict params, real scale, int form,
) noexcept nogil:
    """Returns whether a root is 0, as that of a vector that has learned nothing is."""
    cdef Py_ssize_t i
    cdef int n_zeros = 0
    for i in range(size):
        factors[i] = <real>1 if form == COMPACT else vector_factor(roots[i], params, scale, form)
        n_zeros += form != COMPACT and roots[i] == 0
    return n_zeros != 0


cdef inline real add_to_vector_n(
    real* root, real mean_square, const real* params, real scale, int form
) noexcept nogil:
    """Returns sigma."""
    cdef real most = params[MAX_GRADIENT] * params[MAX_GRADIENT]
    return add_to_n(root, at_most(mean_square, most), params, scale, form)


cdef inline void clip_vectors(const Table* table, real* z) noexcept nogil:
    """Make every z of a table finite. Untouched pages stay so, as only a change is written."""
    cdef const Index* index = &table.index
    cdef Py_ssize_t j, n_used = index.n_slots if index.kind == DENSE else load_relaxed(index.n_used)
    cdef real bound = (<const real*>table.params)[MAX_Z]
    for j in range(n_used * table.stride):
        if not fabs(z[j]) <= bound:
            z[j] = clip(z[j], bound)
