"""A hasher on a Dask DataFrame."""

import numpy as np
import pytest

from skftrl import FieldHasher, FTRLRegressor, OnlinePipeline, distributed

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")


def fit(table, **params):
    lazy, model = dd.from_pandas(table, 4), FTRLRegressor(random_state=0)
    pipeline = OnlinePipeline([("hash", FieldHasher(**params)), ("model", model)])
    return distributed.fit(pipeline, lazy.drop(columns="y"), lazy["y"])


def test_it_is_fitted_on_all_blocks(monkeypatch):
    monkeypatch.setattr("skftrl._dask.hashers._SAMPLE_ROWS", 400)
    x = np.linspace(0, 10, 2000)
    table = pd.DataFrame({"x": x, "late": np.where(x > 9, x, np.nan), "y": np.sin(x)})
    model = fit(table.assign(shop=pd.Categorical(x.astype(int))), infer=True)
    assert model[0].kinds_ == {"late": "smooth", "shop": "category", "x": "smooth"}
    assert model[0]._learned.bounds["x"] == (0, 10)
    assert fit(table, fields=["x"], smooth=["x"]).score(table, table["y"]) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("values", [[["a", "b"], []], [{"a": 1}, {"b": 2}], [np.ones(2), [0.5, 1]]])
@pytest.mark.parametrize("params", [{"infer": True}, {"fields": ["x"]}])
def test_lists_that_dask_has_printed(values, params):
    table = pd.DataFrame({"x": values * 100, "y": [1, 0] * 100})
    with pytest.raises(ValueError, match=r"'x' holds lists or dicts.*convert-string"):
        fit(table, **params)
    if params.get("infer"):
        with dask.config.set({"dataframe.convert-string": False}):
            assert fit(table, **params).score(table, table["y"]) > 0.9


def test_a_default_category_of_text_draws_one_warning():
    table = pd.DataFrame({"x": [f"this is note number {i}" for i in range(200)], "y": 1.5})
    with pytest.warns(UserWarning, match="'x' is a category, but") as caught:
        fit(table)
    assert len(caught) == 1
