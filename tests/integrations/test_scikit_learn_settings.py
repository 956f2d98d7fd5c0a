"""scikit-learn's `set_output` and metadata requests, which it keeps on the estimators."""

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from support import ALL, NEURAL

from skftrl import FieldHasher, FTRLRegressor, OnlinePipeline, ProgressiveSearch

TABLE = pd.DataFrame({"age": [20, np.nan, 40, 50] * 10, "town": list("abcb") * 10})
Y = np.arange(40) % 2


@pytest.mark.parametrize("kind", [Pipeline, OnlinePipeline])
@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_set_output_lets_another_step_hand_a_table_to_the_hasher(kind, output):
    fill = make_column_transformer((SimpleImputer(), ["age"]), verbose_feature_names_out=False)
    model = kind([("fill", fill), ("hash", FieldHasher(infer=True)), ("model", FTRLRegressor())])
    model = clone(model.set_output(transform=output)).fit(TABLE, Y)
    assert list(model["hash"].kinds_) == ["age"]
    assert model.predict(TABLE).shape == (40,)


def in_search():
    return ProgressiveSearch(FTRLRegressor().set_fit_request(offset=True), {"l1": [0, 1]})


@pytest.mark.slow
@pytest.mark.parametrize("make", [*ALL, *NEURAL, in_search])
@pytest.mark.parametrize("is_in_pipeline", [False, True])
def test_skops_saves_a_model_with_its_requests(make, is_in_pipeline):
    X, weights = np.eye(2)[Y], np.arange(40.0)
    with config_context(enable_metadata_routing=True):
        model = make().set_fit_request(sample_weight="weights")
        if is_in_pipeline:
            model = OnlinePipeline([("model", model)])
        saved = skops.io.dumps(model.fit(X, Y))
        loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
        assert_array_equal(loaded.predict(X), model.predict(X))
        outer = loaded if is_in_pipeline else OnlinePipeline([("model", loaded)])
        assert outer.fit(X, Y, weights=weights).predict(X).shape == (40,)
