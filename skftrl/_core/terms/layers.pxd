# A layer of the network: a dense table in which each unit's weights are one vector of vectors.pxd.
#
# Each step is told the layer's numbers of units and of inputs, so that those can be constants.

from ..memory cimport LINE, LINE_FLOATS, add_up, real
from ..table cimport Table, scale_of
from ..update cimport COMPACT, add_to_z
from .vectors cimport Penalty, add_to_vector_n, penalty_of, find_factors, vector_part, vector_stride


# A layer's scratch holds its inputs, and after `stride` numbers the loss's derivative in them, with
# padding that stays 0. Then come these arrays, so that what each unit needs once vectorises.
cdef enum:
    VALUES, FACTORS_OF_Z, ALONG, PULL, BACK, ACTIVE, PRODUCTS
    UNIT_SCRATCH = PRODUCTS + 4


cdef inline real* by_unit(
    real* inputs, int array, Py_ssize_t n_units, Py_ssize_t n_inputs
) noexcept nogil:
    return inputs + 2 * vector_stride(n_inputs, sizeof(real)) + array * n_units


cdef inline void add_products(
    const real* restrict z, const real* restrict inputs, real* restrict sums, Penalty penalty,
    int form,
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(LINE // 2 // <Py_ssize_t>sizeof(real)):
        sums[j] += vector_part(z[j], penalty, form) * inputs[j]


cdef inline void multiply_units(
    const real* restrict z, const real* restrict inputs, real* restrict products, Py_ssize_t side,
    Py_ssize_t stride, Penalty penalty, int form,
) noexcept nogil:
    """Leave four partial sums of z times the inputs, for each of one or four units.

    They are counted as a square with this `side`, as only loops of two are unrolled in time.
    """
    cdef Py_ssize_t i, j, k, first = 0, half = LINE // 2 // sizeof(real)
    cdef const real* part
    cdef real sums[2][2][LINE_FLOATS]
    for i in range(side):
        for k in range(side):
            for j in range(half):
                sums[i][k][j] = 0
    while first + 2 * half <= stride:
        for _ in range(2):
            for i in range(side):
                for k in range(side):
                    part = z + (2 * i + k) * stride + first
                    add_products(part, inputs + first, sums[i][k], penalty, form)
            first += half
    if first < stride:
        for i in range(side):
            for k in range(side):
                part = z + (2 * i + k) * stride + first
                add_products(part, inputs + first, sums[i][k], penalty, form)
    for i in range(side):
        for k in range(side):
            for j in range(4):
                products[4 * (2 * i + k) + j] = (
                    sums[i][k][j] + sums[i][k][j + 4] if real is float else sums[i][k][j]
                )


cdef inline real add_four(const real* parts) noexcept nogil:
    return (parts[0] + parts[1]) + (parts[2] + parts[3])


cdef inline const real* weigh_units(
    const Table* layer, real* inputs, Py_ssize_t n_units, Py_ssize_t n_inputs, int form
) noexcept nogil:
    """Each unit's `vector_factor`, which stays in the scratch for the update."""
    cdef real* factors = by_unit(inputs, FACTORS_OF_Z, n_units, n_inputs)
    cdef real scale = <real>scale_of(layer, form)
    find_factors(<const real*>layer.roots, factors, n_units, <const real*>layer.params, scale, form)
    return factors


cdef inline const real* forward_layer(
    const Table* layer, real* inputs, Py_ssize_t n_units, Py_ssize_t n_inputs, int form
) noexcept nogil:
    """Each unit's weights times the inputs."""
    cdef Py_ssize_t unit, n_in_fours = n_units // 4 * 4
    cdef Py_ssize_t stride = vector_stride(n_inputs, sizeof(real))
    cdef const real* z = <const real*>layer.cells
    cdef const real* factors = weigh_units(layer, inputs, n_units, n_inputs, form)
    cdef real* values = by_unit(inputs, VALUES, n_units, n_inputs)
    cdef real* products = by_unit(inputs, PRODUCTS, n_units, n_inputs)
    cdef Penalty penalty = penalty_of(layer, <const real*>layer.params, form)
    for unit in range(0, n_in_fours, 4):
        multiply_units(z + unit * stride, inputs, products + 4 * unit, 2, stride, penalty, form)
    for unit in range(n_in_fours, n_units):
        multiply_units(z + unit * stride, inputs, products + 4 * unit, 1, stride, penalty, form)
    for unit in range(n_units):
        values[unit] = factors[unit] * add_four(products + 4 * unit)
    return values


cdef inline void read_bias(
    const Table* bias, real* restrict values, Py_ssize_t size, int form
) noexcept nogil:
    cdef const real* z = <const real*>bias.cells
    cdef Penalty penalty = penalty_of(bias, <const real*>bias.params, form)
    cdef real factor = weigh_units(bias, <real*>bias.scratch, 1, size, form)[0]
    cdef Py_ssize_t j
    for j in range(size):
        values[j] = factor * vector_part(z[j], penalty, form)


cdef inline void plan_unit_steps(
    const real* restrict gradients, real* restrict roots, const real* restrict factors,
    real* restrict along, real* restrict pull, real* restrict back, Py_ssize_t n_units,
    real inputs_square, real multiplier, const real* restrict params, real scale, int form,
) noexcept nogil:
    """Add to each unit's n. Its z is to change by `along * inputs + pull * vector_part(z)`."""
    cdef Py_ssize_t unit
    cdef real square, sigma, unscale = <real>1 / scale
    for unit in range(n_units):
        square = gradients[unit] * gradients[unit] * inputs_square
        sigma = add_to_vector_n(&roots[unit], square, params, scale, form)
        along[unit] = multiplier * unscale * gradients[unit]
        pull[unit] = -sigma * (unscale * factors[unit])
        back[unit] = gradients[unit] * factors[unit]


cdef inline void step_inputs(
    real* restrict z, const real* restrict inputs, real* restrict by_inputs, real along, real pull,
    real back, Penalty penalty, real dither, Py_ssize_t width, int form,
) noexcept nogil:
    cdef Py_ssize_t j
    cdef real part
    for j in range(width):
        part = vector_part(z[j], penalty, form)
        by_inputs[j] += back * part
        z[j] = add_to_z(z[j], <real>(along * inputs[j] + pull * part), dither)


cdef inline void update_some_inputs(
    const Table* layer, Py_ssize_t n_units, Py_ssize_t stride, Py_ssize_t n_active, real dither,
    Py_ssize_t first, Py_ssize_t n_parts, Py_ssize_t width, int form,
) noexcept nogil:
    """Update one or two groups of `width` inputs, whose derivatives can stay in registers."""
    cdef Py_ssize_t i, j, k, unit, cell_size = layer.cell_size
    cdef real* scratch = <real*>layer.scratch
    cdef char* cells = <char*>layer.cells + first * sizeof(real)
    cdef const int* active = <const int*>by_unit(scratch, ACTIVE, n_units, stride)
    cdef const real* alongs = by_unit(scratch, ALONG, n_units, stride)
    cdef const real* pulls = by_unit(scratch, PULL, n_units, stride)
    cdef const real* backs = by_unit(scratch, BACK, n_units, stride)
    cdef Penalty penalty = penalty_of(layer, <const real*>layer.params, form)
    cdef real* z
    cdef real along, pull, back
    cdef real inputs[2][LINE_FLOATS]
    cdef real by_inputs[2][LINE_FLOATS]
    for k in range(n_parts):
        for j in range(width):
            inputs[k][j] = scratch[first + k * width + j]
            by_inputs[k][j] = scratch[stride + first + k * width + j]
    for i in range(n_active):
        unit = active[i]
        z = <real*>(cells + unit * cell_size)
        along, pull, back = alongs[unit], pulls[unit], backs[unit]
        for k in range(n_parts):
            step_inputs(
                z + k * width, inputs[k], by_inputs[k], along, pull, back, penalty, dither, width,
                form,
            )
    for k in range(n_parts):
        for j in range(width):
            scratch[stride + first + k * width + j] = by_inputs[k][j]


cdef inline real mean_square(const real* inputs, Py_ssize_t n_inputs) noexcept nogil:
    cdef real squares[4]
    cdef Py_ssize_t stride = vector_stride(n_inputs, sizeof(real))
    multiply_units(inputs, inputs, &squares[0], 1, stride, Penalty(1, 0), COMPACT)
    return add_four(&squares[0]) * (<real>1 / n_inputs)


cdef inline Py_ssize_t list_active(
    const real* restrict gradients, int* restrict active, Py_ssize_t n_units
) noexcept nogil:
    """The units that have a gradient. A branch on each relu could not be predicted."""
    cdef Py_ssize_t unit
    cdef unsigned int n_active = 0, is_active
    for unit in range(n_units):
        active[unit] = gradients[unit] != 0
    for unit in range(n_units):
        is_active = active[unit]
        active[n_active] = <int>unit
        n_active += is_active
    return n_active


cdef inline void update_layer(
    const Table* layer, const real* gradients, Py_ssize_t n_units, Py_ssize_t n_inputs,
    real multiplier, real dither, int form,
) noexcept nogil:
    """Update a layer. The gradient of a unit's weights is the unit's gradient times the inputs."""
    cdef Py_ssize_t n_active, first = 0, line = LINE // sizeof(real)
    cdef Py_ssize_t stride = vector_stride(n_inputs, sizeof(real))
    cdef real* inputs = <real*>layer.scratch
    cdef int* active = <int*>by_unit(inputs, ACTIVE, n_units, stride)
    plan_unit_steps(
        gradients, <real*>layer.roots, by_unit(inputs, FACTORS_OF_Z, n_units, stride),
        by_unit(inputs, ALONG, n_units, stride), by_unit(inputs, PULL, n_units, stride),
        by_unit(inputs, BACK, n_units, stride), n_units, mean_square(inputs, n_inputs), multiplier,
        <const real*>layer.params, <real>scale_of(layer, form), form,
    )
    n_active = list_active(gradients, active, n_units)
    while first + 2 * line <= stride:
        update_some_inputs(layer, n_units, stride, n_active, dither, first, 2, line, form)
        first += 2 * line
    while first < stride:
        update_some_inputs(layer, n_units, stride, n_active, dither, first, 1, line // 2, form)
        first += line // 2


cdef inline void update_bias(
    const Table* bias, const real* gradients, Py_ssize_t size, real multiplier, real dither,
    int form,
) noexcept nogil:
    """A bias is like a unit with the gradient 1, whose inputs are its `gradients`."""
    cdef real* z = <real*>bias.cells
    cdef real* factor = by_unit(<real*>bias.scratch, FACTORS_OF_Z, 1, size)
    cdef const real* params = <const real*>bias.params
    cdef Penalty penalty = penalty_of(bias, params, form)
    cdef real one = 1, along, pull, back, change
    plan_unit_steps(
        &one, <real*>bias.roots, factor, &along, &pull, &back, 1, mean_square(gradients, size),
        multiplier, params, <real>penalty.scale, form,
    )
    cdef Py_ssize_t j
    for j in range(size):
        change = along * gradients[j] + pull * vector_part(z[j], penalty, form)
        z[j] = add_to_z(z[j], change, dither)
