"""The plots show the model's own numbers."""

import sys
import tracemalloc
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skftrl import (
    FieldHasher,
    FMRegressor,
    FTRLClassifier,
    FTRLRegressor,
    NeuralFMRegressor,
    ProgressiveSearch,
)
from skftrl.plotting import (
    plot_contributions,
    plot_effect,
    plot_progress,
    plot_schedule,
    plot_search,
    plot_weights,
)
from skftrl.schedules import CosineSchedule, StepSchedule, WarmupSchedule

X = np.random.default_rng(0).normal(size=(500, 4))
Y = X @ [1, 0, -3, 2]


@pytest.fixture(autouse=True)
def no_window():
    plt.switch_backend("agg")
    plt.close("all")  # those of the doctests
    yield
    plt.close("all")


def bars(ax):
    ax.figure.canvas.draw()
    labels = [label.get_text() for label in ax.get_yticklabels()]
    return dict(zip(labels, (bar.get_width() for bar in ax.patches), strict=True))


def test_each_plot_draws_on_the_given_axes():
    search = ProgressiveSearch(FTRLRegressor(), {"l1": [0, 1]}).fit(X, Y)
    model, axes = search.best_estimator_, plt.subplots(4)[1]
    assert plot_progress(model, ax=axes[0]) is axes[0]
    assert plot_weights(model, ax=axes[1]) is axes[1]
    assert plot_search(search, ax=axes[2]) is axes[2]
    assert plot_schedule("step", 10, ax=axes[3]) is axes[3]
    assert all(ax.has_data() for ax in axes)
    assert len(plt.get_fignums()) == 1


@pytest.mark.parametrize("model", [FTRLRegressor(), FMRegressor()])
def test_progress_of_a_pipeline(model):
    recent, progressive = plot_progress(make_pipeline(StandardScaler(), model).fit(X, Y)).lines
    assert_array_equal(recent.get_data(), [model.history_["t"], model.history_["loss"]])
    assert progressive.get_ydata()[-1] == model.progressive_loss_


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("cosine", CosineSchedule(50)),
        (CosineSchedule(20), CosineSchedule(20)),
        (WarmupSchedule(10, "cosine"), WarmupSchedule(10, CosineSchedule(40))),
    ],
)
def test_schedule_lasts_as_in_a_fit(given, meant):
    t, factors = plot_schedule(given, 50).lines[0].get_data()
    assert_array_equal(t, range(50))
    assert_array_equal(factors, meant(t))


def test_schedule_by_epoch_and_over_a_long_stream():
    assert plot_schedule(StepSchedule(step=1, unit="epoch"), 5).get_xlabel() == "pass"
    assert plot_schedule("inverse", 10**12).lines[0].get_xdata()[-1] == 10**12 - 1


def test_weights_are_the_largest_with_their_names():
    model = FTRLRegressor().fit(pd.DataFrame(X, columns=["a", "b", "$c^$", "d"]), Y)
    shown = bars(plot_weights(model, top=3))
    assert list(shown) == ["$c^$", "d", "a"]
    assert_allclose(list(shown.values()), model.coef_[[2, 3, 0]])
    names = pd.Series(list("pqrs"), index=[3, 2, 1, 0])
    assert list(bars(plot_weights(model.compact(), names, 1))) == ["r"]


def test_weights_name_their_class():
    model = FTRLClassifier().fit(X, np.array(["a", "b", "c"])[X[:, :3].argmax(axis=1)])
    assert set(bars(plot_weights(model, top=3))) == {"x0 (a)", "x1 (b)", "x2 (c)"}


def test_zero_weights_have_no_bar():
    assert bars(plot_weights(FTRLRegressor(l1=1e9).fit(X, Y))) == {}


def test_wide_weights_stay_sparse():
    width = 2**24
    wide = sp.csr_matrix((np.ones(2, np.float32), [5, width - 1], [0, 1, 2]), (2, width))
    model, ax = FTRLClassifier(learning_rate=1).fit(wide, [0, 1]), plt.gca()
    tracemalloc.start()
    plot_weights(model, ax=ax)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * width  # a dense coef_ takes 4 bytes a column
    assert set(bars(ax)) == {"x5", f"x{width - 1}"}


def test_search_shows_every_candidate_and_the_front():
    grid = {"l1": [0, 30, 1e9], "learning_rate": [0.01, 0.5]}
    search = ProgressiveSearch(FTRLRegressor(random_state=0), grid).fit(X, Y)
    ax, results = plot_search(search), search.results_
    points = np.column_stack([results["n_nonzero"], results["progressive_loss"]])
    assert_array_equal(ax.collections[0].get_offsets(), points)
    front, best = (line.get_xydata() for line in ax.lines)
    assert (np.diff(front, axis=0) * [1, -1] >= 0).all()
    assert_array_equal([front[-1], best[0]], points[[search.best_index_] * 2])
    assert ax.get_xlim()[0] <= front[0, 0] == 0


