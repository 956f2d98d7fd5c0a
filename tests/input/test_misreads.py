"""Names, times and labels that could be misread in silence."""

import datetime
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.pipeline import make_pipeline
from support import ALL, assert_same_model, bits

from skftrl import FMClassifier, FTRLClassifier, FTRLRegressor, ProgressiveSearch, fit_stream
from skftrl.schedules import StepSchedule

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(300, 2))
Y = X @ [3, -3]
TWO = np.c_[Y, -Y]
CLASSES = np.array(["u", "v", "w"])[np.digitize(Y, [-2, 2])]


def frame(values, names):
    return pd.DataFrame(values, columns=names)


def arrow(kind):
    return lambda values, names: kind(list(values.T), names=list(names))


TABLES = {
    "pandas": frame,
    "polars": lambda values, names: pl.DataFrame(values, schema=list(names)),
    "table": arrow(pa.table),
    "batch": arrow(pa.record_batch),
}
NAMED = [
    *((make, ["a", "b"]) for make in TABLES.values()),
    (frame, [0, 1]),
    (frame, [7, 3]),
    (frame, pd.Index(list(np.array(["a", "b"])), object)),
    (frame, pd.MultiIndex.from_tuples([("a", 1), ("a", 2)])),
    (frame, pd.to_datetime(["2020-01-01", "2020-01-02"])),
]


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(("make", "names"), NAMED)
def test_columns_of_x_in_another_order_are_refused(make, names):
    table, swapped = make(X, names), make(X[:, ::-1], names[::-1])
    model = reloaded(FTRLRegressor(random_state=0).fit(table, Y))
    search = reloaded(ProgressiveSearch(FTRLRegressor(), {"l1": [0, 1]}).fit(table, Y))
    before = bits(model)
    for method in (model.partial_fit, model.compact().score, search.partial_fit, search.score):
        with pytest.raises(ValueError, match="order"):
            method(swapped, Y)
    assert bits(model) == before
    assert model.score(table, Y) > 0.99


@pytest.mark.parametrize("first", TABLES)
@pytest.mark.parametrize("second", TABLES)
def test_containers_agree_on_names(first, second):
    model = FTRLRegressor().fit(TABLES[first](X, ["a", "b"]), Y)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert model.score(TABLES[second](X, ["a", "b"]), Y) > 0.99
    for names in (["b", "a"], ["a", "c"]):
        with pytest.raises(ValueError, match="names"):
            model.predict(TABLES[second](X, names))


@pytest.mark.parametrize("known", [[1, 2], ["a", "b"], [("a", 1), ("a", 2)]], ids=str)
@pytest.mark.parametrize("found", [[0, 1], ["a", "c"]], ids=str)
def test_foreign_names_are_refused(known, found):
    model = FTRLRegressor().fit(frame(X, known), Y)
    with warnings.catch_warnings(), pytest.raises(ValueError, match="names"):
        warnings.simplefilter("ignore")
        model.predict(frame(X, found))


def test_names_on_one_side_draw_a_warning_at_the_callers_line():
    table = frame(X, ["a", "b"])
    for first, second in ((table, X), (X, table)):
        model = make_pipeline(FTRLRegressor()).fit(first, Y)
        with pytest.warns(UserWarning, match="feature names") as caught:
            model.predict(second)
            fit_stream(model[-1], [(second, Y)])
        assert [warning.filename for warning in caught] == [__file__] * 2


@pytest.mark.parametrize(("make", "names"), NAMED)
@pytest.mark.parametrize(("kind", "y"), [(FTRLRegressor, TWO), (FTRLClassifier, 1 * (TWO > 0))])
def test_columns_of_y_and_offset_in_another_order_are_refused(kind, y, make, names):
    model = reloaded(kind().fit(X, make(y, names)))
    for method in (model.partial_fit, model.score):
        with pytest.raises(ValueError, match=r"names in y .* another order"):
            method(X, make(y[:, ::-1], names[::-1]))
        with pytest.raises(ValueError, match=r"names in offset .* another order"):
            method(X, y, offset=make(0 * TWO, names[::-1]))
    assert model.partial_fit(X, make(y, names)).score(X, y, offset=make(0 * TWO, names)) > 0.9


