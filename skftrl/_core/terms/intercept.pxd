# The intercept: the weight of a feature that is always 1. Its state is float64 in any model.

from ..table cimport Table, params_of, scale_of
from ..update cimport COMPACT, update, weight


cdef inline const double* forward_intercept(Table* table, bint single, int form) noexcept nogil:
    """The intercept of each output, which stays in the table's scratch for the update."""
    cdef const double* z = <const double*>table.cells
    cdef double* w = <double*>table.scratch
    cdef Py_ssize_t k, stride = 1 if single else table.stride
    if z != NULL:
        for k in range(stride):
            w[k] = z[k] if form == COMPACT else weight(
                z[k], z[stride + k], params_of(<const double*>table.params, k),
                scale_of(table, form), form,
            )
    return w


cdef inline void update_intercept(
    Table* table, const double* gradients, const double* multipliers, bint single, int form
) noexcept nogil:
    cdef double* z = <double*>table.cells
    cdef const double* w = <const double*>table.scratch
    cdef Py_ssize_t k, stride = 1 if single else table.stride
    if z != NULL:
        for k in range(stride):
            update(
                &z[k], &z[stride + k], w[k], gradients[k], multipliers[k],
                params_of(<const double*>table.params, k), scale_of(table, form), 0.0, form,
            )
