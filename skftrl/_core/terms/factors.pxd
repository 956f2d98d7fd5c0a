# The factors: a vector v for each feature, from which come the pairs of a factorization machine.
#
# For each factor, a row has s = sum(x * v) and q = sum((x * v)**2). Then (s**2 - q) / 2 is the sum
# over all pairs i < j of (x[i] * v[i]) * (x[j] * v[j]), at a cost that follows the row's length.
#
# `sums` holds s of every factor and, after `stride` numbers, q. Likewise, `gradients` holds the
# loss's derivatives `by_sum` and `by_pairs`. The gradient of an entry's vector is then
#
#     x * d + shrinkage * v,    where d = by_sum - by_pairs * x * v
#
# Each step visits a vector once. What an entry needs only once, such as a root or a division, is
# worked out beforehand for the whole row, in flat loops that vectorise.

from libc.stdint cimport int64_t

from ..memory cimport LINE, LINE_FLOATS, add_up, prefetch, prefetch_bytes, real, round_up, unlikely
from ..rows cimport Row
from ..table cimport Table, cell_at, draw_vector, is_unseen, prefetch_some, scale_of
from ..update cimport COMPACT, SHRINKAGE, add_to_z, at_most, divisor
from .vectors cimport Penalty, add_to_vector_n, penalty_of, find_factors, vector_part


# The table's scratch holds these arrays, with a number for each entry. See `plan_steps`.
cdef enum:
    ROOTS, FACTORS_OF_Z, OWN, PULL, FACTOR_SCRATCH


cdef inline real* by_entry(real* scratch, int array, Py_ssize_t size) noexcept nogil:
    return scratch + array * round_up(size + LINE_FLOATS, LINE_FLOATS)


