# The factors: a vector v for each feature, from which come the pairs of a factorization machine.
#
# For each factor, a row has s = sum(x * v) and q = sum((x * v)**2). Then (s**2 - q) / 2 is the sum
# over all pairs i < j of (x[i] * v[i]) * (x[j] * v[j]), at a cost that follows the row's length.

from libc.stdint cimport int64_t

from ..memory cimport LINE, LINE_FLOATS, add_up, real
from ..table cimport Table, prefetch_cell, scale_of
from ..update cimport SHRINKAGE, add_to_z, at_most
from .sums cimport on_grid
from .vectors cimport add_to_vector_n, vector_factor, vector_part


cdef inline void add_products(
    const real* restrict z, real factor, real x, real* restrict s, real* restrict q,
    double* restrict exact_s, double* restrict exact_q, const real* restrict rule, real scale,
    Py_ssize_t width, int form, const double* grid,
) noexcept nogil:
    cdef Py_ssize_t j
    cdef real product
    for j in range(width):
        product = factor * vector_part(z[j], rule, scale, form) * x
        if grid == NULL:
            s[j] += product
            q[j] += product * product
        else:
            exact_s[j] += on_grid(product, grid[1])
            exact_q[j] += on_grid(product * product, grid[0])


cdef inline void forward_some_factors(
    Table* table, const int64_t* slots, const real* x, Py_ssize_t size, double* sums,
    Py_ssize_t first, Py_ssize_t width, int form, const double* grid,
) noexcept nogil:
    cdef Py_ssize_t i, j, length = table.cell_length
    cdef const real* cells = <const real*>table.cells + first
    cdef const real* factors = <const real*>table.scratch
    cdef real scale = <real>scale_of(table, form)
    cdef real s[LINE_FLOATS]
    cdef real q[LINE_FLOATS]
    cdef double exact_s[LINE_FLOATS]
    cdef double exact_q[LINE_FLOATS]
    for j in range(width):
        s[j] = q[j] = exact_s[j] = exact_q[j] = 0
    for i in range(size):
        add_products(
            cells + slots[i] * length, factors[i], x[i], s, q, exact_s, exact_q,
            <const real*>table.rules, scale, width, form, grid,
        )
    for j in range(width):
        sums[first + j] = s[j] if grid == NULL else exact_s[j]
        sums[table.stride + first + j] = q[j] if grid == NULL else exact_q[j]


cdef inline void weigh_factors(
    Table* table, const int64_t* slots, Py_ssize_t size, real* restrict factors, int form
) noexcept nogil:
    """Leave the `vector_factor` of each entry in the table's scratch, for both steps."""
    cdef Py_ssize_t i, stride = table.stride, length = table.cell_length
    cdef const real* cells = <const real*>table.cells
    cdef const real* rule = <const real*>table.rules
    cdef const int64_t* pending = table.pending
    cdef const int64_t* end = table.pending_end
    cdef real scale = <real>scale_of(table, form)
    for i in range(size):
        factors[i] = vector_factor(cells + slots[i] * length, stride, rule, scale, form)
        if i % 4 == 0:
            pending = prefetch_cell(cells, length * sizeof(real), pending, end)
    table.pending = pending


cdef inline void forward_factors(
    Table* table, const int64_t* slots, const real* x, Py_ssize_t size, double* sums, int form,
    const double* grid,
) noexcept nogil:
    """s of each factor, and after `stride` numbers q."""
    cdef Py_ssize_t first = 0, line = LINE // sizeof(real)
    weigh_factors(table, slots, size, <real*>table.scratch, form)
    while first + line <= table.stride:
        forward_some_factors(table, slots, x, size, sums, first, line, form, grid)
        first += line
    if first < table.stride:
        forward_some_factors(table, slots, x, size, sums, first, line // 2, form, grid)


cdef inline void update_vector(
    real* restrict z, real factor, real x, real shrinkage, const real* restrict by_sum,
    const real* restrict by_pairs, real* restrict g, real multiplier, real to_mean,
    const real* restrict rule, real scale, real dither, Py_ssize_t stride, int form,
) noexcept nogil:
    cdef Py_ssize_t j, k, first = 0, width = LINE // 2 // sizeof(real)
    cdef real squares[LINE_FLOATS]
    cdef real v, x_squared = x * x
    for j in range(width):
        squares[j] = 0
    while first < stride:
        for j in range(width):
            k = first + j
            v = factor * vector_part(z[k], rule, scale, form)
            g[k] = x * by_sum[k] + (shrinkage - x_squared * by_pairs[k]) * v
            squares[j] += g[k] * g[k]
        first += width
    cdef real mean_square = add_up(&squares[0], width) * to_mean
    cdef real sigma = add_to_vector_n(&z[stride], mean_square, rule, scale, form)
    first = 0
    while first < stride:
        for j in range(width):
            k = first + j
            v = factor * vector_part(z[k], rule, scale, form)
            z[k] = add_to_z(z[k], <real>(multiplier * g[k]), sigma, v, rule, scale, dither)
        first += width


cdef inline void update_factors(
    Table* table, const int64_t* slots, const real* x, Py_ssize_t size, real* gradients,
    real multiplier, real dither, bint shrinks_by_value, Py_ssize_t stride, int form,
) noexcept nogil:
    """`gradients` holds the loss's derivative in each s, then in each factor's pairs, then room.

    With `shrinks_by_value`, a feature whose value is below 1 is shrunk that much less.
    """
    cdef Py_ssize_t i
    cdef real* cells = <real*>table.cells
    cdef const real* factors = <const real*>table.scratch
    cdef const real* rule = <const real*>table.rules
    cdef const int64_t* pending = table.pending
    cdef const int64_t* end = table.pending_end
    cdef real scale = <real>scale_of(table, form), to_mean = <real>1 / table.n_outputs, shrinkage
    for i in range(size):
        shrinkage = rule[SHRINKAGE]
        if shrinks_by_value:
            shrinkage *= at_most(<real>(x[i] * x[i]), <real>1)
        update_vector(
            cells + slots[i] * (stride + 1), factors[i], x[i], shrinkage, gradients,
            gradients + stride, gradients + 2 * stride, multiplier, to_mean, rule, scale, dither,
            stride, form,
        )
        if i % 4:
            pending = prefetch_cell(cells, (stride + 1) * sizeof(real), pending, end)
    table.pending = pending


# A factorization machine adds the pairs of all factors to its margin.

cdef inline double pairs_of(const Table* table, const double* sums, Py_ssize_t j) noexcept nogil:
    return (sums[j] * sums[j] - sums[table.stride + j]) / 2


cdef inline double forward_pairs(const Table* table, const double* sums) noexcept nogil:
    cdef double totals[4]
    cdef Py_ssize_t first, j
    for j in range(4):
        totals[j] = 0
    for first in range(0, table.stride, 4):
        for j in range(4):
            totals[j] += pairs_of(table, sums, first + j)
    return add_up(&totals[0], 4)


cdef inline void backward_pairs(
    const Table* table, const double* restrict sums, double gradient, real* restrict gradients
) noexcept nogil:
    cdef Py_ssize_t j, stride = table.stride
    for j in range(stride):
        gradients[j], gradients[stride + j] = <real>(gradient * sums[j]), <real>gradient
