# The network of a neural factorization machine (He and Chua, 2017), on the factors' sums:
#
#     u = [relu(s + first bias), pairs]      h = relu(hidden @ u + hidden bias)      output @ [u, h]
#
# Each bias, each hidden unit and each output is one vector of vectors.pxd.

from libc.string cimport memcpy, memset

from ..codes cimport FACTORS, FIRST_BIAS, HIDDEN, HIDDEN_BIAS, OUTPUT
from ..memory cimport LINE, real
from ..table cimport Table, scale_of
from ..update cimport COMPACT, add_to_z, at_least
from .factors cimport pairs_of
from .vectors cimport add_half_line, add_to_vector_n, factor_of, find_factors, vector_part


# A layer's scratch holds its inputs, and after `stride` numbers the loss's derivative in them, with
# padding that stays 0. Then come these arrays, so that what each unit needs once vectorises.
cdef enum:
    VALUES, ROOTS, FACTORS_OF_Z, SIGMAS, ACTIVE, PRODUCTS
    UNIT_SCRATCH = PRODUCTS + 8


cdef inline real* by_unit(const Table* layer, real* inputs, int array) noexcept nogil:
    return inputs + 2 * layer.stride + array * layer.n_features


cdef inline void add_up_products(
    const real* restrict z, const real* restrict x, real* restrict sums, Py_ssize_t stride,
    const real* restrict rule, real scale, int form,
) noexcept nogil:
    """Into half a line of sums."""
    cdef Py_ssize_t j, half = LINE // 2 // sizeof(real), first = half
    for j in range(half):
        sums[j] = vector_part(z[j], rule, scale, form) * x[j]
    while first < stride:
        for j in range(half):
            sums[j] += vector_part(z[first + j], rule, scale, form) * x[first + j]
        first += half


cdef inline const real* forward_layer(const Table* layer, real* inputs, int form) noexcept nogil:
    """Each unit's weights times the inputs."""
    cdef Py_ssize_t unit, stride = layer.stride, size = layer.n_features
    cdef Py_ssize_t half = LINE // 2 // sizeof(real)
    cdef const real* cell = <const real*>layer.cells
    cdef const real* rule = <const real*>layer.rules
    cdef real* values = by_unit(layer, inputs, VALUES)
    cdef real* roots = by_unit(layer, inputs, ROOTS)
    cdef real* factors = by_unit(layer, inputs, FACTORS_OF_Z)
    cdef real* products = by_unit(layer, inputs, PRODUCTS)
    cdef real scale = <real>scale_of(layer, form)
    for unit in range(size):
        add_up_products(cell, inputs, products + unit * half, stride, rule, scale, form)
        roots[unit] = <real>0 if form == COMPACT else cell[stride]
        cell += layer.cell_length
    find_factors(roots, factors, size, rule, scale, form)
    for unit in range(size):
        values[unit] = factors[unit] * add_half_line(products + unit * half)
    return values


cdef inline void read_bias(const Table* bias, real* restrict values, int form) noexcept nogil:
    cdef const real* cell = <const real*>bias.cells
    cdef const real* rule = <const real*>bias.rules
    cdef real scale = <real>scale_of(bias, form)
    cdef real factor = factor_of(cell, bias.stride, rule, scale, form)
    cdef Py_ssize_t j
    for j in range(bias.n_outputs):
        values[j] = factor * vector_part(cell[j], rule, scale, form)
    if form != COMPACT:
        by_unit(bias, <real*>bias.scratch, ROOTS)[0] = cell[bias.stride]
        by_unit(bias, <real*>bias.scratch, FACTORS_OF_Z)[0] = factor


cdef inline void forward_network(
    Table* tables, const double* sums, double* outputs, real* u, int form
) noexcept nogil:
    """Add the network's part to each of the outputs. `u` is the hidden layer's scratch."""
    cdef Py_ssize_t j, n_factors = tables[FACTORS].n_outputs
    cdef real* top = <real*>tables[OUTPUT].scratch
    cdef real* h = top + 2 * n_factors
    read_bias(&tables[FIRST_BIAS], u, form)
    for j in range(n_factors):
        u[j] = at_least(<real>(u[j] + <real>sums[j]), <real>0)
        u[n_factors + j] = <real>pairs_of(&tables[FACTORS], sums, j)
    memcpy(top, u, 2 * n_factors * sizeof(real))
    read_bias(&tables[HIDDEN_BIAS], h, form)
    cdef const real* values = forward_layer(&tables[HIDDEN], u, form)
    for j in range(tables[HIDDEN].n_features):
        h[j] = at_least(<real>(h[j] + values[j]), <real>0)
    values = forward_layer(&tables[OUTPUT], top, form)
    for j in range(tables[OUTPUT].n_features):
        outputs[j] += values[j]


