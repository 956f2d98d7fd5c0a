"""An Arrow array with damaged buffers gives a result or an exception, and never a crash."""

import datetime as dt
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pytest

from skftrl import FieldHasher

pa = pytest.importorskip("pyarrow", minversion="19")  # to build text views from buffers

N_TRIALS = 60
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


def writable(array):
    """A copy of `array`, and the memory to damage once Arrow has checked it."""
    memory = [bytearray(buffer.to_pybytes()) for buffer in array.buffers()]
    # Counted beforehand, so that the count may disagree with a damaged bitmap.
    copy = pa.Array.from_buffers(
        array.type, len(array), list(map(pa.py_buffer, memory)), array.null_count
    )
    return copy, [np.frombuffer(part, np.int32, len(part) // 4) for part in memory]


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


@pytest.mark.parametrize("n_entries", [0, 32, 400])
@pytest.mark.parametrize(("kind", "values"), COLUMNS, ids=[str(kind) for kind, _ in COLUMNS])
def test_damaged_buffers(kind, values, n_entries):
    rng = np.random.default_rng(0)
    hashers = [FieldHasher(8, fields=["x"], **{role: ["x"]}) for role in ("numeric", "binned")]
    category, model = FieldHasher(8, fields=["x"]), SimpleNamespace(coef_=np.zeros(8))
    for table in damaged_tables(kind, values, n_entries, rng):
        for hasher in (*hashers, category):
            try:
                matrix = hasher.transform(table)
            except ValueError as error:
                assert "column 'x'" in str(error)
                continue
            matrix.check_format(full_check=True)
            assert matrix.shape[0] == len(table)
            assert np.isfinite(matrix.data).all()
        try:
            assert category.explain(model, table)["value"]
        except ValueError as error:
            assert "column 'x'" in str(error)
