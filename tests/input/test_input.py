"""Data as users have it gives the model of clean data, or a message and an unchanged model."""

import contextlib

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from support import (
    ALL,
    LINEAR,
    assert_same_model,
    bits,
    feed,
    make_data,
    use_all_threads,
    use_storage,
)

from skftrl import FMClassifier, FMRegressor, FTRLClassifier, FTRLRegressor, NeuralFMRegressor
from skftrl._losses import CLASSIFIER_LOSSES, REGRESSOR_LOSSES

X, Y = make_data()
X.data = np.ceil(X.data * 2)  # whole numbers, which every type holds exactly
X.eliminate_zeros()
DENSE = X.toarray()


def untidy(matrix):
    """The same matrix with unsorted rows, stored zeros and each entry split in two."""
    parts = matrix.tocoo()
    rows = np.r_[parts.row, parts.row, np.arange(matrix.shape[0])]
    columns = np.r_[parts.col, parts.col, np.zeros(matrix.shape[0], int)]
    values = np.r_[parts.data + 3, np.full(parts.nnz, -3.0), np.zeros(matrix.shape[0])]
    order = np.lexsort([np.random.default_rng(0).random(len(rows)), rows])
    indptr = np.r_[0, np.bincount(rows).cumsum()]
    return sp.csr_matrix((values[order], columns[order], indptr), matrix.shape)


FORMS = {
    **{name: X.asformat(name) for name in ("csc", "coo", "lil", "dok", "bsr")},
    "csr_array": sp.csr_array(X),
    "integer csr": X.astype(np.int16),
    "untidy": untidy(X),
    "dense": DENSE,
    "fortran": np.asfortranarray(DENSE),
    "strided": np.repeat(DENSE, 2, axis=1)[:, ::2],
    "integers": DENSE.astype(int),
    "big-endian": DENSE.astype(">f8"),
    "objects": DENSE.astype(object),
    "lists": DENSE.tolist(),
    "pandas": pd.DataFrame(DENSE),
    "nullable": pd.DataFrame(DENSE).astype("Int64"),
    "polars": pl.DataFrame(DENSE),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ALL)
def test_every_form_of_x_gives_the_same_bits(kind, form):
    model, clean = kind(random_state=0).fit(FORMS[form], Y), kind(random_state=0).fit(X, Y)
    assert_same_model(model, clean)
    assert_array_equal(model.predict(FORMS[form]), clean.predict(X))


def test_long_untidy_rows_are_read_and_left_alone():
    clean = sp.csr_matrix(np.random.default_rng(0).integers(0, 3, (20, 2000)).astype(float))
    given = untidy(clean)
    indices = given.indices.copy()
    model = FTRLClassifier(random_state=0).fit(given, Y[:20])
    assert_same_model(model, FTRLClassifier(random_state=0).fit(clean, Y[:20]))
    assert_array_equal(given.indices, indices)


@pytest.mark.parametrize(
    "y",
    [
        Y.astype(bool),
        2.0 * Y - 1,
        Y.tolist(),
        Y.astype(object),
        np.array(["no", "yes"])[Y],
        pd.Series(Y, index=range(len(Y), 0, -1)),
        pd.Series(Y, dtype="Int64"),
        pd.Series(Y.astype(bool), dtype="boolean"),
        pd.Series(Y.astype(str), dtype="string"),
        pd.Series(Y.astype(str), dtype="category"),
        pl.Series(Y.astype(str)),
    ],
    ids=range(11),
)
def test_every_form_of_labels_gives_the_same_bits(y):
    model = FTRLClassifier(random_state=0).fit(X, y)
    assert_same_model(model, FTRLClassifier(random_state=0).fit(X, Y))
    assert np.mean(model.predict(X) == np.asarray(y)) > 0.8
    assert model.partial_fit(X[:5], y[:5]).t_ == 1505


def test_state_takes_the_type_of_the_first_batch():
    model = FTRLClassifier(random_state=0).partial_fit(X.astype(np.float32), Y).partial_fit(X, Y)
    assert model.coef_.dtype == np.float32
    with pytest.raises(ValueError, match="too large in row 0"):
        model.partial_fit(X * 1e20, Y)


@pytest.mark.parametrize("params", [{}, {"early_stopping": True}, {"half_life": 30}])
@pytest.mark.parametrize("kind", ALL)
def test_rows_of_weight_zero_are_absent(kind, params):
    weights = np.random.default_rng(0).integers(0, 4, len(Y))
    live = weights > 0
    model = kind(random_state=0, **params).fit(X, np.where(live, Y, np.nan), weights)
    assert_same_model(model, kind(random_state=0, **params).fit(X[live], Y[live], weights[live]))


@pytest.mark.parametrize("kind", ALL)
def test_batch_without_weight(kind):
    model = feed(kind(), X, Y)
    before = bits(model)
    feed(feed(model, X, Y, sample_weight=np.zeros(len(Y))), X[:0], Y[:0])
    assert bits(model) == before
    assert model.predict(X[:0]).shape == (0,)
    with pytest.raises(ValueError, match="weights are all zero"):
        model.fit(X, Y, np.zeros(len(Y)))


