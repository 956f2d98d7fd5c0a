# A table of state. A feature's cell holds z of every output, and then n of every output.
# The cell of a compact table holds only the weight of every output.

cdef struct Table:
    void* cells  # followed by a spare line, so that lanes may run past the last cell
    Index index
    Py_ssize_t n_outputs
    Py_ssize_t real_size, cell_size  # in bytes
    double* scale  # of forgetting
    void* rules  # one for each line of outputs
    bint root  # every exponent is one half
    void* scratch
    # The slots of a coming row. Only a dozen reads from memory can be under way at once, so
    # their cells are prefetched a few at a time, wherever the arithmetic has to wait anyway.
    # For one output in sparse storage, the slow part is the index, so its buckets are instead.
    const void* pending_base
    const int64_t* pending
    const int64_t* pending_end
    # Initial weights: for each candidate, equally likely pieces (start, width) of a distribution.
    const double* pieces
    Py_ssize_t n_pieces, outputs_per_candidate
    uint64_t seed


cdef void spread_rules(real* rules, const double* given, Py_ssize_t n_outputs) noexcept:
    """From one column of hyperparameters for each output to one for each lane."""
    cdef Py_ssize_t lanes = LINE // sizeof(real), k, output
    cdef real* rule
    for k in range(round_up(n_outputs, lanes)):
        rule = &rules[k // lanes * RULE_SIZE + k % lanes]
        output = min(k, n_outputs - 1)
        rule[INVERSE_RATE] = <real>(1 / given[output])
        rule[EXPONENT] = <real>-given[n_outputs + output]
        rule[BETA] = <real>given[2 * n_outputs + output]
        rule[ACCUMULATOR] = <real>given[3 * n_outputs + output]
        rule[L1] = <real>given[4 * n_outputs + output]
        rule[L2] = <real>given[5 * n_outputs + output]
        rule[SHRINKAGE] = <real>given[6 * n_outputs + output]
        rule[IN_USE] = k < n_outputs
        set_bounds(rule)


cdef int open_storage(Table* table, source, list owner) except -1:
    """Point at the cells of a `Table` or a `CompactTable` of `skftrl._model`, or of None."""
    memset(table, 0, sizeof(Table))
    table.root = True
    if source is None:
        return 0
    storage = source.storage
    # Another thread may give the model a new table, or the table new storage, while we read.
    owner.append((source, storage))
    cdef cnp.ndarray cells = storage.cells
    table.pending_base = table.cells = floats(cells, 0)
    table.n_outputs, table.real_size = cells.shape[2], cnp.PyArray_ITEMSIZE(cells)
    table.cell_size = cells.shape[1] * table.n_outputs * table.real_size
    index = storage.index
    if index is not None:
        open_index(&table.index, index)
    return 0


cdef int open_table(Table* table, source, list owner) except -1:
    """Point at a `Table`: its cells, and also its rules and initial weights."""
    open_storage(table, source, owner)
    if source is None:
        return 0
    cdef Py_ssize_t k, n_outputs = table.n_outputs
    cdef const double* given = doubles(source.rules, 7 * n_outputs)
    table.scale = doubles(source.scale, 1)
    table.rules = allocate(owner, count_lines(table) * RULE_SIZE * table.real_size)
    if table.real_size == 4:
        spread_rules(<float*>table.rules, given, n_outputs)
    else:
        spread_rules(<double*>table.rules, given, n_outputs)
    for k in range(n_outputs):
        table.root &= given[n_outputs + k] == -0.5
    cdef cnp.ndarray pieces = source.pieces
    if pieces is not None:
        table.pieces, table.n_pieces = doubles(pieces, 2), pieces.shape[1]
        table.outputs_per_candidate, table.seed = n_outputs // pieces.shape[0], source.seed
    return 0


cdef inline Py_ssize_t count_lines(const Table* table) noexcept nogil:
    """The lines of lanes that hold one number for each output."""
    return round_up(table.n_outputs * table.real_size, LINE) // LINE


cdef inline const real* rule_of(const real* rules, Py_ssize_t output) noexcept nogil:
    cdef Py_ssize_t lanes = LINE // sizeof(real)
    return &rules[output // lanes * RULE_SIZE + output % lanes]


cdef void draw_cell(const Table* table, real* cell, int64_t feature) noexcept nogil:
    """Write a feature's initial weights into z, where z and n are still 0."""
    cdef uint64_t seed = mix(table.seed, feature)
    cdef Py_ssize_t k, piece, output = 0
    cdef const double* pieces = table.pieces
    cdef const real* rule
    cdef double place, w
    for k in range(table.n_outputs):
        if output == table.outputs_per_candidate:
            output = 0
            pieces += 2 * table.n_pieces
        if cell[k] == 0 and cell[table.n_outputs + k] == 0:
            place = uniform(seed, output) * table.n_pieces
            piece = <Py_ssize_t>place
            w = pieces[2 * piece] + pieces[2 * piece + 1] * (place - piece)
            rule = rule_of(<const real*>table.rules, k)
            w *= inverse_step_size(<real>0, rule, table.root) + rule[L2]
            cell[k] = finite(<real>(0 - w / table.scale[0]))
        output += 1


cdef inline void draw_if_unseen(const Table* table, real* cell, int64_t feature) noexcept nogil:
    if cell[table.n_outputs] == 0 and cell[0] == 0:
        draw_cell(table, cell, feature)


cdef inline bint is_nonzero(const real* cell, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t k
    cdef bint found = False
    for k in range(size):
        found |= cell[k] != 0
    return found


def derive(source, const real[:, :, ::1] cells):
    """The weights and r(n) of some cells, under a table's rules and scale."""
    cdef list owner = []
    cdef Table table
    open_table(&table, source, owner)
    if cells.shape[1] != 2 or cells.shape[2] != table.n_outputs or sizeof(real) != table.real_size:
        raise ValueError("The cells do not belong to this table.")
    result = np.empty((2, len(cells), table.n_outputs), f"f{table.real_size}")
    cdef real[:, :, ::1] out = result
    cdef Py_ssize_t i, k
    with nogil:
        for i in range(cells.shape[0]):
            for k in range(table.n_outputs):
                out[0, i, k] = weight(
                    cells[i, 0, k], cells[i, 1, k], &out[1, i, k],
                    rule_of(<const real*>table.rules, k), <real>table.scale[0], table.root,
                )
    return result


def are_nonzero(const real[:, :, ::1] cells):
    """For each cell, whether any of its numbers is not 0."""
    result = np.empty(len(cells), np.bool_)
    cdef unsigned char[::1] found = result
    cdef Py_ssize_t i, size = cells.shape[1] * cells.shape[2]
    with nogil:
        for i in range(cells.shape[0]):
            if size == 2:  # as a constant, for the commonest case
                found[i] = is_nonzero(&cells[i, 0, 0], 2)
            else:
                found[i] = is_nonzero(&cells[i, 0, 0], size)
    return result