def test_an_offset_keeps_its_own_names_and_follows_the_classes():
    zeros = np.zeros((300, 3))
    model = reloaded(FTRLClassifier().fit(X, CLASSES, offset=frame(zeros, list("pqr"))))
    assert len(model.predict(X, offset=frame(zeros, list("pqr")))) == 300
    for names in ("qpr", "vuw"):
        with pytest.raises(ValueError, match="another order"):
            model.predict(X, offset=frame(zeros, list(names)))


def test_initial_weights_in_another_order_are_refused():
    table, model = frame(X, ["a", "b"]), FTRLClassifier(random_state=0)
    coef = pd.DataFrame(np.arange(6).reshape(3, 2), list("uvw"), ["a", "b"])
    for given in (
        {"coef_init": coef[["b", "a"]]},
        {"coef_init": coef[::-1]},
        {"intercept_init": coef["a"][::-1]},
    ):
        with pytest.raises(ValueError, match="another order"):
            model.fit(table, CLASSES, **given)
    with pytest.raises(ValueError, match="another order"):
        FTRLRegressor().fit(table, Y, coef_init=pd.Series({"b": -3, "a": 3}))
    plain = FTRLClassifier(random_state=0).fit(table, CLASSES, coef_init=coef.to_numpy())
    assert_same_model(model.fit(table, CLASSES, coef_init=coef), plain)


@pytest.mark.parametrize("argument", ["y", "sample_weight", "offset"])
def test_an_index_in_another_order_is_refused(argument):
    given = {"X": frame(X, ["a", "b"]), "y": Y, argument: pd.Series(np.abs(Y))[::-1]}
    model = FTRLRegressor().fit(given["X"], Y)
    for method in (model.fit, model.partial_fit, model.score):
        with pytest.raises(ValueError, match=f"X and {argument} have the same index in another"):
            method(**given)


# Times

DURATIONS = np.arange(300).astype("m8[s]")
WITH_NAT = np.r_[DURATIONS[:-1], np.timedelta64("NaT", "s")]
TIME_FORMS = {
    "array": lambda t: t[:, None],
    "dates": lambda t: (t + np.datetime64("2020-01-01"))[:, None],
    "lists": lambda t: [[1.5, one] for one in t],
    "pandas": lambda t: pd.DataFrame({"t": t}),
    "polars": lambda t: pl.DataFrame({"t": t.astype("m8[ms]")}),
    "sparse": lambda t: pd.DataFrame({"t": pd.arrays.SparseArray(t)}),
    "polars, mixed": lambda t: pl.DataFrame({"a": Y, "t": t.astype("m8[ms]")}),
    "arrow, mixed": lambda t: pa.table({"a": Y, "t": t}),
}


@pytest.mark.parametrize("form", TIME_FORMS)
def test_times_in_x_are_refused(form):
    with pytest.raises(ValueError, match="X holds times"):
        FTRLRegressor().fit(TIME_FORMS[form](DURATIONS), Y)


@pytest.mark.parametrize("dtype", ["m8[s]", "category", object])
def test_times_that_numpy_cannot_convert_are_named(dtype):
    with pytest.raises(ValueError, match="X holds times"):
        FTRLRegressor().fit(pd.DataFrame({"a": Y, "t": pd.Series(WITH_NAT).astype(dtype)}), Y)


@pytest.mark.parametrize("argument", ["y", "sample_weight", "offset"])
@pytest.mark.parametrize(
    "times",
    [
        np.array(list(DURATIONS), object),
        [datetime.timedelta(1)] * 300,
        pl.DataFrame({"a": Y, "t": DURATIONS.astype("m8[ms]")}),
    ],
    ids=range(3),
)
def test_times_in_other_arguments_are_refused(times, argument):
    with pytest.raises(ValueError, match=f"{argument} holds times"):
        FTRLRegressor().fit(**{"X": X, "y": TWO, argument: times})


