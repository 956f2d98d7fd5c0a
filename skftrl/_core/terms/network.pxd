# The network of a neural factorization machine (He and Chua, 2017), on the factors' sums:
#
#     u = [relu(s + first bias), pairs]      h = relu(hidden @ u + hidden bias)      output @ [u, h]
#
# The two biases, `hidden` and `output` are layers of layers.pxd.

from ..codes cimport FIRST_BIAS, HIDDEN, HIDDEN_BIAS, OUTPUT
from ..context cimport LoopContext
from ..memory cimport real
from ..table cimport Table
from ..update cimport at_least
from .factors cimport pairs_of
from .layers cimport VALUES, by_unit, forward_layer, read_bias, update_bias, update_layer
from .vectors cimport vector_stride


cdef inline void fill_inputs(
    const real* restrict sums, real* restrict u, real* restrict top, Py_ssize_t n_factors
) noexcept nogil:
    """`u` holds the first bias. The output layer reads it too, in `top`."""
    cdef Py_ssize_t j, stride = vector_stride(n_factors, sizeof(real))
    for j in range(n_factors):
        top[j] = u[j] = at_least(<real>(u[j] + sums[j]), <real>0)
    for j in range(n_factors):
        top[n_factors + j] = u[n_factors + j] = pairs_of(sums, stride, j)


cdef inline void add_and_rectify(
    real* restrict values, const real* restrict more, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(size):
        values[j] = at_least(<real>(values[j] + more[j]), <real>0)


cdef inline void forward_network(
    Table* tables, const real* sums, double* outputs, Py_ssize_t n_factors, Py_ssize_t n_hidden,
    int form,
) noexcept nogil:
    """Add the network's part to each of the outputs."""
    cdef Py_ssize_t j, n_outputs = tables[OUTPUT].n_features
    cdef real* u = <real*>tables[HIDDEN].scratch
    cdef real* top = <real*>tables[OUTPUT].scratch
    cdef real* h = top + 2 * n_factors
    read_bias(&tables[FIRST_BIAS], u, n_factors, form)
    read_bias(&tables[HIDDEN_BIAS], h, n_hidden, form)
    fill_inputs(sums, u, top, n_factors)
    add_and_rectify(h, forward_layer(&tables[HIDDEN], u, n_hidden, 2 * n_factors, form), n_hidden)
    cdef const real* values = forward_layer(
        &tables[OUTPUT], top, n_outputs, 2 * n_factors + n_hidden, form
    )
    for j in range(n_outputs):
        outputs[j] += values[j]


cdef inline void through_relu(
    const real* restrict values, const real* restrict by_values, real* restrict by_inputs,
    Py_ssize_t size,
) noexcept nogil:
    cdef Py_ssize_t j
    cdef real derivative
    for j in range(size):
        derivative = by_values[j]
        by_inputs[j] = derivative if values[j] > 0 else <real>0


cdef inline void fill_gradients(
    const real* restrict sums, const real* restrict by_s, const real* restrict by_pairs,
    real* restrict gradients, Py_ssize_t n_factors,
) noexcept nogil:
    cdef Py_ssize_t j, stride = vector_stride(n_factors, sizeof(real))
    for j in range(n_factors):
        gradients[j] = by_s[j] + by_pairs[j] * sums[j]
    for j in range(n_factors):
        gradients[stride + j] = by_pairs[j]


cdef inline void update_network(
    LoopContext* ctx, real dither, Py_ssize_t n_factors, Py_ssize_t n_hidden, int form
) noexcept nogil:
    """Learn from `ctx.gradients`, and leave `ctx.factor_gradients`."""
    cdef Table* tables = ctx.tables
    cdef Py_ssize_t j, n_outputs = tables[OUTPUT].n_features
    cdef Py_ssize_t n_inputs = 2 * n_factors, n_top = n_inputs + n_hidden
    cdef real* top = <real*>tables[OUTPUT].scratch
    cdef real* by_top = top + vector_stride(n_top, sizeof(real))
    cdef real* by_output = by_unit(top, VALUES, n_outputs, n_top)
    cdef real* by_u = <real*>tables[HIDDEN].scratch + vector_stride(n_inputs, sizeof(real))
    cdef real* by_h = <real*>tables[HIDDEN_BIAS].scratch
    cdef real* by_s = <real*>tables[FIRST_BIAS].scratch
    cdef real multiplier = <real>ctx.multipliers[0]
    for j in range(vector_stride(n_top, sizeof(real))):
        by_top[j] = 0
    for j in range(n_outputs):
        by_output[j] = <real>ctx.gradients[j]
    update_layer(&tables[OUTPUT], by_output, n_outputs, n_top, multiplier, dither, form)
    through_relu(top + n_inputs, by_top + n_inputs, by_h, n_hidden)
    for j in range(n_inputs):
        by_u[j] = by_top[j]
    update_layer(&tables[HIDDEN], by_h, n_hidden, n_inputs, multiplier, dither, form)
    through_relu(top, by_u, by_s, n_factors)
    fill_gradients(
        <const real*>ctx.factor_sums, by_s, by_u + n_factors, <real*>ctx.factor_gradients, n_factors
    )
    update_bias(&tables[HIDDEN_BIAS], by_h, n_hidden, multiplier, dither, form)
    update_bias(&tables[FIRST_BIAS], by_s, n_factors, multiplier, dither, form)
