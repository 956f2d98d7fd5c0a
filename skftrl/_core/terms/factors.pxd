# The factors: a vector v for each feature, from which come the pairs of a factorization machine.
#
# For each factor, a row has s = sum(x * v) and q = sum((x * v)**2). Then (s**2 - q) / 2 is the sum
# over all pairs i < j of (x[i] * v[i]) * (x[j] * v[j]), at a cost that follows the row's length.

from libc.stdint cimport int64_t

from ..memory cimport LINE, LINE_FLOATS, add_up, real, round_up
from ..table cimport Table, prefetch_cell, scale_of
from ..update cimport COMPACT, SHRINKAGE, add_to_z, at_most
from .vectors cimport add_half_line, add_to_vector_n, find_factors, vector_part


# What an entry needs once is worked out for the whole row, in flat loops that vectorise. The
# table's scratch holds these arrays. The squared gradients take half a line for each entry.
cdef enum:
    ROOTS, FACTORS_OF_Z, SHRINKAGES, SIGMAS, SQUARES
    FACTOR_SCRATCH = SQUARES + 8


cdef inline real* by_entry(real* scratch, int array, Py_ssize_t size) noexcept nogil:
    return scratch + array * round_up(size, LINE_FLOATS)


cdef inline void prefetch_in_turn(Table* table, Py_ssize_t i) noexcept nogil:
    """Each of the four passes over a row asks for a quarter of a coming row's cells."""
    cdef const int64_t* end = table.pending_end
    if i % 4 == 0:
        table.pending = prefetch_cell(table.cells, table.cell_size, table.pending, end)


cdef inline void weigh_factors(
    Table* table, const int64_t* slots, Py_ssize_t size, real* scratch, int form
) noexcept nogil:
    """Leave each entry's root and `vector_factor` in the table's scratch, for both steps."""
    cdef Py_ssize_t i, length = table.cell_length
    cdef const real* cell_roots = <const real*>table.cells + table.stride
    cdef real* roots = by_entry(scratch, ROOTS, size)
    cdef real* factors = by_entry(scratch, FACTORS_OF_Z, size)
    cdef real scale = <real>scale_of(table, form)
    for i in range(size):
        roots[i] = <real>0 if form == COMPACT else cell_roots[slots[i] * length]
        prefetch_in_turn(table, i)
    find_factors(roots, factors, size, <const real*>table.rules, scale, form)


cdef inline void add_products(
    const real* restrict z, real factor, real x, real* restrict s, real* restrict q,
    const real* restrict rule, real scale, Py_ssize_t width, int form,
) noexcept nogil:
    cdef Py_ssize_t j
    cdef real product
    for j in range(width):
        product = factor * vector_part(z[j], rule, scale, form) * x
        s[j] += product
        q[j] += product * product


cdef inline void forward_some_factors(
    Table* table, const int64_t* slots, const real* x, Py_ssize_t size, double* sums,
    Py_ssize_t first, Py_ssize_t width, int form,
) noexcept nogil:
    cdef Py_ssize_t i, j, length = table.cell_length
    cdef const real* cells = <const real*>table.cells + first
    cdef const real* factors = by_entry(<real*>table.scratch, FACTORS_OF_Z, size)
    cdef const real* rule = <const real*>table.rules
    cdef real scale = <real>scale_of(table, form)
    cdef real s[LINE_FLOATS]
    cdef real q[LINE_FLOATS]
    for j in range(width):
        s[j] = q[j] = 0
    for i in range(size):
        add_products(
            cells + slots[i] * length, factors[i], x[i], s, q, rule, scale, width, form
        )
        prefetch_in_turn(table, i)
    for j in range(width):
        sums[first + j] = s[j]
        sums[table.stride + first + j] = q[j]