def test_bad_arguments_are_refused_before_a_figure_opens():
    model = FTRLRegressor().fit(X, Y)
    for error, message, plot, *arguments in [
        (NotFittedError, "not fitted", plot_progress, FTRLRegressor()),
        (TypeError, "got Ridge", plot_weights, Ridge().fit(X, Y)),
        (TypeError, "must be a ProgressiveSearch", plot_search, model),
        (ValueError, "has 1 names", plot_weights, model, ["a"]),
        (ValueError, "top", plot_weights, model, None, 0),
        (ValueError, "n_steps", plot_schedule, "cosine", 0),
        (ValueError, "schedule", plot_schedule, "cosin", 10),
    ]:
        with pytest.raises(error, match=message):
            plot(*arguments)
    assert not plt.get_fignums()


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="the extra 'plot'"):
        plot_schedule("cosine", 10)


TABLE = pd.DataFrame(
    {
        "size": np.where(np.arange(500) % 50, X[:, 0].round(1), np.nan),
        "shop": np.where(X[:, 1] > 0, "$a$", "b"),
        "at": np.datetime64("2026-03-04") + np.arange(500).astype("m8[h]") // 10 * 10,
    }
)


def fitted(model, y):
    hasher = FieldHasher(1000, infer=True)
    return hasher, model.fit(hasher.fit_transform(TABLE), y)


def test_contributions_of_many_rows_and_of_one():
    hasher, model = fitted(FTRLRegressor(random_state=0), X[:, 0] ** 2 + 9 * (X[:, 1] > 0))
    parts = hasher.contributions(model, TABLE)
    drawn = bars(plot_contributions(hasher, model, TABLE))
    assert list(drawn) == ["shop", "size", "at"]
    assert_allclose(drawn["shop"], np.abs(parts["shop"] - parts["shop"].mean()).mean())
    drawn = bars(plot_contributions(hasher, model, iter(TABLE[1:2].to_dict("records"))))
    assert drawn == pytest.approx({name: part[1] for name, part in parts.items()})


@pytest.mark.parametrize("field", ["size", "at"])
@pytest.mark.parametrize("model", [FTRLClassifier(), FMRegressor(n_factors=2)])
def test_the_effect_of_numbers_and_times(field, model):
    hasher, model = fitted(model, np.digitize(X[:, 0], [-1, 1]))
    means = pd.DataFrame(hasher.contributions(model, TABLE)[field]).groupby(TABLE[field]).mean()
    ax = plot_effect(hasher, model, TABLE, field)
    assert_array_equal(ax.lines[0].get_xdata(), means.index)
    assert_allclose(np.transpose([line.get_ydata() for line in ax.lines]), means)
    assert (ax.get_legend() is None) == (means.shape[1] == 1)


def test_the_effect_of_a_category():
    hasher, model = fitted(FTRLClassifier(), np.where(X[:, 1] > 0, "x", np.where(Y > 0, "y", "z")))
    drawn = bars(plot_effect(hasher, model, TABLE, "shop"))
    assert len(drawn) == 6
    assert drawn["$a$ (x)"] > 0 > drawn["b (x)"]


def test_refusals_of_the_plots_of_fields():
    hasher, model = fitted(FTRLRegressor(), Y)
    with pytest.raises(ValueError, match=r"one of \['at', 'shop', 'size'\]: got 'sise'"):
        plot_effect(hasher, model, TABLE, "sise")
    with pytest.raises(ValueError, match="no rows"):
        plot_contributions(hasher, model, [])
    with pytest.raises(TypeError, match="must be a FieldHasher"):
        plot_contributions(model, hasher, TABLE)
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    "values",
    [
        np.datetime64("2013-07-01") + np.arange(0, 7 * 24, 2).astype("m8[h]"),
        np.arange(84) * 1e4 / 3,
    ],
    ids=["times", "long numbers"],
)
def test_the_ticks_of_a_curve_do_not_overlap(values):
    rows, hasher = [{"x": value} for value in values], FieldHasher(infer=True)
    model = FTRLRegressor().fit(hasher.fit_transform(rows), np.arange(84))
    ax = plot_effect(hasher, model, rows, "x", ax=plt.subplots(figsize=(4, 3))[1])
    ax.figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert len(boxes) > 2
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_plots_of_a_network():
    rows, hasher = (
        [{"shop": "ab"[i % 2], "size": i % 7} for i in range(200)],
        FieldHasher(infer=True),
    )
    y = [3 * (row["shop"] == "a") + row["size"] for row in rows]
    model = NeuralFMRegressor(random_state=0).fit(hasher.fit_transform(rows), y)
    shops, ax = hasher.contributions(model, rows)["shop"], plot_effect(hasher, model, rows, "shop")
    bars = {
        tick.get_text(): bar.get_width()
        for tick, bar in zip(ax.get_yticklabels(), ax.patches, strict=True)
    }
    assert bars == pytest.approx({"a": shops[::2].mean(), "b": shops[1::2].mean()})
    assert (np.diff(plot_effect(hasher, model, rows, "size").lines[0].get_ydata()) > 0).all()
    assert len(plot_contributions(hasher, model, rows).patches) == 2
    with pytest.raises(TypeError, match="use `plot_contributions`"):
        plot_weights(model)
    with pytest.raises(ValueError, match="use `contributions`"):
        hasher.explain(model, rows)
