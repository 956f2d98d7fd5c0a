"""Blocks pass the checks of data in memory, and tables are read with care."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from cluster_support import assert_same, classifier, regressor
from numpy.testing import assert_allclose, assert_array_equal

from skftrl import FieldHasher, OnlinePipeline, distributed
from skftrl.onnx import export

pytestmark = pytest.mark.usefixtures("one_thread")

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["a", "b"])
Y = 3 * TABLE["a"] - 3 * TABLE["b"]
ROWS = da.from_array(TABLE.to_numpy(), (500, 2))
ORDER = rng.permutation(1000)


def fit(estimator, X, y, **options):
    return distributed.fit(estimator, X, y, n_rounds=2, **options)


def partitions(*tables):
    parts = list(map(dask.delayed, tables))
    return dd.from_delayed(parts, meta=tables[0][:0], verify_meta=False)


def halves(table, swapped=False):
    return partitions(table[:500], table[500:].iloc[:, ::-1] if swapped else table[500:])


@pytest.mark.parametrize("names", [["a", "b"], [0, 1]])
@pytest.mark.parametrize("argument", ["X", "y", "offset"])
def test_blocks_with_their_columns_in_another_order_are_refused(argument, names):
    table = TABLE.set_axis(names, axis=1)
    given = {name: halves(table, name == argument) for name in ("X", "y", "offset")}
    with pytest.raises(ValueError, match=f"In block 1: The names in {argument} .* another order"):
        fit(regressor(), **given)


def test_the_model_remembers_the_names_of_x_and_y():
    model = fit(regressor(warm_start=True), halves(TABLE), halves(TABLE))
    swapped = TABLE[["b", "a"]]
    for X, y in [(swapped, TABLE), (TABLE, swapped)]:
        with pytest.raises(ValueError, match="order"):
            model.partial_fit(X, y)
        with pytest.raises(ValueError, match="order"):
            fit(model, halves(X), halves(y))


@pytest.mark.parametrize("lazy", [lambda array: array, lambda array: da.from_array(array, 300)])
@pytest.mark.parametrize("argument", ["y", "sample_weight", "offset"])
def test_what_a_mask_hides_is_missing(argument, lazy):
    masked = np.ma.masked_array(np.ones(1000), np.arange(1000) == 507)
    with pytest.raises(ValueError, match=f"In block 1: {argument} contains NaN in row 7"):
        fit(regressor(), **{"X": ROWS, "y": Y, argument: lazy(masked)})


def test_a_category_of_the_labels_is_never_missing():
    y = pd.Series(np.where(Y > 0, "null", "full"), dtype="category")
    X, y = (dd.from_pandas(one, npartitions=2) for one in (TABLE, y))
    assert fit(classifier(), X, y).classes_.tolist() == ["full", "null"]


class OwnHasher(FieldHasher):
    pass


@pytest.mark.parametrize("hasher", [FieldHasher, OwnHasher])
def test_an_export_knows_of_the_dates_in_every_block(hasher):
    table = pd.DataFrame({"slot": ["a", "b"] * 499 + ["a", "10:30"]})
    model = OnlinePipeline([("hash", hasher()), ("model", regressor())])
    with pytest.raises(ValueError, match="'slot' holds dates or times"):
        export(fit(model, *(dd.from_pandas(one, npartitions=3) for one in (table, Y))))


def test_labels_are_checked_as_in_memory():
    labels = np.where(Y > 0, "1", "0").tolist()[:-1]
    with pytest.raises(ValueError, match=r"In block 1: .* nan in row 499"):
        fit(classifier(), ROWS, [*labels, np.nan])
    with pytest.raises(ValueError, match="missing label"):
        fit(classifier(), ROWS, [*labels, ""])
    with pytest.warns(UserWarning, match="100 classes in 100 rows"):
        fit(classifier(learning_rate=0.1), ROWS[450:550], np.arange(100))


@pytest.mark.parametrize("argument", ["y", "sample_weight", "offset"])
def test_rows_out_of_step_are_refused(argument):
    X = dd.from_pandas(TABLE.loc[ORDER], npartitions=1)  # which sorts them again
    with pytest.raises(ValueError, match=f"X and {argument} have the same index in another order"):
        fit(regressor(), **{"X": X, "y": Y, argument: Y.abs().loc[ORDER]})


@pytest.mark.parametrize("index", [TABLE.index, TABLE.index.astype(str)])
def test_rows_out_of_step_across_blocks_are_refused(index):
    with pytest.raises(ValueError, match="X and y have the same index in another order"):
        fit(regressor(), halves(TABLE.set_axis(index)), halves(Y.set_axis(index).iloc[ORDER]))


def test_indexes_are_compared_before_hashing_and_in_prediction():
    pipeline = OnlinePipeline([("hash", FieldHasher(16, numeric=["a", "b"])), ("m", regressor())])
    X = dd.from_pandas(TABLE, npartitions=1)
    with pytest.raises(ValueError, match="another order"):
        fit(pipeline, X, Y.loc[ORDER])
    with pytest.raises(ValueError, match="another order"):
        distributed.predict(fit(pipeline, X, Y), X, offset=Y.loc[ORDER]).compute()


def test_other_indexes_draw_a_warning_and_are_matched_by_position():
    with pytest.warns(UserWarning, match="X and y have different indexes"):
        model = fit(regressor(), halves(TABLE), halves(Y.set_axis(Y.index + 1)))
    assert_same(model, fit(regressor(), halves(TABLE), halves(Y)))


def test_parquet_files_give_only_the_columns_in_use_and_give_them_once(tmp_path, monkeypatch):
    for number in range(2):
        TABLE.assign(y=Y, notes="unused")[number::2].to_parquet(tmp_path / f"{number}.parquet")
    log, reads, read = dd.read_parquet(tmp_path), [], pq.ParquetFile.read

    def recording(self, columns=None, **options):
        reads.append({"a", "b", "y", "notes"}.intersection(columns))
        return read(self, columns, **options)

    monkeypatch.setattr(pq.ParquetFile, "read", recording)
    model = fit(regressor(), log[["a", "b"]], log["y"])
    assert reads == [{"a", "b", "y"}] * 2
    distributed.predict(model, log[["a", "b"]]).compute()
    assert reads[2:] == [{"a", "b"}] * 2


def test_a_shuffled_table_keeps_its_labels():
    table = dd.from_pandas(TABLE.assign(y=Y, key=ORDER % 50), npartitions=3)
    for mixed in (table.shuffle("key"), table.set_index("key"), table[table["a"] > -1]):
        assert_allclose(fit(regressor(), mixed[["a", "b"]], mixed["y"]).coef_, [3, -3], atol=0.2)


def test_a_hasher_infers_once():
    words = [f"a note on row {number} of the log" for number in range(1000)]
    table, calls = TABLE.assign(note=words, y=Y), []
    parts = table[:0], table[:500], table[500:].assign(note="none")

    def load(number):
        calls.append(number)
        return parts[number]

    log = dd.from_map(load, range(3), meta=table[:0])
    pipeline = OnlinePipeline([("hash", FieldHasher(2**8, infer=True)), ("ftrl", regressor())])
    model = fit(pipeline, log[["a", "b", "note"]], log["y"])
    assert model["hash"].kinds_ == {"a": "smooth", "b": "smooth", "note": "text"}
    assert sorted(calls) == [0, 1, 2]
    assert model.score(table[:500], Y[:500]) > 0.8
    assert_array_equal(distributed.predict(model, log), model.predict(pd.concat(parts)))
    model.set_params(ftrl__warm_start=True)
    later = log.partitions[2]
    assert fit(model, later[["a", "b", "note"]], later["y"])["hash"].kinds_["note"] == "text"
