# A table of state: for each feature, z of every output and then n of every output.

cdef struct Table:
    void* cells  # followed by a spare line, so that lanes may run past the last feature
    Py_ssize_t n_outputs
    Py_ssize_t cell_size  # the bytes of one feature
    double* scale
    void* rules  # one for each line of outputs
    bint root  # every exponent is one half
    void* scratch
    # The columns of a coming row. Only a dozen reads from memory can be under way at once, so
    # their cells are asked for a few at a time, wherever the arithmetic has to wait anyway.
    const int64_t* wanted
    const int64_t* wanted_end
    # Initial weights: for each model, equally likely pieces (start, width) of a distribution.
    const double* pieces
    Py_ssize_t n_pieces, outputs_per_model
    uint64_t seed
    # A compact table stores some features only, and then one cell of zeros for the rest.
    const int64_t* stored
    const int64_t* directory  # where each run of 2**shift columns begins in `stored`
    Py_ssize_t n_stored
    int shift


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


cdef int open_table(Table* table, source, Py_ssize_t longest, list owner) except -1:
    """Point at a `skftrl._table.Table`, with scratch for rows of up to `longest` entries."""
    memset(table, 0, sizeof(Table))
    table.root = True
    if source is None:
        return 0
    owner.append(source)  # another thread may give the model a new table while we read this one
    cdef cnp.ndarray cells = source.cells
    cdef Py_ssize_t k, n_outputs = cells.shape[2], real_size = cnp.PyArray_ITEMSIZE(cells)
    cdef Py_ssize_t n_lines = round_up(n_outputs * real_size, LINE) // LINE
    cdef const double* given = doubles(source.rules, 7 * n_outputs)
    table.cells = floats(cells, 0)
    table.n_outputs, table.cell_size = n_outputs, 2 * n_outputs * real_size
    table.scale = doubles(source.scale, 1)
    table.rules = allocate(owner, n_lines * RULE_SIZE * real_size)
    table.scratch = allocate(owner, 2 * n_lines * (longest + 4) * LINE)
    if real_size == 4:
        spread_rules(<float*>table.rules, given, n_outputs)
    else:
        spread_rules(<double*>table.rules, given, n_outputs)
    for k in range(n_outputs):
        table.root &= given[n_outputs + k] == -0.5
    cdef cnp.ndarray pieces = source.pieces
    if pieces is not None:
        table.pieces, table.n_pieces = doubles(pieces, 2), pieces.shape[1]
        table.outputs_per_model, table.seed = n_outputs // pieces.shape[0], source.seed
    if source.index is not None:
        stored, directory, table.shift = source.index
        table.stored, table.n_stored = <int64_t*>address(stored, cnp.NPY_INT64, 0), len(stored)
        table.directory = <int64_t*>address(directory, cnp.NPY_INT64, 2)
    return 0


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
        if output == table.outputs_per_model:
            output = 0
            pieces += 2 * table.n_pieces
        if cell[k] == 0 and cell[table.n_outputs + k] == 0:
            place = uniform(seed, output) * table.n_pieces
            piece = <Py_ssize_t>place
            w = pieces[2 * piece] + pieces[2 * piece + 1] * (place - piece)
            rule = rule_of(<const real*>table.rules, k)
            w *= strength(<real>0, rule, table.root) + rule[L2]
            cell[k] = finite(<real>(0 - w / table.scale[0]))
        output += 1


cdef inline void draw_if_unseen(const Table* table, real* cell, int64_t feature) noexcept nogil:
    if cell[table.n_outputs] == 0 and cell[0] == 0:
        draw_cell(table, cell, feature)


def drawn_cells(source, const int64_t[::1] features):
    """The cells that these features would get on their first appearance."""
    cdef list owner = []
    cdef Table table
    open_table(&table, source, 0, owner)
    result = np.zeros((len(features), 2, table.n_outputs), source.cells.dtype)
    cdef char* cells = <char*>floats(result, 0)
    cdef Py_ssize_t i
    for i in range(len(features) if table.pieces != NULL else 0):
        if is_wide(result):
            draw_cell(&table, <double*>(cells + i * table.cell_size), features[i])
        else:
            draw_cell(&table, <float*>(cells + i * table.cell_size), features[i])
    return result


def derive(source, const real[:, :, ::1] cells):
    """The weights and r(n) of some cells, under a table's rules and scale."""
    cdef list owner = []
    cdef Table table
    open_table(&table, source, 0, owner)
    if cells.shape[1] != 2 or cells.shape[2] * 2 * <Py_ssize_t>sizeof(real) != table.cell_size:
        raise ValueError("The cells do not belong to this table.")
    result = np.empty((2, len(cells), table.n_outputs), source.cells.dtype)
    cdef real[:, :, ::1] out = result
    cdef Py_ssize_t i, k
    with nogil:
        for i in range(cells.shape[0]):
            for k in range(table.n_outputs):
                out[0, i, k] = read(
                    cells[i, 0, k], cells[i, 1, k], &out[1, i, k],
                    rule_of(<const real*>table.rules, k), <real>table.scale[0], table.root,
                )
    return result


def is_seen(const real[:, :, ::1] cells):
    """For each feature, whether any of its z and n is not 0."""
    result = np.empty(len(cells), np.bool_)
    cdef unsigned char[::1] seen = result
    cdef Py_ssize_t i, k
    cdef bint found
    with nogil:
        for i in range(cells.shape[0]):
            found = False
            for k in range(cells.shape[2]):
                found |= (cells[i, 0, k] != 0) | (cells[i, 1, k] != 0)
            seen[i] = found
    return result