# Columns that are no numbers

IDS, WORDS = np.arange(300) % 7, ["x", "y", None] * 100


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"a": Y, "odd": WORDS}),
        pd.DataFrame({"a": Y, "odd": pd.Series(WORDS, dtype=object)}),
        pd.DataFrame({"a": Y, "odd": pd.Categorical(IDS)}),
        pd.DataFrame({"a": Y, "odd": pd.Categorical(WORDS, ordered=True)}),
        pd.DataFrame({"a": Y, "odd": [[1.0], [1.0, 2.0]] * 150}),
        pd.DataFrame({"a": Y, "b": Y, "odd": WORDS}).set_axis(["a", "a", "odd"], axis=1),
        pa.table({"a": Y, "odd": pa.array(IDS).dictionary_encode()}).to_pandas(
            types_mapper=pd.ArrowDtype
        ),
        pl.DataFrame({"a": Y, "odd": WORDS}),
        pl.DataFrame({"a": Y, "odd": pl.Series(IDS.astype(str), dtype=pl.Categorical)}),
        pl.DataFrame({"a": Y, "odd": [[1.0]] * 300}),
        pa.table({"a": Y, "odd": WORDS}),
        pa.record_batch({"a": Y, "odd": pa.array(IDS).dictionary_encode()}),
    ],
    ids=range(12),
)
def test_text_and_categories_are_refused_by_name(table):
    with pytest.raises(ValueError, match=r"column 'odd'.*FieldHasher\(infer=True\)"):
        FTRLRegressor().fit(table, Y)


@pytest.mark.parametrize(
    "column",
    [pd.Categorical(IDS, ordered=True), pd.array(IDS), IDS.astype(object), IDS.astype(str)],
)
def test_numbers_of_other_types_stay_numbers(column):
    models = [
        FTRLRegressor(random_state=0).fit(pd.DataFrame({"a": values}), Y)
        for values in (column, IDS * 1.0)
    ]
    assert_same_model(*models)


@pytest.mark.parametrize("argument", ["X", "y", "sample_weight", "offset"])
@pytest.mark.parametrize("kind", [FTRLClassifier, FTRLRegressor])
@pytest.mark.parametrize("container", ["array", "chunks", "table", "pandas"])
def test_a_gap_in_an_arrow_dictionary_is_refused(container, kind, argument):
    codes = pa.array([0, 1, None] * 100)
    column = pa.DictionaryArray.from_arrays(codes, pa.array([1.0, 2.0]), ordered=True)
    table = pa.table({"a": column})
    in_pandas = table.to_pandas(types_mapper=pd.ArrowDtype)
    if argument == "X":
        given = in_pandas if container == "pandas" else table
    else:
        given = {"array": column, "chunks": table["a"], "table": table, "pandas": in_pandas["a"]}
        given = given[container]
    with warnings.catch_warnings(), pytest.raises(ValueError, match=r"NaN|missing|1-D"):
        warnings.simplefilter("ignore")  # of a table as y
        kind().fit(**{"X": X, "y": Y > 0, argument: given})


# Labels


WRITTEN_FOR_MISSING = ["", "nan", "NaN", "NaT", "<NA>", "#N/A", "null", "NULL", "\\N"]