cdef inline void find_sigmas(
    real* restrict roots, real* restrict sigmas, const real* restrict gradients, Py_ssize_t size,
    real inputs_square, const real* restrict rule, real scale, int form,
) noexcept nogil:
    cdef Py_ssize_t unit
    cdef real square
    for unit in range(size):
        square = gradients[unit] * gradients[unit] * inputs_square
        sigmas[unit] = add_to_vector_n(&roots[unit], square, rule, scale, form)


cdef inline void update_half_line(
    real* restrict z, const real* restrict inputs, real* restrict back, real factor, real sigma,
    real gradient, real step, const real* restrict rule, real scale, real dither, int form,
) noexcept nogil:
    cdef Py_ssize_t j
    cdef real w
    for j in range(LINE // 2 // <Py_ssize_t>sizeof(real)):
        w = factor * vector_part(z[j], rule, scale, form)
        back[j] += gradient * w
        z[j] = add_to_z(z[j], <real>(step * inputs[j]), sigma, w, rule, scale, dither)


cdef inline void update_layer(
    const Table* layer, const real* gradients, real multiplier, real dither, int form
) noexcept nogil:
    """A unit's weights have its gradient times the inputs as theirs.

    A bias is a layer of one unit, whose inputs are its gradients.
    """
    cdef Py_ssize_t i, unit, first, n_active = 0, stride = layer.stride, size = layer.n_features
    cdef Py_ssize_t half = LINE // 2 // sizeof(real)
    cdef const real* rule = <const real*>layer.rules
    cdef real* inputs = <real*>layer.scratch
    cdef real* roots = by_unit(layer, inputs, ROOTS)
    cdef real* sigmas = by_unit(layer, inputs, SIGMAS)
    cdef real* squares = by_unit(layer, inputs, PRODUCTS)
    cdef int* active = <int*>by_unit(layer, inputs, ACTIVE)
    cdef real* z
    cdef real factor, sigma, gradient, scale = <real>scale_of(layer, form)
    add_up_products(inputs, inputs, squares, stride, rule, <real>1, COMPACT)
    cdef real square = add_half_line(squares) / layer.n_outputs
    find_sigmas(roots, sigmas, gradients, size, square, rule, scale, form)
    for unit in range(size):  # a list, as a branch on each relu could not be predicted
        active[n_active] = <int>unit
        n_active += gradients[unit] != 0
    for i in range(n_active):
        unit, first = active[i], 0
        z = <real*>layer.cells + unit * (stride + 1)
        factor = by_unit(layer, inputs, FACTORS_OF_Z)[unit]
        sigma, gradient, z[stride] = sigmas[unit], gradients[unit], roots[unit]
        while first < stride:
            update_half_line(
                z + first, inputs + first, inputs + stride + first, factor, sigma, gradient,
                <real>(multiplier * gradient), rule, scale, dither, form,
            )
            first += half


cdef inline void update_network(
    Table* tables, const double* sums, const double* by_output, real* gradients, real multiplier,
    real dither, int form,
) noexcept nogil:
    """Learn from the derivative in each output, and leave the `gradients` of `update_factors`."""
    cdef Py_ssize_t j, n_factors = tables[FACTORS].n_outputs, stride = tables[FACTORS].stride
    cdef real* u = <real*>tables[OUTPUT].scratch
    cdef real* by_top = u + tables[OUTPUT].stride
    cdef real* derivatives = by_unit(&tables[OUTPUT], u, VALUES)
    cdef real* by_u = <real*>tables[HIDDEN].scratch + tables[HIDDEN].stride
    cdef real* by_h = <real*>tables[HIDDEN_BIAS].scratch
    cdef real* by_s = <real*>tables[FIRST_BIAS].scratch
    cdef real one = 1
    memset(by_top, 0, tables[OUTPUT].stride * sizeof(real))
    for j in range(tables[OUTPUT].n_features):
        derivatives[j] = <real>by_output[j]
    update_layer(&tables[OUTPUT], derivatives, multiplier, dither, form)
    for j in range(tables[HIDDEN].n_features):
        by_h[j] = by_top[2 * n_factors + j] if u[2 * n_factors + j] > 0 else <real>0
    memcpy(by_u, by_top, 2 * n_factors * sizeof(real))
    update_layer(&tables[HIDDEN], by_h, multiplier, dither, form)
    for j in range(n_factors):
        by_s[j] = by_u[j] if u[j] > 0 else <real>0
        gradients[j] = by_s[j] + by_u[n_factors + j] * <real>sums[j]
        gradients[stride + j] = by_u[n_factors + j]
    update_layer(&tables[HIDDEN_BIAS], &one, multiplier, dither, form)
    update_layer(&tables[FIRST_BIAS], &one, multiplier, dither, form)
