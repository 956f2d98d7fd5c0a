"""The FTRL that the manual prints is the one that the package runs."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import in_order, make_data

from skftrl import FTRLClassifier

PlainFTRL = runpy.run_path(Path(__file__).parents[2] / "examples" / "plain_ftrl.py")["PlainFTRL"]


@pytest.mark.parametrize(("beta", "l1", "l2"), [(1, 0, 0), (0.1, 2, 3)])
def test_it_equals_the_compiled_loop(beta, l1, l2):
    X, y = make_data()
    params = {"learning_rate": 0.3, "beta": beta, "l1": l1, "l2": l2}
    plain = PlainFTRL(**params)
    for row, label in zip(X, y, strict=True):
        plain.learn(dict(zip(row.indices, row.data, strict=True)), label)
    weights = np.array([plain.weight(column) for column in range(X.shape[1])])
    compiled = in_order(FTRLClassifier, fit_intercept=False, **params).fit(X, y)
    assert_allclose(compiled.coef_[0], weights, rtol=1e-10)
    assert (weights == 0).any() == (l1 > 0)
