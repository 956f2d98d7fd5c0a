"""Pickles and compact copies."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from support import ALL, assert_same_model, feed, make_data, margins_of

from skftrl import FMRegressor, FTRLClassifier, FTRLRegressor, NeuralFMRegressor, ProgressiveSearch
from skftrl._scaling.targets import TargetScaler

X, Y = make_data()


def wide(n_columns):
    columns = [5, n_columns // 2, n_columns - 1]
    return sp.csr_matrix((np.ones(3, np.float32), columns, [0, 2, 3]), shape=(2, n_columns))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("kind", ALL)
def test_pickle_resumes_to_the_bit(kind, method):
    model = getattr(kind(init="vi", schedule="inverse"), method)(X[:3], [0, 1, 1])
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_same_model(loaded.partial_fit(X, Y), model.partial_fit(X, Y))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_pickle_holds_only_the_features_seen(method):
    model = getattr(FTRLClassifier(), method)(wide(2**24), [0, 1])
    assert len(pickle.dumps(model)) < 10_000


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


@pytest.mark.parametrize("kind", ALL)
def test_saved_state_is_plain(kind):
    for _, value in leaves(feed(kind(), X, Y).__getstate__()):
        assert type(value) in (np.ndarray, int, float, bool, str, type(None))


def test_later_format_says_to_upgrade():
    saved = {**FTRLClassifier().fit(X, Y).__getstate__(), "_format": 99}
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        FTRLClassifier().__setstate__(saved)


def alterations(value):
    yield from (None, -1, 0, 2**62, np.nan, "text", np.zeros(3))
    if isinstance(value, np.ndarray):
        yield from (value[:-1], value[::-1], value.T, value[..., :0], value[None], value + 200)
        yield from (value.astype(np.float16), value.astype(np.int64) * -1, np.r_[value, value])
    elif isinstance(value, int):
        yield from (value + 1, value - 1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("kind", ALL)
def test_altered_state_gives_a_result_or_an_error(kind, compact):
    rows, y = X[:20], make_data(20, n_classes=3)[1] if kind is FTRLClassifier else Y[:20]
    model = kind(half_life=9, standardize=True, random_state=0).partial_fit(rows[:10], y[:10])
    saved = (model.compact() if compact else model).__getstate__()
    n_refused = n_accepted = 0
    for (*path, last), value in leaves(saved["_model"]):
        for altered in alterations(value):
            state = copy.deepcopy(saved)
            part = state["_model"]
            for key in path:
                part = part[key]
            part[last] = altered
            loaded = kind()
            try:
                loaded.__setstate__(state)
                assert np.isfinite(margins_of(loaded, rows)).all()
                if not compact:
                    assert np.isfinite(margins_of(loaded.partial_fit(rows, y), rows)).all()
                n_accepted += 1
            except ValueError:
                n_refused += 1
    assert n_refused > n_accepted > 0


@pytest.mark.slow
@pytest.mark.parametrize("kind", ALL)
def test_a_state_that_lacks_a_part_is_refused_or_does_not_need_it(kind):
    model = kind(standardize=True, random_state=0).fit(X, Y)
    saved, n_refused = model.__getstate__(), 0
    for *path, last in {path[:n] for path, _ in leaves(saved["_model"]) for n in (1, 2)}:
        state = copy.deepcopy(saved)
        del (state["_model"][path[0]] if path else state["_model"])[last]
        loaded = kind()
        try:
            loaded.__setstate__(state)
        except ValueError as error:
            assert "damaged" in str(error)
            assert not hasattr(loaded, "coef_")
            n_refused += 1
        else:
            assert_array_equal(margins_of(loaded, X), margins_of(model, X), f"{path} {last}")
    assert n_refused


@pytest.mark.parametrize("l1", [0, 10, 1e9])
@pytest.mark.parametrize("kind", ALL)
def test_compact_copy_predicts_alike(kind, l1):
    rows, y = make_data(n_classes=3) if kind is FTRLClassifier else (X, Y)
    model = kind(l1=l1, half_life=500, random_state=0).fit(rows, y)
    small = pickle.loads(pickle.dumps(model.compact()))
    assert_same_model(small, model)
    assert_array_equal(margins_of(small, rows), margins_of(model, rows))
    assert small.learning_rate_ == model.learning_rate_
    with pytest.raises(ValueError, match="can only predict"):
        small.partial_fit(rows, y)
    model.partial_fit(rows, y)
    assert small.t_ == 1500


def test_compact_threshold_is_in_the_units_of_coef():
    model = FTRLRegressor(standardize=False).fit(X, 1000 * Y)
    threshold = np.median(abs(model.coef_))
    kept = model.coef_ * (abs(model.coef_) > threshold)
    assert_array_equal(model.compact(threshold).coef_, kept)
    assert_allclose(model.compact(threshold).predict(X), X @ kept + model.intercept_)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("loss", ["squared_error", "quantile", "poisson", "tweedie"])
@pytest.mark.parametrize("kind", [FTRLRegressor, FMRegressor, NeuralFMRegressor])
def test_a_compact_model_holds_no_target(kind, loss, method):
    """The targets' running statistics begin anew after 256 rows, and then hold only the next."""
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(257, 6)), rng.lognormal(3, 1, 257)
    model = getattr(kind(loss=loss, max_iter=2, random_state=0), method)(rows, y)
    content = pickle.dumps(model.compact())
    assert not any(value.tobytes() in content for value in y)
    assert_allclose(pickle.loads(content).predict(rows), model.predict(rows))


def test_a_stored_compact_model_loses_the_statistics_of_its_targets(monkeypatch):
    rows, y = X[:257], np.random.default_rng(0).lognormal(3, 1, 257)
    with monkeypatch.context() as patch:
        patch.setattr(TargetScaler, "for_serving", TargetScaler.copy)  # as format 3 did
        model = FTRLRegressor(random_state=0).fit(rows, y).compact()
        model._model.state.target_scaler.array["moments"]["recent"]["mean"] = y[-1]
        content = pickle.dumps(model)
    assert any(value.tobytes() in content for value in y)
    content = pickle.dumps(pickle.loads(content))
    assert not any(value.tobytes() in content for value in y)


def test_compact_memory_follows_the_weights():
    rows = wide(2**24)
    model = FTRLClassifier().partial_fit(rows, [0, 1])
    storage = model.compact()._model.state.tables["weights"].storage
    assert storage.arrays[0].nbytes + storage.index.array.nbytes < 5000
    assert_array_equal(model.compact().predict_proba(rows), model.predict_proba(rows))


@pytest.mark.parametrize(
    "class_weight", [{True: 2, False: 1}, {np.True_: 2}, {1: 2, 0: 1}], ids=str
)
def test_skops_keeps_the_keys_of_class_weight(class_weight):
    model = FTRLClassifier(class_weight=class_weight, random_state=0)
    for saved in (model, ProgressiveSearch(model, {"l1": [0]})):
        content = skops.io.dumps(saved.fit(X, Y == 1))
        loaded = skops.io.loads(content, trusted=skops.io.get_untrusted_types(data=content))
        assert getattr(loaded, "estimator", loaded).class_weight == class_weight
        assert_array_equal(*(m.partial_fit(X, Y == 1).predict_proba(X) for m in (loaded, saved)))


def test_a_file_of_the_current_format_gains_new_parameters():
    saved = FTRLClassifier().fit(X, Y).__getstate__()
    del saved["l2"]
    loaded = FTRLClassifier.__new__(FTRLClassifier)
    loaded.__setstate__(saved)
    assert loaded.partial_fit(X, Y).l2 == 0
