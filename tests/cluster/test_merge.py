"""The merge of tables, against the formula written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skftrl import _core
from skftrl._dask import merge as _merge
from skftrl._model.initial_weights import stack_pieces
from skftrl._model.table import Rule, Table, stack_rules

RULE = Rule(learning_rate=0.3, beta=0.5, initial_accumulator=0.1, l1=0.2, l2=0.4)


def strength(rule, n):
    grown = (rule.initial_accumulator + n) ** -rule.learning_rate_power
    return (rule.beta + grown) / rule.learning_rate


def trained(table, share, seed):
    """A copy in which some features have moved."""
    rng, result = np.random.default_rng(seed), _merge.duplicate(table)
    moved = np.flatnonzero(rng.random(table.n_features) < share)
    shape = (len(moved), table.cells.shape[2])
    result.cells[moved, 0] += rng.normal(size=shape)
    result.cells[moved, 1] += rng.exponential(size=shape)
    return result


def tables(rule=RULE, n_features=50, n_outputs=1, dtype=np.float64, n_copies=5):
    start = trained(Table(n_features, dtype, stack_rules([rule], n_outputs)), 0.5, 0)
    return start, [trained(start, 0.3, seed + 1) for seed in range(n_copies)]


def sums_of(start, copies):
    return _merge.add([_merge.changes(start, copy) for copy in copies])


def by_formula(rule, start, copies, c):
    z, n = start.cells.astype(float).transpose(1, 0, 2)
    zs, ns = np.array([copy.cells for copy in copies], float).transpose(2, 0, 1, 3)
    u = -z / strength(rule, n)
    du, dn = -zs / strength(rule, ns) - u, ns - n
    r = strength(rule, n + dn.sum(0))
    u = u + ((strength(rule, ns) + c * dn) * du).sum(0) / (r + c * dn.sum(0))
    return np.stack([-u * r, n + dn.sum(0)], axis=1)


@pytest.mark.parametrize("damping", [1, 64])
@pytest.mark.parametrize("power", [-0.5, -0.3, 0])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 2e-5)])
@pytest.mark.parametrize(("n_features", "n_outputs"), [(1, 1), (256, 1), (40_000, 1), (9000, 3)])
def test_merge_follows_the_formula(n_features, n_outputs, dtype, tolerance, power, damping):
    rule = RULE._replace(learning_rate_power=power)
    start, copies = tables(rule, n_features, n_outputs, dtype)
    before = start.cells.copy()
    result = _merge.merged(start, sums_of(start, copies), damping)
    assert result.cells.dtype == dtype
    assert_allclose(result.cells, by_formula(rule, start, copies, damping), atol=tolerance)
    assert_array_equal(start.cells, before)


def test_sums_hold_only_the_features_that_changed():
    start, copies = tables(n_outputs=3)
    changed = np.any([copy.cells != start.cells for copy in copies], axis=(0, 2, 3))
    assert 0 < changed.sum() < len(changed)
    assert_array_equal(sums_of(start, copies).features, np.flatnonzero(changed))


def test_copies_that_learned_nothing_change_nothing():
    start, _ = tables()
    sums = sums_of(start, [start, start])
    assert sums.nbytes == 0
    assert_array_equal(_merge.merged(start, sums, 4).cells, start.cells)


def test_a_tree_adds_up_to_the_same():
    start, copies = tables()
    flat = sums_of(start, copies)
    tree = _merge.add([sums_of(start, copies[:2]), sums_of(start, copies[2:])])
    assert_array_equal(tree.features, flat.features)
    assert_allclose(tree.values, flat.values, atol=1e-12)


@pytest.mark.parametrize("rule", [RULE, Rule(beta=0)])
@pytest.mark.parametrize("damping", [1, 2**24])
def test_a_lone_copy_is_taken_as_it_is(rule, damping):
    start, copies = tables(rule, n_copies=1)
    result = _merge.merged(start, sums_of(start, copies), damping)
    assert_allclose(result.cells, copies[0].cells, atol=1e-12)


@pytest.mark.parametrize(("dn", "factor"), [(1e-12, 4), (1e12, 1)])
def test_rare_features_add_up_and_frequent_ones_average(dn, factor):
    start = Table(1, np.float64, stack_rules([Rule()], 1))
    copy = _merge.duplicate(start)
    copy.cells[0, :, 0] = -0.25 * strength(Rule(), dn), dn
    result = _merge.merged(start, sums_of(start, [copy] * 4), 1)
    assert_allclose(result.weights()[1], 0.25 * factor, rtol=1e-5)


@pytest.mark.parametrize("rule", [RULE, Rule(beta=0, l2=1)])
def test_an_initial_draw_counts_once(rule):
    start = Table(20, np.float64, stack_rules([rule], 2), stack_pieces(["size"], 20, 2), seed=3)
    features = np.arange(5, 15)
    drawn = _core.loops.drawn_cells(start, features)
    copy = start.holding(features, drawn)
    assert drawn[:, 0].all()
    assert_allclose(_merge.merged(start, sums_of(start, [copy] * 4), 1).cells, copy.cells)


def test_excerpts_are_parts_of_the_merged_table():
    start, copies = tables(n_features=300, n_outputs=2, n_copies=2)
    copies[0].cells[-9:] = copies[1].cells[-9:] = start.cells[-9:]
    sums, features = sums_of(start, copies), np.arange(0, 300, 3)
    found = _merge.excerpts(start, sums, features, [1, 8])
    for damping, excerpt in zip([1, 8], found, strict=True):
        assert_array_equal(excerpt.cells, _merge.merged(start, sums, damping).cells[features])


def test_an_overflow_leaves_a_finite_table():
    start = Table(1, np.float32, stack_rules([Rule()], 1))
    copy = start.holding(np.array([0]), np.full((1, 2, 1), 1e37, np.float32))
    assert np.isfinite(_merge.merged(start, sums_of(start, [copy] * 50), 2**24).cells).all()
