"""The merge of tables, against the formula written out."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skftrl._dask import merge
from skftrl._model.index import Index, dense, hash_map
from skftrl._model.shape import TableShape
from skftrl._model.storage import Storage
from skftrl._model.table import FTRLParams, Table, root_of

RULE = FTRLParams(learning_rate=0.3, beta=0.5, initial_accumulator=0.1, l1=0.2, l2=0.4)


def inverse_step_size(rule, n):
    grown = (rule.initial_accumulator + n) ** -rule.learning_rate_power
    return (rule.beta + grown) / rule.learning_rate


def new_table(n_features, rule, n_outputs=1, dtype=np.float64, is_sparse=False, **initial):
    shape = TableShape(n_features, n_outputs, np.dtype(dtype))
    storage = Storage(shape, Index(hash_map(n_features) if is_sparse else dense(n_features)))
    return Table(storage, [rule], **initial)


def cells_of(table):
    """For each feature, z and n of every output."""
    z, roots = table.shape.split(table.storage.take(np.arange(table.shape.n_features)))
    n = roots * (roots + 2 * table.params[0].initial_accumulator ** 0.5)
    return np.stack([z, n], axis=1)


def holding(table, features, cells):
    """A copy in which these features have these z and n."""
    result, cells = table.copy(), np.reshape(cells, (len(features), 2, table.shape.n_outputs))
    roots = root_of(cells[:, 1].astype(float), table.params[0].initial_accumulator)
    result.storage.put(np.asarray(features), table.shape.joined(cells[:, 0], roots))
    return result


def trained(table, share, seed):
    """A copy in which some features have moved."""
    rng = np.random.default_rng(seed)
    moved = rng.permutation(np.flatnonzero(rng.random(table.shape.n_features) < share))
    shape = (len(moved), table.shape.n_outputs)
    steps = np.stack([rng.normal(size=shape), rng.exponential(size=shape)], axis=1)
    return holding(table, moved, cells_of(table)[moved] + steps)


def tables(rule=RULE, n_features=50, n_outputs=1, dtype=np.float64, n_copies=5, is_sparse=False):
    start = trained(new_table(n_features, rule, n_outputs, dtype, is_sparse), 0.5, 0)
    return start, [trained(start, 0.3, seed + 1) for seed in range(n_copies)]


def sums_of(start, copies):
    return merge.add([merge.changes(start, copy) for copy in copies])


def by_formula(rule, start, copies, c):
    z, n = cells_of(start).astype(float).transpose(1, 0, 2)
    zs, ns = np.array([cells_of(copy) for copy in copies], float).transpose(2, 0, 1, 3)
    u = -z / inverse_step_size(rule, n)
    du, dn = -zs / inverse_step_size(rule, ns) - u, ns - n
    r = inverse_step_size(rule, n + dn.sum(0))
    u = u + ((inverse_step_size(rule, ns) + c * dn) * du).sum(0) / (r + c * dn.sum(0))
    return np.stack([-u * r, n + dn.sum(0)], axis=1)


@pytest.mark.parametrize("damping", [1, 64])
@pytest.mark.parametrize("power", [-0.5, -0.3, 0])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 2e-5)])
@pytest.mark.parametrize(("n_features", "n_outputs"), [(1, 1), (256, 1), (40_000, 1), (9000, 3)])
def test_merge_follows_the_formula(n_features, n_outputs, dtype, tolerance, power, damping):
    rule = RULE._replace(learning_rate_power=power)
    start, copies = tables(rule, n_features, n_outputs, dtype)
    before = cells_of(start).copy()
    result = merge.merged(start, sums_of(start, copies), damping)
    assert cells_of(result).dtype == dtype
    assert_allclose(cells_of(result), by_formula(rule, start, copies, damping), atol=tolerance)
    assert_array_equal(cells_of(start), before)


def test_sums_hold_only_the_features_that_changed():
    start, copies = tables(n_outputs=3)
    changed = np.any([cells_of(copy) != cells_of(start) for copy in copies], axis=(0, 2, 3))
    assert 0 < changed.sum() < len(changed)
    assert_array_equal(sums_of(start, copies).features, np.flatnonzero(changed))


def test_copies_that_learned_nothing_change_nothing():
    start, _ = tables()
    sums = sums_of(start, [start, start])
    assert sums.nbytes == 0
    assert_array_equal(cells_of(merge.merged(start, sums, 4)), cells_of(start))


def test_a_tree_adds_up_to_the_same():
    start, copies = tables()
    flat = sums_of(start, copies)
    tree = merge.add([sums_of(start, copies[:2]), sums_of(start, copies[2:])])
    assert_array_equal(tree.features, flat.features)
    assert_allclose(tree.values, flat.values, atol=1e-12)


@pytest.mark.parametrize("rule", [RULE, FTRLParams(beta=0)])
@pytest.mark.parametrize("damping", [1, 2**24])
def test_a_lone_copy_is_taken_as_it_is(rule, damping):
    start, copies = tables(rule, n_copies=1)
    result = merge.merged(start, sums_of(start, copies), damping)
    assert_allclose(cells_of(result), cells_of(copies[0]), atol=1e-12)


@pytest.mark.parametrize(("dn", "factor"), [(1e-12, 4), (1e12, 1)])
def test_rare_features_add_up_and_frequent_ones_average(dn, factor):
    start = new_table(1, FTRLParams())
    copy = holding(start, [0], [-0.25 * inverse_step_size(FTRLParams(), dn), dn])
    result = merge.merged(start, sums_of(start, [copy] * 4), 1)
    assert_allclose(result.weights()[1], 0.25 * factor, rtol=1e-5)


@pytest.mark.parametrize("rule", [RULE, FTRLParams(beta=0, l2=1)])
def test_an_initial_draw_counts_once(rule):
    # Every initial weight is 0.5: the one piece of the distribution has no width.
    start = new_table(20, rule, 2, init_quantiles=np.array([[[0.5, 0]]]))
    drawn = np.zeros((10, 2, 2))
    drawn[:, 0] = -0.5 * (inverse_step_size(rule, 0) + rule.l2)
    copy = holding(start, range(5, 15), drawn)
    assert drawn[:, 0].all()
    assert_allclose(cells_of(merge.merged(start, sums_of(start, [copy] * 4), 1)), cells_of(copy))


def test_excerpts_are_parts_of_the_merged_table():
    start, copies = tables(n_features=300, n_outputs=2, n_copies=2)
    copies = [holding(copy, range(291, 300), cells_of(start)[291:]) for copy in copies]
    sums, features = sums_of(start, copies), np.arange(0, 300, 3)
    found = merge.excerpts(start, sums, features, [1, 8])
    for damping, excerpt in zip([1, 8], found, strict=True):
        assert_array_equal(
            cells_of(excerpt), cells_of(merge.merged(start, sums, damping))[features]
        )


def test_an_overflow_leaves_a_finite_table():
    start = new_table(1, FTRLParams(), dtype=np.float32)
    copy = holding(start, [0], [1e37, 1e36])
    assert np.isfinite(cells_of(merge.merged(start, sums_of(start, [copy] * 50), 2**24))).all()


def test_sparse_storage_merges_to_the_same_bits():
    start, copies = tables(n_features=3000, n_outputs=2)
    expected = cells_of(merge.merged(start, sums_of(start, copies), 4))
    start, copies = tables(n_features=3000, n_outputs=2, is_sparse=True)
    # A copy may become dense while it learns.
    copies[1].storage = copies[1].storage.moved_to(Index(dense(3000)))
    assert_array_equal(cells_of(merge.merged(start, sums_of(start, copies), 4)), expected)


@pytest.mark.parametrize("share", [0, 0.1, 0.9])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_storage_arrives_as_it_left(is_sparse, share):
    table = trained(new_table(500, RULE, 3, is_sparse=is_sparse), share, 0)
    arrived = table.with_storage(pickle.loads(pickle.dumps(table.storage)))
    assert arrived.storage.index.layout == table.storage.index.layout
    assert_array_equal(cells_of(arrived), cells_of(table))