cdef inline void forward_factors(
    Table* table, const int64_t* slots, const real* x, Py_ssize_t size, double* sums, int form
) noexcept nogil:
    """s of each factor, and after `stride` numbers q."""
    cdef Py_ssize_t first = 0, line = LINE // sizeof(real)
    weigh_factors(table, slots, size, <real*>table.scratch, form)
    while first + line <= table.stride:
        forward_some_factors(table, slots, x, size, sums, first, line, form)
        first += line
    if first < table.stride:
        forward_some_factors(table, slots, x, size, sums, first, line // 2, form)


cdef inline void visit_half_line(
    real* restrict z, real* restrict squares, const real* restrict by_sum,
    const real* restrict by_pairs, real factor, real x, real shrinkage, real sigma, real multiplier,
    const real* restrict rule, real scale, real dither, bint is_first, bint steps, int form,
) noexcept nogil:
    """Add up the squares of the gradients or, once those have given sigma, take the step."""
    cdef Py_ssize_t j
    cdef real v, g
    for j in range(LINE // 2 // <Py_ssize_t>sizeof(real)):
        v = factor * vector_part(z[j], rule, scale, form)
        g = x * by_sum[j] + (shrinkage - x * x * by_pairs[j]) * v
        if steps:
            z[j] = add_to_z(z[j], <real>(multiplier * g), sigma, v, rule, scale, dither)
        else:
            squares[j] = g * g if is_first else squares[j] + g * g


cdef inline void visit_factors(
    Table* table, const int64_t* slots, const real* x, Py_ssize_t size, const real* gradients,
    real multiplier, real dither, Py_ssize_t stride, bint steps, int form,
) noexcept nogil:
    cdef Py_ssize_t i, first, half = LINE // 2 // sizeof(real)
    cdef real* cells = <real*>table.cells
    cdef real* scratch = <real*>table.scratch
    cdef const real* factors = by_entry(scratch, FACTORS_OF_Z, size)
    cdef const real* shrinkages = by_entry(scratch, SHRINKAGES, size)
    cdef const real* sigmas = by_entry(scratch, SIGMAS, size)
    cdef const real* rule = <const real*>table.rules
    cdef real scale = <real>scale_of(table, form), factor, value, shrinkage, sigma
    cdef real* squares = by_entry(scratch, SQUARES, size)
    cdef real* roots = by_entry(scratch, ROOTS, size)
    cdef real* z
    for i in range(size):
        z, factor, value = cells + slots[i] * (stride + 1), factors[i], x[i]
        shrinkage, sigma = shrinkages[i], sigmas[i] if steps else <real>0
        first = 0
        while first < stride:
            visit_half_line(
                z + first, squares + i * half, gradients + first, gradients + stride + first,
                factor, value, shrinkage, sigma, multiplier, rule, scale, dither, first == 0,
                steps, form,
            )
            first += half
        if steps:
            z[stride] = roots[i]
        prefetch_in_turn(table, i)


cdef inline void sigmas_of_entries(
    real* restrict roots, real* restrict sigmas, const real* restrict squares, Py_ssize_t size,
    real to_mean, const real* restrict rule, real scale, int form,
) noexcept nogil:
    cdef Py_ssize_t i, half = LINE // 2 // sizeof(real)
    cdef real square
    for i in range(size):
        square = add_half_line(squares + i * half) * to_mean
        sigmas[i] = add_to_vector_n(&roots[i], square, rule, scale, form)


cdef inline void update_factors(
    Table* table, const int64_t* slots, const real* x, Py_ssize_t size, const real* gradients,
    real multiplier, real dither, bint shrinks_by_value, Py_ssize_t stride, int form,
) noexcept nogil:
    """`gradients` holds the loss's derivative in each s, and then in each factor's pairs.

    With `shrinks_by_value`, a feature whose value is below 1 is shrunk that much less.
    """
    cdef Py_ssize_t i
    cdef real* scratch = <real*>table.scratch
    cdef real* shrinkages = by_entry(scratch, SHRINKAGES, size)
    cdef const real* rule = <const real*>table.rules
    cdef real shrinkage = rule[SHRINKAGE], least = 0 if shrinks_by_value else 1
    for i in range(size):
        shrinkages[i] = shrinkage * at_most(<real>(x[i] * x[i] + least), <real>1)
    visit_factors(table, slots, x, size, gradients, multiplier, dither, stride, False, form)
    sigmas_of_entries(
        by_entry(scratch, ROOTS, size), by_entry(scratch, SIGMAS, size),
        by_entry(scratch, SQUARES, size), size, <real>1 / table.n_outputs, rule,
        <real>scale_of(table, form), form,
    )
    visit_factors(table, slots, x, size, gradients, multiplier, dither, stride, True, form)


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