def with_label(label, usual=("0", "1")):
    return [*np.array(usual)[1 * (Y[:-1] > 0)].tolist(), label]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        *((with_label(one), "missing label") for one in ("", " ", "nan", "NA", "NULL", "?")),
        *((with_label(one, ("ham", "spam")), "missing label") for one in WRITTEN_FOR_MISSING),
        (with_label("NAN"), "missing label"),
        (with_label(b"", (b"0", b"1")), "missing label"),
        *((with_label(one), "look like one label") for one in (" 1", "1.0")),
        (with_label("Spam", ("ham", "spam")), "look like one label"),
        (with_label("NO", ("no", "yes")), "look like one label"),
        (with_label("e\u0301te\u0301", ("été", "hiver")), "look like one label"),
    ],
)
def test_dirty_labels_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        FTRLClassifier().fit(X, y)
    model = FTRLClassifier(new_classes="add").partial_fit(X[:-1], y[:-1])
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X[-1:], y[-1:])
    assert (len(model.classes_), model.t_) == (2, 299)


CATEGORICAL = {
    "pandas": lambda y: pd.Series(y, dtype="category"),
    "pandas array": pd.Categorical,
    "polars": lambda y: pl.Series(y, dtype=pl.Categorical),
    "polars enum": lambda y: pl.Series(y, dtype=pl.Enum(sorted(set(y)))),
    "arrow": lambda y: pa.array(y).dictionary_encode(),
}


@pytest.mark.parametrize("label", ["null", "N/A", ""])
@pytest.mark.parametrize("declared", ["classes", *CATEGORICAL])
def test_a_label_that_is_declared_is_never_missing(label, declared):
    y, classes = with_label(label, ("ham", "spam")), sorted([label, "ham", "spam"])
    given = (
        {"y": y, "classes": classes} if declared == "classes" else {"y": CATEGORICAL[declared](y)}
    )
    assert FTRLClassifier().partial_fit(X, **given).classes_.tolist() == classes
    model = FTRLClassifier(new_classes="add").partial_fit(X[:-1], y[:-1])
    assert model.partial_fit(X, **given).classes_.tolist() == classes


@pytest.mark.parametrize("container", [list, lambda y: np.array(y, object), pd.Series])
@pytest.mark.parametrize("labels", [[1, 2**70], [-1, 2**63], [1.0, -(2**64)]])
def test_labels_beyond_64_bits_are_refused_in_words(labels, container):
    given = pd.Series(labels, dtype=object) if container is pd.Series else container(labels)
    with pytest.raises(ValueError, match=r"no type of 64 bits holds. Convert them to text"):
        FTRLClassifier().fit(np.eye(2), given)
    with pytest.raises(ValueError, match="no type of 64 bits"):
        FTRLClassifier().partial_fit(np.eye(2), labels[:1] * 2, classes=given)


def test_large_labels_are_never_rounded():
    labels = [1, 2**63 + 1, 2**63 + 2]
    assert FTRLClassifier().fit(np.eye(3), labels).classes_.tolist() == labels
    model = FTRLClassifier(new_classes="add").partial_fit(np.eye(2), [0, 2**53 + 1])
    model.partial_fit(np.eye(2), np.array(labels[1:], np.uint64))
    assert model.classes_.tolist() == [0, 2**53 + 1, *labels[1:]]
    ids = [2**60, 2**60 + 1, 2**60 + 2]
    model = FTRLClassifier(new_classes="add").partial_fit(np.eye(3)[:2], [1.0, 2.0])
    assert model.partial_fit(np.eye(3), ids).classes_.tolist() == [1, 2, *ids]
    rows, unsigned = np.tile(np.eye(3), (50, 1)), np.array(ids, np.uint64)
    assert FTRLClassifier().partial_fit(rows, ids * 50, unsigned).predict(np.eye(3)).tolist() == ids


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        (pd.DataFrame({"age": [1.0, 2.0], "income": [3.0, None]}), "row 1, column 'income'"),
        (pl.DataFrame({"age": [1, None]}), "row 1, column 'age'"),
        (pa.table({"age": [None, 1.5]}), "row 0, column 'age'"),
        (np.array([[1.0], [np.nan]]), "NaN in row 1"),
        ([{"age": 1}, {"age": 2}], "dicts"),
        ([[1, "Paris"], [2, "Rome"]], "text"),
        (np.array([[1, "Paris"], [2, "Rome"]], object), "text"),
        (pd.Series(["a review", "another"]), "text"),
        (["a review", "another"], "text"),
    ],
)
def test_a_raw_table_is_sent_to_the_hasher(table, fault):
    with pytest.raises(ValueError, match=rf"{fault}.*FieldHasher.*FTRLRegressor"):
        FTRLRegressor().fit(table, [0, 1])


