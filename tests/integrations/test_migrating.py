"""Each recipe of doc/migrating.rst, beside its peer. `make test-peers` installs the peers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import SGDClassifier, SGDRegressor

from skftrl import FieldHasher, FTRLClassifier, FTRLRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1000, 5)).astype(np.float32)
NUMBERS = X @ [15, -15, 5, 0, 0] + RNG.normal(size=1000)
LABELS = NUMBERS + RNG.normal(0, 5, size=1000) > 0
RULE = {"learning_rate": 0.2, "beta": 0.7, "l1": 2, "l2": 3}
ONE_PASS = {**RULE, "max_iter": 1, "shuffle": False, "fit_intercept": False, "standardize": False}


def with_constant(rows):
    return np.column_stack([rows, np.ones(len(rows))])


def vowpal_wabbit(options, targets, new_rows):
    def features(row):
        return "| " + " ".join(f"{column}:{value}" for column, value in enumerate(row))

    workspace = pytest.importorskip("vowpalwabbit").Workspace(
        f"--quiet --ftrl --ftrl_alpha 0.2 --ftrl_beta 0.7 --l1 2 --l2 3 {options}"
    )
    for row, target in zip(X, targets, strict=True):
        workspace.learn(f"{target} {features(row)}")
    return np.array([workspace.predict(features(row)) for row in new_rows])


def test_vowpal_wabbit_classifier():
    ours = FTRLClassifier(**ONE_PASS).fit(with_constant(X), LABELS)
    theirs = vowpal_wabbit("--loss_function logistic", 2 * LABELS - 1, X)
    assert_allclose(ours.decision_function(with_constant(X)), theirs, atol=1e-4)


def test_vowpal_wabbit_regressor_and_its_clipping():
    ours = FTRLRegressor(normalize_y=False, **ONE_PASS)
    ours.fit(with_constant(X), NUMBERS, sample_weight=np.full(len(X), 2))
    far = 10 * X
    expected = ours.predict(with_constant(far))
    unclipped = vowpal_wabbit("--min_prediction -1e9 --max_prediction 1e9", NUMBERS, far)
    assert_allclose(unclipped, expected, atol=1e-2)
    assert expected.max() > 2 * NUMBERS.max()
    assert vowpal_wabbit("", NUMBERS, far).max() == pytest.approx(NUMBERS.max())


@pytest.mark.parametrize("task", ["binomial", "regression"])
def test_datatable(task):
    datatable = pytest.importorskip("datatable")
    from datatable.models import Ftrl

    columns = {name: [f"v{v:.0f}" for v in X[:, i]] for i, name in enumerate("ab")}
    y = LABELS if task == "binomial" else NUMBERS
    theirs = Ftrl(alpha=0.2, beta=0.7, lambda1=2, lambda2=3, nepochs=1, model_type=task)
    with datatable.options.context(nthreads=1):
        theirs.fit(datatable.Frame(columns), datatable.Frame(y.tolist()))
    rows = FieldHasher().fit_transform(pd.DataFrame(columns))
    if task == "binomial":
        ours = FTRLClassifier(**ONE_PASS).fit(rows, y).predict_proba(rows)[:, 1]
    else:
        ours = FTRLRegressor(normalize_y=False, **ONE_PASS).fit(rows, y).predict(rows)
    predicted = theirs.predict(datatable.Frame(columns))
    assert_allclose(ours, predicted["True" if task == "binomial" else 0].to_list()[0], atol=1e-3)


def test_river():
    pytest.importorskip("river")
    from river import linear_model, optim

    optimizer = optim.FTRLProximal(alpha=0.2, beta=0.7, l1=2, l2=3)
    theirs = linear_model.LogisticRegression(optimizer, intercept_lr=0)
    for row, label in zip(X.tolist(), LABELS.tolist(), strict=True):
        theirs.learn_one(dict(enumerate(row)), label)
    ours = FTRLClassifier(**ONE_PASS).fit(X, LABELS)
    assert_allclose(ours.coef_[0], [theirs.weights[column] for column in range(5)], atol=0.02)


def test_l1_keeps_the_features_that_sgd_keeps():
    five_passes, n_steps = {"max_iter": 5, "random_state": 0}, 5 * len(X)
    theirs = SGDRegressor(penalty="l1", alpha=2, tol=None, **five_passes).fit(X, NUMBERS)
    ours = FTRLRegressor(l1=n_steps * 2, normalize_y=False, **five_passes).fit(X, NUMBERS)
    assert_array_equal(ours.coef_ != 0, theirs.coef_ != 0)
    assert not ours.set_params(normalize_y=True).fit(X, NUMBERS).coef_.any()

    theirs = SGDClassifier("log_loss", penalty="l1", alpha=0.05, tol=None, **five_passes)
    ours = FTRLClassifier(l1=n_steps * 0.05, **five_passes)
    assert_array_equal(ours.fit(X, LABELS).coef_ != 0, theirs.fit(X, LABELS).coef_ != 0)


def test_l2_shrinks_about_as_much_as_in_sgd():
    five_passes = {"max_iter": 5, "random_state": 0}
    theirs = SGDRegressor(alpha=1, tol=None, **five_passes).fit(X, NUMBERS).coef_[:3]
    for penalty, tolerance in [({"l2": 5 * len(X)}, 0.35), ({"l2_shrinkage": 1}, 0.15)]:
        ours = FTRLRegressor(normalize_y=False, **penalty, **five_passes).fit(X, NUMBERS)
        assert_allclose(ours.coef_[:3], theirs, rtol=tolerance)
