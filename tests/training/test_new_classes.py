"""`new_classes="add"`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from support import bits, in_order, make_data

from skftrl import FMClassifier, FTRLClassifier, ProgressiveSearch

X, CODES = make_data(6000, n_classes=5)
NAMES = np.array(["b", "dddd", "a", "eeeeee", "c"])
Y = NAMES[CODES]


def arriving_late():
    """Batches in which the k-th class is absent from the first 600 k rows."""
    kept = np.flatnonzero(np.arange(6000) >= 600 * CODES)
    return [(X[part], Y[part]) for part in np.split(kept, range(1, len(kept), 100))]


@pytest.mark.parametrize("params", [{}, {"l1": 2, "l2": 1}, {"half_life": 300}], ids=str)
@pytest.mark.parametrize("n_known", [2, 3])
def test_adding_a_class_keeps_the_odds(n_known, params):
    known = n_known > CODES
    model = in_order(FTRLClassifier, new_classes="add", **params).partial_fit(X[known], Y[known])
    old, before, loss = model.classes_, model.predict_proba(X), model.progressive_loss_
    model.partial_fit(X[:0], Y[:0], classes=["c", "eeeeee"])
    assert model.classes_.tolist() == sorted({*old, "c", "eeeeee"})
    after = model.predict_proba(X)[:, model.classes_.searchsorted(old)]
    assert_allclose(after / after.sum(axis=1, keepdims=True), before, atol=1e-9)
    assert model.progressive_loss_ == approx(loss) and model.t_ == known.sum()


def test_a_hinge_keeps_its_margins():
    known = CODES < 2
    model = in_order(FTRLClassifier, loss="hinge", new_classes="add").partial_fit(
        X[known], Y[known]
    )
    before = model.decision_function(X)
    after = model.partial_fit(X[:0], Y[:0], classes=["c"]).decision_function(X)
    assert_allclose(after[:, [0, 2]], np.c_[-before, before])


@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
def test_one_class_is_certain(loss):
    model = FTRLClassifier(loss, new_classes="add").partial_fit(X[:50], np.full(50, 7))
    model = pickle.loads(pickle.dumps(model))
    assert model.predict(X[:3]).tolist() == [7, 7, 7] and not model.coef_.any()
    if loss == "log_loss":
        assert_array_equal(model.predict_proba(X[:3]), np.ones((3, 1)))
    with pytest.raises(ValueError, match="two classes or more"):
        model.fit(X[:50], np.full(50, 7))


@pytest.mark.slow
@pytest.mark.parametrize(
    "params",
    [{}, {"loss": "squared_hinge"}, {"class_weight": "balanced"}, {"class_weight": {"c": 2}}],
    ids=str,
)
def test_comes_close_to_a_model_that_was_told_all(params):
    told, model = (
        FTRLClassifier(random_state=0, new_classes=n, **params) for n in ("error", "add")
    )
    for number, batch in enumerate(arriving_late()):
        told.partial_fit(*batch, classes=NAMES)
        model.partial_fit(*batch)
        model = pickle.loads(pickle.dumps(model)) if number % 3 else model
    assert_array_equal(model.classes_, told.classes_)
    assert model.score(X, Y) > told.score(X, Y) - 0.02


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_search_adds_them_to_every_candidate(n_jobs):
    estimator = FTRLClassifier(learning_rate=0.3, new_classes="add", random_state=0)
    search = ProgressiveSearch(estimator, {"l1": [1e3] * 17 + [0]}, n_jobs=n_jobs)
    alone = FTRLClassifier(learning_rate=0.3, new_classes="add", random_state=0)
    for batch in arriving_late():
        search.partial_fit(*batch)
        alone.partial_fit(*batch)
    assert_allclose(search.predict_proba(X), alone.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "labels", "message"),
    [
        (FTRLClassifier, [1, 2], "cannot join the classes"),
        (FTRLClassifier, ["a", None], "none missing"),
        (FMClassifier, ["a", "z"], "Only binary"),
    ],
)
def test_a_refused_label_changes_nothing(kind, labels, message):
    model = kind(new_classes="add").partial_fit(X[:1], ["a"]).partial_fit(X[:1], ["b"])
    before = bits(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X[:2], labels)
    assert bits(model) == before


def test_the_refusal_names_the_remedy():
    with pytest.raises(ValueError, match="new_classes='add'"):
        FTRLClassifier().partial_fit(X[:2], [0, 1]).partial_fit(X[:1], [2])
