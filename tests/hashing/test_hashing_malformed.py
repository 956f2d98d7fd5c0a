"""An Arrow array with damaged buffers gives a result or an exception, and never a crash."""

import ctypes
import datetime as dt
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pytest

from skftrl import FieldHasher

pa = pytest.importorskip("pyarrow", minversion="19")  # to build text views from buffers

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # damaged values look odd

N_TRIALS = 36
TEXTS = ["1.00000000000000", None, "22", "3.000000000000000"]
MOMENTS = [dt.datetime(2020, 2, 29), None]
COLUMNS = [
    *[(kind, TEXTS) for kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())],
    (pa.binary(4), [b"1234", None]),
    (pa.bool_(), [True, None]),
    (pa.int32(), [7, None]),
    (pa.float64(), [7.0, None]),
    (pa.decimal128(20, 2), [Decimal(7), None]),
    (pa.timestamp("s"), MOMENTS),
    (pa.date32(), MOMENTS),
    (pa.time64("ns"), [dt.time(1), None]),
]
LISTS = [TEXTS, None, [], TEXTS[:1]]
MAPS = [[("a", 1.0), (TEXTS[0], None)], None, []]
NESTED = [
    (pa.list_(pa.string()), LISTS),
    (pa.large_list(pa.string_view()), LISTS),
    (pa.list_view(pa.string()), LISTS),
    (pa.large_list_view(pa.string()), LISTS),
    (pa.list_(pa.int64(), 2), [[1, None], None]),
    (pa.list_(pa.list_(pa.string())), [LISTS, None]),
    (pa.map_(pa.string(), pa.float64()), MAPS),
    (pa.map_(pa.string_view(), pa.float64()), MAPS),
    (pa.struct({"a": pa.float64(), "b": pa.string_view()}), [{"a": 1, "b": TEXTS[0]}, {}, None]),
    (pa.run_end_encoded(pa.int32(), pa.string()), TEXTS),
]


def writable(array):
    """The array, and its memory, to damage once Arrow has checked it."""
    assert array.null_count >= 0  # counted now, so that it may disagree with a damaged bitmap
    words = [(part.address, part.size // 4) for part in array.buffers() if part is not None]
    return array, [np.ctypeslib.as_array((ctypes.c_int32 * n).from_address(at)) for at, n in words]


def damaged_tables(kind, values, n_entries, rng):
    """With `n_entries`, the column is encoded with a dictionary of that size."""
    column, memory = writable(pa.array((values * 200)[: n_entries or 64], kind))
    if n_entries:
        picks = pa.array(rng.integers(n_entries, size=64), pa.int32(), mask=np.arange(64) % 9 == 0)
        indices, index_memory = writable(picks)
        column = pa.DictionaryArray.from_arrays(indices, column)
        memory += index_memory
    tables = [
        pa.table({"x": part}) for part in (column, column[5:40], pa.chunked_array([column] * 2))
    ]
    memory = [words for words in memory if len(words)]
    for trial in range(N_TRIALS):
        words = memory[rng.integers(len(memory))]
        sound = words.copy()
        junk = [-1, -(2**31), 2**31 - 1, 10**6, *rng.integers(400, size=4), rng.integers(2**31)]
        words[rng.integers(len(words), size=2)] = rng.choice(junk, 2)
        yield tables[trial % 3]
        words[:] = sound


@pytest.mark.parametrize("role", ["numeric", "binned"])
def test_a_null_row_may_hold_any_view(role):
    column, (_, views, _) = writable(pa.array(TEXTS, pa.string_view()))
    views[4:8] = -(2**31), 0, 99, 99
    hasher = FieldHasher(fields=["x"], **{role: ["x"]})
    expected = hasher.transform([{"x": text} for text in TEXTS])
    assert (hasher.transform(pa.table({"x": column})) != expected).nnz == 0


def check_damaged(kind, values, n_entries):
    roles = "numeric", "binned", "smooth", "text", "times"
    hashers = [FieldHasher(8, **{role: ["x"]}).fit([{"x": None}]) for role in roles]
    examples = (
        [[0.5, 1.5]],
        ["a|b", "b|c", "c|a"] * 3,
        ["13/01/2026"],
        [{"a": "b"}],
        ["1,5", "2,25"],
    )
    hashers += [FieldHasher(8, infer=True).fit({"x": x} for x in xs) for xs in examples]
    category, model = FieldHasher(8, fields=["x"]), SimpleNamespace(coef_=np.zeros(8))
    calls = [hasher.transform for hasher in (*hashers, category)]
    calls.append(FieldHasher(8, infer=True).fit_transform)
    for table in damaged_tables(kind, values, n_entries, np.random.default_rng(0)):
        for call in calls:
            try:
                matrix = call(table)
            except ValueError as error:
                assert "column 'x" in str(error)
                continue
            matrix.check_format(full_check=True)
            assert matrix.shape[0] == len(table)
            assert np.isfinite(matrix.data).all()
        try:
            assert category.explain(model, table)["value"]
        except ValueError as error:
            assert "column 'x'" in str(error)


@pytest.mark.slow
@pytest.mark.parametrize("n_entries", [0, 32, 400])
@pytest.mark.parametrize(("kind", "values"), COLUMNS, ids=[str(kind) for kind, _ in COLUMNS])
def test_damaged_buffers(kind, values, n_entries):
    check_damaged(kind, values, n_entries)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "values"), NESTED, ids=[str(kind) for kind, _ in NESTED])
def test_damaged_nested_arrays(kind, values):
    check_damaged(kind, values, 0)