cdef inline Py_ssize_t padded(Py_ssize_t size) noexcept nogil:
    """Flat loops run over so many entries, so that none is left over for scalar code."""
    return round_up(size, LINE_FLOATS // 2)


cdef inline void prefetch_pending_vectors(Table* table) noexcept nogil:
    while table.pending < table.pending_end:
        prefetch_bytes(cell_at(table, table.pending[0]), table.cell_size)
        table.pending += 1


cdef inline void prefetch_factors_next(
    Table* table, const int64_t* slots, Py_ssize_t size
) noexcept nogil:
    """As `prefetch_next`. The forward step asks for one coming vector at each of its own."""
    prefetch_pending_vectors(table)
    table.pending, table.pending_end = slots, slots + size


cdef inline const int64_t* coming_slots(const Table* table, const Row* row) noexcept nogil:
    """The start of a row's slots, which have room for the longest row.

    Past that row's end they mean nothing, but it does no harm to prefetch any address.
    """
    return table.pending if table.pending < table.pending_end else row.slots


cdef inline void weigh_factors(
    const Table* table, const Row* row, real* scratch, bint draws, int form
) noexcept nogil:
    """Leave each entry's root and `vector_factor` in the scratch, and draw the new vectors."""
    cdef Py_ssize_t i = 0, j, k, size = row.size
    cdef const int64_t* slots = row.slots
    cdef const real* stored = <const real*>table.roots
    cdef const int64_t* pending = table.pending
    cdef const int64_t* end = table.pending_end if table.is_large else pending
    cdef real* roots = by_entry(scratch, ROOTS, size)
    cdef real* z
    while i < size:  # past the row's end this reads slot 0
        for j in range(2):
            for k in range(2):
                roots[i + 2 * j + k] = stored[slots[i + 2 * j + k]]
        i += 4
        pending = prefetch_some(stored, 1, pending, end, 4)
    for j in range(LINE_FLOATS // 2):
        roots[size + j] = 1  # so that the padding does not look new
    cdef bint may_have_new = find_factors(
        roots, by_entry(scratch, FACTORS_OF_Z, size), padded(size), <const real*>table.params,
        <real>scale_of(table, form), form,
    )
    if draws and unlikely(may_have_new):
        for i in range(size):
            z = <real*>cell_at(table, slots[i])
            if is_unseen(z, &roots[i]):
                draw_vector(table, z, row.columns[i])


cdef inline void add_products(
    const real* restrict z, real factor, real x, real* restrict s, real* restrict q,
    Penalty penalty, Py_ssize_t width, int form,
) noexcept nogil:
    cdef Py_ssize_t j
    cdef real product
    for j in range(width):
        product = factor * vector_part(z[j], penalty, form) * x
        s[j] += product
        q[j] += product * product


cdef inline void forward_some_factors(
    const Table* table, const Row* row, const real* x, real* sums, Py_ssize_t stride,
    Py_ssize_t first, Py_ssize_t n_parts, Py_ssize_t width, int form,
) noexcept nogil:
    """Compute the sums of one or two groups of `width` factors, which can stay in registers."""
    cdef Py_ssize_t i = 0, j, k, size = row.size, cell_size = stride * sizeof(real)
    cdef const int64_t* slots = row.slots
    cdef const int64_t* coming = coming_slots(table, row)
    cdef const char* cells = <const char*>table.cells + first * sizeof(real)
    cdef const real* factors = by_entry(<real*>table.scratch, FACTORS_OF_Z, size)
    cdef const real* z
    cdef Penalty penalty = penalty_of(table, <const real*>table.params, form)
    cdef real factor
    cdef real s[2][LINE_FLOATS]
    cdef real q[2][LINE_FLOATS]
    for k in range(n_parts):
        for j in range(width):
            s[k][j] = q[k][j] = 0
    while i < size:  # past the row's end x is 0
        for _ in range(2):
            z = <const real*>(cells + slots[i] * cell_size)
            factor = <real>1 if form == COMPACT else factors[i]
            for k in range(n_parts):
                add_products(z + k * width, factor, x[i], s[k], q[k], penalty, width, form)
                prefetch(cells + coming[i] * cell_size + k * LINE)
            i += 1
    for k in range(n_parts):
        for j in range(width):
            sums[first + k * width + j] = s[k][j]
        for j in range(width):
            sums[stride + first + k * width + j] = q[k][j]


cdef inline void forward_factors(
    Table* table, const Row* row, const real* x, real* sums, bint draws, Py_ssize_t stride, int form
) noexcept nogil:
    cdef Py_ssize_t first = 0, line = LINE // sizeof(real)
    if form != COMPACT:
        weigh_factors(table, row, <real*>table.scratch, draws, form)
    while first + 2 * line <= stride:
        forward_some_factors(table, row, x, sums, stride, first, 2, line, form)
        first += 2 * line
    if first + line <= stride:
        forward_some_factors(table, row, x, sums, stride, first, 1, line, form)
        first += line
    if first < stride:
        forward_some_factors(table, row, x, sums, stride, first, 1, line // 2, form)
    table.pending += min(row.size, table.pending_end - table.pending)
    prefetch_pending_vectors(table)  # `coming_slots` must not start within a row


cdef inline real mean_square_derivative(
    const real* restrict sums, const real* restrict gradients, Py_ssize_t size,
    Py_ssize_t n_factors, Py_ssize_t stride,
) noexcept nogil:
    """The mean of d**2 over the factors and over a row's `size` entries, which s and q give."""
    cdef Py_ssize_t j, first = 0, half = LINE // 2 // sizeof(real)
    cdef real totals[LINE_FLOATS]
    cdef real by_sum, by_pairs, share = <real>1 / max(size, 1), to_mean = <real>1 / n_factors
    for j in range(half):
        totals[j] = 0
    while first < stride:
        for j in range(half):
            by_sum, by_pairs = gradients[first + j], gradients[stride + first + j]
            totals[j] += by_sum * by_sum + share * by_pairs * (
                by_pairs * sums[stride + first + j] - <real>2 * by_sum * sums[first + j]
            )
        first += half
    cdef real mean = add_up(&totals[0], half) * to_mean
    return <real>0 if mean < 0 else mean


cdef inline void plan_steps(
    const real* restrict x, real* restrict roots, const real* restrict factors, real* restrict own,
    real* restrict pull, Py_ssize_t size, real mean_square, real multiplier, real by_all_pairs,
    const real* restrict params, real scale, bint has_network, int form,
) noexcept nogil:
    """Add to each entry's n, and find the two numbers that say how its z changes.

    FTRL adds `multiplier * gradient - sigma * v` to z. With `gain = multiplier / scale`, that is

        x * gain * by_sum + (own * gain * by_pairs + pull) * vector_part(z)

    Without a network, `by_all_pairs` is the same for all factors, so its term goes into `pull`.
    With one, a feature whose value is below 1 is shrunk that much less.
    """
    cdef Py_ssize_t i
    cdef real unscale = <real>1 / scale, square, below, shrinkage, sigma
    for i in range(size):
        square, below = x[i] * x[i], divisor(roots[i], params, scale, form)
        shrinkage = multiplier * params[SHRINKAGE]
        if has_network:
            shrinkage *= at_most(square, <real>1)
        sigma = add_to_vector_n(&roots[i], <real>(square * mean_square), params, scale, form)
        # Shrinkage is not in n, so nothing else would keep a large one from overshooting 0.
        pull[i] = at_most(<real>(shrinkage - sigma), below) * (unscale * factors[i])
        if has_network:
            own[i] = -square * factors[i]
        else:
            pull[i] -= square * factors[i] * (multiplier * unscale * by_all_pairs)


cdef inline void step_factors(
    real* restrict z, const real* restrict by_sum, const real* restrict by_pairs, real x, real own,
    real pull, Penalty penalty, real dither, Py_ssize_t width, bint has_network, int form,
) noexcept nogil:
    cdef Py_ssize_t j
    cdef real change
    for j in range(width):
        change = own * by_pairs[j] + pull if has_network else pull
        change = x * by_sum[j] + change * vector_part(z[j], penalty, form)
        z[j] = add_to_z(z[j], change, dither)


cdef inline void update_some_factors(
    const Table* table, const Row* row, const real* x, const real* gradients, real gain,
    real dither, Py_ssize_t stride, Py_ssize_t first, Py_ssize_t n_parts, Py_ssize_t width,
    bint has_network, int form,
) noexcept nogil:
    """Update one or two groups of `width` factors, whose gradients can stay in registers."""
    cdef Py_ssize_t i, j, k, size = row.size, cell_size = stride * sizeof(real)
    cdef const int64_t* slots = row.slots
    cdef char* cells = <char*>table.cells + first * sizeof(real)
    cdef real* stored_roots = <real*>table.roots
    cdef const real* roots = by_entry(<real*>table.scratch, ROOTS, size)
    cdef const real* owns = by_entry(<real*>table.scratch, OWN, size)
    cdef const real* pulls = by_entry(<real*>table.scratch, PULL, size)
    cdef Penalty penalty = penalty_of(table, <const real*>table.params, form)
    cdef real value, own, pull
    cdef int64_t slot
    cdef real by_sum[2][LINE_FLOATS]
    cdef real by_pairs[2][LINE_FLOATS]
    for k in range(n_parts):
        for j in range(width):
            by_sum[k][j] = gain * gradients[first + k * width + j]
            by_pairs[k][j] = gain * gradients[stride + first + k * width + j]
    for i in range(size):
        slot, value, own, pull = slots[i], x[i], owns[i] if has_network else <real>0, pulls[i]
        for k in range(n_parts):
            step_factors(
                <real*>(cells + slot * cell_size) + k * width, by_sum[k], by_pairs[k], value, own,
                pull, penalty, dither, width, has_network, form,
            )
        stored_roots[slot] = roots[i]


cdef inline void update_factors(
    const Table* table, const Row* row, const real* x, const real* sums, const real* gradients,
    real multiplier, real dither, Py_ssize_t stride, bint has_network, int form,
) noexcept nogil:
    """A vector's n adds x**2 times the row's mean of d**2, which needs no visit to the vector."""
    cdef Py_ssize_t first = 0, line = LINE // sizeof(real), size = row.size
    cdef real* scratch = <real*>table.scratch
    cdef real scale = <real>scale_of(table, form), gain = multiplier * (<real>1 / scale)
    plan_steps(
        x, by_entry(scratch, ROOTS, size), by_entry(scratch, FACTORS_OF_Z, size),
        by_entry(scratch, OWN, size), by_entry(scratch, PULL, size), padded(size),
        mean_square_derivative(sums, gradients, size, table.n_outputs, stride), multiplier,
        gradients[stride], <const real*>table.params, scale, has_network, form,
    )
    while first + 2 * line <= stride:
        update_some_factors(
            table, row, x, gradients, gain, dither, stride, first, 2, line, has_network, form
        )
        first += 2 * line
    if first + line <= stride:
        update_some_factors(
            table, row, x, gradients, gain, dither, stride, first, 1, line, has_network, form
        )
        first += line
    if first < stride:
        update_some_factors(
            table, row, x, gradients, gain, dither, stride, first, 1, line // 2, has_network, form
        )


# A factorization machine adds the pairs of all factors to its margin.

cdef inline real pairs_of(const real* sums, Py_ssize_t stride, Py_ssize_t j) noexcept nogil:
    return (sums[j] * sums[j] - sums[stride + j]) * <real>0.5


cdef inline double forward_pairs(const real* sums, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t j, first = 0, half = LINE // 2 // sizeof(real)
    cdef real totals[LINE_FLOATS]
    for j in range(half):
        totals[j] = 0
    while first < stride:
        for j in range(half):
            totals[j] += pairs_of(sums, stride, first + j)
        first += half
    return add_up(&totals[0], half)


cdef inline void backward_pairs(
    const real* restrict sums, real gradient, real* restrict gradients, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(stride):
        gradients[j], gradients[stride + j] = gradient * sums[j], gradient