def test_a_word_among_binary_labels_may_be_a_class():
    with pytest.warns(UserWarning, match="header"):
        assert len(FTRLClassifier().fit(X, with_label("many")).classes_) == 3


@pytest.mark.parametrize(
    "classes",
    [
        ["a", "A", "b"],
        ["AA", "Aa", "aa"],
        ["None", "mild", "NA"],
        ["1.1", "1.10", "01"],
        ["1", "2", "3+"],
        ["NAT", "VPN", "DIRECT"],
        ["NAN", "Nat", "Null"],
    ],
)
def test_labels_that_only_look_odd_draw_none(classes):
    assert len(FTRLClassifier().fit(X, classes * 100).classes_) == 3


def test_ids_as_labels_draw_a_warning():
    ids = np.arange(300)
    with pytest.warns(UserWarning, match="300 classes in 300 rows"):
        FTRLClassifier(max_iter=1, learning_rate=0.1).fit(X, ids)
    model = FTRLClassifier(new_classes="add", learning_rate=0.1)
    with pytest.warns(UserWarning, match="130 classes in 130 rows"):
        for rows in ids[:130].reshape(-1, 10):
            model.partial_fit(X[rows], rows)
    assert len(FTRLClassifier(learning_rate=0.1).partial_fit(X, ids, classes=ids).classes_) == 300


# Integers


@pytest.mark.parametrize("value", [2**31, 2**63, 10**30, 10**400], ids=range(4))
@pytest.mark.parametrize("schedule", ["constant", "cosine", StepSchedule(0.5, 1, unit="epoch")])
@pytest.mark.parametrize(
    "name", ["max_iter", "n_iter_no_change", "n_factors", "n_jobs", "half_life", "l1"]
)
def test_a_huge_integer_works_or_is_refused_by_name(name, schedule, value):
    model = FMClassifier(schedule=schedule, early_stopping=True, tol=1, random_state=0)
    try:
        model.set_params(**{name: value}).fit(X[:50], Y[:50] > 0)
    except ValueError as error:
        assert f"`{name}`" in str(error)
    else:
        assert np.isfinite(reloaded(model).predict_proba(X)).all()


@pytest.mark.parametrize("argument", ["X", "y", "sample_weight", "offset", "coef_init"])
def test_an_integer_beyond_any_float_is_refused_in_the_data(argument):
    given = {"X": [[1]], "y": [1], argument: [[10**400]]}
    with pytest.raises(ValueError, match=f"{argument} .*too large"):
        FTRLRegressor().fit(**given)


@pytest.mark.parametrize("kind", ALL)
def test_row_numbers_may_be_32_bit_as_on_windows_with_numpy_1(kind, monkeypatch):
    def train():
        rows, y = sp.csr_matrix(X), np.where(np.arange(300) == 7, 1e9, Y)
        y = y > 0 if "Classifier" in kind.__name__ else y
        model = kind(random_state=0, schedule="inverse", early_stopping=True, max_iter=2)
        model.fit(rows, y).partial_fit(rows, y)
        return model.partial_fit(rows, y, sample_weight=np.arange(300) % 2)

    def narrowed(function):
        def call(values, *args, **options):
            result = function(values, *args, **options)
            is_default = isinstance(values, int | range) and "dtype" not in options
            is_default &= all(isinstance(one, int) for one in args)
            return result.astype(np.int32) if is_default and result.dtype == np.int64 else result

        return call

    expected = train()
    for name in ("arange", "asarray"):
        monkeypatch.setattr(np, name, narrowed(getattr(np, name)))
    assert_same_model(train(), expected)
