# The network of a neural factorization machine (He and Chua, 2017), on the factors' sums:
#
#     u = [relu(s + first bias), pairs]      h = relu(hidden @ u + hidden bias)      output @ [u, h]
#
# Each bias, each hidden unit and each output is one vector of vectors.pxd.

from libc.string cimport memcpy, memset

from ..codes cimport FACTORS, FIRST_BIAS, HIDDEN, HIDDEN_BIAS, OUTPUT
from ..memory cimport real
from ..table cimport Table, scale_of
from ..update cimport COMPACT, add_to_z, at_least
from .factors cimport pairs_of
from .vectors cimport add_to_vector_n, dot_parts, factor_of, vector_part

# A layer's scratch holds its inputs, and after `stride` numbers the loss's derivative in them.
# Padding stays 0.


cdef inline real forward_unit(
    const Table* layer, const real* inputs, Py_ssize_t unit, int form
) noexcept nogil:
    cdef const real* cell = <const real*>layer.cells + unit * layer.cell_length
    cdef const real* rule = <const real*>layer.rules
    cdef real scale = <real>scale_of(layer, form)
    cdef real factor = factor_of(cell, layer.stride, rule, scale, form)
    return factor * dot_parts(cell, inputs, layer.stride, rule, scale, form)


cdef inline void read_bias(const Table* bias, real* restrict values, int form) noexcept nogil:
    cdef const real* cell = <const real*>bias.cells
    cdef const real* rule = <const real*>bias.rules
    cdef real scale = <real>scale_of(bias, form)
    cdef real factor = factor_of(cell, bias.stride, rule, scale, form)
    cdef Py_ssize_t j
    for j in range(bias.n_outputs):
        values[j] = factor * vector_part(cell[j], rule, scale, form)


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
    for j in range(tables[HIDDEN].n_features):
        h[j] = at_least(<real>(h[j] + forward_unit(&tables[HIDDEN], u, j, form)), <real>0)
    for j in range(tables[OUTPUT].n_features):
        outputs[j] += forward_unit(&tables[OUTPUT], top, j, form)


cdef inline real mean_square(const Table* layer, const real* inputs) noexcept nogil:
    return dot_parts(inputs, inputs, layer.stride, inputs, <real>1, COMPACT) / layer.n_outputs


cdef inline void update_unit(
    const Table* layer, real* restrict z, const real* restrict inputs, real* restrict back,
    real gradient, real inputs_square, real multiplier, real dither, int form,
) noexcept nogil:
    """The gradient of the unit's weights is `gradient` times its inputs. Its own adds to `back`."""
    cdef const real* rule = <const real*>layer.rules
    cdef Py_ssize_t j, stride = layer.stride
    cdef real scale = <real>scale_of(layer, form), w, step = multiplier * gradient
    cdef real factor = factor_of(z, stride, rule, scale, form)
    cdef real sigma = add_to_vector_n(
        &z[stride], <real>(gradient * gradient * inputs_square), rule, scale, form
    )
    for j in range(stride):
        w = factor * vector_part(z[j], rule, scale, form)
        back[j] += gradient * w
        z[j] = add_to_z(z[j], <real>(step * inputs[j]), sigma, w, rule, scale, dither)


cdef inline void update_layer(
    const Table* layer, const real* gradients, real multiplier, real dither, int form
) noexcept nogil:
    """A bias is a layer of one unit, whose inputs are its gradients."""
    cdef real* inputs = <real*>layer.scratch
    cdef real square = mean_square(layer, inputs)
    cdef Py_ssize_t unit
    for unit in range(layer.n_features):
        if gradients[unit] != 0:
            update_unit(
                layer, <real*>layer.cells + unit * layer.cell_length, inputs, inputs + layer.stride,
                gradients[unit], square, multiplier, dither, form,
            )


cdef inline void update_network(
    Table* tables, const double* sums, const double* by_output, real* gradients, real multiplier,
    real dither, int form,
) noexcept nogil:
    """Learn from the derivative in each output, and leave the `gradients` of `update_factors`."""
    cdef Py_ssize_t j, n_factors = tables[FACTORS].n_outputs, stride = tables[FACTORS].stride
    cdef real* u = <real*>tables[OUTPUT].scratch
    cdef real* by_top = u + tables[OUTPUT].stride
    cdef real* by_unit = by_top + tables[OUTPUT].stride
    cdef real* by_u = <real*>tables[HIDDEN].scratch + tables[HIDDEN].stride
    cdef real* by_h = <real*>tables[HIDDEN_BIAS].scratch
    cdef real* by_s = <real*>tables[FIRST_BIAS].scratch
    cdef real one = 1
    memset(by_top, 0, tables[OUTPUT].stride * sizeof(real))
    for j in range(tables[OUTPUT].n_features):
        by_unit[j] = <real>by_output[j]
    update_layer(&tables[OUTPUT], by_unit, multiplier, dither, form)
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