def with_last(array, value):
    array = np.array(array, float)
    array.flat[-1] = value
    return array


def with_indptr(place, value):
    matrix = X.copy()
    matrix.indptr[place] = value
    return matrix


REFUSALS = [
    ({"X": with_last(DENSE, np.nan)}, "NaN in row 299, column 29"),
    ({"X": np.ma.masked_equal(with_last(DENSE, 99), 99)}, "NaN in row 299"),
    ({"X": X[:, :-1]}, "X has 29 features"),
    ({"X": DENSE[0]}, "Reshape your data"),
    ({"X": X.astype(complex)}, "Complex"),
    ({"X": np.full((300, 30), "a")}, "could not convert"),
    ({"X": with_indptr(7, 10**6)}, "`indptr` falls or leaves the data at row 6"),
    ({"X": with_indptr(0, 1)}, "broken CSR"),
    ({"y": Y[:-1]}, "X has 300 rows"),
    ({"y": with_last(Y, np.nan)}, "row 299"),
    ({"y": np.c_[Y, Y]}, "columns|shape"),
    ({"y": np.ma.masked_equal(np.r_[Y[:-1], 9], 9)}, "in row 299"),
    ({"y": pd.Series([*Y[:-1], pd.NA], dtype=object)}, "in row 299"),
    ({"sample_weight": Y.astype("m8[s]")}, "holds times"),
    ({"y": None}, "y is None"),
    ({"sample_weight": with_last(Y, -1)}, "negative in row 299"),
    ({"sample_weight": with_last(Y, np.inf)}, "infinity in row 299"),
    ({"sample_weight": [1, 2]}, "sample_weight has the shape"),
    ({"offset": with_last(Y, np.nan)}, "offset contains NaN in row 299"),
    ({"offset": np.c_[Y, Y]}, "offset has 2 columns"),
]


@pytest.mark.parametrize(("change", "message"), REFUSALS, ids=[m for _, m in REFUSALS])
@pytest.mark.parametrize("kind", ALL)
def test_refused_call_changes_nothing(kind, change, message):
    model = feed(kind(warm_start=True, random_state=0), X, Y).set_params(beta=2)
    before = bits(model)
    for method in (model.partial_fit, model.fit):
        with pytest.raises(ValueError, match=message):
            method(**{"X": X, "y": Y, **change})
        assert bits(model) == before


@pytest.mark.parametrize("kind", ALL)
def test_refused_fit_keeps_the_old_model_or_none(kind):
    bad = pd.DataFrame(with_last(DENSE[:, :2], np.nan), columns=["a", "b"])
    for model in (kind(), kind().fit(X, Y)):
        before = bits(model)
        with pytest.raises(ValueError, match="NaN"):
            model.fit(bad, Y)
        assert bits(model) == before
        assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", "b", None], "None in row 2"),
        (["a", "b", np.nan], "nan in row 2"),
        (("a", "b", np.nan), "nan in row 2"),
        (pd.DataFrame([[0, 1], [1, 0], [pd.NA, 0]], dtype="Int64"), "unlike row 2"),
        (pd.Series(["a", "b", pd.NA], dtype="string"), "<NA> in row 2"),
        (pd.Series([0, 1, pd.NA], dtype="Int64"), "row 2"),
        ([0.5, 1, 0], "continuous"),
        ([1, 1, 1], "1 class"),
        ([[0, 1], [1, 0], [2, 0]], "only 0 and 1, unlike row 2"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        FTRLClassifier().fit(X[:3], y)


@pytest.mark.parametrize("n_rows", [5, 300])
@pytest.mark.parametrize("classes", [[0, 1], [0, 1, 9]])
def test_unknown_label(classes, n_rows):
    model = FTRLClassifier().partial_fit(X, Y, classes)
    with pytest.raises(ValueError, match=f"unknown label in row {n_rows - 1}: 7"):
        model.partial_fit(X[:n_rows], np.r_[Y[: n_rows - 1], 7])
    with pytest.raises(ValueError, match="To let it take more"):
        model.partial_fit(X, Y, [0, 1, 2])


@pytest.mark.parametrize(
    "classes", [{1, 0}, {0: "a", 1: "b"}.keys(), range(2), pd.DataFrame([1, 0])]
)
def test_forms_of_classes(classes):
    model = FTRLClassifier().partial_fit(X[:1], Y[:1], classes).partial_fit(X, Y, classes)
    assert_array_equal(model.classes_, [0, 1])


def test_class_without_weight_counts_only_where_it_is_needed():
    assert_array_equal(FTRLClassifier().fit(X[:3], [0, 1, 2], [1, 1, 0]).classes_, [0, 1])
    assert_array_equal(FTRLClassifier().fit(X[:3], [0, 0, 1], [1, 1, 0]).classes_, [0, 1])


@pytest.mark.parametrize(("loss", "value"), [("poisson", -1), ("log_loss", 1.5)])
def test_target_outside_the_loss(loss, value):
    with pytest.raises(ValueError, match=r"needs .* in row 299"):
        FTRLRegressor(loss).fit(X, with_last(Y, value))


@pytest.mark.parametrize(
    "params",
    [
        {"loss": "nope"},
        {"learning_rate": 0},
        {"learning_rate": "optimal"},
        {"learning_rate_power": 0.5},
        {"l1": -1},
        {"l2": np.nan},
        {"beta": np.inf},
        {"max_iter": 2.5},
        {"shuffle": "no"},
        {"half_life": 0},
        {"init": "xavier"},
        {"schedule": lambda t: t},
        {"validation_fraction": 1},
        {"n_jobs": 0},
    ],
    ids=",".join,
)
@pytest.mark.parametrize("kind", LINEAR)
def test_bad_parameter_is_named(kind, params):
    model = kind(**params)
    with pytest.raises(ValueError, match=f"`{next(iter(params))}`"):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(40))
