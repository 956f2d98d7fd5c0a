"""Data and comparisons that the estimators' tests share."""

import joblib
import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier

from skftrl import FMClassifier, FMRegressor, FTRLClassifier, FTRLRegressor
from skftrl._input.matrix import Matrix
from skftrl._training.startup import SETTLED

LINEAR = [FTRLClassifier, FTRLRegressor]
ALL = [*LINEAR, FMClassifier, FMRegressor]


def make_data(n_rows=300, n_features=30, n_classes=2, seed=0, dtype=np.float64):
    """Sparse rows, and labels that follow a linear rule. They serve as numbers too."""
    rng = np.random.default_rng(seed)
    dense = rng.normal(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.3)
    scores = dense @ rng.normal(size=(n_features, n_classes)) + rng.gumbel(size=(n_rows, n_classes))
    return sp.csr_matrix(dense.astype(dtype)), scores.argmax(axis=1)


def in_order(kind, **params):
    """An estimator that takes nothing from its first batch, and learns the rows as they come."""
    fixed = {"learning_rate": 0.3, "shuffle": False, "max_iter": 1, "random_state": 0}
    if "normalize_y" in kind().get_params():
        fixed["normalize_y"] = False
    if "n_factors" in kind().get_params():
        fixed.update(n_factors=3)
    return kind(**{**fixed, **params})


def feed(model, X, y, **params):
    """`partial_fit`, with the classes 0 and 1 where the model needs them."""
    if is_classifier(model):
        params.setdefault("classes", [0, 1])
    return model.partial_fit(X, y, **params)


def margins_of(model, X):
    """With a column for each output."""
    fitted = model._fitted
    return fitted.predict(Matrix(X), None, lambda margins: margins, None)


def is_settled(model):
    return model._model.startup is SETTLED


def bits(model):
    """A digest of all that a pickle of the model would hold."""
    return joblib.hash(model.__getstate__())


def assert_same_model(one, other):
    for name in ("coef_", "intercept_", "factors_", "t_", "progressive_loss_"):
        np.testing.assert_array_equal(getattr(one, name, None), getattr(other, name, None), name)