def test_whatever_is_accepted_leaves_a_finite_model(seed):
    rng = np.random.default_rng(seed)
    kind, dtype = ALL[seed % 4], (np.float32, np.float64)[seed // 4 % 2]
    top = 19 if dtype is np.float32 else 150

    def wild(shape):
        return 10.0 ** rng.uniform(-2 * top, top, shape)

    model = kind(
        loss=rng.choice(sorted(REGRESSOR_LOSSES if seed % 2 else CLASSIFIER_LOSSES)).item(),
        learning_rate=["auto", 1e-20, 1e20][seed % 3],
        learning_rate_power=rng.choice([-0.5, -1, 0]),
        beta=rng.choice([0, 1]),
        l2_shrinkage=rng.choice([0, 1e10]),
        random_state=0,
    )
    model.set_params(**({"factor_l2": 1e-3} if seed % 4 > 1 else {}))
    rows = (wild((250, 4)) * rng.choice([-1, 0, 1], (250, 4))).astype(dtype)
    y = rng.integers(0, 2, 250) * (1 if seed % 2 == 0 or model.loss == "log_loss" else wild(250))
    model.fit(rows, y, wild(250), offset=wild(250) * rng.choice([-1, 1], 250))
    for result in (model.coef_, model.intercept_, model.predict(rows)):
        assert np.isfinite(result).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("storage", ["dense", "array", "sparse"])
@pytest.mark.parametrize("half_life", [None, 1000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [FMRegressor, NeuralFMRegressor])
def test_vectors_that_diverge_stay_finite(kind, dtype, half_life, storage, monkeypatch):
    use_storage(monkeypatch, storage)
    model = kind(n_factors=16, factor_learning_rate=1e20, half_life=half_life, standardize=False)
    rows = (X * 1e15).astype(dtype)
    largest = 0
    for some in np.split(np.arange(300), [1, 2, 100, 101]):
        for table in model.partial_fit(rows[some], Y[some])._fitted.state.tables.values():
            cells = table.storage.seen()[1]
            assert np.isfinite(cells).all()
            largest = max(largest, np.abs(cells).max(initial=0))
    assert largest >= (9e36 if dtype is np.float32 else 1e150)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_row_whose_pairs_overflow_leaves_the_factors_alone(n_jobs, monkeypatch):
    use_all_threads(monkeypatch)
    rows = np.random.default_rng(0).normal(size=(5000, 6)).astype(np.float32)
    y = rows[:, 1] * rows[:, 2] > 0
    rows[:, 0] *= 1e-12
    model = FMClassifier(factor_learning_rate=0.1, n_jobs=n_jobs, random_state=0).fit(rows, y)
    before = model.factors_
    rows[:, 0] = 1e15
    assert_array_equal(model.partial_fit(rows[:2], y[:2]).factors_, before)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(8))
def test_malformed_matrices_give_a_result_or_an_error(seed):
    rng = np.random.default_rng(seed)
    model = feed(ALL[seed % 4](learning_rate=0.1), X, Y)
    n_refused = 0
    for _ in range(60):
        matrix = X[:20].asformat(rng.choice(["csr", "csr", "csc", "coo"]))
        name = rng.choice(
            ["row", "col"] if matrix.format == "coo" else ["indices", "indptr", "data"]
        )
        array = getattr(matrix, name)
        if rng.random() < 0.7:
            array[rng.integers(len(array))] = rng.choice([-1, 0, 3, 30, 2**31 - 1, -(2**31)])
        else:
            with contextlib.suppress(ValueError):
                setattr(matrix, name, [array[:-1], array[::2], array[:0]][rng.integers(3)])
        try:
            feed(model, matrix, Y[:20]).predict(matrix)
        except ValueError:
            n_refused += 1
    assert 0 < n_refused < 60
    assert np.isfinite(model.predict(X)).all()
